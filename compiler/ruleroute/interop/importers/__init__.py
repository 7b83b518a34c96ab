"""Translates the rules of other tools into a rule file."""
