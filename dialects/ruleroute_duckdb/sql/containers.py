"""Arrays, ranges and JSON: read from text, and compared. A reader gives NULL for what does not convert."""

from collections.abc import Callable

from ruleroute.model.value_types import Family, Type
from ruleroute.sql.syntax import only_if
from ruleroute_duckdb.language.types import RANGE_TYPE
from ruleroute_duckdb.sql.numbers import trimmed
from ruleroute_duckdb.sql.text import let, literal, matches

Reader = Callable[[str], str]

_IN_QUOTES = r'"(?:[^"\\]|\\.)*"'
_BARE = r'(?:[^{}",\\\s]|\\.)'
_ITEM = rf"{_IN_QUOTES}|{_BARE}(?:\s*{_BARE})*"
_ARRAY = rf"(?s)\s*\{{\s*(?:(?:{_ITEM})\s*(?:,\s*(?:{_ITEM})\s*)*)?\}}\s*"
_BOUND = r'"[^"\\]+"|[^",\\()\[\]]*'
_RANGE = rf"^([(\[])({_BOUND}),({_BOUND})([)\]])$"
# Beyond any value, and beyond infinity as a value.
_UNBOUNDED = 10**21
_INFINITE = 10**20
_EMPTY = f"CAST({{'lo': 0, 'hi': 0}} AS {RANGE_TYPE})"


def array(text: str, element: Reader) -> str:
    """Of one dimension, written as PostgreSQL does."""
    item = "ruleroute_item"
    inner = f"CASE WHEN starts_with({item}, '\"') THEN substring({item}, 2, length({item}) - 2) ELSE {item} END"
    unescaped = only_if(f"upper({item}) <> 'NULL'", f"regexp_replace({inner}, '(?s)\\\\(.)', '\\1', 'g')")
    items = f"list_transform(regexp_extract_all({text}, {literal(f'(?s){_ITEM}')}), lambda {item}: {unescaped})"
    return each(only_if(matches(text, _ARRAY), items), element)


def each(values: str, element: Reader) -> str:
    """The list with its elements converted, if they all do."""

    def converted(given: str) -> str:
        result = f"list_transform({given}, lambda ruleroute_element: {element('ruleroute_element')})"
        return let("result", result, lambda done: only_if(f"list_count({done}) = list_count({given})", done))

    return let("list", values, converted)


def step_of(value: str, family: Family) -> str:
    """A bound or an element of a range, as a whole number."""
    if family is Family.INTEGER:
        return f"CAST({value} AS HUGEINT)"
    finite = f"{value} - DATE '1970-01-01'" if family is Family.DATE else f"epoch_us({value})"
    return f"CASE {value} WHEN 'infinity' THEN {_INFINITE} WHEN '-infinity' THEN -{_INFINITE} ELSE {finite} END"


def is_no_range(lower: str, upper: str, has_lower: str, has_upper: str, element: Type) -> str:
    """The bounds are in the wrong order, or the value after one is beyond the type."""
    if element.family is not Family.INTEGER:
        return f"{lower} > {upper}"
    most = 2 ** ((element.bits or 64) - 1) - 1
    is_empty = f"{lower} IS NOT DISTINCT FROM {upper} AND NOT ({has_lower} AND {has_upper})"
    overflows = f"{upper} = {most} AND {has_upper} OR {lower} = {most} AND NOT {has_lower}"
    return f"({lower} > {upper} OR ({overflows}) AND NOT ({is_empty}))"


def range_of(lower: str, upper: str, has_lower: str, has_upper: str) -> str:
    """From the steps of its bounds, and whether each is inside."""
    first = f"coalesce({lower} + CASE WHEN {has_lower} THEN 0 ELSE 1 END, -{_UNBOUNDED})"
    beyond = f"coalesce({upper} + CASE WHEN {has_upper} THEN 1 ELSE 0 END, {_UNBOUNDED})"
    whole = f"CAST({{'lo': {first}, 'hi': {beyond}}} AS {RANGE_TYPE})"
    return f"CASE WHEN {first} < {beyond} THEN {whole} ELSE {_EMPTY} END"


def range_from_text(text: str, element: Type, bound: Reader) -> str:
    def of_parts(parts: str) -> str:
        def of_steps(steps: str) -> str:
            sound = f"({parts}.lo = '' OR {steps}[1] IS NOT NULL) AND ({parts}.hi = '' OR {steps}[2] IS NOT NULL)"
            bounds = (f"{steps}[1]", f"{steps}[2]", f"{parts}.opens = '['", f"{parts}.closes = ']'")
            sound += f" AND ({is_no_range(*bounds, element)}) IS NOT TRUE"
            return only_if(f"{parts}.opens <> '' AND {sound}", range_of(*bounds))

        step = let("bound", bound("trim(ruleroute_end, '\"')"), lambda value: step_of(value, element.family))
        return let("steps", f"list_transform([{parts}.lo, {parts}.hi], lambda ruleroute_end: {step})", of_steps)

    parts = f"regexp_extract({trimmed(text)}, {literal(_RANGE)}, ['opens', 'lo', 'hi', 'closes'])"
    return f"CASE WHEN lower({trimmed(text)}) = 'empty' THEN {_EMPTY} ELSE {let('range', parts, of_parts)} END"


def is_empty(span: str) -> str:
    return f"({span})['lo'] = ({span})['hi']"


def overlap(one: str, other: str) -> list[str]:
    """All of these are true. Apart from each other, they can be the conditions of a join."""
    return [
        f"({one})['lo'] < ({other})['hi']",
        f"({other})['lo'] < ({one})['hi']",
        f"NOT {is_empty(one)}",
        f"NOT {is_empty(other)}",
    ]


def json_from_text(text: str) -> str:
    """DuckDB's parser also takes NaN, a comma at the end, any exponent and NUL. A repeated key would be lost."""
    bare = f"regexp_replace({text}, {literal(f'(?s){_IN_QUOTES}')}, '\"', 'g')"
    keys = f"list_append(json_keys({text}, '$..*'), json_keys({text}))"
    tests = [
        matches(bare, r'([-+0-9.eE{}\[\]:,\s"]|true|false|null)*'),
        f"NOT regexp_matches({bare}, ',\\s*[\\]}}]|[eE][-+]?0*[1-9][0-9]{{5}}')",
        f"NOT contains(replace({text}, '\\\\', ''), '\\u0000')",
        f"len(list_filter({keys}, lambda ruleroute_keys: list_unique(ruleroute_keys) < len(ruleroute_keys))) = 0",
    ]
    return only_if(f"json_valid({text})", only_if(" AND ".join(tests), text))
