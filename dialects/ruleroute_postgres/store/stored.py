"""Reads back what earlier runs have stored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ruleroute.model.conventions import Conventions
from ruleroute.model.history import LoggedRun, Quarantine, Span, StoredTable
from ruleroute.model.replays import StoredSource
from ruleroute.model.results import Finding, RejectedRow, Selection
from ruleroute.model.schema import Column
from ruleroute.store.format import RULE_COLUMNS, RUN_COLUMNS, TABLE_COLUMNS, finished_run, no_runs, stored_tables
from ruleroute_postgres.language.statements import timestamp
from ruleroute_postgres.store.store import OPEN, Store
from ruleroute_postgres.text import literal

_FETCH = 2000


@dataclass(frozen=True)
class StoredRuns:
    store: Store

    def require_run(self, run_id: int | None) -> int:
        """The run, or else the latest that has judged any rows."""
        if not self.store.exists():
            raise no_runs(self.store.name)
        (latest,) = self.store.write("SELECT max(run_id) FROM {}.run WHERE status IN ('done', 'held')").fetchone()
        found = self.store.write(
            "SELECT status FROM {}.run WHERE run_id = %s::numeric", latest if run_id is None else run_id
        ).fetchone()
        return finished_run(run_id, latest, found and found[0])

    def results(self, run_id: int) -> list[StoredTable]:
        return self.history(Span(run_id=run_id))

    def _columns_of(self, run_id: int | None) -> dict[str, list[Column] | None]:
        """With the columns that their source had; None where the rows have the target's own."""
        results = self.store.write("SELECT table_name, source_columns FROM {}.table_result WHERE run_id = %s", run_id)
        tables = {name: columns and [Column(*column) for column in columns] for name, columns in results}
        moved = self.store.write("SELECT DISTINCT table_name FROM {}.quarantine WHERE run_id = %s", run_id)
        return {name: None for (name,) in moved} | tables

    def rejected_tables(self, run_id: int) -> set[str]:
        return {
            name
            for (name,) in self.store.write("SELECT DISTINCT table_name FROM {}.quarantine WHERE run_id = %s", run_id)
        }

    def sources(self, run_ids: Sequence[int], table: str) -> list[StoredSource]:
        store, own = self.store, f"table_name = {literal(table)}"
        rows = f"""SELECT run_id, bool_or(replayed_by IS NULL) AS awaits,
                array_agg(DISTINCT omitted) FILTER (WHERE omitted IS NOT NULL AND replayed_by IS NULL) AS omitted
            FROM {store.readable("quarantine")} AS q LEFT JOIN unnest(absent) AS omitted ON true
            WHERE {own} AND run_id IN ({store.replay_chain(run_ids, table)}) GROUP BY run_id"""
        query = f"""SELECT r.run_id, source_columns, conventions::text, omitted, awaits FROM ({rows}) AS r
            LEFT JOIN {store.readable("table_result")} AS t ON t.run_id = r.run_id AND {own} ORDER BY 1"""
        return [
            StoredSource(
                run_id,
                columns and [Column(*column) for column in columns],
                conventions and Conventions.from_json(conventions),
                frozenset(omitted or ()),
                awaits,
            )
            for run_id, columns, conventions, omitted, awaits in store.connection.execute(query).fetchall()
        ]

    def holds(self, run_id: int) -> list[tuple[int, str]]:
        query = "SELECT held, blocked_because FROM {}.table_result WHERE run_id = %s AND blocked"
        return list(self.store.write(query, run_id))

    def unnoted_load(self, run_ids: Sequence[int], table: str) -> int | None:
        keyless = f"""SELECT min(run_id) FROM {self.store.readable("quarantine")} AS q
            WHERE {self.store.awaiting_replay(run_ids, table)} AND key IS NULL AND identity IS NOT NULL
              AND EXISTS (SELECT FROM unnest(rules) AS rule WHERE right(rule, 5) = '_type')"""
        query = f"""SELECT max(run_id) FROM {self.store.readable("table_result")} AS t
            JOIN {self.store.schema}.run_log USING (run_id)
            WHERE table_name = {literal(table)} AND NOT partial AND inserted + updated + unchanged > 0
              AND (conventions IS NULL OR run_id > ({keyless}))"""
        run_id: int | None = self.store.connection.execute(query).fetchall()[0][0]
        return run_id

    def masked_columns(self, table: str) -> set[str]:
        listed = self.store.write("SELECT DISTINCT masked FROM {}.quarantine WHERE table_name = %s", table)
        return {name for (names,) in listed for name in names}

    def _streamed(self, query: str) -> Iterator[Any]:
        with self.store.connection.cursor("ruleroute_rows") as cursor:
            cursor.itersize = _FETCH
            yield from cursor.execute(query)

    def rejecting_rules(self, run_id: int) -> set[str]:
        query = "SELECT DISTINCT unnest(rules) FROM {}.quarantine WHERE run_id = %s"
        return {name for (name,) in self.store.write(query, run_id)}

    def is_from_files(self, run_id: int, table: str) -> bool:
        rows = f"{self.store.schema}.finding AS f WHERE {_chosen(Selection(run_id, [table]), 'f')}"
        query = f"SELECT 1 FROM {rows} AND row_id IS NOT NULL AND line IS NULL LIMIT 1"
        return not self.store.connection.execute(query).fetchall()

    def rows_breaking(self, run_id: int, table: str, rule: str) -> set[int]:
        chosen = _chosen(Selection(run_id, [table], [rule]), "f")
        query = f"SELECT row_id FROM {self.store.schema}.finding AS f WHERE {chosen}"
        return {row_id for (row_id,) in self.store.connection.execute(query)}

    def count(self, selection: Selection, *, rows: bool) -> int:
        query = (
            self._rejects(selection, "count(*)")
            if rows
            else f"SELECT count(*) FROM {self.store.schema}.finding AS f WHERE {_chosen(selection, 'f')}"
        )
        return int(self.store.connection.execute(query).fetchall()[0][0])

    def findings(self, selection: Selection) -> Iterator[Finding]:
        return self._findings(f"{self.store.schema}.finding AS f WHERE {_chosen(selection, 'f')}")

    def sample(self, run_id: int, per_rule: int) -> Iterator[Finding]:
        own = f"{self.store.schema}.finding WHERE run_id = {run_id}"
        # Only narrow rows are sorted.
        ranked = f"""SELECT ctid, table_name, row_id, row_number() OVER (rule_rows ORDER BY row_id) - 1 AS rank,
            (count(*) OVER rule_rows + {per_rule - 1}) / {per_rule} AS stride
            FROM {own} WINDOW rule_rows AS (PARTITION BY table_name, rule)"""
        return self._findings(f"""(WITH picked AS MATERIALIZED (SELECT * FROM ({ranked}) AS r WHERE rank % stride = 0)
            SELECT * FROM {own} AND (table_name, row_id) IN (SELECT table_name, row_id FROM picked)
            UNION ALL SELECT * FROM {self.store.schema}.finding
            WHERE ctid = ANY (ARRAY(SELECT ctid FROM picked WHERE row_id IS NULL))) AS f""")

    def exists(self) -> bool:
        return self.store.exists()

    def history(self, span: Span) -> list[StoredTable]:
        tests, schema = ["r.status IN ('done', 'held')"], self.store.schema
        tests += [f"table_name IN ({', '.join(map(literal, span.tables))})"] * bool(span.tables)
        tests += [f"run_id = {span.run_id}"] if span.run_id else []
        tests += [f"as_of >= {timestamp(span.since)}"] if span.since else []
        tests += [
            f"(as_of, run_id) <= (SELECT as_of, run_id FROM {schema}.run_log WHERE run_id = {span.up_to_run})"
        ] * bool(span.up_to_run)
        ranked = f"""SELECT *, row_number() OVER (PARTITION BY table_name ORDER BY as_of DESC, run_id DESC) AS age
            FROM {schema}.run_log AS r JOIN {self.store.readable("table_result")} AS t USING (run_id)
            WHERE {" AND ".join(tests)}"""
        chosen, execute = (
            f"({ranked}) AS t" + f" WHERE age <= {span.last}" * bool(span.last),
            self.store.connection.execute,
        )
        tables = execute(f"SELECT {', '.join((*RUN_COLUMNS, *TABLE_COLUMNS))} FROM {chosen}").fetchall()
        rules = execute(
            f"SELECT {', '.join(RULE_COLUMNS)} FROM {schema}.rule_result\n"
            f"WHERE (run_id, table_name) IN (SELECT run_id, table_name FROM {chosen}) ORDER BY position"
        )
        return stored_tables(tables, rules)

    def runs(self) -> list[LoggedRun]:
        return [LoggedRun(*row) for row in self.store.write("SELECT run_id, started_at, status FROM {}.run")]

    def quarantined(self) -> list[Quarantine]:
        rows = self.store.readable("quarantine")
        query = f"SELECT run_id, table_name, {OPEN}, count(*) FROM {rows} AS q GROUP BY 1, 2, 3"
        return [Quarantine(*row) for row in self.store.connection.execute(query)]

    def _findings(self, rows: str) -> Iterator[Finding]:
        file = "file" if self.store.is_extended() else "NULL"
        query = f"""SELECT table_name, rule, severity, row_id, line, row_key, value, message, {file} FROM {rows}
            ORDER BY table_name, row_id, array_position('{{E,W,I}}', severity), rule"""
        for table, rule, severity, row_id, line, key, value, message, file in self._streamed(query):
            yield Finding(
                table=table,
                rule=rule,
                severity=severity,
                row_id=row_id,
                line=line,
                row_key=key,
                value=value,
                message=message,
                file=file,
            )

    def _rejects(self, selection: Selection, outputs: str) -> str:
        tests = [_chosen(Selection(selection.run_id, selection.tables), "q")]
        tests += [f"q.rules && ARRAY[{', '.join(map(literal, selection.rules))}]"] if selection.rules else []
        if selection.severities:  # what apply has moved broke E rules, and has no findings
            tests.append(f"coalesce(f.severities, '{{E}}') && ARRAY[{', '.join(map(literal, selection.severities))}]")
        messages = f"""SELECT table_name, row_id, array_agg(message ORDER BY rule) AS messages,
            array_agg(severity) AS severities
        FROM {self.store.schema}.finding
            WHERE run_id = {selection.run_id} GROUP BY 1, 2"""
        joined = f"{self.store.readable('quarantine')} AS q LEFT JOIN ({messages}) AS f USING (table_name, row_id)"
        return f"SELECT {outputs} FROM {joined} WHERE {' AND '.join(tests)}"

    def rejected_rows(self, selection: Selection) -> Iterator[RejectedRow]:
        order = {
            table: [column.name for column in columns or ()]
            for table, columns in self._columns_of(selection.run_id).items()
        }
        query = self._rejects(
            selection, "table_name, row_id, rules, messages, data, file, line, record, replayed_by, masked, absent"
        )
        for table, row_id, rules, messages, data, file, line, record, replayed_by, masked, absent in self._streamed(
            f"{query} ORDER BY 1, 2"
        ):
            yield RejectedRow(
                table=table,
                row_id=row_id,
                rules=tuple(rules),
                messages=tuple(messages or ()),
                data={name: data[name] for name in order[table] or data},
                file=file,
                line=line,
                record=record,
                replayed_by=replayed_by,
                masked=tuple(masked),
                absent=tuple(absent or ()),
            )


def _chosen(selection: Selection, alias: str) -> str:
    tests = [f"{alias}.run_id = {selection.run_id}"]
    for column, values in (
        ("table_name", selection.tables),
        ("rule", selection.rules),
        ("severity", selection.severities),
    ):
        tests += [f"{alias}.{column} IN ({', '.join(map(literal, values))})"] if values else []
    return " AND ".join(tests)
