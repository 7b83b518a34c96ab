"""A load leaves its target in working order, whatever else is attached to it or writes to it."""

import json
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ruleroute
from support import counts, wait_for

WAITING = "SELECT FROM pg_locks WHERE NOT granted"


def load_lines(db, work, *objects, **options):
    file = work.write("a.jsonl", "\n".join(map(json.dumps, objects)))
    return ruleroute.load(db=db.url, tables="t", file=file, **options)


@pytest.fixture
def role(db):
    """The URL of a role that has no rights yet."""
    name = f"{db.name}_loader"
    db.run(f"CREATE ROLE {name} LOGIN; CREATE SCHEMA ruleroute AUTHORIZATION {name}")
    return name, psycopg.conninfo.make_conninfo(db.url, user=name)


def test_matching_follows_a_key_on_an_expression_and_one_with_equal_nulls(db, work, wording):
    db.run("""
        CREATE TABLE t (mail text NOT NULL, n int); CREATE UNIQUE INDEX ON t (lower(mail));
        INSERT INTO t VALUES ('Kit@x', 1);
        CREATE TABLE u (a int, b int, n int, UNIQUE NULLS NOT DISTINCT (a, b)); INSERT INTO u VALUES (1, NULL, 1)
    """)
    work.tables({"t": {"load": "upsert", "match": "mail"}, "u": {"load": "upsert"}})
    load_lines(db, work, {"mail": "kit@x", "n": 2})
    ruleroute.load(db=db.url, tables="u", file=work.write("u.csv", "a,b,n\n1,,2\n2,,3\n"))
    assert (db.rows("TABLE t"), db.rows("TABLE u ORDER BY 1")) == ([("kit@x", 2)], [(1, None, 2), (2, None, 3)])
    db.run("CREATE UNIQUE INDEX ON t (mail) WHERE n > 5")
    with wording.raises(ruleroute.InputError):
        load_lines(db, work, {"mail": "kit@x", "n": 2})


def test_an_upserted_row_does_not_depend_on_the_others_in_its_file(db, work):
    db.run("CREATE TABLE t (id int PRIMARY KEY, a text NOT NULL DEFAULT 'a', day date, n numeric CHECK (n > 0))")
    reset = "TRUNCATE t; INSERT INTO t SELECT g, 'old', '2020-01-01', g FROM generate_series(1, 3) g"
    work.rules(load="upsert")
    values = {
        "a": st.sampled_from([None, "", "new"]),
        "day": st.sampled_from([None, "01/02/2024", "13/02/2024", "02/13/2024", "x"]),
        "n": st.sampled_from([None, 1.234, "1.234", "1,5", -1]),
    }
    rows = st.fixed_dictionaries({"id": st.integers(1, 5)}, optional=values)

    @settings(max_examples=max(settings().max_examples // 15, 1))
    @given(st.lists(rows, min_size=3, max_size=4, unique_by=lambda row: row["id"]))
    def law(objects):
        results = []
        for files in ([objects], [[one] for one in objects]):
            db.run(reset)
            for file in files:
                load_lines(db, work, *file, date_order="dmy", decimal=",")
            results.append(db.rows("TABLE t ORDER BY 1"))
        assert results[0] == results[1]

    law()


def test_a_row_that_omits_its_number_gets_one_and_is_known_on_a_retry(db, work, wording):
    db.run("CREATE TABLE t (id serial PRIMARY KEY, n int, made timestamptz DEFAULT clock_timestamp())")
    objects = [{"id": 1, "n": 1}, {"n": 2}, {"id": None, "n": 3}, {"n": 4, "made": "2020-01-01"}]
    assert counts(load_lines(db, work, *objects)) == {"id_not_null": 1}
    again = load_lines(db, work, *objects)
    assert again.tables[0].rows.unchanged == 3
    wording(again.warnings)
    assert db.rows("SELECT id, n FROM t WHERE made IS NOT NULL ORDER BY 1") == [(1, 1), (2, 2), (3, 4)]


def test_a_replay_goes_by_newer_by_and_leaves_what_keep_passed_over(db, work):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v text, u int)")
    work.rules({"check": "v <> 'bad'"}, load="upsert", newer_by="u")
    load_lines(db, work, {"id": 1, "v": "bad", "u": 9}, {"id": 2, "v": "bad", "u": 1})
    load_lines(db, work, {"id": 1, "v": "late", "u": 1}, {"id": 2, "v": "tie", "u": 1})
    work.rules(load="upsert", newer_by="u")
    ruleroute.load(db=db.url, replay=1)
    assert db.column("SELECT v FROM t ORDER BY id") == ["bad", "tie"]
    work.rules({"primary_key": "id", "keep": "rank"}, load="upsert")
    run = load_lines(db, work, {"id": 3, "v": "second", "rank": 2}, {"id": 3, "v": "first", "rank": 1})
    assert ruleroute.load(db=db.url, replay=run.run_id).tables[0].rows.stale == 1
    assert db.column("SELECT v FROM t WHERE id = 3") == ["first"]


def test_a_replay_asks_where_a_later_load_of_format_1_may_have_had_the_key(db, work):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v text)")
    work.rules({"check": "v <> 'bad'"}, load="upsert")
    load_lines(db, work, {"id": 1, "v": "bad"}, {"id": 2, "v": "bad"})
    load_lines(db, work, {"id": 1, "v": "newer"})
    db.run("UPDATE ruleroute.table_result SET conventions = NULL; UPDATE ruleroute.quarantine SET closed_by = NULL")
    work.rules(load="upsert")
    assert counts(ruleroute.load(db=db.url, replay=1)) == {"replay_order": 1}
    assert db.column("SELECT v FROM t ORDER BY id") == ["newer", "bad"]
    ruleroute.load(db=db.url, replay=3)
    assert db.column("SELECT v FROM t ORDER BY id") == ["bad", "bad"]


def test_runs_that_were_read_differently_are_not_replayed_together(db, work, wording):
    db.run("CREATE TABLE t (id int PRIMARY KEY CHECK (id < 0), day date)")
    load_lines(db, work, {"id": 1, "day": "13/02/2024"})
    load_lines(db, work, {"id": 2, "day": "02/13/2024"})
    with wording.raises(ruleroute.InputError):
        ruleroute.load(db=db.url, replay=[1, 2])


def test_a_sequence_is_never_moved_back_and_never_left_behind(db, work, role):
    name, url = role
    db.run("CREATE SEQUENCE down INCREMENT -1; CREATE TABLE t (id serial PRIMARY KEY, d int DEFAULT nextval('down'))")
    db.run(f"SELECT setval('t_id_seq', 50); GRANT SELECT, INSERT ON t TO {name}; GRANT USAGE ON t_id_seq TO {name}")
    assert ruleroute.load(db=url, tables="t", file=work.write("a.csv", "id,d\n20,\n")).ok
    with pytest.raises(ruleroute.RunError, match="GRANT SELECT, UPDATE ON SEQUENCE t_id_seq"):
        ruleroute.load(db=url, tables="t", file=work.write("a.csv", "id,d\n60,\n"))
    load_lines(db, work, {"id": 30, "d": -7})
    assert db.rows("INSERT INTO t DEFAULT VALUES RETURNING *") == [(51, -8)]


def test_a_column_that_a_trigger_fills_need_not_be_in_the_source(db, work):
    db.run("""
        CREATE TABLE t (id int PRIMARY KEY, made timestamptz NOT NULL, owner text NOT NULL);
        CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.made := now(); RETURN NEW; END';
        CREATE TRIGGER f BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()
    """)
    assert counts(load_lines(db, work, {"id": 1})) == {"owner_not_null": 1}
    load_lines(db, work, {"id": 1, "owner": "a"})
    load_lines(db, work, {"id": 2, "owner": "a"}, {"id": 3, "owner": "a", "made": "2020-01-01"})
    assert db.column("SELECT id FROM t WHERE made IS NOT NULL ORDER BY 1") == [1, 2, 3]


@pytest.mark.parametrize("key", ["PRIMARY KEY", ""])
def test_a_row_that_a_view_hides_is_loaded_once(db, work, key):
    db.run(f"CREATE TABLE b (id int {key}, v text); CREATE VIEW t AS SELECT * FROM b WHERE v <> 'b'")
    rows = [load_lines(db, work, {"id": 1, "v": "b"}).tables[0].rows for _ in range(2)]
    assert (db.rows("TABLE b"), [r.unchanged for r in rows]) == ([(1, "b")], [0, 1])


def test_a_plain_view_implies_the_constraints_of_its_table(db, work):
    db.run("""
        CREATE TABLE b (id int GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY, v text NOT NULL, n int CHECK (n > 0),
            hidden text DEFAULT 'x');
        CREATE VIEW inner_view AS SELECT id, v AS label, n FROM b WHERE n < 9 WITH CHECK OPTION;
        CREATE VIEW t AS SELECT id AS code, label, n AS amount, n * 2 AS twice FROM inner_view
    """)
    file = work.write("a.csv", "code,label,amount\n1,a,1\n2,,1\n3,a,0\n4,a,9\n5,a,1\n5,b,1\n")
    run = ruleroute.load(db=db.url, tables="t", file=file)
    assert counts(run) == {"label_not_null": 1, "b_n_check": 1, "inner_view_check_option": 1, "b_pkey": 2}
    assert db.column("INSERT INTO b (v) VALUES ('next') RETURNING id") == [2]


def load_held_up(db, work, *rules, meanwhile, **settings):
    """Each try of the load stops after its snapshot, until `meanwhile` has had its turn."""
    pause = {"query": "SELECT FROM pause"}
    db.run("CREATE TABLE pause ()")
    work.rules(*rules, pause, source="s", **settings)
    with psycopg.connect(db.url) as blocker, ThreadPoolExecutor() as pool:
        blocker.execute("LOCK TABLE pause")
        loading = pool.submit(ruleroute.load, db=db.url)
        wait_for(db, WAITING)
        meanwhile(blocker)
        blocker.commit()
        return loading.result()


def test_a_key_that_only_a_rule_holds_is_not_doubled_by_another_writer(db, work):
    db.run("CREATE TABLE t (id int, v text); CREATE TABLE s AS VALUES (1, 'load'), (2, 'load')")
    db.run("ALTER TABLE s RENAME column1 TO id; ALTER TABLE s RENAME column2 TO v")
    run = load_held_up(db, work, {"unique": "id"}, meanwhile=lambda _: db.run("INSERT INTO t VALUES (1, 'app')"))
    assert (db.rows("TABLE t ORDER BY 1"), run.tables[0].rows.rejected) == ([(1, "app"), (2, "load")], 1)


def test_after_a_conflict_the_next_try_keeps_writers_out(db, work):
    db.run("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0); CREATE TABLE s (LIKE t)")
    db.run("INSERT INTO s VALUES (1, -1)")
    locked = "SELECT FROM pg_locks WHERE relation = 't'::regclass AND mode = 'ExclusiveLock' AND granted"
    # Without the lock, this rule would hold the batch of the second try.
    second_try = {"query": f"SELECT FROM t WHERE n = 1 AND NOT EXISTS ({locked})"}
    run = load_held_up(db, work, second_try, load="upsert", meanwhile=lambda _: db.run("UPDATE t SET n = 1"))
    assert (run.ok, db.rows("TABLE t")) == (True, [(1, -1)])


def test_a_role_that_cannot_read_the_store_gets_no_verdict_on_volume(db, work, wording):
    db.run(f"CREATE TABLE t AS SELECT 1 AS id; CREATE ROLE {db.name}_reader LOGIN; GRANT SELECT ON t TO PUBLIC")
    work.rules({"volume": {"same": "day"}})
    ruleroute.check(db=db.url)
    run = ruleroute.check(db=psycopg.conninfo.make_conninfo(db.url, user=f"{db.name}_reader"), store=False)
    assert (run.ok, run.tables[0].rules[0].status) == (True, "undecided")
    wording(run.warnings[0])


def test_the_remedy_for_row_level_security_works(db, work, role):
    name, url = role
    db.run(f"CREATE TABLE t (id int PRIMARY KEY); ALTER TABLE t ENABLE ROW LEVEL SECURITY; GRANT ALL ON t TO {name}")
    file = work.write("a.csv", "id\n1\n")
    with pytest.raises(ruleroute.RunError, match="BYPASSRLS"):
        ruleroute.load(db=url, tables="t", file=file)
    db.run(f"ALTER ROLE {name} BYPASSRLS")
    assert ruleroute.load(db=url, tables="t", file=file).tables[0].rows.inserted == 1


def test_columns_may_have_the_names_that_a_run_uses_itself(db, work):
    names = "rank own key data input identity number written texts file line rules absent arrival name n s r t".split()
    db.run(f"CREATE TABLE t (id int CHECK (id > 1), {' int, '.join(names)} int)")
    work.rules(columns={"rank": {"from": "xmin::numeric"}})
    objects = [{"id": id, **dict.fromkeys([*names, "xmin"], "7.0")} for id in (1, 2)]
    load_lines(db, work, *objects, {"id": 0})
    load_lines(db, work, *objects, {"id": 0})
    db.run("ALTER TABLE t DROP CONSTRAINT t_id_check")
    ruleroute.load(db=db.url, replay=[1, 2])
    assert db.rows("SELECT id, rank FROM t ORDER BY 1") == [(0, None), (1, 7), (2, 7)]


@pytest.mark.parametrize("source", [{"file": "a.csv"}, {"source": "s"}])
@pytest.mark.slow
@pytest.mark.any_version
def test_a_table_of_as_many_columns_as_the_engine_allows_is_loaded(db, work, source):
    width = 1600 if "file" in source else 1000
    names = [f"c{number}" for number in range(width)]
    db.run(f"CREATE TABLE t (c0 int PRIMARY KEY CHECK (c0 < 3), {' int, '.join(names[1:])} int)")
    value = "1000000" if "file" in source else "1"  # as text, the first is too long for a page
    rows = [[str(key), *[value] * (width - 2), last] for key, last in ((1, "7.0"), (2, "x"), (3, "7"))]
    work.write("a.csv", "\n".join(map(",".join, [names, *rows])))
    if "source" in source:
        db.run(f"CREATE TABLE s ({' text, '.join(names)} text)")
        with db.connection.cursor().copy("COPY s FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
    work.rules(load="upsert")
    assert counts(ruleroute.load(db=db.url, **source)) == {"t_c0_check": 1, f"{names[-1]}_type": 1}
    assert db.rows(f"SELECT c0, c500, {names[-1]} FROM t") == [(1, int(value), 7)]


def test_keys_that_compare_oddly(db, work):
    db.run("""
        CREATE TYPE e AS ENUM ('a', 'b'); CREATE DOMAIN d AS e;
        CREATE TABLE t (k d PRIMARY KEY, tags int[] UNIQUE NULLS NOT DISTINCT)
    """)
    work.rules(load="upsert", match="tags")
    load_lines(db, work, {"k": "a", "tags": None})
    load_lines(db, work, {"k": "b", "tags": []})
    work.rules()
    assert load_lines(db, work, {"k": "b", "tags": []}).tables[0].rows.unchanged == 1
    assert db.rows("SELECT k::text, tags FROM t ORDER BY 1") == [("a", None), ("b", [])]


def test_a_retry_is_harmless_where_values_are_made_anew(db, work):
    db.run("CREATE TABLE t (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), n int, seen timestamptz)")
    given = {"id": "00000000-0000-0000-0000-000000000001", "n": 2}
    for settings_, objects in [
        ({"load": "upsert"}, [{"n": 1}, given]),
        ({"columns": {"id": {"from": "gen_random_uuid()"}}}, [{"n": 1}, {"n": 2}]),
        ({"columns": {"seen": {"from": "clock_timestamp()"}}}, [given]),
    ]:
        db.run("TRUNCATE t")
        work.rules(**settings_)
        assert [load_lines(db, work, *objects).tables[0].rows.unchanged for _ in range(2)] == [0, len(objects)]
        assert db.column("SELECT count(*) FROM t") == [len(objects)]


def test_a_partition_and_its_table_are_one_target(db, work):
    db.run("""
        CREATE TABLE t (id int GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY, v text, made date NOT NULL)
            PARTITION BY RANGE (id);
        CREATE TABLE part PARTITION OF t DEFAULT;
        CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.made := now(); RETURN NEW; END';
        CREATE TRIGGER f BEFORE INSERT ON part FOR EACH ROW EXECUTE FUNCTION f()
    """)
    work.rules({"check": "v <> 'old'"}, load="upsert")
    assert load_lines(db, work, {"id": 5, "v": "old"}, {"id": 1, "v": "a"}).tables[0].rows.inserted == 1
    ruleroute.load(db=db.url, tables="part", file=work.write("a.csv", "id,v\n5,new\n"))
    work.rules(load="upsert")
    assert ruleroute.load(db=db.url, replay=1).tables[0].rows.stale == 1
    assert db.column("INSERT INTO t (v) VALUES ('app') RETURNING id") == [6]


@pytest.mark.parametrize("name", ["filled", "id_type"])
def test_a_row_whose_key_converts_only_now_undoes_no_later_load(db, work, name):
    """A constraint can take the name of the rule on the key's conversion."""
    db.run(f"CREATE TABLE t (id int PRIMARY KEY, v text CONSTRAINT {name} CHECK (v <> ''))")
    work.rules(load="upsert")
    load_lines(db, work, {"id": "#1", "v": "old"})
    load_lines(db, work, {"id": "1", "v": "new"})
    work.rules(load="upsert", columns={"id": {"from": "ltrim(id, '#')::int"}})
    assert (counts(ruleroute.load(db=db.url, replay=1)), db.rows("TABLE t")) == ({"replay_order": 1}, [(1, "new")])


def test_what_keep_passed_over_stays_open_if_its_choice_falls(db, work):
    db.run("CREATE TABLE t (id int PRIMARY KEY, boss int REFERENCES t, u int)")
    work.rules({"primary_key": "id", "keep": "u DESC"}, load="upsert")
    load_lines(db, work, {"id": 1, "boss": None, "u": 1}, {"id": 1, "boss": 9, "u": 2})
    assert db.column("SELECT closed_as FROM ruleroute.quarantine") == [None, None]
