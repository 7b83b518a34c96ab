"""The settings of a session that decide what a conversion or a `from` makes of a text."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from psycopg import Connection

from ruleroute.model.conventions import Conventions
from ruleroute_postgres.sql.text import literal

_OF_READING = ("DateStyle", "TimeZone", "IntervalStyle", "lc_monetary")


def reading_settings(connection: Connection[Any], known: Conventions) -> dict[str, str]:
    """For a replay those of the first run, and otherwise the session's; in both with a stated order of dates."""
    wanted = {name: known.settings.get(name, value) for name, value in _current(connection, _OF_READING).items()}
    if order := known.stated.date_order:
        wanted["DateStyle"] = f"ISO, {order.upper()}"
    return wanted


@contextmanager
def settings(connection: Connection[Any], wanted: Mapping[str, str]) -> Iterator[None]:
    """For a part of the transaction. The rules keep the session's own."""
    own = {name: value for name, value in _current(connection, wanted).items() if value != wanted[name]}
    _set(connection, {name: wanted[name] for name in own})
    yield
    _set(connection, own)


def _current(connection: Connection[Any], names: Iterable[str]) -> dict[str, str]:
    listed = ", ".join(f"({literal(name)}, pg_catalog.current_setting({literal(name)}))" for name in names)
    return dict(connection.execute(f"VALUES {listed}").fetchall())


def _set(connection: Connection[Any], values: Mapping[str, str]) -> None:
    for name, value in values.items():
        connection.execute("SELECT pg_catalog.set_config(%s, %s, true)", [name, value])
