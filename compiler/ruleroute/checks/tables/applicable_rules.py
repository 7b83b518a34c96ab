"""Leaves out the rules that cannot judge this run's rows."""

from dataclasses import replace

from ruleroute.diagnostics import Diagnostics
from ruleroute.model.batch import Query
from ruleroute.model.checks import TableCheck
from ruleroute.model.conditions import NotNull, Unique
from ruleroute.model.replays import ReplayFeed
from ruleroute.model.routes import RoutedRule
from ruleroute.model.rules import Origin


def with_applicable_rules(check: TableCheck, found: Diagnostics) -> TableCheck:
    rules = [routed for routed in check.rules if _can_judge(check, routed, found)]
    rules = [routed for routed in rules if not _is_implied_on_counter(check, routed)]
    batch_rules = list(check.table.batch_rules)
    if isinstance(check.feed, ReplayFeed):
        # Its rows are old by now, and their age was judged when they came.
        rules = [routed for routed in rules if not (routed.reads.behaviour.aggregate and routed.reads.behaviour.clock)]
        # They are only the rest of a batch that has been measured already.
        batch_rules = [routed for routed in batch_rules if isinstance(routed.rule.batch, Query)]
    batch_rules = [routed for routed in batch_rules if _can_judge(check, routed, found)]
    return replace(check, table=replace(check.table, rules=tuple(rules), batch_rules=tuple(batch_rules)))


def _is_implied_on_counter(check: TableCheck, routed: RoutedRule) -> bool:
    """A target's own counters get this run's counts, whatever the source holds."""
    if routed.rule.origin is Origin.WRITTEN:
        return False
    return any(check.is_counter(name) and name in check.mapping for name in routed.reads.columns)


def _can_judge(check: TableCheck, routed: RoutedRule, found: Diagnostics) -> bool:
    """Of a value that the target has yet to fill in, only NOT NULL and uniqueness can be judged."""
    assert check.source
    match routed.condition:
        case NotNull(required) if required in check.target_filled:
            return True
        case Unique() as key if check.target_filled.intersection(key.columns or ()):
            return True
    column = next((name for name in routed.reads.columns if name in check.target_filled), None)
    if column is None:
        return True
    said = f"cannot check {column} before the load: {check.source.name} lacks it, and the target fills it in"
    if routed.rule.origin is Origin.WRITTEN:
        found.error(said, routed.rule.place, f"Add {column} to the source, or leave it out of this rule.")
    else:
        found.warn(said, routed.rule.place, f"A row that breaks {routed.rule.name} would stop the load.")
    return False
