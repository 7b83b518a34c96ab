"""The tables' states, and an accepted level, as text for people."""

from collections import Counter

from rich.text import Text

from ruleroute.diagnostics import first_few
from ruleroute.model.status_results import STATES, NewLevel, Status, Stop, TableStatus
from ruleroute.output.terminal import counted, show, table, text

_COLOURS = {"broken": "red", "overdue": "red", "failing": "red", "warning": "yellow", "ok": "green"}
_MOST_RULES = 3


def show_status(status: Status) -> None:
    if not status.tables:
        show(text(f"No table is in such a state, as of {_minute(status.as_of)}."))
        return
    show(*table(("table", "state", "owner", "since", "open rows", "why"), map(_row, status.tables), ("open rows",)))
    states = Counter(own.state for own in status.tables)
    parts = ", ".join(f"{states[state]:,} {state}" for state in STATES if states[state])
    with_offset = _minute(status.as_of) + status.as_of[19:]
    show(Text(), text(f"{counted(len(status.tables), 'table')} as of {with_offset}: {parts}."))
    if status.notified:
        show(text(f"Notified: {', '.join(status.notified)}."))


def _minute(moment: str | None) -> str:
    return (moment or "")[:16].replace("T", " ")


def _row(status: TableStatus) -> list[Text]:
    rules = []
    for rule in status.rules[:_MOST_RULES]:
        whose = f", for {rule.owner}" if rule.owner != status.owner else ""
        rules.append(f"{rule.name} ({rule.severity}{whose}): {rule.detail}")
    if others := [rule.name for rule in status.rules[_MOST_RULES:]]:
        rules.append(f"also {first_few(others, _MOST_RULES)}")
    accepted = (f"{item.rule} was accepted: {item.reason}" for item in status.accepted)
    open_rows = "?" if status.open_rows is None else f"{status.open_rows:,}"
    why = "; ".join([*filter(None, [status.reason]), *rules, *accepted])
    cells = status.owner or "", _minute(status.since), open_rows, why
    return [text(status.table), text(status.state, _COLOURS[status.state]), *map(text, cells)]


def show_level(level: NewLevel) -> None:
    said = f"{level.rule} now takes the {level.measure:,.0f} rows of run {level.run_id} as the level"
    show(text(f"{level.table}: {said}, in place of {level.expected:,.0f}."))
    if level.held:
        runs = first_few([f"run {run_id}" for run_id in level.held], 10)
        show(text(f"Load again what was held: {runs}."))


def show_stop(stop: Stop) -> None:
    show(text(f"{stop.table}: up to run {stop.run_id}, no {stop.kind} counts for its state any longer."))
