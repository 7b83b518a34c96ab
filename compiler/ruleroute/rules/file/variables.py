"""Reads `vars`, and gives each variable its value for this command."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from enum import StrEnum
from numbers import Number
from os import PathLike, fspath
from typing import NamedTuple

from ruleroute.diagnostics import Diagnostics, InputError, Place, refusal
from ruleroute.engine.language import Language
from ruleroute.files import TextFile
from ruleroute.rules.file import fields as read
from ruleroute.rules.file.document import Items, Scalar, Value, read_document
from ruleroute.rules.file.fields import Fields
from ruleroute.rules.file.overrides import Typed

# The placeholders that ruleroute fills in itself.
RESERVED = ("source", "target", "batch", "file", "line", "run", "schema", "table")
USE = re.compile(r"\{\{\s*([^\W\d]\w*)\s*}}")

_NUMBER = r"-?(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)"


class Kind(StrEnum):
    NUMBER = "a number"
    TRUTH = "true or false"
    TEXT = "a text"


class Constant(NamedTuple):
    text: str
    kind: Kind

    def sql(self, language: Language) -> str:
        if self.kind is Kind.TEXT:
            return language.literal(self.text)
        if self.kind is Kind.TRUTH:
            return language.truths[self.text.lower() == "true"]
        return f"({self.text})" if self.text.startswith("-") else self.text  # after a minus it would start a comment


@dataclass(frozen=True)
class Variable:
    place: Place
    # None until the command gives it a value.
    constants: tuple[Constant, ...]
    is_list: bool

    @property
    def text(self) -> str:
        return ", ".join(constant.text for constant in self.constants)


def read_variables(files: Iterable[Fields], given: Mapping[str, object], found: Diagnostics) -> dict[str, Variable]:
    """The files of a run share them."""
    variables: dict[str, Variable] = {}
    for file in files:
        listed = file.get("vars", lambda value: read.mapping(value, "vars: {min_age: 18}"))
        for name, (key, value) in listed.entries.items() if listed else ():
            with file.reporting():
                _require_name(name, key.place)
                variable = _variable(value, key.place)
                if (first := variables.setdefault(name, variable)).constants != variable.constants:
                    raise refusal(f"{name} has another value at {first.place}", key.place, "Keep one of them.")
    for name in variables.keys() & given.keys():
        try:
            variables[name] = _overridden(name, variables[name], given[name])
        except InputError as error:
            found.add(*error.diagnostics)
    return variables


def _require_name(name: str, place: Place) -> None:
    if name in RESERVED:
        remedy = "To rename a schema, use --schema-map." if name == "schema" else "Give the variable another name."
        raise refusal(f"ruleroute fills in {{{{{name}}}}} itself", place, remedy)
    if not USE.fullmatch(f"{{{{{name}}}}}"):
        raise refusal(f"{name!r} is no name for a variable", place, "Use letters, digits and _, as in min_age.")


def _variable(value: Value, place: Place) -> Variable:
    if isinstance(value, Scalar) and value.is_null:
        return Variable(place, (), is_list=False)
    constants = []
    for item in map(read.scalar, read.one_or_more(value)):
        if item.is_null:
            raise refusal("a variable cannot hold NULL", item.place, "To mean the word null, quote it.")
        if USE.search(item.text):
            raise refusal("a variable cannot be made of others", item.place, "Write the value itself.")
        constants.append(_guessed(item.text) if item.plain else Constant(item.text, Kind.TEXT))
    return Variable(place, tuple(constants), isinstance(value, Items))


def _guessed(text: str) -> Constant:
    """As everywhere in a rule file, 010 is a code."""
    if _is(Kind.NUMBER, text) and not re.match(r"0\d", text):
        return Constant(text, Kind.NUMBER)
    return Constant(text, Kind.TRUTH if _is(Kind.TRUTH, text) else Kind.TEXT)


def _is(kind: Kind, text: str) -> bool:
    patterns = {Kind.NUMBER: _NUMBER, Kind.TRUTH: "(?i)true|false", Kind.TEXT: "[^\0\ud800-\udfff]*"}
    return bool(re.fullmatch(patterns[kind], text))


def _overridden(name: str, declared: Variable, given: object) -> Variable:
    """The value in the file says of which kind every other must be."""
    is_list = declared.is_list
    if isinstance(given, Typed) and (is_list or (given.startswith("[") and not declared.constants)):
        constants = _listed(name, given)
        is_list = True
    elif isinstance(given, list | tuple | set | frozenset):
        if not given:
            raise refusal(f"the variable {name} is given an empty list", remedy="Give it at least one value.")
        if declared.constants and not is_list:
            raise refusal(f"the variable {name} takes no list", remedy=f"Give it one value, as at {declared.place}.")
        items = sorted(given, key=str) if isinstance(given, set | frozenset) else given
        constants = tuple(_constant(name, item) for item in items)
        is_list = True
    else:
        constants = (_constant(name, given),)
    if len(kinds := {constant.kind for constant in declared.constants}) == 1:
        constants = tuple(Constant(constant.text, *kinds) for constant in constants)
    for text, kind in constants:
        if not _is(kind, text):
            remedy = f"It takes {kind}, as at {declared.place}. If it is to take any text, put that value in quotes."
            raise refusal(f"--var {name} cannot be {text!r}", remedy=remedy)
    return replace(declared, constants=constants, is_list=is_list)


def _listed(name: str, text: str) -> tuple[Constant, ...]:
    problems = Diagnostics()
    try:
        value = read_document(TextFile("", str(text) if text.startswith("[") else f"[{text}]"), problems)
        problems.raise_errors()
        assert value
        return _variable(value, value.place).constants
    except (InputError, UnicodeError):
        remedy = f"Write --var {name}=a,b and put a value in quotes if it has a comma, a colon or brackets."
        raise refusal(f"--var {name} is not a list of values", remedy=remedy) from None


def _constant(name: str, value: object) -> Constant:
    if isinstance(value, Typed):
        return _guessed(value)
    if isinstance(value, bool):
        return Constant(str(value).lower(), Kind.TRUTH)
    if isinstance(value, Number) and re.fullmatch(r"[-\d.]+([eE][-+]?\d{1,3})?", str(value)):
        return Constant(f"{Decimal(str(value)):f}", Kind.NUMBER)
    if isinstance(value, str | date | PathLike):
        return Constant(fspath(value) if isinstance(value, PathLike) else str(value), Kind.TEXT)
    remedy = "Give a text, a finite number, True or False, a date, or a list of those."
    raise refusal(f"the variable {name} cannot take this {type(value).__name__}", remedy=remedy)
