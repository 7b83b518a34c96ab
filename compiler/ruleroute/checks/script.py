"""The checks as far as a script can run them, without ruleroute at hand."""

from collections.abc import Iterator
from dataclasses import replace

from ruleroute.checks.plan import plan_checks
from ruleroute.checks.tables.implied import with_implied
from ruleroute.checks.tables.prepare import prepare_checks
from ruleroute.diagnostics import Diagnostics
from ruleroute.model.batch import Freshness, NullRate, RowCount
from ruleroute.model.check_plan import CheckPlan
from ruleroute.model.checks import TableCheck
from ruleroute.model.conditions import NotNull, Predicate
from ruleroute.model.conventions import Stated
from ruleroute.model.expression import Expression, Node, Op
from ruleroute.model.gate_rules import AggregateTest, BreaksFreshness, BreaksNullRate, BreaksRowCount, GateRule
from ruleroute.model.routes import RoutedRule
from ruleroute.model.rules import Severity, TableRules
from ruleroute.model.schema import Schema
from ruleroute.privacy.marks import masks_of, sources_of
from ruleroute.project import Project


def scripted_checks(project: Project) -> CheckPlan:
    """For checks.sql, without what it could only get wrong."""
    masks = masks_of(project, sources_of(project.tables, {}))
    if project.schema is not project.matcher.schema:  # the types are another engine's
        project = replace(project, schema=Schema(), matcher=replace(project.matcher, schema=Schema()))
    tables = with_implied(project.tables, project)
    checks = prepare_checks(tables, project.schema, project.engine, project.found, {}, None, Stated(), loading=False)
    checks = checks.changed(lambda check: _scripted(replace(check, masks=masks), project.found))
    return plan_checks(checks, project.engine.column_types(project.schema), loading=False)


def _scripted(check: TableCheck, found: Diagnostics) -> TableCheck | None:
    """With aggregates in place of its batch rules. None if the script must leave the table out."""
    if check.target is None and _needs_types(check.table.spec):
        reason = "`columns`, `repeats` and upserts need the columns of source and target; give --db or --ddl"
        found.warn(f"checks.sql leaves out {check.name}: {reason}", check.table.spec.place)
        return None
    rules = list(check.rules)
    for routed in check.table.batch_rules:
        aggregates = list(_as_aggregates(check, routed))
        if not aggregates:
            found.warn(f"checks.sql leaves out {routed.rule.name}, which only `check` can run", routed.rule.place)
        rules += aggregates
    return replace(check, table=replace(check.table, rules=tuple(rules), batch_rules=()))


def _needs_types(spec: TableRules) -> bool:
    return bool(spec.source and (spec.mapping or spec.upsert or spec.collapse))


def _as_aggregates(check: TableCheck, routed: RoutedRule) -> Iterator[GateRule]:
    column = routed.condition.column if isinstance(routed.condition, NotNull) else ""
    severity = routed.rule.severity
    match routed.rule.batch:
        case RowCount() as limits if routed.where or not check.table.spec.collapse:  # it counts the repeats too
            yield _aggregate(routed, BreaksRowCount(limits), severity)
        case NullRate() as limits:
            yield _aggregate(routed, BreaksNullRate(column, limits), severity)
        case Freshness(calendar=calendar) if calendar.has_days_off or check.zone_of(column, calendar):
            return
        case Freshness(warn_after, error_after) if warn_after and severity is Severity.ERROR:
            yield _aggregate(routed, BreaksFreshness(column, error_after), severity)
            yield _aggregate(routed, BreaksFreshness(column, warn_after, up_to=error_after), Severity.WARNING)
        case Freshness(warn_after, error_after):
            yield _aggregate(routed, BreaksFreshness(column, warn_after or error_after), severity)


def _aggregate(routed: RoutedRule, test: AggregateTest, severity: Severity) -> GateRule:
    rule = replace(routed.rule, severity=severity)
    condition = Predicate(Expression("", Node(Op.SPECIAL, ("batch",))), fails_on=True)
    reads = replace(routed.reads, behaviour=replace(routed.reads.behaviour, aggregate=True))
    return GateRule(rule, condition, routed.where, reads, routed.rule_class, routed.route, routed.reason, test=test)
