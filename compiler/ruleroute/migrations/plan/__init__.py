"""Turns routed rules into the two halves: steps for the schema, and a plan of checks."""
