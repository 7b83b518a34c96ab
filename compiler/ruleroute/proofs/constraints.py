"""A table's constraints as rules, and which of them the rule file speaks for."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, count

from ruleroute.diagnostics import Diagnostics, InputError, Place
from ruleroute.engine.dialect import Dialect
from ruleroute.migrations.plan.existing import existing_constraints, is_scaffold
from ruleroute.migrations.plan.matching import Matching
from ruleroute.model.conditions import NotNull, Predicate, with_expressions
from ruleroute.model.routes import Reads, Route, RoutedRule
from ruleroute.model.rules import Origin, Rule, TableRules
from ruleroute.model.schema import Constraint, Schema, Table, TypeRule
from ruleroute.proofs.tables import Partial
from ruleroute.reasoning.comparer import Comparer
from ruleroute.routing.classify import classify
from ruleroute.routing.reading import RuleReader


@dataclass
class Constraints:
    """Each rule has a name of its own."""

    rules: list[RoutedRule] = field(default_factory=list)
    # These two go by a rule's name.
    declared: dict[str, Constraint] = field(default_factory=dict)
    of_types: dict[str, TypeRule] = field(default_factory=dict)
    # Those that could not be read.
    unread: list[str] = field(default_factory=list)

    def without(self, constraints: Iterable[Constraint]) -> list[RoutedRule]:
        gone = {id(self.rule_for(constraint)) for constraint in constraints}
        return [routed for routed in self.rules if id(routed) not in gone]

    def rule_for(self, constraint: Constraint) -> RoutedRule | None:
        return self._by_constraint.get(_identity(constraint))

    @cached_property
    def _by_constraint(self) -> dict[Hashable, RoutedRule]:
        of_table = (routed for routed in self.rules if routed.rule.name not in self.of_types)
        return {_identity(self.declared[routed.rule.name]): routed for routed in of_table}


def _identity(constraint: Constraint) -> Hashable:
    """A column has one NOT NULL, whatever it is called."""
    return (
        constraint.condition if isinstance(constraint.condition, NotNull) else (constraint.name, constraint.condition)
    )


def constraints_of(table: Table, schema: Schema, engine: Dialect) -> Constraints:
    """Those that are enforced, and what the columns' domains demand."""
    found = Constraints()
    spec = TableRules(table.name, table.place or Place(""), ())
    reader = RuleReader(spec, schema, engine, engine, Diagnostics())
    tidy = Comparer(table, schema, engine.language).tidy
    for name, constraint, of_type in _declared(table):
        names = chain([name], (f"{name}_{number}" for number in count(2)))
        name = next(free for free in names if free not in found.declared)
        condition = with_expressions(constraint.condition, tidy)
        where = constraint.where and tidy(constraint.where)
        rule = Rule(name, condition, spec.place, "", where=where, origin=Origin.CONSTRAINT)
        reads = Reads((condition.column,)) if isinstance(condition, NotNull) else None
        with suppress(InputError):
            if reads is None:
                reading = reader.read(rule)
                condition, where, reads = reading.condition, reading.where, reading.reads
        if reads is None:
            found.unread.append(name)
            continue
        is_inherited = not isinstance(condition, Predicate) or condition.inherit
        kind = RoutedRule if constraint.validated and is_inherited and not constraint.spares_replication else Partial
        found.rules.append(kind(rule, condition, where, reads, classify(condition, reads, spec)[0], Route.CHECK, ""))
        found.declared[name] = constraint
        if of_type:
            found.of_types[name] = of_type
    return found


def _declared(table: Table) -> Iterator[tuple[str, Constraint, TypeRule | None]]:
    for existing in existing_constraints(table):
        constraint = existing.constraint
        if constraint.enforced and not is_scaffold(existing):
            test = constraint.condition
            yield (
                f"{test.column}_not_null" if isinstance(test, NotNull) else existing.name or "unnamed_constraint",
                constraint,
                None,
            )
    for rule in table.type_rules:
        is_repeat = isinstance(rule.demand, NotNull) and table.columns[rule.column].not_null
        if isinstance(rule.demand, NotNull | Predicate) and not is_repeat:
            yield f"{rule.column}_{rule.type.rpartition('.')[2]}", Constraint(None, rule.demand), rule


def spoken_for(matching: Matching) -> list[Constraint]:
    """The constraints that are a rule's, or were: they follow the rule file, or say nothing besides it."""
    name_key = matching.comparer.language.name_key
    same = (existing for existing, routed in matching.pipeline_rules.items() if routed.rule.is_strict)
    named = (e for e in matching.existing if e.constraint.name and name_key(e.name) in matching.rules_by_constraint)
    return [existing.constraint for existing in (*matching.served.values(), *matching.ours, *same, *named)]


def left_standing(before: Matching, after: Matching) -> list[str]:
    """Others' constraints that said what a rule did, and that `apply` leaves when the rule changes."""
    name_key = before.comparer.language.name_key
    ours = {*before.rules_by_constraint, *(name_key(existing.name) for existing in before.ours)}
    still = spoken_for(after)
    served = (c for c in spoken_for(before) if c not in still and not isinstance(c.condition, NotNull))
    return list(dict.fromkeys(c.name for c in served if c.name and name_key(c.name) not in ours))
