"""Splits a source that differs with each reading on two executors, and kills one. Prints how each attempt ends.

It is a program of its own, since a process has only one Spark.
"""

import json
import os
import signal
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import ruleroute
from ruleroute.support.progress import reported_to
from sparks import local_spark

ROWS = 4000
RULES = {"tables": {"t": {"rules": [{"check": "n < 5000"}, {"unique": "n"}]}}}
DRAWN = "CAST(CAST(java_method('java.lang.Math', 'random') AS DOUBLE) * 6000 AS INT) AS n"


def executors(spark):
    """The processes that this Spark has started for them."""
    tasks = Path(f"/proc/{spark.sparkContext._gateway.proc.pid}/task")
    children = [pid for task in tasks.iterdir() if task.exists() for pid in (task / "children").read_text().split()]
    return [int(pid) for pid in children if b"ExecutorBackend" in Path(f"/proc/{pid}/cmdline").read_bytes()]


def wait_for_two(spark):
    while spark.sparkContext._jsc.sc().getExecutorMemoryStatus().size() < 3 or len(executors(spark)) < 2:
        time.sleep(0.2)


def outcome(split):
    try:
        result = split()
        passed, rejected = result.passed.collect(), result.rejected.collect()
    except Exception as error:
        return "lost" if "CHECKPOINT_RDD_BLOCK_ID_NOT_FOUND" in str(error) else repr(error)[:500]
    times = Counter(row.n for row in passed + rejected)
    is_whole = sorted(row.id for row in passed + rejected) == list(range(ROWS))
    is_right = {row.id for row in passed} == {r.id for r in passed + rejected if r.n < 5000 and times[r.n] == 1}
    return "exact" if is_whole and is_right and len(rejected) == result.run.tables[0].rows.rejected else "wrong"


def main(folder):
    with local_spark(folder, "local-cluster[2,1,1024]", **{"spark.locality.wait": "0"}) as spark:
        # Each partition takes a moment, so that both executors get some.
        pause = "java_method('java.lang.Thread', 'sleep', IF(id % 250 = 0, 400L, 0L)) IS NOT NULL"
        source = spark.range(ROWS, numPartitions=16).where(pause).selectExpr("id", DRAWN)
        killed = []

        def kill():
            killed.append(min(executors(spark)))
            os.kill(killed[-1], signal.SIGKILL)

        def before_the_rules(**options):
            with reported_to(lambda said: said == "Checking public.t" and kill()):
                return ruleroute.split(RULES, source, **options)

        def while_reading(**options):
            def watch():
                tracker = spark.sparkContext.statusTracker()
                stages = []
                while not any(s and s.numTasks == 16 and s.numCompletedTasks >= 6 for s in stages):
                    time.sleep(0.05)
                    stages = list(map(tracker.getStageInfo, tracker.getActiveStageIds()))
                kill()

            threading.Thread(target=watch, daemon=True).start()
            return ruleroute.split(RULES, source, **options)

        def afterwards(**options):
            result = ruleroute.split(RULES, source, **options)
            kill()
            return result

        outcomes = {}
        for moment in (while_reading, before_the_rules, afterwards):
            for name, options in {"": {}, ", with scratch": {"scratch": folder / "scratch"}}.items():
                wait_for_two(spark)
                outcomes[moment.__name__ + name] = outcome(lambda: moment(**options))  # noqa: B023 - it is called at once
                time.sleep(1)
        print(json.dumps({**outcomes, "killed": len(set(killed))}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
