import psycopg
import pytest

import ruleroute
from support import counts

COUNTERS = "sys_error int, sys_warning int, sys_info int"


def test_every_finding_is_stored_and_passes_are_recorded(db, work):
    db.run("CREATE TABLE t AS SELECT g AS id, -g AS a FROM generate_series(1, 5000) g")
    work.rules({"name": "low", "check": "a > 0", "message": "Too low"}, {"not_null": "a"}, key="id", owner="crm")
    run = ruleroute.check(db=db.url)
    assert db.rows("SELECT count(*), count(DISTINCT row_id) FROM ruleroute.finding") == [(5000, 5000)]
    assert db.rows(
        "SELECT run_id, table_name, rule, severity, row_key, value, message FROM ruleroute.finding WHERE row_id = 7"
    ) == [(run.run_id, "public.t", "low", "E", {"id": "7"}, {"a": "-7"}, "Too low")]
    assert db.rows("SELECT rule, findings, route FROM ruleroute.rule_result ORDER BY 1") == [
        ("a_not_null", 0, "not_null"),
        ("low", 5000, "check"),
    ]
    assert db.rows("SELECT owner, input, rejected FROM ruleroute.table_result") == [("crm", 5000, 5000)]
    assert db.rows("SELECT command, status FROM ruleroute.run") == [("check", "done")]
    assert len(db.rows(run.findings_sql)) == 5000


@pytest.mark.parametrize(
    "table",
    [
        f"CREATE TABLE t (n int, id int, a int, {COUNTERS})",
        f"""CREATE TABLE t (n int, id int, a int, {COUNTERS}) PARTITION BY RANGE (n);
            CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (1) TO (3);
            CREATE TABLE t2 PARTITION OF t DEFAULT""",
    ],
    ids=["plain", "partitioned"],
)
def test_counters_are_right_for_null_and_repeated_keys_and_are_reset(db, work, table):
    db.run(f"{table}; INSERT INTO t (n, id, a) VALUES (1, NULL, -1), (2, 5, 1), (3, NULL, 1), (4, 5, -1)")
    work.rules(
        {"check": "a > 0"},
        {"check": "a > -1"},
        {"unique": "id", "severity": "W"},
        {"not_null": "id", "severity": "I"},
        key="id",
    )
    counters = "SELECT sys_error, sys_warning, sys_info FROM t ORDER BY n"
    for _ in range(2):
        ruleroute.check(db=db.url)
        assert db.rows(counters) == [(2, 0, 1), (0, 1, 0), (0, 0, 1), (2, 1, 0)]
    db.run("UPDATE t SET id = n, a = 1")
    assert ruleroute.check(db=db.url).ok
    assert db.rows(counters) == [(0, 0, 0)] * 4
    versions = db.column("SELECT xmin::text FROM t")
    ruleroute.check(db=db.url)
    assert db.column("SELECT xmin::text FROM t") == versions


def test_a_source_shared_by_two_targets_counts_the_findings_of_both(db, work):
    db.run("CREATE TABLE x (a int); CREATE TABLE y (a int); CREATE TABLE s (a int, sys_error int)")
    db.run("INSERT INTO s VALUES (0), (1), (2)")
    work.tables(
        {name: {"source": "s", "counters": True, "rules": [{"check": f"a > {n}"}]} for n, name in enumerate("xy")}
    )
    ruleroute.check(db=db.url)
    assert db.column("SELECT sys_error FROM s ORDER BY a") == [2, 1, 0]


def test_row_local_rules_share_one_scan(db, work):
    db.run("CREATE TABLE t (a int); INSERT INTO t SELECT generate_series(1, 100)")

    def rows_read(rule_count):
        work.rules(*({"check": f"a > {n}"} for n in range(rule_count)), {"check": "a < extract(year FROM now())"})
        with psycopg.connect(db.url, autocommit=True) as other:
            before = other.execute("SELECT pg_stat_get_tuples_returned('t'::regclass)").fetchone()[0]
        ruleroute.check(db=db.url, store=False)
        # A backend reports its counts before it leaves pg_stat_activity.
        while db.column("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'ruleroute'") != [0]:
            pass
        return db.column("SELECT pg_stat_get_tuples_returned('t'::regclass)")[0] - before

    assert rows_read(1) == rows_read(40) == 200  # one pass for the rules, and one to count the rows


def test_no_store_counts_on_a_read_only_connection_with_only_select(db, work):
    db.run(f"CREATE TABLE t (id int, up int); CREATE TABLE s (id int, up int, {COUNTERS})")
    db.run("INSERT INTO s VALUES (1, NULL), (2, 9), (3, 2), (4, 1), (4, 1)")
    db.run(f"CREATE ROLE {db.name} LOGIN; GRANT SELECT ON t, s TO {db.name}")
    db.run(f"ALTER ROLE {db.name} SET default_transaction_read_only = on")
    work.rules({"primary_key": "id"}, {"foreign_key": "up", "references": "t"}, source="s")
    url = db.server.url(db.name, user=db.name)
    before = db.dump()
    run = ruleroute.check(db=url, store=False)
    assert (run.run_id, counts(run)) == (None, {"primary_key": 2, "up_foreign_key": 2})
    assert (db.dump(), db.column("SELECT DISTINCT sys_error FROM s")) == (before, [None])
    refused = work.cli("check", "--db", url)
    assert (refused.exit_code, "--no-store" in refused.stderr) == (3, True)


def test_row_level_security_fails_the_run_instead_of_hiding_rows(db, work):
    db.run("CREATE TABLE t (a int); INSERT INTO t VALUES (-1); ALTER TABLE t ENABLE ROW LEVEL SECURITY")
    db.run(f"CREATE ROLE {db.name} LOGIN; GRANT SELECT ON t TO {db.name}")
    work.rules({"check": "a > 0"})
    with pytest.raises(ruleroute.RunError, match="row-level security"):
        ruleroute.check(db=db.server.url(db.name, user=db.name), store=False)


@pytest.mark.parametrize(("tolerate", "tolerated"), [("2", True), ("1", False), ("20%", True), ("19.9%", False)])
def test_findings_within_the_tolerance_count_as_warnings(db, work, tolerate, tolerated):
    db.run(f"CREATE TABLE t (a int, {COUNTERS}); INSERT INTO t SELECT generate_series(1, 10)")
    work.rules({"check": "a > 2", "tolerate": tolerate})
    run = ruleroute.check(db=db.url)
    (table,) = run.tables
    assert (run.ok, table.rules[0].tolerated, table.rows.rejected) == (tolerated, tolerated, 0 if tolerated else 2)
    assert db.rows("SELECT sum(sys_error), sum(sys_warning) FROM t") == [(0, 2) if tolerated else (2, 0)]
    assert db.column("SELECT DISTINCT severity FROM ruleroute.finding") == ["W" if tolerated else "E"]


def test_rules_across_rows(db, work):
    db.run("""
        CREATE TABLE t (id int, k int, span int4range, amount int); CREATE TABLE s (LIKE t);
        INSERT INTO t VALUES (10, 1, '[1,3)', 1), (11, NULL, NULL, 1);
        INSERT INTO s VALUES (1, 1, '[2,4)', 1), (2, 2, '[5,7)', 2), (3, 2, '[6,8)', 3), (4, NULL, 'empty', 9),
                             (5, 3, 'empty', 50), (6, 1, NULL, 1), (NULL, 4, NULL, 1)""")
    rules = {
        "key": {"primary_key": "id"},
        "distinct": {"unique": "k"},
        "equal": {"unique": "k", "nulls": "equal"},
        "twice": {"unique": "k", "max_occurrence": "2"},
        "partial": {"unique": "k", "where": "amount > 1"},
        "overlap": {"exclusion": "span WITH &&"},
        "window": {"check": "amount < 3 * avg(amount) OVER ()"},
        "itself": {"fail_when": "EXISTS (SELECT FROM public.t o WHERE o.k = t.k AND o.id > t.id)"},
    }
    work.rules(*({"name": name, **rule} for name, rule in rules.items()), source="s")
    expected = {
        **{"key": [None], "distinct": [1, 2, 3, 6], "equal": [1, 2, 3, 4, 6], "twice": [1, 6]},
        **{"partial": [2, 3], "overlap": [1, 2, 3], "window": [5], "itself": [1, 2, 6]},
    }
    ruleroute.check(db=db.url)
    assert db.findings() == expected
    ruleroute.compile(out="out")
    assert {rule: int(n) for _, rule, _, n in db.script("out/checks.sql")} == {k: len(v) for k, v in expected.items()}
    assert '|window|E|{"id": "5"}|{"amount": "50"}' in db.psql("-At", "-v", "findings=1", "-f", "out/checks.sql").stdout


def test_a_view_can_be_the_source(db, work):
    db.run(
        "CREATE TABLE t (id int PRIMARY KEY, a int);"
        "CREATE VIEW s AS SELECT g AS id, g % 2 AS a FROM generate_series(1, 4) g"
    )
    work.rules({"name": "odd", "check": "a > 0"}, source="s")
    ruleroute.load(db=db.url)
    assert (db.findings(), db.column("SELECT id FROM t ORDER BY 1")) == ({"odd": [2, 4]}, [1, 3])


def test_a_rule_that_raises_on_the_whole_batch_is_named_and_the_run_shows_as_aborted(db, work, wording):
    db.run("CREATE TABLE t (a int, b int); INSERT INTO t VALUES (1, 0)")
    work.rules({"check": "a > 0"}, {"name": "ratio", "check": "sum(a) / sum(b) > 1"})
    done = work.cli("check", "--db", db.url)
    assert (done.exit_code, done.stdout) == (3, "")
    assert ("ratio" in done.stderr, "ruleroute.yml:" in done.stderr) == (True, True)
    wording(done.stderr, varying="division by zero")
    assert db.column("SELECT status FROM ruleroute.run") == ["aborted"]


def test_a_store_of_a_newer_format_is_left_alone(db, work, wording):
    db.run("CREATE TABLE t (a int)")
    work.rules({"not_null": "a"})
    ruleroute.check(db=db.url)
    db.run("UPDATE ruleroute.format SET version = 99")
    with wording.raises(ruleroute.RunError):
        ruleroute.check(db=db.url)
    assert db.column("SELECT count(*) FROM ruleroute.run") == [1]


@pytest.mark.any_version
def test_a_rule_that_reads_many_columns_and_a_table_with_many_rules(db, work):
    columns = [f"c{n}" for n in range(120)]
    db.run(f"CREATE TABLE t ({' int, '.join(columns)} int); INSERT INTO t (c0) VALUES (1000)")
    work.rules(
        {"name": "wide", "check": " AND ".join(f"{c} < 5" for c in columns)},
        *({"check": f"c0 > {n}"} for n in range(2000)),
    )
    assert sum(counts(ruleroute.check(db=db.url)).values()) == 1001
    assert len(db.column("SELECT value FROM ruleroute.finding WHERE rule = 'wide'")[0]) == 120


def test_old_bad_rows_are_found_while_their_constraint_awaits_validation(db, work, wording):
    db.run("CREATE TABLE t (id int, age int, sys_error int); INSERT INTO t VALUES (1, 17)")
    work.rules({"name": "adult", "check": "age >= 18"}, key="id", counters=True)
    ruleroute.compile(out="out")
    db.script("out/constraints.sql")
    (warning,) = ruleroute.check(db=db.url).warnings
    assert db.findings() == {"adult": [1]}
    wording(warning)


def test_a_table_without_rules_is_not_said_to_pass(db, work, wording):
    db.run("CREATE TABLE t (a int); CREATE TABLE bare (a int)")
    work.tables({"t": {"rules": [{"not_null": "a"}]}, "bare": {"rules": []}})
    with wording.raises(ruleroute.InputError):
        ruleroute.check(db=db.url, tables=["bare"])
    wording(ruleroute.check(db=db.url).warnings[0])
