"""`apply` among old rows, other sessions and failures."""

import re
import signal
import subprocess
import sys
import threading

import psycopg
import pytest

import ruleroute
from migrations import state, write_rules
from pooler import pooler
from support import wait_for


def indexes(db):
    return db.rows("SELECT indexrelid::regclass::text, indisvalid FROM pg_index WHERE indrelid = 't'::regclass")


def test_it_asks_first(db, work):
    db.run("CREATE TABLE t (a int)")
    work.rules({"not_null": "a"})
    assert [work.cli("apply", "--db", db.url, input=answer).exit_code for answer in ("", "n\n")] == [2, 1]
    assert db.not_null("t") == set()
    assert (work.cli("apply", "--db", db.url, input="y\n").exit_code, db.not_null("t")) == (0, {"a"})


@pytest.mark.parametrize("count", ["--count", "--no-count"])
def test_a_broken_rule_guards_and_waits_while_the_others_finish(db, work, wording, count):
    db.run("CREATE TABLE t (id int, age int, code int, b int); CREATE TABLE child (code int)")
    db.run("INSERT INTO t VALUES (1, 17, 5, 1), (NULL, 30, 5, 2)")
    rules = [{"name": "adult", "fail_when": "age < 18"}, {"unique": "code"}, {"primary_key": "id"}, {"not_null": "b"}]
    write_rules(work, {"t": rules, "child": [{"foreign_key": "code", "references": "t (code)"}]})
    done = work.cli("apply", "--db", db.url, "--yes", count)
    assert done.exit_code == 1
    wording(done.stdout, about=r"^public\.\w+,")
    wording(done.stdout.splitlines()[-1], varying=r"^\d+")  # PostgreSQL 18 takes fewer steps
    assert "SELECT * FROM public.t WHERE (age < 18) IS TRUE;" in done.stdout
    assert [
        db.refuses(f"INSERT INTO t VALUES {row}") for row in ("(3, 16, 6, 1)", "(NULL, 30, 6, 1)", "(1, 30, 6, 1)")
    ] == [True] * 3
    assert ("b" in db.not_null("t"), all(valid for _, valid in indexes(db))) == (True, True)

    db.run("UPDATE t SET age = 30, id = b, code = b")
    assert work.cli("apply", "--db", db.url, "--yes").exit_code == 0
    assert sorted(db.constraints("t")) == ["ck_t_adult", "pk_t", "uq_t_code"]
    assert not ruleroute.plan(db=db.url).drift


def test_18_needs_no_helper_for_not_null(db, work):
    db.run("CREATE TABLE t (a int); INSERT INTO t VALUES (NULL)")
    work.rules({"not_null": "a"})
    ruleroute.apply(db=db.url)
    guards = db.column("SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = 't'::regclass")
    assert guards == ["NOT NULL a NOT VALID" if db.version >= 18 else "CHECK ((a IS NOT NULL)) NOT VALID"]
    work.rules()
    ruleroute.apply(db=db.url)
    assert not db.refuses("INSERT INTO t VALUES (NULL)")


def test_the_old_constraint_stays_until_its_replacement_is_proven_or_it_is_named(db, work):
    db.run("CREATE TABLE t (s text); INSERT INTO t VALUES ('held')")
    work.rules({"name": "s", "accepted_values": "s", "values": ["open", "held"]})
    ruleroute.apply(db=db.url)
    work.rules({"name": "s", "accepted_values": "s", "values": ["open", "paused"]})
    (waiting,) = ruleroute.apply(db=db.url).waiting
    assert db.refuses("UPDATE t SET s = 'paused'")
    assert not ruleroute.apply(db=db.url, allow_drop=waiting.staying).ok
    db.run("UPDATE t SET s = 'paused'")
    assert (ruleroute.apply(db=db.url).ok, list(db.constraints("t"))) == (True, ["ck_t_s"])


def test_going_back_half_way_restores_the_old_constraint(db, work):
    db.run("CREATE TABLE t (a int); INSERT INTO t VALUES (1)")
    states = []
    for limit in (0, 5, 0):
        work.rules({"name": "r", "check": f"a > {limit}"})
        ruleroute.apply(db=db.url)
        states.append(state(db))
    assert states[0] == states[2] != states[1]


def test_an_invalid_index_of_the_rules_name_is_rebuilt(db, work):
    db.run("CREATE TABLE t (a int); INSERT INTO t VALUES (1), (1)")
    with pytest.raises(psycopg.IntegrityError):
        db.run("CREATE UNIQUE INDEX CONCURRENTLY uq_t_a ON t (a)")
    db.run("TRUNCATE t")
    db.run("UPDATE pg_index SET indisvalid = false WHERE indrelid = 't'::regclass")
    work.rules({"unique": "a"})
    assert (ruleroute.apply(db=db.url).ok, indexes(db)) == (True, [("uq_t_a", True)])


def test_it_names_the_session_in_its_way_holds_nobody_up_and_gives_up(db, work, wording):
    db.run("CREATE TABLE t (a int)")
    work.rules({"check": "a > 0"})
    with psycopg.connect(db.url, application_name="nightly report") as reader:
        reader.execute("SELECT FROM t")
        done = work.cli("apply", "--db", db.url, "--yes", "--max-wait", "1500ms", "--lock-timeout", "300ms")
        assert (done.exit_code, db.constraints("t")) == (3, {})
        assert re.search(rf"\b{reader.info.backend_pid}\b.*postgres, nightly report, idle in transaction", done.stderr)
        first, *_, last = (line for line in done.stderr.splitlines() if "nightly report" in line)
        wording([first, last], varying=r"[\d.]+ s\b")

        def finish(line):
            if "nightly report" in line:
                db.run("SET lock_timeout = 1; INSERT INTO t VALUES (1)")
                reader.commit()

        assert ruleroute.apply(db=db.url, progress=finish).ok
    assert (len(db.constraints("t")), db.column("TABLE t")) == (1, [1])


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.slow
def test_one_run_at_a_time_and_a_killed_build_is_redone(db, work, wording, how):
    db.run("CREATE TABLE t (a int); INSERT INTO t VALUES (1)")
    work.rules({"unique": "a"})
    with psycopg.connect(db.url) as writer:
        writer.execute("INSERT INTO t VALUES (2)")
        command = [sys.executable, "-m", "ruleroute", "apply", "--yes", "--db", db.url]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as first:
            waiting = next(line for line in first.stderr if re.search(rf"\b{writer.info.backend_pid}\b", line))
            wording(waiting, varying=r"\d+ s\b")
            with wording.raises(ruleroute.RunError, varying=r"\(.*\)"):
                ruleroute.apply(db=db.url)
            first.send_signal(how)
        wait_for(db, "SELECT WHERE NOT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory')")
    assert [valid for _, valid in indexes(db)] == [False]
    assert (ruleroute.apply(db=db.url).ok, indexes(db)) == (True, [("uq_t_a", True)])


def test_what_a_failed_build_left_goes_with_its_rule(db, work):
    db.run("CREATE TABLE t (a int); INSERT INTO t VALUES (1), (1)")
    work.rules({"unique": "a"})
    ruleroute.compile(out="out")
    db.psql("-f", "out/constraints.sql")
    assert len(indexes(db)) == 1
    work.rules()
    assert (ruleroute.apply(db=db.url).ok, indexes(db)) == (True, [])


def test_all_the_rights_that_a_plan_lacks_are_listed_before_it_starts(db, work, wording):
    role = db.name
    db.run(f"""CREATE ROLE {role} LOGIN; CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE theirs (a int);
        CREATE TABLE mine (a int) PARTITION BY LIST (a); CREATE TABLE part PARTITION OF mine DEFAULT;
        CREATE TABLE fine (a int); ALTER TABLE mine OWNER TO {role}; ALTER TABLE fine OWNER TO {role};
        CREATE FUNCTION ok(int) RETURNS bool IMMUTABLE RETURN $1 > 0; REVOKE ALL ON FUNCTION ok FROM PUBLIC""")
    mine = [{"unique": "a"}, {"foreign_key": "a", "references": "p"}, {"check": "ok(a)", "route": "constraint"}]
    write_rules(work, {"fine": [{"check": "a > 0"}], "mine": mine, "theirs": [{"not_null": "a"}]})
    before = state(db)
    command = ("apply", "--yes", "--db", db.url.replace("postgres@", f"{role}@"))
    done = work.cli(*command, "--quarantine")
    assert (done.exit_code, state(db)) == (3, before)
    rights = sorted(re.findall(r"  - (.*)", done.stderr))
    assert len(rights) == 9
    wording(rights)
    db.run(f"""ALTER TABLE part OWNER TO {role}; ALTER TABLE theirs OWNER TO {role}; GRANT REFERENCES ON p TO {role};
        GRANT CREATE ON SCHEMA public TO {role}; GRANT EXECUTE ON FUNCTION ok TO {role}""")
    assert work.cli(*command).exit_code == 0


def test_through_a_transaction_pooler_nothing_outlives_its_statement(db, work):
    db.run(f"CREATE TABLE t (a int); INSERT INTO t VALUES (0); ALTER DATABASE {db.name} SET statement_timeout = '9s'")
    work.rules({"unique": "a"}, {"check": "a > 0"})
    with pooler(db) as url:
        assert ruleroute.apply(db=url, quarantine=True).ok
        with psycopg.connect(url) as other:
            changed = "SELECT name FROM pg_settings WHERE source = 'session' AND name !~ '^(application|transaction)_'"
            assert other.execute(changed).fetchall() == []
        assert (db.rows("SELECT FROM pg_locks WHERE locktype = 'advisory'"), len(db.constraints("t"))) == ([], 2)


def test_a_new_partition_stops_a_script_before_it_would_scan_under_lock(db, work, wording):
    db.run("CREATE TABLE t (a int) PARTITION BY LIST (a); CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1)")
    work.rules({"unique": "a"})
    ruleroute.compile(db=db.url, out="out")
    db.run("CREATE TABLE t2 PARTITION OF t DEFAULT")
    wording(db.script_error("out/constraints.sql"))
    assert (ruleroute.apply(db=db.url).ok, indexes(db)) == (True, [("uq_t_a", True)])


def test_quarantined_rows_are_whole(db, work):
    db.run("CREATE TABLE t (a int, doc json, x float8, list int[], span interval, note text)")
    db.run("""INSERT INTO t VALUES (0, '{"k": 1, "k": 2}', 0.1 + 0.2::float8, '[3:4]={1,NULL}', '-1 day +2 h', ''),
              (NULL, 'null', 'NaN', NULL, NULL, NULL), (1, NULL, 1, NULL, NULL, 'stays')""")
    before = db.column("SELECT t::text FROM t ORDER BY 1")
    work.rules(
        {"name": "positive", "check": "a > 0"}, {"name": "small", "check": "x < 0.3 OR a = 1"}, {"not_null": "a"}
    )
    done = ruleroute.apply(db=db.url, quarantine=True)
    assert (done.ok, db.column("SELECT note FROM t"), len(db.rows(done.quarantine_sql))) == (True, ["stays"], 2)
    assert db.column("SELECT rules FROM ruleroute.quarantine WHERE data ->> 'a' = '0'") == [["positive", "small"]]
    both = "SELECT t::text FROM t UNION ALL SELECT record::t::text FROM ruleroute.quarantine ORDER BY 1"
    assert db.column(both) == before


def test_quarantine_needs_keep_for_duplicates_and_keeps_a_row_that_breaks_nothing_else(db, work, wording):
    db.run("CREATE TABLE t (id int, k int, day int); INSERT INTO t VALUES (1, 7, 1), (2, 7, 2), (-3, 7, 3), (4, 8, 1)")
    work.rules({"unique": "k"})
    (waiting,) = ruleroute.apply(db=db.url, quarantine=True).waiting
    assert len(db.rows("TABLE t")) == 4
    wording(waiting.not_quarantined)
    work.rules({"unique": "k", "keep": "coalesce(day, 0) DESC, id"}, {"check": "id > 0"})
    assert ruleroute.apply(db=db.url, quarantine=True).ok
    assert db.column("SELECT id FROM t ORDER BY 1") == [2, 4]


@pytest.mark.parametrize(
    "child",
    [
        "ALTER TABLE child ADD FOREIGN KEY (id) REFERENCES t ON DELETE CASCADE",
        "ALTER TABLE child ADD FOREIGN KEY (id) REFERENCES t ON DELETE SET NULL",
        "ALTER TABLE child ADD FOREIGN KEY (id) REFERENCES t",
        """CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM child; RETURN OLD; END';
            CREATE TRIGGER f AFTER DELETE ON t FOR EACH ROW EXECUTE FUNCTION f()""",
        """CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
            CREATE TRIGGER f BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION f()""",
        "CREATE RULE r AS ON DELETE TO t DO ALSO DELETE FROM child",
    ],
)
def test_quarantine_refuses_to_touch_other_rows(db, work, wording, child):
    db.run("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE child (id int); CREATE TABLE u (id int)")
    db.run(f"INSERT INTO t VALUES (0), (1); INSERT INTO child VALUES (0); INSERT INTO u VALUES (0); {child}")
    write_rules(work, {"t": [{"check": "id > 0"}], "u": [{"check": "id > 0"}]})
    done = work.cli("apply", "--db", db.url, "--yes", "--quarantine")
    assert done.exit_code == 1
    wording(done.stdout, about=r": .* public\.(child|t)\b")
    assert [db.column(f"TABLE {table}") for table in ("t", "child", "u")] == [[0, 1], [0], []]


def test_a_parent_goes_into_quarantine_with_children_that_break_a_rule_themselves(db, work):
    db.run("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE child (id int REFERENCES t ON DELETE CASCADE)")
    db.run("INSERT INTO t VALUES (0), (1); INSERT INTO child VALUES (0), (1)")
    write_rules(work, {"t": [{"check": "id > 0"}], "child": [{"check": "id > 0"}]})
    assert ruleroute.apply(db=db.url, quarantine=True).ok
    assert db.column("SELECT table_name FROM ruleroute.quarantine ORDER BY 1") == ["public.child", "public.t"]


def test_writers_go_on_through_a_whole_rollout(db, work):
    db.run("CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (1); CREATE TABLE t (id serial, p int)")
    db.run("INSERT INTO t (p) SELECT 1 FROM generate_series(1, 20000)")
    work.rules({"primary_key": "id"}, {"not_null": "p"}, {"check": "p > 0"}, {"foreign_key": "p", "references": "p"})
    stop = threading.Event()
    written = []

    def write():
        with psycopg.connect(db.url, autocommit=True) as connection:
            while not stop.is_set():
                written.append(connection.execute("INSERT INTO t (p) VALUES (1)").rowcount)

    writer = threading.Thread(target=write)
    writer.start()
    try:
        assert ruleroute.apply(db=db.url).ok
        assert writer.is_alive()
    finally:
        stop.set()
        writer.join()
    assert db.column("SELECT count(*) FROM t") == [20000 + sum(written)]


def test_a_child_tables_row_goes_into_quarantine_with_its_own_columns(db, work):
    db.run("CREATE TABLE t (n int); CREATE TABLE k (extra text) INHERITS (t); INSERT INTO k VALUES (-1, 'precious')")
    db.run("INSERT INTO t VALUES (0), (5)")
    work.rules({"check": "n > 0"}, {"name": "raises", "check": "10 / (n - 5) < 99"})
    (waiting,) = ruleroute.apply(db=db.url, quarantine=True).waiting
    assert (waiting.rule, "division by zero" in waiting.not_quarantined) == ("raises", True)
    kept = db.rows("SELECT table_name, record FROM ruleroute.quarantine ORDER BY 1")
    assert kept == [("public.k", "(-1,precious)"), ("public.t", "(0)")]
