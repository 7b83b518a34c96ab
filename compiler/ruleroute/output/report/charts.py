"""What the template draws as charts: a bar for each run, with its value in words."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from ruleroute.diagnostics import first_few
from ruleroute.model.history import StoredRule, StoredTable
from ruleroute.output.report import words
from ruleroute.output.report.contents import Mark
from ruleroute.output.terminal import counted

# A short history is padded, so that one run is not a bar of the chart's whole width.
_FEWEST_SLOTS = 14
# In percent of the chart's height: nothing at all, and the least that is something.
_STUB = 4
_LEAST = 10
# So that a state shows without its colour too.
_HEIGHTS = {"ok": 35, "warning": 65, "failing": 100, "broken": 100}
_TONES = {"E": "failing", "W": "warning", "I": "info"}


class Bar(NamedTuple):
    height: float
    # A CSS class, which the page's key explains.
    tone: str
    label: str
    # How high it was expected to be.
    expected: float | None = None


@dataclass(frozen=True)
class Chart:
    title: str
    # What its top stands for. Empty where heights are no values.
    highest: str
    first: datetime
    last: datetime
    bars: Sequence[Bar]

    @property
    def slots(self) -> int:
        return max(len(self.bars), _FEWEST_SLOTS)


def _label(run_id: int, as_of: datetime, said: str) -> str:
    return f"Run {run_id}, {as_of:%a} {words.minute(as_of)}: {said}"


def _height(value: float | None, highest: float) -> float:
    return round(max(100 * value / highest, _LEAST), 1) if value else _STUB


def states(table: str, marks: Sequence[Mark]) -> Chart:
    def said(mark: Mark) -> str:
        if mark.result is None:
            return "broke"
        failed = [rule.rule for rule in mark.result.rules if rule.findings and rule.severity != "I"]
        state = "held" if mark.result.is_held else mark.state
        return f"{state}, {counted(mark.result.input, 'row')}" + (f"; {first_few(failed, 2)}" if failed else "")

    bars = [Bar(_HEIGHTS[mark.state], mark.state, _label(mark.run_id, mark.as_of, said(mark))) for mark in marks]
    return Chart(f"State of {table} by run", "", marks[0].as_of, marks[-1].as_of, bars)


def rows(past: Sequence[StoredTable]) -> Chart:
    def bar(run: StoredTable) -> tuple[float, str, str]:
        return run.input, "failing" if run.is_held else "ok", counted(run.input, "row") + ", held" * run.is_held

    return _by_run("Rows", past, bar, lambda highest: counted(int(highest), "row"))


def rejected(past: Sequence[StoredTable]) -> Chart:
    """On a scale of its own, since beside all rows they would not show."""

    def bar(run: StoredTable) -> tuple[float, str, str]:
        return run.rejected, "failing" if run.rejected else "ok", f"{words.share_of(run.rejected, run.input)} rejected"

    return _by_run("Rejected rows", past, bar, lambda highest: counted(int(highest), "row"))


def _by_run(
    title: str,
    past: Sequence[StoredTable],
    bar: Callable[[StoredTable], tuple[float, str, str]],
    unit: Callable[[float], str],
) -> Chart:
    values = list(map(bar, past))
    highest = max(value for value, _, _ in values)
    bars = [
        Bar(_height(value, highest), tone, _label(run.run_id, run.as_of, said))
        for run, (value, tone, said) in zip(past, values, strict=True)
    ]
    return Chart(title, unit(highest), past[0].as_of, past[-1].as_of, bars)


def trend(results: Sequence[tuple[StoredTable, StoredRule]]) -> Chart:
    """Of one rule: its measure, or else its findings."""
    latest = results[-1][1]
    measured = next((rule for _, rule in reversed(results) if rule.measure is not None), None)
    values = [rule.measure if measured else rule.findings for _, rule in results]
    highest = max(value or 0 for value in (*values, *(rule.expected for _, rule in results)))
    bars = []
    for (run, rule), value in zip(results, values, strict=True):
        tone = "undecided" if rule.status == "undecided" else _TONES[rule.level] if rule.findings else "ok"
        expected = _height(rule.expected, highest) if rule.expected else None
        bars.append(
            Bar(_height(value, highest), tone, _label(run.run_id, run.as_of, words.verdict(run, rule)), expected)
        )
    top = words.in_unit(measured, highest) if measured else counted(int(highest), "finding")
    return Chart(f"History of {latest.rule}", top, results[0][0].as_of, results[-1][0].as_of, bars)
