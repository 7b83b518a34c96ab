"""The rules as a dbt project and as a data contract."""

import json

import jsonschema
import pytest
import yaml

import ruleroute
from corpus import POSTGRES
from peer_dbt import dbt_verdicts, verdict
from support import FIXTURES

RULES = FIXTURES / "import/exported.yml"


def routing(rules):
    return sorted((r.table, r.severity, r.rule_class, r.route) for r in ruleroute.explain(rules).rules)


def test_the_exported_project_gives_the_same_verdicts_in_dbt(db, work):
    result = ruleroute.export(RULES, to="dbt", out="out")
    assert [loss.rule for loss in result.losses if "left out" in loss.reason] == ["volume"]
    db.script(FIXTURES / "import/shop.sql")
    for _ in ("with the dirt", "without it"):
        theirs = dbt_verdicts(db, work.path / "out")
        if theirs.pop("sale__seen_freshness_warning") == "warn" and theirs["sale__seen_freshness"] == "pass":
            theirs["sale__seen_freshness"] = "warn"
        tables = ruleroute.check(RULES, db=db.url).tables
        assert theirs == {
            f"{t.table[7:]}__{r.name}".lower(): verdict(r) for t in tables for r in t.rules if r.name != "volume"
        }
        assert {*theirs.values()} == {"pass", "warn", "fail"}
        db.run("DELETE FROM sale WHERE id > 100")


def test_what_dbt_would_count_otherwise_is_listed(work):
    work.rules({"unique": "a", "keep": "b", "tolerate": 2}, repeats="collapse")
    assert [loss.reason.split("`")[1] for loss in ruleroute.export(to="dbt").losses] == ["repeats", "keep"]


def test_a_row_count_means_the_same_whether_or_not_a_range_has_its_ends(work):
    work.rules({"row_count": {"min": 2, "max": 4}})
    (contract,) = ruleroute.export(to="odcs").files.values()
    assert yaml.safe_load(contract)["schema"][0]["quality"][0]["mustBeBetween"] == [1.5, 4.5]


def test_a_second_export_removes_stale_tests_and_spares_the_users_files(work):
    work.rules({"name": "old", "check": "a > 0"})
    ruleroute.export(to="dbt", out="out")
    work.write("out/tests/mine.sql", "select 1")
    work.rules({"name": "../new", "check": "a > 1"})
    ruleroute.export(to="dbt", out="out")
    assert sorted(path.name for path in (work.path / "out/tests").iterdir()) == ["mine.sql", "t___new.sql"]
    work.write("out/dbt_project.yml", "name: mine")
    assert work.cli("export", "--to", "dbt", "-o", "out").exit_code == 2
    assert work.cli("export", "--to", "odcs", "-o", "ruleroute.yml").exit_code == 2
    assert (work.path / "out/dbt_project.yml").read_text() == "name: mine"


def test_a_contract_comes_back_with_the_same_routes_constraints_and_findings(db, work):
    ruleroute.export(RULES, to="odcs", out="contract.yaml")
    text = ruleroute.import_rules("contract.yaml", out="ruleroute.yml", strict=True).text
    assert routing("ruleroute.yml") == routing(RULES)
    original, back = (yaml.safe_load(t)["tables"] for t in (RULES.read_text(), text))
    assert back["public.buyer"]["columns"]['"Nick"'].keys() == original["buyer"]["columns"]['"Nick"'].keys()
    db.script(FIXTURES / "import/shop.sql")
    runs = (ruleroute.check(rules, db=db.url) for rules in (RULES, "ruleroute.yml"))
    one, other = (
        sorted((t.table, r.severity, r.findings, r.tolerated) for t in run.tables for r in t.rules) for run in runs
    )
    assert one == other
    db.run("DELETE FROM sale WHERE id > 100")
    ruleroute.apply(RULES, db=db.url)
    assert {step.purpose for step in ruleroute.plan(db=db.url).steps} == set()


def test_a_contract_passes_the_standards_schema(corpus, work):
    schema = json.loads((corpus / "rules/odcs/odcs-json-schema-v3.1.0.json").read_text())
    ruleroute.derive(ddl=corpus / "postgres/adventureworks.sql", out="derived.yml")
    for rules in (RULES, "derived.yml"):
        jsonschema.validate(yaml.safe_load(*ruleroute.export(rules, to="odcs").files.values()), schema)


@pytest.mark.parametrize("name", ["adventureworks", "chinook", "hexpm", pytest.param("netbox", marks=pytest.mark.slow)])
def test_derived_rules_keep_their_routes_through_a_contract(corpus, work, name):
    ruleroute.derive(ddl=corpus / "postgres" / POSTGRES[name], out="derived.yml")
    ruleroute.export("derived.yml", to="odcs", out="contract.yaml")
    ruleroute.import_rules("contract.yaml", out="ruleroute.yml", strict=True)
    assert routing("ruleroute.yml") == routing("derived.yml")


@pytest.mark.parametrize("query", ["SELECT s.id FROM {{source}} s JOIN core.c t USING (id)", "SELECT 1 FROM core.c t"])
def test_a_query_that_reads_the_target_still_does_after_a_contract(work, query):
    work.rules({"query": query}, table="core.c", source="inbox.c")
    ruleroute.export(to="odcs", out="c.yaml")
    assert yaml.safe_load(ruleroute.import_rules("c.yaml").text)["tables"]["core.c"]["rules"] == [{"query": query}]
