"""Reads the arguments that say who is to be told."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from ruleroute.diagnostics import refusal
from ruleroute.model.batch import seconds_in

if TYPE_CHECKING:
    from ruleroute.monitoring.notifying import Notifier


def as_notifier(webhooks: Mapping[str, str] | None, remind_after: str | None, *, samples: bool) -> "Notifier | None":
    if webhooks is None:
        if samples or remind_after:
            option = "--samples" if samples else "--remind-after"
            raise refusal(f"{option} is for the messages of --notify", remedy="Add that, or leave it out.")
        return None
    seconds = 0 if remind_after == "0" else seconds_in(remind_after or "7d")
    if seconds is None:
        remedy = "Write it like 12h, 1d or 2w. With 0, every run posts what fails."
        raise refusal(f"{remind_after!r} is not a length of time for --remind-after", remedy=remedy)
    from ruleroute.monitoring.notifying import Notifier  # most runs do without

    return Notifier(webhooks, seconds, samples)
