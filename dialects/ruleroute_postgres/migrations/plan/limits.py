"""What PostgreSQL cannot hold as a constraint, whatever the rule reads."""

from ruleroute.model.conditions import Condition, Exclusion, ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema, Table
from ruleroute_postgres.language.calls import spoken
from ruleroute_postgres.language.library import library_of, version_of
from ruleroute_postgres.language.overloads import is_implicit

# Types that one index can compare with each other.
_FAMILIES = ({"int2", "int4", "int8"}, {"float4", "float8"}, {"date", "timestamp", "timestamptz"})


def _across_partitions(table: Table, condition: Condition, schema: Schema) -> str | None:
    """Each partition enforces a key on its own, so rows that conflict must be sure to land in the same one."""
    match condition:
        case Predicate(inherit=False):
            return "a partitioned table has no rows of its own, so a CHECK there must be inherited"
        case NotNull() | Predicate():
            return None
        case _ if table.remote:
            return f"{table.name} has a foreign table for a partition, which takes no key"
        case Unique(keys):
            columns = {key.column for key in keys}
        case Exclusion(keys, operators) if version_of(schema) not in range(1, 17):
            columns = {key.column for key, operator in zip(keys, operators, strict=True) if operator == "="}
        case Exclusion():
            return "a partitioned table takes an exclusion constraint only from PostgreSQL 17 on"
        case ForeignKey():
            return None
    for member in (table, *schema.descendants(table.name)):
        for column in member.partition_key:
            if column is None or column not in columns:
                return f"{member.name} is partitioned by {column or 'an expression'}, which a key there must hold"
    return None


def obstacle(name: TableName, condition: Condition, schema: Schema) -> str | None:
    table = schema.tables.get(name)
    if table and table.kind == "partitioned" and (reason := _across_partitions(table, condition, schema)):
        return reason
    if not isinstance(condition, ForeignKey):
        return None
    parent = schema.tables.get(condition.parent)
    if parent and parent.kind == "view":
        return f"{parent.name} is not an ordinary table, and no foreign key can refer to it"
    if table is None or parent is None:
        return None
    library = library_of(schema)
    for column, key in zip(condition.columns, condition.parent_columns, strict=True):
        own = library.base(table.columns[column].type)
        other = library.base(parent.columns[key].type)
        comparable = is_implicit(library, own, other) or any({own, other} <= family for family in _FAMILIES)
        if not comparable and library.type(own) and library.type(other):
            return f"a foreign key cannot join {column} ({spoken(own)}) to {parent.name}.{key} ({spoken(other)})"
    return None
