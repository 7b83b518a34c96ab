"""Writes findings and rejected rows as a CSV file or a workbook, in which every cell stays text."""

import codecs
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ruleroute.diagnostics import MASK, Place, refusal
from ruleroute.files import refuse_special, writing_whole
from ruleroute.model.exports import OWN_COLUMNS, as_cell
from ruleroute.model.finding_results import Finding, RejectedRow
from ruleroute.model.rules import TableRules

Cells = Sequence[object]

_SHEET_ROWS = 1_048_576
_CELL_LENGTH = 32_767
_TITLE_LENGTH = 31
_COLUMN_WIDTH = 18


class Failing(NamedTuple):
    """A cell that a workbook marks."""

    value: str | None


def finding_table(findings: Iterable[Finding]) -> Iterator[Cells]:
    yield "table", "row_id", "line", "row_key", "rule", "severity", "value", "message", "file", "run_id"
    for f in findings:
        yield (
            f.table,
            f.row_id,
            f.line,
            pairs(f.row_key),
            f.rule,
            f.severity,
            pairs(f.value),
            f.message,
            f.file,
            f.run_id,
        )


def row_table(rows: Callable[[], Iterable[RejectedRow]], spec: TableRules | None, *, unmasked: bool) -> Iterator[Cells]:
    """Of one table. Its own columns come first, so that a mended copy can be loaded again."""
    columns = list(dict.fromkeys(name for row in rows() for name in row.data))  # runs may differ in them
    yield *columns, *OWN_COLUMNS
    for row in rows():
        masked = []
        if not unmasked:
            masked = [name for name, value in row.data.items() if value == MASK and name.casefold() in row.masked]
        failing = {name.casefold() for name in (spec.inputs_of(row.failing) if spec else row.failing)}
        values = (Failing(row.data.get(name)) if name.casefold() in failing else row.data.get(name) for name in columns)
        found = row.row_id, "; ".join(row.messages or row.rules), row.file, row.line
        absent = [name for name in columns if name in row.absent or name not in row.data]
        record = Failing(row.record) if row.is_only_record else row.record
        yield *values, *found, record, _listed(masked), _listed(absent), row.id


def _listed(columns: Sequence[str]) -> str | None:
    return json.dumps(columns, ensure_ascii=False) if columns else None


def pairs(values: Mapping[str, str | None]) -> str:
    shown = {name: "NULL" if value is None else value for name, value in values.items()}
    return ", ".join(f"{name} = {value}" for name, value in shown.items())


def export(path: Path, sheets: Mapping[str, Iterable[Cells]], *, private: bool) -> None:
    """Whole or not at all, and never over another file."""
    is_workbook = path.suffix.lower() == ".xlsx"
    if not is_workbook and path.suffix.lower() != ".csv":
        raise refusal("the name does not say which format to write", Place(str(path)), "End it in .csv or .xlsx.")
    if len(sheets) > 1 and not is_workbook:
        raise refusal(
            "a CSV file holds the rows of one table", remedy=f"Write .xlsx, or name one of {', '.join(sheets)}."
        )
    refuse_special(path)
    if path.exists():
        raise refusal("the file exists already", Place(str(path)), "Remove it, or choose another name.")
    if not path.parent.is_dir():
        raise refusal("cannot write here: there is no such folder", Place(str(path)), "Choose another place.")
    with writing_whole(path, private=private) as stream:
        if is_workbook:
            write_workbook(stream, sheets)
        else:
            write_delimited(stream, chain(*sheets.values()))


def write_delimited(stream: BinaryIO, table: Iterable[Cells], delimiter: str = ",") -> None:
    stream.write(codecs.BOM_UTF8)  # without it, Excel reads the file in the local code page
    for cells in table:
        stream.write(f"{delimiter.join(map(_field, cells))}\r\n".encode())


def _field(cell: object) -> str:
    """NULL is nothing at all, and so differs from the empty string. The csv module can write that from Python 3.12."""
    if isinstance(cell, Failing):
        cell = cell.value
    if isinstance(cell, str):
        return '"' + as_cell(cell).replace('"', '""') + '"'
    return "" if cell is None else str(cell)


def write_workbook(stream: BinaryIO, sheets: Mapping[str, Iterable[Cells]]) -> None:
    from xlsxwriter import Workbook

    with Workbook(stream, {"constant_memory": True}) as workbook:
        as_text = workbook.add_format({"num_format": "@"})
        as_failing = workbook.add_format({"num_format": "@", "bg_color": "#FFC7CE", "border": 1})
        for title, table in zip(_titles(sheets), sheets.values(), strict=True):
            sheet = workbook.add_worksheet(title)
            sheet.freeze_panes(1, 0)
            for row, cells in enumerate(table):
                if not row:  # what is typed into an empty cell stays text too
                    sheet.set_column(0, len(cells) - 1, _COLUMN_WIDTH, as_text)
                for column, cell in enumerate(cells):
                    value, style = (cell.value, as_failing) if isinstance(cell, Failing) else (cell, as_text)
                    if row >= _SHEET_ROWS or len(str(value)) > _CELL_LENGTH:
                        what = "rows" if row >= _SHEET_ROWS else "characters in a cell"
                        raise refusal(
                            f"there are more {what} than a workbook holds", remedy="Write a .csv file instead."
                        )
                    if value is not None:
                        sheet.write_string(row, column, str(value), style)
                    elif style is as_failing:
                        sheet.write_blank(row, column, None, style)


def _titles(names: Iterable[str]) -> list[str]:
    """A sheet's name is short, has none of a few signs, and differs from the others by more than case."""
    titles = [re.sub(r"[^\w. -]", "_", name)[-_TITLE_LENGTH:] for name in names]
    if len({title.casefold() for title in titles}) == len(titles):
        return titles
    return [f"{number} {title}"[:_TITLE_LENGTH] for number, title in enumerate(titles, 1)]
