"""A source's rows as they came, each with an id."""

from collections.abc import Iterator
from typing import NamedTuple

from ruleroute.model.schema import Table
from ruleroute.sql.graph.relations import Relation
from ruleroute.sql.helper_columns import FILE, LINE, ROW
from ruleroute_postgres.checks.table import PostgresTable
from ruleroute_postgres.sql.text import literal, qualified, quote

NUMBERING = "row_number() OVER ()"


class Origin(NamedTuple):
    """Rows called `s`."""

    row_id: str
    relation: str
    # A WHERE that chooses the batch, or nothing.
    chosen: str = ""

    @property
    def rows(self) -> str:
        return f"FROM {self.relation} AS s{self.chosen}"


def address(table: Table, alias: str) -> str | None:
    """What tells a table's rows apart within one snapshot, even where their keys are NULL or equal."""
    if table.kind == "view" or table.remote:
        return None
    if table.kind == "table":
        return f"{alias}.ctid"
    return f"({alias}.tableoid::text || {alias}.ctid::text)"


def id_type(table: PostgresTable) -> str:
    source = table.check.source
    if table.check.feed or source is None or address(source, "s") is None:
        return "bigint"
    return "tid" if source.kind == "table" else "text"


def origin(table: PostgresTable) -> Origin:
    return Origin(f"s.{ROW}", table["origin"]) if table.is_copied else _source(table)


def received(table: PostgresTable) -> Origin:
    """Also those of a file that have no text."""
    return Origin(f"s.{ROW}", table["received"]) if table.has_typed_rows else origin(table)


def with_places(table: PostgresTable, rows: str) -> str:
    """Gives these their line, and their file where there are several. In one file, the id is the line."""
    if table.check.has_several_files:
        return f"{rows} LEFT JOIN (SELECT {ROW}, {LINE}, {FILE} {received(table).rows}) AS o USING ({ROW})"
    return f"{rows} CROSS JOIN LATERAL (SELECT {ROW} AS {LINE}) AS o" if table.check.feed else rows


def _source(table: PostgresTable) -> Origin:
    check = table.check
    row_id = None
    if check.source and not table.is_portable:
        row_id = address(check.source, "s")
    return Origin(row_id or NUMBERING, qualified(table.plan.scan.source), _in_batch(table))


def _in_batch(table: PostgresTable, *tests: str) -> str:
    if batch := table.plan.scan.batch:
        tests = (f"s.{quote(batch.column)} = {literal(batch.value)}", *tests)
    return f"\nWHERE {' AND '.join(tests)}" if tests else ""


def source_rows(table: PostgresTable, test: str) -> str:
    """The FROM and WHERE for those of the input's rows `s` that pass the test, before any relation is made of them."""
    if table.check.feed:
        return f"FROM {table['origin']} AS s\nWHERE {test}"
    return f"FROM {qualified(table.plan.scan.source)} AS s{_in_batch(table, f'({test})')}"


def copied(table: PostgresTable) -> Iterator[Relation]:
    """The `origin` of a table that needs one, and is not fed."""
    if table.is_copied and not table.check.feed:
        source = _source(table)
        yield Relation(table["origin"], f"SELECT {source.row_id} AS {ROW}, s.*{table.added_stamps}\n{source.rows}")
