"""Finds the dates and numbers that a source's text does not write plainly, and has the compiler respell them."""

from collections.abc import Iterator

from ruleroute.checks.refusals import unsortable_text
from ruleroute.checks.respelling import Respeller, Row
from ruleroute.diagnostics import refusal
from ruleroute.model.conventions import TextColumn
from ruleroute.sql.emulation.graph import CONVERTED, PLAIN, WRITTEN
from ruleroute.sql.emulation.spellings import family_of, plain_pattern, unsortable
from ruleroute.sql.graph.relations import Relation
from ruleroute.sql.helper_columns import FILE, LINE, ROW
from ruleroute_spark.checks.table import SparkTable
from ruleroute_spark.sql.casts import Target
from ruleroute_spark.sql.text import literal, matches, quote

# So many different ones may come to the driver.
MOST_SPELLINGS = 1_000_000
_DIGIT = literal(r"\p{N}")
_HAS_DIGIT = f"length(written) <= 200 AND regexp_like(written, {_DIGIT})"


def refuse_unsortable(table: SparkTable) -> None:
    for name, pattern in unsortable(table.plan.scan).items():
        query = f"SELECT {quote(name)} FROM {table['origin']} WHERE {matches(quote(name), pattern)} LIMIT 1"
        for (value,) in table.made.rows(query):
            raise unsortable_text(table.check, name, value, "Give it a column that has its type.")


def _target(table: SparkTable, text: TextColumn) -> Target | None:
    """None where a `from` stands between."""
    assert table.check.target
    return None if text.start is not None else Target.of(table.check.target.columns[text.target])


def _is_plain(table: SparkTable, text: TextColumn) -> str:
    target = _target(table, text)
    pattern = plain_pattern(target.type.family if target else family_of(text.notation))
    return matches(quote(text.source), pattern or "(?!)")


def respell(table: SparkTable) -> None:
    """Sets the table's conventions and spellings. Raises InputError where a value is ambiguous."""
    made = table.made
    if not table.texts:
        return
    unusual = table["unusual"]
    values = ", ".join(f"IF({_is_plain(table, text)}, NULL, {quote(text.source)})" for text in table.texts)
    each = f"SELECT {ROW}, {FILE}, {LINE}, posexplode(array({values})) AS (number, written) FROM {table['origin']}"
    query = f"SELECT number, written, {FILE} AS file, min({LINE}) AS line, min({ROW}) AS id FROM ({each})"
    made.create(Relation(unusual, f"{query} WHERE written IS NOT NULL GROUP BY 1, 2, 3"))
    if not made.count(unusual):
        return
    counts = dict(made.rows(f"SELECT number, count_if({_HAS_DIGIT}) FROM {unusual} GROUP BY 1"))
    if sum(counts.values()) > MOST_SPELLINGS:
        name = table.texts[max(counts, key=counts.__getitem__)].source
        said = f"over {MOST_SPELLINGS:,} different dates and numbers are not written plainly, most of them in {name}"
        raise refusal(said, table.check.table.spec.place, "Give that column its type first, as with try_to_timestamp.")

    def with_point(number: int, text: TextColumn) -> Iterator[Row]:
        tests = f"contains({quote(text.source)}, '.') AND {_is_plain(table, text)}"
        yield from made.rows(
            f"SELECT {number}, min({quote(text.source)}), {FILE}, 0 FROM {table['origin']} WHERE {tests} GROUP BY 3"
        )

    rows = made.rows(f"SELECT number, written, file, line FROM {unusual} WHERE {_HAS_DIGIT} ORDER BY id, number")
    respeller = Respeller(table, currency="")
    respeller.infer(rows, with_point)
    changes = respeller.changes(dict.fromkeys((number, written, None, None) for number, written, _, _ in rows))
    made.keep(table["changes"], made.sent(list(changes), {"number": "INT", "written": "STRING", "plain": "STRING"}))
    for number in sorted(counts):
        text = table.texts[number]
        written = f"SELECT DISTINCT number, written FROM {unusual} WHERE number = {number}"
        plain = f"SELECT written AS {WRITTEN}, coalesce(plain, written) AS {PLAIN} FROM ({written}) AS w"
        plain += f" LEFT JOIN {table['changes']} USING (number, written)"
        target = _target(table, text)
        table.spellings[text] = table[f"spelled_{number}"]
        converted = target.from_text(PLAIN) if target else "''"
        made.create(Relation(table.spellings[text], f"SELECT *, {converted} AS {CONVERTED} FROM ({plain})"))
