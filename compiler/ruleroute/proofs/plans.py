"""What the solver says of a plan. It changes no step, and runs nothing on the server."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from ruleroute.migrations.apply.review import Review
from ruleroute.migrations.plan.rollout import Migration
from ruleroute.model.conditions import ForeignKey, Predicate, Unique, all_expressions
from ruleroute.model.names import TableName
from ruleroute.model.results import TableEffect
from ruleroute.model.routes import RoutedRule, RoutedTable
from ruleroute.model.schema import Constraint
from ruleroute.model.steps import Action, Effect, Existing
from ruleroute.project import Project
from ruleroute.proofs.constraints import Constraints
from ruleroute.proofs.contradictions import contradictions
from ruleroute.proofs.diff import table_diff, versions
from ruleroute.proofs.effects import Side
from ruleroute.proofs.faults import Group
from ruleroute.proofs.keys import acts_alike
from ruleroute.proofs.lint import is_ignored
from ruleroute.proofs.reasoner import Reasoner, reasoning
from ruleroute.proofs.tables import RowTable, is_held

# Of more than so many nodes in a table's rules, or in a group of them, a plan proves nothing. `lint` and `diff` do.
_MOST_NODES = 3000


def reviewed(project: Project, migration: Migration, *, count: bool, has_older: bool) -> Review:
    with reasoning(project, asks_server=False) as reasoner:
        _warn_of_contradictions(reasoner, migration)
        neutral = frozenset(action for pair in versions(project) for action in _neutral(reasoner, migration, *pair))
        pairs = versions(project) if has_older else ()
        diffs = [table_diff(reasoner, before, after, shown=False, count=False) for before, after in pairs]
    effects = tuple(TableEffect(table=table.table, effect=table.effect) for table in diffs if table.changes)
    return replace(Review.of(project, migration, count=count), neutral=neutral, effects=effects)


def warn_of_contradictions(project: Project, migration: Migration) -> None:
    with reasoning(project, asks_server=False) as reasoner:
        _warn_of_contradictions(reasoner, migration)


def _warn_of_contradictions(reasoner: Reasoner, migration: Migration) -> None:
    """Among the rules that the plan puts into the schema, and those that are there to stay."""
    project = reasoner.project
    for written in project.tables:
        added = {addition.mark.rule for addition in migration.added.get(written.name, ())}
        if not added:
            continue
        rules = [routed for routed in written.rules if routed.rule.is_strict]
        conditions = [*(routed.condition for routed in rules), *(c.condition for c in _declared(project, written.name))]
        if not any(isinstance(condition, Predicate) for condition in conditions):
            continue
        table = reasoner.table(written.name, [written])
        gone = [
            e.constraint for e in (*migration.dropped.get(written.name, ()), *migration.claimed.get(written.name, ()))
        ]
        for members in table.groups(table.row_rules([*rules, *reasoner.constraints(written.name).without(gone)])):
            if not any(rule.is_written and rule.name in added for rule in members) or all(r.is_plain for r in members):
                continue
            if not _is_small(rule.routed for rule in members):
                continue
            group = Group(reasoner.prover(table, members), members, is_thorough=False)
            for fault in contradictions(group, list(members)):
                if not is_ignored(project, written.name, fault):
                    remedy = "Correct that before the constraints are added; `ruleroute lint` shows all such problems."
                    project.found.warn(
                        f"{written.name} has a contradiction: {fault.message}", fault.rules[0].rule.place, remedy
                    )
                    break


def _declared(project: Project, name: TableName) -> Sequence[Constraint]:
    table = project.matcher.schema.tables.get(name)
    return table.constraints if table else ()


def _neutral(reasoner: Reasoner, migration: Migration, older: RoutedTable, written: RoutedTable) -> Iterator[Action]:
    """Those that add what held anyway, or drop what still holds."""
    name = written.name
    actions = [a for a in migration.actions.get(name, ()) if any(step.effect is not Effect.NEUTRAL for step in a.steps)]
    if not actions:
        return
    constraints = reasoner.constraints(name)
    dropped = migration.dropped.get(name, ())
    before = [*constraints.rules, *filter(is_held, older.rules if reasoner.project.schema.origin != "database" else ())]
    after = [*constraints.without(existing.constraint for existing in dropped), *filter(is_held, written.rules)]
    table = reasoner.table(name, [older, written])
    by_name = {routed.rule.name: routed for routed in written.rules}
    added = {action: by_name.get(action.proves.mark.rule) for action in actions if action.proves}
    removed = {action: _as_rule(action.removes, constraints, older) for action in actions if action.removes}
    for rules, asked in ((before, added), (after, removed)):
        columns = {column for routed in rules for column in routed.reads.columns}
        subjects = {action: routed for action, routed in asked.items() if routed and columns & {*routed.reads.columns}}
        if subjects and _is_small([*rules, *subjects.values()]):
            yield from _implied(reasoner, table, rules, subjects)


def _implied(
    reasoner: Reasoner, table: RowTable, rules: Sequence[RoutedRule], subjects: Mapping[Action, RoutedRule]
) -> Iterator[Action]:
    held = [*map(_as_constraint, rules)]
    side = Side(reasoner, table, held)
    side.expect(routed for routed in subjects.values() if not isinstance(routed.condition, Unique | ForeignKey))
    for action, routed in subjects.items():
        asked = side
        if isinstance(routed.condition, Unique | ForeignKey):
            routed = _as_constraint(routed)
            asked = Side(reasoner, table, [own for own in held if acts_alike(own, routed)])
            asked.expect([routed])
        if asked.implies(routed):
            yield action


def _as_constraint(routed: RoutedRule) -> RoutedRule:
    """Only a load chooses among duplicates."""
    key = routed.condition
    return replace(routed, condition=replace(key, keep=())) if isinstance(key, Unique) else routed


def _is_small(rules: Iterable[RoutedRule]) -> bool:
    parts = (part for routed in rules for part in all_expressions(routed.condition, routed.where))
    return sum(1 for part in parts for _ in part.tree.walk()) <= _MOST_NODES


def _as_rule(existing: Existing, constraints: Constraints, older: RoutedTable) -> RoutedRule | None:
    if existing.evidence != "seen":
        return next((routed for routed in older.rules if routed.rule.name == existing.rule), None)
    return constraints.rule_for((existing.formerly or existing).constraint)
