"""Reads what runs have stored: their findings, their history, and a report."""
