"""Writes one table's results, findings and rejected rows into the store."""

import json
from collections.abc import Iterator, Mapping

from ruleroute.model.batch import Query
from ruleroute.model.checks import TableCheck
from ruleroute.model.feeds import FileFeed
from ruleroute.model.replays import ReplayFeed
from ruleroute.model.results import TableResult
from ruleroute.model.rules import Origin
from ruleroute.store.records import rule_records, table_record
from ruleroute_sqlserver.casts import cause_of
from ruleroute_sqlserver.pipeline.closing import Closing, closed_at_once, stored_key
from ruleroute_sqlserver.pipeline.helper_columns import (
    ABSENT,
    CAUSE,
    FILE,
    FIRST_RUN,
    LINE,
    MALFORMED,
    RECORD,
    REJECTED,
    ROW,
    RULE,
    lacks,
    omitted,
)
from ruleroute_sqlserver.pipeline.inputs import identity
from ruleroute_sqlserver.pipeline.rows import shown
from ruleroute_sqlserver.pipeline.scope import Subject
from ruleroute_sqlserver.store.store import SqlServerStore
from ruleroute_sqlserver.text import BY_CODE_POINT, TEXT, literal, quote_all, quote_if_needed
from ruleroute_sqlserver.values import concatenated, row_json


def labelled(subject: Subject, findings: Mapping[str, int], found: str) -> str:
    """The findings with their rows' keys and values. Only the rules that have any are spelled out."""
    check, faulty, flagged = subject.check, "", ""
    if check.feed and check.hides_faults and subject.faults:
        tests = " OR ".join(f"{fault} IS NOT NULL" for fault in subject.faults.values())
        faulty = "x.ruleroute_faulty = 1"
        flagged = f"\nCROSS APPLY (SELECT CASE WHEN {tests} THEN 1 END AS ruleroute_faulty) AS x"
    values = "".join(
        f"\n    WHEN f.{RULE} = {number} THEN {shown(subject, rule.reads.columns, 'r', faulty=faulty)}"
        for number, rule in subject.rules
        if findings.get(rule.rule.name)
    )
    cause, line, file, origin = f"f.{CAUSE}", "CAST(NULL AS bigint)", f"CAST(NULL AS {TEXT})", ""
    if has_several_files(check):
        file = f"o.{FILE}"
    if causes := "".join(_causes(subject, findings)):
        cause = f"CASE{causes}\n    ELSE {cause} END"
    if check.feed:
        cause, line = f"COALESCE({cause}, r.{MALFORMED})", f"o.{LINE}"
        origin = f"\nLEFT JOIN {subject['origin']} AS o ON o.{ROW} = f.{ROW}"
    rowless, returned = f"WHEN f.{ROW} IS NULL THEN N'{{}}'", ""
    if queries := ", ".join(str(check.number(r)) for r in check.table.batch_rules if isinstance(r.rule.batch, Query)):
        returned, cause = (
            f"WHEN f.{RULE} IN ({queries}) THEN f.{CAUSE} ",
            f"CASE WHEN f.{RULE} NOT IN ({queries}) THEN {cause} END",
        )
    key = shown(subject, check.key, "r", faulty=faulty)
    return (
        f"SELECT f.{ROW} AS id, f.{RULE} AS number, CASE {rowless} ELSE {key} END AS row_key,\n"
        f"CASE {returned}{rowless}{values} END AS value,\n{cause} AS cause, {line} AS line, {file} AS [file]\n"
        f"FROM {found} AS f\nLEFT JOIN {subject['rows']} AS r ON r.{ROW} = f.{ROW}{flagged}{origin}"
    )


def _causes(subject: Subject, findings: Mapping[str, int]) -> Iterator[str]:
    """The arms of a CASE that says why a value did not convert, where there is a remedy."""
    for number, routed in subject.rules:
        name = routed.reads.columns[0] if routed.reads.columns else ""
        if routed.rule.origin is Origin.VALUES and findings.get(routed.rule.name) and name in subject.check.mapping:
            given = subject.check.mapping[name]
            value = quote_if_needed(given.column) if given.column else given.sql
            from_file = isinstance(subject.check.feed, FileFeed)
            if cause := cause_of(subject.faults[name], subject.columns[name], value, from_file=from_file):
                yield f"\n    WHEN f.{RULE} = {number} THEN {cause}"


def has_several_files(check: TableCheck) -> bool:
    """Then a line's number alone does not say where a row stood."""
    return isinstance(check.feed, ReplayFeed) or (check.feed is not None and len(check.feed.files) > 1)


def _first_rows_of_files(subject: Subject) -> str:
    name = f"COALESCE({FILE}, N'') {BY_CODE_POINT}"
    rows = f"SELECT {ROW}, {name} AS name, LAG({name}) OVER (ORDER BY {ROW}) AS earlier FROM {subject['origin']}"
    return f"SELECT {ROW}, name FROM ({rows}) AS r WHERE earlier IS NULL OR earlier <> name ORDER BY {ROW}"


def record_results(store: SqlServerStore, run_id: int, subject: Subject, result: TableResult) -> None:
    rules = rule_records(subject.check, result)
    record = table_record(subject.check, result, subject.conventions, subject.inputs)
    if has_several_files(subject.check):
        record["files"] = json.dumps(store.connection.execute(_first_rows_of_files(subject)))
    store.record_results(run_id, record, rules)
    broken = (rule | ({"severity": "W"} if rule["tolerated"] else {}) for rule in rules if rule["findings"])
    fields = ("number", "rule", "fingerprint", "severity", "message")
    listed = ",\n".join(f"({store.syntax.constants(rule[field] for field in fields)})" for rule in broken)
    if listed:
        findings = labelled(subject, {rule.name: rule.findings for rule in result.rules}, subject["found"])
        store.connection.execute(
            f"INSERT INTO {store.schema}.finding\n"
            f"SELECT {run_id}, {literal(result.table)}, d.name, d.fingerprint, d.severity, l.id, l.row_key, l.value,\n"
            "    CASE WHEN l.cause IS NULL THEN d.message ELSE CONCAT(d.message, N': ', l.cause) END, l.line\n"
            f"FROM (\n{findings}\n) AS l\n"
            f"JOIN (VALUES\n{listed}\n) AS d (number, name, fingerprint, severity, message) ON d.number = l.number"
        )


def record_rejects(store: SqlServerStore, run_id: int, subject: Subject, result: TableResult) -> None:
    """A replay moves the rows that are rejected again on to its own run. A held one leaves them where they are."""
    check, execute = subject.check, store.connection.execute
    if isinstance(check.feed, ReplayFeed):
        if result.blocked:
            return
        store.move_replayed(check.feed.run_ids, check.name, run_id)
    if not result.blocked:
        Closing(store, run_id, subject).close()
        if subject.was_empty:
            store.forget_inputs(check.name, run_id)
    if result.rows.rejected:
        execute(_rejects(store, run_id, subject, is_held=result.blocked))


def _rejects(store: SqlServerStore, run_id: int, subject: Subject, *, is_held: bool) -> str:
    check = subject.check
    names = " ".join(f"WHEN {n} THEN {literal(json.dumps(r.rule.name, ensure_ascii=False))}" for n, r in subject.rules)
    rules = f"STRING_AGG(CAST(CASE {RULE} {names} END AS {TEXT}), N', ') WITHIN GROUP (ORDER BY {RULE})"
    values = {
        **{"run_id": str(run_id), "table_name": literal(str(check.name)), "row_id": f"s.{ROW}"},
        "rules": "N'[' + n.rules + N']'",
        "data": row_json(check.source_columns, "s"),
        "masked": literal(json.dumps(check.masked_in_quarantine)),
        "first_run": f"s.{FIRST_RUN}" if isinstance(check.feed, ReplayFeed) else str(run_id),
        "identity": identity(subject),
        "key": "r.stored_key",
        "closed_as": "r.closed_as",
        "closed_by": f"CASE WHEN r.closed_as IS NOT NULL THEN {run_id} END",
    }
    if check.feed:
        values |= {"record": f"s.{RECORD}", "file": f"s.{FILE}", "line": f"s.{LINE}", "malformed": f"s.{MALFORMED}"}
    if omitted(check):
        values["absent"] = _absent_names(check)
    closed_as = closed_at_once(subject, is_held=is_held)
    rejected = (
        f"SELECT r.{ROW}, {stored_key(subject)} AS stored_key, {closed_as} AS closed_as\n"
        f"FROM {subject['rows']} AS r WHERE r.{REJECTED} = 1"
    )
    return (
        f"INSERT INTO {store.schema}.quarantine ({quote_all(values)})\nSELECT {', '.join(values.values())}\n"
        f"FROM {subject.origin} AS s\nJOIN ({rejected}) AS r ON r.{ROW} = s.{ROW}\n"
        f"JOIN (SELECT {ROW}, {rules} AS rules FROM {subject['found']} GROUP BY {ROW}) AS n ON n.{ROW} = s.{ROW}"
    )


def _absent_names(check: TableCheck) -> str:
    """As a JSON array. STUFF takes off the first comma."""
    items = (
        f"CASE WHEN {lacks(check, [name], 's.')} THEN {literal(f', {json.dumps(name, ensure_ascii=False)}')} END"
        for name in omitted(check)
    )
    return f"CASE WHEN s.{ABSENT} LIKE '%1%' THEN N'[' + STUFF({concatenated(items)}, 1, 2, N'') + N']' END"
