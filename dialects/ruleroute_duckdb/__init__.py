"""The embedded engine: checks files, frames and the tables of a DuckDB database, with no server."""
