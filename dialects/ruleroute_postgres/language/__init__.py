"""PostgreSQL's expressions: their syntax, their types, and what their results depend on."""
