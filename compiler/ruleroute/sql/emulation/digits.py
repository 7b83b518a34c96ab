"""How many digits an exact number may need, on an engine whose decimals have a fixed size."""

from dataclasses import replace
from decimal import Decimal

from ruleroute.model.typed import Cast, ColumnRef, Constant, Operation, Typed
from ruleroute.model.value_types import BIGINT, FLOATS, TEXTS, Digits, Family, Type
from ruleroute.sql.expressions.nodes import converted
from ruleroute.sql.expressions.printer import is_null, refused, whole_number

MAX_DIGITS = 38
# By an integer's bits.
INTEGER_DIGITS: dict[int | None, int] = {16: 5, 32: 10, 64: 19}
# For a decimal of which neither its type nor a file tells the size.
USUAL_DIGITS = Digits(14, 14)
# No batch has a trillion rows.
_ROW_DIGITS = 12
# PostgreSQL rounds a quotient to at least 16 digits. With no more than these, that cannot change a comparison.
SURE_DIGITS = 15
_CHOICES = (Operation.CASE, Operation.COALESCE, Operation.GREATEST, Operation.LEAST)
_PLACES = (Operation.ROUND, Operation.TRUNCATE, Operation.FLOOR, Operation.CEILING)
_KEEPING_TEXT = (Operation.COLUMN, Operation.CONSTANT, Operation.TRIM, Operation.NULL_IF, Operation.COMPARE)
SMALLER_TYPE = "Give its columns a `type` with fewer digits."


def decimal_name(digits: Digits) -> str:
    return f"DECIMAL({max(sum(digits), 1)},{digits.scale})"


def digits_of(kind: Type) -> Digits:
    if kind.precision is None:
        return USUAL_DIGITS
    scale = kind.scale or 0
    return Digits(max(kind.precision - scale, 0), scale)


def sized_name(kind: Type) -> str | None:
    """None for a decimal that no type of a fixed size holds."""
    size = digits_of(kind)
    is_usual = 0 <= size.scale <= (kind.precision or MAX_DIGITS) and sum(size) <= MAX_DIGITS
    return decimal_name(size) if is_usual else None


def widest(sizes: list[Digits]) -> Digits:
    return Digits(max(size.whole for size in sizes), max(size.scale for size in sizes))


def results_of(choice: Typed) -> tuple[Typed, ...]:
    return (*choice.args[1::2], choice.args[-1]) if choice.operation is Operation.CASE else choice.args


def is_quotient(node: Typed) -> bool:
    """Of decimals, whose digits only a server could give."""
    inner = node.args[0] if node.operation is Operation.WINDOW else node
    if inner.operation is Operation.DIVIDE and places_moved(inner) is not None:
        return False
    return node.family is Family.DECIMAL and inner.operation in (Operation.DIVIDE, Operation.AVERAGE)


def places_moved(quotient: Typed) -> int | None:
    """Where the divisor is a power of ten."""
    divisor = quotient.args[1].uncast
    if not (isinstance(divisor, Constant) and isinstance(divisor.value, Decimal)):
        return None
    places = divisor.value.adjusted()
    return places if places >= 0 and divisor.value == 10**places else None


def places_of(node: Typed) -> int:
    places = whole_number(node.args[1]) if len(node.args) > 1 else 0
    if places is None or abs(places) > MAX_DIGITS:
        raise refused(node, f"{node.origin.what}, to places that are no small constant,")
    return places


def as_fraction(quotient: Typed) -> tuple[Typed, Typed]:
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
    """Enough for any value of an exact number. Raises Untranslatable if no type has so many."""
    size = _digits(node)
    if sum(size) > MAX_DIGITS or size.scale < 0:
        raise refused(node, f"{node.origin.what}, which may have more than {MAX_DIGITS} digits,", SMALLER_TYPE)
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


def is_of_float(node: Typed) -> bool:
    return isinstance(node, Cast) and node.type.precision is None and node.args[0].family in FLOATS


def _digits_of_rounding(node: Typed) -> Digits:
    value = node.args[0]
    places = max(places_of(node), 0)
    if node.operation is Operation.ROUND and is_of_float(value):
        return Digits(MAX_DIGITS // 2, places)
    if node.operation is Operation.ROUND and is_quotient(value):
        dividend, divisor = map(digits, as_fraction(value))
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
        if sum(first) > SURE_DIGITS + 1:
            raise refused(node, f"{node.origin.what} on so many digits", SMALLER_TYPE)
        return Digits(first.whole, first.scale + (places_moved(node) or 0))
    if operation not in (Operation.ADD, Operation.SUBTRACT, Operation.MULTIPLY, Operation.REMAINDER):
        return first
    second = digits(node.args[1])
    if operation is Operation.MULTIPLY:
        return Digits(first.whole + second.whole, first.scale + second.scale)
    both = widest([first, second])
    return both if operation is Operation.REMAINDER else Digits(both.whole + 1, both.scale)
