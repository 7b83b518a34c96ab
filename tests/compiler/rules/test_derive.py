import json
import subprocess

import psycopg
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import ruleroute
import strategies as some
from schemas import round_trip
from support import FIXTURES, assert_golden

EVERYTHING = FIXTURES / "derive/everything.sql"


def dumped(db, work):
    subprocess.run([db.server.bin / "pg_dump", "--file", "dump.sql", db.url], check=True)
    return ruleroute.derive(ddl="dump.sql")


def rules(work, ddl, table="public.t", **options):
    return yaml.safe_load(ruleroute.derive(ddl=work.write("schema.sql", ddl), **options).text)["tables"][table]["rules"]


def test_a_script_its_database_and_its_dump_give_the_same_rules(db, work):
    db.script(EVERYTHING)
    live = ruleroute.derive(db=db.url)
    assert_golden(EVERYTHING.with_suffix(".yml"), live.text)
    assert ruleroute.derive(ddl=EVERYTHING).text == live.text
    assert dumped(db, work) == live


@pytest.mark.parametrize("typed", [True, False])
def test_everything_makes_the_round_trip_but_the_check_on_the_clock(db, work, typed):
    db.script(EVERYTHING)
    lost, gained = round_trip(db, work, **({"db": db.url} if typed else {}))
    assert ({name for _, name, _ in lost}, gained) == ({"item_seen_check"}, set())
    assert ruleroute.compile(db=db.url).constraints == 0


def test_a_folder_of_migrations_is_applied_in_order(db, work):
    folder = FIXTURES / "derive/migrations"
    db.script(*(folder / name for name in ("V1__start.sql", "V1_1__rename.sql", "V2__change.sql", "V10__tidy.sql")))
    live = ruleroute.derive(db=db.url)
    assert_golden(folder.with_suffix(".yml"), live.text)
    assert ruleroute.derive(ddl=folder).text == live.text
    assert dumped(db, work).text == live.text


@pytest.mark.parametrize(
    "ddl",
    [
        "CREATE SCHEMA s; BEGIN; SET LOCAL search_path = s; CREATE TABLE a (x int); COMMIT; CREATE TABLE t (x int);",
        """CREATE FUNCTION f(int) RETURNS bool LANGUAGE sql RETURN $1 > 0; CREATE TABLE t (a int CHECK (f(a)));
           DROP FUNCTION f CASCADE;""",
        "CREATE TABLE t (a int, b int GENERATED ALWAYS AS (a * 2) STORED UNIQUE); ALTER TABLE t DROP a CASCADE;",
        "CREATE TABLE t (a int); CREATE INDEX ON t (a); CREATE UNIQUE INDEX IF NOT EXISTS t_a_idx ON t (a);",
        "CREATE TABLE t (a int CONSTRAINT x CHECK (a > 0)); CREATE UNIQUE INDEX x ON t (a, a);",
        """CREATE FUNCTION f(text) RETURNS text LANGUAGE sql AS 'SELECT lower($1)'; CREATE TABLE t (a text);
           CREATE UNIQUE INDEX ON t (f(a));""",
        "CREATE TYPE e AS ENUM ('a', 'b'); CREATE DOMAIN d AS e CHECK (VALUE <> 'a'); CREATE TABLE t (c d);",
        """CREATE TABLE t (a int); CREATE TYPE e AS ENUM ('a'); ALTER TABLE t ADD b e; DO $$ BEGIN
           IF NOT EXISTS (SELECT 1 FROM pg_constraint WHERE conname = 'k') THEN
               ALTER TABLE t ADD CONSTRAINT k UNIQUE (a); END IF;
           IF NOT EXISTS (SELECT 1 FROM pg_type WHERE typname = 'e') THEN CREATE TYPE e AS ENUM ('z'); END IF;
           END $$;""",
    ],
    ids=["set local", "dropped function", "generated", "index exists", "one name", "inlined", "enum domain", "guards"],
)
def test_a_script_ends_as_it_does_on_the_server(db, work, ddl):
    db.script(work.write("schema.sql", ddl))
    assert ruleroute.derive(ddl="schema.sql") == ruleroute.derive(db=db.url)
    assert round_trip(db, work, db=db.url) == (set(), set())


def test_diesels_two_ways_to_date_a_migration_sort_together(work):
    work.write("m/20140924113530_create/up.sql", "CREATE TABLE t (a int)")
    work.write("m/2017-09-23-182408_change/up.sql", "ALTER TABLE t ALTER a SET NOT NULL")
    work.write("m/2017-09-23-182408_change/down.sql", "ALTER TABLE t ALTER a DROP NOT NULL")
    assert ruleroute.derive(ddl="m").counts["not_null"] == 1


def test_what_only_postgresql_18_can_say(db, work):
    ddl = """
        CREATE TABLE t (id int PRIMARY KEY, a int CONSTRAINT a_known NOT NULL, b int CHECK (b > 0) NOT ENFORCED, c int);
        ALTER TABLE t ADD FOREIGN KEY (b) REFERENCES t NOT ENFORCED, ADD CONSTRAINT c_known NOT NULL c NOT VALID;"""
    assert rules(work, ddl)[2:] == [
        {"not_null": "a", "constraint": "a_known"},
        {"not_null": "c", "constraint": "c_known"},
        {"check": "b > 0", "enforced": False, "constraint": "t_b_check"},
        {"foreign_key": "b", "references": "public.t (id)", "enforced": False, "constraint": "t_b_fkey"},
    ]
    if db.version < 18:
        pytest.skip("these forms came with PostgreSQL 18; only the DDL was read")
    db.run(ddl)
    assert ruleroute.derive(db=db.url) == ruleroute.derive(ddl="schema.sql")
    assert round_trip(db, work) == (set(), set())


def plan_of(db, predicate):
    """The server's own normal form of a predicate on t."""
    query = f"EXPLAIN (VERBOSE, FORMAT JSON) SELECT ({predicate}) FROM unnest(NULL::t[]) AS t"
    return db.column(query)[0][0]["Plan"]["Output"]


def test_tidied_predicates_mean_the_same_to_the_server_and_are_the_same_from_a_file(db, work):
    lines = [
        line
        for name in ("predicates", "more")
        for line in (FIXTURES / f"predicates/{name}.tsv").read_text().splitlines()
    ]
    cases = [line.split("\t")[0] for line in lines if line.split("\t")[1] in ("single-row", "not-immutable")]
    cases = [case for case in cases if "SELECT" not in case]
    ddl = (FIXTURES / "predicates/predicates.sql").read_text()
    ddl += "".join(f"ALTER TABLE t ADD CONSTRAINT c{n:03} CHECK ({case});\n" for n, case in enumerate(cases))
    db.run(ddl)
    live = [
        rule["check"]
        for rule in yaml.safe_load(ruleroute.derive(db=db.url).text)["tables"]["public.t"]["rules"][: len(cases)]
    ]
    from_file = [rule["check"] for rule in rules(work, ddl)[: len(cases)]]
    for tidied in (live, from_file):
        assert [pair for pair in zip(cases, tidied, strict=True) if plan_of(db, pair[0]) != plan_of(db, pair[1])] == []
    # What is left are constants that the server respells, and constructs that are kept as they were written.
    different = "".join(f"{one}\n{other}\n\n" for one, other in zip(from_file, live, strict=True) if one != other)
    assert_golden(FIXTURES / "derive/respelled.txt", different)
    assert "status IN ('new', 'paid', 'void')" in live


names = some.one_of("", "", "", 'CONSTRAINT "Näme {n}: #x"', "CONSTRAINT c{n}")
columns = st.lists(some.one_of("a", "b", "name", "code"), min_size=1, max_size=2, unique=True).map(", ".join)
deferral = some.one_of("", "DEFERRABLE", "DEFERRABLE INITIALLY DEFERRED")
action = some.one_of("NO ACTION", "CASCADE", "SET NULL", "RESTRICT")
nulls = some.one_of("", "NULLS NOT DISTINCT")
predicates = some.row_predicates
changes = st.one_of(
    some.form("ALTER TABLE t ADD {} CHECK ({}) {}", names, predicates, some.one_of("", "NO INHERIT", "NOT VALID")),
    some.form("ALTER TABLE t ADD {} CHECK ({})", names, predicates),
    some.form("ALTER TABLE t ADD {} UNIQUE {} ({}) {}", names, nulls, columns, deferral),
    some.form("ALTER TABLE t ADD {} PRIMARY KEY ({}) {}", names, columns, deferral),
    some.form("ALTER TABLE t ALTER {} SET NOT NULL", some.one_of("a", "name", "day")),
    some.form(
        "CREATE UNIQUE INDEX ON t ({}) {} WHERE {}",
        some.one_of("lower(name), a", "(a + b) DESC", "code"),
        nulls,
        some.atom,
    ),
    some.form(
        "ALTER TABLE t ADD {} FOREIGN KEY (b) REFERENCES other ON DELETE {} ON UPDATE {} {}",
        names,
        action,
        action,
        deferral,
    ),
)


@pytest.mark.slow
def test_generated_schemas_make_the_round_trip(db, work):
    @settings(max_examples=settings().max_examples * 2 // 5)
    @given(st.lists(changes, min_size=2, max_size=8))
    def holds(statements):
        db.run(f"DROP TABLE IF EXISTS t, other; {some.DDL}")
        script = some.DDL
        for number, statement in enumerate(statements):
            statement = statement.replace("{n}", str(number)) + ";\n"
            try:
                db.run(statement)
                script += statement
            except (psycopg.errors.InvalidTableDefinition, psycopg.errors.InvalidObjectDefinition):
                pass  # a second primary key, or an index on what is not immutable
        live = ruleroute.derive(db=db.url).text
        if "SYMMETRIC" not in script and "TIMESTAMPTZ" not in script:  # which the server respells
            assert ruleroute.derive(ddl=work.write("schema.sql", script)).text == live
        lost, gained = round_trip(db, work)
        # pg_dump and restore would regroup nested ANDs and ORs just so.
        assert meanings(db, lost) == meanings(db, gained)
        assert ruleroute.derive(db=db.url).text == "".join(
            line for line in live.splitlines(True) if "Not yet valid" not in line
        )

    holds()


def meanings(db, constraints):
    found = set()
    for table, name, definition in constraints:
        head, keyword, predicate = definition.partition("CHECK " if definition.startswith("CHECK") else " WHERE ")
        plan = plan_of(db, predicate.removesuffix(" NO INHERIT")) if keyword else ()
        found.add((table, name, head, *plan, definition.endswith(" NO INHERIT")))
    return found


def test_it_needs_no_rights_writes_nothing_and_asks_a_fixed_number_of_queries(db, monkeypatch):
    db.run(f"CREATE ROLE {db.name} LOGIN; ALTER ROLE {db.name} SET default_transaction_read_only = on")
    db.script(EVERYTHING)
    asked = []
    execute = psycopg.Cursor.execute
    monkeypatch.setattr(psycopg.Cursor, "execute", lambda *args, **kw: asked.append(1) or execute(*args, **kw))

    def queries():
        asked.clear()
        derived = ruleroute.derive(db=db.server.url(db.name, user=db.name))
        return len(asked), derived

    few, derived = queries()
    assert derived.text == EVERYTHING.with_suffix(".yml").read_text()
    db.run("".join(f"CREATE TABLE t{n} (id int PRIMARY KEY CHECK (id > 0));" for n in range(50)))
    many, derived = queries()
    assert (many, derived.counts["tables"]) == (few, 54)


SCHEMAS = (
    "CREATE TABLE a.x (i int); CREATE TABLE a.y_old (i int); CREATE TABLE b.x (i int); CREATE TABLE staging.x (i int)"
)


@pytest.mark.parametrize(
    ("options", "tables"),
    [
        (["--schema", "a"], ["a.x", "a.y_old"]),
        (["--table", "X", "--exclude", "staging.*"], ["a.x", "b.x"]),
        (["--schema", "[ab]", "--exclude", "*_old", "--table", "a.*"], ["a.x"]),
        (["--source-schema", "staging", "--exclude", "b.x"], ["a.x", "a.y_old"]),
    ],
)
def test_filters(work, options, tables):
    done = work.cli("derive", "--ddl", work.write("schema.sql", SCHEMAS), *options)
    derived = yaml.safe_load(done.stdout)["tables"]
    assert list(derived) == tables
    if "--source-schema" in options:
        assert derived["a.y_old"]["source"] == "staging.y_old"


def test_two_tables_do_not_get_one_source(work, wording):
    done = work.cli("derive", "--ddl", work.write("schema.sql", SCHEMAS), "--source-schema", "staging")
    assert (done.exit_code, done.stdout) == (2, "")
    wording(done.stderr)


def test_a_pattern_that_matches_nothing_is_an_error(work, wording):
    done = work.cli("derive", "--ddl", work.write("schema.sql", SCHEMAS), "--schema", "stagin")
    assert done.exit_code == 2
    wording(done.stderr)


def test_a_file_is_not_overwritten_unasked(work):
    mine = work.write("r.yml", "mine")
    command = ("derive", "--ddl", work.write("schema.sql", SCHEMAS), "-o", "r.yml")
    assert (work.cli(*command).exit_code, work.cli(*command, "--merge").exit_code, mine.read_text()) == (2, 2, "mine")
    assert json.loads(work.cli(*command, "--force", "--format", "json").stdout)["text"] == mine.read_text()


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE TABLE u (a int CHECK (a > ));",
        "CREAT TABLE u (a int NOT NULL);",
        "INSERT INTO t VALUES (1)\nCREATE TABLE u (a int NOT NULL);",
        "ALTER TABLE nowhere ADD UNIQUE (a);",
        "ALTER TABLE t ADD UNIQUE (nothing);",
        "ALTER TABLE t DROP CONSTRAINT nothing;",
        "CREATE TABLE t (b int);",
        "CREATE TABLE u AS SELECT 1 AS a; ALTER TABLE u ADD PRIMARY KEY (a);",
        "CREATE TABLE u (a int4range, b daterange, UNIQUE (a, b WITHOUT OVERLAPS));",
        "DO $$ BEGIN IF random() > 0.5 THEN ALTER TABLE t ADD UNIQUE (a); END IF; END $$;",
        "DO $$ BEGIN EXECUTE format('ALTER TABLE %I ADD UNIQUE (a)', 't'); END $$;",
        "CREATE PROCEDURE p() LANGUAGE sql AS 'ALTER TABLE t ADD UNIQUE (a)'; CALL p();",
        "DO $$ BEGIN RETURN; ALTER TABLE t ADD UNIQUE (a); END $$;",
        "DO $$ BEGIN IF NOT EXISTS (SELECT FROM pg_class WHERE relname = 't') THEN DROP TABLE t; END IF; END $$;",
        "CREATE TYPE e AS ENUM ('a'); CREATE TABLE u (s e CHECK (s <> 'a')); ALTER TYPE e RENAME VALUE 'a' TO 'z';",
        "ALTER TABLE t ADD CHECK (f(a)); ALTER FUNCTION f RENAME TO g;",
        "BEGIN; DROP TABLE IF EXISTS u; ROLLBACK;",
        "\\i more.sql",
        "COPY t FROM stdin;\n1\nALTER TABLE t ADD UNIQUE (a);",
    ],
)
def test_a_statement_that_is_not_understood_is_never_skipped_in_silence(work, statement):
    work.write("schema.sql", f"CREATE TABLE t (a int NOT NULL);\n{statement}\n")
    refused = work.cli("derive", "--ddl", "schema.sql", "-o", "r.yml")
    assert (refused.exit_code, (work.path / "r.yml").exists()) == (2, False)
    assert refused.stderr.startswith(("schema.sql:2:", "schema.sql:3:"))
    went_on = work.cli("derive", "--ddl", "schema.sql", "--keep-going")
    assert (went_on.exit_code, ": warning: " in went_on.stderr, "not_null: a" in went_on.stdout) == (0, True, True)


def test_the_undo_section_of_a_migration_is_not_applied(work):
    assert rules(work, "-- +goose Up\nCREATE TABLE t (a int NOT NULL);\n-- +goose Down\nDROP TABLE t;") == [
        {"not_null": "a"}
    ]


def test_a_dump_is_read_in_the_encoding_that_it_declares(work):
    (work.path / "d.sql").write_bytes(
        "SET client_encoding = 'LATIN9';\nCREATE TABLE t (a text CHECK (a <> '€'));".encode("iso8859-15")
    )
    assert "a <> '€'" in ruleroute.derive(ddl="d.sql").text


def test_a_match_full_reference_flags_what_the_constraint_refuses(db, work):
    db.run("""
        CREATE TABLE p (a int, b int, PRIMARY KEY (a, b)); INSERT INTO p VALUES (1, 1);
        CREATE TABLE t (id int PRIMARY KEY, a int, b int, CONSTRAINT up FOREIGN KEY (a, b) REFERENCES p MATCH FULL);
        CREATE SCHEMA s; CREATE TABLE s.t AS TABLE t;
        INSERT INTO s.t VALUES (1, 1, 1), (2, NULL, NULL), (3, 1, NULL), (4, 1, 2)""")
    ruleroute.derive(db=db.url, tables="t", source_schema="s", out="ruleroute.yml")
    ruleroute.load(db=db.url)
    assert (db.findings(), db.column("SELECT id FROM t ORDER BY 1")) == ({"up": [3, 4]}, [1, 2])
    assert "ruleroute." not in ruleroute.derive(db=db.url).text


@pytest.mark.parametrize("filler", ["'ü)x'", "$$é)$$", "'a' /* ) */", "'b' -- )\n"])
def test_a_long_check_is_read_whole_wherever_its_brackets_stand(work, filler):
    tests = [f"a IN ('{'x' * shift}', {', '.join([filler] * 40)}, 'end')" for shift in range(12)]
    work.write("schema.sql", f"CREATE TABLE t (a text, {', '.join(f'CHECK ({test})' for test in tests)});")
    rules = yaml.safe_load(ruleroute.derive(ddl="schema.sql").text)["tables"]["public.t"]["rules"]
    assert [rule["check"].endswith("'end')") for rule in rules] == [True] * 12


@pytest.mark.parametrize(
    "table",
    [
        "CREATE TABLE t (id int, a int)",
        "CREATE TABLE t (id int, a int) PARTITION BY LIST (id); CREATE TABLE k PARTITION OF t DEFAULT",
    ],
)
def test_an_unfinished_rollout_gives_its_rules_once_and_none_of_its_scaffolding(db, work, table):
    db.run(f"{table}; INSERT INTO t VALUES (1, 9), (NULL, NULL); CREATE TABLE p (id int PRIMARY KEY)")
    work.rules({"name": "r", "check": "a > 0"})
    ruleroute.apply(db=db.url)
    rules = [{"primary_key": "id"}, {"not_null": "a"}, {"name": "r", "check": "a > 10"}]
    work.rules(*rules, {"foreign_key": "a", "references": "p"})
    assert len(ruleroute.apply(db=db.url).waiting) == 4
    derived = ruleroute.derive(db=db.url, exclude="p", out="derived.yml")
    assert yaml.safe_load(derived.text)["tables"] == {
        "public.t": {
            "rules": [
                {"primary_key": "id", "constraint": "pk_t"},
                {"not_null": "a"},
                {"check": "a > 10", "constraint": "ck_t_r"},
                {"foreign_key": "a", "references": "public.p (id)", "constraint": "fk_t_a"},
            ]
        }
    }
    planned = ruleroute.plan("derived.yml", db=db.url)
    assert ({step.phase for step in planned.steps} - {"drop"}, planned.conflicts) == ({"validate"}, ())


def test_migration_tools_own_tables_are_left_out_unless_they_are_named(work):
    names = ["alembic_version", '"__EFMigrationsHistory"', "flyway_schema_history", "app_version"]
    ddl = work.write("t.sql", "".join(f"CREATE TABLE {name} (v text PRIMARY KEY);" for name in names))
    assert [*yaml.safe_load(ruleroute.derive(ddl=ddl).text)["tables"]] == ["public.app_version"]
    assert "alembic_version_pkey" in ruleroute.derive(ddl=ddl, tables="alembic_version").text
