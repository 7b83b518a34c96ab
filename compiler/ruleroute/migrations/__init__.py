"""Brings a schema's constraints in line with the rules: a plan, applied or written as scripts or revisions."""
