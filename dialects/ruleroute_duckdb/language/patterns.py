"""Restates a POSIX regular expression, or a LIKE pattern, for RE2. What it is not sure of raises PatternError.

The two differ in classes beyond ASCII, in case, in what a dot takes, and in escapes. So every character is spelled out.
"""

import json
import re
from functools import cache
from pathlib import Path

_Span = tuple[int, int]

_LAST = 0x10FFFF
# Counts up to here are taken by both.
_MOST_REPEATS = 255
_WIDEST_RANGE = 5000
_CONTROLS = {"a": "\a", "b": "\b", "B": "\\", "e": "\x1b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_SHORTHANDS = {"d": "digit", "s": "space", "w": "word"}
_ANCHORS = {"^": r"\A", "$": r"\z", r"\A": r"\A", r"\Z": r"\z"}
_ESCAPE = r"\\(?:u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|x[0-9a-fA-F]+|.)"
_IN_CLASS = re.compile(rf"\[:\w+:]|{_ESCAPE}|.", re.S)
_TOKEN = re.compile(
    rf"(?P<group>\((?:\?:)?)|(?P<count>(?:[*+?]|\{{(?P<least>\d+)(?:,(?P<most>\d*))?}})\??)"
    rf"|\[(?P<negated>\^)?(?P<members>]?(?:\[:\w+:]|\\.|[^]\\])*)]|{_ESCAPE}|.",
    re.S,
)


class PatternError(Exception):
    pass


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


def _spelled(spans: list[_Span]) -> str:
    if not spans:
        raise PatternError
    if len(set(spans)) == 1 and spans[0][0] == spans[0][1]:
        return _character(spans[0][0])
    parts = (_character(a) if a == b else f"{_character(a)}-{_character(b)}" for a, b in sorted(set(spans)))
    return f"[{''.join(parts)}]"


def _character(code: int) -> str:
    return chr(code) if code < 0x80 and chr(code).isalnum() else f"\\x{{{code:x}}}"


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


def _atom(found: re.Match[str], *, ignore_case: bool, dot_all: bool) -> str:
    token = found[0]
    if found["members"] is not None:
        spans = _members(found["members"], ignore_case=ignore_case)
        return _spelled(_all_but(spans) if found["negated"] else spans)
    if token == ".":
        return "(?s:.)" if dot_all else "."
    if token in ("[", "\\", "{"):
        raise PatternError
    named = _named(token, ignore_case=ignore_case)
    return _spelled(named or _between(_code(token), _code(token), ignore_case=ignore_case))


def regex(pattern: str, *, ignore_case: bool, dot_all: bool = True) -> str:
    """It finds a match in just the same texts, though perhaps another one."""
    if pattern.startswith("(?i)"):
        return regex(pattern[4:], ignore_case=True, dot_all=dot_all)
    pieces = []
    depth = 0
    can_repeat = False
    for found in _TOKEN.finditer(pattern):
        token = found[0]
        if found["count"]:
            least = int(found["least"] or 0)
            if not (can_repeat and least <= int(found["most"] or least) <= _MOST_REPEATS):
                raise PatternError
            pieces.append(re.sub(r"\d+", lambda digits: str(int(digits[0])), token))
        elif found["group"]:
            depth += 1
            pieces.append("(?:")
        elif token in (")", "|", *_ANCHORS):
            depth -= token == ")"
            pieces.append(_ANCHORS.get(token, token))
        else:
            pieces.append(_atom(found, ignore_case=ignore_case, dot_all=dot_all))
        if depth < 0:
            raise PatternError
        can_repeat = not (found["count"] or found["group"] or token in ("|", *_ANCHORS))
    if depth:
        raise PatternError
    return "".join(pieces)


def run_of_one_class(pattern: str) -> str:
    """For a pattern whose match is the same on both: one character or class, perhaps with +."""
    tokens = [found[0] for found in _TOKEN.finditer(pattern)]
    if not tokens or tokens[1:] not in ([], ["+"]) or tokens[0] in ("|", *_ANCHORS):
        raise PatternError
    return regex(pattern, ignore_case=False)


def like_as_regex(pattern: str, escape: str) -> str:
    """For a match of the whole text."""
    pieces = []
    for piece in re.findall(f"{re.escape(escape)}.|." if escape else ".", pattern, re.S):
        if piece == escape:
            raise PatternError
        pieces.append({"%": ".*", "_": "."}.get(piece) or _character(ord(piece[-1])))
    return f"(?s){''.join(pieces)}"
