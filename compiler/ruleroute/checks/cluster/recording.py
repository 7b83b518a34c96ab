"""Stores a cluster's run in another engine: all of its counts, and a sample of its findings."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ruleroute.engine import registry
from ruleroute.engine.capabilities import StoresRuns
from ruleroute.engine.cluster import ClusterBatch, Sampled
from ruleroute.engine.session import StoredBatch
from ruleroute.model.checks import CheckSet, TableCheck
from ruleroute.model.mode import Mode
from ruleroute.model.names import TableName
from ruleroute.model.results import Example, TableResult
from ruleroute.model.routes import RoutedRule
from ruleroute.model.tally import Tally
from ruleroute.store.records import rule_records, table_record
from ruleroute.store.store import Store
from ruleroute.support.progress import report


@dataclass
class StoredElsewhere(StoredBatch):
    batch: ClusterBatch
    checks: CheckSet
    mode: Mode
    # Of the database that has the store. It is connected to only now, since a run may take hours.
    url: str

    def tally(self, table: TableName) -> Tally:
        return self.batch.tally(table)

    def run_query(self, table: TableName, rule: RoutedRule, /) -> int:
        return self.batch.run_query(table, rule)

    def add_finding(self, table: TableName, rule: RoutedRule, cause: str, /) -> None:
        self.batch.add_finding(table, rule, cause)

    def examples(self, table: TableName, /) -> Mapping[str, tuple[Example, ...]]:
        return self.batch.examples(table)

    def record(self, results: Sequence[TableResult]) -> str:
        samples = [self.batch.sample(check.name) for check in self.checks.tables]
        report("Storing the results")
        with (
            registry.for_url(self.url).connect(self.url) as session,
            StoresRuns.of(session).changing(self.mode.store, "store the results") as store,
            store.running(self.mode) as self.run_id,
            store.transaction(),
        ):
            store.note_tables(check.target for check in self.checks.tables)
            for check, result, sample in zip(self.checks.tables, results, samples, strict=True):
                rules = rule_records(check, result)
                store.record_results(self.run_id, table_record(check, result, check.conventions, ()), rules)
                store.insert("finding", list(_findings(store, self.run_id, check, rules, sample)))
            store.finish_run(self.run_id, "held" if any(result.blocked for result in results) else "done")
            return store.query("finding", self.run_id)


def _findings(
    store: Store, run_id: int, check: TableCheck, rules: Sequence[Mapping[str, object]], sample: Sequence[Sampled]
) -> Iterator[dict[str, object]]:
    by_number = {rule["number"]: rule for rule in rules}
    rows = {row: at for at, row in enumerate(sorted({row for _, row, _ in sample if row is not None}), 1)}
    has_file = store.is_extended() and "file" in store.syntax.added_columns["finding"]
    for number, row, example in sample:
        rule = by_number[number]
        yield {
            "run_id": run_id,
            "table_name": str(check.name),
            "rule": rule["rule"],
            "fingerprint": rule["fingerprint"],
            "severity": "W" if rule["tolerated"] else rule["severity"],
            "row_id": None if row is None else rows[row],
            "row_key": _json(example.row_key),
            "value": _json(example.value),
            "message": ": ".join(filter(None, [str(rule["message"]), example.cause])),
            "line": example.line,
            **({"file": example.file} if has_file else {}),
        }


def _json(values: Mapping[str, str | None]) -> str:
    """A frame's text may hold NUL, which no server stores."""
    return json.dumps({name: text and text.replace("\0", "\ufffd") for name, text in values.items()})
