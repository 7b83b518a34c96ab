"""The examples of docs/spark.md."""

import re

import pytest

import ruleroute
from support import ROOT

PAGE = (ROOT / "docs/spark.md").read_text(encoding="utf-8")
RULES, GATE, STREAM = re.findall(r"^```(?:yaml|python)\n(.*?)^```$", PAGE, re.M | re.S)


def run(recipe, work):
    """The session was started in another folder."""
    work.write("ruleroute.yml", RULES)
    exec(re.sub(r'"(lake|stream|incoming|progress)\b', rf'"{work.path}/\1', recipe), {})
    assert list((work.path / "scratch").iterdir()) == []


@pytest.mark.usefixtures("spark")
def test_a_gate_before_a_write(work):
    run(GATE, work)


@pytest.mark.usefixtures("spark")
def test_a_gate_in_a_stream(work):
    run(STREAM, work)
    assert [finding.rule for finding in ruleroute.findings().findings] == ["positive"]


@pytest.mark.slow
def test_a_batch_can_refer_to_a_frame_of_the_outer_session(spark, work):
    spark.range(3).write.parquet(f"{work.path}/incoming")
    rules = {"tables": {"t": {"rules": [{"foreign_key": "id", "references": "p (id)"}]}}}
    passed = []

    def gate(batch, number):
        passed.extend(row.id for row in ruleroute.split(rules, batch, others={"p": spark.range(2)}).passed.collect())

    stream = spark.readStream.schema("id long").parquet(f"{work.path}/incoming").writeStream.foreachBatch(gate)
    stream.option("checkpointLocation", f"{work.path}/progress").trigger(availableNow=True).start().awaitTermination()
    assert sorted(passed) == [0, 1]
