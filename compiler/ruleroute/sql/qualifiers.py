"""Finds the names of schemas in a user's SQL. It goes by tokens, since whole statements have no tree."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ruleroute.engine.language import Language
from ruleroute.model.expression import SqlError

_BEFORE_TABLE = frozenset("join into update table truncate view analyze references".split())
_BEFORE_FROM = frozenset(["select", "delete", "update"])
_AFTER_FROM = frozenset("where group order having limit window union except intersect select set returning ;".split())
# What may stand where a table is expected, and what may still be followed by it.
_NO_TABLES = frozenset("select with values set of".split())
_PASSED_OVER = frozenset("only lateral table if not exists concurrently".split())


class Qualifier(NamedTuple):
    """A schema's name. For a table without one it is None, and takes no room."""

    start: int
    end: int
    schema: str | None


@dataclass
class _Level:
    """What is between one pair of brackets."""

    is_query: bool = False
    in_from: bool = False


def qualifiers(sql: str, language: Language, own_table: str = "") -> list[Qualifier]:
    """Raises SqlError. In `core.id`, core is no schema if the text, or `own_table`, makes it a table or an alias."""
    spans = language.tokens(sql)
    words = [sql[start:end].lower() for start, end in spans] + [""] * 4
    names = [_name(sql[start:end], language) for start, end in spans] + [None] * 4
    tables = set(_table_positions(words))
    relations = {name for at, name in enumerate(names) if words[at + 1 : at + 2] != ["."]} | {own_table}
    defined = {name for at, name in enumerate(names[:-4]) if _is_defined(words, at)}
    found = []
    for at, (start, end) in enumerate(spans):
        if (name := names[at]) is None or words[at - 1] == ".":
            continue
        if words[at + 1] == ".":
            is_certain = at in tables or words[at + 3] in (".", "(") or words[at - 1] in ("::", ":", "as", "collate")
            if is_certain or name not in relations:
                found.append(Qualifier(start, end, name))
        elif at in tables and name not in defined and (words[at + 1] != "(" or words[at - 1] == "into"):
            found.append(Qualifier(start, start, None))
    return found


def _name(token: str, language: Language) -> str | None:
    try:
        return language.parse_name(token)[0]
    except SqlError:
        return None


def _is_defined(words: list[str], at: int) -> bool:
    """As a WITH defines a name."""
    after = at + 1
    if words[after] == "(" and ")" in words[after:]:
        after = words.index(")", after) + 1
    return words[after] == "as" and words[after + 1] in ("(", "materialized", "not")


def _table_positions(words: list[str]) -> Iterator[int]:
    levels = [_Level()]
    is_expected = False
    for at, word in enumerate(words):
        level = levels[-1]
        if is_expected and word in _PASSED_OVER:
            continue
        if is_expected and word not in _NO_TABLES:
            yield at
        if word == "(":
            levels.append(_Level(in_from=is_expected))
            continue
        if word == ")" and len(levels) > 1:
            levels.pop()
        starts_from = word == "from" and level.is_query and words[at - 1] != "distinct"
        level.is_query |= word in _BEFORE_FROM
        level.in_from = starts_from or (level.in_from and word not in _AFTER_FROM)
        is_listed = (word == "," and level.in_from) or (word == "using" and words[at + 1] != "(")
        is_expected = starts_from or is_listed or word in _BEFORE_TABLE
