"""Classifies a rule on the batch as a whole. None can be a constraint."""

from dataclasses import replace

from ruleroute.diagnostics import Place, refusal
from ruleroute.engine.dialect import Dialect
from ruleroute.model.batch import Freshness, Query
from ruleroute.model.conditions import NotNull
from ruleroute.model.feeds import ValueKind
from ruleroute.model.routes import Route, RoutedRule, RuleClass
from ruleroute.model.rules import TableRules
from ruleroute.model.schema import Schema
from ruleroute.routing.reading import Reading

_NOT_DATES = (ValueKind.INTEGER, ValueKind.NUMBER, ValueKind.TEXT)


def route_batch_rule(reading: Reading, table: TableRules, schema: Schema, engine: Dialect) -> RoutedRule:
    rule = reading.rule
    reads = reading.reads
    test = rule.batch
    rule_class = RuleClass.CROSS_ROW
    because = "judges the batch as a whole"
    if isinstance(test, Query):
        require_dialect(test.dialect, engine, "query", rule.place_of("query"))
        if others := [name for name in test.tables if name not in (table.name, table.source)]:
            rule_class = RuleClass.CROSS_TABLE
            because = f"is a query that reads {others[0]}"
        clock = "reads the clock" if test.reads_clock else None
        behaviour = replace(reads.behaviour, clock=clock)
        reads = replace(reads, tables=test.tables, behaviour=behaviour)
    elif isinstance(test, Freshness) and isinstance(reading.condition, NotNull):
        target = schema.tables.get(table.name)
        name = reading.condition.column
        if target and engine.kind_of(target.columns[name], schema) in _NOT_DATES:
            raise refusal(f"{name} holds no dates", rule.place_of("freshness"), "Name a date or a timestamp.")
        rule_class = RuleClass.TEMPORAL
        because = f"holds the newest {name} against the clock"
    reason = f"{because}; a constraint sees only the row being written"
    return RoutedRule(rule, reading.condition, reading.where, reads, rule_class, Route.PIPELINE, reason)


def require_dialect(written_for: str, engine: Dialect, key: str, place: Place) -> None:
    if written_for != engine.name:
        remedy = f"Give each engine its own: `{key}: {{{written_for}: ..., {engine.name}: ...}}`."
        raise refusal(f"`{key}` is written for {written_for}, and whole statements are not translated", place, remedy)
