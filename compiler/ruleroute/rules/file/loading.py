"""Reads the keys of a table that say how its rows are loaded."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ruleroute.diagnostics import refusal
from ruleroute.model.conventions import DATE_ORDERS, DECIMAL_MARKS, Stated
from ruleroute.model.expression import Expression, SqlError
from ruleroute.model.privacy import COLUMN_KEYS as PII_KEYS
from ruleroute.model.privacy import Classification
from ruleroute.model.rules import Publication, TableRules, Window
from ruleroute.model.stamps import STAMPS
from ruleroute.rules.file import fields as read
from ruleroute.rules.file import privacy
from ruleroute.rules.file.document import Value
from ruleroute.rules.file.fields import Fields, Sql
from ruleroute.rules.file.kinds import column_or_expression
from ruleroute.rules.file.snapshots import SNAPSHOT_KEYS, read_snapshot

LOADING_KEYS = (
    "columns",
    "load",
    "match",
    "repeats",
    "newer_by",
    "corrections",
    "batch_column",
    "publish",
    "file",
    "sheet",
    "encoding",
    "date_order",
    "decimal",
    "ignore_columns",
    "counters",
    "optional",
    "together",
    *SNAPSHOT_KEYS,
)
COLUMN_KEYS = ("from", "type", *PII_KEYS)


def with_loading(table: TableRules, fields: Fields, sql: Sql) -> TableRules:
    load = fields.get("load", read.choice("load", {way: way for way in ("insert", "upsert", "snapshot")}))
    repeats = fields.get("repeats", read.choice("value", {way: way for way in ("collapse", "latest")}))
    together = dict(fields.each("together", sql.column))
    match = dict(fields.each("match", sql.column))
    newer_by = fields.get("newer_by", lambda value: sql.column(value).name)
    batch_column = fields.get("batch_column", lambda value: sql.column(value).name)
    columns = fields.get("columns", lambda value: _columns(value, fields, sql)) or _Columns({}, {}, {})
    table = replace(
        table,
        mapping=columns.mapping,
        classified=columns.classified,
        types=columns.types,
        files=tuple(map(Path, fields.each("file", _file))),
        sheet=fields.get("sheet", read.text),
        upsert=load in ("upsert", "snapshot"),
        snapshot=read_snapshot(fields, sql) if load == "snapshot" else None,
        optional=bool(fields.get("optional", read.flag)),
        together=tuple(together),
        match=tuple(match),
        collapse=bool(repeats),
        latest=repeats == "latest",
        newer_by=newer_by,
        corrections=fields.get("corrections", lambda value: _window(value, newer_by, fields, sql)),
        batch_column=batch_column,
        encoding=fields.get("encoding", read.label),
        stated=Stated(
            fields.get("date_order", read.choice("date order", {order: order for order in DATE_ORDERS})),
            fields.get("decimal", read.choice("decimal mark", {mark: mark for mark in DECIMAL_MARKS})),
        ),
        ignored_columns=tuple(fields.each("ignore_columns", read.text)),
        counters=fields.get("counters", read.choice("value", {"true": True, "false": False})),
        publish=fields.get("publish", lambda value: sql.for_engine(value, _publication)),
    )
    _require_consistent(table, fields, is_way_known=bool(load) or "load" not in fields)
    places = {f"match {column}": place for column, place in match.items()}
    places |= {f"together {column}": place for column, place in together.items()}
    return replace(table, places={**fields.places, **table.places, **places})


def _require_consistent(table: TableRules, fields: Fields, *, is_way_known: bool) -> None:
    def refuse(key: str, said: str, remedy: str) -> None:
        if key in fields:
            fields.error(said, fields.key_place(key), remedy)

    if is_way_known and not table.upsert:
        for key in ("corrections",) if table.latest else ("newer_by", "corrections"):
            refuse(key, f"`{key}` decides about updates, and this table only inserts", "Add `load: upsert`.")
    if is_way_known and not table.snapshot:
        for key in SNAPSHOT_KEYS:
            refuse(key, f"`{key}` is about the rows that a snapshot lacks", "Add `load: snapshot`.")
    if table.latest and "newer_by" not in fields:
        refuse("repeats", "nothing says which row is the latest", "Add `newer_by: updated_at`.")
    if "source" in fields:
        refuse("file", "`file` and `source` both say where the rows come from", "Leave out one.")


def _file(value: Value) -> str:
    if not read.text(value).strip() or "\0" in read.text(value):
        raise refusal("this is no file's name", value.place, "For example: incoming/orders-*.csv")
    return read.text(value)


class _Columns(NamedTuple):
    mapping: dict[str, Expression]
    classified: dict[str, Classification]
    types: dict[str, str]


def _columns(value: Value, table: Fields, sql: Sql) -> _Columns:
    mapping = {}
    classified = {}
    types = {}
    for key, body in read.mapping(value, "email: {from: lower(mail)}").entries.values():
        with table.reporting():
            name, place = sql.column(key)
            table.places[f"mapped {name}"] = place
            fields = Fields(read.mapping(body, "{from: lower(mail)}"), table.found)
            fields.allow(COLUMN_KEYS)
            if fields.mapping.entries.keys() - {"from", "type"}:
                classified[name] = privacy.read_classification(fields, sql)
            if expression := fields.get(
                "from", lambda written: column_or_expression(read.stamped(written, STAMPS), sql)
            ):
                mapping[name] = expression
            if written_type := fields.get("type", read.text):
                types[name] = written_type
                table.places[f"type {name}"] = fields.places["type"]
    return _Columns(mapping, classified, types)


def _window(value: Value, newer_by: str | None, table: Fields, sql: Sql) -> Window | None:
    example = "{column: booked_on, within: 30d}"
    fields = Fields(read.mapping(value, example), table.found)
    fields.allow(("column", "within"))
    column = fields.get("column", lambda name: sql.column(name).name) or newer_by
    seconds = fields.get("within", read.duration)
    if not (column and seconds) and not fields.failed:
        raise refusal("`corrections` needs a column of dates and a time", value.place, f"For example: {example}")
    return Window(column, seconds) if column and seconds else None


def _publication(value: Value, sql: Sql) -> Publication:
    """The syntax is checked with stand-ins, since the source and the batch are known only to a run."""
    texts = []
    for item in read.one_or_more(value):
        try:
            sql.language.check_script(read.filled(item, {"source": "a.b", "target": "a.b", "batch": "'1'"}))
        except SqlError as error:
            raise refusal(error.message, item.place, error.remedy) from None
        texts.append(read.text(item))
    return Publication(tuple(texts), sql.dialect)
