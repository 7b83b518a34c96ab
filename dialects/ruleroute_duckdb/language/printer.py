"""Writes a typed tree as DuckDB's SQL. Each column must be held as `types.storage_of` says."""

import re
from collections.abc import Sequence
from decimal import Decimal

from ruleroute.model.typed import Cast, ColumnRef, Comparison, Constant, Operation, OrderedWindow, Query, Typed
from ruleroute.model.value_types import FLOATS, MOMENTS, NUMBERS, TEXTS, Container, Family, Limits
from ruleroute.sql.expressions.printer import Printer, is_null, refused
from ruleroute_duckdb.language.printer_containers import ContainersPrinter
from ruleroute_duckdb.language.printer_dates import DatesPrinter
from ruleroute_duckdb.language.printer_numbers import digits, is_quotient, results_of, widest
from ruleroute_duckdb.language.printer_text import TextPrinter
from ruleroute_duckdb.language.types import TYPE_PREFIX, decimal_name
from ruleroute_duckdb.sql import numbers, times
from ruleroute_duckdb.sql.casts import Target
from ruleroute_duckdb.sql.text import literal, marker, raising

# A guard repeats its operands, so deep nesting multiplies the text.
_LONGEST = 2_000_000
_UNLISTED = (Operation.IS_JSON_CONTAINER, Operation.JSON_TEXT, Operation.ELAPSED, Operation.AGE)
_SPECIAL = {Operation.INFINITY: "infinity", Operation.NEGATIVE_INFINITY: "-infinity", Operation.NOT_A_NUMBER: "nan"}
_RAISING = {
    *(Operation.ADD, Operation.SUBTRACT, Operation.MULTIPLY, Operation.NEGATE, Operation.ABS, Operation.DIVIDE),
    *(Operation.INTEGER_DIVIDE, Operation.REMAINDER, Operation.SQRT, Operation.LN, Operation.LOG10, Operation.EXP),
    *(Operation.POWER, Operation.SUBSTRING, Operation.ADD_DAYS, Operation.SUBTRACT_DAYS, Operation.ADD_UNITS),
    *(Operation.BOUNDARIES, Operation.ELAPSED, Operation.AGE, Operation.MAKE_DATE, Operation.RANGE),
    Operation.JSON_LENGTH,
}
_PLAIN_CASTS = {
    (Family.BOOLEAN, Family.INTEGER),
    (Family.INTEGER, Family.TEXT),
    (Family.PADDED, Family.TEXT),
    (Family.TIMESTAMP, Family.TIME),
    (Family.REAL, Family.FLOAT),
    *((Family.INTEGER, family) for family in NUMBERS),
    *((family, Family.INTEGER) for family in NUMBERS),
    *((one, other) for one in MOMENTS for other in MOMENTS),
}
_BY_CODE_POINT = re.compile(r'(pg_catalog\.)?"?(C|POSIX|ucs_basic)"?|.*_BIN2', re.I)
_ORDER_OF_TEXT = 'To order by the characters\' numbers add COLLATE "C". If it is no text, give the column a `type`.'
_OF_WINDOWS = (Operation.ROW_NUMBER, Operation.RANK, Operation.DENSE_RANK, Operation.LAG, Operation.LEAD)
_NO_JSON = re.compile(r"[^-0-9[{]|\Z")


def _can_raise(node: Typed) -> bool:
    """On one row, and not on another."""
    if not any(isinstance(part, ColumnRef) for part in node.walk()):
        return False
    return any(part.operation in _RAISING or (isinstance(part, Cast) and not part.implicit) for part in node.walk())


def _is_by_code_point(node: Typed) -> bool:
    collation = node.uncast.type.collation
    return node.uncast.operation is Operation.BY_CODE_POINT or bool(collation and _BY_CODE_POINT.fullmatch(collation))


class DuckDbPrinter(DatesPrinter, TextPrinter, ContainersPrinter):
    operators = {  # noqa: RUF012
        **Printer.operators,
        Operation.INTEGER_DIVIDE: "//",
        Operation.REMAINDER: "%",
        Operation.BIT_AND: "&",
        Operation.BIT_OR: "|",
    }
    functions = {  # noqa: RUF012
        **Printer.functions,
        Operation.GREATEST: "greatest",
        Operation.LEAST: "least",
        Operation.SIGN: "sign",
        Operation.SQRT: "sqrt",
        Operation.LN: "ln",
        Operation.LOG10: "log10",
        Operation.EXP: "exp",
        Operation.POWER: "pow",
        Operation.CONCATENATE_PRESENT: "concat",
        Operation.LENGTH: "length",
        Operation.OCTET_LENGTH: "strlen",
        Operation.MD5: "md5",
        Operation.POSITION: "strpos",
        Operation.REPLACE: "replace",
        Operation.LEFT: "left",
        Operation.RIGHT: "right",
        Operation.STARTS_WITH: "starts_with",
        Operation.IS_FINITE: "isfinite",
    }
    # A new operation is refused until it has a method, an operator or a function here.
    operations = frozenset(
        {
            *operators,
            *functions,
            *_SPECIAL,
            *(Operation.COLUMN, Operation.CONSTANT, Operation.CAST, Operation.CASE, Operation.COUNT_TRUE),
            Operation.ORDERED_WINDOW,
            *(
                operation
                for operation in Operation
                for printer in (DatesPrinter, TextPrinter, ContainersPrinter)
                if hasattr(printer, f"print_{operation.name.lower()}")
            ),
        }
    ) - {*_UNLISTED}

    def sql(self, node: Typed) -> str:
        if node.operation in _SPECIAL:
            return self.typed(node, literal(_SPECIAL[node.operation]))
        if node.operation is Operation.JSON_TEXT:
            remedy = "Test it for NULL, or compare it with words."
            raise refused(node, f"{node.origin.what}, whose text for a number is the engine's own,", remedy)
        sql = super().sql(node)
        if len(sql) > _LONGEST:
            raise refused(node, "so deep a calculation", "Split the rule.")
        is_operand = not (is_null(node) or isinstance(node, Query | Constant) or node.operation is Operation.STAR)
        if is_operand:
            self.type_name(node, node.type)  # refuses a value that DuckDB would hold differently
        return sql

    def print_column(self, node: ColumnRef) -> str:
        """A column of DuckDB's own may be of a narrower type than the neutral one."""
        name = self.type_name(node, node.type)
        sql = self.column_name(node)
        if self.context.is_mapping:
            sql += marker(node.origin.start)
        if node.type.name.startswith(TYPE_PREFIX) and node.type.name != TYPE_PREFIX + name:
            return f"CAST({sql} AS {name})"
        return sql

    def tested_for_null(self, node: Typed) -> str:
        """Any type will do but a row, whose fields would be tested."""
        if node.operation is Operation.JSON_TEXT:
            return self.json_text(node)
        if isinstance(node, ColumnRef) and node.type.container is not Container.ROW:
            return self.column_name(node)
        return self.value(node)

    def print_constant(self, node: Constant) -> str:
        if node.family is Family.PADDED:
            return literal(node.text.rstrip(" "))
        if node.family is Family.TEXT or (node.family is Family.UNKNOWN and self.context.is_mapping):
            return literal(node.text)
        if node.family is Family.INTEGER:
            if not node.text.lstrip("+-").isdecimal():  # DuckDB would round it
                raise refused(node)
            return f"({int(node.text)})" if node.text.startswith("-") else str(int(node.text))
        if isinstance(node.value, Decimal):
            return self.typed(node, f"'{node.value:f}'")
        return super().print_constant(node)

    def print_cast(self, node: Cast) -> str:
        (value,) = node.args
        given = value.family
        sql = self.value(value)
        if is_null(value):
            return self.typed(node, sql)
        if given is Family.TEXT and node.family is Family.PADDED:
            return f"rtrim({sql}, ' ')"
        if given in TEXTS and node.family not in TEXTS and not node.implicit:
            return self._read(node, sql)
        if node.family is Family.DECIMAL and given in (Family.DECIMAL, *FLOATS):
            return self._as_decimal(node, sql)
        if given is Family.DECIMAL and node.family in FLOATS:
            return self.typed(node, f"CAST({sql} AS VARCHAR)")  # or it could be rounded twice
        if given is Family.FLOAT and node.family is Family.REAL:
            near = self.typed(node, sql)
            return raising(f"{near} = 0 AND {sql} <> 0", "value out of range", near)
        if given is node.family or (given, node.family) in _PLAIN_CASTS:
            return self.typed(node, sql)
        what = f"the conversion of {value.origin.what} to {node.family.name.lower()}"
        raise refused(node, what, "Give the column the `type` that is meant." if node.implicit else "")

    def _read(self, node: Cast, text: str) -> str:
        if node.family is Family.DECIMAL:
            value = numbers.decimal(text, digits(node), rounds=node.type.precision is not None)
        elif node.family in MOMENTS and self.context.is_mapping:
            value = times.moment(text, node.family, has_infinity=True, drops=True)
        elif node.family in (*MOMENTS, Family.TIME):
            raise refused(
                node, f"{node.origin.what} from text, which follows the session,", "Give the column a `type`."
            )
        else:
            value = Target(node.type, Limits(abbreviates=True)).from_text(text)
        return _or_raise(value, text)

    def _as_decimal(self, node: Cast, sql: str) -> str:
        (value,) = node.args
        size = digits(node)
        if value.family in FLOATS:  # the server keeps only the digits that are sure
            text = f"printf('%.{15 if value.family is Family.FLOAT else 6}g', {sql})"
            return _or_raise(numbers.decimal(text, size, rounds=True), sql)
        if node.type.precision is None or node.implicit:
            return sql
        return _or_raise(numbers.rounded(sql, digits(value), size), sql)

    # Logic

    def junction(self, operation: Operation, tests: Sequence[Typed]) -> str:
        """Only in a CASE does DuckDB compute the operands in order, up to the one that decides."""
        if len(tests) == 1 or not any(map(_can_raise, tests)):
            return super().junction(operation, tests)
        parts = [f"({self.condition(test)})" for test in tests]
        decides = "true" if operation is Operation.OR else "false"
        cases = " ".join(f"WHEN {part} IS {decides} THEN {decides}" for part in parts)
        are_known = " AND ".join(f"{part} IS NOT NULL" for part in parts)
        return f"CASE {cases} WHEN {are_known} THEN NOT {decides} END"

    def print_count_true(self, node: Typed) -> str:
        return f"({' + '.join(f'CAST({self.value(test)} AS INTEGER)' for test in node.args)})"

    def share_a_value(self, tests: Sequence[Typed]) -> bool:
        is_plain = not any(_can_raise(test) or any(map(is_quotient, test.args)) for test in tests)
        return is_plain and super().share_a_value(tests)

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

    def compared(self, node: Typed, test: Comparison, operands: Sequence[Typed]) -> list[str]:
        family = operands[0].family
        is_ordered = test.symbol not in ("=", "<>")
        if family in TEXTS and is_ordered and not any(map(_is_by_code_point, operands)):
            raise refused(node, "the order of text, which follows a collation,", _ORDER_OF_TEXT)
        if family is Family.DECIMAL:
            size = widest([digits(operand) for operand in operands])
            return [self.sized(operand, size) for operand in operands]
        if family in MOMENTS and all(isinstance(operand, ColumnRef) for operand in operands):
            return [self.tested_for_null(operand) for operand in operands]  # uncast, so with any nanoseconds
        are_words = all(isinstance(other, Constant) and _NO_JSON.match(other.text) for other in operands[1:])
        if operands[0].operation is Operation.JSON_TEXT and are_words and not is_ordered:
            return [self.json_text(operands[0]), *map(self.value, operands[1:])]
        sqls = [self.value(operand) for operand in operands]
        if test.padded:
            sqls = [f"rtrim({sql}, ' ')" for sql in sqls]
        return [f"lower({sql})" for sql in sqls] if test.ignore_case else sqls

    # Choices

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


def _or_raise(converted: str, given: str) -> str:
    return f"coalesce({converted}, {raising(f'{given} IS NOT NULL', 'the value does not convert', converted)})"
