"""Tells which library a frame is from, without importing any."""

from importlib.util import find_spec

from ruleroute.diagnostics import refusal
from ruleroute.sources.frames.frame import ClusterFrame, Frame


def as_frame(rows: object, argument: str) -> Frame:
    kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(rows).__mro__}
    if ("pyspark", "DataFrame") in kinds:
        if hasattr(type(rows), "to_spark"):
            raise refusal(f"`{argument}` is a frame of pandas on Spark", remedy="Call its to_spark() first.")
        return ClusterFrame(rows, "spark")
    if ("polars", "LazyFrame") in kinds:
        raise refusal(
            f"`{argument}` is a LazyFrame", remedy="Call its collect() first, or check its file with `check`."
        )
    if ("polars", "DataFrame") in kinds:
        from ruleroute.sources.frames.polars_frame import PolarsFrame

        return PolarsFrame(rows)
    is_pandas = ("pandas", "DataFrame") in kinds
    is_column = any(name in ("Series", "ChunkedArray") for _, name in kinds)
    if is_column or not (is_pandas or hasattr(rows, "__arrow_c_stream__")):
        remedy = "Give a pandas, Polars or Spark DataFrame, or an Arrow table. For a file, call `check`."
        raise refusal(f"`{argument}` cannot take {type(rows).__name__}", remedy=remedy)
    if not find_spec("pyarrow"):
        raise refusal(
            f"`{argument}` is read through pyarrow, which is not installed", remedy="Run: pip install pyarrow"
        )
    if is_pandas:
        from ruleroute.sources.frames.pandas_frame import PandasFrame

        return PandasFrame(rows)
    from ruleroute.sources.frames.arrow_frame import ArrowFrame

    return ArrowFrame(rows)
