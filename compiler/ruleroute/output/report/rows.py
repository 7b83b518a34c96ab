"""The sampled rows, as the page lists them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ruleroute.model.finding_results import Finding
from ruleroute.model.history import StoredTable
from ruleroute.model.results import PARENT_FELL
from ruleroute.output.report.contents import ShownRun


@dataclass
class Row:
    table: StoredTable
    # The gravest first.
    findings: list[Finding] = field(default_factory=list)
    # By the rule's name: the parent that did not pass; or only its table, where the row is not known.
    parents: dict[str, "Row | str"] = field(default_factory=dict)

    @property
    def first(self) -> Finding:
        return self.findings[0]

    @property
    def fate(self) -> str:
        if self.first.row_id is None:
            return "Of the batch"
        if self.first.severity == "E":
            return "Rejected"
        return "Passed, but held" if self.table.held else "Passed"


def shown_rows(runs: Sequence[ShownRun]) -> list[Row]:
    """Findings on a batch come first, each by itself; then the rows, the gravest first."""
    rows = [row for run in runs for row in _of_run(run)]
    return sorted(rows, key=lambda row: (row.first.row_id is not None, "EWI".index(row.first.severity)))


def _of_run(run: ShownRun) -> Iterator[Row]:
    tables = {result.table.table_name: result.table for result in run.results}
    parents = {(name, rule.rule): rule.parent for name, table in tables.items() for rule in table.rules}
    rows: dict[tuple[str, int | None], Row] = {}
    for position, finding in enumerate(run.findings, 1):
        key = finding.table, -position if finding.row_id is None else finding.row_id
        rows.setdefault(key, Row(tables[finding.table])).findings.append(finding)
    for row in rows.values():
        for finding in row.findings:
            parent = parents.get((finding.table, finding.rule))
            if parent and parent.table in tables and finding.message.endswith(PARENT_FELL):
                row_id = run.parents.get((finding.table, finding.row_id, finding.rule))
                row.parents[finding.rule] = rows.get((parent.table, row_id), parent.table)
        yield row
