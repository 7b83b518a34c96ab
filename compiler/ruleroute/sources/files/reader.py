"""Opens data files: finds out their format, and hands out their records with the values as they are written."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from ruleroute.diagnostics import Diagnostics, Place, refusal
from ruleroute.model.feeds import DataFile, FileFeed, Form, ValueKind
from ruleroute.sources.files.delimited import open_delimited
from ruleroute.sources.files.exported import as_exported, is_export, read_back
from ruleroute.sources.files.headers import Expected
from ruleroute.sources.files.json_lines import is_json_lines, open_json_lines
from ruleroute.sources.files.layout import find_layout
from ruleroute.sources.files.options import FileOptions
from ruleroute.sources.files.scanner import Scanner
from ruleroute.sources.files.snapshots import Snapshot, Spool, reading_whole, take_snapshot
from ruleroute.sources.files.typed import open_parquet
from ruleroute.support.progress import report

__all__ = ["FileOptions", "are_parquet", "open_data_files"]

# By their first bytes.
_BINARY = {b"PK\3\4": Form.WORKBOOK, b"\xd0\xcf\x11\xe0": Form.WORKBOOK, b"PAR1": Form.PARQUET}


def open_data_files(
    paths: Sequence[Path],
    options: FileOptions,
    kinds: Mapping[str, ValueKind],
    wanted: str,
    found: Diagnostics,
    scanner: Scanner,
) -> FileFeed:
    """`kinds` has the columns that are expected of them, for the table that `wanted` names."""
    _refuse_repeats(paths)
    spool = Spool()
    expected = Expected(kinds, options.ignored, wanted)
    binary = {path: form for path in paths if (form := binary_form(path))}
    snapshots = {}
    for path in paths:
        if path not in binary:
            report(f"Reading {path}")
            snapshots[path] = take_snapshot(path, options.encoding, spool)
    all_json = not binary and all(map(is_json_lines, snapshots.values()))
    files = []
    for path in paths:
        report(f"Reading {path}")
        if binary.get(path) is Form.PARQUET:
            files.append(open_parquet(path, options, expected, scanner))
        elif path in binary:
            from ruleroute.sources.files.workbook import open_workbook  # only this needs the library

            files.append(open_workbook(path, options, expected, found))
        elif is_json_lines(snapshots[path]):
            files.append(open_json_lines(snapshots[path], options, expected, beside_text=not all_json))
        else:
            files.append(_open_text(snapshots[path], options, expected, found, scanner))
    return FileFeed(tuple(read_back(file, file.header) if is_export(file.header) else file for file in files))


def binary_form(path: Path) -> Form | None:
    with reading_whole(path) as stream:
        return _BINARY.get(stream.read(4))


def are_parquet(paths: Sequence[Path]) -> bool:
    """A folder counts as that. Raises InputError if only some are."""
    _refuse_repeats(paths)
    others = [path for path in paths if not path.is_dir() and binary_form(path) is not Form.PARQUET]
    if 0 < len(others) < len(paths):
        raise refusal("this is not Parquet, as the table's other files are", Place(str(others[0])), "Check it apart.")
    return not others


def _refuse_repeats(paths: Sequence[Path]) -> None:
    seen: dict[tuple[int, int], Path] = {}
    for path in filter(os.path.exists, paths):
        status = path.stat()
        if first := seen.get((status.st_dev, status.st_ino)):
            also = "" if first == path else f", the first time as {first}"
            raise refusal(f"the file is named twice{also}", Place(str(path)), "Name it once.")
        seen[status.st_dev, status.st_ino] = path


def _open_text(
    snapshot: Snapshot, options: FileOptions, expected: Expected, found: Diagnostics, scanner: Scanner
) -> DataFile:
    layout = find_layout(snapshot, options, expected)
    if not is_export(layout.header):
        return open_delimited(snapshot, layout, options, expected, found, scanner)
    layout = as_exported(layout)
    return read_back(open_delimited(snapshot, layout, options, expected, found), layout.header)
