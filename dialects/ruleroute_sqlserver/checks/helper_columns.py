"""The columns that SQL Server's temporary tables have besides those of every engine."""

# 1 once the row has an E finding.
REJECTED = "ruleroute_rejected"
# The image of the target's row that an update replaces.
BEFORE = "ruleroute_before"
# Of a wide table: the source's values, as JSON.
VALUES = "ruleroute_values"
