"""`ruleroute test`: examples, generated rows, and temporary copies of constraints."""

import json
import re
from xml.etree import ElementTree

import pytest

import ruleroute
from ruleroute_duckdb.language.printer import DuckDbPrinter

DDL = "CREATE TABLE t (a int, b int, price numeric(4,2), s varchar(3), d date)"


def tried(**options):
    return {rule.name: rule for table in ruleroute.test(**options).tables for rule in table.rules}


def failures(rules):
    return {
        name: [(failure.kind, failure.row) for failure in rule.failures]
        for name, rule in rules.items()
        if rule.failures
    }


def test_each_example_is_judged_by_its_own_rule(work, wording):
    work.write("schema.sql", DDL)
    rules = """\
        ddl: schema.sql
        tables:
          t:
            rules:
              - name: right
                fail_when: a / b > 1
                where: s = 'x'
                examples:
                  pass: [{a: 9, b: 1, s: y}, {A: 1, b: 1, s: x, d: 2020-01-01}]
                  fail: [{a: 9, b: 1, s: x}, {a: 1, b: 0, s: x}]
                  route: check
              - name: rounded
                check: price > 0
                examples: {pass: {price: 0.004}, fail: [{price: null}, {price: many}]}
              - name: short
                check: s <> ''
                examples: {pass: [{s: four}, {s: "null"}, {s: 007}], route: pipeline}
              - name: needs
                not_null: [a, d]
                examples: {pass: {a: 1, d: 2020-01-01}, fail: [{a: 1}, {a: 1, d: 2020-01-01}]}
              - name: own_function
                check: initcap(s) = s
                examples: {pass: {s: Abc}}
              - name: looks_around
                check: a < (SELECT max(b) FROM t)
                examples: {pass: {a: 1}}
              - unique: a
        """
    work.write("ruleroute.yml", rules)
    found = tried()
    assert failures(found) == {
        "rounded": [("example", {"price": "0.004"}), ("example", {"price": None}), ("example", {"price": "many"})],
        "short": [("route", None), ("example", {"s": "four"}), ("example", {"s": "null"})],
        "needs_a": [("example", {"a": "1"})],
        "own_function": [("example", None)],
        "looks_around": [("example", None)],
    }
    assert (found["right"].examples, found["needs_d"].examples, found["a_unique"].generated) == (4, 2, 0)
    text, junit, data = (work.cli("test", "--format", form) for form in ("text", "junit", "json"))
    assert (text.exit_code, junit.exit_code, data.exit_code) == (1, 1, 1)
    wording(re.sub(r"(?<=\d) +\d+(?=  )", " n", text.stdout))  # versions of Z3 make more or fewer rows
    counts = ElementTree.fromstring(junit.stdout).attrib
    assert (counts["tests"], counts["failures"], counts["skipped"]) == ("8", "5", "1")
    assert {"name", "examples", "generated", "failures"} < json.loads(data.stdout)["tables"][0]["rules"][0].keys()


@pytest.mark.parametrize(
    "rule",
    [
        "{check: a > 0, examples: {pass: [{aa: 1}]}}",
        "{check: a > 0, examples: {passes: [{a: 1}]}}",
        "{check: a > 0, examples: {pass: [1]}}",
        "{check: a > 0, examples: {pass: [{a: 1,5}]}}",
        "{check: a > 0, examples: {pass: [{a: [1]}]}}",
        "{unique: a, examples: {fail: [{a: 1}, {a: 1}]}}",
    ],
)
def test_a_mistaken_example_is_refused_with_its_place(work, wording, rule):
    work.write("ruleroute.yml", f"tables:\n  t:\n    rules:\n      - {rule}\n")
    said = work.refusal("test")
    assert said.startswith("ruleroute.yml:4:")
    wording(said)


def test_an_example_that_leaves_its_rule_nothing_to_judge_does_not_pass_in_silence(work, wording):
    ddl = work.write("schema.sql", "CREATE TABLE t (q int, p int, total int GENERATED ALWAYS AS (q * p) STORED)")
    work.rules({"check": "total <= 100", "examples": {"pass": {"q": 1000, "p": 1000}}})
    said = work.refusal("test", "--ddl", ddl)
    work.rules({"check": "q > 0", "examples": {"pass": {"p": 1}}})
    wording([said, *ruleroute.test(ddl=ddl).warnings])


def test_examples_leave_a_rules_name_and_fingerprint_alone(work):
    plain, with_examples = (work.routed({"check": "a > 0"} | more) for more in ({}, {"examples": {"pass": {"a": 1}}}))
    assert plain == with_examples


def test_generated_rows_show_an_engine_that_is_off_by_one_step(work, monkeypatch):
    tests = ("a + b > 100", "price > 1.5", "length(s) > 2", "d > '2020-02-29'")
    work.rules(*({"name": test.split()[0], "check": test} for test in tests))
    assert failures(tried(ddl=work.write("schema.sql", DDL))) == {}
    printed = DuckDbPrinter.print_compare
    monkeypatch.setattr(DuckDbPrinter, "print_compare", lambda *args: printed(*args).replace(" > ", " >= "))
    found = {name: rows[0] for name, rows in failures(tried(ddl="schema.sql")).items()}
    assert sum(map(int, found.pop("a")[1].values())) == 100
    assert len(found.pop("length(s)")[1]["s"]) == 2
    assert found == {"price": ("generated", {"price": "1.50"}), "d": ("generated", {"d": "2020-02-29"})}


def test_with_a_database_a_constraint_that_differs_from_its_rule_fails(engine, work, wording):
    engine.run(
        f"{DDL};\nALTER TABLE t ADD CONSTRAINT by_hand CHECK (price >= 1.5);\n"
        "ALTER TABLE t ADD CONSTRAINT theirs CHECK (b <> 3)"
    )
    work.rules(
        {"name": "to_come", "check": "a / 2 > 3", "where": "s = 'x'", "examples": {"fail": {"a": 7, "s": "x"}}},
        {"name": "given", "not_null": "d"},
        {"name": "differs", "check": "price > 1.5", "constraint": "by_hand"},
        {"name": "only_warns", "check": "b <> 3", "severity": "W"},
        {"name": "ages", "check": "d <= current_date", "route": "constraint"},
        {"name": "looks", "check": "a NOT IN (SELECT b FROM t)", "examples": {"pass": {"a": 1}}},
    )
    found = tried(db=engine.url)
    assert failures(found) == {
        "differs": [("constraint", {"price": "1.50"})],
        "only_warns": [("route", None)],
        "ages": [("route", None)],
    }
    assert [(rule.examples, rule.constraint) for rule in map(found.get, ("to_come", "differs", "looks"))] == [
        *((1, "ck_t_to_come"), (0, "by_hand"), (1, None))
    ]
    assert engine.rows("SELECT count(*) FROM t") == [(0,)]
    if engine.dialect == "postgres":
        wording([failure.message for rule in found.values() for failure in rule.failures])


def test_nothing_is_left_in_the_database_and_an_edited_rule_is_tried_as_it_will_be(db, work, wording):
    db.run("CREATE FUNCTION odd(int) RETURNS bool LANGUAGE sql IMMUTABLE AS 'SELECT $1 % 2 = 1'")
    db.run('CREATE TABLE t (id serial, a int, "Its; name" text)')
    quoted = {"name": "quoted", "check": "\"Its; name\" <> '%s''; --'"}
    work.rules({"name": "big", "check": "a > 5"}, {"check": "odd(id)", "examples": {"fail": {"id": 2}}}, quoted)
    assert ruleroute.apply(db=db.url).ok
    state = "SELECT (SELECT count(*) FROM pg_class), (SELECT count(*) FROM pg_namespace), is_called FROM t_id_seq"
    before = db.dump(), db.rows(state)
    assert all(rule.constraint and rule.generated and not rule.failures for rule in tried(db=db.url).values())
    work.rules({"name": "big", "check": "a > 9"})
    trial = ruleroute.test(db=db.url)
    assert trial.ok
    wording(trial.warnings)
    assert (db.dump(), db.rows(state)) == before
