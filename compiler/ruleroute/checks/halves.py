"""Writes the rows that pass and the rejected ones, as --passed and --rejected ask: all files whole, or none."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ruleroute.diagnostics import Diagnostic, Place, refusal
from ruleroute.engine.session import Batch, SplitBatch
from ruleroute.files import refuse_special, writing_whole
from ruleroute.model.feeds import FileFeed, Form
from ruleroute.model.halves import Half
from ruleroute.model.names import TableName
from ruleroute.model.results import Run, TableResult
from ruleroute.output.export import write_delimited, write_workbook
from ruleroute.support.progress import report

_JSON_LINES = (".jsonl", ".ndjson")
_SUFFIXES = (".csv", ".tsv", *_JSON_LINES, ".parquet", ".xlsx")
_BY_FORM = {Form.JSON_LINES: ".jsonl", Form.PARQUET: ".parquet", Form.WORKBOOK: ".xlsx"}


class _Output(NamedTuple):
    table: TableName
    half: Half
    path: Path
    delimiter: str
    # Some rows lack a key or a column, and the format cannot say so.
    loses_absence: bool


@dataclass(frozen=True)
class Halves:
    outputs: Sequence[_Output]
    # They hold the values as they came, so PII too.
    is_private: bool

    @classmethod
    def planned(
        cls,
        paths: Mapping[Half, Path],
        feeds: Mapping[TableName, FileFeed],
        inputs: Sequence[Path],
        *,
        is_private: bool,
    ) -> "Halves":
        """Before the run. Raises InputError for a place that will not do."""
        outputs = [output for half, path in paths.items() for output in _outputs(half, path, feeds)]
        taken = {os.path.realpath(path): "the run reads this file" for path in inputs}
        for output in outputs:
            refuse_special(output.path)
            _require_room(output.path)
            if reason := taken.get(os.path.realpath(output.path)):
                raise refusal(f"{reason}, so it is not written", Place(str(output.path)), "Choose another place.")
            taken[os.path.realpath(output.path)] = "--passed and --rejected both name this file"
        return cls(outputs, is_private)

    def write(self, batch: Batch, run: Run) -> list[str]:
        """Gives warnings of the rows that are in neither half."""
        assert isinstance(batch, SplitBatch)
        results = {result.table: result for result in run.tables}
        warnings = []
        with ExitStack() as stack:
            for output in self.outputs:
                result = results[str(output.table)]
                if output.half is Half.PASSED:
                    if said := left_out_of_passed(result, batch.tally(output.table).repeated):
                        warnings.append(_warning(said, output))
                    output = output._replace(half=Half.NONE) if result.blocked else output
                if output.half is Half.PASSED and output.loses_absence:
                    warnings.append(_warning("what a row has left out is NULL here, and takes no default", output))
                report(f"Writing {output.path}")
                _write(batch, output, stack.enter_context(writing_whole(output.path, private=self.is_private)))
        return warnings


def left_out_of_passed(result: TableResult, repeats: int) -> str | None:
    if result.blocked:
        return f"the batch is held, so none of its {result.rows.passed:,} passing rows is here"
    return f"rows that repeat another are left out: {repeats:,}" if repeats else None


def _require_room(path: Path) -> None:
    folder = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise refusal("this is in no folder that can be written to", Place(str(path)), "Choose another place.")


def _warning(message: str, output: _Output) -> str:
    return str(Diagnostic(message, Place(str(output.path)), is_error=False))


def _outputs(half: Half, path: Path, feeds: Mapping[TableName, FileFeed]) -> Iterator[_Output]:
    option = f"--{half.name.lower()}"
    is_folder = path.is_dir() or not path.suffix
    if not is_folder and path.suffix.lower() not in _SUFFIXES:
        remedy = f"End it in {', '.join(_SUFFIXES[:-1])} or {_SUFFIXES[-1]}, or name a folder."
        raise refusal("the name does not say which format to write", Place(str(path)), remedy)
    if not is_folder and len(feeds) > 1:
        raise refusal(f"{option} names one file, and the run has several tables", remedy="Name a folder, or one table.")
    names = [table.name for table in feeds]
    for table, feed in feeds.items():
        file = path
        if is_folder:
            stem = table.name if names.count(table.name) == 1 else str(table)
            file = path / (stem.replace("/", "_") + _BY_FORM.get(feed.files[0].form, ".csv"))
        # Semicolons tell the next reader that a comma is the decimal mark.
        delimiter = "," if feed.point_is_usual else ";"
        suffix = file.suffix.lower()
        keeps_lines = suffix in _JSON_LINES and all(given.form is Form.JSON_LINES for given in feed.files)
        yield _Output(
            table, half, file, "\t" if suffix == ".tsv" else delimiter, bool(feed.omitted) and not keeps_lines
        )


def _write(batch: SplitBatch, output: _Output, stream: BinaryIO) -> None:
    """Rejected rows are for people, so as text they get the form of an export, in which no cell is a formula."""
    table, half, path, delimiter, _ = output
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        write_workbook(stream, {table.name: batch.cells(table, half)})
    elif suffix in _JSON_LINES:
        stream.writelines(f"{line}\n".encode() for line in batch.json_lines(table, half))
    elif half is Half.REJECTED and suffix != ".parquet":
        write_delimited(stream, batch.cells(table, half), delimiter)
    else:
        written = batch.written(table, half, None if suffix == ".parquet" else delimiter)
        with written.open("rb") as private:
            shutil.copyfileobj(private, stream, 1 << 20)
        written.unlink()
