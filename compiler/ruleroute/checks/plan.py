"""Makes the check plan. What a check means, and what comes after what, is decided here and in plan_rows.py.

Every function is pure: it reads no database and writes no SQL.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import count

from ruleroute.checks.plan_rows import is_on_match, plan_close, plan_rows, plan_scan
from ruleroute.engine.column_types import ColumnTypes
from ruleroute.model.batch import Freshness, Query
from ruleroute.model.check_plan import (
    AggregateCheck,
    BondCheck,
    Cascade,
    Check,
    CheckPlan,
    CheckStep,
    DuplicateCheck,
    ExclusionCheck,
    Measure,
    MissingCheck,
    NativeCheck,
    OrphanCheck,
    Reject,
    RowCheck,
    RowChecks,
    Sight,
    TablePlan,
    WindowCheck,
)
from ruleroute.model.checks import CheckSet, TableCheck, nullable_among
from ruleroute.model.conditions import Exclusion, ForeignKey, NotNull, Predicate, Unique, expressions_of
from ruleroute.model.expression import Node, Op
from ruleroute.model.gate_rules import GateRule, IsBound, IsReferred, MissingTest
from ruleroute.model.names import TableName
from ruleroute.model.routes import RoutedRule
from ruleroute.model.row_steps import Needs, OrderTerm, Scan
from ruleroute.model.rules import Origin, Severity
from ruleroute.support.ordering import in_turn

# By each table that the run loads, the place of its group.
Staged = Mapping[TableName, int]


def plan_checks(checks: CheckSet, types: ColumnTypes, *, loading: bool) -> CheckPlan:
    staged = {check.name: at for at, group in enumerate(checks.groups) for check in group if check.staged}
    read_as = _subquery_reads(checks, staged)
    groups: list[list[TablePlan]] = [[] for _ in checks.groups]
    numbers = count(1)
    for at, group in enumerate(checks.groups):
        for check in group:
            scan = plan_scan(check, staged, types, loading=loading)
            nodes = list(_checks(check, scan, staged))
            circular = [node for node in nodes if _is_circular(node, check, staged)]
            in_cascade = {node.number for node in circular}
            table = TablePlan(
                number=next(numbers),
                group=at,
                check=check,
                scan=scan,
                rows=tuple(plan_rows(check, types)),
                steps=_in_order([node for node in nodes if node.number not in in_cascade], _reject(check)),
                cascade=_cascade(circular, check, read_as[check.name]),
                measures=tuple(_measures(check)),
                missing=tuple(_missing(check)) if check.finds_missing else None,
                close=plan_close(check, checks.schema),
                read_as=read_as[check.name],
            )
            groups[at].append(table)
    order = in_turn({t.check.name: _referring(t) for group in groups for t in group if t.missing is not None})
    return CheckPlan(tuple(map(tuple, groups)), checks.schema, tuple(order))


def _cascade(nodes: list[Check], check: TableCheck, read_as: Collection[Sight]) -> Cascade | None:
    if not nodes:
        return None
    references = tuple(replace(node, can_isolate=False) for node in nodes if isinstance(node, OrphanCheck))
    bonds = tuple(node for node in nodes if isinstance(node, BondCheck))
    # A rule on the children has counted the duplicate too.
    chooses = any(is_on_match(key, check) for key in check.keeping) and Sight.WITH_BATCH not in read_as
    return Cascade(references, bonds, spares_outranked=bool(bonds) and chooses)


def _missing(check: TableCheck) -> Iterator[MissingCheck]:
    for number, routed in enumerate(check.table.batch_rules, len(check.rules) + 1):
        if isinstance(routed, GateRule) and isinstance(routed.test, MissingTest):
            yield MissingCheck(number=number, rule=routed, needs=Needs(), test=routed.test)


def _referring(table: TablePlan) -> set[TableName]:
    return {node.test.child for node in table.missing or () if isinstance(node.test, IsReferred)}


def _checks(check: TableCheck, scan: Scan, staged: Staged) -> Iterator[Check]:
    for number, routed in enumerate(check.rules, 1):
        if routed.rule.name in check.proofs:
            continue
        # The target never leaves NULL in a column that it fills.
        if not (isinstance(routed.condition, NotNull) and routed.condition.column in check.target_filled):
            node = _check(check, number, routed, scan, staged)
            is_whole = routed.reads.window or routed.reads.behaviour.aggregate
            yield replace(node, can_isolate=not is_whole and routed.rule.origin in (Origin.WRITTEN, Origin.CONSTRAINT))


def _check(check: TableCheck, number: int, routed: RoutedRule, scan: Scan, staged: Staged) -> Check:
    # A rule on the values themselves is the one that judges the rows which lack them.
    needs = Needs() if routed.rule.origin is Origin.VALUES else check.needs(routed.reads.columns)
    if isinstance(routed, GateRule) and isinstance(test := routed.test, IsBound):
        nullable = nullable_among(check.table, check.target, routed.reads.columns)
        required = tuple(
            name
            for name in routed.reads.columns
            if name not in (*nullable, *check.target_filled, *check.filled_if_omitted)
        )
        return BondCheck(
            number=number, rule=routed, needs=needs, bond=test.bond, as_parent=test.as_parent, required=required
        )
    match routed.condition:
        case Unique() as key:
            columns = key.columns or ()
            return DuplicateCheck(
                number=number,
                rule=routed,
                needs=needs,
                one_per=_one_per(check),
                reads_unloaded=check.reads_unloaded(routed),
                handed_over_in=_handed_over_in(check, [part.column for part in key.keys], staged),
                key=key,
                order=tuple(_order(key, scan)),
                compares=check.target_filled.isdisjoint(columns),
                required=tuple(name for name in columns if key.primary and name not in check.target_filled),
            )
        case Exclusion() as exclusion:
            equal = [part.column for part, sign in zip(exclusion.keys, exclusion.operators, strict=True) if sign == "="]
            return ExclusionCheck(
                number=number,
                rule=routed,
                needs=needs,
                one_per=_one_per(check),
                reads_unloaded=check.reads_unloaded(routed),
                handed_over_in=_handed_over_in(check, equal, staged),
                exclusion=exclusion,
            )
        case ForeignKey() as key:
            is_loaded = check.staged and key.parent in staged
            return OrphanCheck(number=number, rule=routed, needs=needs, key=key, parent_is_loaded=is_loaded)
        case NotNull() | Predicate():
            return _of_predicate(number, routed, needs)


def _of_predicate(number: int, routed: RoutedRule, needs: Needs) -> Check:
    if routed.reads.behaviour.aggregate:
        return AggregateCheck(number=number, rule=routed, needs=needs)
    if routed.reads.window:
        return WindowCheck(number=number, rule=routed, needs=needs)
    if routed.rule.origin is Origin.PROBE:
        return NativeCheck(number=number, rule=routed, needs=needs)
    return RowCheck(number=number, rule=routed, needs=needs)


def _is_circular(node: Check, check: TableCheck, staged: Staged) -> bool:
    if isinstance(node, OrphanCheck):
        return node.parent_is_loaded and staged[node.key.parent] == staged[check.name]
    return isinstance(node, BondCheck)


def _order(key: Unique, scan: Scan) -> Iterator[OrderTerm]:
    for value, direction in key.keep:
        if value.column in scan.ordered_texts:
            yield OrderTerm(value, direction, as_number=True)
        yield OrderTerm(value, direction)


def _one_per(check: TableCheck) -> tuple[str, ...]:
    """The columns of the first key that is sure to keep just one row for each value."""
    for routed in check.rules:
        key = routed.condition
        is_sure = routed.rule.is_strict and not routed.where
        if isinstance(key, Unique) and key.keep and key.columns and key.max_occurrence == 1 and is_sure:
            return key.columns
    return ()


def _handed_over_in(check: TableCheck, equal: Collection[str | None], staged: Staged) -> tuple[str, ...]:
    """Not for the `match`, which no update gives up; nor where an update may refer to a row that comes after it."""
    keys = (routed.condition for routed in check.rules if isinstance(routed.condition, ForeignKey))
    tables = list(staged)
    if not check.table.spec.upsert or {*equal} == {*check.match}:
        return ()
    if any(key.parent in tables[tables.index(check.name) :] for key in keys):
        return ()
    tests = (routed.test for routed in check.rules if isinstance(routed, GateRule))
    bonds = (test.bond for test in tests if isinstance(test, IsBound) and not (test.as_parent or test.bond.where))
    return next((bond.columns for bond in bonds if {*bond.columns} <= {*equal}), ())


def _reject(check: TableCheck) -> Reject:
    strict = []
    tolerant = {}
    for number, routed in enumerate(check.rules, 1):
        if routed.rule.severity is not Severity.ERROR:
            continue
        if routed.rule.tolerate:
            tolerant[number] = routed.rule.tolerate
        else:
            strict.append(number)
    return Reject(tuple(strict), tolerant)


def _in_order(nodes: Iterable[Check], reject: Reject) -> tuple[CheckStep, ...]:
    """Rules with `keep` come last, since they ask which rows are rejected anyway."""
    alone: list[CheckStep] = []
    together: list[RowCheck] = []
    keeping: list[CheckStep] = []
    for node in nodes:
        if isinstance(node, DuplicateCheck) and node.order:
            keeping += [reject, node]
        elif isinstance(node, RowCheck) and not node.is_isolated:
            together.append(node)
        else:
            alone.append(node)
    return *alone, RowChecks(tuple(together)), *keeping, reject


def _measures(check: TableCheck) -> Iterator[Measure]:
    """For the batch rules that need more than the number of rows."""
    for number, routed in enumerate(check.table.batch_rules, len(check.rules) + 1):
        if isinstance(routed.rule.batch, Query | None) or not (routed.where or routed.reads.columns):
            continue
        measure = Measure(number=number, rule=routed, needs=check.needs(routed.reads.columns))
        if not isinstance(routed.condition, NotNull):
            yield measure
        elif isinstance(routed.rule.batch, Freshness):
            column = routed.condition.column
            yield replace(measure, age_of=column, zone=check.zone_of(column, routed.rule.batch.calendar))
        else:
            yield replace(measure, nulls_in=routed.condition.column)


def _subquery_reads(checks: CheckSet, staged: Staged) -> dict[TableName, dict[Sight, tuple[str, ...]]]:
    reads: dict[TableName, dict[Sight, tuple[str, ...]]] = defaultdict(dict)
    for reader in checks.tables:
        for routed in reader.all_rules:
            if not (reader.staged and routed.reads.subquery):
                continue
            nodes = _nodes(routed)
            equated = {arg.text for node in nodes if node.name == ("=",) for arg in node.args if arg.op is Op.INNER}
            named = {node.name for node in nodes if node.op is Op.TABLE}
            for name in routed.reads.tables:
                if name in staged and (name.schema, name.name) in named:
                    sight = Sight.between(staged[reader.name], staged[name])
                    reads[name][sight] = tuple(sorted({*reads[name].get(sight, ()), *equated}))
    return reads


def _nodes(routed: RoutedRule) -> list[Node]:
    expressions = list(expressions_of(routed.condition))
    if routed.where:
        expressions.append(routed.where)
    return [node for expression in expressions for node in expression.tree.walk()]


def isolating(table: TablePlan, numbers: Collection[int]) -> TablePlan:
    """Plans again, after these rules have raised an error. The rows on which one does are then its findings too."""
    nodes = [replace(node, is_isolated=True) if node.number in numbers else node for node in _outside_cascade(table)]
    return replace(table, steps=_in_order(nodes, table.reject))


def without_native_checks(plan: CheckPlan) -> CheckPlan:
    def plain(table: TablePlan) -> TablePlan:
        return replace(table, steps=tuple(step for step in table.steps if not isinstance(step, NativeCheck)))

    return replace(plan, groups=tuple(tuple(map(plain, group)) for group in plan.groups))


def _outside_cascade(table: TablePlan) -> list[Check]:
    in_cascade = {node.number for node in (*table.cascade.references, *table.bonds)} if table.cascade else set()
    return [node for node in table.checks if node.number not in in_cascade]
