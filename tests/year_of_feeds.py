"""A seeded year of feeds with planted faults, and the score of whatever judges them.

A feed comes daily or on weekdays, with a weekly rhythm, growth, a mild season, noise and nine holidays. Its rules are
`volume: {}` and a freshness, under its calendar. Someone accepts the new level when a decline has ended.
"""

import math
import random
from collections import Counter
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, date, datetime, time, timedelta

from ruleroute.checks.measures import freshness, volume
from ruleroute.checks.volume import VolumeRule
from ruleroute.checks.waivers import acceptance
from ruleroute.diagnostics import Diagnostics
from ruleroute.model.history import StoredRule, StoredTable
from ruleroute.rules.file.paths import as_rules
from ruleroute.rules.file.reader import read_rulebook

FIRST = date(2030, 1, 7)  # a Monday
DAYS = 364
HOLIDAYS = [FIRST + timedelta(day) for day in (102, 105, 114, 143, 154, 269, 351, 352, 353)]
SUDDEN = {"outage": 0, "doubling": 2, "halving": 0.5}
# A volume rule has its first verdict after three weeks.
_FIRST_FAULT = 28
_RHYTHMS = {
    "flat": (1, 1, 1, 1, 1, 1, 1),
    "quiet weekends": (1, 1.05, 1, 1.1, 1.25, 0.45, 0.3),
    "weekdays": (1.5, 1, 1, 1, 0.9, 0, 0),
}


@dataclass
class Feed:
    name: str
    on_weekdays: bool
    noise: float
    # By the day's number.
    rows: list[int] = field(default_factory=list)
    sudden: dict[int, str] = field(default_factory=dict)
    decline: range = range(0)

    @property
    def entry(self):
        """In the rule file."""
        calendar = {"skip": [str(day) for day in HOLIDAYS], "zone": "UTC"}
        if self.on_weekdays:
            calendar["days"] = ["mon", "tue", "wed", "thu", "fri"]
        rules = [{"volume": {}}, {"freshness": "at", "error_after": "26h"}]
        return {"owner": self.name, "calendar": calendar, "rules": rules}

    def is_due(self, day):
        return FIRST + timedelta(day) not in HOLIDAYS and not (self.on_weekdays and day % 7 > 4)

    def has_settled(self, day):
        """The first failure on such a day is accepted as the new level."""
        return self.decline.stop <= day < self.decline.stop + 14 and day not in self.sudden


def clock(day):
    """The job runs every day, an hour after the newest row."""
    return datetime.combine(FIRST + timedelta(day), time(6), UTC)


def feed(seed, noise=None):
    chance = random.Random(seed)
    kind = list(_RHYTHMS)[seed % len(_RHYTHMS)]
    made = Feed(f"feed_{seed}", kind == "weekdays", chance.uniform(0.02, 0.12) if noise is None else noise)
    size, growth, phase = 10 ** chance.uniform(2.3, 3.6), chance.uniform(0, 0.8), chance.uniform(0, 2 * math.pi)
    # It falls to between 40% and 60%, by 0.7% to 4% a day, and stays there.
    floor, pace = chance.uniform(0.4, 0.6), chance.uniform(0.007, 0.04)
    length = round(math.log(floor) / math.log(1 - pace))
    start = chance.randrange(70, DAYS - length - 20)
    made.decline = range(start, start + length)
    busy = range(start - 3, made.decline.stop + 4)
    free = [day for day in range(_FIRST_FAULT, DAYS) if made.is_due(day) and day not in busy]
    for fault in [*SUDDEN] * 3:
        day = chance.choice(free)
        made.sudden[day] = fault
        free = [other for other in free if abs(other - day) > 4]
    for day in range(DAYS):
        usual = size * _RHYTHMS[kind][day % 7] * (1 + growth) ** (day / DAYS)
        usual *= 1 + 0.05 * math.sin(phase + 2 * math.pi * day / DAYS)
        usual *= (1 - pace) ** min(max(day - start, 0), length) * SUDDEN.get(made.sudden.get(day), 1)
        if not made.is_due(day):
            usual *= 0 if made.on_weekdays else 0.2
        rows = usual * math.exp(chance.gauss(0, made.noise))
        made.rows.append(max(round(chance.gauss(rows, math.sqrt(rows))), 0))
    return made


@dataclass
class Score:
    planted: Counter = field(default_factory=Counter)
    caught: Counter = field(default_factory=Counter)
    # By feed and quarter.
    false_alerts: Counter = field(default_factory=Counter)
    feeds: int = 0
    # How much of each decline had passed at its first alert.
    delays: list[float] = field(default_factory=list)

    def add(self, feed, alerts):
        """`alerts` are the days on which the owner heard of a new failure."""
        self.feeds += 1
        for day, fault in feed.sudden.items():
            self.planted[fault] += 1
            self.caught[fault] += day in alerts
        during = sorted(day for day in alerts if feed.decline.start < day <= feed.decline.stop)
        self.planted["decline"] += 1
        self.caught["decline"] += bool(during)
        self.delays += [(day - feed.decline.start) / len(feed.decline) for day in during[:1]]
        self.false_alerts.update((feed.name, day // 91) for day in {*alerts} - {*feed.sudden, *during})

    @property
    def share_caught(self):
        return self.caught.total() / self.planted.total()

    def __str__(self):
        caught = ", ".join(f"{fault} {self.caught[fault]} of {count}" for fault, count in self.planted.items())
        quarters = 4 * self.feeds
        over = sum(count > 1 for count in self.false_alerts.values())
        return (
            f"caught {self.share_caught:.1%}: {caught}; {self.false_alerts.total()} false alerts in {quarters} "
            f"quarters of a table ({self.false_alerts.total() / quarters:.2f} each), more than one in {over}"
        )


def play(made):
    """Through the verdicts alone, without an engine. Gives the days on which a rule started to fail."""
    (table,) = read_rulebook(as_rules({"tables": {made.name: made.entry}}), None, Diagnostics()).sketch.tables
    counting, aging = table.batch_rules
    history, alerts, failing, has_accepted = [], set(), set(), False
    for day, rows in enumerate(made.rows):
        rule = VolumeRule(counting.batch, "volume", counting.fingerprint, False, clock(day), None, True)
        count = volume(rule, rows, history[-175:] if day else [])
        age = freshness(aging.batch, aging.severity, clock(day), 3600 if rows else None, has_rows=bool(rows))
        for name, verdict in (("volume", count), ("age", age)):
            if verdict.fails and name not in failing:
                alerts.add(day)
            if verdict.fails is not None:
                failing = failing | {name} if verdict.fails else failing - {name}
        history.append(stored(day, counting.fingerprint, rows, failed=bool(count.fails)))
        if count.fails and not has_accepted and made.has_settled(day):
            has_accepted = True
            history[-1] = replace(history[-1], accepted=(acceptance("level", "volume", "It has settled"),))
            failing -= {"volume"}
    return alerts


def stored(day, fingerprint, rows, *, failed):
    rule = {"rule": "volume", "fingerprint": fingerprint, "findings": int(failed), "measure": rows}
    rule = StoredRule(**{field.name: None for field in fields(StoredRule)} | rule)
    run = {"run_id": day + 1, "command": "check", "as_of": clock(day), "table_name": "t", "source_name": "s"}
    run |= {"batch": None, "blocked_because": None, "input": rows, "rules": (rule,), "accepted": ()}
    return StoredTable(**{field.name: 0 for field in fields(StoredTable)} | run)
