"""Which numbers and texts fit into which types. Each dialect says what its own types are in these terms."""

from collections.abc import Sequence

from ruleroute.model.value_types import TEXTS, Digits, Family, Type

EXACT = (Family.INTEGER, Family.DECIMAL)


def holds(one: Type, other: Type) -> bool:
    """Whether every value of the other is sure to fit. Padding is left out of account."""
    if one.family in TEXTS and other.family in TEXTS:
        return one.length is None or (other.length is not None and one.length >= other.length)
    if one.family not in EXACT or other.family not in EXACT:
        return (one.family, other.family) in ((Family.FLOAT, Family.REAL), (Family.TIMESTAMP, Family.DATE))
    if one.bits and other.bits:
        return one.bits >= other.bits
    room = _digits(one)
    needed = _digits(other)
    if room is None or needed is None:
        return room is None
    # An integer has only some of the numbers that are as long as its largest.
    whole = room.whole - 1 if one.bits else room.whole
    return whole >= needed.whole and room.scale >= needed.scale


def covering(kinds: Sequence[Type]) -> Type | None:
    """The least type that holds them all, where they are all texts or all exact numbers."""
    families = {kind.family for kind in kinds}
    if families <= {*TEXTS}:
        lengths = [kind.length for kind in kinds if kind.length]
        length = max(lengths) if len(lengths) == len(kinds) else None
        return Type(Family.TEXT if Family.TEXT in families else Family.PADDED, length=length)
    if families == {Family.INTEGER}:
        return max(kinds, key=lambda kind: kind.bits or 0)
    if not families <= {*EXACT}:
        return None
    digits = [found for kind in kinds if (found := _digits(kind))]
    if len(digits) < len(kinds):
        return Type(Family.DECIMAL)
    scale = max(found.scale for found in digits)
    return Type(Family.DECIMAL, precision=max(found.whole for found in digits) + scale, scale=scale)


def _digits(kind: Type) -> Digits | None:
    if kind.bits:
        return Digits(len(str(2 ** (kind.bits - 1))), 0)
    scale = kind.scale or 0
    return Digits(kind.precision - scale, scale) if kind.precision else None
