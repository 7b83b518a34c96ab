"""Carries out a check plan on Spark."""
