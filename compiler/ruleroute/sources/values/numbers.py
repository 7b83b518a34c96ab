"""Numbers with a decimal comma, thousands marks or a ledger's minus."""

import re
from decimal import Decimal

_SPACES = " \xa0\u202f\u2009'\u2019"
_OTHER_MARK = {".": ",", ",": "."}
# From here on a spreadsheet shows only the first digits of a number, and saves it so.
_ROUNDED_FROM = 10**11
_NEGATIVE = re.compile(r"\(([\d.,].*)\)|\u2212(.+)|([\d.,].*)-")


def _pattern(mark: str) -> re.Pattern[str]:
    thousands = rf"[1-9]\d?\d?([{_OTHER_MARK[mark]}{_SPACES}])\d\d\d(?:\1\d\d\d)*"
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d\d\d" if mark == "." else ""
    return re.compile(rf"[-+]?(?=[{mark}]?\d)(?:\d*|{thousands}{lakhs})(?:[{mark}]\d+)?(?:[eE][-+]?\d+)?", re.A)


_NUMBERS = {mark: _pattern(mark) for mark in _OTHER_MARK}
_PLAIN = {mark: str.maketrans(mark, ".", other + _SPACES) for mark, other in _OTHER_MARK.items()}


def possible_marks(value: str) -> list[str]:
    """The decimal marks with which the value is a number. Empty too if it has neither point nor comma."""
    if "," not in value and "." not in value:
        return []
    signed = _signed(value)
    return [mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(signed)]


def plain_number(value: str, mark: str) -> str:
    """What is no number stays as it is."""
    signed = _signed(value)
    return signed.translate(_PLAIN[mark]) if _NUMBERS[mark].fullmatch(signed) else value


def plain_integer(value: str, mark: str) -> str:
    """Tools that have had a column as floats write 7 as 7.0, and R writes 100000 as 1e+05."""
    plain = plain_number(value, mark)
    if whole := re.fullmatch(r"([-+]?\d+)\.0+", plain, re.A):
        return whole[1]
    if re.fullmatch(r"[-+]?\d(\.\d{1,10})?[eE]\+?\d\d?", plain, re.A):
        number = Decimal(plain)
        if abs(number) < _ROUNDED_FROM and number == int(number):
            return str(int(number))
    return plain


def without_currency(value: str, symbol: str) -> str:
    """Only the database's own symbol goes, since another one says that the amount is in another currency."""
    if not symbol:
        return value
    sign = re.escape(symbol)
    found = re.fullmatch(rf"\s*([-+(]?){sign}\s?([^{sign}]+)|([^{sign}]+?)\s?{sign}([-)]?)\s*", value)
    return "".join(found.groups(default="")) if found else value


def _signed(value: str) -> str:
    """With a plain minus in front, however a ledger or a typesetter has written it."""
    value = value.strip()
    negative = _NEGATIVE.fullmatch(value)
    return f"-{negative[1] or negative[2] or negative[3]}" if negative else value


def is_number(value: str) -> bool:
    """With either decimal mark."""
    signed = _signed(value)
    return any(pattern.fullmatch(signed) for pattern in _NUMBERS.values())
