"""Duplicates, upserts, late data and shared staging tables."""

from dataclasses import asdict

import pytest

import ruleroute


def outcome(db, **options):
    rows = asdict(ruleroute.load(db=db.url, **options).tables[0].rows)
    return {name: count for name, count in rows.items() if count and name not in ("input", "passed")}


def stage(db, rows):
    db.run(f"TRUNCATE s; INSERT INTO s VALUES {rows}")


def test_keep_passes_the_first_row_that_breaks_nothing_else(db, work):
    db.run(
        "CREATE TABLE t (id int PRIMARY KEY, mail text UNIQUE, n int CHECK (n > 0)); INSERT INTO t VALUES (9, 'x', 1)"
    )
    db.run("CREATE TABLE s (id int, mail text, n int, arrived int)")
    stage(db, "(1, 'a', 1, 1), (1, 'a', 2, 2), (1, 'a', 0, 3), (2, 'b', 1, 1), (2, 'x', 2, 2), (9, 'y', 1, 1)")
    work.rules({"primary_key": "id", "keep": "arrived DESC"}, source="s")
    assert outcome(db) == {"inserted": 2, "rejected": 4}
    assert db.rows("TABLE t ORDER BY 1") == [(1, "a", 2), (2, "b", 1), (9, "x", 1)]
    db.run("INSERT INTO s VALUES (1, 'c', 7, 99)")
    assert outcome(db) == {"unchanged": 2, "rejected": 5}


def test_keep_with_max_occurrence_fills_the_places_that_are_left(db, work):
    db.run("CREATE TABLE t (id int PRIMARY KEY, k int); INSERT INTO t VALUES (9, 1); CREATE TABLE s AS TABLE t")
    stage(db, "(1, 1), (2, 1), (3, 1), (4, 2)")
    work.rules({"unique": "k", "max_occurrence": 3, "keep": ["id DESC"]}, source="s")
    outcome(db)
    assert db.column("SELECT id FROM t ORDER BY 1") == [2, 3, 4, 9]


def test_identical_rows_collapse(db, work):
    db.run("CREATE TABLE t (id int PRIMARY KEY, a text); CREATE TABLE s (id text, a text, sys_error int)")
    stage(
        db, "('1', NULL, 5), ('01', NULL, 5), ('2', 'a', 5), ('2', 'b', 5), ('x', 'a', 5), ('y', 'a', 5), ('y', 'a', 5)"
    )
    work.rules(source="s", repeats="collapse", counters=True)
    run = ruleroute.load(db=db.url).tables[0]
    assert (run.rows.inserted, run.rows.repeated, run.rows.rejected) == (1, 2, 4)
    assert asdict(run.rates) == {"reject": 4 / 7, "duplicate": 4 / 7, "missing_reference": 0}
    assert db.rows("SELECT repeated, duplicate_rate FROM ruleroute.table_result") == [(2, 4 / 7)]
    assert db.column("SELECT sum(sys_error) FROM s") == [4]


@pytest.fixture
def upsert(db, work):
    db.run("""
        CREATE TABLE t (id int PRIMARY KEY, code text UNIQUE, n int, cap int DEFAULT 100 CHECK (n <= cap),
                        room int GENERATED ALWAYS AS (cap - n) STORED CHECK (room <> 1));
        INSERT INTO t VALUES (1, 'a', 1, 5), (2, 'b', 1, 5), (3, 'c', 1, 5);
        CREATE TABLE s (id text, code text, n text)""")
    work.rules(source="s", load="upsert")


def test_an_upsert_judges_the_merged_row_and_writes_only_changes(db, upsert):
    before = db.column("SELECT xmin::text FROM t WHERE id < 3 ORDER BY id")
    stage(db, "('1', 'a', '1'), ('2', 'b', '6'), ('3', 'z', '2'), ('4', 'd', '6')")
    assert outcome(db, dry_run=True) == outcome(db) == {"inserted": 1, "updated": 1, "unchanged": 1, "rejected": 1}
    assert db.rows("TABLE t ORDER BY 1") == [
        (1, "a", 1, 5, 4),
        (2, "b", 1, 5, 4),
        (3, "z", 2, 5, 3),
        (4, "d", 6, 100, 94),
    ]
    assert db.column("SELECT xmin::text FROM t WHERE id < 3 ORDER BY id") == before
    stage(db, "('1', 'a', '4')")
    assert outcome(db) == {"rejected": 1}


def test_rows_that_swap_a_unique_value_or_come_twice_are_findings(db, upsert):
    stage(db, "('1', 'b', '1'), ('2', 'a', '1'), ('3', 'c', '2'), ('3', 'c', '3')")
    assert outcome(db) == {"rejected": 4}
    assert (db.findings()["t_code_key"], db.findings()["t_pkey"]) == ([1, 2, 3, 3], [3, 3])


def test_changing_a_referenced_value_is_a_finding(db, upsert):
    db.run("CREATE TABLE child (code text CONSTRAINT up REFERENCES t (code) ON UPDATE CASCADE)")
    db.run("INSERT INTO child VALUES ('a')")
    stage(db, "('1', 'x', '1'), ('2', 'y', '1')")
    assert (outcome(db), db.findings()) == ({"updated": 1, "rejected": 1}, {"up_referenced": [1]})
    assert db.column("TABLE child") == ["a"]


def test_older_versions_and_late_corrections_are_stale(db, work):
    db.run("""
        CREATE TABLE t (id serial PRIMARY KEY, code text, v int, day date);
        INSERT INTO t (code, v, day) SELECT chr(96 + n), 5, current_date - 10 * n FROM generate_series(1, 4) n;
        CREATE TABLE s (code text, v int, day date)""")
    stage(
        db, "('a', 4, current_date), ('b', 6, current_date - 20), ('d', 6, current_date - 40), ('e', 1, '2000-01-01')"
    )
    db.run("INSERT INTO s VALUES ('b', 3, current_date), ('c', NULL, current_date)")
    settings = {"load": "upsert", "match": "code", "newer_by": "v", "corrections": {"column": "day", "within": "30d"}}
    work.rules({"not_null": "code"}, source="s", **settings)
    assert outcome(db) == {"inserted": 1, "updated": 1, "stale": 3, "rejected": 1}
    assert db.column("SELECT v FROM t ORDER BY code") == [5, 6, 5, 5, 1]


@pytest.mark.parametrize(
    "settings",
    [
        {"load": "upsert"},
        {"newer_by": "a"},
        {"load": "upsert", "match": "b"},
        {"load": "upsert", "match": "a", "corrections": {"column": "a", "within": "3d"}},
        {"batch_column": "nope"},
    ],
)
def test_settings_that_cannot_work_are_refused(db, work, wording, settings):
    db.run("CREATE TABLE t (a int, b int); CREATE TABLE s (a int)")
    work.rules(source="s", **settings)
    with wording.raises(ruleroute.InputError):
        ruleroute.load(db=db.url)


def test_batch_chooses_one_import_of_a_shared_staging_table(db, work):
    db.run("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE s (id int, import text, sys_error int)")
    stage(db, "(1, 'it''s', 7), (NULL, 'it''s', 7), (1, 'other', 7)")
    work.rules(source="s")
    with pytest.raises(ruleroute.InputError, match="batch_column"):
        outcome(db, batch="x")
    work.rules(source="s", batch_column="import", counters=True)
    assert outcome(db, batch="it's") == {"inserted": 1, "rejected": 1}
    assert db.column("SELECT sys_error FROM s ORDER BY import, id") == [0, 1, 7]
    assert db.column("SELECT batch FROM ruleroute.run") == ["it's"]


def test_a_dry_run_writes_nothing_and_draws_no_number(db, work):
    db.run("CREATE TABLE t (id serial PRIMARY KEY, a int NOT NULL UNIQUE); CREATE TABLE s (a text, sys_error int)")
    stage(db, "('1'), ('x')")
    before = db.dump()
    assert outcome(db, tables="t", source="s", dry_run=True) == {"inserted": 1, "rejected": 1}
    assert (db.dump(), db.rows("TABLE t"), db.column("SELECT sys_error FROM s")) == (before, [], [None, None])
    assert db.column("SELECT nextval('t_id_seq')") == [1]


def test_a_deferrable_cycle_loads_and_an_orphan_says_why(db, work, wording):
    db.run("""
        CREATE TABLE a (id int PRIMARY KEY CHECK (id > 0), b int NOT NULL);
        CREATE TABLE b (id int PRIMARY KEY, a int NOT NULL);
        ALTER TABLE a ADD FOREIGN KEY (b) REFERENCES b DEFERRABLE INITIALLY DEFERRED;
        ALTER TABLE b ADD FOREIGN KEY (a) REFERENCES a;
        CREATE SCHEMA staging; CREATE TABLE staging.a AS TABLE a; CREATE TABLE staging.b AS TABLE b;
        INSERT INTO staging.a VALUES (1, 1), (0, 1); INSERT INTO staging.b VALUES (1, 1), (2, 0), (3, 9)""")
    run = ruleroute.load(db=db.url, source_schema="staging")
    assert db.rows("TABLE a") == [(1, 1)]
    assert db.rows("TABLE b") == [(1, 1)]
    assert run.tables[1].rates.missing_reference == 2 / 3
    wording([finding.message for finding in ruleroute.findings(db=db.url, tables="b").findings])


@pytest.mark.parametrize(
    ("reference", "table", "row"),
    [("(id) REFERENCES ta (id)", "t", "(1, 'b', 'x')"), ("(r, code) REFERENCES t (r, code)", "ta", "(1, 'a', 'y')")],
)
def test_an_upsert_cascades_through_no_partition(db, work, reference, table, row):
    db.run(f"""
        CREATE TABLE t (id int, r text, code text, UNIQUE (r, code)) PARTITION BY LIST (r);
        CREATE TABLE ta PARTITION OF t (PRIMARY KEY (id)) FOR VALUES IN ('a'); CREATE TABLE tb PARTITION OF t DEFAULT;
        INSERT INTO t VALUES (1, 'a', 'x'); CREATE TABLE c AS TABLE t; CREATE TABLE s AS TABLE t;
        ALTER TABLE c ADD CONSTRAINT up FOREIGN KEY {reference} ON DELETE CASCADE ON UPDATE SET NULL""")
    stage(db, row)
    work.rules(table=table, source="s", load="upsert", match="id")
    assert outcome(db) == {"rejected": 1}
    assert db.findings() == {"up_referenced": [1]}
    assert db.rows("TABLE c") == [(1, "a", "x")]


def test_keep_sees_every_version_even_one_that_raises_or_repeats(db, work):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v text, span int4range, EXCLUDE USING gist (span WITH &&))")
    db.run("CREATE TABLE s (id int, v text, span int4range, version text)")
    stage(db, "(1, 'A', '[1,5)', '1'), (1, 'B', '[1,6)', '2'), (1, 'A', '[1,5)', '3'), (2, 'C', NULL, 'x')")
    work.rules({"primary_key": "id", "keep": "version::int DESC"}, source="s", repeats="collapse")
    assert (outcome(db), db.column("SELECT v FROM t")) == ({"inserted": 1, "rejected": 3}, ["A"])


def test_a_replay_does_not_put_a_duplicate_in_the_place_of_the_row_that_was_kept(db, work):
    db.run("CREATE TABLE t (id int PRIMARY KEY, u int); CREATE TABLE s AS TABLE t")
    stage(db, "(1, 5), (1, 6), (1, 7)")
    work.rules({"primary_key": "id", "keep": "u DESC"}, source="s", load="upsert")
    outcome(db)
    assert (outcome(db, replay=1), db.rows("TABLE t")) == ({"stale": 2}, [(1, 7)])


def test_a_batch_that_its_column_cannot_hold_is_wrong_input(db, work, wording):
    db.run("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE s (id int, lot int)")
    work.rules(source="s", batch_column="lot")
    with wording.raises(ruleroute.InputError):
        outcome(db, batch="x1")
