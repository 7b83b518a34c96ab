"""The constraints that a post-hook can give to the tables that dbt builds anew."""

from dataclasses import replace

from ruleroute.diagnostics import Diagnostics
from ruleroute.engine.dialect import Dialect
from ruleroute.model.conditions import ForeignKey
from ruleroute.model.routes import Route, RoutedRule, RoutedTable
from ruleroute.model.rules import RuleSet
from ruleroute.model.schema import Schema
from ruleroute.routing.router import route_rules

_NO_REFERENCES = "dbt drops a foreign key whenever it builds the parent, and runs no hook of the child's then"


def route_for_hook(rule_set: RuleSet, schema: Schema, written_in: Dialect, engine: Dialect) -> list[RoutedTable]:
    """Only those tables, each routed as if it lasted."""
    rebuilt = tuple(replace(table, materialized=None) for table in rule_set.tables if table.materialized == "table")
    tables = route_rules(replace(rule_set, tables=rebuilt), schema, written_in, engine, Diagnostics(), insists=False)
    return [replace(table, rules=tuple(map(_unless_reference, table.rules))) for table in tables]


def _unless_reference(routed: RoutedRule) -> RoutedRule:
    if isinstance(routed.condition, ForeignKey):
        return replace(routed, route=Route.PIPELINE, reason=_NO_REFERENCES, constraint_name="")
    return routed
