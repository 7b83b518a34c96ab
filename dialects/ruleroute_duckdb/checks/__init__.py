"""Runs a check plan."""
