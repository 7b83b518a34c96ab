"""Writes findings and rejected rows as a CSV file or a workbook, in which every cell stays text."""

import csv
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from ruleroute.diagnostics import Place, refusal
from ruleroute.model.results import Finding, RejectedRow

Cells = Sequence[object]

# A spreadsheet would take these for the start of a formula.
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")
_SHEET_ROWS, _CELL_LENGTH = 1_048_576, 32_767


def finding_table(findings: Iterable[Finding]) -> Iterator[Cells]:
    yield "table", "row_id", "line", "row_key", "rule", "severity", "value", "message"
    for f in findings:
        yield f.table, f.row_id, f.line, pairs(f.row_key), f.rule, f.severity, pairs(f.value), f.message


def row_table(rows: Iterable[RejectedRow]) -> Iterator[Cells]:
    """Of one table. Its own columns come first, so that a mended copy can be loaded again."""
    for number, row in enumerate(rows):
        if not number:
            yield (
                *row.data,
                "ruleroute_row",
                "ruleroute_findings",
                "ruleroute_file",
                "ruleroute_line",
                "ruleroute_record",
            )
        yield *row.data.values(), row.row_id, "; ".join(row.messages or row.rules), row.file, row.line, row.record


def pairs(values: Mapping[str, str | None]) -> str:
    return ", ".join(f"{name} = {'NULL' if value is None else value}" for name, value in values.items())


def export(path: Path, table: Iterable[Cells]) -> None:
    """Whole or not at all, and never over another file."""
    writers = {".csv": _write_csv, ".xlsx": _write_workbook}
    if path.suffix.lower() not in writers:
        raise refusal("the name does not say which format to write", Place(str(path)), "End it in .csv or .xlsx.")
    if path.exists():
        raise refusal("the file exists already", Place(str(path)), "Remove it, or choose another name.")
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.touch()
        writers[path.suffix.lower()](draft, table)
        draft.replace(path)
    except OSError as error:
        raise refusal(f"cannot write here: {error.strerror}", Place(str(path)), "Choose another place.") from None
    finally:
        draft.unlink(missing_ok=True)


def _write_csv(path: Path, table: Iterable[Cells]) -> None:
    # Without the byte order mark, Excel reads it in the local code page.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        rows = ([f"'{c}" if isinstance(c, str) and _FORMULA.match(c) else c for c in cells] for cells in table)
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(rows)


def _write_workbook(path: Path, table: Iterable[Cells]) -> None:
    from xlsxwriter import Workbook

    with Workbook(str(path), {"constant_memory": True}) as workbook:
        sheet, as_text = workbook.add_worksheet(), workbook.add_format({"num_format": "@"})
        sheet.freeze_panes(1, 0)
        for row, cells in enumerate(table):
            for column, cell in enumerate(cells):
                if row >= _SHEET_ROWS or len(str(cell)) > _CELL_LENGTH:
                    what = "rows" if row >= _SHEET_ROWS else "characters in a cell"
                    raise refusal(f"there are more {what} than a workbook holds", remedy="Write a .csv file instead.")
                if cell is not None:
                    sheet.write_string(row, column, str(cell), as_text)
