"""Reads dates and numbers as people write them, whether the text comes from a file or a table."""
