"""`split` on Spark frames."""

import json
from collections import Counter
from datetime import datetime

import pyarrow as pa
import pytest

import ruleroute
from ruleroute.model.results import PARENT_FELL
from sparks import frame, set_for_now, shop_split, values

slow = pytest.mark.slow


def rules_of(*rules, dialect="postgres", **settings):
    return {"dialect": dialect, "tables": {"t": {**settings, "rules": list(rules)}}}


def rejected_for(result, column="id"):
    return {row[column]: row.sys_rules for row in result.rejected.collect()}


def test_a_frame_is_split_as_an_arrow_table_is_and_the_session_stays_as_it_was(spark):
    before = spark.conf.getAll, spark.catalog.listTables()
    shop_split(spark)
    assert (spark.conf.getAll, spark.catalog.listTables()) == before


@slow
def test_the_verdicts_are_the_same_without_ansi_mode_and_with_other_settings(spark, tmp_path):
    others = {"spark.sql.timestampType": "TIMESTAMP_NTZ", "spark.sql.caseSensitive": "true"}
    others |= {"spark.sql.adaptive.enabled": "false", "spark.sql.autoBroadcastJoinThreshold": "-1"}
    with set_for_now(spark, {"spark.sql.ansi.enabled": "false", **others}):
        shop_split(spark)


def test_a_source_that_differs_with_each_reading_is_split_exactly(spark, tmp_path):
    """uuid() and rand() would repeat themselves, since their seeds are part of the plan."""
    drawn = "CAST(CAST(java_method('java.lang.Math', 'random') AS DOUBLE) * 400 AS INT)"
    source = spark.range(300, numPartitions=3).selectExpr("id", f"{drawn} AS n", "NULL AS nothing")
    assert values(source) != values(source)
    rules = rules_of({"name": "small", "check": "n < 300"}, {"name": "once", "unique": "n"})
    with ruleroute.split(rules, source, scratch=tmp_path / "scratch") as result:
        passed, rejected = values(result.passed), values(result.rejected)
        assert (passed, rejected) == (values(result.passed), values(result.rejected))
        assert sorted(row[0] for row in passed + rejected) == list(range(300))
        times = Counter(row[1] for row in passed + rejected)
        assert [row[:2] for row in passed] == sorted(
            r[:2] for r in passed + rejected if r[1] < 300 and times[r[1]] == 1
        )
        assert result.passed.dtypes == source.dtypes
    assert list((tmp_path / "scratch").iterdir()) == []
    with pytest.raises(Exception, match=r"FILE_NOT_EXIST|PATH_NOT_FOUND"):
        result.passed.collect()


@slow
def test_identical_rows_are_each_in_one_part_and_ties_go_by_the_values(spark):
    rows = [(1, 5, "b"), (1, 5, "a"), (1, 5, "a"), (1, 9, "0"), (2, 1, "x"), (2, 1, "x")]
    rules = rules_of({"name": "one", "unique": "id", "keep": "rank"})
    for order in (rows, rows[::-1]):
        result = ruleroute.split(rules, frame(spark, "id rank note", order).repartition(3))
        assert values(result.passed) == [(1, 5, "a"), (2, 1, "x")]
        assert [row[:3] for row in values(result.rejected)] == [(1, 5, "a"), (1, 5, "b"), (1, 9, "0"), (2, 1, "x")]
    result = ruleroute.split(
        rules_of({"unique": "id", "keep": "rank"}, repeats="collapse"), frame(spark, "id rank note", rows)
    )
    assert values(result.repeated) == [(1, 5, "a"), (2, 1, "x")]
    assert (result.passed.count(), result.rejected.count()) == (2, 2)


@slow
def test_the_gate_holds_the_rows_that_pass(spark):
    rules = rules_of({"check": "id > 1"}, {"name": "filled", "null_rate": "note", "max": "10%"})
    result = ruleroute.split(rules, frame(spark, "id note", [(1, "a"), (2, None), (3, "c")]))
    assert (values(result.passed), values(result.held), result.rejected.count()) == ([], [(2, None), (3, "c")], 1)
    assert (result.passed.schema, result.ok) == (result.held.schema, False)
    assert result.findings.where("rule = 'filled' AND row_id IS NULL").count() == 1
    with pytest.raises(ruleroute.RulesFailed):
        result.raise_for_status()


@slow
def test_columns_of_any_name_and_type_come_back_as_they_were(spark, tmp_path):
    source = spark.sql(
        "SELECT id AS `Order Id`, map('k', id) AS m, named_struct('a b', array(id)) AS s, parse_json('[1]') AS v, "
        "X'00' AS raw, INTERVAL 1 DAY AS span, 'A' COLLATE UTF8_LCASE AS folded, 1 AS sys_error, 2 AS ruleroute_row, "
        "TIMESTAMP '2020-01-01 10:00:00.123456' AS at, 1Y AS tiny, 3 AS x, 4 AS y FROM range(3)"
    )
    source = source.toDF(*source.columns[:-2], "a.b`${java.home}", "")
    rules = rules_of(
        {"check": "order_id > 0 AND folded <> 'a' AND tiny + 200 > 0"}, {"unique": "order_id", "keep": "at"}
    )
    for options in ({}, {"scratch": tmp_path}):
        result = ruleroute.split(rules, source, **options)
        assert result.passed.dtypes == source.dtypes
        assert str(values(result.passed)) == str(values(source.where("`Order Id` > 0")))
        assert result.rejected.columns[7] == "sys_error_given"


@slow
def test_a_frame_without_rows_passes(spark):
    result = ruleroute.split(rules_of({"primary_key": "id"}, {"check": "id > 0"}), spark.range(0))
    assert (result.ok, result.passed.count(), result.rejected.count(), result.findings.count()) == (True, 0, 0, 0)
    assert result.findings.columns == ["table", "rule", "severity", "row_id", "row_key", "value", "message"]


@slow
def test_a_chain_of_any_length_falls_with_its_first_row(spark):
    chain = spark.range(1, 1001).selectExpr("id", "IF(id = 1, NULL, id - 1) AS boss")
    rules = rules_of({"primary_key": "id"}, {"check": "id <> 10"}, {"foreign_key": "boss", "references": "t (id)"})
    result = ruleroute.split(rules, chain)
    assert [row[0] for row in values(result.passed)] == list(range(1, 10))
    assert result.findings.where(result.findings.message.endswith(PARENT_FELL)).count() == 990


@slow
def test_no_task_gets_the_rows_of_a_key_that_has_half_of_them(spark):
    rows = spark.range(1_200_000, numPartitions=8).selectExpr("id", "IF(id % 2 = 0, 0, id) AS k", "id DIV 4 AS pair")
    rules = rules_of(
        {"name": "one", "unique": "k", "keep": "id DESC"}, {"name": "two", "unique": ["k", "pair"], "severity": "W"}
    )
    store = spark.sparkContext._jsc.sc().statusStore()
    tracker = spark.sparkContext.statusTracker()
    spark.sparkContext.setJobGroup("skew", "")
    with set_for_now(
        spark, {"spark.sql.shuffle.partitions": "16", "spark.sql.adaptive.coalescePartitions.enabled": "false"}
    ):
        result = ruleroute.split(rules, rows)
    spark.sparkContext.setJobGroup(None, None)
    assert (result.passed.count(), result.passed.where("k = 0").first().id) == (600_001, 1_199_998)
    most = []
    for job in tracker.getJobIdsForGroup("skew"):
        for stage in tracker.getJobInfo(job).stageIds:
            tasks = store.taskList(stage, 0, 100)
            most += [
                tasks.apply(at).taskMetrics().get().shuffleReadMetrics().recordsRead() for at in range(tasks.size())
            ]
    assert 0 < max(most) < 300_000


@slow
def test_rules_in_sparks_own_sql_run_untouched(spark, wording):
    source = spark.sql(
        "SELECT * FROM VALUES (1, named_struct('city', 'Ulm'), array(1, 2), 'it\\'s'), "
        "(2, named_struct('city', ''), array(0), '$' || '{x}'), (2, NULL, NULL, 'no') AS t (id, address, counts, note)"
    )
    rules = rules_of(
        {"name": "city", "check": "length(address.city) > 0"},
        {"name": "counted", "check": "forall(counts, n -> n > 0) AND note RLIKE r'\\S'"},
        {"name": "listed", "accepted_values": "note", "values": ["it's", "${x}"]},
        {"name": "fresh", "check": "date_add(DATE '2030-01-01', id) <= current_date()", "severity": "W"},
        {
            "name": "twice",
            "query": "SELECT id, count(*) AS n FROM {{source}} GROUP BY id HAVING n > 1",
            "severity": "W",
        },
        {
            "name": "other",
            "query": "SELECT * FROM ref.known WHERE id NOT IN (SELECT id FROM {{source}})",
            "severity": "W",
        },
        dialect="spark",
    )
    result = ruleroute.split(rules, source, others={"ref.known": spark.range(1, 4)}, as_of="2030-01-02")
    assert rejected_for(result, "note") == {"${x}": ["city", "counted", "fresh"], "no": ["listed", "fresh"]}
    found = {row.rule: json.loads(row.value) for row in result.findings.where("row_id IS NULL").collect()}
    assert found == {"twice": {"id": "2", "n": "2"}, "other": {"id": "3"}}


@slow
def test_a_rule_of_sparks_that_fails_is_named(spark):
    rows = spark.range(3)
    with pytest.raises(ruleroute.InputError, match=r"(?s)<rules>:\d+.*UNRESOLVED_ROUTINE.*nonsense"):
        ruleroute.split(rules_of({"check": "id >= 0"}, {"check": "nonsense(id)"}, dialect="spark"), rows)
    dividing = rules_of({"check": "id >= 0"}, {"name": "share", "check": "6 / id > 1"}, dialect="spark")
    with pytest.raises(ruleroute.RunError, match=r"could not run rule share .*DIVIDE_BY_ZERO"):
        ruleroute.split(dividing, rows)
    with set_for_now(spark, {"spark.sql.ansi.enabled": "false"}):
        assert "ANSI mode is off" in ruleroute.split(dividing, rows).warnings[0]
        with pytest.raises(ruleroute.RunError, match="could not run rule total"):
            ruleroute.split(rules_of({"name": "total", "check": "sum(6 / id) > 1"}), rows)
    slow_query = {
        "name": "long",
        "query": "SELECT * FROM range(9000000000000) WHERE hash(id) + 0.5 = 0",
        "timeout": "1s",
    }
    with pytest.raises(ruleroute.RunError, match="takes over 1 seconds"):
        ruleroute.split(rules_of(slow_query, dialect="spark"), rows)
    assert [view for view in spark.catalog.listTables() if view.isTemporary] == []


@slow
def test_a_key_that_raises_on_a_row_is_a_finding_of_that_row(spark):
    rules = rules_of(
        {"name": "key", "unique": "6 / n", "where": "id > 0"}, {"name": "few", "unique": "id", "where": "1 / n = 9"}
    )
    result = ruleroute.split(rules, frame(spark, "id n", [(0, 0), (1, 0), (2, 4), (3, 5), (4, 1)]))
    assert rejected_for(result) == {0: ["few"], 1: ["key", "few"], 2: ["key"], 3: ["key"]}
    assert result.run.tables[0].rates.duplicate == 0.4


@slow
def test_values_are_judged_as_the_ddl_would_store_them(spark, work):
    ddl = (
        "CREATE TABLE t (id int PRIMARY KEY, price numeric(4,2), day date, name varchar(2), at timestamp DEFAULT now())"
    )
    rows = [
        (1.0, 1.005, "31.01.2020", "ab"),
        (1.5, 1.0, None, None),
        (3.0, 99.995, None, "a\0"),
        (4.0, None, "x", "abc"),
    ]
    rules = rules_of({"name": "rounded", "check": "price = 1.01 AND day = '2020-01-31'"})
    result = ruleroute.split(rules, frame(spark, "id price day name", rows), ddl=work.write("schema.sql", ddl))
    assert rejected_for(result) == {
        1.5: ["rounded", "id_type"],
        3.0: ["price_type", "well_formed"],
        4.0: ["day_type", "name_type"],
    }
    assert values(result.passed) == rows[:1]


@slow
def test_an_hour_that_the_sessions_zone_has_twice_is_the_second(spark, db):
    times = [datetime(2020, 10, 25, 2, 30), datetime(2020, 3, 29, 2, 30), datetime(2020, 10, 24, 2, 30)]
    test = "extract(hour from (at::timestamptz + interval '1 day 1 hour') AT TIME ZONE 'UTC') = 2"
    test += " OR at::timestamptz = '2020-03-29 01:30Z'"
    db.run("SET TimeZone = 'Europe/Berlin'")
    expected = [db.rows(f"SELECT {test} FROM (SELECT timestamp '{at}') AS t (at)")[0][0] for at in times]
    source = spark.sql(
        "SELECT * FROM VALUES "
        + ", ".join(f"({n}, TIMESTAMP_NTZ '{at}')" for n, at in enumerate(times))
        + " AS t (id, at)"
    )
    with set_for_now(spark, {"spark.sql.session.timeZone": "Europe/Berlin"}):
        result = ruleroute.split(rules_of({"fail_when": test}), source)
    assert sorted(rejected_for(result)) == [n for n, is_true in enumerate(expected) if is_true] == [0, 1, 2]


@slow
def test_pii_is_masked_in_findings_and_errors_and_whole_in_the_halves(spark, work):
    source = frame(spark, "id email", [(1, "ann@example.org"), (2, "ann@example.org")])
    marked = {"columns": {"email": {"pii": True}}, "key": "email"}
    work.tables({"t": {**marked, "rules": [{"unique": "email"}]}})
    result = ruleroute.split("ruleroute.yml", source, store=True)
    shown = str((result.findings.collect(), result.run, ruleroute.findings()))
    assert "email" in shown
    assert "ann@" not in shown
    assert result.rejected.first().email == "ann@example.org"
    with pytest.raises(ruleroute.RunError, match="CAST_INVALID_INPUT") as raised:
        ruleroute.split(rules_of({"check": "CAST(upper(email) AS INT) > 0"}, dialect="spark", **marked), source)
    assert ("ANN@" in str(raised.value), raised.value.__cause__) == (False, None)


def test_what_cannot_be_done_is_refused_by_name(spark, wording):
    rows = spark.range(2).selectExpr("id", "map(1, 2) AS m")
    plain = rules_of({"not_null": "id"})
    attempts = [
        (rules_of({"exclusion": ["id WITH ="]}), rows, {}),
        (rules_of({"unique": "m"}), rows, {}),
        (rules_of({"check": "id > 0"}, dialect="duckdb"), rows, {}),
        (rules_of({"query": "SELECT 1"}), rows, {}),
        (plain, spark.readStream.format("rate").load(), {}),
        (plain, rows, {"others": {"p": pa.table({"id": [1]})}}),
        (plain, rows, {"memory_limit": "1GB"}),
        (plain, pa.table({"id": [1]}), {"scratch": "folder"}),
    ]
    for rules, source, options in attempts:
        with pytest.raises(ruleroute.InputError) as refused:
            ruleroute.split(rules, source, **options)
        wording(str(refused.value))
