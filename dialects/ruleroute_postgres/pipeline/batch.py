"""An evaluated run: what it found, and the writes that follow from the verdict."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import psycopg

from ruleroute.diagnostics import RunError
from ruleroute.dialect import Tally
from ruleroute.model.names import TableName
from ruleroute.model.results import Example, TableResult
from ruleroute_postgres.errors import doing
from ruleroute_postgres.pipeline import records, writes
from ruleroute_postgres.pipeline.findings import STALE_COUNTERS
from ruleroute_postgres.pipeline.helper_columns import CAUSE, LINE, ROW, RULE
from ruleroute_postgres.pipeline.relations import Count
from ruleroute_postgres.pipeline.scope import Scope, Subject
from ruleroute_postgres.pipeline.store import Store

EXAMPLES = 3


class PostgresBatch:
    def __init__(
        self,
        connection: psycopg.Connection[Any],
        scope: Scope,
        store: Store,
        run_id: int | None,
        counts: Iterable[tuple[int, int, int]],
    ) -> None:
        self.connection, self.scope, self.store, self.run_id = connection, scope, store, run_id
        self.counts: dict[int, dict[int, int]] = defaultdict(lambda: defaultdict(int))
        for table, kind, count in counts:
            self.counts[table][kind] = count

    def tally(self, table: TableName) -> Tally:
        subject = self.scope.subjects[table]
        counts = self.counts[subject.number]
        if counts[Count.UNSETTLED]:
            raise RunError(
                f"cannot tell which rows of {table} fall with their rejected parents.\n"
                "  Give the referenced columns an E `unique` rule, and the references no `tolerate`."
            )
        totals = {kind.name.lower(): counts[kind] for kind in Count if kind is not Count.UNSETTLED}
        return Tally({rule.rule.name: counts[number] for number, rule in subject.rules}, **totals)

    def examples(self, table: TableName) -> Mapping[str, tuple[Example, ...]]:
        subject = self.scope.subjects[table]
        examples: dict[str, tuple[Example, ...]] = defaultdict(tuple)
        if not (
            self.scope.labelled
            and self.scope.temporary
            and any(n > 0 and c for n, c in self.counts[subject.number].items())
        ):
            return examples
        ranked = f"SELECT *, row_number() OVER (PARTITION BY {RULE} ORDER BY {ROW}) AS rank FROM {subject['found']}"
        lines = LINE if subject.check.feed else "NULL"
        query = f"SELECT {RULE}, ruleroute_key, ruleroute_value, {lines} FROM ({ranked}) AS r"
        query += f" LEFT JOIN {subject['origin']} USING ({ROW})" * bool(subject.check.feed)
        with doing("read the findings"):
            for number, key, value, line in self.connection.execute(
                f"{query} WHERE {RULE} <> {STALE_COUNTERS} AND rank <= {EXAMPLES} ORDER BY rank"
            ):
                rule = subject.check.rules[number - 1]
                shown = _ordered(key, subject.check.key), _ordered(value, rule.reads.columns)
                examples[rule.rule.name] += (
                    Example(row_key=shown[0], value=shown[1], line=line, cause=value.get(CAUSE)),
                )
        return examples

    def write_passing(self) -> Mapping[TableName, tuple[int, int]]:
        counts: dict[TableName, tuple[int, int]] = {}
        for group in self.scope.groups:
            with doing(f"load {', '.join(str(subject.check.name) for subject in group)}, so nothing was loaded"):
                if len(group) == 1 and not group[0].check.table.spec.upsert:
                    written: Sequence[int] = (self.connection.execute(writes.insert(group[0])).rowcount, 0)
                else:
                    written = self.connection.execute(writes.together(group)).fetchall()[0]
            counts |= {subject.check.name: (written[2 * n], written[2 * n + 1]) for n, subject in enumerate(group)}
        with doing("load the rows, so nothing was loaded"):
            self.connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
        return counts

    def record(self, results: Sequence[TableResult], *, quarantine: bool) -> str | None:
        if self.run_id is None:
            return None
        readers: dict[TableName, list[Subject]] = defaultdict(list)
        held = any(result.blocked for result in results)
        with doing("store the findings"):
            for subject, result in zip(self.scope.subjects.values(), results, strict=True):
                records.record_results(self.store, self.run_id, subject, result)
                if quarantine:
                    records.record_rejects(self.store, self.run_id, subject, self.scope, result)
                if subject.check.counters:
                    readers[subject.check.table.source].append(subject)
            self.store.finish_run(self.run_id, "held" if held else "done")
        # Last, because an update gives a row a new address.
        for source, subjects in readers.items():
            with doing(f"write the counters of {source}", "They must be integer columns that can be updated."):
                self.connection.execute(writes.update_counters(subjects))
        return self.store.findings_query(self.run_id)


def _ordered(values: Mapping[str, str | None], columns: Sequence[str]) -> dict[str, str | None]:
    """jsonb keeps no order of keys."""
    return {column: values[column] for column in columns if column in values}
