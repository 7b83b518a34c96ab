"""An approval holds for the sources, the classes and the SQL that it was given for."""

import re

import pytest

import ruleroute
from pii_project import ADDRESS, CLEAR, DDL, MAIL, ROWS, PiiProject
from support import everything_shown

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


def test_an_approval_of_a_file_holds_for_the_view_as_the_catalog_spells_it(project, work, db):
    value = "CASE WHEN trim(mail) LIKE '%.org' AND dx IN ('a', 'b') OR id BETWEEN -1 AND 2 THEN 'in' ELSE 'out' END"
    db.run(f"{DDL}{ROWS} CREATE VIEW mart.v AS {select(value)}")
    project.start(select(value)).edit("tables", "mart.v", rules=[{"check": "x = ''"}])
    project.columns(write=True)
    project.mark("mart.v.x", **CLEAR)
    assert "x = out" in everything_shown(db, work, "check")
    # What is deployed counts, though the file is as it was approved.
    db.run(f"CREATE OR REPLACE VIEW mart.v AS {select('mail')}")
    assert "x = ***" in everything_shown(db, work, "check")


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
    assert [part["lineage_fingerprint"] for part in parts] == ["f3c1c4b6071d", "f4b7f66c9503", "fcb57c57b18f"]
