"""Reads a schema from T-SQL scripts."""
