"""Asks the router about each derived expression, so that an existing constraint keeps its place."""

from typing import NamedTuple

from ruleroute.diagnostics import Diagnostics, Place
from ruleroute.engine.dialect import Dialect
from ruleroute.model.conditions import expressions_of
from ruleroute.model.names import TableName
from ruleroute.model.routes import Route, RoutedRule
from ruleroute.model.rules import Rule, RuleSet, TableRules
from ruleroute.model.schema import Schema
from ruleroute.routing.router import route_rules
from ruleroute.rules.derive.entries import Entry

_NOWHERE = Place("")


class _RuleKey(NamedTuple):
    table: TableName
    name: str


def pin_routes(tables: dict[TableName, list[Entry]], schema: Schema, dialect: Dialect, unread: Diagnostics) -> None:
    """The rules are routed with the schema's types and without, since the file may be used either way."""
    entries: dict[_RuleKey, Entry] = {}
    for table, listed in tables.items():
        for number, entry in enumerate(listed):
            if "route" not in entry.settings and _has_expression(entry):
                entries[_RuleKey(table, str(number))] = entry
    rules: dict[TableName, list[Rule]] = {}
    for key, entry in entries.items():
        rules.setdefault(key.table, []).append(Rule(key.name, entry.conditions[0], _NOWHERE, "", where=entry.where))
    specs = tuple(TableRules(table, _NOWHERE, tuple(listed)) for table, listed in rules.items())
    rule_set = RuleSet(dialect.name, specs)
    typed = _routed(rule_set, schema, dialect)
    untyped = _routed(rule_set, Schema(), dialect)
    for key, entry in entries.items():
        if key in typed:
            _pin_route(entry, typed[key], untyped.get(key))
        else:
            unread.error(f"{key.table}: {entry.constraint or 'a constraint'} cannot be written as a rule")
            tables[key.table].remove(entry)


def _has_expression(entry: Entry) -> bool:
    if entry.where:
        return True
    return any(e.column is None or "check" in entry.settings for e in expressions_of(entry.conditions[0]))


def _routed(rule_set: RuleSet, schema: Schema, dialect: Dialect) -> dict[_RuleKey, RoutedRule]:
    tables = route_rules(rule_set, schema, dialect, dialect, Diagnostics())
    return {_RuleKey(table.name, routed.rule.name): routed for table in tables for routed in table.rules}


def _pin_route(entry: Entry, typed: RoutedRule, untyped: RoutedRule | None) -> None:
    behaviour = typed.reads.behaviour
    if typed.route is Route.NOT_NULL:
        entry.settings["route"] = "check"
    elif typed.route is Route.PIPELINE and (behaviour.clock or behaviour.hidden_reads or not behaviour.unstable):
        entry.note(f"in the schema, but the rule stays in the pipeline: {typed.reason}")
    elif typed.route is Route.PIPELINE:
        entry.settings["route"] = "constraint"
        entry.comments.append(f"in the schema, although {typed.reason}")
    elif untyped is None or untyped.route is Route.PIPELINE:
        entry.settings["route"] = "constraint"
    elif untyped.route is Route.NOT_NULL:
        entry.settings["route"] = "check"
