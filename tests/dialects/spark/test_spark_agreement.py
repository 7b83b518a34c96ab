"""Spark finds what PostgreSQL finds, with ANSI mode on or off; or it refuses the rule by name."""

import re
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import settings

from agreed_files import assert_drawn_projects_agree, assert_types_agree
from agreement import on_spark
from drawn_files import VALUES, is_read_alike, projects
from predicate_cases import DDL, MORE, T_SQL, drawn_rows, refused_and_compared, single_row_cases
from sparks import MASTER, set_for_now
from support import ROOT

pytestmark = pytest.mark.slow
# Spark has none of these types.
UNJUDGED = ("times", "others")
# Where Spark's own function differs from the server's, or raises in one mode alone.
TRAPS = [
    *(
        "a / b = 1",
        "-a / -1 > 0",
        "big * big > 0",
        "qty * qty > 9",
        "a % b = 0",
        "b = 0 OR a / b > 1",
        "a::smallint > 0",
    ),
    *(
        "lower(name || '\u039f\u03a3 \u0130') LIKE '%\u03bf\u03c3 i'",
        "upper(name || 'ŉᾀ') LIKE '%ŉᾈ'",
        "name LIKE 'é_'",
        "code LIKE 'A\\_%'",
    ),
    *("name = '${java.home}' OR name = 'O''Brien'", "name ~ 'c$'", "left(name, b) = 'a'", "right(name, b) = 'c'"),
    *(
        "strpos(name, '') = 1",
        "btrim(name, 'a ') = 'bc'",
        "concat(name, note) = 'x'",
        "split_part(name, ':', -1) = '1'",
    ),
    *("floor(ratio) = ceil(ratio)", "trunc(ratio) = 0", "sign(ratio) = 0", "trunc(price, 1) = -2.5", "price::int = 2"),
    *("round(price / b, 1) = 0.8", "price % 2 = -0.55", "ratio / b > 0", "ratio::real > 0", "code::numeric > 1"),
    *("born + a > born", "make_date(year, b, c) < born", "date_trunc('month', local_ts) < '2020-01-27'"),
    *(
        "date_trunc('hour', local_ts) = local_ts",
        "created_at + interval '1 month 25 hours' > '2020-02-02 00:45+00'",
    ),
    *("extract(isodow from born) = 6", "created_at AT TIME ZONE 'UTC' < local_ts", "nums[b] = 1", "b = ALL (nums)"),
    *("NOT (active OR a IN (SELECT b FROM t AS o WHERE o.id < 9))", "a > (SELECT o.a FROM t AS o WHERE o.id = t.b)"),
    *(
        "c < (SELECT o.c FROM t AS o WHERE o.qty = t.qty AND o.id < 7)",
        "b < (SELECT sum(o.c * o.b) FROM t AS o WHERE o.c = t.c)",
    ),
]
spark_engine = partial(on_spark, db=MASTER)


def is_held(kind, text):
    """Spark has no infinite date."""
    return is_read_alike(text, 18 if kind in ("dates", "timestamps") else 15)


@pytest.fixture(params=["true", "false"], ids=["ansi", "lenient"])
def mode(spark, request):
    with set_for_now(spark, {"spark.sql.ansi.enabled": request.param}):
        yield


@pytest.fixture
def compared(work, unicode_db, mode):
    """Of a Parquet file, since Spark reads no array from text."""
    unicode_db.run(f"DROP SCHEMA public CASCADE; CREATE SCHEMA public; {DDL.read_text(encoding='utf-8')}")
    names, rows = drawn_rows(lambda name, text: "infinity" not in text)
    columns = {name: [row[at] for row in rows] for at, name in enumerate(names)}
    for name, kind in (("tags", str), ("nums", int)):
        items = (text and re.findall(r"\w+", text) for text in columns[name])
        columns[name] = [own and [None if item == "NULL" else kind(item) for item in own] for own in items]
    pq.write_table(pa.table(columns), "t.parquet")
    return partial(refused_and_compared, work, unicode_db, engine=on_spark, file="t.parquet", db=MASTER)


def test_most_of_the_fixtures_run_and_none_disagrees(compared):
    cases = single_row_cases()
    refused = compared(cases)
    assert [text for text, why in refused.items() if "has no faithful translation for Spark" not in why.message] == []
    assert all(why.remedy for why in refused.values())
    page = " ".join((ROOT / "docs/translation.md").read_text(encoding="utf-8").split())
    assert f"Of the same {len(cases)}, {len(cases) - len(refused)} run on Spark" in page


def test_the_traps_of_other_engines_are_judged_alike(compared):
    assert list(compared(MORE)) == ["ln(ratio) < 0"]


def test_the_traps_of_spark_are_judged_alike(compared):
    assert [why.message for why in compared(TRAPS).values()] == []


def test_t_sql_is_judged_as_it_is_on_postgres(compared):
    assert [why.message for why in compared(T_SQL, "sqlserver").values()] == []


def test_every_type_takes_the_same_texts_and_makes_the_same_values_equal(unicode_db, work, mode):
    assert_types_agree(unicode_db, work, spark_engine, is_held, [kind for kind in VALUES if kind not in UNJUDGED])


def test_drawn_schemas_rules_and_dirty_rows_get_the_same_findings(unicode_db, work, mode):
    drawn = projects(is_held, without=UNJUDGED)
    assert_drawn_projects_agree(unicode_db, work, drawn, settings().max_examples * 2 // 5, MASTER)
