"""Pairs a table's rules with what they were, and says each in one line."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from ruleroute.model.batch import Freshness, Query, Volume, demand, spelled_out
from ruleroute.model.conditions import Exclusion, ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.routes import RoutedRule
from ruleroute.model.rules import Rule, TableRules
from ruleroute.proofs.effects import NONE, Shift, identity, tolerates_no_more


class Pair(NamedTuple):
    before: RoutedRule | None
    after: RoutedRule | None


class Setting(NamedTuple):
    """One of a table's that has changed."""

    key: str
    before: str | None
    after: str | None
    tightening: Shift
    loosening: Shift


def _subject(routed: RoutedRule) -> Hashable:
    return type(routed.condition).__name__, type(routed.rule.batch).__name__, frozenset(routed.reads.columns)


# A rule without a name has nothing but its columns to tie it to its earlier self.
_TIES: Sequence[Callable[[RoutedRule], Hashable]] = (
    lambda routed: (identity(routed), routed.rule.name),
    identity,
    lambda routed: routed.rule.name,
    _subject,
)


def changed_rules(before: Sequence[RoutedRule], after: Sequence[RoutedRule]) -> list[Pair]:
    left = list(before)
    earlier: dict[int, RoutedRule] = {}
    for tie in _TIES:
        waiting = {tie(routed): routed for routed in left}
        new = {at: tie(routed) for at, routed in enumerate(after) if at not in earlier}
        counts = Counter([*map(tie, left), *new.values()])
        for at, key in new.items():
            if key in waiting and (tie is not _subject or counts[key] == 2):
                earlier[at] = waiting.pop(key)
        paired = {id(routed) for routed in earlier.values()}
        left = [routed for routed in left if id(routed) not in paired]
    pairs = [*(Pair(earlier.get(at), routed) for at, routed in enumerate(after)), *(Pair(old, None) for old in left)]
    return [pair for pair in pairs if not (pair.before and pair.after and _is_same(pair.before, pair.after))]


def _is_same(one: RoutedRule, other: RoutedRule) -> bool:
    def said(routed: RoutedRule) -> Hashable:
        rule = routed.rule
        return identity(routed), rule.name, rule.severity, rule.tolerate, routed.route, _options(rule)

    return said(one) == said(other)


def _options(rule: Rule) -> tuple[str, ...]:
    condition = rule.condition
    options: dict[str, object] = {"tolerate": rule.tolerate}
    if isinstance(condition, Unique):
        options["nulls"] = "equal" if condition.nulls_equal else None
        options["max_occurrence"] = condition.max_occurrence if condition.max_occurrence > 1 else None
        options["keep"] = ", ".join(f"{order.sql} {way}".strip() for order, way in condition.keep)
    if isinstance(condition, ForeignKey):
        options |= dict(zip(("on_delete", "on_update"), condition.actions, strict=True))
        options["match"] = "full" if condition.match_full else None
    if isinstance(condition, Predicate | ForeignKey) and not condition.enforced:
        options["enforced"] = "false"
    return tuple(f"{key}: {value}" for key, value in options.items() if value)


def one_line(rule: Rule) -> str:
    where = [f"where: {rule.where.sql}"] if rule.where else []
    route = [f"route: {rule.route}"] if rule.route and not rule.batch else []
    return "; ".join([f"{rule.severity} {_test(rule)}", *where, *_options(rule), *route])


def _test(rule: Rule) -> str:
    if isinstance(rule.batch, Query):
        return f"query: {rule.batch.sql}"
    if rule.batch:
        said = demand(rule.batch, rule.condition.column if isinstance(rule.condition, NotNull) else "")
        if isinstance(rule.batch, Freshness) and rule.batch.warn_after and rule.batch.error_after:
            said += f", and at worst {spelled_out(rule.batch.error_after)}"
        return said
    match rule.condition:
        case NotNull(column):
            return f"not_null: {column}"
        case Predicate(expression, fails_on):
            return f"{'fail_when' if fails_on else 'check'}: {expression.sql}"
        case Unique(keys, primary):
            return f"{'primary_key' if primary else 'unique'}: {', '.join(key.sql for key in keys)}"
        case ForeignKey(columns, parent, theirs):
            referred = f"{parent} ({', '.join(theirs)})" if theirs else parent
            return f"foreign_key: {', '.join(columns)}; references: {referred}"
        case Exclusion(keys, operators):
            parts = (f"{key.sql} WITH {operator}" for key, operator in zip(keys, operators, strict=True))
            return f"exclusion: {', '.join(parts)}"


def changed_settings(before: TableRules, after: TableRules, *, has_schema: bool) -> Iterator[Setting]:
    """Those that bear on which rows load."""
    if before.gate_batch != after.gate_batch:
        was, now = ("batch" if spec.gate_batch else "rows" for spec in (before, after))
        yield Setting("gate", was, now, _holds("gate", after.gate_batch), _holds("gate", before.gate_batch))
    old, new = before.max_reject_rate, after.max_reject_rate
    if old != new:
        is_lower = old is None or (new is not None and tolerates_no_more(new, old))
        shifts = _holds("max_reject_rate", is_lower), _holds("max_reject_rate", not is_lower)
        yield Setting("max_reject_rate", str(old) if old else None, str(new) if new else None, *shifts)
    were, are = (_reading(spec, has_schema=has_schema) for spec in (before, after))
    for key in dict.fromkeys([*are, *were]):
        if were.get(key) != are.get(key):
            unknown = Shift(None, reason=f"`{key}` has changed, and with it what the rules see")
            yield Setting(key, were.get(key), are.get(key), unknown, unknown)
    tunings = {(rule.name, rule.fingerprint): _tuning(rule) for rule in before.batch_rules}
    for rule in after.batch_rules:
        earlier = tunings.get((rule.name, rule.fingerprint), {})
        for key in (key for key, value in _tuning(rule).items() if earlier.get(key, value) != value):
            unknown = Shift(None, reason=f"`{key}` of {rule.name} has changed, and with it which batches are held")
            shift = unknown if rule.is_strict else NONE
            yield Setting(f"{rule.name}.{key}", earlier[key], _tuning(rule)[key], shift, shift)


def _tuning(rule: Rule) -> dict[str, str]:
    """What bears on a batch rule's verdict, and is no part of its fingerprint."""
    test = rule.batch
    if not isinstance(test, Freshness | Volume):
        return {}
    settings = {"calendar": str(test.calendar)}
    if isinstance(test, Volume):
        settings["periods"] = f"{test.min_periods} to {test.periods}"
        settings["band"] = f"{test.band:f}%{' or more' if test.widens else ''}"
        settings["drift"] = "off" if test.drift is None else f"{test.drift:f}%"
    return settings


def _holds(key: str, holds_more: bool) -> Shift:
    return Shift(True, reason=f"`{key}` holds batches, not single rows") if holds_more else NONE


def _reading(spec: TableRules, *, has_schema: bool) -> dict[str, str]:
    window = spec.corrections
    snapshot = spec.snapshot
    settings = {
        **{f"columns.{name}.from": value.sql for name, value in spec.mapping.items()},
        **{f"columns.{name}.type": kind.lower() for name, kind in spec.types.items() if not has_schema},
        "load": ("snapshot" if snapshot else "upsert") if spec.upsert else "",
        "match": ", ".join(spec.match),
        "repeats": ("latest" if spec.latest else "collapse") if spec.collapse else "",
        "together": ", ".join(spec.together),
        "reject_parent": ", ".join(
            str(rule.condition.parent)
            for rule in spec.rules
            if rule.reject_parent and isinstance(rule.condition, ForeignKey)
        ),
        "missing": ", ".join(f"{name} = {mark.sql}" for name, mark in snapshot.marks.items()) if snapshot else "",
        "max_missing_rate": str(snapshot.max_missing_rate) if snapshot else "",
        "newer_by": spec.newer_by or "",
        "corrections": f"{window.column} within {spelled_out(window.seconds)}" if window else "",
    }
    return {key: value for key, value in settings.items() if value}
