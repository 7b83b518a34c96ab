"""Revisions in a user's Alembic project."""

import ast
import itertools
import re
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest
from alembic.util import CommandError
from sqlalchemy import Engine, event
from sqlalchemy.exc import IntegrityError, PendingRollbackError

import ruleroute
from migrations import AlembicProject, state, write_rules


@pytest.fixture
def alembic(db, work):
    db.run("CREATE TABLE t (id int PRIMARY KEY, a int, b int)")
    write_rules(work, [], "none.yml")
    return AlembicProject(db)


def revise(message="change", **options):
    return ruleroute.revision(message=message, **{"from_rules": "none.yml", **options}).revisions


def test_revisions_follow_the_head_use_the_template_and_import_nothing_of_ours(db, work, alembic):
    alembic.run("revision", "theirs", rev_id="base1")
    alembic.edit("migrations/script.py.mako", "from alembic import op", "# House style.\nfrom alembic import op")
    work.rules({"name": "r", "check": "a > 0"})
    guard, validate = revise('say """hi""" \\N')
    for revision, parent in ((guard, "base1"), (validate, guard.revision)):
        text = Path(revision.path).read_text()
        imports = [
            ast.unparse(node) for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Import | ast.ImportFrom)
        ]
        assert (f"= '{parent}'" in text, "# House style." in text, "ruleroute" in str(imports)) == (True, True, False)
    assert revise() == ()
    assert len(alembic.files) == 3


def test_no_change_means_no_revision(work, alembic, wording):
    work.rules({"check": "a > 0", "severity": "W"})
    done = work.cli("revision", "-m", "x", "--from", "none.yml")
    assert (done.exit_code, alembic.files) == (0, [])
    wording(done.stdout)


def test_a_failed_upgrade_goes_on_after_cleaning(db, work, alembic):
    db.run("INSERT INTO t VALUES (1, 0, 1), (2, 1, 1)")
    work.rules({"check": "a > 0"}, {"not_null": "a"}, {"unique": "b"})
    guard, _ = revise()
    for cleaning, reached in (("UPDATE t SET b = 2 WHERE id = 2", []), ("UPDATE t SET a = 1", [guard.revision])):
        with pytest.raises(IntegrityError):
            alembic.run("upgrade", "head")
        assert db.column("TABLE alembic_version") == reached
        db.run(cleaning)
    alembic.run("upgrade", "head")
    assert not ruleroute.plan(db=db.url).drift


def test_a_downgrade_spares_what_was_there_before(db, work, alembic):
    work.rules({"check": "a > 0"}, {"unique": "lower(b::text)", "route": "constraint"}, {"not_null": "b"})
    ruleroute.apply(db=db.url)
    before = state(db)
    work.rules({"check": "a > 0"}, {"unique": "lower(b::text)", "route": "constraint"}, {"not_null": ["a", "b"]})
    revise()
    alembic.run("upgrade", "head")
    alembic.run_offline("downgrade", "head:base")
    assert state(db) == before


def test_several_heads_need_a_choice(work, alembic, wording):
    for name in ("left", "right"):
        alembic.run("revision", name, rev_id=name, head="base")
    work.rules({"unique": "a"})
    with wording.raises(ruleroute.InputError):
        revise()
    assert "= 'left'" in Path(revise(head="left")[0].path).read_text()


@pytest.mark.parametrize("broken", ['${downgrades if downgrades else "pass"}', "from alembic import op"])
def test_a_template_that_loses_the_steps_leaves_no_revision(work, alembic, broken):
    alembic.edit("migrations/script.py.mako", broken, "pass")
    work.rules({"check": "a > 0"})
    done = work.cli("revision", "-m", "x", "--from", "none.yml")
    assert (done.exit_code, "script.py.mako" in done.stderr, alembic.files) == (2, True, [])


def test_a_missing_or_broken_project_is_an_input_error(work):
    work.rules()
    assert "alembic init" in work.refusal("revision", "-m", "x", "--from", "ruleroute.yml")
    work.write("alembic.ini", "[alembic]\nscript_location = nowhere")
    assert work.cli("revision", "-m", "x", "--from", "ruleroute.yml").exit_code == 2


def test_sql_that_would_double_percent_signs_is_refused(work, alembic):
    alembic.edit("migrations/env.py", 'dialect_opts={"paramstyle": "named"},', "")
    work.rules({"check": "a % 2 = 0"})
    revise()
    with pytest.raises(CommandError, match="paramstyle"):
        alembic.run("upgrade", "head", sql=True)


def test_revisions_for_sql_server(work):
    alembic = AlembicProject.for_sql_server()
    write_rules(work, [{"name": "r", "check": "s <> 'old'"}], "old.yml")
    work.rules({"name": "r", "check": "s <> ':am 100%\t'"})
    revise(from_rules="old.yml", dialect="sqlserver")
    up = alembic.run("upgrade", "head", sql=True)
    down = alembic.run("downgrade", "head:base", sql=True)
    order = [
        "sp_rename",
        "WITH NOCHECK ADD CONSTRAINT [ck_t_r]",
        "WITH CHECK CHECK CONSTRAINT [ck_t_r]",
        "DROP CONSTRAINT",
    ]
    assert sorted(order, key=up.index) == order
    assert "[s] <> (N':am 100%' + NCHAR(9) + N'')" in up
    assert down.index("[s] <> N'old'") < down.index("DROP CONSTRAINT [ck_t_r]") < down.index("sp_rename")


def test_validation_does_not_run_under_the_lock_of_the_add(db, work, alembic):
    """One `upgrade head` runs both revisions, in one transaction as far as env.py is concerned."""
    db.run("""
        CREATE TABLE reading (celsius numeric); INSERT INTO reading VALUES (20); CREATE TABLE seen (mode text);
        CREATE FUNCTION note() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO seen SELECT mode FROM pg_locks
            WHERE relation = 'reading'::regclass AND current_query() ~ 'VALIDATE';
        END $$;
        CREATE EVENT TRIGGER note ON ddl_command_end EXECUTE FUNCTION note()""")
    write_rules(work, {"reading": [{"fail_when": "celsius < -273.15", "severity": "W"}]}, "old.yml")
    write_rules(work, {"reading": [{"fail_when": "celsius < -273.15"}]})
    revise(from_rules="old.yml")
    alembic.run("upgrade", "head")
    assert db.column("SELECT DISTINCT mode FROM seen") == ["ShareUpdateExclusiveLock"]
    with pytest.raises(psycopg.IntegrityError):
        db.run("INSERT INTO reading VALUES (-300)")


CONFIGURE = "        context.configure(\n            conn"
FOUR = [{"not_null": "a"}, {"check": "a > b"}, {"unique": "b"}, {"foreign_key": "a", "references": "t (id)"}]


def bodies(alembic):
    lines = []
    for file in alembic.files:
        text = file.read_text()
        for node in ast.parse(text).body:
            if getattr(node, "name", None) in ("upgrade", "downgrade"):
                lines += text.splitlines()[node.lineno : node.end_lineno]
    return lines


@pytest.mark.parametrize("start", ["database", "older rules", "plugin"])
def test_four_rules_read_as_alembic_s_operations_in_sixty_lines(db, work, alembic, start):
    work.rules(*FOUR)
    if start == "plugin":
        columns = "sa.Column('id', sa.Integer, primary_key=True), *(sa.Column(name, sa.Integer) for name in 'ab')"
        alembic.use_models(f"target_metadata = sa.Table('t', sa.MetaData(), {columns}).metadata")
        alembic.run("revision", "four", autogenerate=True)
    else:
        revise(**{"db": db.url, "from_rules": None} if start == "database" else {})
    lines = bodies(alembic)
    assert len(lines) <= 60
    operations = set(re.findall(r"op\.(\w+)\(", "\n".join(lines))) - {"f", "execute", "get_context"}
    assert operations == {
        "create_check_constraint",
        "create_foreign_key",
        "create_index",
        "alter_column",
        "drop_constraint",
        "drop_index",
    }
    for comment, line in itertools.pairwise(lines):
        if line.startswith(("    for _ in", "    if due")):
            assert re.fullmatch(r"    # public\.t, rule \w+: .* \([A-Z ]+; (scans|no scan)\)", comment)


def test_an_upgrade_that_is_interrupted_before_any_statement_can_be_run_again(db, work, alembic):
    work.rules(*FOUR)
    revise()
    start = state(db)
    left = [-1]

    def interrupt(connection, cursor, statement, *others):
        left[0] -= bool(re.match("ALTER|CREATE|COMMENT|DO|DROP", statement) and "alembic_version" not in statement)
        if left[0] == 0:
            left[0] = -1
            raise KeyboardInterrupt

    alembic.run("upgrade", "head")
    done = state(db)
    event.listen(Engine, "before_cursor_execute", interrupt)
    try:
        for number in itertools.count(1):
            alembic.run("downgrade", "base")
            assert state(db) == start
            left[0] = number
            with suppress(KeyboardInterrupt, PendingRollbackError):
                alembic.run("upgrade", "head")
            if left[0] > 0:
                break
            alembic.run("upgrade", "head")
            assert state(db) == done, number
    finally:
        event.remove(Engine, "before_cursor_execute", interrupt)
    assert number > 15


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("connectable.connect()", "connectable.begin()"),
        (CONFIGURE, f"        connection.exec_driver_sql('SELECT')\n{CONFIGURE}"),
    ],
)
def test_an_open_transaction_in_env_py_is_explained(db, work, alembic, wording, old, new):
    work.rules(*FOUR)
    revise()
    before = state(db)
    alembic.edit("migrations/env.py", old, new)
    with wording.raises(CommandError):
        alembic.run("upgrade", "head")
    assert state(db) == before


def test_the_settings_of_env_py_outlast_a_revision(db, work, alembic):
    setting = "connection.exec_driver_sql('SET lock_timeout = 7000'); connection.commit()"
    alembic.edit("migrations/env.py", CONFIGURE, f"        {setting}\n{CONFIGURE}")
    work.rules(*FOUR)
    revise()
    alembic.run("revision", "next", rev_id="next")
    note = "op.execute(\"CREATE TABLE seen AS SELECT current_setting('lock_timeout')\")"
    alembic.edit("migrations/versions/next_next.py", "pass", note)
    alembic.run("upgrade", "head")
    assert db.column("TABLE seen") == ["7s"]


def test_a_blocking_lock_is_awaited_briefly_even_on_an_autocommit_engine(db, work, alembic):
    alembic.edit("migrations/env.py", "poolclass=", "isolation_level='AUTOCOMMIT', poolclass=")
    db.run("""CREATE TABLE seen (timeout text);
        CREATE FUNCTION note() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO seen VALUES (current_setting('lock_timeout')); END $$;
        CREATE EVENT TRIGGER note ON ddl_command_start WHEN TAG IN ('ALTER TABLE') EXECUTE FUNCTION note()""")
    work.rules(*FOUR)
    revise()
    alembic.run("upgrade", "head")
    assert db.column("SELECT DISTINCT timeout FROM seen") == ["5s"]


def test_the_stated_version_outranks_the_connected_server(db, work, alembic):
    work.rules({"not_null": "a"})
    for version, statement in ((15, "CHECK (a IS NOT NULL) NOT VALID"), (18, "NOT NULL a NOT VALID")):
        revise(db=db.url, from_rules=None, server_version=version)
        assert statement in alembic.run("upgrade", "head", sql=True)
        for file in alembic.files:
            file.unlink()


def test_a_revision_holds_the_steps_that_an_unfinished_apply_has_done_here(db, second_db, work, alembic):
    db.run("CREATE TABLE u (id int); INSERT INTO u VALUES (1), (NULL)")
    second_db.run("CREATE TABLE u (id int)")
    write_rules(work, {"u": [{"primary_key": "id"}, {"check": "coalesce(id, 0) > 0"}]})
    assert ruleroute.apply(db=db.url).waiting
    revise(db=db.url, from_rules=None)
    db.run("DELETE FROM u WHERE id IS NULL")
    for database in (db, second_db):
        alembic.connect_to(database)
        alembic.run("upgrade", "head")
        assert not ruleroute.plan(db=database.url).drift


def test_partitions_are_found_when_each_half_runs(db, work, alembic):
    db.run("""CREATE TABLE parts (id int, t_id int) PARTITION BY LIST (id); INSERT INTO t VALUES (1);
        CREATE TABLE gone PARTITION OF parts FOR VALUES IN (0)""")
    write_rules(work, {"parts": [{"primary_key": "id"}, {"foreign_key": "t_id", "references": "t"}]})
    first, _ = revise(db=db.url, from_rules=None)
    db.run("""DROP TABLE gone; CREATE TABLE own PARTITION OF parts (PRIMARY KEY (id)) FOR VALUES IN (1);
        CREATE TABLE "It's: 50%" PARTITION OF parts FOR VALUES IN (2); INSERT INTO parts VALUES (1, 1), (2, 1)""")
    alembic.run("upgrade", first.revision)
    db.run("CREATE TABLE late PARTITION OF parts DEFAULT; INSERT INTO parts VALUES (3, 1)")
    alembic.run("upgrade", "head")
    assert not ruleroute.plan(db=db.url).drift
    assert [db.refuses(f"INSERT INTO parts VALUES {row}") for row in ("(1, 1)", "(2, 1)", "(3, 1)", "(4, 2)")] == [
        True
    ] * 4
    assert db.rows("SELECT FROM pg_class WHERE relname ~ '^ruleroute'") == []


def test_a_partitioned_table_s_reference_needs_no_connection(db, work, alembic):
    db.run("CREATE TABLE parts (id int) PARTITION BY LIST (id)")
    write_rules(work, {"parts": [{"foreign_key": "id", "references": "t"}]})
    revise(db=db.url, from_rules=None)
    db.run("CREATE TABLE late PARTITION OF parts DEFAULT; INSERT INTO t VALUES (1); INSERT INTO parts VALUES (1)")
    alembic.run_offline("upgrade", "head")
    assert (ruleroute.plan(db=db.url).drift, db.refuses("INSERT INTO parts VALUES (2)")) == (False, True)


@pytest.mark.parametrize("run", ["run", "run_offline"])
def test_names_and_texts_stay_text(db, work, alembic, run):
    names = ["lateral", "Order", "a.b", "it's {x} :y $step$ $$ 5%", 'say "\\n"']
    quoted = ['"' + name.replace('"', '""') + '"' for name in names]
    db.run(";".join(f"CREATE TABLE {name} ({name} int, s text)" for name in quoted))
    tables = {
        name: [
            {"not_null": name},
            {"check": "s <> '$step$; DROP TABLE t'", "constraint": name},
            {"unique": name},
            {"foreign_key": name, "references": f"{name} ({name})"},
        ]
        for name in quoted
    }
    write_rules(work, tables)
    start = state(db)
    revise(db=db.url, from_rules=None)
    getattr(alembic, run)("upgrade", "head")
    assert ruleroute.plan(db=db.url).already_enforced == 20
    alembic.run("downgrade", "base")
    assert state(db) == start


def test_a_database_that_lacks_a_revision_for_the_same_tables_is_refused(db, work, alembic, wording):
    work.rules({"name": "r", "check": "a > 0"})
    revise(db=db.url, from_rules=None)
    work.rules({"name": "r", "check": "a > 1"})
    for target in ("+1", "head"):
        with wording.raises(ruleroute.InputError, varying="[0-9a-f]{12}"):
            revise(db=db.url, from_rules=None)
        alembic.run("upgrade", target)
    assert revise(db=db.url, from_rules=None)
