"""A value as another column would store it; or NULL if it does not convert, or would lose or gain a part."""

import json

from ruleroute.model.expression import Node, Op
from ruleroute.model.schema import Column
from ruleroute.model.value_types import MOMENTS, NUMBERS, TEXTS, Family
from ruleroute_sqlserver.language.types import MONEY, base_name, cast_family, family_of
from ruleroute_sqlserver.sql import shapes
from ruleroute_sqlserver.sql.text import TEXT, literal
from ruleroute_sqlserver.sql.values import any_as_text, as_text, storage

_CAN_BE_EMPTY = ("xml", "sql_variant")
_NULL_WORDS = ("null", "none", "na", "n/a", "#na", "#n/a", "\\n")
_TRUE_WORDS = ("1", "t", "true", "y", "yes", "on")
_FALSE_WORDS = ("0", "f", "false", "n", "no", "off")
_MAKING_TIMES = """getdate getutcdate sysdatetime sysutcdatetime sysdatetimeoffset currentdate dateadd datetrunc eomonth
    datefromparts datetimefromparts datetime2fromparts smalldatetimefromparts datetimeoffsetfromparts timefromparts
    switchoffset todatetimeoffset attimezone""".split()
_FRACTIONAL = (Family.DECIMAL, Family.FLOAT, Family.REAL)


def can_be_blank(column: Column) -> bool:
    """In any other column, blank text stands for NULL."""
    return family_of(column.type) in (*TEXTS, Family.BINARY) or base_name(column) in _CAN_BE_EMPTY


def takes_text(given: Column, wanted: Column) -> bool:
    """Dates go by their text too, so that a table's get the verdict of a file's."""
    source = family_of(given.type)
    target = family_of(wanted.type)
    return source in TEXTS or target in TEXTS or (source in MOMENTS and target in {*MOMENTS, Family.TIME} - {source})


def text_for(sql: str, given: Column, wanted: Column) -> str:
    """What `from_text` takes."""
    text = as_text(sql, given)
    return text if can_be_blank(wanted) else shapes.trimmed(text)


def is_time_valued(node: Node) -> bool:
    """Whether an expression is known to give a date or a time, and not its text."""
    if node.op is Op.CAST:
        return cast_family(node) in (*MOMENTS, Family.TIME)
    if node.op is Op.CASE or (node.op is Op.CALL and node.text in ("coalesce", "isnull")):
        return any(map(is_time_valued, node.args))
    return node.op in (Op.CALL, Op.SPECIAL) and node.text in _MAKING_TIMES


def computed_text(sql: str, wanted: Column) -> str:
    """The same for an expression, whose type is not known."""
    family = family_of(wanted.type)
    if family is Family.BINARY:
        return f"CONVERT({TEXT}, CONVERT(varbinary(max), {sql}), 1)"
    text = any_as_text(sql)
    if family is Family.INTEGER:  # the number 1.000 is whole, but that text is not
        whole = f"TRY_CONVERT(bigint, {sql})"
        exact = f"CONVERT({TEXT}, {sql}) LIKE '%[0-9]%' AND {whole} = TRY_CONVERT(decimal(38, 19), {sql})"
        text = f"CASE WHEN {exact} THEN CONVERT({TEXT}, {whole})\n    ELSE {text} END"
    return text if can_be_blank(wanted) else shapes.trimmed(text)


def from_typed(sql: str, given: Column, wanted: Column) -> str:
    source = family_of(given.type)
    target = family_of(wanted.type)
    kind = storage(wanted)
    if target is Family.BINARY:
        return _uncut_bytes(sql, kind)
    value = f"TRY_CONVERT({kind}, {sql})"
    if target is Family.INTEGER and source in _FRACTIONAL:
        return f"CASE WHEN {sql} = ROUND({sql}, 0, 1) THEN {value} END"
    if target is Family.BOOLEAN and source in NUMBERS:
        return f"CASE WHEN {sql} IN (0, 1) THEN {value} END"
    return value


def from_text(text: str, wanted: Column, *, computed: bool = False, has_date_order: bool = False) -> str:
    family = family_of(wanted.type)
    kind = storage(wanted)
    short = f"CAST({text} AS nvarchar({shapes.LONGEST_VALUE}))"
    tests = [f"LEN({text}) <= {shapes.LONGEST_VALUE}"]
    value = f"TRY_CONVERT({kind}, {short})"
    if family in TEXTS:
        return _uncut_text(text, wanted)
    if family is Family.BINARY:
        return _uncut_bytes(f"TRY_CONVERT(varbinary(max), TRIM({text}), 1)", kind)
    if family is Family.BOOLEAN:
        return _truth(text)
    if family is Family.UUID:  # it would ignore whatever follows
        tests = [f"(LEN({text}) = 36 OR LEN({text}) = 38 AND {text} LIKE N'{{%}}')"]
    elif family is Family.INTEGER:
        tests.append(shapes.is_whole_number(text))
    elif family in NUMBERS:
        tests.append(shapes.is_number(text))
        if family is Family.DECIMAL:
            value = _decimal(short, wanted)
    elif family is Family.TIME:
        tests += [shapes.is_time(text), f"NOT {shapes.has_offset(text)}", shapes.names_no_zone(text)]
    elif family in MOMENTS:
        tests.append(shapes.starts_with_day(text, computed=computed, has_date_order=has_date_order))
        tests.append(shapes.names_no_zone(text))
        if family is Family.DATE:
            tests.append(_is_midnight(short))
        elif family is Family.TIMESTAMP:
            tests.append(f"NOT {shapes.has_offset(text)}")
        if base_name(wanted) in ("datetime", "smalldatetime"):  # which read 2024-01-02 by the session's language
            value = f"TRY_CONVERT({kind}, TRY_CONVERT(datetime2, {short}))"
    else:
        return f"TRY_CONVERT({kind}, {text})"
    return f"CASE WHEN {' AND '.join(tests)}\n        THEN {value} END"


def _uncut_text(text: str, wanted: Column) -> str:
    """A cast cuts what is too long, and puts ? for what the code page lacks."""
    stored = f"CAST({text} COLLATE {wanted.collation or 'DATABASE_DEFAULT'} AS {storage(wanted)})"
    back = f"CAST(RTRIM(CAST({stored} AS {TEXT})) AS varbinary(max))"
    original = f"CAST(RTRIM({text}) AS varbinary(max))"
    return f"CASE WHEN {back} = {original} THEN {stored} END"


def _uncut_bytes(sql: str, kind: str) -> str:
    return f"CASE WHEN DATALENGTH({sql}) <= DATALENGTH(CONVERT({kind}, {sql})) THEN CONVERT({kind}, {sql}) END"


def _truth(text: str) -> str:
    """TRY_CONVERT would make 1 of '7'."""
    true = ", ".join(map(literal, _TRUE_WORDS))
    false = ", ".join(map(literal, _FALSE_WORDS))
    return f"CASE WHEN LOWER({text}) IN ({true}) THEN 1 WHEN LOWER({text}) IN ({false}) THEN 0 END"


def _decimal(text: str, wanted: Column) -> str:
    """Only a float takes an exponent, and from 16 digits on it would invent some."""
    kind = "decimal(19, 4)" if base_name(wanted) in MONEY else storage(wanted)
    real = f"TRY_CONVERT(float, {text})"
    plain = f"CASE WHEN NOT ({shapes.has_exponent(text)}) THEN {text} END"
    scientific = f"CASE WHEN {shapes.has_exponent(text)} AND ABS({real}) < 1e15 THEN {real} END"
    value = f"COALESCE(TRY_CONVERT({kind}, {plain}), TRY_CONVERT({kind}, {scientific}))"
    return f"TRY_CONVERT({storage(wanted)}, {value})" if base_name(wanted) in MONEY else value


def _is_midnight(text: str) -> str:
    return f"CAST(TRY_CONVERT(datetime2, {text}) AS time) = '00:00'"


def cause_of(text: str, wanted: Column, value: str, *, from_file: bool) -> str | None:
    """For the text of a finding: why it is one, and the remedy. `value` is its SQL on the source."""
    text = f"CAST({text} AS nvarchar({shapes.LONGEST_VALUE}))"
    cases = []
    if from_file:
        words = ", ".join(map(literal, _NULL_WORDS))
        cases.append(f"WHEN LOWER({text}) IN ({words}) THEN N'if it stands for NULL, add --null with it'")
    if loss := _loss(text, wanted, value):
        cases.append(loss)
    return f"CASE {' '.join(cases)} END" if cases else None


def _loss(text: str, wanted: Column, value: str) -> str | None:
    match family_of(wanted.type):
        case Family.TIMESTAMP | Family.TIME:
            test = f"{text} LIKE N'%:%' AND {shapes.has_offset(text)}"
            lost = "offset"
            remedy = f"convert it to one zone with {_from(f'CAST(SWITCHOFFSET({value}, 0) AS {wanted.storage})')}"
        case Family.DATE:
            test = f"{text} LIKE N'%[0-9][ T]%[0-9]:[0-9]%' AND {text} NOT LIKE N'%[ T]00:00'"
            lost = "time of day"
            remedy = f"to drop it, write {_from(f'CAST({value} AS date)')}"
        case Family.INTEGER:
            test = f"{text} LIKE N'%.%[1-9]%' AND {text} NOT LIKE N'%.%[^0-9]%'"
            lost = "fraction"
            remedy = f"to drop it, write {_from(f'ROUND(CAST({value} AS decimal(38, 10)), 0)')}"
        case _:
            return None
    return f"WHEN {test} THEN {literal(f'its {lost} would be lost; {remedy}')}"


def _from(sql: str) -> str:
    return f"`from: {{sqlserver: {json.dumps(sql, ensure_ascii=False)}}}`"
