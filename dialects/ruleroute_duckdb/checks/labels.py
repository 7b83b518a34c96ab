"""What a finding shows of its row, as JSON. Only the rows that have findings are looked at again."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from ruleroute.engine import registry
from ruleroute.model.check_plan import Check, OrphanCheck
from ruleroute.model.results import RAISES
from ruleroute.model.rules import Origin
from ruleroute.model.value_types import MOMENTS, TEXTS, Container, Family
from ruleroute.sql.helper_columns import CAUSE, FILE, LINE, MALFORMED, ROW, RULE
from ruleroute.sql.renderer import any_of
from ruleroute_duckdb.checks.renderer import DuckDbRenderer
from ruleroute_duckdb.checks.screening import is_screened
from ruleroute_duckdb.checks.table import DuckDbTable
from ruleroute_duckdb.language.types import MAX_DIGITS, storage_of
from ruleroute_duckdb.sources.origins import place_of_row
from ruleroute_duckdb.sql import numbers
from ruleroute_duckdb.sql.casts import as_text
from ruleroute_duckdb.sql.text import literal, matches, only_if

KEY = "ruleroute_key"
VALUE = "ruleroute_value"
_NULL_WORD = r"(?i)null|none|#?n/?a|\\n"
_TIMED = r".*[T ](0?[1-9]|[12][0-9]|0?0:(0[1-9]|[1-5][0-9])):.*"
_ZONED = r".*:[0-9]{2}(\.[0-9]+)? ?(Z|UTC|[-+][0-9:]+)"
_BEYOND = "which the server takes, but DuckDB cannot hold"


def json_object(members: Sequence[tuple[str, str]]) -> str:
    return f"json_object({', '.join(f'{literal(name)}, {value}' for name, value in members)})"


def labelled(renderer: DuckDbRenderer, broken: Collection[int]) -> str:
    """A query for the findings of the rules with these numbers, with their rows' files and lines."""
    table = renderer.table
    checks = [check for check in table.plan.checks if check.number in broken]
    readers = defaultdict(list)
    for check in checks:
        readers[tuple(check.rule.reads.columns)].append(check.number)
    values = " ".join(f"WHEN {RULE} IN ({any_of(own)}) THEN {_shown(table, read)}" for read, own in readers.items())
    causes = " ".join(f"WHEN {check.number} THEN {cause}" for check in checks if (cause := _cause(renderer, check)))
    has_row = f"{ROW} IS NOT NULL"
    columns = [
        f"{ROW}, {RULE}, CASE WHEN {has_row} THEN {_shown(table, table.check.key)} ELSE '{{}}' END AS {KEY}",
        f"CASE WHEN {ROW} IS NULL THEN json_object() {values} END AS {VALUE}",
        f"CASE {RULE} WHEN 0 THEN '' {causes} END AS {CAUSE}",
    ]
    is_found = f"{ROW} IN (SELECT {ROW} FROM {table['found']})"
    judged = f"(SELECT * FROM {table['rows']} WHERE {is_found})"
    if all(is_screened(table, check) for check in checks):
        judged = table["suspects"]
    rows = f"{table['found']} LEFT JOIN {judged} AS {table.alias} USING ({ROW})"
    file, line = place_of_row(table.check.feed)
    columns += [f"{file} AS {FILE}", f"{line} AS {LINE}"]
    return f"SELECT {', '.join(columns)}\nFROM {rows}"


def _shown(table: DuckDbTable, columns: Sequence[str]) -> str:
    """All values of a row that a finding has go through here."""
    faults = [*table.faults.values(), *([MALFORMED] if table.check.feed else [])]
    has_any_fault = f"coalesce({', '.join(faults)}) IS NOT NULL" if faults else None
    return json_object(
        [(name, table.shown(name, _text(table, name), table.faults.get(name), has_any_fault)) for name in columns]
    )


def _text(table: DuckDbTable, name: str) -> str:
    check = table.check
    assert check.source
    assert check.target
    column = check.target.columns.get(name) or check.source.columns[name]
    kind = registry.declared_type(column)
    value = table.column(name, table.alias)
    if kind.container is Container.RANGE:  # it is held as numbers
        given = check.mapping[name].column if name in check.mapping else None
        if given is None:
            return only_if(f"{value} IS NOT NULL", "'a range'")
        return f"(SELECT {table.column(given, 'o')} FROM {table['origin']} AS o WHERE o.{ROW} = {table.alias}.{ROW})"
    text = as_text(value, storage_of(column))
    if kind.family is Family.DECIMAL and kind.precision is None:  # the zeros at its end are not the user's
        return f"regexp_replace({text}, '(\\.[0-9]*[1-9])0+$|\\.0+$', '\\1')"
    return text


def _cause(renderer: DuckDbRenderer, check: Check) -> str | None:
    table = renderer.table
    rule = check.rule
    if rule.rule.origin is Origin.VALUES and not rule.reads.columns:
        return MALFORMED
    if column := table.check.unconverted_column(rule):
        return _why_unconverted(table, column)
    cause = renderer.orphan_cause(check) if isinstance(check, OrphanCheck) and check.parent_is_loaded else None
    if check.is_isolated:
        has_raised = f"{ROW} IN (SELECT {ROW} FROM {table[f'raised_{check.number}']})"
        return f"CASE WHEN {has_raised} THEN {literal(RAISES)} ELSE {cause or 'NULL'} END"
    return cause


def _why_unconverted(table: DuckDbTable, name: str) -> str | None:
    assert table.check.target
    kind = registry.declared_type(table.check.target.columns[name])
    given = table.check.mapping[name].column or name
    causes = {}
    if table.check.feed and kind.family not in TEXTS:
        causes[_NULL_WORD] = "if it stands for NULL, add --null with it"
    match kind.family:
        case Family.INTEGER:
            causes[r"-?[0-9]*\.[0-9]*[1-9][0-9]*"] = "its fraction would be lost"
        case Family.DECIMAL:
            causes["(?i)nan"] = f"if it stands for NULL, add --null with it; otherwise it is a value {_BEYOND}"
            if kind.precision is None:
                causes[numbers.NUMBER] = f"its column would need more than the {MAX_DIGITS} digits that DuckDB holds"
        case Family.DATE:
            causes[_TIMED] = f"its time of day would be lost; to drop it, write `from: CAST({given} AS date)`"
        case Family.TIMESTAMP | Family.TIME:
            causes[_ZONED] = "its offset would be lost"
    if kind.family in MOMENTS:
        causes[r"(?i)[0-9]{5,7}-[0-9]{2}-.*|.* bc"] = f"a year before 1 or after 9999, {_BEYOND}"
    if kind.container is Container.ARRAY:
        causes[r"(?s)\s*(\{\s*\{|\[[-0-9]+:).*"] = f"an array with bounds or more dimensions, {_BEYOND}"
    cases = " ".join(f"WHEN {matches(table.fault(name), shape)} THEN {literal(said)}" for shape, said in causes.items())
    return f"CASE {cases} END" if cases else None
