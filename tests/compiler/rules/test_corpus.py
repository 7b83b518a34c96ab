"""Real schemas. The expected counts are read from the corpus's README, which took them from the engines."""

import re

import pytest
import yaml

import ruleroute
from corpus import POSTGRES, SQLSERVER, load
from schemas import round_trip


def table_after(corpus, heading):
    lines = (
        re.search(rf"^\| {heading} \|.*?\n\n", (corpus / "README.md").read_text(), re.M | re.S)[0].strip().splitlines()
    )
    header, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in lines)
    return {row[0]: dict(zip(header[1:], row[1:], strict=True)) for row in rows}


def rules_of(derivation):
    return [rule for table in yaml.safe_load(derivation.text)["tables"].values() for rule in table["rules"]]


@pytest.mark.parametrize("name", POSTGRES)
def test_postgres_files_give_their_counts(corpus, work, name):
    expected = {kind: int(row[name]) for kind, row in table_after(corpus, "count").items()}
    derived = ruleroute.derive(ddl=corpus / "postgres" / POSTGRES[name], tables="*", out="ruleroute.yml")
    same = ("tables", "not_null", "check", "unique", "unique_index", "exclusion", "not_valid")
    assert {kind: derived.counts[kind] for kind in same} == {kind: expected[kind] for kind in same}
    rules = [rule for rule in rules_of(derived) if rule.get("route") != "pipeline"]
    written = {
        "check": sum("check" in rule for rule in rules),
        "pk": sum("primary_key" in rule for rule in rules),
        "fk": sum("foreign_key" in rule for rule in rules),
        "unique": sum("unique" in rule and "index" not in rule for rule in rules),
        "unique_index": sum("index" in rule for rule in rules),
        "unique_index_partial": sum("where" in rule for rule in rules),
        "unique_index_expression": sum(bool(re.search(r"\(|CASE", str(rule.get("unique")))) for rule in rules),
        "deferrable": sum("deferrable" in rule for rule in rules),
    }
    assert written == {kind: expected[kind] for kind in written}
    assert len(ruleroute.explain(ddl=corpus / "postgres" / POSTGRES[name]).rules) == derived.added


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(n, marks=[pytest.mark.slow, pytest.mark.sweep]) if n not in ("chinook", "pagila") else n
        for n in POSTGRES
    ],
)
def test_postgres_live_gives_the_same_as_the_file_and_makes_the_round_trip(corpus, db, work, name):
    load(db, work, corpus, name)
    from_file = ruleroute.derive(ddl=corpus / "postgres" / POSTGRES[name])
    live = ruleroute.derive(db=db.url)
    assert live == from_file
    work.write("derived.yml", live.text)
    unproven = db.column("SELECT conname FROM pg_constraint WHERE NOT convalidated ORDER BY 1")
    for start in ({"db": db.url}, {"ddl": corpus / "postgres" / POSTGRES[name]}):
        planned = ruleroute.plan("derived.yml", **start)
        assert sorted((step.phase, step.rule) for step in planned.steps) == [("validate", n) for n in unproven]
        assert planned.conflicts == ()
    lost, gained = round_trip(db, work, **({"db": db.url} if name == "pagila" else {}))
    clocks = ["CK_Employee_BirthDate", "CK_Employee_HireDate"] if name == "adventureworks" else []
    assert (sorted(constraint for _, constraint, _ in lost), gained) == (clocks, set())
    assert [clock for clock in clocks if any(clock in warning for warning in live.warnings)] == clocks


@pytest.mark.parametrize("name", SQLSERVER)
def test_sql_server_files_give_their_counts(corpus, work, name):
    row = table_after(corpus, r"file \| tables")[name]
    kinds = {"tables": "tables", "not_null": "NOT NULL", "check": "CHECK", "unique": "UNIQUE", "primary_key": "PK"}
    kinds |= {"unique_index": "unique indexes", "foreign_key": "FK"}
    options = {"ddl": corpus / "sqlserver" / SQLSERVER[name], "dialect": "sqlserver"}
    derived = ruleroute.derive(out="ruleroute.yml", **options)
    assert {kind: derived.counts[kind] for kind in kinds} == {k: int(row[v].split(",")[0]) for k, v in kinds.items()}
    assert derived.counts["not_valid"] == (16 if name.startswith("northwind") else 0)
    for routed in (ruleroute.explain(**options).rules, ruleroute.explain().rules):
        assert len(routed) == derived.added
        kept_out = [rule.rule_class for rule in routed if rule.route == "pipeline"]
        assert kept_out == ["temporal"] * {"adventureworks": 2, "northwind-utf16": 1}.get(name, 0)
    planned = ruleroute.plan(**options)
    # Of Northwind's untrusted constraints, one reads the clock.
    assert [step.phase for step in planned.steps] == ["validate"] * max(derived.counts["not_valid"] - 1, 0)
    assert planned.conflicts == ()
    assert ruleroute.derive(out="ruleroute.yml", merge=True, **options).added == 0


@pytest.mark.slow
@pytest.mark.any_version
def test_netboxs_data_loads_from_text_with_no_rule_written_but_for_the_planted_defects(corpus, db, work):
    load(db, work, corpus, "netbox")
    tables = db.rows("""
        SELECT relname, string_agg(format('%I::text', attname), ', ' ORDER BY attnum)
        FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid AND attnum > 0 AND NOT attisdropped
        WHERE relnamespace = 'public'::regnamespace AND relkind = 'r' GROUP BY 1""")
    db.run("CREATE SCHEMA staging; CREATE SCHEMA clean")
    for table, texts in tables:
        db.run(
            f"CREATE TABLE staging.{table} AS SELECT {texts} FROM {table}; CREATE TABLE clean.{table} AS TABLE {table}"
        )
    db.run(f"TRUNCATE {', '.join(table for table, _ in tables)}")
    defects = {
        ("dcim_site", "latitude_type"): "id = '9001', name = 'a', slug = 'a', latitude = '123.4'",
        ("dcim_site", "name_not_null"): "id = '9002', name = NULL, slug = 'b'",
        ("dcim_site", "slug_type"): "id = '9003', name = 'c', slug = repeat('c', 101)",
        (
            "dcim_rack",
            "dcim_rack_site_id_403c7b3a_fk_dcim_site_id",
        ): "id = '9004', name = 'd', site_id = '9001', facility_id = NULL",
        ("dcim_rack", "dcim_rack_u_height_check"): "id = '9005', name = 'e', u_height = '-1', facility_id = NULL",
        ("ipam_ipaddress", "address_type"): "id = '9006', address = '10.0.0.256/24'",
        ("ipam_ipaddress", "custom_field_data_type"): "id = '9007', custom_field_data = '{'",
        ("ipam_ipaddress", "created_type"): "id = '9008', created = '2023-02-30'",
    }
    for (table, _), change in defects.items():
        db.run(f"""CREATE TABLE copy AS SELECT * FROM staging.{table} ORDER BY length(id), id LIMIT 1;
            UPDATE copy SET {change};
            INSERT INTO staging.{table} TABLE copy; DROP TABLE copy""")
    run = ruleroute.load(db=db.url, source_schema="staging", tables=[f"public.{table}" for table, _ in tables])
    assert {(t.table[7:], rule.name): rule.findings for t in run.tables for rule in t.rules} == dict.fromkeys(
        defects, 1
    )
    assert sum(table.rows.inserted for table in run.tables) > 20_000
    rows = "SELECT r::text FROM {} r ORDER BY 1".format
    assert [table for table, _ in tables if db.rows(rows(f"clean.{table}")) != db.rows(rows(table))] == []
