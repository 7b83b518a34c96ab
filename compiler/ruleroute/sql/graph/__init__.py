"""Executes a check plan as a graph of named queries that never change once they are made."""
