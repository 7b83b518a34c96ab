"""Scores the default rules on a simulated year of feeds.

python tests/benchmarks/monitoring_year.py

First by the verdicts alone, for many feeds. Then for some of them from end to end: a check a day on PostgreSQL,
scored by what a webhook receives.
"""

import json
import sys
from collections import defaultdict
from datetime import timedelta
from pathlib import Path
from statistics import median

import psycopg

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import ruleroute
from receiver import receiver
from ruleroute_postgres.server import throwaway_server
from year_of_feeds import DAYS, Score, clock, feed, play

FEEDS, REAL_FEEDS = 300, 12


def heard_in_a_year(feeds, url, connection, webhook, bodies):
    """By feed, the days of a new alert."""
    rules = {"tables": {made.name: {**made.entry, "source": f"{made.name}_in"} for made in feeds}}
    for made in feeds:
        connection.execute(f"CREATE TABLE {made.name} (at timestamptz); CREATE TABLE {made.name}_in (at timestamptz)")
    days, accepted = defaultdict(set), set()
    for day in range(DAYS):
        for made in feeds:
            connection.execute(f"TRUNCATE {made.name}_in")
            rows = clock(day) - timedelta(hours=1), made.rows[day]
            connection.execute(f"INSERT INTO {made.name}_in SELECT %s FROM generate_series(1, %s::int)", rows)
        bodies.clear()
        run = ruleroute.check(rules, db=url, as_of=clock(day), webhooks={"*": webhook})
        for message in map(json.loads, bodies):
            if any(alert["change"] == "new" for alert in message["alerts"]):
                days[message["owner"]].add(day)
        failing = {t.owner for t in run.tables for rule in t.rules if rule.name == "volume" and rule.findings}
        for made in feeds:
            if made.name in failing - accepted and made.has_settled(day):
                ruleroute.accept(db=url, table=made.name, rule="volume", reason="It has settled")
                accepted.add(made.name)
    return days


def scored(feeds, alerts):
    score = Score()
    for made in feeds:
        score.add(made, alerts[made.name])
    return f"{score}; a decline's first alert comes after {median(score.delays):.0%} of it"


feeds = [feed(seed) for seed in range(FEEDS)]
by_verdicts = {made.name: play(made) for made in feeds}
print(f"{FEEDS} feeds by their verdicts: {scored(feeds, by_verdicts)}", flush=True)
feeds = feeds[:REAL_FEEDS]
with throwaway_server() as server, psycopg.connect(server.url(), autocommit=True) as connection, receiver() as webhook:
    heard = heard_in_a_year(feeds, server.url(), connection, *webhook)
print(f"{REAL_FEEDS} feeds from end to end: {scored(feeds, heard)}")
differing = {made.name: sorted(days) for made in feeds if (days := heard[made.name] ^ by_verdicts[made.name])}
print(f"Days on which the two differ: {differing or 'none'}")
