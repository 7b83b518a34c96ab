"""A thin DuckDB engine: row rules, keys and references, from the shared check plan."""
