"""Times `ruleroute derive` against SQLAlchemy's reflection of the same database, both as whole processes.

python tests/benchmarks/derive_live.py DUMP.sql
"""

import os
import statistics
import subprocess
import sys
import time

from ruleroute_postgres.server import throwaway_server

ROUNDS = 9
REFLECT = """
import sys, sqlalchemy
metadata = sqlalchemy.MetaData()
metadata.reflect(sqlalchemy.create_engine(sys.argv[1]))
print(len(metadata.tables), "tables")
"""


def main(dump):
    with throwaway_server() as server:
        url = server.url()
        server.psql(url, "-f", dump, "-c", "ANALYZE")
        commands = {
            "ruleroute derive": [sys.executable, "-m", "ruleroute", "derive", "--db", url],
            "MetaData.reflect()": [sys.executable, "-c", REFLECT, url.replace("postgresql:", "postgresql+psycopg:")],
        }
        seconds, said = {name: [] for name in commands}, {}
        for _ in range(ROUNDS + 1):
            for name, command in commands.items():
                start = time.perf_counter()
                done = subprocess.run(command, capture_output=True, text=True, check=True)
                seconds[name].append(time.perf_counter() - start)
                said[name] = (done.stderr if name.startswith("ruleroute") else done.stdout).partition(":")[0].strip()
        print(f"PostgreSQL {server.psql(url, '-Atc', 'SHOW server_version').stdout.strip()}, {os.cpu_count()} cores")
    # The first round only warms the caches.
    medians = {name: statistics.median(times[1:]) for name, times in seconds.items()}
    for name, median in medians.items():
        print(f"{name:20}{median:6.2f} s   {said[name]}")
    print(f"{'ratio':20}{medians['ruleroute derive'] / medians['MetaData.reflect()']:6.2f}")


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
