"""Chooses the columns of delimited files that COPY is to read straight into the target's types."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from ruleroute.model.feeds import FileFeed, Form
from ruleroute.sources.files.simple_records import SimpleRecords
from ruleroute_postgres.checks.conversions import Conversion
from ruleroute_postgres.checks.sure_values import Spelling, spellings
from ruleroute_postgres.checks.table import PostgresTable, TypedColumn
from ruleroute_postgres.language.library import library_of


def choose_typed_columns(table: PostgresTable, feed: FileFeed, misjudged: Collection[str]) -> None:
    """By a sample of the largest file. The source's columns that were `misjudged` in an earlier try stay text."""
    check = table.check
    table.typed, table.has_typed_rows = {}, False
    file = max(feed.files, key=lambda file: file.size)
    is_delimited = all(other.form is Form.DELIMITED for other in feed.files)
    if file.lines is None or not is_delimited or table.is_wide or table.draws_values:
        return
    sample = SimpleRecords(file.lines).sample()
    stated = table.conventions.stated
    # COPY reads all dates in one order.
    order = stated.date_order
    for source, conversion in _direct(table):
        if source in misjudged or source not in file.columns:
            continue
        values = [value for row in sample if isinstance(value := row[file.columns.index(source)], str)]
        usable = [
            spelling
            for spelling in spellings(
                conversion.column, library_of(table.schema), table.conventions.settings["TimeZone"]
            )
            if (order is None or spelling.date_order in (None, order))
            and (stated.decimal is None or spelling.decimal in (None, stated.decimal))
        ]
        if spelling := _commonest(usable, values):
            order = order or spelling.date_order
            table.typed[source] = TypedColumn(f"ruleroute_typed_{len(table.typed) + 1}", conversion.column, spelling)
    given = [conversion for conversion in table.conversions if not conversion.column.generated]
    scan = table.plan.scan
    reads_texts = scan.ordered_texts or scan.cast_texts or check.stamps or check.omissible or _compares_files(table)
    table.has_typed_rows = len(table.typed) == len(given) and not reads_texts


def _direct(table: PostgresTable) -> Iterator[tuple[str, Conversion]]:
    """The source's columns whose text nothing reads but one conversion."""
    check = table.check
    readers = Counter(name for column in check.mapping for name in check.inputs_of(column))
    readers.update(check.carried)
    if _compares_files(table):
        readers.update(name for column in check.match for name in check.inputs_of(column))
    for conversion in table.conversions:
        source = None if conversion.computed else conversion.inputs[0].name
        if source and readers[source] == 1:
            yield source, conversion


def _compares_files(table: PostgresTable) -> bool:
    """A snapshot of several files counts the keys that they share, as those are written."""
    return table.check.finds_missing and table.check.has_several_files


def _commonest(among: Sequence[Spelling], values: Sequence[str]) -> Spelling | None:
    """None unless it fits most. Any other value sends its whole line the slow way."""
    counts = {}
    for spelling in among:
        counts[spelling] = sum(map(spelling.fits, values))
        if counts[spelling] == len(values):
            break
    best = max(counts, key=counts.__getitem__, default=None)
    return best if best and counts[best] >= 0.75 * len(values) else None
