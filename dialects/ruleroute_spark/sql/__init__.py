"""Pieces of Spark's SQL. None depends on ANSI mode."""
