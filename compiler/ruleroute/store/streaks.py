"""Finds where a streak began that is longer than the runs at hand. The engine reads them, so that Python need not."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from ruleroute.model.history import Span, Streak
from ruleroute.store.results import IS_EMPTY, IS_STAGED, within
from ruleroute.store.store import PER_STATEMENT, Store


def beginnings(store: Store, span: Span, streaks: Sequence[Streak]) -> dict[Streak, datetime]:
    """The clock of each one's first run."""
    found = {}
    for kind in {streak.kind for streak in streaks}:
        own = [streak for streak in streaks if streak.kind == kind]
        for start in range(0, len(own), PER_STATEMENT):
            some = own[start : start + PER_STATEMENT]
            for number, as_of in store.execute(_query(store, span, some)):
                found[some[number]] = store.syntax.read_timestamp(as_of)
    return found


def last_verdicts(store: Store, span: Span, streaks: Sequence[Streak]) -> set[tuple[int, str]]:
    """For these rules, the runs that were the last to pass or fail them, each with its table."""
    if not streaks:
        return set()
    schema = store.schema
    span = replace(span, tables=sorted({streak.table for streak in streaks}))
    fingerprints = store.syntax.constants(sorted({streak.fingerprint for streak in streaks}))
    rows = store.execute(
        f"SELECT MAX(t.run_id), t.table_name FROM {schema}.run_log AS r\n"
        f"JOIN {schema}.table_result AS t ON t.run_id = r.run_id\n"
        f"JOIN {schema}.rule_result AS x ON x.run_id = t.run_id AND x.table_name = t.table_name\n"
        f"WHERE {within(store, span)} AND x.fingerprint IN ({fingerprints}) AND x.status <> 'undecided'\n"
        f"GROUP BY t.table_name, x.fingerprint, {IS_STAGED}"
    )
    return {(run_id, table) for run_id, table in rows}


def _query(store: Store, span: Span, streaks: Sequence[Streak]) -> str:
    """The first run that belongs to a streak after the last one that does not."""
    syntax = store.syntax
    schema = store.schema
    partial = f"r.{syntax.sql.quote('partial')} = {syntax.true}"
    span = replace(span, tables=sorted({streak.table for streak in streaks}))
    is_own = f"{within(store, span)} AND NOT ({partial} AND r.command = 'load')"
    rows = ", ".join(
        f"({syntax.constants([number, s.table, int(s.is_staged), s.fingerprint, s.rule])})"
        for number, s in enumerate(streaks)
    )
    wanted = f"(VALUES {rows}) AS w (number, table_name, is_staged, fingerprint, name)"
    runs = f"{schema}.run_log AS r JOIN {schema}.table_result AS t ON t.run_id = r.run_id"
    runs += f"\nJOIN {wanted} ON w.table_name = t.table_name"
    of_series = f"{is_own} AND w.is_staged = {IS_STAGED}"
    has_say = f"NOT ({partial} OR {IS_EMPTY})"
    if streaks[0].kind == "rule":
        is_rule = f"x.fingerprint = w.fingerprint AND w.name IN ('', x.{syntax.sql.quote('rule')})"
        is_rule += " AND x.run_id = t.run_id AND x.table_name = t.table_name"
        runs += f"\nLEFT JOIN {schema}.rule_result AS x ON {is_rule}"
        # An implied rule is stored only where it fails.
        passes = f"x.status = 'passed' AND NOT ({IS_EMPTY} AND x.detail IS NULL) OR x.status IS NULL AND {has_say}"
        ends = f"FROM {runs}\nWHERE {of_series} AND ({passes})"
        belongs = f"{of_series} AND x.status = 'failed'"
    elif streaks[0].kind == "held":
        ends = f"FROM {runs}\nWHERE {of_series} AND t.blocked = {syntax.false} AND {has_say}"
        belongs = f"{of_series} AND t.blocked = {syntax.true}"
    else:
        faults = (
            f"SELECT run_id, table_name FROM {schema}.rule_result WHERE findings > 0 AND severity <> 'I'\n"
            f"UNION ALL SELECT run_id, table_name FROM {schema}.table_result WHERE held > 0"
        )
        ends = f"FROM {schema}.run_log AS r JOIN ({faults}) AS t ON t.run_id = r.run_id\n"
        ends += f"JOIN {wanted} ON w.table_name = t.table_name WHERE {is_own}"
        belongs = f"{is_own} AND NOT {IS_EMPTY}"
    return (
        f"SELECT w.number, {syntax.timestamp_output('MIN(r.as_of)')} FROM {runs}\n"
        f"LEFT JOIN (SELECT w.number, MAX(r.as_of) AS ended {ends} GROUP BY w.number) AS e ON e.number = w.number\n"
        f"WHERE {belongs} AND (e.ended IS NULL OR r.as_of > e.ended) GROUP BY w.number"
    )
