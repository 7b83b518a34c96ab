"""What needs neither pyspark nor Java."""

import json
import subprocess
import sys

import jsonschema
import pytest

import ruleroute
from ruleroute_spark import requirements
from support import ROOT

OWN = {"dialect": "spark", "tables": {"t": {"rules": [{"name": "r", "check": "size(tags) > 0"}]}}}


@pytest.mark.parametrize("version", [None, "1.8.0_402", "11.0.2"])
def test_a_missing_or_old_java_is_named(version, work, monkeypatch, wording):
    if version:
        work.write("java/bin/java", f"#!/bin/sh\necho 'openjdk version \"{version}\"' >&2\n").chmod(0o700)
    monkeypatch.setenv("JAVA_HOME", str(work.path / "java"))
    with pytest.raises(ruleroute.InputError, match="needs Java 17") as refused:
        requirements.require_java()
    wording(str(refused.value))


def test_a_missing_pyspark_is_named(work):
    work.rules({"not_null": "id"})
    program = "import sys; sys.modules['pyspark'] = None; from ruleroute.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", program, "check", "--db", "local[2]"], capture_output=True, text=True, check=False
    )
    assert (done.returncode, "pip install 'ruleroute[spark]'" in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize("dialect", ["postgres", "sqlserver", "duckdb"])
def test_other_engines_refuse_its_rules_by_name(dialect):
    with pytest.raises(ruleroute.InputError, match="SQL in the dialect spark has no faithful translation"):
        ruleroute.explain(OWN, dialect=dialect)


def test_its_rules_are_classified_and_linted_with_its_own_ddl(work):
    ddl = work.write("t.sql", "CREATE TABLE t (n INT NOT NULL, at TIMESTAMP, s STRUCT<a: DECIMAL(4, 2)>) USING delta;")
    tests = ["n > 5", "n < 2", "at < now()", "try_sum(n) > 0", "s.a > 0", "n > lag(n) OVER (ORDER BY at)"]
    rules = {"dialect": "spark", "tables": {"t": {"rules": [{"check": test} for test in tests]}}}
    classes = [rule.rule_class for rule in ruleroute.explain(rules, ddl=ddl).rules]
    assert classes == ["single-row", "single-row", "temporal", "cross-row", "single-row", "cross-row"]
    assert "contradiction" in [problem.code for problem in ruleroute.lint(rules, ddl=ddl).problems]
    work.write("t.sql", "CREATE TABLE t (n INT, CONSTRAINT c CHECK (n > 0));")
    with pytest.raises(ruleroute.InputError, match="Write constraints as rules"):
        ruleroute.explain(rules, ddl=ddl)


def test_the_editors_schema_knows_every_dialect():
    schema = json.loads((ROOT / "ruleroute.schema.json").read_text(encoding="utf-8"))
    for dialect in ("duckdb", "spark"):
        jsonschema.validate({"dialect": dialect, "tables": {"t": {"rules": [{"check": {dialect: "a"}}]}}}, schema)


def test_options_that_do_not_suit_the_engine_are_refused(work, wording):
    work.rules({"not_null": "id"}, file="t.csv")
    for command in [
        "load --db local[2]",
        "check --db local[2] --publish",
        "check --db local[2] --passed good.csv",
        "check --db local[2] --store-db sc://host",
        "check --db local[2] --store-db duckdb:///runs.duckdb --no-store",
        "check --db local[0]",
        "check --findings found",
        "check --store-db duckdb:///runs.duckdb",
    ]:
        wording(work.refusal(*command.split()))
