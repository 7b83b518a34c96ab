"""dbt's tests as rules. The verdicts in the fixture are dbt's own, and are held to it wherever it is installed."""

import json
import os
from pathlib import Path

import pytest
import yaml

import ruleroute
from peer_dbt import dbt, dbt_verdicts, verdict
from support import FIXTURES, assert_golden

CASES = FIXTURES / "import"
TESTS = {
    f"t{number:03}_{kind.rpartition('.')[2].removeprefix('expect_')[:30].lower()}": {kind: arguments}
    for number, test in enumerate(yaml.safe_load((CASES / "dbt_tests.yml").read_text()), 1)
    for kind, arguments in test.items()
}
PACKAGES = os.environ.get("RULEROUTE_TEST_DBT_PACKAGES")


def write_project(work, tests):
    named = [{kind: body | {"name": name} for kind, body in test.items()} for name, test in tests.items()]
    models = [{"name": "sale", "data_tests": named}, {"name": "buyer"}, {"name": "sale_copy"}]
    properties = {"version": 2, "models": models, "sources": [{"name": "landing", "tables": [{"name": "feed"}]}]}
    work.write("shop/models/schema.yml", yaml.safe_dump(properties))
    for model in models:
        work.write(f"shop/models/{model['name']}.sql", "select 1")
    settings = {"name": "shop", "profile": "shop", "models": {"+materialized": "table"}}
    work.write(
        "shop/dbt_project.yml",
        json.dumps(settings | {"vars": {"dbt_date:time_zone": "UTC", "dbt_constraints_enabled": False}}),
    )
    return work.path / "shop"


STATES = ("SELECT", "DELETE FROM sale WHERE id > 100", "DELETE FROM sale")


def in_each_state(db, judge, states=STATES):
    db.run("DROP SCHEMA IF EXISTS landing CASCADE; DROP TABLE IF EXISTS sale, sale_copy, buyer")
    db.script(CASES / "shop.sql")
    said = []
    for change in states:
        db.run(change)
        said.append(judge())
    return {name: [verdicts[name] for verdicts in said] for name in sorted(said[0])}


def ours(db, names):
    rules = [rule for table in ruleroute.check(db=db.url, store=False).tables for rule in table.rules]
    assert all(any(rule.name.startswith(name) for rule in rules) for name in names)
    return {name: verdict(*(rule for rule in rules if rule.name.startswith(name))) for name in names}


def recorded():
    lines = (CASES / "dbt_verdicts.txt").read_text().splitlines()
    return {name: verdicts for name, *verdicts in map(str.split, lines)}


@pytest.mark.any_version
def test_the_imported_rules_give_dbts_verdicts(db, work):
    result = ruleroute.import_rules(write_project(work, TESTS), out="ruleroute.yml", strict=True)
    assert result.tests == len(TESTS)
    assert in_each_state(db, lambda: ours(db, TESTS)) == recorded()


def test_dbts_own_tests_give_the_recorded_verdicts_and_so_does_their_manifest(db, work):
    tests = {name: test for name, test in TESTS.items() if "." not in next(iter(test))}
    folder = write_project(work, tests)
    theirs = in_each_state(db, lambda: dbt_verdicts(db, folder), STATES[:2])
    assert theirs == {name: recorded()[name][:2] for name in tests}
    ruleroute.import_rules(folder / "target/manifest.json", out="ruleroute.yml", strict=True)
    assert in_each_state(db, lambda: ours(db, tests), STATES[:2]) == theirs


@pytest.mark.skipif(not PACKAGES, reason="RULEROUTE_TEST_DBT_PACKAGES does not name a folder with dbt's packages")
def test_the_packages_tests_give_the_recorded_verdicts_and_so_does_their_manifest(db, work):
    folder = write_project(work, TESTS)
    (folder / "dbt_packages").symlink_to(Path(PACKAGES).resolve())
    theirs = in_each_state(db, lambda: dbt_verdicts(db, folder))
    assert_golden(CASES / "dbt_verdicts.txt", "".join(f"{name} {' '.join(said)}\n" for name, said in theirs.items()))
    ruleroute.import_rules(folder / "target/manifest.json", out="ruleroute.yml", strict=True)
    assert in_each_state(db, lambda: ours(db, TESTS)) == theirs


PROPERTIES = """
    version: 2
    sources:
      - name: app
        schema: landing
        config: {freshness: {warn_after: {count: 1, period: hour}}, loaded_at_field: seen}
        tables:
          - name: feed
            identifier: Feed
            config: {freshness: {error_after: {count: 2, period: day}}}
            columns: [{name: id, data_tests: [unique, not_null]}]
          - {name: still, config: {freshness: null}}
    models:
      - name: buyer
        config: {alias: buyers, materialized: incremental, on_schema_change: fail, contract: {enforced: true}}
        constraints:
          - {type: primary_key, columns: [id, land], name: buyer_key}
          - {type: check, expression: id > 0}
        columns:
          - {name: id, data_type: int, constraints: [{type: not_null}, {type: unique}]}
          - {name: land, data_type: text}
          - name: Nick
            quote: true
            data_type: text
            config: {meta: {pii: true, sensitivity: restricted, owner: crm}}
            data_tests: [not_null]
      - name: sale
        config: {materialized: incremental, on_schema_change: fail, contract: {enforced: true}}
        columns:
          - name: buyer
            data_type: int
            constraints: [{type: foreign_key, to: ref('buyer'), to_columns: [id]}]
          - name: id
            data_type: int
            data_tests: [{relationships: {arguments: {to: "source('app', 'feed')", field: id}}}]
      - {name: seen, config: {materialized: view}, columns: [{name: id, data_tests: [not_null]}]}
      - {name: stg_sale, config: {materialized: table}, columns: [{name: id, data_tests: [not_null]}]}
"""
ROUTES = {
    "landing.Feed": ["pipeline"] * 4,
    "public.buyers": ["check", "not_null", "not_null", "primary_key", "unique"],
    "public.sale": ["pipeline"] * 2,
    "public.seen": ["pipeline"],
    "public.stg_sale": ["pipeline"],
}


def routes():
    found = {}
    for rule in ruleroute.explain().rules:
        found.setdefault(rule.table, []).append(rule.route)
    return {table: sorted(listed) for table, listed in found.items()}


def test_contracts_become_constraints_and_nothing_touches_staging(work, wording):
    text = ruleroute.import_rules(work.write("schema.yml", PROPERTIES), out="ruleroute.yml", strict=True).text
    assert routes() == ROUTES
    tables = yaml.safe_load(text)["tables"]
    freshness = tables['landing."Feed"']["rules"][:2]
    assert [rule.get("severity") for rule in freshness] == [None, "W"]
    wording([rule["message"] for rule in freshness])
    assert tables["public.buyers"]["columns"] == {'"Nick"': {"pii": True, "sensitivity": "restricted"}}


def test_with_a_target_schema_staging_becomes_the_source(work):
    text = ruleroute.import_rules(work.write("schema.yml", PROPERTIES), out="ruleroute.yml", target_schema="core").text
    assert routes()["core.Feed"] == ["not_null", "pipeline", "pipeline", "unique"]
    assert routes()["public.sale"] == ROUTES["public.sale"]
    assert yaml.safe_load(text)["tables"]['core."Feed"']["source"] == 'landing."Feed"'


@pytest.mark.parametrize("command", ["parse", "compile"])
def test_a_manifest_says_the_same_and_has_singular_tests(db, work, command):
    work.write("shop/models/schema.yml", PROPERTIES)
    for model in ("buyer", "sale", "seen", "stg_sale"):
        work.write(f"shop/models/{model}.sql", "select 1 as id")
    work.write("shop/tests/rare.sql", "{{ config(severity='warn') }} select * from {{ ref('seen') }} where id = 1")
    work.write("shop/dbt_project.yml", '{"name": "shop", "profile": "shop"}')
    dbt(db, work.path / "shop", command)
    text = ruleroute.import_rules("shop/target/manifest.json", out="ruleroute.yml", strict=True).text
    assert routes() == ROUTES | {"public.seen": ["pipeline"] * 2}
    rare = {"name": "rare", "query": "select * from {{source}} AS seen where id = 1", "severity": "W"}
    assert rare in yaml.safe_load(text)["tables"]["public.seen"]["rules"]


@pytest.mark.parametrize(
    "test",
    [
        "my_own_test",
        """{not_null: {config: {where: "{{ open('made', 'w') }}"}}}""",
        """{not_null: {severity: "{{ 'warn' }}"}}""",
        "{not_null: {config: {enabled: false}}}",
        "{not_null: {surprise: 1}}",
        "{not_null: {config: {error_if: between 1 and 2}}}",
        "{not_null: {config: {error_if: '>5', limit: 3}}}",
        "{not_null: {config: {where: 'a); DROP TABLE t; --'}}}",
        "{accepted_values: {values: []}}",
        "{relationships: {to: ref(var('x')), field: id}}",
        "{dbt_utils.expression_is_true: {expression: + 1}}",
        "{unique: null, not_null: null}",
        "[unique]",
        "{not_null: {config: {limit: 0}}}",
        """{accepted_values: {values: ["var('a')"]}}""",
        "{expression_is_true: {expression: a > 1}}",
    ],
)
def test_what_is_not_translated_is_listed_and_kept(work, wording, test):
    work.write("s.yml", f"models:\n  - name: t\n    columns:\n      - name: a\n        tests:\n          - {test}\n")
    result = ruleroute.import_rules("s.yml", out="ruleroute.yml")
    (listed,) = result.untranslated
    assert (listed.file, listed.line, result.tests, result.translated) == ("s.yml", 6, 1, 0)
    wording(listed.reason)
    assert f"#   - {test}" in result.text
    assert ruleroute.explain().rules == ()
    strict = work.cli("import", "s.yml", "--strict", "-o", "strict.yml")
    assert (strict.exit_code, "s.yml:6:" in strict.stderr) == (2, True)
    assert sorted(path.name for path in work.path.iterdir()) == ["ruleroute.yml", "s.yml"]


ONE_TEST = "models: [{name: t, columns: [{name: a, tests: [not_null]}]}]"


def test_a_project_that_configures_its_tests_needs_its_manifest(work):
    work.write("p/models/s.yml", ONE_TEST)
    work.write("p/tests/own.sql", "select 1")
    work.write("p/tests/generic/macro.sql", "select 1")
    work.write("p/dbt_project.yml", "name: p\ndata_tests: {+store_failures: true}")
    assert [listed.test for listed in ruleroute.import_rules("p").untranslated] == ["own"]
    work.write("p/dbt_project.yml", "name: p\ndata_tests: {p: {marts: {+severity: warn}}}")
    for given in ("p", "p/models/s.yml"):
        with pytest.raises(ruleroute.InputError, match=r"manifest\.json"):
            ruleroute.import_rules(given)


def test_a_staging_folder_counts_however_deep_and_from_inside(work, monkeypatch):
    monkeypatch.chdir(work.write("models/staging/a/b/c/s.yml", ONE_TEST).parent)
    assert ruleroute.import_rules("s.yml").hooked == 0
    assert ruleroute.import_rules(work.write("staging/models/marts/s.yml", ONE_TEST)).hooked == 1


def test_a_disabled_model_gives_no_rules(work, wording):
    result = ruleroute.import_rules(work.write("s.yml", ONE_TEST.replace("t, ", "t, config: {enabled: false}, ", 1)))
    assert result.rules == 0
    wording(result.untranslated[0].reason)


def test_values_are_what_dbt_makes_of_them(work):
    tests = "{accepted_values: {values: [true, no, 'no', 1.10, 010]}}, {dbt_utils.accepted_range: {max_value: 1_000}}"
    text = ruleroute.import_rules(work.write("s.yml", ONE_TEST.replace("not_null", tests))).text
    listed, bounded = yaml.safe_load(text)["tables"]["public.t"]["rules"]
    assert (listed["values"], bounded["check"]) == (["True", "False", "no", "1.1", "8"], "a <= 1000")
