"""Finds where the rules still mention a table or column that the models drop."""

import re
from collections.abc import Iterator, Sequence

from ruleroute.diagnostics import Place
from ruleroute.model.batch import Query
from ruleroute.model.names import TableName
from ruleroute.model.rules import TableRules
from ruleroute.project import Project

# A table, with a column of it or None for the whole.
Removed = Sequence[tuple[TableName, str | None]]


def refuse_mentions(project: Project, removed: Removed) -> None:
    """Routing has found those in rules on rows. The others would only stop a run."""
    for table, column in removed:
        for spec in project.rule_set.tables:
            for place in _places(spec, table, column):
                project.found.error(f"this mentions {column or table}", place)
    project.found.raise_errors()


def blamed(error: str, removed: Removed) -> list[str]:
    meant = ((table, column) for table, column in removed if _has_word(error, column or table.name))
    return [f"{table}.{column}" if column else str(table) for table, column in meant]


def _places(spec: TableRules, table: TableName, column: str | None) -> Iterator[Place]:
    for rule in spec.batch_rules:
        if isinstance(query := rule.batch, Query):
            reads_table = table in (*query.tables, spec.name) if column else table in query.tables
            if reads_table and _has_word(query.sql, column or table.name):
                yield rule.place
    names = []
    if table == spec.name:
        names += [*spec.mapping, *spec.classified, *spec.match, *spec.dating_columns]
    if table == (spec.source or spec.name):
        names += [*spec.key, *filter(None, [spec.batch_column]), *(value.sql for value in spec.mapping.values())]
    if any(_has_word(name, column) for name in names) if column else table in (spec.name, spec.source):
        yield spec.places.get(f"column {column}", spec.place)


def _has_word(text: str, name: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text, re.I) is not None
