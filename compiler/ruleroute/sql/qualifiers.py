"""Finds the names of schemas in a user's SQL. It goes by tokens, since whole statements have no tree."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ruleroute.engine.language import Language
from ruleroute.model.expression import SqlError

_BEFORE_TABLE = frozenset(["join", "into", "update", "references"])
# These are ordinary names too, so they count only where a statement starts with the second set.
_BEFORE_OBJECTS = frozenset("table view truncate analyze lock call exec execute insert delete merge".split())
_STARTS = _BEFORE_OBJECTS - {"view"} | {"create", "alter", "drop", "refresh", "reindex", "grant", "comment"}
_BEFORE_FROM = frozenset(["select", "delete", "update"])
_AFTER_FROM = frozenset(
    "where group order having limit window union except intersect select set values returning add rename ;".split()
)
# What may stand where a table is expected, and what may still be followed by it.
_NO_TABLES = frozenset("select with values set of and or is in between like".split())
_PASSED_OVER = frozenset("only lateral table into from if not exists concurrently".split())
_BEFORE_CALLED = frozenset(["into", "insert", "call"])


class Qualifier(NamedTuple):
    """A schema's name. For a table without one it is None, and takes no room."""

    start: int
    end: int
    schema: str | None


@dataclass
class _Level:
    """What is between one pair of brackets."""

    is_query: bool = False
    # Whether a comma is followed by a table.
    lists_tables: bool = False


def qualifiers(sql: str, language: Language, own_table: str = "") -> list[Qualifier]:
    """Raises SqlError. In `core.id`, core is no schema if the text, or `own_table`, makes it a table or an alias."""
    spans = language.tokens(sql)
    words = [sql[start:end].lower() for start, end in spans] + [""] * 3
    names = [_name(sql[start:end], language) for start, end in spans] + [None] * 3
    tables = set(_table_positions(words))
    dotted = {at: _last_part(words, at) for at, name in enumerate(names) if name and words[at - 1] != "."}
    ends = {dotted[at] for at in tables if at in dotted}
    aliases = (at for at in dotted if words[at - 1] in ("as", ")") or at - 1 in ends)
    relations = {own_table, *(names[at] for at in (*ends, *aliases) if words[at + 1] != ".")}
    found = []
    for first, last in dotted.items():
        is_called = words[last + 1] == "("
        if first == last:
            is_table = first in tables and (not is_called or words[first - 1] in _BEFORE_CALLED)
            if is_table and not _is_defined(words, names, first, language):
                found.append(Qualifier(spans[first][0], spans[first][0], None))
        elif first in tables or is_called or words[first - 1] in ("::", ":", "as", "collate"):
            found.append(Qualifier(*spans[last - 2], names[last - 2]))  # a database may stand before it
        elif last - first > 2:
            found.append(Qualifier(*spans[last - 4], names[last - 4]))  # of a column's table
        elif names[first] not in relations:
            found.append(Qualifier(*spans[first], names[first]))
    return found


def _name(token: str, language: Language) -> str | None:
    try:
        return language.parse_name(token)[0]
    except SqlError:
        return None


def _last_part(words: list[str], at: int) -> int:
    while words[at + 1] == "." and words[at + 2]:
        at += 2
    return at


def _closing(words: list[str], start: int) -> int:
    """The bracket that closes the level of that token, or else the statement's end."""
    depth = 0
    for at in range(start, len(words)):
        depth += (words[at] == "(") - (words[at] == ")")
        if depth < 0 or words[at] in (";", ""):
            return at
    return len(words) - 1


def _is_defined(words: list[str], names: list[str | None], use: int, language: Language) -> bool:
    """Whether a WITH has defined the name by then. In its own body that takes recursion."""
    for at in (at for at in range(use) if names[at] == names[use] and words[at - 1] in ("with", "recursive", ",")):
        after = _closing(words, at + 2) + 1 if words[at + 1] == "(" else at + 1
        if words[after] != "as" or "(" not in words[after + 1 : after + 4] or use > _closing(words, at):
            continue
        is_inside = use < _closing(words, words.index("(", after) + 1)
        if not is_inside or language.recurses_unasked or "recursive" in words[:at]:
            return True
    return False


def _table_positions(words: list[str]) -> Iterator[int]:
    levels = [_Level()]
    is_expected = False
    opening = words[0]
    for at, word in enumerate(words):
        level = levels[-1]
        opening = word if words[at - 1] == ";" else opening
        if is_expected and word in _PASSED_OVER:
            level.is_query |= word == "from"
            continue
        if is_expected and word not in _NO_TABLES:
            yield at
        if word == "(":
            levels.append(_Level(lists_tables=is_expected))
            continue
        if word == ")" and len(levels) > 1:
            levels.pop()
        is_first = words[at - 1] in ("", ";", "(") and words[at - 2] != "trim"
        starts_from = word == "from" and (level.is_query or is_first) and words[at - 1] != "distinct"
        is_keyword = word == "table" or (opening in _STARTS and not level.is_query and len(levels) == 1)
        starts_list = starts_from or (word in _BEFORE_OBJECTS and is_keyword and not is_expected)
        level.is_query = word != ";" and (level.is_query or word in _BEFORE_FROM)
        level.lists_tables = starts_list or (level.lists_tables and word not in _AFTER_FROM)
        is_listed = (word == "," and level.lists_tables) or (word == "using" and words[at + 1] != "(")
        is_expected = starts_list or is_listed or word in _BEFORE_TABLE
