"""Reads the quoted constants that take their type from what they meet, in the forms that all engines read alike."""

import re
from contextlib import suppress
from datetime import date, datetime
from typing import NamedTuple
from uuid import UUID

from ruleroute.model.value_types import Family

NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?", re.A)
TIME = re.compile(r"([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d{1,6})?)?", re.A)

_MOMENT = re.compile(
    r"(\d{4}-\d\d-\d\d|\d{8})(?P<time>[ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(?P<zone>Z|[-+]\d\d(:\d\d)?)?)?"
)


class Moment(NamedTuple):
    value: datetime
    # Going by the text alone.
    family: Family

    def as_a(self, family: Family) -> date | datetime:
        """What the type cannot hold is dropped."""
        if family is Family.DATE:
            return self.value.date()
        if family is Family.TIMESTAMP:
            return self.value.replace(tzinfo=None)
        return self.value


def moment(text: str) -> Moment | None:
    found = _MOMENT.fullmatch(text)
    if not found:
        return None
    try:
        value = datetime.fromisoformat(text)
    except ValueError:
        return None
    if found["zone"]:
        return Moment(value, Family.ZONED)
    return Moment(value, Family.TIMESTAMP if found["time"] else Family.DATE)


def uuid(text: str) -> str | None:
    with suppress(ValueError):
        return str(UUID(text))
    return None


def is_wordy(text: str) -> bool:
    """Whether only text can be compared with it."""
    return not (re.match(r"\s*[-+.]?\d", text) or text.lower() in ("true", "false") or uuid(text))
