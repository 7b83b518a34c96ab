"""The relations of a run, as temporary views.

One that is kept is computed once. Unlike a cache it has no lineage, so a lost part of it is an error, never other rows.
"""

import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import NullType, StructType

from ruleroute.diagnostics import Place, refusal
from ruleroute.sql.graph.relations import Relation
from ruleroute_spark.connection import setting
from ruleroute_spark.errors import ERRORS, doing
from ruleroute_spark.sql.text import quote

# So many values are quicker to go through in one task.
_SMALL = 2_000_000
_PROBE_ROWS = 16


def read_parquet(spark: SparkSession, *paths: str, schema: StructType | None = None, **options: str) -> DataFrame:
    """Whatever the session says, no file is passed over. A path is no pattern."""
    reader = spark.read.options(ignoreMissingFiles=False, ignoreCorruptFiles=False, **options)
    escaped = (re.sub(r"[][{}*?\\]", r"\\\g<0>", path) for path in paths)
    return (reader.schema(schema) if schema else reader).parquet(*escaped)


def remove(spark: SparkSession, folder: str) -> None:
    """Spark can only replace a folder, so an empty one stays unless it is on this machine."""
    with doing(f"remove {folder}"):
        spark.range(0).selectExpr("'' AS value").write.mode("overwrite").text(folder)
    local = Path(folder.removeprefix("file:"))
    if local.is_absolute():
        shutil.rmtree(local, ignore_errors=True)


def _checkpointed(frame: DataFrame) -> DataFrame:
    """A checkpoint inherits what the planner has inferred of its query, partly about columns that are not its own.

    That breaks a later union, and could filter the other side of a join. An unpivot lets no such inference through.
    """
    names = [f"kept_{at}" for at in range(len(frame.columns))]
    bare = frame.toDF(*names).selectExpr("*", "0 AS kept").unpivot(names, "kept", "name", "value").select(*names)
    return bare.localCheckpoint(storageLevel=StorageLevel.DISK_ONLY).toDF(*frame.columns)


class Relations:
    def __init__(self, spark: SparkSession, scratch: str | None) -> None:
        self.spark = spark
        # Other runs may share the session.
        self.prefix = f"ruleroute_{uuid4().hex[:12]}"
        self.folder = scratch and f"{scratch}/{self.prefix}"
        self.kept: dict[str, DataFrame] = {}
        self._counts: dict[str, int] = {}
        # A view is made only when a query names it, since each takes a moment.
        self._pending: dict[str, Callable[[], DataFrame]] = {}
        self._views: set[str] = set()
        self._written = 0

    def new_name(self, kind: str) -> str:
        return f"{self.prefix}_{kind}_{uuid4().hex[:8]}"

    def frame(self, sql: str) -> DataFrame:
        """Over Spark Connect it can be read only while the views are there."""
        for name in dict.fromkeys(re.findall(rf"{self.prefix}_\w+", sql)):
            if make := self._pending.get(name):
                make().createOrReplaceTempView(name)
                self._views.add(name)
                del self._pending[name]
        return self.spark.sql(sql)

    def sent(self, rows: Sequence[Sequence[object]], columns: Mapping[str, str]) -> DataFrame:
        """Rows of the driver's. Through Arrow, so that no executor needs Python."""
        import pyarrow as pa

        kinds = {"INT": pa.int32(), "BIGINT": pa.int64(), "STRING": pa.string(), "ARRAY<STRING>": pa.list_(pa.string())}
        arrays = [pa.array([row[at] for row in rows], kinds[name]) for at, name in enumerate(columns.values())]
        return self.spark.createDataFrame(pa.table(arrays, list(columns)))

    def rows(self, sql: str) -> list[Any]:
        return list(self.frame(sql).collect())

    def create(self, relation: Relation) -> None:
        if relation.materialized:
            self.keep(relation.name, self.frame(relation.sql))
        else:
            self._pending[relation.name] = partial(self.frame, relation.sql)

    def show(self, name: str, frame: DataFrame) -> None:
        self._pending[name] = lambda: frame

    def keep(self, name: str, frame: DataFrame) -> DataFrame:
        kept = self._in_scratch(frame) if self.folder else _checkpointed(frame)
        self.adopt(name, kept)
        return kept

    def adopt(self, name: str, kept: DataFrame) -> None:
        """Of a frame that is made only of kept ones."""
        self.kept[name] = kept
        self._counts.pop(name, None)
        self._pending[name] = partial(self.sized, name)

    def count(self, name: str) -> int:
        if name not in self._counts:
            self._counts[name] = self.kept[name].count()
        return self._counts[name]

    def is_small(self, name: str) -> bool:
        return self.count(name) * len(self.kept[name].columns) <= _SMALL

    def sized(self, name: str) -> DataFrame:
        """A limit tells the planner its size, which would otherwise shuffle both sides of each join with it."""
        kept = self.kept[name]
        return kept.coalesce(1).limit(self.count(name)) if self.is_small(name) else kept

    def _in_scratch(self, frame: DataFrame) -> DataFrame:
        """Parquet has no type for a column of bare NULLs."""
        if not self._written:
            self._require_scratch()
        self._written += 1
        path = f"{self.folder}/{self._written}"
        voids = [field.name for field in frame.schema if isinstance(field.dataType, NullType)]
        stored = frame.drop(*voids)
        stored.write.parquet(path)
        kept = read_parquet(self.spark, path, schema=stored.schema)
        return kept.selectExpr(*(f"NULL AS {quote(name)}" if name in voids else quote(name) for name in frame.columns))

    def _require_scratch(self) -> None:
        """Where each executor writes to a disk of its own, Spark reports success and then finds no rows."""
        assert self.folder
        if setting(self.spark, "spark.sql.parquet.outputTimestampType", "").upper() == "TIMESTAMP_MILLIS":
            said = "spark.sql.parquet.outputTimestampType would cut the timestamps that are written to `scratch`"
            raise refusal(said, remedy="Set it to TIMESTAMP_MICROS.")
        probe = self.spark.range(_PROBE_ROWS, numPartitions=4)
        with doing(f"write to {self.folder}"):
            probe.write.parquet(f"{self.folder}/0")
            self._written = 1
            count = read_parquet(self.spark, f"{self.folder}/0", schema=probe.schema).count()
        if setting(self.spark, "spark.master", "").startswith("local"):  # elsewhere the executors may be other users
            with suppress(OSError):
                Path(self.folder.removeprefix("file:")).chmod(0o700)
        if count != _PROBE_ROWS:
            said = "what the executors write here cannot be read back"
            raise refusal(said, Place(self.folder), "Name a folder that all machines share.")

    def hand_over(self) -> Callable[[], None]:
        """Gives the function that removes the scratch folder, which `close` then leaves alone."""
        folder = self.folder if self._written else None
        self._written = 0
        return partial(remove, self.spark, folder) if folder else lambda: None

    def close(self) -> None:
        """Spark frees what is kept on its executors once no frame refers to it."""
        with suppress(*ERRORS):
            for name in self._views:
                self.spark.catalog.dropTempView(name)
        self.kept.clear()
        self._pending.clear()
        self.hand_over()()
