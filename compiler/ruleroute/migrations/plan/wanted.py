"""The constraints that routed rules call for."""

from collections.abc import Hashable, Iterator
from dataclasses import replace

from ruleroute.engine.dialect import Dialect
from ruleroute.migrations.plan.owners import Owner
from ruleroute.model.conditions import (
    Condition,
    Exclusion,
    ForeignKey,
    NotNull,
    Predicate,
    Unique,
    meaning,
    with_expressions,
)
from ruleroute.model.expression import Expression, unbound
from ruleroute.model.marks import Mark
from ruleroute.model.names import digest, shortened
from ruleroute.model.orm import Models
from ruleroute.model.patterns import without_tenant
from ruleroute.model.routes import Route, RoutedRule, RoutedTable
from ruleroute.model.schema import Table
from ruleroute.model.steps import Addition, Existing
from ruleroute.reasoning.comparer import Comparer, Meaning


def mandatory_columns(table: RoutedTable, target: Table | None, owner: Owner) -> set[str]:
    """Without those whose NOT NULL is this project's, and goes unless a rule still asks for it."""
    mandatory = set()
    columns = target.columns.values() if target else ()
    for column in columns:
        if column.not_null and not owner.owns(Mark.within(column.not_null_comment) or Mark.within(column.comment)):
            mandatory.add(column.name)
    for rule in table.rules:
        if rule.route in (Route.NOT_NULL, Route.PRIMARY_KEY):
            mandatory.update(rule.reads.columns)
    return mandatory


def wanted_constraints(
    table: RoutedTable, comparer: Comparer, engine: Dialect, owner: Owner
) -> dict[Addition, Meaning]:
    """Rules that say the same share one constraint, unless each asks for one by name."""
    alike: dict[Hashable, list[Addition]] = {}
    meanings = {}
    for addition in _additions(table, set(comparer.mandatory), engine, owner):
        meanings[addition] = comparer.meaning(addition.condition, addition.where)
        key = meanings[addition].written, options(addition.condition, addition.where)
        alike.setdefault(key, []).append(addition)
    wanted = []
    for group in alike.values():
        named = [addition for addition in group if addition.named]
        wanted += named or group[:1]
    return {addition: meanings[addition] for addition in wanted}


def _additions(table: RoutedTable, mandatory: set[str], engine: Dialect, owner: Owner) -> Iterator[Addition]:
    def addition(routed: RoutedRule, name: str, condition: Condition) -> Addition:
        rule = routed.rule
        columns = frozenset(routed.reads.columns)
        if isinstance(condition, NotNull) and not routed.where:
            columns = frozenset([condition.column])
        return Addition(
            table.name,
            name,
            condition,
            routed.where,
            owner.mark(definition(table.spec.project, condition, routed.where, table.spec.tenant), rule.name, name),
            rule.place,
            columns,
            routed.assumed,
            frozenset(mandatory.intersection(routed.reads.columns)),
            named=name == rule.constraint,
        )

    rules = [rule for rule in table.rules if rule.route is not Route.PIPELINE]
    for rule in rules:
        yield addition(rule, rule.constraint_name, rule.condition)
    for rule in rules:
        if rule.route is not Route.PRIMARY_KEY:
            continue
        for column in rule.reads.columns:
            name = shortened(f"nn_{rule.constraint_name}_{column}", engine.name_fits)
            yield replace(addition(rule, name, NotNull(column)), implied=True)


def conventional_names(addition: Addition, models: Models, engine: Dialect) -> list[str]:
    """The second is for where another constraint has the first."""
    name = None if addition.named else models.convention(addition)
    if not name:
        return []
    return [shortened(name, engine.name_fits), shortened(f"{name}_{addition.mark.definition[:6]}", engine.name_fits)]


def has_options_of(existing: Existing, addition: Addition) -> bool:
    return options(existing.condition, existing.constraint.where) == options(addition.condition, addition.where)


def options(condition: Condition, where: Expression | None) -> tuple[object, ...]:
    """All that tells two constraints apart which refuse the same rows."""
    match condition:
        case NotNull() if where is None:
            return ("not null",)
        case NotNull():
            return ("check", True, True)
        case Predicate():
            return ("check", condition.inherit, condition.enforced)
        case Unique():
            bare = condition.index or where is not None or condition.columns is None
            shape = [key.column for key in condition.keys], condition.include, [o.lower() for o in condition.orderings]
            return ("key", condition.primary, bare, condition.nulls_equal, condition.deferrable, str(shape))
        case Exclusion():
            return ("exclusion", condition.using, condition.deferrable, condition.include, condition.orderings)
        case ForeignKey():
            actions = *condition.actions, condition.on_delete_columns
            return (
                "reference",
                condition.columns,
                condition.match_full,
                condition.enforced,
                condition.deferrable,
                *actions,
            )


def definition(project: str | None, condition: Condition, where: Expression | None, tenant: str | None = None) -> str:
    """A hash of a rule as it is written, whatever its name. It is stored in marks: never change it."""
    plain = replace(condition, flags_null=()) if isinstance(condition, ForeignKey) else condition
    plain_where = unbound(where) if where else None
    text = without_tenant(meaning(with_expressions(plain, unbound), plain_where), tenant)
    return digest(f"{project or ''}\0{text}\0{options(condition, where)}")
