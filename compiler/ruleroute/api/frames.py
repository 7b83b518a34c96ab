"""The function that judges the rows of a DataFrame."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from typing import Any, TypeVar

from ruleroute.api.clusters import as_cluster
from ruleroute.checks.clock import read_moment
from ruleroute.checks.file_feed import Feeds
from ruleroute.checks.job import Job, Narrowing, Venue
from ruleroute.checks.run import run_checks
from ruleroute.checks.sources import Sources
from ruleroute.diagnostics import refusal
from ruleroute.engine.cluster import ClusterBatch
from ruleroute.engine.ddl import Ddl
from ruleroute.engine.session import Batch, SplitBatch
from ruleroute.model.conventions import Stated
from ruleroute.model.halves import Half
from ruleroute.model.mode import Mode
from ruleroute.model.names import TableName
from ruleroute.model.results import Run
from ruleroute.model.split import Split
from ruleroute.rules.file.paths import as_rules, optional_rules, required_rules
from ruleroute.sources.files.options import FileOptions
from ruleroute.sources.frames.frame import ClusterFrame, LocalFrame
from ruleroute.sources.frames.kinds import as_frame
from ruleroute.support.arguments import (
    Database,
    Paths,
    Rules,
    SchemaMap,
    StrPath,
    Texts,
    Vars,
    as_paths,
    as_texts,
    checked,
)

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
    scratch: StrPath | None = None,
    store_db: Database | None = None,
    vars: Vars | None = None,
    schema_map: SchemaMap | None = None,
) -> Split[FrameType]:
    """Part a frame's rows into those that pass and the rejected ones. `others` has the frames that its rules read."""
    own = as_frame(frame, "frame")
    other_frames = {name: as_frame(other, f"others[{name!r}]") for name, other in (others or {}).items()}
    for name, other in other_frames.items():
        if isinstance(other, ClusterFrame) != isinstance(own, ClusterFrame):
            remedy = "Make Spark frames of both, with spark.createDataFrame, or of neither."
            raise refusal(f"only one of `frame` and `others[{name!r}]` is a Spark frame", remedy=remedy)
    sources = Sources(
        as_texts(table),
        False,
        "ruleroute",
        frame=own,
        other_frames=other_frames,
        feeds=Feeds(FileOptions(ignored=as_texts(ignore_columns))),
        stated=Stated(date_order, decimal, first_year),
    )
    splits: list[Split[FrameType]] = []

    def take_rows(batch: Batch, run: Run) -> None:
        (name,) = sources.asked
        if not any(result.table == str(name) for result in run.tables):
            raise refusal(f"none of the chosen rules is one of {name}", remedy="Choose others, or all.")
        parts = _of_local(own, batch, name, run) if isinstance(own, LocalFrame) else _of_cluster(batch, name, run)
        if any(result.blocked for result in run.tables):
            parts = replace(parts, passed=parts.held, held=parts.passed)
        splits.append(parts)

    named = as_rules(rules, vars, schema_map)
    files = optional_rules(named) if ddl else required_rules(named)
    cluster = as_cluster(own, scratch, store_db, memory_limit=memory_limit)
    venue = Venue(None, Ddl(as_paths(ddl), ddl_dialect, None, keep_going), memory_limit=memory_limit, cluster=cluster)
    clock = None if as_of is None else read_moment(as_of, "as_of")
    only = Narrowing(as_texts(rule_names), as_texts(tags))
    run_checks(
        Job(files, venue, sources, Mode("check", "ruleroute", store or store_db is not None), clock, only), take_rows
    )
    return splits[0]


def _of_local(own: LocalFrame, batch: Batch, name: TableName, run: Run) -> Split[Any]:
    assert isinstance(batch, SplitBatch)
    passed, rejected, repeated = own.parts(batch.left_out(name))
    findings = own.of(batch.findings(run.tables))
    return Split(
        passed=passed, rejected=rejected, held=own.without_rows(), repeated=repeated, findings=findings, run=run
    )


def _of_cluster(batch: Batch, name: TableName, run: Run) -> Split[Any]:
    assert isinstance(batch, ClusterBatch)
    return Split(
        passed=batch.half(name, Half.PASSED),
        rejected=batch.half(name, Half.REJECTED),
        held=batch.half(name, Half.NONE),
        repeated=batch.repeats(name),
        findings=batch.findings(run.tables),
        run=run,
        _release=batch.keep(),
    )
