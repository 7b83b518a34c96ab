"""Spark as an engine of ruleroute."""
