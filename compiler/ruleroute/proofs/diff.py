"""What a change to the rules does to the rows that are rejected."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from ruleroute.diagnostics import refusal
from ruleroute.engine.capabilities import TriesRows
from ruleroute.model.conditions import NotNull, Unique
from ruleroute.model.expression import SqlError
from ruleroute.model.proof_results import Change, Diff, TableDiff
from ruleroute.model.routes import RoutedRule, RoutedTable
from ruleroute.model.rules import Rule, Severity
from ruleroute.model.trials import Demand, Moved
from ruleroute.project import Project
from ruleroute.proofs.changes import Pair, changed_rules, changed_settings, one_line
from ruleroute.proofs.constraints import left_standing, spoken_for
from ruleroute.proofs.effects import Shift, Side, effect_of, strongest
from ruleroute.proofs.reasoner import Reasoner, reasoning, warn_of_guessed_types
from ruleroute.proofs.tables import RowTable

DIRECTIONS = ("tightens", "loosens")


def diff(project: Project, fail_on: Sequence[str], progress: Callable[[str], None], *, count: bool) -> Diff:
    for word in fail_on:
        if word not in DIRECTIONS:
            raise refusal(f"--fail-on cannot take {word!r}", remedy="Write tightens or loosens.")
    tables = []
    with reasoning(project) as reasoner:
        for before, after in versions(project):
            progress(f"Comparing the rules of {after.name}")
            tables.append(table_diff(reasoner, before, after, shown=True, count=count))
    changed = {table.table for table in tables if table.changes}
    warn_of_guessed_types(project, [table for table in project.tables if str(table.name) in changed])
    blocking = (
        t.table for t in tables if (t.may_tighten and "tightens" in fail_on) or (t.may_loosen and "loosens" in fail_on)
    )
    return Diff(tables=tuple(tables), blocking=tuple(blocking), warnings=project.warnings)


def versions(project: Project) -> Iterator[tuple[RoutedTable, RoutedTable]]:
    """Of each table. Where it was not listed, or is no more, it has no rules."""
    older = {table.name: table for table in project.older if not table.spec.only_described}
    newer = {table.name: table for table in project.tables}
    for name in dict.fromkeys([*newer, *older]):
        known = newer.get(name) or older[name]
        empty = RoutedTable(replace(known.spec, rules=(), batch_rules=(), gate_batch=False, max_reject_rate=None), ())
        yield older.get(name, empty), newer.get(name, empty)


def table_diff(reasoner: Reasoner, before: RoutedTable, after: RoutedTable, *, shown: bool, count: bool) -> TableDiff:
    project = reasoner.project
    old, new = ([*version.rules, *version.batch_rules] for version in (before, after))
    pairs = changed_rules(old, new)
    settings = list(changed_settings(before.spec, after.spec, has_schema=after.name in project.schema.tables))
    tightenings = [setting.tightening for setting in settings]
    loosenings = [setting.loosening for setting in settings]
    changes = [_change(s.key, s.before, s.after, effect_of(s.tightening, s.loosening)) for s in settings]
    read = {routed.rule.name for routed in old}
    for rule in (rule for rule in (*before.spec.rules, *before.spec.batch_rules) if rule.name not in read):
        changes.append(_of_rules(rule, None, "undecided"))
        if rule.severity is Severity.ERROR:
            loosenings.append(Shift(None, reason=f"the older rule {rule.name} does not fit today's schema"))
    moved = None
    standing: list[str] = []
    if pairs:
        table = reasoner.table(after.name, [before, after])
        changes[:0] = (_of_pair(reasoner, table, pair) for pair in pairs)
        constraints = reasoner.constraints(after.name)
        matchings = [project.matcher.match(version, None) for version in (before, after) if constraints.rules]
        others = constraints.without(constraint for matching in matchings for constraint in spoken_for(matching))
        was, now = (Side(reasoner, table, [*rules, *others]) for rules in (old, new))
        tightenings.append(was.shift_to(now, shown=shown))
        loosenings.append(now.shift_to(was, shown=shown))
        if matchings and loosenings[-1].exists is not False:
            standing = left_standing(*matchings)
        if count and project.session and table.target and strongest([*tightenings, *loosenings]).exists is not False:
            moved = _counted(project, table, old, new, pairs)
    tightening, loosening = strongest(tightenings), strongest(loosenings)
    shifts = sorted((tightening, loosening), key=lambda shift: shift.exists is not None)
    reasons = [part for shift in shifts if shift.reason for part in shift.reason.split("; ")]
    reasons += (f"{name} is not ruleroute's to drop, and goes on refusing what an older rule did" for name in standing)
    return TableDiff(
        table=str(after.name),
        effect=effect_of(tightening, loosening),
        newly_rejected=tightening.row,
        newly_accepted=loosening.row,
        changes=tuple(changes),
        may_tighten=tightening.exists is not False,
        may_loosen=loosening.exists is not False,
        reason="; ".join(dict.fromkeys(reasons)) or None,
        rows_newly_rejected=moved.rejected if moved else None,
        rows_newly_accepted=moved.accepted if moved else None,
    )


def _of_pair(reasoner: Reasoner, table: RowTable, pair: Pair) -> Change:
    """The rule is looked at by itself."""
    rules = [[routed] if routed else [] for routed in pair]
    if all(routed.rule.severity is not Severity.ERROR for routed in pair if routed):
        rules = [[replace(r, rule=replace(r.rule, severity=Severity.ERROR)) for r in one] for one in rules]
    was, now = (Side(reasoner, table, one) for one in rules)
    effect = effect_of(was.shift_to(now, shown=False), now.shift_to(was, shown=False))
    before, after = (routed.rule if routed else None for routed in pair)
    return _of_rules(before, after, effect)


def _of_rules(before: Rule | None, after: Rule | None, effect: str) -> Change:
    named = after or before
    assert named
    was, now = (one_line(rule) if rule else None for rule in (before, after))
    if before and was == now:
        was = f"{was}; name: {before.name}"
    change = _change(named.name, was, now, effect)
    return replace(
        change,
        severity_before=before.severity.value if before else None,
        severity_after=after.severity.value if after else None,
    )


def _change(name: str, before: str | None, after: str | None, effect: str) -> Change:
    kind = "added" if before is None else "removed" if after is None else "changed"
    return Change(
        rule=name, change=kind, effect=effect, before=before, after=after, severity_before=None, severity_after=None
    )


def _counted(
    project: Project, table: RowTable, old: Sequence[RoutedRule], new: Sequence[RoutedRule], pairs: Sequence[Pair]
) -> Moved | None:
    assert project.session
    changed = (routed for pair in pairs for routed in pair if routed and routed.rule.is_strict)
    try:
        if whole := next((routed for routed in changed if not _flags_rows(routed)), None):
            raise SqlError(f"{whole.rule.name} judges the batch as a whole")
        return TriesRows.of(project.session).count_moved(table.name, _demands(old), _demands(new), project.schema)
    except SqlError as error:
        project.found.warn(f"the rows of {table.name} are not counted: {error.message}")
        return None


def _flags_rows(routed: RoutedRule) -> bool:
    return not (routed.rule.batch or routed.reads.behaviour.aggregate)


def _demands(rules: Sequence[RoutedRule]) -> list[Demand]:
    demands = []
    for routed in (routed for routed in rules if routed.rule.is_strict and _flags_rows(routed)):
        key = routed.condition
        demands.append(Demand(key, routed.where))
        if isinstance(key, Unique) and key.primary:
            demands += (Demand(NotNull(column), routed.where) for column in key.columns or ())
    return demands
