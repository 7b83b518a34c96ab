"""All that ruleroute knows about PostgreSQL."""
