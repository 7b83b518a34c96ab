"""What PostgreSQL cannot hold as a constraint, whatever the rule reads."""

from ruleroute.model.conditions import Condition, ForeignKey
from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema
from ruleroute_postgres.language.calls import spoken
from ruleroute_postgres.language.library import library_of
from ruleroute_postgres.language.overloads import is_implicit

# Types that one index can compare with each other.
_FAMILIES = ({"int2", "int4", "int8"}, {"float4", "float8"}, {"date", "timestamp", "timestamptz"})


def obstacle(name: TableName, condition: Condition, schema: Schema) -> str | None:
    if not isinstance(condition, ForeignKey):
        return None
    table, parent = schema.tables.get(name), schema.tables.get(condition.parent)
    if parent and parent.kind == "view":
        return f"{parent.name} is not an ordinary table, and no foreign key can refer to it"
    if table is None or parent is None:
        return None
    library = library_of(schema)
    for column, key in zip(condition.columns, condition.parent_columns, strict=True):
        own, other = library.base(table.columns[column].type), library.base(parent.columns[key].type)
        comparable = is_implicit(library, own, other) or any({own, other} <= family for family in _FAMILIES)
        if not comparable and library.type(own) and library.type(other):
            return f"a foreign key cannot join {column} ({spoken(own)}) to {parent.name}.{key} ({spoken(other)})"
    return None
