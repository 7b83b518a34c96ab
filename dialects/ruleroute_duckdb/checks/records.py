"""The queries for what the store gets of one table: its findings and its rejected rows."""

import json

from ruleroute.model.halves import RULES
from ruleroute.sql.helper_columns import ABSENT, CAUSE, FILE, KEY, LINE, MALFORMED, RECORD, ROW, RULE, VALUE
from ruleroute.sql.syntax import only_if
from ruleroute.store.format import CHECKED
from ruleroute_duckdb.checks.halves import graded
from ruleroute_duckdb.checks.labels import json_object
from ruleroute_duckdb.checks.renderer import DuckDbRenderer
from ruleroute_duckdb.checks.table import DuckDbTable
from ruleroute_duckdb.sql.casts import as_text
from ruleroute_duckdb.sql.text import literal, quote, select_list

MESSAGE = f"concat_ws(': ', d.message, {CAUSE})"


def findings(run_id: int, table: DuckDbTable, rules: str) -> str:
    values = {
        "run_id": str(run_id),
        "table_name": literal(str(table.check.name)),
        "rule": "d.name",
        "fingerprint": "d.fingerprint",
        "severity": "d.severity",
        "row_id": only_if(f"{ROW} IS NOT NULL", f"dense_rank() OVER (ORDER BY {ROW})"),
        "row_key": KEY,
        "value": VALUE,
        "message": MESSAGE,
        "line": LINE,
        "file": FILE if table.check.has_several_files else "NULL",
    }
    return f"SELECT {select_list(values)} FROM {table['labelled']} JOIN {rules} ON d.number = {RULE}"


def rejected_rows(run_id: int, renderer: DuckDbRenderer) -> str:
    """They are closed from the start: the file still has them, and no load is to come."""
    table = renderer.table
    check = table.check
    data = [(column.name, as_text(f"s.{quote(column.name)}", column.storage)) for column in check.source_columns]
    values = {
        "run_id": str(run_id),
        "table_name": literal(str(check.name)),
        "row_id": "g.row_id",
        "rules": f"g.{RULES}",
        "data": json_object(data),
        "masked": literal(json.dumps(check.masked_in_quarantine)),
        "record": f"s.{RECORD}",
        "file": f"s.{FILE}",
        "line": f"s.{LINE}",
        "malformed": f"s.{MALFORMED}",
        "absent": f"s.{ABSENT}",
        "first_run": str(run_id),
        "closed_by": str(run_id),
        "closed_as": literal(CHECKED),
    }
    # Numbered as the findings are.
    numbered = f"SELECT *, row_number() OVER (ORDER BY {ROW}) AS row_id FROM ({graded(renderer)})"
    rows = f"{table['origin']} AS s JOIN ({numbered}) AS g USING ({ROW})"
    return f"SELECT {select_list(values)} FROM {rows} WHERE g.sys_error > 0"


def position(table: DuckDbTable) -> str:
    """Of a finding's row: in a frame from 0, and in a file its line."""
    return f"coalesce({LINE}, {ROW} - 1)"
