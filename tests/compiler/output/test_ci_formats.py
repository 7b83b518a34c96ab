"""Results for CI, and checks of chosen rules."""

import json
from xml.etree import ElementTree

import pytest

import ruleroute
from owned import owned_tables

pytestmark = pytest.mark.any_version


@pytest.fixture
def check(db, work):
    return owned_tables(db, work)


def test_junit(check, work):
    done = check("--format", "junit", "--junit", "out/junit.xml")
    root = ElementTree.fromstring(done.stdout)
    assert (done.exit_code, (work.path / "out/junit.xml").read_text()) == (1, done.stdout.rstrip())
    cases = {
        (case.get("classname")[7:], case.get("name")): [child.tag for child in case] for case in root.iter("testcase")
    }
    assert {name: tags for name, tags in cases.items() if name[1] != "(gate)"} == {
        ("a", "short"): ["failure"],
        ("a", "id_not_null"): [],
        ("a", "volume"): ["skipped"],
        ("b", "short"): ["system-out"],
        ("c", "short"): ["system-out"],
        ("d", "row_count"): ["failure"],
    }
    assert (root.get("tests"), root.get("failures"), root.get("skipped")) == ("7", "3", "1")
    assert "id = 1: s = <!channel> & ]]> 100%\\n::error::\\x01" in root.find(".//failure").text


def test_github_annotations_point_at_the_rule_and_stay_one_line(check, work, wording):
    *lines, summary = check("a", "b", "c", "--format", "github").stdout.splitlines()
    assert [line.split()[0] for line in lines] == ["::error", "::notice", "::warning", "::notice"]
    wording([lines[0], summary])
    line = (work.path / "ruleroute.yml").read_text().splitlines().index('     "check": "length(s) < 5"') + 1
    assert lines[0].startswith(f"::error file=ruleroute.yml,line={line},title=public.a%3A short::")
    assert "100%25\\n" in lines[0]


@pytest.mark.parametrize(
    ("options", "chosen"),
    [
        ("--tag keys", ["a id_not_null"]),
        ("--tag slow --tag keys", ["a id_not_null", "b short"]),
        ("--rule short b c", ["b short", "c short"]),
        ("--rule row_*", ["d row_count"]),
    ],
)
def test_selection(check, options, chosen):
    done = check(*options.split(), "--format", "json")
    assert [f"{t['table'][7:]} {r['name']}" for t in json.loads(done.stdout)["tables"] for r in t["rules"]] == chosen


@pytest.mark.parametrize("options", ["--rule shrot", "--tag none"])
def test_a_selection_of_nothing_is_refused(check, wording, options):
    done = check(*options.split(), "--format", "json")
    assert done.exit_code == 2
    wording(done.stderr)


def test_a_narrowed_check_sees_the_parents_batch_and_leaves_the_counters(db, work):
    db.run("""CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE t (p int CONSTRAINT fk REFERENCES p, n int NOT NULL);
        CREATE TABLE sp AS SELECT 1 AS id; CREATE TABLE s AS SELECT '1' AS p, 'x' AS n, 7 AS sys_error""")
    work.tables({"p": {"source": "sp"}, "t": {"source": "s"}})
    assert (ruleroute.check(db=db.url, rule_names="fk").ok, db.column("SELECT sys_error FROM s")) == (True, [7])
    assert [r.name for r in ruleroute.check(db=db.url, rule_names="n_not_null").tables[0].rules] == ["n_type"]
