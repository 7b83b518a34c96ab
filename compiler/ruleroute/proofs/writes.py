"""Finds what the schema itself writes and the rules refuse: defaults, and the actions of foreign keys."""

from collections.abc import Iterator, Sequence

from ruleroute.model.codes import LintCode
from ruleroute.model.conditions import ForeignKey
from ruleroute.model.routes import RoutedRule
from ruleroute.model.typed import Operation
from ruleroute.proofs.faults import Fault, Group, do, listed, routed_of
from ruleroute.proofs.goals import Goal
from ruleroute.proofs.tables import RowRule, RowTable, is_held


def _is_set_by_trigger(table: RowTable, column: str) -> bool:
    if table.target is None:
        return False
    family = (table.target, *table.schema.ancestors(table.target), *table.schema.descendants(table.name))
    return any(column in member.rewritten for member in family)


def _has_default(group: Group, column: str) -> Goal | None:
    """None if there is no telling what it is."""
    prover = group.prover
    described = prover.table.columns[column]
    if column in prover.defaults:
        return Goal(prover.defaults[column])
    has_none = prover.table.target and not (described.default or described.sequenced or described.generated)
    return Goal(prover.encoder.column(column).null) if has_none else None


def refused_defaults(group: Group, rules: Sequence[RowRule]) -> Iterator[Fault]:
    table = group.prover.table
    strict = [rule for rule in rules if rule.rule.is_strict]
    for column in dict.fromkeys(name for rule in strict if not rule.is_plain for name in rule.columns):
        value = table.default(column)
        # DEFAULT NULL is how a dump says that there is none.
        is_null = value and any(node.operation is Operation.NULL for node in (value, *value.args[:1]))
        if is_null or column not in group.prover.defaults:
            continue
        is_free = not _is_set_by_trigger(table, column)
        if is_free and (core := group.cause([Goal(group.prover.defaults[column])], group.passing(strict))):
            text = table.default_text(column)
            default = table.columns[column].default if text is None else repr(text)
            said = f"{do(core, 'refuse')} the default of {column}, {default}, and so every row that leaves it out"
            yield Fault(
                LintCode.DEFAULT_REFUSED, routed_of(core), said, "Change the default, or drop it.", column=column
            )


def refused_actions(group: Group, rules: Sequence[RowRule], references: Sequence[RoutedRule]) -> Iterator[Fault]:
    """An action is no load, so only constraints stand in its way."""
    table = group.prover.table
    held = [rule for rule in rules if is_held(rule.routed)]
    for routed in references:
        key = routed.condition
        assert isinstance(key, ForeignKey)
        for event, action, changed in (("delete", key.on_delete, key.on_delete_columns), ("update", key.on_update, ())):
            columns = [name for name in map(table.column, changed or key.columns) if name in group.prover.columns]
            if action not in ("set null", "set default") or any(_is_set_by_trigger(table, name) for name in columns):
                continue
            nulls = [Goal(group.prover.encoder.column(name).null) for name in columns]
            goals = nulls if action == "set null" else [goal for name in columns if (goal := _has_default(group, name))]
            if goals and (core := group.cause(goals, group.passing(held))):
                written = f"ON {event} {action}".upper()
                said = (
                    f"{routed.rule.name} has {written}, but {do(core, 'refuse')} that for {listed(columns)}, "
                    f"so {'a delete from' if event == 'delete' else 'a change of the key in'} {key.parent} fails"
                )
                remedy = "Choose another action, or let the column take the value."
                yield Fault(LintCode.ACTION_REFUSED, (routed, *routed_of(core)), said, remedy)
