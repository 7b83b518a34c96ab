"""What is masked follows from the rule file, the models and the catalog, when a run is stored and when it is read."""

import json
import re
import stat
import traceback

import pytest

import ruleroute
from migrations import AlembicProject
from support import everything_shown

pytestmark = pytest.mark.any_version

MARK = "zq7marked"
PEOPLE = f"CREATE TABLE person (id int, mail text); INSERT INTO person VALUES (7, '{MARK}');"
MARKED = {"columns": {"mail": {"pii": True}}}
META = "columns: [{name: mail, meta: {pii: true}}]"


@pytest.mark.parametrize(
    ("properties", "table"),
    [
        (f"sources: [{{name: public, tables: [{{name: t, {META}}}]}}]", "t"),
        (f"sources: [{{name: public, tables: [{{name: s, {META}}}]}}]", "t"),
        (f"models: [{{name: t, {META}}}]", "built.t"),
        (f"seeds: [{{name: seed, config: {{alias: t}}, {META}}}]", "t"),
        ("models: [{name: t, columns: [{name: MAIL, config: {meta: {sensitivity: restricted}}}]}]", "t"),
        (f"models: [{{name: t, versions: [{{v: 1, {META}}}, {{v: 2}}]}}]", "t_v1"),
    ],
)
def test_dbts_marks_mask_a_load(db, work, properties, table):
    db.run(f"CREATE SCHEMA built; CREATE TABLE {table} (id int, mail text)")
    db.run(f"CREATE TABLE s AS SELECT 7 AS id, '{MARK}' AS mail")
    work.write("models/schema.yml", properties)
    work.tables({table: {"source": "s", "key": "id", "rules": [{"check": "mail = ''"}]}}, pii={"models": "models"})
    work.write("in.csv", f"id,mail\n7,{MARK}\n")
    shown = everything_shown(db, work, "load", "findings --rows", "load --file in.csv", "findings --rows")
    assert (MARK in shown, "id = 7: mail = ***" in shown) == (False, True)


@pytest.mark.parametrize(
    ("name", "sql"),
    [
        ("m", "SELECT id, mail AS x FROM {{ source('public', 'person') }}"),
        ("other", "{{ config(alias='m') }} SELECT id, mail AS x FROM person"),
        ("fill", "UPDATE front SET y = mail FROM person"),
    ],
)
def test_a_table_that_a_model_builds_is_masked_before_anything_is_written(db, work, name, sql):
    db.run(f"""{PEOPLE} CREATE SCHEMA built; CREATE TABLE built.m AS SELECT id, mail AS x FROM person;
        CREATE VIEW front AS SELECT x AS y FROM built.m""")
    work.write(f"models/{name}.sql", sql)
    work.tables({"person": MARKED, "built.m": {"rules": [{"check": "x = id::text"}]}}, pii={"models": "models"})
    assert "x = ***, id = 7" in everything_shown(db, work, "check")


def test_a_mark_on_a_dbt_model_masks_the_source_that_it_copies(db, work):
    db.run(f"{PEOPLE} CREATE TABLE t (id int PRIMARY KEY, c text)")
    work.write("models/stg.sql", "SELECT * FROM {{ source('public', 't') }}")
    work.write("models/m.sql", "SELECT s.id, lower(c) AS mail FROM {{ ref('stg') }} s JOIN elsewhere USING (id)")
    work.write("models/schema.yml", f"models: [{{name: m, {META}}}]")
    work.tables({"t": {"rules": [{"check": "c = ''"}]}}, pii={"models": "models"})
    work.write("in.csv", f"id,c\n7,{MARK}\n")
    shown = everything_shown(db, work, "load --file in.csv", "findings --rows")
    assert (MARK in shown, "id = 7: c = ***" in shown) == (False, True)


def test_a_model_whose_table_is_not_known_is_refused(db, work, wording):
    db.run(PEOPLE)
    work.write("models/m.sql", "{{ config(alias=var('name')) }} SELECT mail AS x FROM person")
    work.tables({"person": MARKED | {"rules": [{"not_null": "id"}]}}, pii={"models": "models"})
    with wording.raises(ruleroute.InputError, at="models/m.sql:1:1"):
        ruleroute.check(db=db.url)


@pytest.mark.parametrize(
    ("view", "shown"),
    [
        ("VIEW v AS SELECT id, mail AS x FROM person", "id = 7"),
        ("MATERIALIZED VIEW v (id, x) AS TABLE inner_view", "id = 7"),
        ("VIEW v AS SELECT id, mail_of(id) AS x FROM person", None),
        ("VIEW v AS SELECT id, to_json(p)::text AS x FROM person p", "id = 7"),
        ("VIEW v AS SELECT id, x FROM grandchild", "id = 7"),
        ("VIEW v AS SELECT id, 'a' AS x FROM person WHERE mail LIKE 'z%'", "id = ***"),
    ],
)
def test_a_view_is_masked_from_the_catalog_alone(db, work, wording, view, shown):
    db.run(f"""{PEOPLE} CREATE VIEW inner_view (a, b) AS TABLE person; ALTER TABLE person ADD UNIQUE (mail);
        CREATE FUNCTION mail_of(int) RETURNS text LANGUAGE sql AS 'SELECT mail FROM person';
        CREATE TABLE child (x text PRIMARY KEY REFERENCES person (mail)); INSERT INTO child SELECT mail FROM person;
        CREATE TABLE grandchild (id int, x text REFERENCES child); INSERT INTO grandchild TABLE person;
        CREATE {view}""")
    work.tables({"person": MARKED, "v": {"rules": [{"check": "x = id::text"}]}})
    said = everything_shown(db, work, "check", "findings", "report -o out.html")
    assert (MARK in said, "x = ***" in said) == (False, True)
    if shown:
        assert shown in said
    else:
        wording(said, about="^warning")
    ruleroute.compile(db=db.url, out="scripts")
    assert '"x": "***"' in db.psql("-f", "scripts/checks.sql", "-v", "findings=1").stdout


def test_a_view_that_the_run_does_not_read_may_be_locked(db, work):
    db.run(f"{PEOPLE} CREATE VIEW v AS TABLE person; CREATE TABLE busy (a int); CREATE SCHEMA other")
    db.run("CREATE VIEW other.person AS TABLE busy")
    work.tables({"person": MARKED, "v": {"rules": [{"check": "mail = ''"}]}})
    with db.connection.transaction():
        db.run("LOCK busy")
        assert ruleroute.check(db=f"{db.url}&options=-clock_timeout%3D2s").tables[0].rows.rejected == 1


READERS = ("findings --run 1", "findings --run 1 --rows", "findings --run 1 -o out.csv", "report --run 1 -o out.html")


@pytest.mark.parametrize(
    ("since", "column", "shown"),
    [
        ("", "mail", "id = 7"),
        ("ALTER TABLE t RENAME mail TO email", "email", "id = 7"),
        ("ALTER TABLE t RENAME TO u; CREATE VIEW t AS SELECT id, mail AS m FROM u", "m", "id = 7"),
        ("", "mial", None),
        ("", "[", None),
    ],
)
def test_a_run_is_masked_by_todays_marks_too(db, work, wording, since, column, shown):
    db.run(f"{PEOPLE} CREATE TABLE t (id int PRIMARY KEY, mail text)")
    work.rules({"check": "mail = ''"}, {"check": "mail::int > 0"}, source="person")
    assert MARK in everything_shown(db, work, "load")
    db.run(since or "SELECT")
    work.tables({"t": {"columns": {column: {"pii": True}}}})
    said = everything_shown(db, work, *READERS, stored=False)
    assert MARK not in said
    if shown:
        assert shown in said
    else:
        wording(work.cli("findings", "--db", db.url).stderr)
    assert MARK in everything_shown(db, work, "findings --rows --unmasked", stored=False)


def test_of_a_table_that_is_gone_no_value_is_shown(db, work):
    db.run(f"{PEOPLE} CREATE VIEW v AS SELECT mail AS x FROM person")
    work.rules({"check": "x = ''"}, table="v")
    ruleroute.check(db=db.url)
    db.run("DROP VIEW v")
    work.tables({"person": MARKED})
    assert [finding.value for finding in ruleroute.findings(db=db.url).findings] == [{"x": "***"}]


@pytest.mark.parametrize(
    "since", ["DROP VIEW v", "DROP VIEW v; CREATE VIEW v AS SELECT 1 AS id; ALTER TABLE t DROP x", "replay", "prune"]
)
def test_a_late_mark_reaches_rows_whose_source_is_no_longer_at_hand(db, work, since):
    db.run(
        f"{PEOPLE} CREATE VIEW v AS SELECT id, mail AS x FROM person; CREATE TABLE t (id int, x text CHECK (x = ''))"
    )
    ruleroute.load(db=db.url, tables="t", source="v")
    if since.startswith("DROP"):
        db.run(since)
    else:
        ruleroute.load(db=db.url, replay=1)
    if since == "prune":
        assert ruleroute.prune(db=db.url, keep=1).runs == (1,)
    work.tables({"person": MARKED})
    shown = everything_shown(db, work, "findings", "findings --rows", "report -o out.html", stored=False)
    assert MARK not in shown
    assert "x = ***" in shown
    assert ("id = 7" in shown) == (since not in ("DROP VIEW v", "prune"))
    if since in ("replay", "prune"):
        ruleroute.load(db=db.url, replay=2)
        assert db.rows("SELECT value FROM ruleroute.finding WHERE run_id = 3") == [({"x": "***"},)]


def test_the_rows_of_a_file_are_shown_after_their_first_run_is_pruned(db, work):
    db.run(f"{PEOPLE} CREATE TABLE t (x text CHECK (x = ''))")
    work.tables({"person": MARKED})
    work.write("in.csv", "x\nplain\n")
    everything_shown(db, work, "load t --file in.csv", "load --replay 1", "prune --keep 1")
    assert "x = plain" in everything_shown(db, work, "findings", stored=False)


def test_a_load_warns_where_its_source_brings_pii_to_a_column_without_a_mark(db, work, wording):
    db.run(f"{PEOPLE} CREATE TABLE t (LIKE person)")
    for entry, count in (({"key": "id"}, 1), (MARKED, 0), ({"source": "person"}, 0)):
        work.tables({"person": MARKED, "t": entry})
        warnings = ruleroute.check(db=db.url, tables="t", source="person").warnings
        assert len(warnings) == count
        for warning in warnings:
            wording(warning)


@pytest.mark.parametrize(
    ("name", "text", "shown"),
    [
        ("in.csv", f"7,mail,{MARK}\n8,phone,123\n", "column_1, column_3"),
        ("in.jsonl", f'{{"id": 1, "mail": "a", "{MARK}": 1}}\n{{"id": 2, "mail": "b"}}\n', "column_3"),
        ("in.csv", "id,mail,extra\n1,a,b\n", "in.csv: extra"),
    ],
)
def test_a_value_that_passes_for_a_columns_name_is_not_shown(db, work, name, text, shown):
    db.run(PEOPLE)
    work.tables({"person": MARKED | {"rules": [{"check": "mail = ''"}]}})
    work.write(name, text)
    refused = work.cli("load", "--file", name, "--db", db.url)
    said = refused.output + everything_shown(db, work, f"check --file {name}")
    assert (refused.exit_code, MARK in said, shown in refused.output) == (2, False, True)
    ignoring = (f"--ignore-column {column}" for column in shown.split(": ")[-1].split(", "))
    assert MARK not in everything_shown(db, work, f"load --file {name} {' '.join(ignoring)}", "findings --rows")


@pytest.mark.parametrize("late", [False, True])
def test_so_is_all_text_of_a_record_whose_fields_may_be_out_of_place(db, work, late):
    db.run("CREATE TABLE t (code text PRIMARY KEY, n int, note text, mail text, m int)")
    work.write("in.csv", f"code,n,note,mail,m\n{MARK},x,{MARK},1,5\nk,1,plain,b,6\n")
    rule = {"check": "note = m::text"}
    work.rules(rule, **({} if late else MARKED))
    assert (MARK in everything_shown(db, work, "load --file in.csv")) == late
    work.rules(rule, **MARKED)
    shown = everything_shown(db, work, *READERS, stored=False)
    assert [part in shown for part in (MARK, "note = plain", "code = k", "m = 5")] == [False, True, True, True]


@pytest.mark.parametrize("late", [False, True])
def test_the_age_of_a_masked_date_is_not_shown(db, work, late):
    db.run("CREATE TABLE t AS SELECT timestamptz '2020-01-01Z' AS born, timestamptz '2020-01-03Z' AS seen")
    rules = [{"freshness": name, "error_after": "1d"} for name in ("born", "seen")]
    marks = {"born": {"pii": True}}
    work.rules(*rules, columns={"born": {"pii": False}} if late else marks)
    first = everything_shown(db, work, "check --as-of 2020-01-06T00:00Z")
    work.rules(*rules, columns=marks)
    said = everything_shown(db, work, "findings", "history --format json", "report -o out.html", stored=False)
    assert [part in said for part in ("is 5 d", "432000", "*** old", "is 3 d")] == [False, False, True, True]
    assert ("is 5 d" in first, "432000" in first) == (late, late)


@pytest.mark.parametrize("written", ["preson", "other.person", "clients"])
def test_a_mark_on_a_misspelt_table_is_refused(db, work, wording, written):
    db.run(PEOPLE)
    work.tables({written: MARKED, "person": {"rules": [{"check": "mail = ''"}]}})
    for command in ("check", "compile --out out", "audit --data"):
        done = work.cli(*command.split(), "--db", db.url)
        assert (done.exit_code, done.stderr.startswith("ruleroute.yml:4:3: ")) == (2, True)
        wording(done.stderr)


@pytest.mark.parametrize("table", ["name: preson, " + META, "name: person, " + META.replace("mail", "mial")])
def test_so_is_a_slip_in_dbts_marks_or_behind_a_view(db, work, wording, table):
    db.run(f"{PEOPLE} CREATE VIEW v AS SELECT mail AS x FROM person")
    work.write("models/schema.yml", f"sources: [{{name: public, tables: [{{{table}}}]}}]")
    work.tables({"v": {"rules": [{"check": "x = ''"}]}}, pii={"models": "models"})
    with wording.raises(ruleroute.InputError, at="models/schema.yml:1"):
        ruleroute.check(db=db.url)


@pytest.mark.parametrize("late", [False, True])
def test_in_a_table_with_pii_text_that_does_not_convert_is_masked(db, work, late):
    db.run("CREATE TABLE t (id int PRIMARY KEY, mail text, land varchar(2))")
    work.write("in.csv", f"id,mail,country\n{MARK},1,AT\n2,b,{MARK}\n3,c,DE\n")
    land = {"land": {"from": "country"}}
    rule = {"name": "at", "check": "mail = ''"}
    work.rules(rule, columns=land if late else land | MARKED["columns"])
    assert (MARK in everything_shown(db, work, "load --file in.csv")) == late
    work.rules(rule, columns=land | MARKED["columns"])
    shown = everything_shown(db, work, *READERS, "findings --rule at", stored=False)
    assert (MARK in shown, "id = 3, mail = ***, country = de" in shown) == (False, True)


@pytest.mark.parametrize("name", ["mail_type", "well_formed_mail"])
def test_a_late_mark_hides_the_error_of_a_constraint_that_is_named_like_a_gate_rule(db, work, name):
    db.run(f"CREATE TABLE t (id int PRIMARY KEY, mail text CONSTRAINT {name} CHECK (mail::int > 0))")
    work.write("in.csv", f"id,mail\n1,{MARK}\n")
    work.rules({"check": "id > 0"})
    assert MARK in everything_shown(db, work, "load --file in.csv")
    work.rules({"check": "id > 0"}, **MARKED)
    assert MARK not in everything_shown(db, work, *READERS, stored=False)


@pytest.mark.parametrize(
    ("rule", "script"),
    [
        ({"unique": "mail"}, "constraints.sql"),
        ({"unique": "(mail::int)"}, "constraints.sql"),
        ({"exclusion": ["mail WITH ="], "using": "btree"}, "constraints.sql"),
        ({"foreign_key": "mail", "references": "known"}, "validate.sql"),
        ({"check": "mail::int > 0", "route": "constraint"}, "validate.sql"),
    ],
)
def test_no_script_or_revision_lets_the_server_quote_a_value(db, work, wording, rule, script):
    db.run(f"{PEOPLE} INSERT INTO person TABLE person; CREATE TABLE known (mail text PRIMARY KEY)")
    work.tables({"person": MARKED | {"rules": [rule]}})
    ruleroute.compile(db=db.url, out="out")
    alembic = AlembicProject(db)
    ruleroute.revision(db=db.url, message="m")
    work.write("offline.sql", alembic.run("upgrade", "head", sql=True))
    for path in dict.fromkeys(["out/constraints.sql", f"out/{script}", "offline.sql"]):
        done = db.psql("-v", "ON_ERROR_STOP=1", "-f", path)
        assert MARK not in done.stderr
        if path.endswith((script, "offline.sql")):
            assert done.returncode == 3
            wording(re.findall("ERROR:  (.*)", done.stderr)[-1])
        else:
            assert (done.returncode, done.stderr) == (0, "")
    db.run("DROP TABLE alembic_version")
    with pytest.raises(Exception, match=r"public\.person") as caught:
        alembic.run("upgrade", "head")
    wording(re.search(r"public\.person.*", str(caught.value))[0])
    assert MARK not in "".join(traceback.format_exception(caught.value))


def test_a_script_prints_no_key_even_if_nobody_has_marked_it(db, work):
    db.run(f"{PEOPLE} INSERT INTO person TABLE person")
    work.rules({"unique": "mail"}, table="person")
    ruleroute.compile(out="out")
    said = db.psql("-f", "out/constraints.sql").stderr
    assert ("could not create unique index" in said, MARK in said) == (True, False)


@pytest.mark.parametrize("form", ["", "slack+"])
def test_a_message_has_counts_and_samples_only_if_they_are_asked_for(db, work, webhook, wording, form):
    db.run(PEOPLE)
    work.rules({"check": "mail = ''"}, {"check": "mail::int > 0"}, {"query": "TABLE person"}, table="person")
    url, bodies = webhook
    commands = "check --notify", "check --notify --samples --remind-after 0"
    everything_shown(db, work, *commands, env={"RULEROUTE_WEBHOOK": form + url})
    assert [MARK in body for body in bodies] == [False, True]
    headline = "text" if form else "summary"
    wording([json.loads(body)[headline] for body in bodies])
    assert form or json.loads(bodies[0])["run_id"] == 1
    assert "--notify" in work.cli("check", "--samples", "--db", db.url).stderr


@pytest.mark.parametrize("name", ["u.csv", "u.xlsx"])
def test_an_unmasked_export_is_its_owners_alone(db, work, name):
    db.run(f"{PEOPLE} CREATE TABLE t (id int CHECK (id < 0), mail text)")
    ruleroute.load(db=db.url, tables="t", source="person")
    ruleroute.findings(db=db.url, rows=True, unmasked=True, out=name)
    assert stat.S_IMODE((work.path / name).stat().st_mode) == 0o600


def test_findings_and_reports_need_no_right_to_the_quarantine(db, work):
    db.run(f"{PEOPLE} CREATE TABLE t (id int, mail text)")
    work.rules({"name": "r", "check": "mail = ''"}, source="person", **MARKED)
    ruleroute.load(db=db.url)
    role = f"reader_{db.name}"
    db.run(f"""CREATE ROLE {role}; GRANT USAGE ON SCHEMA ruleroute TO {role};
        GRANT SELECT ON ALL TABLES IN SCHEMA ruleroute TO {role}; REVOKE ALL ON ruleroute.quarantine FROM {role}""")
    url = f"{db.url}&options=-crole%3D{role}"
    for command in ("findings", "findings t --rule r --severity E", "findings -o out.csv", "report", "history"):
        assert work.cli(*command.split(), "--db", url).exit_code == 0
    assert "mail = ***" in work.cli("findings", "--db", url).stdout
    done = work.cli("findings", "--rows", "--db", url)
    assert (done.exit_code, "without --rows" in done.stderr) == (3, True)


def test_rows_that_are_no_longer_open_go_with_their_run(db, work):
    db.run("CREATE TABLE t (id int PRIMARY KEY, n int CONSTRAINT c CHECK (n > 0))")

    def load(*rows):
        return ruleroute.load(db=db.url, tables="t", file=work.write("in.csv", "\n".join(["id,n", *rows, ""])))

    load("1,-1", "2,-9")
    db.run("ALTER TABLE t DROP CONSTRAINT c, ADD CHECK (n > -5)")
    ruleroute.load(db=db.url, replay=1)
    load("3,-9", "4,-9")
    load("3,1")
    pruning = ruleroute.prune(db=db.url, keep=1)
    assert (pruning.runs, pruning.kept, pruning.quarantined) == ((1,), (2, 3), {"public.t": 3})
    assert db.rows("SELECT run_id, data ->> 'id' FROM ruleroute.quarantine ORDER BY 1") == [(2, "2"), (3, "4")]
    db.run("ALTER TABLE t DROP CONSTRAINT t_n_check")
    assert ruleroute.load(db=db.url, replay=[2, 3]).tables[0].rows.inserted == 2
