"""Runs rules as set-based checks, and loads the rows that pass."""
