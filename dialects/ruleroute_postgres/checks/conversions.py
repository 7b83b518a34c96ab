"""How each of a target's columns gets its value, and how to tell beforehand whether that will work."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ruleroute.diagnostics import Diagnostic, InputError
from ruleroute.model.checks import TableCheck
from ruleroute.model.conventions import Stated
from ruleroute.model.expression import Expression, Node, Op
from ruleroute.model.feeds import ValueKind
from ruleroute.model.schema import Column, Schema, Table
from ruleroute_postgres.checks.exactness import INTEGERS, MOMENTS, element_of, exactness
from ruleroute_postgres.language.calls import spoken
from ruleroute_postgres.language.library import Library, library_of, version_of
from ruleroute_postgres.language.overloads import category, is_assignable
from ruleroute_postgres.language.parser import parse_expression
from ruleroute_postgres.sql.text import literal, quote

ALWAYS = "true"

SIZED_TEXT = re.compile(r"(character varying|character|varchar|char)\(([0-9]+)\)")
SIZED_NUMBER = re.compile(r"(?:numeric|decimal)\((\d+)(?:, ?(-?\d+))?\)")
# A cast to these cuts or pads a value that an INSERT would refuse.
_CUTTING = {"varchar": r"(character varying|varchar)\(", "bpchar": r"char(acter)?\b(?! v)", "varbit": r"(var)?bit\b"}
_BITS = {"int2": 15, "int4": 31, "int8": 63}
_NUMBERS = (*_BITS, "numeric", "float4", "float8")
_BY_TEXT = (("float4", "numeric"), ("float8", "numeric"), ("inet", "cidr"))
_THOUSANDS = r"^\s*[-+]?[1-9][0-9]?[0-9]?\.[0-9]{3}\s*$"
_BARE_NUMBER = r"^\s*[-+]?[0-9.]+\s*$"
_BLANKS = " \t\r\n"
# In these, as in text, a value can be empty.
_CAN_BE_EMPTY = ("bytea", "char", "varbit", "xml", "tsvector", "tsquery", "hstore", "ltree")
_KINDS = {
    **dict.fromkeys((*_NUMBERS, "money"), ValueKind.NUMBER),
    **dict.fromkeys(_BITS, ValueKind.INTEGER),
    **dict.fromkeys(MOMENTS, ValueKind.DATE),
    **dict.fromkeys(("json", "jsonb"), ValueKind.JSON),
    "uuid": ValueKind.UUID,
}


@dataclass(frozen=True)
class Conversion:
    """A value that is not simply copied."""

    column: Column
    # The value before it is converted, and the columns that it is made from.
    sql: str
    inputs: tuple[Column, ...]
    # TRUE or NULL if it converts. None where only trying tells.
    test: str | None
    # It is an expression, which may raise before there is a value to test.
    computed: bool = False
    # TRUE or NULL if a value that converts arrives whole. None where all do.
    exact: str | None = None

    @property
    def _castable(self) -> str:
        """As text, money would be read by the session's locale."""
        return f"{self.sql}::numeric" if self.column.storage == "money" else self.sql

    @property
    def cast(self) -> str:
        """The value in the column's type, or whole if it is too long for that."""
        return uncut(self._castable, self.column)

    @property
    def stored(self) -> str:
        """The same for a value that is known to convert."""
        return f"{self._castable}::{self.column.storage}"

    @property
    def cuts(self) -> bool:
        """Whether trying a cast is no test."""
        return self.test is None and _unsized(self.column) is not None

    @property
    def plain_test(self) -> str | None:
        """For where no function can try it. It takes surplus blanks in an array's elements for a cut."""
        if not self.cuts:
            return self.test
        whole = _unsized(self.column)
        return f"{self.sql}::{self.column.storage}::{whole} = {self.sql}::{whole}"

    @property
    def shown(self) -> str:
        """What a finding shows of a value that did not convert."""
        if not self.computed:
            return f"{self.sql}::text"
        texts = [f"{quote(column.name)}::text" for column in self.inputs] or ["NULL::text"]
        return f"'from ' || concat_ws(', ', {', '.join(texts)})"


def conversions(check: TableCheck, schema: Schema) -> list[Conversion]:
    """Those from the source, then the generated columns."""
    target = check.target
    if target is None or check.source is None or not check.staged:
        return []
    source = check.readable
    found = []
    for name, expression in check.mapping.items():
        column = target.columns[name]
        if expression.column is None:
            computed = _computed(column, expression, source, schema)
            found.append(replace(computed, exact=_exact_if_other(computed, schema, check.conventions.stated)))
        elif (given := source.columns[expression.column]).storage != column.storage:
            found.append(_converted(given, column, check, schema))
    for column in target.columns.values():
        if column.generated:
            found.append(_computed(column, parse_expression(column.generated), target, schema))
    return found


def _converted(given: Column, column: Column, check: TableCheck, schema: Schema) -> Conversion:
    library = library_of(schema)
    value = quote(given.name)
    source = library.base(given.type)
    target = library.base(column.type)
    is_text = category(library, source) == "S"
    if is_text and not _can_be_blank(target, library):
        value = _null_if_blank(value)
    if is_text and (fields := re.fullmatch(r"interval (?:\w+ to )?([a-z]+)(?:\(\d\))?", column.storage)):
        # The column's last field is a bare number's unit, but a cast would read seconds and then cut them off.
        unit = rf"\& {fields[1]}"
        value = f"regexp_replace({value}::text, {literal(_BARE_NUMBER)}, {literal(unit)})"
    # A cast would keep only the leading digits of a float, and only the network of an address.
    as_text = _hides_limits(column, schema) or (source, target) in _BY_TEXT
    tested = replace(given, type="text") if as_text else given
    test = _test(value, tested, column, schema)
    exact = None
    if _may_lose(element_of(library, source), element_of(library, target), is_text=is_text):
        # A composite is not taken apart, so its dates are left to DateStyle. All others have been respelled.
        has_date_order = bool(check.conventions.stated.date_order) and library.is_composite(element_of(library, target))
        exact = exactness(value, column, library, has_date_order=has_date_order)
    if as_text:
        value += "::text"
    return Conversion(column, value, (given,), test, exact=exact)


def _null_if_blank(value: str) -> str:
    """Trimming is slow, so it is left to the few texts that start with a blank or a control character."""
    text = f'{value}::text COLLATE "C"'
    return f"(CASE WHEN {text} >= '!' OR btrim({text}, {literal(_BLANKS)}) <> '' THEN {value} END)"


def _can_be_blank(name: str, library: Library) -> bool:
    """In any other type, blank text stands for NULL."""
    if category(library, name) == "S" or name.rpartition(".")[2] in _CAN_BE_EMPTY:
        return True
    return any(not label.strip() for label in library.labels.get(name, ()))


def _may_lose(source: str, target: str, *, is_text: bool) -> bool:
    if target in INTEGERS:
        return source in ("numeric", "float4", "float8")
    return is_text or (source != target and target != "money")


def _exact_if_other(conversion: Conversion, schema: Schema, stated: Stated) -> str | None:
    """Only the server knows the type of a `from`. One that has the column's own is not computed a second time."""
    library = library_of(schema)
    base = library.base(conversion.column.type)
    actual_type = f"pg_typeof(CASE WHEN false THEN {conversion.sql} END)"
    if stated.decimal == "," and base in ("numeric", "float4", "float8"):
        # A text that it has built may still have the source's thousands mark.
        return f"CASE WHEN {actual_type} = 'text'::regtype THEN {conversion.sql}::text !~ {literal(_THOUSANDS)} END"
    test = exactness(conversion.sql, conversion.column, library, has_date_order=stated.date_order is not None)
    if test is None:
        return None
    types = ", ".join(f"{literal(name)}::regtype" for name in _lossless_types(conversion, library))
    return f"CASE WHEN {actual_type} NOT IN ({types}) THEN {test} END"


def _lossless_types(conversion: Conversion, library: Library) -> Sequence[str]:
    """Those that a `from` can have without its value being tested."""
    base = library.base(conversion.column.type)
    reads_time = any(category(library, library.base(given.type)) == "D" for given in conversion.inputs)
    if category(library, base) == "D" and not reads_time:
        # A time that it has made itself, as now() and to_timestamp() do, has no part that the source gave it.
        return (*MOMENTS, "time", "timetz")
    if base in INTEGERS:
        return INTEGERS
    return (conversion.column.storage,)


def _computed(column: Column, expression: Expression, table: Table, schema: Schema) -> Conversion:
    names = dict.fromkeys(node.text for node in expression.tree.walk() if node.op is Op.NAME)
    inputs = tuple(table.columns[name] for name in names if name in table.columns)
    sql = f"({expression.sql})"
    if _hides_limits(column, schema):
        sql += "::text"
    return Conversion(column, sql, inputs, _fits_text(sql, column), computed=True)


def _hides_limits(column: Column, schema: Schema) -> bool:
    """A cast would cut the text inside a composite or an array of a domain. Reading it as text refuses instead."""
    library = library_of(schema)
    element = library.base(column.type).removesuffix("[]")
    return library.is_composite(element) or any(re.match(p, library.storage(element, "")) for p in _CUTTING.values())


def _fits_text(value: str, column: Column) -> str | None:
    """Surplus blanks are dropped by an INSERT too."""
    sized = SIZED_TEXT.fullmatch(column.storage)
    return f"length(rtrim({value}::text, ' ')) <= {sized[2]}" if sized else None


def _test(value: str, given: Column, column: Column, schema: Schema) -> str | None:
    library = library_of(schema)
    source = library.base(given.type)
    target = library.base(column.type)
    if column.storage in ("text", "character varying", "varchar", "bpchar"):
        return ALWAYS
    if test := _fits_text(value, column):
        return test
    if category(library, source) == "S":
        # An extension's type may raise even when it is only asked.
        inner = library.base(target.removesuffix("[]"))
        answers = "." not in inner or inner in library.labels
        if answers and version_of(schema) >= 16:
            return f"pg_input_is_valid({value}::text, {literal(column.storage)})"
        return None
    if source in _NUMBERS:
        return _fits_number(value, source, target, column)
    return None


def _fits_number(value: str, source: str, target: str, column: Column) -> str | None:
    if target in _BITS:
        if _BITS.get(source, 64) <= _BITS[target]:
            return ALWAYS
        limit = 2 ** _BITS[target]
        rounded = value if source in _BITS else f"round({value})"
        return f"{rounded} >= {-limit} AND {rounded} < {limit}"
    if sized := SIZED_NUMBER.fullmatch(column.storage):
        scale = int(sized[2] or 0)
        return f"{value}::numeric = 'NaN' OR abs(round({value}::numeric, {scale})) < 1e{int(sized[1]) - scale}"
    widens = target == "numeric" or (source != "numeric" and target == "float8")
    return ALWAYS if widens else None


def _unsized(column: Column) -> str | None:
    name = next((name for name, pattern in _CUTTING.items() if re.match(pattern, column.storage)), None)
    if name and column.storage.endswith("]"):
        return f"{name}[]"
    return name


def uncut(value: str, column: Column) -> str:
    """The value in the column's type, or whole if it is too long for that."""
    if fits := _fits_text(value, column):
        return f"CASE WHEN {fits} THEN {value}::{column.storage} ELSE {value}::{_unsized(column)} END"
    return f"{value}::{_unsized(column) or column.storage}"


def collated(value: str, column: Column) -> str:
    if column.collation:
        return f"({value}) COLLATE {column.collation}"
    return f'({value}) COLLATE "default"' if re.match("text|char|varchar", column.storage) else value


def kind_of(column: Column, schema: Schema) -> ValueKind:
    library = library_of(schema)
    base = library.base(column.type)
    if base in _KINDS:
        return _KINDS[base]
    if category(library, base) == "S":
        return ValueKind.TEXT
    if _can_be_blank(base, library):
        return ValueKind.STRING
    return ValueKind.ARRAY if category(library, base) == "A" else ValueKind.OTHER


def refuse_unassignable(checks: Sequence[TableCheck], schema: Schema) -> None:
    """Text is parsed. Between other types, only what an INSERT would convert is converted."""
    if problems := list(_unassignable(checks, schema)):
        raise InputError(*problems)


def _set_returning_calls(node: Node, library: Library) -> Iterator[Node]:
    routines = library.visible(library.functions, node.name) if node.op is Op.CALL else []
    if routines and all(routine.kind == "s" for routine in routines):
        yield node
    if node.op is not Op.SELECT:
        for argument in node.args:
            yield from _set_returning_calls(argument, library)


def _unassignable(checks: Sequence[TableCheck], schema: Schema) -> Iterator[Diagnostic]:
    library = library_of(schema)
    for check in checks:
        for expression in check.mapping.values():
            if call := next(_set_returning_calls(expression.tree, library), None):
                remedy = "Name a view as the source instead."
                yield Diagnostic(f"`from` gives one value, and {call.text}() returns rows", expression.place, remedy)
        for conversion in conversions(check, schema):
            if conversion.computed:
                continue
            given = conversion.inputs[0]
            column = conversion.column
            source = library.base(given.type)
            target = library.base(column.type)
            if not is_assignable(library, source, target) and category(library, source) != "S":
                message = f"{check.table.source}.{given.name} is {spoken(source)}, "
                message += f"which {check.name} cannot store as {spoken(target)}"
                remedy = f"Convert it yourself: `columns: {{{column.name}: {{from: ...}}}}`."
                yield Diagnostic(message, check.table.spec.places.get("source"), remedy)
