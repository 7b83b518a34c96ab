"""Prints lines and tables, in colour where there is a terminal."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console, JustifyMethod
from rich.table import Table
from rich.text import Text

_COLOURS = {"E": "red", "W": "yellow", "I": "blue"}
# Before each column, so that it indents the table too.
_GAP = 2
_UNLIMITED = sys.maxsize
# With less room than this beside the others, the last column goes under them.
_MIN_LAST_COLUMN = 40
_INDENT_BELOW = 3 * _GAP


def text(value: str, style: str = "") -> Text:
    """Users' text, which must be read neither as markup nor as a terminal's control codes."""
    if not value.isprintable():
        value = "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in value)
    return Text(value, style)


def table(headers: Sequence[str], rows: Iterable[Sequence[Text]], right: Sequence[str] = ()) -> list[Text]:
    """Only the last column is ever wrapped, and only on a terminal: in a file each row can be searched."""
    console = Console()
    rows = list(rows)
    whole = _laid_out(headers, rows, right, _UNLIMITED)
    if not console.is_terminal or whole[0].cell_len <= console.width or headers[-1] in right:
        return whole
    header, *starts = _laid_out(headers[:-1], [row[:-1] for row in rows], right, _UNLIMITED)
    if console.width - header.cell_len - _GAP >= _MIN_LAST_COLUMN:
        return _laid_out(headers, rows, right, console.width)
    lines = [header]
    for start, row in zip(starts, rows, strict=True):
        lines.append(start)
        wrapped = row[-1].wrap(console, max(console.width - _INDENT_BELOW, 10))
        lines += (Text.assemble(" " * _INDENT_BELOW, part, style="dim") for part in wrapped if part.plain)
    return lines


def _laid_out(headers: Sequence[str], rows: Iterable[Sequence[Text]], right: Sequence[str], width: int) -> list[Text]:
    """Lines of equal length, the header first. Every cell is a Text, in which rich looks for no markup or emoji."""
    grid = Table(box=None, padding=(0, 0, 0, _GAP), header_style="dim")
    for header in headers:
        justify: JustifyMethod = "right" if header in right else "left"
        grid.add_column(Text(header), justify=justify, no_wrap=True, overflow="fold")
    grid.columns[-1].no_wrap = False
    for row in rows:
        grid.add_row(*row)
    console = Console()
    rendered = console.render_lines(grid, console.options.update_width(width), pad=False)
    return [Text.assemble(*((segment.text, segment.style or "") for segment in line)) for line in rendered]


def severity(level: str, note: str = "") -> Text:
    return Text(level + note, _COLOURS[level])


def counted(number: int, noun: str) -> str:
    ending = "" if number == 1 else "s"
    return f"{number:,} {noun}{ending}"


def first_few(names: Sequence[str], most: int) -> str:
    listed = ", ".join(names[:most])
    if len(names) > most:
        listed += f" and {len(names) - most:,} more"
    return listed


@contextmanager
def status() -> Iterator[Callable[[str], None]]:
    """A line on stderr that says what is being done, only on a terminal."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield lambda line: None
        return
    with console.status("") as spinner:
        yield lambda line: spinner.update(text(line))


def show(*lines: Text, stderr: bool = False) -> None:
    console = Console(highlight=False, stderr=stderr)
    for line in lines:
        line.rstrip()
    if console.is_terminal:
        console.print(*lines, sep="\n", soft_wrap=True)
    else:
        print("\n".join(line.plain for line in lines), file=console.file, flush=True)
