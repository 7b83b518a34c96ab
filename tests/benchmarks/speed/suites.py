"""Each suite times its contenders in turns, checks that they did the same work, and yields the pairs to compare."""

import sys
from dataclasses import replace
from functools import partial

import by_hand
from bench import RULEROUTE
from embedded import embedded
from many_tables import many_tables
from orders import ORDERS
from peers import Peers
from shipments import SHIPMENTS
from slow_cases import slow_cases
from workload import is_row_local, violation

_OURS = "SELECT rule, (row_key ->> 'row_id')::bigint FROM ruleroute.finding"
_READ_ONLY = """
import sys, yaml
from {} as parse
for table in yaml.load(open(sys.argv[1]), yaml.CSafeLoader)["tables"].values():
    for rule in table["rules"]:
        parse("SELECT " + rule["check"])"""


def _agreeing(seen):
    def agree(name, outcome):
        assert seen.setdefault("first", outcome) == outcome, f"{name} has {outcome}, and not {seen['first']}"

    return agree


def _workloads(run):
    return [run.bench(ORDERS, run.rows), run.bench(SHIPMENTS, run.rows // 2)]


def check(run):
    for bench in _workloads(run):
        tuned = partial(bench.psql, *by_hand.floor_counters(bench.workload))
        yield from _against(run, bench, {f"{bench.workload.name}: tuned SQL": tuned})


def peers(run):
    for bench in _workloads(run):
        per_rule = partial(bench.psql, *by_hand.per_rule(bench.workload))
        others = {f"{bench.workload.name}: a statement per rule": per_rule}
        tools = Peers(bench, run.venvs) if run.venvs and bench.workload is ORDERS else None
        if tools:
            print(f"  {tools.versions}")
            others |= {"soda": partial(tools.driven, "soda"), "dbt": tools.dbt, "gx": partial(tools.driven, "gx")}
        yield from _against(run, bench, others, tools)


def _against(run, bench, others, tools=None):
    ours, agree = f"{bench.workload.name}: check", _agreeing({})

    def verify(contender, result):
        if ":" not in contender:
            assert result == tools.expected(contender), contender
        else:
            agree(contender, bench.outcome(_OURS if contender == ours else "SELECT rule, row_id FROM dq.finding"))

    run.timer.race({ours: partial(bench.ruleroute, "check", bench.in_place), **others}, bench.reset, verify)
    yield from ((ours, other) for other in others)


def proven(run):
    """The clean rows in two tables, of which one has a validated constraint for each rule on single rows."""
    for bench in _workloads(run):
        workload, contenders = bench.workload, {}
        own = [r for r in workload.rules if is_row_local(r) and r["kind"] != "temporal"]
        is_bad = " OR ".join(f"({violation(r)}) IS TRUE" for r in own)
        clean = f"SELECT {workload.names} FROM {workload.table} WHERE NOT ({is_bad})"
        demands = (
            f"ALTER {r['column']} SET NOT NULL" if r["kind"] == "not_null" else f"ADD CHECK (NOT ({violation(r)}))"
            for r in own
        )
        for table, more in (("validated", [f"ALTER TABLE validated {', '.join(demands)}"]), ("bare", [])):
            bench.sql(f"CREATE TABLE {table} AS {clean}", *more, f"VACUUM ANALYZE {table}")
            rules = workload.rule_file(bench.folder / f"{table}.json", table=table)
            contenders[f"{workload.name}: check, {table}"] = partial(bench.ruleroute, "check", rules)
            alone = replace(workload, rules=own).rule_file(bench.folder / f"{table}_alone.json", table=table)
            contenders[f"{workload.name}: those rules alone, {table}"] = partial(bench.ruleroute, "check", alone)
        agree = {True: _agreeing({}), False: _agreeing({})}

        def verify(contender, result, agree=agree, own=own):
            assert sum(bool(rule["proven_by"]) for rule in result["rules"]) == len(own) * ("validated" in contender)
            agree["alone" in contender](contender, [rule["findings"] for rule in result["rules"]])

        run.timer.race(contenders, verify=verify)
        bench.sql("DROP TABLE validated, bare")
        names = list(contenders)
        yield from zip(names[:2], names[2:], strict=True)


def load(run):
    for bench in _workloads(run):
        yield from _load(run, bench, [("load", "check and INSERT"), ("load from text", "load")])


def load_file(run):
    pairs = [("load --file", "\\copy and load"), ("load --file, local dates and numbers", "load --file")]
    for bench in _workloads(run):
        yield from _load(run, bench, pairs)


def _local(column, kind):
    """As a German spreadsheet saves it."""
    if kind.startswith(("date", "timestamp")):
        return f"to_char({column}, 'DD.MM.YYYY{' HH24:MI:SS' * (kind != 'date')}')"
    return f"replace({column}::text, '.', ',')" if kind.startswith("numeric") else f"{column}::text"


def _load(run, bench, pairs):
    """The text and the files have the same rows, and in each typed column a few values that do not convert."""
    workload = bench.workload
    name, typed, names, file = workload.name, workload.table, workload.names, bench.folder / "rows.csv"

    def spoilt(written):
        return ", ".join(
            f"CASE WHEN row_id % 50000 = {at + 1} THEN 'n/a' ELSE {written(column, kind)} END AS {column}"
            if not kind.startswith(("text", "varchar"))
            else f"{column}::text"
            for at, (column, (kind, _)) in enumerate(workload.columns.items())
        )

    bench.sql(
        "DROP TABLE IF EXISTS staging.texts, staging.copied",
        f"CREATE TABLE staging.texts AS SELECT row_id::text, {spoilt('{}::text'.format)}, "
        f"0 sys_error, 0 sys_warning, 0 sys_info FROM {typed}",
        f"CREATE TABLE staging.copied AS SELECT {names} FROM {typed} WITH NO DATA",
    )
    bench.psql(f"\\copy (SELECT {names} FROM staging.texts) TO '{file}' CSV HEADER")
    bench.psql(f"\\copy (SELECT {names} FROM {typed}) TO '{file}.typed' CSV HEADER")
    bench.psql(f"\\copy (SELECT row_id, {spoilt(_local)} FROM {typed}) TO '{file}.local' CSV HEADER DELIMITER ';'")
    loading = partial(bench.ruleroute, "load", bench.staged)

    def check_and_insert():
        bench.ruleroute("check", bench.staged)
        bench.psql(f"INSERT INTO core.{name} SELECT {names} FROM {typed} WHERE sys_error = 0")

    def copy_and_load():
        bench.psql(f"\\copy staging.copied FROM '{file}.typed' CSV HEADER", "ANALYZE staging.copied")
        loading("--source", "staging.copied")

    def reset(contender):
        bench.sql("TRUNCATE staging.copied")
        bench.reset(contender, *["staging.texts"] * ("text" in contender))

    works = {
        "load": loading,
        "check and INSERT": check_and_insert,
        "load from text": partial(loading, "--source", "staging.texts"),
        "load --file": partial(loading, "--file", file),
        "\\copy and load": copy_and_load,
        "load --file, local dates and numbers": partial(loading, "--file", f"{file}.local"),
    }
    contenders = {f"{name}: {work}": works[work] for pair in pairs for work in pair}
    agree = {True: _agreeing({}), False: _agreeing({})}
    loaded = f"SELECT count(*), sum(hashtext(t::text)) FROM core.{name} t"
    run.timer.race(contenders, reset, lambda who, _: agree["text" in who or "file" in who](who, bench.sql(loaded)))
    yield from ((f"{name}: {one}", f"{name}: {other}") for one, other in pairs)


def _many_rules(path, tables, each):
    shapes = (
        "c{0} > @{1}",
        "c{0} BETWEEN {1} AND @{1} OR c{0} IS NULL",
        "t{0} IN ('a', '@{1}')",
        "length(t{0}) < @{1}",
    )
    rules = "".join(f"      - name: r{n}\n        check: {shapes[n % 4].format(n % 20, n)}\n" for n in range(each))
    path.write_text(
        "tables:\n" + "".join(f"  t{t}:\n    rules:\n{rules.replace('@', str(t + 1))}" for t in range(tables))
    )
    return path


def offline(run):
    process, folder = run.timer.process, run.folder
    many, few = _many_rules(folder / "many.yml", 100, 100), _many_rules(folder / "few.yml", 10, 100)

    def reading(parser):
        return partial(process, sys.executable, "-c", _READ_ONLY.format(parser), many)

    run.timer.race(
        {
            "compile 10,000 rules": partial(process, RULEROUTE, "compile", "-r", many, "--out", folder / "many"),
            "read them, parse with pglast": reading("pglast.parser import parse_sql"),
            "read them, parse with sqlglot": reading("sqlglot import parse_one"),
            "compile 1,000 rules": partial(process, RULEROUTE, "compile", "-r", few, "--out", folder / "few"),
        }
    )
    starts = {
        "--help": partial(process, RULEROUTE, "--help"),
        "import click": partial(process, sys.executable, "-c", "import click"),
    }
    run.timer.race(starts, repeats=10)
    yield from (
        ("compile 10,000 rules", "read them, parse with pglast"),
        ("compile 10,000 rules", "read them, parse with sqlglot"),
        ("compile 10,000 rules", "compile 1,000 rules"),
        tuple(starts),
    )


def growth(run):
    large, small = run.bench(ORDERS, run.rows), run.bench(ORDERS, run.rows // 10)

    def checking(name, *more):
        return partial(small.ruleroute, "check", ORDERS.rule_file(small.folder / f"{name}.json", more=more))

    def further(count):
        return ({"check": f"{('quantity', 'product_id', 'unit_price')[n % 3]} <> {70000 + n}"} for n in range(count))

    contenders = {
        "check, all rows": partial(large.ruleroute, "check", large.in_place),
        "check, a tenth": checking("plain"),
        "load, all rows": partial(large.ruleroute, "load", large.staged),
        "load, a tenth": partial(small.ruleroute, "load", small.staged),
        "a tenth, 1,000 rules": checking("thousand", *further(960)),
        "a tenth, 100 rules": checking("hundred", *further(60)),
        "check, a tenth, every row bad": checking("bad", {"check": "quantity < 0"}),
        "load, a tenth, every row bad": partial(
            small.ruleroute,
            "load",
            ORDERS.rule_file(small.folder / "all.json", source=ORDERS.table, more=[{"check": "quantity < 0"}]),
        ),
    }
    run.timer.race(contenders, lambda name: (large if "all rows" in name else small).reset())
    names = list(contenders)
    yield from ((names[one], names[other]) for one, other in ((0, 1), (2, 3), (4, 5), (6, 1), (7, 3)))
    small.reset()
    for _ in range(99):
        small.ruleroute("check", small.in_place)
    stores = {"the hundredth run": "ruleroute", "the first run": "fresh"}
    runs = {
        name: partial(small.ruleroute, "check", small.in_place, "--store-schema", store)
        for name, store in stores.items()
    }
    run.timer.race(runs, lambda name: small.sql("DROP SCHEMA IF EXISTS fresh CASCADE"), repeats=3)
    yield tuple(runs)


_ALL = (check, peers, proven, load, load_file, slow_cases, many_tables, offline, growth, embedded)
SUITES = {suite.__name__: suite for suite in _ALL}
