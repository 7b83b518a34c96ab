"""What the store needs of PostgreSQL."""
