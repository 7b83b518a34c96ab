"""Narrows a check to the rules of some names or tags."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from ruleroute.diagnostics import closest, refusal
from ruleroute.model.checks import CheckSet, TableCheck
from ruleroute.model.routes import RoutedRule
from ruleroute.model.rules import Origin, Rule, TableRules


def narrowed(checks: CheckSet, names: Sequence[str], tags: Sequence[str], *, insists: bool) -> CheckSet:
    """A rule is chosen if it has any of them. Counters stay as they are, since they count all rules.

    Unless it `insists`, a name or a tag may be one of a table that is left out.
    """

    def is_chosen(check: TableCheck, routed: RoutedRule) -> bool:
        return has_any(check.table.spec, routed.rule, names, tags)

    rules = [(check, routed) for check in checks.tables for routed in check.all_rules]
    for name in names if insists else ():
        if not any(_is_named(routed.rule, name) for _, routed in rules):
            raise _unknown("no rule is called", name, [routed.rule.name for _, routed in rules])
    known = [label for check, routed in rules for label in _tags(check.table.spec, routed.rule)]
    for tag in tags if insists else ():
        if tag not in known:
            raise _unknown("no rule has the tag", tag, known)
    parents = {table for check, routed in rules if is_chosen(check, routed) for table in routed.reads.tables}

    def narrow(check: TableCheck) -> TableCheck | None:
        chosen = [routed for routed in check.all_rules if is_chosen(check, routed)]
        if not chosen and not (check.staged and check.name in parents):
            return None
        # A rule has no say on a value that does not convert, so that must be reported beside it.
        read = {column for routed in chosen for column in routed.reads.columns}
        kept = [
            routed
            for routed in check.rules
            if is_chosen(check, routed)
            or (routed.rule.origin is Origin.VALUES and read.issuperset(routed.reads.columns))
        ]
        table = replace(check.table, rules=tuple(kept), batch_rules=tuple(r for r in chosen if r.rule.batch))
        return replace(check, table=table, counters=(), finds_missing=False)

    return checks.changed(narrow)


def has_any(spec: TableRules, rule: Rule, names: Sequence[str], tags: Sequence[str]) -> bool:
    return any(_is_named(rule, name) for name in names) or any(tag in _tags(spec, rule) for tag in tags)


def _tags(spec: TableRules, rule: Rule) -> tuple[str, ...]:
    return *spec.tags, *rule.tags


def _is_named(rule: Rule, pattern: str) -> bool:
    return rule.name == pattern or fnmatchcase(rule.name, pattern)


def _unknown(complaint: str, word: str, known: Sequence[str]) -> Exception:
    remedy = ""
    if guess := closest(word, known):
        remedy = f"Did you mean {guess}?"
    elif known:
        remedy = f"There are: {', '.join(sorted(set(known))[:30])}."
    return refusal(f"{complaint} {word}", remedy=remedy)
