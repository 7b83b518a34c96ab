"""Joins are found in any SQL that a schema holds or is sent, and nothing else is taken for one."""

import random
import time
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import psycopg
import pytest
import yaml

import ruleroute
from engines import batches, sql_server_database
from ruleroute.audits.joins import Join, joins_in
from ruleroute.audits.queries import joins_of
from ruleroute.audits.query_files import MAX_BYTES
from ruleroute.diagnostics import Diagnostics, InputError
from ruleroute.engine import registry
from ruleroute.engine.capabilities import ReadsDdl
from ruleroute.engine.ddl import Ddl
from ruleroute.files import TextFile
from ruleroute.model.queries import Query
from ruleroute.model.schema import Schema
from ruleroute.project import open_project
from ruleroute.rules.file.paths import as_rules
from ruleroute_postgres.server import throwaway_server
from support import FIXTURES, Database

CASES = yaml.safe_load((FIXTURES / "audit/joins.yml").read_text())
DIALECTS = ("postgres", "sqlserver")


@cache
def schema_of(dialect: str, more: str = "") -> Schema:
    engine = registry.named(dialect)
    found = Diagnostics()
    schema = ReadsDdl.of(engine).read_ddl([TextFile("s.sql", CASES["tables"] + more)], engine.default_schema, found)
    found.raise_errors()
    return schema


def said(joins: Iterable[Join]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for join in joins:
        pairs = " & ".join(f"{join.table}.{mine} = {join.other}.{theirs}" for mine, theirs in join.pairs)
        found.setdefault(join.origin, []).append(pairs.replace("public.", "").replace("dbo.", ""))
    return {origin: sorted(pairs) for origin, pairs in found.items()}


def found_in(sql: str, dialect: str) -> list[str]:
    return said(joins_in([Query("q", sql)], schema_of(dialect), registry.named(dialect))).get("q", [])


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_query_gives_its_joins_and_no_others(dialect: str) -> None:
    cases = CASES["queries"] | CASES[dialect]
    found = {name: found_in(sql, dialect) for name, (sql, *_) in cases.items()}
    assert found == {name: joins for name, (_, *joins) in cases.items()}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_ddl_gives_the_joins_of_what_it_leaves_standing(dialect: str) -> None:
    case = CASES["held"][dialect]
    schema = schema_of(dialect, case["ddl"])
    assert said(joins_in(schema.queries, schema, registry.named(dialect))) == case["joins"]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_odd_text_raises_nothing(dialect: str) -> None:
    words = " ".join(sql for sql, *_ in (CASES["queries"] | CASES[dialect]).values()).split()
    words += [*"()[]'\";,=.\ud800", "$$", '""', "[]", "E'", "::"] * 20
    chance = random.Random(0)
    texts = [Query("q", " ".join(chance.choices(words, k=20)), is_routine=True) for _ in range(300)]
    joins_in(texts, schema_of(dialect), registry.named(dialect))


@pytest.mark.parametrize("piece", ["(SELECT 1 FROM orders WHERE x = id AND ", "(", "[", "/*", "$a{}$ ", ", orders"])
def test_long_and_deep_text_takes_little_time(piece: str) -> None:
    text = "SELECT 1 FROM lines " + "".join(piece.format(n) for n in range(1100))
    start = time.process_time()
    assert [found_in(text, dialect) for dialect in DIALECTS] == [[], []]
    assert time.process_time() - start < 2


def gathered(db: str | None = None, *paths: str) -> tuple[dict[str, list[str]], str]:
    """The joins and the warnings."""
    ddl = Ddl()
    if db is None:
        Path("schema.sql").write_text(CASES["tables"])
        ddl = Ddl([Path("schema.sql")])
    with open_project(as_rules(None), db, ddl, purpose="audit") as project:
        joins = joins_of(project, [Path(path) for path in paths])
        return said(joins), "\n".join(project.warnings)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16-le"])
def test_files_give_their_joins_by_line(work, encoding: str) -> None:
    for name, case in CASES["files"].items():
        Path(name).write_text(case["text"], encoding=encoding, newline="\n" if encoding == "utf-8" else "\r\n")
    joins = {f"{name}:{line}": [join] for name, case in CASES["files"].items() for line, join in case["joins"].items()}
    assert gathered(None, *CASES["files"]) == (joins, "")


def test_a_folder_is_read_at_any_depth_and_one_without_joins_is_warned_of(work) -> None:
    work.write("app/deep/a.SQL", "SELECT 1 FROM lines JOIN items USING (item)")
    work.write("other/a.sql", "SELECT 'secret' FROM a JOIN b USING (item)")
    joins, warnings = gathered(None, "app", "other")
    assert joins == {"app/deep/a.SQL:1": ["items.item = lines.item"]}
    assert warnings.count("no join") == 1
    assert "other" in warnings
    assert "secret" not in warnings


@pytest.mark.parametrize(
    ("path", "words"),
    [("absent", "no such file.*Give"), ("empty", "no .sql file.*Give"), ("log.gz", "Save"), ("big", "32 MB.*Split")],
)
def test_a_path_that_cannot_be_read_is_refused(work, path: str, words: str) -> None:
    Path("empty").mkdir()
    Path("log.gz").write_bytes(bytes.fromhex("1f8b08000000000000034bcbcf0700"))
    with Path("big").open("wb") as stream:
        stream.truncate(MAX_BYTES + 1)
    with pytest.raises(InputError, match=f"(?s){path}.*{words}"):
        gathered(None, path)


def test_a_database_gives_the_joins_of_its_ddl(db) -> None:
    case = CASES["held"]["postgres"]
    db.run(CASES["tables"] + case["ddl"])
    assert gathered(db.url) == (case["joins"], "")


def test_sql_server_gives_the_joins_of_its_ddl() -> None:
    case = CASES["held"]["sqlserver"]
    with sql_server_database() as database:
        # Not every server that the tests run on can alter a view.
        script = case["ddl"].replace("ALTER VIEW v", "DROP VIEW v\nGO\nCREATE VIEW v")
        for batch in batches(CASES["tables"] + script):
            database.connection.execute(batch)
        assert gathered(database.url) == (case["joins"], "")


def install_statistics(db: Database) -> None:
    if not db.rows("SELECT 1 FROM pg_available_extensions WHERE name = 'pg_stat_statements'"):
        pytest.skip("this build of PostgreSQL has no pg_stat_statements")
    db.run('CREATE SCHEMA "St ats"; CREATE EXTENSION pg_stat_statements SCHEMA "St ats"')


def test_statistics_that_are_not_preloaded_are_warned_of(db) -> None:
    install_statistics(db)
    joins, warnings = gathered(db.url)
    assert joins == {}
    assert "shared_preload_libraries" in warnings


def test_pg_stat_statements_gives_the_joins_of_the_application_alone(db, work) -> None:
    install_statistics(db)
    tables = """CREATE TABLE customers (id int PRIMARY KEY); CREATE TABLE orders (buyer int, customer_id int);
        INSERT INTO customers SELECT generate_series(1, 50);
        INSERT INTO orders SELECT n, n FROM generate_series(1, 51) AS n"""
    with (
        throwaway_server("shared_preload_libraries=pg_stat_statements", "pg_stat_statements.track=all") as server,
        psycopg.connect(server.url(), autocommit=True) as connection,
    ):
        own = Database(server, "postgres", connection)
        install_statistics(own)
        own.run(f"{tables}; CREATE ROLE reader LOGIN")
        with psycopg.connect(server.url("template1")) as elsewhere:
            elsewhere.execute(f"{tables}; SELECT FROM orders JOIN customers ON id = customer_id")
        own.run("SELECT 'secret' FROM orders JOIN customers ON id = buyer")

        findings = ruleroute.audit(db=own.url, data=True).findings
        (violations,) = [f.violations_sql for f in findings if "customer_id" in (f.violations_sql or "")]
        own.run(violations)
        work.rules({"foreign_key": "customer_id", "references": "customers"}, table="orders")
        ruleroute.check(db=own.url)
        ruleroute.plan(db=own.url)
        ruleroute.load(db=own.url, file=work.write("orders.csv", "buyer,customer_id\n1,1\n"))
        assert gathered(own.url) == ({"pg_stat_statements": ["customers.id = orders.buyer"]}, "")

        # Nor do they count in an export.
        rows = """SELECT s.* FROM "St ats".pg_stat_statements s JOIN pg_database ON oid = dbid
            WHERE datname = 'postgres'"""
        with connection.cursor().copy(f"COPY ({rows}) TO STDOUT (FORMAT csv, HEADER)") as copy:
            Path("export.csv").write_bytes(b"".join(copy))
        exported = {join for joins in gathered(own.url, "export.csv")[0].values() for join in joins}
        assert exported == {"customers.id = orders.buyer"}

        assert "USAGE on its schema" in gathered(server.url(user="reader"))[1]
        own.run('GRANT USAGE ON SCHEMA "St ats" TO reader')
        joins, warnings = gathered(server.url(user="reader"))
        assert joins == {}
        assert "pg_read_all_stats" in warnings


@pytest.mark.parametrize(
    "text",
    [
        "\\set n 1\n\\timing on\nSELECT * FROM c JOIN p ON p.id = c.a\n\\g\n",
        "\x1b[1m\x1b[34mSELECT * FROM c JOIN p ON p.id = c.a\x1b[0m",
        'query\n"SELECT * FROM c JOIN p ON p.id = c.a"'.replace(" ", "\xa0"),
    ],
    ids=["psql's commands", "colours", "no-break spaces"],
)
def test_what_surrounds_a_query_is_passed_over(work, text):
    ddl = work.write("s.sql", "CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE c (id int PRIMARY KEY, a int);")
    findings = ruleroute.audit(ddl=ddl, queries=work.write("q.sql", text)).findings
    assert [finding.references for finding in findings] == ["public.p"]
