"""Reads what has types: Parquet files and frames. The embedded engine takes them as they are, a server as text."""

import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ruleroute.diagnostics import Place, refusal
from ruleroute.engine import registry
from ruleroute.model.feeds import ArrowStream, DataFile, Form, Record, Scanned, Value, ValueKind
from ruleroute.model.value_types import NUMBERS, Container
from ruleroute.sources.files.headers import MAX_COLUMNS, Columns, Expected, Heading, too_many_columns
from ruleroute.sources.files.json_lines import array_of, unmistakable
from ruleroute.sources.files.options import FileOptions
from ruleroute.sources.files.scanner import Scanner
from ruleroute.sources.files.snapshots import fault_of, reading_whole, storable


def open_parquet(path: Path, options: FileOptions, expected: Expected, scanner: Scanner) -> DataFile:
    name = storable(str(path))
    with reading_whole(path) as stream, scanner.keeping() as copy, copy.open("wb") as private:
        shutil.copyfileobj(stream, private, 1 << 20)
    scanned = scanner.session.scan_parquet(copy, name, options.nulls)
    header = [column.name for column in scanned.columns]
    return _typed_file(name, header, scanned, Form.PARQUET, options, expected, scanner)


def open_frame(
    name: str, header: Sequence[str], frame: ArrowStream, options: FileOptions, expected: Expected, scanner: Scanner
) -> DataFile:
    return _typed_file(name, header, scanner.session.scan_frame(frame), Form.FRAME, options, expected, scanner)


def _typed_file(
    name: str,
    header: Sequence[str],
    scanned: Scanned,
    form: Form,
    options: FileOptions,
    expected: Expected,
    scanner: Scanner,
) -> DataFile:
    columns = _columns(name, header, expected)
    types = [registry.type_of(column) for column in scanned.columns]
    kinds = columns.kinds
    numbers = [at for at, kind in enumerate(types) if kind.family in NUMBERS]
    lists = [at for at, kind in enumerate(types) if kind.container is Container.ARRAY and kinds[at] is ValueKind.ARRAY]

    def records() -> Iterator[Record]:
        for line, *texts in scanner.session.values(scanned):
            raw = json.dumps(dict(zip(header, texts, strict=True)), ensure_ascii=False)
            if "\\u0000" in raw and (fault := fault_of("".join(filter(None, texts)))):
                yield Record(line, raw, fault, [None] * len(texts))
                continue
            values: list[Value] = texts
            for at in numbers:
                values[at] = texts[at] and unmistakable(texts[at], kinds[at], options.decimal, beside_text=True)
            for at in lists:
                values[at] = texts[at] and array_of(texts[at])
            yield Record(line, raw, None, values)

    return _data_file(name, columns, records, scanned, form)


def in_place(name: str, scanned: Scanned, form: Form, expected: Expected) -> DataFile:
    """Rows that only their own engine reads."""

    def records() -> Iterator[Record]:
        raise refusal(f"the rows of {name} stay on their cluster")

    return _data_file(name, _columns(name, [c.name for c in scanned.columns], expected), records, scanned, form)


def _columns(name: str, header: Sequence[str], expected: Expected) -> Columns:
    if not header:
        raise refusal(f"{name} has no columns")
    if len(header) > MAX_COLUMNS:
        raise too_many_columns("it has", Place(name), "Split it.")
    return expected.columns([Heading(storable(written), Place(name)) for written in header], are_names=True)


def _data_file(
    name: str, columns: Columns, records: Callable[[], Iterator[Record]], scanned: Scanned, form: Form
) -> DataFile:
    return DataFile(
        name,
        columns.names,
        records,
        scanned,
        form=form,
        ignored=columns.ignored,
        places=columns.places,
        header=columns.header,
    )
