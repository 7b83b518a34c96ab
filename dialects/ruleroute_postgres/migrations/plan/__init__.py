"""Adds constraints to tables that are in use, and removes them."""
