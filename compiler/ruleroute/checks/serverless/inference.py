"""Gives a type to a column of text for which none is stated: by what the rules take it for, or else by its values."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping

from ruleroute.checks.serverless.usage import Use
from ruleroute.model.feeds import ValueKind
from ruleroute.model.value_types import BIGINT, BOOLEAN, JSON, NUMBERS, TEXT, Digits, Family, Type
from ruleroute.sources.values.dates import take_apart
from ruleroute.sources.values.numbers import is_number
from ruleroute.sources.values.width import narrowed

# One value for each way in which a column is written, and how many are written so.
Shapes = Mapping[str, int]

# The most that the embedded engine holds.
_MOST_DIGITS = 38
# If not all values fit, so many digits stay before the point.
_USUAL_WHOLE = 20
_MOMENTS = {Use.DATE: Family.DATE, Use.TIMESTAMP: Family.TIMESTAMP, Use.ZONED: Family.ZONED}
_TYPES = {
    Use.TEXT: TEXT,
    Use.NUMBER: Type(Family.DECIMAL),
    Use.INTEGER: BIGINT,
    Use.BOOLEAN: BOOLEAN,
    Use.JSON: JSON,
    Use.TIME: Type(Family.TIME),
    **{use: Type(family) for use, family in _MOMENTS.items()},
}
_KINDS = {
    **dict.fromkeys((Use.NUMBER, Use.ORDERED), ValueKind.NUMBER),
    **dict.fromkeys((Use.MOMENT, *_MOMENTS), ValueKind.DATE),
    Use.INTEGER: ValueKind.INTEGER,
    Use.JSON: ValueKind.JSON,
    Use.TEXT: ValueKind.TEXT,
}
_CLOCK = re.compile(r"\s*\d\d?:\d\d(:[\d.]+)?( ?[ap]m)?\s*", re.I)
_ZONE = re.compile(r"\d:\d\d(\.\d+)?\s*(?![ap]\.?m\b)([-+]\d|[a-z])", re.I)


def settled(uses: Collection[Use]) -> list[Use]:
    """Without those that another says more exactly. More than one is a conflict."""
    left = set(uses) - {Use.INTERVAL}
    if Use.INTEGER in left:
        left.discard(Use.NUMBER)
    if left & _MOMENTS.keys():
        left.discard(Use.MOMENT)
    if len(left) > 1:
        left.discard(Use.ORDERED)
    return sorted(left, key=list(Use).index) or [Use.TEXT]


def use_of(kind: Type) -> Use | None:
    """That of a column which is compared with one of this type."""
    if kind.family in NUMBERS:
        return Use.NUMBER
    if kind.family in _MOMENTS.values():
        return Use.MOMENT
    return {Family.BOOLEAN: Use.BOOLEAN, Family.TIME: Use.TIME}.get(kind.family)


def kind_for(use: Use) -> ValueKind:
    return _KINDS.get(use, ValueKind.OTHER)


def type_for(use: Use, shapes: Callable[[], Shapes]) -> Type:
    return _moment(shapes()) if use is Use.MOMENT else _TYPES[use]


def by_values(shapes: Shapes) -> Use:
    """What most of them are. The others will be findings."""
    counts: Counter[Use] = Counter()
    for value, count in shapes.items():
        if value.strip():
            counts[_use_of_value(narrowed(value))] += count
    return counts.most_common(1)[0][0] if counts else Use.NUMBER


def _use_of_value(value: str) -> Use:
    if is_number(value):
        return Use.NUMBER
    if _CLOCK.fullmatch(value):
        return Use.TIME
    written = take_apart(value)
    return Use.MOMENT if written and written.is_whole else Use.TEXT


def _moment(shapes: Shapes) -> Type:
    """The narrowest type that loses nothing."""
    times = [written.rest for value in shapes if (written := take_apart(narrowed(value))) and written.is_whole]
    if any(map(_ZONE.search, times)):
        return Type(Family.ZONED)
    return Type(Family.TIMESTAMP if any(time not in ("", ".") for time in times) else Family.DATE)


def digits_for(shapes: Shapes) -> Digits:
    """Enough for all the numbers, however their marks are read; or else for as many as the engine can hold."""
    sizes = [size for value in shapes if (size := _digits(narrowed(value))) and sum(size) <= _MOST_DIGITS]
    whole = max((size.whole for size in sizes), default=1)
    scale = max((size.scale for size in sizes), default=0)
    whole = min(whole, max(_USUAL_WHOLE, _MOST_DIGITS - scale))
    return Digits(whole, min(scale, _MOST_DIGITS - whole))


def _digits(value: str) -> Digits | None:
    written = re.fullmatch(r"(?P<whole>[^eE]*?)([.,](?P<fraction>\d*))?([eE](?P<exponent>[-+]?\d+))?[\s)-]*", value)
    if not written or not re.search(r"\d", value):
        return None
    whole = len(re.findall(r"\d", written["whole"]))
    scale = len(written["fraction"] or "")
    if scale == 3:  # they may be thousands
        whole += 3
    exponent = int(written["exponent"] or 0)
    return Digits(max(whole + exponent, 0), max(scale - exponent, 0))
