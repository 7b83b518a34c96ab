"""A value inherits from all that decides it, however the SQL spells that, and whichever statement writes it."""

import pytest

import ruleroute
from pii_project import CLEAR, DDL, MAIL, PiiProject

SICK = "SELECT id FROM raw.customer WHERE dx = 'HIV'"
OWN = "FROM raw.customer o WHERE o.id = c.id AND o.dx = 'HIV'"


@pytest.fixture
def project(work):
    return PiiProject(work)


@pytest.mark.parametrize(
    ("value", "rest"),
    [
        ("CASE WHEN dx = 'HIV' THEN 1 END", ""),
        (f"id IN ({SICK})", ""),
        (f"id <> ALL ({SICK})", ""),
        (f"id = ANY (ARRAY({SICK}))", ""),
        (f"(SELECT count(*) {OWN})", ""),
        (f"(SELECT 1 {OWN})", ""),
        (f"(SELECT o.country {OWN})", ""),
        (f"NOT EXISTS (SELECT {OWN})", ""),
        ("EXISTS (SELECT FROM sick WHERE sick.id = c.id)", ""),
        ("(SELECT count(*) FROM sick)", ""),
        ("s.id IS NOT NULL", f"LEFT JOIN ({SICK}) s ON s.id = c.id"),
        ("s.id IS NOT NULL", f"FULL JOIN ({SICK}) s USING (id)"),
        ("s.id IS NOT NULL", "LEFT JOIN raw.customer s ON s.id = c.id AND s.dx = 'HIV'"),
        ("s.flag", f"LEFT JOIN LATERAL (SELECT true AS flag {OWN}) s ON true"),
        ("s.n", f", LATERAL (SELECT count(*) AS n {OWN}) s"),
        ("label", "JOIN raw.disease ON code = dx"),
        ("label", ", raw.disease WHERE code = dx"),
        ("label", "JOIN raw.disease d (dx, label) USING (dx)"),
        ("e.label", "JOIN raw.disease d ON d.code = dx JOIN raw.disease e ON e.code = d.label"),
        ("flag", "JOIN (VALUES ('HIV', true), ('flu', false)) f (name, flag) ON name = dx"),
        ("count(*)", "WHERE dx = 'HIV' GROUP BY id"),
        ("count(*)", "GROUP BY dx"),
        ("count(*) OVER w", "WINDOW p AS (PARTITION BY dx), w AS (p ORDER BY id)"),
        ("row_number() OVER (ORDER BY dx)", ""),
        ("first_value(country) OVER (ORDER BY dx)", ""),
        ("string_agg(country, '' ORDER BY dx)", ""),
        ("(SELECT o.id FROM raw.customer o ORDER BY o.dx LIMIT 1)", ""),
        ("true", "WHERE dx = 'HIV' UNION ALL SELECT false FROM raw.customer WHERE dx <> 'HIV'"),
    ],
)
def test_each_spelling_of_one_meaning_is_restricted(project, work, value, rest):
    work.write("models/sick.sql", SICK)
    column = project.start(f"SELECT {value} AS x FROM raw.customer c {rest}").columns()["x"]
    assert (column.pii, column.sensitivity, column.classification_status != "approved") == (True, "restricted", True)
    assert "raw.customer.dx" in column.propagated_from


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id AS x, mail FROM raw.customer WHERE country = 'AT' ORDER BY mail",
        "SELECT count(*) AS x FROM raw.customer GROUP BY country",
        "SELECT id IN (SELECT id FROM raw.customer WHERE country = 'AT') AS x FROM raw.customer",
        "SELECT label AS x FROM raw.customer JOIN raw.disease ON code = country",
        "SELECT id AS x FROM raw.customer JOIN unclassified u ON u.who = id WHERE u.state = 1",
        "SELECT c.id AS x FROM raw.customer c LEFT JOIN raw.disease ON code = dx",
        "SELECT n AS x FROM generate_series(1, 9) n (n)",
        "SELECT n AS x FROM generate_series(1, 9) n, unclassified",
        """{{ config(post_hook="GRANT SELECT ON {{ ref('v') }} TO bi") }} SELECT id AS x FROM raw.customer""",
        "SELECT id AS x FROM raw.customer {% if is_incremental() %} WHERE id IN (SELECT x FROM {{this}}) {% endif %}",
    ],
)
def test_what_no_pii_decides_stays_clear(project, sql):
    column = project.start(sql).columns()["x"]
    assert (column.pii, column.masked) == (False, False)


@pytest.mark.parametrize(
    "value",
    [
        *("util.mail_for_token(id)", "hash_of(id)", "util.md5(id)", "util.lower(country)", "nvl(id, 0)", "age(id)"),
        *("query_to_xml('TABLE raw.customer', true, true, '')", "current_setting('app.mail')", "util.same(1)"),
        "(SELECT v FROM util.rows_of(1) r (v))",
    ],
)
def test_a_name_never_clears(project, value):
    function = "CREATE FUNCTION age(int) RETURNS text LANGUAGE sql AS 'SELECT mail FROM raw.customer WHERE id = $1'"
    column = project.start(f"SELECT {value} AS x FROM raw.customer", function).columns()["x"]
    assert (column.propagation_method, column.pii, column.masked) == ("unresolved", None, True)


@pytest.mark.parametrize(
    ("sql", "filtered_by", "joined_by"),
    [
        (SICK, ["dx"], []),
        (f"SELECT id FROM raw.customer c WHERE EXISTS (SELECT {OWN})", ["dx"], []),
        (f"SELECT id FROM raw.customer EXCEPT {SICK}", ["dx"], []),
        ("SELECT id FROM raw.customer GROUP BY id HAVING max(dx) = 'HIV'", ["dx"], []),
        ("SELECT id FROM raw.customer ORDER BY dx LIMIT 1", ["dx"], []),
        ("SELECT id FROM raw.customer JOIN raw.disease ON code = dx WHERE mail <> ''", ["mail"], ["dx"]),
    ],
)
def test_a_model_records_what_chooses_its_rows_and_awaits_review(project, sql, filtered_by, joined_by):
    assert project.start(sql).problems() == [("unreviewed-in-protected", None)]
    assert (project.columns(write=True)["id"].pii, project.columns()["id"].masked) == (None, True)
    record = project.entry()["row_selection"]
    assert [[name[13:] for name in record.get(key, ())] for key in ("filtered_by", "joined_by")] == [
        filtered_by,
        joined_by,
    ]
    project.edit("tables", "mart.v", "row_selection", approved_by="dpo")
    assert (project.problems(), project.columns(write=True)["id"].pii) == ([], False)
    assert not ruleroute.pii_propagate().stale


def test_an_approval_of_rows_is_for_that_filter_and_passes_on(project, work):
    work.write("models/w.sql", "SELECT id AS n FROM mart.v")
    project.start("SELECT id FROM raw.customer WHERE mail IS NOT NULL").columns(write=True)
    project.edit("tables", "mart.v", "row_selection", approved_by="dpo")
    assert project.columns("public.w", write=True)["n"].pii is False
    for test in ("mail LIKE '%@clinic.org'", "mail IS NOT NULL AND dx IS NULL"):
        project.model(f"SELECT id FROM raw.customer WHERE {test}")
        assert (project.columns(write=True)["id"].masked, project.columns("public.w")["n"].masked) == (True, True)
        assert ("outdated-approval", None) in project.problems()


def test_once_a_join_of_two_pii_keys_is_approved_it_passes_nothing_on(project):
    sql = "SELECT n, label FROM raw.customer c JOIN raw.login l ON l.mail = c.mail JOIN raw.disease ON code = dx"
    project.start(sql, "CREATE TABLE raw.login (mail text, n int)")
    project.edit("tables", "raw.login", owner="crm", columns={"mail": MAIL, "n": CLEAR})
    assert [column.pii for column in project.columns(write=True).values()] == [True, True]
    project.edit("tables", "mart.v", "row_selection", approved_by="dpo")
    assert [column.pii for column in project.columns().values()] == [False, True]


PARTS = """CREATE TABLE raw.event (id int, mail text, host text GENERATED ALWAYS AS (split_part(mail, '@', 2)) STORED)
    PARTITION BY LIST (id);
CREATE TABLE raw.odd PARTITION OF raw.event DEFAULT PARTITION BY LIST (id);
CREATE TABLE raw.one PARTITION OF raw.odd DEFAULT;
CREATE TABLE raw.login (who text REFERENCES raw.customer (mail));
"""


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize(
    ("marked", "read"),
    [
        ("event", "mail FROM raw.one"),
        ("one", "mail FROM raw.event"),
        ("event", "host FROM raw.event"),
        ("event", "host FROM raw.one"),
        ("one", "host FROM raw.odd"),
        ("event", "who FROM raw.login"),
    ],
)
def test_partitions_generated_columns_and_keys_are_traced(project, request, marked, read, live):
    ddl = f"ALTER TABLE raw.customer ADD UNIQUE (mail); {PARTS} CREATE VIEW mart.w (x) AS SELECT {read}"
    project.start("SELECT 1", ddl).mark(f"raw.{marked}.mail", **MAIL)
    db = request.getfixturevalue("db") if live else None
    if db:
        db.run(DDL + ddl)
    column = project.columns("mart.w", db=db and db.url, views=True)["x"]
    assert (column.pii, column.pii_category, column.sensitivity) == (True, "email", "confidential")


MERGE = "MERGE INTO mart.v t USING raw.customer c ON t.id = c.id WHEN"
INSERT = "INSERT INTO mart.v AS t SELECT id, country FROM raw.customer"


@pytest.mark.parametrize(
    ("dialect", "write", "source"),
    [
        ("postgres", "UPDATE mart.v t SET x = mail FROM raw.customer c WHERE c.id = t.id", "mail"),
        ("postgres", "WITH s AS (TABLE raw.customer) UPDATE ONLY mart.v SET (y, x) = (1, s.mail) FROM s", "mail"),
        ("postgres", "UPDATE mart.v SET (y, x) = (SELECT 1, mail FROM raw.customer LIMIT 1) RETURNING x", "mail"),
        ("postgres", "UPDATE mart.v t SET x = 'yes' FROM raw.customer c WHERE c.id = t.id AND dx = 'HIV'", "dx"),
        ("postgres", "UPDATE mart.v SET y = mail FROM raw.customer; UPDATE mart.v SET x = y, y = x", "mail"),
        ("postgres", r"/* a /* b */ it's */ UPDATE mart.v SET y = E'it\'s;', x = mail FROM raw.customer", "mail"),
        ("postgres", f"{MERGE} MATCHED THEN UPDATE SET x = coalesce(t.x, c.mail)", "mail"),
        ("postgres", f"{MERGE} NOT MATCHED THEN INSERT (x, id) VALUES (mail, id)", "mail"),
        ("postgres", f"{MERGE} NOT MATCHED THEN INSERT VALUES (c.id, c.mail)", "mail"),
        ("postgres", f"{MERGE} MATCHED AND dx = 'HIV' THEN DO NOTHING WHEN MATCHED THEN UPDATE SET x = 'no'", "dx"),
        ("postgres", f"{INSERT} ON CONFLICT (id) DO UPDATE SET x = (SELECT max(mail) FROM raw.customer)", "mail"),
        ("postgres", f"{INSERT} WHERE dx = 'HIV'; INSERT INTO mart.v (id) SELECT id FROM raw.customer", "dx"),
        ("postgres", "WITH s AS (SELECT mail FROM raw.customer) INSERT INTO mart.v (x) SELECT mail FROM s", "mail"),
        ("postgres", "INSERT INTO mart.v (x) VALUES ((SELECT mail FROM raw.customer))", "mail"),
        ("sqlserver", "UPDATE t SET t.x = c.mail FROM mart.v AS t JOIN raw.customer c ON c.id = t.id", "mail"),
        ("sqlserver", "UPDATE TOP (5) mart.v WITH (TABLOCK) SET [X] = mail FROM raw.customer", "mail"),
        ("sqlserver", f"{MERGE} NOT MATCHED BY TARGET THEN INSERT (x) VALUES (c.mail);", "mail"),
        ("sqlserver", "MERGE TOP (5) mart.v USING raw.customer ON 1 = 1 WHEN MATCHED THEN UPDATE SET x = dx;", "dx"),
    ],
)
def test_each_write_is_traced(project, dialect, write, source):
    project.start(write, "CREATE TABLE mart.v (id int, x text, y text)").edit(dialect=dialect)
    result = ruleroute.pii_propagate()
    (column,) = (column for column in result.columns if column.column == "x")
    assert (column.pii, column.propagation_method != "unresolved", result.warnings) == (True, True, ())
    assert f"raw.customer.{source}" in column.propagated_from


SHOWING = "CREATE VIEW mart.a AS SELECT id, x AS z FROM mart.v; CREATE VIEW mart.b AS SELECT z AS w FROM mart.a;"
SET = "SET x = (SELECT max(mail) FROM raw.customer)"


@pytest.mark.parametrize(
    ("dialect", "write"),
    [
        ("postgres", f"{SHOWING} UPDATE mart.b {SET.replace('x =', 'w =')}"),
        ("postgres", "CREATE TABLE mart.n AS SELECT mail AS x FROM raw.customer; ALTER TABLE mart.n RENAME TO v"),
        ("postgres", "CREATE TABLE util.v AS SELECT mail AS x FROM raw.customer; ALTER TABLE util.v SET SCHEMA mart"),
        ("postgres", f"DO $$BEGIN EXECUTE format('UPDATE %I.%I {SET}', 'mart', 'v'); END$$"),
        ("sqlserver", f"DECLARE @t sysname = 'mart.v'; EXEC ('UPDATE ' + @t + ' {SET}')"),
        ("sqlserver", "ALTER SCHEMA mart TRANSFER util.v"),
        ("postgres", "ALTER TABLE mart.v ALTER x TYPE text USING y"),
        ("postgres", f"DO $$BEGIN EXECUTE 'UPDATE mart.v {SET}'; END$$"),
        ("postgres", f"""{{{{ config(post_hook="UPDATE {{{{ this }}}} {SET}") }}}} SELECT 'a' AS x"""),
        ("postgres", "SELECT {% if is_incremental() %} mail {% else %} country {% endif %} AS x FROM raw.customer"),
        ("postgres", "SELECT histogram_bounds::text AS x FROM pg_catalog.pg_stats"),
        ("sqlserver", f"EXEC (N'UPDATE mart.v {SET}')"),
        ("sqlserver", f"WITH c AS (SELECT * FROM mart.v) UPDATE c {SET}"),
        ("sqlserver", f"UPDATE d {SET} FROM (SELECT TOP 5 * FROM mart.v) AS d"),
        ("sqlserver", f"CREATE SYNONYM dbo.s FOR mart.v; UPDATE s {SET}"),
        ("sqlserver", "ALTER TABLE raw.customer SWITCH PARTITION 1 TO mart.v"),
        ("sqlserver", "EXEC sp_rename 'mart.n', 'v'"),
        ("sqlserver", "SELECT CHECKSUM(*) AS x FROM raw.customer"),
        (
            "sqlserver",
            "CREATE VIEW raw.w AS SELECT mail FROM customer\nGO\nCREATE VIEW mart.v AS SELECT mail x FROM raw.w",
        ),
    ],
)
def test_what_fills_a_column_by_a_detour_leaves_it_masked(project, work, dialect, write):
    ddl = "CREATE TABLE mart.v (id int, x text, y text); CREATE TABLE customer (mail text)"
    work.write("models/fill.sql", "INSERT INTO mart.v (x) SELECT country FROM raw.customer")
    project.start(write, ddl).edit(dialect=dialect)
    assert project.columns()["x"].masked


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("models/schema.yml", "models: [{name: m, config: {post_hook: HOOK}}]"),
        ("dbt_project.yml", "name: shop\nmodels: {shop: {deep: {+post-hook: [{sql: HOOK}]}}}"),
        ("dbt_project.yml", "name: shop\non-run-end: [HOOK]"),
    ],
)
def test_so_does_a_hook_in_dbts_yaml(project, work, file, text):
    target = "ref('m')" if "run-end" in text else "this"
    work.write(file, text.replace("HOOK", f'"UPDATE {{{{ {target} }}}} {SET}"'))
    work.write("models/deep/m.sql", "SELECT country AS x FROM raw.customer")
    project.start("SELECT country AS x FROM raw.customer")
    assert (project.columns("public.m")["x"].masked, project.columns()["x"].masked) == (True, False)


def test_a_partition_is_filtered_by_its_key(project):
    ddl = """CREATE TABLE raw.visit (id int, dx text) PARTITION BY LIST (dx);
        CREATE TABLE raw.hiv PARTITION OF raw.visit FOR VALUES IN ('HIV');"""
    project.start("SELECT id FROM raw.hiv", ddl).edit("tables", "raw.visit", columns={"id": CLEAR, "dx": MAIL})
    assert (project.columns()["id"].masked, ("unreviewed-in-protected", None) in project.problems()) == (True, True)
    project.model("SELECT id FROM raw.visit")
    assert project.columns()["id"].pii is False


@pytest.mark.parametrize(
    ("name", "sql", "model"),
    [
        ("customer", "SELECT mail AS x FROM raw.customer", "public.customer"),
        ("customer", "SELECT mail AS x FROM customer", "models.customer"),
        ("customer", "SELECT mail AS x FROM {{ source('raw', 'customer') }}", "public.customer"),
        ("all", "{% snapshot past %} SELECT mail AS x FROM raw.customer {% endsnapshot %}", "public.past"),
    ],
)
def test_a_model_is_not_taken_for_another_table(project, work, name, sql, model):
    project.start("SELECT 1 AS one")
    work.write(f"models/{name}.sql", sql)
    assert (project.columns(model)["x"].pii, project.columns("raw.customer")) == (True, {})


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT mail AS x,\n  comment\nFROM raw.customer, raw.note",
        "SELECT mail AS x,\n  copy AS y\nFROM raw.customer, raw.note",
        "/*\nCreate one row for each customer.\n*/\nSELECT mail AS x FROM raw.customer",
    ],
)
def test_a_line_that_starts_like_a_statement_does_not_make_a_model_a_script(project, sql):
    project.start(sql, "CREATE TABLE raw.note (comment text, copy text);")
    assert project.columns()["x"].pii


def test_the_query_of_a_script_is_no_model(project):
    project.start("SELECT mail AS x FROM raw.customer;\nCOMMENT ON TABLE raw.customer IS 'x';")
    assert project.columns() == {}


def test_a_record_that_is_raised_by_hand_stays_so(project):
    project.start("SELECT country AS x FROM raw.customer").columns(write=True)
    project.mark("mart.v.x", pii=True)
    assert (project.columns(write=True)["x"].masked, project.entry()["columns"]["x"]["pii"]) == (True, True)


def test_a_mark_on_a_copy_reaches_its_unclassified_source_and_what_else_reads_that(project, work):
    work.write("models/u.sql", "SELECT c1 AS c2, c3 FROM raw.lead")
    work.write("models/other.sql", "SELECT c1 || '!' AS y, c3 FROM raw.lead")
    work.write("models/sick.sql", "SELECT c3 FROM raw.lead, raw.customer WHERE dx = 'HIV'")
    project.start("SELECT c2 AS email FROM u").mark("public.sick.c3", pii=True)
    project.columns(write=True)
    project.mark("mart.v.email", **MAIL)
    for _ in range(2):
        assert [column.pii for column in project.columns("public.other", write=True).values()] == [True, None]
        assert {code for code, _ in project.problems()} == {"no-owner"}
    assert project.columns("public.u")["c2"].classification_status == "approved"
    assert not ruleroute.pii_propagate().stale


def test_validate_suspects_what_others_may_write_and_what_a_marked_column_copies(project, work, wording):
    project.start(
        "INSERT INTO mart.v (id, phone) SELECT id, 'none' FROM raw.customer",
        "CREATE TABLE mart.v (id int, phone text, note text); CREATE TABLE raw.lead (c1 text);"
        "CREATE VIEW w AS SELECT c1 AS contact FROM raw.lead",
    )
    project.mark("public.w.contact", **MAIL)
    project.columns(write=True)
    wording(work.cli("pii", "validate").stdout)


def test_a_merge_leaves_its_other_columns_clear_and_a_delete_filters(project):
    merge = f"{MERGE} MATCHED THEN UPDATE SET x = c.mail WHEN NOT MATCHED THEN INSERT (id, x) VALUES (c.id, c.mail);"
    assert [(c.column, c.pii) for c in project.start(merge).columns().values()] == [("x", True), ("id", False)]
    project.model(f"{merge} DELETE FROM mart.v WHERE id NOT IN ({SICK})")
    assert (project.columns()["id"].masked, ("unreviewed-in-protected", None) in project.problems()) == (True, True)


def test_a_bare_name_is_not_taken_for_a_table_that_is_not_there(project):
    assert project.start("SELECT mail AS x FROM customer").columns()["x"].pii
    sql = "SET search_path = raw; CREATE VIEW mart.v AS SELECT mail AS x FROM customer"
    assert project.start(sql, "CREATE TABLE customer (mail text)").columns()["x"].masked


def test_validate_names_what_it_does_not_cover(project, work, db, wording):
    db.run(f"""{DDL} CREATE VIEW mart.v AS SELECT id FROM raw.customer;
        CREATE TABLE mart.copy AS SELECT id, dx, mail AS e_mail, 1 AS phone_calls FROM raw.customer""")
    project.start("").edit(pii=None)
    project.edit("tables", "mart.v", rules=[{"not_null": "id"}])
    ruleroute.check(db=db.url)
    done = work.cli("pii", "validate", "--db", db.url)
    assert done.exit_code == 0
    wording(done.stdout)
