"""Plumbing that any stage may use: arguments, text encodings and retries."""
