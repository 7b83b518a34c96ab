"""`check` on Spark: catalog tables and files, what it writes, and where its runs are stored."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ruleroute
from sparks import MASTER, settings

slow = pytest.mark.slow


def read(path, *columns):
    return sorted(zip(*pq.read_table(path, columns=list(columns)).to_pydict().values(), strict=True))


def write(path, **columns):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


def test_files_are_checked_against_a_table_of_the_catalog_and_written_in_halves(spark_catalog, work, wording):
    spark_catalog.run("CREATE TABLE customers (id int); INSERT INTO customers VALUES (1)")
    write("in [1]/day=01/a.parquet", id=[1, 2], customer=[1, 9])
    write("in [1]/day=02/b.parquet", id=[3], customer=[1], note=["new"])
    work.rules(
        {"name": "known", "foreign_key": "customer", "references": "customers (id)"}, table="orders", file="in [1]"
    )
    command = ["check", "--db", MASTER, "--passed", "good", "--rejected", "bad.parquet", "--findings", "found"]
    done = work.cli(*command)
    assert done.exit_code == 1, done.output
    wording(done.stdout)
    assert read("good/orders.parquet", "id", "note", "day") == [(1, None, "01"), (3, "new", "02")]
    assert read("bad.parquet", "id", "sys_rules", "ruleroute_line") == [(2, ["known"], 2)]
    ((rule, line, value, file),) = read("found", "rule", "row_id", "value", "file")
    assert (rule, line, json.loads(value), file) == (
        "known",
        2,
        {"customer": "9"},
        f"{work.path}/in [1]/day=01/a.parquet",
    )
    wording(work.refusal(*command))
    assert len(read("good/orders.parquet", "id")) == 2
    assert [(r.rows.input, r.rows.rejected) for r in ruleroute.history(db=MASTER).tables[0].runs] == [(3, 1)]


@slow
@pytest.mark.parametrize("place", ["local", "database"])
def test_the_store_has_the_counts_and_a_sample(place, spark_catalog, db, work):
    spark_catalog.run("CREATE TABLE t AS SELECT range AS id, 'a' || range AS email FROM range(300)")
    rules = [{"name": "low", "check": "id < 50 AND email <> ''"}, {"volume": {"same": "day", "min_periods": 1}}]
    work.tables({"t": {"rules": rules}}, dialect="spark")
    store = {"db": db.url} if place == "database" else {}
    options = {"db": MASTER, "store_db": store.get("db")}
    ruleroute.check(as_of="2030-01-01", passed="good.parquet", **options)
    assert read("good.parquet", "id") == [(id,) for id in range(50)]
    found = ruleroute.findings(**store)
    assert found.total == 100
    assert "of these 250 findings" in found.warnings[0]
    spark_catalog.run("DELETE FROM t WHERE id >= 40")
    run = ruleroute.check(as_of="2030-01-02", **options)
    assert [rule.status for rule in run.tables[0].rules] == ["passed", "failed"]
    assert [
        (table.state, [rule.name for rule in table.rules])
        for table in ruleroute.status(as_of="2030-01-02", **store).tables
    ] == [("failing", ["volume"])]
    ruleroute.report(out="report.html", **store)
    assert "volume" in Path("report.html").read_text(encoding="utf-8")
    assert (work.path / ".ruleroute").exists() == (place == "local")
    work.tables({"t": {"columns": {"email": {"pii": True}}, "rules": rules}}, dialect="spark")
    assert "a50" in str(found)
    assert "a50" not in str(ruleroute.findings(run=1, **store))


@slow
def test_a_view_has_the_masks_of_its_table(spark_catalog, spark, work):
    spark_catalog.run("CREATE TABLE people (id int, email text); INSERT INTO people VALUES (1, 'ann@example.org')")
    spark.sql("CREATE VIEW contacts AS SELECT id, upper(email) AS address FROM spark_catalog.default.people")
    rules = [{"check": "address = '' AND id = 0"}]
    work.tables({"people": {"columns": {"email": {"pii": True}}}, "contacts": {"rules": rules}})
    try:
        (table,) = ruleroute.check(db=MASTER, tables="contacts").tables
    finally:
        spark.sql("DROP VIEW contacts")
    assert table.rules[0].examples[0].value == {"address": ruleroute.diagnostics.MASK, "id": "1"}


@slow
def test_a_table_of_another_database_takes_rows_in_its_own_types(spark, work):
    spark.sql("CREATE DATABASE sales")
    try:
        spark.sql("CREATE TABLE sales.t (Id int, code varchar(2), flag char(2), n int DEFAULT 7) USING parquet")
        spark.sql("INSERT INTO sales.t VALUES (1, 'a', 'x', 1)")
        work.write("t.csv", "id,code,flag\n1,b,x\n2,abc,x\n3,c,x \n")
        work.rules({"unique": "id"}, {"name": "usual", "check": "flag = 'x' AND n = 7"}, table="sales.t")
        (table,) = ruleroute.check(db=MASTER, file="t.csv").tables
        assert {rule.name: [e.line for e in rule.examples] for rule in table.rules} == {
            "id_unique": [2],
            "usual": [],
            "code_type": [3],
        }
        (table,) = ruleroute.check(db=MASTER).tables
        assert [rule.findings for rule in table.rules] == [0, 1]
    finally:
        spark.sql("DROP DATABASE sales CASCADE")


@slow
def test_wrong_input_is_refused_before_any_row_is_read(spark_catalog, work, wording):
    spark_catalog.run("CREATE TABLE orders (id int)")
    write("t.parquet", id=[1])
    write("delta/part.parquet", id=[1])
    work.write("delta/_delta_log/0.json", "{}")
    work.write("t.csv", "id\n1\n")
    for name in ("_late.parquet", "nested/a.parquet", "nested/late/b.parquet"):
        write(name, id=[1])
    work.write("texts/t.csv", "id\n1\n")
    work.rules({"not_null": "id"}, table="order")
    for options in [
        [],
        ["--source", "nowhere", "orders"],
        ["--file", "t.parquet", "--file", "_late.parquet"],
        ["--file", "nested"],
        ["--file", "nested/late", "--file", "nested/late/b.parquet"],
        ["--file", "delta"],
        ["--file", "delta/*.parquet"],
        ["--file", "t.parquet", "--file", "t.csv"],
        ["--file", "t.parquet", "--passed", "t.parquet"],
        ["--file", "t.parquet", "--passed", "out", "--rejected", "out"],
        ["--file", "t.parquet", "--findings", "texts"],
        ["--file", "t.parquet", "--memory-limit", "1GB"],
    ]:
        wording(work.refusal("check", "--db", MASTER, *options))
    assert "Spark cannot read this" in work.refusal("check", "--db", MASTER, "--file", "texts")
    wording(work.refusal("check", "--db", "local[1]", "--file", "t.parquet"))
    assert not Path("out").exists()


@slow
@pytest.mark.spark
def test_the_command_starts_a_spark_of_its_own(work):
    write("t.parquet", id=[1, None])
    work.rules({"not_null": "id"})
    lines = (
        f"{name} {value}\n" for name, value in settings(work.path).items() if not re.search("memory|warehouse", name)
    )
    work.write("conf/spark-defaults.conf", "".join(lines))
    command = [
        sys.executable,
        "-m",
        "ruleroute",
        "check",
        "--db",
        "local[1]",
        "--file",
        "t.parquet",
        "--format",
        "json",
    ]
    command += ["--memory-limit", "900MB", "--scratch", "scratch"]
    environment = os.environ | {"SPARK_CONF_DIR": str(work.path / "conf"), "SPARK_LOCAL_DIRS": str(work.path)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 1, done.stderr
    run = json.loads(done.stdout)
    assert (run["engine"], run["tables"][0]["rows"]["rejected"]) == ("spark", 1)
    assert list(Path("scratch").iterdir()) == []
    assert not Path("spark-warehouse").exists()


@slow
def test_the_rule_files_ddl_outranks_a_table_of_the_catalog(spark_catalog, work):
    spark_catalog.run("CREATE TABLE t (id bigint, state text)")
    work.write("schema.sql", "CREATE TABLE t (id bigint PRIMARY KEY, state text NOT NULL DEFAULT 'new')")
    write("a.parquet", id=[1, 1, 2], state=["x", "x", "x"])
    write("b.parquet", id=[3])
    work.tables({"t": {"file": "a.parquet"}}, ddl="schema.sql")
    assert ruleroute.check(db=MASTER, store=False).tables[0].rows.rejected == 2
    assert "only some files" in work.refusal("check", "--db", MASTER, "--file", "*.parquet")


@slow
@pytest.mark.usefixtures("spark")
def test_pii_stays_out_of_the_names_of_files_and_away_from_other_users(work):
    write("people/born=1980-02-03/a.parquet", id=[None, 1])
    work.rules({"not_null": "id"}, file="people", columns={"born": {"pii": True}})
    run = ruleroute.check(db=MASTER, findings="found", rejected="bad.parquet")
    assert "a.parquet" in run.tables[0].rules[0].examples[0].file
    assert "1980" not in str((run.tables[0].rules, read("found", "file", "value"), ruleroute.findings()))
    assert read("bad.parquet", "born") == [("1980-02-03",)]
    assert Path("bad.parquet").stat().st_mode & 0o077 == 0


@slow
@pytest.mark.usefixtures("spark")
def test_a_tie_falls_alike_whether_or_not_the_rows_are_written(work):
    write("t.parquet", note=["b", "a"], id=[1, 2], code=[7, 7], rank=[0, 0])
    work.write("twice.csv", "id,note,Note\n1,a,b\n")
    work.tables({"t": {"file": "t.parquet", "key": "id", "rules": [{"unique": "code", "keep": "rank"}]}})
    for options in ({}, {"passed": "good.parquet"}):
        (table,) = ruleroute.check(db=MASTER, store=False, **options).tables
        assert [example.row_key for example in table.rules[0].examples] == [{"id": "1"}]
    work.rules({"not_null": "id"}, file="twice.csv")
    ruleroute.check(db=MASTER, store=False, passed="twice.parquet")
    assert pq.read_table("twice.parquet").column_names == ["id", "note", "note#3"]


@slow
def test_a_column_may_be_called_as_a_table_or_an_alias_is(spark_catalog, work):
    columns = "id int, f int, r int, t int, x int, s int"
    spark_catalog.run(
        f"CREATE TABLE orders ({columns}); CREATE TABLE p (id int, orders int); CREATE TABLE s ({columns});"
        "INSERT INTO p VALUES (1, 0); INSERT INTO orders VALUES (1, 1, 1, 1, 1, 1);"
        "INSERT INTO s FROM orders UNION ALL FROM orders UNION ALL VALUES (2, 2, 2, 2, 2, 2), (2, 1, 1, 1, 1, 1)"
    )
    rules = [{"primary_key": "id"}, {"foreign_key": "f", "references": "p (id)"}]
    work.rules(*rules, table="orders", source="s", repeats="collapse")
    (table,) = ruleroute.check(db=MASTER, store=False).tables
    assert ([rule.findings for rule in table.rules], table.rows.rejected) == ([2, 1], 2)
