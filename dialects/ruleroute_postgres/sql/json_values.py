"""Rows as jsonb objects of texts."""

from collections.abc import Sequence

from ruleroute_postgres.sql.text import literal, quote

# A function takes at most 100 arguments.
_MEMBERS_PER_CALL = 50


def as_json(columns: Sequence[str], alias: str) -> str:
    """Whole, whatever is to be masked."""
    return json_object([(column, f"{alias}.{quote(column)}::text") for column in columns])


def json_object(members: Sequence[tuple[str, str]]) -> str:
    pairs = [f"{literal(key)}, {value}" for key, value in members]
    starts = range(0, max(len(pairs), 1), _MEMBERS_PER_CALL)
    return " || ".join(f"jsonb_build_object({', '.join(pairs[at : at + _MEMBERS_PER_CALL])})" for at in starts)
