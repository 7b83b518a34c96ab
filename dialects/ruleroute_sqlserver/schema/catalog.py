"""Reads a schema from the views in `sys`, with a fixed number of queries."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeVar

from ruleroute.diagnostics import RunError
from ruleroute.model.conditions import ForeignKey, Predicate, Unique
from ruleroute.model.expression import Expression, Op, SqlError
from ruleroute.model.names import TableName
from ruleroute.model.schema import Column, Constraint, Table, Trigger, WideIndex
from ruleroute_sqlserver.connection import Connection
from ruleroute_sqlserver.language.parser import parse_expression
from ruleroute_sqlserver.language.types import TYPE_PREFIX
from ruleroute_sqlserver.schema import catalog_queries as queries
from ruleroute_sqlserver.schema.catalog_queries import ColumnRow, IndexRow, ReferenceRow
from ruleroute_sqlserver.schema.elements import column_key
from ruleroute_sqlserver.schema.model import ColumnName, Reference, SqlServerSchema, with_nulls
from ruleroute_sqlserver.schema.plain_views import PlainView, read_plain_view
from ruleroute_sqlserver.sql.text import quote

_Row = TypeVar("_Row", ReferenceRow, IndexRow)

_ACTIONS = (None, "cascade", "set null", "set default")
# In bytes, by the type of index: clustered or not.
_KEY_LIMITS = {1: 900, 2: 1700}
_NEW_TYPES = ("vector", "json")
_SIZED = ("char", "varchar", "binary", "varbinary", "nchar", "nvarchar")


class _Object(NamedTuple):
    name: TableName
    is_view: bool
    # Microsoft's own.
    is_system: bool


class _View(NamedTuple):
    view: PlainView
    # The id of what it reads.
    below: int


def read_catalog(connection: Connection, wanted: Callable[[TableName], bool], *, related: bool) -> SqlServerSchema:
    ((may_read, user),) = connection.execute(queries.MAY_READ)
    if not may_read:
        raise _hidden("tables and constraints that it does not show", f"GRANT VIEW DEFINITION TO {quote(user)};")
    objects = {
        number: _Object(TableName(schema, name), kind.strip() == "V", is_system)
        for number, schema, name, kind, is_system in connection.execute(queries.TABLES)
    }
    names = {number: found.name for number, found in objects.items()}
    references = _grouped(map(ReferenceRow._make, connection.execute(queries.REFERENCES)))
    chosen = {number for number, found in objects.items() if not found.is_system and wanted(found.name)}
    views = {}
    if related:
        for key, *_ in references:
            visible = names.keys() & {key.table, key.parent}
            if any(wanted(names[number]) for number in visible):
                chosen |= visible
        views = _plain_views(connection, objects, chosen)
        chosen |= {view.below for view in views.values()}
    reader = _Reader(connection, names, chosen)
    if chosen:
        reader.read(references)
    tables = {names[number]: reader.table(number, is_view=objects[number].is_view) for number in sorted(chosen)}
    for number in views:
        _add_base(number, views, names, tables)
    other_references = []
    for rows in references:
        key = rows[0]
        # A DENY can hide a table that is none of this command's business.
        if key.table not in chosen and key.table in names and key.parent in names:
            other_references.append(_reference(rows, names))
    return SqlServerSchema(
        tables,
        frozenset(names.values()),
        "database",
        aliases=reader.aliases,
        indexed=dict(reader.indexed),
        bound=dict(reader.bound),
        filtered=reader.filtered,
        virtual=reader.virtual,
        other_references=other_references,
        system=frozenset(found.name for found in objects.values() if found.is_system),
    )


def _plain_views(connection: Connection, objects: Mapping[int, _Object], chosen: Collection[int]) -> dict[int, _View]:
    """By id; down to the tables."""
    ids = {(found.name.schema.lower(), found.name.name.lower()): number for number, found in objects.items()}
    views = {}
    pending = [number for number in chosen if objects[number].is_view]
    while pending:
        definitions = connection.execute(queries.VIEWS.format(ids=", ".join(map(str, pending))))
        pending = []
        for number, definition in definitions:
            if not (view := read_plain_view(definition or "")):
                continue
            *schemas, name = view.reads
            for schema in schemas or [objects[number].name.schema, "dbo"]:
                if below := ids.get((schema.lower(), name.lower())):
                    views[number] = _View(view, below)
                    if objects[below].is_view and below not in views:
                        pending.append(below)
                    break
    return views


def _add_base(
    number: int, views: Mapping[int, _View], names: Mapping[int, TableName], tables: dict[TableName, Table]
) -> None:
    view, below = views[number]
    table = tables[names[number]]
    if below in views:
        _add_base(below, views, names, tables)
    if not any(trigger.on_insert for trigger in table.triggers):  # which would write instead of the view
        with suppress(SqlError):
            tables[table.name] = replace(table, base=view.base(table, tables[names[below]]))


def _hidden(what: str, remedy: str) -> RunError:
    return RunError(f"this user lacks VIEW DEFINITION, so the catalog may have {what}\n  {remedy}")


def _grouped(rows: Iterable[_Row]) -> list[list[_Row]]:
    """The rows of each foreign key, or of each index."""
    groups = defaultdict(list)
    for row in rows:
        groups[row.table, row.number].append(row)
    return list(groups.values())


def _reference(rows: Sequence[ReferenceRow], names: dict[int, TableName]) -> Reference:
    first = rows[0]
    key = ForeignKey(
        tuple(row.column for row in rows),
        names[first.parent],
        tuple(row.parent_column for row in rows),
        _ACTIONS[first.on_delete],
        _ACTIONS[first.on_update],
        enforced=not first.is_disabled,
    )
    return Reference(names[first.table], first.name, key)


def _storage(base: str, length: int, precision: int, scale: int) -> str:
    if base in _SIZED:
        if length < 0:
            return f"{base}(max)"
        size = length // 2 if base.startswith("n") else length  # the catalog counts bytes
        return f"{base}({size})"
    if base in ("decimal", "numeric"):
        return f"{base}({precision},{scale})"
    return f"{base}({scale})" if base in ("time", "datetime2", "datetimeoffset") else base


@dataclass
class _Reader:
    connection: Connection
    names: dict[int, TableName]
    chosen: set[int]
    # By the table's id, and then by the column's.
    columns: dict[int, dict[int, Column]] = field(default_factory=lambda: defaultdict(dict))
    widths: dict[tuple[int, int], int] = field(default_factory=dict)
    parts: dict[int, list[Constraint | WideIndex | Trigger | str]] = field(default_factory=lambda: defaultdict(list))
    # By class (1 is an object or a column, 7 an index), major id and minor id.
    marks: dict[tuple[int, int | None, int], str] = field(default_factory=dict)
    aliases: dict[ColumnName, str] = field(default_factory=dict)
    indexed: dict[ColumnName, list[str]] = field(default_factory=lambda: defaultdict(list))
    bound: dict[ColumnName, list[str]] = field(default_factory=lambda: defaultdict(list))
    filtered: set[ColumnName] = field(default_factory=set)
    virtual: set[ColumnName] = field(default_factory=set)
    partitioned: dict[int, tuple[str]] = field(default_factory=dict)
    leading: dict[int, set[str]] = field(default_factory=lambda: defaultdict(set))

    def read(self, references: list[list[ReferenceRow]]) -> None:
        execute = self.connection.execute
        ids = ", ".join(map(str, sorted(self.chosen)))
        self.marks = {(kind, major, minor): value for kind, major, minor, value in execute(queries.MARKS)}
        for row in execute(queries.COLUMNS.format(ids=ids)):
            self.column(ColumnRow(*row))
        if any(column.storage == "vector" for columns in self.columns.values() for column in columns.values()):
            for table, number, dimensions, is_half in execute(queries.VECTORS.format(ids=ids)):
                storage = f"vector({dimensions}, float16)" if is_half else f"vector({dimensions})"
                self.columns[table][number] = replace(self.columns[table][number], storage=storage)
        for table, number, name, disabled, untrusted, replicated, definition in execute(queries.CHECKS.format(ids=ids)):
            if expression := self.parsed(table, name, definition):
                self.checked(
                    table, number, name, Predicate(expression, False, enforced=not disabled), untrusted, replicated
                )
        for rows in references:
            first = rows[0]
            if first.table in self.chosen:
                if first.parent not in self.names:
                    what = f"no parent for {first.name} of {self.names[first.table]}"
                    raise _hidden(what, "Take back the DENY on the table that it refers to, or on its schema.")
                key = _reference(rows, self.names).key
                self.checked(first.table, first.number, first.name, key, first.is_untrusted, first.spares_replication)
        for index_rows in _grouped(map(IndexRow._make, execute(queries.INDEXES.format(ids=ids)))):
            self.index(index_rows)
        for row in execute(queries.TRIGGERS.format(ids=ids)):
            self.trigger(*row)
        for query, holders, kind in (
            (queries.STATISTICS, self.indexed, "the statistics"),
            (queries.SCHEMA_BOUND, self.bound, "the schema-bound"),
        ):
            for table, column, name in self.connection.optional(query.format(ids=ids)):
                if column in self.columns[table]:
                    holders[self.names[table], self.columns[table][column].name].append(f"{kind} {name}")
        for table, column in self.connection.optional(queries.VIRTUAL.format(ids=ids)):
            self.virtual.add((self.names[table], self.columns[table][column].name))
        for table, column in self.connection.optional(queries.PARTITIONED.format(ids=ids)):
            self.partitioned[table] = (self.columns[table][column].name,)
        for (table,) in execute(queries.VERSIONED):
            for column in self.columns[table].values():
                self.bound[self.names[table], column.name].append("the table's history")

    def column(self, row: ColumnRow) -> None:
        place = (self.names[row.table], row.name)
        # The catalog gives these another type's id, though they are no alias of it.
        is_distinct = row.is_assembly or (row.type_schema == "sys" and row.type_name in _NEW_TYPES)
        base = row.type_name if is_distinct else row.base_type
        if row.is_computed and row.formula is None:
            raise self.undefined(row.table, row.name)
        # The server gives these their values, as it does an identity.
        is_given = bool(row.period) or base in ("timestamp", "rowversion")
        formula = row.formula
        if is_given and not formula:
            formula = "NULL"
        self.widths[row.table, row.number] = row.length
        self.columns[row.table][row.number] = Column(
            row.name,
            TYPE_PREFIX + base,
            _storage(base, row.length, row.precision, row.scale),
            not_null=not row.is_nullable,
            collation=row.collation,
            default=row.default,
            generated=formula,
            sequenced=bool(row.is_identity) or is_given or "NEXT VALUE FOR" in (row.default or "").upper(),
            comment=self.marks.get((1, row.table, row.number)),
        )
        if row.aliased and not is_distinct:
            self.aliases[place] = f"{quote(row.type_schema)}.{quote(row.type_name)}"
        bound = self.bound[place]
        if row.is_sparse:
            bound.append("its SPARSE")
        if row.is_masked:
            bound.append("its mask")
        if row.rule_id:
            self.parts[row.table].append(f"the rule that is bound to {row.name}")
        if row.default_id and not (row.default or row.is_computed):
            self.parts[row.table].append(f"the default that is bound to {row.name}")

    def trigger(self, table: int, name: str, inserts: int, updates: int, deletes: int, instead: str | None) -> None:
        """Only an INSTEAD OF trigger comes before the constraints. It may set any column that it names."""
        code = instead if instead and inserts != 0 else ""
        names = (column.name for column in self.columns[table].values())
        sets = frozenset(name for name in names if re.search(rf"(?<![\w@]){re.escape(name)}(?!\w)", code, re.I))
        self.parts[table].append(Trigger(f"trigger {name}", inserts != 0, updates != 0, deletes != 0, sets))

    def undefined(self, table: int, name: str) -> RunError:
        return _hidden(
            f"no definition for {name} of {self.names[table]}", "Take back the DENY on it, or on its schema."
        )

    def parsed(self, table: int, name: str, definition: str | None) -> Expression | None:
        if definition is None:
            raise self.undefined(table, name)
        try:
            return parse_expression(definition)
        except SqlError as error:
            self.parts[table].append(f"{name}: {error.message}")
            return None

    def checked(
        self, table: int, number: int, name: str, condition: Predicate | ForeignKey, untrusted: bool, replicated: bool
    ) -> None:
        validated = condition.enforced and not untrusted
        mark = self.marks.get((1, number, 0))
        self.parts[table].append(
            Constraint(name, condition, None, validated, condition.enforced, mark, bool(replicated))
        )

    def index(self, rows: list[IndexRow]) -> None:
        index = rows[0]
        columns = self.columns[index.table]
        owner = self.names[index.table]
        where = self.parsed(index.table, index.name, index.filter) if index.has_filter else None
        for column in {columns[row.column].name for row in rows if row.column in columns}:
            self.indexed[owner, column].append(f"the index {index.name}")
        if where:
            for column in {node.text for node in where.tree.walk() if node.op is Op.NAME}:
                self.bound[owner, column].append(f"the filter of {index.name}")

        keys = [row.column for row in rows if row.key_position]
        limit = _KEY_LIMITS.get(index.kind)
        if not index.is_disabled and limit and sum(self.widths[index.table, key] for key in keys) > limit:
            sizes = " + ".join(f"COALESCE(DATALENGTH({quote(columns[key].name)}), 0)" for key in keys)
            test = f"{sizes} > {limit}"
            if where:
                test += f" AND {where.sql}"
            self.parts[index.table].append(WideIndex(index.name, test, tuple(columns[key].name for key in keys)))
        if keys and not index.is_unique:
            self.leading[index.table].add(columns[keys[0]].name)
        if index.is_unique and (where or not index.has_filter):
            self.unique_index(rows, where)

    def unique_index(self, rows: list[IndexRow], where: Expression | None) -> None:
        index = rows[0]
        columns = self.columns[index.table]
        key = Unique(
            tuple(column_key(columns[row.column].name) for row in rows if row.key_position),
            bool(index.is_primary),
            index=not (index.is_primary or index.is_constraint),
            include=tuple(columns[row.column].name for row in rows if row.is_included),
        )
        mark = self.marks.get((1, index.constraint_id, 0)) or self.marks.get((7, index.table, index.number))
        is_on = not index.is_disabled
        read = with_nulls(Constraint(index.name, key, where, is_on, is_on, mark), {c.name: c for c in columns.values()})
        if where and not read.where:
            self.filtered.add((self.names[index.table], index.name))
        self.parts[index.table].append(read)

    def table(self, number: int, *, is_view: bool) -> Table:
        def of(kind: type) -> Iterator[Any]:
            return (part for part in self.parts[number] if isinstance(part, kind))

        columns = {column.name: column for column in self.columns[number].values()}
        if is_view:  # what it has from its tables is no constraint of its own
            columns = {name: replace(column, not_null=False) for name, column in columns.items()}
        kind: Literal["view", "table"] = "view" if is_view else "table"
        return Table(
            self.names[number],
            columns,
            tuple(of(Constraint)),
            kind,
            unread=tuple(of(str)),
            partition_key=self.partitioned.get(number, ()),
            triggers=tuple(of(Trigger)),
            rewritten=frozenset(name for trigger in of(Trigger) for name in trigger.sets),
            indexes=tuple(of(WideIndex)),
            indexed=frozenset(self.leading[number]),
        )
