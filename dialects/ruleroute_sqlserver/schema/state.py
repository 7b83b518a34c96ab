"""Everything that scripts have created so far. Names are compared without regard to case."""

from dataclasses import replace

from ruleroute.model.conditions import ForeignKey, Predicate, Unique, with_columns
from ruleroute.model.expression import SqlError
from ruleroute.model.names import TableName, spelled
from ruleroute.model.schema import Constraint, Schema
from ruleroute.rules.draft import Draft, DraftTable, columns_of
from ruleroute_sqlserver.language.tidy import renamed
from ruleroute_sqlserver.language.types import TYPE_PREFIX
from ruleroute_sqlserver.schema.elements import Elements, column_key
from ruleroute_sqlserver.schema.model import ColumnName, SqlServerSchema, with_nulls


class UnknownTable(SqlError):
    """In a project's folder, the table may still come."""


class State(Draft):
    def __init__(self) -> None:
        super().__init__(renamed)
        # The types that make a column NOT NULL unless it says otherwise.
        self.required_types = {f"{TYPE_PREFIX}{name}" for name in ("sysname", "timestamp", "rowversion")}
        # By an alias type's own name: its base type, and that with its size.
        self.base_types = {f"{TYPE_PREFIX}sysname": (f"{TYPE_PREFIX}nvarchar", "nvarchar(128)")}
        self.filtered: set[ColumnName] = set()
        # The computed columns that are not PERSISTED.
        self.virtual: set[tuple[DraftTable, str]] = set()
        self.unstated: list[tuple[DraftTable, str]] = []
        # The procedures that run DDL, in lower case.
        self.shaping_procedures: set[str] = set()
        # Those that run neither text nor another procedure.
        self.inert_procedures: set[str] = set()
        self._by_key: dict[str, TableName] = {}

    def find(self, name: TableName) -> DraftTable | None:
        key = str(name).lower()
        if self._by_key.get(key) not in self.tables:
            self._by_key = {str(known).lower(): known for known in self.tables}
        return self.tables.get(self._by_key.get(key, name))

    def has_table(self, name: str) -> bool:
        """In any schema."""
        return any(known.name.lower() == name.lower() for known in self.tables)

    def objects_among(self, names: set[str]) -> set[str]:
        """Those of the names, in lower case, that are tables, or parts of those tables, or constraints."""
        tables = [table for table in self.tables.values() if table.name.name.lower() in names]
        known = {name for table in tables for name in (table.name.name, *table.columns)}
        known |= {c.name for table in tables or self.tables.values() for c in table.constraints if c.name}
        return names & {name.lower() for name in known}

    def existing(self, name: TableName, offset: int) -> DraftTable:
        if table := self.find(name):
            return table
        raise UnknownTable(f"the DDL creates no table {name}", offset, "Give the file that creates it too.")

    def column(self, table: DraftTable, name: str, offset: int) -> str:
        if (found := spelled(name, table.columns, str.lower)) not in table.columns:
            raise SqlError(f"{table.name} has no column {name}", offset)
        return found

    def named(self, table: DraftTable, name: str) -> Constraint | None:
        return next((c for c in table.constraints if (c.name or "").lower() == name.lower()), None)

    def add(self, table: DraftTable, elements: Elements, offset: int, *, trusted: bool = True) -> None:
        """What is there already stays as it is: scripts put such statements under IF NOT EXISTS."""
        for column in elements.columns:
            if spelled(column.name, table.columns, str.lower) not in table.columns:
                table.columns[column.name] = column
                if column.name in elements.unstated:
                    self.unstated.append((table, column.name))
                self.set_virtual(table, column.name, is_virtual=column.name in elements.virtual)
        for index, names in elements.indexes.items():
            table.indexes.pop(spelled(index, table.indexes, str.lower), None)
            table.indexes[index] = tuple(spelled(name, table.columns, str.lower) for name in names)
        if elements.partition_key is not None:
            table.partition_key = tuple(spelled(name, table.columns, str.lower) for name in elements.partition_key)
        for name, default in elements.defaults.items():
            column = table.columns[self.column(table, name, offset)]
            sequenced = column.sequenced or "NEXT VALUE FOR" in default.upper()
            table.columns[column.name] = replace(column, default=default, sequenced=sequenced)
        for constraint in elements.constraints:
            if constraint.name and self.named(table, constraint.name):
                continue
            spelling = {name: self.column(table, name, offset) for name in columns_of(constraint)}
            condition = with_columns(constraint.condition, spelling.__getitem__)
            if isinstance(condition, Unique):
                condition = replace(condition, keys=tuple(column_key(spelling[k.tree.text]) for k in condition.keys))
                if condition.primary:
                    for column_name in condition.columns or ():
                        table.require(column_name)
            elif isinstance(condition, ForeignKey) and (parent := self.find(condition.parent)):
                condition = self._resolved(condition, parent)
            # WITH NOCHECK spares the old rows only from a CHECK or a foreign key.
            validated = (trusted or isinstance(condition, Unique)) and not constraint.spares_replication
            table.constraints.append(replace(constraint, condition=condition, validated=validated))

    def rename_column(self, table: DraftTable, old: str, new: str) -> None:
        super().rename_column(table, old, new)
        if (table, old) in self.virtual:
            self.virtual.remove((table, old))
            self.virtual.add((table, new))

    def set_virtual(self, table: DraftTable, column: str, *, is_virtual: bool) -> None:
        if is_virtual:
            self.virtual.add((table, column))
        else:
            self.virtual.discard((table, column))

    def switch(self, table: DraftTable, constraint: Constraint, *, enforced: bool, scan: bool = False) -> None:
        """Only a scan restores the trust that switching a constraint off takes away."""
        condition = constraint.condition
        if isinstance(condition, Predicate | ForeignKey):
            condition = replace(condition, enforced=enforced)
        validated = enforced and (scan or constraint.validated) and not constraint.spares_replication
        table.swap(constraint, replace(constraint, condition=condition, enforced=enforced, validated=validated))

    def schema(self) -> Schema:
        for table, name in self.unstated:
            if name in table.columns and table.columns[name].type in self.required_types:
                table.require(name)
        aliases = {}
        for table in self.tables.values():
            table.constraints = [self._finished(table, constraint) for constraint in table.constraints]
            for column in [column for column in table.columns.values() if column.type in self.base_types]:
                aliases[table.name, column.name] = column.storage
                base, storage = self.base_types[column.type]
                table.columns[column.name] = replace(column, type=base, storage=storage)
        names = frozenset({*self.tables, *self.others})
        # Partitions are no tables of their own here.
        tables = {name: replace(table, kind="table") for name, table in self.finished().items()}
        virtual = {(table.name, name) for table, name in self.virtual if self.tables.get(table.name) is table}
        indexed: dict[tuple[TableName, str], list[str]] = {}
        for table in self.tables.values():
            for index, columns in table.indexes.items():
                for name in columns:
                    indexed.setdefault((table.name, name), []).append(f"the index {index}")
        return SqlServerSchema(tables, names, "ddl", aliases, indexed, filtered=self.filtered, virtual=virtual)

    def _resolved(self, key: ForeignKey, parent: DraftTable) -> ForeignKey:
        columns = tuple(spelled(name, parent.columns, str.lower) for name in key.parent_columns)
        return replace(key, parent=parent.name, parent_columns=columns or parent.primary_key)

    def _finished(self, table: DraftTable, constraint: Constraint) -> Constraint:
        key = constraint.condition
        if isinstance(key, ForeignKey) and (parent := self.find(key.parent)):
            return replace(constraint, condition=self._resolved(key, parent))
        if not isinstance(key, Unique):
            return constraint
        read = with_nulls(constraint, table.columns)
        if constraint.where and not read.where:
            self.filtered.add((table.name, constraint.name or ""))
        return read
