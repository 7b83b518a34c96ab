"""Plans the checks of a run: how each source maps to its target, and which table comes first."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from ruleroute.diagnostics import Diagnostics, closest
from ruleroute.model.checks import COUNTERS, CheckPlan, TableCheck
from ruleroute.model.conditions import ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.names import TableName
from ruleroute.model.routes import RoutedRule, RoutedTable
from ruleroute.model.rules import Severity
from ruleroute.model.schema import Schema, Table


def plan_checks(tables: Sequence[RoutedTable], schema: Schema, found: Diagnostics) -> CheckPlan:
    checks = {table.name: _table_check(table, schema, found) for table in tables}
    staged = {name for name, check in checks.items() if check.staged}
    parents = {name: _parents(check) & staged if check.staged else set() for name, check in checks.items()}
    return CheckPlan(tuple(tuple(checks[name] for name in group) for group in _parents_first(parents)), schema)


def _table_check(table: RoutedTable, schema: Schema, found: Diagnostics) -> TableCheck:
    spec = table.spec
    target, source = schema.tables.get(table.name), schema.tables.get(table.source)
    declared = [r for r in table.rules if isinstance(r.condition, Unique) and r.condition.primary]
    primary = (target.primary_key if target else ()) or next((r.reads.columns for r in declared), ())
    if target is None or source is None:
        return TableCheck(table, None, None, spec.key or primary, match=primary or _match(table, None, ()))
    for column in spec.key:
        if column not in source.columns:
            guess = closest(column, source.columns)
            remedy = f"Did you mean {guess}?" if guess else "`key` names the columns that label a row there."
            found.error(f"{source.name} has no column {column}", spec.places[f"column {column}"], remedy)
    counters = tuple(name for name in COUNTERS if name in source.columns)
    if counters and (source.kind == "view" or source.remote):
        found.warn(f"{source.name} is not an ordinary table, so its counters are not written", spec.place)
        counters = ()
    frozen = [
        c for c in source.constraints if c.enforced and not c.validated and isinstance(c.condition, Predicate | NotNull)
    ]
    if counters and frozen:
        message = f"the counters of {source.name} are not written until {frozen[0].name or 'its NOT NULL'} is validated"
        found.warn(message, spec.place, "A row that breaks it cannot be updated. The findings are stored as usual.")
        counters = ()
    loaded = tuple(c.name for c in target.columns.values() if c.name in source.columns and not c.generated)
    if spec.source:
        _compare_columns(table, target, source, found)
    supplied = set(primary) <= set(source.columns)
    drawn = frozenset(c.name for c in target.columns.values() if c.sequenced and c.name not in source.columns)
    for rule in table.rules if drawn else ():
        _refuse_reading(rule, drawn, source, found)
    return TableCheck(
        table,
        target,
        source,
        key=spec.key or (primary if supplied else ()),
        match=primary if supplied else _match(table, target, loaded),
        loaded=loaded,
        counters=counters,
        drawn=drawn,
    )


def _match(table: RoutedTable, target: Table | None, loaded: tuple[str, ...]) -> tuple[str, ...]:
    """Without a primary key in the source, another key that it supplies; for choice one without NULLs."""
    keys = [(c.condition, c.where) for c in target.constraints] if target else []
    keys += [(r.condition, r.where) for r in table.rules if r.rule.severity is Severity.ERROR]
    plain = [key.columns for key, where in keys if isinstance(key, Unique) and not where and key.max_occurrence == 1]
    supplied = [columns for columns in plain if columns and (target is None or set(columns) <= set(loaded))]
    return min(supplied, key=lambda columns: bool(_nullable(table, target, columns)), default=())


def _nullable(table: RoutedTable, target: Table | None, columns: tuple[str, ...]) -> list[str]:
    required = {column.name for column in target.columns.values() if column.not_null} if target else set()
    for routed in (r for r in table.rules if r.rule.severity is Severity.ERROR and not r.where):
        if isinstance(routed.condition, NotNull) or (isinstance(routed.condition, Unique) and routed.condition.primary):
            required.update(routed.reads.columns)
    return [column for column in columns if column not in required]


def warn_of_appending(plan: CheckPlan, found: Diagnostics) -> None:
    """A load knows a row that it has loaded before only by a key."""
    for check in (check for check in plan.tables if check.target):
        if not check.match:
            message = f"the source gives no key of {check.name}, so loading it twice appends its rows twice"
            found.warn(message, check.table.spec.place, "Add a unique rule on columns that the source has.")
        elif nullable := _nullable(check.table, check.target, check.match):
            message = f"loading {check.name} twice appends the rows whose {' or '.join(nullable)} is NULL twice"
            found.warn(message, check.table.spec.place, "Add a not_null rule, or a key that is never NULL.")


def _compare_columns(table: RoutedTable, target: Table, source: Table, found: Diagnostics) -> None:
    place = table.spec.places["source"]
    absent = [name for name in target.columns if name not in source.columns]
    extra = [name for name in source.columns if name not in target.columns]
    if len(absent) == len(target.columns):
        remedy = "Columns are matched by name. Name a view as the source to rename them."
        found.error(f"{source.name} has none of the columns of {target.name}", place, remedy)
    elif extra := [name for name in extra if name not in COUNTERS and name not in table.spec.key]:
        alike = [f"{name} as {guess}" for name in extra if (guess := closest(name, absent))]
        found.warn(
            f"{target.name} has no place for these columns of {source.name}: {', '.join(extra)}",
            place,
            f"To load {', '.join(alike)}, rename it or use a view as the source." if alike else "",
        )


def _refuse_reading(routed: RoutedRule, drawn: frozenset[str], source: Table, found: Diagnostics) -> None:
    """Of a value that is not drawn yet, only NOT NULL and uniqueness can be judged."""
    match routed.condition:
        case NotNull(required) if required in drawn:
            return
        case Unique() as key if drawn.intersection(key.columns or ()):
            return
    if column := next((name for name in routed.reads.columns if name in drawn), None):
        found.error(
            f"cannot check {column} before the load: {source.name} lacks it, and the target numbers it",
            routed.rule.place,
            f"Add {column} to the source, or leave it out of this rule.",
        )


def _parents(check: TableCheck) -> set[TableName]:
    constraints = check.target.constraints if check.target else ()
    return {
        *(table for rule in check.rules for table in rule.reads.tables),
        *(c.condition.parent for c in constraints if isinstance(c.condition, ForeignKey)),
    }


def _parents_first(parents: Mapping[TableName, set[TableName]]) -> list[tuple[TableName, ...]]:
    """A topological order in which the tables of a cycle stand together."""
    group_of: dict[TableName, tuple[TableName, ...]] = {name: (name,) for name in parents}
    while True:
        graph = {
            group: sorted({group_of[parent] for name in group for parent in parents[name]} - {group})
            for group in group_of.values()
        }
        try:
            return list(TopologicalSorter(graph).static_order())
        except CycleError as cycle:
            merged = tuple(sorted({name for group in cycle.args[1] for name in group}))
            group_of.update(dict.fromkeys(merged, merged))
