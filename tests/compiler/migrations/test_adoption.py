"""Whose a constraint is: adoption, drift before it, and rule files without a project."""

import json
import re
import shutil
import subprocess

import pytest

import ruleroute
from migrations import AlembicProject, state, write_rules

TABLES = """
CREATE TABLE p (id int PRIMARY KEY);
CREATE TABLE t (a int NOT NULL CONSTRAINT adult CHECK (a >= 18), b int CONSTRAINT once UNIQUE,
    p_id int CONSTRAINT up REFERENCES p ON DELETE CASCADE, born date CONSTRAINT past CHECK (born < current_date));
CREATE UNIQUE INDEX "it's: $odd" ON t (b) WHERE a > 50;
COMMENT ON CONSTRAINT adult ON t IS E'By law.\\nAsk first.'; COMMENT ON COLUMN t.a IS 'Years';
COMMENT ON INDEX "it's: $odd" IS '100% ours'"""


@pytest.fixture
def derived(db, work):
    db.run(TABLES)
    ruleroute.derive(db=db.url, out="ruleroute.yml")
    return work.path / "ruleroute.yml"


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_it_asks_marks_and_changes_nothing_else(db, work, derived, wording):
    db.run("ALTER TABLE t ADD CONSTRAINT unspoken CHECK (b > 0), ADD CONSTRAINT unproven CHECK (a < 200) NOT VALID")
    edit(derived, "      - not_null: a\n", "      - not_null: a\n      - fail_when: a >= 200\n")
    before = state(db)
    objects = db.rows("SELECT oid, xmin::text FROM pg_constraint ORDER BY 1")
    assert [work.cli("adopt", "--db", db.url, input=answer).exit_code for answer in ("", "n\n")] == [2, 1]
    assert state(db) == before
    done = json.loads(work.cli("adopt", "--db", db.url, "--yes", "--format", "json").stdout)
    names = ["a", "adult", "id", "it's: $odd", "once", "p_pkey", "past", "unproven", "up"]
    assert sorted(one["constraint"] for one in done["adopted"]) == names
    assert state(db, marks=False) == before
    assert db.rows("SELECT oid, xmin::text FROM pg_constraint ORDER BY 1") == objects
    planned = ruleroute.plan(db=db.url)
    assert ([step.phase for step in planned.steps], planned.conflicts, planned.warnings) == (["validate"], (), ())
    wording(work.cli("adopt", "--db", db.url).stdout)

    work.tables({"t": {"rules": []}})
    assert ruleroute.apply(db=db.url).ok
    assert (list(db.constraints("t")), db.not_null("t")) == (["unspoken"], set())
    assert db.column("SELECT col_description('t'::regclass, 1)") == ["Years"]


@pytest.mark.parametrize(
    ("old", "new", "now_accepted"),
    [
        ("a >= 18", "a >= 10", "(10, 2)"),
        ("a >= 18", "a >= 10\n        severity: W", "(1, 2)"),
        ("a >= 18", "a >= 18\n        severity: I", "(1, 2)"),
        ("a >= 18", "a >= 18\n        tolerate: 5", "(1, 2)"),
        ("a >= 18", "a >= 18\n        route: pipeline", "(1, 2)"),
        ("not_null: a", "not_null: a\n        severity: W", "(NULL, 2)"),
        ("unique: b\n        constraint: once", "unique: [a, b]\n        constraint: once", "(21, 1)"),
        ("born < current_date", "born < current_date + 7", "(20, 2, NULL, current_date)"),
        ("        on_delete: cascade\n", "", "(20, 2)"),
    ],
)
def test_before_adoption_any_difference_is_drift_and_adopting_ends_it(db, work, derived, old, new, now_accepted):
    db.run("INSERT INTO t VALUES (20, 1)")
    assert not ruleroute.plan(db=db.url).drift
    edit(derived, old, new)
    checked = work.cli("plan", "--check", "--db", db.url)
    before = state(db)
    assert (checked.exit_code, checked.stderr.count("`ruleroute adopt`")) == (1, 1)
    ruleroute.apply(db=db.url)
    assert state(db) == before
    ruleroute.adopt(db=db.url)
    assert ruleroute.apply(db=db.url).steps
    assert not ruleroute.plan(db=db.url).drift
    assert not db.refuses(f"INSERT INTO t VALUES {now_accepted}")


def test_what_is_not_the_rules_to_take_stays_and_is_named(db, work, wording):
    db.run(TABLES)
    work.tables({"t": {"rules": [{"check": "b > 0"}]}}, project="crm")
    ruleroute.apply(db=db.url)
    rules = [{"check": "b > 0"}, {"foreign_key": "p_id", "references": "p"}, {"check": "a >= 18", "severity": "W"}]
    write_rules(work, {"t": rules, "p": [{"unique": "id"}]})
    done = ruleroute.adopt(db=db.url)
    assert done.adopted == ()
    assert len(done.warnings) == 3
    wording(done.warnings)


def test_a_constraint_that_served_two_rules_goes_on_doing_so(db, work):
    db.run("CREATE TABLE t (id int PRIMARY KEY)")
    work.rules({"unique": "id"}, {"primary_key": "id"})
    ruleroute.adopt(db=db.url)
    assert not ruleroute.plan(db=db.url).drift


def test_an_adopted_name_stays_when_its_rule_is_renamed(db, work):
    db.run(TABLES)
    work.rules({"check": "a >= 18"})
    ruleroute.adopt(db=db.url)
    work.rules({"name": "of_age", "fail_when": "a < 18"})
    assert not ruleroute.plan(db=db.url).drift


@pytest.mark.parametrize("run", ["run", "run_offline"])
def test_a_revision_keeps_the_comments_of_the_database_that_runs_it(db, work, derived, wording, run):
    alembic = AlembicProject(db)
    written = ruleroute.revision(message="Adopt", adopt=True, db=db.url)
    assert (len(written.adopted), "autogenerate_plugins=" in written.warnings[0]) == (8, True)
    db.run("COMMENT ON CONSTRAINT adult ON t IS 'Another'; COMMENT ON CONSTRAINT once ON t IS 'New'")
    before = state(db)
    getattr(alembic, run)("upgrade", "head")
    assert (state(db, marks=False), ruleroute.adopt(db=db.url).adopted) == (before, ())
    alembic.run("downgrade", "base")
    assert state(db) == before
    db.run(
        """COMMENT ON CONSTRAINT adult ON t IS 'ruleroute/1 0a 0b {"project": "p", "rule": "r", "constraint": "c"}'"""
    )
    for command in (("upgrade", "head"), ("downgrade", "base")):
        alembic.run(*command)
        assert '"project": "p"' in db.dump()
    wording(work.refusal("revision", "--adopt", "-m", "x", "--from", "ruleroute.yml"))


def test_a_replacement_takes_over_what_the_database_that_runs_it_has(db, work, derived):
    alembic = AlembicProject(db)
    ruleroute.adopt(db=db.url)
    db.run("ALTER INDEX once SET (fillfactor = 50)")
    edit(derived, "a >= 18", "a >= 21")
    edit(derived, "a > 50", "a > 60")
    edit(derived, "unique: b\n        constraint: once", "unique: [a, b]\n        constraint: once")
    ruleroute.revision(message="change", db=db.url)
    assert [
        text for text in ("By law", "fillfactor", "100%") if any(text in f.read_text() for f in alembic.files)
    ] == []
    (mark,) = db.column(
        "SELECT substring(description FROM 'ruleroute/1.*') FROM pg_description WHERE description ~ 'By law'"
    )
    db.run(f"COMMENT ON CONSTRAINT adult ON t IS E'Here.\\n{mark}'; COMMENT ON INDEX once IS 'Its index.'")
    db.run("ALTER INDEX once SET (fillfactor = 90)")
    before = db.dump()
    alembic.run("upgrade", "head")
    assert {("t", "adult", "CHECK ((a >= 21))", "Here. (ours)")} <= {*state(db)}
    assert [text in db.dump() for text in ("(a, b) WITH (fillfactor='90')", "Its index.", "100% ours")] == [True] * 3
    alembic.run("downgrade", "base")
    db.run("DROP TABLE alembic_version")
    assert db.dump() == before


@pytest.mark.parametrize("way", ["apply", "scripts"])
def test_older_rules_do_not_make_a_constraint_ours(db, work, way):
    db.run("CREATE TABLE t (a int NOT NULL CONSTRAINT adult CHECK (a >= 18))")
    write_rules(work, [{"fail_when": "a < 18", "constraint": "adult"}, {"not_null": "a"}], "old.yml")
    work.rules()

    def migrate(**options):
        if way == "apply":
            ruleroute.apply(db=db.url, from_rules="old.yml", **options)
        else:
            work.roll_out(db, from_rules="old.yml", **options)
        return list(db.constraints("t")), db.not_null("t")

    assert migrate() == (["adult"], {"a"})
    assert ruleroute.plan(db=db.url, from_rules="old.yml").drift
    assert migrate(allow_drop="adult") == ([], {"a"})
    ruleroute.adopt(db=db.url, from_rules="old.yml")
    assert migrate() == ([], set())


@pytest.mark.parametrize("names", [("a.yml", "b.yml"), ("sales/ruleroute.yml", "crm/ruleroute.yml")])
def test_two_files_without_a_project_leave_each_other_alone(db, work, names):
    db.run("CREATE TABLE t (id int, a int, b int)")
    for name, column in zip(names, "ab", strict=True):
        write_rules(work, [{"not_null": "id"}, {"name": column, "check": f"{column} > 0"}], name)
        ruleroute.apply(name, db=db.url)
    for name in names:
        planned = ruleroute.plan(name, db=db.url)
        assert (planned.drift, planned.warnings, ruleroute.adopt(name, db=db.url).adopted) == (False, (), ())
    write_rules(work, [], names[1])
    ruleroute.apply(names[1], db=db.url)
    assert (list(db.constraints("t")), db.not_null("t")) == (["ck_t_a"], {"id"})


def test_so_do_two_whose_folders_have_one_name_too(db, work, wording):
    db.run("CREATE TABLE t (a int, b int)")
    for column in "aba":
        done = ruleroute.apply(write_rules(work, [{"not_null": column}], f"{column}/db/ruleroute.yml"), db=db.url)
    assert db.not_null("t") == {"a", "b"}
    wording(done.warnings[0])


def test_a_clone_is_the_same_project_whatever_it_has_changed(db, work):
    db.run("CREATE TABLE t (a int)")
    for git in ("init -q shop", "clone -q shop build-7"):
        subprocess.run(["git", *git.split()], check=True, capture_output=True)
    ruleroute.apply(write_rules(work, [{"check": "a > 0"}], "shop/ruleroute.yml"), db=db.url)
    ruleroute.apply(write_rules(work, [], "build-7/ruleroute.yml"), db=db.url)
    assert db.constraints("t") == {}


def test_scripts_of_two_files_leave_each_other_alone(db, work):
    db.run("CREATE TABLE t (a int, b int)")
    for column in "aba":
        work.roll_out(db, db=db.url, rules=write_rules(work, [{"not_null": column}], f"{column}.yml"))
    assert db.not_null("t") == {"a", "b"}


def test_a_file_is_known_in_another_folder_and_a_table_in_another_file(db, work):
    db.run("CREATE TABLE t (a int); CREATE TABLE u (a int)")
    x, y, z = ({"name": name, "check": f"a > {n}"} for n, name in enumerate("xyz"))
    for release, rules in enumerate(([x, y], [x, y, z], [x, y], [x])):
        ruleroute.apply(write_rules(work, rules, f"{release}/rules.yml"), db=db.url)
        assert sorted(db.constraints("t")) == [f"ck_t_{rule['name']}" for rule in rules]
    write_rules(work, {"u": []}, "3/rules.yml")
    write_rules(work, [x | {"severity": "W"}], "3/t.yml")
    shutil.rmtree("0")
    shutil.move("3", "0")
    ruleroute.apply("0", db=db.url)
    assert db.constraints("t") == {}


def test_a_renamed_file_is_told_and_adopts_what_was_its_own(db, work, wording):
    db.run("CREATE TABLE t (a int)")
    rules = [{"name": "kept", "check": "a > 0"}, {"name": "gone", "check": "a < 9"}]
    ruleroute.apply(write_rules(work, rules, "old.yml"), db=db.url)
    (work.path / "old.yml").unlink()
    work.tables({"t": {"rules": rules[:1]}}, project="shop")
    (warning,) = ruleroute.plan(db=db.url).warnings
    wording(warning)
    assert [one.constraint for one in ruleroute.adopt(db=db.url).adopted] == ["ck_t_kept"]


def test_older_rules_hand_over_what_they_made_for_good(db, work, wording):
    db.run("CREATE TABLE t (a int)")
    rules = [{"name": "kept", "check": "a > 0"}, {"name": "gone", "check": "a < 9"}]
    work.tables({"t": {"rules": rules}}, project="old")
    ruleroute.apply(db=db.url)
    shutil.move("ruleroute.yml", "old.yml")
    work.tables({"t": {"rules": rules[:1]}}, project="new")
    assert len(ruleroute.adopt(db=db.url, from_rules="old.yml").adopted) == 2
    assert [(step.phase, step.rule) for step in ruleroute.plan(db=db.url).steps] == [("drop", "gone")]
    wording([step.purpose for step in ruleroute.plan(db=db.url).steps])


def test_a_mark_that_names_no_file_is_any_file_s_without_a_project(db, work):
    db.run("CREATE TABLE t (a int CONSTRAINT ck CHECK (a > 0))")
    db.run("""COMMENT ON CONSTRAINT ck ON t IS 'ruleroute/1 0a 0b {"rule": "r", "constraint": "ck"}'""")
    ruleroute.apply(write_rules(work, [], "any.yml"), db=db.url)
    assert db.constraints("t") == {}


def test_on_sql_server_adopting_writes_extended_properties(work, wording):
    tables = "CREATE TABLE t (a int NOT NULL CONSTRAINT adult CHECK (a >= 18), b int NULL CONSTRAINT u UNIQUE)\nGO\n"
    options = {"ddl": work.write("t.sql", tables), "dialect": "sqlserver"}
    ruleroute.derive(out="ruleroute.yml", **options)
    alembic = AlembicProject.for_sql_server()
    ruleroute.revision(message="Adopt", adopt=True, **options)
    script = alembic.run("upgrade", "head", sql=True)
    work.write("t.sql", tables + "\n".join(re.findall(r"EXEC sys.sp_addextendedproperty[^;]*;", script)))
    assert not ruleroute.plan(**options).drift
    work.tables({"t": {"rules": []}}, dialect="sqlserver")
    steps = ruleroute.plan(**options).steps
    assert [step.phase for step in steps] == ["drop"] * 3
    wording([step.purpose for step in steps])
