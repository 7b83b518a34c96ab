"""What a report holds, and which file it writes."""

import re

import pytest

import ruleroute

pytestmark = pytest.mark.any_version


def test_many_findings_are_sampled_and_a_rare_rule_keeps_all_of_its_own(db, work, wording):
    db.run("CREATE TABLE t AS SELECT generate_series(1, 30000) AS id")
    rules = [{"name": "many", "check": "id < 0"}, {"name": "rare", "check": "id % 9001 <> 0"}]
    work.rules(*rules, {"query": "SELECT id AS returned FROM {{source}}", "severity": "W"}, key="id")
    ruleroute.check(db=db.url)
    report = ruleroute.report(db=db.url, out="r.html")
    page = (work.path / "r.html").read_text()
    assert (report.findings, 1900 < report.shown < 2100, page.count("<b><bdi>rare<")) == (60_003, True, 3)
    assert len(page) < 1_500_000
    wording(page, about=f"{report.shown:,} .* 60,003", varying=f"{report.shown:,}")


def test_it_replaces_only_a_report_and_does_without_sound_rules(db, work, wording):
    db.run("CREATE TABLE t (n int)")
    work.rules({"not_null": "n"})
    ruleroute.check(db=db.url)
    rules = (work.path / "ruleroute.yml").read_text()
    assert [
        work.cli("report", "--db", db.url, "-o", out).exit_code for out in ("a.html", "a.html", "ruleroute.yml")
    ] == [0, 0, 2]
    assert (work.path / "ruleroute.yml").read_text() == rules
    db.run("DROP TABLE t")
    done = work.cli("report", "--db", db.url)
    assert done.exit_code == 0
    wording(done.stderr)


def test_a_load_that_rejected_every_row_has_failed_and_each_row_names_its_file(db, work, wording):
    db.run("CREATE TABLE t (id int, n int CHECK (n > 0))")
    files = [work.write(name, f"id,n\n{number},0\n") for number, name in enumerate(("a.csv", "b.csv"))]
    ruleroute.load(db=db.url, tables="t", file=[file.name for file in files])
    page = (work.path / ruleroute.report(db=db.url).path).read_text(encoding="utf-8")
    wording(re.findall("<h[12]>(.*)</h[12]>", page))
    assert "<bdi>a.csv</bdi>" in page and "<bdi>b.csv</bdi>" in page


def test_a_sampled_child_brings_its_parent(db, work):
    db.run("""CREATE TABLE p (id int PRIMARY KEY, n int CHECK (n > 0)); CREATE TABLE c (id int, p int REFERENCES p);
        CREATE TABLE sp AS SELECT g AS id, 0 AS n FROM generate_series(1, 3000) g;
        CREATE TABLE sc AS SELECT g AS id, 1 + g * 7 % 3000 AS p FROM generate_series(1, 1700) g""")
    work.tables({"p": {"source": "sp"}, "c": {"source": "sc", "key": "id"}})
    ruleroute.check(db=db.url)
    report = ruleroute.report(db=db.url, out="r.html")
    rows = dict(
        re.findall(r'<li id="(at\d+)" tabindex="-1" data-table(.*?)</ul>', (work.path / "r.html").read_text(), re.S)
    )
    children = [row for row in rows.values() if "c_p_fkey" in row]
    assert (report.shown < report.findings, len(children) > 300) == (True, True)
    for child in children:
        parent = rows[re.search(r'class="parent" href="#(at\d+)"', child)[1]]
        assert (
            re.search(r"<bdi>p</bdi> = (.*?)</span>", child)[1] == re.search(r"<bdi>id</bdi> = (.*?)</span>", parent)[1]
        )


def test_it_covers_the_chosen_tables_or_one_run(db, work):
    db.run("CREATE TABLE a AS SELECT 0 AS n; CREATE TABLE b AS TABLE a")
    work.tables({name: {"owner": name * 2, "rules": [{"check": "n > 0"}]} for name in "ab"})
    for number, name in enumerate("aba", 1):
        ruleroute.check(db=db.url, tables=name, as_of=f"2020-01-0{number}")
    choices = {}, {"owners": "bb"}, {"tables": "a"}, {"run": 1}, {"as_of": "2020-01-02"}
    assert [ruleroute.report(db=db.url, **choice).runs for choice in choices] == [(2, 3), (2,), (3,), (1,), (1, 2)]
