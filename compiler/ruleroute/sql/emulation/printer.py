"""Prints for an engine that has decimals of a fixed size, holds padded text bare, and orders text by code point."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from decimal import Decimal

from ruleroute.model.typed import ColumnRef, Comparison, Constant, Match, Operation, OrderedWindow, Query, Typed
from ruleroute.model.value_types import FLOATS, NUMBERS, TEXT, TEXTS, Digits, Family, Type
from ruleroute.sql.emulation.digits import (
    MAX_DIGITS,
    SMALLER_TYPE,
    SURE_DIGITS,
    as_fraction,
    decimal_name,
    digits,
    is_quotient,
    results_of,
    widest,
)
from ruleroute.sql.expressions.patterns import PatternError
from ruleroute.sql.expressions.printer import Printer, is_null, refused

# A guard repeats its operands, so deep nesting multiplies the text.
_LONGEST = 2_000_000
_BY_CODE_POINT = re.compile(r'(pg_catalog\.)?"?(C|POSIX|ucs_basic)"?|.*_BIN2', re.I)
_ORDER_OF_TEXT = 'To order by the characters\' numbers add COLLATE "C". If it is no text, give the column a `type`.'
_OF_WINDOWS = (Operation.ROW_NUMBER, Operation.RANK, Operation.DENSE_RANK, Operation.LAG, Operation.LEAD)
_FLIPPED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "=", "<>": "<>"}


def _is_by_code_point(node: Typed) -> bool:
    collation = node.uncast.type.collation
    return node.uncast.operation is Operation.BY_CODE_POINT or bool(collation and _BY_CODE_POINT.fullmatch(collation))


def affirmed(node: Match, test: str) -> str:
    return f"NOT ({test})" if node.negated else test


class EmulatingPrinter(Printer, ABC):
    @abstractmethod
    def held_as(self, kind: Type) -> str | None:
        """The engine's type for such values. None if it has none that behaves alike."""

    @abstractmethod
    def compared_interval(self, node: Comparison) -> str: ...

    def sql(self, node: Typed) -> str:
        sql = super().sql(node)
        if len(sql) > _LONGEST:
            raise refused(node, "so deep a calculation", "Split the rule.")
        is_operand = not (is_null(node) or isinstance(node, Query | Constant) or node.operation is Operation.STAR)
        if is_operand:
            self.type_name(node, node.type)  # refuses a value that the engine would hold differently
        return sql

    def print_constant(self, node: Constant) -> str:
        if node.family is Family.PADDED:
            return self.literal(node.text.rstrip(" "))
        if node.family is Family.TEXT or (node.family is Family.UNKNOWN and self.context.is_mapping):
            return self.literal(node.text)
        if node.family is Family.INTEGER:
            if not node.text.lstrip("+-").isdecimal():  # the engine would round or cut it
                raise refused(node)
            return f"({int(node.text)})" if node.text.startswith("-") else str(int(node.text))
        if isinstance(node.value, Decimal):
            return self.typed(node, f"'{node.value:f}'")
        return super().print_constant(node)

    # Numbers

    def type_name(self, node: Typed, kind: Type) -> str:
        if kind.family is Family.UNKNOWN:
            what = f"the column {node.name}" if isinstance(node, ColumnRef) else node.origin.what
            raise refused(node, f"{what}, whose type is not known,", "Give --ddl, or give the column a `type`.")
        name = decimal_name(digits(node)) if kind.family is Family.DECIMAL else self.held_as(kind)
        if name is None:
            raise refused(node)
        return name

    def typed(self, node: Typed, sql: str) -> str:
        return f"CAST({sql} AS {self.type_name(node, node.type)})"

    def sized(self, node: Typed, size: Digits) -> str:
        """The engine would round decimals of different sizes to bring them together, and not widen one for a result."""
        if sum(size) > MAX_DIGITS:
            raise refused(
                node, f"{node.origin.what}, beside a value that makes it over {MAX_DIGITS} digits,", SMALLER_TYPE
            )
        return f"CAST({self.value(node)} AS {decimal_name(size)})"

    def compared_quotient(self, node: Comparison) -> str:
        """Multiplied out, which is exact."""
        quotient, other = node.args
        symbol = node.symbol
        if not is_quotient(quotient):
            other, quotient = node.args
            symbol = _FLIPPED[symbol]
        dividend, divisor = as_fraction(quotient)
        product = Typed(Operation.MULTIPLY, Type(Family.DECIMAL), (other, divisor), quotient.origin)
        size = widest([digits(dividend), digits(product)])
        self.require_few_digits(quotient, size.scale)
        one, two = (self.sized(side, size) for side in (dividend, product))
        below = self.value(divisor)
        sql = f"CASE WHEN {below} < 0 THEN {two} {symbol} {one} ELSE {one} {symbol} {two} END"
        return self.unless_by_zero(quotient, sql)

    def require_few_digits(self, quotient: Typed, scale: int) -> None:
        if quotient.operation is Operation.DIVIDE and digits(quotient.args[0]).whole + scale > SURE_DIGITS:
            remedy = "Multiply the other side instead, or give its columns a `type` with fewer digits."
            raise refused(quotient, f"{quotient.origin.what} on decimals of so many digits", remedy)

    @abstractmethod
    def unless_by_zero(self, node: Typed, sql: str) -> str:
        """`sql`, unless the node is a division and its divisor is zero."""

    # Text

    def text(self, node: Typed) -> str:
        """NULL needs a type, for a function to be chosen."""
        return (
            f"CAST({self.value(node)} AS {self.held_as(TEXT)})"
            if node.operation is Operation.NULL
            else self.value(node)
        )

    def padded(self, node: Typed) -> str:
        if node.family is not Family.PADDED:
            return self.text(node)
        if not (isinstance(node, ColumnRef) and node.type.length):
            raise refused(node, f"the padding of {node.origin.what}")
        return f"rpad({self.value(node)}, {node.type.length}, ' ')"

    def print_with_padding(self, node: Typed) -> str:
        return self.padded(node.args[0])

    def print_by_code_point(self, node: Typed) -> str:
        return self.text(node.args[0])

    def print_concatenate(self, node: Typed) -> str:
        return f"({' || '.join(map(self.text, node.args))})"

    def restated(self, node: Typed, restate: Callable[[str], str]) -> str:
        pattern = node.args[1]
        assert isinstance(pattern, Constant)
        try:
            return restate(pattern.text)
        except PatternError:
            raise refused(pattern, f"the pattern '{pattern.text}'") from None

    # Comparisons and choices

    def compared(self, node: Typed, test: Comparison, operands: Sequence[Typed]) -> list[str]:
        family = operands[0].family
        if family in TEXTS and test.symbol not in ("=", "<>") and not any(map(_is_by_code_point, operands)):
            raise refused(node, "the order of text, which follows a collation,", _ORDER_OF_TEXT)
        if family is Family.DECIMAL:
            size = widest([digits(operand) for operand in operands])
            return [self.sized(operand, size) for operand in operands]
        sqls = [self.value(operand) for operand in operands]
        if test.padded:
            sqls = [self.unpadded(sql) for sql in sqls]
        return [self.lowered(sql) for sql in sqls] if test.ignore_case else sqls

    def unpadded(self, text: str) -> str:
        return f"rtrim({text}, ' ')"

    def lowered(self, text: str) -> str:
        return f"lower({text})"

    def print_count_true(self, node: Typed) -> str:
        return f"({' + '.join(f'CAST({self.value(test)} AS INTEGER)' for test in node.args)})"

    def print_compare(self, node: Comparison) -> str:
        if node.args[0].family is Family.INTERVAL:
            return self.compared_interval(node)
        if any(map(is_quotient, node.args)):
            return self.compared_quotient(node)
        return super().print_compare(node)

    def print_distinct(self, node: Comparison) -> str:
        if node.args[0].family is Family.INTERVAL:
            raise refused(node)
        return super().print_distinct(node)

    def _results(self, node: Typed) -> list[str]:
        if node.family is Family.DECIMAL:
            return [self.sized(result, digits(node)) for result in results_of(node)]
        return list(map(self.value, results_of(node)))

    def print_case(self, node: Typed) -> str:
        *results, otherwise = self._results(node)
        arms = (f"WHEN {self.condition(test)} THEN {sql}" for test, sql in zip(node.args[::2], results, strict=False))
        return f"CASE {' '.join(arms)} ELSE {otherwise} END"

    def print_coalesce(self, node: Typed) -> str:
        return f"coalesce({', '.join(self._results(node))})"

    def _require_order(self, node: Typed) -> None:
        if node.family in TEXTS:
            raise refused(node, f"{node.origin.what} on text, whose order follows a collation,")

    def print_greatest(self, node: Typed) -> str:
        self._require_order(node)
        return f"{self.functions[node.operation]}({', '.join(self._results(node))})"

    print_least = print_greatest

    # Aggregates

    def _aggregate(self, node: Typed, over: str = "") -> str:
        if node.operation in (Operation.MIN, Operation.MAX):
            self._require_order(node)
        if node.operation not in self.functions or (node.operation is Operation.AVERAGE and node.family not in FLOATS):
            digits(node)  # it says why
            raise refused(node)
        counted = self.tested_for_null(node.args[0]) if node.operation is Operation.COUNT else self.value(node.args[0])
        if node.operation is Operation.SUM and node.family is Family.DECIMAL:
            counted = self.sized(node.args[0], digits(node))  # not every engine widens a sum by itself
        return self.typed(node, f"{self.functions[node.operation]}({counted}){over}")

    print_count = print_sum = print_average = print_min = print_max = _aggregate

    def print_window(self, node: Typed) -> str:
        aggregate, *keys = node.args
        if aggregate.operation is Operation.COUNT_DISTINCT:
            raise refused(aggregate)
        return self._aggregate(aggregate, f" OVER (PARTITION BY {self.listed(keys)})" if keys else " OVER ()")

    def print_ordered_window(self, node: OrderedWindow) -> str:
        function, *keys = node.args
        partition = keys[: -len(node.directions)]
        terms = []
        for key, direction in zip(keys[len(partition) :], node.directions, strict=True):
            if key.type.container or (key.family in TEXTS and not _is_by_code_point(key)):
                raise refused(key, f"ordering by {key.origin.what}, which follows a collation,", _ORDER_OF_TEXT)
            terms.append(f"{self.value(key)} {direction}")
        over = f" OVER ({f'PARTITION BY {self.listed(partition)} ' if partition else ''}ORDER BY {', '.join(terms)})"
        if function.operation not in _OF_WINDOWS:
            return self._aggregate(function, over)
        return f"{function.operation.name.lower()}({self.listed(function.args)}){over}"

    def print_in_query(self, node: Typed) -> str:
        value, query = node.args
        if query.uncast.family is not query.family and query.family not in NUMBERS:
            raise refused(node, "IN over values of another type")
        if value.family is Family.DECIMAL:
            size = decimal_name(widest([digits(value), digits(query)]))
            return f"CAST({self.value(value)} AS {size}) IN {self.value(query.uncast)}"
        return super().print_in_query(node)
