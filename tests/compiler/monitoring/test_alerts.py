"""An owner hears of a change once."""

import json

import pytest

import ruleroute
from days import day

pytestmark = pytest.mark.any_version

POSITIVE = {"name": "positive", "check": "n > 0"}


@pytest.fixture
def heard(db, webhook):
    """Runs a command on a day, and gives the alerts that have arrived."""
    url, bodies = webhook

    def run(number, command=ruleroute.check, hour=6, **options):
        bodies.clear()
        try:
            command(db=db.url, as_of=day(number, hour), webhooks={"*": url}, **options)
        except ruleroute.RulerouteError as error:
            assert error.run.broken
        alerts = (alert for body in bodies for alert in json.loads(body)["alerts"])
        return [f"{alert['change']} {alert['table'][7:]} {alert['rule'] or alert['kind']}" for alert in alerts]

    return run


def test_a_lasting_failure_is_new_then_still_failing_then_recovered(db, work, heard, webhook, wording):
    db.run("CREATE TABLE t AS SELECT 0 AS n")
    work.rules(POSITIVE, owner="shop")
    assert [heard(0), heard(1), heard(6)] == [["new t positive"], [], []]
    assert heard(7) == ["still_failing t positive"]
    wording(json.loads(webhook[1][0])["alerts"][0].values())
    assert [heard(8), heard(9, remind_after="2d"), heard(9, remind_after="0")] == [
        [],
        *[["still_failing t positive"]] * 2,
    ]
    db.run("UPDATE t SET n = 1")
    assert heard(3) == []  # a backfill
    assert heard(10) == ["recovered t positive"]
    wording(json.loads(webhook[1][0])["summary"])
    assert (heard(11), db.rows("TABLE ruleroute.alert")) == ([], [])


def test_a_graver_severity_and_a_new_owner_are_news_but_a_removed_rule_is_not(db, work, heard):
    db.run("CREATE TABLE t AS SELECT 0 AS n")
    said = []
    for number, (severity, owner) in enumerate([("I", "a"), ("W", "a"), ("E", "a"), ("W", "a"), ("W", "b")]):
        work.rules(POSITIVE | {"severity": severity}, owner=owner)
        said.append(len(heard(number)))
    work.rules({"not_null": "n"}, owner="b")
    assert (said, heard(5), db.rows("TABLE ruleroute.alert")) == ([0, 1, 1, 0, 1], [], [])


def test_a_lasting_level_is_one_alert_through_a_weekend_until_it_is_accepted(db, work, heard, wording):
    db.run("CREATE TABLE t (n int); CREATE TABLE u (n int); CREATE TABLE s (n int)")
    tables = {"t": {"rules": [{"volume": {"same": "day"}}]}, "u": {}}
    work.tables(
        {name: {"source": "s", **table} for name, table in tables.items()},
        calendar={"days": ["mon", "tue", "wed", "thu", "fri"]},
    )

    def load(number, rows, hour=6):
        db.run(f"DELETE FROM s; INSERT INTO s SELECT {number}00 + generate_series(1, {rows})")
        return heard(number, ruleroute.load, hour)

    said = [load(number, rows) for number, rows in enumerate([90, 90, 90, 40, 40, 0, 0, 40])]
    assert said == [[], [], [], ["new u held", "new t volume"], [], [], [], []]
    wording(work.cli("accept", "t", "--rule", "volume", "--reason", "A shop has closed", "--db", db.url).stdout)
    assert load(7, 40, hour=9) == ["recovered u held", "recovered t volume"]
    assert [load(8, 41), load(9, 90)] == [[], ["new u held", "new t volume"]]
    assert db.column("SELECT count(*) FROM t") == [3 * 90 + 40 + 41]


def test_status_tells_of_a_job_that_has_stopped_and_a_broken_run_tells_itself(db, work, heard):
    db.run("CREATE TABLE t (n int); CREATE TABLE u (n int)")
    work.tables({name: {"rules": [POSITIVE]} for name in "tu"})
    assert [heard(0), heard(1, tables="u")] == [[], []]
    assert [heard(2, ruleroute.status), heard(2, ruleroute.status, 7)] == [["new t overdue"], []]
    db.run("ALTER TABLE u RENAME n TO m")
    assert [heard(2, hour=8), heard(3)] == [["new u broken"], []]
    assert heard(3, ruleroute.status, 7) == ["recovered t overdue"]
    db.run("ALTER TABLE u RENAME m TO n")
    assert heard(4) == ["recovered u broken"]


def test_without_the_table_of_alerts_every_run_posts(db, work, webhook, wording):
    db.run("CREATE TABLE t AS SELECT 0 AS n")
    work.rules(POSITIVE)
    ruleroute.check(db=db.url)
    role = f"{db.name}_job"
    db.run(f"""CREATE ROLE {role} LOGIN; GRANT USAGE ON SCHEMA ruleroute TO {role}; GRANT SELECT ON t TO {role};
        GRANT ALL ON ALL TABLES IN SCHEMA ruleroute TO {role}; REVOKE ALL ON ruleroute.alert FROM {role}""")
    url, bodies = webhook
    runs = [ruleroute.check(db=f"{db.url}&user={role}", webhooks={"*": url}) for _ in range(2)]
    runs += [ruleroute.check(db=db.url, webhooks={"*": url}, store=False) for _ in range(2)]
    runs.append(ruleroute.status(db=f"{db.url}&user={role}", webhooks={"*": url}))
    assert ([len(run.warnings) for run in runs], len(bodies)) == ([1, 1, 0, 0, 1], 5)
    wording(runs[0].warnings)


@pytest.mark.parametrize("command", ["check", "status"])
def test_a_database_that_cannot_be_reached_is_told_to_the_owners(work, webhook, command):
    work.rules(POSITIVE, owner="shop")
    url, bodies = webhook
    done = work.cli(command, "--notify", "--db", "postgresql://me:pw@/none?host=/none", env={"RULEROUTE_WEBHOOK": url})
    (body,) = map(json.loads, bodies)
    assert (done.exit_code, body["owner"], body["alerts"][0]["kind"], "pw" in bodies[0]) == (3, "shop", "broken", False)


@pytest.mark.parametrize("form", ["", "slack+"])
def test_a_message_of_many_failures_is_capped(form, work, webhook, wording):
    work.write("t.csv", "n\n0\n")
    count = 100 if form else 1200
    work.rules(*({"name": f"r{number}", "check": f"n > {number}"} for number in range(count)), file="t.csv")
    url, bodies = webhook
    run = ruleroute.check(webhooks={"*": form + url}, samples=True)
    (body,) = map(json.loads, bodies)
    assert (len(run.alerts), len(bodies[0]) < 40_000) == (count, True)
    if form:
        assert len(body["blocks"]) == 42
        wording(body["blocks"][-1]["text"]["text"])
    else:
        assert (len(body["alerts"]), len(body["tables"][0]["rules"]), body["more"]) == (40, 40, 1160)
        wording(body["summary"])


def test_a_renamed_rule_is_no_news_and_an_edited_one_keeps_its_since(db, work, heard, webhook):
    db.run("CREATE TABLE t AS SELECT 0 AS n")
    said = []
    for number, rule in [(0, POSITIVE), (1, POSITIVE | {"name": "above"}), (8, {"name": "above", "check": "n > 1"})]:
        work.rules(rule)
        said.append(heard(number))
    assert said == [["new t positive"], [], ["still_failing t above"]]
    assert json.loads(webhook[1][0])["alerts"][0]["since"][:10] == "2020-01-06"


def test_a_backfill_neither_raises_nor_takes_back_an_alert(db, work, heard):
    db.run("CREATE TABLE t AS SELECT 1 AS n")
    work.rules(POSITIVE)
    assert heard(5) == []
    db.run("UPDATE t SET n = 0")
    assert [heard(1), heard(6)] == [[], ["new t positive"]]


def test_a_recovery_says_that_rows_are_still_open(db, work, heard, webhook, wording):
    db.run("CREATE TABLE t (n int); CREATE TABLE s AS SELECT 0 AS n")
    work.rules(POSITIVE, source="s")
    heard(0, ruleroute.load)
    db.run("UPDATE s SET n = 1")
    assert heard(1, ruleroute.load) == ["recovered t positive"]
    wording(json.loads(webhook[1][0])["alerts"][0]["detail"])


def test_all_batches_that_were_held_at_a_new_level_can_be_loaded_once_it_is_accepted(db, work, heard):
    db.run("CREATE TABLE t (n int); CREATE TABLE s (n int)")
    work.rules({"volume": {"same": "day"}}, source="s")

    def load(number, rows):
        db.run(f"DELETE FROM s; INSERT INTO s SELECT {number}00 + generate_series(1, {rows})")
        return ruleroute.load(db=db.url, as_of=day(number)).ok

    assert [load(number, rows) for number, rows in enumerate([90, 90, 90, 5, 41, 40])] == [True] * 3 + [False] * 3
    assert ruleroute.accept(db=db.url, table="t", rule="volume", reason="A shop has closed").held == (4, 5, 6)
    assert [load(3, 5), load(4, 41), load(5, 40)] == [False, True, True]


def test_a_wrong_command_line_is_not_posted(db, work, webhook):
    db.run("CREATE TABLE t (n int)")
    work.rules(POSITIVE)
    url, bodies = webhook
    for wrong in (["check", "nope"], ["load", "--replay", "9"], ["status", "nope"]):
        assert work.cli(*wrong, "--notify", "--db", db.url, env={"RULEROUTE_WEBHOOK": url}).exit_code == 2
    assert bodies == []


def test_a_load_is_told_though_a_check_has_a_later_clock_and_a_stop_is_no_repair(db, work, heard, webhook):
    db.run("CREATE TABLE t (n int); CREATE TABLE s AS SELECT 0 AS n")
    work.rules(POSITIVE, source="s")
    assert [heard(0, hour=7, source="t"), heard(0, ruleroute.load)] == [[], ["new t positive"]]
    work.rules(POSITIVE | {"name": "above"}, source="s")
    assert heard(1, source="t") == []
    ruleroute.accept_stopped(db=db.url, table="t", kind="load", reason="A trial")
    assert heard(2, source="t") == ["recovered t above"]
    assert json.loads(webhook[1][0])["alerts"][0]["detail"].startswith("accepted: A trial")


def test_a_rule_file_that_cannot_be_read_is_posted(db, work, webhook):
    work.write("ruleroute.yml", "tables: [")
    url, bodies = webhook
    done = work.cli("check", "--notify", "--db", db.url, env={"RULEROUTE_WEBHOOK": url})
    assert (done.exit_code, [alert["kind"] for alert in json.loads(bodies[0])["alerts"]]) == (2, ["broken"])
