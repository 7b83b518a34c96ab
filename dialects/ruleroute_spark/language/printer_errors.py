"""Prints the test for the rows on which a server would raise an error.

Whether Spark raises one is up to ANSI mode, and nothing catches it. So each operation is printed to give NULL instead,
and has failed if it does so although no operand is NULL.
"""

from collections.abc import Sequence

from ruleroute.model.typed import Cast, Constant, Operation, Query, Typed
from ruleroute.model.value_types import FLOATS, MOMENTS, TEXTS, Family
from ruleroute.sql.emulation.digits import MAX_DIGITS, digits, is_quotient
from ruleroute.sql.emulation.printer import EmulatingPrinter
from ruleroute.sql.expressions.printer import is_null, whole_number
from ruleroute_spark.sql.text import any_of

AGGREGATES = (Operation.COUNT, Operation.COUNT_DISTINCT, Operation.SUM, Operation.AVERAGE, Operation.MIN, Operation.MAX)
_WINDOWS = (Operation.WINDOW, Operation.ORDERED_WINDOW)
_DIVISIONS = (Operation.DIVIDE, Operation.INTEGER_DIVIDE, Operation.REMAINDER)
_OVERFLOWING = (Operation.ADD, Operation.SUBTRACT, Operation.MULTIPLY, Operation.NEGATE, Operation.ABS)
_FALLIBLE = (
    *(Operation.SQRT, Operation.SUBSTRING, Operation.MAKE_DATE),
    *(Operation.ADD_DAYS, Operation.SUBTRACT_DAYS, Operation.ADD_UNITS),
)
# By the value of an operand after which the others are not computed.
_JUNCTIONS = {Operation.AND: "FALSE", Operation.BETWEEN: "FALSE", Operation.OR: "TRUE"}


def is_aggregated(query: Query) -> bool:
    """Whether it gives one row, whatever it reads."""

    def has_aggregate(node: Typed) -> bool:
        is_apart = isinstance(node, Query) or node.operation in _WINDOWS
        return node.operation in AGGREGATES or (not is_apart and any(map(has_aggregate, node.args)))

    return any(map(has_aggregate, query.args))


def _can_fail(node: Typed) -> bool:
    if isinstance(node, Cast):
        (value,) = node.args
        if is_null(value) or node.family in TEXTS or value.family is Family.BOOLEAN:
            return False
        if value.family is Family.INTEGER and node.family is Family.INTEGER:
            return (value.type.bits or 64) > (node.type.bits or 64)
        return not (node.implicit or {node.family, value.family} <= {*MOMENTS})
    if node.operation in _DIVISIONS:
        return node.family in FLOATS or (whole_number(node.args[1]) or 0) <= 0
    if node.operation in (Operation.NEGATE, Operation.ABS):
        return node.family is Family.INTEGER
    return node.operation in _FALLIBLE or (node.operation in _OVERFLOWING and node.family is not Family.DECIMAL)


class ErrorsPrinter(EmulatingPrinter):
    def raises(self, node: Typed) -> str | None:
        """None if there is no such row."""
        operation = node.operation
        if isinstance(node, Query):
            return self._of_query(node, is_value=True)
        if operation in (Operation.EXISTS, Operation.IN_QUERY):
            query = node.args[-1].uncast
            assert isinstance(query, Query)
            return any_of([*map(self.raises, node.args[:-1]), self._of_query(query, is_value=False)])
        if operation in _JUNCTIONS:
            return self._in_turn(node.args, f"IS NOT {_JUNCTIONS[operation]}")
        if operation is Operation.COALESCE:
            return self._in_turn(node.args, "IS NULL")
        if operation is Operation.CASE:
            return self._of_case(node)
        if operation in _WINDOWS:  # a row that fails stops the run, whichever window it is in
            return any_of(map(self.raises, (*node.args[0].args, *node.args[1:])))
        operands = any_of(map(self.raises, node.args))
        if operation in AGGREGATES:
            return any_of([operands and f"bool_or({operands})", self._overflows(node)])
        return any_of([operands, self._fails(node)])

    def _fails(self, node: Typed) -> str | None:
        if not _can_fail(node):
            return None
        if is_quotient(node):  # it has no value of its own here
            return f"{self.value(node.args[1])} = 0 AND {self.value(node.args[0])} IS NOT NULL"
        given = (f"{self.value(arg)} IS NOT NULL" for arg in node.args if not isinstance(arg.uncast, Constant))
        return " AND ".join([f"{self.value(node)} IS NULL", *given])

    def _overflows(self, node: Typed) -> str | None:
        """The server would go on, but the sum cannot be held here."""
        if node.operation is Operation.SUM and node.family is Family.DECIMAL and sum(digits(node)) == MAX_DIGITS:
            return f"{self.value(node)} IS NULL AND count({self.value(node.args[0])}) > 0"
        return None

    def _in_turn(self, operands: Sequence[Typed], goes_on: str) -> str | None:
        later = None
        for operand in reversed(operands):
            later = any_of([self.raises(operand), later and f"{self.value(operand)} {goes_on} AND ({later})"])
        return later

    def _of_case(self, node: Typed) -> str | None:
        raising = [self.raises(arg) for arg in node.args]
        if not any(raising):
            return None
        arms = []
        for at in range(0, len(node.args) - 1, 2):
            if raising[at]:
                arms.append(f"WHEN {raising[at]} THEN true")
            arms.append(f"WHEN {self.condition(node.args[at])} THEN {raising[at + 1] or 'false'}")
        return f"CASE {' '.join(arms)} ELSE {raising[-1] or 'false'} END"

    def _of_query(self, query: Query, *, is_value: bool) -> str | None:
        self.depth += 1
        conditions = []
        if query.where:
            conditions = list(query.where.args) if query.where.operation is Operation.AND else [query.where]
        # Those that cannot fail come first, so that they can be the conditions of a join.
        conditions.sort(key=lambda condition: self.raises(condition) is not None)
        tests = [f"({self.condition(condition)})" for condition in conditions]
        tables = self.from_clause(query)
        raising = []
        for at, condition in enumerate(conditions):
            if raises := self.raises(condition):
                raising.append(f"EXISTS (SELECT 1{tables} WHERE {' AND '.join([*tests[:at], f'({raises})'])})")
        rows = f"{tables} WHERE {' AND '.join(tests) or 'true'}"
        selected = any_of(map(self.raises, query.args))
        if selected and is_aggregated(query):
            raising.append(f"(SELECT {selected}{rows})")
        elif selected:
            raising.append(f"EXISTS (SELECT 1{rows} AND ({selected}))")
        if is_value and not is_aggregated(query):
            raising.append(f"(SELECT count(*){rows}) > 1")
        self.depth -= 1
        return any_of(raising)
