"""Reads tables from the catalog."""
