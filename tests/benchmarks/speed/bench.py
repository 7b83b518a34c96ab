"""A database with one workload in it, and a way to time contenders on it in turns."""

import json
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import psycopg

RULEROUTE = Path(sys.executable).with_name("ruleroute")


# A child starts with its parent's memory, so a small process in between asks for its own, and times it.
_WATCH = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - start, usage.ru_maxrss, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))"""


def busy_seconds():
    """Of all cores, so of client and server together. 0 where the system does not say."""
    if not (stat := Path("/proc/stat")).exists():
        return 0
    user, nice, system = stat.read_text().split()[1:4]
    return (int(user) + int(nice) + int(system)) / os.sysconf("SC_CLK_TCK")


@dataclass
class Timer:
    rounds: int
    # By contender: its times, those of the CPU, and the most memory that its process has had, in MB.
    seconds: dict = field(default_factory=dict)
    cpu: dict = field(default_factory=dict)
    memory: dict = field(default_factory=dict)
    _peak: float = 0
    _watching: float = 0

    def process(self, *command, codes=(0,), **options):
        """What it prints."""
        watched = command[0] == RULEROUTE and command[1] in ("check", "load")
        start = time.perf_counter()
        done = subprocess.run(
            [*[sys.executable, "-S", "-c", _WATCH] * watched, *map(str, command)],
            capture_output=True,
            text=True,
            check=False,
            **options,
        )
        if done.returncode not in codes:
            sys.exit(f"{command[:2]} ended with {done.returncode}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
        if watched:
            seconds, kilobytes = map(float, done.stderr.split()[-2:])
            self._watching += time.perf_counter() - start - seconds
            self._peak = max(self._peak, kilobytes / 1024)
        return done.stdout

    def race(self, contenders, reset=lambda name: None, verify=lambda name, result: None, *, repeats=1):
        """Each round runs every contender once, so that a slow minute of the machine hits them all."""
        for name in contenders:
            self.seconds[name], self.cpu[name] = [], []
        for _ in range(self.rounds * repeats):
            for name, work in contenders.items():
                reset(name)
                self._peak, self._watching, busy, start = 0, 0, busy_seconds(), time.perf_counter()
                result = work()
                self.seconds[name].append(time.perf_counter() - start - self._watching)
                self.cpu[name].append(busy_seconds() - busy)
                self.memory[name] = max(self.memory.get(name, 0), self._peak)
                verify(name, result)
        for name in contenders:
            times, memory = self.seconds[name], f"{self.memory[name]:5.0f} MB" * bool(self.memory[name])
            spread = f"({min(times):.2f} to {max(times):.2f})  CPU {statistics.median(self.cpu[name]):.2f} s"
            print(f"  {name:52}{self.median(name):8.2f} s  {spread} {memory}", flush=True)

    def median(self, name):
        return statistics.median(self.seconds[name])

    def ratios(self, one, other):
        """Of the time, and of the CPU's: the medians over the pairs that ran in the same round."""
        return [
            statistics.median(a / b if b else 0 for a, b in zip(times[one], times[other], strict=False))
            for times in (self.seconds, self.cpu)
        ]


class Bench:
    def __init__(self, server, timer, folder, workload, rows):
        self.server, self.timer, self.workload, self.name = server, timer, workload, f"{workload.name}_{rows}"
        self.url, self.folder = server.url(self.name), folder / self.name
        self.folder.mkdir(exist_ok=True)
        server.psql(
            server.url(),
            "-c",
            f"DROP DATABASE IF EXISTS {self.name} WITH (FORCE)",
            "-c",
            f"CREATE DATABASE {self.name}",
        )
        self.connection = psycopg.connect(self.url, autocommit=True)
        self.sql(workload.setup_sql(rows), "VACUUM ANALYZE", "CHECKPOINT")
        self.in_place = workload.rule_file(self.folder / "in_place.json")
        self.staged = workload.rule_file(self.folder / "staged.json", source=workload.table)

    def sql(self, *statements):
        for statement in statements:
            cursor = self.connection.execute(statement)
        return cursor.fetchall() if cursor.description else None

    def psql(self, *statements):
        """As a process of its own, in one transaction."""
        commands = (word for statement in statements for word in ("-c", statement))
        return self.timer.process(self.server.bin / "psql", "-Xq1", "-v", "ON_ERROR_STOP=1", self.url, *commands)

    def ruleroute(self, command, rules, *options):
        done = self.timer.process(
            RULEROUTE,
            command,
            "-r",
            rules,
            "--db",
            self.url,
            "--format",
            "json",
            *options,
            codes=(0, 1),
            env=os.environ,
        )
        return json.loads(done)["tables"][0]

    def reset(self, name=None, *others):
        """Not timed. The cache stays warm, and the tables for findings stay, empty."""
        stored = self.sql("SELECT 'ruleroute.' || tablename FROM pg_tables WHERE schemaname = 'ruleroute'")
        emptied = [table for (table,) in stored if table != "ruleroute.format"]
        self.sql(f"TRUNCATE {', '.join([*emptied, 'dq.finding', f'core.{self.workload.name}'])}")
        for table in (self.workload.table, *others):
            zeros = "sys_error = 0, sys_warning = 0, sys_info = 0"
            self.sql(
                f"UPDATE {table} SET {zeros} WHERE sys_error + sys_warning + sys_info > 0", f"VACUUM ANALYZE {table}"
            )
        self.sql("CHECKPOINT")

    def outcome(self, findings):
        """A digest of all findings, given as a query for rules and rows, and of all counters."""
        counters = f"SELECT (sys_error, sys_warning, sys_info)::text, row_id FROM {self.workload.table}"
        counters += " WHERE sys_error + sys_warning + sys_info > 0"
        listed = "SELECT count(*), md5(string_agg(a || b, ',' ORDER BY a, b))"
        return self.sql(f"{listed} FROM ({findings} UNION ALL {counters}) f (a, b)")
