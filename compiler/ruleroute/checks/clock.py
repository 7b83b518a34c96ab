"""Fixes the clock of a run's rules, so that the run can be repeated."""

import re
from dataclasses import replace
from datetime import date, datetime

from ruleroute.diagnostics import refusal
from ruleroute.engine.binding import Binder
from ruleroute.model.batch import Query
from ruleroute.model.conditions import Predicate, with_expressions
from ruleroute.model.expression import Expression
from ruleroute.model.routes import RoutedRule, RoutedTable
from ruleroute.project import Project


def read_moment(given: str | date, option: str) -> datetime:
    moment = _parsed(given)
    if moment is None or not 1971 <= moment.year < 9999:
        raise refusal(f"{given!r} is not a time for {option}", remedy="Write 2030-01-31, or 2030-01-31T06:00+01:00.")
    return moment


def _parsed(given: str | date) -> datetime | None:
    text = given if isinstance(given, str) else given.isoformat()
    if not re.match(r"\d{4}-\d\d-\d\d", text):
        return None
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return None


def pinned(table: RoutedTable, moment: datetime, project: Project) -> RoutedTable:
    """What the target enforces by the clock is not among these rules, and keeps the real one."""
    types: dict[str, str] = {}
    for name in (table.source, table.name):
        if owner := project.schema.tables.get(name):
            types |= {column.name: column.type for column in owner.columns.values()}

    def pin(routed: RoutedRule) -> RoutedRule:
        return _pinned_rule(routed, table.name.name, types, moment, project)

    return replace(table, rules=tuple(map(pin, table.rules)), batch_rules=tuple(map(pin, table.batch_rules)))


def _pinned_rule(
    routed: RoutedRule, table: str, types: dict[str, str], moment: datetime, project: Project
) -> RoutedRule:
    engine = project.engine
    if isinstance(query := routed.rule.batch, Query):
        query = replace(query, sql=engine.language.pin_clock(query.sql, moment))
        return replace(routed, rule=replace(routed.rule, batch=query))
    if not routed.reads.behaviour.clock:
        return routed

    def pin(expression: Expression, *, boolean: bool) -> Expression:
        if expression.dialect not in (None, engine.name):  # a translation hides no clock
            return replace(expression, sql=engine.language.pin_clock(expression.sql, moment))
        parsed = engine.language.parse(engine.language.pin_clock(expression.sql, moment))
        binder = Binder(table, types, project.schema, engine.default_schema, engine.language.name_key)
        tree = binder.bind(parsed.tree)
        if clock := engine.language.judge(tree, project.schema, boolean=boolean).clock:
            remedy = "Have the rule itself read the clock, as current_date does, or leave out --as-of."
            project.found.error(f"--as-of cannot reach into this rule: it {clock}", routed.rule.place, remedy)
        return Expression(parsed.sql, tree)

    is_predicate = isinstance(routed.condition, Predicate)
    condition = with_expressions(routed.condition, lambda expression: pin(expression, boolean=is_predicate))
    where = pin(routed.where, boolean=True) if routed.where else None
    return replace(routed, condition=condition, where=where)
