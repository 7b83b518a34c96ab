"""Finds the rules that never fail or that others imply, and the listed values that no row can have."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ruleroute.model.codes import LintCode
from ruleroute.model.conditions import ForeignKey, Predicate, Unique
from ruleroute.model.routes import RoutedRule
from ruleroute.model.rules import Origin, Severity
from ruleroute.model.typed import ColumnRef, Comparison, Constant, Operation, Typed
from ruleroute.proofs.faults import Fault, Group, do, listed, names, routed_of
from ruleroute.proofs.goals import Goal, Goals
from ruleroute.proofs.keys import acts_alike, implies
from ruleroute.proofs.tables import RowRule, covers_all, is_held
from ruleroute.reasoning.comparer import Comparer

LISTED_NULL = "with NULL in the list, any other value gives NULL, which a CHECK accepts"
_LISTS = (Operation.IN, Operation.ANY, Operation.OR)
_MOST_VALUES = 1000
_SHOWN = 5


def never_failing(group: Group, rules: list[RowRule]) -> Iterator[Fault]:
    """Takes them out of `rules`."""
    for rule in [rule for rule in rules if not rule.is_plain]:
        goals = group.prover[rule]
        # To raise an error may be all that a cast is there for. But nobody means to compare with NULL.
        if group.cause([goals.fails if _compared_null(goals) else goals.is_broken]) is None:
            continue
        rules.remove(rule)
        if not _restates_enum(group, goals):
            cause, remedy = _cause(group, goals)
            yield Fault(LintCode.NEVER_FAILS, (rule.routed,), f"{rule.name} can never fail: {cause}", remedy, cause)


def _compared_null(goals: Goals) -> list[Typed]:
    tests = (node for node in goals.nodes if node.operation is Operation.COMPARE)
    return [test for test in tests if any(arg.uncast.operation is Operation.NULL for arg in test.args)]


def _restates_enum(group: Group, goals: Goals) -> bool:
    """As `derive` writes it, for the engines that have no such type."""
    rule = goals.rule
    labels = group.prover.encoder.domains[rule.columns[0]].limits.labels if len(rule.columns) == 1 else None
    values = {node.text for node in goals.nodes if isinstance(node, Constant)}
    return labels is not None and not is_held(rule.routed) and values == {*labels}


def _cause(group: Group, goals: Goals) -> tuple[str, str]:
    """With a remedy."""
    if nulls := _compared_null(goals):
        if any(
            node.operation in (Operation.IN, Operation.ANY, Operation.ALL) and nulls[0] in node.args
            for node in goals.nodes
        ):
            return LISTED_NULL, "Take NULL out of the list. It passes without being listed."
        return "a comparison with NULL gives NULL, which a CHECK accepts", "Write IS NULL or IS NOT NULL."
    if goals.scope and group.prover.is_impossible([Goal(goals.applies)]):
        return "its `where` is never true", "Correct the `where`."
    table = group.prover.table
    types = [f"{name} {(table.target or table).columns[name].storage}".strip() for name in goals.rule.columns]
    if not (types and table.target):
        return "no values make it false", "Write what it was meant to say, or remove it."
    return f"no values of {listed(types)} make it false", "Write what it was meant to say, or remove it."


def _stands_for(one: RoutedRule, other: RoutedRule) -> bool:
    """Whether a finding of the one does all that a finding of the other would."""
    if not covers_all(one):
        return False
    if one.rule.is_strict:
        return is_held(one) or not is_held(other)
    severities = list(Severity)
    is_as_grave = severities.index(one.rule.severity) <= severities.index(other.rule.severity)
    return not one.rule.tolerate and other.rule.severity is not Severity.ERROR and is_as_grave


def implied(group: Group, rules: list[RowRule], subjects: Sequence[RowRule]) -> Iterator[Fault]:
    """Takes them out of `rules`, so that of two which say the same, one stays: the stricter, or else the first."""
    prover = group.prover
    ranked = sorted(subjects, key=lambda rule: (not rule.rule.is_strict, rule.is_written, not rule.is_plain))
    # Rules of one standing have the same others to stand for them.
    standing: dict[object, set[RowRule]] = {}
    for rule in (rule for rule in reversed(ranked) if rule in rules):
        key = rule.rule.severity, is_held(rule.routed)
        if key not in standing:
            standing[key] = {other for other in rules if _stands_for(other.routed, rule.routed)}
        others = [other for other in rules if other in standing[key] and other is not rule]
        if rule.is_plain:  # to say it beside a primary key is usual, and keeps it when the key changes
            others = [other for other in others if not other.is_part]
        core = group.cause([prover[rule].is_broken], group.passing(others)) if others else None
        if not core:
            continue
        if rule.is_written and rule.rule.is_strict and (twin := _twin(group, rule, others)):
            rules.remove(twin)
            continue
        rules.remove(rule)
        yield _redundant(group, rule, core)


def _twin(group: Group, rule: RowRule, others: Sequence[RowRule]) -> RowRule | None:
    """A constraint that says just what the rule does, in other words."""
    one = group.prover[rule]
    for other in (
        group.prover[other] for other in others if not other.is_written and {*other.columns} == {*rule.columns}
    ):
        if all(group.prover.is_impossible([a.passes, b.is_broken]) for a, b in ((one, other), (other, one))):
            return other.rule
    return None


def _redundant(group: Group, rule: RowRule, core: Sequence[RowRule]) -> Fault:
    goals = group.prover[rule]
    remedy = "Remove it, or correct it."
    if goals.scope and group.prover.is_impossible([Goal(goals.applies), *group.passing(core)]):
        said = f"{rule.name} never applies: {do(core, 'flag')} every row for which its `where` is true"
    elif not rule.rule.is_strict and all(other.rule.is_strict for other in core):
        said = f"{rule.name} ({rule.rule.severity}) lets no row through: {do(core, 'refuse')} every row that it flags"
        remedy = f"To let such rows load, loosen {names(core)}. Otherwise remove {rule.name}."
    else:
        said = f"{rule.name} adds nothing: {do(core, 'flag')} every row that it flags"
    return Fault(LintCode.REDUNDANT, routed_of([rule, *core]), said, remedy)


def implied_keys(rules: Sequence[RoutedRule], comparer: Comparer, referred: set[frozenset[str]]) -> Iterator[Fault]:
    """`referred` has the columns of each key that a foreign key needs."""
    kept = list(rules)
    for routed in sorted(rules, key=lambda routed: routed.rule.origin is Origin.WRITTEN)[::-1]:
        key = routed.condition
        if isinstance(key, Unique) and (key.primary or frozenset(key.columns or ()) in referred):
            continue
        others = (other for other in kept if other is not routed and type(other.condition) is type(key))
        better = (
            o for o in others if _stands_for(o, routed) and acts_alike(o, routed) and implies(o, routed, comparer)
        )
        if other := next(better, None):
            kept = [one for one in kept if one is not routed]
            said = f"{routed.rule.name} adds nothing: {other.rule.name} flags every row that it flags"
            remedy = "Remove it." if isinstance(key, ForeignKey) else "Remove it, unless queries need its index."
            yield Fault(LintCode.REDUNDANT, (routed, other), said, remedy)


def dead_values(group: Group, rules: Sequence[RowRule], subjects: Sequence[RowRule]) -> Iterator[Fault]:
    for rule in subjects:
        # By column and value: the rules that refuse it.
        dead: dict[str, dict[Constant, list[RowRule]]] = defaultdict(dict)
        for node in group.prover[rule].nodes:
            tests = _listed(node)
            if len(tests) > _MOST_VALUES:
                group.doubts.setdefault(rule, f"its list is not gone through, having over {_MOST_VALUES:,} values")
                continue
            if not tests:
                continue
            has_say = _is_conjunct(node, group.prover[rule])
            premises = group.passing(other for other in rules if (has_say if other is rule else other.rule.is_strict))
            for column, value, test in tests:
                has_it = Goal(group.prover.encoder.truth(replace(test, ignore_case=False)).is_true)
                if (core := group.cause([has_it], premises)) is not None:
                    dead[column][value] = core
        yield from (_dead(rule, column, causes) for column, causes in dead.items())


def _is_conjunct(node: Typed, goals: Goals) -> bool:
    """Then the rest of the test may forbid what the list allows."""
    condition = goals.rule.test.condition
    is_check = isinstance(condition, Predicate) and not condition.fails_on and not goals.scope
    return is_check and goals.tree is not None and goals.tree.operation is Operation.AND and node in goals.tree.args


def _dead(rule: RowRule, column: str, causes: Mapping[Constant, Sequence[RowRule]]) -> Fault:
    spelled = list(dict.fromkeys(map(_spelled, causes)))
    values = listed([*spelled[:_SHOWN], f"{len(spelled) - _SHOWN:,} more"] if len(spelled) > _SHOWN else spelled)
    them = "it" if len(spelled) == 1 else "them"
    refusing = [other for core in causes.values() for other in core]
    cause = f"{do(refusing, 'refuse')} {them}" if refusing else f"its type does not take {them}"
    if refusing and not all(causes.values()):
        cause = f"its type and {names(refusing)} refuse them"
    return Fault(
        LintCode.DEAD_VALUE,
        routed_of([rule, *refusing]),
        f"{rule.name} lists {values}, which {column} can never be: {cause}",
        "Correct the list, or what refuses the value.",
        column=column,
        values=tuple(dict.fromkeys(value.text for value in causes)),
    )


def _listed(node: Typed) -> list[tuple[str, Constant, Comparison]]:
    """The tests of one column against a list of constants."""
    tests = []
    for test in node.args if node.operation in _LISTS else ():
        if not (isinstance(test, Comparison) and test.operation is Operation.COMPARE and test.symbol == "="):
            return []
        column, value = (arg.uncast for arg in test.args)
        if isinstance(column, ColumnRef) and isinstance(value, Constant):
            tests.append((column.name, value, test))
    return tests if len({column for column, _, _ in tests}) == 1 else []


def _spelled(constant: Constant) -> str:
    return repr(constant.text) if constant.quoted else constant.text
