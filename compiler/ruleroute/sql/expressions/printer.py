"""Writes a typed tree as standard SQL. An engine lists what it can do faithfully, and overrides what differs."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import ClassVar

from ruleroute.engine.language import Context, Translation
from ruleroute.model.typed import (
    Cast,
    ColumnRef,
    Comparison,
    Constant,
    Operation,
    Query,
    Typed,
    Untranslatable,
)
from ruleroute.model.value_types import Family, Type

JUNCTIONS = (Operation.AND, Operation.OR)
TWO_VALUED_TESTS = (
    Operation.IS_NULL,
    Operation.IS_NOT_NULL,
    Operation.IS_TRUE,
    Operation.IS_FALSE,
    Operation.IS_UNKNOWN,
    Operation.EXISTS,
)
# What is written as a condition. Other truth values, such as a column's, are written as values.
TESTS = (
    *JUNCTIONS,
    *TWO_VALUED_TESTS,
    *(Operation.NOT, Operation.COMPARE, Operation.DISTINCT, Operation.IN, Operation.BETWEEN, Operation.IN_QUERY),
    *(Operation.ANY, Operation.ALL, Operation.LIKE, Operation.REGEX, Operation.STARTS_WITH),
)


class LaterVersion(Untranslatable):
    """What only a later version of the engine can do."""

    def __init__(self, what: str, start: int, version: int, proviso: str) -> None:
        super().__init__(what, start)
        self.version = version
        self.proviso = proviso


def refused(node: Typed, what: str = "", remedy: str = "") -> Untranslatable:
    return Untranslatable(what or node.origin.what, node.origin.start, remedy)


def is_null(node: Typed) -> bool:
    return node.uncast.operation is Operation.NULL


def is_quoted(node: Typed) -> bool:
    written = node.uncast
    return isinstance(written, Constant) and written.quoted


def whole_number(node: Typed) -> int | None:
    """The value of an integer that is written as a constant."""
    written = node.uncast
    if not isinstance(written, Constant) or written.quoted or not isinstance(written.value, Decimal):
        return None
    return int(written.value) if written.text.lstrip("-").isdecimal() else None


class Printer:
    """Prints one expression. An operation is printed by the method `print_<its name>`, or else from a table."""

    # Whatever is not listed here is refused.
    operations: ClassVar[frozenset[Operation]] = frozenset()
    # Prefix with one operand, infix with two.
    operators: ClassVar[Mapping[Operation, str]] = {
        Operation.ADD: "+",
        Operation.SUBTRACT: "-",
        Operation.MULTIPLY: "*",
        Operation.DIVIDE: "/",
        Operation.NEGATE: "-",
        Operation.UNARY_PLUS: "+",
        Operation.CONCATENATE: "||",
    }
    functions: ClassVar[Mapping[Operation, str]] = {
        Operation.COALESCE: "coalesce",
        Operation.ABS: "abs",
        Operation.FLOOR: "floor",
        Operation.CEILING: "ceil",
        Operation.LENGTH: "char_length",
        Operation.LOWER: "lower",
        Operation.UPPER: "upper",
        Operation.COUNT: "count",
        Operation.SUM: "sum",
        Operation.AVERAGE: "avg",
        Operation.MIN: "min",
        Operation.MAX: "max",
    }

    def __init__(self, context: Context) -> None:
        self.context = context
        self._caveats: dict[str, None] = {}
        # Inside a subquery, the row's own columns need the table's name.
        self.depth = 0

    def translation(self, tree: Typed) -> Translation:
        sql = self.condition(tree) if self.context.is_condition else self.value(tree)
        return Translation(sql, tuple(self._caveats))

    def note(self, caveat: str) -> None:
        """`{language}` in it stands for the title of the dialect that the expression was written in."""
        self._caveats[caveat] = None

    def require_version(self, version: int, node: Typed, what: str = "", proviso: str = "") -> None:
        if self.context.version < version:
            raise LaterVersion(what or node.origin.what, node.origin.start, version, proviso)

    def sql(self, node: Typed) -> str:
        if node.operation not in self.operations:
            raise refused(node)
        if method := getattr(self, f"print_{node.operation.name.lower()}", None):
            return str(method(node))
        if node.operation in self.operators:
            return self.operator(node)
        return self.function(node)

    def condition(self, node: Typed) -> str:
        return self.sql(node)

    def value(self, node: Typed) -> str:
        return f"({self.sql(node)})" if node.operation in TESTS else self.sql(node)

    def listed(self, nodes: Sequence[Typed]) -> str:
        return ", ".join(map(self.value, nodes))

    def operator(self, node: Typed) -> str:
        return self.applied(node.operation, [self.value(arg) for arg in node.args])

    def applied(self, operation: Operation, operands: Sequence[str]) -> str:
        words = [*operands[:-1], self.operators[operation], operands[-1]]
        return f"({' '.join(words)})"

    def function(self, node: Typed) -> str:
        return f"{self.functions[node.operation]}({self.listed(node.args)})"

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def literal(self, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    def type_name(self, node: Typed, kind: Type) -> str:
        """Raises for a type that the engine does not list."""
        raise refused(node)

    def column_name(self, node: ColumnRef) -> str:
        table = node.table
        if table is None and self.depth:
            table = self.context.row
        return f"{self.quote(table)}.{self.quote(node.name)}" if table else self.quote(node.name)

    def print_column(self, node: ColumnRef) -> str:
        return self.column_name(node)

    def print_constant(self, node: Constant) -> str:
        if node.family is Family.TEXT:
            return self.literal(node.text)
        return f"CAST({self.literal(str(node.value))} AS {self.type_name(node, node.type)})"

    def print_null(self, node: Typed) -> str:
        return "NULL"

    def print_star(self, node: Typed) -> str:
        return "*"

    def print_cast(self, node: Cast) -> str:
        return f"CAST({self.value(node.args[0])} AS {self.type_name(node, node.type)})"

    def junction(self, operation: Operation, tests: Sequence[Typed]) -> str:
        parts = []
        for test in tests:
            is_mixed = test.operation in JUNCTIONS and test.operation is not operation
            parts.append(f"({self.condition(test)})" if is_mixed else self.condition(test))
        return f" {operation.name} ".join(parts)

    def print_and(self, node: Typed) -> str:
        return self.junction(Operation.AND, node.args)

    def print_or(self, node: Typed) -> str:
        return self.junction(Operation.OR, node.args)

    def print_all(self, node: Typed) -> str:
        return f"({self.junction(Operation.AND, node.args)})"

    def print_any(self, node: Typed) -> str:
        return f"({self.junction(Operation.OR, node.args)})"

    def print_not(self, node: Typed) -> str:
        (test,) = node.args
        if test.operation is Operation.IS_NULL and isinstance(test.args[0], ColumnRef):
            return self.print_is_not_null(test)
        return f"NOT ({self.condition(test)})"

    def tested_for_null(self, node: Typed) -> str:
        return self.value(node)

    def print_is_null(self, node: Typed) -> str:
        return f"{self.tested_for_null(node.args[0])} IS NULL"

    def print_is_not_null(self, node: Typed) -> str:
        return f"{self.tested_for_null(node.args[0])} IS NOT NULL"

    def print_is_true(self, node: Typed) -> str:
        return f"{self.value(node.args[0])} IS TRUE"

    def print_is_false(self, node: Typed) -> str:
        return f"{self.value(node.args[0])} IS FALSE"

    def print_is_unknown(self, node: Typed) -> str:
        return f"{self.value(node.args[0])} IS NULL"

    def compared(self, node: Typed, test: Comparison, operands: Sequence[Typed]) -> list[str]:
        """The operands of `node`, ready to be compared. `test` is that node, or the first comparison in it."""
        if test.padded or test.ignore_case:
            raise refused(node, "a comparison of text that ignores trailing blanks or case")
        return [self.value(operand) for operand in operands]

    def share_a_value(self, tests: Sequence[Typed]) -> bool:
        """Whether the comparisons of an IN or BETWEEN can be written with their first operand only once."""
        return all(test.args[0] == tests[0].args[0] for test in tests)

    def _compared_with_each(self, node: Typed) -> list[str]:
        first = node.args[0]
        assert isinstance(first, Comparison)
        return self.compared(node, first, [first.args[0], *(test.args[1] for test in node.args)])

    def print_compare(self, node: Comparison) -> str:
        return f" {node.symbol} ".join(self.compared(node, node, node.args))

    def print_distinct(self, node: Comparison) -> str:
        return " IS DISTINCT FROM ".join(self.compared(node, node, node.args))

    def print_in(self, node: Typed) -> str:
        if not self.share_a_value(node.args):
            return self.print_any(node)
        value, *items = self._compared_with_each(node)
        return f"{value} IN ({', '.join(items)})"

    def print_between(self, node: Typed) -> str:
        if not self.share_a_value(node.args):
            return self.print_all(node)
        value, low, high = self._compared_with_each(node)
        return f"{value} BETWEEN {low} AND {high}"

    def print_case(self, node: Typed) -> str:
        *arms, otherwise = node.args
        words = ["CASE"]
        for test, result in zip(arms[::2], arms[1::2], strict=True):
            words.append(f"WHEN {self.condition(test)} THEN {self.value(result)}")
        if not is_null(otherwise):
            words.append(f"ELSE {self.value(otherwise)}")
        return " ".join([*words, "END"])

    def print_null_if(self, node: Typed) -> str:
        value, test = node.args
        return f"CASE WHEN {self.condition(test)} THEN NULL ELSE {self.value(value)} END"

    def print_count_distinct(self, node: Typed) -> str:
        return f"{self.functions[Operation.COUNT]}(DISTINCT {self.listed(node.args)})"

    def print_window(self, node: Typed) -> str:
        aggregate, *keys = node.args
        partition = f"PARTITION BY {self.listed(keys)}" if keys else ""
        return f"{self.value(aggregate)} OVER ({partition})"

    def print_query(self, node: Query) -> str:
        self.depth += 1
        sql = f"SELECT {self.listed(node.args) or 1}{self.from_clause(node)}"
        if node.where:
            sql += f" WHERE {self.condition(node.where)}"
        self.depth -= 1
        return f"({sql})"

    def from_clause(self, node: Query) -> str:
        tables = [f"{'.'.join(map(self.quote, name))} AS {self.quote(alias)}" for name, alias in node.tables]
        return f" FROM {', '.join(tables)}" if tables else ""

    def print_exists(self, node: Typed) -> str:
        return f"EXISTS {self.value(node.args[0])}"

    def print_in_query(self, node: Typed) -> str:
        value, query = node.args
        return f"{self.value(value)} IN {self.value(query.uncast)}"
