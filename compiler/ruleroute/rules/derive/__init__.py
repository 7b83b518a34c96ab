"""Turns what a schema enforces into a rule file."""
