"""What stored runs say over time, and how they are pruned."""

import json
from datetime import date, timedelta

import pytest

import ruleroute

pytestmark = pytest.mark.any_version

RULE = {"name": "positive", "check": "n > 0", "severity": "W"}


def play(db, bad_rows, first=0, command=ruleroute.check):
    db.run("CREATE TABLE IF NOT EXISTS t (id int, n int); CREATE TABLE IF NOT EXISTS s (LIKE t)")
    for day, bad in enumerate(bad_rows, first):
        db.run(f"TRUNCATE s; INSERT INTO s SELECT {day} * 1000 + g, (g > {bad})::int FROM generate_series(1, 200) g")
        command(db=db.url, as_of=date(2020, 1, 1) + timedelta(day))


def rules(db, **options):
    return ruleroute.history(db=db.url, **options).tables[0].rules


@pytest.mark.parametrize(
    ("bad_rows", "marks"),
    [
        ([0] * 10, ["promotable"]),
        ([1] + [0] * 9, []),
        ([0, 1, 0, 1, 0], ["flapping"]),
        ([0, 0, 1, 1, 0, 0], []),
        ([10, 12, 9, 11, 10, 60], ["sudden"]),
        ([50, 52, 49, 51, 50, 2], ["sudden"]),
        ([10, 12, 90, 11, 10, 60], ["sudden"]),
        ([10, 12, 9, 11, 10, 16], []),
        ([0, 0, 0, 0, 0, 2], []),
    ],
    ids=str,
)
def test_marks(db, work, bad_rows, marks):
    work.rules(RULE, source="s")
    play(db, bad_rows)
    (rule,) = rules(db)
    assert (list(rule.marks), [result.findings for result in rule.results]) == (marks, bad_rows)


def test_reruns_do_not_earn_a_promotion(db, work):
    work.rules(RULE, source="s", match="id")
    play(db, [0], command=ruleroute.load)
    for _ in range(3):
        ruleroute.load(db=db.url)
    assert [(rule.clean_runs, rule.marks) for rule in rules(db, clean_runs=2)] == [(1, ())]


def test_a_rule_keeps_its_history_through_a_rename_and_a_promotion_but_not_an_edit(db, work):
    work.rules(RULE, {"name": "gone", "check": "n < 5"}, source="s")
    play(db, [1, 2])
    work.rules({"name": "above_zero", "fail_when": "NOT n>0"}, {"name": "gone", "check": "n < 6"}, source="s")
    play(db, [3], first=2)
    renamed, edited, old = rules(db)
    assert [(r.name, r.severity, r.findings) for r in renamed.results] == [
        ("positive", "W", 1),
        ("positive", "W", 2),
        ("above_zero", "E", 3),
    ]
    assert len(edited.results) == 1
    assert old.marks == ("removed",)
    assert rules(db, rule_names="positive", last=2)[0].former_names == ("positive",)


def test_rates_as_json_and_as_text(db, work):
    db.run("""CREATE TABLE p (id int PRIMARY KEY);
        CREATE TABLE t (id int PRIMARY KEY, p int REFERENCES p, a int, b int);
        CREATE TABLE s AS SELECT *
        FROM (VALUES (1, NULL, 1, 1), (1, NULL, 1, NULL), (2, 9, 1, NULL), (3, NULL, NULL, 1)) v (id, p, a, b)""")
    work.rules({"not_null": "a", "severity": "W"}, {"null_rate": "b", "max": "60%"}, source="s")
    ruleroute.load(db=db.url)
    (run,) = json.loads(work.cli("history", "t", "--db", db.url, "--format", "json").stdout)["tables"][0]["runs"]
    assert run["rates"] == {"reject": 0.75, "duplicate": 0.5, "missing_reference": 0.25}
    assert run["null_rates"] == {"a": 0.25, "b": 0.5}
    assert "75.0%      50.0%         25.0%  a 25.0%, b 50.0%" in work.cli("history", "--db", db.url).stdout
    assert "0.5  passed" in work.cli("history", "--db", db.url, "--rule", "b_null_rate").stdout
    assert [
        work.cli("history", "--db", db.url, *wrong).exit_code for wrong in (["u"], ["--rule", "x"], ["--last", "0"])
    ] == [2] * 3


def test_pruning_spares_quarantined_rows_unless_their_table_is_named(db, work, wording):
    work.rules({"check": "n > 0"}, RULE | {"check": "n > 1"}, source="s")
    play(db, [0, 2, 0, 0], command=ruleroute.load)

    def stored():
        return [
            db.column(f"SELECT DISTINCT run_id FROM ruleroute.{t} ORDER BY 1")
            for t in ("run", "finding", "rule_result", "quarantine")
        ]

    before = stored()
    assert [
        work.cli("prune", "--db", db.url, *wrong).exit_code
        for wrong in ([], ["--before", "6m"], ["--keep", "0", "--quarantine", "*"])
    ] == [2] * 3
    assert ruleroute.prune(db=db.url, keep=0, quarantine="t", dry_run=True).quarantined == {"public.t": 2}
    assert stored() == before
    db.run("UPDATE ruleroute.run_log SET started_at = as_of")
    done = work.cli("prune", "--db", db.url, "--before", "2020-01-04")
    assert stored() == [[2, 4], [2, 4], [2, 4], [2]]
    wording(done.stdout.splitlines()[0])
    assert ruleroute.load(db=db.url, replay=2, dry_run=True).tables[0].rows.input == 2
    ruleroute.prune(db=db.url, before="30d", keep=1, quarantine="t")
    assert stored() == [[4], [4], [4], []]


def test_an_empty_store_is_said_to_be_so(db, work, wording):
    for command in (["history"], ["report"], ["prune", "--keep", "1"]):
        done = work.cli(*command, "--db", db.url)
        assert done.exit_code == 2
        wording(done.stderr)


def test_runs_that_broke_off_do_not_count_among_those_to_keep(db, work):
    work.rules({"check": "n > 0"}, source="s")
    play(db, [0, 0])
    work.rules({"query": "SELECT 1 / 0"}, source="s")
    for _ in range(2):
        with pytest.raises(ruleroute.RunError):
            ruleroute.check(db=db.url)
    assert ruleroute.prune(db=db.url, keep=1).runs == (1,)


def test_a_runs_age_is_when_it_ran(db, work):
    work.rules(RULE, source="s")
    db.run("CREATE TABLE t (id int, n int); CREATE TABLE s (LIKE t)")
    for as_of in ("2999-01-01", None, "2020-01-01"):
        ruleroute.check(db=db.url, as_of=as_of)
    db.run("UPDATE ruleroute.run_log SET started_at = now() - interval '100 days' WHERE run_id = 1")
    assert ruleroute.prune(db=db.url, keep=1, dry_run=True).runs == (1, 2)
    ruleroute.prune(db=db.url, before="90d")
    assert db.column("SELECT run_id FROM ruleroute.run ORDER BY 1") == [2, 3]


def test_a_backfill_has_its_place_in_the_past_and_the_rules_of_today(db, work):
    work.rules(RULE, {"name": "gone", "check": "n < 5"}, source="s", owner="old")
    play(db, [1], first=5)
    work.rules(RULE | {"name": "renamed"}, {"name": "new", "check": "n < 6"}, source="s", owner="new")
    play(db, [2])
    (table,) = ruleroute.history(db=db.url).tables
    assert (table.owner, [run.run_id for run in table.runs]) == ("new", [2, 1])
    assert {rule.name: rule.marks for rule in table.rules} == {"renamed": (), "new": (), "gone": ("removed",)}
    ruleroute.report(db=db.url, run=1, out="1.html")
    assert "renamed" not in (work.path / "1.html").read_text()
