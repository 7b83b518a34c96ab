"""Respells the dates and numbers that an engine has found in a source's text."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ruleroute.diagnostics import Place
from ruleroute.model.conventions import Notation, TextColumn
from ruleroute.sources.values.inference import Sample, infer_conventions
from ruleroute.sources.values.respelling import respelled
from ruleroute.sql.table import RunTable

# From the engine: a column's number among the table's `texts`, a value, and its file and line or NULLs.
Row = Sequence[Any]


class Change(NamedTuple):
    number: int
    written: str
    plain: str


@dataclass(frozen=True)
class Respeller:
    table: RunTable
    currency: str

    def infer(self, unusual: Iterable[Row], with_point: Callable[[int, TextColumn], Iterable[Row]]) -> None:
        """Sets the table's conventions. Raises InputError where a value is ambiguous.

        For a column of numbers, `with_point` gives one plain value with a decimal point from each file.
        """

        def samples_with_point() -> Iterator[Sample]:
            for number, column in enumerate(self.table.texts):
                if column.notation in (Notation.NUMBER, Notation.MONEY):
                    yield from self._samples(with_point(number, column))

        self.table.conventions = infer_conventions(
            self._samples(unusual),
            samples_with_point,
            self.table.conventions,
            point_is_usual=self.table.check.point_is_usual,
            currency=self.currency,
        )

    def changes(self, unusual: Iterable[Row]) -> Iterator[Change]:
        """For the values that differ from their plain form, by the conventions that have been inferred."""
        columns = self.table.texts
        for number, written, _, _ in unusual:
            plain = respelled(written, columns[number], self.table.conventions, self.currency)
            if plain != written:
                yield Change(number, written, plain)

    def _samples(self, rows: Iterable[Row]) -> Iterator[Sample]:
        columns = self.table.texts
        source = Place(str(self.table.check.table.source))
        for number, written, file, line in rows:
            place = Place(file, line or 0, 1) if file else source
            yield Sample(columns[number], written, place)
