"""The order in which a table's runs and breaks count."""

from collections.abc import Iterable
from datetime import datetime, time

from ruleroute.model.history import StoredBreak, StoredTable

Event = StoredTable | StoredBreak


def in_order(events: Iterable[Event], today: datetime) -> list[Event]:
    """By their clocks. `today` is the real time, in the session's zone.

    A run dated in the future is a slip once another has followed it. One that was given a bare date comes after
    those of its day that were made before it, since it is their rerun.
    """
    made = sorted(events, key=lambda event: event.run_id)
    last_present = max((event.run_id for event in made if event.as_of <= today), default=0)
    latest_of_day: dict[object, float] = {}
    placed = []
    for event in made:
        if event.as_of > today and event.run_id < last_present:
            continue
        local = event.as_of.astimezone(today.tzinfo)
        latest = latest_of_day[local.date()] = max(local.timestamp(), latest_of_day.get(local.date(), -float("inf")))
        placed.append((latest if local.time() == time() else local.timestamp(), event))
    return [event for _, event in sorted(placed, key=lambda pair: pair[0])]
