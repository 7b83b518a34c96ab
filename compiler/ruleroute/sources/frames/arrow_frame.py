"""Arrow's tables and batches. Anything else that has its interface is taken as a table. NaN is a value."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ruleroute.model.feeds import ArrowStream
from ruleroute.model.halves import VERDICT_COLUMNS
from ruleroute.sources.frames.frame import BATCH, IS_REPEAT, POSITION, LocalFrame, Parts


def _readable(column: Any) -> Any:
    """What the engine has no type for is judged by its text."""
    if pa.types.is_decimal256(column.type):
        return column.cast(pa.string())
    return column.cast(pa.float32()) if pa.types.is_float16(column.type) else column


def numbered(columns: Sequence[Any], length: int) -> ArrowStream:
    table = pa.table(
        [*map(_readable, columns), pa.arange(0, length)], names=[f"c{at}" for at in range(len(columns) + 1)]
    )
    stream: ArrowStream = pa.Table.from_batches(table.to_batches(BATCH), table.schema)
    return stream


class ArrowFrame(LocalFrame):
    def __init__(self, rows: Any) -> None:
        super().__init__(rows if isinstance(rows, pa.Table | pa.RecordBatch) else pa.table(rows))

    @property
    def header(self) -> list[str]:
        return list(self.rows.schema.names)

    def numbered(self) -> ArrowStream:
        return numbered(self.rows.columns, self.rows.num_rows)

    def of(self, stream: ArrowStream) -> Any:
        return pa.table(stream)

    def parts(self, left_out: ArrowStream) -> Parts:
        left = pa.table(left_out)
        verdicts = left.filter(pc.invert(left[IS_REPEAT]))
        rejected = self.rows.take(verdicts[POSITION].combine_chunks())
        kept = self.beside_verdict(self.header)
        rejected = rejected.select(list(kept)).rename_columns(list(kept.values()))
        for name in VERDICT_COLUMNS:
            rejected = rejected.append_column(name, verdicts[name].combine_chunks())
        is_left_out = pc.is_in(pa.arange(0, self.rows.num_rows), left[POSITION].combine_chunks())
        repeated = self.rows.take(left.filter(left[IS_REPEAT])[POSITION].combine_chunks())
        return Parts(self.rows.filter(pc.invert(is_left_out)), rejected, repeated)

    def without_rows(self) -> Any:
        return self.rows.slice(0, 0)
