"""Writes one table's results and findings into the store."""

import json

from ruleroute.model.checks import TableCheck
from ruleroute.model.replays import ReplayFeed
from ruleroute.model.results import TableResult
from ruleroute.store.records import rule_records, table_record
from ruleroute_postgres.pipeline.helper_columns import (
    CAUSE,
    FILE,
    LINE,
    ROW,
    RULE,
)
from ruleroute_postgres.pipeline.scope import Subject
from ruleroute_postgres.store.store import PostgresStore
from ruleroute_postgres.text import literal


def record_results(store: PostgresStore, run_id: int, subject: Subject, result: TableResult) -> None:
    check = subject.check
    rules = rule_records(check, result)
    store.record_results(run_id, table_record(check, result, subject.conventions, subject.inputs), rules)
    listed = f"""jsonb_to_recordset({literal(json.dumps(rules))}::jsonb) AS r
        (number int, rule text, fingerprint text, severity text, tolerated boolean, message text)"""
    if not any(outcome.findings for outcome in result.rules):
        return
    lines = (
        f"LEFT JOIN (SELECT {ROW}, {LINE}, {FILE} FROM {subject['origin']}) AS o USING ({ROW})" if check.feed else ""
    )
    file = f", {FILE}" if store.is_extended() and has_several_files(check) else ""
    store.execute(
        f"""
        INSERT INTO {store.schema}.finding
        SELECT {run_id}, {literal(result.table)}, r.rule, r.fingerprint,
               CASE WHEN r.tolerated THEN 'W' ELSE r.severity END,
               CASE WHEN {ROW} IS NOT NULL THEN dense_rank() OVER (ORDER BY {ROW}) END,
               ruleroute_key, ruleroute_value - '{CAUSE}', concat_ws(': ', r.message, ruleroute_value ->> '{CAUSE}'),
               {LINE if check.feed else "NULL"}{file}
        FROM {subject["found"]} {lines} JOIN {listed} ON r.number = {RULE}"""
    )


def has_several_files(check: TableCheck) -> bool:
    """Then a line's number alone does not say where a row stood."""
    return isinstance(check.feed, ReplayFeed) or (check.feed is not None and len(check.feed.files) > 1)
