"""A source's rows as they came: those that pass, the rejected ones, and the repeats.

These frames are made of kept ones alone, and of no view, so that they outlive the run.
"""

from pyspark.sql import DataFrame

from ruleroute.model import exports
from ruleroute.model.checks import COUNTERS
from ruleroute.model.halves import RULES, VERDICT_COLUMNS, beside_verdict
from ruleroute.sql.counters import severity
from ruleroute.sql.helper_columns import FILE, LINE, RECORD, ROW, RULE
from ruleroute_spark.checks.renderer import SparkRenderer
from ruleroute_spark.checks.table import SparkTable
from ruleroute_spark.sql.text import literals


def _as_they_came(table: SparkTable, rows: DataFrame) -> DataFrame:
    columns = table.source.columns.values()
    return rows.select(*(column.name for column in columns)).toDF(*(column.header for column in columns))


def passed(table: SparkTable) -> DataFrame:
    rows = table.made.kept[table.source.relation]
    for part in ("rejected", "repeated") if table.plan.collapses else ("rejected",):
        if table.made.count(table[part]):
            rows = rows.join(table.made.sized(table[part]), ROW, "left_anti")
    return _as_they_came(table, rows)


def none(table: SparkTable) -> DataFrame:
    return _as_they_came(table, table.made.kept[table.source.relation].limit(0))


def repeats(table: SparkTable) -> DataFrame:
    if not table.plan.collapses:
        return none(table)
    rows = table.made.kept[table.source.relation]
    return _as_they_came(table, rows.join(table.made.sized(table["repeated"]), ROW, "left_semi"))


def rejected(renderer: SparkRenderer, rows: str) -> DataFrame:
    """`rows` has all that have findings."""
    table = renderer.table
    findings = f"SELECT {ROW}, {RULE}, {severity(renderer)} AS severity FROM {table['found']} AS f"
    counts = (f"CAST(count_if(severity = '{code}') AS INT) AS {name}" for name, code in COUNTERS.items())
    names = f"CAST(array({literals(routed.rule.name for routed in table.check.rules)}) AS ARRAY<STRING>)"
    rules = f"transform(array_sort(collect_list({RULE})), number -> get({names}, number - 1)) AS {RULES}"
    graded = f"SELECT {ROW}, {', '.join(counts)}, {rules} FROM ({findings}) WHERE {ROW} IS NOT NULL GROUP BY {ROW}"
    own = list(table.source.columns.values())
    headers = beside_verdict([column.header for column in own])
    columns = {f"r.{column.name}": header for column, header in zip(own, headers, strict=True) if header is not None}
    columns |= {f"g.{name}": name for name in VERDICT_COLUMNS}
    places = {FILE: exports.FILE, LINE: exports.LINE, RECORD: exports.RECORD}
    columns |= {f"r.{name}": header for name, header in places.items() if name in table.source.places}
    query = f"SELECT {', '.join(columns)} FROM {rows} AS r JOIN ({graded}) AS g USING ({ROW}) WHERE g.sys_error > 0"
    return table.made.keep(table["rejected_rows"], table.made.frame(query)).toDF(*columns.values())
