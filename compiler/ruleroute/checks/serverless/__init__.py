"""A check with no database: its tables are described by DDL, by the rules and by the files themselves."""
