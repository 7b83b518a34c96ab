"""Guesses what a column refers to: candidates by name, habit and joins, and one score from all their signals."""
