"""What the store needs of DuckDB."""
