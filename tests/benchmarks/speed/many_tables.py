"""Many tiny tables on a server with default limits: the time for ten times as many, and for one out of them all."""

import json
from functools import partial

from orders import ORDERS

_MANY = 2000
_RULES = [
    {"not_null": "code"},
    {"check": "v > 0"},
    {"unique": "code"},
    {"foreign_key": "boss", "references": "t0 (id)"},
]


def many_tables(run):
    bench = run.bench(ORDERS, 1000)
    bench.sql("RESET search_path")
    for number in range(_MANY):
        bench.sql(
            f"CREATE TABLE t{number} (id int PRIMARY KEY, code text, v int, boss int);"
            f"INSERT INTO t{number} VALUES (1, 'a', 1, 1), (2, 'b', 0, 1), (3, 'c', 1, 1)"
        )

    def checking(count, *options):
        rules = bench.folder / f"tables_{count}.json"
        rules.write_text(json.dumps({"tables": {f"t{number}": {"rules": _RULES} for number in range(count)}}))
        return partial(bench.ruleroute, "check", rules, *options)

    def verify(contender, result):
        assert result["rows"]["rejected"] == 1, contender

    for name, options in {"check": (), "check --no-store": ("--no-store",), "check of one": ("t1",)}.items():
        contenders = {f"{name}, {count:,} tables": checking(count, *options) for count in (_MANY, _MANY // 10)}
        run.timer.race(contenders, verify=verify)
        yield tuple(contenders)
