"""DuckDB's names and types, and the printer of typed trees."""
