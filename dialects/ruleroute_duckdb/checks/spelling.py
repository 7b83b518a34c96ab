"""Finds the dates and numbers that a source's text does not write plainly, and has the compiler respell them."""

from collections.abc import Iterator

from ruleroute.checks.refusals import unsortable_text
from ruleroute.checks.respelling import Respeller, Row
from ruleroute.model.conventions import TextColumn
from ruleroute.sql.emulation.graph import CONVERTED, PLAIN, WRITTEN
from ruleroute.sql.emulation.spellings import family_of, plain_pattern, unsortable
from ruleroute.sql.graph.relations import Relation, union
from ruleroute.sql.helper_columns import FILE, LINE, ROW
from ruleroute_duckdb.checks.relations import Relations
from ruleroute_duckdb.checks.table import DuckDbTable
from ruleroute_duckdb.sources.origins import copy_in
from ruleroute_duckdb.sources.shapes import Shapes
from ruleroute_duckdb.sql.casts import Target
from ruleroute_duckdb.sql.text import matches, quote

_CHANGES = {"number": "INTEGER", "written": "VARCHAR", "plain": "VARCHAR"}


def refuse_unsortable(relations: Relations, table: DuckDbTable) -> None:
    for name, pattern in unsortable(table.plan.scan).items():
        query = f"SELECT {quote(name)} FROM {table['origin']} WHERE {matches(quote(name), pattern)} LIMIT 1"
        for (value,) in relations.rows(query):
            raise unsortable_text(table.check, name, value, "Load it into a column that has its type.")


def _target(table: DuckDbTable, text: TextColumn) -> Target | None:
    """None where a `from` stands between."""
    assert table.check.target
    return Target.of(table.check.target.columns[text.target]) if text.start is None else None


def _pattern(table: DuckDbTable, text: TextColumn) -> str | None:
    target = _target(table, text)
    return plain_pattern(target.type.family if target else family_of(text.notation))


def _is_plain(table: DuckDbTable, text: TextColumn) -> str:
    pattern = _pattern(table, text)
    return matches(quote(text.source), pattern) if pattern else f"{quote(text.source)} IS NULL"


def respell(relations: Relations, table: DuckDbTable, shapes: Shapes) -> None:
    """Sets the table's conventions and spellings. Raises InputError where a value is ambiguous."""
    file, line = (FILE, LINE) if table.check.feed else ("CAST(NULL AS VARCHAR)", "CAST(NULL AS BIGINT)")
    unusual = table["unusual"]
    queries = [
        f"SELECT {number} AS number, {quote(text.source)} AS written, {file} AS file, min({line}) AS line, "
        f"min({ROW}) AS id FROM {table['origin']} WHERE NOT ({_is_plain(table, text)}) GROUP BY 2, 3"
        for number, text in enumerate(table.texts)
        if not shapes.are_known_to_match(table.check.feed, text.source, _pattern(table, text) or "")
    ]
    if not queries:
        return
    relations.create(Relation(unusual, union(queries)))
    numbers = [number for (number,) in relations.rows(f"SELECT DISTINCT number FROM {unusual} ORDER BY 1")]
    if not numbers:
        return

    def with_point(number: int, text: TextColumn) -> Iterator[Row]:
        tests = f"contains({quote(text.source)}, '.') AND {_is_plain(table, text)}"
        query = f"SELECT {number}, min({quote(text.source)}), {file}, 0 FROM {table['origin']} WHERE {tests} GROUP BY 3"
        return iter(relations.rows(query))

    respeller = Respeller(table, currency="")
    respeller.infer(
        relations.stream(f"SELECT number, written, file, line FROM {unusual} ORDER BY id, number"), with_point
    )
    changes = respeller.changes(relations.stream(f"SELECT DISTINCT number, written, NULL, NULL FROM {unusual}"))
    changed = copy_in(relations.connection, _CHANGES, (change._asdict() for change in changes), "*")
    for number in numbers:
        text = table.texts[number]
        table.spellings[text] = table[f"spelled_{number}"]
        written = f"SELECT DISTINCT number, written FROM {unusual} WHERE number = {number}"
        plain = f"SELECT written AS {WRITTEN}, coalesce(plain, written) AS {PLAIN} FROM ({written})"
        plain += f" LEFT JOIN {changed} USING (number, written)"
        target = _target(table, text)
        converted = target.from_text(PLAIN) if target else "NULL"
        relations.create(Relation(table.spellings[text], f"SELECT *, {converted} AS {CONVERTED} FROM ({plain})"))
