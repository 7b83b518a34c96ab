"""Opens data files: finds out their format, and hands out their records with the values as they are written."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from ruleroute.diagnostics import Diagnostics, Place, refusal
from ruleroute.model.feeds import DataFile, FileFeed, ValueKind
from ruleroute.sources.files.delimited import open_delimited
from ruleroute.sources.files.exported import as_exported, is_export, read_back
from ruleroute.sources.files.headers import Expected
from ruleroute.sources.files.json_lines import is_json_lines, open_json_lines
from ruleroute.sources.files.layout import find_layout
from ruleroute.sources.files.options import FileOptions
from ruleroute.sources.files.snapshots import Snapshot, Spool, take_snapshot

__all__ = ["FileOptions", "open_data_files"]


def open_data_files(
    paths: Sequence[Path], options: FileOptions, kinds: Mapping[str, ValueKind], wanted: str, found: Diagnostics
) -> FileFeed:
    """`kinds` has the columns that are expected of them, for the table that `wanted` names."""
    _refuse_repeats(paths)
    spool = Spool()
    expected = Expected(kinds, options.ignored, wanted)
    snapshots = [take_snapshot(path, options.encoding, spool) for path in paths]
    all_json = all(map(is_json_lines, snapshots))
    files = []
    for snapshot in snapshots:
        if is_json_lines(snapshot):
            files.append(open_json_lines(snapshot, options, expected, beside_text=not all_json))
        else:
            files.append(_open_text(snapshot, options, expected, found))
    return FileFeed(tuple(files))


def _refuse_repeats(paths: Sequence[Path]) -> None:
    seen: dict[tuple[int, int], Path] = {}
    for path in filter(os.path.exists, paths):
        status = path.stat()
        if first := seen.get((status.st_dev, status.st_ino)):
            also = "" if first == path else f", the first time as {first}"
            raise refusal(f"the file is named twice{also}", Place(str(path)), "Name it once.")
        seen[status.st_dev, status.st_ino] = path


def _open_text(snapshot: Snapshot, options: FileOptions, expected: Expected, found: Diagnostics) -> DataFile:
    layout = find_layout(snapshot, options, expected)
    if not is_export(layout):
        return open_delimited(snapshot, layout, options, expected, found)
    layout = as_exported(layout)
    return read_back(open_delimited(snapshot, layout, options, expected, found), layout.header)
