"""A statement of a run, and the form in which it can be tried on only some rows."""

from collections.abc import Callable
from typing import NamedTuple


class Piecewise(NamedTuple):
    """Work on a table's rows that a value can make fail."""

    rows: str
    # Given a condition on the rows' ids.
    attempt: Callable[[str], str]
    # Given the id of a row that fails, and the error as SQL.
    failure: Callable[[int, str], str]
    action: str


class Statement(NamedTuple):
    sql: str
    # What it does, for an error message.
    action: str
    # The same work in parts.
    pieces: tuple[Piecewise, ...] = ()
