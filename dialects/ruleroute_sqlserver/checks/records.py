"""The statements that write one table's findings and rejected rows into the store."""

import json
from collections.abc import Iterator, Mapping, Sequence

from ruleroute.model.batch import Query
from ruleroute.model.feeds import FileFeed
from ruleroute.model.replays import ReplayFeed
from ruleroute.model.results import TableResult
from ruleroute.sql.bonds import stored_bonds
from ruleroute.sql.helper_columns import ABSENT, CAUSE, FILE, FIRST_ROW, FIRST_RUN, LINE, MALFORMED, RECORD, ROW, RULE
from ruleroute.sql.renderer import any_of
from ruleroute_sqlserver.checks.closing import stored_closed_as, stored_key
from ruleroute_sqlserver.checks.helper_columns import REJECTED
from ruleroute_sqlserver.checks.inputs import identity
from ruleroute_sqlserver.checks.renderer import SqlServerRenderer
from ruleroute_sqlserver.checks.table import SqlServerTable
from ruleroute_sqlserver.sql.casts import cause_of
from ruleroute_sqlserver.sql.text import BY_CODE_POINT, TEXT, literal, quote_all, quote_if_needed
from ruleroute_sqlserver.sql.values import as_text, concatenated, json_object, row_json
from ruleroute_sqlserver.store.store import SqlServerStore


def labelled(table: SqlServerTable, findings: Mapping[str, int], found: str) -> str:
    """The findings with their rows' keys and values. Only the rules that have any are spelled out."""
    check = table.check
    joins = [f"LEFT JOIN {table['rows']} AS r ON r.{ROW} = f.{ROW}"]
    has_any_fault = None
    if check.feed and check.hides_faults and table.faults:
        tests = " OR ".join(map(table.has_fault, table.faults))
        joins.append(f"CROSS APPLY (SELECT CASE WHEN {tests} THEN 1 END AS ruleroute_faulty) AS x")
        has_any_fault = "x.ruleroute_faulty = 1"
    rowless = f"WHEN f.{ROW} IS NULL THEN N'{{}}'"
    # A missing row that stays has its key in place of a cause.
    staying = [node.number for node in table.plan.missing or () if node.has_rows]
    of_staying = f"WHEN f.{RULE} IN ({any_of(staying)}) THEN f.{CAUSE} " if staying else ""
    key = f"CASE {of_staying}{rowless} ELSE {_shown(table, check.key, has_any_fault)} END"
    values = rowless
    for number, routed in enumerate(check.rules, 1):
        if findings.get(routed.rule.name):
            values += f"\n    WHEN f.{RULE} = {number} THEN {_shown(table, routed.reads.columns, has_any_fault)}"
    cause = f"f.{CAUSE}"
    if causes := "".join(_causes(table, findings)):
        cause = f"CASE{causes}\n    ELSE {cause} END"
    line = "CAST(NULL AS bigint)"
    if check.feed:
        cause = f"COALESCE({cause}, r.{MALFORMED})"
        line = f"o.{LINE}"
        joins.append(f"LEFT JOIN {table['origin']} AS o ON o.{ROW} = f.{ROW}")
    numbers = [check.number(r) for r in check.table.batch_rules if isinstance(r.rule.batch, Query)] + staying
    if queries := ", ".join(map(str, numbers)):
        values = f"WHEN f.{RULE} IN ({queries}) THEN f.{CAUSE} {values}"
        cause = f"CASE WHEN f.{RULE} NOT IN ({queries}) THEN {cause} END"
    file = f"o.{FILE}" if check.has_several_files else f"CAST(NULL AS {TEXT})"
    return (
        f"SELECT f.{ROW} AS id, f.{RULE} AS number, {key} AS row_key,\n"
        f"CASE {values} END AS value,\n{cause} AS cause, {line} AS line, {file} AS [file]\n"
    ) + "\n".join([f"FROM {found} AS f", *joins])


def _shown(table: SqlServerTable, names: Sequence[str], has_any_fault: str | None) -> str:
    """Columns of the row `r` as JSON."""
    members = []
    for name in names:
        text = as_text(table.column(name, "r"), table.columns[name])
        members.append((name, table.shown(name, text, table.faults.get(name), has_any_fault)))
    return json_object(members)


def _causes(table: SqlServerTable, findings: Mapping[str, int]) -> Iterator[str]:
    """The arms of a CASE that says why a value did not convert, where there is a remedy."""
    check = table.check
    for number, routed in enumerate(check.rules, 1):
        name = check.unconverted_column(routed)
        if name and findings.get(routed.rule.name):
            given = check.mapping[name]
            value = quote_if_needed(given.column) if given.column else given.sql
            from_file = isinstance(check.feed, FileFeed)
            if cause := cause_of(table.faults[name], table.columns[name], value, from_file=from_file):
                yield f"\n    WHEN f.{RULE} = {number} THEN {cause}"


def adding_staying(table: SqlServerTable, numbers: str) -> str:
    texts = {name: as_text(table.column(name), table.columns[name]) for name in table.check.match}
    key = json_object((name, table.shown(name, text, None, None)) for name, text in texts.items())
    rows = f"FROM {table['missing']} WHERE {RULE} IN ({numbers})"
    return f"INSERT INTO {table['found']} ({RULE}, {CAUSE}) SELECT {RULE}, {key} {rows}"


def first_rows_of_files(table: SqlServerTable) -> str:
    name = f"COALESCE({FILE}, N'') {BY_CODE_POINT}"
    rows = f"SELECT {ROW}, {name} AS name, LAG({name}) OVER (ORDER BY {ROW}) AS earlier FROM {table['origin']}"
    return f"SELECT {ROW}, name FROM ({rows}) AS r WHERE earlier IS NULL OR earlier <> name ORDER BY {ROW}"


def storing_findings(store: SqlServerStore, run_id: int, table: SqlServerTable, result: TableResult, rules: str) -> str:
    findings = labelled(table, {rule.name: rule.findings for rule in result.rules}, table["found"])
    return (
        f"INSERT INTO {store.schema}.finding\n"
        f"SELECT {run_id}, {literal(result.table)}, d.name, d.fingerprint, d.severity, l.id, l.row_key, l.value,\n"
        "    CASE WHEN l.cause IS NULL THEN d.message ELSE CONCAT(d.message, N': ', l.cause) END, l.line\n"
        f"FROM (\n{findings}\n) AS l\nJOIN {rules} ON d.number = l.number"
    )


def storing_rejects(store: SqlServerStore, run_id: int, renderer: SqlServerRenderer, *, is_held: bool) -> str:
    table = renderer.table
    check = table.check
    numbered = enumerate(check.rules, 1)
    names = " ".join(f"WHEN {n} THEN {literal(json.dumps(r.rule.name, ensure_ascii=False))}" for n, r in numbered)
    rules = f"STRING_AGG(CAST(CASE {RULE} {names} END AS {TEXT}), N', ') WITHIN GROUP (ORDER BY {RULE})"
    values = {
        "run_id": str(run_id),
        "table_name": literal(str(check.name)),
        "row_id": f"s.{ROW}",
        "rules": "N'[' + n.rules + N']'",
        "data": row_json(check.source_columns, "s"),
        "masked": literal(json.dumps(check.masked_in_quarantine)),
        "first_run": f"s.{FIRST_RUN}" if isinstance(check.feed, ReplayFeed) else str(run_id),
        "identity": identity(table),
        "key": "r.stored_key",
        "closed_as": "r.closed_as",
        "closed_by": f"CASE WHEN r.closed_as IS NOT NULL THEN {run_id} END",
    }
    if check.feed:
        values |= {"record": f"s.{RECORD}", "file": f"s.{FILE}", "line": f"s.{LINE}", "malformed": f"s.{MALFORMED}"}
    if isinstance(check.feed, ReplayFeed):
        values["first_row"] = f"s.{FIRST_ROW}"
    joins = ""
    if bonds := stored_bonds(table):
        values["bonds"] = "b.bonds"
        joins = f"\nLEFT JOIN ({bonds}) AS b ON b.{ROW} = s.{ROW}"
    if table.omitted:
        values["absent"] = _absent_names(table)
    closed_as = stored_closed_as(renderer, is_held=is_held)
    rejected = (
        f"SELECT r.{ROW}, {stored_key(table)} AS stored_key, {closed_as} AS closed_as\n"
        f"FROM {table['rows']} AS r WHERE r.{REJECTED} = 1"
    )
    return (
        f"INSERT INTO {store.schema}.quarantine ({quote_all(values)})\nSELECT {', '.join(values.values())}\n"
        f"FROM {table.origin} AS s\nJOIN ({rejected}) AS r ON r.{ROW} = s.{ROW}\n"
        f"JOIN (SELECT {ROW}, {rules} AS rules FROM {table['found']} GROUP BY {ROW}) AS n ON n.{ROW} = s.{ROW}{joins}"
    )


def _absent_names(table: SqlServerTable) -> str:
    """As a JSON array. STUFF takes off the first comma."""
    items = (
        f"CASE WHEN {table.lacks([name], 's')} THEN {literal(f', {json.dumps(name, ensure_ascii=False)}')} END"
        for name in table.omitted
    )
    return f"CASE WHEN s.{ABSENT} LIKE '%1%' THEN N'[' + STUFF({concatenated(items)}, 1, 2, N'') + N']' END"
