"""Says an error without any value of the data, for the store and for webhooks."""

import re
from collections.abc import Collection
from pathlib import Path

from ruleroute.diagnostics import InputError, RulerouteError
from ruleroute.model.results import SEE_OUTPUT
from ruleroute.model.rules import TableRules

_LONGEST_MESSAGE = 300


def without_values(error: RulerouteError, specs: Collection[TableRules]) -> str:
    """A server's words, and what is said of a data file, may quote a row."""
    if not isinstance(error, InputError):
        action = re.match(r"could not .*?(?=: )", str(error))
        return (action[0] if action else "the run broke")[:_LONGEST_MESSAGE] + SEE_OUTPUT
    first = error.diagnostics[0]
    is_of_rules = not first.place or first.place.file in {spec.place.file for spec in specs}
    if is_of_rules and not (first.has_seen_rows or re.search(r"(?<!\w)['\"]", first.message)):
        return first.message[:_LONGEST_MESSAGE]
    if first.place and not (is_of_rules or first.place.line or Path(first.place.file).exists()):
        return f"there is no file {first.place.file}"
    return f"{first.place or 'the input'} was refused{SEE_OUTPUT}"
