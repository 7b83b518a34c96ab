"""Finds the rule files: those that are named, or else the usual one."""

import os
from collections.abc import Sequence
from pathlib import Path

from ruleroute.diagnostics import Place, refusal
from ruleroute.files import expand
from ruleroute.model.rules import RULE_FILE_SUFFIXES

USUAL_NAMES = ("ruleroute.yml", "ruleroute.yaml")


def optional_rules(named: Sequence[Path]) -> Sequence[Path]:
    """For the commands that do without a rule file if none is named, and the usual one is not there."""
    if named:
        return named
    # A broken link is a rule file that cannot be read, not the lack of one.
    usual = [Path(name) for name in USUAL_NAMES if os.path.lexists(name)]
    if len({os.path.realpath(path) for path in usual}) > 1:
        raise refusal(f"there are both {' and '.join(USUAL_NAMES)}", remedy="Remove one, or name the rules with -r.")
    return usual[:1]


def required_rules(named: Sequence[Path]) -> Sequence[Path]:
    """With the usual name where there is no file, for the reader to complain of."""
    return optional_rules(named) or [Path(USUAL_NAMES[0])]


def rule_files(paths: Sequence[Path]) -> list[Path]:
    """Each file once, though it is named twice, or with its folder."""
    files: dict[Path, Path] = {}
    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110 - Path.exists raises for a name that is too long
            remedy = "Name a rule file or a folder of them with -r. `ruleroute demo` shows what one looks like."
            raise refusal("no such rule file", Place(str(path)), remedy)
        for file in expand(path, RULE_FILE_SUFFIXES):
            files.setdefault(file.resolve(), file)
    return list(files.values())
