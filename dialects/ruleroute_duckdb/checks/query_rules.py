"""Runs a rule that is a query of the user's."""

from threading import Timer

import duckdb

from ruleroute.diagnostics import RunError, refusal
from ruleroute.model.batch import SOURCE, Query
from ruleroute.model.routes import RoutedRule
from ruleroute.sql.helper_columns import KEY, RULE, VALUE
from ruleroute_duckdb.checks.labels import json_object
from ruleroute_duckdb.checks.renderer import DuckDbGraph
from ruleroute_duckdb.checks.table import DuckDbTable
from ruleroute_duckdb.connection import OF_SQL, describe
from ruleroute_duckdb.sql.casts import as_text
from ruleroute_duckdb.sql.syntax import SYNTAX
from ruleroute_duckdb.sql.text import literal, quote


def insert_findings(graph: DuckDbGraph, table: DuckDbTable, rule: RoutedRule) -> int:
    """Into the table's `labelled`. Gives their number."""
    query = rule.rule.batch
    assert isinstance(query, Query)
    connection = graph.made.connection
    place = rule.rule.place_of("query")
    timer = Timer(query.timeout, connection.raw.interrupt)
    try:
        _show_files(graph, query)
        source = f"SELECT {SYNTAX.quote_all(table.check.query_columns)} FROM {table['rows']}"
        returned = graph.made.whole(f"WITH {SOURCE} AS ({source})\nSELECT * FROM (\n{query.sql}\n)")
        members = []
        for name, storage in connection.columns(returned):
            text = as_text(quote(name), storage)
            members.append((name, SYNTAX.masked(text) if table.check.hides_queries else text))
        values = f"SELECT {table.check.number(rule)}, '{{}}', {json_object(members)} FROM ({returned})"
        timer.start()
        return int(connection.scalar(f"INSERT INTO {table['labelled']} ({RULE}, {KEY}, {VALUE}) {values}"))
    except OF_SQL as error:
        raise refusal(describe(error), place, "DuckDB refuses it as it stands.") from None
    except duckdb.InterruptException:
        said = f"could not run rule {rule.rule.name} ({place}): it takes over {query.timeout} seconds"
        raise RunError(f"{said}\n  Make it quicker, or raise its `timeout`.") from None
    finally:
        timer.cancel()


def _show_files(graph: DuckDbGraph, query: Query) -> None:
    """With no database, a table that the query names is the passing rows of its file."""
    schemas: dict[str, None] = {}
    for name, other in graph.tables.items():
        if other.is_described and str(name).lower() in {str(table).lower() for table in query.tables}:
            passing = graph.made.whole(graph.renderer(other).as_target_rows(other["passing"]))
            graph.made.connection.rows(
                f"CREATE SCHEMA IF NOT EXISTS memory.{quote(name.schema)};\n"
                f"CREATE TABLE IF NOT EXISTS memory.{SYNTAX.qualified(name)} AS {passing}"
            )
            schemas[name.schema] = None
    if schemas:
        path = ",".join(f"memory.{quote(schema)}" for schema in schemas)
        graph.made.connection.rows(f"SET search_path = {literal(path)}")
