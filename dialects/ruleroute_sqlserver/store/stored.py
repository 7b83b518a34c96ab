"""Reads back what earlier runs have stored."""

import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from ruleroute.model.conventions import Conventions
from ruleroute.model.history import LoggedRun, Quarantine, Span, StoredTable
from ruleroute.model.replays import StoredSource
from ruleroute.model.results import Finding, RejectedRow, Selection
from ruleroute.model.schema import Column
from ruleroute.store.format import RULE_COLUMNS, RUN_COLUMNS, TABLE_COLUMNS, finished_run, no_runs, stored_tables
from ruleroute_sqlserver.store.store import OPEN, Store
from ruleroute_sqlserver.text import BY_CODE_POINT, literal, quote, quote_all, where
from ruleroute_sqlserver.values import moment_sql, moment_text, read_moment

_OF_ROW = "f.table_name = q.table_name AND f.row_id = q.row_id"


@dataclass(frozen=True)
class StoredRuns:
    store: Store

    def _rows(self, outputs: str, table: str, run_id: int | None) -> list[tuple[str, ...]]:
        return self.store.connection.execute(
            f"SELECT {outputs} FROM {self.store.schema}.{table} WHERE run_id = {run_id}"
        )

    def require_run(self, run_id: int | None) -> int:
        if not self.store.exists():
            raise no_runs(self.store.name)
        runs = f"{self.store.schema}.run_log"
        latest = self.store.connection.scalar(f"SELECT MAX(run_id) FROM {runs} WHERE status IN ('done', 'held')")
        found = self._rows("status", "run", min(run_id or latest or 0, 2**63 - 1))
        return finished_run(run_id, latest, found[0][0] if found else None)

    def results(self, run_id: int) -> list[StoredTable]:
        return self.history(Span(run_id=run_id))

    def rejected_tables(self, run_id: int | None) -> set[str]:
        return {name for (name,) in self._rows("DISTINCT table_name", "quarantine", run_id)}

    def sources(self, run_ids: Sequence[int], table: str) -> list[StoredSource]:
        store, omitted, awaiting = self.store, defaultdict[int, set[str]](set), set[int]()
        for run_id, replayed_by, absent in store.connection.execute(
            f"SELECT DISTINCT run_id, replayed_by, absent {BY_CODE_POINT} FROM {store.readable('quarantine')} AS q\n"
            f"WHERE {store.replay_chain(run_ids, table)}"
        ):
            omitted[run_id].update(json.loads(absent) if absent and replayed_by is None else ())
            if replayed_by is None:
                awaiting.add(run_id)
        results = store.connection.execute(
            f"SELECT run_id, source_columns, conventions FROM {store.readable('table_result')} AS t\n"
            f"WHERE table_name = {literal(table)} AND run_id IN ({', '.join(map(str, omitted)) or 'NULL'})"
        )
        columns = {run_id: _columns(listed) for run_id, listed, _ in results}
        conventions = {run_id: Conventions.from_json(text) for run_id, _, text in results if text}
        return [
            StoredSource(run_id, columns.get(run_id), conventions.get(run_id), frozenset(names), run_id in awaiting)
            for run_id, names in sorted(omitted.items())
        ]

    def holds(self, run_id: int) -> list[tuple[int, str]]:
        query = f"SELECT held, blocked_because FROM {self.store.schema}.table_result WHERE run_id = {run_id}"
        return self.store.connection.execute(f"{query} AND blocked = 1")

    def unnoted_load(self, run_ids: Sequence[int], table: str) -> int | None:
        store = self.store
        keyless = (
            f"SELECT MIN(run_id) FROM {store.readable('quarantine')} AS q\n"
            f"WHERE {store.awaiting_replay(run_ids, table)}\n"
            """    AND [key] IS NULL AND [identity] IS NOT NULL AND CHARINDEX(N'_type"', rules) > 0"""
        )
        run_id: int | None = store.connection.scalar(
            f"SELECT MAX(t.run_id) FROM {store.readable('table_result')} AS t\n"
            f"JOIN {store.schema}.run_log AS r ON r.run_id = t.run_id\n"
            f"WHERE table_name = {literal(table)} AND [partial] = 0 AND inserted + updated + unchanged > 0\n"
            f"  AND (conventions IS NULL OR t.run_id > ({keyless}))"
        )
        return run_id

    def masked_columns(self, table: str) -> set[str]:
        query = f"SELECT DISTINCT masked FROM {self.store.schema}.quarantine WHERE table_name = {literal(table)}"
        return {name for (names,) in self.store.connection.execute(query) for name in json.loads(names)}

    def rejecting_rules(self, run_id: int) -> set[str]:
        return {name for (rules,) in self._rows("DISTINCT rules", "quarantine", run_id) for name in json.loads(rules)}

    def is_from_files(self, run_id: int, table: str) -> bool:
        rows = f"{self.store.schema}.finding AS f WHERE {_chosen(Selection(run_id, [table]), 'f')}"
        return not self.store.connection.execute(
            f"SELECT TOP (1) 1 FROM {rows} AND row_id IS NOT NULL AND line IS NULL"
        )

    def rows_breaking(self, run_id: int, table: str, rule: str) -> set[int]:
        chosen = _chosen(Selection(run_id, [table], [rule]), "f")
        query = f"SELECT row_id FROM {self.store.schema}.finding AS f WHERE {chosen}"
        return {row_id for (row_id,) in self.store.connection.execute(query)}

    def count(self, selection: Selection, *, rows: bool) -> int:
        chosen = (
            f"quarantine AS q WHERE {self._rejects(selection)}"
            if rows
            else f"finding AS f WHERE {_chosen(selection, 'f')}"
        )
        return int(self.store.connection.scalar(f"SELECT COUNT_BIG(*) FROM {self.store.schema}.{chosen}"))

    def findings(self, selection: Selection) -> Iterator[Finding]:
        return self._findings(selection.run_id, f"{self.store.schema}.finding AS f\nWHERE {_chosen(selection, 'f')}")

    def sample(self, run_id: int, per_rule: int) -> Iterator[Finding]:
        def spaced(test: str) -> str:
            window = "PARTITION BY table_name, [rule]"
            ranked = (
                f"SELECT *, ROW_NUMBER() OVER ({window} ORDER BY row_id) - 1 AS place, "
                f"(COUNT_BIG(*) OVER ({window}) + {per_rule - 1}) / {per_rule} AS stride "
                f"FROM {self.store.schema}.finding WHERE run_id = {run_id} AND row_id {test}"
            )
            return f"({ranked}) AS q WHERE place % stride = 0"

        picked = f"(SELECT DISTINCT table_name AS picked_table, row_id AS picked_row FROM {spaced('IS NOT NULL')}) AS p"
        joined = f"JOIN {picked} ON picked_table = table_name AND picked_row = row_id WHERE run_id = {run_id}"
        yield from self._findings(run_id, f"{self.store.schema}.finding {joined}")
        yield from self._findings(run_id, spaced("IS NULL"))

    def exists(self) -> bool:
        return self.store.exists()

    def history(self, span: Span) -> list[StoredTable]:
        tests, schema = ["r.status IN ('done', 'held')"], self.store.schema
        tests += [f"table_name IN ({', '.join(map(literal, span.tables))})"] * bool(span.tables)
        tests += [f"as_of >= {moment_sql(span.since, 'datetimeoffset')}"] if span.since else []
        tests += [f"r.run_id = {span.run_id}"] if span.run_id else []
        if span.up_to_run:
            then = f"(SELECT as_of FROM {schema}.run_log WHERE run_id = {span.up_to_run})"
            tests.append(f"(as_of < {then} OR as_of = {then} AND r.run_id <= {span.up_to_run})")
        ranked = (
            f"SELECT t.*, {quote_all(RUN_COLUMNS, 'r.')}, "
            "ROW_NUMBER() OVER (PARTITION BY table_name ORDER BY as_of DESC, r.run_id DESC) AS age\n"
            f"FROM {schema}.run_log AS r\n"
            f"JOIN {self.store.readable('table_result')} AS t ON t.run_id = r.run_id{where(tests)}"
        )
        recent, execute = f"\nWHERE age <= {span.last}" * bool(span.last), self.store.connection.execute
        outputs = (moment_text(name) if name == "as_of" else quote(name) for name in (*RUN_COLUMNS, *TABLE_COLUMNS))
        tables = execute(f"SELECT {', '.join(outputs)} FROM ({ranked}) AS t{recent}")
        rules = execute(
            f"SELECT {quote_all(RULE_COLUMNS, 'x.')} FROM {schema}.rule_result AS x\n"
            f"JOIN ({ranked}) AS t ON t.run_id = x.run_id AND t.table_name = x.table_name{recent}\nORDER BY x.position"
        )
        at = RUN_COLUMNS.index("as_of")
        return stored_tables(([*row[:at], read_moment(row[at]), *row[at + 1 :]] for row in tables), rules)

    def runs(self) -> list[LoggedRun]:
        query = f"SELECT run_id, {moment_text('started_at')}, status FROM {self.store.schema}.run"
        return [
            LoggedRun(run_id, read_moment(at), status) for run_id, at, status in self.store.connection.execute(query)
        ]

    def quarantined(self) -> list[Quarantine]:
        is_open = f"CASE WHEN {OPEN} THEN 1 ELSE 0 END"
        rows = f"SELECT run_id, table_name, {is_open} AS is_open FROM {self.store.readable('quarantine')} AS q"
        query = (
            f"SELECT run_id, table_name, is_open, COUNT_BIG(*) FROM ({rows}) AS r GROUP BY run_id, table_name, is_open"
        )
        return [Quarantine(run, table, bool(flag), n) for run, table, flag, n in self.store.connection.execute(query)]

    def _findings(self, run_id: int | None, rows: str) -> Iterator[Finding]:
        noted = f"SELECT table_name, files FROM {self.store.readable('table_result')} AS t WHERE run_id = {run_id}"
        files = {table: json.loads(listed) for table, listed in self.store.connection.execute(noted) if listed}
        query = (
            f"SELECT table_name, [rule], severity, row_id, line, row_key, value, message FROM {rows}\n"
            "ORDER BY table_name, row_id, CHARINDEX(severity, 'EWI'), [rule]"
        )
        for table, rule, severity, row_id, line, key, value, message in self.store.connection.stream(query):
            yield Finding(
                table=table,
                rule=rule,
                severity=severity,
                row_id=row_id,
                line=line,
                row_key=json.loads(key),
                value=json.loads(value),
                message=message,
                file=_file_of(row_id, files.get(table, ())),
            )

    def _rejects(self, selection: Selection) -> str:
        tests = [_chosen(Selection(selection.run_id, selection.tables), "q")]
        if selection.rules:
            self.store.connection.require_openjson("choosing rejected rows by rule")
            tests.append(
                "EXISTS (SELECT 1 FROM OPENJSON(q.rules) AS j "
                f"WHERE j.value {BY_CODE_POINT} IN ({', '.join(map(literal, selection.rules))}))"
            )
        if selection.severities and "E" not in selection.severities:  # which every rejected row has
            chosen = _chosen(Selection(selection.run_id, severities=selection.severities), "f")
            tests.append(f"EXISTS (SELECT 1 FROM {self.store.schema}.finding AS f WHERE {chosen} AND {_OF_ROW})")
        return " AND ".join(tests)

    def rejected_rows(self, selection: Selection) -> Iterator[RejectedRow]:
        query = (
            "SELECT q.table_name, q.row_id, q.rules, q.data, q.[file], q.line, q.record, q.replayed_by, f.message,\n"
            "    q.masked, q.absent\n"
            f"FROM {self.store.readable('quarantine')} AS q\n"
            f"LEFT JOIN {self.store.schema}.finding AS f ON f.run_id = q.run_id AND {_OF_ROW}\n"
            f"WHERE {self._rejects(selection)} ORDER BY q.table_name, q.row_id, f.[rule]"
        )
        for _, group in groupby(self.store.connection.stream(query), key=lambda row: (row[0], row[1])):
            rows = list(group)
            table, row_id, rules, data, file, line, record, replayed_by, _, masked, absent = rows[0]
            yield RejectedRow(
                table=table,
                row_id=row_id,
                rules=tuple(json.loads(rules)),
                messages=tuple(row[8] for row in rows if row[8] is not None),
                data=json.loads(data),
                file=file,
                line=line,
                record=record,
                replayed_by=replayed_by,
                masked=tuple(json.loads(masked)),
                absent=tuple(json.loads(absent or "[]")),
            )


def _columns(listed: str | None) -> list[Column] | None:
    return [Column(*column) for column in json.loads(listed)] if listed else None


def _file_of(row_id: int | None, first_rows: Sequence[tuple[int, str]]) -> str | None:
    before = bisect_right(first_rows, row_id or 0, key=lambda first: first[0])
    if not before:
        return None
    return first_rows[before - 1][1] or None


def _chosen(selection: Selection, alias: str) -> str:
    tests = [f"{alias}.run_id = {selection.run_id}"]
    for column, values in (
        ("table_name", selection.tables),
        ("[rule]", selection.rules),
        ("severity", selection.severities),
    ):
        tests += [f"{alias}.{column} IN ({', '.join(map(literal, values))})"] if values else []
    return " AND ".join(tests)
