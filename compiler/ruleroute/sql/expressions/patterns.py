"""Reads a POSIX regular expression, or a LIKE pattern, into a tree. What it is not sure of raises PatternError.

Engines differ in classes beyond ASCII, in case, in what a dot takes, and in escapes. So every character is spelled out.
"""

import json
import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from pathlib import Path

from ruleroute.model.typed import Constant, Match, Operation

_Span = tuple[int, int]

_LAST = 0x10FFFF
# Counts up to here are taken by all engines.
_MOST_REPEATS = 255
_WIDEST_RANGE = 5000
_CONTROLS = {"a": "\a", "b": "\b", "B": "\\", "e": "\x1b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_SHORTHANDS = {"d": "digit", "s": "space", "w": "word"}
_ESCAPE = r"\\(?:u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|x[0-9a-fA-F]+|.)"
_IN_CLASS = re.compile(rf"\[:\w+:]|{_ESCAPE}|.", re.S)
_TOKEN = re.compile(
    rf"(?P<group>\((?:\?:)?)|(?P<count>(?:[*+?]|\{{(?P<least>\d+)(?:,(?P<most>\d*))?}})\??)"
    rf"|\[(?P<negated>\^)?(?P<members>]?(?:\[:\w+:]|\\.|[^]\\])*)]|{_ESCAPE}|.",
    re.S,
)


class PatternError(Exception):
    pass


class Anchor(Enum):
    START = auto()
    END = auto()


@dataclass(frozen=True, slots=True)
class Character:
    """Any one whose number is in a span. The spans are in order."""

    spans: tuple[_Span, ...]


@dataclass(frozen=True, slots=True)
class Repeat:
    item: "Piece"
    least: int
    most: int | None


@dataclass(frozen=True, slots=True)
class Choice:
    options: tuple[tuple["Piece", ...], ...]


Piece = Anchor | Character | Repeat | Choice

ANY = Character(((0, _LAST),))
PRINTABLE = (ord(" "), ord("~"))
_ANCHORS = {"^": Anchor.START, "$": Anchor.END, r"\A": Anchor.START, r"\Z": Anchor.END}
_COUNTS = {"*": (0, None), "+": (1, None), "?": (0, 1)}


@cache
def _class(name: str) -> list[_Span]:
    """As in the locale C.UTF-8; tests/scripts/generate_classes.py writes them."""
    if name == "word":
        return [*_class("alnum"), (ord("_"), ord("_"))]
    if name == "alnum":
        return _class("alpha") + _class("digit")
    if name == "ascii":
        return [(0, 0x7F)]
    listed = json.loads(Path(__file__).with_name("classes.json").read_text()).get(name)
    if listed is None:
        raise PatternError
    return [(int(first, 16), int(last, 16)) for first, last in re.findall(r"(\w+)-(\w+)", listed)]


def _all_but(spans: list[_Span]) -> list[_Span]:
    others = []
    start = 0
    for first, last in sorted(spans):
        if start < first:
            others.append((start, first - 1))
        start = max(start, last + 1)
    return [*others, (start, _LAST)] if start <= _LAST else others


def _one_of(spans: list[_Span]) -> Character:
    if not spans:
        raise PatternError
    return Character(tuple(sorted(set(spans))))


def _code(token: str) -> int:
    if len(token) == 1:
        return ord(token)
    if token[0] == "\\" and len(token) > 2 and int(token[2:], 16) <= _LAST:
        return int(token[2:], 16)
    if len(token) > 2 or (token[1].isalnum() and token[1] not in _CONTROLS):
        raise PatternError
    return ord(_CONTROLS.get(token[1], token[1]))


def _between(first: int, last: int, *, ignore_case: bool) -> list[_Span]:
    if first > last or (ignore_case and last - first > _WIDEST_RANGE):
        raise PatternError
    spans = [(first, last)]
    if not ignore_case:
        return spans
    for char in map(chr, range(first, last + 1)):
        cases = [char.lower(), char.upper()]
        if char != "ß" and (any(len(case) > 1 for case in cases) or char not in cases):
            raise PatternError  # Python's mapping is not the C library's for these
        spans += [(ord(case), ord(case)) for case in cases if len(case) == 1]
    return spans


def _named(token: str, *, ignore_case: bool) -> list[_Span] | None:
    if token.startswith("[:"):
        name = token[2:-2]
        return _class("alpha" if ignore_case and name in ("upper", "lower") else name)
    if len(token) == 2 and token[1].lower() in _SHORTHANDS:
        spans = _class(_SHORTHANDS[token[1].lower()])
        return spans if token[1].islower() else _all_but(spans)
    return None


def _members(written: str, *, ignore_case: bool) -> list[_Span]:
    if not written or re.search(r"\[[.=<>]|\[:(?!\w+:])", written):
        raise PatternError
    tokens = _IN_CLASS.findall(written)
    spans: list[_Span] = []
    at = 0
    while at < len(tokens):
        token = tokens[at]
        is_range = at + 2 < len(tokens) and tokens[at + 1] == "-"
        if token == "-" and 0 < at < len(tokens) - 1:
            raise PatternError
        if not is_range and (named := _named(token, ignore_case=ignore_case)):
            spans += named
        else:
            spans += _between(_code(token), _code(tokens[at + 2] if is_range else token), ignore_case=ignore_case)
        at += 3 if is_range else 1
    return spans


def _atom(found: re.Match[str], *, ignore_case: bool, dot_all: bool) -> Character:
    token = found[0]
    if found["members"] is not None:
        spans = _members(found["members"], ignore_case=ignore_case)
        return _one_of(_all_but(spans) if found["negated"] else spans)
    if token == ".":
        return ANY if dot_all else _one_of(_all_but([(ord("\n"), ord("\n"))]))
    if token in ("[", "\\", "{"):
        raise PatternError
    named = _named(token, ignore_case=ignore_case)
    return _one_of(named or _between(_code(token), _code(token), ignore_case=ignore_case))


def _repeated(pieces: list[Piece], found: re.Match[str]) -> Repeat:
    if not pieces or isinstance(pieces[-1], Anchor | Repeat):
        raise PatternError
    if found["least"] is None:
        return Repeat(pieces[-1], *_COUNTS[found[0][0]])
    least = int(found["least"])
    most = None if found["most"] == "" else int(found["most"] or least)
    if not least <= (least if most is None else most) <= _MOST_REPEATS:
        raise PatternError
    return Repeat(pieces[-1], least, most)


def read_regex(pattern: str, *, ignore_case: bool, dot_all: bool = True) -> Choice:
    """It has a match in just the same texts, though perhaps another one."""
    if pattern.startswith("(?i)"):
        return read_regex(pattern[4:], ignore_case=True, dot_all=dot_all)
    # The options of each group that is open, outermost first.
    groups: list[list[list[Piece]]] = [[[]]]
    for found in _TOKEN.finditer(pattern):
        token = found[0]
        pieces = groups[-1][-1]
        if found["count"]:
            pieces[-1:] = [_repeated(pieces, found)]
        elif found["group"]:
            groups.append([[]])
        elif token == ")" and len(groups) > 1:
            closed = Choice(tuple(map(tuple, groups.pop())))
            groups[-1][-1].append(closed)
        elif token == ")":
            raise PatternError
        elif token == "|":
            groups[-1].append([])
        else:
            pieces.append(_ANCHORS.get(token) or _atom(found, ignore_case=ignore_case, dot_all=dot_all))
    if len(groups) > 1:
        raise PatternError
    return Choice(tuple(map(tuple, groups[0])))


def read_like(pattern: str, escape: str, *, ignore_case: bool = False) -> Choice:
    pieces: list[Piece] = []
    wildcards: dict[str, Piece] = {"%": Repeat(ANY, 0, None), "_": ANY}
    for piece in re.findall(f"{re.escape(escape)}.|." if escape else ".", pattern, re.S):
        if piece == escape:
            raise PatternError
        code = ord(piece[-1])
        pieces.append(wildcards.get(piece) or _one_of(_between(code, code, ignore_case=ignore_case)))
    return Choice(((Anchor.START, *pieces, Anchor.END),))


def plainest(character: Character) -> Character:
    """Those of printable ASCII, which mean the same in every locale; or all, if it has none of those."""
    spans = [(max(first, PRINTABLE[0]), min(last, PRINTABLE[1])) for first, last in character.spans]
    return Character(tuple(span for span in spans if span[0] <= span[1]) or character.spans)


def read_match(match: Match) -> Choice:
    pattern = match.args[1]
    assert isinstance(pattern, Constant)
    if match.operation is Operation.REGEX:
        return read_regex(pattern.text, ignore_case=match.ignore_case, dot_all=match.dot_all)
    if match.operation is Operation.LIKE:
        return read_like(pattern.text, match.escape, ignore_case=match.ignore_case)
    return Choice(((Anchor.START, *(Character(((ord(char), ord(char)),)) for char in pattern.text)),))
