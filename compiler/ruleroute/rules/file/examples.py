"""Reads a rule's `examples`."""

from collections.abc import Sequence
from dataclasses import replace

from ruleroute.diagnostics import refusal
from ruleroute.model.conditions import Condition, NotNull
from ruleroute.model.routes import Route
from ruleroute.model.rules import ExampleRow, Examples
from ruleroute.rules.file import fields as read
from ruleroute.rules.file.document import Value
from ruleroute.rules.file.fields import Fields, Sql

EXAMPLE_KEYS = ("pass", "fail", "route")
_OF_ONE_ROW = ("check", "fail_when", "not_null", "accepted_values")
_ROUTES = {route.value.replace("_", " "): route.value for route in Route}


def read_examples(rule: Fields, kind: str | None, sql: Sql) -> Examples:
    if not (written := rule.get("examples", lambda value: read.mapping(value, "{pass: [{qty: 1}], fail: [{qty: 0}]}"))):
        return Examples()
    fields = Fields(written, rule.found)
    fields.allow(EXAMPLE_KEYS)
    rows: list[ExampleRow] = []
    for key in ("pass", "fail"):
        if key in fields and kind and kind not in _OF_ONE_ROW:
            said = f"an example is one row, and `{kind}` does not judge a row by itself"
            fields.error(
                said, fields.key_place(key), "Remove it. To try the rule, run `ruleroute check` on a small file."
            )
        for item in fields.get(key, read.one_or_more) or ():
            with fields.reporting():
                rows.append(ExampleRow(_values(item, sql), key == "pass", item.place))
    return Examples(tuple(rows), fields.get("route", read.choice("route", _ROUTES)))


def _values(row: Value, sql: Sql) -> dict[str, str | None]:
    values: dict[str, str | None] = {}
    for name, (key, value) in read.mapping(row, "{qty: 1, note: null}").entries.items():
        column = sql.folded(name)
        written = read.scalar(value)
        if column in values:
            raise refusal(f"column {column} is given twice", key.place, "Remove one of them.")
        if written.plain and not written.text:
            remedy = "Write `name: value` or `name: null`. Between braces, a value with a comma needs quotes."
            raise refusal(f"{name} has no value", key.place, remedy)
        if "\0" in written.text:
            raise refusal("no engine takes a NUL character", value.place, "Remove it.")
        values[column] = None if written.is_null else written.text
    return values


def examples_for(condition: Condition, conditions: Sequence[Condition], examples: Examples) -> Examples:
    """`not_null` on several columns is a rule for each. A row that is to fail goes to those that it leaves empty."""
    columns = [other.column for other in conditions if isinstance(other, NotNull)]
    if len(columns) < 2 or not isinstance(condition, NotNull):
        return examples

    def is_for_it(row: ExampleRow) -> bool:
        given = {name.lower() for name, value in row.values.items() if value is not None}
        empty = [column for column in columns if column.lower() not in given]
        return row.passes or condition.column in (empty or columns[:1])

    return replace(examples, rows=tuple(filter(is_for_it, examples.rows)))
