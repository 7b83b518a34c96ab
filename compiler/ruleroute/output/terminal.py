"""Prints lines and tables, in colour where there is a terminal."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rich.align import AlignMethod
from rich.console import Console
from rich.text import Text

_COLOURS = {"E": "red", "W": "yellow", "I": "blue"}
# Before each column, so that it indents the table too.
_GAP = 2
# With less room than this beside the others, the last column goes under them.
_MIN_LAST_COLUMN = 40
_INDENT_BELOW = 3 * _GAP


class _Column(NamedTuple):
    width: int
    align: AlignMethod


def text(value: str, style: str = "") -> Text:
    """Users' text, which must be read neither as markup nor as a terminal's control codes."""
    if not value.isprintable():
        value = "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in value)
    return Text(value, style)


def table(headers: Sequence[str], rows: Iterable[Sequence[Text]], right: Sequence[str] = ()) -> list[Text]:
    """Only the last column is ever wrapped, and only on a terminal: in a file each row can be searched.

    rich measures, aligns and wraps the cells. Its `Table` takes more than ten times as long over thousands of rows.
    """
    console = Console()
    rows = [[Text(header, "dim") for header in headers], *rows]
    columns = [
        _Column(max(cell.cell_len for cell in cells), "right" if header in right else "left")
        for header, cells in zip(headers, zip(*rows, strict=True), strict=True)
    ]
    *others, last = columns
    margin = sum(_GAP + column.width for column in others) + _GAP
    room = console.width - margin
    if not console.is_terminal or last.width <= room or last.align == "right":
        return [_line(row, columns) for row in rows]
    if room < _MIN_LAST_COLUMN:
        return _with_last_below(rows, others, console)
    lines = []
    for row in rows:
        first, *rest = row[-1].wrap(console, room)
        lines.append(_line([*row[:-1], first], [*others, _Column(room, "left")]))
        lines += (Text.assemble(" " * margin, part) for part in rest)
    return lines


def _with_last_below(rows: Sequence[Sequence[Text]], others: Sequence[_Column], console: Console) -> list[Text]:
    header, *body = rows
    lines = [_line(header[:-1], others)]
    for row in body:
        lines.append(_line(row[:-1], others))
        wrapped = row[-1].wrap(console, max(console.width - _INDENT_BELOW, 10))
        lines += (Text.assemble(" " * _INDENT_BELOW, part, style="dim") for part in wrapped if part.plain)
    return lines


def _line(cells: Sequence[Text], columns: Sequence[_Column]) -> Text:
    line = Text()
    for cell, column in zip(cells, columns, strict=True):
        aligned = cell.copy()
        aligned.align(column.align, column.width)
        line.append(" " * _GAP).append_text(aligned)
    return line


def severity(level: str, note: str = "") -> Text:
    return Text(level + note, _COLOURS[level])


def counted(number: int, noun: str) -> str:
    ending = "" if number == 1 else "s"
    return f"{number:,} {noun}{ending}"


def show(*lines: Text, stderr: bool = False) -> None:
    console = Console(highlight=False, stderr=stderr)
    for line in lines:
        line.rstrip()
    if console.is_terminal:
        console.print(*lines, sep="\n", soft_wrap=True)
    else:
        print("\n".join(line.plain for line in lines), file=console.file, flush=True)
