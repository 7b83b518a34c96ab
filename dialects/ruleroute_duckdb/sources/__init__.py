"""Reads files and frames, and writes the halves of a split."""
