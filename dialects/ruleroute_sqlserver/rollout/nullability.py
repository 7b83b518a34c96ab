"""ALTER COLUMN, which must restate all that a column is, and loses whatever it does not."""

from dataclasses import dataclass

from ruleroute.model.conditions import ForeignKey, Unique
from ruleroute.model.expression import Op, SqlError
from ruleroute.model.names import TableName
from ruleroute.model.schema import Column, Schema, Table
from ruleroute_sqlserver.rollout.marks import Part
from ruleroute_sqlserver.schema.model import details
from ruleroute_sqlserver.text import literal, qualified, quote
from ruleroute_sqlserver.types import TEXTS, TYPE_PREFIX, Family, base_name, family_of, modifiers

_CANNOT_BE_ALTERED = ("text", "ntext", "image", "timestamp", "rowversion")
_ALSO_PLAIN = ("hierarchyid", "geography", "geometry", "sql_variant")
_NAMES = {"integer": "int", "dec": "decimal", "double": "float"}
_PLAIN = "is_computed = 0 AND is_sparse = 0 AND is_masked = 0 AND is_rowguidcol = 0 AND encryption_type IS NULL"


@dataclass(frozen=True)
class Nullability:
    """Of a column whose type is known."""

    schema: Schema
    table: Table
    column: Column

    @staticmethod
    def of(schema: Schema, name: TableName, column: str) -> "Nullability | None":
        table = schema.tables.get(name)
        known = table.columns.get(column) if table else None
        return Nullability(schema, table, known) if table and known and known.type.startswith(TYPE_PREFIX) else None

    @property
    def part(self) -> Part:
        return Part(self.table.name, "COLUMN", self.column.name)

    @property
    def _alias(self) -> str | None:
        return details(self.schema).aliases.get((self.table.name, self.column.name))

    def obstacle(self, *, tightening: bool) -> str | None:
        """An index stands only in the way of NOT NULL."""
        column, place, known = self.column, (self.table.name, self.column.name), details(self.schema)
        if column.generated or (column.sequenced and not column.default):
            return f"the server gives {column.name} its values"
        if base_name(column) in _CANNOT_BE_ALTERED or (
            family_of(column.type) is Family.OTHER and base_name(column) not in _ALSO_PLAIN
        ):
            return f"ALTER COLUMN cannot restate the type {column.storage}"
        holders = [*known.bound.get(place, ())]
        holders += (f"the computed column {c.name}" for c in self.table.columns.values() if self._is_read_by(c))
        if tightening:
            keys = ((c.name, c.condition) for c in self.table.constraints if isinstance(c.condition, Unique))
            indexes = known.indexed.get(place, ())
            holders += indexes
            holders += (
                f"the key {name or 'without a name'}"
                for name, key in keys
                if column.name in (*(key.columns or ()), *key.include) and f"the index {name}" not in indexes
            )
            holders += (
                f"the SET NULL of {c.name or 'a foreign key'}"
                for c in self.table.constraints
                if isinstance(key := c.condition, ForeignKey)
                and column.name in key.columns
                and "set null" in key.actions
            )
        return f"{column.name} cannot be altered because of {', '.join(dict.fromkeys(holders))}" if holders else None

    def _is_read_by(self, other: Column) -> bool:
        from ruleroute_sqlserver.language.parser import parse_expression  # sqlglot is slow to import

        try:
            nodes = parse_expression(other.generated).tree.walk() if other.generated else ()
        except SqlError:
            return True
        return any(node.op is Op.NAME and node.text.lower() == self.column.name.lower() for node in nodes)

    def alteration(self, nullability: str) -> str:
        collation = f" COLLATE {self.column.collation}" * bool(self.column.collation and not self._alias)
        restated = f"{quote(self.column.name)} {self._alias or self.column.storage}{collation}"
        return f"ALTER TABLE {qualified(self.table.name)} ALTER COLUMN {restated} {nullability}"

    def is_as_restated(self, *, nullable: bool) -> str:
        """The DDL may be out of date or leave a collation out, and the column may have changed since the plan."""
        column, family, sizes = self.column, family_of(self.column.type), modifiers(self.column.storage)
        name = _NAMES.get(base_name(column), base_name(column))
        tests = [f"is_nullable = {int(nullable)}", f"user_type_id = TYPE_ID({literal(self._alias or name)})"]
        if family in (*TEXTS, Family.BINARY):
            length = -1 if sizes == ["max"] else int(sizes[0] if sizes else 1) * (1 + name.startswith("n"))
            tests += [f"max_length = {length}"] * (not self._alias) + ["is_ansi_padded = 1", "is_filestream = 0"]
        elif name in ("decimal", "numeric") and not self._alias:
            tests += f"precision = {(*sizes, 18)[0]}", f"scale = {(*sizes[1:], 0)[0]}"
        elif name in ("time", "datetime2", "datetimeoffset") and not self._alias:
            tests.append(f"scale = {(*sizes, 7)[0]}")
        if family in TEXTS:
            stated = column.collation and not self._alias
            default = "CAST(DATABASEPROPERTYEX(DB_NAME(), 'Collation') AS sysname)"
            tests.append(f"collation_name = {literal(column.collation or '') if stated else default}")
        return self.part.exists(f"\n        {' AND '.join(tests)}", f"\n        {_PLAIN}").replace("AND \n", "AND\n")
