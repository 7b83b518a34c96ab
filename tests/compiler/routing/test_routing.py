import pytest

import ruleroute

DDL = """
CREATE TYPE pair AS (x int, y int);
CREATE TABLE country (code text PRIMARY KEY, iso int UNIQUE, name text, late int UNIQUE DEFERRABLE);
CREATE TABLE slot (day int, hour int, PRIMARY KEY (day, hour));
CREATE TABLE t (id int PRIMARY KEY, a int, b int, code text, home text NOT NULL, p pair, n numeric, at timestamptz);
"""
MISSING = "NOT EXISTS (SELECT 1 FROM country c WHERE c.code = t.{})"


@pytest.mark.parametrize(
    ("violation", "route"),
    [
        ("a IS NULL", "not_null"),
        ("t.a ISNULL", "not_null"),
        ("NOT (a IS NOT NULL)", "not_null"),
        ("a IS NOT DISTINCT FROM NULL", "not_null"),
        ("(a IS NOT NULL) IS FALSE", "not_null"),
        ("a IS NOT NULL", "check"),
        ("a IS NULL AND b IS NULL", "check"),
        ("a + 1 IS NULL", "check"),
        ("p IS NULL", "check"),
        ("code NOT IN (SELECT code FROM country)", "foreign_key"),
        ("code <> ALL (SELECT code FROM country)", "foreign_key"),
        ("a NOT IN (SELECT iso FROM country)", "pipeline"),
        ("a NOT IN (SELECT iso FROM country WHERE iso IS NOT NULL)", "foreign_key"),
        ("a NOT IN (SELECT late FROM country WHERE late IS NOT NULL)", "pipeline"),
        ("code NOT IN (SELECT code FROM country WHERE iso > 0)", "pipeline"),
        ("code NOT IN (SELECT code FROM country LIMIT 5)", "pipeline"),
        ("code NOT IN (SELECT home FROM country)", "pipeline"),
        ("code IN (SELECT code FROM country)", "pipeline"),
        ("n NOT IN (SELECT id FROM t)", "pipeline"),
        ("a NOT IN (SELECT id FROM t)", "foreign_key"),
        ("(a, b) NOT IN (SELECT day, hour FROM slot)", "pipeline"),
        ("a IS NOT NULL AND b IS NOT NULL AND (a, b) NOT IN (SELECT day, hour FROM slot)", "foreign_key"),
        (MISSING.format("code"), "pipeline"),
        (MISSING.format("home"), "foreign_key"),
        ("code IS NOT NULL AND " + MISSING.format("code"), "foreign_key"),
        ("a IS NOT NULL AND " + MISSING.format("home"), "pipeline"),
        ("NOT EXISTS (SELECT FROM country WHERE code = home)", "foreign_key"),
        ("NOT EXISTS (SELECT FROM country WHERE name = home)", "pipeline"),
        ("NOT EXISTS (SELECT count(*) FROM country WHERE code = home)", "pipeline"),
        ("NOT EXISTS (SELECT FROM country c WHERE c.code = code)", "pipeline"),
        ("count(*) OVER (PARTITION BY a, b) > 1", "unique"),
        ("1 < count(1) OVER (PARTITION BY lower(code))", "unique"),
        ("count(*) OVER (PARTITION BY a) >= 2 AND a IS NOT NULL", "unique"),
        ("count(a) OVER (PARTITION BY a) <> 1", "pipeline"),
        ("count(b) OVER (PARTITION BY a) > 1", "pipeline"),
        ("count(*) OVER (PARTITION BY a) > 2", "pipeline"),
        ("count(*) OVER (PARTITION BY a ORDER BY b) > 1", "pipeline"),
        ("count(*) OVER (PARTITION BY a ROWS 1 PRECEDING) > 1", "pipeline"),
        ("count(*) FILTER (WHERE b > 0) OVER (PARTITION BY a) > 1", "pipeline"),
        ("count(*) OVER (PARTITION BY at::date) > 1", "pipeline"),
        ("count(*) OVER () > 1", "pipeline"),
        ("row_number() OVER (PARTITION BY a) > 1", "pipeline"),
    ],
)
def test_a_constraint_is_recognised_only_where_the_meaning_is_the_same(work, violation, route):
    routed = work.routed({"fail_when": violation}, {"check": f"NOT ({violation})"}, ddl=DDL)
    assert [rule.route for rule in routed] == [route, route]


def test_an_e_rule_makes_a_column_mandatory_and_a_warning_does_not(work, wording):
    reference = {"fail_when": MISSING.format("code")}
    assert work.routed(reference, {"not_null": "code"}, ddl=DDL)[0].route == "foreign_key"
    unguarded = work.routed(reference, {"not_null": "code", "severity": "W"}, ddl=DDL)[0]
    assert unguarded.route == "pipeline"
    wording(unguarded.reason)


def test_without_a_schema_a_key_is_known_only_from_the_rules(work):
    child = {"rules": [{"fail_when": "code NOT IN (SELECT code FROM country)"}]}
    work.tables({"t": child})
    assert ruleroute.explain().rules[0].route == "pipeline"
    work.tables({"t": child, "country": {"rules": [{"primary_key": "code"}]}})
    assert ruleroute.explain().rules[0].route == "foreign_key"


@pytest.mark.parametrize(
    ("rule", "rule_class", "route"),
    [
        ({"not_null": "a", "where": "b > 0"}, "single-row", "check"),
        ({"not_null": "a", "where": "at < now()"}, "temporal", "pipeline"),
        ({"not_null": "a", "tolerate": "1%"}, "single-row", "pipeline"),
        ({"not_null": "a", "tolerate": "0"}, "single-row", "not_null"),
        ({"not_null": "a", "route": "pipeline"}, "single-row", "pipeline"),
        ({"accepted_values": "code", "values": ["a"]}, "single-row", "check"),
        ({"accepted_values": "at", "values": ["today"]}, "temporal", "pipeline"),
        ({"check": "concat(a) <> ''", "route": "constraint"}, "single-row", "check"),
        ({"unique": ["a", "lower(code)"], "where": "b > 0"}, "cross-row", "unique"),
        ({"unique": "a", "where": "at < now()"}, "cross-row", "pipeline"),
        ({"unique": "a", "where": "code IN (SELECT code FROM country)"}, "cross-table", "pipeline"),
        ({"unique": "a", "max_occurrence": "3"}, "cross-row", "pipeline"),
        ({"primary_key": "id"}, "cross-row", "primary_key"),
        ({"exclusion": ["int4range(a, b) WITH &&"]}, "cross-row", "exclusion"),
        ({"foreign_key": "a", "references": "t"}, "cross-row", "foreign_key"),
        ({"foreign_key": ["b", "a"], "references": "slot (hour, day)"}, "cross-table", "foreign_key"),
        ({"foreign_key": "code", "references": "country (name)"}, "cross-table", "pipeline"),
        ({"foreign_key": "code", "references": "country", "where": "a > 0"}, "cross-table", "pipeline"),
    ],
)
def test_each_kind_and_key_gets_its_route(work, rule, rule_class, route):
    (routed,) = work.routed(rule, ddl=DDL)
    assert (routed.rule_class, routed.route) == (rule_class, route)


@pytest.mark.parametrize(
    "rule",
    [
        {"check": "at < now()"},
        {"check": "a > (SELECT 1)"},
        {"check": "a > 0", "severity": "W"},
        {"check": "a > 0", "tolerate": "5"},
        {"unique": "at::date"},
    ],
)
def test_route_constraint_is_an_error_where_none_is_possible(work, wording, rule):
    with wording.raises(ruleroute.InputError):
        work.routed({**rule, "route": "constraint"}, ddl=DDL)


@pytest.mark.parametrize(
    ("predicate", "route", "assumed"),
    [
        ("age >= 18", "check", False),
        ("status IN ('new', 'now')", "check", False),
        ("email ~ '@' AND length(email) < 80", "check", False),
        ("uid <> '00000000-0000-0000-0000-000000000000' AND version <> '1.2.10'", "check", False),
        ("end_date > start_date", "check", True),
        ("born > DATE '1900-01-01'", "check", True),
        ("born > '1900-01-01'", "pipeline", False),
        ("seen::date = born", "pipeline", False),
        ("ends < starts + interval '1 day'", "pipeline", False),
        ("my_function(a)", "pipeline", False),
    ],
)
def test_without_types_only_innocent_predicates_become_checks(work, predicate, route, assumed):
    (routed,) = work.routed({"check": predicate})
    assert (routed.route, routed.assumed, "assumed" in routed.reason) == (route, assumed, assumed)


FUNCTIONS = {
    "sql AS 'SELECT $1 > 0'": ("single-row", "check"),
    "sql RETURN x > 0": ("single-row", "check"),
    "plpgsql AS 'DECLARE y int := x * 2; BEGIN IF y > 9 THEN RETURN false; END IF; RETURN y > 0; END'": (
        "single-row",
        "check",
    ),
    "plpgsql AS 'BEGIN RETURN x < 1 OR f(x - 1); END'": ("single-row", "check"),
    "sql RETURN to_timestamp(x) > ALL (SELECT DATE '2020-01-01')": ("single-row", "pipeline"),
    "sql RETURN to_timestamp(x) IN (SELECT DATE '2020-01-01')": ("single-row", "pipeline"),
    "sql AS 'SELECT x > random()'": ("single-row", "pipeline"),
    "sql AS 'SELECT to_timestamp(x)::date > ''2020-01-01'''": ("single-row", "pipeline"),
    "plpgsql AS 'DECLARE d date := to_timestamp(x); BEGIN RETURN isfinite(d); END'": ("single-row", "pipeline"),
    "plpgsql AS 'DECLARE r bool; BEGIN EXECUTE ''SELECT true'' INTO r; RETURN r; END'": ("single-row", "pipeline"),
    "internal AS 'int4_bool'": ("single-row", "pipeline"),
    "sql AS 'SELECT x < this_year()'": ("temporal", "pipeline"),
    "sql BEGIN ATOMIC SELECT 1; SELECT x < (SELECT count(*) FROM t); END": ("cross-row", "pipeline"),
    "plpgsql AS 'BEGIN PERFORM FROM country WHERE iso = x; RETURN FOUND; END'": ("cross-table", "pipeline"),
}


@pytest.mark.parametrize(("body", "expected"), FUNCTIONS.items())
def test_a_function_declared_immutable_is_judged_by_its_body(db, work, body, expected):
    ddl = f"""{DDL}
    CREATE FUNCTION this_year() RETURNS numeric IMMUTABLE LANGUAGE sql RETURN extract(year FROM now());
    CREATE FUNCTION f(x int) RETURNS boolean IMMUTABLE LANGUAGE {body};"""
    db.run(ddl)
    for (routed,) in (work.routed({"check": "f(a)"}, ddl=ddl), work.routed({"check": "f(a)"}, db=db.url)):
        assert (routed.rule_class, routed.route) == expected, routed.reason


def test_the_server_outranks_the_offline_table(db, work):
    db.run("CREATE TABLE t (a int); ALTER FUNCTION abs(int) VOLATILE")
    assert work.routed({"check": "abs(a) < 5"}, ddl="CREATE TABLE t (a int)")[0].route == "check"
    assert work.routed({"check": "abs(a) < 5"}, db=db.url)[0].route == "pipeline"


def test_names_and_fingerprints_depend_on_the_rule_alone(work):
    (alone,) = work.routed({"fail_when": "a < 0"})
    _, respelled, renamed = work.routed(
        {"check": "a < 100"},
        {"check": "NOT (A<0) -- never negative", "severity": "W"},
        {"fail_when": "a < 0", "name": "other"},
        ddl=DDL,
    )
    # Users store these, so the values themselves must never change.
    assert (alone.name, alone.constraint, alone.fingerprint) == ("a_check_6ec447", "ck_t_a_6ec447", "6ec44727b9d9e677")
    assert (respelled.name, respelled.fingerprint) == (alone.name, alone.fingerprint)
    assert renamed.fingerprint == alone.fingerprint


def test_derived_constraint_names_that_would_collide_are_told_apart(work):
    work.tables({"a_b": {"rules": [{"unique": "c"}]}, "a": {"rules": [{"unique": "b_c"}]}})
    assert len({rule.constraint for rule in ruleroute.explain().rules}) == 2
