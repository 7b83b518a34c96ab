"""The rules that judge a batch as a whole, a fixed clock, and what is published after the gate."""

from datetime import date, timedelta

import pytest

import ruleroute
import sixty_days
from support import counts

pytestmark = pytest.mark.any_version

NOON = "2030-01-10T12:00Z"
TABLES = """
CREATE TABLE t (id int PRIMARY KEY, n int, at timestamptz);
CREATE TABLE s (id text, n text, at text, note text);
INSERT INTO s VALUES (1, 5, '2030-01-10 08:00Z', 'a'), (2, NULL, '2030-01-09 00:00Z', 'b'),
    (3, -1, NULL, 'c'), (4, 7, NULL, 'd')"""


def outcome(run):
    (rule,) = (rule for rule in run.tables[0].rules if not rule.implied)
    return rule


@pytest.mark.slow
def test_sixty_days_catch_each_planted_load_and_raise_no_false_alarm(db, work):
    alarms = {}
    batch_rules = ("volume", "row_count", "placed_at_freshness", "phone_null_rate")
    played = sixty_days.play(db, work)
    for day, runs in played.items():
        for attempt, (table,) in enumerate(run.tables for run in runs):
            raised = [rule.name for rule in table.rules if rule.findings and rule.name in batch_rules]
            if "max_reject_rate" in (table.blocked_because or ""):
                raised.append("max_reject_rate")
            assert (table.blocked, table.rows.inserted == 0 or not raised) == (bool(raised), True)
            alarms |= {(day, attempt): raised} if raised else {}
    expected = {"late": "placed_at_freshness", "half": "volume", "doubled": "volume", "key-less": "max_reject_rate"}
    assert alarms == {(day, 0): [expected[fault]] for day, fault in sixty_days.FAULTS.items()}
    undecided = [day for day, runs in played.items() if runs[0].tables[0].rules[-1].status == "undecided"]
    assert undecided == [*range(21), sixty_days.HOLIDAY]
    inserted = sum(run.tables[0].rows.inserted for runs in played.values() for run in runs)
    assert db.column("SELECT count(*) FROM core.orders") == [inserted]


def test_classes_and_routes(work):
    rules = [{"row_count": {"min": 1}}, {"freshness": "at", "warn_after": "1h"}, {"volume": {}}]
    rules += [{"null_rate": "n", "max": "5%"}, {"check": "sum(n) > 0"}]
    rules += [{"query": "WITH a AS (TABLE {{source}}) TABLE a; -- all"}, {"query": "SELECT 1 FROM {{ source }}, other"}]
    assert [(rule.rule_class, rule.severity, rule.route) for rule in work.routed(*rules)] == [
        (kind, "W" if kind == "temporal" else "E", "pipeline")
        for kind in ("cross-row", "temporal", *["cross-row"] * 4, "cross-table")
    ]
    assert ruleroute.plan(ddl=work.write("t.sql", TABLES)).steps == ()


@pytest.mark.parametrize(
    ("rule", "findings", "severity", "measure"),
    [
        ({"row_count": {"min": 4, "max": 4}}, 0, "E", 4),
        ({"row_count": {"min": 5}}, 1, "E", 4),
        ({"row_count": {"max": 1}, "where": "n > 0"}, 1, "E", 2),
        ({"row_count": {"max": 0}, "where": "n - 4 IN (SELECT id FROM t)"}, 1, "E", 2),
        ({"null_rate": "n", "max": "25%"}, 0, "E", 0.25),
        ({"null_rate": "n", "max": "24.9%", "severity": "I"}, 1, "I", 0.25),
        ({"null_rate": "at", "min": "60%"}, 1, "E", 0.5),
        ({"null_rate": "at", "max": "0%", "where": "id > 9"}, 0, "E", None),
        ({"freshness": "at", "warn_after": "4h", "error_after": "1d"}, 0, "E", 4 * 3600),
        ({"freshness": "at", "warn_after": "3h", "error_after": "4h"}, 1, "W", 4 * 3600),
        ({"freshness": "at", "warn_after": "1h", "error_after": "3h"}, 1, "E", 4 * 3600),
        ({"freshness": "at", "error_after": "1d", "where": "id = 2"}, 1, "E", 36 * 3600),
        ({"freshness": "at", "warn_after": "1h", "error_after": "3h", "severity": "I"}, 1, "I", 4 * 3600),
        ({"query": "SELECT * FROM {{source}} WHERE n < 6"}, 2, "E", None),
        ({"query": "SELECT note FROM {{source}} s WHERE s.note LIKE '%z%'"}, 0, "E", None),
        ({"query": "SELECT 1 FROM {{source}} WHERE at > now() - interval '1 day'", "severity": "W"}, 1, "W", None),
        ({"check": "sum(n) > 11"}, 1, "E", None),
    ],
    ids=str,
)
def test_a_verdict_is_the_same_stored_or_not_and_an_error_holds_the_batch(db, work, rule, findings, severity, measure):
    db.run(TABLES)
    work.rules(rule, source="s")
    runs = [ruleroute.check(db=db.url, as_of=NOON, store=False), ruleroute.load(db=db.url, as_of=NOON)]
    held = bool(findings) and severity == "E"
    for run in runs:
        assert (outcome(run).findings, outcome(run).severity, outcome(run).measure) == (findings, severity, measure)
        assert (run.ok, run.tables[0].blocked) == (not held, held)
    assert db.column("SELECT count(*) FROM t") == [0 if held else 4]
    assert db.rows("SELECT severity, row_id FROM ruleroute.finding") == [(severity, None)] * findings


def test_checks_sql_agrees_and_says_what_it_leaves_out(db, work, wording):
    db.run(TABLES.replace("'2030-01-10 08:00Z'", "now() - interval '2 hours'").replace("'2030-01-09 00:00Z'", "NULL"))
    rules = [
        {"row_count": {"min": 5}},
        {"row_count": {"max": 2}, "where": "n > 0"},
        {"null_rate": ["n", "at"], "max": "30%"},
    ]
    work.rules(*rules, {"freshness": "at", "warn_after": "1h", "error_after": "1d"}, {"volume": {}}, source="s")
    wording(ruleroute.compile(db=db.url, out="out").warnings[-1])
    scripted = {(rule, severity) for _, rule, severity, found in db.script("out/checks.sql") if found == "1"}
    checked = {(r.name, r.severity) for r in ruleroute.check(db=db.url).tables[0].rules if r.findings}
    assert scripted == checked == {("row_count", "E"), ("at_null_rate", "E"), ("at_freshness", "W")}


@pytest.mark.parametrize("rows", ["", "(1, 1, NULL)", "(1, 1, '2999-01-01'), (2, 1, 'infinity'), (3, 1, '2020-01-01')"])
def test_no_rows_and_dates_far_ahead_are_stale(db, work, rows):
    db.run(TABLES)
    if rows:
        db.run(f"INSERT INTO t VALUES {rows}")
    work.rules({"freshness": "at", "warn_after": "1h", "error_after": "2d"})
    rule = outcome(ruleroute.check(db=db.url, as_of=NOON))
    assert (rule.findings, rule.severity) == (1, "E")


def test_the_rows_of_a_query_are_its_findings(db, work):
    db.run(TABLES)
    work.rules(
        {"name": "q", "query": 'SELECT id, n * 1.5 AS "it\'s", note, at FROM {{source}} WHERE n < 0'}, source="s"
    )
    value = {"id": "3", "it's": "-1.5", "note": "c", "at": None}
    assert outcome(ruleroute.check(db=db.url)).examples[0].value == value
    assert [finding.value for finding in ruleroute.findings(db=db.url).findings] == [value]


@pytest.mark.parametrize(
    ("query", "code", "servers_words"),
    [
        ("SELECT wipe()", 2, "cannot execute .*"),
        ("SELECT nextval('numbers')", 2, "cannot execute .*"),
        ("SELECT nothing FROM {{source}}", 2, 'column "nothing" does not exist'),
        ("SELECT pg_sleep(60)", 3, "canceling .*"),
        ("SELECT 1 / (n - 5) FROM {{source}}", 3, "division by zero"),
    ],
)
def test_a_query_only_reads_and_only_for_so_long(db, work, wording, query, code, servers_words):
    db.run(f"{TABLES}; CREATE SEQUENCE numbers; CREATE FUNCTION wipe() RETURNS void LANGUAGE sql AS 'DELETE FROM s'")
    work.rules({"query": query, "timeout": "1s"}, source="s")
    done = work.cli("load", "--db", db.url)
    assert (done.exit_code, "ruleroute.yml:" in done.stderr) == (code, True)
    wording(done.stderr, varying=servers_words)
    assert db.rows("SELECT (SELECT count(*) FROM s), count(*) FROM t") == [(4, 0)]


def test_a_querys_timeout_ends_with_it(db, work):
    db.run(TABLES)
    publish = "CREATE TABLE seen AS SELECT current_setting('statement_timeout')"
    work.rules({"query": "SELECT WHERE false", "timeout": "1s"}, source="s", publish=publish)
    ruleroute.load(db=db.url)
    assert db.column("TABLE seen") == ["0"]


class Days:
    """Runs a table of so many rows through a volume rule, a day after another."""

    def __init__(self, db, work, **volume):
        self.db = db
        db.run("CREATE TABLE t (n int); CREATE TABLE s (n int, batch text)")
        work.rules({"volume": {"same": "day", **volume}}, source="s", batch_column="batch")

    def run(self, day, rows, **options):
        self.db.run(f"TRUNCATE s; INSERT INTO s SELECT 1, '{options.get('batch')}' FROM generate_series(1, {rows})")
        return outcome(ruleroute.check(db=self.db.url, as_of=date(2030, 1, 1) + timedelta(day), **options))


def test_one_odd_day_and_any_number_of_reruns_do_not_move_the_expectation(db, work, wording):
    days = Days(db, work)
    reruns = [days.run(0, 900) for _ in range(4)]
    assert [run.status for run in reruns] == ["undecided"] * 4
    wording([run.detail for run in reruns])
    assert [days.run(day, 100).status for day in (1, 2, 3)] == ["undecided", "undecided", "passed"]
    assert [days.run(4, rows).status for rows in (69, 70, 130, 131)] == ["failed", "passed", "passed", "failed"]


def test_held_runs_never_become_the_usual_and_later_ones_do_not_change_the_past(db, work):
    days = Days(db, work, periods=3)
    rows = (100, 100, 100, 200, 200, 200, 200, 100)
    assert [days.run(day, n).status for day, n in enumerate(rows)][3:] == ["failed"] * 4 + ["passed"]
    assert days.run(2, 100).status == "undecided"


def test_a_batch_that_is_run_again_on_later_days_counts_once(db, work, wording):
    days = Days(db, work)
    assert [days.run(day, 100, batch="a").status for day in range(4)] == ["undecided"] * 4
    another = days.run(4, 100, batch="b")
    assert another.status == "undecided"
    wording(another.detail)


def test_days_to_skip_neither_count_nor_fail(db, work):
    days = Days(db, work, skip=["2030-01-02", "Saturday"], min_periods=2)
    assert [days.run(day, n).status for day, n in enumerate((100, 1, 100, 100, 1))] == ["undecided"] * 3 + [
        "passed",
        "undecided",
    ]


def test_a_replay_is_not_measured(db, work):
    db.run(TABLES)
    work.rules({"check": "n > 0"}, {"row_count": {"min": 4}}, source="s")
    ruleroute.load(db=db.url)
    work.rules({"row_count": {"min": 4}}, source="s")
    assert ruleroute.load(db=db.url, replay=1).tables[0].rows.inserted == 1


@pytest.mark.parametrize(
    "test",
    [
        "at > now()",
        "at > CURRENT_TIMESTAMP(0) AND 'now()' <> ''",
        "at > pg_catalog.clock_timestamp ()",
        "at > localtimestamp",
        "at::date >= current_date",
        "age(at) < age(at, at)",
        "EXISTS (SELECT FROM t o WHERE o.id = t.id AND o.at > now())",
    ],
)
def test_as_of_fixes_the_clock(db, work, test):
    db.run(f"{TABLES}; INSERT INTO t VALUES (1, 1, '2001-01-20'), (2, 1, '2001-01-01'), (3, 1, '2001-01-02')")
    work.rules({"name": "r", "fail_when": test}, {"name": "w", "check": "n < 0", "where": test})
    run = ruleroute.check(db=db.url, as_of="2001-01-10")
    assert counts(run) == {"r": 1, "w": 1}
    assert run.as_of[:19] == "2001-01-10T00:00:00"
    assert counts(ruleroute.check(db=db.url)) == {"r": 0, "w": 0}


def test_as_of_is_in_the_sessions_zone_and_moves_the_window_for_corrections(db, work):
    db.run(f"{TABLES}; ALTER DATABASE {db.name} SET TimeZone = 'Asia/Tokyo'; INSERT INTO t VALUES (1, 0), (2, 0)")
    work.rules(source="s", load="upsert", corrections={"column": "at", "within": "1d"})
    run = ruleroute.load(db=db.url, as_of="2030-01-10T21:00")
    assert (run.as_of, run.tables[0].rows.updated, run.tables[0].rows.stale) == ("2030-01-10T21:00:00+09:00", 1, 1)


def test_as_of_refuses_a_clock_that_it_cannot_reach_and_leaves_the_targets_own(db, work, wording):
    db.run(f"{TABLES}; CREATE FUNCTION today() RETURNS date LANGUAGE sql AS 'SELECT current_date'")
    for test in ("at < today()", "at < 'tomorrow'"):
        work.rules({"check": test})
        wording(work.refusal("check", "--db", db.url, "--as-of", NOON))
    assert work.cli("check", "--db", db.url, "--as-of", "yesterday").exit_code == 2
    db.run("UPDATE s SET at = '2999-01-01' WHERE id IN ('1', '2'); ALTER TABLE t ADD CHECK (at < now())")
    work.rules({"check": "at < now()"}, source="s")
    assert ruleroute.load(db=db.url, as_of="3000-01-01").tables[0].rows.inserted == 2


def test_publish_sees_the_load_and_shares_its_fate(db, work, wording):
    db.run(f"{TABLES}; CREATE TABLE log (rows int, batch text)")
    publish = ["INSERT INTO log SELECT count(*), {{batch}} FROM {{target}}", "DROP TABLE {{source}}"]

    def load(*rules, publish=publish, **options):
        work.rules({"check": "n > 0"}, *rules, source="s", publish=publish, batch_column="note")
        return ruleroute.load(db=db.url, batch="it's", **options).tables[0].published

    db.run("UPDATE s SET note = 'it''s'")
    assert (load({"row_count": {"min": 9}}), load(dry_run=True)) == (False, False)
    with wording.raises(ruleroute.RunError, varying="division by zero"):
        load(publish=[publish[0], "SELECT 1 / 0"])
    assert db.rows("SELECT (SELECT count(*) FROM log), count(*) FROM t") == [(0, 0)]
    assert (load(), db.rows("TABLE log"), db.column("SELECT to_regclass('s')")) == (True, [(3, "it's")], [None])
    assert db.column("SELECT status FROM ruleroute.run ORDER BY run_id") == ["held", "aborted", "done"]


def test_a_check_publishes_only_when_asked_and_clean(db, work):
    db.run("CREATE TABLE big (n int) PARTITION BY RANGE (n); CREATE TABLE t AS SELECT unnest(ARRAY[1, NULL]) AS n")
    attach = "ALTER TABLE big ATTACH PARTITION {{target}} FOR VALUES FROM (0) TO (9)"
    work.rules({"name": "given", "not_null": "n"}, {"check": "n > 5", "severity": "W"}, publish=attach)

    def check(*options):
        return work.cli("check", "--db", db.url, *options).exit_code, db.column("TABLE big")

    assert check("--publish") == (1, [])
    db.run("DELETE FROM t WHERE n IS NULL")
    assert check() == (0, [])
    assert check("--publish", "--no-store") == (2, [])
    assert check("--publish", "--rule", "given") == (2, [])
    assert check("--publish") == (0, [1])


def test_an_aggregate_has_no_rows_to_tolerate(work, wording):
    with wording.raises(ruleroute.InputError):
        work.routed({"check": "sum(n) > 0", "tolerate": "1%"})


def test_a_query_keeps_columns_that_share_a_name(db, work):
    db.run(TABLES)
    work.rules({"query": "SELECT min(n), min(id), min(note) FROM {{source}}"}, source="s")
    assert outcome(ruleroute.check(db=db.url)).examples[0].value == {"min": "-1", "min (2)": "1", "min (3)": "a"}


def test_junit_replaces_only_its_own_kind_of_file(db, work):
    db.run(TABLES)
    work.rules(source="s")
    rules = (work.path / "ruleroute.yml").read_text()
    assert work.cli("load", "--db", db.url, "--junit", "ruleroute.yml").exit_code == 2
    assert ((work.path / "ruleroute.yml").read_text(), db.rows("TABLE t")) == (rules, [])
    assert [work.cli("check", "--db", db.url, "--junit", "out.xml").exit_code for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("command", [ruleroute.check, ruleroute.load])
def test_a_table_that_is_held_for_anothers_sake_still_learns_its_volume(db, work, wording, command):
    db.run("CREATE TABLE t (n int); CREATE TABLE s (n int); CREATE TABLE u (n int); CREATE TABLE empty (n int)")
    healthy = {"source": "s", "rules": [{"volume": {"same": "day"}}]}
    work.tables({"t": healthy, "u": {"source": "empty", "rules": [{"row_count": {"min": 1}}]}})
    for day, rows in enumerate((100, 100, 100, 1), 1):
        db.run(f"TRUNCATE s; INSERT INTO s SELECT {day} FROM generate_series(1, {rows})")
        run = command(db=db.url, as_of=date(2030, 1, day))
    assert (outcome(run).status, outcome(run).measure) == ("failed", 1)
    wording(outcome(run).detail)
    (past,) = ruleroute.history(db=db.url, tables="t").tables
    assert [run.held_with for run in past.runs] == ["public.u"] * 3 + [None]
    assert work.cli("history", "t", "--db", db.url).stdout.count("held  ") == 1


def test_a_volume_that_stays_wrong_keeps_failing(db, work):
    days = Days(db, work, periods=2, min_periods=2)
    runs = [days.run(day, rows) for day, rows in ((0, 100), (1, 100), (10, 1), (20, 1), (30, 1))]
    assert [run.status for run in runs[2:]] == ["failed"] * 3


def test_another_tables_volume_rule_does_not_lengthen_a_tables_memory(db, work):
    db.run("CREATE TABLE t AS SELECT 1 AS n; CREATE TABLE u AS SELECT 1 AS n")
    daily, monthly = ({"rules": [{"volume": {"same": same, "min_periods": 1}}]} for same in ("day", "monthday"))
    work.tables({"t": daily, "u": monthly})
    ruleroute.check(db=db.url, as_of="2030-01-01")
    run = ruleroute.check(db=db.url, as_of="2030-09-01")
    assert [table.rules[0].status for table in run.tables] == ["undecided", "passed"]
