"""Reads what a snapshot does with the rows that it lacks."""

import re
from decimal import Decimal

from ruleroute.diagnostics import refusal
from ruleroute.model.expression import Expression
from ruleroute.model.rules import Snapshot, Threshold
from ruleroute.model.stamps import RUN
from ruleroute.rules.file import fields as read
from ruleroute.rules.file.document import Scalar, Value
from ruleroute.rules.file.fields import Fields, Sql

SNAPSHOT_KEYS = ("missing", "max_missing_rate")
_USUAL_RATE = Threshold(Decimal(10), percent=True)
_EXAMPLE = "{set: {active: false}}"
_IS_SQL = re.compile(r"\(|^'|\{\{|^(current_(date|time|timestamp)|localtime(stamp)?)\b", re.I)


def read_snapshot(fields: Fields, sql: Sql) -> Snapshot:
    settings = fields.get("missing", lambda value: _settings(value, fields, sql))
    return Snapshot(settings or {}, fields.get("max_missing_rate", read.rate) or _USUAL_RATE)


def _settings(value: Value, table: Fields, sql: Sql) -> dict[str, Expression]:
    if isinstance(value, Scalar) and value.text.strip().lower() == "delete":
        return {}
    fields = Fields(read.mapping(value, _EXAMPLE), table.found)
    fields.allow(("set",))
    listed = fields.get("set", lambda given: read.mapping(given, _EXAMPLE).entries)
    if not (listed or fields.failed):
        raise refusal("`missing` sets no column", value.place, f"Write {_EXAMPLE}. To delete the rows, leave it out.")
    settings = {}
    for key, written in (listed or {}).values():
        with table.reporting():
            name, place = sql.column(key)
            table.places[f"set {name}"] = place
            settings[name] = _value(written, sql)
    return settings


def _value(value: Value, sql: Sql) -> Expression:
    """YAML takes the quotes off 'gone', so a plain value stands for itself."""
    if isinstance(value, Scalar) and not _IS_SQL.search(value.text):
        return sql.parse("NULL" if value.is_null else sql.language.literal(value.text), value.place)
    return sql.expression(read.stamped(value, {"run": RUN}))
