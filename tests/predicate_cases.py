"""Predicates on the table t, and a comparison of what PostgreSQL and another engine make of them."""

import random

import yaml

from agreement import on_server, refusals
from support import FIXTURES

FOLDER = FIXTURES / "predicates"
DDL = FOLDER / "predicates.sql"
# They need a function or a type of the user's.
OWN = ("is_even", "units", "feeling")
MORE = [
    "price > lag(price) OVER (PARTITION BY b ORDER BY id)",
    "born < lead(born, 2) OVER (ORDER BY c DESC, id) + 1",
    "row_number() OVER (PARTITION BY flag ORDER BY ratio DESC NULLS LAST, id) < 9",
    'rank() OVER (ORDER BY born) > 2 * dense_rank() OVER (ORDER BY uid NULLS FIRST, name COLLATE "C")',
    "sum(price) OVER (PARTITION BY c ORDER BY start_date) < 2e6",
    *(
        "a NOT IN (0, 0.5)",
        "a BETWEEN SYMMETRIC b AND price",
        "a / b > 1",
        "a % b = -1",
        "qty + 1 > 32767",
        "abs(a) > 1",
    ),
    *("price * price > 1e6", "price * 3 - 0.03 = 0", "price / b > 0.75", "round(price / 3, 2) = 0.5", "-a > 0"),
    *("CASE b WHEN 0 THEN price ELSE a END > 0", "coalesce(a, price, 0.5) < 1", "nullif(a, 1) IS NULL"),
    *("ratio * ratio > 0", "sqrt(ratio) < 1", "ln(ratio) < 0", "ratio::int = 0", "weight = ratio", "weight / b > 0"),
    *("upper(name) = name", "lower(name) = name", "substr(name, b, 2) = 'a'", "flag LIKE 'ab'"),
    *("flag = name", "length(flag) = 2", "name ~ '^.{2}$'", "name ~ '^\\w+$'", "name ~ 'e.b'", "name ILIKE 'MÜ%'"),
    *("born < local_ts", "local_ts::date = born", "born BETWEEN '2020-01-01 10:00' AND local_ts", "created_at > born"),
    *("born IN ('2020-01-01 10:00', local_ts)", "born + interval '1 month' > end_date", "local_ts < created_at"),
]
T_SQL = [
    *(
        "REVERSE(name) = name",
        "LEN([name]) = 3",
        "name = 'abc'",
        "name = 'ABC' COLLATE Latin1_General_CI_AS",
        "code LIKE N'[^a]_%'",
    ),
    *("name + 'x' = 'abcx'", "active = 1", "active + qty = 1", "a / 2 = -3", "CAST(price AS int) = 1"),
    *("ISNULL(qty, 9) > IIF(active = 0, 2, 8)", "DATEADD(month, 1, local_ts) = '20200229'", "YEAR(local_ts) > 2000"),
    *("DATEDIFF(year, local_ts, '20210101') = 1", "ROUND(price, 1, 1) = 1.5", "CHARINDEX('B', code) = LEN(flag)"),
]


def single_row_cases():
    lines = [line for name in ("predicates", "more") for line in (FOLDER / f"{name}.tsv").read_text().splitlines()]
    cases = (line.split("\t") for line in lines)
    return [text for text, kind, *_ in cases if kind == "single-row" and not any(word in text for word in OWN)]


def write_rules(work, predicates, dialect, kinds=("check",), file="t.csv"):
    rules = [{"name": f"{kind}_{at}", kind: text, "severity": "W"} for at, text in predicates.items() for kind in kinds]
    work.tables({"public.t": {"file": file, "rules": rules}}, dialect=dialect)


def drawn_rows(is_held):
    """The header, and rows of the values that the engine holds."""
    values = yaml.load((FOLDER / "values.yml").read_text(encoding="utf-8"), yaml.BaseLoader)
    values = {name: [text for text in own if is_held(name, text)] for name, own in values.items()}
    draw = random.Random(19).choice
    return ["id", *values], [[str(id), *(draw([*own, None]) for own in values.values())] for id in range(250)]


def refused_and_compared(work, target, predicates, dialect="postgres", *, engine, file="t.csv", **options):
    """Both as `check` and as `fail_when`, which tells FALSE from NULL."""
    options |= {"ddl_dialect": "postgres"} if dialect != "postgres" else {}
    numbered = dict(enumerate(predicates))
    write_rules(work, numbered, dialect, file=file)
    said = refusals("ruleroute.yml", ddl=DDL, **options)
    refused = {numbered.pop(int(name.rpartition("_")[2])): why for name, why in said.items()}
    write_rules(work, numbered, dialect, ("check", "fail_when"), file)
    expected = on_server("ruleroute.yml", target)
    found = engine("ruleroute.yml", DDL, **options)
    differing = {rule for _, rule in expected.keys() | found.keys() if found.get((_, rule)) != expected.get((_, rule))}
    assert {numbered.get(int(rule.rpartition("_")[2])) if rule[-1].isdigit() else rule for rule in differing} == set()
    judged = {int(rule.rpartition("_")[2]) for _, rule in expected if rule[-1].isdigit()}
    assert [text for at, text in numbered.items() if at not in judged] == []
    return refused
