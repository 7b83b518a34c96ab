"""Mistakes that tools in this field have made."""

import pytest
import yaml

import ruleroute
from migrations import AlembicProject

pytestmark = pytest.mark.any_version


@pytest.mark.parametrize("stem", ["projected_quantity_after_returns", "größe_über_rückläufer_geschätzt"])
def test_long_names_stay_different_stable_and_within_the_limit(db, work, stem):
    table = "warehouse_replenishment_forecast_adjustments"
    db.run(f"CREATE TABLE {table} ({stem}_low int, {stem}_high int)")
    rules = [{"fail_when": f"{stem}_{end} < 0"} for end in ("low", "high")]
    work.rules(*rules, table=table)
    names = [rule.constraint for rule in ruleroute.explain().rules]
    work.roll_out(db)
    assert sorted(db.constraints(table)) == sorted(set(names))
    assert [50 < len(name.encode()) <= 63 for name in names] == [True, True]
    assert not ruleroute.plan(db=db.url).drift
    db.script("out/rollback.sql")
    alembic = AlembicProject(db)
    ruleroute.revision(message="long", db=db.url)
    alembic.run("upgrade", "head")
    assert sorted(db.constraints(table)) == sorted(names)

    work.rules(*reversed(rules), table=table)
    assert [rule.constraint for rule in ruleroute.explain().rules] == names[::-1]
    work.rules(*rules, table=table * 2)
    on_sql_server = {rule.constraint for rule in ruleroute.explain(dialect="sqlserver").rules}
    assert [len(name) <= 128 for name in on_sql_server] == [True, True]


@pytest.mark.parametrize("way", ["scripts", "online", "offline"])
def test_percent_signs_and_colons_reach_the_database_unchanged(db, work, way):
    db.run("CREATE TABLE promo (id int, label text, slot text); CREATE TABLE s (LIKE promo)")
    db.run("INSERT INTO s VALUES (1, '100%', 'am'), (2, '100%%', 'pm'), (3, 'x', 'noon'), (4, 'x', 'am')")
    rules = ({"name": "label", "fail_when": "label = '100%'"}, {"name": "slot", "fail_when": "slot !~ '^(?:am|pm)$'"})
    work.rules(*rules, table="promo", source="s", key="id")
    work.roll_out(db)
    if way != "scripts":
        db.script("out/rollback.sql")
        alembic = AlembicProject(db)
        ruleroute.revision(message="odd", db=db.url)
        (alembic.run if way == "online" else alembic.run_offline)("upgrade", "head")
    assert "'^(?:am|pm)$'" in db.constraints("promo")["ck_promo_slot"]
    assert [n for n in (1, 2, 3, 4) if db.refuses(f"INSERT INTO promo SELECT * FROM s WHERE id = {n}")] == [1, 3]
    assert [row[-1] for row in db.script("out/checks.sql")] == ["1", "1"]
    ruleroute.load(db=db.url)
    assert db.findings() == {"label": [1], "slot": [3]}
    assert db.column("SELECT id FROM promo ORDER BY 1") == [2, 4]


def test_a_predicate_that_is_null_is_no_finding(db, work):
    db.run("CREATE TABLE stay (id int, nights int, paid int); CREATE TABLE s (LIKE stay)")
    db.run("INSERT INTO s VALUES (1, 3, 2), (2, 3, 5), (3, 3, NULL)")
    work.rules({"name": "paid", "check": "paid <= nights"}, table="stay", source="s", key="id")
    work.roll_out(db)
    ruleroute.check(db=db.url)
    assert db.findings() == {"paid": [2]}
    assert [n for n in (1, 2, 3) if db.refuses(f"INSERT INTO stay SELECT * FROM s WHERE id = {n}")] == [2]


def test_null_and_the_empty_string_among_accepted_values(db, work):
    db.run("CREATE TABLE crate (id int, grade text); CREATE TABLE s (LIKE crate)")
    db.run("INSERT INTO s VALUES (1, 'A'), (2, ''), (3, NULL), (4, 'Z'), (5, 'None')")
    work.rules({"accepted_values": "grade", "values": ["A", "", None]}, table="crate", source="s", key="id")
    work.roll_out(db)
    ruleroute.check(db=db.url)
    assert db.findings() == {"grade_accepted_values": [4, 5]}
    assert [n for n in range(1, 6) if db.refuses(f"INSERT INTO crate SELECT * FROM s WHERE id = {n}")] == [4, 5]


def test_a_compound_check_with_modifiers_is_read_back_whole(db, work, wording):
    db.run("""
        CREATE TABLE parcel (id int PRIMARY KEY, kg numeric, litres numeric, express boolean, fee numeric);
        INSERT INTO parcel VALUES (1, NULL, NULL, false, 0), (2, 1, NULL, false, 0);
        ALTER TABLE parcel ADD CONSTRAINT parcel_shape
          CHECK ((kg IS NOT NULL OR litres IS NOT NULL) AND (NOT express OR fee > 0)) NO INHERIT NOT VALID""")
    derived = ruleroute.derive(db=db.url, out="ruleroute.yml")
    assert "- check: (kg IS NOT NULL OR litres IS NOT NULL) AND (NOT express OR fee > 0)\n" in derived.text
    (warning,) = derived.warnings
    wording(warning)
    ruleroute.check(db=db.url)
    assert db.findings() == {"parcel_shape": [1]}


def test_untrusted_and_disabled_constraints_in_a_t_sql_script(work, wording):
    statements = [
        "CREATE TABLE [dbo].[Bin] ([Id] int NOT NULL, [Qty] int NULL)",
        "ALTER TABLE [dbo].[Bin] WITH CHECK ADD CONSTRAINT [CK_A] CHECK (([Qty]>=(0)))",
        "ALTER TABLE [dbo].[Bin] WITH NOCHECK ADD CONSTRAINT [CK_B] CHECK (([Qty]<=(900)))",
        "ALTER TABLE [dbo].[Bin] CHECK CONSTRAINT [CK_B]",
        "ALTER TABLE [dbo].[Bin] WITH CHECK ADD CONSTRAINT [CK_C] CHECK (([Id]>(0)))",
        "ALTER TABLE [dbo].[Bin] NOCHECK CONSTRAINT [CK_C]",
    ]
    derived = ruleroute.derive(ddl=work.write("bin.sql", "\nGO\n".join(statements)), dialect="sqlserver")
    assert yaml.safe_load(derived.text)["tables"]["dbo.Bin"]["rules"][1:] == [
        {"check": "Qty >= 0", "constraint": "CK_A"},
        {"check": "Qty <= 900", "constraint": "CK_B"},
        {"check": "Id > 0", "enforced": False, "constraint": "CK_C"},
    ]
    untrusted, disabled = derived.warnings
    wording([untrusted, disabled])


def test_psql_lines_in_a_dump(db, work):
    (work.path / "dump.sql").write_text(
        "\\restrict k3yForThisDump\n"
        "CREATE TABLE public.memo (id int NOT NULL, body text, CONSTRAINT memo_body CHECK (body <> 'first\n"
        "\\second'));\n"
        "COPY public.memo (id, body) FROM stdin;\n"
        "1\tCREATE TABLE ghost (x int NOT NULL);\n"
        "\\.\n"
        "\\unrestrict k3yForThisDump\n"
    )
    counts = ruleroute.derive(ddl="dump.sql", out="ruleroute.yml").counts
    assert {kind: number for kind, number in counts.items() if number} == {"tables": 1, "not_null": 1, "check": 1}
    db.run("CREATE TABLE memo (id int, body text)")
    work.roll_out(db)
    assert db.constraints("memo") == {"memo_body": "CHECK ((body <> 'first\n\\second'::text))"}


def test_the_catalogs_spelling_of_a_check_plans_nothing(db, work):
    db.run("CREATE TABLE ticket (state varchar(12), lane text, prio int)")
    tests = ["state NOT IN ('open','held')", "lane NOT IN ('north')", "prio NOT BETWEEN 1 AND 5"]
    work.rules(*({"fail_when": test} for test in tests), table="ticket")
    work.roll_out(db)
    for marks in ("there", "gone"):
        for start in ({"db": db.url}, {"ddl": work.write("dump.sql", db.dump())}):
            assert not ruleroute.plan(**start).drift, marks
        for name in db.constraints("ticket"):
            db.run(f"COMMENT ON CONSTRAINT {name} ON ticket IS NULL")


def test_the_same_name_with_a_new_meaning_is_replaced(db, work):
    db.run("CREATE TABLE t (floor_no int)")
    work.rules({"name": "floor_range", "fail_when": "floor_no > 12"})
    ruleroute.apply(db=db.url)
    work.rules({"name": "floor_range", "fail_when": "floor_no > 20"})
    alembic = AlembicProject(db)
    ruleroute.revision(message="higher", db=db.url)
    for command, target, refused in (("upgrade", "head", [21]), ("downgrade", "base", [15, 21])):
        alembic.run(command, target)
        assert [n for n in (12, 15, 21) if db.refuses(f"INSERT INTO t VALUES ({n})")] == refused
        assert list(db.constraints("t")) == ["ck_t_floor_range"]


def test_a_naming_convention_leaves_the_names_alone(db, work):
    db.run("CREATE TABLE promo (a int)")
    work.rules({"name": "a", "check": "a > 0"}, table="promo")
    alembic = AlembicProject(db)
    convention = "MetaData(naming_convention={'ck': 'ck_%(table_name)s_%(constraint_name)s'})"
    alembic.edit(
        "migrations/env.py",
        "target_metadata = None",
        f"from sqlalchemy import MetaData\ntarget_metadata = {convention}",
    )
    ruleroute.revision(message="a", db=db.url)
    made = ["ck_promo_a"]
    for command, target, names in (("upgrade", "head", made), ("downgrade", "base", []), ("upgrade", "head", made)):
        alembic.run(command, target)
        assert list(db.constraints("promo")) == names


def imported(work, model, **columns):
    listed = [{"name": name, "tests": [test]} for name, test in columns.items() if name != "model_test"]
    body = {"name": model, "columns": listed, "tests": [columns["model_test"]] if "model_test" in columns else []}
    body["config"] = {"materialized": "incremental"}
    ruleroute.import_rules(
        work.write("schema.yml", yaml.safe_dump({"models": [body]})), out="ruleroute.yml", strict=True
    )


def test_a_tolerant_dbt_test_is_not_a_constraint(db, work):
    db.run("CREATE TABLE member (id int, handle text, nickname text, postcode text, left_on date, status text)")
    db.run("INSERT INTO member (id, status) VALUES (1, 'here')")
    tests = {"nickname": {"severity": "warn"}, "postcode": {"error_if": ">25"}, "left_on": {"where": "status = 'gone'"}}
    imported(work, "member", handle="not_null", **{name: {"not_null": {"config": c}} for name, c in tests.items()})
    routes = {rule.name.partition("_not_null")[0]: (rule.severity, rule.route) for rule in ruleroute.explain().rules}
    assert routes == {
        **{"handle": ("E", "not_null"), "nickname": ("W", "pipeline")},
        **{"postcode": ("E", "pipeline"), "left_on": ("E", "check")},
    }
    assert "tolerate: 25" in (work.path / "ruleroute.yml").read_text()
    assert [(w.rule, w.violations) for w in ruleroute.apply(db=db.url).waiting] == [("handle_not_null", 1)]
    db.run("UPDATE member SET handle = 'h'")
    assert ruleroute.apply(db=db.url).ok
    assert db.not_null("member") == {"handle"}
    assert db.refuses("UPDATE member SET status = 'gone'")


def flagged_and_refused(db, table):
    ruleroute.check(db=db.url)
    flagged = [int(key) for key in db.column("SELECT row_key ->> 'id' FROM ruleroute.finding ORDER BY 1")]
    db.run(f"CREATE TABLE kept AS TABLE {table}; TRUNCATE {table}")
    ruleroute.apply(db=db.url)
    ids = db.column("SELECT id FROM kept ORDER BY 1")
    return flagged, [id for id in ids if db.refuses(f"INSERT INTO {table} SELECT * FROM kept WHERE id = {id}")]


def test_an_imported_predicate_that_is_null_is_no_finding(db, work):
    db.run("CREATE TABLE stay (id int PRIMARY KEY, nights int, paid int)")
    db.run("INSERT INTO stay VALUES (1, 3, 2), (2, 3, 5), (3, 3, NULL)")
    imported(work, "stay", model_test={"dbt_utils.expression_is_true": {"expression": "paid <= nights"}})
    assert flagged_and_refused(db, "stay") == ([2], [2])


def test_null_and_the_empty_string_in_imported_accepted_values(db, work):
    db.run("CREATE TABLE crate (id int PRIMARY KEY, grade text)")
    db.run("INSERT INTO crate VALUES (1, 'A'), (2, ''), (3, NULL), (4, 'Z'), (5, 'None')")
    imported(work, "crate", grade={"accepted_values": {"values": ["A", "", None]}})
    assert flagged_and_refused(db, "crate") == ([4, 5], [4, 5])
