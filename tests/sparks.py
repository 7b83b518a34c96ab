"""Spark for the tests: on this machine alone, with little memory, and writing only into the folder that it is given."""

import socket
import warnings
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest

import ruleroute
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
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.sql.shuffle.partitions": "2",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
    }


@contextmanager
def local_spark(folder, master=MASTER, **more):
    import pyspark.sql

    # The master and workers of a local cluster go by these, and would write into the package.
    home = folder / "home"
    home.mkdir(exist_ok=True)
    for part in ("bin", "jars", "python"):
        if not (home / part).exists():
            (home / part).symlink_to(Path(pyspark.__file__).with_name(part))
    (home / "RELEASE").touch()
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore", category=FutureWarning):
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("SPARK_HOME", str(home))
        patch.setenv("SPARK_LOCAL_DIRS", str(folder))
        session = pyspark.sql.SparkSession.builder.master(master).config(map=settings(folder) | more).getOrCreate()
    try:
        yield session
    finally:
        session.stop()


def with_connect():
    """Settings for a Spark Connect server in the same JVM."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    return {
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": str(port),
    }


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
            keys = (c.condition for other in self.tables.values() for c in other.constraints)
            if spec.get("load") and any(isinstance(key, ForeignKey) and key.parent.name == name for key in keys):
                raise duckdb.NotImplementedException("nothing refers to Spark's tables, so any value may change")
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


def frame(spark, names, rows):
    """Through Arrow, so that no executor starts Python."""
    return spark.createDataFrame(pa.table(dict(zip(names.split(), zip(*rows, strict=True), strict=True))))


def values(rows):
    return sorted((tuple(row) for row in rows.collect()), key=lambda row: [(v is None, v) for v in row[:3] if v != {}])


SHOP = {
    "tables": {
        "orders": {
            "rules": [
                {"name": "key", "primary_key": "id", "keep": "day DESC"},
                {"name": "positive", "check": "amount > 0"},
                {"name": "share", "check": "100 / count < 60", "severity": "W"},
                {"name": "code", "check": "code ~ '^[A-Z]\\d$' AND code <> '${java.home}'", "tolerate": 1},
                {"name": "known", "foreign_key": "customer", "references": "customers (id)"},
                {"name": "busy", "check": "count(*) OVER (PARTITION BY customer) < 4", "severity": "I"},
                {"name": "some", "row_count": {"min": 2}},
            ]
        },
        "customers": {"rules": [{"name": "named", "not_null": "name"}]},
    }
}


def shop_split(spark, **options):
    """Splits some orders on Spark, and requires what the embedded engine makes of them."""
    rows = [
        (1, date(2030, 1, 1), Decimal("5.00"), 2, "A1", 1),
        (1, date(2030, 1, 2), Decimal("6.00"), 2, "A1", 1),
        (2, date(2030, 1, 1), Decimal("-1.00"), 0, "A1\n", 1),
        (3, date(2030, 1, 1), None, 1, None, 2),
        (4, date(2030, 1, 1), Decimal("1.50"), 0, "B2", 1),
        (None, None, Decimal("1.50"), 5, "B2", 9),
    ]
    orders = pa.table(dict(zip("id day amount count code customer".split(), zip(*rows, strict=True), strict=True)))
    customers = pa.table({"id": [1, 2], "name": ["Ann", None]})
    expected = ruleroute.split(SHOP, orders, others={"customers": customers})
    others = {"customers": spark.createDataFrame(customers)}
    result = ruleroute.split(SHOP, spark.createDataFrame(orders), others=others, **options)
    assert (expected.passed.num_rows, expected.findings.num_rows) == (2, 14)
    for part in ("passed", "rejected", "held", "repeated", "findings"):
        own, theirs = getattr(result, part), getattr(expected, part)
        assert own.columns == theirs.column_names
        names = [name for name in own.columns if name != "row_id"]
        found = [row.asDict() for row in own.select(names).collect()]
        assert sorted(map(str, found)) == sorted(map(str, theirs.select(names).to_pylist())), part
    for own, theirs in zip(result.run.tables, expected.run.tables, strict=True):
        assert (own.table, own.rows, own.rates, own.rules) == (theirs.table, theirs.rows, theirs.rates, theirs.rules)
    return result
