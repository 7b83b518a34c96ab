"""What the rows say of a constraint that protects less than it seems to."""

from dataclasses import replace

from ruleroute.audits.observations import LOW, Observation
from ruleroute.audits.scanner import RowScanner
from ruleroute.model.codes import Code
from ruleroute.model.conditions import ForeignKey, Predicate
from ruleroute.model.measures import Breaking, Filled
from ruleroute.model.schema import Table

_BROKEN = {
    Code.CROSSES_TENANTS: "rows that do so already",
    Code.NOT_VALIDATED: "rows that break it",
    Code.NOT_ENFORCED: "rows that break it",
}


def with_rows(scanner: RowScanner, seen: Observation) -> Observation:
    """It stays as it is where there is no time."""
    table = scanner.audited.schema.tables[seen.table]
    with scanner.reading(table):
        if seen.code in _BROKEN and seen.rules:
            return _with_breaking(scanner, table, seen)
        if seen.code is Code.NULLABLE_KEY and seen.confidence != LOW:
            return _with_nulls(scanner, table, seen)
    return seen


def _with_breaking(scanner: RowScanner, table: Table, seen: Observation) -> Observation:
    wanted = seen.rules[0].constraint
    if wanted.where or not isinstance(test := wanted.condition, ForeignKey | Predicate):
        return seen
    if not (broken := scanner.measure(table, [Breaking(test)])[Breaking(test)]):
        return seen
    shown = scanner.near_miss(replace(seen, constraint=wanted), broken, table.primary_key)
    said = f"{seen.evidence}; {_BROKEN[seen.code]}: {broken:,}"
    advice = f"{shown.advice} {seen.advice}".strip()
    return replace(shown, code=seen.code, constraint=seen.constraint, evidence=said, advice=advice, caveats=())


def _with_nulls(scanner: RowScanner, table: Table, seen: Observation) -> Observation:
    filled = Filled(scanner.audited.columns(table, seen.constraint))
    counts = scanner.measure(table, [Filled(), filled])
    if not (empty := counts[Filled()] - counts[filled]):
        return seen
    return replace(seen, evidence=f"{seen.evidence}; rows with such a NULL: {empty:,}", caveats=())
