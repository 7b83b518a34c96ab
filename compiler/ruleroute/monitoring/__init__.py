"""Which tables are unhealthy, whose they are and since when, and who has been told."""
