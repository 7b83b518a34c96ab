"""Writes one table's results and findings into the store."""

import json

from ruleroute.model.checks import TableCheck
from ruleroute.model.replays import ReplayFeed
from ruleroute.model.results import TableResult
from ruleroute.store.format import ADDED_TO_TABLE_RESULT, rule_records, table_record
from ruleroute_postgres.pipeline.helper_columns import (
    CAUSE,
    FILE,
    LINE,
    ROW,
    RULE,
)
from ruleroute_postgres.pipeline.scope import Subject
from ruleroute_postgres.store.store import Store


def record_results(store: Store, run_id: int, subject: Subject, result: TableResult) -> None:
    check = subject.check
    fields = {"run_id": run_id, **table_record(check, result, subject.conventions, subject.inputs)}
    is_extended = store.is_extended()
    if not is_extended:
        fields = {name: value for name, value in fields.items() if name not in ADDED_TO_TABLE_RESULT}
    store.write(
        f"INSERT INTO {{}}.table_result ({', '.join(fields)}) VALUES (%s{', %s' * (len(fields) - 1)})", *fields.values()
    )
    rules = rule_records(check, result)
    listed = """jsonb_to_recordset(%s::jsonb) AS r (number int, rule text, fingerprint text, severity text,
        class text, route text, findings bigint, tolerated boolean, implied boolean, status text, message text,
        detail text, measure float8, null_column text)"""
    values = run_id, result.table, json.dumps(rules)
    store.write(
        f"INSERT INTO {{}}.rule_result\n"
        "SELECT %s, %s, rule, fingerprint, severity, class, route, findings, tolerated, implied,\n"
        f"    status, message, detail, measure, null_column, number FROM {listed}",
        *values,
    )
    if not any(outcome.findings for outcome in result.rules):
        return
    lines = (
        f"LEFT JOIN (SELECT {ROW}, {LINE}, {FILE} FROM {subject['origin']}) AS o USING ({ROW})" if check.feed else ""
    )
    file = f", {FILE}" if is_extended and has_several_files(check) else ""
    store.write(
        f"""
        INSERT INTO {{}}.finding
        SELECT %s, %s, r.rule, r.fingerprint, CASE WHEN r.tolerated THEN 'W' ELSE r.severity END,
               CASE WHEN {ROW} IS NOT NULL THEN dense_rank() OVER (ORDER BY {ROW}) END,
               ruleroute_key, ruleroute_value - '{CAUSE}', concat_ws(': ', r.message, ruleroute_value ->> '{CAUSE}'),
               {LINE if check.feed else "NULL"}{file}
        FROM {subject["found"]} {lines} JOIN {listed} ON r.number = {RULE}""",
        *values,
    )


def has_several_files(check: TableCheck) -> bool:
    """Then a line's number alone does not say where a row stood."""
    return isinstance(check.feed, ReplayFeed) or (check.feed is not None and len(check.feed.files) > 1)
