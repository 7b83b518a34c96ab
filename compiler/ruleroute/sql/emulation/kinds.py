"""What a column of any engine holds, as far as that bears on how a file spells it."""

from ruleroute.engine import registry
from ruleroute.model.feeds import ValueKind
from ruleroute.model.schema import Column
from ruleroute.model.value_types import MOMENTS, NUMBERS, TEXTS, Container, Family

_KINDS: dict[Family | Container, ValueKind] = {
    **dict.fromkeys(NUMBERS, ValueKind.NUMBER),
    **dict.fromkeys(TEXTS, ValueKind.TEXT),
    **dict.fromkeys(MOMENTS, ValueKind.DATE),
    Family.INTEGER: ValueKind.INTEGER,
    Family.UUID: ValueKind.UUID,
    Container.JSON: ValueKind.JSON,
    Container.ARRAY: ValueKind.ARRAY,
    # These are held as text, and may be any.
    Family.BINARY: ValueKind.STRING,
    Family.OTHER: ValueKind.STRING,
}


def kind_of(column: Column) -> ValueKind:
    kind = registry.type_of(column)
    return _KINDS.get(kind.container or kind.family, ValueKind.OTHER)
