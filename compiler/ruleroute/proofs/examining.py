"""Runs the parts of `lint` over one table."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from ruleroute.model.conditions import Exclusion, ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.routes import RoutedRule
from ruleroute.proofs.contradictions import contradictions, dead_scopes
from ruleroute.proofs.faults import Fault, Group
from ruleroute.proofs.needless import dead_values, implied, implied_keys, never_failing
from ruleroute.proofs.reasoner import Reasoner
from ruleroute.proofs.tables import RowRule, RowTable, is_held, judges_one_row
from ruleroute.proofs.writes import refused_actions, refused_defaults
from ruleroute.reasoning.comparer import Comparer


@dataclass
class Examined:
    faults: list[Fault] = field(default_factory=list)
    # Each with the reason.
    undecided: list[tuple[RoutedRule, str]] = field(default_factory=list)


def examine(
    reasoner: Reasoner,
    table: RowTable,
    rules: Sequence[RoutedRule],
    of_types: Collection[str],
    referred: set[frozenset[str]],
) -> Examined:
    """`of_types` names the rules that come from domains, and `referred` has the keys that foreign keys need."""
    examined = Examined()
    row_rules = table.row_rules(rules)
    references = [r for r in rules if isinstance(r.condition, ForeignKey) and is_held(r) and _sets_values(r.condition)]
    set_columns = {table.column(name) for routed in references for name in routed.reads.columns}
    for members in table.groups(row_rules):
        is_trivial = all(rule.is_plain for rule in members) and set_columns.isdisjoint(members[0].columns)
        if is_trivial and (len(members) == 1 or not any(rule.is_written and not rule.is_part for rule in members)):
            continue
        group = Group(reasoner.prover(table, members), members)
        faults = list(_of_group(group, references, of_types))
        examined.faults += faults
        faulty = {id(routed) for fault in faults if fault.code.level == "error" for routed in fault.rules}
        examined.undecided += (
            (rule.routed, why) for rule, why in group.doubts.items() if id(rule.routed) not in faulty
        )
    keys = [routed for routed in rules if isinstance(routed.condition, Unique | ForeignKey | Exclusion)]
    examined.faults += implied_keys(keys, comparer_for(table, row_rules), referred)
    examined.undecided += ((routed, why) for routed in rules if (why := out_of_reach(routed)))
    return examined


def _sets_values(key: ForeignKey) -> bool:
    return any(action in ("set null", "set default") for action in key.actions)


def comparer_for(table: RowTable, rules: Sequence[RowRule]) -> Comparer:
    mandatory = {rule.columns[0] for rule in rules if rule.is_plain and rule.rule.is_strict}
    return Comparer(table.target, table.schema, table.engine.language, None, mandatory)


def _of_group(group: Group, references: Sequence[RoutedRule], of_types: Collection[str]) -> Iterator[Fault]:
    rules = list(group.rules)
    yield from never_failing(group, rules)
    yield from contradictions(group, rules)
    yield from refused_defaults(group, rules)
    yield from refused_actions(group, rules, references)
    own = (rule for rule in rules if not rule.is_part and (rule.is_written or rule.name not in of_types))
    subjects = [rule for rule in own if rule.is_written or not rule.is_plain]
    dead = list(dead_values(group, rules, subjects))
    explained = {id(routed) for fault in dead for routed in fault.rules}
    yield from (fault for fault in dead_scopes(group, rules) if id(fault.rules[0]) not in explained)
    yield from dead
    yield from implied(group, rules, subjects)


def out_of_reach(routed: RoutedRule) -> str | None:
    """Why nothing is proven of it, if it is neither a key nor judges a row by itself."""
    if routed.rule.batch or routed.reads.behaviour.aggregate:
        return "it judges the batch as a whole"
    if isinstance(routed.condition, NotNull | Predicate) and not judges_one_row(routed):
        return "it reads other rows"
    return None
