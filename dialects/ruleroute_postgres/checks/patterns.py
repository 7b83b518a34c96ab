"""Quick tests that are TRUE only for a text in UTF-8 that matches a regular expression.

PostgreSQL builds the states of one anew for each value, so `^AB-[0-9]{10}$` costs it as much as fifty comparisons. LIKE
and trimming bytes say the same sooner where each character has a fixed place, or where marks part runs of any others.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ruleroute_postgres.sql.text import literal

_ATOM = re.compile(
    r"(?:(?P<char>[A-Za-z0-9 _/:@#,;=%-])|\\(?P<escaped>[-./+*?()$])|(?P<digit>\\d)|(?P<any>\.)"
    r"|\[(?P<negated>\^)?(?P<set>(?:[a-z]-[a-z]|[A-Z]-[A-Z]|[0-9]-[0-9]|[A-Za-z0-9_ /@#,;+])+-?|\.)\])"
    r"(?:\{(?P<count>[1-9][0-9]?)\}|(?P<open>\+))?"
)
# Testing a run costs as much as so many states; and so does testing for a character that is ruled out.
_STATES_PER_TEST = 2
_MOST_RULED_OUT = 3


class _Run(NamedTuple):
    chars: str
    # It has any characters but those.
    is_negated: bool
    # None for one or more.
    length: int | None

    @property
    def text(self) -> str | None:
        """If there is just one that it can be."""
        return self.chars * self.length if len(self.chars) == 1 and self.length and not self.is_negated else None


def surely_matches(value: str, pattern: str) -> str | None:
    runs = _runs(pattern)
    if not runs:
        return None
    tests = _parted(value, runs) if any(run.length is None for run in runs) else _fixed(value, runs)
    return " AND ".join(tests) or None


def _runs(pattern: str) -> list[_Run]:
    """None at all unless the whole pattern is understood."""
    atoms = list(_ATOM.finditer(pattern[1:-1]))
    if "^" + "".join(atom[0] for atom in atoms) + "$" != pattern:
        return []
    runs = []
    for atom in atoms:
        listed = "0-9" if atom["digit"] else atom["set"] or atom["char"] or atom["escaped"] or ""
        spans = [(ord(span[0]), ord(span[-1])) for span in re.findall(".-.|.", listed)]
        if any(first > last for first, last in spans):
            return []
        chars = "".join(chr(code) for first, last in spans for code in range(first, last + 1))
        runs.append(
            _Run(chars, bool(atom["negated"] or atom["any"]), None if atom["open"] else int(atom["count"] or 1))
        )
    return runs


def _fixed(value: str, runs: Sequence[_Run]) -> list[str]:
    """All that is before a run is found to be ASCII, so its bytes are where its characters are."""
    mask = ""
    tests = []
    start = 1
    for run in runs:
        assert run.length
        mask += _escaped(run.text) if run.text else "_" * run.length
        if not run.text:
            part = f"substr(textsend({value}), {start}, {run.length})" if len(runs) > 1 else f"textsend({value})"
            tests.append(f"rtrim({part}, {literal(run.chars)}::bytea) = ''")
        start += run.length
    if any(run.is_negated for run in runs) or len(tests) * _STATES_PER_TEST >= start:
        return []
    return [f"{value} LIKE {literal(mask)}", *tests]


def _parted(value: str, runs: Sequence[_Run]) -> list[str]:
    """The last run may also be of listed characters, after a mark that is none of those."""
    *head, last = runs
    has_tail = not (last.is_negated or last.length)
    parts = head if has_tail else runs
    if not all(run.text or (run.is_negated and not run.length) for run in parts):
        return []
    marks = "".join(run.text or "" for run in parts)
    ruled_out = sorted({char for run in parts if run.is_negated for char in run.chars})
    if len(ruled_out) > _MOST_RULED_OUT or all(run.text for run in parts):
        return []
    mask = "".join(_escaped(run.text) if run.text else "_%" for run in parts)
    # Each is there as often as the marks have it, and so in no run.
    tests = [
        f"{value} NOT LIKE {literal('%' + (_escaped(char) + '%') * (marks.count(char) + 1))}" for char in ruled_out
    ]
    if not has_tail:
        return [f"{value} LIKE {literal(mask)}", *tests]
    if not parts[-1].text or marks[-1] in last.chars:
        return []
    trimmed = f"rtrim(textsend({value}), {literal(last.chars)}::bytea)"
    is_followed = f"{value} NOT LIKE {literal('%' + _escaped(marks[-1]))}"
    return [f"{trimmed} LIKE {literal(mask.replace(chr(92), chr(92) * 2))}::bytea", is_followed, *tests]


def _escaped(text: str) -> str:
    return re.sub("[%_]", r"\\\g<0>", text)
