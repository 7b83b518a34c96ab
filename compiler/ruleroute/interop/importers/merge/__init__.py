"""Brings a rule file that a person has edited up to date with the tests that it was imported from."""
