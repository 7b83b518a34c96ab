"""A marked value in a PII column appears nowhere but in the quarantine and the user's own tables."""

import json
import traceback

import pytest

import ruleroute
from support import everything_shown

pytestmark = pytest.mark.any_version

MARK = "zq7marked"
TABLES = f"""
CREATE TABLE t (mail text PRIMARY KEY, born date, n int, host text,
    shout text GENERATED ALWAYS AS (lower(mail)) STORED);
CREATE TABLE child (id int, mail text);
CREATE TABLE s (address text, born text, n int);
INSERT INTO s VALUES ('{MARK}@a', '{MARK}', 1), ('{MARK}@b', NULL, -1), ('{MARK}@b', NULL, 2), ('{MARK}@c', NULL, 3);
INSERT INTO child VALUES (1, '{MARK}@nowhere')"""
COLUMNS = {
    "mail": {"from": "address", "pii": True},
    "born": {"sensitivity": "restricted"},
    "host": {"from": "upper(address) || n"},
}
RULES = [
    {"check": "n > 0"},
    {"name": "raises", "check": "n <> 3 OR mail::int > 0", "severity": "W"},
    {"check": "host = shout", "severity": "W"},
    {"check": "n <> 2 OR n = (SELECT max(address) FROM s)::int", "severity": "W"},
    {"query": "SELECT mail AS n, to_jsonb(r) AS whole FROM {{source}} r", "severity": "W"},
]


@pytest.mark.parametrize("marked", [True, False])
def test_a_planted_value_shows_only_in_the_quarantine(db, work, webhook, marked):
    db.run(TABLES)
    columns = COLUMNS if marked else {name: {"from": c["from"]} for name, c in COLUMNS.items() if "from" in c}
    references = {"rules": [{"foreign_key": "mail", "references": "t", "severity": "W"}]}
    work.tables({"t": {"source": "s", "key": "address", "columns": columns, "rules": RULES}, "child": references})
    work.write("in.csv", f"{MARK} exported\naddress,born,n\n{MARK}@d,{MARK},1\n{MARK}@e,1,2,3\n")
    url, bodies = webhook
    for commands in (
        ["check --junit out.xml", "check --format json", "check --format github", "findings", "report -o out.html"],
        ["load --notify --samples", "findings --rows", "findings --rows --format json", "findings -o out1.csv"],
        ["load t --file in.csv", "findings --rows -o out2.csv", "history"],
    ):
        shown = everything_shown(db, work, *commands, env={"RULEROUTE_WEBHOOK": url})
        assert (MARK in shown) != marked
    assert (MARK in bodies[0]) != marked
    assert MARK in work.cli("findings", "--rows", "--unmasked", "--db", db.url).stdout


def test_the_script_masks_too(db, work):
    db.run(TABLES)
    work.rules({"check": "mail = 'x' AND id = 0"}, table="child", columns={"mail": {"pii": True}})
    ruleroute.compile(db=db.url, out="scripts")
    assert '{"id": "1", "mail": "***"}' in db.psql("-f", "scripts/checks.sql", "-v", "findings=1").stdout


def test_a_replay_keeps_masking_without_the_rule_file_and_loads_the_real_value(db, work):
    db.run(f"CREATE TABLE t (mail text CONSTRAINT c CHECK (mail = 'x')); CREATE TABLE s AS SELECT '{MARK}' AS mail")
    work.tables({"s": {"columns": {"mail": {"pii": True}}}})
    assert MARK not in everything_shown(db, work, "load t --source s")
    (work.path / "ruleroute.yml").unlink()
    assert MARK not in everything_shown(db, work, "load --replay 1", "findings --rows")
    db.run("ALTER TABLE t DROP CONSTRAINT c")
    ruleroute.load(db=db.url, replay=1)
    assert db.column("TABLE t") == [MARK]


def test_audits_and_migrations_show_no_value(db, work):
    db.run(f"""CREATE TABLE t AS SELECT g AS id, '{MARK}' || least(g, 2999) AS email, '{MARK}' || g % 2 AS status
        FROM generate_series(1, 3000) g; ALTER TABLE t ADD PRIMARY KEY (id)""")
    columns = {"email": {"pii": True}, "status": {"pii": True}}
    work.rules({"check": "id < 3000"}, {"check": "id > 1 OR email::int > 0", "route": "constraint"}, columns=columns)
    work.cli("apply", "--yes", "--db", db.url)
    audited = ruleroute.audit(db=db.url, data=True, codes="near-miss").findings
    assert {"id": "2999", "email": "***"} in [row for finding in audited for row in finding.examples]
    commands = ["plan", "apply --yes", "audit --data --all --write out.yml", "audit --data --format sarif"]
    said = "".join(work.cli(*command.split(), "--db", db.url).output for command in commands)
    assert MARK not in said + (work.path / "out.yml").read_text()
    work.rules({"check": "id < 3000"}, columns=columns)
    assert MARK not in everything_shown(db, work, "apply --yes --quarantine", "findings --rows")
    assert MARK in json.dumps(db.column("SELECT data FROM ruleroute.quarantine"))


def test_a_query_shows_nothing_through_a_view_or_a_function(db, work):
    db.run(f"""CREATE TABLE p AS SELECT '{MARK}' AS mail; CREATE VIEW v AS TABLE p; CREATE TABLE t AS SELECT 1 AS id;
        CREATE FUNCTION f() RETURNS text LANGUAGE sql AS 'SELECT mail FROM p'""")
    rules = [{"query": "SELECT mail FROM v"}, {"query": "SELECT f() FROM {{source}}"}]
    work.tables({"p": {"columns": {"mail": {"pii": True}}}, "t": {"rules": rules}})
    shown = everything_shown(db, work, "check", "findings")
    assert (MARK in shown, "mail = ***" in shown, "f = ***" in shown) == (False, True, True)


def test_a_column_that_the_load_has_no_use_for_is_masked_beside_pii(db, work):
    db.run("CREATE TABLE t (id int, mail text NOT NULL)")
    work.tables({"t": {"columns": {"mail": {"pii": True}}, "ignore_columns": "e_mail"}})
    work.write("in.csv", f"id,mail,e_mail\n7,,{MARK}\n")
    assert "id = 7, mail = null, e_mail = ***" in everything_shown(db, work, "load --file in.csv", "findings --rows")


@pytest.mark.parametrize(("code", "kind"), [("P0001", "raise exception"), ("42501", "insufficient privilege")])
def test_an_error_of_the_server_quotes_no_value(db, work, code, kind):
    db.run(f"""CREATE TABLE t (mail text); CREATE TABLE s AS SELECT '{MARK}' AS mail;
        CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            RAISE 'not %', NEW.mail USING errcode = '{code}'; END $$;
        CREATE TRIGGER f BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()""")
    work.rules(source="s", columns={"mail": {"pii": True}})
    with pytest.raises(ruleroute.RunError, match=kind) as caught:
        ruleroute.load(db=db.url)
    assert MARK not in "".join(traceback.format_exception(caught.value))
    work.rules(source="s")
    with pytest.raises(ruleroute.RunError, match=MARK):
        ruleroute.load(db=db.url)


@pytest.mark.parametrize("content", ["born\n01/02/1987\n", "01/02/1987,x\n"])
def test_a_message_about_a_file_quotes_no_value(db, work, content):
    db.run("CREATE TABLE t (born date)")
    work.tables({"t": {"columns": {"born": {"pii": True}}}})
    result = work.cli("load", "--file", work.write("in.csv", content).name, "--db", db.url)
    assert (result.exit_code, "in.csv:" in result.stderr, "1987" in result.stderr) == (2, True, False)


def test_a_slip_in_a_classified_columns_name_is_an_error(db, work):
    db.run("CREATE TABLE t (mail text)")
    work.rules({"not_null": "mail"}, columns={"mial": {"pii": True}})
    with pytest.raises(ruleroute.InputError, match="mial"):
        ruleroute.check(db=db.url)


def test_a_table_that_is_only_described_is_not_checked_and_need_not_exist(db, work):
    db.run("CREATE TABLE t (a int)")
    work.tables({"t": {"rules": [{"not_null": "a"}]}, "mart": {"owner": "bi", "columns": {"x": {"pii": True}}}})
    assert [table.table for table in ruleroute.check(db=db.url).tables] == ["public.t"]


@pytest.mark.parametrize("declared", ["REFERENCES person", ""])
def test_an_audit_masks_what_refers_to_pii_in_any_table(db, work, declared):
    number = "least(g, 2999)" if declared else "g + 1"
    db.run(f"""CREATE TABLE person (email text PRIMARY KEY); CREATE TABLE login (id int, person_email text {declared});
        INSERT INTO person SELECT '{MARK}' || g FROM generate_series(1, 3000) g;
        INSERT INTO login SELECT g, '{MARK}' || {number} FROM generate_series(1, 3000) g""")
    work.tables({"person": {"columns": {"email": {"pii": True}}}})
    findings = ruleroute.audit(db=db.url, data=True, codes="near-miss").findings
    assert {row["person_email"] for finding in findings for row in finding.examples} == {"***"}


@pytest.mark.parametrize(("described", "checked"), [("t", "part"), ("part", "t")])
def test_a_table_and_its_partitions_mask_alike(db, work, described, checked):
    db.run("CREATE TABLE t (mail text) PARTITION BY LIST (mail); CREATE TABLE part PARTITION OF t DEFAULT")
    db.run(f"INSERT INTO t VALUES ('{MARK}')")
    work.tables({described: {"columns": {"mail": {"pii": True}}}, checked: {"rules": [{"check": "mail = ''"}]}})
    ruleroute.check(db=db.url)
    assert [finding.value for finding in ruleroute.findings(db=db.url).findings] == [{"mail": "***"}]


def test_an_audit_reads_no_rows_past_a_slip_in_a_masked_name(db, work, wording):
    db.run("CREATE TABLE visit (mail text)")
    work.tables({"visit": {"columns": {"mial": {"pii": True}}}})
    with wording.raises(ruleroute.InputError):
        ruleroute.audit(db=db.url, data=True)
    work.tables({"visits": {"columns": {"mail": {"pii": True}}}})
    with wording.raises(ruleroute.InputError):
        ruleroute.audit(db=db.url, data=True)
