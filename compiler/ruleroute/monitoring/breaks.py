"""Which broken runs still count."""

from collections import Counter
from collections.abc import Sequence

from ruleroute.model.history import StoredBreak, StoredTable
from ruleroute.monitoring.timeline import Event


def outstanding(events: Sequence[Event]) -> list[StoredBreak]:
    """Those whose work no later run has done."""
    kinds = Counter(event.kind for event in events)
    found: list[StoredBreak] = []
    for event in events:
        if isinstance(event, StoredBreak):
            found.append(event)
        elif not event.is_replay:
            found = [own for own in found if not _makes_up_for(event, own, is_alone=kinds[own.kind] == 1)]
    return found


def _makes_up_for(run: StoredTable, broken: StoredBreak, *, is_alone: bool) -> bool:
    if broken.kind == "load":
        return run.kind == "load" and not run.is_empty
    if is_alone:  # the only check of its kind was a trial by hand
        return True
    if run.kind != broken.kind:
        return (broken.kind, run.kind) == ("source-check", "load")
    return not run.partial or (broken.partial and {rule.rule for rule in run.rules}.issuperset(broken.of.rules))
