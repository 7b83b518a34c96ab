"""Rows that load all or not at all: `together` and `reject_parent`."""

from collections import defaultdict

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import ruleroute
from shop import SCHEMA, TABLES, deliver, edit, ids, outcomes

pytestmark = pytest.mark.any_version

OFF_BALANCE = """SELECT o.id FROM orders o LEFT JOIN lines l ON l.order_id = o.id
    GROUP BY o.id, o.total HAVING sum(l.amount) <> o.total"""


@pytest.fixture
def load(engine, work):
    engine.run(f"{SCHEMA}INSERT INTO customers (id, email) VALUES (1, 'a@b')")
    work.tables({name: TABLES[name] for name in ("orders", "lines")})
    nights = iter(range(99))

    def run(**rows):
        options = {"folder": deliver(work, str(next(nights)), **rows)} if rows else {"replay": "open"}
        done = ruleroute.load(db=engine.url, **options)
        assert engine.rows(OFF_BALANCE) == []
        return done

    return run


def found(run):
    return {rule.name: rule.findings for table in run.tables for rule in table.rules if rule.findings}


def test_an_order_that_is_there_changes_with_all_its_lines_or_not_at_all(engine, load):
    load(orders="1,1,3 2,1,3 3,1,3", lines="1,1,1 1,2,2 2,1,3 3,1,3")
    run = load(orders="1,1,4 2,9,4 3,1,4", lines="1,1,5 1,2,-1 2,1,4 3,1,4")
    assert found(run) == {"positive": 1, "customer": 1, "lines_together": 1, "of_order_together": 2}
    assert ids(engine, "orders", "id, total") == [(1, 3), (2, 3), (3, 4)]


def test_lines_without_their_order_are_held_to_its_total(engine, load):
    load(orders="1,1,3 2,1,3", lines="1,1,1 1,2,2 2,1,3")
    run = load(lines="1,1,2 1,2,1 2,2,5")
    assert (outcomes(run), found(run)) == ({"lines": {"updated": 2, "rejected": 1}}, {"orders_adds_up": 1})


def test_a_line_that_moves_is_held_to_the_order_that_it_leaves(engine, work):
    engine.run("""CREATE TABLE orders (id int PRIMARY KEY, total int);
        CREATE TABLE lines (id int PRIMARY KEY, order_id int, amount int);
        INSERT INTO orders VALUES (1, 3), (2, 5), (3, 3), (4, 5);
        INSERT INTO lines VALUES (1, 1, 1), (2, 1, 2), (3, 2, 5), (4, 3, 1), (5, 3, 2), (6, 4, 5)""")
    work.tables({name: TABLES[name] for name in ("orders", "lines")})
    work.write("in/orders.csv", "id,total\n2,7\n3,1\n4,8\n")
    work.write("in/lines.csv", "id,order_id,amount\n2,2,2\n5,4,2\n")
    run = ruleroute.load(db=engine.url, folder="in")
    assert outcomes(run) == {"orders": {"rejected": 3}, "lines": {"rejected": 2}}
    assert engine.rows(OFF_BALANCE) == []


def test_a_line_that_is_sent_again_alone_lets_its_order_load(engine, load):
    load(orders="1,1,3", lines="1,1,1 1,2,-2")
    assert outcomes(load(lines="1,2,2")) == {"lines": {"rejected": 1}}
    assert outcomes(load()) == {"orders": {"inserted": 1}, "lines": {"inserted": 2, "stale": 1}}
    assert ruleroute.findings(db=engine.url, open=True).open_rows == 0


@pytest.mark.parametrize("line", ["x,2,2", "1,2", ",2,2"])
def test_a_line_that_does_not_show_its_order_holds_the_batch(engine, load, line):
    run = load(orders="1,1,1", lines=f"1,1,1 {line}")
    assert (run.ok, ids(engine, "orders")) == (False, [])
    assert any("does not show with which" in table.blocked_because for table in run.tables)


def test_no_replay_or_dismissal_parts_an_order_from_its_lines(engine, work, load):
    work.tables({"orders": {"load": "upsert"}, "lines": TABLES["lines"]})
    load(orders="1,1,3", lines="1,1,1 1,2,-2")
    with pytest.raises(ruleroute.InputError, match=r"belong with open rows of \w+.lines"):
        ruleroute.load(db=engine.url, tables="orders", replay=1)
    run = ruleroute.load(db=engine.url, tables="orders", replay="open")
    assert outcomes(run) == {"orders": {"rejected": 1}, "lines": {"rejected": 2}}
    dismissal = ruleroute.dismiss(db=engine.url, run=1, rule_names="positive", reason="cancelled")
    assert [sum(rows.values()) for rows in (dismissal.dismissed, dismissal.along)] == [1, 2]
    assert (load().tables, ids(engine, "orders")) == ((), [])


def test_a_duplicate_that_keep_passes_over_takes_nothing_along(engine, work):
    engine.run("CREATE TABLE t (id int PRIMARY KEY, batch int, v int)")
    work.rules({"primary_key": "id", "keep": "v DESC"}, together="batch", load="upsert")
    run = ruleroute.load(db=engine.url, file=work.write("t.csv", "id,batch,v\n1,1,1\n1,1,2\n2,1,1\n"))
    assert (outcomes(run), ids(engine, "t", "id, v")) == ({"t": {"inserted": 2, "rejected": 1}}, [(1, 2), (2, 1)])


def test_a_snapshot_of_lines_leaves_those_of_a_rejected_order(engine, work, load):
    snapshot = {"load": "snapshot", "max_missing_rate": "100%"}
    work.tables({name: TABLES[name] | snapshot for name in ("orders", "lines")})
    load(orders="1,1,3 2,1,3 3,1,3", lines="1,1,1 1,2,2 2,1,1 2,2,2 3,1,3")
    run = load(orders="1,1,1 2,9,1", lines="1,1,1 2,1,1")
    assert outcomes(run) == {
        "orders": {"updated": 1, "rejected": 1, "missing": 1},
        "lines": {"unchanged": 1, "rejected": 1, "missing": 2},
    }
    assert ids(engine, "lines", "order_id, n") == [(1, 1), (2, 1), (2, 2)]


def test_without_a_server_the_same_rows_fall(work):
    work.write("schema.sql", SCHEMA)
    work.tables({name: TABLES[name] for name in ("customers", "orders", "lines")}, ddl="schema.sql")
    deliver(work, "in", customers="1,a@b,12345", orders="1,1,3 2,1,3 3,1,9", lines="1,1,3 2,1,4 2,2,-1 3,1,1")
    run = ruleroute.check(folder="in", store=False)
    assert {table.table: table.rows.passed for table in run.tables} == dict.fromkeys(
        ("public.customers", "public.orders", "public.lines"), 1
    )


_KEYS = st.sampled_from([1, 2, 3, 4])
_ORDERS = st.lists(st.tuples(_KEYS, st.sampled_from([1, 1, 1, 1, 9])), max_size=4, unique_by=lambda order: order[0])
_LINES = st.lists(st.tuples(_KEYS, st.sampled_from([1, 2, 3]), st.sampled_from([1, 2, 2, 3, 3, -1, "x"])), max_size=6)
_WAYS = st.sampled_from(["insert", "upsert", "upsert", "snapshot"])


def test_no_order_is_ever_incomplete_or_off_its_total(engine, work):
    """Deliveries and replays in turn. A total is right for the lines that its batch brings."""
    engine.run(f"{SCHEMA}INSERT INTO customers (id, email) VALUES (1, 'a@b')")
    seen = defaultdict(int)

    @settings(max_examples=settings().max_examples // 12)
    @given(_WAYS, _WAYS, st.lists(st.tuples(_ORDERS, _LINES), min_size=2, max_size=3))
    @example("upsert", "snapshot", [([(1, 1)], [(1, 1, 1), (1, 2, 2)]), ([(1, 1), (2, 9)], [(1, 1, 3), (2, 1, 1)])])
    def holds(of_orders, of_lines, nights):
        engine.run("DELETE FROM lines;\nDELETE FROM orders")
        store = f"store_{seen['stores']}"
        seen["stores"] += 1
        ways = {name: {"load": way} for name, way in (("orders", of_orders), ("lines", of_lines))}
        for way in (way for way in ways.values() if way["load"] == "snapshot"):
            way["max_missing_rate"] = "100%"
        work.tables({name: TABLES[name] | way for name, way in ways.items()})
        for orders, lines in nights:
            totals = {key: sum(a for o, _, a in lines if o == key and a != "x") for key, _ in orders}
            listed = [f"{key},{customer},{totals[key]}" for key, customer in orders]
            deliver(work, "in", orders=" ".join(listed), lines=" ".join(",".join(map(str, line)) for line in lines))
            run = ruleroute.load(db=engine.url, folder="in", store_schema=store)
            rejected = ruleroute.findings(db=engine.url, rows=True, store_schema=store).rows
            fallen = {int(row.data.get("order_id") or row.data["id"]) for row in rejected}
            counts = outcomes(run)
            # All rows of a fallen order are rejected, and all the others are in the target.
            assert len(rejected) == sum(row[0] in fallen for row in (*orders, *lines))
            assert {line for line in lines if line[0] not in fallen} <= {*ids(engine, "lines", "order_id, n, amount")}
            assert engine.rows(OFF_BALANCE) == []
            for name, count in (*counts["orders"].items(), *counts["lines"].items()):
                seen[name] += count
        for name, count in (
            outcomes(ruleroute.load(db=engine.url, replay="open", store_schema=store)).get("lines", {}).items()
        ):
            seen[name] += count
        assert engine.rows(OFF_BALANCE) == []

    holds()
    assert all(seen[name] for name in ("inserted", "rejected", "missing"))


@pytest.mark.parametrize("key", ["unique", "exclusion"])
def test_a_successor_takes_over_from_the_version_that_closes(engine, work, key):
    engine.run("""CREATE TABLE t (id int PRIMARY KEY, person int, starts int, ends int, pay int CHECK (pay > 0));
        INSERT INTO t VALUES (1, 1, 0, NULL, 1), (2, 2, 0, NULL, 1), (3, 3, 0, NULL, 1),
            (4, 4, 0, NULL, 1), (5, 4, -9, 0, 1)""")
    if key == "unique":
        work.rules({"unique": "person", "where": "ends IS NULL"}, load="upsert", together="person")
    elif engine.dialect == "postgres":
        engine.run("CREATE EXTENSION btree_gist")
        work.rules(
            {"exclusion": ["person WITH =", "int4range(starts, ends) WITH &&"]}, load="upsert", together="person"
        )
    else:
        pytest.skip("it has no exclusions")
    if engine.dialect == "postgres":
        ruleroute.apply(db=engine.url)
    else:
        engine.run("CREATE UNIQUE INDEX one_current ON t (person) WHERE ends IS NULL")
        if "index filters in its catalog" in engine.lacks:
            engine.run("DROP INDEX one_current ON t")
    # 2 has a bad closing, 3 does not close, and 4 hands over from one update to another.
    rows = "11,1,5,,2 1,1,0,5,1 12,2,5,,2 2,2,0,5,0 13,3,5,,2 3,3,0,,2 5,4,5,,1 4,4,0,5,1".split()
    run = ruleroute.load(db=engine.url, file=work.write("t.csv", "\n".join(["id,person,starts,ends,pay", *rows])))
    assert outcomes(run) == {"t": {"inserted": 1, "updated": 1, "rejected": 6}}
    assert ids(engine, "t WHERE ends IS NULL") == [2, 3, 4, 11]


def test_an_order_that_is_sent_again_with_fewer_lines_loads_so(engine, load):
    load(orders="1,2,30", lines="1,1,10 1,2,20")
    load(orders="1,2,10", lines="1,1,10")
    engine.run("INSERT INTO customers (id, email) VALUES (2, 'a@b')")
    load()
    assert (ids(engine, "orders", "id, total"), ids(engine, "lines", "order_id, n")) == ([(1, 10)], [(1, 1)])


@pytest.mark.parametrize(
    ("settings", "nights", "expected"),
    [
        ({"newer_by": "v"}, ['"v": 5, "x": 1', '"v": 3, "x": 2'], [(5, 1)]),
        ({}, ['"v": 5', '"x": 2'], [(5, 2)]),
    ],
    ids=["version", "columns"],
)
def test_a_replay_loses_no_version_of_a_bound_row(db, work, settings, nights, expected):
    db.run("CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE t (id int PRIMARY KEY, p int REFERENCES p, v int, x int)")
    work.rules(load="upsert", together="p", **settings)
    for night in nights:
        ruleroute.load(db=db.url, file=work.write("t.jsonl", f'{{"id": 1, "p": 1, {night}}}\n'))
    db.run("INSERT INTO p VALUES (1)")
    ruleroute.load(db=db.url, replay="open")
    assert (db.rows("SELECT v, x FROM t"), ruleroute.findings(db=db.url, open=True).open_rows) == (expected, 0)


def test_an_order_whose_key_is_corrected_takes_its_lines_along(engine, work, load):
    work.tables({"orders": {"rules": []}, "lines": TABLES["lines"]})
    load(orders="2x,1,3", lines="2,1,3")
    ruleroute.findings(db=engine.url, tables="orders", rows=True, out="rejects.xlsx")
    edit("rejects.xlsx", {("orders", "2x"): {"id": "2"}})
    run = ruleroute.load(db=engine.url, fixes="rejects.xlsx")
    assert outcomes(run) == {"orders": {"inserted": 1}, "lines": {"inserted": 1}}


@pytest.mark.parametrize("orders", ["1,0,1 2,3,5", "2,3,5"], ids=["stale", "marked"])
def test_the_lines_of_an_order_that_stays_as_it_is_are_not_deleted(engine, work, orders):
    engine.run("""CREATE TABLE orders (id int PRIMARY KEY, total int, v int, gone int);
        CREATE TABLE lines (order_id int, n int, amount int, PRIMARY KEY (order_id, n));
        INSERT INTO orders VALUES (1, 3, 5, NULL), (2, 3, 5, NULL);
        INSERT INTO lines VALUES (1, 1, 3), (2, 1, 3)""")
    snapshot = {"load": "snapshot", "max_missing_rate": "100%"}
    total = {"check": "total = (SELECT coalesce(sum(l.amount), 0) FROM lines l WHERE l.order_id = orders.id)"}
    own = {"newer_by": "v", "missing": {"set": {"gone": 1}}, "rules": [total]}
    work.tables({"orders": snapshot | own, "lines": TABLES["lines"] | snapshot})
    work.write("in/orders.csv", "\n".join(["id,total,v", *orders.split()]))
    assert ruleroute.load(db=engine.url, folder=deliver(work, "in", lines="2,1,3")).ok
    assert ids(engine, "lines", "order_id, n") == [(1, 1), (2, 1)]


def test_a_set_that_replaces_missing_rows_waits_for_the_next_snapshot(engine, work):
    engine.run("CREATE TABLE t (id int PRIMARY KEY, person int, pay int);\nINSERT INTO t VALUES (1, 1, 1)")
    settings = {"load": "snapshot", "max_missing_rate": "100%", "together": "person"}
    work.rules({"check": "pay > 0"}, **settings)
    ruleroute.load(db=engine.url, file=work.write("t.csv", "id,person,pay\n2,1,0\n3,2,0\n"))
    work.rules(**settings)
    with pytest.raises(ruleroute.InputError, match="go with the removal"):
        ruleroute.load(db=engine.url, replay=1)
    assert "go with the removal" in ruleroute.load(db=engine.url, replay="open").warnings[0]
    assert ids(engine, "t") == [1, 3]
