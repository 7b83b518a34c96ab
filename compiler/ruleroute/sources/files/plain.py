"""Recognises the lines of a delimited file that hold nothing to correct, so that they need not be taken apart."""

import re
from collections.abc import Collection, Sequence
from enum import Flag, auto
from itertools import groupby

from ruleroute.sources.files.layout import DELIMITERS, Layout

_NEVER = r'"\r\n\0\ud800-\udfff'


class Form(Flag):
    """How a field is written."""

    NOTHING = auto()
    BARE = auto()
    EMPTY_QUOTES = auto()
    QUOTED = auto()
    ANY = NOTHING | BARE | EMPTY_QUOTES | QUOTED


def can_be_plain(layout: Layout) -> bool:
    syntax = layout.syntax
    return syntax.delimiter in DELIMITERS and syntax.quote in ('"', "") and not syntax.padded and not syntax.escape


def plain_line(layout: Layout, forms: Sequence[Form], nulls: Collection[str]) -> re.Pattern[str]:
    """It matches a whole record whose fields have these forms and stay as they are written, an empty one being NULL."""
    mark = re.escape(layout.syntax.delimiter)
    patterns = {
        Form.BARE: f"[^{_NEVER}{mark}]++",
        Form.QUOTED: f'"(?:[^{_NEVER}]++|"")++"',
        Form.EMPTY_QUOTES: '""',
        Form.NOTHING: "",
    }
    possible = Form.ANY if layout.syntax.quote else Form.NOTHING | Form.BARE

    def none_of(values: Collection[str]) -> str:
        written = "|".join(re.escape(value.replace('"', '""')) for value in sorted(values))
        return rf'(?!"?(?:{written})"?[{mark}\r\n])' if values else ""

    def field(allowed: Form) -> str:
        choices = "|".join(pattern for form, pattern in patterns.items() if form in allowed & possible)
        return f"{none_of(nulls)}(?>{choices})"

    others = "".join(f"(?:{mark}{field(allowed)}){{{len(list(run))}}}" for allowed, run in groupby(forms[1:]))
    not_empty = rf'(?![\s"{mark}]*+\Z)'
    not_header = rf"(?!\ufeff){none_of(layout.header[:1])}"
    return re.compile(rf"{not_empty}{not_header}{field(forms[0])}{others}\r?\n")
