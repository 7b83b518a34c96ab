"""Reads data files as people save them, a record at a time."""
