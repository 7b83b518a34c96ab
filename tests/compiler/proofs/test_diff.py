"""What `diff` says of a change, and what a plan takes from it."""

import json
import subprocess

import pytest

import ruleroute

COLUMNS = "a int, b int, s text, d date, price numeric(4,2), span interval"
REFERENCE = {"foreign_key": "a", "references": "p"}
LOOKUP = {"check": "a < (SELECT max(id) FROM p)"}


def check(test, **keys):
    return {"check": test, **keys}


# The rules before and after, the effect, and the columns that the rows show: newly rejected, then newly accepted.
CASES = {
    "other words": ([check("a > 0")], [{"fail_when": "a < 1"}], "same"),
    "split in two": ([check("a BETWEEN 1 AND 9")], [check("a > 0"), check("a < 10")], "same"),
    "renamed": ([check("a > 0", name="one")], [check("a > 0", name="other")], "same"),
    "out of the schema": ([check("a > 0")], [check("a > 0", route="pipeline")], "same"),
    "a warning": ([check("a > 0", severity="W")], [check("a > 5", severity="W")], "same"),
    "a higher bound": ([check("a > 0")], [check("a > 1")], "tightens", {"a": "1"}),
    "a moved range": ([check("a BETWEEN 1 AND 5")], [check("a BETWEEN 2 AND 6")], "both", {"a": "1"}, {"a": "6"}),
    "NULL": ([check("a > 0")], [check("(a > 0) IS TRUE")], "tightens", {"a": None}),
    "NaN": ([check("price >= 0")], [check("price BETWEEN 0 AND 100")], "tightens", {"price": "NaN"}),
    "an overflow": ([check("a * 2 < 10 AND a < -1073741823")], [check("a = -1073741824")], "same"),
    "promoted": ([check("a <> 3", severity="W")], [check("a <> 3")], "tightens", {"a": "3"}),
    "demoted": ([check("a <> 3")], [check("a <> 3", severity="I")], "loosens", None, {"a": "3"}),
    "a pipeline rule goes": ([check("a <> 3", route="pipeline")], [], "loosens", None, {"a": "3"}),
    "a where": (
        [{"not_null": "s"}],
        [{"not_null": "s", "where": "a IS DISTINCT FROM 2"}],
        "loosens",
        None,
        {"a": "2", "s": None},
    ),
    "a value": ([check("s IN ('x', 'y')")], [check("s IN ('x')")], "tightens", {"s": "y"}),
    "a pattern": ([check("s LIKE 'a%'")], [check("s LIKE 'a_%'")], "tightens", {"s": "a"}),
    "regular expressions": ([check("s ~ '^a?$'")], [check("s ~ '^[ab]$'")], "both", {"s": ""}, {"s": "b"}),
    "a narrower regular expression": ([check("s ~ '^[ab]$'")], [check("s ~ '^a$'")], "undecided", {"s": "b"}),
    "a function that only a server has": ([], [check("initcap(s) = s")], "undecided"),
    "a type that only a server has": ([check("span < '2 days'")], [check("span < '1 day'")], "tightens"),
    "tolerant": ([check("a <> 3")], [check("a <> 3", tolerate=5)], "loosens", None, {"a": "3"}),
    "less tolerant": ([check("a > 0", tolerate=5)], [check("a > 1", tolerate=2)], "tightens"),
    "a wider key": ([{"unique": "a"}], [{"unique": ["a", "b"]}], "loosens"),
    "a key that keeps one": ([{"unique": "a"}], [{"unique": "a", "keep": "b"}], "loosens"),
    "another one is kept": ([{"unique": "a", "keep": "b"}], [{"unique": "a", "keep": "b desc"}], "both"),
    "another key": ([{"unique": "a"}], [{"unique": "b"}], "both"),
    "a folded key": ([{"unique": "s"}], [{"unique": "lower(s)"}], "tightens"),
    "a key on fewer rows": ([{"unique": "a", "where": "b > 0"}], [{"unique": "a", "where": "b > 5"}], "loosens"),
    "a key on an expression": ([{"unique": "a / 2"}], [{"unique": "a / 3"}], "undecided"),
    "a primary key": ([{"unique": "a"}], [{"primary_key": "a"}], "tightens", {"a": None}),
    "a primary key in other words": ([{"unique": "a"}, {"not_null": "a"}], [{"primary_key": "a"}], "same"),
    "a reference": ([], [REFERENCE], "tightens"),
    "a reference's action": ([REFERENCE], [REFERENCE | {"on_delete": "cascade"}], "same"),
    "a subquery goes": ([LOOKUP], [], "loosens"),
    "a subquery changes": ([LOOKUP], [check("a <= (SELECT max(id) FROM p)")], "undecided"),
    "a row count": ([{"row_count": {"min": 1}}], [{"row_count": {"min": 5}}], "tightens"),
}


def test_each_change_has_its_effect(work, wording):
    names = [f"t{number}" for number in range(len(CASES))]
    ddl = "CREATE TABLE p (id int PRIMARY KEY);" + "".join(f"CREATE TABLE {name} ({COLUMNS});" for name in names)
    old, new = (
        {name: {"rules": case[side]} for name, case in zip(names, CASES.values(), strict=True)} for side in (0, 1)
    )
    work.tables(old)
    diff = ruleroute.diff({"tables": new}, from_rules="ruleroute.yml", ddl=work.write("schema.sql", ddl))
    found = {title: (t.effect, t.newly_rejected, t.newly_accepted) for title, t in zip(CASES, diff.tables, strict=True)}
    assert found == {title: (*case[2:], None, None)[:3] for title, case in CASES.items()}
    assert all(table.changes for table in diff.tables)
    wording(sorted({table.reason for table in diff.tables if table.reason}))


def compared(work, old, new, ddl=f"CREATE TABLE t ({COLUMNS})"):
    work.write("old.yml", json.dumps({"tables": old}))
    return ruleroute.diff(
        {"tables": new}, from_rules="old.yml", ddl=work.write("schema.sql", ddl) if ddl else ()
    ).tables


@pytest.mark.parametrize(
    ("old", "new", "effect"),
    [
        ({}, {"gate": "batch"}, "tightens"),
        ({"max_reject_rate": "1%"}, {"max_reject_rate": "5%"}, "loosens"),
        ({}, {"columns": {"a": {"from": "b"}}}, "undecided"),
        ({"rules": [{"check": "gone > 0"}]}, {}, "undecided"),
        ({}, {"owner": "sales"}, "same"),
    ],
)
def test_a_tables_settings_count_too(work, old, new, effect):
    (table,) = compared(work, {"t": {"rules": [], **old}}, {"t": {"rules": [], **new}})
    assert (table.effect, len(table.changes)) == (effect, effect != "same")


def test_a_row_passes_the_constraints_that_stay_and_a_table_may_come_or_go(work):
    ddl = "CREATE TABLE t (a int CHECK (a <> 1) CHECK (a > 0), b int NOT NULL CHECK (b = 7)); CREATE TABLE u (n int)"
    old = {"t": {"rules": [check("a > 0")]}, "u": {"rules": [{"not_null": "n"}]}}
    tables = compared(work, old, {"t": {"rules": [check("a > 2")]}}, ddl)
    assert [(t.effect, t.newly_rejected or t.newly_accepted) for t in tables] == [
        ("tightens", {"a": "2", "b": "7"}),
        ("loosens", {"n": None}),
    ]


@pytest.mark.parametrize("kind", ["NOT VALID", "NO INHERIT"])
def test_a_constraint_that_some_rows_escape_settles_nothing(work, kind):
    ddl = f"CREATE TABLE t (a int); ALTER TABLE t ADD CHECK (a > 10) {kind}"
    (table,) = compared(work, *({"t": {"rules": [check(test)]}} for test in ("a > 0", "a > 1")), ddl)
    assert (table.effect, table.newly_rejected) == ("tightens", {"a": "1"})
    work.rules(check("a > 1"))
    assert ruleroute.plan(ddl="schema.sql").steps[0].effect == "tightens"


def test_a_loosening_names_the_constraint_that_will_not_follow(work, wording):
    ddl = "CREATE TABLE t (a int CONSTRAINT a_max CHECK (a <= 10))"
    (table,) = compared(work, *({"t": {"rules": [check(test)]}} for test in ("a <= 10", "a <= 20")), ddl)
    assert (table.effect, table.reason.split()[0]) == ("loosens", "a_max")
    wording(table.reason)


def test_a_plan_does_not_call_another_action_neutral(work):
    ddl = work.write("schema.sql", "CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE t (a int)")
    work.write("old.yml", json.dumps({"tables": {"t": {"rules": [REFERENCE]}}}))
    work.rules(REFERENCE | {"on_delete": "cascade"})
    assert {"tightens", "loosens"} <= {step.effect for step in ruleroute.plan(from_rules="old.yml", ddl=ddl).steps}


def test_a_rule_on_the_clock_gets_a_row_that_lasts(db, work):
    adult = "d <= current_date - interval '{} years' AND at > now() - interval '{} days'"
    (table,) = compared(work, *({"t": {"rules": [check(adult.format(*n))]}} for n in ((18, 30), (21, 60))), None)
    assert table.effect == "both"
    for row, verdicts in ((table.newly_rejected, (True, False)), (table.newly_accepted, (False, True))):
        source = f"(SELECT timestamp '{row['d']}' AS d, timestamp '{row['at']}' AS at) AS t"
        assert db.rows(f"SELECT {adult.format(18, 30)}, {adult.format(21, 60)} FROM {source}") == [verdicts]


@pytest.mark.parametrize("engine", ["postgres", "sqlserver", "duckdb"], indirect=True)
def test_with_a_database_it_counts_the_rows_on_each_side(engine, work):
    engine.run(
        "CREATE TABLE p (id int PRIMARY KEY);\nINSERT INTO p VALUES (1), (2), (6), (7);\nCREATE TABLE t (a int, b int)"
    )
    engine.run("INSERT INTO t VALUES (1, 1), (1, 2), (2, 3), (3, 4), (6, 5), (7, 5), (7, 6), (NULL, 7), (9, 8)")
    work.write("old.yml", json.dumps({"tables": {"t": {"rules": [check("a BETWEEN 1 AND 5")]}}}))
    work.rules(check("a BETWEEN 2 AND 7"), {"unique": "b"}, REFERENCE)
    (table,) = ruleroute.diff(from_rules="old.yml", db=engine.url).tables
    assert (table.effect, table.newly_rejected, table.rows_newly_rejected, table.rows_newly_accepted) == (
        *("both", {"a": "1"}, 3, 1),
    )
    assert ruleroute.diff(from_rules="old.yml", db=engine.url, count=False).tables[0].rows_newly_rejected is None


def test_rows_that_cannot_be_counted_are_not_taken_for_none(db, work, wording):
    db.run("CREATE TABLE t (a int); INSERT INTO t VALUES (0)")
    work.write("old.yml", "tables: {t: {rules: []}}")
    work.rules(check("6 / a > 1"))
    diff = ruleroute.diff(from_rules="old.yml", db=db.url)
    assert (diff.tables[0].effect, diff.tables[0].rows_newly_rejected) == ("tightens", None)
    wording(diff.warnings)


@pytest.fixture
def changed(work):
    work.write("schema.sql", "CREATE TABLE t (a int, s text); CREATE TABLE u (s text); CREATE TABLE v (s text)")
    old = {
        "t": {"rules": [check("a > 0", name="positive"), check("s || '`' <> '@all <b>`'")]},
        "u": {"rules": []},
        "v": {"rules": []},
    }
    work.tables(old, ddl="schema.sql")
    for command in ("init -q -b main", "add .", "-c user.name=t -c user.email=t@example.com commit -qm rules"):
        subprocess.run(["git", *command.split()], check=True)
    work.tables(
        old | {"t": {"rules": [check("a > 5", name="positive")]}, "u": {"rules": [check("initcap(s) = s")]}},
        ddl="schema.sql",
    )


def test_the_formats(work, changed, wording):
    done = {form: work.cli("diff", "--from", "git:main", "--format", form) for form in ("text", "markdown", "json")}
    assert {result.exit_code for result in done.values()} == {0}
    wording([done["text"].stdout, done["markdown"].stdout])
    t, u, v = json.loads(done["json"].stdout)["tables"]
    assert [(change["change"], change["effect"]) for change in t["changes"]] == [
        ("changed", "tightens"),
        ("removed", "loosens"),
    ]
    assert (u["effect"], u["may_tighten"], u["may_loosen"], v["effect"], v["changes"]) == (
        "undecided",
        True,
        False,
        "same",
        [],
    )


def test_fail_on_covers_what_is_not_ruled_out(work, changed):
    blocking = {word: ruleroute.diff(from_rules="git:main", fail_on=word).blocking for word in ("tightens", "loosens")}
    assert blocking == {"tightens": ("public.t", "public.u"), "loosens": ("public.t",)}
    assert work.cli("diff", "--from", "git:main", "--fail-on", "loosens").exit_code == 1
    assert work.cli("diff", "--from", "ruleroute.yml", "--fail-on", "loosens", "--fail-on", "tightens").exit_code == 0


def test_a_plan_calls_a_tightening_only_that_and_its_steps_do_not_depend_on_the_solver(db, work, monkeypatch):
    db.run("CREATE TABLE t (a int, b int, c int)")
    work.rules(*(check(f"{name} > 5", name=name) for name in "abc"))
    assert ruleroute.apply(db=db.url).ok
    work.rules(check("a > 9", name="a"), check("b > 1", name="b"), check("c < 9", name="c"))
    steps = ruleroute.plan(db=db.url).steps
    assert sorted((step.rule, step.effect) for step in steps if step.effect != "neutral") == [
        *(("a", "tightens"), ("b", "loosens"), ("c", "loosens"), ("c", "tightens"))
    ]
    monkeypatch.setattr("ruleroute.solver.search.STEP_LIMIT", 1)
    unproven = ruleroute.plan(db=db.url).steps
    assert [step.sql for step in unproven] == [step.sql for step in steps]
    assert sum(step.effect != "neutral" for step in unproven) == 6


def test_a_plan_does_not_say_no_changes_when_a_pipeline_rule_goes(work, wording):
    work.write("old.yml", json.dumps({"tables": {"t": {"rules": [check("a > 0", route="pipeline")]}}}))
    work.rules()
    plan = ruleroute.plan(from_rules="old.yml")
    assert (plan.steps, plan.drift, [(t.table, t.effect) for t in plan.tables]) == (
        (),
        False,
        [("public.t", "loosens")],
    )
    wording(work.cli("plan", "--from", "old.yml").stdout)
