"""Every engine runs the cases of fixtures/behaviour.yml, as far as it has the capabilities.

SQL Server takes part where RULEROUTE_TEST_SQLSERVER names one.
"""

import re
from contextlib import contextmanager
from decimal import Decimal

import duckdb
import pytest

import ruleroute
from behaviour import CASES, carry_out, found_ids
from ruleroute.engine import capabilities, registry

# What a command needs besides the core. A check that is not stored needs nothing.
NEEDS = {
    "load": capabilities.Loads,
    "findings": capabilities.StoresRuns,
    "history": capabilities.StoresRuns,
    "apply": capabilities.Migrates,
    "compile": capabilities.HoldsConstraints,
}
REFUSED_BY_NAME = "ruleroute cannot|has no faithful translation|are not translated"


def has(engine, capability):
    dialect = registry.named(engine.dialect)
    with dialect.connect(engine.url) as session:
        return isinstance(dialect, capability) or isinstance(session, capability)


def verify(step, result, engine):
    for name, counts in step.get("rows", {}).items():
        (table,) = (table for table in result.tables if table.table.endswith(f".{name}"))
        assert {count: getattr(table.rows, count) for count in counts} == counts
    if "findings" in step:
        assert found_ids(engine, result) == step["findings"]
    if "values" in step:
        stored = ruleroute.findings(db=engine.url, rule_names=list(step["values"])).findings
        assert {finding.rule: finding.value for finding in stored} == step["values"]
    if "history" in step:
        assert {rule.name: [r.status for r in rule.results] for rule in result.tables[0].rules} == step["history"]
    if "audit" in step:
        findings = (f for f in result.findings if f.confidence != "low")
        assert [" ".join([f.code, *f.columns, *(row["id"] for row in f.examples)]) for f in findings] == step["audit"]
    if step["run"] == "checks.sql":
        assert {rule: int(findings) for _, rule, _, findings in result} == step["result"]
    elif "result" in step:
        fields = {field: getattr(result, field) for field in step["result"]}
        assert {field: list(v) if isinstance(v, tuple) else v for field, v in fields.items()} == step["result"], result
    for query, expected in step.get("queries", {}).items():
        assert [[float(v) if isinstance(v, Decimal) else v for v in row] for row in engine.rows(query)] == expected
    assert [sql for sql in step.get("refuses", ()) if not engine.refuses(sql)] == []
    assert [sql for sql in step.get("accepts", ()) if engine.refuses(sql)] == []


def verify_counts(step, result):
    """What a run shows without a store, and before a load."""
    for name, counts in step.get("rows", {}).items():
        (table,) = (table for table in result.tables if table.table.endswith(f".{name}"))
        judged = {count: counts[count] for count in ("input", "passed", "rejected") if count in counts}
        assert {count: getattr(table.rows, count) for count in judged} == judged
    if "findings" in step:
        found = {rule.name: rule.findings for table in result.tables for rule in table.rules if rule.findings}
        assert found == {rule: len(ids) for rule, ids in step["findings"].items()}


@contextmanager
def allowing(error_type, pattern, reason, case):
    try:
        yield
    except error_type as error:
        if case.get("core") or not re.search(pattern, str(error)):
            raise
        pytest.skip(reason)


def run_in_full(case, engine, work):
    for step in case["steps"]:
        if "error" in step:
            with pytest.raises(ruleroute.InputError, match=step["error"]):
                carry_out(step, engine, work)
        else:
            verify(step, carry_out(step, engine, work), engine)


def run_with_the_core(case, engine, work):
    """Up to the first step that would change anything."""
    for step in case["steps"]:
        if step["run"] not in ("check", "load") or "error" in step:
            return
        options = {name: value for name, value in step.get("options", {}).items() if name != "dry_run"}
        verify_counts(step, carry_out({**step, "run": "check", "options": {**options, "store": False}}, engine, work))
        if step["run"] == "load":
            return


@pytest.mark.parametrize("engine", ["postgres", "sqlserver", "duckdb"], indirect=True)
@pytest.mark.parametrize("name", CASES)
def test_case(name, engine, work):
    case = CASES[name]
    if case.get("needs") in engine.lacks:
        pytest.skip(f"this server has no {case['needs']}")
    if all(has(engine, capability) for capability in (capabilities.StoresRuns, capabilities.Loads)):
        engine.run(case["schema"])
        run_in_full(case, engine, work)
        return
    if case["steps"][0]["run"] not in ("check", "load"):
        pytest.skip(f"it cannot {case['steps'][0]['run']}")
    with allowing(duckdb.Error, "", "it does not take the schema", case):
        engine.run(case["schema"])
    with allowing(ruleroute.InputError, REFUSED_BY_NAME, "it refuses the input or a rule by name", case):
        run_with_the_core(case, engine, work)


@pytest.mark.parametrize("command", NEEDS)
def test_a_command_is_refused_where_the_capability_is_lacking(command, duck, work):
    duck.run("CREATE TABLE t (a int); CREATE TABLE s (a int); INSERT INTO s VALUES (1)")
    step = {"tables": {"t": {"source": "s", "rules": [{"not_null": "a"}]}}, "run": command}
    with pytest.raises(ruleroute.InputError) as refused:
        carry_out(step, duck, work)
    assert not has(duck, NEEDS[command])
    assert NEEDS[command].ability in str(refused.value)
    assert duck.rows("SELECT * FROM t") == []
