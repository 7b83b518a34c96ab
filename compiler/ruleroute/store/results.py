"""Reads `table_result` and `rule_result`."""

from collections import defaultdict
from dataclasses import fields

from ruleroute.model.history import Span, StoredRule, StoredTable
from ruleroute.store.format import FINISHED
from ruleroute.store.store import Store

_RUN_COLUMNS = ("command", "batch", "status", "as_of", "partial")
_TABLE_COLUMNS = tuple(field.name for field in fields(StoredTable) if field.name not in (*_RUN_COLUMNS, "rules"))
# Each field, with its column.
_RULE_COLUMNS = {field.name: field.name.removeprefix("rule_") for field in fields(StoredRule)}


def read_results(store: Store, span: Span) -> list[StoredTable]:
    """The oldest comes first."""
    syntax = store.syntax
    ranked = _ranked(store, span)
    recent = f"\nWHERE age <= {span.last}" if span.last else ""
    outputs = {name: syntax.sql.quote(name) for name in (*_RUN_COLUMNS, *_TABLE_COLUMNS)}
    outputs["as_of"] = syntax.timestamp_output("as_of")
    table_rows = store.execute(f"SELECT {', '.join(outputs.values())} FROM ({ranked}) AS t{recent}")
    rule_outputs = syntax.sql.quote_all(["run_id", "table_name", *_RULE_COLUMNS.values()], "x.")
    rule_rows = store.execute(
        f"SELECT {rule_outputs} FROM {store.schema}.rule_result AS x\n"
        f"JOIN ({ranked}) AS t ON t.run_id = x.run_id AND t.table_name = x.table_name{recent}\nORDER BY x.position"
    )

    rules = defaultdict(list)
    for run_id, table_name, *values in rule_rows:
        rules[run_id, table_name].append(StoredRule(**dict(zip(_RULE_COLUMNS, values, strict=True))))
    tables = []
    for row in table_rows:
        named = dict(zip(outputs, row, strict=True))
        named["as_of"] = syntax.read_timestamp(named["as_of"])
        named |= {count: named[count] or 0 for count in ("skipped", "missing")}  # format 1 did not count them
        tables.append(StoredTable(**named, rules=tuple(rules[named["run_id"], named["table_name"]])))
    return sorted(tables, key=lambda table: (table.as_of, table.run_id, table.table_name))


def _ranked(store: Store, span: Span) -> str:
    """A query for the span's table results, with their runs. Each table's latest has the `age` 1."""
    syntax = store.syntax
    filters = [f"r.{FINISHED}"]
    if span.tables:
        filters.append(f"table_name IN ({syntax.constants(span.tables)})")
    if span.since:
        filters.append(f"as_of >= {syntax.timestamp(span.since)}")
    if span.run_id:
        filters.append(f"r.run_id = {span.run_id}")
    if span.up_to_run:
        then = f"(SELECT as_of FROM {store.schema}.run_log WHERE run_id = {span.up_to_run})"
        filters.append(f"(as_of < {then} OR as_of = {then} AND r.run_id <= {span.up_to_run})")
    return (
        f"SELECT t.*, {syntax.sql.quote_all(_RUN_COLUMNS, 'r.')}, "
        "ROW_NUMBER() OVER (PARTITION BY table_name ORDER BY as_of DESC, r.run_id DESC) AS age\n"
        f"FROM {store.schema}.run_log AS r\n"
        f"JOIN {store.readable('table_result')} AS t ON t.run_id = r.run_id\n"
        f"WHERE {' AND '.join(filters)}"
    )
