"""The functions that judge rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime

from ruleroute.checks.clock import read_moment
from ruleroute.checks.run import Narrowing, run_checks
from ruleroute.checks.sources import Sources
from ruleroute.diagnostics import Diagnostic, refusal
from ruleroute.engine.registry import Server
from ruleroute.model.conventions import Stated
from ruleroute.model.mode import Mode
from ruleroute.model.results import Run
from ruleroute.rules.file.paths import optional_rules, required_rules
from ruleroute.sources.files.reader import FileOptions
from ruleroute.support.arguments import Paths, Texts, as_paths, as_texts, checked

_NO_RULES = Diagnostic(
    "no rule file was found, so only the target's constraints were checked",
    remedy="Rules are read from ruleroute.yml or ruleroute.yaml in the current folder, or from what -r names.",
    is_error=False,
)


@checked
def check(
    rules: Paths | None = None,
    *,
    db: str,
    tables: Texts | None = None,
    source: str | None = None,
    source_schema: str | None = None,
    batch: str | None = None,
    file: Paths | None = None,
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
    webhooks: Mapping[str, str] | None = None,
    samples: bool = False,
) -> Run:
    """Run the checks. With `store=False` they only count, and nothing is written."""
    _require_webhooks(webhooks, samples=samples)
    sources = Sources(
        as_texts(tables),
        False,
        store_schema,
        source,
        source_schema,
        files=as_paths(file),
        file_options=FileOptions(encoding, delimiter, quote, escape, as_texts(nulls), as_texts(ignore_columns)),
        batch=batch,
        stated=Stated(date_order, decimal, first_year),
    )
    mode = Mode("check", store_schema, store, batch, publishes=publish)
    only = Narrowing(as_texts(rule_names), as_texts(tags))
    run = _run(rules, db, sources, mode, Server(server_version), _clock(as_of), only)
    return _notified(run, webhooks, samples=samples)


@checked
def load(
    rules: Paths | None = None,
    *,
    db: str,
    tables: Texts | None = None,
    source: str | None = None,
    source_schema: str | None = None,
    batch: str | None = None,
    file: Paths | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    quote: str | None = None,
    escape: str | None = None,
    ignore_columns: Texts = (),
    date_order: str | None = None,
    decimal: str | None = None,
    first_year: int | None = None,
    nulls: Texts = (),
    replay: int | Sequence[int] | None = None,
    append: bool = False,
    dry_run: bool = False,
    store_schema: str = "ruleroute",
    server_version: int | None = None,
    as_of: str | date | None = None,
    webhooks: Mapping[str, str] | None = None,
    samples: bool = False,
) -> Run:
    """Run the checks, then load the rows that have no E finding, all in one transaction."""
    _require_webhooks(webhooks, samples=samples)
    sources = Sources(
        as_texts(tables),
        True,
        store_schema,
        source,
        source_schema,
        files=as_paths(file),
        file_options=FileOptions(encoding, delimiter, quote, escape, as_texts(nulls), as_texts(ignore_columns)),
        batch=batch,
        stated=Stated(date_order, decimal, first_year),
        replays=_replays(replay),
        append=append,
    )
    mode = Mode("load", store_schema, not dry_run, batch, publishes=not dry_run)
    run = _run(rules, db, sources, mode, Server(server_version), _clock(as_of), Narrowing())
    return run if dry_run else _notified(run, webhooks, samples=samples)


def _clock(as_of: str | date | None) -> datetime | None:
    return None if as_of is None else read_moment(as_of, "--as-of")


def _run(
    rules: Paths | None,
    db: str,
    sources: Sources,
    mode: Mode,
    server: Server,
    as_of: datetime | None,
    only: Narrowing,
) -> Run:
    """A rule file is needed only where the arguments do not say where the rows come from."""
    has_source = sources.files or sources.source or sources.source_schema or sources.replays
    paths = optional_rules(as_paths(rules)) if has_source else required_rules(as_paths(rules))
    run = run_checks(paths, db, sources, mode, server, as_of, only)
    if paths:
        return run
    return replace(run, warnings=(*run.warnings, str(_NO_RULES)))


def _replays(replay: int | Sequence[int] | None) -> Sequence[int]:
    runs = (replay,) if isinstance(replay, int) else tuple(dict.fromkeys(replay or ()))
    if runs and min(runs) < 1:
        raise refusal(f"there is no run {min(runs)} to replay", remedy="Runs count from 1.")
    return runs


def _require_webhooks(webhooks: Mapping[str, str] | None, *, samples: bool) -> None:
    if samples and webhooks is None:
        raise refusal("--samples is for the messages of --notify", remedy="Add that, or leave it out.")


def _notified(run: Run, webhooks: Mapping[str, str] | None, *, samples: bool) -> Run:
    if webhooks is None:
        return run
    from ruleroute.checks.notifications import notified

    return notified(run, webhooks, samples=samples)
