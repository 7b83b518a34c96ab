"""What a finding shows of its row, as jsonb."""

from ruleroute.model.feeds import FileFeed
from ruleroute.model.routes import RoutedRule
from ruleroute.model.rules import Origin
from ruleroute.sql.helper_columns import CAUSE
from ruleroute_postgres.checks.exactness import loss_of
from ruleroute_postgres.checks.table import WHOLE_RECORD, PostgresTable
from ruleroute_postgres.language.library import library_of
from ruleroute_postgres.sql.json_values import json_object
from ruleroute_postgres.sql.text import quote

KEY = "ruleroute_key"
VALUE = "ruleroute_value"
NOTHING = "'{}'::jsonb"


def values_read(table: PostgresTable, rule: RoutedRule) -> str:
    if rule.rule.origin is Origin.VALUES and not rule.reads.columns:
        return json_object([(CAUSE, table.fault(WHOLE_RECORD))])
    shown = table.shown_json(rule.reads.columns)
    column = table.check.unconverted_column(rule)
    if column and (loss := _loss(table, column)):
        return with_cause(shown, loss)
    return shown


def with_cause(values: str, cause: str) -> str:
    """Unless that is NULL."""
    return f"{values} || jsonb_strip_nulls({json_object([(CAUSE, cause)])})"


def _loss(table: PostgresTable, name: str) -> str | None:
    check = table.check
    given = table.check.mapping[name]
    assert check.target
    value = quote(given.column) if given.column else f"({given.sql})"
    text = f'({table.fault(name)}) COLLATE "C"'
    from_file = isinstance(check.feed, FileFeed)
    return loss_of(text, check.target.columns[name], value, library_of(table.schema), from_file=from_file)
