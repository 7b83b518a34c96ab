"""Rejected rows are kept, shown, exported and replayed."""

import csv
import json

import openpyxl
import pytest

import ruleroute


@pytest.fixture
def loaded(db, work):
    """Row 2 lacks its parent, and row 3 breaks two rules."""
    db.run("""
        CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (1);
        CREATE TABLE t (id int, p int REFERENCES p, price numeric, note text);
        CREATE TABLE s (id int, p int, cents int, note text, spare float8);
        INSERT INTO s VALUES (1, 1, 100, '', 0), (2, 2, 250, '=1+1', 0.1::float8 + 0.2), (3, 3, -5, '007', NULL)""")
    work.rules(
        {"name": "paid", "check": "price > 0"}, source="s", key="id", columns={"price": {"from": "cents / 100.0"}}
    )
    return ruleroute.load(db=db.url).run_id


def test_rejected_rows_are_kept_whole_with_all_their_findings(db, loaded):
    second, third = ruleroute.findings(db=db.url, rows=True).rows
    assert second.data == {"id": "2", "p": "2", "cents": "250", "note": "=1+1", "spare": "0.30000000000000004"}
    assert (third.rules, len(third.messages)) == (("paid", "t_p_fkey"), 2)
    joined = (
        "SELECT row_key ->> 'id', data ->> 'id' FROM ruleroute.finding JOIN ruleroute.quarantine USING (run_id, row_id)"
    )
    assert sorted(db.rows(joined)) == [("2", "2"), ("3", "3"), ("3", "3")]


def test_a_replay_needs_no_staging_and_loads_no_row_twice(db, work, loaded):
    db.run("DROP TABLE s; INSERT INTO p VALUES (2)")
    replays = [ruleroute.load(db=db.url, replay=loaded, dry_run=dry).tables[0].rows for dry in (True, False, False)]
    assert [(rows.input, rows.inserted) for rows in replays] == [(2, 1), (2, 1), (1, 0)]
    db.run("INSERT INTO p VALUES (3)")
    work.rules(columns={"price": {"from": "abs(cents) / 100.0"}})
    assert [ruleroute.load(db=db.url, replay=loaded).tables[0].rows.inserted for _ in range(2)] == [1, 0]
    assert db.column("SELECT price::float8 FROM t ORDER BY id") == [1, 2.5, 0.05]


def test_a_held_replay_leaves_its_rows_to_be_replayed(db, work, loaded):
    db.run("INSERT INTO p VALUES (2)")
    work.rules(gate="batch", columns={"price": {"from": "cents"}})
    assert ruleroute.load(db=db.url, replay=loaded).tables[0].rows.held == 1
    work.rules(columns={"price": {"from": "cents"}})
    assert ruleroute.load(db=db.url, replay=loaded).tables[0].rows.inserted == 1


def test_what_apply_has_moved_can_be_replayed(db, work):
    db.run("CREATE TABLE t (id int PRIMARY KEY, doc json); INSERT INTO t VALUES (0, '\"x\"')")
    work.rules({"check": "id > 0"})
    ruleroute.apply(db=db.url, quarantine=True)
    work.rules()
    ruleroute.apply(db=db.url)
    ruleroute.load(db=db.url, replay=1)
    assert db.rows("TABLE t") == [(0, "x")]


def test_findings_are_listed_and_filtered(db, work, loaded, wording):
    listed = work.cli("findings", "--db", db.url, "--limit", "2").stdout
    assert "id = 2  t_p_fkey" in listed
    wording(listed.splitlines()[-1])
    chosen = json.loads(work.cli("findings", "t", "--db", db.url, "--rule", "paid", "--format", "json").stdout)
    assert [finding["row_key"] for finding in chosen["findings"]] == [{"id": "3"}]
    totals = [
        ruleroute.findings(db=db.url, severities=level, rows=rows).total for level in "we" for rows in (False, True)
    ]
    assert totals == [0, 0, 3, 2]
    assert "note = =1+1" in work.cli("findings", "--rows", "--db", db.url).stdout


@pytest.mark.parametrize(
    "arguments",
    [
        ["findings", "--run", "9"],
        ["findings", "--rule", "pais"],
        ["findings", "nope"],
        ["findings", "--store-schema", "other"],
        ["findings", "-o", "ruleroute.yml"],
        ["findings", "-o", "no/such.csv"],
        ["load", "--replay", "9"],
        ["load", "p", "--replay", "1"],
        ["load", "--replay", "1", "--file", "x.csv"],
    ],
)
@pytest.mark.any_version
def test_wrong_requests_say_what_to_do(db, work, loaded, wording, arguments):
    done = work.cli(*arguments, "--db", db.url)
    assert done.exit_code == 2, done.stderr
    wording(done.stderr)


def test_exported_cells_stay_text(db, work, loaded, wording):
    for name in ("rows.csv", "rows.xlsx", "findings.csv"):
        ruleroute.findings(db=db.url, rows=name.startswith("rows"), out=name)
    with (work.path / "rows.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [(row["note"], row["cents"]) for row in csv.DictReader(file)] == [("'=1+1", "250"), ("007", "-5")]
    notes = openpyxl.load_workbook("rows.xlsx").active["D"]
    assert [(cell.value, cell.data_type) for cell in notes] == [("note", "s"), ("=1+1", "s"), ("007", "s")]
    assert len((work.path / "findings.csv").read_text().splitlines()) == 4
    with wording.raises(ruleroute.InputError):
        ruleroute.findings(db=db.url, out="rows.csv")
