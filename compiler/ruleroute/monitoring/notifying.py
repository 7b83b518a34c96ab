"""Posts what has changed to each owner, and keeps what they have been told. Nothing here can fail a run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ruleroute.checks.breaks import of_all_tables
from ruleroute.diagnostics import Diagnostic, RulerouteError, RunError
from ruleroute.engine import registry
from ruleroute.engine.capabilities import StoresRuns
from ruleroute.model.alerts import Alert, Told
from ruleroute.model.history import Span
from ruleroute.model.results import Run
from ruleroute.monitoring.alerts import News, all_failures, news_of
from ruleroute.monitoring.status import Choice, Monitor, Overview
from ruleroute.monitoring.webhooks import post_all
from ruleroute.output.messages import Message
from ruleroute.rules.file.paths import RuleFiles
from ruleroute.store.alerts import replace_told

# Its messages have a run's fields.
_STATUS = Run(command="status", run_id=None, dry_run=False, tables=(), findings_sql=None, warnings=())


@dataclass(frozen=True)
class Posted:
    alerts: tuple[Alert, ...]
    notified: tuple[str, ...]
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Notifier:
    # URLs by owner, and under "*" one for all others.
    webhooks: Mapping[str, str]
    # In seconds.
    remind_after: int
    # Values that nobody has classified may be PII.
    samples: bool = False

    def after_run(self, run: Run, rules: RuleFiles, db: str, store: str) -> Run:
        posted = None
        warnings: tuple[str, ...] = ()
        if run.run_id and run.as_of:
            tables = [*(table.table for table in run.tables), *(broken.table for broken in run.broken)]
            try:
                with registry.for_url(db).connect(db) as session:
                    monitor = Monitor(rules, db, session, store)
                    posted = self._of_overview(monitor, monitor.overview(Choice(tables), Span(tables)), run)
            except RulerouteError as error:
                warnings = (_unremembered(error, store),)
        posted = posted or self._post(list(all_failures(run)), run)[0]
        warnings = (*run.warnings, *warnings, *posted.warnings)
        return replace(run, alerts=posted.alerts, notified=posted.notified, warnings=warnings)

    def of_status(self, monitor: Monitor, overview: Overview) -> Posted:
        run = replace(_STATUS, as_of=overview.now.isoformat(timespec="seconds"))
        try:
            return self._of_overview(monitor, overview, run)
        except RunError as error:
            posted, _ = self._post([news for health in overview.tables for news in news_of(health, (), 0)], run)
            return replace(posted, warnings=(_unremembered(error, monitor.store), *posted.warnings))

    def of_unread_store(self, error: RunError, rules: RuleFiles, db: str) -> Run:
        """The job that watches the others must not fall silent when the database is down."""
        run = replace(_STATUS, broken=of_all_tables(rules, db, error))
        posted, _ = self._post(list(all_failures(run)), run)
        return replace(run, alerts=posted.alerts, notified=posted.notified, warnings=posted.warnings)

    def _of_overview(self, monitor: Monitor, overview: Overview, run: Run) -> Posted:
        """Raises RunError, before anything is posted, if what has been told cannot be read."""
        stores = StoresRuns.of(monitor.session)
        told: dict[str, list[Told]] = defaultdict(list)
        with stores.stored(monitor.store) as archive:
            for item in archive.told():
                told[item.table_name].append(item)
        after_run = run.command != "status"
        news = [
            n for own in overview.tables for n in news_of(own, told[own.table], self.remind_after, after_run=after_run)
        ]
        posted, heard = self._post(news, run)
        # What has not arrived is posted again by the next run.
        settled: dict[str, list[Told]] = {}
        for own in news:
            if own.told is not None and (own.owner in heard or not own.alerts):
                others = (item for item in settled.get(own.table, told[own.table]) if item not in own.known)
                settled[own.table] = [*others, *own.told]
        try:
            if settled:
                with stores.changing(monitor.store, "store what has been posted") as store:
                    replace_told(store, settled, [item for items in settled.values() for item in items])
        except RunError as error:
            return replace(posted, warnings=(*posted.warnings, _unremembered(error, monitor.store)))
        return posted

    def _post(self, news: Sequence[News], run: Run) -> tuple[Posted, set[str | None]]:
        by_owner: dict[str | None, list[Alert]] = defaultdict(list)
        for item in news:
            if item.alerts:
                by_owner[item.owner] += item.alerts
        messages = [Message(run, owner, alerts, self.samples) for owner, alerts in by_owner.items()]
        problems = post_all(messages, self.webhooks)
        heard = [owner for owner in by_owner if not problems[owner]]
        warnings = (
            Diagnostic(
                f"{owner or 'whoever owns the tables without an `owner`'} was not notified: {problem}", is_error=False
            )
            for owner, problem in problems.items()
            if problem
        )
        alerts = tuple(alert for owner in heard for alert in by_owner[owner])
        return Posted(alerts, tuple(owner or "*" for owner in heard), tuple(map(str, warnings))), set(heard)


def _unremembered(error: RulerouteError, store: str) -> str:
    said = f"every run posts all its failures: {str(error).splitlines()[0]}"
    remedy = f"The role needs SELECT, INSERT and DELETE on {store}.alert, which a run by the schema's owner creates."
    return str(Diagnostic(said, None, remedy, is_error=False))
