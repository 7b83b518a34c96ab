"""A failed scan does not say which of its expressions raised, so they are tried one at a time."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import psycopg

from ruleroute.diagnostics import RunError
from ruleroute.model.checks import CheckPlan, TableCheck
from ruleroute.model.routes import RoutedRule
from ruleroute_postgres.errors import run_error
from ruleroute_postgres.pipeline.relations import as_one_query, relations
from ruleroute_postgres.pipeline.rows import converted_columns
from ruleroute_postgres.pipeline.scope import Scope
from ruleroute_postgres.text import quote

# The classes of SQLSTATE that an expression can cause.
_OF_EXPRESSIONS = ("0A", "21", "22", "2F", "42", "P0")
_FIX_VALUE = "Correct or remove that value in the source."
_GUARD_RULE = "If some rows cause this, guard the expression with CASE or NULLIF, or with `where`."


def blame(connection: psycopg.Connection[Any], plan: CheckPlan, error: psycopg.Error) -> RunError:
    suspects = (error.sqlstate or "").startswith(_OF_EXPRESSIONS) and error.sqlstate != "42501"
    for action, advice, query in _probes(plan) if suspects else ():
        try:
            with connection.transaction():
                connection.execute(query)
        except psycopg.Error as culprit:
            return run_error(action, culprit, advice)
    return run_error("run the checks", error)


def _probes(plan: CheckPlan) -> Iterator[tuple[str, str, str]]:
    def count(check: TableCheck, rules: tuple[RoutedRule, ...], what: str, part: str) -> str:
        alone = replace(check, table=replace(check.table, rules=rules))
        scope = Scope(replace(plan, groups=((alone,),)), labelled=False)
        return as_one_query(list(relations(scope)), f"SELECT count({what}) FROM {scope.subjects[check.name][part]}")

    for check in plan.tables:
        for column in converted_columns(check):
            action = f"convert {check.table.source}.{column} for {check.name}"
            yield action, _FIX_VALUE, count(check, (), quote(column), "rows")
        for routed in check.rules:
            action = f"run rule {routed.rule.name} ({routed.rule.place})"
            yield action, _GUARD_RULE, count(check, (routed,), "*", "found")
