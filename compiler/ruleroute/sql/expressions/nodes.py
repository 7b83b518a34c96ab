"""Makes the nodes of a typed tree, and works out the casts and sizes that every language has alike."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, time
from decimal import Decimal

from ruleroute.model.expression import Node, Op
from ruleroute.model.typed import ByUnit, Cast, Constant, Interval, Operation, Origin, Typed, Unit, Untranslatable
from ruleroute.model.value_types import TEXTS, Family, Type, widest

_DIGITS_BY_BITS: dict[int | None, int] = {16: 5, 32: 10, 64: 19}
_SPECIALS = {"row": "a row value", "array": "an array", "element": "an element of an array", "bits": "a bit string"}


def origin(node: Node) -> Origin:
    return Origin(_described(node), node.start)


def refused(node: Node, what: str = "", remedy: str = "") -> Untranslatable:
    return Untranslatable(what or _described(node), node.start, remedy)


def _described(node: Node) -> str:
    match node.op:
        case Op.CALL:
            return f"the function {'.'.join(node.name)}()"
        case Op.OPERATOR:
            return f"the operator {node.text}"
        case Op.STRING:
            return f"the constant '{node.text}'"
        case Op.NUMBER:
            return f"the number {node.text}"
        case Op.CAST:
            return f"the cast to {node.args[1].text}"
        case Op.OWN | Op.INNER:
            return f"the column {node.text} of type {(node.type or '').rpartition(':')[2]}"
    if not node.name:
        return node.op.upper()
    if node.text == "session":
        return node.name[0].upper()
    return _SPECIALS.get(node.text, node.text.upper())


def made(node: Node, operation: Operation, result: Type, *args: Typed) -> Typed:
    return Typed(operation, result, args, origin(node))


def by_unit(node: Node, operation: Operation, unit: Unit, result: Type, *args: Typed) -> ByUnit:
    return ByUnit(operation, result, args, origin(node), unit)


def constant(node: Node, kind: Type, value: bool | Decimal | str | date | datetime | time | Interval) -> Constant:
    return Constant(Operation.CONSTANT, kind, (), origin(node), value, node.text, quoted=node.op is Op.STRING)


def number(node: Node, family: Family) -> Constant:
    """With the sizes that its digits need."""
    value = Decimal(node.text)
    if family is Family.INTEGER:
        return constant(node, Type(family, bits=32 if -(2**31) <= value < 2**31 else 64), value)
    if family is Family.DECIMAL:
        whole, _, fraction = f"{value:f}".lstrip("-0").partition(".")
        return constant(node, Type(family, precision=max(len(whole + fraction), 1), scale=len(fraction)), value)
    return constant(node, Type(family), value)


def integer(node: Node, value: int) -> Constant:
    """A count that belongs to the node."""
    return number(Node(Op.NUMBER, (str(value),), (), node.start), Family.INTEGER)


def whole_number(node: Node) -> int | None:
    return int(node.text) if node.op is Op.NUMBER and node.text.lstrip("-").isdecimal() else None


def written_cast(node: Node, value: Typed, target: Type) -> Cast:
    return Cast(Operation.CAST, target, (value,), origin(node), implicit=False)


def decimal_of(node: Node, sizes: Sequence[Node], name: str) -> Type:
    """The target of a cast to a decimal."""
    numbers = [whole_number(size) for size in sizes]
    if None in numbers or len(numbers) > 2:
        raise refused(node)
    precision = numbers[0] if numbers else None
    scale = numbers[1] if len(numbers) == 2 else None
    return Type(Family.DECIMAL, precision=precision, scale=scale, name=name)


def converted(value: Typed, target: Type) -> Typed:
    """With the implicit cast that it needs, if any. Such a cast loses no digits and no characters to a size."""
    is_untyped = value.family is Family.UNKNOWN and value.operation is not Operation.NULL
    if is_untyped or target.family is Family.UNKNOWN:
        return value
    if value.family is target.family and value.type.bits == target.bits:
        return value
    if isinstance(value, Constant) and value.quoted and value.family in TEXTS and target.family in TEXTS:
        return replace(value, type=Type(target.family))
    kind = Type(target.family, bits=target.bits)
    if target.family is Family.DECIMAL and value.operation is Operation.NULL:
        kind = Type(Family.DECIMAL, precision=1, scale=0)
    elif target.family is Family.DECIMAL and value.family is Family.INTEGER:
        kind = Type(Family.DECIMAL, precision=_DIGITS_BY_BITS.get(value.type.bits), scale=0)
    return Cast(Operation.CAST, kind, (value,), value.origin, implicit=True)


def common_type(values: Sequence[Typed]) -> Type:
    """The type that holds them all."""
    family = widest(value.family for value in values)
    if family is Family.INTEGER:
        return Type(family, bits=max(value.type.bits or 0 for value in values))
    if family is Family.DECIMAL:
        return _decimal_for([converted(value, Type(family)).type for value in values])
    return Type(family)


def _decimal_for(types: Sequence[Type], spare_digits: int = 0) -> Type:
    whole_digits = 0
    scale = 0
    for one in types:
        if one.precision is None:
            return Type(Family.DECIMAL)
        whole_digits = max(whole_digits, one.precision - (one.scale or 0))
        scale = max(scale, one.scale or 0)
    return Type(Family.DECIMAL, precision=whole_digits + spare_digits + scale, scale=scale)


def arithmetic(node: Node, operation: Operation, result: Type, values: Sequence[Typed]) -> Typed:
    """Done in the type `result`. Decimals grow so that no digit is lost, except in a quotient."""
    operands = [converted(value, result) for value in values]
    if operation is Operation.DIVIDE and result.family is Family.INTEGER:
        operation = Operation.INTEGER_DIVIDE
    if result.family is Family.DECIMAL:
        sized = _decimal_result(operation, [operand.type for operand in operands])
        result = replace(sized, name=result.name)
    return made(node, operation, result, *operands)


def _decimal_result(operation: Operation, types: Sequence[Type]) -> Type:
    if operation is Operation.DIVIDE or any(one.precision is None for one in types):
        return Type(Family.DECIMAL)
    if operation is Operation.MULTIPLY:
        precision = sum(one.precision or 0 for one in types)
        return Type(Family.DECIMAL, precision=precision, scale=sum(one.scale or 0 for one in types))
    if operation in (Operation.ADD, Operation.SUBTRACT):
        return _decimal_for(types, spare_digits=1)
    return _decimal_for(types)
