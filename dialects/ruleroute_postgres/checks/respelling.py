"""Sets the plain forms of a source's dates and numbers beside its own, so that a `from` can still take those apart."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ruleroute.model.conventions import TextColumn
from ruleroute.model.schema import Column
from ruleroute.sql.graph.relations import Relation
from ruleroute.sql.helper_columns import ABSENT, MALFORMED, ROW
from ruleroute_postgres.checks.conversions import Conversion, conversions
from ruleroute_postgres.checks.origins import origin
from ruleroute_postgres.checks.table import PostgresTable
from ruleroute_postgres.language.parser import parse_expression
from ruleroute_postgres.sql.conditions import with_columns_at
from ruleroute_postgres.sql.text import quote


def _plain_columns(table: PostgresTable) -> dict[TextColumn, Column]:
    return {text: Column(f"ruleroute_plain_{n}", "text", "text") for n, text in enumerate(table.respellings, 1)}


def respelled(table: PostgresTable) -> Iterator[Relation]:
    if not table.respellings:
        return
    check = table.check
    source = origin(table)
    items = [f"{source.row_id} AS {ROW}"]
    items += (f"{table.respellings[text]} AS {plain.name}" for text, plain in _plain_columns(table).items())
    replaced = {text.target for text in table.respellings if text.start is None}
    others = [given for name in check.mapping if name not in replaced for given in check.inputs_of(name)]
    items += (f"s.{quote(name)}" for name in dict.fromkeys([*check.carried, *others, *check.stamps]))
    if check.feed:
        items += [f"s.{MALFORMED}", f"s.{ABSENT}"]
    if not table.has_typed_rows:
        items += (f"s.{column.name}" for column in table.typed.values())
    yield Relation(table["respelled"], "SELECT " + ",\n    ".join(items) + f"\n{source.rows}")


def plain_conversions(table: PostgresTable) -> list[Conversion]:
    """The table's conversions, reading the plain forms."""
    check = table.check
    plain = _plain_columns(table)
    if not (plain and check.source):
        return table.conversions
    by_target: dict[str, dict[int, str]] = defaultdict(dict)
    for text, column in plain.items():
        by_target[text.target][text.start or 0] = column.name
    mapping = dict(check.mapping)
    for name, references in by_target.items():
        written = check.mapping[name]
        mapping[name] = parse_expression(references[0] if written.column else with_columns_at(written.sql, references))
    source = replace(check.source, columns={**check.source.columns, **{c.name: c for c in plain.values()}})
    return conversions(replace(check, mapping=mapping, source=source), table.schema)
