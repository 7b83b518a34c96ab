"""LIKE patterns and regular expressions, each as the other dialect's. None where there is no such form."""

import re

# The most patterns that one regular expression may be spelled out as.
MAX_ALTERNATIVES = 16

_ATOM = re.compile(
    r"(?P<atom>\[\^?(?:\\[d.\-]|[^]\\\[])+]|\\d|\\[^\w\s]|[^\\^$|()\[\]{}*+?])"
    r"(?:(?P<mark>[*+?])|\{(?P<least>\d{1,2})(?P<comma>,(?P<most>\d{0,2}))?})?"
)
# What RE2 and PostgreSQL read alike. Their classes such as \w differ beyond ASCII.
_SHARED_SYNTAX = re.compile(
    r"(?:\[\^?(?:\\[dtn.\-]|[^]\\\[])+]|\\[dtn]|\\[^\w\s]|\(\?:|\((?!\?)|\{\d+,?\d*}|[^\\\[({])*"
)
_LIKE_PIECE = r"\[\^?[^]]+]|."


def escaped(text: str) -> str:
    """For T-SQL's LIKE, which has no escape character, but classes that serve."""
    return re.sub(r"[%_\[]", r"[\g<0>]", text)


def like_for_t_sql(pattern: str, escape: str) -> str | None:
    pieces = re.findall(f"{re.escape(escape)}.|." if escape else ".", pattern, re.S)
    if escape in pieces:
        return None  # it ends in the escape character
    return "".join(piece if piece in ("%", "_") else escaped(piece[-1]) for piece in pieces)


def regex_as_likes(regex: str) -> list[list[tuple[bool, str]]] | None:
    """Alternatives. Each is a list of patterns that a text must match, or with False must not."""
    if listed := re.fullmatch(r"\^\((?:\?:)?([^()]*)\)\$", regex):
        branches = [regex_as_likes(f"^{branch}$") for branch in listed[1].split("|")]
        return None if None in branches else [likes for branch in branches for likes in branch or ()]
    body = regex.removeprefix("^")
    anchored = bool(re.search(r"(?<!\\)(\\\\)*\$$", body))
    body = body[:-1] if anchored else body
    atoms = list(_ATOM.finditer(body))
    if "".join(atom[0] for atom in atoms) != body:
        return None
    patterns, others = ["" if regex.startswith("^") else "%"], []
    for atom in atoms:
        if (one := _one_character(atom["atom"])) is None:
            return None
        least = int(atom["least"] or atom["mark"] in (None, "+"))
        endless = atom["mark"] in ("*", "+") or atom["comma"] == ","
        most = least if endless else int(atom["most"] or atom["least"] or 1)
        endless = endless and patterns != ["%"]  # whatever else stands in front is let through anyway
        if endless and one != "_" and (anchored or atom is not atoms[-1]):
            # A last run of one class: nothing outside that class may follow what stands before it.
            if atom is not atoms[-1] or len(patterns) > 1 or "%" in patterns[0] or one.startswith(("[-", "-")):
                return None
            others.append((False, f"{patterns[0]}%{_complement(one)}%"))
        patterns = [p + one * count + "%" * endless for p in patterns for count in range(least, most + 1)]
        if not 0 < len(patterns) <= MAX_ALTERNATIVES:
            return None
    return [[(True, p + "%" * (not anchored and not p.endswith("%"))), *others] for p in patterns]


def _one_character(atom: str) -> str | None:
    if atom in (".", r"\d"):
        return "_" if atom == "." else "[0-9]"
    if not atom.startswith("["):
        return escaped(atom[-1]) if atom[-1] not in "]^" else None
    negated = atom.startswith("[^")
    items = re.findall(r"\\.|[^\\]-[^\\]|.", atom[1 + negated : -1], re.S)
    members = "".join("0-9" if item == r"\d" else item.lstrip("\\") for item in items if item not in ("-", r"\-"))
    # Only in front is a dash sure to stand for itself, and there a caret would negate.
    dash = "-" * any(item in ("-", r"\-") for item in items)
    return None if "^" in members or (dash and negated) else f"[{'^' * negated}{dash}{members}]"


def _complement(one: str) -> str:
    members = one[1:-1] if one.startswith("[") else one
    return f"[{members[1:]}]" if members.startswith("^") else f"[^{members}]"


def shared_regex(regex: str) -> bool:
    return bool(_SHARED_SYNTAX.fullmatch(regex))


def like_as_regex(pattern: str, escape: str) -> str | None:
    """A T-SQL pattern, without anchors."""
    regex = ""
    for piece in re.findall(f"{re.escape(escape)}.|{_LIKE_PIECE}" if escape else _LIKE_PIECE, pattern, re.S):
        if piece in ("[", escape) or (escape and len(piece) > 2 and escape in piece):
            return None
        if len(piece) > 2:
            regex += "[" + re.sub(r"[\\\[]", r"\\\g<0>", piece[1:-1]) + "]"
        else:
            regex += {"%": ".*", "_": "."}.get(piece) or re.sub(r"[\\^$.|?*+()\[\]{}]", r"\\\g<0>", piece[-1])
    return regex
