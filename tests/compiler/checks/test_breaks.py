"""One broken table does not stop a check of the others."""

import json

import pytest

import ruleroute
from support import everything_stored

pytestmark = pytest.mark.any_version

POSITIVE = {"name": "positive", "check": "n > 0"}
RAISES = {"query": "SELECT n FROM {{source}} WHERE secret::int < 0"}


def stored(db):
    return db.column("SELECT table_name FROM ruleroute.table_result WHERE run_id > 1 ORDER BY 1")


def states(db):
    return {table.table[7:]: table.state for table in ruleroute.status(db=db.url).tables}


@pytest.fixture
def tables(db, work):
    db.run("""CREATE TABLE a AS SELECT 0 AS n; CREATE TABLE c AS SELECT 1 AS n;
        CREATE TABLE s AS SELECT 1 AS n, '1' AS secret; CREATE TABLE b (LIKE s)""")
    b = {"owner": "crm", "source": "s", "rules": [POSITIVE, RAISES]}
    work.tables({"a": {"rules": [POSITIVE]}, "b": b, "c": {"rules": [POSITIVE]}})
    ruleroute.check(db=db.url)


@pytest.mark.parametrize(
    ("damage", "code"),
    [("ALTER TABLE b DROP n", 2), ("DROP TABLE s", 2), ("DROP TABLE b", 2), ("UPDATE s SET secret = 'hush'", 3)],
)
def test_the_others_are_checked_and_the_broken_one_is_recorded(db, work, tables, webhook, wording, damage, code):
    db.run(damage)
    url, bodies = webhook
    done = work.cli("check", "--db", db.url, "--format", "json", "--notify", env={"RULEROUTE_WEBHOOK": url})
    run = json.loads(done.stdout)
    assert (done.exit_code, [table["table"] for table in run["tables"]]) == (code, ["public.a", "public.c"])
    assert (stored(db), states(db)) == (["public.a", "public.c"], {"b": "broken", "a": "failing", "c": "ok"})
    told = {body["owner"]: body["alerts"] for body in map(json.loads, bodies)}
    assert [(alert["table"], alert["kind"]) for alert in told["crm"]] == [("public.b", "broken")]
    assert "hush" not in str(bodies) + everything_stored(db)
    wording(run["broken"][0]["error"])


def test_ci_formats_do_not_show_a_broken_table_as_green(db, work, tables):
    db.run("DROP TABLE s; UPDATE a SET n = 1")
    done = work.cli("check", "--db", db.url, "--format", "github", "--junit", "out.xml")
    assert (done.exit_code, done.stdout.count("::error")) == (2, 1)
    assert (work.path / "out.xml").read_text().count("<error") == 1


def test_a_table_that_is_not_named_stops_only_a_snapshot(db, work, tables):
    db.run("ALTER TABLE a RENAME n TO m")
    for run in (ruleroute.check(db=db.url, tables="c"), ruleroute.load(db=db.url, tables="b")):
        assert (run.ok, run.broken, sum("no column n" in said for said in run.warnings)) == (True, (), 0)
    work.tables({"a": {"rules": [POSITIVE]}, "b": {"source": "s", "load": "snapshot", "match": "secret"}})
    db.run("UPDATE s SET n = 2")
    with pytest.raises(ruleroute.InputError, match="no column n"):
        ruleroute.load(db=db.url, tables="b")
    assert (db.column("SELECT n FROM b"), states(db)["b"]) == ([1], "broken")


def test_a_refusal_that_quotes_a_row_is_neither_stored_nor_posted(db, work, webhook):
    db.run("CREATE TABLE t (n int)")
    work.write("t.csv", "n\n1\n")
    work.rules(POSITIVE, file="t.csv")
    ruleroute.check(db=db.url)
    work.write("t.csv", "hush\n1\n")
    url, bodies = webhook
    done = work.cli("check", "--db", db.url, "--notify", env={"RULEROUTE_WEBHOOK": url})
    assert (done.exit_code, "hush" in done.output, len(bodies)) == (2, True, 1)
    assert "hush" not in str(bodies) + everything_stored(db)


def test_a_wrong_command_line_breaks_no_table(db, work, tables):
    for wrong in (["nope"], ["--rule", "nope"], ["--as-of", "never"]):
        work.refusal("check", "--db", db.url, *wrong)
    assert "broken" not in states(db).values()


def test_a_child_is_not_judged_without_its_parents_batch(db, work):
    db.run("""CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE t (p int REFERENCES p); CREATE TABLE c (n int);
        CREATE TABLE st AS SELECT 1 AS p""")
    work.tables({"p": {"source": "gone"}, "t": {"source": "st"}, "c": {"rules": [POSITIVE]}})
    with pytest.raises(ruleroute.InputError) as raised:
        ruleroute.check(db=db.url)
    run = raised.value.run
    assert ([t.table for t in run.tables], [b.table for b in run.broken]) == (["public.c"], ["public.p", "public.t"])


def test_a_broken_tables_marks_still_mask_the_others(db, work):
    db.run("CREATE TABLE person AS SELECT 'hush' AS mail; CREATE VIEW v AS SELECT mail AS m FROM person")
    person = {"columns": {"mail": {"pii": True}}, "rules": [{"not_null": "gone"}]}
    work.tables({"person": person, "v": {"rules": [{"check": "m = ''"}]}})
    done = work.cli("check", "--db", db.url)
    assert (done.exit_code, "m = ***" in done.stdout) == (2, True)
    assert "hush" not in done.output + everything_stored(db)
