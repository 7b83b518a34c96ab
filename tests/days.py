"""Plays runs on a table day by day."""

from datetime import UTC, datetime, timedelta

import ruleroute


def day(number, hour=6):
    """Day 0 is a Monday."""
    return datetime(2020, 1, 6, hour, tzinfo=UTC) + timedelta(number)


def day_of(moment):
    return moment and (datetime.fromisoformat(moment) - day(0, 0)).days


def states(url, number, **options):
    """At noon, by table: its state, since which day, and its failing rules."""
    tables = ruleroute.status(db=url, as_of=day(number, 12), **options).tables
    return {t.table.partition(".")[2]: (t.state, day_of(t.since), *(rule.name for rule in t.rules)) for t in tables}
