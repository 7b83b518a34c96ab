"""Times `split` on Spark against a job by hand, and against itself on ten times the rows.

python tests/benchmarks/speed/on_spark.py race [ROWS] [ROUNDS]
python tests/benchmarks/speed/on_spark.py scale [ROWS]

docs/spark.md says what is compared.
"""

import gc
import resource
import shutil
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import by_hand_spark
import duckdb
from bench import Timer
from orders import ORDERS

import ruleroute

sys.path.insert(0, str(Path(__file__).parents[2]))
from sparks import local_spark

_PARENTS = {
    "customer": "SELECT id::int AS id FROM generate_series(1, 100000) AS s (id)",
    "product": "SELECT id::int AS id FROM generate_series(1, 5000) AS s (id)",
    "country": "SELECT unnest(['DE', 'AT', 'CH', 'FR', 'NL', 'IT']) AS code",
}
# Spark's own defaults, where the tests have others.
_SETTINGS = {"spark.sql.shuffle.partitions": "200", "spark.driver.extraJavaOptions": "-XX:-UsePerfData"}


def write_files(folder, rows):
    """The same rows as PostgreSQL gets in the other suites."""
    duckdb.sql("SET integer_division = true")
    for name, query in {**_PARENTS, f"orders_{rows}": ORDERS.rows_sql(rows, "('0x' || {})::int")}.items():
        duckdb.sql(f"COPY ({query}) TO '{folder / name}.parquet'")


def frames(spark, folder, rows):
    parents = {name: spark.read.parquet(f"{folder / name}.parquet") for name in _PARENTS}
    return spark.read.parquet(f"{folder}/orders_{rows}.parquet"), parents


def split(spark, folder, rows, **options):
    orders, parents = frames(spark, folder, rows)
    others = {f"ref.{name}": frame for name, frame in parents.items()}
    with ruleroute.split(ORDERS.rule_file(folder / "rules.json"), orders, others=others, **options) as result:
        result.rejected.write.parquet(f"{folder}/out/rejected")
        result.passed.write.parquet(f"{folder}/out/passed")


def by_hand(spark, folder, rows, *, persists=False):
    by_hand_spark.split(ORDERS, *frames(spark, folder, rows), folder / "out", persists=persists)


def reset(spark, folder):
    """Not timed. What the last contender has left on the executors is freed."""
    shutil.rmtree(folder / "out", ignore_errors=True)
    gc.collect()
    time.sleep(1.1)
    spark._jvm.System.gc()


def digest(folder):
    query = "SELECT count(*), sum(hash(t)) FROM '{}/out/{}/*.parquet' AS t"
    return tuple(duckdb.sql(query.format(folder, half)).fetchall()[0] for half in ("passed", "rejected"))


def race(folder, rows=5_000_000, rounds=3):
    write_files(folder, rows)
    digests = set()
    with local_spark(folder, **_SETTINGS, **{"spark.driver.memory": "4g"}) as spark:
        pair = {"split": partial(split, spark, folder, rows), "by hand": partial(by_hand, spark, folder, rows)}
        variants = {
            "split, with scratch": partial(split, spark, folder, rows, scratch=folder / "scratch"),
            "by hand, persisted": partial(by_hand, spark, folder, rows, persists=True),
        }
        warming, timed, once = Timer(1), Timer(rounds), Timer(1)
        for timer, contenders in ((warming, pair), (timed, pair), (once, variants)):
            timer.race(contenders, lambda name: reset(spark, folder), lambda name, _: digests.add(digest(folder)))
    assert len(digests) == 1, digests
    best = min(timed.median("by hand"), once.median("by hand, persisted"))
    print(f"{digests.pop()[1][0]:,} of {rows:,} rows are rejected by all of them")
    for timer, name in ((timed, "split"), (once, "split, with scratch")):
        print(f"{name} against the better job by hand: {timer.median(name) / best:.2f}")


@contextmanager
def driver_heap(spark, peaks):
    """In MB, after a collection, every five seconds."""
    runtime = spark._jvm.Runtime.getRuntime()
    has_ended = threading.Event()

    def watch():
        while not has_ended.wait(5):
            runtime.gc()
            peaks.append((runtime.totalMemory() - runtime.freeMemory()) / 2**20)

    threading.Thread(target=watch).start()
    try:
        yield
    finally:
        has_ended.set()


def traffic(spark):
    """In bytes, of all stages so far."""
    store = spark.sparkContext._jsc.sc().statusStore()
    stages = store.stageList(None, False, False, spark._sc._gateway.new_array(spark._jvm.double, 0), None)
    totals = Counter()
    for stage in map(stages.apply, range(stages.size())):
        totals.update(read=stage.inputBytes(), shuffled=stage.shuffleWriteBytes())
    return totals


def scale(folder, rows=5_000_000):
    """On two executors of their own, so that the driver's memory is the driver's."""
    executors = {"spark.executor.memory": "3g", "spark.driver.memory": "1g", "spark.ui.retainedStages": "9999"}
    seconds = {}
    for size in (rows, rows * 10):
        write_files(folder, size)
    with local_spark(folder, "local-cluster[2,1,3072]", **_SETTINGS, **executors) as spark:
        for size in (rows, rows, rows * 10):
            reset(spark, folder)
            peaks, before, start = [0], traffic(spark), time.perf_counter()
            with driver_heap(spark, peaks):
                split(spark, folder, size)
            seconds[size] = time.perf_counter() - start
            moved = ", ".join(f"{count / size:.1f} bytes {how}" for how, count in (traffic(spark) - before).items())
            python = Path("/proc/self/statm").read_text().split()[1]
            memory = f"{max(peaks):.0f} MB of heap and {int(python) * resource.getpagesize() / 2**20:.0f} MB in Python"
            print(f"{size:12,} rows {seconds[size]:7.1f} s; the driver has {memory}; per row {moved}", flush=True)
    print(f"ten times the rows take {seconds[rows * 10] / seconds[rows]:.1f} times as long")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="ruleroute-bench-") as scratch:
        {"race": race, "scale": scale}[sys.argv[1]](Path(scratch), *map(int, sys.argv[2:]))
