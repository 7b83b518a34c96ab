"""All that ruleroute knows about SQL Server."""
