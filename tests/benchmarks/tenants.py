"""Times `plan` for 50 and for 500 tenants of 20 tables, with constraints to add, in place and to replace.

python tests/benchmarks/tenants.py [ROUNDS]

Each time is of the whole process, on a server with default limits. The sizes take turns.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psycopg
import yaml

from ruleroute_postgres.server import throwaway_server

SIZES = (50, 500)
TABLES = [f"t{number}" for number in range(20)]
COLUMNS = "id int, parent_id int, age int, email text, created_at timestamptz, created_by text"


def rules():
    tables = {"tenant_*.*": {"use": "audited"}}
    for number, table in enumerate(TABLES):
        reference = {"foreign_key": "parent_id", "references": f"tenant_*.{TABLES[number - 1]}"}
        tables[f"tenant_*.{table}"] = {"rules": [{"primary_key": "id"}, {"check": "age >= {{min_age}}"}, reference]}
    audited = [{"not_null": ["created_at", "created_by"]}]
    return {"project": "bench", "vars": {"min_age": 18}, "rule_sets": {"audited": audited}, "tables": tables}


def changed(written):
    """Each reference gets an action, and the NOT NULLs go."""
    for table in TABLES:
        written["tables"][f"tenant_*.{table}"]["rules"][-1]["on_delete"] = "cascade"
    return written | {"rule_sets": {"audited": []}}


def create(server, size):
    with psycopg.connect(server.url(), autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE tenants_{size}")
    with psycopg.connect(server.url(f"tenants_{size}"), autocommit=True) as connection:
        for tenant in range(size):
            tables = (f"CREATE TABLE tenant_{tenant}.{table} ({COLUMNS})" for table in TABLES)
            connection.execute("; ".join([f"CREATE SCHEMA tenant_{tenant}", *tables]))
        connection.execute("ANALYZE pg_class, pg_attribute")


def timed(folder, url, *command):
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "ruleroute", *command, "--db", url], cwd=folder, capture_output=True)
    seconds = time.perf_counter() - start
    assert done.returncode == 0, done.stderr[-2000:]
    return seconds, done.stdout.decode().splitlines()[-1]


def compare(title, folder, server, rounds, *command):
    runs = {size: [] for size in SIZES}
    for _ in range(rounds):
        for size in SIZES:
            runs[size].append(timed(folder, server.url(f"tenants_{size}"), *command))
    medians = [statistics.median(seconds for seconds, _ in runs[size]) for size in SIZES]
    print(f"{title}: {medians[0]:.1f} s and {medians[1]:.1f} s, ratio {medians[1] / medians[0]:.1f}")
    print(f"  {runs[SIZES[1]][0][1]}", flush=True)


def main(rounds=3):
    with throwaway_server() as server, tempfile.TemporaryDirectory() as folder:
        Path(folder, "ruleroute.yml").write_text(yaml.safe_dump(rules()))
        for size in SIZES:
            create(server, size)
        compare("plan, with all to add", folder, server, rounds, "plan")
        compare("apply", folder, server, 1, "apply", "--yes")
        compare("plan, with all in place", folder, server, rounds, "plan", "--check")
        Path(folder, "changed.yml").write_text(yaml.safe_dump(changed(rules())))
        compare(
            "plan, with most to replace or drop",
            folder,
            server,
            rounds,
            "plan",
            "-r",
            "changed.yml",
            "--var",
            "min_age=21",
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
