"""The DataFrames of Polars, which need no pyarrow. NaN is a value."""

from typing import Any

import polars as pl

from ruleroute.model.feeds import ArrowStream
from ruleroute.model.halves import VERDICT_COLUMNS
from ruleroute.sources.frames.frame import BATCH, IS_REPEAT, POSITION, LocalFrame, Parts

# Older ones can lose the types of a struct's dates and decimals.
_EXPORTS_STRUCTS = int(pl.__version__.partition(".")[0]) >= 2


def _readable(column: Any) -> Any:
    """What the engine has no type for is judged by its text."""
    if column.dtype == pl.Object:
        return pl.Series([None if value is None else str(value) for value in column], dtype=pl.String)
    if column.dtype == pl.List(pl.Null):
        return column.cast(pl.List(pl.String))
    if type(column.dtype).__name__ in ("Int128", "UInt128", "Null", "Categorical", "Enum"):
        return column.cast(pl.String)
    return column.cast(pl.Float32) if str(column.dtype) == "Float16" else column


class PolarsFrame(LocalFrame):
    @property
    def header(self) -> list[str]:
        return list(self.rows.columns)

    def numbered(self) -> ArrowStream:
        columns = [*map(_readable, self.rows), pl.int_range(self.rows.height, eager=True)]
        frame = pl.DataFrame({f"c{at}": column for at, column in enumerate(columns)})
        # A DataFrame would copy itself into one chunk to become a stream. A Series of structs does not.
        batches: list[Any] = []
        start = 0
        for length in columns[0].chunk_lengths():
            batches += (batch.to_struct() for batch in frame.slice(start, length).iter_slices(BATCH))
            start += length
        stream: ArrowStream = pl.concat(batches, rechunk=False) if batches and _EXPORTS_STRUCTS else frame
        return stream

    def of(self, stream: ArrowStream) -> Any:
        return pl.DataFrame(stream)

    def parts(self, left_out: ArrowStream) -> Parts:
        left = pl.DataFrame(left_out)
        verdicts = left.filter(~left[IS_REPEAT])
        kept = self.beside_verdict(self.header)
        rejected = self.rows[verdicts[POSITION]].select(pl.nth(at).alias(name) for at, name in kept.items())
        passes = pl.repeat(True, self.rows.height, eager=True).scatter(left[POSITION], False)
        repeated = self.rows[left.filter(left[IS_REPEAT])[POSITION]]
        return Parts(self.rows.filter(passes), rejected.hstack(verdicts.select(VERDICT_COLUMNS)), repeated)

    def without_rows(self) -> Any:
        return self.rows.clear()
