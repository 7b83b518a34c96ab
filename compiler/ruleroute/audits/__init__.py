"""Finds the constraints that a schema lacks, and those that do not protect it."""
