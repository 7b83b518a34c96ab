"""A rule that a validated constraint proves is not run."""

import pytest

import ruleroute

POSITIVE = "CREATE FUNCTION positive(int) RETURNS boolean IMMUTABLE LANGUAGE sql AS 'SELECT $1 > {}';"
REPLACED = POSITIVE.replace("CREATE", "CREATE OR REPLACE").format(0)


def outcome(db, **options):
    (rule,) = ruleroute.check(db=db.url, tables="t", **options).tables[0].rules
    return rule.proven_by, rule.findings


@pytest.mark.parametrize(
    ("table", "rule", "proof"),
    [
        ("(v int NOT NULL)", {"not_null": "v"}, "NOT NULL"),
        ("(v int CONSTRAINT c CHECK (v > 0))", {"fail_when": "v <= 0", "severity": "W"}, "c"),
        ("(v varchar(9) CONSTRAINT c CHECK (lower(v) IN ('a', 'b')))", {"check": "lower(v) IN ('b', 'a')"}, "c"),
        ("(v int CONSTRAINT c CHECK (v > 0)) PARTITION BY RANGE (v)", {"check": "v > 0"}, "c"),
        ("(v int CHECK (v >= 0))", {"check": "v > 0"}, None),
        ("(v date CHECK (v < current_date))", {"check": "v < current_date"}, None),
        ("(v int UNIQUE)", {"unique": "v"}, None),
    ],
)
def test_the_result_names_the_constraint(db, work, table, rule, proof):
    db.run(f"CREATE TABLE t {table}")
    work.rules(rule)
    assert outcome(db) == outcome(db, store=False) == (proof, 0)
    assert ("1 proven by a constraint" in work.cli("check", "--db", db.url).output) == bool(proof)


def test_a_proven_rule_is_not_run_unless_the_table_is_published(db, work):
    db.run("CREATE TABLE t AS SELECT 0 AS v; ALTER TABLE t ADD CONSTRAINT c CHECK (v > 0) NOT VALID")
    work.rules({"check": "v > 0"}, publish="SELECT 1")
    assert outcome(db) == (None, 1)
    db.run("UPDATE pg_constraint SET convalidated = true WHERE conname = 'c'")
    assert (outcome(db), outcome(db, publish=True)) == (("c", 0), (None, 1))


@pytest.mark.parametrize(
    ("setup", "rule"),
    [
        (
            f"{POSITIVE.format(-1)} CREATE TABLE t (v int CHECK (positive(v))); INSERT INTO t VALUES (0); {REPLACED}",
            {"check": "positive(v)"},
        ),
        (
            "CREATE TABLE t (v int CHECK (v > 0) NO INHERIT); CREATE TABLE u () INHERITS (t); INSERT INTO u VALUES (0)",
            {"check": "v > 0"},
        ),
        (
            "CREATE TABLE t (v int CHECK (v = 0 OR 1 / v > 0)); INSERT INTO t VALUES (0)",
            {"check": "1 / v > 0 OR v = 0"},
        ),
        (
            "CREATE TABLE t (v bytea CHECK (length(v::text) = 2));"
            "SET bytea_output = escape; INSERT INTO t VALUES ('ab')",
            {"check": "length(v::text) = 2"},
        ),
        (
            "CREATE TABLE p (v int PRIMARY KEY); CREATE TABLE t (v int REFERENCES p);"
            "SET session_replication_role = replica; INSERT INTO t VALUES (0)",
            {"foreign_key": "v", "references": "p (v)"},
        ),
    ],
)
def test_a_constraint_that_rows_can_get_past_proves_nothing(db, work, setup, rule):
    db.run(setup)
    work.rules(rule)
    assert outcome(db) == (None, 1)


def test_the_targets_constraints_prove_nothing_of_its_source(db, work):
    db.run("CREATE TABLE t (v int CHECK (v > 0)); CREATE TABLE s AS SELECT 0 AS v")
    work.rules({"check": "v > 0"}, source="s")
    assert outcome(db) == (None, 1)


def test_a_not_null_that_is_not_yet_validated_proves_nothing(db, work):
    if db.version < 18:
        pytest.skip("NOT NULL NOT VALID came with PostgreSQL 18")
    db.run("CREATE TABLE t AS SELECT NULL::int AS v; ALTER TABLE t ADD CONSTRAINT c NOT NULL v NOT VALID")
    work.rules({"not_null": "v"})
    assert outcome(db) == (None, 1)
