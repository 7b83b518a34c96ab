"""The life of a rejected row: open, replayed, corrected, dismissed, erased."""

import csv
from pathlib import Path

import openpyxl
import pytest

import ruleroute
from shop import command, edit, ids, marked, outcomes
from support import everything_stored

pytestmark = pytest.mark.any_version

SCHEMA = """CREATE TABLE p (id int PRIMARY KEY);
CREATE TABLE t (id int PRIMARY KEY, p int CONSTRAINT parent REFERENCES p (id), price numeric(8,3), mail text,
    zip text, born date)"""
POSITIVE = {"name": "positive", "check": "price > 0"}


@pytest.fixture
def load(engine, work):
    engine.run(SCHEMA)
    work.rules(POSITIVE, load="upsert", owner="shop")
    return lambda text, **options: ruleroute.load(db=engine.url, file=work.write("t.csv", text), **options)


def open_rows(engine):
    return [row.data for row in ruleroute.findings(db=engine.url, open=True, rows=True, unmasked=True).rows]


def retried(engine, **options):
    run = ruleroute.load(db=engine.url, **(options or {"replay": "open"}))
    return [outcomes(part).get("t") for part in (run, *run.replays)]


def test_the_backlog_says_which_rule_whose_and_since_when(engine, work, load, wording):
    load("id,p,price\n1,,-1\n2,7,-1\n3,,-1\n", as_of="2020-01-01")
    load("id,p,price\n1,,-1\n3,,3\n4,8,1\n", as_of="2020-01-05")
    retried(engine)
    found = ruleroute.findings(db=engine.url, open=True)
    assert [(b.rule, b.owner, b.rows, b.runs, b.since[:10], b.held) for b in found.open] == [
        ("parent", "shop", 2, (3,), "2020-01-01", False),
        ("positive", "shop", 2, (3,), "2020-01-01", False),
    ]
    assert (found.open_rows, found.total, {f.run_id for f in found.findings}) == (3, 4, {3})
    assert found.open[0].age_days > 2000
    assert ruleroute.findings(db=engine.url, open=True, rule_names="parent", rows=True).total == 2
    if engine.dialect == "postgres":
        wording(work.cli("findings", "--open", "--db", engine.url).stdout, varying=r"[\d,]+ d")


def test_all_open_rows_are_tried_however_they_were_written(engine, work, load):
    load("id;p;price;born\n1;1;1,5;13.01.2000\n2;1;2,5;\n")
    load("id,p,price,born\n3,1,1.234,01/02/2000\n", date_order="mdy")
    load("id,p,price\n2,1,-4\n4,1,4\n")
    load("id,p,price\n4,1,5\n")
    work.rules(POSITIVE, load="upsert", max_reject_rate="1%")
    assert not load("id,p,price\n5,1,5\n").ok
    engine.run("INSERT INTO p VALUES (1)")
    run = ruleroute.load(db=engine.url, replay="open")
    assert (run.ok, len(run.replays)) == (True, 2)
    assert "run 5 was held" in run.warnings[0]
    assert [(key, float(price), str(born)) for key, price, born in ids(engine, "t", "id, price, born")] == [
        (1, 1.5, "2000-01-13"), (2, 2.5, "None"), (3, 1.234, "2000-01-02"), (4, 5, "None")
    ]  # fmt: skip
    assert [row["id"] for row in open_rows(engine)] == ["5", "2"]


def test_rows_of_another_rule_file_are_left_alone(engine, work, load):
    load("id,price\n1,-1\n")
    ruleroute.findings(db=engine.url, rows=True, out="rejects.csv")
    work.tables({"p": {"load": "upsert"}})
    run = ruleroute.load(db=engine.url, replay="open")
    assert (run.tables, ids(engine, "t")) == ((), [])
    assert "whose rules are not in the rule file" in run.warnings[0]
    with pytest.raises(ruleroute.InputError, match="whose rules are not in the rule file"):
        ruleroute.load(db=engine.url, fixes="rejects.csv")


def test_a_dismissed_row_is_closed_with_its_copies_and_keeps_its_reason(engine, work, load):
    for _ in range(2):
        load("id,price\n1,-1\n2,-2\n")
    retried(engine)
    (first, _) = ruleroute.findings(db=engine.url, run=1, rows=True).rows
    arguments = "dismiss", "--run", 1, "--row", first.row_id, "--reason", "it's a test"
    assert [*command(work, engine, *arguments, "--dry-run")["dismissed"].values()] == [1]
    assert [[*command(work, engine, *arguments)["dismissed"].values()] for _ in range(2)] == [[1], []]
    rows = ruleroute.findings(db=engine.url, run=3, rows=True).rows
    assert [(row.closed_as, row.reason) for row in rows] == [("dismissed", "it's a test"), (None, None)]
    work.rules(load="upsert")
    assert (retried(engine, replay=1), ids(engine, "t")) == ([{"inserted": 1, "stale": 1}], [2])


def test_a_file_without_a_key_can_come_again_after_a_dismissal(engine, work):
    engine.run("CREATE TABLE t (a int CHECK (a > 0))")
    options = {"db": engine.url, "tables": "t", "file": work.write("t.csv", "a\n1\n0\n0\n")}
    ruleroute.load(**options)
    assert ruleroute.findings(db=engine.url, open=True).open_rows == 2
    ruleroute.dismiss(db=engine.url, run=1, reason="noise")
    assert outcomes(ruleroute.load(**options)) == {"t": {"unchanged": 1, "rejected": 2}}


ODD = """id;price;cents;mail;zip;born
1;-1,5;-150;a@b.org;00123;13.01.2000
2;-2;-200;=1+1;"";
3;x;x;" c@d.org";;2000-01-02
4;5
"""


@pytest.mark.parametrize("suffix", ["xlsx", "csv"])
def test_a_round_trip_without_edits_changes_nothing(engine, work, load, suffix):
    work.rules(POSITIVE, load="upsert", columns={"mail": {"pii": True}}, ignore_columns="cents")
    load(ODD)
    before = open_rows(engine)
    ruleroute.findings(db=engine.url, rows=True, out=f"rejects.{suffix}")
    if suffix == "xlsx":
        edit("rejects.xlsx", {})
    for _ in range(2):
        assert retried(engine, fixes=f"rejects.{suffix}") == [{"rejected": 4}]
        assert (open_rows(engine), ids(engine, "t")) == (before, [])


def test_a_correction_keeps_masked_and_untouched_cells(engine, work, load):
    work.rules(POSITIVE, load="upsert", columns={"mail": {"pii": True}}, ignore_columns="cents")
    load(ODD)
    ruleroute.findings(db=engine.url, open=True, rows=True, out="rejects.xlsx")
    assert marked("rejects.xlsx") == [
        ("t", "1", "price"),
        ("t", "2", "price"),
        ("t", "3", "price"),
        ("t", None, "ruleroute_record"),
    ]
    changes = {
        "1": {"price": 1.234, "zip": 123},
        "2": {"price": "2,5"},
        "3": {"price": -3, "born": None},
        None: {"id": 4, "price": 5},
    }
    edit("rejects.xlsx", {("t", key): cells for key, cells in changes.items()})
    assert retried(engine, fixes="rejects.xlsx") == [{"inserted": 3, "rejected": 1}]
    assert [(float(price), *rest) for price, *rest in engine.rows("SELECT price, mail, zip FROM t ORDER BY id")] == [
        (1.234, "a@b.org", "00123"), (2.5, "=1+1", ""), (5, None, None)
    ]  # fmt: skip
    assert open_rows(engine) == [
        {"id": "3", "price": "-3", "cents": "x", "mail": " c@d.org", "zip": None, "born": None}
    ]
    again = ruleroute.load(db=engine.url, fixes="rejects.xlsx")
    assert (outcomes(again), len(again.warnings)) == ({"t": {"stale": 3, "rejected": 1}}, 3)


def test_a_correction_of_a_staged_row_goes_through_its_from(engine, work, load):
    engine.run("CREATE TABLE s (id int, p int, cents int);\nINSERT INTO s VALUES (1, NULL, -5), (2, 9, 5)")
    work.rules(POSITIVE, source="s", columns={"price": {"from": {engine.dialect: "cents / 100.0"}}})
    ruleroute.load(db=engine.url)
    ruleroute.findings(db=engine.url, rows=True, out="rejects.xlsx")
    assert marked("rejects.xlsx") == [("t", "1", "cents"), ("t", "2", "p")]
    edit("rejects.xlsx", {("t", "1"): {"cents": 150}, ("t", "2"): {"p": "nine"}})
    assert retried(engine, fixes="rejects.xlsx") == [{"inserted": 1, "rejected": 1}]
    assert (float(engine.rows("SELECT price FROM t")[0][0]), open_rows(engine)[0]["p"]) == (1.5, "nine")


def test_a_key_that_is_corrected_late_undoes_no_later_load(engine, work, load):
    load("id,price\nl,1\n2,-2\n")
    ruleroute.findings(db=engine.url, rows=True, out="rejects.xlsx")
    engine.run("INSERT INTO t (id) VALUES (2)")
    load("id,price\n1,9\n", replay="open")
    edit("rejects.xlsx", {("t", "l"): {"id": 1}, ("t", "2"): {"price": 2}})
    assert retried(engine, fixes="rejects.xlsx") == [{"updated": 1, "rejected": 1}]
    assert (retried(engine), ids(engine, "t", "id, price")) == ([None], [(1, 9), (2, 2)])


def test_a_csv_file_that_a_spreadsheet_has_respelled_changes_only_what_was_meant(db, work):
    db.run(SCHEMA)
    work.rules(POSITIVE)
    ruleroute.load(
        db=db.url, file=work.write("t.csv", "id,price,mail,zip,born\n1,-1,1234567890123456,00123,2000-01-02\n")
    )
    ruleroute.findings(db=db.url, rows=True, out="rejects.csv")
    header, row = csv.reader(Path("rejects.csv").read_text("utf-8-sig").splitlines())
    work.write("saved.csv", f"{';'.join(header)}\n{';'.join(['1', '2', '1,23457E+15', '123', '1/2/2000', *row[5:]])}\n")
    ruleroute.load(db=db.url, fixes="saved.csv")
    assert db.rows("SELECT price::int, mail, zip, born::text FROM t") == [
        (2, "1234567890123456", "00123", "2000-01-02")
    ]


def test_corrections_that_cannot_be_placed_are_refused(db, second_db, work, wording):
    work.rules(POSITIVE)
    file = work.write("t.csv", "id,price\n1,-1\n2\n").name
    for database in (db, second_db):
        database.run(SCHEMA)
        ruleroute.load(db=database.url, file=file)
    second_db.run("UPDATE ruleroute.run_log SET started_at = '2020-01-01'")
    ruleroute.findings(db=db.url, rows=True, out="rejects.xlsx")
    first_id = ruleroute.findings(db=db.url, rows=True).rows[0].id
    wording(work.refusal("load", "--fixes", "rejects.xlsx", "--db", second_db.url))
    wording(work.refusal("load", "--fixes", file, "--db", db.url))
    for changes in ({"ruleroute_id": None}, {"ruleroute_id": first_id}, {"ruleroute_record": "2,2"}):
        edit("rejects.xlsx", {("t", None): changes}, "wrong.xlsx")
        wording(work.refusal("load", "--fixes", "wrong.xlsx", "--db", db.url))
    workbook = openpyxl.load_workbook("rejects.xlsx")
    workbook.active["Z1"], workbook.active["Z2"], workbook.active["B2"] = "Note", "asked Ann", 1
    workbook.save("noted.xlsx")
    wording(work.refusal("load", "--fixes", "noted.xlsx", "--db", db.url))
    assert db.rows("TABLE t") == []
    ruleroute.load(db=db.url, fixes="noted.xlsx", ignore_columns="note")
    assert db.column("SELECT id FROM t") == [1]


PEOPLE = "id,price,address,zip\n1,-1,Ann@b.org,\n2,-1,joann@b.org,\n3,ann@b.org\n4,1,ann@b.org,x\n5,-1,e@f.org,\n"


def test_forget_erases_rows_records_and_values_and_keeps_the_counts(engine, work, load):
    rules = [POSITIVE, {"name": "zip", "check": "zip <> 'x' OR mail IS NULL", "severity": "W"}]
    rules.append({"name": "who", "query": "SELECT mail FROM {{source}} WHERE price < 0", "severity": "I"})
    if engine.dialect != "postgres":
        rules[-1]["query"] = {"sqlserver": rules[-1]["query"]}
    work.rules(*rules, load="upsert", columns={"mail": {"from": "address"}})
    load(PEOPLE)
    retried(engine)
    history = ruleroute.history(db=engine.url)
    totals = [ruleroute.findings(db=engine.url, run=run).total for run in (1, 2)]
    declined = work.cli("forget", "--where", "mail=ann@b.org", "--db", engine.url, input="n\n")
    assert (declined.exit_code, len(open_rows(engine))) == (1, 4)
    assert "3,ann@b.org" in declined.stdout
    erased = command(work, engine, "forget", "--where", "mail=ann@b.org", "--yes")
    assert [(row["run_id"], row["line"]) for row in erased["rows"]] == [(1, 2), (1, 4), (2, 2), (2, 4)]
    stored = str([engine.rows(f"SELECT * FROM ruleroute.{table}") for table in ("quarantine", "finding")]).lower()
    assert "ann@" not in stored.replace("joann@", "")
    assert [row["id"] for row in open_rows(engine)] == ["2", "5"]
    assert [ruleroute.findings(db=engine.url, run=run).total for run in (1, 2)] == totals
    assert ruleroute.history(db=engine.url) == history
    assert ruleroute.forget(db=engine.url, where={"mail": "ann@b.org"}).rows == ()


def test_forget_takes_a_number_only_from_its_column_and_shows_no_pii(db, work):
    db.run(SCHEMA)
    work.rules(POSITIVE, columns={"mail": {"pii": True}})
    ruleroute.load(
        db=db.url, file=work.write("t.csv", "id,price,mail,zip\n007,-1,a@b.org,\n8,-7,c@d.org,7\n9,-1,,Jo\n")
    )
    shown = work.cli("forget", "t", "--where", "id=7", "--where", "mail=jo", "--yes", "--db", db.url)
    assert (shown.exit_code, "a@b.org" in shown.output) == (0, False)
    assert "also stands in zip" in shown.stderr
    assert db.column("SELECT data ->> 'id' FROM ruleroute.quarantine ORDER BY 1") == ["8", "9"]
    assert "'id': '7'" not in everything_stored(db)


def test_forget_works_on_the_runs_beside_the_rule_file(work):
    work.rules(POSITIVE, {"name": "who", "check": "address LIKE 'e%'"}, key="address")
    ruleroute.check(file=work.write("t.csv", PEOPLE))
    assert len(ruleroute.forget(where="address=ann@b.org").rows) == 3
    left = [ruleroute.findings(rows=rows) for rows in (False, True)]
    assert ("ann@" not in str(left).lower().replace("joann@", ""), left[1].total) == (True, 2)


def test_a_held_batch_that_comes_again_leaves_its_rows_to_the_new_run(engine, work, load):
    work.rules(POSITIVE, gate="batch")
    load("id,price\n1,-1\n2,-2\n3,3\n")
    work.rules(POSITIVE)
    load("id,price\n1,-1\n3,3\n")
    assert [*ruleroute.dismiss(db=engine.url, run=1, reason="sent again").dismissed.values()] == [1]
    assert ([row["id"] for row in open_rows(engine)], ruleroute.load(db=engine.url, replay="open").warnings) == (
        ["1"],
        (),
    )


def test_a_delivery_that_is_all_rejected_is_still_followed_by_the_replay(engine, work, load):
    load("id,p\n1,1\n")
    engine.run("INSERT INTO p VALUES (1)")
    run = load("id,p\n2,2\n", replay="open")
    assert (run.ok, outcomes(run.replays[0])) == (False, {"t": {"inserted": 1, "rejected": 1}})


def test_no_option_changes_how_untouched_cells_are_read(db, work, wording):
    db.run(SCHEMA)
    work.rules(POSITIVE)
    file = work.write("t.csv", "id,p,price\n1,1,1.200\n").name
    ruleroute.load(db=db.url, file=file, decimal=",")
    ruleroute.findings(db=db.url, rows=True, out="rejects.xlsx")
    wording(work.refusal("load", "--fixes", "rejects.xlsx", "--decimal", ".", "--db", db.url))
    edit("rejects.xlsx", {("t", "1"): {"p": None}})
    workbook = openpyxl.load_workbook("rejects.xlsx")
    workbook.active["Z1"], workbook.active["Z2"] = "born", "01/02/2000"
    workbook.save("dated.xlsx")
    wording(work.refusal("load", "--fixes", "dated.xlsx", "--db", db.url))
    Path("latin.csv").write_bytes(b"ruleroute_id,zip\nx,\xdf\n")
    wording(work.refusal("load", "--file", file, "--fixes", "latin.csv", "--encoding", "cp1252", "--db", db.url))
    wording(work.refusal("forget", "--where", "prise=1", "--db", db.url))
    assert (ruleroute.load(db=db.url, fixes="rejects.xlsx").run_id > 1, db.column("SELECT price FROM t")) == (
        True,
        [1200],
    )


def test_forget_sees_through_escapes(db, work):
    db.run("CREATE TABLE t (id int PRIMARY KEY CHECK (id > 0), name text, more jsonb)")
    work.write("t-1.jsonl", '{"id": 1, "name": "x"}\n{"name": "M\\u00fcller"\n{"id": 0, "more": ["to\\nann@x.org"]}\n')
    work.write("t-2.csv", 'id,name\n2,"O""Neil, Pat",x\n-1,Miller\n')
    ruleroute.load(db=db.url, tables="t", file="t-*")
    ruleroute.forget(db=db.url, where=["name=Müller", 'name=O"Neil, Pat', "name=ann@x.org"])
    assert db.column("SELECT record FROM ruleroute.quarantine") == ["-1,Miller"]
