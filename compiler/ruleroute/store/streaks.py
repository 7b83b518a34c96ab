"""Finds where streaks began. The engine reads the runs, so that Python need not."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from ruleroute.model.history import Span, Streak
from ruleroute.model.results import HELD_WITH
from ruleroute.store.results import IS_EMPTY, IS_STAGED, within
from ruleroute.store.store import PER_STATEMENT, Store

_WANTED = "w (number, kind, table_name, series, severity, fingerprint, name, earliest, latest)"
_IN_SERIES = (
    f"w.series = 'all' OR w.series = CASE {IS_STAGED} WHEN 1 THEN 'deliveries' ELSE 'own rows' END "
    "OR w.series = 'loads' AND r.command = 'load'"
)


class Stretch(NamedTuple):
    """From one clock to another, both included."""

    earliest: datetime
    latest: datetime


class Bounds(NamedTuple):
    # The clock of a streak's first run, and that of the last run before it that does not belong to it.
    first: datetime | None
    end: datetime | None


def bounds(store: Store, span: Span, wanted: Mapping[Streak, Stretch]) -> dict[Streak, Bounds]:
    """Each among the runs of its stretch. The first pass finds its end, and a second what has followed."""
    found = dict.fromkeys(wanted, Bounds(None, None))
    found |= {streak: Bounds(first, end) for streak, first, end, _ in _passes(store, span, wanted)}
    ended = {streak: Stretch(end, wanted[streak].latest) for streak, (_, end) in found.items() if end}
    found |= {streak: Bounds(after, end) for streak, _, end, after in _passes(store, span, ended)}
    return found


def last_verdicts(store: Store, span: Span, rules: Mapping[str, Collection[str]]) -> set[tuple[int, str]]:
    """For these rules of each table, the runs of each kind that were the last to pass or fail them."""
    schema = store.schema
    name = f"x.{store.syntax.sql.quote('rule')}"
    names = store.syntax.constants(sorted({name for own in rules.values() for name in own}))
    rows = store.execute(
        f"SELECT MAX(t.run_id), t.table_name FROM {schema}.run_log AS r\n"
        f"JOIN {schema}.table_result AS t ON t.run_id = r.run_id\n"
        f"JOIN {schema}.rule_result AS x ON x.run_id = t.run_id AND x.table_name = t.table_name\n"
        f"WHERE {within(store, replace(span, tables=sorted(rules)))} AND {name} IN ({names})\n"
        f"AND x.status <> 'undecided' GROUP BY t.table_name, {name}, r.command, {IS_STAGED}"
    )
    return {(run_id, table) for run_id, table in rows}


def _passes(
    store: Store, span: Span, wanted: Mapping[Streak, Stretch]
) -> Iterator[tuple[Streak, datetime | None, datetime | None, datetime | None]]:
    """Each streak with its first run, its last end, and its first run after an end at the stretch's earliest clock."""
    all_streaks = list(wanted)
    for start in range(0, len(all_streaks), PER_STATEMENT):
        streaks = all_streaks[start : start + PER_STATEMENT]
        query = _query(store, span, {streak: wanted[streak] for streak in streaks})
        for number, *clocks, kept_by, ended_by in store.execute(query):
            first, end, after = (clock and store.syntax.read_timestamp(clock) for clock in clocks)
            # Of runs with one clock, the one that was made last counts.
            yield streaks[number], first, end, first if (kept_by or 0) > (ended_by or 0) else after


def _query(store: Store, span: Span, wanted: Mapping[Streak, Stretch]) -> str:
    """It reads each table of the store once for all streaks."""
    syntax = store.syntax
    schema = store.schema
    since = min(stretch.earliest for stretch in wanted.values())
    span = replace(span, tables=sorted({streak.table for streak in wanted}), since=since, until=None)
    rows = ", ".join(
        f"({syntax.constants([number, *streak, *wanted[streak]])})" for number, streak in enumerate(wanted)
    )
    streaks = f"(VALUES {rows}) AS {_WANTED}"
    fingerprints = syntax.constants(sorted({streak.fingerprint for streak in wanted}))
    level = f"CASE WHEN x.tolerated = {syntax.true} THEN 'W' ELSE x.severity END"
    # For each run and streak: 2 if it fails there, 1 if it passes, and 0 if it has no verdict.
    verdicts = (
        f"SELECT x.run_id, w.number, MAX(CASE WHEN x.findings > 0 AND {level} IN ('E', w.severity) THEN 2\n"
        "WHEN x.status = 'undecided' THEN 0 ELSE 1 END) AS verdict, COUNT(x.detail) AS measures\n"
        f"FROM {schema}.rule_result AS x JOIN {streaks} ON w.table_name = x.table_name\n"
        f"AND CASE WHEN w.kind = 'held' THEN 0 WHEN w.fingerprint <> '' THEN CASE WHEN w.fingerprint = x.fingerprint\n"
        f"AND w.name IN ('', x.{syntax.sql.quote('rule')}) THEN 1 END ELSE 1 END = 1\n"
        f"WHERE (x.findings > 0 OR x.fingerprint IN ({fingerprints}))\n"
        f"AND x.run_id >= (SELECT MIN(run_id) FROM {schema}.run_log WHERE as_of >= {syntax.timestamp(since)})\n"
        "GROUP BY x.run_id, w.number"
    )
    partial = f"r.{syntax.sql.quote('partial')} = {syntax.true}"
    has_say = f"NOT ({partial} OR {IS_EMPTY})"
    is_cause = f"t.blocked_because NOT LIKE {syntax.constant(HELD_WITH + '%')}"
    is_held = f"t.blocked = {syntax.true} AND (r.command = 'load' OR {is_cause})"
    # Only a rule that measures the batch can pass on an empty one.
    passes = f"v.verdict = 1 AND (v.measures > 0 OR NOT {IS_EMPTY})"
    # 1 for a run that belongs to the streak, 0 for one that ends it, and NULL for one that has no say.
    answers = {
        "rule": f"WHEN v.verdict = 2 THEN 1 WHEN {passes} THEN 0",
        # It is stored only where it fails.
        "implied rule": f"WHEN v.verdict = 2 THEN 1 WHEN {has_say} THEN 0",
        "held": f"WHEN {is_held} THEN 1 WHEN {has_say} THEN 0",
        "fault": f"WHEN v.verdict = 2 OR {is_held} THEN 1 WHEN {has_say} THEN 0",
        "clean": f"WHEN v.verdict = 2 OR {is_held} THEN 0 WHEN NOT {IS_EMPTY} THEN 1",
    }
    # As a filter, this would make the planner expect few rows, and join them one by one.
    cases = f"WHEN r.as_of < w.earliest OR r.as_of > w.latest OR NOT ({_IN_SERIES}) THEN NULL"
    cases += "".join(f"\nWHEN w.kind = '{kind}' THEN CASE {answer} END" for kind, answer in answers.items())
    clocks = (
        "MIN(CASE WHEN belongs = 1 THEN as_of END)",
        "MAX(CASE WHEN belongs = 0 THEN as_of END)",
        "MIN(CASE WHEN belongs = 1 AND as_of > earliest THEN as_of END)",
    )
    ids = (f"MAX(CASE WHEN as_of = earliest AND belongs = {answer} THEN run_id END)" for answer in (1, 0))
    return (
        f"SELECT number, {', '.join([*map(syntax.timestamp_output, clocks), *ids])} FROM (\n"
        f"SELECT w.number, w.earliest, r.run_id, r.as_of, CASE {cases} END AS belongs\n"
        f"FROM {schema}.run_log AS r JOIN {schema}.table_result AS t ON t.run_id = r.run_id\n"
        f"JOIN {streaks} ON w.table_name = t.table_name\n"
        f"LEFT JOIN ({verdicts}) AS v ON v.run_id = t.run_id AND v.number = w.number\n"
        f"WHERE {within(store, span)} AND NOT ({partial} AND r.command = 'load')\n"
        ") AS a GROUP BY number"
    )
