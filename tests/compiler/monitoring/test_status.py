"""Which tables are unhealthy, whose they are, and since when."""

import json
import random

import pytest

import ruleroute
from days import day, day_of, states
from ruleroute.monitoring import health, reading
from ruleroute.store import results

pytestmark = pytest.mark.any_version

POSITIVE = {"name": "positive", "check": "n > 0"}
SMALL = {"name": "small", "check": "n < 9", "severity": "W"}
WEEKDAYS = {"days": ["mon", "tue", "wed", "thu", "fri"]}


def test_each_state_with_its_owner_and_the_filters(db, work, wording):
    values = {"fine": 1, "warned": 9, "bad": 1, "gone": 1, "late": 1, "unrun": 1}
    db.run("".join(f"CREATE TABLE {name} AS SELECT {n} AS n;" for name, n in values.items()))
    work.tables({name: {"owner": "Ops" if len(name) == 4 else "crm", "rules": [POSITIVE, SMALL]} for name in values})
    ruleroute.check(db=db.url, tables=[*values][:5], as_of=day(0))
    db.run("UPDATE bad SET n = 0")
    ruleroute.check(db=db.url, tables=[*values][:4], as_of=day(1))
    db.run("DROP TABLE gone")
    assert work.cli("check", *[*values][:4], "--db", db.url, "--as-of", day(2)).exit_code == 2

    assert list(states(db.url, 2).items()) == [
        ("gone", ("broken", 2)),
        ("late", ("overdue", 1)),
        ("unrun", ("overdue", None)),
        ("bad", ("failing", 1, "positive")),
        ("warned", ("warning", 0, "small")),
        ("fine", ("ok", 0)),
    ]
    assert states(db.url, 0)["bad"] == ("ok", 0)
    assert [*states(db.url, 2, owners="ops", failing=True)] == ["gone", "late"]

    def command(*options):
        return work.cli("status", "--db", db.url, "--as-of", day(2, 12), *options)

    wording(command().stdout)
    choices = ((), ("fine", "warned"), ("--state", "ok"), ("--owner", "crm"), ("fine", "--failing"))
    assert [command(*options).exit_code for options in choices] == [1, 0, 0, 1, 0]
    (bad,) = json.loads(command("bad", "--format", "json").stdout)["tables"]
    assert (bad["owner"], bad["open_rows"], bad["rules"][0]["findings"]) == ("crm", 0, 1)
    for wrong in (("--owner", "crn"), ("bda",)):
        assert command(*wrong).exit_code == 2
        wording(command(*wrong).stderr)

    work.tables({"fine": {"owner": "new", "rules": [POSITIVE]}})
    later = ruleroute.status(db=db.url, as_of=day(30))
    assert [(table.table, table.owner) for table in later.tables] == [("public.fine", "new")]
    wording(later.warnings)
    work.write("ruleroute.yml", "tables: [")
    assert states(db.url, 2, owners="ops")["fine"] == ("ok", 0)


@pytest.mark.parametrize(
    ("calendar", "runs", "last_good"),
    [
        ({}, [3, 4], (5, 17)),
        (WEEKDAYS, [3, 4], (7, 17)),
        (WEEKDAYS | {"skip": ["2020-01-13"]}, [3, 4], (8, 17)),
        ({"every": "2h"}, [4], (4, 8)),
        ({}, [0, 7], (16, 5)),
    ],
)
def test_a_table_is_overdue_when_its_run_is_half_a_gap_late(duck, work, calendar, runs, last_good):
    duck.run("CREATE TABLE t (n int)")
    work.tables({"t": {"rules": [POSITIVE]}}, calendar={"zone": "UTC", **calendar})
    for number in runs:
        ruleroute.check(db=duck.url, as_of=day(number))
    number, hour = last_good
    assert [ruleroute.status(db=duck.url, as_of=day(number, at)).ok for at in (hour, hour + 2)] == [True, False]


def test_only_a_run_that_has_judged_a_rule_clears_it(db, work):
    db.run("CREATE TABLE t (n int NOT NULL); CREATE TABLE s AS SELECT unnest(ARRAY[0, NULL, 1]) AS n")
    work.rules(POSITIVE, SMALL, source="s")
    ruleroute.check(db=db.url, as_of=day(0))
    db.run("DELETE FROM s")
    ruleroute.check(db=db.url, as_of=day(1))
    db.run("INSERT INTO s VALUES (1)")
    ruleroute.check(db=db.url, as_of=day(2), rule_names="small")
    ruleroute.check(db=db.url, as_of=day(2, 7), source="t")
    assert states(db.url, 2) == {"t": ("failing", 0, "positive", "n_not_null")}
    ruleroute.check(db=db.url, as_of=day(3))
    assert states(db.url, 3) == {"t": ("ok", 2)}


def test_rows_that_a_load_set_aside_count_until_they_are_closed(db, work):
    db.run("CREATE TABLE t (n int); CREATE TABLE s AS SELECT unnest(ARRAY[0, -1, 1]) AS n")
    work.rules(POSITIVE, source="s")
    ruleroute.load(db=db.url)
    assert [(table.state, table.open_rows) for table in ruleroute.status(db=db.url).tables] == [("failing", 2)]
    ruleroute.dismiss(db=db.url, run=1, reason="Test rows")
    assert [(table.state, table.open_rows) for table in ruleroute.status(db=db.url).tables] == [("ok", 0)]


def test_a_role_without_the_quarantine_gets_all_but_the_open_rows(db, work):
    db.run("CREATE TABLE t AS SELECT 0 AS n")
    work.rules(POSITIVE)
    ruleroute.check(db=db.url)
    role = f"{db.name}_reader"
    db.run(f"""CREATE ROLE {role} LOGIN; GRANT USAGE ON SCHEMA ruleroute TO {role};
        GRANT SELECT ON ALL TABLES IN SCHEMA ruleroute TO {role}; REVOKE ALL ON ruleroute.quarantine FROM {role}""")
    (table,) = ruleroute.status(db=f"{db.url}&user={role}").tables
    assert (table.state, table.open_rows) == ("failing", None)


@pytest.mark.parametrize("engine", ["postgres", "sqlserver", "duckdb"], indirect=True)
def test_since_is_the_first_day_on_which_it_was_so(engine, work, monkeypatch):
    """Against each day's own state, and with few runs at hand."""
    chance = random.Random(3)
    names = [f"t{number}" for number in range(6)]
    engine.run("".join(f"CREATE TABLE {name} (n int);\nCREATE TABLE s{name} (n int);\n" for name in names))
    work.tables({name: {"source": f"s{name}", "rules": [POSITIVE, SMALL, {"row_count": {"max": 1}}]} for name in names})
    began = {}
    for number in range(9):
        for place, name in enumerate(names):
            # From the fourth day on, each keeps to one kind of batch.
            kinds = ["(1)", "(0)", "(9)", "(1), (2)", "(0), (9)", "(1)"]
            rows = chance.choice(kinds) if number < 3 else kinds[place]
            is_empty = number > 3 and "," not in rows and chance.random() < 0.4
            engine.run(f"DELETE FROM s{name};\n" + ("" if is_empty else f"INSERT INTO s{name} VALUES {rows}"))
        run = ruleroute.check(db=engine.url, as_of=day(number), rule_names="small" if number == 5 else None)
        if number <= 3:
            facts = {(t.table, rule.name) for t in run.tables for rule in t.rules if rule.findings}
            facts |= {(t.table, rule.severity) for t in run.tables for rule in t.rules if rule.findings}
            facts |= {(t.table, None) for t in run.tables if not any(rule.findings for rule in t.rules)}
            began = {fact: began.get(fact, number) for fact in facts}
    monkeypatch.setattr(reading, "RUNS", 2)
    monkeypatch.setattr(results, "_BLOCK", 2)
    tables = ruleroute.status(db=engine.url, as_of=day(8, 12)).tables
    assert {table.state for table in tables} == {"failing", "warning", "ok"}
    for table in tables:
        assert day_of(table.since) == began[table.table, {"failing": "E", "warning": "W"}.get(table.state)]
        assert [day_of(rule.since) for rule in table.rules] == [began[table.table, rule.name] for rule in table.rules]


def test_the_latest_runs_are_found_among_backfills(duck, work, monkeypatch):
    duck.run("CREATE TABLE t (n int)")
    work.rules(POSITIVE)
    for number in (7, 0, 1, 8, 2, 3, 6, 4, 5):
        ruleroute.check(db=duck.url, as_of=day(number))
    monkeypatch.setattr(results, "_BLOCK", 2)
    (table,) = ruleroute.history(db=duck.url, tables="t", last=3).tables
    assert sorted(day_of(run.as_of) for run in table.runs) == [6, 7, 8]


def test_a_failure_outlasts_more_runs_without_a_verdict_than_are_at_hand(db, work, monkeypatch):
    db.run("CREATE TABLE t AS SELECT generate_series(1, 9) AS n")
    work.rules({"volume": {"same": "day", "min_periods": 1}}, calendar=WEEKDAYS)
    ruleroute.check(db=db.url, as_of=day(3))
    db.run("DELETE FROM t WHERE n > 1")
    for clock in (day(4), day(5), day(5, 7), day(6)):
        ruleroute.check(db=db.url, as_of=clock)
    for module in (health, reading):
        monkeypatch.setattr(module, "RUNS", 2)
    assert states(db.url, 6) == {"t": ("failing", 4, "volume")}


def test_findings_of_a_table_are_those_of_its_own_latest_run(db, work):
    db.run("CREATE TABLE ledger AS SELECT 0 AS n; CREATE TABLE other AS SELECT -1 AS n")
    work.tables({name: {"rules": [POSITIVE]} for name in ("ledger", "other")})
    for name in ("ledger", "ledger", "other"):
        ruleroute.check(db=db.url, tables=name)
    assert [finding.run_id for finding in ruleroute.findings(db=db.url, tables="ledger").findings] == [2]
    both = ruleroute.findings(db=db.url, tables=["ledger", "other"])
    assert (both.runs, [finding.value["n"] for finding in both.findings]) == ((2, 3), ["0", "-1"])


def test_it_needs_no_server(work):
    work.write("t.csv", "n\n1\n0\n")
    work.rules(POSITIVE, file="t.csv")
    ruleroute.check(as_of=day(0))
    assert states(None, 0) == {"t": ("failing", 0, "positive")}
    (work.path / "t.csv").unlink()
    assert work.cli("check", "--as-of", day(1)).exit_code == 2
    assert states(None, 1) == {"t": ("broken", 1, "positive")}
