"""Names constraints."""

import re
from collections import Counter
from dataclasses import replace

from ruleroute.diagnostics import Diagnostics
from ruleroute.engine.dialect import Dialect
from ruleroute.model.conditions import Unique
from ruleroute.model.names import TableName, digest, shortened
from ruleroute.model.routes import Route, RoutedRule, RoutedTable

PREFIXES = {
    Route.NOT_NULL: "nn",
    Route.CHECK: "ck",
    Route.UNIQUE: "uq",
    Route.PRIMARY_KEY: "pk",
    Route.EXCLUSION: "ex",
    Route.FOREIGN_KEY: "fk",
}


def name_constraints(tables: list[RoutedTable], engine: Dialect, found: Diagnostics) -> list[RoutedTable]:
    """Give every constraint a name that fits the engine and is free in its schema."""
    derived: dict[tuple[TableName, str], str] = {}
    for table in tables:
        for routed in table.rules:
            if routed.route is not Route.PIPELINE and not routed.rule.constraint:
                derived[table.name, routed.rule.name] = _derived(table.name, routed)
    uses = Counter((table.schema, name) for (table, _), name in derived.items())
    uses.update((t.name.schema, r.rule.constraint) for t in tables for r in t.rules if r.rule.constraint)
    shown = {t.name: f"*.{t.name.name}" if t.spec.tenant else str(t.name) for t in tables}  # all tenants alike
    given: dict[tuple[object, str], RoutedRule] = {}

    def name_of(table: TableName, routed: RoutedRule) -> str:
        rule = routed.rule
        if not rule.constraint:
            name = derived[table, rule.name]
            if uses[table.schema, name] > 1:  # a_b with c, and a with b_c
                name += "_" + digest(f"{shown[table]}\0{rule.name}", 8)
            return shortened(name, engine.name_fits)
        place = rule.place_of("constraint")
        if not engine.name_fits(rule.constraint):
            found.error(f"the constraint's name is too long for {engine.title}", place, "Shorten it.")
        # A key's index takes its name from the whole schema.
        indexed = routed.route in (Route.UNIQUE, Route.PRIMARY_KEY, Route.EXCLUSION)
        bare_index = isinstance(routed.condition, Unique) and routed.condition.index
        scopes: list[object] = []
        if not bare_index:
            scopes.append(table)
        if indexed:
            scopes.append(table.schema)
        for scope in scopes:
            if (first := given.setdefault((scope, rule.constraint), routed)) is not routed:
                message = f"duplicate constraint name {rule.constraint!r}, first at {first.rule.place}"
                found.error(message, place, "Give each constraint its own name.")
        return rule.constraint

    def named(table: TableName, routed: RoutedRule) -> RoutedRule:
        if routed.route is Route.PIPELINE:
            return routed
        return replace(routed, constraint_name=name_of(table, routed))

    return [replace(table, rules=tuple(named(table.name, routed) for routed in table.rules)) for table in tables]


def _derived(table: TableName, routed: RoutedRule) -> str:
    stem = routed.rule.name
    if "name" not in routed.rule.places:
        # The prefix already says what the derived rule name spells out.
        stem = f"_{stem}".replace(f"_{routed.route}", "").replace("_accepted_values", "_values")
    words = f"{PREFIXES[routed.route]} {table.name} {stem}".lower()
    return "_".join(re.findall(r"[^\W_]+", words))
