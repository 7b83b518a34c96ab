"""What an audit needs of PostgreSQL."""
