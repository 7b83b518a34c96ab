"""Reads rows for an audit, within its time limit."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

from ruleroute.audits import words
from ruleroute.audits.audited_schema import AuditedSchema
from ruleroute.audits.caveats import Caveat
from ruleroute.audits.observations import Observation
from ruleroute.engine.profiler import Profiler
from ruleroute.model.codes import Code
from ruleroute.model.conditions import ForeignKey
from ruleroute.model.masks import masked
from ruleroute.model.measures import Breaking, Measure, Scan, UnmeasurableError
from ruleroute.model.names import TableName
from ruleroute.model.schema import Table

SAMPLE = 10_000
EXAMPLES = 5

# A select list holds 1,664 entries, and a planner orders only so many joins.
_PER_SCAN = 1000
_JOINS_PER_SCAN = 24


@dataclass
class RowScanner:
    audited: AuditedSchema
    profiler: Profiler
    progress: Callable[[str], None]
    deadline: float = 0
    # Why a table's rows have not been read, or not to the end.
    unexamined: dict[TableName, str] = field(default_factory=dict)

    @contextmanager
    def reading(self, table: Table) -> Iterator[None]:
        try:
            yield
        except UnmeasurableError as error:
            self.unexamined[table.name] = str(error) or "the time limit was reached"

    def _scan(self, table: Table, sample: int | None = None) -> Scan:
        if (left := self.deadline - time.monotonic()) <= 0:
            raise UnmeasurableError
        return Scan(table.name, sample, left)

    def measure(self, table: Table, measures: Iterable[Measure], *, sampled: bool = False) -> dict[Measure, int]:
        listed = list(dict.fromkeys(measures))
        values: dict[Measure, int] = {}
        joins = any(isinstance(m, Breaking) and isinstance(m.condition, ForeignKey) for m in listed)
        size = _JOINS_PER_SCAN if joins else _PER_SCAN
        sample = SAMPLE if sampled else None
        for start in range(0, len(listed), size):
            part = listed[start : start + size]
            answers = self.profiler.measure(self._scan(table, sample), part)
            values |= {measure: int(answer or 0) for measure, answer in zip(part, answers, strict=True)}
        return values

    def frequencies(self, table: Table, columns: Sequence[str], most: int) -> dict[str, dict[str, int]]:
        counts: dict[str, dict[str, int]] = {column: {} for column in columns}
        if columns:
            for column, value, rows in self.profiler.frequencies(self._scan(table), columns, most):
                counts[column][value] = rows
        return counts

    def near_miss(self, proposed: Observation, violations: int, label: Sequence[str]) -> Observation:
        """With some of the rows that break it, if there is time. `label` names the columns that identify one."""
        table = self.audited.schema.tables[proposed.table]
        addition = self.audited.addition(table.name, proposed.constraint)
        examples: list[dict[str, str | None]] = []
        with suppress(UnmeasurableError):
            shown = list(dict.fromkeys([*self.audited.columns(table, proposed.constraint), *label]))
            rows = self.profiler.examples(self._scan(table), addition, shown, EXAMPLES)
            hidden = self.audited.hidden(table)
            for row in rows:
                values = {name: row[name] for name in (*label, *shown)}
                examples.append(masked(values, lambda name: name.casefold() in hidden))
        return replace(
            proposed,
            code=Code.NEAR_MISS,
            caveats=(Caveat.WORKING,) if words.does_without(table.name.name, is_bound=True) else (),
            advice="Correct those rows first.",
            violations=violations,
            violations_sql=f"{self.profiler.offenders_sql(addition)};",
            examples=examples,
        )
