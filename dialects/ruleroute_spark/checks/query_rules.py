"""Runs a rule that is a query of the user's."""

from threading import Timer

from ruleroute.diagnostics import RunError, refusal
from ruleroute.model.batch import SOURCE, Query
from ruleroute.model.names import TableName, spelled
from ruleroute.model.routes import RoutedRule
from ruleroute_spark.checks.labels import labels
from ruleroute_spark.checks.renderer import SparkGraph
from ruleroute_spark.checks.table import SparkTable
from ruleroute_spark.errors import ERRORS, OF_SQL, describe
from ruleroute_spark.language.parser import SparkParser
from ruleroute_spark.schema.columns import frame_column
from ruleroute_spark.sql.casts import as_text
from ruleroute_spark.sql.text import json_object, quote


def run_query(graph: SparkGraph, table: SparkTable, rule: RoutedRule) -> str:
    """Gives the name of the relation that has its findings, with their labels."""
    query = rule.rule.batch
    assert isinstance(query, Query)
    made = graph.made
    number = table.check.number(rule)
    name = table[f"query_{number}"]
    place = rule.rule.place_of("query")
    source = f"SELECT {table.syntax.quote_all(table.check.query_columns)} FROM {table['rows']}"
    timer = Timer(query.timeout, made.spark.interruptTag, [name])
    made.spark.addTag(name)
    try:
        returned = made.frame(f"WITH {SOURCE} AS ({source})\nSELECT * FROM (\n{_with_tables(graph, query)}\n)")
        members = []
        for at, column in enumerate(map(frame_column, returned.schema)):
            text = as_text(f"c{at}", column.storage)
            members.append((column.name, table.syntax.masked(text) if table.check.hides_queries else text))
        made.show(f"{name}_rows", returned.toDF(*(f"c{at}" for at in range(len(members)))))
        labelled = made.frame(f"SELECT {labels(rule=str(number), value=json_object(members))} FROM {name}_rows")
        timer.start()
        made.keep(name, labelled)
    except OF_SQL as error:
        raise refusal(describe(error), place, "Spark refuses it as it stands.") from None
    except ERRORS as error:
        if name not in str(error) and "OPERATION_CANCELED" not in str(error):
            raise
        said = f"could not run rule {rule.rule.name} ({place}): it takes over {query.timeout} seconds"
        raise RunError(f"{said}\n  Make it quicker, or raise its `timeout`.") from None
    finally:
        timer.cancel()
        made.spark.removeTag(name)
    return name


def _with_tables(graph: SparkGraph, query: Query) -> str:
    """Its tables are those that the other rules see. One that the catalog lacks is the passing rows of its file."""
    sql = query.sql
    for node in sorted(SparkParser().tables_in(sql), key=lambda node: -node.this.meta["start"]):
        name = spelled(TableName(node.db or graph.default_schema, node.name), graph.plan.schema.tables, str.lower)
        if node.catalog or name not in graph.plan.schema.tables:
            continue
        other = graph.tables.get(name)
        rows = graph.syntax.qualified(name)
        if other and other.is_described:
            rows = f"({graph.renderer(other).as_target_rows(other['passing'])})"
        alias = "" if node.alias else f" AS {quote(node.name)}"
        sql = sql[: node.parts[0].meta["start"]] + rows + alias + sql[node.this.meta["end"] + 1 :]
    return sql
