"""The function that judges the rows of a DataFrame."""

from collections.abc import Mapping
from datetime import date
from typing import Any, TypeVar

from ruleroute.checks.clock import read_moment
from ruleroute.checks.file_feed import Feeds
from ruleroute.checks.run import Job, Narrowing, Venue, run_checks
from ruleroute.checks.sources import Sources
from ruleroute.diagnostics import refusal
from ruleroute.engine.ddl import Ddl
from ruleroute.engine.session import Batch, SplitBatch
from ruleroute.model.conventions import Stated
from ruleroute.model.mode import Mode
from ruleroute.model.results import Run
from ruleroute.model.split import Split
from ruleroute.rules.file.paths import as_rules, optional_rules, required_rules
from ruleroute.sources.files.options import FileOptions
from ruleroute.sources.frames.kinds import as_frame
from ruleroute.support.arguments import Paths, Rules, Texts, as_paths, as_texts, checked

FrameType = TypeVar("FrameType")


@checked
def split(
    rules: Rules | None,
    frame: FrameType,
    *,
    table: str | None = None,
    others: Mapping[str, Any] | None = None,
    ddl: Paths = (),
    ddl_dialect: str | None = None,
    keep_going: bool = False,
    ignore_columns: Texts = (),
    date_order: str | None = None,
    decimal: str | None = None,
    first_year: int | None = None,
    as_of: str | date | None = None,
    rule_names: Texts | None = None,
    tags: Texts | None = None,
    store: bool = False,
    memory_limit: str | None = None,
) -> Split[FrameType]:
    """Part a frame's rows into those that pass and the rejected ones. `others` has the frames that its rules read."""
    own = as_frame(frame, "frame")
    sources = Sources(
        as_texts(table),
        False,
        "ruleroute",
        frame=own,
        other_frames={name: as_frame(other, f"others[{name!r}]") for name, other in (others or {}).items()},
        feeds=Feeds(FileOptions(ignored=as_texts(ignore_columns))),
        stated=Stated(date_order, decimal, first_year),
    )
    splits: list[Split[FrameType]] = []

    def take_rows(batch: Batch, run: Run) -> None:
        assert isinstance(batch, SplitBatch)
        (name,) = sources.asked
        if not any(result.table == str(name) for result in run.tables):
            raise refusal(f"none of the chosen rules is one of {name}", remedy="Choose others, or all.")
        passed, rejected, repeated = own.parts(batch.left_out(name))
        held = own.without_rows()
        if any(result.blocked for result in run.tables):
            passed, held = held, passed
        findings = own.of(batch.findings(run.tables))
        splits.append(Split(passed=passed, rejected=rejected, held=held, repeated=repeated, findings=findings, run=run))

    files = optional_rules(as_rules(rules)) if ddl else required_rules(as_rules(rules))
    venue = Venue(None, Ddl(as_paths(ddl), ddl_dialect, None, keep_going), memory_limit=memory_limit)
    clock = None if as_of is None else read_moment(as_of, "as_of")
    only = Narrowing(as_texts(rule_names), as_texts(tags))
    run_checks(Job(files, venue, sources, Mode("check", "ruleroute", store), clock, only), take_rows)
    return splits[0]
