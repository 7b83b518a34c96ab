"""Writes the rules for the teams that keep another tool."""
