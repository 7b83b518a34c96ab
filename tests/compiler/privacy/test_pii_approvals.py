"""An approval holds for the sources, the classes and the SQL that it was given for."""

import re

import pytest

import ruleroute
from pii_project import ADDRESS, CLEAR, DDL, MAIL, ROWS, PiiProject
from support import everything_shown

pytestmark = pytest.mark.any_version

STALE = ("outdated-approval", "x")


@pytest.fixture
def project(work):
    return PiiProject(work)


def select(value):
    return f"SELECT id, {value} AS x FROM raw.customer"


def renewal():
    (remedy,) = (p.remedy for p in ruleroute.pii_validate().problems if p.code == "outdated-approval")
    return re.search(r"lineage_fingerprint: (\w+)", remedy)[1]


@pytest.mark.parametrize("how", ["by hand", "by hand, then written", "a proposal"])
@pytest.mark.parametrize("form", ["{}", "{} || '!'"])
@pytest.mark.parametrize("change", ["the SQL", "the class"])
def test_after_a_change_an_approval_is_stale_and_its_column_masked(project, work, db, how, form, change):
    def deploy(column):
        project.model(select(form.format(column)))
        db.run(f"CREATE OR REPLACE VIEW mart.v AS {select(form.format(column))}")

    db.run(DDL + ROWS)
    project.start("").edit("tables", "mart.v", rules=[{"check": "x = ''"}])
    deploy("country")
    project.columns(write=how == "a proposal")
    project.mark("mart.v.x", **CLEAR)
    project.columns(write=how != "by hand")
    assert (project.problems(), "x = at" in everything_shown(db, work, "check", stored=False)) == ([], True)
    if change == "the SQL":
        deploy("mail")
    else:
        project.mark("raw.customer.country", **MAIL)
    for write in (True, False):  # to write is no review
        assert (STALE in project.problems(), project.columns(write=write)["x"].pii) == (True, True)
    shown = everything_shown(db, work, "check", "findings", stored=False)
    assert (ADDRESS in shown, "x = at" in shown, "x = ***" in shown) == (False, False, True)


@pytest.mark.parametrize(
    ("approved", "changed"),
    [
        ("left(mail, 1)", "left(mail, 99)"),
        ("md5(mail)", "mail"),
        ("md5(mail)", "md5(dx)"),
        ("md5(mail)", "md5(mail) || mail"),
        ("CASE WHEN mail = 'a' THEN 'b' END", "CASE WHEN mail = 'a' THEN 'b' ELSE mail END"),
        ("util.band(id)", "util.mail_of(id)"),
        ("util.band(id)", "util.band(country)"),
        ("{{ band() }}", "{{ mail() }}"),
        ("util.band(mail)", "mart.band(mail)"),
        ("CASE WHEN dx <> 'HIV' THEN 'a' END", "CASE WHEN dx = 'HIV' THEN 'a' END"),
        ("CASE WHEN dx IS NULL THEN mail END", "CASE WHEN dx IS NOT NULL THEN mail END"),
        ("CASE WHEN false THEN mail END", "CASE WHEN true THEN mail END"),
        ("CASE WHEN id = 1 THEN mail ELSE country END", "CASE WHEN id = 1 THEN country ELSE mail END"),
        ("left(mail, 1)", "left(mail, -1)"),
        ("left(mail, 1)", "left(mail, 1) || mail"),
        ("substr(mail, 99, 1)", "substr(mail, 1, 99)"),
        ("regexp_replace(mail, '.*@', '')", "regexp_replace(mail, '@.*', '')"),
        ("mail::char(1)", "mail::char(99)"),
        ("mail::int", "mail"),
        ("(SELECT max(o.dx) FROM raw.customer o)", "(SELECT max(customer.dx) FROM raw.customer o)"),
        ("count(dx) OVER (PARTITION BY country)", "count(dx) OVER (PARTITION BY id)"),
        ("count(dx) OVER (PARTITION BY country)", "count(dx) OVER (ORDER BY country)"),
        ("(SELECT count(dx) FROM raw.customer)", "(SELECT count(dx) FROM raw.customer WHERE id = 7)"),
    ],
)
def test_an_approval_that_clears_pii_holds_until_the_sql_changes(project, work, approved, changed):
    work.write("models/w.sql", "SELECT x AS y FROM mart.v")
    project.start(select(approved)).edit("tables", "mart.v", protected=None)
    project.mark("mart.v.x", **CLEAR)
    project.edit("tables", "public.w", owner="bi")
    assert (project.problems(), project.columns()["x"].masked) == ([STALE], True)
    project.mark("mart.v.x", lineage_fingerprint=renewal())
    project.model(select(approved).replace(" FROM", "\n  FROM").replace("(", "( "))
    assert (project.problems(), project.columns("public.w", write=True)["y"].pii) == ([], False)
    project.model(select(changed))
    assert (STALE in project.problems(), project.columns("public.w")["y"].masked) == (True, True)


GROUPS = "SELECT count(dx) AS x FROM u GROUP BY country HAVING count(*) > 9"


@pytest.mark.parametrize(
    ("changed", "upstream", "holds"),
    [
        (GROUPS.replace("country", "id"), "", False),
        (GROUPS.replace("9", "0"), "", False),
        (GROUPS.replace("u G", "u WHERE id = 7 G"), "", False),
        (GROUPS.replace("u G", "u JOIN raw.disease ON code = country G"), "", False),
        (f"{GROUPS} UNION ALL SELECT length(dx) FROM u", "", False),
        (GROUPS, "WHERE id = 7", False),
        (GROUPS, ", LATERAL (SELECT id::text AS country) other", False),
        (GROUPS.replace("x FROM", "x, country FROM").replace("u G", "u AS other G") + " ORDER BY 2", "", True),
        (f"WITH w AS ({GROUPS}) SELECT x FROM w", "", True),
    ],
)
def test_an_aggregate_is_approved_for_its_groups(project, work, changed, upstream, holds):
    work.write("models/u.sql", "SELECT id, country, dx FROM raw.customer")
    project.start(GROUPS).columns(write=True)
    project.mark("mart.v.x", **CLEAR)
    project.model(changed)
    country = "other.country" if "other" in upstream else "country"
    work.write("models/u.sql", f"SELECT id, {country}, dx FROM raw.customer {upstream}")
    assert (STALE in project.problems(), project.columns()["x"].masked) == (not holds, not holds)


def test_the_sides_of_a_self_join_are_told_apart(project):
    sql = "SELECT count(b.dx) AS x FROM raw.customer a JOIN raw.customer b ON a.id > b.id GROUP BY a.id"
    project.start(sql).columns(write=True)
    project.mark("mart.v.x", **CLEAR)
    assert project.problems() == []
    for changed in (sql.replace("b.dx", "a.dx"), sql.replace("BY a", "BY b")):
        project.model(changed)
        assert project.problems() == [STALE]


@pytest.mark.parametrize(
    "model", ["{{{{ config(materialized='incremental') }}}} SELECT {} AS x", "INSERT INTO mart.v (x) SELECT {}"]
)
def test_a_table_that_keeps_its_old_rows_is_not_cleared_by_a_new_source(project, wording, model):
    project.start(model.format("mail") + " FROM raw.customer").columns(write=True)
    project.model(model.format("country") + " FROM raw.customer")
    for _ in range(2):
        wording(project.columns(write=True)["x"].review_reason)
    assert project.columns()["x"].masked
    project.edit("tables", "mart.v", columns=None)
    assert project.columns()["x"].pii is False


def test_a_selection_is_approved_for_what_it_selects_and_clears_no_flag_downstream(project, work):
    rows = "FROM raw.customer WHERE dx = 'HIV'"
    work.write("models/w.sql", "SELECT x FROM mart.v")
    work.write("models/flag.sql", "SELECT country IN (SELECT x FROM w) AS y FROM raw.customer")
    project.start(f"SELECT country AS x {rows}").columns(write=True)
    project.edit("tables", "mart.v", "row_selection", approved_by="dpo")
    assert (project.columns("public.w")["x"].masked, project.columns("public.flag")["y"].pii) == (False, True)
    project.model(f"SELECT id AS x {rows}")
    assert (("outdated-approval", None) in project.problems(), project.columns()["x"].masked) == (True, True)


def test_an_override_without_an_approver_clears_nothing(project):
    project.start(select("md5(mail)")).columns(write=True)
    project.mark("mart.v.x", pii=False, classification_status="approved")
    assert (("override-without-approver", "x") in project.problems(), project.columns()["x"].masked) == (True, True)


def test_a_mark_by_hand_does_not_hide_a_change_behind_it(project, work):
    work.write("models/u.sql", "SELECT left(mail, 1) AS start FROM raw.customer")
    project.start("SELECT upper(start) AS x FROM u").mark("public.u.start", **MAIL)
    project.columns(write=True)
    project.mark("mart.v.x", **CLEAR)
    assert STALE not in project.problems()
    work.write("models/u.sql", "SELECT left(mail, 99) AS start FROM raw.customer")
    assert STALE in project.problems()


def test_a_change_upstream_or_of_a_class_counts_too(project, work):
    work.write("models/u.sql", "SELECT left(mail, 1) AS start FROM raw.customer")
    project.start("SELECT upper(start) AS x FROM u").edit("tables", "public.u", owner="bi")
    project.columns(write=True)
    project.mark("mart.v.x", **CLEAR)
    assert project.problems() == []
    project.mark("raw.customer.mail", sensitivity="restricted")
    assert STALE in project.problems()
    project.mark("raw.customer.mail", sensitivity="confidential")
    assert project.problems() == []
    work.write("models/u.sql", "SELECT left(mail, 99) AS start FROM raw.customer")
    assert project.problems() == [STALE]


SPELLINGS = [
    "CASE WHEN trim(mail) LIKE '%.org' AND dx IN ('a', 'b') OR id BETWEEN -1 AND 8 THEN 'in' END",
    "dx NOT IN ('a', 'b') AND dx IN ('c') AND dx NOT IN (mail, country) AND NOT (id != 1 OR id NOT BETWEEN 2 AND 3.0)",
    "mail IS NOT NULL AND NOT dx IS NULL AND mail !~* 'a' AND mail NOT ILIKE E'b' AND dx IS DISTINCT FROM 'c'",
    "coalesce(nullif(left(mail, 1)::varchar(1), ''), substring(dx FROM 2 FOR 1)) || position('a' IN mail) || f(id)",
    "extract(year FROM date '2020-01-01' + length(mail) * interval '2 months') + (now() > '2020-01-01')::int",
    "date_part('year', now() + interval '18 months' - length(mail) * interval '2 weeks' - '24 hours'::interval)",
    "CASE dx WHEN 'a' THEN 1.5 WHEN 'b' THEN -2 ELSE round(length(dx) / 10.0, 1) END",
    "count(dx) FILTER (WHERE id > 1) OVER (PARTITION BY country ORDER BY id DESC ROWS UNBOUNDED PRECEDING)",
    "(SELECT count(DISTINCT dx) FROM raw.customer o JOIN raw.disease ON code = o.country WHERE o.id BETWEEN 1 AND 9)",
    "(SELECT string_agg(dx, '' ORDER BY dx) FROM raw.customer GROUP BY country HAVING count(*) > 0 ORDER BY 1 LIMIT 1)",
    "id IN (SELECT id FROM raw.customer WHERE dx = 'a') OR NOT EXISTS (SELECT 1 FROM raw.customer WHERE dx > 'a')",
]
SPELLED = f"SELECT id, {', '.join(f'{value} AS x{n}' for n, value in enumerate(SPELLINGS))} FROM raw.customer"


def test_an_approval_of_a_file_holds_for_the_view_as_the_catalog_spells_it(project, work, db):
    sql = f"{SPELLED} WHERE dx IN ('HIV', 'flu') AND id BETWEEN 1 AND 9"
    db.run(f"{DDL}{ROWS} CREATE FUNCTION f(int) RETURNS text LANGUAGE sql AS $$SELECT 'a'$$")
    db.run(f"CREATE VIEW mart.v AS {sql}")
    project.start(sql).edit("tables", "mart.v", rules=[{"check": "x0 = id::text OR id < 0"}])
    project.columns(write=True)
    for number in range(len(SPELLINGS)):
        project.mark(f"mart.v.x{number}", **CLEAR)
    project.edit("tables", "mart.v", "row_selection", approved_by="dpo")
    assert (ruleroute.check(db=db.url).warnings, "x0 = in, id = 7" in everything_shown(db, work, "check")) == ((), True)
    # What is deployed counts, though the file is as it was approved.
    db.run(f"""CREATE OR REPLACE VIEW mart.v AS {sql.replace("THEN 'in'", "THEN 'on'")}""")
    for _ in range(2):
        (warning,) = ruleroute.check(db=db.url).warnings
        entry = project.entry()
        assert "= ***" in everything_shown(db, work, "check", stored=False)
        is_rows = not warning.endswith(" x0.")
        earlier = (entry["row_selection"] if is_rows else entry["columns"]["x0"])["lineage_fingerprint"]
        deployed = re.search(r"\bf[0-9a-f]{6,}\b", warning)[0]
        both = f"{earlier} {deployed}"
        project.edit(
            "tables", "mart.v", *(("row_selection",) if is_rows else ("columns", "x0")), lineage_fingerprint=both
        )
    assert (project.problems(), "x0 = on, id = 7" in everything_shown(db, work, "check")) == ([], True)


@pytest.mark.parametrize("given", [{"pii": False}, {"from": ["raw.customer.country"]}])
def test_a_transformation_of_a_column_goes_stale_too(project, given):
    project.start(select("country"), transformations=[{"name": "r", "column": "mart.v.x", "approved_by": "a", **given}])
    assert (project.problems(), project.columns()["x"].pii) == ([], False)
    project.model(select("left(mail, 1)"))
    assert (STALE in project.problems(), project.columns()["x"].masked) == (True, True)
    project.edit("pii", "transformations", 0, lineage_fingerprint=renewal())
    assert (project.problems(), project.columns()["x"].pii) == ([], False)


def test_an_approval_in_a_load_holds_for_any_source(project, work, db):
    db.run("CREATE TABLE t (id int, born int)")
    born = {"from": "left(birthday, 4)", **CLEAR}
    work.tables({"t": {"columns": {"born": born, "birthday": {"pii": True}}, "rules": [{"check": "born > 2000"}]}})
    work.write("in.csv", "id,birthday\n1,1987-03-04\n")
    assert "born = ***" in everything_shown(db, work, "load --file in.csv")
    project.mark("t.born", lineage_fingerprint=renewal())
    shown = everything_shown(db, work, "load --file in.csv", "findings --rows")
    assert ("born = 1987" in shown, "03-04" in shown) == (True, False)


def test_fingerprints_stay_as_users_have_stored_them(project):
    project.start("SELECT left(md5(mail), 8) AS x, util.f(id) AS y FROM raw.customer WHERE dx = 'HIV'")
    project.columns(write=True)
    entry = project.entry()
    parts = entry["columns"]["x"], entry["columns"]["y"], entry["row_selection"]
    assert " ".join(part["lineage_fingerprint"] for part in parts) == "ffa86eb5f833 f2c424b97e4e fc7d9ec80d39"
    project.start(SPELLED).columns(write=True)
    pinned = " ".join(project.entry()["columns"][f"x{n}"]["lineage_fingerprint"][:5] for n in range(len(SPELLINGS)))
    assert pinned == "f0495 fa536 f8891 f7f5c f83c4 fe4f9 f2df3 f5c74 fb922 fff72 f04c2"
