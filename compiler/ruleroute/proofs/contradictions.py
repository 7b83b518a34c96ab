"""Finds the rules that cannot all be true."""

from collections.abc import Iterator, Sequence

from ruleroute.model.codes import LintCode
from ruleroute.model.conditions import Predicate
from ruleroute.model.typed import Operation
from ruleroute.proofs.faults import Fault, Group, do, listed, names, routed_of
from ruleroute.proofs.goals import Goal
from ruleroute.proofs.tables import RowRule

_SEE_NULL = {
    *(Operation.IS_NULL, Operation.IS_NOT_NULL, Operation.IS_UNKNOWN, Operation.DISTINCT, Operation.COALESCE),
    *(Operation.IS_TRUE, Operation.IS_FALSE, Operation.CASE),
}


def contradictions(group: Group, rules: list[RowRule]) -> Iterator[Fault]:
    """Takes their rules out of `rules`, since anything follows from those."""
    rules[:] = [rule for rule in rules if not _closes_parent(rule)]
    while any(not rule.is_plain for rule in rules) and (core := _contradiction(group, rules)):
        yield _fault(group, core)
        rules[:] = [rule for rule in rules if rule.is_plain or rule not in core]


def _closes_parent(rule: RowRule) -> bool:
    """CHECK (false) NO INHERIT is the way to keep rows out of a table that others inherit from."""
    return isinstance(rule.test.condition, Predicate) and not rule.test.condition.inherit and not rule.columns


def _contradiction(group: Group, rules: Sequence[RowRule]) -> list[RowRule] | None:
    """A rule that wants one of two columns empty leaves the other's rules unknown, and that is no contradiction."""
    prover = group.prover
    core = group.cause([], [prover[rule].holds for rule in rules])
    blind = [rule for rule in rules if not any(node.operation in _SEE_NULL for node in prover[rule].nodes)]
    if core is None or len(core) == 1 or {*core} <= {*blind}:
        return core
    cores = [group.cause([], [prover[rule].holds for rule in blind])]
    for rule in rules:
        if any(core and len(core) <= 2 for core in cores):  # one rule by itself would have been found
            break
        others = group.cause([prover[rule].holds], group.passing(other for other in rules if other is not rule))
        cores.append(None if others is None else [other for other in rules if other is rule or other in others])
    return min(filter(None, cores), key=len, default=None)


def _fault(group: Group, core: Sequence[RowRule]) -> Fault:
    prover = group.prover
    said = f"{names(core)} cannot {'both' if len(core) == 2 else 'all'} be true"
    if len(routed_of(core)) == 1:
        said = f"{core[0].name} can never be true"
    fate = "refused" if all(rule.rule.is_strict for rule in core) else "flagged"
    required = [rule for rule in group.rules if rule.is_plain and rule.rule.is_strict]
    if prover.is_impossible(group.passing([*core, *required])):
        said += f", so every row is {fate}"
    else:
        optional = [name for rule in core for name in rule.columns if not any(name in r.columns for r in required)]
        said += f", so every row is {fate} unless {listed(optional or ['a value'], 'or')} is NULL"
    ordered = sorted(core, key=lambda rule: not rule.is_written)
    return Fault(
        LintCode.CONTRADICTION,
        routed_of(ordered),
        said,
        "Correct it." if len(core) == 1 else "Correct one, or remove it.",
    )


def dead_scopes(group: Group, rules: Sequence[RowRule]) -> Iterator[Fault]:
    """A rule that other rules contradict wherever it applies."""
    reported: set[RowRule] = set()
    for rule in rules:
        goals = group.prover[rule]
        where = rule.test.where
        if (
            not (where and goals.tree)
            or rule in reported
            or not any(node.operation is Operation.COLUMN for node in goals.tree.walk())
        ):
            continue
        others = [other for other in rules if other is not rule and other.rule.is_strict]
        core = group.cause([goals.holds, Goal(goals.applies)], group.passing(others))
        if core is None or group.prover.is_impossible([Goal(goals.applies), *group.passing(others)]):
            continue
        reported.update(core)
        said = f"where {where.sql}, {rule.name} can never be true"
        if core:
            said += f": {do(core, 'refuse')} every such row for which it is"
        yield Fault(LintCode.DEAD_SCOPE, routed_of([rule, *core]), said, "Correct one of the rules, or its `where`.")
