"""Reads tables from the catalog, and from DDL."""
