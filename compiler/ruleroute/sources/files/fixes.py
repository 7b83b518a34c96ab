"""Reads an export of rejected rows that someone has corrected, and tells which cells they have changed."""

import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import NamedTuple

from ruleroute.diagnostics import MASK, Diagnostics, Place, refusal
from ruleroute.model import exports
from ruleroute.model.entries import RowId
from ruleroute.model.feeds import Form, ValueKind
from ruleroute.sources.files.delimited import open_delimited
from ruleroute.sources.files.exported import as_exported
from ruleroute.sources.files.headers import Expected, Names
from ruleroute.sources.files.layout import find_layout
from ruleroute.sources.files.options import FileOptions
from ruleroute.sources.files.reader import binary_form
from ruleroute.sources.files.snapshots import Spool, fault_of, take_snapshot
from ruleroute.sources.values.dates import USUAL_FIRST_YEAR, take_apart

_OWN = Names(exports.OWN_COLUMNS)
_EXPORT_AGAIN = "Write one with `ruleroute findings --open --rows -o rejects.xlsx`, and keep its ruleroute_id."
# What a spreadsheet program does not keep as it was.
_CONTROLS = re.compile(r"_x00[01][0-9A-F]_|[\x00-\x08\x0b-\x1f]")


class Number(str):
    """A cell that the workbook holds as a number. It has a point, whatever mark its row has."""

    __slots__ = ()


class FixedRow(NamedTuple):
    id: RowId
    place: Place
    # By their headings, without the export's own. An empty one is "".
    cells: Mapping[str, str]
    record: str


_Line = tuple[Place, Sequence[str], Sequence[str]]


def read_fixes(paths: Sequence[Path], options: FileOptions, found: Diagnostics) -> list[FixedRow]:
    rows: dict[RowId, FixedRow] = {}
    for path in paths:
        lines = _of_workbook(path, options) if binary_form(path) is Form.WORKBOOK else _of_text(path, options, found)
        for place, header, cells in lines:
            row = _row(place, header, cells, Names(options.ignored))
            if (first := rows.setdefault(row.id, row)) is not row:
                raise refusal(f"this row's {exports.ID} stands at {first.place} too", place, "Keep one of the two.")
    return list(rows.values())


def _row(place: Place, header: Sequence[str], values: Sequence[str], ignored: Names) -> FixedRow:
    own = {}
    cells = {}
    for number, (heading, cell) in enumerate(zip(header, values, strict=True), 1):
        name = heading if heading.strip() else f"column_{number}"
        if said := fault_of(cell):
            raise refusal(f"{name} cannot be stored: {said}", place, "Type the cell again.")
        if known := _OWN.find(name):
            own[known] = cell
        elif name in cells:
            raise refusal(f"two columns are called {name}", Place(place.file), "Remove one.")
        elif not ignored.like(name):
            cells[name] = cell
    row_id = RowId.parse(own.get(exports.ID, ""))
    if row_id is None:
        remedy = "Only rejected rows can be corrected. Restore the id, or load a new row with --file."
        raise refusal(f"this row has no {exports.ID}, or a damaged one", place, remedy)
    return FixedRow(row_id, place, cells, own.get(exports.RECORD, ""))


def _of_text(path: Path, options: FileOptions, found: Diagnostics) -> Iterator[_Line]:
    if binary_form(path):
        raise refusal("this is no export of rejected rows", Place(str(path)), _EXPORT_AGAIN)
    snapshot = take_snapshot(path, options.encoding, Spool())
    if not any(exports.ID in line.casefold() for line in snapshot):
        raise refusal(f"the file has no column {exports.ID}", Place(str(path)), _EXPORT_AGAIN)
    expected = Expected(dict.fromkeys(exports.OWN_COLUMNS, ValueKind.TEXT), (), "an export")
    options = FileOptions(options.encoding, options.delimiter, '"')
    layout = as_exported(find_layout(snapshot, options, expected))
    for record in open_delimited(snapshot, layout, options, expected, found).records():
        place = Place(snapshot.name, record.line, 1)
        if record.fault:
            raise refusal(f"this row cannot be read: {record.fault}", place, "Mend it, or remove it.")
        yield place, layout.header, [exports.from_cell(str(value or "")) for value in record.values]


def _of_workbook(path: Path, options: FileOptions) -> Iterator[_Line]:
    from ruleroute.sources.files.workbook import cell_text, read_sheets  # only this needs the library

    expected = Expected({exports.ID: ValueKind.TEXT}, (), "an export")
    headed = [
        (sheet, at) for sheet in read_sheets(path, options.sheet) if (at := sheet.header_at(expected)) is not None
    ]
    if not headed:
        raise refusal(f"no sheet has a column {exports.ID}", Place(str(path)), _EXPORT_AGAIN)
    for sheet, at in headed:
        header = [cell_text(cell) for cell in sheet.rows[at]]
        name = f"{path} ({sheet.name})" if len(headed) > 1 else str(path)
        for line, row in enumerate(sheet.rows[at + 1 :], at + 2):
            cells = [Number(cell_text(cell)) if isinstance(cell, float) else cell_text(cell) for cell in row]
            if "".join(cells).strip():
                yield Place(name, line, 1), header, cells


def is_untouched(cell: str, stored: str | None, *, is_marked: bool) -> bool:
    """A spreadsheet respells numbers and dates by itself. Only in a failing cell is that taken for a correction."""
    if cell == MASK or _CONTROLS.sub("", cell) == _CONTROLS.sub("", stored or ""):
        return True
    if not (cell and stored) or is_marked:
        return False
    return _is_same_number(cell, stored) or _is_same_day(cell, stored) or _is_same_truth(cell, stored)


def _is_same_number(cell: str, stored: str) -> bool:
    """As a spreadsheet shows it: without leading zeros, and perhaps with fewer digits and an exponent."""
    try:
        shown, whole = (Decimal(text.replace(",", ".")) for text in (cell, stored))
    except InvalidOperation:
        return False
    if not (shown.is_finite() and whole.is_finite()) or max(abs(shown.adjusted()), abs(whole.adjusted())) > 400:
        return False
    is_short = "e" in cell.lower() or (isinstance(cell, Number) and len(whole.as_tuple().digits) > 15)
    if is_short:
        digits = min(len(shown.as_tuple().digits), 15)
        return abs(shown - whole) <= Decimal(1).scaleb(shown.adjusted() - digits + 1)
    # Where one has a comma and the other a point, 1,000 need not be 1.000.
    return shown == whole and len(cell) <= len(stored) and not {",", "."} <= {*cell, *stored}


def _is_same_day(cell: str, stored: str) -> bool:
    """Of a date in ISO's form that has been given a local one."""
    if not re.fullmatch(r"\d{4}-\d\d-\d\d", stored) or not (written := take_apart(cell)):
        return False
    days = (str(day.dated(USUAL_FIRST_YEAR)) for day in written.days.values())
    return stored in days and not written.rest.strip(" T0:")


def _is_same_truth(cell: str, stored: str) -> bool:
    return cell.lower() == stored.lower() and cell.lower() in ("true", "false")
