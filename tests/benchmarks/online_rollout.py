"""Adds NOT NULL, CHECK, UNIQUE and a foreign key while pgbench writes: by `ruleroute apply`, and by plain ALTERs.

python tests/benchmarks/online_rollout.py [ROWS]
"""

import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ruleroute_postgres.server import throwaway_server

ROUNDS = 3
SETUP = """
DROP TABLE IF EXISTS payment, account;
CREATE TABLE account AS SELECT generate_series(1, 10000) AS id;
ALTER TABLE account ADD PRIMARY KEY (id);
CREATE TABLE payment (id bigserial PRIMARY KEY, account_id int, amount int, reference uuid DEFAULT gen_random_uuid());
INSERT INTO payment (account_id, amount) SELECT n % 10000 + 1, n % 500 + 1 FROM generate_series(1, {rows}) AS n;
"""
RULES = """
tables:
  payment:
    rules:
      - not_null: amount
      - check: amount > 0
      - unique: reference
      - foreign_key: account_id
        references: account
"""
PLAIN = [
    "ALTER TABLE payment ALTER amount SET NOT NULL",
    "ALTER TABLE payment ADD CHECK (amount > 0)",
    "ALTER TABLE payment ADD UNIQUE (reference)",
    "ALTER TABLE payment ADD FOREIGN KEY (account_id) REFERENCES account",
]
WRITES = """
\\set id random(1, {rows})
\\set account random(1, 10000)
INSERT INTO payment (account_id, amount) VALUES (:account, 5);
UPDATE payment SET amount = amount + 1 WHERE id = :id;
"""
PROVEN = """SELECT count(*) + (SELECT count(*) FROM pg_attribute
    WHERE attrelid = 'payment'::regclass AND attname = 'amount' AND attnotnull)
FROM pg_constraint WHERE conrelid = 'payment'::regclass AND contype IN ('c', 'u', 'f') AND convalidated"""


def under_load(server, folder, rows, command):
    """The command's seconds, and the writers' transactions, failures and longest latency in seconds."""
    url = server.url()
    assert server.psql(url, "-c", SETUP.format(rows=rows), "-c", "VACUUM ANALYZE", "-c", "CHECKPOINT").returncode == 0
    bench = [server.bin / "pgbench", "--no-vacuum", "--client=4", "--time=3600", "--log", "--file=writes.sql", url]
    with subprocess.Popen(bench, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as writers:
        time.sleep(2)
        start = time.perf_counter()
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        seconds = time.perf_counter() - start
        time.sleep(2)
        writers.send_signal(signal.SIGALRM)  # as when its time is up
        errors = writers.communicate()[1].count("aborted")
    assert server.psql(url, "-Atc", PROVEN).stdout.strip() == "4"
    (log,) = folder.glob("pgbench_log.*")
    latencies = [line.split()[2] for line in log.read_text().splitlines()]
    log.unlink()
    done = [int(latency) for latency in latencies if latency.isdigit()]
    return seconds, len(done), errors + len(latencies) - len(done), max(done) / 1e6


def main(rows):
    with throwaway_server() as server, tempfile.TemporaryDirectory() as name:
        folder, url = Path(name), server.url()
        (folder / "ruleroute.yml").write_text(RULES)
        (folder / "writes.sql").write_text(WRITES.format(rows=rows))
        commands = {
            "plain ALTERs": [server.bin / "psql", "-X", *(arg for sql in PLAIN for arg in ("-c", sql)), url],
            "ruleroute apply": [sys.executable, "-m", "ruleroute", "apply", "--yes", "--db", url],
        }
        version = server.psql(url, "-Atc", "SHOW server_version").stdout.strip()
        print(f"PostgreSQL {version}, {os.cpu_count()} cores, {rows:,} rows, 4 writers")
        stalls = {label: [] for label in commands}
        for label, command in [*commands.items()] * ROUNDS:
            seconds, writes, failed, stall = under_load(server, folder, rows, command)
            stalls[label].append(stall)
            print(f"{label:17}{seconds:6.1f} s   {writes:9,} writes, {failed} failed, longest {stall:.3f} s")
    plain, online = map(statistics.median, stalls.values())
    print(f"median longest stall: {online:.3f} s against {plain:.3f} s, ratio {online / plain:.3f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 5_000_000)
