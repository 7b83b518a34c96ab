"""Checks and loads, on temporary tables."""
