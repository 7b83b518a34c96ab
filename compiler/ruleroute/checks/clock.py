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
    try:
        if isinstance(given, str) and not re.match(r"\d{4}-\d\d-\d\d", given):
            raise ValueError(given)
        moment = datetime.fromisoformat(given if isinstance(given, str) else given.isoformat())
    except ValueError:
        moment = None
    if moment is None or not 1971 <= moment.year < 9999:
        raise refusal(f"{given!r} is not a time for {option}", remedy="Write 2030-01-31, or 2030-01-31T06:00+01:00.")
    return moment


def pinned(table: RoutedTable, moment: datetime, project: Project) -> RoutedTable:
    """What the target enforces by the clock is not among these rules, and keeps the real one."""
    engine, schema = project.engine, project.schema
    owners = (schema.tables[name] for name in (table.source, table.name) if name in schema.tables)
    columns = {column.name: column.type for owner in owners for column in owner.columns.values()}

    def pin_rule(routed: RoutedRule) -> RoutedRule:
        def pin(expression: Expression, *, boolean: bool) -> Expression:
            parsed = engine.language.parse(engine.language.pin_clock(expression.sql, moment))
            tree = Binder(table.name.name, columns, schema, engine.default_schema, engine.language.name_key).bind(
                parsed.tree
            )
            if clock := engine.language.judge(tree, schema, boolean=boolean).clock:
                remedy = "Have the rule itself read the clock, as current_date does, or leave out --as-of."
                project.found.error(f"--as-of cannot reach into this rule: it {clock}", routed.rule.place, remedy)
            return Expression(parsed.sql, tree)

        if isinstance(query := routed.rule.batch, Query):
            query = replace(query, sql=engine.language.pin_clock(query.sql, moment))
            return replace(routed, rule=replace(routed.rule, batch=query))
        if not routed.reads.behaviour.clock:
            return routed
        condition = with_expressions(
            routed.condition, lambda e: pin(e, boolean=isinstance(routed.condition, Predicate))
        )
        return replace(routed, condition=condition, where=routed.where and pin(routed.where, boolean=True))

    return replace(table, rules=tuple(map(pin_rule, table.rules)), batch_rules=tuple(map(pin_rule, table.batch_rules)))
