"""Every case of fixtures/migrations.yml ends alike, whichever way it takes."""

import json
import re
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest
from alembic.util import CommandError

import ruleroute
from migrations import CASES, AlembicProject, Build, state, statements, write_rules


class Migration:
    def __init__(self, db, work, case, build):
        self.db = db
        self.case = case
        self.fresh = build(case["schema"], case["after"]).state
        self.start = build(case["schema"], case["before"])
        self.start.again()
        write_rules(work, case["before"], "built.yml")
        write_rules(work, case["after"])
        allowed = {"allow_drop": case.get("allow_drop", ())}
        self.live = {"db": db.url, **allowed}
        self.offline = {"from_rules": "built.yml", **allowed}
        if "PARTITION" in case["schema"]:
            self.offline["ddl"] = work.write("tables.sql", case["schema"])

    def assert_done(self):
        assert state(self.db) == self.fresh
        assert not ruleroute.plan(db=self.db.url).drift

    def assert_undone(self):
        assert state(self.db) == self.start.state
        assert not ruleroute.plan("built.yml", db=self.db.url).drift


@pytest.fixture(scope="module")
def builds():
    return {}


def marked(name):
    """The steps differ between versions only for a NOT NULL, and on partitions."""
    differs = re.search("not_null|IS NOT NULL|primary_key|PARTITION", str(CASES[name]))
    return pytest.param(name, marks=[] if differs else [pytest.mark.any_version])


@pytest.fixture(params=list(map(marked, CASES)))
def migration(request, module_db, work, builds):
    def build(schema, rules):
        if (key := (schema, str(rules))) not in builds:
            builds[key] = Build(module_db, work, schema, rules)
        return builds[key]

    # Dropped tables leave dead rows in the catalog, which every plan would read past.
    module_db.run("VACUUM pg_attribute, pg_class, pg_constraint, pg_depend, pg_index, pg_trigger, pg_type")
    return Migration(module_db, work, CASES[request.param], build)


def test_by_apply(migration, work):
    planned = ruleroute.plan(**migration.live)
    assert planned.steps
    assert ruleroute.apply(**migration.live).steps == planned.steps
    migration.assert_done()
    assert not ruleroute.plan(ddl=work.write("dump.sql", migration.db.dump())).drift


@pytest.mark.parametrize("start", ["live", pytest.param("offline", marks=pytest.mark.slow)])
def test_by_scripts_that_run_twice(migration, start):
    ruleroute.compile(out="out", **getattr(migration, start))
    migration.db.script("out/constraints.sql", "out/rollback.sql")
    migration.assert_undone()
    migration.db.script(*["out/constraints.sql"] * 2, *["out/validate.sql"] * 2, "out/constraints.sql")
    migration.assert_done()
    migration.db.script(*["out/rollback.sql"] * 2)
    migration.assert_undone()


def test_by_revisions_online(migration):
    alembic = AlembicProject(migration.db)
    first, *second = ruleroute.revision(message="change", **migration.live).revisions
    alembic.run("upgrade", first.revision)
    guarded = state(migration.db)
    for _ in second:
        alembic.run("upgrade", "head")
        migration.assert_done()
        alembic.run("downgrade", first.revision)
        # What was replaced is back, and what has been validated stays so.
        replaced = {row for row in guarded if row[1].startswith("ruleroute_old_")}
        assert replaced <= {*state(migration.db)}
    alembic.run("upgrade", "head")
    migration.assert_done()
    alembic.run("downgrade", "base")
    migration.assert_undone()


@pytest.mark.slow
def test_by_revisions_as_sql_that_runs_twice(migration, wording):
    alembic = AlembicProject(migration.db)
    ruleroute.revision(message="change", **migration.offline)
    if any("ruleroute compile --db" in file.read_text() for file in alembic.files):
        assert "PARTITION" in migration.case["schema"]
        command = ("upgrade", "head") if migration.case["after"]["t"] else ("downgrade", "head:base")
        with wording.raises(CommandError):
            alembic.run(*command, sql=True)
        return
    for _ in range(2):
        migration.db.run("DROP TABLE IF EXISTS alembic_version")
        alembic.run_offline("upgrade", "head")
        migration.assert_done()
    alembic.run_offline("downgrade", "head:base")
    migration.assert_undone()


@pytest.mark.slow
@pytest.mark.sweep
def test_apply_finishes_after_an_interruption_at_any_step(migration):
    db = migration.db
    for done in range(1, len(ruleroute.plan(**migration.live).steps)):
        migration.start.again()

        def interrupt(line, next_step=f"[{done + 1}/"):
            if line.startswith(next_step):
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            ruleroute.apply(**migration.live, count=False, progress=interrupt)
        assert ruleroute.apply(**migration.live, count=False).ok
        assert state(db) == migration.fresh, f"after step {done}"
    ruleroute.apply(**migration.live)
    migration.assert_done()


# Squawk's other rules are about column types, or object to any drop or rename.
LOCKING = {
    *("adding-foreign-key-constraint", "adding-not-nullable-field", "adding-serial-primary-key-field"),
    *("ban-concurrent-index-creation-in-transaction", "constraint-missing-not-valid", "disallowed-unique-constraint"),
    *("require-concurrent-index-creation", "require-concurrent-index-deletion", "syntax-error"),
}


def squawk(work, sql):
    command = [Path(sys.executable).with_name("squawk"), "--reporter=json", "--no-assume-in-transaction"]
    done = subprocess.run([*command, work.write("linted.sql", sql)], capture_output=True, text=True, check=False)
    lines = sql.splitlines()
    return [(f["rule_name"], lines[f["line"]]) for f in json.loads(done.stdout) if f["rule_name"] in LOCKING]


@pytest.mark.any_version
def test_squawk_finds_no_locking_hazard(migration, work):
    """It reads the steps without their guards, since it cannot see into a DO block."""
    steps = [step for step in ruleroute.plan(**migration.live).steps if not step.scans or step.blocks == "nothing"]
    sql = "\n".join(step.sql if "CONCURRENTLY" in step.sql else f"BEGIN;\n{step.sql}\nCOMMIT;" for step in steps)
    found = squawk(work, sql)
    if "PARTITION" in migration.case["schema"]:
        # It does not know what is partitioned, where these build nothing. The next test asks the server instead.
        top = re.compile(r"ALTER TABLE ONLY|ON ONLY|^DROP INDEX public|^ALTER TABLE public.t ADD CONSTRAINT fk_")
        found = [(rule, line) for rule, line in found if not top.search(line) and not line.startswith("    ")]
    assert found == []


def test_the_server_scans_only_in_the_steps_that_say_so(migration):
    db = migration.db
    said = []
    steps = ruleroute.plan(**migration.live).steps
    with psycopg.connect(db.url, autocommit=True, options="-c client_min_messages=debug1") as connection:
        connection.add_notice_handler(lambda notice: said.append(notice.message_primary))
        for step in steps:
            said.clear()
            for sql in statements(step):
                connection.execute(sql)
            scanned = [text for text in said if re.match("verifying table|building index|validating foreign", text)]
            assert bool(scanned) == step.scans, (step.sql, scanned)
            assert not step.scans or step.blocks == "nothing" or "EXCLUDE" in step.sql
    migration.assert_done()


def test_squawk_would_find_one(work):
    plain = "ALTER TABLE t ALTER a SET NOT NULL;\nALTER TABLE t ADD CHECK (a > 0);\nALTER TABLE t ADD UNIQUE (a);"
    assert len(squawk(work, plain)) == 4
