"""The scripts, run by psql on tables that hold data."""

import subprocess
import sys

import psycopg
import pytest

import ruleroute
from support import FIXTURES, assert_golden

SHOP = FIXTURES / "scripts"


@pytest.fixture
def shop(db):
    db.script(SHOP / "schema.sql")
    db.run("INSERT INTO ref.country VALUES ('DE'); INSERT INTO core.customer VALUES (1, 1, 'a@b', 'DE', 30, 'new')")
    return db


@pytest.mark.parametrize("dialect", ["postgres", "sqlserver"])
def test_the_scripts_read_as_pinned(dialect):
    for name, text in ruleroute.compile(SHOP / "rules.yml", dialect=dialect).files.items():
        assert_golden(SHOP / dialect / name, text)


@pytest.mark.parametrize("types", ["none", "ddl", "db"])
def test_the_scripts_roll_out_rerun_and_roll_back(shop, work, types):
    before = shop.dump()
    ruleroute.compile(
        SHOP / "rules.yml", out="out", **{"ddl": {"ddl": SHOP / "schema.sql"}, "db": {"db": shop.url}}.get(types, {})
    )
    shop.script("out/constraints.sql")
    assert shop.constraints("core.customer")["fk_customer_country_code"].endswith("NOT VALID")
    assert shop.refuses("INSERT INTO core.customer VALUES (2, 1, 'c@d', NULL, 30, 'new')")
    shop.script("out/validate.sql")
    assert shop.constraints("core.customer") == {
        "pk_customer": "PRIMARY KEY (customer_id)",
        "ck_customer_adult": "CHECK ((NOT (age < 18)))",
        "ck_customer_status_values": "CHECK ((status = ANY (ARRAY['new'::text, 'paid'::text])))",
        "ck_customer_leaves_after_joining": "CHECK ((left_on > joined_on))",
        "uq_customer_badge": "UNIQUE (badge)",
        "fk_customer_country_code": "FOREIGN KEY (country_code) REFERENCES ref.country(code) ON DELETE CASCADE",
    }
    assert shop.not_null("core.customer") == {"customer_id", "country_code"}
    assert shop.refuses("INSERT INTO core.customer VALUES (2, 1, 'a@b', 'DE', 30, 'new')")
    indexes = shop.column("SELECT indexrelid FROM pg_index ORDER BY 1")
    after = shop.dump()

    shop.script("out/constraints.sql", "out/validate.sql")
    assert (shop.dump(), shop.column("SELECT indexrelid FROM pg_index ORDER BY 1")) == (after, indexes)
    assert ruleroute.compile(SHOP / "rules.yml", db=shop.url).constraints == 0

    shop.script("out/rollback.sql", "out/rollback.sql")
    assert shop.dump() == before


def test_a_rollback_half_way_leaves_nothing(shop, work):
    before = shop.dump()
    ruleroute.compile(SHOP / "rules.yml", out="out")
    shop.script("out/constraints.sql", "out/rollback.sql")
    assert shop.dump() == before


def test_a_rollback_spares_what_was_there_before(db, work):
    db.run("CREATE TABLE t (id int PRIMARY KEY, a int NOT NULL, b int CHECK (b > 0)); COMMENT ON COLUMN t.b IS 'Ours.'")
    before = db.dump()
    work.rules({"primary_key": "id"}, {"not_null": ["a", "b"]}, {"check": "b > 0"})
    work.roll_out(db)
    assert db.not_null("t") == {"id", "a", "b"}
    assert db.column("SELECT col_description('t'::regclass, 3)")[0].startswith("Ours.\nruleroute/1 ")
    db.script("out/rollback.sql")
    assert db.dump() == before


def test_another_constraint_of_the_same_name_stops_the_script_and_survives(db, work):
    db.run("CREATE TABLE t (a int CONSTRAINT taken CHECK (a > 0), b int CONSTRAINT also UNIQUE)")
    before = db.dump()
    for rule in ({"check": "a > 5", "constraint": "taken"}, {"unique": "a", "constraint": "also"}):
        work.rules(rule)
        ruleroute.compile(out="out")
        done = db.psql("-f", "out/constraints.sql")
        assert (done.returncode, "already exists" in done.stderr) == (3, True)
        db.script("out/rollback.sql")
        assert db.dump() == before


def test_a_failed_index_build_is_redone_once_the_duplicates_are_gone(db, work):
    db.run("CREATE TABLE t (id int, a int); INSERT INTO t VALUES (1, 7), (2, 7)")
    work.rules({"unique": "a"})
    ruleroute.compile(out="out")
    assert "could not create unique index" in db.psql("-f", "out/constraints.sql").stderr
    db.run("DELETE FROM t WHERE id = 2")
    db.script("out/constraints.sql")
    assert db.rows("SELECT indexrelid::regclass::text, indisvalid FROM pg_index WHERE indrelid = 't'::regclass") == [
        ("uq_t_a", True)
    ]


def test_no_scan_happens_under_a_lock_that_blocks(db, work):
    db.run("CREATE TABLE t (id int, a int); INSERT INTO t VALUES (1, 1)")
    work.rules({"primary_key": "id"}, {"not_null": "a"})
    ruleroute.compile(out="out")
    for name in ("out/constraints.sql", "out/validate.sql"):
        work.write(name, (work.path / name).read_text().replace("messages = warning", "messages = debug1"))
    said = db.psql("-f", "out/constraints.sql").stderr
    assert ("building index" in said, "verifying table" in said) == (True, False)
    said = db.psql("-f", "out/validate.sql").stderr
    # Two VALIDATEs scan. SET NOT NULL and ADD PRIMARY KEY do not.
    assert (said.count("verifying table"), said.count("sufficient to prove")) == (2, 2)


def test_validation_does_not_wait_for_a_writer(db, work):
    db.run("CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE t (a int); INSERT INTO p VALUES (1)")
    work.rules({"check": "a > 0"}, {"foreign_key": "a", "references": "p (id)"})
    ruleroute.compile(out="out")
    db.script("out/constraints.sql")
    with psycopg.connect(db.url) as writer:
        writer.execute("INSERT INTO t VALUES (1)")
        db.script("out/validate.sql")
    assert not any("NOT VALID" in definition for definition in db.constraints("t").values())


def test_keys_of_every_shape(db, work):
    db.run("CREATE TABLE t (a int, b int, c int, d int, email text, gone boolean, span int4range)")
    before = db.dump()
    work.rules(
        {"unique": ["a", "lower(email)", "b + 1"], "where": "NOT gone", "constraint": "partial"},
        {"unique": "b", "nulls": "equal", "constraint": "nulls"},
        {"unique": "c", "index": "true", "constraint": "bare"},
        {"unique": "d", "deferrable": "deferred", "constraint": "late"},
        {"exclusion": "span WITH &&", "where": "NOT gone", "constraint": "apart"},
    )
    work.roll_out(db)
    assert db.constraints("t") == {
        "nulls": "UNIQUE NULLS NOT DISTINCT (b)",
        "late": "UNIQUE (d) DEFERRABLE INITIALLY DEFERRED",
        "apart": "EXCLUDE USING gist (span WITH &&) WHERE ((NOT gone))",
    }
    assert db.column("SELECT indexdef FROM pg_indexes WHERE indexname IN ('bare', 'partial') ORDER BY 1") == [
        "CREATE UNIQUE INDEX bare ON public.t USING btree (c)",
        "CREATE UNIQUE INDEX partial ON public.t USING btree (a, lower(email), ((b + 1))) WHERE (NOT gone)",
    ]
    db.script("out/rollback.sql")
    assert db.dump() == before


def test_tables_that_refer_to_each_other_roll_out_and_back(db, work):
    db.run("CREATE TABLE a (id int, b_id int); CREATE TABLE b (id int, a_id int)")
    before = db.dump()
    work.tables(
        {t: {"rules": [{"foreign_key": f"{o}_id", "references": o}, {"primary_key": "id"}]} for t, o in ("ab", "ba")}
    )
    work.roll_out(db)
    assert sorted(db.constraints("a")) == ["fk_a_b_id", "pk_a"]
    db.script("out/rollback.sql")
    assert db.dump() == before


def test_odd_names_and_text_stay_text(db, work):
    table = '"We$$ird ""T"" :x"'
    column = '"a\'; -- %s \\"'
    db.run(f"CREATE TABLE {table} (id int, {column} text); CREATE TABLE s (LIKE {table})")
    before = db.dump()
    banned = "$$ $q$ :id\n\\echo no\n  -- {}"
    name = "x'; DROP TABLE s; -- $$ %"
    work.rules(
        {"not_null": column},
        {"unique": column},
        {"check": f"{column} <> '{banned}' -- why\n", "name": name, "message": "[red]%s {0} '"},
        table=table,
        source="s",
        key="id",
    )
    work.roll_out(db)
    db.connection.execute("INSERT INTO s VALUES (1, %s), (2, %s)", [banned, banned.replace("\n", "\n    ")])
    assert db.refuses(f"INSERT INTO {table} SELECT * FROM s WHERE id = 1")
    assert db.script("out/checks.sql")[-1][1:] == [name, "E", "1"]
    db.script("out/rollback.sql")
    assert db.dump() == before
    ruleroute.load(db=db.url, store_schema="100% {odd}")
    assert db.column(f"SELECT id FROM {table}") == [2]
    assert db.rows('SELECT rule, message FROM "100% {odd}".finding') == [(name, "[red]%s {0} '")]


def test_the_output_is_the_same_in_every_process(work):
    for seed in "12":
        command = ["env", f"PYTHONHASHSEED={seed}", sys.executable, "-m", "ruleroute", "compile"]
        subprocess.run([*command, "-r", SHOP / "rules.yml", "--ddl", SHOP / "schema.sql", "--out", seed], check=True)
    first, second = ({path.name: path.read_text() for path in (work.path / seed).iterdir()} for seed in "12")
    assert first == second
    assert sorted(first) == ["checks.sql", "constraints.sql", "rollback.sql", "validate.sql"]


def test_a_file_that_someone_else_wrote_is_not_replaced(work):
    work.rules({"not_null": "a"})
    mine = work.write("out/validate.sql", "-- mine")
    done = work.cli("compile", "--out", "out")
    assert done.exit_code == 2
    assert mine.read_text() == "-- mine"
    assert [path.name for path in mine.parent.iterdir()] == ["validate.sql"]


def test_a_key_without_the_partitioning_column_stays_in_the_pipeline(work, wording):
    ddl = "CREATE TABLE t (a int, b int) PARTITION BY RANGE (a)"
    without, whole = work.routed({"unique": "b"}, {"unique": ["b", "a"]}, ddl=ddl)
    assert (without.route, whole.route) == ("pipeline", "unique")
    wording(without.reason)


@pytest.mark.parametrize(
    "tables",
    [
        "CREATE TABLE t (id int) PARTITION BY RANGE (id); CREATE TABLE t1 PARTITION OF t (id NOT NULL) DEFAULT",
        "CREATE TABLE t (id int); CREATE TABLE t0 () INHERITS (t); CREATE TABLE t1 (id int NOT NULL) INHERITS (t0)",
    ],
)
def test_a_rollback_spares_the_not_null_of_a_child_table(db, work, tables):
    db.run(tables)
    work.rules({"not_null": "id"})
    work.roll_out(db)
    assert db.not_null("t") == {"id"}
    db.script("out/rollback.sql")
    assert db.not_null("t1") == {"id"}


def test_a_constraint_that_the_catalog_respells_is_known_by_its_mark(db, work):
    db.run("CREATE TABLE t (span interval)")
    work.rules({"check": "span < '1 day 2 hours'"})
    work.roll_out(db, "v1", db=db.url)
    assert ruleroute.compile(out="v2", db=db.url).constraints == 0
    db.script("v2/rollback.sql")
    assert len(db.constraints("t")) == 1


def test_compiling_again_keeps_the_rollback_of_what_has_been_run(db, work):
    db.run("CREATE TABLE t (id int, s text)")
    before = db.dump()
    work.rules({"not_null": "id"}, {"unique": "s"})
    work.roll_out(db, db=db.url)
    (warning,) = ruleroute.compile(out="out", db=db.url).warnings
    db.script(warning.rpartition(" ")[2])
    assert db.dump() == before


def test_a_not_null_that_is_not_valid_yet_gets_validated(db, work):
    if db.version < 18:
        pytest.skip("NOT NULL NOT VALID came with PostgreSQL 18")
    db.run("CREATE TABLE t (a int); INSERT INTO t VALUES (NULL); ALTER TABLE t ADD CONSTRAINT n NOT NULL a NOT VALID")
    work.rules({"not_null": "a"})
    for options in ({}, {"db": db.url}):
        ruleroute.compile(out="out", **options)
        db.script("out/constraints.sql")
        assert "contains null values" in db.psql("-f", "out/validate.sql").stderr
    db.run("DELETE FROM t")
    db.script("out/validate.sql", "out/rollback.sql")
    assert db.column("SELECT convalidated FROM pg_constraint WHERE conname = 'n'") == [True]


@pytest.mark.parametrize(
    ("staged", "stored", "stops"),
    [
        ("text", "int", True),
        ("numeric", "numeric(4, 0)", True),
        ('text COLLATE "C"', "text", True),
        ("bigint", "int", False),
        ("varchar(3)", "text", False),
    ],
)
def test_checks_without_types_stop_where_the_source_s_would_give_another_verdict(
    db, work, wording, staged, stored, stops
):
    db.run(
        f"CREATE TABLE t (v {stored}, other int); CREATE TABLE s (v {staged}, other text); INSERT INTO s VALUES ('9')"
    )
    work.rules({"name": "r", "check": "v >= '95'"}, source="s")
    ruleroute.compile(out="out")
    done = db.psql("-At", "-f", "out/checks.sql")
    if stops:
        assert (done.returncode, done.stdout) == (3, "")
        wording(db.script_error("out/checks.sql"))
    else:
        assert (done.returncode, done.stdout, done.stderr) == (0, "public.t|r|E|1\n", "")
