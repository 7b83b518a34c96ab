"""Traces SQL into steps: what each column is made from, and what decides the rows. It knows nothing of PII."""
