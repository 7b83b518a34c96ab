"""Reads rule files into rules."""
