"""What SQL Server cannot hold as a constraint."""

from collections.abc import Iterable

from ruleroute.model.conditions import Condition, Exclusion, ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.expression import Expression, Op, SqlError
from ruleroute.model.names import TableName
from ruleroute.model.schema import Column, Schema, Table
from ruleroute_sqlserver.language.types import OLD_LONG_TYPES, TYPE_PREFIX, base_name, modifiers, own_type
from ruleroute_sqlserver.migrations.plan.keys import filter_terms, lacks_partition_column
from ruleroute_sqlserver.schema.model import details

_MOST_KEY_COLUMNS = 32
_WITHOUT_CHECKS = (*OLD_LONG_TYPES, "vector")
_WITHOUT_KEYS = (*_WITHOUT_CHECKS, "xml", "json", "geography", "geometry")
_SYNONYMS = {"integer": "int", "dec": "decimal"}


def obstacle(name: TableName, condition: Condition, where: Expression | None, schema: Schema) -> str | None:
    match condition:
        case Exclusion():
            raise SqlError("SQL Server has no exclusion constraints", remedy="Write the test with NOT EXISTS.")
        case Unique() | ForeignKey() if condition.deferrable:
            return "SQL Server has no deferrable constraints"
        case Unique():
            return _of_key(name, condition, where, schema)
        case ForeignKey():
            return _of_reference(name, condition, schema)
    table = schema.tables.get(name)
    return _of_check(table, condition, where, schema) if table else None


def _of_check(table: Table, condition: NotNull | Predicate, where: Expression | None, schema: Schema) -> str | None:
    """A NOT NULL starts as a CHECK too, unless the column has one."""
    if isinstance(condition, Predicate):
        names = _read_by(condition.expression)
    elif where or not table.columns[condition.column].not_null:
        names = [condition.column]
    else:
        return None
    names += _read_by(where)
    for column in (c for c in table.columns.values() if c.name in names and own_type(c.type) in _WITHOUT_CHECKS):
        return f"{column.name} is {column.storage}, on which SQL Server allows no CHECK"
    return _not_persisted(table, names, schema)


def _read_by(expression: Expression | None) -> list[str]:
    if expression is None:
        return []
    return [node.text for node in expression.tree.walk() if node.op is Op.OWN]


def _not_persisted(table: Table, names: Iterable[str], schema: Schema) -> str | None:
    virtual = (name for name in names if (table.name, name) in details(schema).virtual)
    return next((f"the computed column {name} of {table.name} is not PERSISTED" for name in virtual), None)


def _of_key(name: TableName, key: Unique, where: Expression | None, schema: Schema) -> str | None:
    table = schema.tables.get(name)
    if key.columns is None:
        return "SQL Server cannot index an expression; add a computed column and make that unique"
    if len(key.columns) > _MOST_KEY_COLUMNS:
        return f"a key has at most {_MOST_KEY_COLUMNS} columns on SQL Server"
    if where and filter_terms(where, table) is None:
        return "a filtered index takes only comparisons of a column with constants of its type, joined by AND"
    if table is None:
        return None
    if unindexable := _unindexable(table, key.columns):
        return unindexable
    tested = _read_by(where)
    for column in (c for c in table.columns.values() if c.name in (*key.columns, *tested)):
        if column.generated and (column.name in tested or not (column.not_null or key.nulls_equal or key.primary)):
            return f"it takes a filtered index, whose filter cannot name the computed column {column.name}"
    return _not_persisted(table, (c for c in key.columns if key.primary and not table.columns[c].not_null), schema)


def _unindexable(table: Table, names: tuple[str, ...]) -> str | None:
    """Whether no unique key on these columns can be made. One that is there has been placed by hand."""
    for column in (c for c in table.columns.values() if c.name in names and c.type.startswith(TYPE_PREFIX)):
        if "max" in modifiers(column.storage) or base_name(column) in _WITHOUT_KEYS:
            return f"{column.name} is {column.storage}, which SQL Server cannot index"
    keys = (c.condition for c in table.constraints if isinstance(c.condition, Unique))
    if lacks_partition_column(table, names) and all({*(key.columns or ())} != {*names} for key in keys):
        return f"{table.name} is partitioned by {table.partition_key[0]}, which a key must then include"
    return None


def _of_reference(name: TableName, key: ForeignKey, schema: Schema) -> str | None:
    if (key.match_full and len(key.columns) > 1) or key.on_delete_columns:
        return "SQL Server has neither MATCH FULL nor a list of columns to set"
    if key.parent == name and {*key.actions} - {None, "restrict"}:
        return "SQL Server allows no action on a table's reference to itself"
    table = schema.tables.get(name)
    parent = schema.tables.get(key.parent)
    if table and (virtual := _not_persisted(table, key.columns, schema)):
        return virtual
    if parent and (
        keyless := _not_persisted(parent, key.parent_columns, schema) or _unindexable(parent, key.parent_columns)
    ):
        return keyless
    if not (table and parent):
        return None
    wanted = sorted(key.parent_columns)
    keys = [
        c for c in parent.constraints if isinstance(c.condition, Unique) and sorted(c.condition.columns or ()) == wanted
    ]
    if keys and all((parent.name, c.name) in details(schema).filtered for c in keys):
        return f"{keys[0].name} on {parent.name} is a filtered index, to which no foreign key can refer"
    for own, theirs in zip(key.columns, key.parent_columns, strict=True):
        one = table.columns[own]
        other = parent.columns[theirs]
        if _differ(one, other):
            types = f"{_type_beside(one, other)} and {_type_beside(other, one)}"
            return f"a foreign key needs the same type on both sides, and this has {types}"
    return None


def _type_beside(column: Column, other: Column) -> str:
    if column.collation == other.collation:
        return column.storage
    return f"{column.storage} COLLATE {column.collation}"


def _differ(one: Column, other: Column) -> bool:
    """Only as far as that is certain: a script may leave out a collation, or a size that is the default."""
    if not all(c.type.startswith(TYPE_PREFIX) and c.storage for c in (one, other)):
        return False
    names = {_SYNONYMS.get(base_name(c), base_name(c)) for c in (one, other)}
    sizes = any(a != b for a, b in zip(modifiers(one.storage), modifiers(other.storage), strict=False))
    return len(names) > 1 or sizes or len({c.collation.lower() for c in (one, other) if c.collation}) > 1
