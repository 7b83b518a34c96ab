"""Reads from the store what the tables' states rest on."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from ruleroute.engine.capabilities import StoresRuns
from ruleroute.engine.session import Session
from ruleroute.model.history import RUNS, Digest, Span, StoredBreak, Streak
from ruleroute.model.status_results import Stop
from ruleroute.monitoring.health import Health
from ruleroute.monitoring.timeline import Event, in_order
from ruleroute.store.archive import Archive, DeniedError
from ruleroute.store.streaks import Stretch

_EVER = datetime(1, 1, 2, tzinfo=UTC)
# In seconds. For a moment, a run that is just starting or ending looks like one that was killed.
_SECOND_LOOK = 0.5


@dataclass
class Reading:
    session: Session
    store: str
    span: Span
    # By table, in the order in which they count, up to the span's end.
    events: dict[str, list[Event]] = field(default_factory=dict)
    # The tables that have runs beyond that.
    past: set[str] = field(default_factory=set)
    stops: list[Stop] = field(default_factory=list)
    _digests: Mapping[str, Digest] = field(default_factory=dict)

    def _archive(self) -> AbstractContextManager[Archive]:
        return StoresRuns.of(self.session).stored(self.store)

    def read(self) -> None:
        span = replace(self.span, last=RUNS, of_each_kind=True)
        events: list[Event] = [*self._breaks()]
        with self._archive() as archive:
            events += archive.history(span)
            if span.until and not span.up_to_run:
                events += archive.history(Span(span.tables, since=span.until, last=RUNS))
            self._digests = archive.digests(span.tables)
            self.stops = archive.stops(span.tables)
        for digest in self._digests.values():
            events += (*digest.runs, *digest.breaks)
        self.add(events)

    def add(self, events: Iterable[Event]) -> None:
        span = self.span
        by_table: dict[str, dict[int, Event]] = defaultdict(dict)
        for event in (*(event for known in self.events.values() for event in known), *events):
            if not span.up_to_run or event.run_id <= span.up_to_run:
                by_table[event.table_name][event.run_id] = event
        today = self.session.clock(None)
        for table, own in by_table.items():
            ordered = in_order(own.values(), today)
            while ordered and span.until and ordered[-1].as_of > span.until:
                ordered.pop()
                self.past.add(table)
            if ordered:
                self.events[table] = ordered

    def _breaks(self) -> list[StoredBreak]:
        with self._archive() as archive:
            archive.require_store()
            breaks = archive.breaks()
        if not any(found.is_in_doubt for found in breaks):
            return breaks
        time.sleep(_SECOND_LOOK)
        with self._archive() as archive:
            return [found for found in archive.breaks() if found in breaks or not found.is_in_doubt]

    def add_last_verdicts(self, healths: Iterable[Health]) -> None:
        if rules := {health.table: names for health in healths if (names := health.lacking_verdicts())}:
            with self._archive() as archive:
                runs = archive.last_verdicts(self.span, rules)
            self.add(runs)

    def open_rows(self) -> Mapping[str, int] | None:
        """None where the role may not know."""
        try:
            with self._archive() as archive:
                return archive.open_totals(self.span)
        except DeniedError:
            return None

    def beginnings(self, healths: Collection[Health]) -> dict[Streak, datetime]:
        wanted = {
            streak: Stretch(_earliest(streak, health), max(run.as_of for run in health.runs))
            for health in healths
            for streak in health.streaks
        }
        with self._archive() as archive:
            bounds = archive.bounds(self.span, wanted)
        found = {}
        for streak, (first, end) in bounds.items():
            digest = self._digests.get(streak.table)
            pruned = digest.beginnings.get(streak) if digest else None
            if pruned and (end is None or end < pruned) and wanted[streak].earliest <= pruned <= wanted[streak].latest:
                found[streak] = pruned
            elif first:
                found[streak] = first
        return found


def _earliest(streak: Streak, health: Health) -> datetime:
    """A table has not been sound for longer than since its last break."""
    return health.breaks[-1].as_of if streak.kind == "clean" and health.breaks else _EVER
