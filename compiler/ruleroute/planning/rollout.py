"""Orders the steps that give the schema its constraints."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ruleroute.diagnostics import Diagnostics
from ruleroute.dialect import Dialect
from ruleroute.model.conditions import Condition, Exclusion, ForeignKey, NotNull, Predicate, Unique, meaning
from ruleroute.model.expression import Expression, Node, Op, SqlError
from ruleroute.model.names import TableName, digest, shortened
from ruleroute.model.routes import Route, RoutedRule, RoutedTable
from ruleroute.model.schema import Schema, Table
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
    wanted: dict[tuple[TableName, str], tuple[RoutedRule, Addition]] = {}
    for table in sorted(tables, key=lambda table: table.name):
        for rule, addition in _additions(table, schema.tables.get(table.name), engine):
            wanted.setdefault((table.name, addition.mark.definition), (rule, addition))
    existing = {name: _definitions(table) for name, table in schema.tables.items()}
    missing = [pair for (name, definition), pair in wanted.items() if definition not in existing.get(name, ())]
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
        return rule, Addition(table.name, name, condition, rule.where, mark, rule.assumed, own)

    for rule in rules:
        yield addition(rule, rule.constraint_name, rule.condition)
    for rule in rules:
        for column in rule.reads.columns if rule.route is Route.PRIMARY_KEY else ():
            name = shortened(f"nn_{rule.constraint_name}_{column}", engine.name_fits)
            yield addition(rule, name, NotNull(column))


def _definitions(table: Table) -> set[str]:
    """The definitions of the constraints that hold for all of the table's rows."""
    return {
        *(_definition(NotNull(column.name), None) for column in table.columns.values() if column.not_null),
        *(_definition(c.condition, c.where) for c in table.constraints if c.validated),
    }


def _definition(condition: Condition, where: Expression | None) -> str:
    """A hash that is equal for constraints that do the same, whether read from rules or from a schema."""
    options: tuple[object, ...] = ()
    match condition:
        case Predicate(expression):
            condition = replace(condition, expression=_unbound(expression))
        case Unique(keys) | Exclusion(keys):
            options = (condition.deferrable,)
            condition = replace(condition, keys=tuple(map(_unbound, keys)))
        case ForeignKey():
            options = (condition.deferrable, condition.on_delete, condition.on_update)
            condition = replace(condition, flags_null=())
    return digest(meaning(condition, where and _unbound(where)) + "".join(f"\0{o or ''}" for o in options))


def _unbound(expression: Expression) -> Expression:
    def plain(node: Node) -> Node:
        if node.op in (Op.OWN, Op.NAME):
            return Node(Op.NAME, (node.text,))
        return node.with_args(tuple(map(plain, node.args))) if node.args else node

    return Expression(expression.sql, plain(expression.tree))
