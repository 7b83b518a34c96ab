"""Pieces of SQL that the printer, the checks and the store share."""
