"""Writes plans as Alembic revisions."""
