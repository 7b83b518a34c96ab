"""The functions that judge rows."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from ruleroute.api.clusters import as_cluster
from ruleroute.api.notifiers import as_notifier
from ruleroute.checks.blame import is_of_usage
from ruleroute.checks.breaks import run_despite_breaks, unrecorded
from ruleroute.checks.clock import read_moment
from ruleroute.checks.file_feed import Feeds
from ruleroute.checks.job import Job, Narrowing, Venue
from ruleroute.checks.sequence import with_retries
from ruleroute.checks.sources import Sources
from ruleroute.checks.waivers import Waivers
from ruleroute.diagnostics import Diagnostic, InputError, RulerouteError, refusal
from ruleroute.engine.ddl import Ddl
from ruleroute.engine.registry import Server
from ruleroute.model.conventions import Stated
from ruleroute.model.halves import Half
from ruleroute.model.mode import Mode
from ruleroute.model.results import Run
from ruleroute.rules.file.paths import RuleFiles, as_rules, optional_rules, required_rules
from ruleroute.sources.files.reader import FileOptions
from ruleroute.support.arguments import (
    Database,
    Paths,
    Rules,
    SchemaMap,
    StrPath,
    Texts,
    Vars,
    as_path,
    as_paths,
    as_texts,
    as_url,
    checked,
)
from ruleroute.support.progress import reported_to

if TYPE_CHECKING:
    from ruleroute.monitoring.notifying import Notifier

_NO_RULES = Diagnostic(
    "no rule file was found, so only the target's constraints were checked",
    remedy="Rules are read from ruleroute.yml or ruleroute.yaml in the current folder, or from what -r names.",
    is_error=False,
)


@checked
def check(
    rules: Rules | None = None,
    *,
    db: Database | None = None,
    ddl: Paths = (),
    ddl_dialect: str | None = None,
    keep_going: bool = False,
    tables: Texts | None = None,
    source: str | None = None,
    source_schema: str | None = None,
    batch: str | None = None,
    file: Paths | None = None,
    folder: StrPath | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    quote: str | None = None,
    escape: str | None = None,
    ignore_columns: Texts = (),
    date_order: str | None = None,
    decimal: str | None = None,
    first_year: int | None = None,
    nulls: Texts = (),
    store: bool = True,
    store_schema: str = "ruleroute",
    server_version: int | None = None,
    as_of: str | date | None = None,
    rule_names: Texts | None = None,
    tags: Texts | None = None,
    publish: bool = False,
    passed: StrPath | None = None,
    rejected: StrPath | None = None,
    findings: StrPath | None = None,
    scratch: StrPath | None = None,
    store_db: Database | None = None,
    jobs: int | None = None,
    webhooks: Mapping[str, str] | None = None,
    samples: bool = False,
    remind_after: str | None = None,
    memory_limit: str | None = None,
    progress: Callable[[str], None] | None = None,
    vars: Vars | None = None,
    schema_map: SchemaMap | None = None,
) -> Run:
    """Run the checks. Without `db` the embedded engine checks files. With `store=False` nothing is stored."""
    notifier = as_notifier(webhooks, remind_after, samples=samples)
    sources = Sources(
        as_texts(tables),
        False,
        store_schema,
        source,
        source_schema,
        files=as_paths(file),
        folder=as_path(folder),
        feeds=Feeds(
            FileOptions(encoding, delimiter, quote, escape, as_texts(nulls), as_texts(ignore_columns), sheet=sheet)
        ),
        batch=batch,
        stated=Stated(date_order, decimal, first_year),
    )
    if jobs is not None and jobs < 1:
        raise refusal(f"--jobs cannot be {jobs}", remedy="Write the number of connections, which is 1 or more.")
    mode = Mode("check", store_schema, store, batch, publishes=publish, jobs=jobs)
    only = Narrowing(as_texts(rule_names), as_texts(tags))
    if store_db is not None and not store:
        raise refusal("--store-db says where to store the run, and --no-store not to", remedy="Leave out one.")
    wanted = {half: path for half, path in ((Half.PASSED, passed), (Half.REJECTED, rejected)) if path is not None}
    cluster = as_cluster(as_url(db), scratch, store_db, wanted, findings, memory_limit)
    schema = Ddl(as_paths(ddl), ddl_dialect, None, keep_going)
    venue = Venue(as_url(db), schema, Server(server_version), memory_limit, cluster)
    halves = {} if cluster else {half: Path(path) for half, path in wanted.items()}
    job = Job(
        _rule_files(as_rules(rules, vars, schema_map), venue, sources),
        venue,
        sources,
        mode,
        _clock(as_of),
        only,
        halves,
    )
    with reported_to(progress):
        return _notifying(notifier, job, lambda: _run(job))


@checked
def load(
    rules: Rules | None = None,
    *,
    db: Database,
    tables: Texts | None = None,
    source: str | None = None,
    source_schema: str | None = None,
    batch: str | None = None,
    file: Paths | None = None,
    folder: StrPath | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    quote: str | None = None,
    escape: str | None = None,
    ignore_columns: Texts = (),
    date_order: str | None = None,
    decimal: str | None = None,
    first_year: int | None = None,
    nulls: Texts = (),
    replay: int | str | Sequence[int | str] | None = None,
    fixes: Paths | None = None,
    append: bool = False,
    accept: Texts | None = None,
    reason: str | None = None,
    dry_run: bool = False,
    store_schema: str = "ruleroute",
    server_version: int | None = None,
    as_of: str | date | None = None,
    webhooks: Mapping[str, str] | None = None,
    samples: bool = False,
    remind_after: str | None = None,
    memory_limit: str | None = None,
    progress: Callable[[str], None] | None = None,
    vars: Vars | None = None,
    schema_map: SchemaMap | None = None,
) -> Run:
    """Run the checks, then load the rows that have no E finding, all in one transaction."""
    notifier = as_notifier(webhooks, remind_after, samples=samples)
    options = FileOptions(encoding, delimiter, quote, escape, as_texts(nulls), as_texts(ignore_columns), sheet=sheet)
    runs, takes_all = _replays(replay)
    if runs and (takes_all or fixes):
        raise refusal("--replay with a run's number goes with neither `open` nor --fixes", remedy="Leave out one.")
    sources = Sources(
        as_texts(tables),
        True,
        store_schema,
        source,
        source_schema,
        files=as_paths(file),
        folder=as_path(folder),
        feeds=Feeds(options),
        batch=batch,
        stated=Stated(date_order, decimal, first_year),
        replays=runs,
        append=append,
    )
    mode = Mode("load", store_schema, not dry_run, batch, publishes=not dry_run)
    venue = Venue(as_url(db), server=Server(server_version), memory_limit=memory_limit, cluster=as_cluster(as_url(db)))
    waivers = _waivers(as_texts(accept), reason)
    job = Job(
        _rule_files(as_rules(rules, vars, schema_map), venue, sources, retries=takes_all or bool(fixes)),
        venue,
        sources,
        mode,
        _clock(as_of),
    )

    def run_one(given: Sources) -> Run:
        # What is accepted is the delivery, where there is one.
        own = waivers if given is sources or not sources.is_named else Waivers()
        return _run(replace(job, sources=given, mode=replace(mode, batch=given.batch), waivers=own))

    def run_all() -> Run:
        if takes_all or fixes:
            return with_retries(run_one, sources, as_paths(fixes), takes_all=takes_all)
        return run_one(sources)

    with reported_to(progress):
        return _notifying(None if dry_run else notifier, job, run_all, is_by_hand=bool(runs or fixes))


def _clock(as_of: str | date | None) -> datetime | None:
    return None if as_of is None else read_moment(as_of, "--as-of")


def _rule_files(rules: RuleFiles, venue: Venue, sources: Sources, *, retries: bool = False) -> RuleFiles:
    """One is needed only where the arguments do not say where the rows come from, and what they are for."""
    if (sources.is_named or sources.is_replay or retries) and (venue.db or venue.ddl.paths):
        return optional_rules(rules)
    return required_rules(rules)


def _run(job: Job) -> Run:
    run = run_despite_breaks(job)
    if job.rules or not run.tables:
        return run
    return replace(run, warnings=(*run.warnings, str(_NO_RULES)))


def _waivers(names: Sequence[str], reason: str | None) -> Waivers:
    if names and reason is None:
        raise refusal("--accept needs a reason", remedy="Add --reason TEXT. It is stored with the run.")
    if reason is not None and not names:
        raise refusal("--reason is for --accept", remedy="Name the rule with that, or leave it out.")
    return Waivers(names, reason or "")


def _replays(replay: int | str | Sequence[int | str] | None) -> tuple[Sequence[int], bool]:
    """The runs, and whether all open rows are meant."""
    given = [str(item).strip().lower() for item in ((replay,) if isinstance(replay, int | str) else replay or ())]
    for item in given:
        if item != "open" and not re.fullmatch(r"0*[1-9][0-9]{0,30}", item):
            raise refusal(f"there is no run {item} to replay", remedy="Runs count from 1. For all rows, write `open`.")
    return tuple(dict.fromkeys(int(item) for item in given if item != "open")), "open" in given


def _notifying(notifier: "Notifier | None", job: Job, run: Callable[[], Run], *, is_by_hand: bool = False) -> Run:
    """A wrong command line is nothing for an owner to hear, and nor is a correction that is refused."""
    if notifier is None:
        return run()
    try:
        done = run()
    except RulerouteError as error:
        if error.run is None and (is_of_usage(error) or (is_by_hand and isinstance(error, InputError))):
            raise
        error.run = notifier.after_run(error.run or unrecorded(job, error), job.rules, job.url, job.mode.store)
        raise
    return notifier.after_run(done, job.rules, job.url, job.mode.store)
