"""All that a command asks of a run, and where that takes place."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from ruleroute.checks.sources import Sources
from ruleroute.checks.tables.selection import has_any
from ruleroute.checks.waivers import Waivers
from ruleroute.engine import registry
from ruleroute.engine.capabilities import Embedded, ScansFiles
from ruleroute.engine.cluster import Cluster, RunsOnClusters
from ruleroute.engine.ddl import Ddl
from ruleroute.engine.dialect import Dialect
from ruleroute.engine.registry import Server
from ruleroute.engine.session import Session
from ruleroute.model.halves import Half
from ruleroute.model.mode import Mode
from ruleroute.model.results import Run
from ruleroute.model.rules import TableRules
from ruleroute.project import Project, open_project
from ruleroute.rules.file.paths import RuleFiles, local_store
from ruleroute.sources.files.scanner import Scanner


@dataclass(frozen=True)
class Narrowing:
    rule_names: Sequence[str] = ()
    tags: Sequence[str] = ()

    def __bool__(self) -> bool:
        return bool(self.rule_names or self.tags)

    def names_in(self, spec: TableRules | None) -> tuple[str, ...]:
        """Of the written rules that it chooses."""
        if spec is None:
            return ()
        rules = (*spec.rules, *spec.batch_rules)
        return tuple(rule.name for rule in rules if has_any(spec, rule, self.rule_names, self.tags))


@dataclass(frozen=True)
class Venue:
    """Where a run takes place: on a database, a cluster or the embedded engine. DDL takes the database's place."""

    db: str | None
    ddl: Ddl = field(default_factory=Ddl)
    server: Server = field(default_factory=Server)
    memory_limit: str | None = None
    cluster: Cluster | None = None


@dataclass(frozen=True)
class Job:
    """All that a command asks of a run."""

    rules: RuleFiles
    venue: Venue
    sources: Sources
    mode: Mode
    as_of: datetime | None = None
    only: Narrowing = field(default_factory=Narrowing)
    halves: Mapping[Half, Path] = field(default_factory=dict)
    waivers: Waivers = field(default_factory=Waivers)

    @property
    def url(self) -> str:
        """Of the database that has the store."""
        url = self.venue.cluster.store if self.venue.cluster else self.venue.db
        return url or local_store(self.rules)

    @property
    def writes_files(self) -> bool:
        return bool(self.halves or (self.venue.cluster and self.venue.cluster.writes))

    def empty_run(self) -> Run:
        dry_run = self.mode.command == "load" and not self.mode.records
        return Run(command=self.mode.command, run_id=None, dry_run=dry_run, tables=(), findings_sql=None, warnings=())


@contextmanager
def open_job(job: Job) -> Iterator[Project]:
    sources = job.sources
    with ExitStack() as stack:
        sources.feeds.scanner = Scanner.of_its_own(stack, job.venue.memory_limit)
        project = stack.enter_context(_project(job.rules, job.venue, sources, job.url))
        if isinstance(session := project.session, ScansFiles):
            sources.feeds.scanner = Scanner(lambda: session)
        yield project


def _project(rules: RuleFiles, venue: Venue, sources: Sources, url: str) -> AbstractContextManager[Project]:
    if not venue.cluster and registry.for_url(url).name == registry.EMBEDDED:
        url = _limited(url, venue.memory_limit)
    if venue.db is not None and not venue.cluster:
        return open_project(rules, url, venue.ddl, purpose="run", complete=sources.complete, server=venue.server)
    from ruleroute.checks.serverless.project import open_serverless

    if cluster := venue.cluster:
        engine = RunsOnClusters.of(venue.server.running(registry.named(cluster.engine))).beside(registry.for_url(url))

        def join(named: Dialect) -> AbstractContextManager[Session]:
            return RunsOnClusters.of(named).join(cluster)

        return open_serverless(rules, engine, join, venue.ddl, sources, has_catalog=cluster.url is not None)
    venue.server.running(registry.embedded())
    return open_serverless(rules, registry.for_url(url), lambda named: named.connect(url), venue.ddl, sources)


def store_session(job: Job, session: Session) -> AbstractContextManager[Session]:
    """Beside a cluster it is one of its own. So a database that cannot be reached stops the run before its work."""
    return registry.for_url(job.url).connect(job.url) if job.venue.cluster else nullcontext(session)


def _limited(url: str, memory: str | None) -> str:
    return Embedded.of(registry.embedded()).with_memory_limit(url, memory) if memory else url
