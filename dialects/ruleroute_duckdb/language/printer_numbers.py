"""Prints arithmetic, so that it gives the servers' results and raises where they do."""

from dataclasses import replace
from decimal import Decimal

from ruleroute.model.typed import Operation, Typed
from ruleroute.model.value_types import FLOATS, Digits, Family, Type
from ruleroute.sql.emulation.digits import (
    MAX_DIGITS,
    as_fraction,
    digits,
    is_of_float,
    is_quotient,
    places_moved,
    places_of,
)
from ruleroute.sql.emulation.printer import EmulatingPrinter
from ruleroute.sql.expressions.printer import refused, whole_number
from ruleroute_duckdb.language.types import held_as
from ruleroute_duckdb.sql.text import literal, raising

_DIVISIONS = (Operation.DIVIDE, Operation.INTEGER_DIVIDE, Operation.REMAINDER)
_BY_ZERO = "division by zero"
_OUT_OF_RANGE = "value out of range"


class NumbersPrinter(EmulatingPrinter):
    def held_as(self, kind: Type) -> str | None:
        return held_as(kind)

    def literal(self, text: str) -> str:
        return literal(text)

    def operator(self, node: Typed) -> str:
        if node.family is Family.DECIMAL:
            return self.typed(node, self._of_decimals(node))
        operands = [self.typed(node, self.value(arg)) for arg in node.args]
        sql = self.applied(node.operation, operands)
        if node.family in FLOATS and len(operands) == 2:
            sql = self._of_floats(node, sql, *operands)
        elif node.family is Family.INTEGER:
            sql = f"(+{sql})"  # or a + 1 > 5 would become a > 4, which never overflows
        return self.unless_by_zero(node, sql)

    def unless_by_zero(self, node: Typed, sql: str) -> str:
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
            factor = f"CAST('{Decimal(1).scaleb(-(places_moved(node) or 0)):f}' AS DECIMAL(38,{places_moved(node)}))"
            return f"{self.value(node.args[0])} * {factor}"
        if node.operation is Operation.MULTIPLY:
            sizes = [Digits(sum(size) - digits(arg).scale, digits(arg).scale) for arg in node.args]
        else:
            sizes = [size for _ in node.args]
        operands = [self.sized(arg, own) for arg, own in zip(node.args, sizes, strict=True)]
        return self.unless_by_zero(node, self.applied(node.operation, operands))

    def _rounded_quotient(self, node: Typed) -> str:
        quotient = node.args[0]
        places = places_of(node)
        dividend, divisor = as_fraction(quotient)
        scale = max(digits(dividend).scale, digits(divisor).scale)
        if places < 0:
            raise refused(node)
        self.require_few_digits(quotient, max(digits(dividend).scale, digits(divisor).scale + places + 1))
        above, below = (
            f"CAST({self.sized(part, Digits(MAX_DIGITS - scale, scale))} * {10**scale} AS HUGEINT)"
            for part in (dividend, divisor)
        )
        steps = (
            f"sign({above}) * sign({below}) * ((abs({above}) * {2 * 10**places} + abs({below})) // (2 * abs({below})))"
        )
        unit = f"CAST('{Decimal(1).scaleb(-places):f}' AS DECIMAL({places + 1},{places}))"
        return self.unless_by_zero(quotient, f"CAST({steps} AS DECIMAL(38,0)) * {unit}")

    def print_round(self, node: Typed) -> str:
        value = node.args[0]
        if node.family in FLOATS and len(node.args) == 1:
            return self.typed(node, f"round_even({self.value(value)}, 0)")
        if node.family is not Family.DECIMAL:
            raise refused(node)
        if is_quotient(value):
            return self.typed(node, self._rounded_quotient(node))
        if is_of_float(value) and places_of(node) >= 0:
            return self.value(
                replace(value, type=Type(Family.DECIMAL, precision=sum(digits(node)), scale=places_of(node)))
            )
        size = digits(value)
        roomy = self.sized(value, Digits(min(size.whole + 1, MAX_DIGITS - size.scale), size.scale))
        return self.typed(node, f"round({roomy}, {places_of(node)})")

    def print_truncate(self, node: Typed) -> str:
        if len(node.args) > 1 and node.family is not Family.DECIMAL:
            raise refused(node)
        places = f", {places_of(node)}" if len(node.args) > 1 else ""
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
