"""Full deliveries, and change feeds."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ruleroute
from shop import ids, outcomes

pytestmark = pytest.mark.any_version

TABLE = "CREATE TABLE t (id int PRIMARY KEY, a int CHECK (a > 0), active boolean DEFAULT '1', gone_on date, by_run int)"
ANY_RATE = {"load": "snapshot", "max_missing_rate": "100%"}


def load(engine, work, rows, header="id,a", **options):
    file = work.write("t.csv", "\n".join([header, *rows.split(), ""]))
    return ruleroute.load(db=engine.url, tables="t", file=file, **options)


def staying(engine):
    return sorted((f.rule, f.row_key.get("id")) for f in ruleroute.findings(db=engine.url).findings if f.row_id is None)


def test_a_tenth_may_be_missing_and_a_rejected_row_is_not(engine, work):
    engine.run(TABLE)
    work.rules(load="snapshot")
    load(engine, work, " ".join(f"{n},1" for n in range(10)))
    cut = load(engine, work, " ".join(f"{n},2" for n in range(8)))
    assert (cut.ok, outcomes(cut)) == (False, {"t": {"held": 8}})
    assert "lacks 2 of 10 rows" in cut.tables[0].blocked_because
    rows = " ".join(f"{n},{n}" for n in range(9))
    expected = {"t": {"updated": 7, "unchanged": 1, "rejected": 1, "missing": 1}}
    assert (outcomes(load(engine, work, rows, dry_run=True)), len(ids(engine, "t"))) == (expected, 10)
    assert (outcomes(load(engine, work, rows)), ids(engine, "t")) == (expected, list(range(9)))
    assert outcomes(ruleroute.load(db=engine.url, replay="open")) == {"t": {"rejected": 1}}
    assert len(ids(engine, "t")) == 9


@pytest.mark.parametrize("record", ["x,1", ",1", "2"])
def test_a_record_without_a_key_holds_the_deletions(engine, work, record):
    engine.run(f"{TABLE};\nINSERT INTO t (id) VALUES (1), (2)")
    work.rules(**ANY_RATE)
    run = load(engine, work, f"1,5 {record}")
    assert (run.ok, outcomes(run), ids(engine, "t")) == (True, {"t": {"updated": 1, "rejected": 1}}, [1, 2])
    assert staying(engine) == [("missing_held", None)]
    assert outcomes(load(engine, work, "1,5")) == {"t": {"unchanged": 1, "missing": 1}}
    assert ruleroute.findings(db=engine.url, open=True).open_rows == 0


def test_a_row_that_others_refer_to_stays_with_its_parents(engine, work):
    engine.run("""CREATE TABLE t (id int PRIMARY KEY, up int CONSTRAINT up REFERENCES t (id));
        CREATE TABLE c (id int PRIMARY KEY, t_id int CONSTRAINT of_c REFERENCES t (id) ON DELETE CASCADE);
        CREATE TABLE d (t_id int);
        INSERT INTO t VALUES (1, NULL), (2, 1), (3, NULL), (4, 3), (5, NULL), (6, NULL), (7, 6), (8, NULL);
        INSERT INTO c VALUES (1, 2);
        INSERT INTO d VALUES (5)""")
    work.tables({"t": ANY_RATE, "d": {"rules": [{"name": "of_d", "foreign_key": "t_id", "references": "t (id)"}]}})
    run = load(engine, work, "7, 9,8", "id,up")
    assert (run.ok, outcomes(run)) == (True, {"t": {"inserted": 1, "updated": 1, "missing": 3}})
    assert staying(engine) == [("of_c_missing", "2"), ("of_d_missing", "5"), ("up_missing", "1"), ("up_missing", "8")]
    assert (ids(engine, "t"), ids(engine, "c")) == ([1, 2, 5, 7, 8, 9], [1])


def test_a_missing_row_is_marked_once_and_is_itself_again_when_it_is_back(engine, work):
    engine.run(TABLE)
    work.rules(**ANY_RATE, missing={"set": {"active": False, "gone_on": "current_date", "by_run": "{{run}}"}})

    def marks():
        return [
            (bool(active), gone_on is not None, run)
            for active, gone_on, run in engine.rows("SELECT active, gone_on, by_run FROM t ORDER BY id")
        ]

    load(engine, work, "1,1 2,1")
    assert outcomes(load(engine, work, "1,1")) == {"t": {"unchanged": 1, "missing": 1}}
    assert outcomes(load(engine, work, "1,1")) == {"t": {"unchanged": 1}}
    assert marks() == [(True, False, None), (False, True, 2)]
    assert outcomes(load(engine, work, "1,1 2,1")) == {"t": {"unchanged": 1, "updated": 1}}
    assert marks() == [(True, False, None)] * 2


def test_a_mark_that_breaks_a_rule_is_a_finding(engine, work):
    engine.run("""CREATE TABLE t (id int PRIMARY KEY, a int, state text,
            CONSTRAINT paid CHECK (a = 0 OR state <> 'it''s gone'));
        INSERT INTO t VALUES (1, 0, 'x'), (2, 5, 'x'), (3, 0, 'x')""")
    work.rules(**ANY_RATE, missing={"set": {"state": "it's gone"}})
    assert outcomes(load(engine, work, "3,0")) == {"t": {"unchanged": 1, "missing": 1}}
    assert staying(engine) == [("paid_missing", "2")]
    assert ids(engine, "t", "id, state") == [(1, "it's gone"), (2, "x"), (3, "x")]


def test_an_old_snapshot_deletes_no_newer_row(engine, work):
    engine.run(f"{TABLE};\nINSERT INTO t (id, a) VALUES (1, 3), (2, 3), (3, 1)")
    work.rules(**ANY_RATE, newer_by="a")
    assert outcomes(load(engine, work, "1,2")) == {"t": {"stale": 1, "missing": 1}}
    assert (ids(engine, "t"), staying(engine)) == ([1, 2], [("missing_newer", "2")])


def test_a_check_says_what_a_snapshot_would_do(db, work):
    db.run(f"{TABLE}; INSERT INTO t (id) VALUES (1), (2); CREATE TABLE s AS SELECT 1 AS id")
    work.rules(load="snapshot", source="s")
    assert [ruleroute.check(db=db.url, store=store).ok for store in (True, False)] == [False, False]
    work.rules(**ANY_RATE, source="s")
    assert (ruleroute.check(db=db.url, store=False).tables[0].rows.missing, db.column("SELECT count(*) FROM t")) == (
        1,
        [2],
    )


def test_a_trigger_that_keeps_a_row_stops_the_load(db, work, wording):
    db.run(f"""{TABLE}; INSERT INTO t (id) VALUES (1);
        CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
        CREATE TRIGGER keep BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION keep()""")
    work.rules(**ANY_RATE)
    dry_run = ruleroute.load(db=db.url, file=work.write("dry.csv", "id,a\n2,1\n"), dry_run=True)
    assert any("trigger keep" in warning for warning in dry_run.warnings)
    with wording.raises(ruleroute.RunError):
        load(db, work, "2,1")
    assert ids(db, "t") == [1]


def test_settings_that_cannot_work_are_refused(db, work, wording):
    db.run(TABLE)
    for wrong in (
        {"load": "upsert", "missing": {"set": {"active": False}}, "max_missing_rate": "5%"},
        {"repeats": "latest"},
        {**ANY_RATE, "missing": {"set": {}}},
        {**ANY_RATE, "missing": {"set": {"id": 0, "activ": False, "a": "abs(a)", "by_run": "{{run}}"}}},
        {**ANY_RATE, "missing": {"set": {"a": "{{run}}"}}},
        {**ANY_RATE, "missing": {"set": {"by_run": "{{line}}"}}},
        {"together": "gone_on"},
    ):
        work.rules(**wrong)
        with wording.raises(ruleroute.InputError):
            load(db, work, "1,1")


_ROWS = st.lists(st.tuples(st.sampled_from("12345"), st.sampled_from("1230"), st.sampled_from("123")), max_size=7)


def test_the_target_follows_a_model_of_snapshots_and_change_feeds(engine, work):
    engine.run("""CREATE TABLE t (id int PRIMARY KEY, a int CHECK (a > 0), v int, src int);
        CREATE TABLE c (t_id int REFERENCES t (id))""")
    seen = set()

    @settings(max_examples=settings().max_examples // 8)
    @given(st.booleans(), st.lists(_ROWS, min_size=2, max_size=3))
    def holds(is_snapshot, nights):
        engine.run("DELETE FROM c;\nDELETE FROM t;\nINSERT INTO t VALUES (5, 1, 1, 0);\nINSERT INTO c VALUES (5)")
        way = ANY_RATE if is_snapshot else {"load": "upsert"}
        work.rules(**way, repeats="latest", newer_by="v", columns={"src": {"from": "{{line}}"}})
        target = {5: (1, 1)}
        for night in nights:
            rows = [tuple(map(int, row)) for row in night]
            latest = {key: max(v for other, _, v in rows if other == key) for key, _, _ in rows}
            stale = [key for key in latest.keys() & target.keys() if latest[key] < target[key][1]]
            values = {key: {a for other, a, v in rows if (other, v) == (key, latest[key])} for key in latest}
            has_stale = any(values[key] != {0} for key in stale)
            for key in latest.keys() - stale:
                if len(values[key]) == 1 and values[key] != {0}:
                    target[key] = (min(values[key]), latest[key])
            for key in target.keys() - latest.keys() - {5} if is_snapshot else ():
                if not (has_stale and target[key][1] > max(latest.values())):
                    del target[key]
            seen.update(outcomes(load(engine, work, " ".join(map(",".join, night)), "id,a,v"))["t"])
            assert ids(engine, "t", "id, a, v") == sorted((key, *row) for key, row in target.items())

    holds()
    assert seen >= {"inserted", "updated", "repeated", "rejected", "missing"}


def test_the_files_of_two_nights_are_not_one_snapshot(engine, work):
    engine.run(TABLE)
    work.rules(**ANY_RATE, repeats="collapse")
    work.write("in/t-1.csv", "id,a\n1,1\n2,1\n")
    work.write("in/t-2.csv", "id,a\n3,1\n")
    assert outcomes(ruleroute.load(db=engine.url, folder="in")) == {"t": {"inserted": 3}}
    work.write("in/t-3.csv", "id,a\n1,1\n4,1\n")
    assert outcomes(ruleroute.load(db=engine.url, folder="in")) == {"t": {"held": 5}}
