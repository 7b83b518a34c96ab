"""Tables as a notebook shows them."""

from collections.abc import Iterable, Sequence
from html import escape
from itertools import islice

_MOST_ROWS = 200


def _text(value: object) -> str:
    """A notebook would take what stands between two dollar signs for a formula."""
    return escape("" if value is None else str(value)).replace("$", "<span>$</span>")


def html_table(caption: str, header: Sequence[str], rows: Iterable[Sequence[object]], notes: Iterable[str] = ()) -> str:
    shown = list(islice(rows, _MOST_ROWS + 1))
    if len(shown) > _MOST_ROWS:
        notes = [f"These are the first {_MOST_ROWS}.", *notes]
    lines = ["".join(f'<th scope="col" style="text-align: left">{_text(name)}</th>' for name in header)]
    lines += ("".join(f'<td style="text-align: left">{_text(cell)}</td>' for cell in row) for row in shown[:_MOST_ROWS])
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    table = f'<table><caption style="caption-side: top">{_text(caption)}</caption>{body}</table>'
    return table + "".join(f"<pre>{_text(note)}</pre>" for note in notes)
