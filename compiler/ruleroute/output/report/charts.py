"""Charts as inline SVG. They are given only numbers and dates, and take their colours from the page."""

import re
from collections.abc import Sequence

import pygal
from markupsafe import Markup

from ruleroute.model.history_results import PastResult, PastRun

_BARE = {"css": [], "js": [], "show_legend": False, "disable_xml_declaration": True, "print_zeroes": False}
# What only pygal's own scripts would read.
_UNUSED = re.compile(
    r"<(defs|desc)\b.*?</\1>|<!--.*?-->|<title>Pygal</title>| id=\"[^\"]*\"| xmlns(:\w+)?=\"[^\"]*\"", re.S
)
# A short history is padded, so that one run is not a bar of the chart's whole width.
_FEWEST_BARS = 14


def _svg(chart: pygal.Graph) -> Markup:
    return Markup(_UNUSED.sub("", chart.render()))


def rows_by_run(runs: Sequence[PastRun]) -> Markup:
    """Its series are the rows that went through, the rejected, and the held."""
    chart = pygal.StackedBar(
        width=460, height=150, margin=4, spacing=6, max_scale=4, min_scale=2, truncate_label=-1, **_BARE
    )
    bars = max(len(runs), _FEWEST_BARS)
    chart.value_formatter = "{:,.0f}".format
    chart.y_labels = _ticks(max(run.rows.input for run in runs))
    dates = [""] * bars
    for at in range(0, min(len(runs), bars - 1), bars // 4):
        dates[at] = runs[at].as_of[5:10]
    chart.x_labels = dates
    parts = {
        "passed": [0 if run.is_held else run.rows.passed for run in runs],
        "rejected": [run.rows.rejected for run in runs],
        "held": [run.rows.passed if run.is_held else 0 for run in runs],
    }
    for name, counts in parts.items():
        points: list[object] = [None] * bars
        for at, (run, count) in enumerate(zip(runs, counts, strict=True)):
            if count:
                points[at] = {"value": count, "label": f"Run {run.run_id}, {run.as_of[:10]}: {count:,} {name}"}
        chart.add(name, points)
    return _svg(chart)


def _ticks(highest: int) -> list[int]:
    """At most four steps of a round size."""
    round_numbers = (digit * 10**power for power in range(19) for digit in (1, 2, 5))
    step = next(number for number in round_numbers if 4 * number >= highest)
    return list(range(0, max(highest, 1) + step, step))


def sparkline(results: Sequence[PastResult]) -> Markup:
    """Its series are the runs that passed, failed, and had no verdict. A run without findings is a stub."""
    chart = pygal.StackedBar(
        width=150, height=26, margin=0, spacing=0, show_x_labels=False, show_y_labels=False, **_BARE
    )
    if any(result.measure is not None for result in results):
        values = [result.measure or 0 for result in results]
    else:
        values = [result.rate or float(result.findings) for result in results]
    heights = [max(value / (max(values) or 1), 0.1) for value in values]
    chart.range = (0, 1)
    for status in ("passed", "failed", "undecided"):
        points: list[float | None] = [None] * max(len(results), _FEWEST_BARS)
        for at, result in enumerate(results):
            if result.status == status:
                points[at] = heights[at]
        chart.add(status, points)
    return _svg(chart)
