import random
import re

import pytest

import ruleroute
from ruleroute.diagnostics import Diagnostics
from ruleroute.files import TextFile
from ruleroute_sqlserver.schema.ddl import read_ddl
from support import FIXTURES, assert_golden

SCRIPT = FIXTURES / "derive/sqlserver.sql"


def derive(path, **options):
    return ruleroute.derive(ddl=path, dialect="sqlserver", **options)


def test_the_script_gives_the_pinned_rules_which_compile(work):
    derived = derive(SCRIPT, out="ruleroute.yml")
    assert_golden(SCRIPT.with_suffix(".yml"), derived.text)
    assert ruleroute.compile().constraints == derived.added - 1  # one reads the clock


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-8-sig"])
def test_however_it_was_saved(work, encoding):
    text = SCRIPT.read_text().replace("'F'", "'é€'")
    (work.path / "saved.sql").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    saved = derive("saved.sql")
    assert saved.text == derive(work.write("plain.sql", text)).text


def test_another_code_page_is_named(work):
    (work.path / "s.sql").write_bytes("CREATE TABLE t (a varchar(9) CHECK (a <> 'да'))".encode("cp1251"))
    assert "a <> 'да'" in derive("s.sql", encoding="cp1251").text


def test_the_files_of_a_project_come_in_any_order(work):
    work.write("db/a.sql", "ALTER TABLE z ADD CONSTRAINT k UNIQUE (ID)")
    work.write("db/z.sql", "CREATE TABLE Z (Id int NOT NULL)")
    assert "unique: Id\n        constraint: k" in derive("db").text


def test_rules_are_held_against_t_sql_ddl_in_any_case(work, wording):
    work.tables({"sales.ORDERS": {"rules": [{"not_null": "note"}, {"check": "no > 0"}]}})
    assert [rule.table for rule in ruleroute.explain(ddl=SCRIPT, dialect="sqlserver").rules] == ["Sales.Orders"] * 2
    work.tables({"sales.orders": {"rules": [{"check": "nte > ''"}]}}, dialect="sqlserver")
    with wording.raises(ruleroute.InputError):
        ruleroute.explain(ddl=SCRIPT)


def test_t_sql_taken_for_postgres_gets_one_plain_message(work):
    done = work.cli("derive", "--ddl", SCRIPT)
    assert (done.exit_code, done.stderr.count("error"), "--dialect sqlserver" in done.stderr) == (2, 1, True)


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE TABLE u (a int NOT NUL)",
        "CREATE TABLE u (a int CHECK (a > ))",
        "CREATE TABLE u (a int NOT NULL",
        "CREAT TABLE u (a int NOT NULL)",
        "ALTER TABLE t ADD CONSTRAINT c CHECK (a > 0) garbage",
        "ALTER TABLE nowhere ADD UNIQUE (a)",
        "ALTER TABLE t ADD UNIQUE (nothing)",
        "ALTER TABLE t NOCHECK CONSTRAINT nothing",
        "EXEC ('ALTER TABLE ' + @t + ' ADD UNIQUE (a)')",
        "DECLARE @s nvarchar(99) = N'ALTER TABLE t ADD UNIQUE (a)' EXEC sp_executesql @s",
        "DECLARE @a nchar(40) = 'DROP TABLE t', @b nchar(40) SET @b = @a + ';' EXEC (@b)",
        "SET @s = CASE WHEN @x = 1 THEN '' ELSE 'DROP TABLE t' END EXEC (@s)",
        "INSERT #todo VALUES ('DROP TABLE t') SELECT @s = line FROM #todo EXEC (@s)",
        "DECLARE c CURSOR FOR SELECT 'DROP TABLE ' + name FROM sys.tables OPEN c FETCH c INTO @s EXEC (@s)",
        "EXEC sp_MSforeachtable 'DROP TABLE ?'",
        "EXEC dbo.unknown 'DROP TABLE t'",
        "IF @@VERSION LIKE '%Azure%' BEGIN PRINT 1 ALTER TABLE t ADD UNIQUE (a) END",
        "EXEC sp_bindrule 'positive', 't.a'",
        "IF EXISTS (SELECT 1 FROM t WHERE a = 42) DROP TABLE t",
        "IF EXISTS (SELECT 1 FROM sys.tables WHERE name = 'nope') ALTER TABLE t ADD UNIQUE (a)",
        "IF @x = 1 ALTER TABLE t DROP CONSTRAINT c",
        "CREATE TABLE t (b int PRIMARY KEY)",
        "SELECT * INTO u FROM t",
        ":r more.sql",
        "PRINT 'never closed",
    ],
)
def test_a_statement_that_is_not_understood_is_reported_with_its_line(work, statement):
    work.write("s.sql", f"CREATE TABLE t (a int NOT NULL)\nGO\n{statement}\nGO\n")
    done = work.cli("derive", "--ddl", "s.sql", "--dialect", "sqlserver")
    assert (done.exit_code, done.stderr[:8], done.stderr.count("error:")) == (2, "s.sql:3:", 1), done.stderr


@pytest.mark.parametrize(
    "statements",
    [
        "raiserror('Now at the create table section',0,1) EXEC sp_help",
        "PRINT 'drop table t' EXEC (@s)",
        "DECLARE @m nchar(40) = 'create table section' PRINT @m SET @s = 'SELECT 1' EXEC (@s)",
        "INSERT t VALUES ('alter table manners') EXEC sp_executesql N'SELECT 1'",
        "EXEC sp_addextendedproperty 'MS_Description', 'Made by create table', 'SCHEMA', 'dbo', 'TABLE', 't'",
        "CREATE PROC say @m nchar(40) AS PRINT @m -- before create table\nGO\nEXEC say 'create table t'",
        "CREATE PROC p AS PRINT 'drop table t' CREATE TABLE #t (a int)\nGO\nEXEC p",
    ],
)
def test_only_what_is_executed_is_dynamic_sql(work, statements):
    script = work.write("s.sql", f"CREATE TABLE t (a varchar(40) UNIQUE)\nGO\n{statements}")
    assert derive(script).counts["unique"] == 1


def test_a_procedure_that_runs_ddl_is_reported_where_it_is_called(work):
    work.write("s.sql", "CREATE TABLE t (a int)\nGO\nCREATE PROC p AS ALTER TABLE t ADD UNIQUE (a)\nGO\nEXEC dbo.p")
    with pytest.raises(ruleroute.InputError, match=r"s\.sql:5:1"):
        derive("s.sql")


@pytest.mark.parametrize(
    ("statements", "keys"),
    [
        ("IF NOT EXISTS (SELECT 1 FROM sys.tables WHERE name = 't') ALTER TABLE t ADD UNIQUE (a)", 0),
        ("IF OBJECT_ID('dbo.t', 'U') IS NULL CREATE TABLE t (b int UNIQUE) ELSE ALTER TABLE t ADD UNIQUE (a)", 1),
        ("IF OBJECT_ID(N'[dbo].[k]') IS NULL ALTER TABLE t ADD CONSTRAINT k UNIQUE (a)", 1),
        ("IF OBJECT_ID('t') IS NOT NULL DROP TABLE t CREATE TABLE t (a int UNIQUE, b int UNIQUE)", 2),
        ("IF COL_LENGTH('t', 'a') IS NULL BEGIN ALTER TABLE t ADD a int UNIQUE END", 0),
        ("IF @drop = 1 BEGIN DROP INDEX IF EXISTS i ON u; ALTER TABLE u DROP CONSTRAINT k; DROP TABLE u END", 0),
        ("ALTER TABLE t SET (LOCK_ESCALATION = TABLE) ALTER TABLE t ADD UNIQUE (a)", 1),
        ("CREATE UNIQUE INDEX i ON t (a) CREATE INDEX i ON t (a) WITH (DROP_EXISTING = ON)", 0),
        ("RETURN ALTER TABLE t ADD UNIQUE (a)", 0),
        (
            """IF NOT EXISTS (SELECT * FROM [__EFMigrationsHistory] WHERE [MigrationId] = N'1_A') BEGIN
            SELECT @d = [d].[name] FROM [sys].[default_constraints] [d];
            IF @d IS NOT NULL EXEC(N'ALTER TABLE [t] DROP CONSTRAINT [' + @d + '];');
            EXEC(N'CREATE UNIQUE INDEX [i] ON [t] ([a]) WHERE [a] IS NOT NULL'); END""",
            1,
        ),
    ],
)
def test_guards_and_the_habits_of_tools_are_followed(work, statements, keys):
    counts = derive(work.write("s.sql", f"CREATE TABLE t (a int)\nGO\n{statements}")).counts
    assert (counts["tables"], counts["unique"] + counts["unique_index"]) == (1, keys)


def test_money_and_negated_comparisons(work):
    derived = derive(work.write("s.sql", "CREATE TABLE t (a money CHECK ([a]>=$0.50 AND [a]!>(9)))"))
    assert "check: a >= $0.50 AND a !> 9" in derived.text


def mangled(text, chance):
    pieces = re.findall(r"\w+|\s+|.", text)
    for _ in range(chance.randint(1, 4)):
        at = chance.randrange(len(pieces))
        match chance.randrange(5):
            case 0:
                del pieces[at : at + chance.choice([1, 1, 5, 40])]
            case 1:
                pieces.insert(at, chance.choice(pieces))
            case 2:
                pieces[at] = chance.choice(
                    [*"()[]'\",.;@#$\\{}", "/*", "--", "\nGO\n", " CASE ", "(" * 3000, "1e", "0x", "[]"]
                )
            case 3:
                pieces[at:at] = pieces[at : at + 30]
            case 4 if at > 50:
                del pieces[at:]
    return "".join(pieces)


@pytest.mark.slow
def test_a_mangled_script_gives_rules_or_a_diagnostic_with_its_place(work, wording):
    chance = random.Random(3)
    text = SCRIPT.read_text()
    outcomes = {"read": 0, "reported": 0}
    refusals = set()
    for _ in range(400):
        (work.path / "m.sql").write_text(script := mangled(text, chance))
        found = Diagnostics()
        read_ddl([TextFile("m.sql", script)], "dbo", found)
        assert all(problem.place.line for problem in found.demoted())
        outcomes["reported" if found.demoted() else "read"] += 1
        try:
            derive("m.sql", keep_going=True, out="m.yml", force=True)
        except ruleroute.InputError as error:
            refusals.add(str(error))
    wording(sorted(refusals))
    assert min(outcomes.values()) > 40
