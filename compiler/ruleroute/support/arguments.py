"""Holds the arguments of a public function to its annotations, and refuses those that are empty by accident."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from functools import wraps
from numbers import Integral, Real
from os import PathLike, fspath
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, ParamSpec, Protocol, TypeVar, Union, get_args, get_origin, overload, runtime_checkable

from ruleroute.diagnostics import refusal

StrPath = str | PathLike[str]
Paths = StrPath | Sequence[StrPath]
Texts = str | Sequence[str]
Rules = Paths | Mapping[str, Any]
# As a dict, or as on the command line.
Vars = Texts | Mapping[str, Any]
SchemaMap = Texts | Mapping[str, str]


@runtime_checkable
class Engine(Protocol):
    """SQLAlchemy's, which is slow to import."""

    @property
    def url(self) -> Any: ...

    def raw_connection(self) -> Any: ...


Database = str | Engine


class EngineUrl(str):
    """An Engine may know more than its URL says, such as a token or a search path. So connections come from it."""

    engine: Engine


# Where blank text has a meaning: a field that stands for NULL, a space or tab between fields, a column without a name.
MAY_BE_BLANK = frozenset({"nulls", "delimiter", "ignore_columns"})

_CALLED: dict[object, str] = {
    str: "a text",
    int: "a whole number",
    float: "a number",
    bool: "True or False",
    date: "a date",
    PathLike: "a path",
    Sequence: "a list of those",
    Mapping: "a dict of texts",
    Callable: "a function",
    Engine: "a SQLAlchemy Engine",
}

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


def checked(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Where None leaves the choice to the function, as of all tables, an empty list is refused: it chooses nothing."""
    signature = inspect.signature(function)

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            remedy = f"It takes {', '.join(signature.parameters)}."
            raise refusal(f"{function.__name__}: {error}", remedy=remedy) from None
        for name, value in bound.arguments.items():
            bound.arguments[name] = _accepted(name, value, signature.parameters[name].annotation)
        return function(*bound.args, **bound.kwargs)

    return call


def _kinds(annotation: Any) -> dict[Any, Any]:
    """The alternatives, by their class."""
    alternatives = get_args(annotation) if get_origin(annotation) in (UnionType, Union) else (annotation,)
    return {get_origin(kind) or kind: kind for kind in alternatives}


def _accepted(name: str, value: object, annotation: Any) -> object:
    if isinstance(annotation, TypeVar):
        return value
    kinds = _kinds(annotation)
    if Sequence in kinds and isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | PathLike):
        (item_kind,) = get_args(kinds[Sequence])
        items = tuple(_accepted(name, item, item_kind) for item in value)
        if not items and NoneType in kinds:
            raise refusal(f"`{name}` is an empty list", remedy="Name at least one, or leave the argument out.")
        return items
    if not any(_is_a(value, kind, get_args(kinds[kind])) for kind in kinds):
        # The value is not repeated, since it may hold a password.
        expected = " or ".join(
            "a dict" if Any in get_args(kinds[kind]) else _CALLED[kind] for kind in kinds if kind is not NoneType
        )
        given = "None" if value is None else type(value).__name__
        raise refusal(f"`{name}` cannot take {given}", remedy=f"Give {expected}.")
    if isinstance(value, str | PathLike):
        _require_text(name, fspath(value))
    if isinstance(value, Integral) and not isinstance(value, bool):
        return int(value)  # such as NumPy's
    return value


def _is_a(value: object, kind: Any, parts: tuple[Any, ...]) -> bool:
    if isinstance(value, bool):
        return kind is bool
    if kind is Mapping:
        if not isinstance(value, Mapping):
            return False
        return all(isinstance(key, str) and (Any in parts or isinstance(item, str)) for key, item in value.items())
    if kind is PathLike:
        return isinstance(value, PathLike) and isinstance(value.__fspath__(), str)
    if kind is Sequence:
        return False  # only bytes could still pass for one
    return isinstance(value, {int: Integral, float: Real}.get(kind, kind))


def _require_text(name: str, text: str) -> None:
    if not text.strip() and name not in MAY_BE_BLANK:
        raise refusal(f"`{name}` is given an empty value", remedy="Give it a value, or leave the argument out.")
    if "\0" in text:
        raise refusal(f"`{name}` holds a NUL character", remedy="Remove it.")


def as_path(path: StrPath | None) -> Path | None:
    return None if path is None else Path(path)


def as_text(path: StrPath | None) -> str | None:
    return None if path is None else fspath(path)


def as_texts(texts: Texts | None) -> Sequence[str]:
    return (texts,) if isinstance(texts, str) else tuple(texts or ())


def as_paths(paths: Paths | None) -> Sequence[Path]:
    if isinstance(paths, str | PathLike):
        return (Path(paths),)
    return tuple(map(Path, paths or ()))


@overload
def as_url(db: Database) -> str: ...
@overload
def as_url(db: Database | None) -> str | None: ...
def as_url(db: Database | None) -> str | None:
    if db is None or isinstance(db, str):
        return db
    url = EngineUrl(db.url.render_as_string(hide_password=False))
    url.engine = db
    return url
