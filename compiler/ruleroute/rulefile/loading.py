"""Reads the keys of a table that say how its rows are loaded."""

import re
from dataclasses import replace

from ruleroute.diagnostics import refusal
from ruleroute.model.expression import Expression
from ruleroute.model.rules import TableRules, Window
from ruleroute.rulefile import fields as read
from ruleroute.rulefile.document import Value
from ruleroute.rulefile.fields import Fields, Sql
from ruleroute.rulefile.kinds import column_or_expression

LOADING_KEYS = ("columns", "load", "match", "repeats", "newer_by", "corrections", "batch_column")
COLUMN_KEYS = ("from",)

_UNSUPPORTED_COLUMN_KEYS = ("pii", "pii_category", "sensitivity", "classification_status", "masking_policy")
_SECONDS = {"m": 60, "h": 3600, "d": 86400, "w": 604800}


def with_loading(table: TableRules, fields: Fields, sql: Sql) -> TableRules:
    upsert = fields.get("load", read.choice("load", {"insert": False, "upsert": True}))
    match = dict(fields.each("match", sql.column))
    newer_by, batch_column = (
        fields.get(key, lambda value: sql.column(value)[0]) for key in ("newer_by", "batch_column")
    )
    table = replace(
        table,
        mapping=fields.get("columns", lambda value: _mapping(value, fields, sql)) or {},
        upsert=bool(upsert),
        match=tuple(match),
        collapse=bool(fields.get("repeats", read.choice("value", {"collapse": True}))),
        newer_by=newer_by,
        corrections=fields.get("corrections", lambda value: _window(value, newer_by, fields, sql)),
        batch_column=batch_column,
    )
    for key in ("newer_by", "corrections"):
        if key in fields and (upsert is False or "load" not in fields):
            fields.error(
                f"`{key}` decides about updates, and this table only inserts",
                fields.key_place(key),
                "Add `load: upsert`.",
            )
    return replace(
        table, places={**fields.places, **table.places, **{f"match {c}": place for c, place in match.items()}}
    )


def _mapping(value: Value, table: Fields, sql: Sql) -> dict[str, Expression]:
    mapping = {}
    for key, body in read.mapping(value, "email: {from: lower(mail)}").entries.values():
        with table.reporting():
            name, table.places[f"mapped {sql.column(key)[0]}"] = sql.column(key)
            fields = Fields(read.mapping(body, "{from: lower(mail)}"), table.found)
            fields.allow(COLUMN_KEYS, _UNSUPPORTED_COLUMN_KEYS)
            if expression := fields.get("from", lambda written: column_or_expression(written, sql)):
                mapping[name] = expression
    return mapping


def _window(value: Value, newer_by: str | None, table: Fields, sql: Sql) -> Window | None:
    example = "{column: booked_on, within: 30d}"
    fields = Fields(read.mapping(value, example), table.found)
    fields.allow(("column", "within"))
    column, seconds = (
        fields.get("column", lambda name: sql.column(name)[0]) or newer_by,
        fields.get("within", _duration),
    )
    if not (column and seconds) and not fields.failed:
        raise refusal("`corrections` needs a column of dates and a time", value.place, f"For example: {example}")
    return Window(column, seconds) if column and seconds else None


def _duration(value: Value) -> int:
    if not (written := re.fullmatch(r"([1-9]\d{0,4}) ?([mhdw])", read.text(value))):
        raise refusal(
            f"{read.text(value)!r} is not a length of time", value.place, "Write it like 90m, 12h, 30d or 8w."
        )
    return int(written[1]) * _SECONDS[written[2]]
