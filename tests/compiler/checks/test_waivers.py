"""A person lets one held batch past, or takes its count as the new level."""

import pytest

import ruleroute
from days import day, states

pytestmark = pytest.mark.any_version

DAILY = {"volume": {"same": "day", "min_periods": 1}}


@pytest.fixture
def load(db, work):
    db.run("CREATE TABLE t (n int); CREATE TABLE u (n int); CREATE TABLE s (n int)")

    def run(number, rows, **options):
        db.run(f"DELETE FROM s; INSERT INTO s SELECT {number}00 + generate_series(1, {rows})")
        return ruleroute.load(db=db.url, as_of=day(number), **options)

    return run


def test_a_holiday_batch_is_released_once_with_its_reason(db, work, load, wording):
    work.rules(DAILY, source="s")
    assert [load(0, 50).ok, load(1, 5).ok] == [True, False]
    done = work.cli("load", "--db", db.url, "--as-of", day(1, 7), "--accept", "volume", "--reason", "It's a holiday")
    assert (done.exit_code, db.column("SELECT count(*) FROM t"), states(db.url, 1)["t"][0]) == (0, [55], "ok")
    wording(done.stdout)
    (accepted,) = db.column("SELECT accepted -> 0 FROM ruleroute.table_result WHERE run_id = 3")
    assert (accepted["kind"], accepted["rule"], accepted["reason"]) == ("batch", "volume", "It's a holiday")
    assert [load(2, 5).ok, load(3, 50).ok] == [False, True]


def test_a_limit_is_lifted_and_rejected_rows_stay_rejected(db, work, load):
    work.rules({"check": "n > 2"}, {"row_count": {"max": 3}}, source="s", max_reject_rate="10%")
    assert load(0, 4, accept="max_reject_rate", reason="Known").tables[0].rows.held == 2
    run = load(0, 4, accept=["max_reject_rate", "t.row_count"], reason="Known")
    assert (run.ok, run.tables[0].rows.rejected, db.column("TABLE t")) == (True, 2, [3, 4])


def test_a_snapshot_may_lose_most_of_its_rows_once(db, work, load):
    db.run("ALTER TABLE t ADD PRIMARY KEY (n)")
    work.tables({"t": {"source": "s", "load": "snapshot"}})
    assert [load(0, 9).ok, load(0, 2).ok, load(0, 2, accept="max_missing_rate", reason="Cut").ok] == [True, False, True]
    assert (db.column("SELECT n FROM t ORDER BY n"), load(0, 1).ok) == ([1, 2], False)


def test_what_cannot_be_accepted_is_refused(db, work, load, wording):
    rules = [DAILY, {"name": "positive", "check": "n > 0"}, {"row_count": {"min": 9}}]
    work.tables({name: {"source": "s", "rules": rules} for name in "tu"})

    def refused(*arguments):
        wording(work.refusal(*arguments, "--db", db.url))

    load(0, 10)
    refused("accept", "t", "--rule", "volume", "--reason", "r")
    load(1, 2)
    for name in ("positive", "volum", "row_count"):
        refused("load", "--accept", name, "--reason", "r")
    refused("load", "--accept", "volume")
    for name in ("positive", "volum"):
        refused("accept", "t", "--rule", name, "--reason", "r")
    load(2, 10)
    refused("accept", "t", "--rule", "volume", "--reason", "r")
    assert db.column("SELECT count(*) FROM t UNION ALL SELECT count(accepted) FROM ruleroute.table_result") == [20, 0]
    assert load(3, 2, accept=["*.volume", "*.row_count"], reason="r").ok
    wording(load(4, 10, accept="volume", reason="r").warnings)
