"""Prints arithmetic, so that it gives the servers' results, or NULL where they raise an error."""

from decimal import Decimal

from ruleroute.model.typed import Operation, Typed
from ruleroute.model.value_types import FLOATS, Family, Type
from ruleroute.sql.emulation.digits import (
    MAX_DIGITS,
    SMALLER_TYPE,
    as_fraction,
    digits,
    is_quotient,
    places_moved,
    places_of,
)
from ruleroute.sql.emulation.printer import EmulatingPrinter
from ruleroute.sql.expressions.printer import refused
from ruleroute.sql.syntax import only_if
from ruleroute_spark.language.types import held_as
from ruleroute_spark.sql import text
from ruleroute_spark.sql.casts import is_finite, is_infinite

_TRYING = {
    Operation.ADD: "try_add",
    Operation.SUBTRACT: "try_subtract",
    Operation.MULTIPLY: "try_multiply",
    Operation.REMAINDER: "try_mod",
}
# Of a result that has too many digits, Spark keeps so many after the point.
_KEPT_SCALE = 6


class NumbersPrinter(EmulatingPrinter):
    def held_as(self, kind: Type) -> str | None:
        return held_as(kind)

    def quote(self, name: str) -> str:
        return text.quote(name)

    def literal(self, value: str) -> str:
        return text.literal(value)

    def typed(self, node: Typed, sql: str) -> str:
        return f"TRY_CAST({sql} AS {self.type_name(node, node.type)})"

    def unless_by_zero(self, node: Typed, sql: str) -> str:
        return only_if(f"{self.value(node.args[1])} <> 0", sql) if node.operation is Operation.DIVIDE else sql

    def operator(self, node: Typed) -> str:
        if node.operation is Operation.UNARY_PLUS:
            return self.value(node.args[0])
        if node.family is Family.DECIMAL:
            return self.typed(node, self._of_decimals(node))
        operands = [self.typed(node, self.value(arg)) for arg in node.args]
        if node.family in FLOATS:
            return self._of_floats(node, operands)
        if node.family is not Family.INTEGER or node.operation is Operation.DIVIDE:
            raise refused(node)
        negated = f"try_subtract({self.typed(node, '0')}, {operands[0]})"
        if node.operation is Operation.NEGATE:
            return negated
        if node.operation is Operation.INTEGER_DIVIDE:  # the least bigint has no opposite
            return self.typed(node, f"IF({operands[1]} = -1, {negated}, {operands[0]} div nullif({operands[1]}, 0))")
        if node.operation in _TRYING:
            return f"{_TRYING[node.operation]}({', '.join(operands)})"
        return self.applied(node.operation, operands)

    def _of_floats(self, node: Typed, operands: list[str]) -> str:
        if node.operation is Operation.NEGATE:
            return self.applied(node.operation, operands)
        one, other = operands
        if node.operation is Operation.DIVIDE:
            result = self.typed(node, f"IF(isnan({one}) AND {other} = 0, {one}, try_divide({one}, {other}))")
        elif node.operation in (Operation.ADD, Operation.SUBTRACT, Operation.MULTIPLY):
            result = self.applied(node.operation, operands)
        else:
            raise refused(node)
        is_lost = is_infinite(result)
        if node.operation in (Operation.MULTIPLY, Operation.DIVIDE):
            is_lost += f" OR {result} = 0 AND {one} <> 0 AND {other} <> 0"
        return f"IF(({is_lost}) AND {is_finite(one)} AND {is_finite(other)}, NULL, {result})"

    def _of_decimals(self, node: Typed) -> str:
        size = digits(node)
        operands = [self.sized(arg, digits(arg)) for arg in node.args]
        if node.operation is Operation.DIVIDE:
            return f"{operands[0]} * {Decimal(1).scaleb(-(places_moved(node) or 0)):f}BD"
        if node.operation is Operation.REMAINDER:
            return f"try_mod({', '.join(operands)})"
        if node.operation not in (*_TRYING, Operation.NEGATE):
            raise refused(node)
        # Spark allows a product one digit more than it can have, and takes that from the end.
        if node.operation is Operation.MULTIPLY and sum(size) == MAX_DIGITS and size.scale > _KEPT_SCALE:
            raise refused(node, f"{node.origin.what} on so many digits", SMALLER_TYPE)
        return self.applied(node.operation, operands)

    def _rounded_quotient(self, node: Typed) -> str:
        """By a division of whole numbers, since Spark's own would round twice."""
        quotient = node.args[0]
        places = places_of(node)
        parts = as_fraction(quotient)
        dividend, divisor = map(digits, parts)
        if places < 0 or quotient.operation is not Operation.DIVIDE:
            raise refused(node, remedy="Compare the average without rounding it.")
        self.require_few_digits(quotient, max(dividend.scale, divisor.scale + places + 1))
        if divisor.whole + max(dividend.scale, divisor.scale) > MAX_DIGITS - 3:
            raise refused(node, f"{node.origin.what} on so many digits", SMALLER_TYPE)
        above, below = (self.sized(part, digits(part)) for part in parts)
        steps = f"((abs({above}) * {2 * 10**places}BD + abs({below})) div nullif(abs({below}) * 2BD, 0))"
        return f"IF(({above} < 0) = ({below} < 0), 1, -1) * {steps} * {Decimal(1).scaleb(-places):f}BD"

    def print_round(self, node: Typed) -> str:
        value = node.args[0]
        if node.family in FLOATS and len(node.args) == 1:
            return self.typed(node, f"rint({self.value(value)})")
        if node.family is not Family.DECIMAL:
            raise refused(node)
        if is_quotient(value):
            return self.typed(node, self._rounded_quotient(node))
        return self.typed(node, f"round({self.sized(value, digits(value))}, {places_of(node)})")

    def _whole(self, node: Typed) -> str:
        """Spark's own would make a bigint of a float."""
        value = self.value(node.args[0])
        places = places_of(node)
        if node.family is Family.DECIMAL:
            down, up = f"floor({value}, {places})", f"ceil({value}, {places})"
        elif len(node.args) > 1:
            raise refused(node)
        elif node.family is Family.INTEGER:
            return value
        else:
            near = f"rint({value})"
            down, up = f"({near} - IF({near} > {value}, 1, 0))", f"({near} + IF({near} < {value}, 1, 0))"
        if node.operation is Operation.TRUNCATE:
            return self.typed(node, f"IF({value} < 0, {up}, {down})")
        return self.typed(node, down if node.operation is Operation.FLOOR else up)

    print_floor = print_ceiling = print_truncate = _whole

    def print_abs(self, node: Typed) -> str:
        value = self.typed(node, self.value(node.args[0]))
        if node.family is Family.INTEGER:
            return f"IF({value} < 0, try_subtract({self.typed(node, '0')}, {value}), {value})"
        return f"abs({value})"

    def print_sign(self, node: Typed) -> str:
        return self.typed(node, f"nanvl(signum({self.value(node.args[0])}), 0D)")

    def print_sqrt(self, node: Typed) -> str:
        if node.family is not Family.FLOAT:
            raise refused(node, f"{node.origin.what} on decimals", "Cast them to double precision.")
        value = self.typed(node, self.value(node.args[0]))
        return only_if(f"{value} >= 0", f"sqrt({value})")

    def _inexact(self, node: Typed) -> str:
        remedy = "Compare the operand with a constant instead, or multiply."
        raise refused(node, f"{node.origin.what}, whose last digit Java computes in its own way,", remedy)

    print_ln = print_log10 = print_exp = print_power = _inexact
