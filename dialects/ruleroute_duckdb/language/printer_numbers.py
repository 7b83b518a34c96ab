"""Prints arithmetic, so that it gives the servers' results and raises where they do."""

from dataclasses import replace
from decimal import Decimal

from ruleroute.model.typed import Cast, ColumnRef, Comparison, Constant, Operation, Typed
from ruleroute.model.value_types import BIGINT, FLOATS, TEXTS, Digits, Family, Type
from ruleroute.sql.expressions.nodes import converted
from ruleroute.sql.expressions.printer import Printer, is_null, refused, whole_number
from ruleroute_duckdb.language.types import (
    INTEGER_DIGITS,
    MAX_DIGITS,
    USUAL_DIGITS,
    decimal_name,
    digits_of,
    held_as,
)
from ruleroute_duckdb.sql.text import raising

# No batch has a trillion rows.
_ROW_DIGITS = 12
# PostgreSQL rounds a quotient to at least 16 digits. With no more than these, that cannot change a comparison.
_SURE_DIGITS = 15
_CHOICES = (Operation.CASE, Operation.COALESCE, Operation.GREATEST, Operation.LEAST)
_PLACES = (Operation.ROUND, Operation.TRUNCATE, Operation.FLOOR, Operation.CEILING)
_KEEPING_TEXT = (Operation.COLUMN, Operation.CONSTANT, Operation.TRIM, Operation.NULL_IF, Operation.COMPARE)
_FLIPPED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "=", "<>": "<>"}
_DIVISIONS = (Operation.DIVIDE, Operation.INTEGER_DIVIDE, Operation.REMAINDER)
_SMALLER_TYPE = "Give its columns a `type` with fewer digits."
_BY_ZERO = "division by zero"
_OUT_OF_RANGE = "value out of range"


def widest(sizes: list[Digits]) -> Digits:
    return Digits(max(size.whole for size in sizes), max(size.scale for size in sizes))


def results_of(choice: Typed) -> tuple[Typed, ...]:
    return (*choice.args[1::2], choice.args[-1]) if choice.operation is Operation.CASE else choice.args


def is_quotient(node: Typed) -> bool:
    """Of decimals, whose digits only a server could give."""
    inner = node.args[0] if node.operation is Operation.WINDOW else node
    if inner.operation is Operation.DIVIDE and _places_moved(inner) is not None:
        return False
    return node.family is Family.DECIMAL and inner.operation in (Operation.DIVIDE, Operation.AVERAGE)


def _places_moved(quotient: Typed) -> int | None:
    """Where the divisor is a power of ten."""
    divisor = quotient.args[1].uncast
    if not (isinstance(divisor, Constant) and isinstance(divisor.value, Decimal)):
        return None
    places = divisor.value.adjusted()
    return places if places >= 0 and divisor.value == 10**places else None


def _places(node: Typed) -> int:
    places = whole_number(node.args[1]) if len(node.args) > 1 else 0
    if places is None or abs(places) > MAX_DIGITS:
        raise refused(node, f"{node.origin.what}, to places that are no small constant,")
    return places


def _fraction(quotient: Typed) -> tuple[Typed, Typed]:
    if quotient.operation is Operation.DIVIDE:
        return quotient.args[0], quotient.args[1]
    average = quotient.args[0] if quotient.operation is Operation.WINDOW else quotient
    total = replace(average, operation=Operation.SUM)
    count = replace(average, operation=Operation.COUNT, type=BIGINT)
    if average is not quotient:
        total = replace(quotient, args=(total, *quotient.args[1:]))
        count = replace(quotient, type=BIGINT, args=(count, *quotient.args[1:]))
    return total, converted(count, Type(Family.DECIMAL))


def digits(node: Typed) -> Digits:
    """Enough for any value of an exact number. Raises Untranslatable if DuckDB has no such type."""
    size = _digits(node)
    if sum(size) > MAX_DIGITS or size.scale < 0:
        raise refused(node, f"{node.origin.what}, which may have more than {MAX_DIGITS} digits,", _SMALLER_TYPE)
    return size


def _digits(node: Typed) -> Digits:
    operation = node.operation
    if is_null(node):
        return Digits(0, 0)
    if isinstance(node, Constant) and isinstance(node.value, Decimal):
        whole, _, fraction = f"{node.value:f}".lstrip("-0").partition(".")
        return Digits(len(whole), len(fraction))
    if node.family is Family.INTEGER:
        inner = node.args[0] if operation is Operation.WINDOW else node
        return Digits(_ROW_DIGITS if inner.operation is Operation.COUNT else INTEGER_DIGITS.get(node.type.bits, 19), 0)
    if isinstance(node, ColumnRef) or operation is Operation.ELEMENT:
        return digits_of(node.type)
    if isinstance(node, Cast):
        return _digits_of_cast(node)
    if operation in _CHOICES:
        return widest([digits(result) for result in results_of(node)])
    if operation in (Operation.EXTRACT, Operation.SIGN):
        return Digits(10, 0)
    if operation in _PLACES:
        return _digits_of_rounding(node)
    return _digits_of_arithmetic(node)


def _digits_of_cast(node: Cast) -> Digits:
    (value,) = node.args
    if not node.implicit and node.type.precision is not None:
        return digits_of(node.type)
    if value.family in FLOATS:
        raise refused(node, "a float as a decimal of any size", "Round it, or give the cast a size: numeric(12, 2).")
    if value.family not in TEXTS:
        return digits(value)
    columns = [part for part in value.walk() if isinstance(part, ColumnRef)]
    is_one_column = columns and all(column == columns[0] for column in columns)
    if is_one_column and all(part.operation in _KEEPING_TEXT for part in value.walk()):
        return digits_of(columns[0].type)
    return USUAL_DIGITS


def _is_of_float(node: Typed) -> bool:
    return isinstance(node, Cast) and node.type.precision is None and node.args[0].family in FLOATS


def _digits_of_rounding(node: Typed) -> Digits:
    value = node.args[0]
    places = max(_places(node), 0)
    if node.operation is Operation.ROUND and _is_of_float(value):
        return Digits(MAX_DIGITS // 2, places)
    if node.operation is Operation.ROUND and is_quotient(value):
        dividend, divisor = map(digits, _fraction(value))
        return Digits(dividend.whole + divisor.scale + 1, places)
    size = digits(value)
    return Digits(min(size.whole + 1, MAX_DIGITS - min(size.scale, places)), min(size.scale, places))


def _digits_of_arithmetic(node: Typed) -> Digits:
    operation = node.operation
    if is_quotient(node):
        remedy = "Compare it directly with a value, round it, or multiply the other side instead."
        raise refused(node, f"{node.origin.what} on decimals, inside another calculation,", remedy)
    if operation in (Operation.SQRT, Operation.LN, Operation.LOG10, Operation.EXP, Operation.POWER):
        raise refused(node, f"{node.origin.what} on decimals", "Cast them to double precision.")
    if not node.args:  # such as NaN
        raise refused(node)
    first = digits(node.args[0])
    if operation is Operation.SUM:
        return Digits(min(first.whole + _ROW_DIGITS, MAX_DIGITS - first.scale), first.scale)
    if operation is Operation.DIVIDE:
        if sum(first) > _SURE_DIGITS + 1:
            raise refused(node, f"{node.origin.what} on so many digits", _SMALLER_TYPE)
        return Digits(first.whole, first.scale + (_places_moved(node) or 0))
    if operation not in (Operation.ADD, Operation.SUBTRACT, Operation.MULTIPLY, Operation.REMAINDER):
        return first
    second = digits(node.args[1])
    if operation is Operation.MULTIPLY:
        return Digits(first.whole + second.whole, first.scale + second.scale)
    both = widest([first, second])
    return both if operation is Operation.REMAINDER else Digits(both.whole + 1, both.scale)


class NumbersPrinter(Printer):
    def type_name(self, node: Typed, kind: Type) -> str:
        if kind.family is Family.UNKNOWN:
            what = f"the column {node.name}" if isinstance(node, ColumnRef) else node.origin.what
            raise refused(node, f"{what}, whose type is not known,", "Give --ddl, or give the column a `type`.")
        name = decimal_name(digits(node)) if kind.family is Family.DECIMAL else held_as(kind)
        if name is None:
            raise refused(node)
        return name

    def typed(self, node: Typed, sql: str) -> str:
        return f"CAST({sql} AS {self.type_name(node, node.type)})"

    def sized(self, node: Typed, size: Digits) -> str:
        """DuckDB would round decimals of different sizes to bring them together, and not widen one for a result."""
        if sum(size) > MAX_DIGITS:
            raise refused(
                node, f"{node.origin.what}, beside a value that makes it over {MAX_DIGITS} digits,", _SMALLER_TYPE
            )
        return f"CAST({self.value(node)} AS {decimal_name(size)})"

    def operator(self, node: Typed) -> str:
        if node.family is Family.DECIMAL:
            return self.typed(node, self._of_decimals(node))
        operands = [self.typed(node, self.value(arg)) for arg in node.args]
        sql = self.applied(node.operation, operands)
        if node.family in FLOATS and len(operands) == 2:
            sql = self._of_floats(node, sql, *operands)
        elif node.family is Family.INTEGER:
            sql = f"(+{sql})"  # or a + 1 > 5 would become a > 4, which never overflows
        return self._unless_by_zero(node, sql)

    def _unless_by_zero(self, node: Typed, sql: str) -> str:
        if node.operation not in _DIVISIONS or whole_number(node.args[1]):
            return sql
        dividend, divisor = map(self.value, node.args)
        is_number = f"NOT isnan({dividend})" if node.family in FLOATS else f"{dividend} IS NOT NULL"
        return raising(f"{divisor} = 0 AND {is_number}", _BY_ZERO, sql)

    def _of_floats(self, node: Typed, sql: str, one: str, other: str) -> str:
        if node.operation is Operation.REMAINDER:
            raise refused(node)
        fails = f"isinf({sql}) AND isfinite({one}) AND isfinite({other})"
        if node.operation in (Operation.MULTIPLY, Operation.DIVIDE, Operation.POWER):
            is_finite = f"{other} <> 0" if node.operation is Operation.MULTIPLY else f"isfinite({other})"
            fails += f" OR {sql} = 0 AND {one} <> 0 AND isfinite({one}) AND {is_finite}"
        return raising(fails, _OUT_OF_RANGE, sql)

    def _of_decimals(self, node: Typed) -> str:
        size = digits(node)
        if node.operation is Operation.DIVIDE:
            factor = f"CAST('{Decimal(1).scaleb(-(_places_moved(node) or 0)):f}' AS DECIMAL(38,{_places_moved(node)}))"
            return f"{self.value(node.args[0])} * {factor}"
        if node.operation is Operation.MULTIPLY:
            sizes = [Digits(sum(size) - digits(arg).scale, digits(arg).scale) for arg in node.args]
        else:
            sizes = [size for _ in node.args]
        operands = [self.sized(arg, own) for arg, own in zip(node.args, sizes, strict=True)]
        return self._unless_by_zero(node, self.applied(node.operation, operands))

    def compared_quotient(self, node: Comparison) -> str:
        """Multiplied out, which is exact."""
        quotient, other = node.args
        symbol = node.symbol
        if not is_quotient(quotient):
            other, quotient = node.args
            symbol = _FLIPPED[symbol]
        dividend, divisor = _fraction(quotient)
        product = Typed(Operation.MULTIPLY, Type(Family.DECIMAL), (other, divisor), quotient.origin)
        size = widest([digits(dividend), digits(product)])
        self._require_few_digits(quotient, size.scale)
        one, two = (self.sized(side, size) for side in (dividend, product))
        below = self.value(divisor)
        sql = f"CASE WHEN {below} < 0 THEN {two} {symbol} {one} ELSE {one} {symbol} {two} END"
        return self._unless_by_zero(quotient, sql)

    def _require_few_digits(self, quotient: Typed, scale: int) -> None:
        if quotient.operation is Operation.DIVIDE and digits(quotient.args[0]).whole + scale > _SURE_DIGITS:
            remedy = "Multiply the other side instead, or give its columns a `type` with fewer digits."
            raise refused(quotient, f"{quotient.origin.what} on decimals of so many digits", remedy)

    def _rounded_quotient(self, node: Typed) -> str:
        quotient = node.args[0]
        places = _places(node)
        dividend, divisor = _fraction(quotient)
        scale = max(digits(dividend).scale, digits(divisor).scale)
        if places < 0:
            raise refused(node)
        self._require_few_digits(quotient, max(digits(dividend).scale, digits(divisor).scale + places + 1))
        above, below = (
            f"CAST({self.sized(part, Digits(MAX_DIGITS - scale, scale))} * {10**scale} AS HUGEINT)"
            for part in (dividend, divisor)
        )
        steps = (
            f"sign({above}) * sign({below}) * ((abs({above}) * {2 * 10**places} + abs({below})) // (2 * abs({below})))"
        )
        unit = f"CAST('{Decimal(1).scaleb(-places):f}' AS DECIMAL({places + 1},{places}))"
        return self._unless_by_zero(quotient, f"CAST({steps} AS DECIMAL(38,0)) * {unit}")

    def print_round(self, node: Typed) -> str:
        value = node.args[0]
        if node.family in FLOATS and len(node.args) == 1:
            return self.typed(node, f"round_even({self.value(value)}, 0)")
        if node.family is not Family.DECIMAL:
            raise refused(node)
        if is_quotient(value):
            return self.typed(node, self._rounded_quotient(node))
        if _is_of_float(value) and _places(node) >= 0:
            return self.value(
                replace(value, type=Type(Family.DECIMAL, precision=sum(digits(node)), scale=_places(node)))
            )
        size = digits(value)
        roomy = self.sized(value, Digits(min(size.whole + 1, MAX_DIGITS - size.scale), size.scale))
        return self.typed(node, f"round({roomy}, {_places(node)})")

    def print_truncate(self, node: Typed) -> str:
        if len(node.args) > 1 and node.family is not Family.DECIMAL:
            raise refused(node)
        places = f", {_places(node)}" if len(node.args) > 1 else ""
        return self.typed(node, f"trunc({self.value(node.args[0])}{places})")

    def _whole(self, node: Typed) -> str:
        value = self.value(node.args[0])
        return value if node.family is Family.INTEGER else self.typed(node, self.function(node))

    print_floor = print_ceiling = _whole

    def _in_own_type(self, node: Typed) -> str:
        return self.typed(node, self.function(node))

    print_abs = print_sign = _in_own_type

    def _of_float(self, node: Typed) -> str:
        if node.family is not Family.FLOAT:
            raise refused(node, f"{node.origin.what} on decimals", "Cast them to double precision.")
        value, *others = (self.typed(node, self.value(arg)) for arg in node.args)
        sql = f"{self.functions[node.operation]}({', '.join([value, *others])})"
        if node.operation is Operation.POWER:
            (exponent,) = others
            is_fraction = f"{exponent} <> floor({exponent})"
            is_undefined = f"{value} = 0 AND {exponent} < 0 OR {value} < 0 AND {is_fraction}"
            return raising(is_undefined, "undefined power", self._of_floats(node, sql, value, exponent))
        if node.operation is Operation.EXP:
            return raising(f"isfinite({value}) AND (isinf({sql}) OR {sql} = 0)", _OUT_OF_RANGE, sql)
        return raising(f"{value} {'<' if node.operation is Operation.SQRT else '<='} 0", _OUT_OF_RANGE, sql)

    print_sqrt = print_ln = print_log10 = print_exp = print_power = _of_float

    def print_bit_xor(self, node: Typed) -> str:
        return f"xor({', '.join(self.typed(node, self.value(arg)) for arg in node.args)})"
