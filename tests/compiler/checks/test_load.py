import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ruleroute
from support import counts


def staged(db, *tables):
    """Each table as `name (columns)`, with a staging table s_name that has no constraints."""
    for table in tables:
        name = table.split()[0]
        db.run(f"CREATE TABLE {table}; CREATE TABLE s_{name} AS TABLE {name}")


def ids(db, table):
    return db.column(f"SELECT id FROM {table} ORDER BY 1")


def spec(name, *rules, **settings):
    return {name: {"source": f"s_{name}", "rules": [{"primary_key": "id"}, *rules], **settings}}


@pytest.fixture
def family(db, work):
    """Children are listed first. Parent 1 is in the target, 2 passes, 3 is rejected, and 4 is nowhere."""
    staged(db, "parent (id int PRIMARY KEY, cap int)", "child (id int PRIMARY KEY, up int REFERENCES parent, n int)")
    db.run("INSERT INTO parent VALUES (1, 10); INSERT INTO s_parent VALUES (2, 20), (3, -1)")
    db.run("INSERT INTO s_child VALUES (1, 1, 5), (2, 2, 5), (3, 3, 5), (4, 4, 5), (5, NULL, 5), (6, 2, 21)")
    reference = {"name": "up", "foreign_key": "up", "references": "parent"}
    capped = {"name": "cap", "check": "n <= (SELECT cap FROM parent WHERE parent.id = up)"}
    work.tables(spec("child", reference, capped) | spec("parent", {"name": "positive", "check": "cap > 0"}))


def test_a_child_needs_a_parent_that_is_in_the_target_or_passes(db, family):
    predicted = ruleroute.check(db=db.url, store=False)
    run = ruleroute.load(db=db.url)
    assert [table.table for table in run.tables] == ["public.parent", "public.child"]
    assert db.findings() == {"positive": [3], "up": [3, 4], "cap": [6]}
    assert (ids(db, "parent"), ids(db, "child")) == ([1, 2], [1, 2, 5])
    assert counts(predicted, 1) == counts(run, 1)


def test_a_parent_that_is_not_part_of_the_run_counts_only_with_its_target(db, family):
    ruleroute.load(db=db.url, tables="child")
    assert (ids(db, "parent"), ids(db, "child")) == ([1], [1, 5])


def test_a_second_load_changes_nothing(db, family):
    first = ruleroute.load(db=db.url)
    second = ruleroute.load(db=db.url)
    assert [(t.rows.inserted, t.rows.unchanged, t.rows.rejected) for t in second.tables] == [(0, 1, 1), (0, 3, 3)]
    assert counts(first, 1) == counts(second, 1)


def test_a_changed_row_collides_with_the_target_and_does_not_replace_it(db, family):
    db.run("INSERT INTO s_parent VALUES (1, 11)")
    ruleroute.load(db=db.url)
    assert (db.findings()["primary_key"], db.column("SELECT cap FROM parent WHERE id = 1")) == ([1], [10])


def test_a_refusal_by_the_target_rolls_back_every_table(db, work, family, wording):
    db.run("""
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''unwritten''; END';
        CREATE TRIGGER refuse BEFORE INSERT ON child EXECUTE FUNCTION refuse()""")
    done = work.cli("load", "--db", db.url)
    assert done.exit_code == 3
    wording(done.stderr, varying="unwritten")
    assert (ids(db, "parent"), ids(db, "child")) == ([1], [])


def test_rows_that_a_trigger_swallows_roll_the_load_back(db, family, wording):
    db.run("""
        CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
        CREATE TRIGGER skip BEFORE INSERT ON child FOR EACH ROW WHEN (NEW.id = 2) EXECUTE FUNCTION skip()""")
    with wording.raises(ruleroute.RunError):
        ruleroute.load(db=db.url)
    assert ids(db, "parent") == [1]


link = st.one_of(st.none(), st.integers(0, 7))
batch = st.lists(st.tuples(st.integers(0, 6), link, link, st.sampled_from([1, 1, 1, 1, 0])), max_size=7)


@pytest.mark.any_version
def test_in_a_cycle_the_rows_that_load_are_those_whose_ancestors_all_do(db, work):
    staged(db, "a (id int, own int, other int, ok int)", "b (id int, own int, other int, ok int)")
    tables = {}
    for name, other in ("ab", "ba"):
        references = [{"foreign_key": "own", "references": name}, {"foreign_key": "other", "references": other}]
        tables |= spec(name, {"check": "ok = 1"}, *references)
    work.tables(tables)
    work.roll_out(db)

    @settings(max_examples=settings().max_examples // 4)
    @given(batch, batch)
    def holds(a, b):
        db.run("TRUNCATE a, b, s_a, s_b; INSERT INTO a (id) VALUES (7)")
        good = {("a", 7): []}
        for name, other, rows in (("a", "b", a), ("b", "a", b)):
            db.connection.cursor().executemany(f"INSERT INTO s_{name} VALUES (%s, %s, %s, %s)", rows)
            for key, own, across, ok in rows:
                if ok and [row[0] for row in rows].count(key) == 1:
                    good[name, key] = [link for link in ((name, own), (other, across)) if link[1] is not None]
        while fallen := [row for row, parents in good.items() if not all(parent in good for parent in parents)]:
            del good[fallen[0]]
        predicted = ruleroute.check(db=db.url, store=False)
        run = ruleroute.load(db=db.url)
        assert {(name, key) for name in "ab" for key in ids(db, name)} == set(good)
        assert [counts(predicted, n) for n in (0, 1)] == [counts(run, n) for n in (0, 1)]

    holds()


@pytest.mark.parametrize(("tolerate", "loaded"), [("1", [1, 2, 3]), ("10%", [3])])
def test_a_tolerated_orphan_does_not_take_its_children_along(db, work, tolerate, loaded):
    staged(db, "t (id int, up int)")
    db.run("INSERT INTO s_t VALUES (1, 9), (2, 1), (3, NULL)")
    work.tables(spec("t", {"foreign_key": "up", "references": "t", "tolerate": tolerate}))
    ruleroute.load(db=db.url)
    assert ids(db, "t") == loaded


def test_a_cascade_that_cannot_be_settled_is_refused(db, work, wording):
    staged(db, "t (id int, team int, up int)")
    db.run("INSERT INTO s_t VALUES (1, 1, 9), (2, 1, 9), (3, 3, 1), (4, 4, 3)")
    work.tables(spec("t", {"foreign_key": "up", "references": "t (team)"}))
    with wording.raises(ruleroute.RunError):
        ruleroute.load(db=db.url)
    assert ids(db, "t") == []


@pytest.mark.parametrize(
    ("rule", "gate", "held"),
    [
        ({"check": "id > 1"}, {"gate": "batch"}, 3),
        ({"check": "id > 1"}, {"max_reject_rate": "24%"}, 3),
        ({"check": "id > 1"}, {"max_reject_rate": "25%"}, 0),
        ({"check": "id > 1", "severity": "W"}, {"gate": "batch"}, 0),
        ({"check": "sum(id) < 10"}, {}, 4),
        ({"check": "sum(id) < 10", "severity": "W"}, {}, 0),
    ],
)
def test_a_held_batch_loads_nothing_and_keeps_its_findings(db, work, rule, gate, held):
    staged(db, "t (id int)", "u (id int)")
    db.run("INSERT INTO s_t VALUES (1), (2), (3), (4); INSERT INTO s_u VALUES (1)")
    work.tables(spec("t", rule, **gate) | spec("u"))
    assert work.cli("load", "--db", db.url).exit_code == (1 if held else 0)
    assert db.column("SELECT held FROM ruleroute.table_result ORDER BY table_name") == [held, 1 if held else 0]
    assert ids(db, "u") == ([] if held else [1])
    assert db.column("SELECT count(*) FROM ruleroute.finding") == [1]


def test_columns_that_the_target_fills_itself(db, work, wording):
    db.run("""
        CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, ref int, qty int, rate int DEFAULT 10,
                        total int GENERATED ALWAYS AS (qty * rate) STORED, sys_warning int);
        CREATE TABLE s (ref int, qty int, sys_warning int DEFAULT 99);
        INSERT INTO s VALUES (1, 2), (2, 20), (3, 7)""")
    rules = [{"primary_key": "id"}, {"unique": "ref"}, {"not_null": ["id", "rate"]}, {"check": "total < 100"}]
    work.rules(*rules, {"check": "qty < 5", "severity": "W"}, source="s", counters=True)
    for _ in range(2):
        ruleroute.load(db=db.url)
        assert db.rows("SELECT * FROM t ORDER BY 1") == [(1, 1, 2, 10, 20, 0), (2, 3, 7, 10, 70, 1)]
    work.rules({"check": "id > 0"}, source="s")
    with wording.raises(ruleroute.InputError):
        ruleroute.check(db=db.url)


def test_a_source_that_is_also_a_target_is_read_as_it_was(db, work):
    db.run("CREATE TABLE raw (id int); CREATE TABLE core (id int); CREATE TABLE mart (id int)")
    db.run("INSERT INTO raw VALUES (-1); INSERT INTO core VALUES (1)")
    work.tables({"core": {"source": "raw"}, "mart": {"source": "core", "rules": [{"check": "id > 0"}]}})
    ruleroute.load(db=db.url)
    assert (ids(db, "core"), ids(db, "mart")) == ([-1, 1], [1])


def test_columns_without_a_place_and_tables_without_a_key_are_named(db, work, wording):
    db.run("CREATE TABLE t (email text, a int); CREATE TABLE s (emial text, a int)")
    work.rules(source="s")
    refused = work.cli("load", "--db", db.url)
    assert refused.exit_code == 2
    wording(refused.stderr)
    db.run("ALTER TABLE s RENAME emial TO loaded_at")
    loaded = work.cli("load", "--db", db.url)
    assert loaded.exit_code == 0
    wording(loaded.stderr)


def test_a_lookup_in_a_table_that_the_run_is_still_to_load_is_refused(db, work, wording):
    db.run("CREATE TABLE p (id serial, code text); CREATE TABLE t (p int); CREATE TABLE s AS SELECT 'a' AS code")
    lookup = {"p": {"from": "(SELECT id FROM p AS x WHERE x.code = s.code)"}}
    work.tables({"p": {"source": "s"}, "t": {"source": "s", "columns": lookup}})
    with wording.raises(ruleroute.InputError):
        ruleroute.load(db=db.url)
    for table in "pt":
        ruleroute.load(db=db.url, tables=table)
    assert db.rows("TABLE t") == [(1,)]


def test_a_row_that_is_in_the_target_takes_part_in_a_key_with_its_stored_values(db, work):
    db.run("""
        CREATE TABLE t (id int PRIMARY KEY, email text, deleted bool DEFAULT false);
        INSERT INTO t VALUES (1, 'a', true);
        CREATE TABLE s (id int, email text); INSERT INTO s VALUES (1, 'a'), (2, 'a')""")
    work.rules({"unique": "email", "where": "NOT deleted"}, source="s")
    rows = ruleroute.load(db=db.url).tables[0].rows
    assert (rows.unchanged, rows.inserted, ids(db, "t")) == (1, 1, [1, 2])


@pytest.mark.parametrize(
    ("parent", "child", "values"),
    [
        ("char(3)", "text", "'DE ', 'XX'"),
        ('text COLLATE "C"', 'text COLLATE "POSIX"', "'DE', 'de'"),
        ("text", "char(3)", "'DE', 'AT'"),
    ],
)
def test_a_reference_is_judged_as_its_foreign_key_would(db, work, parent, child, values):
    db.run(f"CREATE TABLE p (code {parent} PRIMARY KEY); CREATE TABLE heir () INHERITS (p)")
    db.run("INSERT INTO p VALUES ('DE'); INSERT INTO heir VALUES ('AT')")
    staged(db, f"t (id int, code {child} REFERENCES p)")
    db.run(f"INSERT INTO s_t SELECT n, code FROM unnest(ARRAY[{values}]) WITH ORDINALITY u (code, n)")
    work.tables(spec("t", {"name": "up", "foreign_key": "code", "references": "p"}))
    ruleroute.load(db=db.url)
    assert (db.findings(), ids(db, "t")) == ({"up": [2]}, [1])


def test_a_subquery_may_give_a_staged_parents_column_its_schema(db, work, family):
    test = "EXISTS (SELECT FROM public.parent WHERE public.parent.id = up AND cap > 15)"
    work.tables(spec("child", {"name": "rich", "check": test}) | spec("parent"))
    ruleroute.check(db=db.url)
    assert db.findings() == {"rich": [1, 3, 4, 5], "child_up_fkey": [4]}


def test_types_that_an_insert_would_not_convert_are_refused(db, work, wording):
    db.run("CREATE TABLE t (a boolean); CREATE TABLE s (a int); INSERT INTO s VALUES (5)")
    work.rules(source="s")
    with wording.raises(ruleroute.InputError):
        ruleroute.load(db=db.url)


def test_a_row_whose_key_is_null_is_known_again_only_with_its_input(db, work, wording):
    db.run("CREATE TABLE t (id serial PRIMARY KEY, code text UNIQUE); CREATE TABLE s AS SELECT NULL::text AS code")
    work.rules(source="s")
    wording(ruleroute.load(db=db.url).warnings[0])
    assert ruleroute.load(db=db.url).tables[0].rows.unchanged == 1
    work.rules({"not_null": "code"}, source="s")
    assert ruleroute.load(db=db.url).warnings == ()


def test_checks_sql_without_types_knows_a_loaded_row_by_a_unique_rule(db, work):
    db.run("CREATE TABLE t (id int, at date DEFAULT now()); CREATE TABLE s (id int); INSERT INTO s VALUES (1), (2)")
    work.rules({"unique": "id"}, source="s")
    ruleroute.load(db=db.url)
    ruleroute.compile(out="out")
    assert db.script("out/checks.sql") == [["public.t", "id_unique", "E", "0"]]
