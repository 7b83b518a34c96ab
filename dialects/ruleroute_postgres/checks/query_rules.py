"""Runs a rule that is a query of the user's."""

from ruleroute.model.batch import SOURCE, Query
from ruleroute.model.checks import TableCheck
from ruleroute.sql.graph.relations import Relation, view
from ruleroute_postgres.checks.table import PostgresTable
from ruleroute_postgres.sql.syntax import SYNTAX
from ruleroute_postgres.sql.text import quote_all


def source(table: PostgresTable) -> Relation:
    """What {{source}} stands for."""
    return view(SOURCE, f"SELECT {quote_all(table.check.query_columns)} FROM {table['rows']}")


def returned_values(check: TableCheck) -> str:
    """As JSON. Columns that share a name are numbered, as in `id` and `id (2)`."""
    value = SYNTAX.masked("value") if check.hides_queries else "value"
    return f"""(
    SELECT coalesce(jsonb_object_agg(key || coalesce(' (' || nullif(n, 1) || ')', ''), {value}), '{{}}')
    FROM (SELECT key, value, row_number() OVER (PARTITION BY key ORDER BY ordinality) AS n
          FROM json_each_text(to_json(ruleroute_returned.*)) WITH ORDINALITY) AS members
)"""


def returned(query: Query) -> str:
    """The user's lines stay as they are, since they may end in a comment."""
    return f"(\n{query.sql}\n) AS ruleroute_returned"
