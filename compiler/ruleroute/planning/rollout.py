"""Orders the steps that give the schema its constraints."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ruleroute.diagnostics import Diagnostics
from ruleroute.dialect import Dialect, Language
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
from ruleroute.model.expression import Expression, SqlError, unbound
from ruleroute.model.names import TableName, digest, shortened
from ruleroute.model.routes import Route, RoutedRule, RoutedTable
from ruleroute.model.schema import Constraint, Schema, Table
from ruleroute.model.steps import Addition, Mark, Phase, Step

# A key needs its NOT NULLs, and a reference needs its key, in whichever table that is.
_ORDER = (NotNull, Predicate, Unique, Exclusion, ForeignKey)


@dataclass(frozen=True, slots=True)
class Rollout:
    steps: tuple[Step, ...]
    constraints: int
    already_enforced: int

    def of(self, phase: Phase) -> list[Step]:
        return [step for step in self.steps if step.phase is phase]


def plan_rollout(tables: Sequence[RoutedTable], schema: Schema, engine: Dialect, found: Diagnostics) -> Rollout:
    wanted = _distinct(
        pair
        for table in sorted(tables, key=lambda table: table.name)
        for pair in _additions(table, schema.tables.get(table.name), engine)
    )
    existing = {name: _Existing(table, schema, engine.language) for name, table in schema.tables.items()}
    missing = [(rule, a) for rule, a in wanted if a.table not in existing or not existing[a.table].has(a)]
    missing.sort(key=lambda pair: _ORDER.index(Predicate if _is_check(pair[1]) else type(pair[1].condition)))
    rollout = digest("\0".join(f"{a.table} {a.name} {a.mark.definition}" for _, a in missing), 8)
    forward: list[Step] = []
    backward: list[list[Step]] = []
    for routed, addition in missing:
        try:
            steps = engine.steps(replace(addition, mark=replace(addition.mark, rollout=rollout)), schema)
        except SqlError as error:
            found.error(error.message, routed.rule.place, error.remedy)
            continue
        forward += (step for step in steps if step.phase is not Phase.DROP)
        backward.append([step for step in steps if step.phase is Phase.DROP])
        for hazard in dict.fromkeys(hazard for step in steps for hazard in step.hazards):
            found.warn(hazard, routed.rule.place)
    drops = [step for steps in reversed(backward) for step in steps]
    return Rollout((*forward, *drops), len(missing), len(wanted) - len(missing))


def _distinct(pairs: Iterable[tuple[RoutedRule, Addition]]) -> list[tuple[RoutedRule, Addition]]:
    """Rules that say the same share one constraint, unless each asks for one by name."""
    alike: dict[tuple[TableName, str], list[tuple[RoutedRule, Addition]]] = {}
    for rule, addition in pairs:
        alike.setdefault((addition.table, addition.mark.definition), []).append((rule, addition))
    return [pair for group in alike.values() for pair in [p for p in group if p[1].named] or group[:1]]


def _is_check(addition: Addition) -> bool:
    return isinstance(addition.condition, NotNull) and addition.where is not None


def _additions(table: RoutedTable, target: Table | None, engine: Dialect) -> Iterator[tuple[RoutedRule, Addition]]:
    rules = [rule for rule in table.rules if rule.route is not Route.PIPELINE]
    mandatory = {column.name for column in target.columns.values() if column.not_null} if target else set()
    for rule in rules:
        mandatory.update(rule.reads.columns if rule.route in (Route.NOT_NULL, Route.PRIMARY_KEY) else ())

    def addition(rule: RoutedRule, name: str, condition: Condition) -> tuple[RoutedRule, Addition]:
        mark = Mark(_definition(condition, rule.where), "", table.spec.project, rule.rule.name)
        own = frozenset(mandatory.intersection(rule.reads.columns))
        return rule, Addition(
            table.name, name, condition, rule.where, mark, rule.assumed, own, name == rule.rule.constraint
        )

    for rule in rules:
        yield addition(rule, rule.constraint_name, rule.condition)
    for rule in rules:
        for column in rule.reads.columns if rule.route is Route.PRIMARY_KEY else ():
            name = shortened(f"nn_{rule.constraint_name}_{column}", engine.name_fits)
            yield addition(rule, name, NotNull(column))


def _stands(constraint: Constraint) -> bool:
    """Whether nothing is left to do for it: it is validated, or it is only meant to be declared."""
    condition = constraint.condition
    return constraint.validated or (isinstance(condition, Predicate | ForeignKey) and not condition.enforced)


@dataclass(frozen=True)
class _Existing:
    """The constraints that hold for all of a table's rows."""

    table: Table
    schema: Schema
    language: Language

    @cached_property
    def definitions(self) -> set[str]:
        columns = (NotNull(column.name) for column in self.table.columns.values() if column.not_null)
        return {
            *(_definition(column, None) for column in columns),
            *(self.tidied(c.condition, c.where) for c in self.table.constraints if _stands(c)),
        }

    def tidied(self, condition: Condition, where: Expression | None) -> str:
        def tidy(expression: Expression) -> Expression:
            return expression if expression.column else self.language.tidy(expression, self.table, self.schema)

        return _definition(with_expressions(condition, tidy), where and tidy(where))

    def has(self, addition: Addition) -> bool:
        """By its mark too, since the catalog may spell a constant in another way."""
        is_helper = isinstance(addition.condition, NotNull) and addition.where is None
        marked = any(done and mark.startswith(addition.mark.any_rollout) for mark, done in self.table.marks)
        return (marked and not is_helper) or self.tidied(addition.condition, addition.where) in self.definitions


def _definition(condition: Condition, where: Expression | None) -> str:
    """A hash that is equal for constraints that do the same, whether read from rules or from a schema."""
    options: list[object] = []
    match condition:
        case Predicate():
            options += ["no inherit"] * (not condition.inherit) + ["not enforced"] * (not condition.enforced)
        case Unique() | Exclusion():
            options += [condition.deferrable]
        case ForeignKey():
            options += [condition.deferrable, condition.on_delete, condition.on_update, *condition.on_delete_columns]
            options += ["not enforced"] * (not condition.enforced)
            condition = replace(condition, flags_null=())
    text = meaning(with_expressions(condition, unbound), where and unbound(where))
    return digest(text + "".join(f"\0{option or ''}" for option in options))
