"""An evaluated run: what it found, and its frames."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import reduce

from pyspark.sql import DataFrame

from ruleroute.diagnostics import RunError
from ruleroute.engine.cluster import ClusterBatch, Sampled
from ruleroute.model.halves import Half
from ruleroute.model.names import TableName
from ruleroute.model.results import Example, TableResult
from ruleroute.model.routes import RoutedRule
from ruleroute.model.tally import Tally
from ruleroute.sql.batch import EXAMPLES
from ruleroute.sql.graph.counts import counts_query, tallies
from ruleroute.sql.graph.relations import Relation, view
from ruleroute.sql.helper_columns import CAUSE, FILE, KEY, LINE, ROW, RULE, VALUE
from ruleroute.store.records import rule_records
from ruleroute_spark.checks import halves
from ruleroute_spark.checks.evaluation import blaming
from ruleroute_spark.checks.labels import labelled, labels
from ruleroute_spark.checks.query_rules import run_query
from ruleroute_spark.checks.renderer import SparkGraph
from ruleroute_spark.checks.table import SparkTable
from ruleroute_spark.errors import doing
from ruleroute_spark.relations import read_parquet
from ruleroute_spark.sql.text import literal, quote, select_list

# So many rows of each rule are stored.
SAMPLED_ROWS = 100


def _union(frames: Sequence[DataFrame]) -> DataFrame:
    return reduce(lambda one, other: one.union(other), frames)


class SparkBatch(ClusterBatch):
    def __init__(self, graph: SparkGraph, *, is_stored: bool) -> None:
        self.graph = graph
        self.made = graph.made
        self.is_stored = is_stored
        self._parts: dict[TableName, list[DataFrame]] = {}
        self._samples: dict[TableName, list[Sampled]] = {}
        with doing("count the findings"), blaming([graph.renderer(table) for table in graph.tables.values()]):
            self.tallies = tallies(graph, self.made.rows(counts_query(graph, loading=False)))

    def tally(self, table: TableName) -> Tally:
        return self.tallies[table]

    def _labelled(self, name: TableName) -> list[DataFrame]:
        """The table's findings, in parts. It has the relation `flagged` then, with all rows that have any."""
        if name not in self._parts:
            table = self.graph.tables[name]
            renderer = self.graph.renderer(table)
            broken = [check for check in table.plan.checks if self.tallies[name].findings[check.rule.rule.name]]
            self._parts[name] = []
            with doing("read the findings"):
                if all(renderer.is_screened(check) or check.rule.holds_batch for check in broken):
                    self.made.create(view(table["flagged"], f"SELECT * FROM {table['suspects']}"))
                else:
                    rows = f"SELECT * FROM {table['rows']} LEFT SEMI JOIN {table['found']} USING ({ROW})"
                    self.made.create(Relation(table["flagged"], rows))
                if broken:
                    frame = self.made.frame(labelled(renderer, broken, table["flagged"]))
                    self._parts[name].append(self.made.keep(table["labelled"], frame))
        return self._parts[name]

    def run_query(self, name: TableName, rule: RoutedRule, /) -> int:
        with doing(f"run rule {rule.rule.name} ({rule.rule.place})"):
            relation = run_query(self.graph, self.graph.tables[name], rule)
            self._labelled(name).append(self.made.kept[relation])
            return self.made.count(relation)

    def add_finding(self, name: TableName, rule: RoutedRule, cause: str, /) -> None:
        number = self.graph.tables[name].check.number(rule)
        with doing("note a finding"):
            self._labelled(name).append(self.made.frame(f"SELECT {labels(rule=str(number), cause=literal(cause))}"))

    def examples(self, name: TableName, /) -> Mapping[str, tuple[Example, ...]]:
        rules = self.graph.tables[name].check.all_rules
        examples = defaultdict(list)
        for number, _, example in self.sample(name):
            examples[rules[number - 1].rule.name].append(example)
        return {rule: tuple(own[:EXAMPLES]) for rule, own in examples.items()}

    def sample(self, name: TableName) -> list[Sampled]:
        if name not in self._samples:
            parts = self._labelled(name)
            with doing("read the findings"):
                self._samples[name] = self._sampled(self.graph.tables[name], parts) if parts else []
        return self._samples[name]

    def _sampled(self, table: SparkTable, parts: Sequence[DataFrame]) -> list[Sampled]:
        """Whole rows are stored, since what is masked later may depend on a row's other findings."""
        findings = table["findings"]
        self.made.show(findings, _union(parts))
        ranked = f"SELECT *, row_number() OVER (PARTITION BY {RULE} ORDER BY {ROW}, {VALUE}) AS n FROM {findings}"
        query = f"SELECT * EXCEPT (n) FROM ({ranked}) WHERE n <= {SAMPLED_ROWS if self.is_stored else EXAMPLES}"
        if self.is_stored:
            whole = f"SELECT * FROM {findings} LEFT SEMI JOIN ({query}) USING ({ROW})"
            query = f"{whole} UNION ALL SELECT * FROM ({query}) WHERE {ROW} IS NULL"
        sample = [
            Sampled(
                number,
                row,
                Example(row_key=json.loads(key), value=json.loads(value), line=line, cause=cause, file=file),
            )
            for row, number, key, value, cause, file, line in self.made.rows(query)
        ]
        return sorted(sample, key=lambda finding: (finding.row or 0, finding.number))

    # Frames

    def half(self, name: TableName, half: Half) -> DataFrame:
        table = self.graph.tables[name]
        with doing(f"split the rows of {name}"):
            if half is Half.REJECTED:
                self._labelled(name)
                return halves.rejected(self.graph.renderer(table), table["flagged"])
            return halves.passed(table) if half is Half.PASSED else halves.none(table)

    def repeats(self, name: TableName) -> DataFrame:
        with doing(f"split the rows of {name}"):
            return halves.repeats(self.graph.tables[name])

    def findings(self, results: Sequence[TableResult]) -> DataFrame:
        tables = list(self.graph.tables.values())
        has_files = any(table.source.has_several_files for table in tables)
        frames: list[DataFrame] = []
        with doing("read the findings"):
            for table, result in zip(tables, results, strict=True):
                parts = self._labelled(table.check.name)
                if parts or not frames:
                    rows = _union(parts) if parts else self.made.frame(f"SELECT {labels(rule='0')} WHERE false")
                    columns = _finding_columns(table, result) | ({"file": FILE} if has_files else {})
                    frames.append(rows.selectExpr(*(select_list({name: sql}) for name, sql in columns.items())))
            return _union(frames)

    def write(self, frame: DataFrame, path: str, rows: int) -> None:
        with doing(f"write {path}"):
            voids = [name for name, kind in frame.dtypes if kind == "void"]  # Parquet has no such type
            for name in voids:
                frame = frame.withColumn(name, frame[quote(name)].cast("string"))
            frame.write.mode("error").parquet(path)
            count = read_parquet(self.made.spark, path, schema=frame.schema).count()
        if count != rows:
            said = f"could not write {path}: of its {rows:,} rows, {count:,} can be read back"
            raise RunError(f"{said}\n  Name a folder that all machines share.")

    def keep(self) -> Callable[[], None]:
        return self.made.hand_over()


def _finding_columns(table: SparkTable, result: TableResult) -> dict[str, str]:
    rules = [rule for rule in rule_records(table.check, result) if rule["findings"]]

    def of_rule(field: Callable[[Mapping[str, object]], object]) -> str:
        cases = " ".join(f"WHEN {rule['number']} THEN {literal(str(field(rule)))}" for rule in rules)
        return f"CASE {RULE} WHEN 0 THEN '' {cases} END"

    return {
        "table": literal(result.table),
        "rule": of_rule(lambda rule: rule["rule"]),
        "severity": of_rule(lambda rule: "W" if rule["tolerated"] else rule["severity"]),
        "row_id": f"coalesce({LINE}, {ROW})",
        "row_key": KEY,
        "value": VALUE,
        "message": f"concat_ws(': ', {of_rule(lambda rule: rule['message'])}, {CAUSE})",
    }
