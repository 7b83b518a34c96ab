"""What a run checks: each table's source, columns, key and implied rules."""
