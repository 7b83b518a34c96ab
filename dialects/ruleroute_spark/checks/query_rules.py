"""Runs a rule that is a query of the user's."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread

from pyspark.sql import SparkSession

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
    is_late = Event()
    try:
        returned = made.frame(f"WITH {SOURCE} AS ({source})\nSELECT * FROM (\n{_with_tables(graph, query)}\n)")
        members = []
        for at, column in enumerate(map(frame_column, returned.schema)):
            text = as_text(f"c{at}", column.storage)
            members.append((column.name, table.syntax.masked(text) if table.check.hides_queries else text))
        made.show(f"{name}_rows", returned.toDF(*(f"c{at}" for at in range(len(members)))))
        labelled = made.frame(f"SELECT {labels(rule=str(number), value=json_object(members))} FROM {name}_rows")
        with _limited(made.spark, name, query.timeout, is_late):
            made.keep(name, labelled)
    except OF_SQL as error:
        raise refusal(describe(error), place, "Spark refuses it as it stands.") from None
    except ERRORS:
        if not is_late.is_set():
            raise
        said = f"could not run rule {rule.rule.name} ({place}): it takes over {query.timeout} seconds"
        raise RunError(f"{said}\n  Make it quicker, or raise its `timeout`.") from None
    return name


@contextmanager
def _limited(spark: SparkSession, tag: str, seconds: float, is_late: Event) -> Iterator[None]:
    """Only a job that is running can be interrupted, and a query may be between two. So that is done until it ends."""
    has_ended = Event()
    if ".connect." in type(spark).__module__:
        add, interrupt, remove = spark.addTag, spark.interruptTag, spark.removeTag
    else:  # a classic session knows its own tags only in the thread that has added them
        context = spark.sparkContext
        add, interrupt, remove = context.addJobTag, context.cancelJobsWithTag, context.removeJobTag

    def watch() -> None:
        pause = seconds
        while not has_ended.wait(pause):
            is_late.set()
            interrupt(tag)
            pause = 0.5

    add(tag)
    Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        has_ended.set()
        remove(tag)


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
