"""Which values are not plain, among a source's texts that stand for dates and numbers."""

from ruleroute.model.conventions import Notation, TextColumn
from ruleroute_postgres.sql.text import literal, quote

_ISO = r"[0-9]{4}-[0-9][0-9]-[0-9][0-9]([T ][0-9][0-9]:[0-9:.]+(Z|[-+][0-9:]+)?)?"
# 1.234 is not among the plain numbers, since its point may part thousands.
_FRACTIONAL = r"-?([0-9]+(\.([0-9][0-9]?|[0-9]{4,}))?|(0|[0-9]{4,})\.[0-9]{3})"
_PLAIN = {
    Notation.INTEGER: "-?[0-9]+",
    Notation.NUMBER: _FRACTIONAL,
    Notation.MONEY: _FRACTIONAL,
    Notation.DATE: _ISO,
    Notation.DATES: rf'([][{{}}(),"]|NULL|empty|{_ISO})*',
}
_DIGIT = r"[0-9\uFF10-\uFF19]"  # full-width too
_NUMBER_LIKE = rf"^[^A-Za-z]*{_DIGIT}([eE][-+]?[0-9])?[^A-Za-z]*$"
_PLAIN_NUMBER = r"^\s*[-+]?[0-9]*\.?[0-9]*([eE][-+]?[0-9]+)?\s*$"
_PLAIN_NON_INTEGER = r"^\s*[-+]?[0-9]*(\.[0-9]*[1-9][0-9]*)?\s*$"


def text_of(column: TextColumn) -> str:
    return f's.{quote(column.source)}::text COLLATE "C"'


def is_unusual(column: TextColumn) -> str:
    return f"{text_of(column)} !~ {literal(f'^({_PLAIN[column.notation]})?$')}"


def may_be_local(column: TextColumn) -> str:
    """TRUE for every text that a run might respell. A point with three decimals is read as a point."""
    if column.notation in (Notation.DATE, Notation.DATES):
        return f"{is_unusual(column)} AND {text_of(column)} ~ {literal(_DIGIT * 2)}"
    test = f"{is_unusual(column)} AND {text_of(column)} ~ {literal(_NUMBER_LIKE)}"
    if column.notation is Notation.INTEGER:
        return f"{test} AND {text_of(column)} !~ {literal(_PLAIN_NON_INTEGER)}"
    return f"{test} AND {text_of(column)} !~ {literal(_PLAIN_NUMBER)}"
