"""Tells counters from a user's own columns that happen to have such a name."""

from dataclasses import replace

from ruleroute.diagnostics import Diagnostics
from ruleroute.engine.cluster import RunsOnClusters
from ruleroute.engine.dialect import Dialect
from ruleroute.model.checks import COUNTERS, TableCheck
from ruleroute.model.conditions import NotNull, Predicate
from ruleroute.model.feeds import ValueKind
from ruleroute.model.rules import TableRules
from ruleroute.model.schema import Schema, Table


def with_counters(check: TableCheck, schema: Schema, engine: Dialect, found: Diagnostics) -> TableCheck:
    assert check.source
    assert check.target
    spec = check.table.spec
    if not check.feed and has_counters(check.source, spec, schema, engine):
        if isinstance(engine, RunsOnClusters):
            said = f"on {engine.title}, the counters of {check.source.name} are not written"
            found.warn(said, spec.place, "The rows of --rejected have them.")
            return replace(check, counts=True)
        return replace(check, counts=True, counters=writable_counters(spec, check.source, found))
    return replace(check, counts=has_counters(check.target, spec, schema, engine))


def has_counters(table: Table, spec: TableRules, schema: Schema, engine: Dialect) -> bool:
    if spec.counters is not None:
        return spec.counters
    columns = [table.columns.get(name) for name in COUNTERS]
    return all(c and engine.kind_of(c, schema) in (ValueKind.INTEGER, ValueKind.NUMBER) for c in columns)


def writable_counters(spec: TableRules, source: Table, found: Diagnostics) -> tuple[str, ...]:
    counters = tuple(name for name in COUNTERS if name in source.columns)
    if counters and (source.kind == "view" or source.remote):
        found.warn(f"{source.name} is not an ordinary table, so its counters are not written", spec.place)
        return ()
    unvalidated = [
        c for c in source.constraints if c.enforced and not c.validated and isinstance(c.condition, Predicate | NotNull)
    ]
    if counters and unvalidated:
        constraint = unvalidated[0].name or "its NOT NULL"
        message = f"the counters of {source.name} are not written until {constraint} is validated"
        found.warn(message, spec.place, "A row that breaks it cannot be updated. The findings are stored as usual.")
        return ()
    return counters
