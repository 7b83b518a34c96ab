"""Spark for the tests: on this machine alone, with little memory, and writing only into the folder that it is given."""

import warnings
from contextlib import contextmanager

import duckdb

from engines import DuckDb
from ruleroute.engine import registry
from ruleroute.model.conditions import ForeignKey, Predicate

MASTER = "local[2]"
_TYPES = {"VARCHAR": "STRING", "TIMESTAMP": "TIMESTAMP_NTZ", "TIMESTAMP WITH TIME ZONE": "TIMESTAMP"}


def settings(folder):
    return {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "2g",
        # These runs are too short to gain from the second compiler.
        "spark.driver.extraJavaOptions": f"-Djava.io.tmpdir={folder} -XX:TieredStopAtLevel=1 -XX:-UsePerfData",
        "spark.local.dir": str(folder),
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.sql.shuffle.partitions": "2",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
    }


@contextmanager
def local_spark(folder, master=MASTER, **more):
    from pyspark.sql import SparkSession

    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        session = SparkSession.builder.master(master).config(map=settings(folder) | more).getOrCreate()
    try:
        yield session
    finally:
        session.stop()


@contextmanager
def set_for_now(spark, values):
    before = {name: spark.conf.get(name) for name in values}
    for name, value in values.items():
        spark.conf.set(name, value)
    try:
        yield
    finally:
        for name, value in before.items():
            spark.conf.set(name, value)


class SparkCatalog(DuckDb):
    """Tables of Parquet files cannot be updated. So DuckDB runs a case's SQL, and Spark's catalog gets its tables."""

    dialect = "spark"

    def __init__(self, spark, folder):
        folder.mkdir()
        self.spark, self.folder, self.tables, self.copies = spark, folder, {}, 0
        super().__init__(folder / "tables.duckdb")
        self.url = MASTER

    def run(self, sql):
        super().run(sql)
        self.drop()
        with registry.embedded().connect(f"duckdb:///{self.path}") as session:
            self.tables = {name.name: table for name, table in session.read_schema(bool).tables.items()}
        for name, table in self.tables.items():
            if any(column.storage in ("TIME", "UUID", "JSON") for column in table.columns.values()):
                raise duckdb.NotImplementedException("Spark has no such type")
            self.copies += 1
            place = self.folder / f"{self.copies}.parquet"
            self.rows(f"COPY (FROM {name}) TO '{place}'")
            columns = ", ".join(f"`{c.name}` {_TYPES.get(c.storage, c.storage)}" for c in table.columns.values())
            self.spark.sql(f"CREATE TABLE {name} ({columns}) USING parquet LOCATION '{place}'")

    def drop(self):
        for name in self.tables:
            self.spark.sql(f"DROP TABLE IF EXISTS {name}")

    def with_constraints(self, tables, options):
        """Spark's tables have none, so the target's are written as rules."""
        written = {}
        for name, spec in (tables or {options["tables"]: {}}).items():
            table = self.tables.get(name)
            is_staged = "source" in spec or {"source", "file"} & options.keys()
            if table and is_staged and any(c.generated or c.default for c in table.columns.values()):
                raise duckdb.NotImplementedException("Spark's tables compute no columns")
            rules = list(spec.get("rules", ()))
            if table and table.primary_key and not any("primary_key" in rule for rule in rules):
                rules.append({"name": f"{name}_pkey", "primary_key": list(table.primary_key)})
            if table and is_staged:
                rules += _as_rules(table, rules)
            written[name] = spec | {"rules": rules}
        return written


def _as_rules(table, written):
    for column in table.columns.values():
        is_written = any(column.name in str(rule.get("not_null")) for rule in written)
        if column.not_null and column.name not in table.primary_key and not is_written:
            yield {"not_null": column.name}
    for constraint in table.constraints:
        key = constraint.condition
        if isinstance(key, ForeignKey):
            if not any("foreign_key" in rule for rule in written):
                parent = f"{key.parent.name} ({', '.join(key.parent_columns)})"
                yield {"name": constraint.name, "foreign_key": list(key.columns), "references": parent}
        elif isinstance(key, Predicate):
            yield {"name": constraint.name, "check": key.expression.sql}
        elif not key.primary:
            yield {"name": constraint.name, "unique": list(key.columns)}
