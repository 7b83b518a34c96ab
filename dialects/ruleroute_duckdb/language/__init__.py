"""DuckDB's SQL: read, and printed from typed trees."""
