"""Diagnostics, file access and other plumbing that every stage may use."""
