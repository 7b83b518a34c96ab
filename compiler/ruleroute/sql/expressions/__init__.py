"""Translates a predicate: its language types it, and an engine prints the typed tree."""
