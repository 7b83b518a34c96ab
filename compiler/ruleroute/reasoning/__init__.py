"""Tells whether two constraints refuse the same rows."""
