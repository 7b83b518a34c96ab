"""How the servers take values to be written, as regular expressions and words."""

from ruleroute.model.conventions import Notation
from ruleroute.model.row_steps import Scan
from ruleroute.model.value_types import FLOATS, Family, Limits

NUMBER = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,4})?"
DAY = "(?:[1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])-[0-9]{2}-[0-9]{2}"
CLOCK = r"([0-9][0-9]?):([0-5][0-9])(?::([0-5][0-9]|60)(\.[0-9]+)?)?"
_ZONE = r"Z|[-+](?:0[0-9]|1[0-5])(?::[0-5][0-9])?| [A-Za-z_]+(?:/[A-Za-z_-]+)+"
# Its groups are the day, the hour, minute, second and fraction, and the zone.
MOMENT = f"^({DAY})(?:[T ]{CLOCK}({_ZONE})?)?$"
_TRUE = ("true", "yes", "on", "1", "t", "y")
_FALSE = ("false", "no", "off", "0", "f", "n")
UUID = "(?i)([0-9a-f]{4}-?){7}[0-9a-f]{4}"
_SECONDS = r"[T ]([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](\.[0-9]{1,6})?"
# What an engine's own cast reads as the servers do, and nobody means otherwise. The point of 1.234 may part thousands.
_FRACTIONAL = r"-?([0-9]{1,20}(\.([0-9][0-9]?|[0-9]{4,17}))?|(0|[0-9]{4,20})\.[0-9]{3})"
_PLAIN = {
    Family.INTEGER: "-?[0-9]+",
    **dict.fromkeys((Family.DECIMAL, *FLOATS), _FRACTIONAL),
    Family.DATE: DAY,
    Family.TIMESTAMP: f"{DAY}({_SECONDS})?",
    Family.ZONED: f"{DAY}{_SECONDS}(Z|[-+](0[0-9]|1[0-5])(:[0-5][0-9])?)",
}
_FAMILIES = {Notation.INTEGER: Family.INTEGER, Notation.NUMBER: Family.DECIMAL, Notation.DATE: Family.TIMESTAMP}
# Dates and decimal commas. Only those that start with the year and have all their digits sort as text.
_UNSORTABLE = (
    r"\s*([0-9]{1,2}[-./ :]\w+[-./ :][0-9]{2}.*|[0-9]:.*|[0-9]{4}[-/]([0-9][-/].*|.*[-/][0-9]\b.*)|-?[0-9.]+,.*)"
)
_HAS_ZONE = r".*:[0-9]{2}(\.[0-9]+)? ?(Z|[-+][0-9:]+|[APap][Mm])"
NUMBER_LIKE = r"[^A-Za-z]{1,200}([eE][-+]?[0-9]{1,4})?\s*"


def plain_pattern(family: Family) -> str | None:
    return _PLAIN.get(family)


def family_of(notation: Notation) -> Family:
    return _FAMILIES.get(notation, Family.OTHER)


def unsortable(scan: Scan) -> dict[str, str]:
    """For each text by which `keep` orders, the pattern of the values that would sort wrongly."""
    return dict.fromkeys(scan.cast_texts, _UNSORTABLE) | dict.fromkeys(scan.ordered_texts, f"{_UNSORTABLE}|{_HAS_ZONE}")


def truth_words(limits: Limits) -> tuple[list[str], list[str]]:
    """Those for true, and those for false."""
    if limits.abbreviates:
        return sorted([*_TRUE, "tr", "tru", "ye"]), sorted([*_FALSE, "fa", "fal", "fals", "of"])
    return sorted(_TRUE), sorted(_FALSE)
