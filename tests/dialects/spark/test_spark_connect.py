"""Over Spark Connect, where a frame is only a plan that the server resolves each time."""

import socket

import pyarrow.parquet as pq
import pytest

import ruleroute
from sparks import shop_split


def test_a_frame_is_split_as_on_a_classic_session(spark_connect):
    before = spark_connect.conf.getAll
    result = shop_split(spark_connect)
    assert ".connect." in type(result.passed).__module__
    assert (spark_connect.conf.getAll, spark_connect.sql("SHOW VIEWS").count()) == (before, 0)


@pytest.mark.slow
def test_a_frame_is_split_through_scratch(spark_connect, tmp_path):
    shop_split(spark_connect, scratch=tmp_path / "scratch").release()
    assert list((tmp_path / "scratch").iterdir()) == []


@pytest.mark.slow
def test_files_are_checked_and_a_query_is_stopped(connect_url, work):
    work.write("t.csv", "id;day\n1;31.01.2030\n2;01.01.1999\n")
    rules = [
        {"check": "day > '2000-01-01'"},
        {"query": {"spark": "SELECT * FROM {{source}} WHERE id = '1'"}, "severity": "W"},
    ]
    work.rules(*rules, file="t.csv")
    run = ruleroute.check(db=connect_url, passed="good.parquet", findings="found")
    assert [rule.findings for rule in run.tables[0].rules] == [1, 1]
    assert pq.read_table("good.parquet").to_pylist() == [{"id": "1", "day": "31.01.2030"}]
    assert sorted(pq.read_table("found")["severity"].to_pylist()) == ["E", "W"]
    endless = {"spark": "SELECT * FROM range(9000000000000) WHERE hash(id) + 0.5 = 0"}
    work.rules({"query": endless, "timeout": "1s"}, file="t.csv")
    with pytest.raises(ruleroute.RunError, match="takes over 1 seconds"):
        ruleroute.check(db=connect_url)


@pytest.mark.slow
@pytest.mark.spark
def test_a_server_that_is_not_there_is_an_error_without_its_token(work):
    work.rules({"not_null": "id"})
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        done = work.cli("check", "--db", f"sc://127.0.0.1:{closed.getsockname()[1]}/;token=hush")
    assert done.exit_code == 3
    assert "could not connect to Spark" in done.stderr
    assert "hush" not in done.output
