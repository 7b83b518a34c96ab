"""Spark's SQL and types, and the translation of other dialects into them."""
