"""Fills the report's templates. Everything is escaped but the style and the script."""

import base64
import hashlib
from collections.abc import Hashable, Sequence
from importlib.resources import files
from itertools import count

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ruleroute.model.history import StoredTable
from ruleroute.output.history_format import NOTES
from ruleroute.output.report import charts, words
from ruleroute.output.report.contents import Contents
from ruleroute.output.report.rows import shown_rows
from ruleroute.output.report.rules import shown_rules
from ruleroute.output.run_format import measurement, percentage
from ruleroute.output.terminal import counted, text

GENERATOR = '<meta name="generator" content="ruleroute">'

_LONGEST_VALUE = 200
_MOST_VALUES = 40
# Of the overview's charts, and of the others.
_MOST_CHARTS = 300
_LOADED = ("inserted", "updated", "unchanged", "repeated", "stale", "rejected", "held")


def render(contents: Contents) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "count": "{:,}".format,
        "share": percentage,
        "counted": counted,
        "value": _value,
        "minute": words.minute,
    }
    anchors: dict[tuple[Hashable, ...], str] = {}
    drawn = count()
    environment.globals |= {
        "charts": charts,
        "words": words,
        "measurement": measurement,
        "most_values": _MOST_VALUES,
        # No text of the user's becomes an id.
        "anchor": lambda *key: anchors.setdefault(key, f"at{len(anchors)}"),
    }
    style, script = (files(__package__).joinpath(name).read_text("utf-8") for name in ("page.css", "page.js"))
    results = [result for run in contents.runs for result in run.results]
    tables = [result.table for result in results]
    statuses = [standing.status for standing in contents.standings]
    return environment.get_template("page.html").render(
        generator=Markup(GENERATOR),
        style=Markup(style),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        contents=contents,
        headline=words.outcome(tables) if contents.is_of_run else words.overall(statuses),
        tables=tables,
        broken={status.table for status in statuses if status.state == "broken"},
        rules={(r.table.run_id, r.table.table_name): list(shown_rules(r, contents.states)) for r in results},
        rows=shown_rows(contents.runs),
        findings=sum(rule.findings for table in tables for rule in table.rules),
        shown=sum(len(run.findings) for run in contents.runs),
        parts=_parts,
        notes=NOTES,
        most_charts=_MOST_CHARTS,
        may_draw=lambda: next(drawn) < _MOST_CHARTS,
    )


def _parts(tables: Sequence[StoredTable]) -> dict[str, int]:
    """Where a run's rows went. The rare outcomes are left out where no row had them."""
    names = ("passed", "rejected") if tables[0].command == "check" else _LOADED
    totals = {name: sum(getattr(table, name) for table in tables) for name in names}
    return {name: total for name, total in totals.items() if total or name in ("inserted", "passed", "rejected")}


def _value(value: str) -> str:
    if len(value) > _LONGEST_VALUE:
        value = value[:_LONGEST_VALUE] + "…"
    return text(value).plain
