"""A table's loads, and its checks of either kind, do not hide each other."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from threading import Thread
from time import sleep
from types import SimpleNamespace

import psycopg
import pytest

import ruleroute
from days import day, states
from ruleroute.model.calendar import Calendar
from ruleroute.monitoring import health, reading
from ruleroute.monitoring.schedule import Schedule

pytestmark = pytest.mark.any_version

POSITIVE = {"name": "positive", "check": "n > 0"}


@pytest.fixture
def play(db, work):
    """Runs a command on a day, with `n` as the batch's only value."""
    db.run("CREATE TABLE t (n int); CREATE TABLE s (n int)")
    work.rules(POSITIVE, {"not_null": "n"}, source="s")

    def run(command, clock, n=1, **options):
        db.run(f"DELETE FROM s; INSERT INTO s VALUES ({n})")
        with suppress(ruleroute.InputError):
            getattr(ruleroute, command)(db=db.url, as_of=day(clock) if isinstance(clock, int) else clock, **options)

    return run


def test_a_check_does_not_clear_a_load_but_a_load_clears_a_check(db, play):
    play("load", 0, n=0)
    play("check", 1)
    assert states(db.url, 1) == {"t": ("failing", 0, "positive")}
    play("check", 2, n=0)
    play("load", 3)
    assert states(db.url, 3) == {"t": ("ok", 3)}


def test_daily_checks_do_not_hide_that_the_loads_have_stopped(db, work, play, wording):
    for number in range(7):
        if number < 4:
            play("load", day(number, 5), n=number + 1)
        play("check", number, source="t")
    assert (states(db.url, 3), states(db.url, 6)) == ({"t": ("ok", 0)}, {"t": ("overdue", 4)})
    wording(ruleroute.status(db=db.url, as_of=day(6, 12)).tables[0].reason)
    wording(work.cli("accept", "t", "--stopped", "load", "--reason", "Filled by a trigger", "--db", db.url).stdout)
    assert (states(db.url, 6), states(db.url, 9)) == ({"t": ("ok", 0)}, {"t": ("overdue", 7)})
    for kind in ("load", "table-check"):
        wording(work.refusal("accept", "t", "--stopped", kind, "--reason", "Again", "--db", db.url))
    assert "Filled by a trigger" in str(db.rows("TABLE ruleroute.digest"))


def test_a_check_by_hand_is_never_overdue_but_what_it_found_stays(db, play):
    db.run("INSERT INTO t VALUES (0)")
    play("check", 0, source="t")
    for number in range(1, 5):
        play("load", number, n=number)
    assert states(db.url, 4) == {"t": ("failing", 0, "positive")}
    db.run("DELETE FROM t")
    play("check", day(4, 7), source="t")
    play("load", 9)
    assert states(db.url, 9) == {"t": ("ok", 1)}


def test_only_its_own_kind_of_run_makes_up_for_a_broken_one(db, play):
    play("check", 0)
    play("load", 1, source="gone")
    play("check", 2)
    assert states(db.url, 2) == {"t": ("broken", 1)}
    play("load", 3)
    assert states(db.url, 3) == {"t": ("ok", 2)}
    play("check", 4, source="gone")
    play("check", day(4, 7), rule_names="positive")
    play("check", day(4, 8), source="t")
    assert states(db.url, 4) == {"t": ("broken", 4)}
    ruleroute.accept_stopped(db=db.url, table="t", kind="source-check", reason="A typing error")
    assert states(db.url, 4)["t"][0] == "ok"


def test_neither_other_rules_nor_an_empty_batch_make_up_for_a_broken_run(db, play):
    play("check", 0, source="t")
    play("check", 0, source="gone", rule_names="positive")  # a trial by hand
    play("check", 0, source="t")
    assert states(db.url, 0)["t"][0] == "ok"
    play("check", 1, rule_names="n_not_null")
    assert states(db.url, 1)["t"][0] == "broken"
    play("load", 2)
    play("load", 3, source="gone")
    db.run("DELETE FROM s")
    ruleroute.load(db=db.url, as_of=day(4))
    assert states(db.url, 4) == {"t": ("broken", 3)}


def test_a_job_with_some_rules_does_not_push_out_the_verdict_of_another(db, play, monkeypatch):
    play("check", 0)
    play("check", day(0, 7), n=0, rule_names="positive")
    for hour in (8, 9, 10):
        play("check", day(0, hour), rule_names="n_not_null")
    for module in (health, reading):
        monkeypatch.setattr(module, "RUNS", 2)
    assert states(db.url, 0) == {"t": ("failing", 0, "positive")}


def test_two_rule_files_with_one_table_do_not_clear_each_other(db, work, play):
    other = work.write("other.yml", "tables: {t: {source: s, rules: [{check: n < 9}]}}")
    for number in range(2):
        play("check", number, n=0)
        play("check", day(number, 7), rules=other)
        assert states(db.url, number) == {"t": ("failing", 0, "positive")}
    assert states(db.url, 1, rules=other) == {"t": ("failing", 0, "positive")}
    play("check", 2, rules=other)
    assert states(db.url, 2, rules=other)["t"][0] == "ok"


def test_a_check_does_not_erase_a_load_for_tomorrow(db, play):
    now = datetime.now(UTC)
    play("load", now + timedelta(days=1), n=0)
    play("check", now)
    assert ruleroute.status(db=db.url).tables[0].state == "failing"


@pytest.mark.parametrize(
    ("days", "is_regular"),
    [([0, 1, 2, 3, 4, 10, 11, 16, 17], True), ([0, 7, 14, 21], True), ([0, 1, 4, 14, 16], False)],
)
def test_outages_do_not_make_a_job_irregular(days, is_regular):
    runs = [SimpleNamespace(run_id=number, as_of=day(number)) for number in days]
    assert Schedule(runs, Calendar(), UTC).is_regular == is_regular


@pytest.mark.parametrize(("made", "due"), [([day(1), day(2)], day(3, 18)), ([day(9), day(9, 7)], day(2, 12))])
def test_a_job_that_runs_as_of_yesterday_is_due_a_day_later_but_one_that_catches_up_is_not(made, due):
    runs = [SimpleNamespace(run_id=number, as_of=day(number, 0), started_at=at) for number, at in enumerate(made)]
    assert Schedule(runs, Calendar(), UTC).due_by(86400) == due


@pytest.mark.parametrize("other", [-400, 9000], ids=["backfill", "future"])
def test_a_stray_clock_neither_hides_a_failure_nor_a_stopped_job(db, play, other):
    for number in (0, other, 1):
        play("check", number, n=int(number != 1))
    (table,) = ruleroute.status(db=db.url).tables
    assert (table.state, table.due_by[:10], table.rules[0].since[:10]) == ("overdue", "2020-01-08", "2020-01-07")


@pytest.mark.parametrize("again", [day(0), "2020-01-06"])
def test_a_rerun_counts_after_the_run_of_its_day(db, play, again):
    play("check", 0, n=0)
    play("check", again)
    assert states(db.url, 0) == {"t": ("ok", 0)}


def test_a_table_fails_since_its_first_fault_and_a_rule_since_it_is_that_grave(db, work, play):
    rules = [POSITIVE | {"severity": "W"}, POSITIVE, POSITIVE | {"check": "n > 1"}]
    for number, rule in enumerate(rules):
        work.rules(rule, source="s")
        play("check", number, n=0)
    tables = [ruleroute.status(db=db.url, as_of=day(number)).tables[0] for number in (1, 2)]
    assert [(table.since[8:10], table.rules[0].since[8:10]) for table in tables] == [("07", "07"), ("07", "08")]


def test_a_held_batch_that_never_loaded_is_named(db, work, play, wording):
    work.rules({"row_count": {"max": 1}}, source="s")
    play("load", 0, n="1), (2")
    play("load", 1)
    wording(ruleroute.status(db=db.url, as_of=day(1)).tables[0].reason)
    play("load", day(1, 7), n="1), (2", accept="row_count", reason="Two shops")
    assert ruleroute.status(db=db.url, as_of=day(1, 7)).tables[0].reason is None


def test_a_run_that_waits_for_a_lock_is_not_broken(db, play):
    play("check", datetime.now(UTC))
    with psycopg.connect(db.url) as other:
        other.execute("LOCK TABLE s")
        waiting = Thread(target=ruleroute.check, kwargs={"db": db.url})
        waiting.start()
        while waiting.is_alive() and not db.rows("SELECT 1 FROM ruleroute.run_log WHERE status = 'running'"):
            sleep(0.02)
        assert ruleroute.status(db=db.url).ok
    waiting.join()
    assert db.column("SELECT status FROM ruleroute.run") == ["done", "done"]


def test_the_level_that_is_accepted_is_that_of_the_rerun(db, work, play):
    work.rules({"volume": {"same": "day", "min_periods": 1}}, source="s")
    for clock, rows in [(0, 9), (1, 1), ("2020-01-07", 4)]:
        play("check", clock, n=f"generate_series(1, {rows})")
    assert ruleroute.accept(db=db.url, table="t", rule="volume", reason="Fewer shops").measure == 4


def test_checks_of_some_rules_do_not_hide_that_the_whole_ones_have_stopped(db, play):
    for number in range(6):
        play("check", number, rule_names="positive" if number > 3 else None)
    assert states(db.url, 5) == {"t": ("overdue", 4)}
    assert ruleroute.accept_stopped(db=db.url, table="t", kind="source-check", reason="Split by tags").run_id == 4
    assert states(db.url, 5) == {"t": ("ok", 0)}
