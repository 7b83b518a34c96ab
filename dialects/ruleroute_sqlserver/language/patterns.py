"""T-SQL's LIKE patterns as regular expressions, and the other way round. None where there is no such form."""

import re
from typing import NamedTuple

# The most patterns that one regular expression may be spelled out as.
MAX_ALTERNATIVES = 16

_ATOM = re.compile(
    r"(?P<atom>\[\^?(?:\\[d.\-]|[^]\\\[])+]|\\d|\\[^\w\s]|[^\\^$|()\[\]{}*+?])"
    r"(?:(?P<mark>[*+?])|\{(?P<least>\d{1,2})(?P<comma>,(?P<most>\d{0,2}))?})?"
)
# What RE2 and POSIX engines read alike. Their classes such as \w differ beyond ASCII.
_SHARED_SYNTAX = re.compile(
    r"(?:\[\^?(?:\\[dtn.\-]|[^]\\\[])+]|\\[dtn]|\\[^\w\s]|\(\?:|\((?!\?)|\{\d+,?\d*}|[^\\\[({])*"
)
_LIKE_PIECE = r"\[\^?[^]]+]|."
_DASHES = ("-", r"\-")


class Like(NamedTuple):
    pattern: str
    must_match: bool = True


class _Repetition(NamedTuple):
    least: int
    # The same as `least` where it is endless.
    most: int
    endless: bool


def escaped(text: str) -> str:
    """For T-SQL's LIKE, which has no escape character, but classes that serve."""
    return re.sub(r"[%_\[]", r"[\g<0>]", text)


def like_for_t_sql(pattern: str, escape: str) -> str | None:
    pieces = re.findall(f"{re.escape(escape)}.|." if escape else ".", pattern, re.S)
    if escape in pieces:
        return None  # it ends in the escape character
    return "".join(piece if piece in ("%", "_") else escaped(piece[-1]) for piece in pieces)


def regex_as_likes(regex: str) -> list[list[Like]] | None:
    """Alternatives, of which a text must pass all the tests of one."""
    listed = re.fullmatch(r"\^\((?:\?:)?([^()]*)\)\$", regex)
    if not listed:
        return _sequence_as_likes(regex)
    alternatives = []
    for branch in listed[1].split("|"):
        likes = _sequence_as_likes(f"^{branch}$")
        if likes is None:
            return None
        alternatives += likes
    return alternatives


def _sequence_as_likes(regex: str) -> list[list[Like]] | None:
    body = regex.removeprefix("^")
    ends_there = bool(re.search(r"(?<!\\)(\\\\)*\$$", body))
    if ends_there:
        body = body[:-1]
    atoms = list(_ATOM.finditer(body))
    if "".join(atom[0] for atom in atoms) != body:
        return None
    patterns = ["" if regex.startswith("^") else "%"]
    excluded = []
    for atom in atoms:
        one = _one_character(atom["atom"])
        if one is None:
            return None
        repetition = _repetition(atom)
        # At an open start, whatever else stands in front is let through anyway.
        endless = repetition.endless and patterns != ["%"]
        if endless and one != "_" and (ends_there or atom is not atoms[-1]):
            # A last run of one class: nothing outside that class may follow what stands before it.
            if atom is not atoms[-1] or len(patterns) > 1 or "%" in patterns[0] or one.startswith(("[-", "-")):
                return None
            excluded.append(Like(f"{patterns[0]}%{_complement(one)}%", must_match=False))
        tail = "%" if endless else ""
        runs = [one * count + tail for count in range(repetition.least, repetition.most + 1)]
        patterns = [pattern + run for pattern in patterns for run in runs]
        if not 0 < len(patterns) <= MAX_ALTERNATIVES:
            return None
    if not ends_there:
        patterns = [pattern.removesuffix("%") + "%" for pattern in patterns]
    return [[Like(pattern), *excluded] for pattern in patterns]


def _repetition(atom: re.Match[str]) -> _Repetition:
    match atom["mark"]:
        case "*":
            return _Repetition(0, 0, endless=True)
        case "+":
            return _Repetition(1, 1, endless=True)
        case "?":
            return _Repetition(0, 1, endless=False)
    least = int(atom["least"] or 1)
    return _Repetition(least, int(atom["most"] or least), endless=atom["comma"] == ",")


def _one_character(atom: str) -> str | None:
    if atom == ".":
        return "_"
    if atom == r"\d":
        return "[0-9]"
    if not atom.startswith("["):
        return None if atom[-1] in "]^" else escaped(atom[-1])
    negated = atom.startswith("[^")
    opening = "[^" if negated else "["
    items = re.findall(r"\\.|[^\\]-[^\\]|.", atom[len(opening) : -1], re.S)
    members = "".join("0-9" if item == r"\d" else item.lstrip("\\") for item in items if item not in _DASHES)
    if "^" in members:
        return None
    if not any(item in _DASHES for item in items):
        return f"{opening}{members}]"
    # Only in front is a dash sure to stand for itself, and there a caret would negate.
    return None if negated else f"[-{members}]"


def _complement(one: str) -> str:
    members = one[1:-1] if one.startswith("[") else one
    return f"[{members[1:]}]" if members.startswith("^") else f"[^{members}]"


def shared_regex(regex: str) -> bool:
    return bool(_SHARED_SYNTAX.fullmatch(regex))


def like_as_regex(pattern: str, escape: str) -> str | None:
    """A T-SQL pattern, without anchors."""
    regex = ""
    for piece in re.findall(f"{re.escape(escape)}.|{_LIKE_PIECE}" if escape else _LIKE_PIECE, pattern, re.S):
        is_class = len(piece) > 2
        if piece in ("[", escape) or (escape and is_class and escape in piece):
            return None
        if is_class:
            regex += "[" + re.sub(r"[\\\[]", r"\\\g<0>", piece[1:-1]) + "]"
        elif piece == "%":
            regex += ".*"
        elif piece == "_":
            regex += "."
        else:
            regex += re.sub(r"[\\^$.|?*+()\[\]{}]", r"\\\g<0>", piece[-1])
    return regex


def anchored(regex: str) -> str:
    """So that it must match the whole text. An end that takes anything needs no anchor."""
    whole = f"^{regex}$".removeprefix("^.*")
    return whole if regex.endswith(r"\.*") else whole.removesuffix(".*$")
