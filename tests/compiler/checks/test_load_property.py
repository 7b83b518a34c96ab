"""Generated targets and dirty text batches, with no rule written. The target itself is the oracle."""

from dataclasses import asdict

import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ruleroute

NUMBERS = ["1", "2", "3", "0", "-1", " 2", "1.5", "0.004", "99.995", "40000", "1e3", "NaN", "", "x"]
TEXTS = ["a", "A", "ab", "ab  ", "abcd", "", "1"]
# Each type with values, and with tests that a CHECK can make of a column {}.
TYPES = {
    **{name: (NUMBERS, ["{} > 0", "6 / {} > 2"]) for name in ("int2", "numeric(4,2)", "real", "positive")},
    **{name: (TEXTS, ["{} <> 'ab'", "length({}) < 2", "{}::int > 0"]) for name in ("varchar(3)", "char(2)", "text")},
    "date": (["2024-02-29", "2023-02-29", "1999-01-01", "x"], ["{} > '2000-01-01'"]),
    "mood": (["low", "high", "HIGH"], ["{} > 'low'"]),
    "int2[]": (["{1}", "{1,40000}", "{}", "1"], ["cardinality({}) > 0"]),
}
SETUP = """DROP SCHEMA IF EXISTS public, ruleroute CASCADE; CREATE SCHEMA public;
    CREATE TYPE mood AS ENUM ('low', 'high'); CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0);
    CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (1), (2);
    CREATE TABLE s (id text, up text, a text, b text);"""
PARTITIONS = """ PARTITION BY RANGE (id); CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (0) TO (4);
    CREATE TABLE t2 PARTITION OF t (up NOT NULL) FOR VALUES FROM (4) TO (8)"""


@st.composite
def cases(draw):
    def maybe(*options):
        return draw(st.sampled_from(["", "", *options]))

    partitioned = draw(st.booleans())
    columns = []
    values = []
    for name in "ab":
        kind = draw(st.sampled_from(sorted(TYPES)))
        checks = [f" CHECK ({test.format(name)})" for test in TYPES[kind][1]]
        key = "" if partitioned else maybe(" UNIQUE", " UNIQUE NULLS NOT DISTINCT")
        columns.append(f"{name} {kind}{maybe(' NOT NULL')}{maybe(*checks)}{key}")
        values.append(st.sampled_from([*TYPES[kind][0][:3], *TYPES[kind][0], None]))
    columns += filter(None, [maybe("g int2 GENERATED ALWAYS AS (id * 5000) STORED", "d int DEFAULT 3 CHECK (d <> id)")])
    table = (
        f"CREATE TABLE t (id int PRIMARY KEY, up int{maybe(' REFERENCES p', ' REFERENCES t')}, {', '.join(columns)})"
    )
    ids = st.sampled_from([*"123456789", "x", None])
    rows = st.lists(st.tuples(ids, st.sampled_from(["1", "2", "3", None, None, "x"]), *values), max_size=8)
    loading = draw(
        st.sampled_from([{}, {}, {"load": "upsert"}, {"repeats": "collapse"}, {"load": "upsert", "keep": "a"}])
    )
    if partitioned:
        table += PARTITIONS
    return table, loading, draw(rows), draw(rows)


def accepted_one_at_a_time(db, rows, *, upsert):
    """What the target holds afterwards. Rounds go on while they help, since a parent may come after its child."""
    insert = "INSERT INTO t (id, up, a, b) VALUES ({})"
    if upsert:
        insert += " ON CONFLICT (id) DO UPDATE SET (up, a, b) = ROW(excluded.up, excluded.a, excluded.b)"
    # Blank text is NULL, except in a column of text.
    is_text = db.column("""SELECT typcategory = 'S' FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
        WHERE attrelid = 't'::regclass AND attnum BETWEEN 1 AND 4 ORDER BY attnum""")
    rows = [[value if text else value or None for value, text in zip(row, is_text, strict=True)] for row in rows]
    with db.connection.transaction(force_rollback=True):
        waiting = None
        while waiting != rows:
            waiting, rows = rows, []
            for row in waiting:
                try:
                    with db.connection.transaction():
                        db.run(insert.format(", ".join("NULL" if value is None else f"'{value}'" for value in row)))
                except (psycopg.DataError, psycopg.IntegrityError):
                    rows.append(row)
        return db.column("SELECT t::text FROM t ORDER BY id")


@pytest.mark.any_version
def test_a_load_never_fails_accounts_for_every_row_and_takes_what_the_target_would(db, work):
    compared = []

    @settings(max_examples=settings().max_examples // 3)
    @given(cases())
    def holds(case):
        table, loading, *batches = case
        db.run(SETUP + table)
        rules = [{"primary_key": "id", "keep": loading["keep"]}] if "keep" in loading else []
        work.rules(*rules, source="s", **{key: value for key, value in loading.items() if key != "keep"})
        for batch in batches:
            db.run("TRUNCATE s")
            db.connection.cursor().executemany("INSERT INTO s VALUES (%s, %s, %s, %s)", batch)
            expected = accepted_one_at_a_time(db, batch, upsert="load" in loading)
            (before,) = db.column("SELECT count(*) FROM t")
            run = ruleroute.load(db=db.url, decimal=".")
            rows = asdict(run.tables[0].rows)
            assert rows.pop("input") == len(batch) == sum(rows.values()) - rows["passed"]
            assert db.column("SELECT count(*) FROM t") == [before + rows["inserted"]]
            flagged = f"SELECT DISTINCT row_id FROM ruleroute.finding WHERE run_id = {run.run_id} AND severity = 'E'"
            kept = db.column(f"SELECT row_id FROM ruleroute.quarantine WHERE run_id = {run.run_id} ORDER BY 1")
            assert (kept, len(kept)) == (sorted(db.column(flagged)), rows["rejected"])
            # Rows that refer to each other go in together, though neither would alone.
            ups = {row[0]: row[1] for row in batch}
            circular = "REFERENCES t" in table and any(
                up != key and key in (ups.get(up), ups.get(ups.get(up))) for key, up in ups.items() if key
            )
            if not (run.tables[0].rates.duplicate or circular):
                assert db.column("SELECT t::text FROM t ORDER BY id") == expected
                compared.append((rows["inserted"], rows["rejected"]))

    holds()
    assert all(map(sum, zip(*compared, strict=True)))
