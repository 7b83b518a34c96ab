"""Reads `finding`. None of it needs a right to the quarantine."""

import json
from collections.abc import Collection, Iterator, Sequence

from ruleroute.model.finding_results import Finding, Selection
from ruleroute.store.open_rows import held_runs, is_shown
from ruleroute.store.store import Store

_GRAVEST_FIRST = "CASE severity WHEN 'E' THEN 1 WHEN 'W' THEN 2 ELSE 3 END"


def selected(store: Store, selection: Selection, alias: str) -> str:
    """A condition on findings; or on rejected rows, if it names neither rules nor severities."""
    syntax = store.syntax
    filters = [f"{alias}.run_id = {selection.run_id}"]
    if selection.tables:
        filters.append(f"{alias}.table_name IN ({syntax.constants(selection.tables)})")
    if selection.rules:
        filters.append(f"{alias}.{syntax.sql.quote('rule')} IN ({syntax.constants(selection.rules)})")
    if selection.severities:
        filters.append(f"{alias}.severity IN ({syntax.constants(selection.severities)})")
    return " AND ".join(filters)


def selected_findings(store: Store, selection: Selection) -> str:
    """What follows FROM."""
    filters = [selected(store, selection, "f")]
    if selection.is_open:
        is_own = "q.run_id = f.run_id AND q.table_name = f.table_name AND q.row_id = f.row_id"
        rows = f"{store.readable('quarantine')} AS q WHERE {is_own} AND {is_shown(store, held_runs(store))}"
        filters.append(f"EXISTS (SELECT 1 FROM {rows})")
    if selection.pieces:
        filters.append(finding_mentions(store, selection.pieces))
    return f"{store.schema}.finding AS f WHERE {' AND '.join(filters)}"


def mentions(texts: Sequence[str], pieces: Sequence[str]) -> str:
    return "(" + " OR ".join(f"LOWER({text}) LIKE '%{piece}%'" for text in texts for piece in pieces) + ")"


def finding_mentions(store: Store, pieces: Sequence[str]) -> str:
    return mentions([store.syntax.as_json("row_key"), store.syntax.as_json("value"), "message"], pieces)


def sampled_findings(store: Store, run_id: int, per_rule: int) -> str:
    """What follows FROM: all findings of evenly spaced rows of each rule, and evenly spaced ones that have no row."""
    of_run = f"{store.schema}.finding WHERE run_id = {run_id}"
    window = f"PARTITION BY table_name, {store.syntax.sql.quote('rule')}"
    ranks = (
        f"ROW_NUMBER() OVER ({window} ORDER BY row_id) - 1 AS place, "
        f"({store.syntax.sql.count}(*) OVER ({window}) + {per_rule - 1}) / {per_rule} AS stride"
    )
    # Only narrow rows are sorted.
    picked = (
        "SELECT DISTINCT table_name AS picked_table, row_id AS picked_row\n"
        f"FROM (SELECT table_name, row_id, {ranks} FROM {of_run} AND row_id IS NOT NULL) AS q WHERE place % stride = 0"
    )
    of_rows = (
        f"SELECT x.*, 0 AS place, 1 AS stride FROM {store.schema}.finding AS x\n"
        f"JOIN ({picked}) AS p ON picked_table = table_name AND picked_row = row_id WHERE run_id = {run_id}"
    )
    without_rows = f"SELECT *, {ranks} FROM {of_run} AND row_id IS NULL"
    return f"({of_rows}\nUNION ALL {without_rows}) AS f WHERE place % stride = 0"


def rejected_keys(
    store: Store, run_id: int, table: str, column: str, values: Collection[str]
) -> list[tuple[int, dict[str, str | None]]]:
    """The number and the label of each rejected row that is labelled with one of these values, in order."""
    syntax = store.syntax
    rows = selected_findings(store, Selection(run_id, [table], severities=["E"]))
    has_value = f"{syntax.sql.json_member('row_key', column)} IN ({syntax.constants(sorted(values))})"
    query = f"SELECT DISTINCT row_id, {syntax.as_json('row_key')} FROM {rows} AND row_id IS NOT NULL AND {has_value}"
    return [(row_id, json.loads(key)) for row_id, key in sorted(store.execute(query))]


def read_findings(store: Store, run_id: int, rows: str) -> Iterator[Finding]:
    """Streamed. `rows` is what follows FROM."""
    return store.with_files(run_id, _findings(store, run_id, rows))


def _findings(store: Store, run_id: int, rows: str) -> Iterator[Finding]:
    syntax = store.syntax
    rule_column = syntax.sql.quote("rule")
    query = (
        f"SELECT table_name, {rule_column}, severity, row_id, line, {syntax.as_json('row_key')}, "
        f"{syntax.as_json('value')}, message, {store.file_of_finding()}\n"
        f"FROM {rows}\nORDER BY table_name, row_id, {_GRAVEST_FIRST}, {rule_column}"
    )
    for table, rule, severity, row_id, line, row_key, value, message, file in store.stream(query):
        yield Finding(
            run_id=run_id,
            table=table,
            rule=rule,
            severity=severity,
            row_id=row_id,
            line=line,
            row_key=json.loads(row_key),
            value=json.loads(value),
            message=message,
            file=file,
        )
