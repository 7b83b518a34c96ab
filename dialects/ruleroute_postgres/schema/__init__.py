"""Reads a schema from a server or from DDL."""
