"""Pins the SQL that `check`, `load` and checks.sql send for every case of fixtures/behaviour.yml.

A commit that changes one of these files says why.
"""

import re
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest

import ruleroute
from behaviour import CASES, carry_out
from engines import Postgres, as_t_sql
from support import FIXTURES, assert_golden
from tsql.recorder import Recorder

RUNS = ("check", "load", "checks.sql")
_OF_A_RUN = re.compile(r"ruleroute_\d+_")
_CLOCK = re.compile(r"'\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d\.\d+\+00:00'")

WITH_RUNS = {name: case for name, case in CASES.items() if any(step["run"] in RUNS for step in case["steps"])}


def assert_pinned(dialect, statements_by_case):
    """Each statement stands once, under the first case that sends it."""
    pinned = {}
    for name, statements in statements_by_case.items():
        pinned[f"-- {name}"] = None
        own = [_CLOCK.sub("'<now>'", sql.strip()) + ";" for sql in statements if _OF_A_RUN.search(sql)]
        assert own, name
        pinned.update(dict.fromkeys(own))
    assert_golden(FIXTURES / "pinned" / f"runs_on_{dialect}.txt", "\n\n".join(pinned) + "\n")


@pytest.mark.any_version
def test_postgres(db, work, monkeypatch):
    if db.version != 15:
        pytest.skip("the SQL is pinned for PostgreSQL 15")
    engine = Postgres(db)
    sent = {name: [] for name in WITH_RUNS}
    execute = psycopg.Cursor.execute

    def recording(cursor, query, *arguments, **options):
        if isinstance(query, str):
            sent[name].append(query)
        return execute(cursor, query, *arguments, **options)

    monkeypatch.setattr(psycopg.Cursor, "execute", recording)
    for name, case in WITH_RUNS.items():
        schemas = db.column("SELECT nspname FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema)'")
        engine.run(f"DROP SCHEMA {', '.join(schemas)} CASCADE; CREATE SCHEMA public; {case['schema']}")
        Path("ruleroute.yml").unlink(missing_ok=True)
        for step in case["steps"]:
            with suppress(ruleroute.InputError):
                carry_out(step, engine, work)
            if step["run"] == "checks.sql":
                sent[name].append(Path("out/checks.sql").read_text(encoding="utf-8"))
    assert_pinned("postgres", sent)


def test_sql_server(work, monkeypatch):
    sent = {}
    for name, case in WITH_RUNS.items():
        recorder = Recorder(monkeypatch, set())
        recorder.describe(as_t_sql(case["schema"]))
        Path("ruleroute.yml").unlink(missing_ok=True)
        for step in case["steps"]:
            recorder.upserts = False
            recorder.failures = {"AS ruleroute_test ": [8134] * 2, "AS value FROM": [8134] * 2}
            with suppress(ruleroute.InputError):
                carry_out(step, recorder, work)
        sent[name] = recorder.statements
    assert_pinned("sqlserver", sent)
