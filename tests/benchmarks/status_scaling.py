"""Times `status` and `report` on 1,000 and on 10,000 stored runs, on PostgreSQL and in the local store.

python tests/benchmarks/status_scaling.py

Each run has ten tables of five rules. It is the worst history: every table has been as it is since the first run.
"""

import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb
import psycopg
import yaml

import ruleroute
from ruleroute_postgres.server import throwaway_server

SIZES, PAIRS = (1_000, 10_000), 7
TABLES = [f"t{number}" for number in range(10)]
LATEST = datetime.now(UTC).replace(microsecond=0)


def rules(number, **entry):
    """Two tables fail, two have a warning, and one is held."""
    written = [
        {"check": f"n < {5 if number < 2 else 99}"},
        {"check": f"id < {5 if number in (2, 3) else 99}", "severity": "W"},
        {"row_count": {"min": 99 if number == 4 else 1}},
        {"not_null": "id"},
        {"unique": "id"},
    ]
    return {"owner": f"team{number % 3}", "rules": written, **entry}


def multiply(execute, size, overriding=""):
    """Copies the one real run, so that there are `size`, an hour apart and up to now."""
    for table in ("run_log", "table_result", "rule_result", "finding"):
        names = [column[0] for column in execute(f"SELECT * FROM ruleroute.{table} LIMIT 0").description]
        changed = {"run_id": "n", "as_of": "as_of + (n - 1) * interval '1 hour'"}
        values = ", ".join(changed.get(name, f'"{name}"') for name in names)
        copies = f"SELECT {values} FROM ruleroute.{table}, generate_series(2, {size}) AS s (n) ORDER BY n"
        execute(f"INSERT INTO ruleroute.{table} {overriding} {copies}")
    execute("ANALYZE")


def first_clock(size):
    return LATEST - timedelta(hours=size - 1)


def on_postgres(size, server):
    server.psql(server.url(), "-c", f"CREATE DATABASE runs_{size}")
    url = server.url(f"runs_{size}")
    Path("ruleroute.yml").write_text(yaml.safe_dump({"tables": {name: rules(n) for n, name in enumerate(TABLES)}}))
    with psycopg.connect(url, autocommit=True) as connection:
        for name in TABLES:
            connection.execute(f"CREATE TABLE {name} AS SELECT id, id AS n FROM generate_series(1, 6) AS id")
        ruleroute.check(db=url, as_of=first_clock(size))
        multiply(connection.execute, size, "OVERRIDING SYSTEM VALUE")
    return url


def on_files(size, _server):
    Path("t.csv").write_text("id,n\n" + "".join(f"{n},{n}\n" for n in range(1, 7)))
    tables = {name: rules(n, file="t.csv") for n, name in enumerate(TABLES)}
    Path("ruleroute.yml").write_text(yaml.safe_dump({"tables": tables}))
    ruleroute.check(as_of=first_clock(size))
    (store,) = Path(".ruleroute").glob("*.duckdb")
    with duckdb.connect(store) as connection:
        multiply(connection.execute, size)


def as_process(command, url):
    arguments = [sys.executable, "-m", "ruleroute", command, *(["--db", url] if url else [])]
    done = subprocess.run(arguments, capture_output=True, check=False)
    assert done.returncode == (command == "status"), done.stderr


def as_call(command, url):
    getattr(ruleroute, command)(db=url)


def compare(places, run, command):
    seconds = {size: [] for size in SIZES}
    for _ in range(PAIRS + 1):
        for size, (folder, url) in places.items():
            with contextlib.chdir(folder):
                start = time.perf_counter()
                run(command, url)
                seconds[size].append(time.perf_counter() - start)
    small, large = (times[1:] for times in seconds.values())  # the first pair warms up
    ratio = statistics.median(b / a for a, b in zip(small, large, strict=True))
    return f"{statistics.median(small):.2f} s, {statistics.median(large):.2f} s, ratio {ratio:.2f}"


def main(server, scratch):
    for fill in (on_postgres, on_files):
        places = {}
        for size in SIZES:
            folder = tempfile.mkdtemp(dir=scratch)
            with contextlib.chdir(folder):
                places[size] = folder, (url := fill(size, server))
                found = {(datetime.fromisoformat(t.since), t.run_id) for t in ruleroute.status(db=url).tables}
                assert found == {(first_clock(size), size)}, found
        for command in ("status", "report"):
            for run in (as_process, as_call):
                print(f"{command} {fill.__name__} {run.__name__}: {compare(places, run, command)}", flush=True)


if __name__ == "__main__":
    with throwaway_server() as server, tempfile.TemporaryDirectory() as scratch:
        main(server, scratch)
