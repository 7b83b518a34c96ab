"""One rule file for databases whose schemas are called differently."""

import json

import pytest

import ruleroute
from ruleroute.engine import registry
from ruleroute.sql.qualifiers import qualifiers
from support import counts

RULES = """
project: club
vars: {min_age: 18, bad_rate: 50%}
tables:
  core.team:
    rules:
      - primary_key: id
  core.member:
    source: staging.member
    max_reject_rate: "{{bad_rate}}"
    publish: INSERT INTO core.log SELECT count(*) FROM core.member
    columns: {email: {pii: true}}
    rules:
      - {name: adult, check: "age >= {{min_age}}"}
      - {name: team, foreign_key: team_id, references: core.team}
      - {name: open, fail_when: "EXISTS (SELECT FROM core.team t WHERE t.id = team_id AND t.closed)", severity: W}
      - {name: teams, query: SELECT FROM core.team WHERE id < 0}
"""


def tables(core, staging):
    return f"""
        CREATE SCHEMA {core}; CREATE SCHEMA {staging};
        CREATE TABLE {core}.team (id int, closed boolean);
        CREATE TABLE {core}.member (age int, team_id int, email text);
        CREATE TABLE {core}.log (n int);
        CREATE TABLE {staging}.member (LIKE {core}.member);"""


def filled(db, core, staging):
    db.run(tables(core, staging))
    db.run(f"INSERT INTO {core}.team VALUES (1, false), (2, true)")
    db.run(f"INSERT INTO {staging}.member VALUES (17, 1, 'a@x'), (20, 2, 'b@x'), (30, 1, 'c@x'), (30, 9, 'd@x')")


DEV = ["--schema-map", "core=core_dev", "--schema-map", "staging=Staging-Dev", "--var", "min_age=16"]


def test_one_file_migrates_checks_and_loads_dev_and_production(db, second_db, work):
    work.write("ruleroute.yml", RULES)
    filled(db, "core", "staging")
    filled(second_db, "core_dev", '"Staging-Dev"')
    filled(second_db, "core", "staging")  # which the run for dev must leave alone
    for place, core, options, least in ((db, "core", [], 18), (second_db, "core_dev", DEV, 16)):

        def run(*command, place=place, options=options):
            return work.cli(*command, "--db", place.url, *options)

        assert (run("apply", "--yes").exit_code, run("plan", "--check").exit_code) == (0, 0)
        assert place.constraints(f"{core}.member") == {
            "ck_member_adult": f"CHECK ((age >= {least}))",
            "fk_member_team": f"FOREIGN KEY (team_id) REFERENCES {core}.team(id)",
        }
        (table,) = json.loads(run("check", "core.member", "--format", "json").stdout)["tables"]
        assert {r["name"]: r["findings"] for r in table["rules"]} == {
            "adult": int(least > 17),
            "team": 1,
            "open": 1,
            "teams": 0,
        }
        assert run("load").exit_code == 0
        ages = [age for age in (17, 20, 30) if age >= least]
        assert (place.column(f"SELECT age FROM {core}.member ORDER BY 1"), place.column(f"TABLE {core}.log")) == (
            ages,
            [len(ages)],
        )
        assert "d@x" not in run("findings", "--rows").output
    assert (second_db.constraints("core.member"), second_db.rows("TABLE core.member")) == ({}, [])
    assert second_db.rows("TABLE core.log") == []


@pytest.mark.parametrize(
    ("sql", "marked"),
    [
        (
            "SELECT FROM core.a, core.b JOIN c ON core.a.id = c.id",
            "SELECT FROM <core>.a, <core>.b JOIN <>c ON <core>.a.id = c.id",
        ),
        ("core.f(x) = y::core.t AND s = 'core.a' -- core.b", "<core>.f(x) = y::<core>.t AND s = 'core.a' -- core.b"),
        (
            "SELECT core.id FROM (x, core.core) WHERE 1 IN (2, y)",
            "SELECT core.id FROM (<>x, <core>.core) WHERE 1 IN (2, y)",
        ),
        (
            "SELECT 1 FROM a core WHERE b IS DISTINCT FROM core.c",
            "SELECT 1 FROM <>a core WHERE b IS DISTINCT FROM core.c",
        ),
        (
            "extract(year FROM own.made) > (SELECT 1 FROM own.t)",
            "extract(year FROM own.made) > (SELECT 1 FROM <own>.t)",
        ),
        ("WITH w (a) AS (TABLE t) SELECT FROM w, unnest(z)", "WITH w (a) AS (TABLE <>t) SELECT FROM w, unnest(z)"),
        (
            'TRUNCATE ONLY "core".a; INSERT INTO b (c) VALUES (1)',
            "TRUNCATE ONLY <core>.a; INSERT INTO <>b (c) VALUES (1)",
        ),
        (
            "INSERT INTO db.core.t SELECT db.core.t.a FROM db.core.f()",
            "INSERT INTO db.<core>.t SELECT db.<core>.t.a FROM db.<core>.f()",
        ),
        ("WITH t AS (SELECT FROM t) SELECT FROM t; TABLE t", "WITH t AS (SELECT FROM <>t) SELECT FROM t; TABLE <>t"),
        ("WITH RECURSIVE t AS (SELECT FROM t) TABLE t", "WITH RECURSIVE t AS (SELECT FROM t) TABLE t"),
        ("CALL p(1, a); TRUNCATE a.x, b.y; SELECT b", "CALL <>p(1, a); TRUNCATE <a>.x, <b>.y; SELECT b"),
        (
            "INSERT t (a) VALUES (1), (b); DELETE t; DELETE FROM u",
            "INSERT <>t (a) VALUES (1), (b); DELETE <>t; DELETE FROM <>u",
        ),
        ("view BETWEEN 1 AND truncate(a, b) OR n IN (FROM t)", "view BETWEEN 1 AND truncate(a, b) OR n IN (FROM <>t)"),
        ("REFRESH MATERIALIZED VIEW CONCURRENTLY v", "REFRESH MATERIALIZED VIEW CONCURRENTLY <>v"),
    ],
)
def test_a_schema_is_told_from_a_table_and_an_alias(sql, marked):
    for start, end, schema in reversed(qualifiers(sql, registry.named("postgres").language, "own")):
        sql = f"{sql[:start]}<{schema or ''}>{sql[end:]}"
    assert sql == marked


@pytest.mark.any_version
def test_the_default_schema_can_be_renamed(db, work, wording):
    db.run("CREATE SCHEMA dev; CREATE TABLE dev.t AS SELECT 1 AS n; CREATE TABLE dev.p AS SELECT 2 AS n")
    db.run("CREATE TABLE t AS SELECT 1 AS n; CREATE TABLE p AS SELECT 1 AS n")
    rules = [
        {"name": "key", "foreign_key": "n", "references": "p (n)"},
        {"name": "inner", "check": "t.n IN (SELECT p.n FROM p)"},
        {"name": "query", "query": "WITH w AS (TABLE p) SELECT FROM w WHERE n = 2"},
    ]
    work.rules(*rules)
    run = ruleroute.check(db=db.url, store=False, schema_map={"public": "dev"})
    assert (run.tables[0].table, counts(run)) == ("dev.t", {"key": 1, "inner": 1, "query": 1})
    for statement in ("DELETE FROM p", "DO $$ BEGIN DELETE FROM public.p; END $$"):
        work.rules(*rules, publish=statement)
        with wording.raises(ruleroute.InputError):
            ruleroute.explain(schema_map="public=dev")


@pytest.mark.parametrize("given", ["cor=core_dev", ["core=staging", "staging=other"], "core", "c*=core"])
def test_a_map_that_would_miss_is_refused(work, wording, given):
    work.write("ruleroute.yml", RULES)
    with wording.raises(ruleroute.InputError):
        ruleroute.explain(schema_map=given)


@pytest.mark.parametrize("core", ["core", "core_dev"])
def test_ddl_may_have_either_name(work, core):
    work.write("ruleroute.yml", RULES)
    ddl = work.write("schema.sql", tables(core, "staging") + f"ALTER TABLE {core}.team ADD PRIMARY KEY (id)")
    planned = ruleroute.plan(ddl=ddl, schema_map="core=core_dev")
    assert ({step.table for step in planned.steps}, planned.warnings) == ({"core_dev.member"}, ())


def test_derive_writes_the_names_of_the_rules(work):
    ddl = tables("core_dev", "staging") + "ALTER TABLE core_dev.team ADD PRIMARY KEY (id);"
    work.write(
        "schema.sql", f"{ddl} ALTER TABLE core_dev.member ADD CONSTRAINT k FOREIGN KEY (age) REFERENCES core_dev.team"
    )
    text = ruleroute.derive(ddl="schema.sql", schema_map="core=core_dev").text
    assert ("core_dev" in text, "references: core.team" in text) == (False, True)


@pytest.mark.any_version
def test_marks_follow_the_map_and_hide_all_without_it(db, work, wording):
    db.run("CREATE SCHEMA dev; CREATE TABLE dev.t AS SELECT 'ann@x' AS email")
    rules = [{"check": "email = ''"}]
    work.rules(*rules, table="core.t")
    ruleroute.check(db=db.url, schema_map="core=dev")
    work.rules(*rules, table="core.t", columns={"email": {"pii": True}})
    forgotten = ruleroute.findings(db=db.url)
    wording(forgotten.warnings)
    sources = {"name": "core", "tables": [{"name": "t", "columns": [{"name": "email", "meta": {"pii": True}}]}]}
    work.write("models/sources.yml", json.dumps({"version": 2, "sources": [sources]}))
    work.tables({"core.t": {"rules": rules}}, pii={"models": "models"})
    for found in (forgotten, ruleroute.findings(db=db.url, schema_map="core=dev")):
        assert [finding.value for finding in found.findings] == [{"email": "***"}]


@pytest.mark.parametrize(
    ("given", "schema", "other"),
    [("t_*=t_dev_*", "t_dev_big", "t_dev_a"), ("t_big=big", "big", "t_a"), ("t_*=*", "big", "a")],
)
def test_a_renamed_schema_keeps_all_that_its_written_name_matches(work, given, schema, other):
    work.write("schema.sql", "".join(f"CREATE TABLE {name}.m (n int UNIQUE);" for name in (schema, other, "t_big")))
    shared = {"name": "shared", "foreign_key": "n", "references": "t_*.m (n)"}
    work.tables({"t_*.m": {"rules": [shared]}, "t_big.m": {"rules": [{"name": "own", "check": "n > 0"}]}})
    rules = ruleroute.explain(ddl="schema.sql", schema_map=given).rules
    assert {(rule.table, rule.name) for rule in rules} == {
        (f"{schema}.m", "own"),
        (f"{schema}.m", "shared"),
        (f"{other}.m", "shared"),
    }
    assert all(f"to {rule.table} " in rule.reason for rule in rules if rule.name == "shared")
