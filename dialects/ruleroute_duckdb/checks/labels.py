"""What a finding shows of its row, as JSON. Only the rows that have findings are looked at again."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from ruleroute.engine import registry
from ruleroute.model.check_plan import Check
from ruleroute.model.value_types import Container, Family
from ruleroute.sql.emulation.causes import cause_of
from ruleroute.sql.helper_columns import CAUSE, FILE, KEY, LINE, MALFORMED, ROW, RULE, VALUE
from ruleroute.sql.renderer import any_of
from ruleroute.sql.syntax import only_if
from ruleroute_duckdb.checks.renderer import DuckDbRenderer
from ruleroute_duckdb.checks.screening import is_screened
from ruleroute_duckdb.checks.table import DuckDbTable
from ruleroute_duckdb.language.types import storage_of
from ruleroute_duckdb.sources.origins import place_of_row
from ruleroute_duckdb.sql.casts import as_text
from ruleroute_duckdb.sql.text import literal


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
    raised = renderer.table[f"raised_{check.number}"]
    return cause_of(renderer, check, f"{ROW} IN (SELECT {ROW} FROM {raised})" if check.is_isolated else None)
