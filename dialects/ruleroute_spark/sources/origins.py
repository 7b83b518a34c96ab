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

from ruleroute.diagnostics import Place, refusal
from ruleroute.model.feeds import FedRow, FileFeed, Form, Scanned, array_text
from ruleroute.sql.helper_columns import ABSENT, FILE, LINE, MALFORMED, RECORD, ROW
from ruleroute.support.progress import report
from ruleroute_spark.errors import ERRORS, describe
from ruleroute_spark.relations import Relations, read_parquet
from ruleroute_spark.schema.columns import frame_column
from ruleroute_spark.sql.text import literals

# What only some sources tell of a row.
PLACES = {FILE: "STRING", LINE: "BIGINT", RECORD: "STRING", MALFORMED: "STRING", ABSENT: "ARRAY<STRING>"}
# So many records of a text file are sent at a time.
_LOT = 200_000
_AS_PATH = f"url_decode(replace(regexp_replace({FILE}, '^file:/+', '/'), '+', '%2B'))"
# Such a folder also has the files that its table has dropped.
_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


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

    def scan_frame(self, frame: DataFrame) -> Scanned:
        if frame.isStreaming:
            raise refusal("the frame is a stream", remedy="Call `split` on each batch, inside foreachBatch.")
        scan = _Scan(_by_position(frame), frame is self.split_frame)
        if frame is not self.split_frame:  # foreachBatch has a session of its own, whose views are its own too
            own = self.made.spark.range(0).select().unionByName(scan.frame, allowMissingColumns=True)
            scan = scan._replace(frame=own)
        return self._scanned(frame, scan)

    def scan_parquet(self, paths: Sequence[Path], nulls: Sequence[str]) -> Scanned:
        _refuse_tables(paths)
        try:
            frame = read_parquet(self.made.spark, *(f"file:{path.absolute()}" for path in paths), mergeSchema="true")
            notes = frame.metadataColumn("_metadata")
            placed = _by_position(frame.select("*", notes.file_path, notes.row_index + 1), FILE, LINE)
            placed = placed.selectExpr(*placed.columns[:-2], f"{_AS_PATH} AS {FILE}", LINE)
            scan = _Scan(placed, self.splits_all, len(paths) > 1 or paths[0].is_dir(), nulls)
            return self._scanned(frame, scan)
        except ERRORS as error:
            remedy = "Its files must be Parquet with columns of the same types, and at this path on all machines."
            raise refusal(f"Spark cannot read this: {describe(error)}", Place(str(paths[0])), remedy) from None

    def _scanned(self, frame: DataFrame, scan: _Scan) -> Scanned:
        name = self.made.new_name("source")
        self._scans[name] = scan
        return Scanned(name, tuple(map(frame_column, frame.schema)))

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
        return replace(origin, has_several_files=scan.has_several_files, nulls=scan.nulls)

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
        columns = {name: Given(_given(at), feed.header[name] or name, "STRING") for at, name in enumerate(feed.columns)}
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


def _refuse_tables(paths: Sequence[Path]) -> None:
    folders = {folder for path in paths for folder in (path.absolute(), *path.absolute().parents) if folder.is_dir()}
    for folder in sorted(folders):
        for log, kind in _LOGS.items():
            if any(folder.glob(log)):
                said = f"this is a {kind} table, whose Parquet files also hold rows that it no longer has"
                raise refusal(said, Place(str(folder)), "Check it as a table of the catalog, or `split` its frame.")
