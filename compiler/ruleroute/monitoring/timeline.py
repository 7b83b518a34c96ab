"""The order in which a table's runs and breaks count."""

from collections.abc import Iterable
from datetime import datetime, time, timedelta

from ruleroute.model.history import StoredBreak, StoredTable

Event = StoredTable | StoredBreak
_FAR = timedelta(days=35)


def in_order(events: Iterable[Event], today: datetime) -> list[Event]:
    """By their clocks. `today` is the real time, in the session's zone.

    A run that was given a bare date comes after those of its day that were made before it, since it is their rerun.
    """
    made = sorted(events, key=lambda event: event.run_id)
    last_present = {event.kind: event.run_id for event in made if event.as_of <= today}
    latest_of_day: dict[object, float] = {}
    placed = []
    for event in made:
        # One dated in the future gives way to the next of its kind. Far in the future it is a slip, and does to any.
        is_slip = event.as_of - today > _FAR
        followers = last_present.values() if is_slip else [last_present.get(event.kind, 0)]
        if event.as_of > today and event.run_id < max(followers, default=0):
            continue
        local = event.as_of.astimezone(today.tzinfo)
        latest = latest_of_day[local.date()] = max(local.timestamp(), latest_of_day.get(local.date(), -float("inf")))
        placed.append((latest if local.time() == time() else local.timestamp(), event))
    return [event for _, event in sorted(placed, key=lambda pair: pair[0])]
