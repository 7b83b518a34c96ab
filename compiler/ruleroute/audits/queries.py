"""Gathers the queries whose joins an audit weighs: the schema's, the server's, and those in the user's files."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ruleroute.audits.joins import Join, joins_in
from ruleroute.audits.query_files import queries_in
from ruleroute.diagnostics import Place
from ruleroute.engine import registry
from ruleroute.engine.capabilities import Inspects, TracesLineage
from ruleroute.model.queries import Query
from ruleroute.project import Project

# ruleroute's own statements are no evidence, or a guess would confirm itself on the next run. They are known by
# their form, since a comment may not survive.
_OWN = re.compile(
    "|".join(
        (
            r"\bruleroute_[a-z\d]|\bPREPARE\s+ruleroute\b",  # checks and loads
            r"\bAS\s+(?P<probe>p\d+)\s+ON\s+(?P=probe)\.[^=]{1,300}=\s*r\.",  # the probes of `audit --data`
            # The query for the rows that break a reference, which users are given to run.
            r"\bNOT\s+EXISTS\s*\(\s*SELECT\s+FROM\s.{1,300}?\s(?P<parent>parent|referenced)\s+WHERE\s+(?P=parent)\.",
        )
    ),
    re.I | re.S,
)


def joins_of(project: Project, paths: Sequence[Path]) -> list[Join]:
    """Raises InputError for a path that cannot be read, and warns of one that has no join."""
    schema = project.schema
    given = []
    for path in paths:
        joins = joins_in(_in_path(project, path), schema, project.engine)
        if not joins:
            remedy = "Give queries that name its tables, as SQL, a server log or CSV."
            project.found.warn("no join between this schema's tables is found here", Place(str(path)), remedy)
        given += joins
    written_for = registry.named(project.ddl.dialect) if project.ddl.dialect else project.engine
    own = joins_in(_of_schema(project), schema, written_for) if isinstance(written_for, TracesLineage) else []
    return list(dict.fromkeys([*own, *given]))


def _of_schema(project: Project) -> list[Query]:
    session = project.session
    if not isinstance(session, Inspects):
        return list(project.schema.queries)
    return [*session.held_queries(), *_of_others(session.sent_queries(project.found))]


def _in_path(project: Project, path: Path) -> list[Query]:
    return _of_others(queries_in(path, project.engine, project.ddl.encoding))


def _of_others(queries: Iterable[Query]) -> list[Query]:
    return [query for query in queries if not _OWN.search(query.sql)]
