"""The rule file: read, written, and derived from a schema."""
