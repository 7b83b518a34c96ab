"""What a finding shows of its row, as JSON. Only the rows that have findings are looked at again."""

from collections import defaultdict
from collections.abc import Sequence

from ruleroute.diagnostics import MASK
from ruleroute.engine import registry
from ruleroute.model.check_plan import Check
from ruleroute.model.value_types import Family
from ruleroute.sql.emulation.causes import cause_of
from ruleroute.sql.helper_columns import CAUSE, FILE, KEY, LINE, MALFORMED, ROW, RULE, VALUE
from ruleroute.sql.renderer import any_of
from ruleroute_spark.checks.renderer import SparkRenderer
from ruleroute_spark.checks.table import SparkTable
from ruleroute_spark.language.types import storage_of
from ruleroute_spark.sql.casts import as_text
from ruleroute_spark.sql.text import json_object, literal, select_list

_END_ZEROS = literal(r"(\.[0-9]*[1-9])0+$|\.0+$")


def labels(**values: str) -> str:
    """The SELECT list of `labelled`. What is not given is that of a finding without a row."""
    return select_list(
        {
            ROW: values.get("row", "CAST(NULL AS BIGINT)"),
            RULE: values["rule"],
            KEY: values.get("key", "'{}'"),
            VALUE: values.get("value", "'{}'"),
            CAUSE: f"CAST({values.get('cause', 'NULL')} AS STRING)",
            FILE: values.get("file", "CAST(NULL AS STRING)"),
            LINE: values.get("line", "CAST(NULL AS BIGINT)"),
        }
    )


def labelled(renderer: SparkRenderer, broken: Sequence[Check], rows: str) -> str:
    """A query for the findings of these checks. `rows` has those that break them."""
    table = renderer.table
    readers = defaultdict(list)
    for check in broken:
        readers[check.rule.reads.columns].append(check.number)
    values = " ".join(f"WHEN {RULE} IN ({any_of(own)}) THEN {_shown(table, read)}" for read, own in readers.items())
    causes = {check.number: cause_of(renderer, check, renderer.has_raised(check)) for check in broken}
    columns = labels(
        row=ROW,
        rule=RULE,
        key=f"IF({ROW} IS NULL, '{{}}', {_shown(table, table.check.key)})",
        value=f"CASE WHEN {ROW} IS NULL THEN '{{}}' {values} END",
        cause=f"CASE {RULE} WHEN 0 THEN '' {' '.join(f'WHEN {n} THEN {sql}' for n, sql in causes.items() if sql)} END",
        file=_file(table),
        line=LINE,
    )
    return f"SELECT {columns}\nFROM {table['found']} LEFT JOIN {rows} AS {table.alias} USING ({ROW})"


def _file(table: SparkTable) -> str:
    """A folder that is called COLUMN=VALUE gives the value away."""
    if not table.source.has_several_files:
        return "CAST(NULL AS STRING)"
    return f"regexp_replace({FILE}, '=[^/]*/', {literal(f'={MASK}/')})" if table.check.hides_faults else FILE


def _shown(table: SparkTable, columns: Sequence[str]) -> str:
    """All values of a row that a finding has go through here."""
    faults = [*table.faults.values(), MALFORMED] if table.check.feed else [*table.faults.values()]
    has_any_fault = " OR ".join(f"{fault} IS NOT NULL" for fault in faults)
    return json_object(
        (name, table.shown(name, _text(table, name), table.faults.get(name), has_any_fault)) for name in columns
    )


def _text(table: SparkTable, name: str) -> str:
    check = table.check
    assert check.source
    assert check.target
    column = check.target.columns.get(name) or check.source.columns[name]
    kind = registry.declared_type(column)
    text = as_text(table.column(name, table.alias), storage_of(column))
    is_unsized = kind.family is Family.DECIMAL and kind.precision is None  # the zeros at its end are not the user's
    return f"regexp_replace({text}, {_END_ZEROS}, '$1')" if is_unsized else text
