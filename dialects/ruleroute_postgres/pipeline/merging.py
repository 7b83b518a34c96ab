"""An upsert's rows merged with the target's, each with what is to become of it."""

from collections.abc import Iterator

from ruleroute.model.checks import TableCheck
from ruleroute.model.replays import ReplayFeed
from ruleroute_postgres.language.statements import timestamp
from ruleroute_postgres.pipeline.helper_columns import (
    OWNER,
    ROW,
    STATE,
    lacks,
)
from ruleroute_postgres.pipeline.matching import identical, is_seen, same_row
from ruleroute_postgres.pipeline.origins import address
from ruleroute_postgres.pipeline.scope import Subject
from ruleroute_postgres.text import bracketed, quote, quote_all


def merged_with_target(subject: Subject, query: str, names: list[str]) -> str:
    """What an update does not write keeps the target's value."""
    check, target = subject.check, subject.check.target
    assert target
    owner = address(target, "t")
    written = {*check.equal_when_matched, *check.updated}

    def merged(name: str) -> str:
        new, old = f"r.{quote(name)}", f"t.{quote(name)}"
        if name in target.columns and name not in written:
            return f"CASE WHEN t.ctid IS NULL THEN {new} ELSE {old} END AS {quote(name)}"
        if inputs := check.omissible.get(name):
            keeps = f"t.ctid IS NOT NULL AND {lacks(inputs, 'r.')}"
            return f"CASE WHEN {keeps} THEN {old} ELSE {new} END AS {quote(name)}"
        return new

    items = [merged(name) for name in [ROW, *names]]
    items += f"{owner} AS {OWNER}", f"CASE {' '.join(_states(subject))} END AS {STATE}"
    joined = f"FROM {bracketed(query)} AS r\nLEFT JOIN {subject.target} AS t ON {same_row(check, 't', 'r')}"
    return "SELECT " + ",\n    ".join(items) + f"\n{joined}"


def _states(subject: Subject) -> Iterator[str]:
    """The first that holds is a row's."""
    check, spec = subject.check, subject.check.table.spec
    if subject.repeats_input:
        yield f"WHEN {is_seen(subject)} THEN 'seen'"
    yield "WHEN t.ctid IS NULL THEN 'new'"
    yield f"WHEN {identical(check, check.updated)} THEN 'unchanged'"
    for name in spec.dating_columns:
        missing = f"r.{quote(name)} IS NULL"
        if name == spec.newer_by and name in check.omissible:
            missing = f"({missing} OR {lacks(check.omissible[name], 'r.')})"
        elif name in check.omissible:
            missing = f"{missing} AND ({lacks(check.omissible[name], 'r.')}) IS NOT TRUE"
        yield f"WHEN t.{quote(name)} IS NOT NULL AND {missing} THEN 'undated'"
    if spec.newer_by:
        yield f"WHEN r.{quote(spec.newer_by)} < t.{quote(spec.newer_by)} THEN 'stale'"
    if window := spec.corrections:
        dated, clock = f"r.{quote(window.column)}", timestamp(check.clock) if check.clock else "now()"
        if inputs := check.omissible.get(window.column):
            dated = f"CASE WHEN {lacks(inputs, 'r.')} THEN t.{quote(window.column)} ELSE {dated} END"
        yield f"WHEN {dated} < {clock} - interval '{window.seconds} seconds' THEN 'stale'"
    yield from (f"WHEN {test} THEN 'stale'" for test in _outranked(check))
    yield "ELSE 'updated'"


def _outranked(check: TableCheck) -> Iterator[str]:
    """A replay brings back the duplicates that `keep` passed over, which must not now replace the one it chose."""
    for key in check.keeping if isinstance(check.feed, ReplayFeed) else ():
        columns = [order.column or "" for order, _ in key.keep]
        if {*(key.columns or ())} == {*check.match} and {*columns} <= {*check.loaded}:
            both = f"(VALUES (true, {quote_all(columns, 't.')}), (false, {quote_all(columns, 'r.')})) AS both_rows"
            order = ", ".join(f"column{number} {way}" for number, (_, way) in enumerate(key.keep, 2))
            yield f"(SELECT column1 FROM {both} ORDER BY {order}, column1 DESC LIMIT 1)"
