"""A value as a column of any engine would store it; or NULL if it does not convert, or would lose a part.

Spark's own casts would take `2024` for a date and `1.5d` for a number, and cut 2.7 to 2.
"""

from dataclasses import dataclass, replace

from ruleroute.engine import registry
from ruleroute.engine.capability import unable
from ruleroute.model.schema import Column
from ruleroute.model.value_types import FLOATS, MOMENTS, NUMBERS, TEXTS, Container, Family, Limits, Type
from ruleroute.sql.emulation.spellings import NUMBER, UUID, truth_words
from ruleroute.sql.syntax import only_if
from ruleroute_spark.language.types import held_as, is_own, storage_of, type_named
from ruleroute_spark.sql import times
from ruleroute_spark.sql.text import let, literal, literals, matches

_BLANKS = literal(" \t\r\n\v\f")
_ASTRAL = literal(r"[\x{10000}-\x{10FFFF}]")


def trimmed(text: str) -> str:
    return f"btrim({text}, {_BLANKS})"


def is_infinite(value: str) -> str:
    return f"abs({value}) = double('inf')"


def is_finite(value: str) -> str:
    """NaN is above infinity."""
    return f"abs({value}) < double('inf')"


def as_text(value: str, storage: str) -> str:
    """As a text file would have it."""
    family = type_named(storage).family
    text = f"TRY_CAST({value} AS STRING)"  # without ANSI mode, a CAST writes small decimals with an exponent
    if family is Family.BINARY:
        return f"'\\\\x' || lower(hex({value}))"
    if family in FLOATS:
        return f"regexp_replace({text}, '[.]0$', '')"
    if family is Family.ZONED:
        return f"{text} || date_format({value}, 'x')"
    if storage.startswith("STRING COLLATE"):
        return f"collate({value}, 'UTF8_BINARY')"
    if storage.startswith(("ARRAY<", "STRUCT<", "MAP<")):
        return f"to_json({value})"
    return text


def exact_text(value: str, storage: str) -> str:
    """Equal just for equal values."""
    family = type_named(storage).family
    return as_text(f"({value} + 0)" if family in FLOATS else value, storage)  # or -0.0 would differ from 0.0


@dataclass(frozen=True)
class Target:
    """A type that values are converted to."""

    type: Type
    limits: Limits = Limits()  # noqa: RUF009 - frozen
    # Whether a decimal has a scale of its own, to which it is rounded. Otherwise every digit counts.
    rounds: bool = True
    # Of a column of Spark's.
    own: str | None = None

    @classmethod
    def of(cls, column: Column) -> "Target":
        declared = registry.declared_type(column)
        rounds = (declared.element or declared).precision is not None
        if is_own(column):
            return cls(declared, own=column.storage)
        return cls(registry.type_of(column), column.limits or Limits(), rounds)

    @property
    def name(self) -> str:
        return self.own or held_as(self.type) or "STRING"

    @property
    def is_judged(self) -> bool:
        return self.own is not None or held_as(self.type) is not None

    @property
    def keeps_blanks(self) -> bool:
        """In any other type, blank text stands for NULL."""
        labels = self.limits.labels
        return self.type.family in (*TEXTS, Family.BINARY) and (labels is None or "" in map(str.strip, labels))

    @property
    def _is_limited(self) -> bool:
        limits = self.limits
        return bool(limits.least or limits.labels is not None or self.type.length or not limits.has_infinity)

    def takes_all(self, given: Column) -> bool:
        """Whether every value of that column converts."""
        storage = storage_of(given)
        if storage == self.own or not self.is_judged:
            return True
        if self._is_limited or Family.UUID in (self.type.family, self._element_family):
            return False
        source = type_named(storage)
        if self.type.family is source.family is Family.INTEGER and self.name != "TINYINT":
            return (source.bits or 0) <= (self.type.bits or 0)
        return self.type.family in TEXTS or (storage == self.name and not self.type.container)

    @property
    def _element_family(self) -> Family | None:
        return self.type.element.family if self.type.element else None

    def from_plain(self, text: str) -> str:
        """Of a text that has the `plain_pattern`."""
        return self._fitted(self._decimal(text) if self.type.family is Family.DECIMAL else self._cast(text))

    def from_text(self, text: str) -> str:
        if self.type.container is Container.ARRAY and self.is_judged:
            raise unable("Spark", "read an array from text", "Make the column an array, or ignore it.")
        if held_as(self.type) is None:
            return self._cast(text) if self.own else text
        return self._fitted(self._read(text))

    def _cast(self, value: str) -> str:
        return f"TRY_CAST({value} AS {self.name})"

    def _read(self, text: str) -> str:
        family = self.type.family
        if family in TEXTS:
            return self._text(text)
        word = trimmed(text)
        if family in MOMENTS:
            return times.moment(word, family)
        if family in FLOATS:
            return let("number", word, self._float)
        match family:
            case Family.INTEGER:
                return only_if(matches(word, "[-+]?[0-9]+"), self._cast(word))
            case Family.DECIMAL:
                return only_if(matches(word, NUMBER), self._decimal(word))
            case Family.BOOLEAN:
                is_true, is_false = (f"lower({word}) IN ({literals(words)})" for words in truth_words(self.limits))
                return f"CASE WHEN {is_true} THEN true WHEN {is_false} THEN false END"
        digits = f"lower(regexp_replace({text}, '[-{{}}]', ''))"
        parted = f"regexp_replace({digits}, '(.{{8}})(.{{4}})(.{{4}})(.{{4}})(.*)', '$1-$2-$3-$4-$5')"
        return only_if(matches(text, rf"{UUID}|\{{{UUID}\}}"), parted)

    def _decimal(self, number: str) -> str:
        if self.rounds:
            return self._cast(number)
        # Nothing is rounded away if the digits that count are the same.
        given, held = (
            f"btrim(regexp_replace({text}, '[-+.]|[eE].*', ''), '0')" for text in (number, self._text_of(number))
        )
        return only_if(f"{given} = {held}", self._cast(number))

    def _text_of(self, number: str) -> str:
        return as_text(self._cast(number), self.name)

    def _float(self, number: str) -> str:
        value = self._cast(number)
        is_zero = matches(number, "[-+]?[0.]+([eE].*)?")
        cases = f"WHEN {matches(number, NUMBER)} AND {is_finite(value)} AND ({value} <> 0 OR {is_zero}) THEN {value}"
        if self.limits.has_infinity:
            cases += f" WHEN {matches(number, '(?i)[-+]?inf(inity)?')} THEN {value}"
            cases += f" WHEN {matches(number, '(?i)[-+]?nan')} THEN {self._cast(literal('NaN'))}"
        return f"CASE {cases} END"

    def _text(self, text: str) -> str:
        """Blanks beyond the length are dropped."""
        most = self.type.length
        if self.limits.labels is not None:
            return only_if(f"{text} IN ({literals(self.limits.labels) or 'NULL'})", text)
        value = f"rtrim({text})" if self.type.family is Family.PADDED else text
        if most is None:
            return value
        counted = f"regexp_replace({text}, {_ASTRAL}, '..')" if self.limits.counts_utf16 else text
        return only_if(f"length(rtrim({counted})) <= {most}", f"left({value}, {most})")

    def _fitted(self, value: str) -> str:
        limits = self.limits
        if limits.fraction is not None and limits.fraction < 6 and self.type.family in MOMENTS:
            value = times.rounded(value, self.type.family, limits.fraction)
        if limits.least and limits.most:
            bounds = f"BETWEEN {self._cast(literal(limits.least))} AND {self._cast(literal(limits.most))}"
            value = let("fitted", value, lambda fitted: only_if(f"{fitted} {bounds}", fitted))
        return value

    def from_value(self, value: str, storage: str) -> str:
        """Of a value in that type of Spark's. What has no shorter way is judged by its text, as in a file."""
        given = type_named(storage)
        if storage == self.own:
            return value
        if storage == "VOID":
            return f"CAST(NULL AS {self.name})"
        if self.type.element and given.element and self.is_judged:
            return self._each(value, replace(self, type=self.type.element, own=None), given.element)
        if self.own and self.type.family is Family.OTHER:
            return self._cast(value)
        direct = self._direct(value, given) if held_as(self.type) else None
        return self._fitted(direct) if direct else self.from_text(as_text(value, storage))

    def _each(self, values: str, element: "Target", given: Type) -> str:
        """The array with its elements converted, if they all do."""
        converted = element.from_value("ruleroute_element", given.name.partition(":")[2])
        fail = f"exists({values}, ruleroute_element -> ruleroute_element IS NOT NULL AND ({converted}) IS NULL)"
        return only_if(f"NOT {fail}", f"transform({values}, ruleroute_element -> {converted})")

    def _direct(self, value: str, given: Type) -> str | None:
        family = self.type.family
        cast = self._cast(value)
        if family is Family.INTEGER and given.family in NUMBERS:
            return cast if given.family is Family.INTEGER else only_if(f"{value} = {cast}", cast)
        if family is Family.DECIMAL and given.family in (Family.INTEGER, Family.DECIMAL) and self.rounds:
            return cast
        if family in FLOATS and given.family in (Family.INTEGER, family):
            return cast if self.limits.has_infinity else only_if(is_finite(cast), cast)
        if family is given.family and family in (Family.BOOLEAN, *MOMENTS):
            return value
        if family not in MOMENTS or given.family not in MOMENTS:
            return None
        # Spark's usual timestamp has a zone, and stands for the session's wall clock in a column that has none.
        local = f"TRY_CAST({value} AS TIMESTAMP_NTZ)"
        if family is Family.DATE:
            return only_if(f"{local} = TRY_CAST({cast} AS TIMESTAMP_NTZ)", cast)
        return local if family is Family.TIMESTAMP else times.in_session_zone(local)
