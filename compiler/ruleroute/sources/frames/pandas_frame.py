"""The DataFrames of pandas, in which NaN is NULL, as NaT and NA are. A named level of the index is a column."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruleroute.model.checks import COUNTERS
from ruleroute.model.feeds import ArrowStream
from ruleroute.model.halves import RULES
from ruleroute.sources.files.snapshots import UNSTORABLE
from ruleroute.sources.frames.arrow_frame import numbered
from ruleroute.sources.frames.frame import IS_REPEAT, POSITION, LocalFrame, Parts


def _as_arrow(column: Any) -> Any:
    """What Arrow has no type for, or would change in order to give it one, is judged by its text."""
    try:
        values = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        return _as_texts(column)
    if isinstance(values.type, pa.ExtensionType) or (column.dtype == object and _is_changed(column, values.type)):
        return _as_texts(column)
    if pa.types.is_floating(values.type) and not isinstance(column.dtype, np.dtype):
        values = pc.if_else(pc.is_nan(values), None, values)
    # pandas reads an empty column as floats, whatever it was to hold.
    return pa.nulls(len(values), pa.string()) if values.null_count == len(values) else values


def _is_changed(objects: Any, kind: Any) -> bool:
    """Arrow would give all dicts the same keys, and make all dates and times like the first."""
    if "struct" in str(kind):
        return True
    if not (pa.types.is_temporal(kind) or pa.types.is_floating(kind) or pa.types.is_binary(kind)):
        return False
    return len({(type(value), getattr(value, "tzinfo", None) is None) for value in objects.dropna()}) > 1


def _as_texts(column: Any) -> Any:
    def text(value: object) -> str:
        written = json.dumps(value, default=str) if isinstance(value, dict | list) else str(value)
        if UNSTORABLE.search(written):  # Arrow takes no half of a surrogate pair. A server refuses NUL alike.
            return written.encode(errors="backslashreplace").decode() + "\0"
        return written

    return pa.array(
        [None if is_null else text(v) for v, is_null in zip(column, column.isna(), strict=True)], pa.string()
    )


class PandasFrame(LocalFrame):
    @cached_property
    def _levels(self) -> dict[int, str]:
        names = self.rows.index.names
        return {at: str(name) for at, name in enumerate(names) if name is not None and name not in self.rows.columns}

    @property
    def header(self) -> list[str]:
        return [*map(str, self.rows.columns), *self._levels.values()]

    def numbered(self) -> ArrowStream:
        columns = [column for _, column in self.rows.items()]
        columns += map(self.rows.index.get_level_values, self._levels)
        return numbered(list(map(_as_arrow, columns)), len(self.rows))

    def of(self, stream: ArrowStream) -> Any:
        import pandas as pd

        return pa.table(stream).to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)

    def parts(self, left_out: ArrowStream) -> Parts:
        left = pa.table(left_out)
        passes = np.ones(len(self.rows), bool)
        passes[left[POSITION].to_numpy()] = False
        with ThreadPoolExecutor(1) as pool:  # pandas copies on one core
            passed = pool.submit(self.rows.take, np.flatnonzero(passes))
            rejected = self._rejected(left.filter(pc.invert(left[IS_REPEAT])))
            repeated = self._at(left.filter(left[IS_REPEAT]))
            return Parts(passed.result(), rejected, repeated)

    def _at(self, left: Any) -> Any:
        return self.rows.take(left[POSITION].to_numpy()) if left.num_rows else self.without_rows()

    def _rejected(self, verdicts: Any) -> Any:
        kept = self.beside_verdict(self.rows.columns)
        rejected = self._at(verdicts).take(list(kept), axis=1)
        if list(kept.values()) != list(rejected.columns):
            rejected.columns = list(kept.values())
        for name in COUNTERS:
            rejected[name] = verdicts[name].to_numpy().astype(np.int64)
        rejected[RULES] = np.fromiter(verdicts[RULES].to_pylist(), object)
        return rejected

    def without_rows(self) -> Any:
        return self.rows.iloc[:0]
