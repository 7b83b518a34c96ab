"""A table's loads, and its checks of either kind, do not hide each other."""

from contextlib import suppress
from datetime import UTC, datetime
from threading import Thread
from time import sleep

import psycopg
import pytest

import ruleroute
from days import day, states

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
    wording(work.cli("accept", "t", "--stopped", "--reason", "Filled by a trigger", "--db", db.url).stdout)
    assert (states(db.url, 6), states(db.url, 9)) == ({"t": ("ok", 0)}, {"t": ("overdue", 7)})
    wording(work.refusal("accept", "t", "--stopped", "--reason", "Again", "--db", db.url))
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
    assert states(db.url, 4) == {"t": ("broken", 4)}
    ruleroute.accept_stopped(db=db.url, table="t", reason="A typing error")
    assert states(db.url, 4)["t"][0] == "ok"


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
