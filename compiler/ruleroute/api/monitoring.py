"""The functions that watch tables over their runs."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import date
from pathlib import Path

from ruleroute.api.notifiers import as_notifier
from ruleroute.api.stored import existing_rules, require_run_number, stored_in
from ruleroute.checks.clock import read_moment
from ruleroute.diagnostics import RunError, refusal
from ruleroute.engine import registry
from ruleroute.engine.registry import Server
from ruleroute.model.history import RUN_KINDS, Span
from ruleroute.model.history_results import Report
from ruleroute.model.status_results import STATES, UNHEALTHY, NewLevel, Status, Stop
from ruleroute.monitoring.accepting import accept_level, accept_stop
from ruleroute.monitoring.status import Choice, Monitor
from ruleroute.rules.file.paths import RuleFiles, as_rules
from ruleroute.support.arguments import Database, Rules, SchemaMap, StrPath, Texts, Vars, as_texts, checked


@checked
def status(
    rules: Rules | None = None,
    *,
    db: Database | None = None,
    tables: Texts | None = None,
    owners: Texts | None = None,
    states: Texts | None = None,
    failing: bool = False,
    as_of: str | date | None = None,
    webhooks: Mapping[str, str] | None = None,
    remind_after: str | None = None,
    store_schema: str = "ruleroute",
    vars: Vars | None = None,
    schema_map: SchemaMap | None = None,
) -> Status:
    """Give each table's state, from the stored runs. `failing` keeps those that are failing, broken or overdue."""
    wanted = {*(state.lower() for state in as_texts(states)), *(UNHEALTHY if failing else ())}
    if unknown := wanted - set(STATES):
        raise refusal(f"`states` cannot be {min(unknown)!r}", remedy=f"Write one of: {', '.join(STATES)}.")
    notifier = as_notifier(webhooks, remind_after, samples=False)
    until = None if as_of is None else read_moment(as_of, "--as-of")
    paths = existing_rules(as_rules(rules, vars, schema_map))
    url = stored_in(db, paths)
    with ExitStack() as stack:
        try:
            monitor = Monitor(paths, url, stack.enter_context(registry.for_url(url).connect(url)), store_schema)
            overview = monitor.overview(Choice(as_texts(tables), as_texts(owners)), Span(until=until))
        except RunError as error:
            if notifier:
                error.run = notifier.of_unread_store(error, paths, url)
            raise
        chosen = tuple(health.status() for health in overview.tables if health.state in (wanted or STATES))
        result = Status(as_of=overview.now.isoformat(timespec="seconds"), tables=chosen, warnings=overview.warnings)
        if notifier is None:
            return result
        posted = notifier.of_status(monitor, overview)
    return replace(result, alerts=posted.alerts, notified=posted.notified, warnings=result.warnings + posted.warnings)


@checked
def accept(
    rules: Rules | None = None,
    *,
    db: Database | None = None,
    table: str,
    rule: str,
    reason: str,
    run: int | None = None,
    store_schema: str = "ruleroute",
    vars: Vars | None = None,
    schema_map: SchemaMap | None = None,
) -> NewLevel:
    """Take the count at which a volume rule fails, in the table's latest run or in `run`, as its new level."""
    require_run_number(run)
    with _monitor(as_rules(rules, vars, schema_map), db, store_schema) as monitor:
        return accept_level(monitor, table, rule, reason, run)


@checked
def accept_stopped(
    rules: Rules | None = None,
    *,
    db: Database | None = None,
    table: str,
    kind: str,
    reason: str,
    store_schema: str = "ruleroute",
    vars: Vars | None = None,
    schema_map: SchemaMap | None = None,
) -> Stop:
    """Let the table's runs so far of one `kind` no longer count for its state: load, source-check or table-check."""
    known = next((known for known in RUN_KINDS if known == kind.lower()), None)
    if known is None:
        raise refusal(f"`kind` cannot be {kind!r}", remedy=f"Write one of: {', '.join(RUN_KINDS)}.")
    with _monitor(as_rules(rules, vars, schema_map), db, store_schema) as monitor:
        return accept_stop(monitor, table, known, reason)


@contextmanager
def _monitor(rules: RuleFiles, db: Database | None, store: str) -> Iterator[Monitor]:
    paths = existing_rules(rules)
    url = stored_in(db, paths)
    with registry.for_url(url).connect(url) as session:
        yield Monitor(paths, url, session, store)


@checked
def report(
    rules: Rules | None = None,
    *,
    db: Database | None = None,
    tables: Texts | None = None,
    owners: Texts | None = None,
    run: int | None = None,
    as_of: str | date | None = None,
    out: StrPath = "ruleroute-report.html",
    store_schema: str = "ruleroute",
    server_version: int | None = None,
    vars: Vars | None = None,
    schema_map: SchemaMap | None = None,
) -> Report:
    """Write the tables' states and latest runs, or one `run`, as one HTML file.

    The rules tell it what is PII today, and the state of their constraints.
    """
    from ruleroute.monitoring.report import write_report  # the other commands do without templates

    require_run_number(run)
    if run is not None and as_of is not None:
        raise refusal("--run and --as-of both say which time is meant", remedy="Leave out one.")
    until = None if as_of is None else read_moment(as_of, "--as-of")
    paths = existing_rules(as_rules(rules, vars, schema_map))
    choice = Choice(as_texts(tables), as_texts(owners))
    url = stored_in(db, paths)
    return write_report(paths, url, store_schema, choice, run, until, Path(out), Server(server_version))
