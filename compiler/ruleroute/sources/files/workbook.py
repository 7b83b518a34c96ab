"""Reads a sheet of a workbook. A row's number is its line."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from io import BytesIO
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from ruleroute.diagnostics import Diagnostics, Place, closest, refusal
from ruleroute.model.feeds import DataFile, Form, Record, Value, ValueKind
from ruleroute.sources.files.delimited import warn_of_title
from ruleroute.sources.files.headers import MAX_COLUMNS, Expected, Heading, too_many_columns
from ruleroute.sources.files.json_lines import unmistakable
from ruleroute.sources.files.layout import HEADER_WITHIN
from ruleroute.sources.files.likeness import is_title
from ruleroute.sources.files.options import FileOptions
from ruleroute.sources.files.snapshots import fault_of, reading_whole, storable

# A sheet is read into memory whole.
MAX_BYTES = 200 << 20


@dataclass(frozen=True)
class Sheet:
    name: str
    # From the first row and column on.
    rows: Sequence[Sequence[Any]]

    def header_at(self, expected: Expected) -> int | None:
        """The most known names win, then the earliest row."""
        start = [[cell_text(cell) for cell in row[:MAX_COLUMNS]] for row in self.rows[:HEADER_WITHIN]]
        known = [expected.known_among(row) if expected.kinds else sum(map(bool, row)) for row in start]
        return known.index(max(known)) if any(known) else None


def cell_text(cell: object) -> str:
    """As a spreadsheet shows it in full. That keeps 15 digits of a number, so 0.1 + 0.2 is 0.3."""
    match cell:
        case bool():
            return str(cell).lower()
        case float():
            return f"{Decimal(f'{cell:.15g}' if abs(cell) < 1e15 else repr(cell)).normalize():f}"
        case datetime():
            return cell.isoformat(" ")
        case date() | time():
            return cell.isoformat()
        case timedelta():
            minutes, seconds = divmod(round(abs(cell).total_seconds()), 60)
            return f"{'-' if cell < timedelta() else ''}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return str(cell)


def read_sheets(path: Path, named: str | None) -> list[Sheet]:
    place = Place(str(path))
    with reading_whole(path) as stream:
        data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise refusal(f"the workbook is larger than the limit of {MAX_BYTES >> 20} MB", place, "Save it as CSV.")
    try:
        workbook = CalamineWorkbook.from_filelike(BytesIO(data))
        names = [sheet.name for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        chosen = [name for name in names if named is None or name.casefold() == named.casefold()]
        if named and not chosen:
            guess = closest(named, names)
            remedy = f"Did you mean {guess}?" if guess else f"It has: {', '.join(names)}."
            raise refusal(f"the workbook has no sheet {named}", place, remedy)
        # An error such as #DIV/0! would otherwise pass for an empty cell.
        sheets = (workbook.get_sheet_by_name(name, load_merged_cells=False) for name in chosen)
        return [Sheet(sheet.name, sheet.to_python(skip_empty_area=False, preserve_errors=True)) for sheet in sheets]
    except CalamineError as error:
        remedy = "If it is an archive, unpack it. If it has a password, save it without."
        raise refusal(f"this is no workbook, or a damaged one: {error}", place, remedy) from None


def _chosen(sheets: Sequence[Sheet], expected: Expected, file: str, found: Diagnostics) -> tuple[Sheet, int]:
    headed = [(sheet, at) for sheet in sheets if (at := sheet.header_at(expected)) is not None]
    if not headed:
        said = f"none of the first {HEADER_WITHIN} rows of a sheet is a header that names {expected.any_column}"
        raise refusal(said, Place(file), "Add a header, or give its names with `columns: {name: {from: ...}}`.")
    if len(headed) > 1:
        names = ", ".join(sheet.name for sheet, _ in headed)
        remedy = "Name one with --sheet, or as the table's `sheet`."
        raise refusal(f"several sheets could hold {expected.wanted}: {names}", Place(file), remedy)
    if others := [sheet.name for sheet in sheets if sheet.rows and sheet is not headed[0][0]]:
        said = f"the sheet {headed[0][0].name} is read, and these are not: {', '.join(others)}"
        found.warn(said, Place(file), "To settle that, name it with --sheet.")
    return headed[0]


def open_workbook(path: Path, options: FileOptions, expected: Expected, found: Diagnostics) -> DataFile:
    name = storable(str(path))
    sheet, header_at = _chosen(read_sheets(path, options.sheet), expected, name, found)
    rows = {line: row for line, row in enumerate(sheet.rows, 1) if any(str(cell).strip() for cell in row)}
    header = rows.pop(header_at + 1)
    below = [row for line, row in rows.items() if line > header_at]
    # A column without a name or a value is only the sheet's margin.
    used = [at for at, cell in enumerate(header) if str(cell).strip() or any(str(row[at]).strip() for row in below)]
    if len(used) > MAX_COLUMNS:
        raise too_many_columns("the sheet has", Place(name), "Split it.")
    columns = expected.columns(
        [Heading(storable(cell_text(header[at])), Place(name, header_at + 1, at + 1)) for at in used]
    )
    widths = range(len(used), len(used) + 1)
    for line in [line for line in rows if line <= header_at]:
        texts = [cell_text(rows[line][at]) for at in used]
        if sum(map(bool, texts)) < min(len(used), 2) or is_title(texts, columns.kinds, widths):
            warn_of_title(" ".join(filter(None, map(cell_text, rows.pop(line)))), header_at + 1, name, found)

    def value(cell: object, kind: ValueKind) -> Value:
        text = cell_text(cell)
        if not text or text in options.nulls:
            return None
        return unmistakable(text, kind, options.decimal, beside_text=True) if isinstance(cell, float) else text

    def records() -> Iterator[Record]:
        for line, row in rows.items():
            texts = [cell_text(row[at]) for at in used]
            raw = json.dumps(texts, ensure_ascii=False)
            fault = fault_of("".join(texts))
            if line <= header_at:
                fault = f"it stands above the header, which is on line {header_at + 1}"
            elif row == header:
                fault = "it repeats the header"
            values = [None if fault else value(row[at], kind) for at, kind in zip(used, columns.kinds, strict=True)]
            yield Record(line, storable(raw), fault, values)

    return DataFile(
        name,
        columns.names,
        records,
        form=Form.WORKBOOK,
        skipped=len(sheet.rows) - 1 - len(rows),
        ignored=columns.ignored,
        places=columns.places,
        header=columns.header,
    )
