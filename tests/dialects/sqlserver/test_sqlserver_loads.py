"""What a load does in its own way on SQL Server. The cases that take `sql_server` are run on one."""

import json
from contextlib import nullcontext

import pytest

import ruleroute
from ruleroute_sqlserver.checks.batch import SqlServerBatch
from ruleroute_sqlserver.schema.plain_views import PlainView, read_plain_view
from ruleroute_sqlserver.store.store import SqlServerStore


def load(server, work, text, name="t.csv", **options):
    return ruleroute.load(db=server.url, file=work.write(name, text), **options).tables[0].rows


def test_matching_follows_a_filtered_key(sql_server, work):
    sql_server.run(
        "CREATE TABLE t (nick varchar(9), n int, gone int);\nINSERT INTO t VALUES ('kit', 1, 1), ('lou', 2, 0)"
    )
    work.rules({"unique": "nick", "where": "gone = 0"}, load="upsert", match="nick")
    assert [load(sql_server, work, "nick,n,gone\nkit,5,0\nlou,6,0\nmo,7,1\n").inserted for _ in range(2)] == [2, 0]
    assert sql_server.rows("SELECT nick, n FROM t ORDER BY n") == [("kit", 1), ("kit", 5), ("lou", 6), ("mo", 7)]


def test_a_null_finds_its_row_where_the_key_takes_nulls_for_equal(sql_server, work):
    sql_server.run("CREATE TABLE t (a int, b int, n int, UNIQUE (a, b));\nINSERT INTO t VALUES (1, NULL, 0)")
    work.tables({"t": {"load": "upsert", "match": ["a", "b"]}})
    load(sql_server, work, "a,b,n\n1,,5\n2,,6\n")
    assert sql_server.rows("SELECT a, n FROM t ORDER BY a") == [(1, 5), (2, 6)]


def test_the_target_numbers_only_the_rows_that_bring_no_number(sql_server, work):
    sql_server.run("CREATE TABLE t (id int IDENTITY PRIMARY KEY, n int)")
    rows = load(sql_server, work, '{"n": 1}\n{"id": 1, "n": 2}\n{"id": null, "n": 3}\n', "t.jsonl", tables="t")
    assert (rows.rejected, sql_server.rows("SELECT id, n FROM t ORDER BY n")) == (1, [(2, 1), (1, 2)])


@pytest.fixture
def meanwhile(sql_server, monkeypatch):
    """Has another session commit a statement between a load's first verdict and its writes."""
    statements = []
    write = SqlServerBatch.write_passing

    def interrupted(batch):
        while statements:
            sql_server.run(statements.pop())
        return write(batch)

    monkeypatch.setattr(SqlServerBatch, "write_passing", interrupted)
    return statements.append


def test_a_key_that_only_a_rule_holds_is_not_doubled_by_another_writer(sql_server, work, meanwhile):
    sql_server.run("CREATE TABLE t (id int, n int)")
    work.rules({"name": "once", "unique": "id"})
    meanwhile("INSERT INTO t VALUES (1, 9)")
    assert load(sql_server, work, "id,n\n1,1\n2,2\n").rejected == 1
    assert sql_server.rows("SELECT id, n FROM t ORDER BY id") == [(1, 9), (2, 2)]


def test_after_a_conflict_the_rows_are_judged_again_and_one_that_raised_stays_a_finding(sql_server, work, meanwhile):
    sql_server.run("CREATE TABLE t (id int PRIMARY KEY, n int);\nINSERT INTO t VALUES (1, 1)")
    work.rules({"check": "10 / n > 0"}, load="upsert")
    meanwhile("UPDATE t SET n = 5")
    rows = load(sql_server, work, "id,n\n1,2\n2,0\n3,3\n")
    assert (rows.updated, rows.rejected, sql_server.rows("SELECT * FROM t ORDER BY id")) == (1, 1, [(1, 2), (3, 3)])


def test_a_finding_names_its_file(sql_server, work):
    sql_server.run("CREATE TABLE t (id int PRIMARY KEY)")
    files = [work.write("a.csv", "id\n1\nx\n"), work.write("b.csv", "id\ny\n")]
    for options in ({"tables": "t", "file": files}, {"replay": 1}):
        ruleroute.load(db=sql_server.url, **options)
        findings = ruleroute.findings(db=sql_server.url).findings
        assert [(finding.file[-5:], finding.line) for finding in findings] == [("a.csv", 3), ("b.csv", 2)]


def test_a_store_of_format_1_is_read_as_it_is_and_extended_by_a_load(sql_server, work, monkeypatch):
    sql_server.run("CREATE TABLE t (id int PRIMARY KEY, n int);\nINSERT INTO t VALUES (1, -1)")
    work.rules({"check": "n > 0"}, load="upsert")
    with monkeypatch.context() as patch:
        patch.setattr(SqlServerStore, "_extend", lambda store, is_needed: None)
        ruleroute.check(db=sql_server.url)
    assert len(ruleroute.findings(db=sql_server.url).findings) == len(ruleroute.history(db=sql_server.url).tables) == 1
    sql_server.run(
        "INSERT INTO ruleroute.quarantine (run_id, table_name, row_id, rules, data, masked) "
        """VALUES (1, 'dbo.t', 1, '[]', '{"id": "01", "n": "-2"}', '[]'), (1, 'dbo.t', 2, '[]', '{"id": "x"}', '[]')"""
    )
    load(sql_server, work, "id,n\n1,3\n")
    assert sql_server.rows("SELECT * FROM ruleroute.digest") == []
    assert sql_server.rows("SELECT closed_as FROM ruleroute.quarantine ORDER BY row_id") == [("superseded",), (None,)]
    assert sql_server.rows("SELECT * FROM ruleroute.format") == [(1, 2)]
    # As format 1 writes a finding.
    sql_server.run("INSERT INTO ruleroute.finding VALUES (1, 'dbo.t', 'r', 'f', 'E', 1, '{}', '{}', 'm', NULL)")


def test_a_plain_view_implies_its_table_and_a_row_that_it_hides_is_loaded_once(sql_server, work):
    sql_server.run(
        "CREATE TABLE b (k int PRIMARY KEY, v varchar(3) NOT NULL);\n"
        "CREATE VIEW t AS SELECT k AS id, x.v FROM b AS x WHERE v <> 'b'"
    )
    first, second = (load(sql_server, work, "id,v\n1,a\n2,b\n3,\n", tables="t") for _ in range(2))
    assert (first.inserted, first.rejected, second.unchanged) == (2, 1, 2)
    assert sql_server.rows("SELECT k FROM b ORDER BY k") == [(1,), (2,)]


def test_any_other_view_is_refused_where_rows_are_matched(sql_server, work):
    sql_server.run("CREATE TABLE b (id int);\nCREATE VIEW t AS SELECT b.id FROM b JOIN b AS c ON c.id = b.id + 1")
    work.rules({"unique": "id"})
    with pytest.raises(ruleroute.InputError, match=r"dbo\.t may not show every row"):
        load(sql_server, work, "id\n1\n")


@pytest.mark.parametrize(
    ("query", "read"),
    [
        ("SELECT * FROM b;", PlainView(["b"], None, None, False)),
        (
            "SELECT x.a, c = [d e], f + 1 AS g, h i FROM s.b x",
            PlainView(["s", "b"], ["a", "d e", None, "h"], None, False),
        ),
        ("SELECT a FROM b WHERE a > 0 WITH CHECK OPTION", PlainView(["b"], ["a"], "a > 0", True)),
        ("SELECT TOP (5) a FROM b", None),
        ("SELECT a FROM b JOIN c ON 1 = 1", None),
        ("SELECT a FROM b, c", None),
        ("SELECT a FROM b WHERE a > 0 GROUP BY a", None),
        ("SELECT a FROM b WHERE a > 0 UNION ALL SELECT a FROM c", None),
        ("SELECT a FROM elsewhere.s.b", None),
    ],
)
def test_which_views_are_plain(query, read):
    assert read_plain_view(f"CREATE VIEW [as] WITH SCHEMABINDING AS {query}") == read


def columns(count, kind):
    return ", ".join(f"c{number} {kind}" for number in range(count))


def test_a_wide_file_is_loaded_and_replayed(sql_server, work, monkeypatch):
    monkeypatch.setattr("ruleroute_sqlserver.checks.table._WIDE", 2)
    sql_server.run(f"CREATE TABLE t ({columns(4, 'smallint')})")
    assert load(sql_server, work, "c0,c1,c2,c3\n1,2.0,,4\n5,6,70000,8\n", tables="t").rejected == 1
    (finding,) = ruleroute.findings(db=sql_server.url).findings
    assert (finding.rule, json.dumps(finding.value)) == ("c2_type", '{"c2": "70000"}')
    sql_server.run("ALTER TABLE t ALTER COLUMN c2 int")
    ruleroute.load(db=sql_server.url, replay=1)
    assert sql_server.rows("SELECT * FROM t ORDER BY c0") == [(1, 2, None, 4), (5, 6, 70000, 8)]


def test_a_table_is_as_wide_as_a_temporary_one_allows(work, wording):
    def script(count):
        ddl = work.write(
            "t.sql", f"CREATE TABLE t ({columns(count, 'int')}) CREATE TABLE s ({columns(count, 'char(4)')})"
        )
        return ruleroute.compile(dialect="sqlserver", ddl=ddl).files["checks.sql"]

    work.rules({"not_null": "c0"}, source="s")
    tables = (batch for batch in script(1019).split("\nGO\n") if "CREATE TABLE" in batch)
    assert max(batch.count(" NULL") for batch in tables) == 1024
    with wording.raises(ruleroute.InputError):
        script(1020)


@pytest.mark.parametrize(
    ("order", "texts", "refused"),
    [
        ("at", ("2024-01-02T09:00:00+01:00", "2024-01-02T10:00:00+01:00"), False),
        ("at", ("2024-01-02T09:00:00+01:00", "2024-01-02T10:00:00+05:00"), True),
        ("at", ("2024-01-02 9:00", "2024-01-02 10:00"), True),
        ("at", ("11:00 AM", "01:00 PM"), True),
        ("CAST(at AS date)", ("01/02/2024", "02/01/2024"), True),
    ],
)
def test_keep_refuses_text_that_sorts_otherwise_than_its_times(sql_server, work, order, texts, refused):
    sql_server.run("CREATE TABLE t (id int PRIMARY KEY, n int)")
    work.tables({"t": {"rules": [{"primary_key": "id", "keep": f"{order} DESC"}]}}, dialect="sqlserver")
    with pytest.raises(ruleroute.InputError, match="does not sort") if refused else nullcontext():
        load(sql_server, work, "id,n,at\n1,1,{}\n1,2,{}\n".format(*texts))
    assert sql_server.rows("SELECT n FROM t") == ([] if refused else [(2,)])
