"""What a column's type holds, and how it is changed without the loss of a value."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ruleroute.engine import capacity
from ruleroute.model.conditions import ForeignKey, Unique
from ruleroute.model.expression import Op, SqlError
from ruleroute.model.names import TableName
from ruleroute.model.schema import Column, Schema, Table
from ruleroute.model.value_types import TEXTS, Family, Type
from ruleroute_postgres.language.library import library_of
from ruleroute_postgres.language.parser import parse_expression
from ruleroute_postgres.language.value_types import column_type
from ruleroute_postgres.migrations.plan.limits import obstacle
from ruleroute_postgres.sql.text import dollar_quoted, literal, qualified, quote

_INTEGERS = {16: ("int2", "smallint"), 32: ("int4", "integer"), 64: ("int8", "bigint")}
_MOST_DIGITS = 1000
_TIMES = (Family.TIMESTAMP, Family.ZONED, Family.TIME)
_SPELLED = (*capacity.EXACT, Family.UUID)
_NEXTVAL = re.compile(r"nextval\(+(?:CAST\()?'((?:[^']|'')+)'")
_CONSTANT = re.compile(r"(?:CAST\()?(?:'([^']*)'|(NULL|\d+))(?:::[\w ]+| AS [\w ]+\))?", re.I)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I)


@dataclass(frozen=True)
class PostgresRetyping:
    schema: Schema

    def _kind(self, column: Column) -> Type:
        return column_type(replace(column, type=library_of(self.schema).base(column.type)))

    def holds(self, column: Column, other: Column) -> bool:
        one = self._kind(column)
        two = self._kind(other)
        if one.name != two.name or one.family in (*TEXTS, *capacity.EXACT):
            return capacity.holds(one, two)
        sizes = [[int(size) for size in re.findall(r"\d+", c.storage.partition("(")[2])] for c in (column, other)]
        if one.family in _TIMES:
            return (sizes[0] or [6]) >= (sizes[1] or [6])
        return sizes[0] == sizes[1]

    def holding(self, columns: Sequence[Column]) -> Column | None:
        """Never a domain, whose NOT NULL or CHECK could refuse what another column has."""
        match capacity.covering([self._kind(column) for column in columns]):
            case Type(Family.INTEGER, bits=int(bits)):
                return Column("", *_INTEGERS[bits])
            case Type(Family.DECIMAL, precision=precision, scale=scale):
                is_sized = precision and precision <= _MOST_DIGITS
                return Column("", "numeric", f"numeric({precision},{scale})" if is_sized else "numeric")
            case Type(Family.TEXT, length=length):
                return Column("", "varchar", f"varchar({length})") if length else Column("", "text", "text")
            case Type(Family.PADDED, length=length):
                return Column("", "bpchar", f"char({length})" if length else "bpchar")
        return None

    def joins(self, column: Column, parent: Column) -> bool:
        names = TableName("", "child"), TableName("", "parent")
        tables = {name: Table(name, {c.name: c}) for name, c in zip(names, (column, parent), strict=True)}
        key = ForeignKey((column.name,), names[1], (parent.name,))
        return obstacle(names[0], key, replace(self.schema, tables=tables)) is None

    def obstacle(self, table: Table, column: Column, like: Column) -> str | None:
        old = self._kind(column)
        new = self._kind(like)
        family = (table, *self.schema.descendants(table.name))
        if any(column.name in member.partition_key for member in family):
            return "the table is partitioned by it"
        if any(column.name in above.columns for above in self.schema.ancestors(table)):
            return "it is inherited"
        if any(len(member.parents) > 1 for member in family):
            return "a table inherits from this one and from another"
        if readers := [member.readers[column.name] for member in family if column.name in member.readers]:
            return f"the {readers[0]} must be dropped first, and made anew afterwards"
        if column.generated or any(_reads(c.generated, column) for member in family for c in member.columns.values()):
            return "a generated column depends on its type"
        if old.name != column.type and (column.default or any(r.column == column.name for r in table.type_rules)):
            return f"it would lose what its domain {column.type} demands or supplies"
        if column.sequenced and new.family is not Family.INTEGER:
            return "it is filled from a sequence"
        if self.holds(like, column):
            keys = (c.condition.columns or () for c in table.constraints if isinstance(c.condition, Unique))
            is_unpadded = old.family is Family.PADDED and new.family is Family.TEXT
            if is_unpadded and any(column.name in key for key in keys):
                return "trailing blanks would start to count in its key"
            return None
        if not any(a.family in TEXTS and b.family in _SPELLED for a, b in ((old, new), (new, old))):
            return f"not every {column.storage} has an exact equal in {like.storage}"
        if column.default and self._default(column, like) is None:
            return f"its default {column.default} is no {like.storage}"
        return None

    def retype(self, table: Table, column: Column, like: Column) -> list[str]:
        name = quote(column.name)
        change = f"ALTER {name} TYPE {like.storage}"
        if column.collation and self._kind(like).family in TEXTS:  # or it would be reset
            change += f" COLLATE {column.collation}"
        if self.holds(like, column):
            return [f"ALTER TABLE {qualified(table.name)} {change}", *self._sequence(table, column)]
        changes = [f"{change}\n    USING {self._converted(name, like)}"]
        if column.default:  # USING does not apply to it
            default = f"ALTER {name} SET DEFAULT {self._default(column, like)}"
            changes = [f"ALTER {name} DROP DEFAULT", *changes, default]
        return [f"ALTER TABLE {qualified(table.name)} " + ",\n    ".join(changes)]

    def together(self, statements: Sequence[str]) -> list[str]:
        return ["BEGIN", *statements, "COMMIT"] if len(statements) > 1 else [*statements]

    def _converted(self, name: str, like: Column) -> str:
        """A cast to a length would cut, and one to a number rounds, or drops leading zeros."""
        family = self._kind(like).family
        if family in TEXTS:
            return f"{name}::text"
        if family is Family.UUID:
            return f"{name}::uuid"
        cast = f"{name}::{like.storage}"
        is_exact = f"{cast}::text = {name}::text" if family is Family.INTEGER else f"{cast} = {name}::numeric"
        return f"(CASE WHEN {is_exact} THEN {name}::text ELSE {name} || ' would change' END)::{like.storage}"

    def _default(self, column: Column, like: Column) -> str | None:
        """None unless it is sure to convert: a default is not tried until a row needs it."""
        new = self._kind(like)
        found = _CONSTANT.fullmatch(column.default or "")
        if not found:
            return f"({column.default})::text" if new.family in TEXTS else None
        if (found[2] or "").upper() == "NULL":
            return "NULL"
        text = found[2] or found[1]
        if new.family in TEXTS:
            fits = new.length is None or len(text) <= new.length
        elif new.family is Family.UUID:
            fits = bool(_UUID.fullmatch(text))
        else:
            is_whole = bool(re.fullmatch(r"0|-?[1-9][0-9]*", text))
            fits = is_whole and capacity.holds(new, Type(Family.DECIMAL, precision=len(text.lstrip("-"))))
        return literal(text) if fits else None

    def _sequence(self, table: Table, column: Column) -> list[str]:
        """An identity's follows its column, but a serial's does not. Only bigint is sure not to narrow it."""
        if named := _NEXTVAL.match(column.default or ""):
            sequence = named[1].replace("''", "'")
            return [f"ALTER SEQUENCE {sequence} AS bigint"]
        if column.sequenced and not column.default and self.schema.origin == "ddl" and column.storage == column.type:
            # DDL does not name the sequence of a serial.
            owned = f"pg_get_serial_sequence({literal(qualified(table.name))}, {literal(column.name)})"
            return ["DO " + dollar_quoted(f" BEGIN EXECUTE 'ALTER SEQUENCE ' || {owned} || ' AS bigint'; END ")]
        return []


def _reads(formula: str | None, column: Column) -> bool:
    try:
        nodes = parse_expression(formula).tree.walk() if formula else ()
    except SqlError:
        return True
    return any(node.op is Op.NAME and node.text == column.name for node in nodes)
