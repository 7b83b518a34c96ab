"""ALTER COLUMN, which must restate all that a column is, and loses whatever it does not."""

from dataclasses import dataclass

from ruleroute.model.conditions import ForeignKey, Unique
from ruleroute.model.expression import Op, SqlError
from ruleroute.model.names import TableName
from ruleroute.model.schema import Column, Schema, Table
from ruleroute.model.value_types import TEXTS, Family
from ruleroute_sqlserver.language.types import TYPE_PREFIX, base_name, family_of, modifiers
from ruleroute_sqlserver.migrations.plan.marks import Part
from ruleroute_sqlserver.schema.model import details
from ruleroute_sqlserver.sql.text import literal, qualified, quote

_CANNOT_BE_ALTERED = ("text", "ntext", "image", "timestamp", "rowversion")
_ALSO_PLAIN = ("hierarchyid", "geography", "geometry", "sql_variant")
_NAMES = {"integer": "int", "dec": "decimal", "double": "float"}
_DEFAULT_COLLATION = "CAST(DATABASEPROPERTYEX(DB_NAME(), 'Collation') AS sysname)"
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
        if table and known and known.type.startswith(TYPE_PREFIX):
            return Nullability(schema, table, known)
        return None

    @property
    def part(self) -> Part:
        return Part(self.table.name, "COLUMN", self.column.name)

    @property
    def _alias(self) -> str | None:
        return details(self.schema).aliases.get((self.table.name, self.column.name))

    def obstacle(self, *, tightening: bool) -> str | None:
        column = self.column
        if column.generated or (column.sequenced and not column.default):
            return f"the server gives {column.name} its values"
        is_exotic = family_of(column.type) is Family.OTHER and base_name(column) not in _ALSO_PLAIN
        if is_exotic or base_name(column) in _CANNOT_BE_ALTERED:
            return f"ALTER COLUMN cannot restate the type {column.storage}"
        holders = list(details(self.schema).bound.get((self.table.name, column.name), ()))
        holders += (f"the computed column {c.name}" for c in self.table.columns.values() if self._is_read_by(c))
        if tightening:
            holders += self._in_way_of_not_null()
        if not holders:
            return None
        return f"{column.name} cannot be altered because of {', '.join(dict.fromkeys(holders))}"

    def _in_way_of_not_null(self) -> list[str]:
        """An index stands only in the way of NOT NULL."""
        name = self.column.name
        indexes = details(self.schema).indexed.get((self.table.name, name), ())
        keys = []
        references = []
        for constraint in self.table.constraints:
            key = constraint.condition
            if isinstance(key, Unique) and name in (*(key.columns or ()), *key.include):
                if f"the index {constraint.name}" not in indexes:
                    keys.append(f"the key {constraint.name or 'without a name'}")
            elif isinstance(key, ForeignKey) and name in key.columns and "set null" in key.actions:
                references.append(f"the SET NULL of {constraint.name or 'a foreign key'}")
        return [*indexes, *keys, *references]

    def _is_read_by(self, other: Column) -> bool:
        from ruleroute_sqlserver.language.parser import parse_expression  # sqlglot is slow to import

        try:
            nodes = parse_expression(other.generated).tree.walk() if other.generated else ()
        except SqlError:
            return True
        return any(node.op is Op.NAME and node.text.lower() == self.column.name.lower() for node in nodes)

    @property
    def _collation(self) -> str | None:
        """The one to restate. An alias type takes none."""
        return None if self._alias else self.column.collation

    def alteration(self, nullability: str) -> str:
        restated = f"{quote(self.column.name)} {self._alias or self.column.storage}"
        if self._collation:
            restated += f" COLLATE {self._collation}"
        return f"ALTER TABLE {qualified(self.table.name)} ALTER COLUMN {restated} {nullability}"

    def is_as_restated(self, *, nullable: bool) -> str:
        """The DDL may be out of date or leave a collation out, and the column may have changed since the plan."""
        family = family_of(self.column.type)
        name = _NAMES.get(base_name(self.column), base_name(self.column))
        tests = [f"is_nullable = {int(nullable)}", f"user_type_id = TYPE_ID({literal(self._alias or name)})"]
        if not self._alias:
            tests += _size_tests(name, family, modifiers(self.column.storage))
        if family in (*TEXTS, Family.BINARY):
            tests += ["is_ansi_padded = 1", "is_filestream = 0"]
        if family in TEXTS:
            collation = literal(self._collation) if self._collation else _DEFAULT_COLLATION
            tests.append(f"collation_name = {collation}")
        return self.part.exists(f"\n        {' AND '.join(tests)}", f"\n        {_PLAIN}").replace("AND \n", "AND\n")


def _size_tests(name: str, family: Family, sizes: list[str]) -> list[str]:
    """A size that is left out has its type's default."""
    if family in (*TEXTS, Family.BINARY):
        if sizes == ["max"]:
            return ["max_length = -1"]
        length = int(sizes[0]) if sizes else 1
        bytes_per_character = 2 if name.startswith("n") else 1
        return [f"max_length = {length * bytes_per_character}"]
    if name in ("decimal", "numeric"):
        precision = sizes[0] if sizes else 18
        scale = sizes[1] if len(sizes) > 1 else 0
        return [f"precision = {precision}", f"scale = {scale}"]
    if name in ("time", "datetime2", "datetimeoffset"):
        scale = sizes[0] if sizes else 7
        return [f"scale = {scale}"]
    return []
