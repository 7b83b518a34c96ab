"""What a plan accepts, replaces, reports and leaves alone."""

import json
import re
import subprocess

import pytest

import ruleroute
from migrations import AlembicProject, state, write_rules

TABLE = "CREATE TABLE t (id int, a int, b int, r real, s varchar(9), ok bool, span interval, price numeric)"


def steps(**options):
    return [(step.phase, step.rule) for step in ruleroute.plan(**options).steps]


def purposes(**options):
    return [step.purpose for step in ruleroute.plan(**options).steps]


def both(db, work):
    return {"db": db.url}, {"ddl": work.write("dump.sql", db.dump())}


@pytest.mark.parametrize(
    ("constraint", "rule"),
    [
        ("CHECK (a >= 18)", {"fail_when": "a < 18"}),
        ("CHECK (18 <= a AND b > 0)", {"check": "b > 0 AND NOT (a < 18)"}),
        ("CHECK (s IN ('x', 'y'))", {"accepted_values": "s", "values": ["y", "x"]}),
        ("CHECK (s = 'x' OR s = 'y')", {"fail_when": "s NOT IN ('y', 'x')"}),
        ("CHECK (a >= 1 AND a <= 5)", {"fail_when": "a NOT BETWEEN 1 AND 5"}),
        ("CHECK (price > 0.0)", {"check": "price > 0"}),
        ("CHECK (NOT ok OR a > 0)", {"check": "a > 0", "where": "ok = true"}),
        ("CHECK (a IS NOT NULL)", {"not_null": "a"}),
        ("UNIQUE (b, a)", {"unique": ["a", "b"]}),
        ("PRIMARY KEY (a)", {"unique": "a"}),
        (
            "UNIQUE (id), ADD FOREIGN KEY (a) REFERENCES t (id) ON DELETE CASCADE",
            {"foreign_key": "a", "references": "t (id)"},
        ),
    ],
)
def test_an_equivalent_constraint_of_another_name_serves_the_rule(db, work, constraint, rule):
    db.run(f"{TABLE}; ALTER TABLE t ADD {constraint}")
    work.rules(rule)
    assert [steps(**start) for start in both(db, work)] == [[], []]


@pytest.mark.parametrize(
    ("constraint", "rule"),
    [
        ("CHECK (a > 18)", {"check": "a >= 18"}),
        ("CHECK (price::int < 10)", {"check": "price < 10"}),
        ("CHECK (r IN (0.1, 0.2))", {"check": "r = 0.1 OR r = 0.2"}),
        ("CHECK ((a > 0) IS TRUE)", {"check": "a > 0"}),
        ("CHECK (s IN ('x', 'y'))", {"check": "s IN ('x', 'Y')"}),
        ("CHECK (a > 0) NO INHERIT", {"check": "a > 0"}),
        ("UNIQUE NULLS NOT DISTINCT (a)", {"unique": "a"}),
        ("UNIQUE (a)", {"unique": "a", "where": "ok"}),
    ],
)
def test_a_constraint_that_only_looks_alike_is_not(db, work, constraint, rule):
    db.run(f"{TABLE}; ALTER TABLE t ADD {constraint}")
    work.rules(rule)
    for start in both(db, work):
        assert {phase for phase, _ in steps(**start)} in ({"guard"}, {"guard", "validate"})


def test_offline_it_says_when_it_cannot_tell_and_the_server_can(db, work, wording):
    db.run(f"{TABLE}; ALTER TABLE t ADD CONSTRAINT short CHECK (span < '26 hours')")
    live, offline = both(db, work)
    work.rules({"check": "span < '1560 minutes'"})
    wording(ruleroute.plan(**offline).warnings[0])
    assert not ruleroute.plan(**live).drift
    work.rules({"check": "span < '1560 minutes'", "constraint": "short"})
    planned = ruleroute.plan(**offline)
    assert (planned.steps, [conflict.constraint for conflict in planned.conflicts]) == ((), ["short"])
    wording(planned.conflicts[0].message)


def test_a_mark_does_not_outweigh_the_meaning(db, work):
    db.run(TABLE)
    work.rules({"name": "r", "check": "a > 0"})
    ruleroute.apply(db=db.url)
    for _ in range(2):
        (mark,) = db.column("SELECT obj_description(oid, 'pg_constraint') FROM pg_constraint WHERE conname = 'ck_t_r'")
        db.run("ALTER TABLE t DROP CONSTRAINT ck_t_r, ADD CONSTRAINT ck_t_r CHECK (a > -5)")
        db.run(f"COMMENT ON CONSTRAINT ck_t_r ON t IS '{mark}'")
        assert [len(steps(**start)) for start in both(db, work)] == [3, 3]
        ruleroute.apply(db=db.url)
        assert db.constraints("t") == {"ck_t_r": "CHECK ((a > 0))"}


def test_a_name_given_by_hand_stays(db, work, wording):
    db.run(TABLE)
    work.rules({"name": "r", "check": "a > 0"})
    ruleroute.apply(db=db.url)
    db.run("ALTER TABLE t RENAME CONSTRAINT ck_t_r TO theirs")
    assert steps(db=db.url) == []
    work.rules()
    assert steps(db=db.url) == [("drop", "r")]
    wording(purposes(db=db.url))


def test_others_constraints_are_reported_and_go_only_by_name(db, work):
    db.run("CREATE TABLE t (a int NOT NULL CONSTRAINT adult CHECK (a >= 18), b int CONSTRAINT spare UNIQUE)")
    before = state(db)
    work.rules({"fail_when": "a < 18", "severity": "W"}, {"not_null": "a", "severity": "I"})
    done = ruleroute.apply(db=db.url)
    assert (done.ok, state(db)) == (True, before)
    assert [re.search(r"--allow-drop (\S*\w)", conflict.remedy)[1] for conflict in done.conflicts] == [
        "public.t.a",
        "adult",
    ]
    assert work.cli("plan", "--check", "--db", db.url).exit_code == 1
    ruleroute.compile(db=db.url, out="out", allow_drop=["adult", "public.t.a"])
    db.script("out/constraints.sql")
    assert (list(db.constraints("t")), db.not_null("t")) == (["spare"], set())
    assert work.cli("plan", "--check", "--db", db.url).exit_code == 0
    db.script("out/rollback.sql")
    assert state(db) == before


def test_a_name_that_someone_else_has_blocks_only_its_rule(db, work):
    db.run("CREATE TABLE t (a int CONSTRAINT taken CHECK (a > 0), b int)")
    work.rules({"check": "a > 5", "constraint": "taken"}, {"not_null": "b"})
    assert not ruleroute.apply(db=db.url).ok
    assert (db.constraints("t"), db.not_null("t")) == ({"taken": "CHECK ((a > 0))"}, {"b"})
    assert ruleroute.apply(db=db.url, allow_drop="taken").ok
    assert db.constraints("t") == {"taken": "CHECK ((a > 5))"}


def test_only_this_projects_constraints_on_the_tables_of_the_files_go(db, work, wording):
    db.run("CREATE TABLE t (a int, b int); CREATE TABLE u (a int)")
    work.tables({"t": {"rules": [{"check": "a > 0"}, {"not_null": "a"}]}}, project="sales")
    ruleroute.apply(db=db.url)
    work.tables({table: {"rules": [{"name": "r", "check": "a < 9"}]} for table in "tu"}, project="crm")
    ruleroute.apply(db=db.url)
    work.tables({"t": {"rules": []}}, project="crm")
    for start in both(db, work):
        assert steps(**start) == [("drop", "r")]
        wording(purposes(**start))


def test_scripts_from_older_rules_follow_a_reworded_rule_and_spare_another_project(db, work):
    db.run("CREATE TABLE t (a int, b int)")
    versions = [[], [{"name": "r", "check": "a > 0"}], [{"name": "r", "fail_when": "a <= 0"}], []]
    for number, rules in enumerate(versions):
        work.write(f"{number}.json", json.dumps({"project": "it's [50%]\\", "tables": {"t": {"rules": rules}}}))
    for number in (1, 2, 3):
        work.roll_out(db, f"v{number}", rules=f"{number}.json", from_rules=f"{number - 1}.json")
    assert db.constraints("t") == {}
    db.script("v3/rollback.sql")
    assert list(db.constraints("t")) == ["ck_t_r"]
    db.script("v2/rollback.sql", "v1/rollback.sql")
    assert db.constraints("t") == {}

    work.tables({"t": {"rules": versions[1]}}, project="other")
    ruleroute.apply(db=db.url)
    db.script("v3/constraints.sql")
    assert list(db.constraints("t")) == ["ck_t_r"]


def test_a_primary_or_referenced_key_goes_only_by_name(db, work, wording):
    db.run("CREATE TABLE t (id int, code int)")
    work.rules({"primary_key": "id"}, {"unique": "code"})
    ruleroute.apply(db=db.url)
    db.run("CREATE TABLE child (code int CONSTRAINT up REFERENCES t (code))")
    before = state(db)
    work.rules()
    assert [c.constraint for c in ruleroute.apply(db=db.url).conflicts] == ["pk_t", "uq_t_code"]
    assert state(db) == before
    (conflict,) = ruleroute.apply(db=db.url, allow_drop=["pk_t", "uq_t_code"]).conflicts
    assert list(db.constraints("t")) == ["uq_t_code"]
    wording(conflict.remedy)
    ruleroute.apply(db=db.url, allow_drop=["uq_t_code", "up"])
    assert (db.constraints("t"), db.constraints("child"), db.not_null("t")) == ({}, {}, set())


def test_a_name_on_two_tables_must_be_spelled_out(db, work, wording):
    db.run("CREATE TABLE t (a int CONSTRAINT c CHECK (a > 0)); CREATE TABLE u (a int CONSTRAINT c CHECK (a > 0))")
    write_rules(work, {"t": [], "u": []})
    with wording.raises(ruleroute.InputError):
        ruleroute.plan(db=db.url, allow_drop="c")
    assert [step.table for step in ruleroute.plan(db=db.url, allow_drop="u.c").steps] == ["public.u"]
    wording(ruleroute.plan(db=db.url, allow_drop="public.u.cc").warnings[0])


def test_a_route_that_changes_with_known_types_drops_nothing(db, work, wording):
    ddl = work.write("t.sql", "CREATE TABLE t (day date, at timestamp)")
    db.script(ddl)
    work.rules({"name": "r", "check": "at >= day"})
    work.roll_out(db)
    db.run("ALTER TABLE t ALTER at TYPE timestamptz")
    work.write("old.yml", (work.path / "ruleroute.yml").read_text())
    planned = ruleroute.plan(db=db.url)
    assert planned.steps == ()
    wording(planned.warnings[0])
    assert steps(from_rules="old.yml", ddl=work.write("t.sql", "CREATE TABLE t (day date, at timestamptz)")) == []
    work.rules({"name": "r", "check": "at >= day", "route": "pipeline"})
    assert steps(db=db.url) == [("drop", "r")]
    wording(purposes(db=db.url))


def test_a_not_valid_constraint_plans_only_its_validation(db, work, wording):
    db.run("CREATE TABLE t (a int); ALTER TABLE t ADD CONSTRAINT theirs CHECK (a > 0) NOT VALID")
    work.rules({"check": "a > 0"})
    for start in both(db, work):
        assert [phase for phase, _ in steps(**start)] == ["validate"]
        wording(purposes(**start))
    work.roll_out(db, db=db.url)
    db.script("out/rollback.sql")
    assert db.constraints("t") == {"theirs": "CHECK ((a > 0))"}


def test_old_rows_are_counted_on_a_read_only_connection(db, work, wording):
    db.run("CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE t (a int, b int, span int4range)")
    db.run("INSERT INTO t VALUES (0, NULL, '[1,3)'), (0, NULL, '[2,4)'), (NULL, 1, NULL), (5, 0, '[7,8)')")
    work.rules(
        {"name": "check", "check": "a > 0"},
        {"name": "raises", "check": "a / b > 0"},
        {"name": "null", "not_null": "a"},
        {"name": "distinct", "unique": "b"},
        {"name": "equal", "unique": "b", "nulls": "equal"},
        {"name": "orphan", "foreign_key": "a", "references": "p"},
        {"name": "overlap", "exclusion": "span WITH &&"},
    )
    db.run(f"ALTER DATABASE {db.name} SET default_transaction_read_only = on")
    planned = json.loads(work.cli("plan", "--db", db.url, "--format", "json").stdout)["steps"]
    counts = {step["rule"]: step["violations"] for step in planned}
    assert counts == {"check": 2, "raises": None, "null": 1, "distinct": 0, "equal": 2, "orphan": 3, "overlap": 2}
    assert all(len(db.rows(step["violations_sql"])) == step["violations"] for step in planned if step["violations"])
    hazards = {rule: [] for rule in counts}
    for step in planned:
        hazards[step["rule"]] += step["hazards"]
    wording(hazards["check"])
    wording(hazards["overlap"])
    assert "division by zero" in str(hazards["raises"])


@pytest.mark.parametrize("rules", ["ruleroute.yml", "rules"])
def test_older_rules_come_from_git(work, wording, rules):
    def git(*args):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        subprocess.run(["git", *identity, *args], check=True, capture_output=True)

    file = "sub/rules/ü one.yml" if rules == "rules" else f"sub/{rules}"
    git("init")
    git("commit", "--allow-empty", "-m", "none")
    write_rules(work, [{"name": "r", "check": "a > 0"}], file)
    git("add", ".")
    git("commit", "-m", "one")
    write_rules(work, [{"name": "r", "check": "a > 0", "severity": "W"}], file)
    assert steps(rules=f"sub/{rules}", from_rules="git:HEAD") == [("drop", "r")]
    wording(purposes(rules=f"sub/{rules}", from_rules="git:HEAD"))
    wording(ruleroute.plan(f"sub/{rules}", from_rules="git:HEAD~1").warnings[0])
    work.rules()
    assert len(steps(from_rules=f"git:HEAD:sub/{rules}")) == 1
    for source in ("git:nope", "git:--all", "HEAD"):
        wording(work.refusal("plan", "--from", source))


def test_a_plan_needs_something_to_start_from(work):
    work.rules({"not_null": "a"})
    done = work.cli("plan")
    assert (done.exit_code, "--from git:HEAD" in done.stderr) == (2, True)


def test_sql_server_marks_are_read_from_its_scripts(work):
    rules = [{"name": "r", "accepted_values": "s", "values": ["x", "y"]}, {"unique": "a"}, {"not_null": "b"}]
    work.rules(*rules)
    options = {"dialect": "sqlserver"}
    tables = "CREATE TABLE t (a int NULL, b int NULL, s varchar(5) NULL)\nGO\n"
    planned = ruleroute.plan(ddl=work.write("t.sql", tables), **options)
    options["ddl"] = work.write(
        "t.sql",
        tables + "".join(f"{step.sql}\nGO\n" for step in planned.steps if "CHECK CONSTRAINT [nn_t_b]" not in step.sql),
    )
    assert steps(**options) == []
    work.rules(*(rule | {"severity": "W"} for rule in rules))
    assert [re.search(r"(?m)^(ALTER|DROP).*", step.sql)[0] for step in ruleroute.plan(**options).steps] == [
        "DROP INDEX [uq_t_a] ON [dbo].[t];",
        "ALTER TABLE [dbo].[t] DROP CONSTRAINT [ck_t_r];",
        "ALTER TABLE [dbo].[t] ALTER COLUMN [b] int NULL;",
    ]


def conflicts(db, **options):
    before = state(db)
    done = ruleroute.apply(db=db.url, **options)
    assert state(db) == before
    return [conflict.message for conflict in done.conflicts]


def test_a_parents_constraint_stays_while_its_copy_serves_a_partitions_rule(db, work, wording):
    db.run("CREATE TABLE t (id int, n int) PARTITION BY RANGE (id); CREATE TABLE k PARTITION OF t DEFAULT")
    rules = [{"check": "n > 0"}, {"not_null": "n"}, {"unique": "id"}]
    ruleroute.apply(write_rules(work, rules), db=db.url)
    write_rules(work, {"t": [], "k": rules})
    messages = conflicts(db)
    assert len(messages) == 3
    wording(messages)


@pytest.mark.parametrize(
    ("setup", "rules", "allowed"),
    [
        ("ALTER TABLE t REPLICA IDENTITY USING INDEX u", [], ["u"]),
        ("ALTER TABLE t REPLICA IDENTITY USING INDEX u", [], ["t.a"]),
        ("CREATE VIEW v AS SELECT a FROM t GROUP BY id", [{"primary_key": "a"}], ["t_pkey"]),
        ("", [], ["t.serial"]),
        ("", [{"foreign_key": "up", "references": "t", "on_delete": "no action"}], []),
    ],
)
def test_what_cannot_go_or_be_adopted_is_a_conflict(db, work, wording, setup, rules, allowed):
    db.run(f"""CREATE TABLE t (id int PRIMARY KEY, a int NOT NULL CONSTRAINT u UNIQUE,
        serial int GENERATED ALWAYS AS IDENTITY, up int REFERENCES t ON DELETE CASCADE); {setup}""")
    work.rules(*rules)
    wording(conflicts(db, allow_drop=allowed))


def test_a_not_null_that_does_not_reach_a_child_table_is_not_taken_for_enough(db, work, wording):
    if db.version >= 18:
        pytest.skip("there this makes a NOT NULL NO INHERIT")
    db.run("CREATE TABLE t (n int); CREATE TABLE k () INHERITS (t); ALTER TABLE ONLY t ALTER n SET NOT NULL")
    work.rules({"not_null": "n"})
    wording(conflicts(db))


def test_an_index_under_another_collation_is_not_adopted(db, work):
    db.run('CREATE TABLE t (c text); CREATE UNIQUE INDEX theirs ON t (c COLLATE "C")')
    work.rules({"unique": "c"})
    assert [len(steps(**start)) for start in both(db, work)] == [2, 2]


def test_no_foreign_key_is_planned_on_an_adopted_deferrable_key(db, work):
    db.run("CREATE TABLE t (id int UNIQUE DEFERRABLE, up int)")
    work.rules({"unique": "id"}, {"foreign_key": "up", "references": "t (id)"})
    assert steps(db=db.url) == []


OWN_OBJECTS = """
CREATE COLLATION plain (locale = 'C'); CREATE DOMAIN word AS text; CREATE TYPE mood AS ENUM ('ok', 'sad');
CREATE FUNCTION same(text, text) RETURNS bool IMMUTABLE RETURN $1 = $2;
CREATE OPERATOR === (FUNCTION = same, LEFTARG = text, RIGHTARG = text);
CREATE OPERATOR CLASS own_ops FOR TYPE text USING btree AS OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=,
    OPERATOR 5 >, FUNCTION 1 bttextcmp(text, text);
CREATE TEXT SEARCH CONFIGURATION terse (COPY = simple); CREATE TABLE t (w text, m mood)"""


def test_a_name_that_the_catalog_gives_back_with_its_schema_is_the_same_name(db, work, wording):
    db.run(OWN_OBJECTS)
    tests = ["w COLLATE plain > 'A'", "w::word <> ''", "m <> 'sad'::mood", "NOT same(w, 'x')", "NOT (w === 'y')"]
    tests += [
        "length(to_tsvector('terse', w)) < 9",
        "NOT (w::word COLLATE plain === 'z')",
        "(w, w) > ('A' COLLATE plain, 'B')",
    ]
    keys = ["w COLLATE plain", "w own_ops DESC", "lower(w::word) COLLATE plain own_ops"]
    rules = [*({"check": test} for test in tests), *({"unique": [key]} for key in keys)]
    work.rules(
        *(rule | {"route": "constraint"} for rule in rules), {"exclusion": "w COLLATE plain WITH =", "using": "btree"}
    )
    assert ruleroute.apply(db=db.url).ok
    assert [steps(**start) for start in both(db, work)] == [[], []]
    db.run('CREATE SCHEMA other; CREATE COLLATION other.plain (locale = "POSIX")')
    work.rules({"name": "r", "check": "w COLLATE other.plain > 'A'", "route": "constraint"})
    first = ruleroute.plan(db=db.url).steps[0]
    assert (first.phase, first.rule) == ("guard", "r")
    wording(first.purpose)


STORED = """
CREATE TABLE t (a int, b int, span int4range, CONSTRAINT u UNIQUE (a) WITH (fillfactor = 70) USING INDEX TABLESPACE {0},
    CONSTRAINT x EXCLUDE USING gist (span WITH &&) WITH (buffering = on) USING INDEX TABLESPACE {0});
CREATE UNIQUE INDEX i ON t (b) WITH (deduplicate_items = off) TABLESPACE {0} WHERE a > 0;
ALTER INDEX i SET (fillfactor = 80);
ALTER TABLE t CLUSTER ON u; COMMENT ON INDEX u IS 'The index'; COMMENT ON CONSTRAINT u ON t IS 'The key';
COMMENT ON INDEX i IS 'Partial'; COMMENT ON INDEX x IS 'No overlap';
CREATE TABLE parts (a int, CONSTRAINT pu UNIQUE (a) WITH (fillfactor = 60)) PARTITION BY LIST (a);
CREATE TABLE part PARTITION OF parts DEFAULT; ALTER INDEX part_a_key RENAME TO mine;
ALTER INDEX mine SET (fillfactor = 40);
ALTER TABLE part CLUSTER ON mine; COMMENT ON CONSTRAINT mine ON part IS 'This part'"""


@pytest.mark.parametrize("way", ["scripts", "scripts from a dump", "revisions"])
def test_a_rollback_brings_back_how_an_index_was_stored(db, work, way):
    db.run("SET allow_in_place_tablespaces = on")
    db.run(f"CREATE TABLESPACE {db.name} LOCATION ''")
    db.run(STORED.format(db.name))
    before = db.dump()
    allowed = ["u", "x", "i", "pu"]
    write_rules(work, {"t": [], "parts": []})
    if way == "revisions":
        alembic = AlembicProject(db)
        ruleroute.revision(message="drop", db=db.url, allow_drop=allowed)
        alembic.run("upgrade", "head")
    else:
        work.roll_out(db, allow_drop=allowed, **both(db, work)[way != "scripts"])
    assert db.rows("SELECT FROM pg_indexes WHERE tablename IN ('t', 'parts', 'part')") == []
    if way == "revisions":
        alembic.run("downgrade", "base")
        db.run("DROP TABLE alembic_version")
    else:
        db.script("out/rollback.sql")
    assert db.dump() == before


def test_a_replacement_keeps_the_comment_and_the_storage(db, work, wording):
    db.run("CREATE TABLE t (a int, b int, CONSTRAINT u UNIQUE (a) WITH (fillfactor = 70)); CLUSTER t USING u")
    db.run("COMMENT ON CONSTRAINT u ON t IS 'Theirs.'")
    work.rules({"unique": ["a", "b"], "constraint": "u"})
    ruleroute.adopt(db=db.url)
    wording(ruleroute.apply(db=db.url).steps[-1].hazards)
    assert ("t", "u", "UNIQUE (a, b)", "Theirs. (ours)") in state(db)
    assert db.column("SELECT reloptions FROM pg_class WHERE relname = 'u'") == [["fillfactor=70"]]


@pytest.mark.parametrize(
    "ddl",
    [
        "CREATE TABLE t (a int, b int)\nCREATE INDEX IX_t ON t (a)",
        "CREATE TABLE t (a int, b int)\nCREATE CLUSTERED INDEX IX_t ON t (b, A DESC)",
        "CREATE TABLE t (a int, b int)\nCREATE NONCLUSTERED INDEX IX_t ON t (b) INCLUDE (a)",
        "CREATE TABLE t (a int INDEX IX_t, b int)",
        "CREATE TABLE t (a int, b int, INDEX IX_t NONCLUSTERED (b, a))",
    ],
)
def test_on_sql_server_the_index_in_the_way_of_a_not_null_is_named(work, wording, ddl):
    work.rules({"not_null": "a"})

    def hazards(text):
        planned = ruleroute.plan(ddl=work.write("t.sql", text), dialect="sqlserver")
        return "\n".join(hazard for step in planned.steps for hazard in step.hazards)

    wording(hazards(ddl), about="IX_t")
    assert "IX_t" not in hazards(f"{ddl}\nDROP INDEX ix_T ON t")


@pytest.mark.parametrize("way", ["scripts", "revisions"])
def test_a_partition_keeps_a_foreign_key_of_its_own(db, work, way):
    db.run("""CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE t (a int) PARTITION BY LIST (a);
        CREATE TABLE k PARTITION OF t (CONSTRAINT a_theirs FOREIGN KEY (a) REFERENCES p) DEFAULT""")
    work.rules({"foreign_key": "a", "references": "p"})
    before = state(db)
    alembic = AlembicProject(db)
    if way == "scripts":
        work.roll_out(db, db=db.url)
    else:
        ruleroute.revision(message="m", db=db.url)
        alembic.run("upgrade", "head")
    assert ({*before} < {*state(db)}, ruleroute.plan(db=db.url).drift) == (True, False)
    if way == "scripts":
        db.script("out/rollback.sql")
    else:
        alembic.run("downgrade", "base")
    assert state(db) == before
