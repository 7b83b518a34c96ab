"""Reads back the rows that `findings --rows` or `check --rejected` has written, with the values that they had."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ruleroute.diagnostics import MASK, Place, refusal
from ruleroute.model import exports
from ruleroute.model.feeds import DataFile, Form, Record, Value
from ruleroute.model.halves import RULES, VERDICT_COLUMNS
from ruleroute.sources.files.layout import Layout

_UNMENDED = f"it was malformed in its own file; fill in its columns from {exports.RECORD}"


def is_export(header: Sequence[str]) -> bool:
    return any(name in exports.OWN_COLUMNS for name in header)


def as_exported(layout: Layout) -> Layout:
    """With its true names, and without an escape that is named for the file that its rows first came from."""
    header = [type(name)(exports.from_cell(name)) for name in layout.header]
    return replace(layout, header=header, syntax=replace(layout.syntax, escape=""))


def read_back(file: DataFile, header: Sequence[str]) -> DataFile:
    """Without the export's own columns. Raises InputError if a value is masked."""
    added = (*exports.OWN_COLUMNS, *(VERDICT_COLUMNS if RULES in header else ()))
    own = {name: at for at, name in enumerate(header) if name in added}
    kept = {at: column for at, column in enumerate(file.columns) if header[at] not in own}

    def cell(record: Record, name: str) -> Value:
        return record.values[own[name]] if name in own else None

    def restored(record: Record) -> Record:
        cells = {at: record.values[at] for at in kept}
        if MASK in cells.values() and (exports.MASKED not in own or cell(record, exports.MASKED)):
            column = next(kept[at] for at, value in cells.items() if value == MASK)
            remedy = "Export the rows again with --unmasked, or load them with --replay."
            raise refusal(f"{column} is masked in this export", Place(file.name, record.line, 1), remedy)
        values = list(cells.values())
        if file.form is Form.DELIMITED:
            values = [exports.from_cell(value) if isinstance(value, str) else value for value in values]
        fault = record.fault
        if cell(record, exports.RECORD) and all(value is None for value in values):
            fault = _UNMENDED
        keyless = _names(cell(record, exports.ABSENT))
        absent = tuple(kept[at] for at, value in cells.items() if value is None and header[at] in keyless)
        absent += tuple(column for column in record.absent if column in kept.values())
        return Record(record.line, record.raw, fault, values, absent)

    def records() -> Iterator[Record]:
        return map(restored, file.records())

    # An unnamed column of the first file has a name now.
    unused = {column for at, column in kept.items() if re.fullmatch(r"column_\d+", header[at])}
    omitted: set[str] = set()
    for record in records():
        omitted.update(record.absent)
        unused -= {column for column, value in zip(kept.values(), record.values, strict=True) if value}
    return replace(
        file,
        columns=tuple(kept.values()),
        records=records,
        scanned=None,
        lines=None,
        header=tuple(header[at] for at in kept),
        point_is_usual=False,  # its numbers are written as their first file had them
        omitted=frozenset(omitted),
        ignored=(file.ignored | unused) & set(kept.values()),
        places={column: file.places[column] for column in kept.values()},
    )


def _names(cell: Value) -> list[object]:
    try:
        names = json.loads(cell) if isinstance(cell, str) else []
    except (ValueError, RecursionError):
        return []
    return names if isinstance(names, list) else []
