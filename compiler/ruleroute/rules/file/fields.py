"""Reads the values of one YAML mapping as names, SQL, choices and numbers."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import NamedTuple, TypeVar

from ruleroute.diagnostics import Diagnostics, InputError, Place, closest, refusal
from ruleroute.engine import registry
from ruleroute.engine.language import Language
from ruleroute.model.batch import PLACEHOLDER, seconds_in
from ruleroute.model.expression import Expression, SqlError
from ruleroute.model.names import TableName
from ruleroute.model.rules import Threshold
from ruleroute.rules.file import comments
from ruleroute.rules.file.document import REPORTED, Entries, Items, Scalar, Value

MAX_SQL_LENGTH = 100_000

T = TypeVar("T")


@dataclass
class Fields:
    """One mapping. A faulty value is reported, sets `failed`, and reads as if it were absent."""

    mapping: Entries
    found: Diagnostics
    failed: bool = False
    places: dict[str, Place] = field(default_factory=dict)

    def __contains__(self, key: str) -> bool:
        return key in self.mapping.entries

    def key_place(self, key: str) -> Place:
        return self.mapping.entries[key].key.place

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.found.add(*error.diagnostics)
            self.failed = True

    def error(self, message: str, place: Place, remedy: str) -> None:
        self.found.error(message, place, remedy)
        self.failed = True

    def get(self, key: str, read: Callable[[Value], T]) -> T | None:
        if key in self:
            name, value = self.mapping.entries[key]
            self.places[key] = value.place
            with self.reporting():
                if isinstance(value, Scalar) and value.is_null:
                    raise refusal(f"`{key}` has no value", name.place, "Give it one, or remove the key.")
                return read(value)
        return None

    def each(self, key: str, read: Callable[[Value], T]) -> list[T]:
        """A list's items, or the one value that stands for a list."""
        results = []
        for item in self.get(key, one_or_more) or ():
            with self.reporting():
                results.append(read(item))
        return results

    def allow(self, keys: Collection[str], meant: Mapping[str, str] | None = None) -> None:
        """`meant` has the key for words whose spelling would suggest another."""
        for key, (name, value) in self.mapping.entries.items():
            if key in keys:
                continue
            if self.mapping.flow and isinstance(value, Scalar) and not value.text:
                remedy = "Between braces a comma ends a value. Put the value before it in quotes."
            else:
                remedy = _suggest((meant or {}).get(key, key), keys)
            self.error(f"unknown key {key!r}", name.place, remedy)


def mapping(value: Value, example: str) -> Entries:
    if not isinstance(value, Entries):
        _stop_if_reported(value)
        raise refusal("expected keys with values here", value.place, f"For example: {example}")
    return value


def items(value: Value) -> list[Value]:
    if not isinstance(value, Items):
        _stop_if_reported(value)
        raise refusal("expected a list here", value.place, "Start each item with `- `, or write [a, b].")
    return value.items


def one_or_more(value: Value) -> list[Value]:
    if isinstance(value, Items) and not value.items:
        raise refusal("the list is empty", value.place, "Give it at least one item.")
    return value.items if isinstance(value, Items) else [value]


def scalar(value: Value) -> Scalar:
    _stop_if_reported(value)
    if not isinstance(value, Scalar):
        what = "a list" if isinstance(value, Items) else "keys with values"
        remedy = "Write one value. If the brackets or the colon belong to it, put it in quotes."
        raise refusal(f"expected one value here, not {what}", value.place, remedy)
    return value


def text(value: Value) -> str:
    written = scalar(value)
    if written.is_null or not written.text.strip():
        raise refusal("the value is empty", value.place, "Write a value. To mean the word null, quote it.")
    return written.text.strip()


def label(value: Value) -> str:
    """A name that is shown in reports and in comments."""
    name = text(value)
    if re.search("[\x00-\x1f\x7f-\x9f\u2028\u2029]", name):
        raise refusal("a name cannot hold line breaks or control characters", value.place, "Keep it on one line.")
    return name


def choice(what: str, options: Mapping[str, T]) -> Callable[[Value], T]:
    def read(value: Value) -> T:
        written = text(value)
        for option, result in options.items():
            if option.lower() == " ".join(written.lower().replace("_", " ").split()):
                return result
        raise refusal(f"unknown {what} {written!r}", value.place, _suggest(written, options))

    return read


flag = choice("truth value", {"true": True, "false": False})


def positive_integer(value: Value) -> int:
    if not re.fullmatch(r"0*[1-9][0-9]{0,17}", text(value)):
        raise refusal(f"{text(value)!r} is not a whole number above 0", value.place, "For example: 3")
    return int(text(value))


def threshold(value: Value) -> Threshold:
    written = re.fullmatch(r"([0-9]{1,18})|([0-9]{0,3}\.?[0-9]{1,9}) ?%", text(value))
    if not written or (written[2] and Decimal(written[2]) > 100):
        remedy = "Write a number of rows such as 25, or a share such as 0.5%."
        raise refusal(f"{text(value)!r} is neither a count nor a percentage", value.place, remedy)
    return Threshold(Decimal(written[1] or written[2]), percent=bool(written[2]))


def rate(value: Value) -> Threshold:
    if not text(value).endswith("%"):
        raise refusal("a rate is written as a percentage", value.place, "For example: 5%")
    return threshold(value)


def duration(value: Value) -> int:
    """In seconds."""
    if (seconds := seconds_in(text(value))) is None:
        raise refusal(f"{text(value)!r} is not a length of time", value.place, "Write it like 90m, 12h, 30d or 8w.")
    return seconds


def filled(value: Value, placeholders: Mapping[str, str]) -> str:
    """SQL with each {{name}} replaced. An array's constant, such as '{{1}}', is no placeholder."""

    def fill(found: re.Match[str]) -> str:
        if found[1] and found[1] not in placeholders:
            remedy = f"Write {' or '.join('{{' + name + '}}' for name in placeholders)}."
            raise refusal(f"{found[0]} stands for nothing", value.place.inside(written, found.start()), remedy)
        return placeholders[found[1]] if found[1] else found[0]

    if len(written := text(value)) > MAX_SQL_LENGTH:
        raise refusal(f"the SQL is longer than the limit of {MAX_SQL_LENGTH:,} characters", value.place)
    return PLACEHOLDER.sub(fill, written)


def stamped(value: Value, stamps: Mapping[str, str]) -> Value:
    """With those placeholders filled in, also where each engine has its own text."""
    if isinstance(value, Scalar):
        for part in PLACEHOLDER.finditer(value.text):
            if part[0].startswith("'") and (inner := re.search(r"\{\{\s*(file|line|run)\s*}}", part[0])):
                remedy = "It is a value already. Take it out of SQL's quotes, and join it to other text if need be."
                raise refusal(f"in SQL's quotes, {inner[0]} would be stored as it stands", value.place, remedy)
        return replace(value, text=filled(value, stamps)) if "{{" in value.text else value
    if not isinstance(value, Entries):
        return value
    entries = {name: entry._replace(value=stamped(entry.value, stamps)) for name, entry in value.entries.items()}
    return replace(value, entries=entries)


class ColumnAt(NamedTuple):
    name: str
    place: Place


@dataclass(frozen=True)
class Sql:
    """Reads the values that are SQL in the file's dialect."""

    language: Language
    default_schema: str
    engine: str
    # Whose language it is.
    dialect: str
    ignores_case: bool = False

    def expression(self, value: Value) -> Expression:
        def one(written: Value, own: Sql) -> Expression:
            uncut = comments.uncut(scalar(written), own.language)
            parsed = replace(own.parse(text(written), written.place), uncut=uncut)
            return parsed if own is self else replace(parsed, dialect=own.dialect)

        return self.for_engine(value, one)

    def for_engine(self, value: Value, read: Callable[[Value, "Sql"], T]) -> T:
        """Where each engine has its own text all are read, so that a mistake shows before the other one is used."""
        if not (isinstance(value, Entries) and value.entries.keys() & registry.installed().keys()):
            return read(value, self)
        texts = {
            name: read(written, replace(self, language=registry.named(name, key.place).language, dialect=name))
            for name, (key, written) in value.entries.items()
        }
        return texts.get(self.engine, next(iter(texts.values())))

    def parse(self, sql: str, place: Place) -> Expression:
        if len(sql) > MAX_SQL_LENGTH:
            remedy = "Put long lists of values in a table, and refer to it with foreign_key."
            raise refusal(f"the SQL is longer than the limit of {MAX_SQL_LENGTH:,} characters", place, remedy)
        try:
            parsed = self.language.parse(sql)
        except SqlError as error:
            raise refusal(error.message, place.inside(sql, error.offset), error.remedy) from None
        return Expression(parsed.sql, parsed.tree, place)

    def name(self, written: str, place: Place, parts: int, example: str) -> tuple[str, ...]:
        try:
            name = self.language.parse_name(written.strip())
        except SqlError:
            name = ()
        if not 0 < len(name) <= parts:
            if "{{" in written:
                remedy = "A variable is a value, and never a name. To rename a schema, use --schema-map."
            elif "," in written:
                remedy = f"For several, write a list: [{written.strip('()')}]"
            else:
                quoted = self.language.quote(written.strip()).replace("'", "''")
                remedy = f"Write a name such as {example}. If this is its spelling, write '{quoted}'."
            raise refusal(f"{written.strip()!r} is not a name like {example}", place, remedy)
        return name

    def column(self, value: Value) -> ColumnAt:
        # Under a key that asks for a column, `null` can only be a mistake or a name.
        return ColumnAt(self.identifier(text(value), value.place, "customer_id"), value.place)

    def identifier(self, written: str, place: Place, example: str) -> str:
        """A name of one part."""
        (name,) = self.name(written, place, 1, example)
        return name

    def folded(self, written: str) -> str:
        """What is no name in SQL is taken as it is."""
        try:
            (name,) = self.language.parse_name(written)
        except (SqlError, ValueError):
            return written
        return name

    def table(self, written: str, place: Place) -> TableName:
        name = self.name(written, place, 2, "core.customer")
        return TableName(name[0] if len(name) == 2 else self.default_schema, name[-1])


def _suggest(word: str, options: Collection[str]) -> str:
    guess = closest(word, options)
    return f"Did you mean `{guess}`?" if guess else f"Write one of: {', '.join(options)}."


def _stop_if_reported(value: Value) -> None:
    if isinstance(value, Scalar) and value.rest == REPORTED:
        raise InputError
