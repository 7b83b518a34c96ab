"""A predicate flags the same rows on the embedded engine as on PostgreSQL, or it is refused by name."""

import pytest

from agreement import embedded, refusals, write_csv
from drawn_files import is_read_alike
from predicate_cases import DDL, MORE, T_SQL, drawn_rows, refused_and_compared, single_row_cases, write_rules
from support import ROOT

pytestmark = pytest.mark.any_version


@pytest.fixture(scope="module")
def target(unicode_db):
    unicode_db.run(DDL.read_text(encoding="utf-8"))
    return unicode_db


@pytest.fixture
def rows(work, target):
    write_csv("t.csv", *drawn_rows(lambda name, text: name != "created_at" or is_read_alike(text, target.version)))


def test_most_of_the_fixtures_run_and_none_disagrees(work, target, rows):
    cases = single_row_cases()
    refused = refused_and_compared(work, target, cases, engine=embedded)
    assert [text for text, why in refused.items() if "has no faithful translation for DuckDB" not in why.message] == []
    assert all(why.remedy for why in refused.values())
    runs = len(cases) - len(refused)
    assert runs >= 0.85 * len(cases)
    page = " ".join((ROOT / "docs/translation.md").read_text(encoding="utf-8").split())
    assert f"Of the {len(cases)} that need no function or type of the user's, {runs} run" in page


def test_the_usual_traps_are_judged_alike(work, target, rows):
    assert refused_and_compared(work, target, MORE, engine=embedded) == {}


def test_t_sql_is_judged_as_it_is_on_postgres(work, target, rows):
    assert refused_and_compared(work, target, T_SQL, "sqlserver", engine=embedded) == {}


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
