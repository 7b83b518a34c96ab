"""Reads each source just once, and gives its rows their ids. All that a run does after that is about these rows.

A source's columns go by their positions here, since a frame's may have any names.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from ruleroute.diagnostics import refusal
from ruleroute.model.feeds import FedRow, FileFeed, Form, Scanned, array_text
from ruleroute.sql.helper_columns import ABSENT, FILE, LINE, MALFORMED, RECORD, ROW
from ruleroute.support.progress import report
from ruleroute_spark.errors import ERRORS
from ruleroute_spark.relations import Relations
from ruleroute_spark.schema.columns import frame_column
from ruleroute_spark.sources.parquet import open_parquet
from ruleroute_spark.sql.text import literals

# What only some sources tell of a row.
PLACES = {FILE: "STRING", LINE: "BIGINT", RECORD: "STRING", MALFORMED: "STRING", ABSENT: "ARRAY<STRING>"}
# So many records of a text file are sent at a time.
_LOT = 200_000


class Given(NamedTuple):
    """One of a source's columns."""

    # Among the kept rows.
    name: str
    # As the source has it.
    header: str
    storage: str


@dataclass(frozen=True)
class Origin:
    # Of the kept rows.
    relation: str
    # By the names that the run knows them by.
    columns: Mapping[str, Given]
    # Those of PLACES that the rows have.
    places: Collection[str] = ()
    has_several_files: bool = False
    # What else stands for NULL in its texts.
    nulls: Sequence[str] = ()
    # The headers that only some of its Parquet files have.
    partial: Collection[str] = ()

    def value(self, name: str) -> str:
        column = self.columns[name]
        if self.nulls and column.storage == "STRING":
            return f"IF({column.name} IN ({literals(self.nulls)}), NULL, {column.name})"
        return column.name


class _Scan(NamedTuple):
    frame: DataFrame
    # Whether all its columns are wanted, and not only those that the rules read.
    is_whole: bool
    has_several_files: bool = False
    nulls: Sequence[str] = ()
    partial: Collection[str] = ()


def _given(at: int) -> str:
    return f"ruleroute_given_{at}"


def _by_position(frame: DataFrame, *more: str) -> DataFrame:
    return frame.toDF(*map(_given, range(len(frame.columns) - len(more))), *more)


@dataclass
class Origins:
    made: Relations
    # The frame that is split; and whether the halves of files and tables are wanted.
    split_frame: DataFrame | None
    splits_all: bool
    _scans: dict[str, _Scan] = field(default_factory=dict)
    _origins: dict[object, Origin] = field(default_factory=dict)

    def scan_frame(self, frame: DataFrame, *, is_whole: bool) -> Scanned:
        if frame.isStreaming:
            raise refusal("the frame is a stream", remedy="Call `split` on each batch, inside foreachBatch.")
        rows = _by_position(frame)
        if frame is not self.split_frame:
            rows = self._in_own_session(rows)
        return self._scanned(frame.schema, _Scan(rows, is_whole or frame is self.split_frame))

    def _in_own_session(self, frame: DataFrame) -> DataFrame:
        """foreachBatch has a session of its own, and a view is made in that of its frame."""
        try:
            return self.made.spark.range(0).drop("id").unionByName(frame, allowMissingColumns=True)
        except ERRORS as error:
            if "SESSION_NOT_SAME" not in str(error):
                raise
            remedy = "Read it with that frame's own, as in batch.sparkSession.table('customers')."
            raise refusal("a frame of `others` is of another session than `frame`", remedy=remedy) from None

    def scan_parquet(self, paths: Sequence[Path], nulls: Sequence[str], *, is_whole: bool) -> Scanned:
        files = open_parquet(self.made.spark, paths)
        rows = _by_position(files.placed, FILE, LINE)
        scan = _Scan(rows, is_whole or self.splits_all, files.are_several, nulls, files.partial)
        return self._scanned(files.schema, scan)

    def _scanned(self, schema: StructType, scan: _Scan) -> Scanned:
        name = self.made.new_name("source")
        self._scans[name] = scan
        return Scanned(name, tuple(map(frame_column, schema)))

    def of_feed(self, feed: FileFeed) -> Origin:
        key = tuple(file.records for file in feed.files)
        if key not in self._origins:
            report(f"Reading {feed.name}")
            is_in_place = feed.files[0].form in (Form.FRAME, Form.PARQUET)
            self._origins[key] = self._of_scan(feed) if is_in_place else self._of_text(feed)
        return self._origins[key]

    def _of_scan(self, feed: FileFeed) -> Origin:
        (file,) = feed.files
        assert file.scanned
        scan = self._scans[file.scanned.query]
        columns = {
            name: Given(_given(at), column.name, column.storage)
            for at, (name, column) in enumerate(zip(file.columns, file.scanned.columns, strict=True))
            if scan.is_whole or name not in file.ignored
        }
        origin = self._numbered(scan.frame, columns, (FILE, LINE) if file.form is Form.PARQUET else ())
        return replace(origin, has_several_files=scan.has_several_files, nulls=scan.nulls, partial=scan.partial)

    def of_table(self, rows: DataFrame, read: Collection[str] | None) -> Origin:
        """`read` are the columns that the rules need, if that is known."""
        columns = {
            column.name: Given(_given(at), column.name, column.storage)
            for at, column in enumerate(map(frame_column, rows.schema))
            if self.splits_all or read is None or column.name in read
        }
        return self._numbered(_by_position(rows), columns, ())

    def _numbered(self, frame: DataFrame, columns: Mapping[str, Given], places: Sequence[str]) -> Origin:
        """A task that is run again may give other rows, but then all of its partition is replaced."""
        name = self.made.new_name("source")
        row = f"monotonically_increasing_id() AS {ROW}"
        self.made.keep(name, frame.selectExpr(row, *(column.name for column in columns.values()), *places))
        return Origin(name, columns, places)

    def _of_text(self, feed: FileFeed) -> Origin:
        """Spark's own reader would take a file otherwise than the other engines do."""
        columns = {
            name: Given(_given(at), own, "STRING") for at, (name, own) in enumerate(feed.distinct_header.items())
        }
        lots = [self.made.keep(self.made.new_name("lot"), lot) for lot in self._lots(feed.rows(), len(columns))]
        name = self.made.new_name("source")
        self.made.adopt(name, reduce(lambda one, other: one.union(other), lots))
        return Origin(name, columns, PLACES, len(feed.files) > 1)

    def _lots(self, rows: Iterator[FedRow], width: int) -> Iterator[DataFrame]:
        columns = {ROW: "BIGINT", **PLACES, **dict.fromkeys(map(_given, range(width)), "STRING")}
        while True:
            lot = [_fields(row) for row in islice(rows, _LOT)]
            yield self.made.sent(lot, columns)
            if len(lot) < _LOT:
                return


def _fields(row: FedRow) -> list[object]:
    values = (array_text(value) if isinstance(value, list) else value for value in row.values)
    return [row.row, row.file, row.line, row.raw if row.fault else None, row.fault, row.absent, *values]
