"""dbt's tests, from properties files or a manifest."""
