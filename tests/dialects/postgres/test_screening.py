"""The ways that PostgreSQL keeps for large tables, and for many, must find just what the plain way does."""

import threading

import psycopg
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import ruleroute
from pooler import pooler
from quick_ways import WAYS, taken_as
from ruleroute_postgres.checks import evaluation, jobs, searches, sizes
from ruleroute_postgres.checks.patterns import surely_matches
from support import wait_for

VALUES = {
    "n": ["1", "2", "3", "0", "7", "NULL"],
    "code": ["'AB-12'", "'AB-1'", "'ab-12'", "'AB-123'", "'AB-1é'", "'x'", "NULL"],
    "price": ["1.0", "1.00", "2", "NULL"],
    "span": [
        *("'[1,3)'", "'[3,5)'", "'[2,3]'", "'(3,4]'", "'[4,9)'", "'(,1]'", "'(,1)'", "'[9,)'", "'[5,5]'"),
        *("'empty'", "NULL"),
    ],
}
RULES = [
    {"not_null": "n"},
    {"check": "6 / n > 2"},
    {"check": "code ~ '^[A-Z]{2}-\\d{2}$'", "severity": "W"},
    {"check": "code IN ('x', 'AB-12')", "severity": "I"},
    {"check": "code IN ('x', 'AB-12', 'AB-1')", "severity": "W"},
    {"unique": "n"},
    {"unique": ["code", "price"], "nulls": "equal", "severity": "W"},
    {"unique": "code", "keep": "n DESC, id"},
    {"unique": "price", "where": "n > 1", "max_occurrence": 2},
    {"foreign_key": "n", "references": "p (n)"},
    {"foreign_key": ["n", "code"], "references": "p (n, code)", "severity": "W"},
    {"foreign_key": ["code", "price"], "references": "p (code, n)", "severity": "I"},
    {"foreign_key": "n", "references": "p (n)", "where": "id > 1", "severity": "I"},
    {"foreign_key": "code", "references": "p (code)", "where": "id > 2", "severity": "I"},
    {"exclusion": ["span WITH &&"], "severity": "W"},
    {"exclusion": ["span WITH -|-"], "severity": "W"},
    {"check": "n <= (SELECT avg(x.n) FROM t x WHERE x.code = t.code)", "severity": "W"},
    {"check": "n = 0 OR (SELECT count(*) / t.n FROM p WHERE lower(p.code) = lower(t.code)) < 1", "severity": "W"},
    {"check": "n > (SELECT count(*) FROM p WHERE p.n < t.n OR t.code IS NULL)", "severity": "I"},
]
COLUMNS = "id int, n int, code text, price numeric, span numrange"
SETUP = f"""DROP TABLE IF EXISTS p, s, t; CREATE TABLE p AS VALUES (1, 'x'), (2, 'AB-12'), (NULL, 'x');
    ALTER TABLE p RENAME column1 TO n; ALTER TABLE p RENAME column2 TO code;
    CREATE TABLE t ({COLUMNS}, PRIMARY KEY (id));
    CREATE TABLE s ({COLUMNS}, sys_error int DEFAULT 0, sys_warning int DEFAULT 0, sys_info int DEFAULT 1)"""
# As a query rule, it has a finding for each time that the run has read the table.
SCANS = "SELECT FROM generate_series(1, pg_stat_get_xact_numscans('o'::regclass))"
_rows = st.lists(st.tuples(*map(st.sampled_from, VALUES.values())), min_size=4, max_size=9)


def insert(db, table, rows, first=1):
    listed = ", ".join(f"({number}, {', '.join(row)})" for number, row in enumerate(rows, first))
    db.run(f"INSERT INTO {table} (id, n, code, price, span) VALUES {listed}")


def stored(db, run):
    findings = f"SELECT rule, severity, row_key, value, message FROM ruleroute.finding WHERE run_id = {run.run_id}"
    return sorted(map(str, db.rows(findings))), db.rows("TABLE s ORDER BY id"), db.rows("TABLE t ORDER BY id")


def test_every_way_gives_the_same_findings_counters_and_target(db, work):
    seen = set()

    @settings(max_examples=settings().max_examples // 5)
    @given(
        _rows,
        _rows,
        st.sets(st.sampled_from(range(len(RULES))), min_size=9),
        st.sampled_from([None, "insert", "upsert"]),
    )
    def agree(old, new, chosen, loading):
        rules = [{"name": f"r{number}", **RULES[number]} for number in sorted(chosen)]
        work.rules(*rules, **({"source": "s", "load": loading} if loading else {}))
        outcomes = []
        for way in WAYS:
            db.run(SETUP)
            insert(db, "t", old)
            insert(db, "s", [old[-1], *new], len(old))
            with taken_as(way):
                counted = ruleroute.check(db=db.url, store=False)
                run = (ruleroute.load if loading else ruleroute.check)(db=db.url)
            assert [r.findings for r in counted.tables[0].rules] == [r.findings for r in run.tables[0].rules]
            outcomes.append((run.tables[0].rows, run.tables[0].rates, stored(db, run)))
        assert outcomes[1:] == outcomes[:-1]
        seen.update(rule.name for rule in run.tables[0].rules if rule.findings)

    agree()
    assert len(seen) > 12


@pytest.mark.parametrize("way", ["plain", "large"])
@pytest.mark.parametrize(
    "operators", ["span &&", "n =, span &&", "n =, code <>", "code <>, span &&", "code =, span -|-"]
)
def test_an_exclusion_flags_the_rows_that_a_join_of_all_pairs_does(db, work, way, operators):
    parts = [part.split() for part in operators.split(", ")]
    db.run("""CREATE TABLE t AS SELECT row_number() OVER () AS id, g % 97 AS n, (g % 389 / 370)::text AS code,
        CASE WHEN g % 50 = 0 THEN NULL WHEN g = 1 THEN '(,5)' WHEN g = 2 THEN '(,1]' WHEN g = 3 THEN '[2900,)'
        ELSE numrange(g * g % 3001, g * g % 3001 + g % 4, (ARRAY['[)', '[]', '(]', '()'])[1 + g / 4 % 4]) END AS span
        FROM generate_series(1, 900) AS g""")
    work.rules({"name": "r", "exclusion": [f"{name} WITH {sign}" for name, sign in parts]}, key="id")
    pairs = " AND ".join(f"a.{name} {sign} b.{name}" for name, sign in parts)
    expected = db.column(f"SELECT DISTINCT a.id FROM t a JOIN t b ON a.id <> b.id AND {pairs} ORDER BY 1")
    with taken_as(way):
        ruleroute.check(db=db.url)
    assert db.findings() == {"r": expected}
    assert 0 < len(expected) < 880


ATOMS = [
    "a",
    "@",
    "_",
    "%",
    r"\.",
    "[.]",
    "[a-b]",
    r"\d{2}",
    "[a_ -]{2}",
    "b{2}",
    "[a-b]+",
    r"\d+",
    ".+",
    ".",
    "[^@ ]+",
    "[^a]+",
]
ATOMS += ["[^@]", "a+", "[^.]+", "a*", "|"]


@pytest.mark.any_version
def test_a_quick_test_of_a_pattern_passes_only_what_matches(module_db):
    module_db.run("""CREATE TABLE texts AS WITH RECURSIVE texts (v) AS (SELECT '' UNION ALL
        SELECT v || c FROM texts, unnest(ARRAY['a', 'b', '1', '@', '.', '_', ' ', 'é']) AS c WHERE length(v) < 4)
        TABLE texts;
        INSERT INTO texts SELECT a.v || mark || b.v || ending FROM texts a, texts b, unnest('{@,%,1}'::text[]) AS mark,
            unnest(ARRAY['.', '.a', '.a.', E'.a\\n']) AS ending WHERE length(a.v) < 2 AND length(b.v) < 2""")
    passed = []

    @settings(max_examples=settings().max_examples * 6)
    @given(st.lists(st.sampled_from(ATOMS), min_size=1, max_size=5))
    @example(["[^@ ]+", "@", "[^@ ]+", "[.]", "[a-b]+"])
    @example(["[^@ ]+", "%", "[^.]+", r"\.", "[a-b]+"])
    @example(["a", "_", r"\d{2}"])
    def holds(atoms):
        pattern = f"^{''.join(atoms)}$"
        if test := surely_matches("v", pattern):
            ((count, wrong),) = module_db.rows(
                f"SELECT count(*), min(v) FILTER (WHERE v !~ '{pattern}') FROM texts WHERE {test}"
            )
            assert wrong is None
            passed.append(count)

    holds()
    assert sum(map(bool, passed)) > 15


@pytest.mark.parametrize(
    "check",
    [
        "v <= (SELECT sum(x.v) FROM o x WHERE lower(x.code) = lower(t.code))",
        "v <= 2 * (SELECT avg(v) FROM o x WHERE x.kind = t.kind)",
        "v <= 9 * (SELECT v FROM o x WHERE x.id < t.id ORDER BY x.id DESC LIMIT 1)",
    ],
)
@pytest.mark.parametrize("store", [True, False])
def test_a_correlated_subquery_does_not_read_its_table_for_each_row(db, work, check, store):
    db.run("""CREATE TABLE t AS SELECT g AS id, 'K' || g / 4 AS code, nullif(g % 10, 3) AS kind,
        CASE WHEN g % 100 = 0 THEN 1000 ELSE 1 END AS v FROM generate_series(1, 600) AS g;
        CREATE TABLE o AS SELECT id, code, kind, 1 AS v FROM t; ANALYZE""")
    work.rules({"check": check}, {"query": SCANS})
    found, read = (rule.findings for rule in ruleroute.check(db=db.url, store=store).tables[0].rules)
    assert (found, read < 20) == (6, True)


@pytest.mark.parametrize("gone", ["false", "n IN (7, 90)", "n % 2 = 0"])
@pytest.mark.parametrize("odd", ["b", "b\x01"])
def test_a_reference_to_few_keys_or_a_span_of_numbers_flags_the_orphans(db, work, gone, odd):
    db.run(f"""CREATE TABLE p AS SELECT n FROM generate_series(-3, 150) AS n WHERE NOT ({gone});
        INSERT INTO p VALUES (1);
        CREATE TABLE q AS VALUES (1, 'a', 'c'), (2, '{odd}', 'c'), (NULL, 'a', 'c'); ANALYZE p;
        CREATE TABLE t AS SELECT id, nullif(id, 3) AS n, (ARRAY['a', 'b'])[1 + (id > 1)::int] AS one,
            repeat(chr(1), (id > 1)::int) || 'c' AS other FROM generate_series(-5, 153) AS id""")
    parts = {"foreign_key": ["n", "one", "other"], "references": "q (column1, column2, column3)"}
    work.rules({"name": "p", "foreign_key": "n", "references": "p (n)"}, {"name": "q", **parts}, key="id")
    ruleroute.check(db=db.url)
    expected = db.findings()
    with taken_as("large"):
        ruleroute.check(db=db.url)
    assert db.findings() == expected
    assert (expected["p"][:2], expected["p"][-1], 1 in expected["q"], 2 in expected["q"]) == (
        [-5, -4],
        153,
        False,
        True,
    )


def test_an_exclusion_may_compare_what_has_no_order(db, work):
    db.run(
        "CREATE TABLE t AS SELECT g AS id, box '(0,0),(1,1)' AS b, int4range(g, 9) AS r FROM generate_series(1, 2) g"
    )
    rules = [
        {"name": "a", "exclusion": ["b WITH =", "r WITH &&"]},
        {"name": "b", "exclusion": ["b WITH =", "id WITH <>"]},
    ]
    work.rules(*rules, key="id")
    ruleroute.check(db=db.url)
    assert db.findings() == {"a": [1, 2], "b": [1, 2]}


@pytest.mark.parametrize(
    "rule",
    [
        {"check": "(SELECT count(*) FROM o WHERE o.code LIKE '%' || t.code) >= 0", "where": "id < 5"},
        {"check": "id >= 5 OR (SELECT count(*) FROM o WHERE o.code LIKE '%' || t.code) >= 0"},
    ],
)
def test_a_subquery_that_few_rows_need_is_not_answered_for_all(db, work, rule):
    db.run("""CREATE TABLE t AS SELECT g AS id, (g % 700)::text AS code FROM generate_series(1, 7700) AS g;
        CREATE TABLE o AS TABLE t; ANALYZE""")
    work.rules(rule, {"query": SCANS})
    assert ruleroute.check(db=db.url).tables[0].rules[1].findings == 4


def test_a_table_keeps_its_own_index_beside_one_that_needs_a_copy(db, work):
    db.run("""CREATE TABLE t AS SELECT g AS id, 1 AS kind FROM generate_series(1, 600) AS g; CREATE TABLE p AS TABLE t;
        CREATE TABLE o AS SELECT 1 AS kind, int4range(g, g + 1) AS r FROM generate_series(1, 900) AS g;
        CREATE INDEX ON o USING gist (r); ANALYZE""")
    check = "(SELECT count(*) FROM o WHERE o.kind = t.kind AND r @> t.id) = (SELECT count(*) FROM p WHERE p.id = t.id)"
    work.rules({"check": check}, {"query": SCANS.replace("'o'", "'o_r_idx'")}, {"query": SCANS.replace("'o'", "'p'")})
    found, through_index, of_other = (rule.findings for rule in ruleroute.check(db=db.url).tables[0].rules)
    assert (found, through_index >= 600, of_other < 20) == (0, True, True)


def test_a_raising_rule_is_tried_alone_only_near_the_rows_that_raise(db, work):
    db.run(f"""CREATE TABLE t AS SELECT g AS id FROM generate_series(1, 3000) AS g;
        ALTER DATABASE {db.name} SET track_functions = 'pl'""")
    calls = "SELECT FROM pg_stat_xact_user_functions, generate_series(1, calls)"
    work.rules({"name": "r", "check": "1 / (id % 1000) >= 0"}, {"name": "calls", "query": calls}, key="id")
    ruleroute.check(db=db.url)
    found = db.findings()
    assert found["r"] == [1000, 2000, 3000]
    assert 3 < len(found["calls"]) < 150


# Further connections


@pytest.fixture
def arrived():
    """Is set once a further connection is at work. The run's own waits for that, or it would do so few rows alone."""
    return threading.Event()


@pytest.fixture
def keyed(db, work, monkeypatch, arrived):
    """Gives, for each search of the keys, whose connection has tried it."""
    db.run("CREATE TABLE t AS SELECT g AS id, g % 8 AS b FROM generate_series(1, 10) AS g")
    work.rules({"name": "b", "unique": "b"}, {"check": "id > 0"}, key="id")
    searchers = []
    execute = psycopg.Connection.execute

    def watching(connection, query, *args, **options):
        is_own = threading.current_thread() is threading.main_thread()
        if "AS searched" in str(query):
            searchers.append("own" if is_own else "other")
            arrived.set()
        elif is_own and "CREATE TEMPORARY TABLE ruleroute_1_scanned" in str(query):
            arrived.wait(10)
        return execute(connection, query, *args, **options)

    monkeypatch.setattr(psycopg.Connection, "execute", watching)
    with taken_as("large"):
        yield searchers


KEYED = {"b": [1, 2, 9, 10]}


@pytest.mark.parametrize(("most", "searchers"), [(None, ["other"]), (1, [])])
def test_keys_are_searched_side_by_side_on_the_runs_snapshot(db, keyed, monkeypatch, most, searchers):
    screen = evaluation.screen

    def after_a_change(*args):
        db.run("UPDATE t SET b = id")
        return screen(*args)

    monkeypatch.setattr(evaluation, "screen", after_a_change)
    ruleroute.check(db=db.url, jobs=most)
    assert (db.findings(), keyed) == (KEYED, searchers)


def test_with_no_connection_to_be_had_one_does_it_all(db, keyed, arrived):
    arrived.set()
    db.run(f"CREATE ROLE {db.name} LOGIN CONNECTION LIMIT 1; GRANT SELECT ON t TO {db.name}")
    db.run(f"GRANT CREATE ON DATABASE {db.name} TO {db.name}")
    ruleroute.check(db=db.server.url(db.name, db.name))
    assert (db.findings(), keyed) == (KEYED, ["own"])


def test_behind_a_pooler_one_does_it_all(db, keyed):
    with pooler(db) as url:
        ruleroute.check(db=url)
    assert (db.findings(), keyed) == (KEYED, [])


def test_a_change_of_the_table_that_waits_for_the_run_does_not_stall_it(db, second_db, keyed, monkeypatch):
    run = jobs.Jobs.run
    altering = threading.Thread(target=db.psql, args=("-c", "ALTER TABLE t ADD c int"))

    def with_one_waiting(*args):
        altering.start()
        wait_for(second_db, "SELECT FROM pg_locks WHERE NOT granted")
        return run(*args)

    monkeypatch.setattr(jobs.Jobs, "run", with_one_waiting)
    ruleroute.check(db=db.url)
    altering.join()
    assert (db.findings(), keyed) == (KEYED, ["other", "own"])


@pytest.mark.parametrize("limit", ["MOST_FOUND", "MOST_IN_ARRAYS"])
def test_keys_with_too_many_duplicates_to_list_or_rows_to_keep_are_checked_otherwise(db, keyed, monkeypatch, limit):
    monkeypatch.setattr(searches, limit, 1)
    ruleroute.check(db=db.url)
    assert db.findings() == KEYED


def test_jobs_are_one_or_more(db, work):
    assert "--jobs cannot be 0" in work.refusal("check", "--db", db.url, "--jobs", 0)


# Work tables

GUARD = "CREATE FUNCTION guard() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN END';"


@pytest.mark.parametrize(
    ("setup", "unlogged"),
    [
        ("SELECT", 1),
        (f"{GUARD} CREATE EVENT TRIGGER guard ON sql_drop EXECUTE FUNCTION guard()", 0),
        ("CREATE PUBLICATION everything FOR ALL TABLES", 0),
        ("CREATE SCHEMA ruleroute; CREATE PUBLICATION runs FOR TABLES IN SCHEMA ruleroute", 0),
    ],
)
def test_large_work_tables_are_unlogged_where_nothing_sees_them_and_none_is_left(db, work, setup, unlogged):
    db.run(f"CREATE TABLE t (id int); CREATE TABLE s AS SELECT '1' AS id; {setup}")
    listed = "SELECT FROM unlogged_tables()"
    db.run("""CREATE FUNCTION unlogged_tables() RETURNS SETOF oid LANGUAGE sql
        AS $$SELECT oid FROM pg_class WHERE relpersistence = 'u' AND relkind = 'r'$$""")
    work.rules({"check": f"id > (SELECT count(*) FROM ({listed}) AS listed)"}, source="s")
    with taken_as("large"):
        run = ruleroute.check(db=db.url)
    assert (run.tables[0].rules[0].findings, db.rows(listed)) == (unlogged, [])


@pytest.mark.parametrize("source", [None, "s"])
def test_in_a_run_of_many_tables_each_further_one_takes_only_its_own_locks(db, work, monkeypatch, source):
    monkeypatch.setattr(sizes, "MOST_WITH_OWN", 2)
    db.run("".join(f"CREATE TABLE t{n} AS SELECT {n % 2} AS v;" for n in range(12)) + "CREATE TABLE s AS TABLE t0")
    locks = {"query": "SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'relation'"}

    def held(count):
        own = {"rules": [{"check": "v > 0"}], **({"source": source} if source else {})}
        work.tables({**{f"t{n}": own for n in range(1, count)}, "t0": {"rules": [locks]}})
        tables = {table.table: table for table in ruleroute.check(db=db.url).tables}
        assert [tables[f"public.t{n}"].rows.rejected for n in (1, 2, 3)] == ([1, 1, 1] if source else [0, 1, 0])
        return tables["public.t0"].rules[0].findings

    held(4)  # creates the store
    assert held(12) - held(6) == 6


def test_only_the_tables_that_bear_on_a_named_one_are_read(db, work):
    db.run("CREATE TABLE p (id int); CREATE TABLE t AS SELECT 1 AS id, 2 AS boss")
    reference = {"foreign_key": "boss", "references": "p"}
    work.tables({"t": {"rules": [reference]}, "p": {"rules": [{"primary_key": "id"}]}, "gone": {"rules": [reference]}})
    run = ruleroute.check(db=db.url, tables="t")
    assert (run.tables[0].rows.rejected, run.warnings) == (1, ())
