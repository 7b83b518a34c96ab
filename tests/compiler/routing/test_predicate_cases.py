"""The classified predicates of fixtures/predicates, with types from a server, from DDL and from nowhere."""

import json

import psycopg
import pytest

import ruleroute
from support import FIXTURES

DDL = FIXTURES / "predicates/predicates.sql"
CASES = [
    line.split("\t")[:2]
    for name in ("predicates.tsv", "more.tsv")
    for line in (FIXTURES / "predicates" / name).read_text(encoding="utf-8").splitlines()[1:]
]


@pytest.fixture(scope="module")
def rules(tmp_path_factory):
    path = tmp_path_factory.mktemp("cases") / "rules.json"
    listed = [{"name": f"case_{number}", "check": predicate} for number, (predicate, _) in enumerate(CASES)]
    path.write_text(json.dumps({"tables": {"t": {"rules": listed}}}))
    return path


@pytest.fixture(scope="module")
def loaded(module_db):
    module_db.script(DDL)
    return module_db


def label(rule):
    return "not-immutable" if (rule.rule_class, rule.route) == ("single-row", "pipeline") else rule.rule_class


@pytest.mark.parametrize("types", ["database", "ddl"])
def test_every_case_gets_its_class(rules, loaded, types):
    routed = ruleroute.explain(rules, **({"db": loaded.url} if types == "database" else {"ddl": DDL})).rules
    pairs = list(zip(CASES, routed, strict=True))
    assert [(*case, rule.reason) for case, rule in pairs if label(rule) != case[1]] == []
    assert [case for case, rule in pairs if case[1] != "single-row" and rule.route in ("check", "not_null")] == []
    assert not any(rule.assumed for rule in routed)


def test_without_types_no_unsafe_case_ends_up_in_the_schema(rules, loaded, work, wording):
    """One that looks innocent is marked as assumed, and the script has the server settle it."""
    routed = list(zip(CASES, ruleroute.explain(rules).rules, strict=True))
    let_through = [(case, rule) for case, rule in routed if case[1] != "single-row" and rule.route == "check"]
    assert "created_at >= start_date" in [predicate for (predicate, _), _ in let_through]
    for (predicate, _), rule in let_through:
        assert rule.assumed, predicate
        work.rules({"check": predicate})
        ruleroute.compile(out="out")
        wording(loaded.script_error("out/constraints.sql"))
    assert loaded.constraints("t") == {}


def test_the_server_takes_every_single_row_case_as_an_index_predicate(loaded):
    def refused(predicate):
        try:
            with loaded.connection.transaction(force_rollback=True):
                loaded.run(f"CREATE INDEX ON t (id) WHERE {predicate}")
        except psycopg.Error:
            return True
        return False

    assert [predicate for predicate, expected in CASES if expected == "single-row" and refused(predicate)] == []


def test_every_case_compiles_rolls_out_and_runs(rules, db, work):
    db.script(DDL)
    db.run("CREATE TABLE s (LIKE t); INSERT INTO s (id, a, b) VALUES (1, 2, 3), (2, NULL, NULL)")
    work.tables({"t": {**json.loads(rules.read_text())["tables"]["t"], "source": "s"}})
    before = db.dump()
    work.roll_out(db, ddl=DDL)
    assert len(db.constraints("t")) > 150
    in_psql = {rule: int(findings) for _, rule, _, findings in db.script("out/checks.sql")}
    db.script("out/rollback.sql")
    assert db.dump() == before
    for store in (True, False):
        (table,) = ruleroute.check(db=db.url, store=store).tables
        assert {rule.name: rule.findings for rule in table.rules} == in_psql
