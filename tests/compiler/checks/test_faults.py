"""Loads among other sessions, signals and broken connections."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

import ruleroute
from support import wait_for

pytestmark = pytest.mark.any_version

_WAITING = "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"


@pytest.fixture
def gate(db, work):
    """A trigger that waits for a lock stops a load just before it inserts."""
    db.run("""
        CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(7)
                WHERE current_setting(''application_name'') = ''ruleroute'';
                RETURN NULL; END';
        CREATE TABLE t (id int PRIMARY KEY, a int CHECK (a > 0)); CREATE TABLE s (id int, a int);
        CREATE TRIGGER pause BEFORE INSERT ON t FOR EACH STATEMENT EXECUTE FUNCTION pause();
        INSERT INTO s VALUES (1, 1), (2, 2), (3, 0)""")
    work.rules(source="s")


def start(db):
    command = [sys.executable, "-m", "ruleroute", "load", "--db", db.url]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@contextmanager
def paused_load(db):
    """It has checked its rows, and inserts them when the block ends."""
    db.run("SELECT pg_advisory_lock(7)")
    with start(db) as load:
        try:
            wait_for(db, _WAITING)
            yield load
        finally:
            db.run("SELECT pg_advisory_unlock(7)")
            load.said = load.communicate()[0]


def statuses(db):
    return db.column("SELECT status FROM ruleroute.run ORDER BY run_id")


def test_what_is_loaded_is_what_was_checked(db, gate):
    with paused_load(db) as load:
        db.run("UPDATE s SET a = -a; INSERT INTO s VALUES (4, 0)")
        assert statuses(db) == ["running"]
    assert (load.returncode, db.rows("TABLE t ORDER BY 1")) == (0, [(1, 1), (2, 2)])
    assert db.column("SELECT data FROM ruleroute.quarantine") == [{"id": "3", "a": "0"}]


def test_two_loads_of_one_target_do_not_interleave(db, work, gate, wording):
    db.run("ALTER TABLE t DROP CONSTRAINT t_pkey")
    work.rules({"unique": "id", "route": "pipeline"}, source="s")
    with paused_load(db):
        second = start(db)
        wait_for(db, f"SELECT FROM ({_WAITING}) AS w HAVING count(*) = 2")
        with wording.raises(ruleroute.RunError):
            ruleroute.load(db=f"{db.url}&options=-c%20lock_timeout%3D50")
    wording(second.communicate()[0], about=r"^public\.t")
    assert second.returncode == 0
    assert db.column("SELECT id FROM t ORDER BY 1") == [1, 2]


def test_a_conflict_with_a_writer_is_tried_again_on_a_new_snapshot(db, gate):
    with paused_load(db) as load:
        db.run("INSERT INTO t VALUES (2, 9)")
    assert (load.returncode, db.rows("TABLE t ORDER BY 1"), statuses(db)) == (0, [(1, 1), (2, 9)], ["done"])
    assert db.findings()["t_pkey"] == [2]


def test_a_conflict_that_never_ends_is_given_up(db, work, wording):
    db.run("CREATE TABLE t (id int PRIMARY KEY, a int); CREATE TABLE s AS SELECT 1 AS id; CREATE SEQUENCE tries")
    db.run("""
        CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM nextval(''tries''); RAISE serialization_failure; END';
        CREATE TRIGGER f BEFORE INSERT ON t EXECUTE FUNCTION f()""")
    with wording.raises(ruleroute.RunError):
        ruleroute.load(db=db.url, tables="t", source="s")
    assert (db.column("SELECT last_value FROM tries"), statuses(db)) == ([4], ["aborted"])


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM, "lost connection"])
def test_after_a_fault_the_target_is_untouched_and_a_rerun_completes(db, gate, fault):
    with paused_load(db) as load:
        if fault == "lost connection":
            db.run(f"SELECT pg_terminate_backend(pid) FROM ({_WAITING}) AS waiting")
        else:
            load.send_signal(fault)
        load.wait()
        wait_for(db, "SELECT FROM ruleroute.run WHERE status = 'aborted'")
    assert (load.returncode, "Traceback" in load.said, "bug" in load.said) == (-9 if fault == 9 else 3, False, False)
    assert (db.rows("TABLE t"), db.rows("TABLE ruleroute.finding")) == ([], [])
    ruleroute.load(db=db.url)
    assert (db.column("SELECT id FROM t ORDER BY 1"), statuses(db)) == ([1, 2], ["aborted", "done"])


def test_a_password_is_neither_shown_nor_stored(db, work, gate, wording):
    url = db.url.replace("postgres@", "postgres:hunter2@")
    loaded = work.cli("load", "--db", url)
    listed = work.cli("findings", "--db", url)
    unreached = work.cli("load", "--db", url.replace(db.name, "none"))
    assert (loaded.exit_code, unreached.exit_code, len(db.rows("TABLE t"))) == (0, 3, 2)
    wording(loaded.stdout, about=r"public\.t")
    wording(unreached.stderr, varying="connection to server .*")
    stored = subprocess.run([db.server.bin / "pg_dump", db.url], capture_output=True, text=True, check=True).stdout
    assert "hunter2" not in loaded.output + listed.output + unreached.output + stored


def test_odd_names_and_values_never_become_sql(db, work):
    table = '"t""; DROP TABLE s; --%s"'
    column = '"a\' $$ %(x)s {}"'
    value = "'); DROP TABLE s; -- $$ %s \\"
    db.run(f"CREATE TABLE {table} (id int PRIMARY KEY, {column} int UNIQUE CHECK (9 / {column} > 0), note text UNIQUE)")
    db.run("CREATE TABLE s ()")
    work.rules(table=table, load="upsert", repeats="collapse", ignore_columns='x"; --')
    file = work.write("it's %s.csv", f'id,{column},note,"x""; --"\n1,1,"{value}",\n2,"{value}",,\n3,0,,\n')
    ruleroute.load(db=db.url, file=file, store_schema="%s {}")
    assert ruleroute.load(db=db.url, replay=1, store_schema="%s {}").tables[0].rows.rejected == 2
    assert ruleroute.findings(db=db.url, store_schema="%s {}").findings[0].value == {column[1:-1]: value}
    assert (db.rows(f"TABLE {table}"), db.rows("TABLE s")) == ([(1, 1, value)], [])
