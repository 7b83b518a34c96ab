"""What a column's type holds, and how it is changed without the loss of a value."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ruleroute.engine import capacity
from ruleroute.model.conditions import ForeignKey, Predicate
from ruleroute.model.expression import Op
from ruleroute.model.names import TableName
from ruleroute.model.schema import Column, Schema, Table
from ruleroute.model.value_types import TEXTS, Family, Type
from ruleroute_sqlserver.language.types import base_name, column_type, modifiers
from ruleroute_sqlserver.migrations.plan.limits import obstacle
from ruleroute_sqlserver.migrations.plan.nullability import Nullability
from ruleroute_sqlserver.schema.model import details
from ruleroute_sqlserver.sql.text import literal, qualified, quote

_UNICODE = ("nchar", "nvarchar", "ntext", "sysname")
_UNSIZED = {"sysname": 128, "text": None, "ntext": None}
_SPELLED = (Family.INTEGER, Family.UUID)


@dataclass(frozen=True)
class SqlServerRetyping:
    schema: Schema

    def holds(self, column: Column, other: Column) -> bool:
        if (column.type, modifiers(column.storage)) == (other.type, modifiers(other.storage)):
            return True
        if base_name(other) in _UNICODE and base_name(column) not in _UNICODE:
            return False
        # A tinyint has no sign, and money ends before its digits do.
        if base_name(column) in ("tinyint", "smallmoney", "money"):
            return (base_name(column), base_name(other)) == ("money", "smallmoney")
        return capacity.holds(_kind(column), _kind(other))

    def holding(self, columns: Sequence[Column]) -> Column | None:
        kinds = {column.storage: column for column in columns}.values()
        return next((one for one in kinds if all(self.holds(one, other) for other in kinds)), None)

    def joins(self, column: Column, parent: Column) -> bool:
        names = TableName("", "child"), TableName("", "parent")
        tables = {name: Table(name, {c.name: c}) for name, c in zip(names, (column, parent), strict=True)}
        key = ForeignKey((column.name,), names[1], (parent.name,))
        return obstacle(names[0], key, None, Schema(tables)) is None

    def obstacle(self, table: Table, column: Column, like: Column) -> str | None:
        """Making anew what rests on a column would lose options that are not read, such as clustering."""
        known = Nullability.of(self.schema, table.name, column.name)
        if known is None:
            return "its type is not known"
        if reason := known.obstacle(tightening=True):
            return reason
        for constraint in table.constraints:
            test = constraint.condition
            if isinstance(test, ForeignKey) and column.name in test.columns:
                return f"{constraint.name or 'a foreign key'} must be dropped first"
            if isinstance(test, Predicate):
                read = (node.text.lower() for node in test.expression.tree.walk() if node.op in (Op.NAME, Op.OWN))
                if column.name.lower() in read:
                    return f"{constraint.name or 'a CHECK'} must be dropped first"
        if column.default:
            return "its default must be dropped first"
        if column.name in table.partition_key:
            return "the table is partitioned by it"
        if alias := details(self.schema).aliases.get((table.name, column.name)):
            return f"it would lose its type {alias}"
        old = _kind(column).family
        new = _kind(like).family
        if column.collation != like.collation and old in TEXTS and new in TEXTS and base_name(like) not in _UNICODE:
            return "another collation may lack some of its characters"
        if self.holds(like, column) or any(a in TEXTS and b in _SPELLED for a, b in ((old, new), (new, old))):
            return None
        return f"{like.storage} does not hold every {column.storage}"

    def retype(self, table: Table, column: Column, like: Column) -> list[str]:
        retyped = replace(column, type=like.type, storage=like.storage, collation=like.collation)
        change = Nullability(Schema(), table, retyped).alteration("NOT NULL" if column.not_null else "NULL")
        if self.holds(like, column):
            return [change]
        # Left to itself it takes '' for 0, cuts a long text to a uniqueidentifier, and writes * for a long number.
        name = quote(column.name)
        back = f"CONVERT(nvarchar(max), TRY_CONVERT({like.storage}, {name}))"
        differs = f"{back} IS NULL\n        OR UPPER({back}) <> UPPER(CONVERT(nvarchar(max), {name}))"
        said = literal(f"A value of {column.name} would change as {like.storage}.".replace("%", "%%"))
        changed = f"SELECT 1 FROM {qualified(table.name)} WHERE {name} IS NOT NULL\n        AND ({differs})"
        return [f"IF EXISTS ({changed})\n    THROW 50000, {said}, 1", change]

    def together(self, statements: Sequence[str]) -> list[str]:
        """A batch would go on after a failed statement."""
        if len(statements) < 2:
            return [*statements]
        return ["BEGIN TRY\n" + "".join(f"{sql};\n" for sql in statements) + "END TRY BEGIN CATCH THROW; END CATCH"]


def _kind(column: Column) -> Type:
    """With the sizes that apply where none is written."""
    kind = column_type(column)
    name = base_name(column)
    if name == "tinyint":
        return replace(kind, bits=8)
    if modifiers(column.storage):
        return kind
    if kind.family in TEXTS:
        return replace(kind, length=_UNSIZED.get(name, 1))
    return replace(kind, precision=18, scale=0) if kind.family is Family.DECIMAL and not kind.precision else kind
