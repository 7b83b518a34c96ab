"""The checks as far as a script can run them, without ruleroute at hand."""

from collections.abc import Iterator
from dataclasses import replace

from ruleroute.dialect import Dialect
from ruleroute.loading.implied import with_implied
from ruleroute.model.batch import Freshness, NullRate, RowCount
from ruleroute.model.checks import CheckPlan, TableCheck
from ruleroute.model.conditions import NotNull, Predicate
from ruleroute.model.conventions import Stated
from ruleroute.model.expression import Expression, Node, Op
from ruleroute.model.routes import RoutedRule
from ruleroute.model.rules import Severity, TableRules
from ruleroute.model.schema import Schema
from ruleroute.planning.checks import plan_checks
from ruleroute.privacy.marks import masks_of, sources_of
from ruleroute.project import Project


def scripted_checks(project: Project) -> CheckPlan:
    """For checks.sql, without what it could only get wrong."""
    masks = masks_of(project, sources_of(project.tables, {}))
    if project.schema is not project.matcher.schema:  # the types are another engine's
        project = replace(project, schema=Schema(), matcher=replace(project.matcher, schema=Schema()))
    found = project.found

    def scripted(check: TableCheck) -> TableCheck | None:
        if check.target is None and _needs_types(check.table.spec):
            reason = "`columns`, `repeats` and upserts need the columns of source and target; give --db or --ddl"
            found.warn(f"checks.sql leaves out {check.name}: {reason}", check.table.spec.place)
            return None
        rules = list(check.rules)
        for routed in check.table.batch_rules:
            if not (tests := list(_as_aggregates(check, routed, project.engine))):
                found.warn(f"checks.sql leaves out {routed.rule.name}, which only `check` can run", routed.rule.place)
            rules += tests
        return replace(check, table=replace(check.table, rules=tuple(rules), batch_rules=()))

    tables = with_implied(project.tables, project)
    plan = plan_checks(tables, project.schema, project.engine, found, {}, None, Stated(), loading=False).changed(
        scripted
    )
    return plan.changed(lambda check: replace(check, masks=masks))


def _needs_types(spec: TableRules) -> bool:
    return bool(spec.source and (spec.mapping or spec.upsert or spec.collapse))


def _as_aggregates(check: TableCheck, routed: RoutedRule, engine: Dialect) -> Iterator[RoutedRule]:
    def rule(*tests: str, severity: Severity = routed.rule.severity) -> RoutedRule:
        condition = Predicate(Expression(" OR ".join(tests), Node(Op.SPECIAL, ("batch",))), fails_on=True)
        reads = replace(routed.reads, behaviour=replace(routed.reads.behaviour, aggregate=True))
        return replace(routed, rule=replace(routed.rule, severity=severity), condition=condition, reads=reads)

    column = routed.condition.column if isinstance(routed.condition, NotNull) else ""
    match routed.rule.batch:
        case RowCount(least, most) if routed.where or not check.table.spec.collapse:  # it counts the repeats too
            yield rule(*(f"count(*) {sign} {n}" for sign, n in (("<", least), (">", most)) if n is not None))
        case NullRate(least, most):
            nulls = f"count(CASE WHEN {engine.language.quote(column)} IS NULL THEN 1 END) * 100.0"
            yield rule(
                *(f"{nulls} {sign} {n:f} * count(*)" for sign, n in (("<", least), (">", most)) if n is not None)
            )
        case Freshness(warn_after, error_after):
            age, is_graded = engine.age_sql(check, column), warn_after and routed.rule.severity is Severity.ERROR
            yield rule(f"{age} IS NULL", f"{age} > {error_after if is_graded else warn_after or error_after}")
            yield from [rule(f"{age} > {warn_after} AND {age} <= {error_after}", severity=Severity.WARNING)] * bool(
                is_graded
            )
