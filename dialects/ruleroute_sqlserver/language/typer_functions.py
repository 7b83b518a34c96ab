"""What T-SQL's functions and casts mean, as a typed tree."""

from dataclasses import replace

from ruleroute.model.expression import Node, Op
from ruleroute.model.typed import Operation, Typed, Unit
from ruleroute.model.value_types import BIGINT, FLOAT, INTEGER, MOMENTS, NUMBERS, TEXTS, Family, Type
from ruleroute.sql.expressions.nodes import (
    by_unit,
    converted,
    decimal_of,
    integer,
    made,
    refused,
    whole_number,
    written_cast,
)
from ruleroute.sql.expressions.typer import Typer, infix
from ruleroute_sqlserver.language import caveats, typer_text
from ruleroute_sqlserver.language.typer_types import AS_DECIMAL, is_money, keeps_fallback
from ruleroute_sqlserver.language.types import TYPE_PREFIX, type_named

_UNCUT = "without column types, ISNULL is taken not to cut its second argument; give --db or --ddl"

_TIMESTAMP = Type(Family.TIMESTAMP)
_CHOICES = {"coalesce": Operation.COALESCE, "greatest": Operation.GREATEST, "least": Operation.LEAST}
# Their result has the type of their argument.
_OF_NUMBERS = {
    "abs": Operation.ABS,
    "floor": Operation.FLOOR,
    "ceiling": Operation.CEILING,
    "sign": Operation.SIGN,
    "sum": Operation.SUM,
}
_OF_FLOATS = {"sqrt": Operation.SQRT, "log": Operation.LN, "log10": Operation.LOG10, "exp": Operation.EXP}
_CALENDAR_UNITS = {unit.value: unit for unit in (Unit.YEAR, Unit.QUARTER, Unit.MONTH, Unit.DAY, Unit.HOUR, Unit.MINUTE)}
_ADDED = _CALENDAR_UNITS | {"week": Unit.WEEK, "second": Unit.SECOND}
_EXTRACTED = _CALENDAR_UNITS | {"dayofyear": Unit.DAY_OF_YEAR, "iso_week": Unit.WEEK}
_COUNTED = {unit.value: unit for unit in (Unit.YEAR, Unit.MONTH, Unit.DAY)}
_LOCAL = (Family.DATE, Family.TIMESTAMP)


def call(typer: Typer, node: Node) -> Typed:
    if len(node.name) > 1:
        raise refused(node)
    if not node.args:
        return _clock(node)
    name = node.text
    match name, node.args:
        case "coalesce" | "greatest" | "least", _:
            choice = typer.one_of(node, _CHOICES[name], typer.values(node.args))
            if name != "coalesce" and choice.family in TEXTS:
                typer.note(caveats.ORDERED)
            return choice
        case "isnull", _:
            return _isnull(typer, node)
        case "nullif", [first, second]:
            value = typer.value(first)
            return made(
                node, Operation.NULL_IF, value.type, value, typer.condition(infix("=", first, second, node.start))
            )
        case "count", [distinct] if distinct.op is Op.SPECIAL and distinct.text == "distinct":
            value = typer.value(distinct.args[0])
            typer.matched(value)
            return made(node, Operation.COUNT_DISTINCT, BIGINT, value)
        case "count", [argument]:
            return made(node, Operation.COUNT, BIGINT, typer.value(argument))
        case "min" | "max", [argument] if (value := typer.value(argument)).family is not Family.UUID:
            if value.family in TEXTS:
                typer.note(caveats.ORDERED)
            operation = Operation.MIN if name == "min" else Operation.MAX
            return made(node, operation, value.type, value)
    if name in (*_OF_NUMBERS, *_OF_FLOATS, "round", "avg"):
        return _of_numbers(typer, node)
    if name in typer_text.FUNCTIONS:
        return typer_text.function(typer, node)
    if node.args[0].name[-1:] == ("date part",):
        return _of_dates(typer, node)
    raise refused(node)


def _clock(node: Node) -> Typed:
    now = made(node, Operation.NOW, Type(Family.ZONED))
    match node.text:
        case "getdate" | "sysdatetime":
            return made(node, Operation.LOCAL_NOW, _TIMESTAMP)
        case "getutcdate" | "sysutcdatetime":
            return made(node, Operation.IN_UTC, _TIMESTAMP, now)
        case "sysdatetimeoffset":
            return now
    raise refused(node)


def _isnull(typer: Typer, node: Node) -> Typed:
    values = typer.values(node.args)
    if len(values) != 2 or not keeps_fallback(*values):
        what = "ISNULL, which may cut its second argument to the type of the first,"
        raise refused(node, what, "Write COALESCE, which keeps it whole.")
    first = values[0]
    if first.family is Family.UNKNOWN and first.operation is not Operation.NULL:
        typer.note(_UNCUT)
    choice = typer.one_of(node, Operation.COALESCE, values)
    # Whether it is money turns on the first alone.
    return replace(choice, type=replace(choice.type, name=first.type.name))


def _of_numbers(typer: Typer, node: Node) -> Typed:
    name = node.text
    value = typer.value(node.args[0], Family.DECIMAL)
    if value.family not in (*NUMBERS, Family.UNKNOWN):
        raise refused(node)
    result = replace(value.type, precision=None, scale=None)
    match name, [whole_number(arg) for arg in node.args[1:]]:
        case "floor" | "ceiling", [] if value.family is Family.INTEGER:
            return value
        case _, [] if name in _OF_NUMBERS:
            return made(node, _OF_NUMBERS[name], result, value)
        case _, [] if name in _OF_FLOATS:
            return made(node, _OF_FLOATS[name], FLOAT, converted(value, FLOAT))
        case "round", [int(places), *cut] if value.family in (Family.DECIMAL, Family.UNKNOWN) and None not in cut:
            operation = Operation.TRUNCATE if any(cut) else Operation.ROUND
            return made(node, operation, result, value, integer(node, places))
        case "avg", [] if value.family not in (Family.INTEGER, Family.UNKNOWN):  # that of whole numbers is cut
            if is_money(value.type):
                raise refused(node, "an average of money, which keeps four places,", AS_DECIMAL)
            if value.family is Family.DECIMAL:
                typer.note(caveats.QUOTIENTS)
            return made(node, Operation.AVERAGE, result, value)
    raise refused(node)


def _of_dates(typer: Typer, node: Node) -> Typed:
    part, *args = node.args
    unit = part.name[0]
    match node.text, args:
        case "dateadd", [count, start] if unit in _ADDED:
            number = typer.value(count, Family.INTEGER)
            moment = typer.value(start, Family.TIMESTAMP)
            if number.family in (Family.INTEGER, Family.UNKNOWN) and moment.family in (*MOMENTS, Family.UNKNOWN):
                return by_unit(node, Operation.ADD_UNITS, _ADDED[unit], Type(moment.family), moment, number)
        case "datepart", [subject] if unit in _EXTRACTED:
            moment = typer.value(subject, Family.TIMESTAMP)
            if moment.family in (*_LOCAL, Family.UNKNOWN):
                return by_unit(node, Operation.EXTRACT, _EXTRACTED[unit], INTEGER, moment)
        case "datediff", [_, _] if unit in _COUNTED:
            earlier, later = (typer.value(arg, Family.TIMESTAMP) for arg in args)
            if {earlier.family, later.family} <= {*_LOCAL, Family.UNKNOWN}:
                return by_unit(node, Operation.BOUNDARIES, _COUNTED[unit], INTEGER, later, earlier)
    raise refused(node, f"{node.text.upper()}({unit}) of these values")


def cast(typer: Typer, node: Node) -> Typed:
    subject, written, *style = node.args
    name = written.text
    sizes = [size.text for size in written.args]
    target = type_named(TYPE_PREFIX + name)
    value = typer.value(subject, target.family)
    given = value.family
    if node.name:
        raise refused(node, "TRY_CONVERT")
    if style and subject.op is not Op.STRING:
        raise refused(node, "CONVERT with a style")
    match target.family:
        case Family.INTEGER if name in ("smallint", "int", "bigint") and given in NUMBERS:
            return written_cast(node, _whole(node, value), target)
        case Family.DECIMAL if name == "decimal" and given in (Family.INTEGER, Family.DECIMAL):
            sized = decimal_of(node, written.args, target.name)
            return written_cast(node, value, sized if sizes else replace(sized, precision=18))
        case Family.FLOAT | Family.REAL if given in NUMBERS and not sizes:
            return written_cast(node, value, target)
        case Family.TEXT if sizes == ["max"] and given in (Family.INTEGER, Family.TEXT):
            return written_cast(node, value, target)
        case Family.DATE if given in _LOCAL:
            return written_cast(node, value, target)
        case Family.TIMESTAMP if name == "datetime2" and not sizes and given in _LOCAL:
            return written_cast(node, value, target)
        case Family.ZONED if subject.op is Op.STRING:
            return written_cast(node, value, target)
    if given is Family.UNKNOWN:
        raise refused(node, f"the cast of a column of unknown type to {name}", "Give --db or --ddl.")
    raise refused(node, f"this cast to {name}")


def _whole(node: Node, value: Typed) -> Typed:
    """A cast to an integer rounds only money, and cuts the rest."""
    if value.family is Family.INTEGER:
        return value
    operation = Operation.ROUND if is_money(value.type) else Operation.TRUNCATE
    return made(node, operation, Type(value.family), value)
