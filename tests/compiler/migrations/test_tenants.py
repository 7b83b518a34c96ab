"""A schema per tenant: one plan, a turn for each, and revisions that find them."""

import re

import psycopg
import pytest
import yaml
from alembic.util import CommandError

import ruleroute
from migrations import CASES, AlembicProject, state
from tsql.checker import complaints

TABLES = "CREATE TABLE team (id int); CREATE TABLE member (team_id int, age int, email text)"
MEMBER = [
    {"name": "adult", "check": "age >= 18"},
    {"name": "mail", "unique": "email"},
    {"name": "team", "foreign_key": "team_id", "references": "tenant_*.team"},
]
RULES = {"tenant_*.team": {"rules": [{"primary_key": "id"}]}, "tenant_*.member": {"rules": MEMBER}}
ADULT = {"tenant_*.member": {"rules": MEMBER[:1]}}


def create(db, *tenants, tables=TABLES):
    for tenant in tenants:
        db.run(f'CREATE SCHEMA "{tenant}"; SET search_path = "{tenant}"; {tables}; RESET search_path')


def having(db, constraint):
    query = "SELECT nspname FROM pg_constraint JOIN pg_namespace n ON n.oid = connamespace WHERE convalidated"
    return sorted(db.column(f"{query} AND conname = '{constraint}'"))


def test_a_plan_shows_a_step_once_and_names_the_tenants_that_differ(db, work, wording):
    tables = TABLES.replace("(id int)", "(id int NOT NULL)")  # the steps to NOT NULL depend on the version
    create(db, "tenant_a", "tenant_b", "tenant_c", "tenant_d", tables=tables)
    db.run("ALTER TABLE tenant_c.member ADD CHECK (age >= 18); INSERT INTO tenant_b.member (age) VALUES (3)")
    db.run("DROP TABLE tenant_d.member")
    work.tables({**RULES, "tenant_a.member": {"rules": [{"name": "old", "check": "age < 150"}]}})
    shown = work.cli("plan", "--db", db.url).stdout
    wording(shown)
    assert shown.count("guard new rows with ck_member_adult") == 1
    planned = ruleroute.plan(db=db.url)
    tenants = [step.tenant for step in planned.steps]
    assert tenants == sorted(tenants)
    assert {step.tenant for step in planned.steps if step.rule == "adult"} == {"tenant_a", "tenant_b"}


@pytest.mark.any_version
def test_apply_reports_the_tenants_that_wait_and_resumes(db, work, wording):
    tenants = ["tenant_a", "tenant_b", "tenant_c", "tenant_d"]
    create(db, *tenants)
    db.run("INSERT INTO tenant_a.member (age) VALUES (3); INSERT INTO tenant_d.member (age) VALUES (3), (4)")
    work.tables(ADULT)
    with psycopg.connect(db.url) as reader:
        reader.execute("TABLE tenant_b.member")
        done = work.cli("apply", "--yes", "--db", db.url, "--lock-timeout", "10ms", "--max-wait", "10ms")
    assert (done.exit_code, having(db, "ck_member_adult")) == (1, ["tenant_c"])
    wording(done.stdout, about="wait|SELECT", varying="because .*")
    db.run("DELETE FROM tenant_a.member; DELETE FROM tenant_d.member")
    resumed = ruleroute.apply(db=db.url)
    assert (resumed.ok, having(db, "ck_member_adult")) == (True, tenants)
    assert {step.tenant for step in resumed.steps} == {"tenant_a", "tenant_b", "tenant_d"}


@pytest.mark.any_version
def test_what_tenants_share_comes_first_and_its_lock_stops_the_run(db, work, wording):
    create(db, *(f"tenant_{number}" for number in range(5)), tables="CREATE TABLE member (id int)")
    db.run("CREATE TABLE z (id int)")
    shared = {"z": {"rules": [{"unique": "id"}]}}
    work.tables({"tenant_*.member": {"rules": [{"foreign_key": "id", "references": "z (id)"}]}, **shared})
    assert ruleroute.plan(db=db.url).steps[0].table == "public.z"
    db.run("ALTER TABLE z ADD UNIQUE (id)")
    with psycopg.connect(db.url) as writer:
        writer.execute("INSERT INTO z VALUES (1)")
        with wording.raises(ruleroute.RunError, varying="because .*"):
            ruleroute.apply(db=db.url, lock_timeout=0.01, max_wait=0.01)


def test_a_revision_for_three_tenants_upgrades_a_database_that_has_five(db, second_db, work, wording):
    create(db, "tenant_a", "tenant_b", "tenant_c")
    five = ["tenant_B-2", "tenant_a", "tenant_x", "tenant_y", "tenant_z"]
    create(second_db, *five, "tenant_template", "other")
    second_db.run("CREATE SCHEMA tenant_empty")
    work.tables({name: {**entry, "exclude": "tenant_template"} for name, entry in RULES.items()})
    alembic = AlembicProject(second_db)
    ruleroute.revision(message="first", db=db.url)
    assert "tenant_a" not in "".join(file.read_text() for file in alembic.files)
    before = second_db.dump()
    alembic.run("upgrade", "head")
    assert having(second_db, "fk_member_team") == five
    assert second_db.constraints("tenant_x.member")["fk_member_team"].endswith("tenant_x.team(id)")
    assert not ruleroute.plan(db=second_db.url).drift
    alembic.run("downgrade", "base")
    second_db.run("DROP TABLE alembic_version")
    assert second_db.dump() == before

    for listed in (None, "tenant_a,tenat_x"):
        with wording.raises(CommandError):
            alembic.run("upgrade", "head", sql=True, x=listed and f"tenants={listed}")
    with wording.raises(CommandError):
        alembic.run("upgrade", "head", x="tenants=tenant_a")
    second_db.run("DROP TABLE IF EXISTS alembic_version")
    second_db.script(work.write("up.sql", alembic.run("upgrade", "head", sql=True, x=f"tenants={','.join(five[:2])}")))
    assert having(second_db, "fk_member_team") == five[:2]


@pytest.mark.any_version
def test_a_revision_keeps_to_the_entries_that_are_for_each_tenant(db, second_db, work, wording):
    create(db, "tenant_a", "tenant_eu_a", "tenant_big")
    create(second_db, "tenant_b", "tenant_eu_b", "tenant_big", "tenant_eu_b_trial")
    entries = {"tenant_eu_*": "mail", "tenant_big": "big", "tenant_a*": "early"}
    work.tables(
        ADULT | {f"{s}.member": {"rules": [{"name": n, "check": f"email <> '{n}'"}]} for s, n in entries.items()}
    )
    alembic = AlembicProject(second_db)
    ruleroute.revision(message="first", db=db.url)
    with wording.raises(CommandError):
        alembic.run("upgrade", "head")  # every tenant at hand had a second entry
    assert having(second_db, "ck_member_adult") == []
    for file in alembic.files:
        file.unlink()
    create(db, "tenant_plain")
    ruleroute.revision(message="first", db=db.url)
    alembic.run("upgrade", "head")
    assert [having(second_db, f"ck_member_{name}") for name in ("adult", "mail", "big", "early")] == [
        ["tenant_b", "tenant_big", "tenant_eu_b", "tenant_eu_b_trial"],
        ["tenant_eu_b", "tenant_eu_b_trial"],
        ["tenant_big"],
        [],
    ]


@pytest.mark.any_version
def test_no_revision_is_written_for_tenants_that_need_other_steps(db, work, wording):
    create(db, "tenant_a", "tenant_b")
    work.tables(ADULT)
    ruleroute.apply(db=db.url)
    db.run("ALTER TABLE tenant_b.member DROP CONSTRAINT ck_member_adult")
    work.rules({"name": "adult", "check": "age >= 21"}, table="tenant_*.member")
    alembic = AlembicProject(db)
    with wording.raises(ruleroute.InputError):
        ruleroute.revision(message="older", db=db.url)
    assert alembic.files == []


@pytest.mark.any_version
def test_a_revision_adopts_in_every_tenant_and_the_plugin_follows(db, second_db, work):
    tables = "CREATE TABLE member (age int CONSTRAINT theirs CHECK (age >= 18))"
    create(db, "tenant_a", tables=tables)
    create(second_db, "tenant_a", "tenant_b", tables=tables)
    work.tables({"tenant_*.member": {"rules": [{"name": "adult", "check": "age >= {{least}}"}]}}, vars={"least": 18})
    alembic = AlembicProject(db)
    ruleroute.revision(message="adopt", adopt=True, db=db.url)
    alembic.run("upgrade", "head")
    alembic.use_models(
        "target_metadata = m = sa.MetaData(schema='tenant_a'); sa.Table('member', m, sa.Column('age', sa.Integer))"
    )
    alembic.edit("migrations/env.py", "include_schemas=True,", "include_schemas=True, ruleroute_vars={'least': 21},")
    alembic.autogenerate()
    alembic.connect_to(second_db)
    alembic.run("upgrade", "head")
    assert [*second_db.constraints("tenant_b.member").values()] == ["CHECK ((age >= 21))"]


def test_revisions_for_the_tenants_of_sql_server(work):
    work.tables(RULES)
    work.write("none.yml", "tables: {}")
    tables = "CREATE TABLE tenant_{0}.team (id int NOT NULL);"
    tables += "CREATE TABLE tenant_{0}.member (team_id int, age int, email varchar(9));"
    ddl = work.write("one.sql", tables.format("a"))
    alembic = AlembicProject.for_sql_server()
    ruleroute.revision(message="first", ddl=ddl, dialect="sqlserver")
    script = alembic.run("upgrade", "head", sql=True, x="tenants=tenant_x,tenant_y")
    assert ("tenant_a" in script, "ruleroute-tenant" in script) == (False, False)
    assert re.findall(r"ALTER TABLE \[(\w+)].*\n.*REFERENCES \[(\w+)]", script) == [
        ("tenant_x",) * 2,
        ("tenant_y",) * 2,
    ]
    schema = work.write("two.sql", "".join(f"CREATE SCHEMA tenant_{n}\nGO\n{tables.format(n)}\nGO\n" for n in "xy"))
    steps = [batch for batch in script.split("\nGO\n") if "tenant_" in batch]
    assert complaints(work.path, steps, schema) == []


@pytest.mark.any_version
@pytest.mark.parametrize(
    ("limits", "allowed"), [((100, 100), "tenant_a.member.legacy"), ((100, 200), "legacy"), ((100, None), "legacy")]
)
def test_a_revision_drops_only_what_all_tenants_have_alike(db, work, wording, limits, allowed):
    for tenant, limit in zip(("tenant_a", "tenant_b"), limits, strict=True):
        create(
            db,
            tenant,
            tables=f"CREATE TABLE member (age int {f'CONSTRAINT legacy CHECK (age < {limit})' * bool(limit)})",
        )
    work.tables(ADULT)
    AlembicProject(db)
    with wording.raises(ruleroute.InputError):
        ruleroute.revision(message="drop", db=db.url, allow_drop=allowed)


@pytest.mark.any_version
def test_a_tenant_with_an_entry_of_its_own_need_not_be_everywhere(db, second_db, work, wording):
    create(db, "tenant_big")
    create(second_db, "tenant_x")
    own = {"rules": [{"name": "old", "check": "age < 150"}]}
    work.tables({**ADULT, "tenant_big.member": own})
    with wording.raises(ruleroute.InputError):
        ruleroute.plan(db=second_db.url)
    work.tables({**ADULT, "tenant_big.member": {**own, "if_exists": True}, "eu_*.member": {**own, "if_exists": True}})
    alembic = AlembicProject(second_db)
    ruleroute.revision(message="only big", db=db.url)
    with pytest.raises(CommandError, match=r"tenant_x\.member has rules that no tenant had"):
        alembic.run("upgrade", "head")
    for file in alembic.files:
        file.unlink()
    create(db, "tenant_a")
    ruleroute.revision(message="both", db=db.url)
    alembic.run("upgrade", "head")
    assert ([*second_db.constraints("tenant_x.member")], ruleroute.plan(db=second_db.url).drift) == (
        ["ck_member_adult"],
        False,
    )


def of_tenants(rules):
    """A case's rules, with each table in every tenant."""
    tables = rules if isinstance(rules, dict) else {"t": rules}
    text = yaml.safe_dump({"tables": {f"tenant_*.{name}": {"rules": listed} for name, listed in tables.items()}})
    return re.sub(r"(references: |FROM )(?:public\.)?(p|t)\b", r"\1tenant_*.\2", text)


def state_of(db, tenant):
    db.run(f'ALTER SCHEMA public RENAME TO aside; ALTER SCHEMA "{tenant}" RENAME TO public')
    found = state(db)
    db.run(f'ALTER SCHEMA public RENAME TO "{tenant}"; ALTER SCHEMA aside RENAME TO public')
    return found


@pytest.mark.slow
@pytest.mark.sweep
@pytest.mark.parametrize("start", ["live", "offline"])
@pytest.mark.parametrize("name", CASES)
def test_every_migration_case_ends_alike_for_a_tenant_that_was_not_there(db, work, name, start):
    case = CASES[name]
    create(db, "tenant_a", "tenant_b", "tenant_c", tables=case["schema"])
    rules = work.write("ruleroute.yml", of_tenants(case["before"]))
    assert ruleroute.apply(db=db.url).ok
    before = state_of(db, "tenant_c")
    older = work.write("old/ruleroute.yml", rules.read_text())
    rules.write_text(of_tenants(case["after"]))
    db.run("ALTER SCHEMA tenant_c RENAME TO unseen")
    alembic = AlembicProject(db)
    options = {"allow_drop": [re.sub(r"^public\.", "", one) for one in case.get("allow_drop", ())]}
    origin = {"db": db.url} if start == "live" else {"from_rules": older}
    if start == "offline" and "PARTITION" in case["schema"]:
        origin["ddl"] = work.write(
            "tables.sql", f"CREATE SCHEMA tenant_a; SET search_path = tenant_a; {case['schema']}"
        )
    ruleroute.revision(message="change", **origin, **options)
    db.run('ALTER SCHEMA unseen RENAME TO "tenant_C"; ALTER SCHEMA tenant_b RENAME TO applied')
    alembic.run("upgrade", "head")
    assert not ruleroute.plan(db=db.url).drift
    db.run("ALTER SCHEMA applied RENAME TO tenant_b")
    assert {step.tenant for step in ruleroute.apply(db=db.url, **options).steps} == {"tenant_b"}
    assert state_of(db, "tenant_C") == state_of(db, "tenant_b")
    db.run("DROP SCHEMA tenant_b CASCADE")
    alembic.run("downgrade", "base")
    assert state_of(db, "tenant_C") == before
