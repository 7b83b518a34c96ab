"""Has Spark read Parquet files and folders as one table: all of their rows, each once, and nothing else."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StringType, StructField, StructType

from ruleroute.diagnostics import InputError, Place, refusal
from ruleroute_spark.errors import ERRORS, describe
from ruleroute_spark.relations import read_parquet

# Such a folder also has the files that its table has dropped.
_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
# A stream lists the files that it has committed, and Spark goes by that.
_STREAM_LOG = "_spark_metadata"
_AS_PATH = "url_decode(replace(regexp_replace(ruleroute_url, '^file:/+', '/'), '+', '%2B'))"


class ParquetFiles(NamedTuple):
    schema: StructType
    # With two more columns: each row's file, and its number there.
    placed: DataFrame
    are_several: bool
    # The columns that only some files have.
    partial: Collection[str]


def open_parquet(spark: SparkSession, given: Sequence[Path]) -> ParquetFiles:
    paths = [path.resolve() for path in given]
    _refuse_tables(paths)
    urls = [f"file:{path}" for path in paths]
    try:
        frame = read_parquet(spark, *urls, mergeSchema="true")
        read = [Path(unquote(urlsplit(url).path)) for url in frame.inputFiles()]
        _require_each_once(paths, read)
        stored = _stored_columns(read)
        # The others come from the names of folders, where Spark would make 7 of 007.
        fields = [f if f.name in stored else StructField(f.name, StringType()) for f in frame.schema]
        frame = read_parquet(spark, *urls, schema=StructType(fields))
        notes = frame.metadataColumn("_metadata")
        names = [f"c{at}" for at in range(len(fields))]
        placed = frame.select("*", notes.file_path, notes.row_index).toDF(*names, "ruleroute_url", "ruleroute_index")
        placed = placed.selectExpr(*names, f"{_AS_PATH} AS file", "ruleroute_index + 1 AS line")
    except ERRORS as error:
        raise _unreadable(describe(error), given[0]) from None
    partial = {name for name, files in stored.items() if files < len(read)}
    return ParquetFiles(frame.schema, placed, len(paths) > 1 or paths[0].is_dir(), partial)


def _unreadable(why: str, path: Path) -> InputError:
    remedy = "Its files must be Parquet with columns of the same types, and at this path on all machines."
    return refusal(f"Spark cannot read this: {why}", Place(str(path)), remedy)


def _stored_columns(files: Sequence[Path]) -> Counter[str]:
    """With the number of files that have each."""
    import pyarrow.parquet as pq

    columns: Counter[str] = Counter()
    for file in files:
        try:
            columns.update(pq.read_schema(file).names)
        except (OSError, ValueError) as error:
            raise _unreadable(str(error), file) from None
    return columns


def _refuse_tables(paths: Sequence[Path]) -> None:
    for folder in sorted({folder for path in paths for folder in (path, *path.parents) if folder.is_dir()}):
        for log, kind in _LOGS.items():
            if any(folder.glob(log)):
                said = f"this is a {kind} table, whose Parquet files also hold rows that it no longer has"
                raise refusal(said, Place(str(folder)), "Check it as a table of the catalog, or `split` its frame.")


def _require_each_once(paths: Sequence[Path], read: Sequence[Path]) -> None:
    named = set(paths)
    for path in paths:
        if not named.isdisjoint(path.parents):
            raise refusal("this is named twice, since its folder is too", Place(str(path)), "Name it once.")
    for file in sorted({file for path in paths for file in _files(path)} - {*read}):
        remedy = "It passes over names that start with _ or a dot, and subfolders that are not called COLUMN=VALUE."
        raise refusal("Spark would not read this file", Place(str(file)), remedy)


def _files(path: Path) -> Iterator[Path]:
    """In a folder, those that a writer has not marked as its own notes."""
    if not path.is_dir():
        yield path
    elif not (path / _STREAM_LOG).exists():
        for entry in path.iterdir():
            if not entry.name.startswith(("_", ".")) and (entry.is_dir() or entry.stat().st_size):
                yield from _files(entry)
