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

WITH_RUNS = [name for name, case in CASES.items() if any(step["run"] in RUNS for step in case["steps"])]


def assert_pinned(dialect, name, statements):
    """Each statement stands once, where it is first sent."""
    own = (_CLOCK.sub("'<now>'", sql.strip()) for sql in statements if _OF_A_RUN.search(sql))
    path = FIXTURES / "pinned" / "runs" / dialect / (re.sub(r"\W+", "_", name.replace("'", "")) + ".sql")
    assert_golden(path, "".join(f"{sql};\n\n" for sql in dict.fromkeys(own)))


@pytest.mark.parametrize("name", WITH_RUNS)
@pytest.mark.any_version
def test_postgres(name, db, work, monkeypatch):
    if db.version != 15:
        pytest.skip("the SQL is pinned for PostgreSQL 15")
    engine, sent = Postgres(db), []
    engine.run(CASES[name]["schema"])
    execute = psycopg.Cursor.execute

    def recording(cursor, query, *arguments, **options):
        sent.append(query if isinstance(query, str) else "")
        return execute(cursor, query, *arguments, **options)

    monkeypatch.setattr(psycopg.Cursor, "execute", recording)
    for step in CASES[name]["steps"]:
        with suppress(ruleroute.InputError):
            carry_out(step, engine, work)
        if step["run"] == "checks.sql":
            sent.append(Path("out/checks.sql").read_text(encoding="utf-8"))
    assert_pinned("postgres", name, sent)


@pytest.mark.parametrize("name", WITH_RUNS)
def test_sql_server(name, work, monkeypatch):
    recorder = Recorder(monkeypatch, set())
    recorder.describe(as_t_sql(CASES[name]["schema"]))
    for step in CASES[name]["steps"]:
        recorder.upserts = False
        recorder.failures = {"AS ruleroute_test ": [8134] * 2, "AS value FROM": [8134] * 2}
        with suppress(ruleroute.InputError):
            carry_out(step, recorder, work)
    assert_pinned("sqlserver", name, recorder.statements)
