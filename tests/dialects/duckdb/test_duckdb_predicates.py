"""A predicate flags the same rows on the embedded engine as on PostgreSQL, or it is refused by name."""

import random

import pytest
import yaml

from agreement import embedded, on_server, refusals, write_csv
from drawn_files import is_read_alike
from support import FIXTURES, ROOT

pytestmark = pytest.mark.any_version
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


@pytest.fixture(scope="module")
def target(unicode_db):
    unicode_db.run(DDL.read_text(encoding="utf-8"))
    return unicode_db


@pytest.fixture
def rows(work, target):
    values = yaml.load((FOLDER / "values.yml").read_text(encoding="utf-8"), yaml.BaseLoader)
    values["created_at"] = [text for text in values["created_at"] if is_read_alike(text, target.version)]
    draw = random.Random(19).choice
    write_csv("t.csv", ["id", *values], ([id, *(draw([*own, None]) for own in values.values())] for id in range(250)))


def write_rules(work, predicates, dialect, kinds=("check",)):
    rules = [{"name": f"{kind}_{at}", kind: text, "severity": "W"} for at, text in predicates.items() for kind in kinds]
    work.tables({"public.t": {"file": "t.csv", "rules": rules}}, dialect=dialect)


def refused_and_compared(work, target, predicates, dialect="postgres"):
    """Both as `check` and as `fail_when`, which tells FALSE from NULL."""
    options = {"ddl_dialect": "postgres"} if dialect != "postgres" else {}
    numbered = dict(enumerate(predicates))
    write_rules(work, numbered, dialect)
    said = refusals("ruleroute.yml", ddl=DDL, **options)
    refused = {numbered.pop(int(name.rpartition("_")[2])): why for name, why in said.items()}
    write_rules(work, numbered, dialect, ("check", "fail_when"))
    expected = on_server("ruleroute.yml", target)
    found = embedded("ruleroute.yml", DDL, **options)
    differing = {rule for _, rule in expected.keys() | found.keys() if found.get((_, rule)) != expected.get((_, rule))}
    assert {numbered.get(int(rule.rpartition("_")[2])) if rule[-1].isdigit() else rule for rule in differing} == set()
    judged = {int(rule.rpartition("_")[2]) for _, rule in expected if rule[-1].isdigit()}
    assert [text for at, text in numbered.items() if at not in judged] == []
    return refused


def test_most_of_the_fixtures_run_and_none_disagrees(work, target, rows):
    cases = single_row_cases()
    refused = refused_and_compared(work, target, cases)
    assert [text for text, why in refused.items() if "has no faithful translation for DuckDB" not in why.message] == []
    assert all(why.remedy for why in refused.values())
    runs = len(cases) - len(refused)
    assert runs >= 0.85 * len(cases)
    page = " ".join((ROOT / "docs/translation.md").read_text(encoding="utf-8").split())
    assert f"Of the {len(cases)} that need no function or type of the user's, {runs} run" in page


def test_the_usual_traps_are_judged_alike(work, target, rows):
    assert refused_and_compared(work, target, MORE) == {}


def test_t_sql_is_judged_as_it_is_on_postgres(work, target, rows):
    assert refused_and_compared(work, target, T_SQL, "sqlserver") == {}


def test_what_duckdb_would_judge_differently_is_refused_with_a_remedy(work, rows, wording):
    predicates = [
        *(
            "price / 3 + 1 > 1",
            "price * price * price * price > 0",
            "name < 'b'",
            "code::date > born",
            "log(price) > 1",
        ),
        *("name ~ '(a|b)\\1'", "is_even(a)", "doc ->> 'id' = '1'", "a > lag(a) OVER (ORDER BY name)"),
    ]
    write_rules(work, dict(enumerate(predicates)), "postgres")
    refused = refusals("ruleroute.yml", ddl=DDL)
    assert len(refused) == len(predicates)
    for why in refused.values():
        wording(f"{why.message}\n  {why.remedy}")
    assert not (work.path / ".ruleroute").exists()
