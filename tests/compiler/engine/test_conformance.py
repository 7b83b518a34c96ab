"""Every engine runs the cases of fixtures/behaviour.yml, as far as it has the capabilities.

SQL Server takes part where RULEROUTE_TEST_SQLSERVER names one.
"""

import re
from contextlib import contextmanager
from decimal import Decimal
from types import SimpleNamespace

import duckdb
import pytest

import ruleroute
from behaviour import CASES, carry_out, found_ids
from ruleroute.engine import capabilities, registry

# What a command needs besides checking, and storing runs.
NEEDS = {
    "load": capabilities.Loads,
    "apply": capabilities.Migrates,
    "compile": capabilities.HoldsConstraints,
}
REFUSED_BY_NAME = "ruleroute cannot|has no faithful translation|are not translated"
ON_SPARK = pytest.param("spark", marks=[pytest.mark.spark, pytest.mark.slow])


def has(engine, capability):
    dialect = registry.named(engine.dialect)
    with dialect.connect(engine.url) as session:
        return isinstance(dialect, capability) or isinstance(session, capability)


def verify(step, result, engine):
    for name, counts in step.get("rows", {}).items():
        (table,) = (table for table in result.tables if table.table.endswith(f".{name}"))
        assert {count: getattr(table.rows, count) for count in counts} == counts
    if "findings" in step:
        assert found_ids(engine.url, result) == step["findings"]
    if "values" in step:
        stored = ruleroute.findings(db=engine.url, rule_names=list(step["values"])).findings
        assert {finding.rule: finding.value for finding in stored} == step["values"]
    if "history" in step:
        assert {rule.name: [r.status for r in rule.results] for rule in result.tables[0].rules} == step["history"]
    if "states" in step:
        said = {t.table.partition(".")[2]: [t.state, t.open_rows, *(r.name for r in t.rules)] for t in result.tables}
        assert {table: " ".join(map(str, words)) for table, words in said.items()} == step["states"]
    if "audit" in step:
        findings = (f for f in result.findings if f.confidence != "low")
        assert [" ".join([f.code, *f.columns, *(row["id"] for row in f.examples)]) for f in findings] == step["audit"]
    if step["run"] == "checks.sql":
        assert {rule: int(findings) for _, rule, _, findings in result} == step["result"]
    elif "result" in step:
        fields = {field: getattr(result, field) for field in step["result"]}
        assert {field: list(v) if isinstance(v, tuple) else v for field, v in fields.items()} == step["result"], result
    for query, expected in step.get("queries", {}).items():
        if engine.dialect == "spark" and "sys_" in query:  # it writes no counters back
            continue
        assert [[float(v) if isinstance(v, Decimal) else v for v in row] for row in engine.rows(query)] == expected
    assert [sql for sql in step.get("refuses", ()) if not engine.refuses(sql)] == []
    assert [sql for sql in step.get("accepts", ()) if engine.refuses(sql)] == []


def verify_as_check(step, result, url):
    """What a load finds before it loads."""
    for name, counts in step.get("rows", {}).items():
        (table,) = (table for table in result.tables if table.table.endswith(f".{name}"))
        judged = {count: counts[count] for count in ("input", "passed", "rejected") if count in counts}
        assert {count: getattr(table.rows, count) for count in judged} == judged
    if "findings" in step:
        assert found_ids(url, result) == step["findings"]


@contextmanager
def allowing(error_type, pattern, reason, case):
    try:
        yield
    except error_type as error:
        if case.get("core") or not re.search(pattern, str(error)):
            raise
        pytest.skip(reason)


def run_in_full(step, engine, work):
    if "error" in step:
        with pytest.raises(ruleroute.InputError, match=step["error"]):
            carry_out(step, engine, work)
    else:
        verify(step, carry_out(step, engine, work), engine)


def as_check(step, **more):
    options = {name: value for name, value in step.get("options", {}).items() if name not in ("dry_run", "append")}
    return {**step, "run": "check", "options": options | more}


def run_without_loading(case, engine, work):
    """Up to the first step that would change anything."""
    for step in case["steps"]:
        if step["run"] == "load" and "error" not in step:
            verify_as_check(step, carry_out(as_check(step), engine, work), engine.url)
        if step["run"] in NEEDS:
            return
        run_in_full(step, engine, work)


@pytest.mark.parametrize("engine", ["postgres", "sqlserver", "duckdb", ON_SPARK], indirect=True)
@pytest.mark.parametrize("name", CASES)
def test_case(name, engine, work):
    case = CASES[name]
    if case.get("needs") in engine.lacks:
        pytest.skip(f"this server has no {case['needs']}")
    if has(engine, capabilities.Loads):
        engine.run(case["schema"])
        for step in case["steps"]:
            run_in_full(step, engine, work)
        return
    if case["steps"][0]["run"] not in ("check", "load"):
        pytest.skip(f"it cannot {case['steps'][0]['run']}")
    with allowing(duckdb.Error, "", "it does not take the schema", case):
        engine.run(case["schema"])
    with (
        allowing(ruleroute.InputError, REFUSED_BY_NAME, "it refuses the input or a rule by name", case),
        allowing(duckdb.NotImplementedException, "", "it does not take the schema", case),
    ):
        run_without_loading(case, engine, work)


def _starts_with_a_file(case):
    step = case["steps"][0]
    return "file" in step.get("options", {}) and "error" not in step and not re.search("INSERT|REFER", case["schema"])


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if _starts_with_a_file(case)])
def test_a_file_for_an_empty_target_needs_only_the_ddl(name, work):
    step = CASES[name]["steps"][0]
    work.write("schema.sql", CASES[name]["schema"])
    verify_as_check(step, carry_out(as_check(step, ddl="schema.sql"), SimpleNamespace(url=None), work), None)


@pytest.mark.parametrize("command", NEEDS)
def test_a_command_is_refused_where_the_capability_is_lacking(command, duck, work):
    duck.run("CREATE TABLE t (a int); CREATE TABLE s (a int); INSERT INTO s VALUES (1)")
    step = {"tables": {"t": {"source": "s", "rules": [{"not_null": "a"}]}}, "run": command}
    with pytest.raises(ruleroute.InputError) as refused:
        carry_out(step, duck, work)
    assert not has(duck, NEEDS[command])
    assert NEEDS[command].ability in str(refused.value)
    assert duck.rows("SELECT * FROM t") == []
