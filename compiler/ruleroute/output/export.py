"""Writes findings and rejected rows as a CSV file or a workbook, in which every cell stays text."""

import codecs
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

from ruleroute.diagnostics import MASK, Place, refusal
from ruleroute.files import refuse_special, writing_whole
from ruleroute.model.exports import OWN_COLUMNS, as_cell
from ruleroute.model.results import Finding, RejectedRow

Cells = Sequence[object]

_SHEET_ROWS = 1_048_576
_CELL_LENGTH = 32_767


def finding_table(findings: Iterable[Finding]) -> Iterator[Cells]:
    yield "table", "row_id", "line", "row_key", "rule", "severity", "value", "message", "file"
    for f in findings:
        yield f.table, f.row_id, f.line, pairs(f.row_key), f.rule, f.severity, pairs(f.value), f.message, f.file


def row_table(rows: Iterable[RejectedRow], *, unmasked: bool) -> Iterator[Cells]:
    """Of one table. Its own columns come first, so that a mended copy can be loaded again."""
    for number, row in enumerate(rows):
        if not number:
            yield *row.data, *OWN_COLUMNS
        masked = []
        if not unmasked:
            masked = [name for name, value in row.data.items() if value == MASK and name.casefold() in row.masked]
        found = row.row_id, "; ".join(row.messages or row.rules), row.file, row.line, row.record
        yield *row.data.values(), *found, _listed(masked), _listed(row.absent)


def _listed(columns: Sequence[str]) -> str | None:
    return json.dumps(columns, ensure_ascii=False) if columns else None


def pairs(values: Mapping[str, str | None]) -> str:
    shown = {name: "NULL" if value is None else value for name, value in values.items()}
    return ", ".join(f"{name} = {value}" for name, value in shown.items())


def export(path: Path, table: Iterable[Cells], *, private: bool) -> None:
    """Whole or not at all, and never over another file."""
    writers = {".csv": write_delimited, ".xlsx": write_workbook}
    if path.suffix.lower() not in writers:
        raise refusal("the name does not say which format to write", Place(str(path)), "End it in .csv or .xlsx.")
    refuse_special(path)
    if path.exists():
        raise refusal("the file exists already", Place(str(path)), "Remove it, or choose another name.")
    if not path.parent.is_dir():
        raise refusal("cannot write here: there is no such folder", Place(str(path)), "Choose another place.")
    with writing_whole(path, private=private) as stream:
        writers[path.suffix.lower()](stream, table)


def write_delimited(stream: BinaryIO, table: Iterable[Cells], delimiter: str = ",") -> None:
    stream.write(codecs.BOM_UTF8)  # without it, Excel reads the file in the local code page
    for cells in table:
        stream.write(f"{delimiter.join(map(_field, cells))}\r\n".encode())


def _field(cell: object) -> str:
    """NULL is nothing at all, and so differs from the empty string. The csv module can write that from Python 3.12."""
    if isinstance(cell, str):
        return '"' + as_cell(cell).replace('"', '""') + '"'
    return "" if cell is None else str(cell)


def write_workbook(stream: BinaryIO, table: Iterable[Cells]) -> None:
    from xlsxwriter import Workbook

    with Workbook(stream, {"constant_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        as_text = workbook.add_format({"num_format": "@"})
        sheet.freeze_panes(1, 0)
        for row, cells in enumerate(table):
            for column, cell in enumerate(cells):
                if row >= _SHEET_ROWS or len(str(cell)) > _CELL_LENGTH:
                    what = "rows" if row >= _SHEET_ROWS else "characters in a cell"
                    raise refusal(f"there are more {what} than a workbook holds", remedy="Write a .csv file instead.")
                if cell is not None:
                    sheet.write_string(row, column, str(cell), as_text)
