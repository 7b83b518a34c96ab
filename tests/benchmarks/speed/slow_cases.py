"""Rules whose plain SQL takes quadratic time or goes row by row, each on some rows and on ten times as many."""

import json
from functools import partial
from typing import NamedTuple

from orders import ORDERS


class Case(NamedTuple):
    # Of the table t, from the series g.
    columns: str
    rule: dict
    # The share of rows that it rejects.
    findings: float
    options: tuple = ()
    # It is loaded into a table that has these columns.
    target: str = ""


_SPANS = "int4range(10 * g, 10 * g + CASE WHEN g % 100 = 50 THEN 15 ELSE 10 END)"
_BOXES = "box(point(10 * g, 0), point(10 * g + CASE WHEN g % 100 = 50 THEN 15 ELSE 5 END, 1))"
_AMOUNTS = "g AS id, 'K' || g / 4 AS code, g % 10 AS kind, CASE WHEN g % 100 = 0 THEN 1000 ELSE 1 END AS v"
_CHAIN = "g AS id, nullif(g - 1, 0) AS boss, g - 1 AS pay"


CASES = {
    "ranges that overlap": Case(
        f"g AS id, 1 AS room, {_SPANS} AS span", {"exclusion": ["room WITH =", "span WITH &&"]}, 0.02
    ),
    "boxes that overlap": Case(f"g AS id, {_BOXES} AS area", {"exclusion": ["area WITH &&"]}, 0.02),
    "a subquery on an expression": Case(
        _AMOUNTS, {"check": "(SELECT sum(x.v) FROM t x WHERE lower(x.code) = lower(t.code)) < 1000 OR v = 1"}, 0.01
    ),
    "a subquery for each kind": Case(
        _AMOUNTS, {"check": "v <= 2 * (SELECT avg(v) FROM t x WHERE x.kind = t.kind)"}, 0.01
    ),
    "a subquery on the row before": Case(
        _AMOUNTS, {"check": "v <= 9 * (SELECT v FROM t x WHERE x.id < t.id ORDER BY x.id DESC LIMIT 1)"}, 0.01
    ),
    "a subquery, --no-store": Case(
        _AMOUNTS, {"check": "v <= 9 * (SELECT v FROM t x WHERE x.id = t.id - 1)"}, 0.01, ("--no-store",)
    ),
    "a chain, --no-store": Case(
        _CHAIN, {"check": "pay > 0"}, 1, ("--no-store",), "id int PRIMARY KEY, boss int REFERENCES u, pay int"
    ),
    "a rule that raises": Case(_AMOUNTS, {"check": "id / (v - 1000) <= 0"}, 0.01),
    "text that does not convert": Case(
        "g AS id, CASE WHEN g % 100 = 0 THEN 'x' ELSE g::text END AS v", {"not_null": "id"}, 0.01, (), "id int, v int"
    ),
}


def slow_cases(run):
    bench = run.bench(ORDERS, 1000)
    sizes = (run.rows // 20, run.rows // 2)
    for name, case in CASES.items():
        contenders = {}
        for rows in sizes:
            schema = f"of_{rows}"
            bench.sql(
                f"DROP SCHEMA IF EXISTS {schema} CASCADE; CREATE SCHEMA {schema}; SET search_path = {schema}",
                f"CREATE TABLE t AS SELECT {case.columns} FROM generate_series(1, {rows}) AS g",
                f"CREATE TABLE u ({case.target})",
                "VACUUM ANALYZE t",
            )
            table = {"u": {"source": "t"}} if case.target else {"t": {}}
            rules = bench.folder / f"{schema}.json"
            rules.write_text(json.dumps({"tables": {n: {**own, "rules": [case.rule]} for n, own in table.items()}}))
            options = ("--schema-map", f"public={schema}", *case.options)
            contenders[f"{name}, {rows:,} rows"] = partial(bench.ruleroute, "check", rules, *options)

        def verify(contender, result, case=case):
            assert result["rows"]["rejected"] == result["rows"]["input"] * case.findings, (contender, result["rows"])

        run.timer.race(contenders, verify=verify)
        yield tuple(contenders)[::-1]
