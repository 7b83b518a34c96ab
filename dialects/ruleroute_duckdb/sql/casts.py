"""A value as a column of any engine would store it; or NULL if it does not convert, or would lose a part."""

from dataclasses import dataclass, replace

from ruleroute.engine import registry
from ruleroute.model.schema import Column
from ruleroute.model.value_types import FLOATS, MOMENTS, NUMBERS, TEXTS, Container, Digits, Family, Limits, Type
from ruleroute.sql.emulation.digits import INTEGER_DIGITS, digits_of
from ruleroute.sql.emulation.spellings import UUID, truth_words
from ruleroute.sql.syntax import only_if
from ruleroute_duckdb.language.types import held_as, is_own, storage_of, type_named
from ruleroute_duckdb.sql import containers, numbers, times
from ruleroute_duckdb.sql.text import let, literal, literals, matches

# A double keeps so many digits for sure.
_SURE_DIGITS = 15


def as_text(value: str, storage: str) -> str:
    """As a text file would have it."""
    kind = type_named(storage)
    if kind.family is Family.BINARY:
        return f"'\\x' || lower(hex({value}))"
    if storage in ("DOUBLE", "FLOAT"):  # pandas makes floats of whole numbers that have a gap
        return f"regexp_replace(CAST({value} AS VARCHAR), '\\.0$', '')"
    if storage.endswith("]") or storage.startswith(("STRUCT", "MAP", "UNION")):
        return f"CAST(to_json({value}) AS VARCHAR)"
    return f"CAST({value} AS VARCHAR)"


@dataclass(frozen=True)
class Target:
    """A type that values are converted to."""

    type: Type
    limits: Limits = Limits()  # noqa: RUF009 - frozen
    # Whether a decimal has a scale of its own, to which it is rounded. Otherwise every digit counts.
    rounds: bool = True
    # Of a column of DuckDB's, where that is narrower than the neutral type, or has no neutral one.
    own: str | None = None

    @classmethod
    def of(cls, column: Column) -> "Target":
        declared = registry.declared_type(column)
        kind = declared if is_own(column) else registry.type_of(column)
        own = column.storage if is_own(column) and column.storage != held_as(kind) else None
        return cls(kind, column.limits or Limits(), (declared.element or declared).precision is not None, own)

    @property
    def name(self) -> str:
        return held_as(self.type) or "VARCHAR"

    @property
    def is_judged(self) -> bool:
        return self.own is not None or held_as(self.type) is not None

    @property
    def is_exact(self) -> bool:
        """Whether a value that already has its type stays as it is."""
        return self.is_judged and self.type.family is not Family.PADDED and self.limits.fraction is None

    @property
    def can_be_blank(self) -> bool:
        """In any other type, blank text stands for NULL."""
        if self.limits.labels is not None:
            return any(not label.strip() for label in self.limits.labels)
        return self.type.family in (*TEXTS, Family.BINARY)

    def takes_all(self, given: Column) -> bool:
        """Whether every value of that column converts."""
        kind = self.type
        source = type_named(storage_of(given))
        if self.own:
            return given.storage == self.own
        if held_as(kind) is None:
            return True
        if self.limits.least or self.limits.labels is not None or kind.length or not self.limits.has_infinity:
            return False
        if kind.family is Family.INTEGER and source.family is Family.INTEGER:
            return (source.bits or 0) <= (kind.bits or 0)
        return kind.family in TEXTS or (given.storage == self.name and kind.container is not Container.JSON)

    def from_plain(self, text: str) -> str:
        """Of a text that has the `plain_pattern`."""
        value = f"TRY_CAST({text} AS {self.name})"
        if self.type.family is Family.DECIMAL and not self.rounds and self.type.precision in (None, 38):
            value = only_if(numbers.has_scale(text, digits_of(self.type).scale), value)
        return self._fitted(value)

    def from_text(self, text: str) -> str:
        if self.own and held_as(self.type) is None:
            return f"TRY_CAST({text} AS {self.own})"
        return self._fitted(self._read(text))

    def _read(self, text: str) -> str:
        kind = self.type
        limits = self.limits
        if held_as(kind) is None:
            return text
        if kind.container:
            return self._container(text)
        if kind.family in TEXTS:
            return self._text(text)
        if kind.family in MOMENTS:
            return times.moment(text, kind.family, has_infinity=limits.has_infinity)
        match kind.family:
            case Family.INTEGER:
                return numbers.integer(text, self.name)
            case Family.DECIMAL:
                return numbers.decimal(text, digits_of(kind), rounds=self.rounds)
            case Family.BOOLEAN:
                return self._truth(text)
            case Family.TIME:
                return times.time_of_day(text)
            case Family.UUID:
                digits = f"CAST(regexp_replace({text}, '[-{{}}]', '', 'g') AS UUID)"
                return only_if(matches(text, rf"{UUID}|\{{{UUID}\}}"), digits)
        return numbers.floating(text, self.name, has_infinity=limits.has_infinity)

    @property
    def _element(self) -> "Target":
        assert self.type.element
        return replace(self, type=self.type.element, own=None)

    def _container(self, text: str) -> str:
        if self.type.container is Container.JSON:
            return containers.json_from_text(text)
        if self.type.container is Container.ARRAY:
            return containers.array(text, self._element.from_text)
        return containers.range_from_text(text, self._element.type, self._element.from_text)

    def _text(self, text: str) -> str:
        """Blanks beyond the length are dropped."""
        most = self.type.length
        unpadded = f"rtrim({text}, ' ')"
        value = unpadded if self.type.family is Family.PADDED else text
        if self.limits.labels is not None:
            return only_if(f"list_contains([{literals(self.limits.labels)}], {text})", text)
        if most is None:
            return value
        counted = unpadded
        if self.limits.counts_utf16:
            counted = f"regexp_replace({unpadded}, '[\\x{{10000}}-\\x{{10FFFF}}]', '..', 'g')"
        cut = f"WHEN length({counted}) <= {most} THEN left({value}, {most})"
        return f"CASE WHEN strlen({text}) <= {most} THEN {value} {cut} END"

    def _truth(self, text: str) -> str:
        word = f"lower({numbers.trimmed(text)})"
        is_true, is_false = (f"{word} IN ({literals(words)})" for words in truth_words(self.limits))
        return f"CASE WHEN {is_true} THEN true WHEN {is_false} THEN false END"

    def _fitted(self, value: str) -> str:
        limits = self.limits
        if limits.fraction is not None and limits.fraction < 6 and not self.type.container:
            value = times.rounded(value, self.type.family, limits.fraction)
        if limits.least and limits.most:
            bounds = f"BETWEEN {literal(limits.least)} AND {literal(limits.most)}"
            value = let("fitted", value, lambda fitted: only_if(f"{fitted} {bounds}", fitted))
        return f"TRY_CAST({value} AS {self.own})" if self.own else value

    def from_value(self, value: str, storage: str) -> str:
        """Of a value in that type of DuckDB's. What has no shorter way is judged by its text, as in a file."""
        given = type_named(storage)
        kind = self.type
        if self.own == storage:
            return value
        if kind.container is Container.JSON and given.family is not Family.TEXT:
            return self.from_text(f"CAST(to_json({value}) AS VARCHAR)")
        if kind.container is given.container is Container.ARRAY and held_as(kind):
            each = containers.each(value, lambda element: self._element.from_value(element, storage[:-2]))
            return self._fitted(each)
        if kind.container is Container.RANGE and storage == self.name:
            return value
        by_text = self.from_text(as_text(value, storage))
        if given.family in FLOATS and kind.family is Family.DECIMAL and held_as(kind):
            near = f"TRY_CAST({value} AS {self.name})"
            is_short = f"abs({value}) < 1e{_SURE_DIGITS - digits_of(kind).scale}"
            is_exact = f"{is_short} AND CAST({near} AS {storage}) = {value}"
            return (
                by_text if storage == "FLOAT" else f"CASE WHEN {is_exact} THEN {self._fitted(near)} ELSE {by_text} END"
            )
        direct = self._direct(value, given) if held_as(kind) else None
        return self._fitted(direct) if direct else by_text

    def _direct(self, value: str, given: Type) -> str | None:
        family = self.type.family
        cast = f"TRY_CAST({value} AS {self.name})"
        if family is Family.INTEGER and given.family in NUMBERS:
            return cast if given.family is Family.INTEGER else only_if(f"{value} = trunc({value})", cast)
        if family is Family.DECIMAL and given.family in (Family.INTEGER, Family.DECIMAL):
            digits = digits_of(given) if given.family is Family.DECIMAL else Digits(INTEGER_DIGITS[given.bits], 0)
            near = numbers.rounded(value, digits, digits_of(self.type))
            return near if self.rounds else only_if(f"round({value}, {digits_of(self.type).scale}) = {value}", near)
        if family in FLOATS and given.family is Family.INTEGER:
            return cast
        if not self.limits.has_infinity and family is given.family and family in (*FLOATS, *MOMENTS):
            return only_if(f"isfinite({value})", cast)
        if family is given.family and family not in (*TEXTS, Family.OTHER):
            return cast
        match given.family, family:
            case Family.DATE, Family.TIMESTAMP:
                return cast
            case Family.TIMESTAMP, Family.DATE:
                return only_if(f"{value} = {cast}", cast)
            case Family.TIMESTAMP, Family.ZONED:
                return times.in_session_zone(f"CAST({value} AS TIMESTAMP)")
        return None
