"""The main job on real input: Chinook, staged with defects, loads as exactly its clean rows."""

import json

from support import FIXTURES

RULES = FIXTURES / "chinook/rules.yml"


def test_chinook(db, work, corpus):
    # The script's opening lines would drop and create a database of its own.
    db.run((corpus / "postgres/chinook.sql").read_text(encoding="utf-8-sig").partition("\\c chinook;")[2])
    tables = db.column("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    db.run("CREATE SCHEMA core; CREATE SCHEMA staging")
    for table in tables:
        db.run(
            f"CREATE TABLE core.{table} AS TABLE {table} WITH NO DATA; CREATE TABLE staging.{table} AS TABLE {table}"
        )
    db.script(FIXTURES / "chinook/defects.sql")
    options = ("-r", RULES, "--db", db.url, "--format", "json")

    rules = json.loads(work.cli("explain", *options).stdout)["rules"]
    assert len(rules) > 50
    assert {rule["class"] for rule in rules} == {"single-row", "temporal", "cross-row", "cross-table"}
    assert work.cli("compile", "--out", "out", *options).exit_code == 0
    db.script("out/constraints.sql", "out/validate.sql")
    in_core = "connamespace = 'core'::regnamespace AND contype <> 'n' AND convalidated"
    assert dict(db.rows(f"SELECT contype, count(*) FROM pg_constraint WHERE {in_core} GROUP BY 1")) == {
        "p": 11,
        "f": 11,
        "c": 8,
        "u": 1,
    }
    in_psql = {(table, rule): int(findings) for table, rule, _, findings in db.script("out/checks.sql")}

    done = work.cli("load", *options)
    assert (done.exit_code, done.stderr) == (0, "")
    results = json.loads(done.stdout)["tables"]
    assert {(t["table"], rule["name"]): rule["findings"] for t in results for rule in t["rules"]} == in_psql
    assert len(results) == 11
    for result in results:
        table = result["table"].removeprefix("core.")
        rows = result["rows"]
        assert db.rows(f"TABLE core.{table} ORDER BY 1, 2") == db.rows(f"TABLE clean.{table} ORDER BY 1, 2")
        assert db.column(f"SELECT count(*) FROM staging.{table}") == [rows["inserted"] + rows["rejected"]]
        errors = f"ruleroute.finding WHERE severity = 'E' AND table_name = 'core.{table}'"
        assert db.column(f"SELECT count(DISTINCT row_id) FROM {errors}") == [rows["rejected"]]
    assert sum(result["rows"]["inserted"] for result in results) > 14_000
