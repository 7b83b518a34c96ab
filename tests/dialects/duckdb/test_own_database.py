"""`check` on the tables of a DuckDB database, and rules in DuckDB's own SQL."""

import pytest

import ruleroute
from behaviour import found_ids
from support import counts


def test_its_own_sql_runs_untouched_and_its_constraints_are_rules(duck, work):
    duck.run("""
        CREATE TABLE t (id int PRIMARY KEY, n utinyint CHECK (n // 2 < 50), tags varchar[], kind ENUM ('a', 'b'));
        INSERT INTO t VALUES (1, 1, [], 'a');
        CREATE TABLE s AS
            FROM (VALUES (1, 2, ['x'], 'a'), (2, 256, ['x'], 'c'), (3, 101, ['x', 'x'], 'b'), (4, 7, [], 'a'))
            AS v (id, n, tags, kind)""")
    rules = [
        {"name": "distinct_tags", "check": "list_unique(tags) = len(tags)"},
        {"name": "half", "fail_when": "n / 2 = 3.5"},
        {"name": "raises", "check": "CAST(tags[1] AS int) > 0", "where": "id = 1"},
        {"name": "rises", "check": "n > lag(n) OVER (ORDER BY id)", "severity": "W"},
        {"name": "listed", "query": "SELECT id FROM {{source}} ANTI JOIN t USING (id) WHERE id > 3", "severity": "I"},
    ]
    work.tables({"t": {"source": "s", "rules": rules}}, dialect="duckdb")
    of_schema = {"t_id_pkey": [1], "n_type": [2], "kind_type": [2], "t_n_check": [3]}
    of_rules = {"distinct_tags": [3], "half": [4], "raises": [1], "rises": [4], "listed": [None]}
    assert found_ids(duck.url, ruleroute.check(db=duck.url)) == of_schema | of_rules
    assert duck.rows("SELECT count(*) FROM ruleroute.finding") == [(9,)]
    assert duck.rows("SELECT id FROM t") == [(1,)]


def test_without_storing_the_file_stays_as_it_is(duck, work):
    duck.run("CREATE TABLE t AS SELECT range AS a FROM range(3); CREATE VIEW v AS FROM t")
    before = duck.path.read_bytes()
    work.tables({name: {"rules": [{"name": "odd", "check": "a / 2 * 2 <> a"}]} for name in "tv"})
    run = ruleroute.check(db=duck.url, store=False)
    assert ([counts(run, 0), counts(run, 1)], duck.path.read_bytes()) == ([{"odd": 2}] * 2, before)


def test_an_option_for_files_is_refused_where_the_run_has_none(duck, work):
    duck.run("CREATE TABLE t (a int)")
    work.rules({"not_null": "a"})
    assert "--encoding" in work.refusal("check", "--db", duck.url, "--encoding=cp1252")


def test_files_take_its_sql_its_ddl_and_its_queries(work):
    work.write("t.csv", "id,p,mail\n1,1,a@b\n2,5,\n300,1,x\n")
    work.write("p.csv", "id\n1\n")
    work.write("s.sql", "CREATE TABLE t (id tinyint, p int, mail text NOT NULL);\nCREATE TABLE p (id int);")
    rules = [
        {"name": "mail", "check": {"duckdb": "mail GLOB '*@*'", "postgres": "mail LIKE '%@%'"}},
        {"name": "known", "query": "FROM {{source}} AS s ANTI JOIN p ON p.id = s.p"},
    ]
    work.tables({"t": {"file": "t.csv", "rules": rules}, "p": {"file": "p.csv"}}, dialect="duckdb", ddl="s.sql")
    run = ruleroute.check()
    (table,) = (at for at, table in enumerate(run.tables) if table.table == "main.t")
    assert counts(run, table) == {"mail": 1, "known": 1, "id_type": 1, "mail_not_null": 1}


@pytest.mark.parametrize("command", ["check", "plan", "compile --out out"])
def test_a_server_refuses_its_sql_by_name(db, work, wording, command):
    db.run("CREATE TABLE t (a int)")
    work.tables({"t": {"rules": [{"check": "a // 2 > 0"}]}}, dialect="duckdb")
    wording(work.refusal(*command.split(), "--db", db.url))


@pytest.mark.parametrize("check", ["a + 1", "nothing(a) > 0", "a > 0; DROP TABLE t", "a >"])
def test_what_duckdb_cannot_run_is_refused_at_its_place(duck, work, wording, check):
    duck.run("CREATE TABLE t AS SELECT 1 AS a")
    work.tables({"t": {"rules": [{"check": check}]}}, dialect="duckdb")
    wording(work.refusal("check", "--db", duck.url))
    assert duck.rows("FROM t") == [(1,)]
