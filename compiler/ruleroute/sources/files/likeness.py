"""Tells a line that could be a record from a title or a line of prose, by the columns that do not hold text."""

import re
from collections.abc import Sequence

from ruleroute.model.feeds import ValueKind

_NUMBER = re.compile(r"\W*\d[\d\W]*(e[-+]?\d+)?", re.I)
_SHAPES = {
    ValueKind.INTEGER: _NUMBER,
    ValueKind.NUMBER: _NUMBER,
    ValueKind.DATE: re.compile(r"\D*\d+\D+\d.*|\W*\d{6,}\W*"),
    ValueKind.UUID: re.compile(r"\W*[\da-f-]{32,36}\W*", re.I),
}
_NO_VALUE = re.compile(r"\W*(n/?a|nan|null|none|\\N)?\W*", re.I)


def _fits(fields: Sequence[str], kinds: Sequence[ValueKind]) -> list[bool]:
    """For each value that has a shape to fit."""
    return [
        _SHAPES[kind].fullmatch(field[:100]) is not None
        for field, kind in zip(fields, kinds, strict=False)
        if kind in _SHAPES and not _NO_VALUE.fullmatch(field[:100])
    ]


def is_like_record(fields: Sequence[str], kinds: Sequence[ValueKind], widths: range) -> bool:
    """Of a line inside quotes. As in any record, empty fields may follow its last."""
    fits = _fits(fields, kinds)
    has_width = len(fields) >= widths.start and not "".join(fields[widths[-1] :]).strip()
    return has_width and bool("".join(fields).strip()) and (any(fits) or not fits)


def is_title(fields: Sequence[str], kinds: Sequence[ValueKind], widths: range) -> bool:
    """Of a line above the header. In doubt it is a record, which is then rejected and not lost."""
    filled = [field for field in fields if field.strip()]
    fits = _fits(fields, kinds)
    if not re.search(r"\w", "".join(filled)) or re.match(r"\s*(#|sep=)", fields[0]):
        return True
    if fits.count(True) > fits.count(False) and (len(fields) > 1 or len(fields) in widths):
        return False
    if len(fields) not in widths or fields[0].rstrip().endswith(":"):
        return True
    if len(fields) == 1:
        return bool(fits)
    is_prose = all(field.startswith(" ") for field in filled[1:])
    return is_prose or (bool(fits) and len(filled) < widths.start)
