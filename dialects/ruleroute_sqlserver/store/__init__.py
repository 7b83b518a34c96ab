"""What the store needs of SQL Server."""
