"""Pieces of SQL that constraints and checks share."""
