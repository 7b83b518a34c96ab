"""All the T-SQL that ruleroute writes goes through Microsoft's parser and binder. None of it is executed here."""

import ast
import json
import re
import runpy
from contextlib import nullcontext, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from test_sqlserver_session import column

import behaviour
import migrations
import ruleroute
import ruleroute_sqlserver
import shop
import strategies
from audited import audited_ddl
from corpus import SQLSERVER
from engines import as_t_sql
from ruleroute.audits.key_types import conversion
from ruleroute.audits.weaknesses import weaknesses
from ruleroute.checks.waivers import acceptance
from ruleroute.diagnostics import Diagnostics
from ruleroute.engine.ddl import Ddl, read_schema
from ruleroute.model.alerts import Told
from ruleroute.model.conditions import ForeignKey, NotNull, Predicate
from ruleroute.model.finding_results import Finding
from ruleroute.model.history import Digest, Span, Streak
from ruleroute.model.names import TableName
from ruleroute.model.results import Break
from ruleroute.model.trials import RowTest
from ruleroute.store.alerts import replace_told
from ruleroute.store.breaks import write_breaks
from ruleroute.store.ddl import create_tables, extend_tables
from ruleroute.store.digests import write_digest
from ruleroute.store.erasing import erase_values
from ruleroute.store.streaks import Stretch
from ruleroute_sqlserver.dialect import SqlServer
from ruleroute_sqlserver.store.syntax import SqlServerStoreSyntax
from support import FIXTURES, ROOT
from tsql.checker import complaints, require_parser
from tsql.recorder import Recorder


def store_tables():
    """In format 2. The binder does not follow ALTER TABLE."""
    syntax = SqlServerStoreSyntax()
    statements = *create_tables(syntax, "ruleroute"), *extend_tables(syntax, "ruleroute")
    tables = ";\n".join(sql for sql in statements if sql.startswith("CREATE TABLE"))
    for table, columns in syntax.added_columns.items():
        added = "".join(f"[{name}] {syntax.type_name(kind)}, " for name, kind in columns.items())
        tables = tables.replace(f"ruleroute.{table} (", f"ruleroute.{table} ({added}", 1)
    run = "run_id bigint, status varchar(20), started_at datetimeoffset, as_of datetimeoffset"
    return f"{tables}\nCREATE TABLE ruleroute.run ({run})"


STORE = store_tables()
SENDING = ("execute", "scalar", "write", "stream", "optional", "describe")


def with_tables(ddl, script):
    tables = re.sub("CREATE SCHEMA .*", "", ddl)  # which would need a batch of its own
    return f"{tables}\n{STORE}\nGO\n{script}"


def test_the_checker_finds_wrong_syntax_and_wrong_names(tmp_path):
    scripts = [
        "SELECT 1 FROM t WHERE a",
        "CREATE TABLE #t (a int)\nGO\nSELECT b FROM #t",
        "SELECT length('a')",
        "SELECT 1",
    ]
    assert [line for _, line in complaints(tmp_path, scripts)] == [scripts[0], "SELECT b FROM #t", scripts[2]]


def sending_lines():
    """For each call in the dialect or the store that sends SQL: its file, and the lines that it spans."""
    dialect = Path(ruleroute_sqlserver.__file__).parent
    store = Path(ruleroute.__file__).parent / "store"
    for path in (*dialect.rglob("*.py"), *store.glob("*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Call) and getattr(node.func, "attr", getattr(node.func, "id", "")) in SENDING:
                yield str(path), range(node.lineno, node.end_lineno + 1)


def reading_views_and_a_rule_table(recorder):
    names = "check_type schema_name table_name id1_column check_column where_clause severity message".split()
    recorder.describe(ddl := f"CREATE TABLE rules ({', '.join(f'{name} nvarchar(99)' for name in names)})")
    recorder.schema = replace(recorder.schema, names={*recorder.schema.names, TableName("dbo", "v")})
    recorder.answers = {
        "sys.views": [("dbo", "v", "CREATE VIEW v AS SELECT message FROM rules")],
        r"FROM \[dbo\].\[rules\]": [("constraint", "dbo", "s", "id", "a", "a < 0", "E", "negative")],
    }
    Path("ruleroute.yml").unlink(missing_ok=True)
    (traced,) = ruleroute.pii_propagate(db=recorder.url).columns
    assert traced.propagated_from == ("dbo.rules.message",)
    assert ruleroute.import_rules(rule_table="rules", db=recorder.url).rules == 1
    recorder.answers["sys.sql_modules"] = [("TR", "dbo", "g", "dbo", "rules", "CREATE TRIGGER g")]
    with SqlServer().connect(recorder.url) as session:
        assert [query.origin for query in session.held_queries()] == ["the trigger g on dbo.rules"]
    return with_tables(ddl, recorder.sent())


def seldom_sent(recorder, work):
    """For a vector, a sequence, a view, an empty target, an unowned schema, an old database, and a late mark."""
    recorder.answers = {
        "FROM sys.objects WHERE type": [(1, "dbo", "t", "U ", False), (2, "dbo", "v", "V ", False)],
        "FROM sys.views WHERE": [(2, "CREATE VIEW v AS SELECT s FROM t")],
        "^\nSELECT type, object_id": [("V ", 2, "dbo", "v")],
        "referenced_entities": [(7, "master", "dbo", "t")],
        "FROM sys.columns AS c": [column(1, "s", "varchar"), column(2, "v", type="vector")],
        "compatibility_level": [(150,)],
    }
    recorder.answers |= {"FROM sys.sequences": [(1, 1, 99, 1)], r"^SELECT TOP \(1\) 1 FROM \[dbo": []}
    recorder.failures = {"CREATE SCHEMA": [2760], "LTRIM": [174]}
    columns = {"n": {"from": {"sqlserver": "YEAR(CAST(n AS date))"}}}
    work.tables({"t": {"columns": columns, "rules": [{"check": "ltrim(s) <> ''"}]}, "v": {}})
    with pytest.raises(ruleroute.InputError, match="COMPATIBILITY_LEVEL"):
        ruleroute.check(db=recorder.url)
    recorder.answers["FROM sys.columns AS c"][1] = column(2, "n", default_id=9, default="(NEXT VALUE FOR [dbo].[q])")
    ruleroute.load(db=recorder.url, tables="t", date_order="dmy", file=work.write("t.csv", "s,n\na,1\n"))
    work.tables({"t": {"columns": {"s": {"pii": True}}}})
    recorder.answers[r"^SELECT table_name, \[rule\]"] = [("dbo.t", "adult", "E", 1, None, '{"n": "x"}', "{}", "", None)]
    recorder.answers |= {"^SELECT row_id FROM": [(1,)], r"^SELECT TOP \(1\) row_key": [('{"n": "x"}',)]}
    assert ruleroute.findings(db=recorder.url).findings[0].row_key == {"n": "***"}
    return with_tables("CREATE TABLE t (s varchar(4), n int)", recorder.sent())


def monitoring(recorder):
    """What only long histories, alerts and breaks send."""
    recorder.has_store = recorder.is_extended = True
    now = datetime(2030, 1, 1, tzinfo=UTC)
    span = Span(until=now, up_to_run=9)
    streaks = [Streak(kind, "dbo.t", "loads", "E", "f", "it's") for kind in ("rule", "held", "clean")]
    with SqlServer().connect(recorder.url) as session:
        with session.stored("ruleroute") as archive:
            recorder.answers = {r"^SELECT (number|MAX\(t.run_id\), t)": [], "^SELECT run_id FROM": [(1,)]}
            archive.bounds(span, dict.fromkeys(streaks, Stretch(now, now)))
            archive.last_verdicts(span, {"dbo.t": ["it's"]})
            archive.open_totals(span)
            archive.told()
            archive.still_logged([1])
            archive.latest_run("dbo.t")
            archive.rejected_keys(1, "dbo.t", "it's", ["1"])
        with session.changing("ruleroute", "test") as store:
            replace_told(store, ["dbo.t"], [Told("dbo.t", "rule", "it's", "E", None, now, now)])
            write_digest(store, "dbo.t", Digest((), (), {streaks[0]: now}))
            write_breaks(store, 1, [Break(table="dbo.t", owner=None, error="it's gone")])
            store.record_accepted(1, "dbo.t", [acceptance("level", "volume", "it's final")])
    return with_tables("", recorder.sent())


def a_nightly_load(recorder, work):
    """Snapshots that delete and mark, a dry run, and what becomes of the open rows."""
    recorder.describe(ddl := as_t_sql(shop.SCHEMA))
    recorder.has_store = recorder.is_extended = True
    entry = ("dbo.customers", 1, 1, 1, 1, "twin", '{"id": "1"}', '["has_at"]', "1")
    row = (
        "dbo.customers",
        1,
        '["has_at"]',
        '{"id": "1"}',
        "[]",
        None,
        "c.csv",
        2,
        "1",
        None,
        None,
        None,
        "",
        "E",
        "{}",
    )
    recorder.answers = {
        r"^SELECT \(SELECT COUNT_BIG\(\*\) FROM #ruleroute_\d_missing": [(1, 99, 0)],
        r"_missing WHERE ruleroute_rule IS NOT NULL GROUP": [],
        r"^UPDATE #ruleroute_\d_missing|^SELECT COUNT_BIG.*is_spared": [(0,)],
        r"^SELECT table_name, run_id, row_id": [entry],
        r"^SELECT table_name, run_id, listed": [("dbo.customers", 1, '["has_at"]', 1, 1)],
        r"^SELECT q.table_name": [row],
        r"^SELECT DISTINCT table_name": [("dbo.customers",)],
        r"^SELECT run_id, table_name, is_open": [(1, "dbo.customers", 1, 1)],
        r"UNION SELECT run_id": [(1,)],
    }
    snapshot = {"load": "snapshot", "match": "id"}
    marking = {**shop.TABLES["customers"], "missing": {"set": {"zip": "gone", "run": "{{run}}"}}, "columns": {}}
    lines = {**shop.TABLES["lines"], "load": "snapshot"}
    work.tables({"customers": marking, "orders": shop.TABLES["orders"] | snapshot, "lines": lines})
    shop.deliver(work, "in", customers="", orders="", lines="")
    for dry_run in (True, False):
        recorder.upserts = False
        ruleroute.load(db=recorder.url, folder="in", dry_run=dry_run)
    ruleroute.findings(db=recorder.url, open=True)
    ruleroute.findings(db=recorder.url, open=True, rows=True, out="rejects.xlsx")
    shop.edit("rejects.xlsx", {("customers", "1"): {"id": "2"}})
    ruleroute.load(db=recorder.url, fixes="rejects.xlsx")
    ruleroute.dismiss(db=recorder.url, run=1, reason="it's a test")
    assert ruleroute.forget(db=recorder.url, where="id=1").rows
    assert not ruleroute.forget(db=recorder.url, where="zip=7").rows
    recorder.answers["^SELECT DISTINCT .* AND row_id IS NULL$"] = [('{"id": "1"}',)]
    about = {"run_id": 1, "table": "dbo.customers", "rule": "has_at", "severity": "E", "message": ""}
    found = [Finding(row_id=row, line=None, row_key={}, value={"id": "1"}, **about) for row in (1, None)]
    with SqlServer().connect(recorder.url) as session, session.changing("ruleroute", "erase") as store:
        erase_values(store, found)
    scripts = re.split(r"(?=DROP TABLE IF EXISTS #ruleroute_1_origin)", recorder.sent())
    return [with_tables(ddl, script) for script in scripts]


def trying_rules(recorder, work):
    recorder.describe(ddl := "CREATE TABLE t (a int, s nvarchar(9), d date)\nCREATE TABLE p (id int PRIMARY KEY)")
    recorder.failures = {"^DELETE FROM #ruleroute_trial": [8134] * 999}
    work.write("old.yml", "tables: {t: {rules: []}}")
    keys = [{"unique": "s", "where": "a > 0"}, {"foreign_key": "a", "references": "p"}]
    work.rules({"check": "a > 0 OR s = 'x'", "where": "d > '2020-01-01'"}, {"not_null": "a"}, *keys)
    assert ruleroute.diff(from_rules="old.yml", db=recorder.url).tables[0].rows_newly_rejected == 1
    with SqlServer().connect(recorder.url) as session:
        table = recorder.schema.tables[TableName("dbo", "t")]
        for condition in (NotNull("a"), Predicate(SqlServer().language.parse("a > 0"), fails_on=False)):
            session.try_constraint(table, RowTest(condition, None), [{"a": "1", "s": "it's", "d": None}])
    # Each statement is bound against the last definition of a temporary table, so each gets a script of its own.
    return [with_tables(ddl, script) for script in re.split("(?=CREATE TABLE #ruleroute_trial)", recorder.sent())]


def test_every_statement_of_every_command(work, monkeypatch):
    scripts, callers = [], set()
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    for case in behaviour.CASES.values():
        recorder, ddl = Recorder(monkeypatch, callers), as_t_sql(case["schema"])
        recorder.describe(ddl)
        recorder.answers = {"^\nSELECT type, object_id": [("V ", 1, "dbo", "a_view"), ("SN", 2, "dbo", "a_synonym")]}
        Path("ruleroute.yml").unlink(missing_ok=True)
        for step in case["steps"]:
            recorder.upserts = False
            # A value that raises, a lock that is held, and a conflict with another writer.
            recorder.failures = {
                "AS ruleroute_test ": [8134] * 2,
                "AS value FROM": [8134] * 2,
                "WITH NOCHECK": [1222],
                r"^INSERT INTO \[dbo": [2627],
            }
            if "error" in step or step["run"] == "accept":  # it only writes the files that later steps read
                step = {**step, "run": "derive", "options": {}}
            behaviour.carry_out(step, recorder, work)
            scripts += (
                with_tables(ddl, script)
                for script in re.split(r"(?=DROP TABLE IF EXISTS #ruleroute_1_origin)", recorder.sent())
            )
    scripts.append(reading_views_and_a_rule_table(Recorder(monkeypatch, callers)))
    scripts.append(seldom_sent(Recorder(monkeypatch, callers), work))
    scripts.append(monitoring(Recorder(monkeypatch, callers)))
    scripts += a_nightly_load(Recorder(monkeypatch, callers), work)
    scripts += trying_rules(Recorder(monkeypatch, callers), work)
    assert complaints(work.path, scripts) == []
    unsent = [(path, lines[0]) for path, lines in sending_lines() if not any((path, line) in callers for line in lines)]
    assert unsent == []


def test_an_audits_samples_and_fixes(work, monkeypatch):
    ddl = """CREATE TABLE p (id int PRIMARY KEY, n ntext)
        CREATE TABLE t (id int, p_id int, a int CONSTRAINT fk REFERENCES p (id),
            b int, c int NOT NULL, CONSTRAINT uq UNIQUE (b, c),
            s char(1) CONSTRAINT ck CHECK (s IN (NULL, 'a')), state text, price money, d1 date, d2 date)
        ALTER TABLE t NOCHECK CONSTRAINT fk
        ALTER INDEX uq ON t DISABLE"""
    recorder = Recorder(monkeypatch, set())
    recorder.describe(ddl)
    recorder.answers = {"sys.partitions": [("dbo", "t", 10**9)]}
    fixes = [finding.fix.sql for finding in ruleroute.audit(db=recorder.url, data=True).findings if finding.fix.sql]
    sent = recorder.sent()
    assert [
        part for part in ("TABLESAMPLE", "ROW_NUMBER", "LEFT JOIN", "CROSS APPLY", "TOP (5)") if part not in sent
    ] == []
    assert len(fixes) > 8
    scripts = [with_tables(ddl, script) for script in (sent, *fixes)]
    assert complaints(work.path, scripts + conversions_and_tenant_keys()) == []


def conversions_and_tenant_keys():
    ddl = """CREATE TABLE p (id bigint PRIMARY KEY, tenant_id int NOT NULL)
        CREATE TABLE t (id int PRIMARY KEY, tenant_id int NOT NULL, n int, s varchar(20),
            a bigint CONSTRAINT fk_a REFERENCES p (id),
            b bigint CONSTRAINT fk_b REFERENCES p (id) ON DELETE SET NULL)"""
    audited = audited_ddl(ddl, "sqlserver")
    table = audited.schema.tables[TableName("dbo", "t")]
    fixes = [conversion(audited, table, ForeignKey((name,), TableName("dbo", "p"), ("id",)))[0] for name in "ns"]
    fixes += (seen.statements for seen in weaknesses(audited))
    assert [*map(len, fixes)] == [3, 4, 3, 3]
    return [with_tables(ddl, ";\n".join(fix)) for fix in fixes]


def compiled(**options):
    return list(ruleroute.compile(dialect="sqlserver", **options).files.values())


def test_every_kind_of_change_with_types_and_without(work):
    ddl = "CREATE TABLE p (id int, code varchar(9)); CREATE TABLE t (id int, a int, b int, s nvarchar(12), p_id int)"
    schema, scripts = work.write("schema.sql", ddl), []
    for case in migrations.CASES.values():
        if "partition" not in case["schema"].lower() and "exclusion" not in json.dumps(case):
            for before, after in ((case["before"], case["after"]), (case["after"], case["before"])):
                migrations.write_rules(work, after)
                older = migrations.write_rules(work, before, "older.yml")
                scripts += compiled(from_rules=older) + compiled(from_rules=older, ddl=schema, online=True)
    older = migrations.write_rules(work, {"t": [{"not_null": "a"}, {"unique": ["a", "b"]}]}, "older.yml")
    work.rules({"unique": ["a", "b"]})
    scripts += compiled(from_rules=older, ddl=schema)
    assert len(scripts) > 100
    assert complaints(work.path, scripts, schema) == []


def test_scripts_that_keep_errors_back(work):
    schema = work.write(
        "schema.sql", "CREATE TABLE t (id int, mail char(9)); CREATE TABLE s (id char(9), mail char(9))"
    )
    rules = [{"primary_key": "id"}, {"unique": "mail"}, {"name": "it's 100%", "check": "id > 0"}]
    work.rules(*rules, source="s", columns={"mail": {"pii": True}})
    scripts = compiled(ddl=schema)
    assert ["may quote PII" in script for script in scripts] == [True, True, False, True]
    assert complaints(work.path, scripts, schema) == []


def test_revisions(work, monkeypatch):
    pytest.importorskip("sqlalchemy.dialects.mssql.mssqlpython", reason="the extra `sqlserver` brings SQLAlchemy 2.1")
    Recorder(monkeypatch, set()).describe(ddl := "CREATE TABLE t (id int, a int, s varchar(9))")
    project = migrations.AlembicProject(Recorder)
    work.rules({"primary_key": "id"}, {"unique": "a"}, {"check": "s <> E'a:b\\n\\t%'"})
    assert len(ruleroute.revision(message="rules", db=Recorder.url).revisions) == 2
    scripts = [project.run("upgrade", "head", sql=True), project.run("downgrade", "head:base", sql=True)]
    assert "WITH CHECK CHECK CONSTRAINT [ck_t_" in scripts[0]
    assert "ALTER COLUMN [id] int NULL" in scripts[1]
    assert (
        complaints(
            work.path, [f"{ddl}; CREATE TABLE alembic_version (version_num varchar(32))\nGO\n{s}" for s in scripts]
        )
        == []
    )


def test_generated_rules(work):
    ddl = as_t_sql(
        "CREATE TABLE other (k int PRIMARY KEY);"
        + "".join(f"CREATE TABLE {t} (id int, {strategies.PORTABLE_COLUMNS});" for t in ("t", "t2"))
    )
    schema = work.write(
        "schema.sql",
        f"{ddl} CREATE TABLE s (id text, a text, b bigint, price text, name text, day text);".replace(
            "text", "varchar(20)"
        ),
    )
    scripts = []

    @settings(max_examples=settings().max_examples)
    @given(st.lists(strategies.portable_rule, min_size=1, max_size=4), st.booleans(), st.booleans())
    def collect(rules, typed, upsert):
        work.rules(
            *rules, source="s" if typed else "t2", **{"load": "upsert", "match": "id"} if upsert and typed else {}
        )
        with suppress(ruleroute.InputError):
            scripts.extend(compiled(ddl=schema if typed else ()))

    collect()
    assert len(scripts) > 100
    assert complaints(work.path, scripts, schema) == []


def test_each_single_row_case_translates_and_binds_or_is_refused_by_name(work):
    lines = (FIXTURES / "predicates/predicates.tsv").read_text(encoding="utf-8").splitlines()
    cases = [line.split("\t")[0] for line in lines if "\tsingle-row\t" in line]
    options = {"dialect": "sqlserver", "ddl": FIXTURES / "predicates/sqlserver.sql"}
    counts = {}
    for version in (2025, 2022, 2019):
        work.rules(*({"check": case} for case in cases))
        with pytest.raises(ruleroute.InputError) as refused:
            ruleroute.explain(server_version=version, **options)
        said = refused.value.diagnostics
        assert [
            d.message
            for d in said
            if d.is_error
            and not re.fullmatch(r".{5,} (has no faithful translation for|needs) SQL Server( 20\d\d)?", d.message)
        ] == []
        counts[version] = len(cases) - sum(d.is_error for d in said)
    rows = Path("ruleroute.yml").read_text().splitlines()
    refused = {json.loads(f"{{{rows[d.place.line - 1]}}}")["check"] for d in said if d.is_error}
    work.rules(*({"check": case} for case in cases if case not in refused))
    compilation = ruleroute.compile(**options)
    stated = (
        f"Of the {len(cases)} single-row predicates in `fixtures/predicates/predicates.tsv`, {counts[2019]} translate"
    )
    stated += f" ({counts[2022]} for 2022, {counts[2025]} for 2025)"
    assert stated in " ".join((ROOT / "docs/translation.md").read_text().split())
    assert {rule.route for rule in ruleroute.explain(**options).rules} == {"check", "not_null"}
    assert complaints(work.path, compilation.files.values(), options["ddl"]) == []


LARGE = ("adventureworks", "wwi-ssdt")


@pytest.mark.parametrize("name", [pytest.param(n, marks=pytest.mark.slow) if n in LARGE else n for n in SQLSERVER])
def test_the_corpus(name, corpus, work):
    """Its constraints from nothing, and a load of each table from text."""
    require_parser()
    path = corpus / "sqlserver" / SQLSERVER[name]
    ruleroute.derive(ddl=path, dialect="sqlserver", source_schema="staging", out="ruleroute.yml")
    schema = read_schema(Ddl([path]), SqlServer(), "dbo", Diagnostics())
    # The corpus's own scripts have sqlcmd variables, which the parser does not take.
    targets, sources = (
        "".join(
            f"CREATE TABLE [{owner or table.name.schema}].[{table.name.name}] ("
            + ", ".join(
                f"[{c.name}] {'nvarchar(max)' if owner else c.storage or 'sql_variant'}" for c in table.columns.values()
            )
            + ");\n"
            for table in schema.tables.values()
        )
        for owner in ("", "staging")
    )
    bare, staging = work.write("bare.sql", targets), work.write("staging.sql", sources)
    scripts = [*compiled(ddl=[bare, staging]), compiled(ddl=[path, staging])[-1]]
    assert scripts[0].count("WITH NOCHECK ADD") > len(schema.tables)
    assert [found for found in complaints(work.path, scripts, bare, staging) if "dbo.ufn" not in found[0]] == []


def test_revisions_as_scripts_and_as_they_are_sent(work):
    ddl = "CREATE TABLE t (a int NOT NULL CONSTRAINT c CHECK (a > 0), b int CONSTRAINT u UNIQUE, s varchar(9))"
    options = {"ddl": work.write("schema.sql", ddl), "dialect": "sqlserver", "message": "m"}
    work.rules({"not_null": ["a", "s"]}, {"check": "a > 0"}, {"unique": "b", "nulls": "equal"}, {"check": "s <> 'x'"})
    alembic, sent = migrations.AlembicProject.for_sql_server(), []
    ruleroute.revision(adopt=True, **options)
    ruleroute.revision(**options)
    context = SimpleNamespace(as_sql=False, autocommit_block=nullcontext)
    for file in alembic.files:
        revision = runpy.run_path(str(file))
        revision["step"].__globals__["op"] = SimpleNamespace(execute=sent.append, get_context=lambda: context)
        revision["upgrade"](), revision["downgrade"]()
    # Settings that are made inside a procedure end with it.
    assert {sql.partition(" N'SET ")[0] for sql in sent} == {"EXEC sys.sp_executesql"}
    inner = [sql.partition(" N'")[2][:-1].replace("''", "'") for sql in sent]
    assert complaints(work.path, [f"{ddl}\nGO\n{sql}" for sql in (*sent, *inner)]) == []
