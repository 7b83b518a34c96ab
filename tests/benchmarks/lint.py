"""The time of `lint` against that of `explain` on 1,000 rules, as whole processes: the median of three rounds.

python tests/benchmarks/lint.py [CASE...]
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RULES = 1000
ROUNDS = 3
COLUMNS = "id int PRIMARY KEY, qty int, price numeric(8,2), status varchar(10), starts date, ends date, email text"
COLUMNS += ", n int DEFAULT 0"


def usual(number, *, guessed):
    """Ten rules, of which two need an engine if they are `guessed`."""
    return [
        {"not_null": "qty"},
        {"check": f"qty > {number}"},
        {"check": f"price BETWEEN 0 AND {100 + number}"},
        {"accepted_values": "status", "values": ["new", "paid", f"s{number}"]},
        {"check": f"starts <= current_date + {number}" if guessed else f"ends >= starts + {number}"},
        {"check": f"email ~ '^[^@]+@[a-z]+[.]x{number}$'" if guessed else f"email LIKE '%@%.x{number}'"},
        {"check": f"length(email) < {60 + number}"},
        {"check": f"n >= 0 AND n < {number + 5}"},
        {"unique": "email"},
        {"check": f"qty * price < {5000 + number}", "where": "status = 'paid'"},
    ]


def tables(*, guessed):
    return {f"t{number}": (COLUMNS, usual(number, guessed=guessed)) for number in range(RULES // 10)}


def one_table(columns, test):
    return {"t": (", ".join(f"c{n} int" for n in range(columns)), [{"check": test(n)} for n in range(RULES)])}


CASES = {
    "100-tables": lambda: tables(guessed=False),
    "100-tables-with-regex-and-clock": lambda: tables(guessed=True),
    "1000-columns": lambda: one_table(RULES, lambda n: f"c{n} > {n}"),
    "50-columns-all-implied": lambda: one_table(50, lambda n: f"c{n % 50} > {n}"),
    "one-column": lambda: one_table(1, lambda n: f"c0 <> {n}"),
    "one-chain": lambda: one_table(RULES + 1, lambda n: f"c{n} < c{n + 1}"),
}


def seconds(command, folder):
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "ruleroute", command, "--format", "json"], cwd=folder, capture_output=True, check=True
    )
    return time.perf_counter() - start, json.loads(done.stdout)


def main():
    for name in sys.argv[1:] or CASES:
        described = CASES[name]()
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "schema.sql").write_text(
                "".join(f"CREATE TABLE {t} ({c});\n" for t, (c, _) in described.items())
            )
            rules = {
                "ddl": "schema.sql",
                "tables": {table: {"rules": rules} for table, (_, rules) in described.items()},
            }
            Path(folder, "ruleroute.yml").write_text(json.dumps(rules, indent=1))
            rounds = [(seconds("explain", folder), seconds("lint", folder)) for _ in range(ROUNDS)]
        explain, lint = (statistics.median(taken for taken, _ in runs) for runs in zip(*rounds, strict=True))
        found = rounds[0][1][1]
        counts = f"{len(found['problems'])} problems, {len(found['undecided'])} undecided"
        print(
            f"{name:34} explain {explain:.2f} s, lint {lint:.2f} s: {lint / explain:.1f} times ({counts})", flush=True
        )


if __name__ == "__main__":
    main()
