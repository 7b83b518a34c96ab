"""Freshness and volume go by one calendar."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

import ruleroute
from days import day
from ruleroute.checks.measures import freshness
from ruleroute.model.batch import HOUR, Freshness
from ruleroute.model.calendar import Calendar
from ruleroute.model.rules import Severity

pytestmark = pytest.mark.any_version

WEEKDAYS = {"days": ["mon", "tue", "wed", "thu", "Friday"]}
FRESH = {"freshness": "seen", "error_after": "26h"}


@pytest.mark.parametrize("job_hour", [4, 6, 23])
def test_a_weekday_feed_is_fresh_for_five_weeks_and_late_when_a_day_is_missed(job_hour):
    holiday, missed = 14, 23
    calendar = Calendar(frozenset(range(5)), frozenset([day(holiday).date()]))
    arrivals = [day(number, 5) for number in range(-3, 35) if calendar.is_due(day(number)) and number != missed]
    failures = []
    for number in range(35):
        clock = day(number, job_hour)
        age = clock - max(arrival for arrival in arrivals if arrival <= clock)
        limits = Freshness(None, 24 * HOUR, calendar)
        if freshness(limits, Severity.ERROR, clock, int(age.total_seconds()), has_rows=True).fails:
            failures.append(number)
    assert failures == [missed + (job_hour < 5)]


def test_a_day_off_is_as_long_as_its_zone_has_it():
    calendar = Calendar(frozenset(range(5)), zone=ZoneInfo("Europe/Berlin"))
    friday, monday = datetime(2030, 3, 29, 22, tzinfo=UTC), datetime(2030, 3, 31, 23, tzinfo=UTC)
    assert (calendar.between(friday, monday), calendar.after(friday, 2 * HOUR)) == (2 * HOUR, monday)


def test_both_rules_follow_the_files_calendar_unless_the_table_has_its_own(db, work, wording):
    db.run("CREATE TABLE t AS SELECT timestamptz '2020-01-10 05:00Z' AS seen; CREATE TABLE u AS TABLE t")
    rules = [FRESH, {"volume": {"same": "day", "min_periods": 1}}]
    tables = {"t": {"rules": rules}, "u": {"calendar": {"skip": []}, "rules": rules}}
    work.tables(tables, calendar=WEEKDAYS | {"skip": ["2020-01-13"], "zone": "Europe/Berlin"})
    runs = [ruleroute.check(db=db.url, as_of=day(number)) for number in (4, 6, 7, 8)]
    assert [[" ".join(rule.status[0] for rule in table.rules) for table in run.tables] for run in runs] == [
        ["p u", "p u"],
        ["p u", "p u"],
        ["p u", "p p"],
        ["p p", "f p"],
    ]
    wording([rule.detail for rule in runs[2].tables[0].rules])
    compiled = ruleroute.compile(db=db.url)
    assert "seen" not in compiled.files["checks.sql"].replace("seen_freshness", "")
    wording(compiled.warnings)
    wording([loss.reason for loss in ruleroute.export(to="dbt").losses if loss.table == "public.t"])


@pytest.mark.parametrize("engine", ["postgres", "sqlserver", "duckdb"], indirect=True)
def test_a_row_from_after_a_fixed_clock_had_not_arrived(engine, work):
    engine.run(
        "CREATE TABLE t (seen timestamp);\nINSERT INTO t VALUES ('2020-01-01T00:00:00'), ('2020-01-07T02:00:00')"
    )
    work.rules(FRESH)
    clocks = "2020-01-06T06:00", "2020-01-07T06:00"
    assert [ruleroute.check(db=engine.url, as_of=clock, store=False).ok for clock in clocks] == [False, True]


@pytest.mark.parametrize(
    "calendar",
    [
        "weekdays",
        {"days": ["mon-fri"]},
        {"days": []},
        {"skip": ["25.12.2030"]},
        {"skip": ["sunday"]},
        {"zone": "Berlin"},
        {"every": "daily"},
        {"holidays": []},
    ],
    ids=str,
)
def test_a_wrong_calendar_is_refused_with_its_place(work, wording, calendar):
    work.tables({"t": {"rules": [FRESH]}}, calendar=calendar)
    wording(work.refusal("explain"))


@pytest.mark.parametrize("engine", ["postgres", "sqlserver", "duckdb"], indirect=True)
@pytest.mark.parametrize(("zone", "hours"), [("Asia/Tokyo", 21), ("America/New_York", 7)])
def test_a_date_begins_at_the_calendars_midnight(engine, work, zone, hours):
    engine.run("CREATE TABLE t (seen date);\nINSERT INTO t VALUES ('2020-01-06')")
    work.tables({"t": {"rules": [FRESH]}}, calendar={"zone": zone})
    assert ruleroute.check(db=engine.url, as_of=day(0, 12)).tables[0].rules[0].measure == hours * HOUR


@pytest.mark.parametrize(("rows", "loads"), [(4, False), (5, True)])
def test_a_batch_that_was_held_on_friday_is_held_on_saturday_too(db, work, rows, loads):
    db.run("CREATE TABLE t (n int); CREATE TABLE s (n int)")
    work.rules({"volume": {"same": "day", "min_periods": 1}}, source="s", calendar=WEEKDAYS)
    said = []
    for number, count in [(3, 50), (4, 4), (5, rows)]:
        db.run(f"DELETE FROM s; INSERT INTO s SELECT generate_series(1, {count})")
        said.append(ruleroute.load(db=db.url, as_of=day(number)).ok)
    assert said == [True, False, loads]
