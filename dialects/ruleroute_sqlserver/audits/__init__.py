"""What an audit needs of SQL Server."""
