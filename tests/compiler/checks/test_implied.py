"""Ways in which a row is fine in staging and refused by the target. No rule is written for any of them."""

import re
from pathlib import Path

import pytest

import ruleroute
from support import counts


def load(db, target, rows, source="id text, a text"):
    db.run(f"{target}; CREATE TABLE s ({source}); INSERT INTO s VALUES {rows}")
    Path("ruleroute.yml").write_text("tables: {t: {source: s, key: id}}")
    predicted = ruleroute.check(db=db.url, store=False)
    run = ruleroute.load(db=db.url)
    assert counts(predicted) == counts(run)
    return db.column("SELECT id FROM t ORDER BY 1"), db.findings()


@pytest.mark.parametrize(
    ("column", "source", "good", "bad"),
    [
        ("varchar(3)", "text", "'abc   '", "'abcd'"),
        ("char(3)", "text", "'ab'", "'abcd'"),
        ("varchar(3)[]", "text", "'{abc}'", "'{abcd}'"),
        ("varchar(3)[]", "text[]", "'{abc}'", "'{abcd}'"),
        ("bit(2)", "text", "'10'", "'101'"),
        ("bit(2)", "varbit", "'10'", "'1'"),
        ("int", "text", "' 7 '", "'1.5'"),
        ("int", "text", "'-7'", "'-'"),
        ("int", "text", "'7'", "'99999999999'"),
        ("smallint", "int", "32767", "40000"),
        ("smallint", "numeric", "32767.0", "32768"),
        ("bigint", "float8", "1e18", "9223372036854775807"),
        ("int", "real", "2", "'NaN'"),
        ("numeric(4,2)", "numeric", "99.994", "99.995"),
        ("numeric(4,2)", "float8", "'NaN'", "'Infinity'"),
        ("numeric(4,2)", "text", "'99.994'", "'99.995'"),
        ("real", "float8", "1e30", "1e300"),
        ("varchar(2)", "int", "10", "100"),
        ("date", "text", "'2024-02-29'", "'2023-02-29'"),
        ("jsonb", "text", "'{}'", "'{'"),
        ("mood", "text", "'ok'", "'OK'"),
        ("positive[]", "text", "'{1}'", "'{0}'"),
        ("short[]", "text[]", "'{ab}'", "'{abc}'"),
        ("short[]", "text", "'{ab}'", "'{abc}'"),
        ("positive", "text", "'1'", "'x'"),
    ],
)
def test_a_value_that_does_not_convert_is_one_finding(db, work, wording, column, source, good, bad):
    types = "CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0);"
    types += "CREATE DOMAIN short AS varchar(2);"
    table = f"{types} CREATE TABLE t (id int PRIMARY KEY, a {column} NOT NULL"
    table += " CHECK (a::text <> '') UNIQUE NULLS NOT DISTINCT)"
    assert load(db, table, f"(1, {good}), (2, {bad}), (3, {bad})", f"id text, a {source}") == ([1], {"a_type": [2, 3]})
    value, message = db.rows("SELECT value, message FROM ruleroute.finding")[0]
    assert value == {"a": db.column("SELECT a::text FROM s WHERE id = '2'")[0]}
    wording(message)


@pytest.mark.parametrize(
    ("target", "rows", "findings"),
    [
        ("t (id int, a numeric(4,2) CONSTRAINT r CHECK (a > 0))", "(1, '0.005'), (2, '0.004')", {"r": [2]}),
        ("t (id int, a numeric(4,1) CONSTRAINT r UNIQUE)", "(1, '2'), (2, '1.01'), (3, '1.04')", {"r": [2, 3]}),
        ("t (id int, a real CONSTRAINT r CHECK (a <= 0.1))", "(1, '0.05'), (2, '0.1')", {"r": [2]}),
        ("t (id int, a int CONSTRAINT r CHECK (10 / a > 0))", "(1, '1'), (2, '0'), (3, '-1')", {"r": [2, 3]}),
        ("t (id int, a text); CREATE UNIQUE INDEX r ON t ((a::int))", "(1, '1'), (2, 'x')", {"r": [2]}),
        ("t (id int, a text); CREATE INDEX r ON t ((a::int))", "(1, '1'), (2, 'x')", {"r": [2]}),
        ("t (id int, a int); CREATE INDEX r ON t (id) WHERE id / a > 0", "(1, '1'), (2, '0')", {"r": [2]}),
        (
            "t (id int, a text) PARTITION BY LIST ((a::int)); CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1)",
            "(1, '1'), (2, 'x')",
            {"partition": [2]},
        ),
        ("t (id int, a int NOT NULL DEFAULT 1)", "(1, '1'), (2, NULL)", {"a_not_null": [2]}),
        ("t (id int, a int, b int DEFAULT 5, CONSTRAINT r CHECK (a < b))", "(1, '1'), (2, '5')", {"r": [2]}),
        (
            "t (id int, a int, b int GENERATED ALWAYS AS (a * 2) STORED CONSTRAINT r CHECK (b < 9))",
            "(1, '1'), (2, '5')",
            {"r": [2]},
        ),
        (
            "t (id int, a int, b int2 NOT NULL GENERATED ALWAYS AS (99999 / a) STORED)",
            "(1, '9'), (2, '1'), (3, '0'), (4, 'x')",
            {"b_type": [2, 3], "a_type": [4]},
        ),
        (
            "t (id int, a text, b varchar(2) GENERATED ALWAYS AS (a || a) STORED)",
            "(1, 'x'), (2, 'xy')",
            {"b_type": [2]},
        ),
        ("t (id int, a positive)", "(1, '1'), (2, '0'), (3, NULL)", {"a_positive": [2], "a_positive_not_null": [3]}),
        (
            "t (id int, a int4range, CONSTRAINT r EXCLUDE USING gist (a WITH &&))",
            "(1, 'empty'), (2, '[1,5)'), (3, '[4,9)')",
            {"r": [2, 3]},
        ),
        ("t (id int UNIQUE, a int CONSTRAINT r REFERENCES t (id))", "(1, '1'), (2, '3'), (3, '9')", {"r": [2, 3]}),
        ("t (id int, a int); ALTER TABLE t ADD CONSTRAINT r CHECK (a > 0) NOT VALID", "(1, '1'), (2, '0')", {"r": [2]}),
        (
            """t (id int, a int) PARTITION BY RANGE (id);
            CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (0) TO (2);
            CREATE TABLE t2 PARTITION OF t (a NOT NULL, CONSTRAINT r CHECK (a > 0)) FOR VALUES FROM (2) TO (9)""",
            "(1, NULL), (2, '0'), (3, NULL), (11, '1')",
            {"r": [2], "t2_a_not_null": [3], "partition": [11]},
        ),
        (
            """p (id int, a int) PARTITION BY HASH (a);
            CREATE TABLE t PARTITION OF p FOR VALUES WITH (MODULUS 2, REMAINDER 0)""",
            "(1, '1'), (2, '3')",
            {"partition": [2]},
        ),
    ],
)
def test_what_the_target_enforces_is_a_rule(db, work, target, rows, findings):
    domain = "CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0)"
    assert load(db, f"{domain}; CREATE TABLE {target}", rows) == ([1], findings)


def test_keys_compare_in_the_targets_type(db, work):
    if not db.rows("SELECT FROM pg_available_extensions WHERE name = 'citext'"):
        pytest.skip("this PostgreSQL lacks citext")
    table = (
        "CREATE EXTENSION citext; CREATE TABLE t (id int, a citext CONSTRAINT r UNIQUE); INSERT INTO t VALUES (0, 'B')"
    )
    assert load(db, table, "(1, 'c'), (2, 'A'), (3, 'a'), (4, 'b')") == ([0, 1], {"r": [2, 3, 4]})


def test_a_value_that_is_too_long_for_an_index_is_rejected_unless_it_compresses(db, work):
    db.run("CREATE TABLE t (id int PRIMARY KEY, a text); CREATE INDEX wide ON t (lower(a)); CREATE TABLE s (LIKE t)")
    db.run("INSERT INTO s SELECT 2, string_agg(md5(n::text), '') FROM generate_series(1, 120) n")
    db.run("ALTER TABLE s ALTER a SET STORAGE EXTERNAL; INSERT INTO s VALUES (1, repeat('x', 9000))")
    ruleroute.load(db=db.url, tables="t", source="s")
    assert (db.column("SELECT id FROM t"), db.findings()) == ([1], {"wide_size": [2]})


def test_a_rule_that_the_target_enforces_counts_once_and_strictly(db, work, wording):
    db.run("CREATE TABLE t (id int PRIMARY KEY, a int NOT NULL CHECK (a >= 18)); CREATE TABLE s AS TABLE t")
    db.run("INSERT INTO s VALUES (1, 17), (2, NULL), (NULL, 30), (4, 30)")
    adult = {"name": "adult", "fail_when": "a < 18", "severity": "W"}
    given = {"not_null": "a", "tolerate": 5}
    work.rules({"primary_key": "id"}, adult, given, source="s")
    run = ruleroute.load(db=db.url)
    assert [(r.name, r.severity, r.findings, r.implied) for r in run.tables[0].rules] == [
        (name, "E", 1, False) for name in ("primary_key", "adult", "a_not_null")
    ]
    assert len(run.warnings) == 2
    wording(run.warnings)
    ruleroute.apply(db=db.url, allow_drop=["t_a_check", "t.a"])
    ruleroute.load(db=db.url)
    assert db.column("SELECT id FROM t ORDER BY 1") == [1, 2, 4]


def test_a_rule_that_raises_on_a_row_has_a_finding_there_with_the_cause(db, work, wording):
    db.run("CREATE TABLE t (id int, a int, b int); INSERT INTO t VALUES (1, 1, 0), (2, 1, 1), (3, 9, 1)")
    work.rules({"name": "ratio", "check": "a / b > 1", "severity": "W"}, {"name": "big", "check": "a < 5"}, key="id")
    assert counts(ruleroute.check(db=db.url, store=False)) == {"ratio": 2, "big": 1}
    ruleroute.check(db=db.url)
    raised, failed = db.column("SELECT message FROM ruleroute.finding WHERE rule = 'ratio' ORDER BY row_id")
    assert raised == f"{failed}: division by zero"
    wording(failed)


def test_a_row_is_tried_as_the_scan_evaluates_it(db, work):
    """As constants, a NULL would spare row 1 its subquery, and a 0 would make row 3 raise in an arm that it skips."""
    db.run("CREATE TABLE t (id int, a int, b int); INSERT INTO t VALUES (1, NULL, 1), (2, 1, 1), (3, 1, 0)")
    several = {"name": "several", "check": "a > 0 * (SELECT u.id FROM t u WHERE u.b = t.b) - 1"}
    skipped = "CASE WHEN EXISTS (SELECT FROM t u WHERE u.id > t.id) THEN 1 / (b * (id - 1)) >= 0 ELSE true END"
    work.rules(several, {"name": "skipped", "check": skipped}, key="id")
    ruleroute.check(db=db.url)
    assert db.findings() == {"several": [1, 2], "skipped": [1]}


def test_a_key_that_raises_makes_no_duplicate_and_is_named_once_the_target_has_the_row(db, work):
    db.run("CREATE TABLE t (id int PRIMARY KEY, a int); CREATE TABLE s AS VALUES (1, 0), (2, 3)")
    columns = {"id": {"from": "column1"}, "a": {"from": "column2"}}
    work.rules({"name": "twelfths", "unique": ["(12 / a)"], "severity": "W"}, source="s", columns=columns)
    (table,) = ruleroute.load(db=db.url).tables
    assert (db.findings(), table.rows.inserted, table.rates.duplicate) == ({"twelfths": [1]}, 2, 0)
    with pytest.raises(ruleroute.RunError, match=r"twelfths.*public\.t"):
        ruleroute.load(db=db.url)


def test_a_reference_that_raises_makes_no_orphan(db, work):
    db.run("CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE t (id int, a int); INSERT INTO t VALUES (1, 0), (2, 3)")
    work.rules({"name": "known", "foreign_key": "a", "references": "p", "where": "12 / a > 0"}, key="id")
    (table,) = ruleroute.check(db=db.url).tables
    assert (db.findings(), table.rates.missing_reference) == ({"known": [1, 2]}, 0.5)


def test_a_reference_within_a_table_that_raises_stops_the_run(db, work):
    db.run("CREATE TABLE t (id int PRIMARY KEY, a int); CREATE TABLE s (LIKE t); INSERT INTO s VALUES (1, 0)")
    work.rules({"name": "known", "foreign_key": "a", "references": "t", "where": "12 / a > 0"}, source="s")
    with pytest.raises(ruleroute.RunError, match="known"):
        ruleroute.load(db=db.url)
    assert db.rows("TABLE t") == []


def test_from_maps_and_transforms(db, work, wording):
    db.run("CREATE TABLE t (id int PRIMARY KEY, mail varchar(5), cents int2, kind text)")
    db.run("""CREATE TABLE s (no text, "user" text, euros text); INSERT INTO s VALUES
              ('1', ' A@b ', '1.5'), ('2', 'too@long', '1'), ('3', 'a@b', 'x'), ('4', 'a@b', '999')""")
    mapping = {"id": "no", "mail": 'lower(trim("user"))', "cents": "euros::numeric * 100", "kind": "'web'"}
    work.rules({"not_null": "cents"}, source="s", columns={name: {"from": sql} for name, sql in mapping.items()})
    assert ruleroute.load(db=db.url).warnings == ()
    assert (db.rows("TABLE t"), db.findings()) == ([(1, "a@b", 150, "web")], {"mail_type": [2], "cents_type": [3, 4]})
    work.rules(source="s", columns={"id": {"from": "nu + 1"}})
    with wording.raises(ruleroute.InputError, at="ruleroute.yml"):
        ruleroute.load(db=db.url)


def test_a_read_only_connection_converts_text_from_16_on_and_says_so_before(db, work):
    db.run("CREATE TABLE t (a int); CREATE TABLE s (a text); INSERT INTO s VALUES ('1'), ('x')")
    db.run(f"ALTER DATABASE {db.name} SET default_transaction_read_only = on")
    done = work.cli("check", "t", "--source", "s", "--no-store", "--db", db.url)
    if db.version >= 16:
        assert (done.exit_code, "a_type" in done.output) == (1, True)
    else:
        assert (done.exit_code, "before version 16" in done.output) == (3, True)


def test_a_source_with_the_targets_types_is_neither_tested_nor_copied(db, work):
    db.run("CREATE TABLE t (id int, a varchar(3)); CREATE TABLE s AS TABLE t; CREATE TABLE texts (id text, a text)")
    db.run("""
        CREATE TABLE made (name text);
        CREATE FUNCTION note() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO made SELECT object_type FROM pg_event_trigger_ddl_commands() WHERE object_identity ~ '_rows$';
        END $$;
        CREATE EVENT TRIGGER note ON ddl_command_end EXECUTE FUNCTION note()""")
    for source in ("s", "texts"):
        ruleroute.load(db=db.url, tables="t", source=source)
    assert db.column("TABLE made") == ["view", "table"]


def test_a_trigger_is_warned_of(db, work, wording):
    db.run("""
        CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE s AS TABLE t;
        CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
        CREATE TRIGGER rewrite BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f();
        CREATE TRIGGER later BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION f()""")
    warning, _ = ruleroute.load(db=db.url, tables="t", source="s").warnings
    wording(warning)


def test_from_never_cuts_a_field_and_takes_no_set(db, work, wording):
    db.run("CREATE TYPE pair AS (n int, b varchar(2)); CREATE TABLE t (id int PRIMARY KEY, p pair)")
    db.run("CREATE TABLE s (id int, b text); INSERT INTO s VALUES (1, 'ab'), (2, 'abc')")
    work.rules(source="s", columns={"p": {"from": "ROW(1, b)"}})
    ruleroute.load(db=db.url)
    assert (db.column("SELECT p::text FROM t"), db.findings()) == (["(1,ab)"], {"p_type": [2]})
    work.rules(source="s", columns={"id": {"from": "generate_series(1, id)"}})
    with wording.raises(ruleroute.InputError):
        ruleroute.load(db=db.url)
    work.rules(source="s", columns={"p": {"from": "(SELECT p FROM t WHERE id = 1)"}})
    wording(ruleroute.check(db=db.url).warnings)


def test_a_sequence_is_not_drawn_from_by_a_check_and_is_named_when_it_is_behind(db, work, wording):
    db.run("""
        CREATE TABLE t (id serial PRIMARY KEY, ticket int, a int NOT NULL UNIQUE); CREATE SEQUENCE tickets;
        CREATE FUNCTION ticket() RETURNS bigint LANGUAGE sql AS $$SELECT nextval('tickets')$$;
        ALTER TABLE t ALTER ticket SET DEFAULT ticket(), ADD UNIQUE (ticket);
        INSERT INTO t SELECT n, -n, n FROM generate_series(1, 9) n; CREATE TABLE s AS SELECT 20 AS a""")
    work.rules(source="s")
    ruleroute.load(db=db.url, dry_run=True)
    assert db.column("SELECT is_called FROM tickets") == [False]
    with wording.raises(ruleroute.RunError, varying=r"duplicate key value .*") as stopped:
        ruleroute.load(db=db.url)
    db.run(re.search(r"SELECT .*", str(stopped.value))[0])
    assert ruleroute.load(db=db.url).tables[0].rows.inserted == 1


def test_a_targets_counters_are_not_judged_by_what_the_source_had_in_them(db, work):
    db.run("CREATE TABLE t (id int PRIMARY KEY, sys_error int NOT NULL); CREATE TABLE s AS TABLE t")
    db.run("INSERT INTO s VALUES (1, NULL)")
    work.rules(counters=True)
    ruleroute.load(db=db.url, source="s")
    assert db.rows("TABLE t") == [(1, 0)]
