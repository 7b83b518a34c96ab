"""--passed and --rejected write a file's rows as they came, whole or not at all."""

import csv
import json
import stat
from datetime import date
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ruleroute
from support import counts

DATA = 'ID;Price;Day;Note\n007;1.234,50;31.01.2020;"a;b"\n8;-1;;=1+1\n9;+2;2020-1-2;\n10;x\n'
RULES = [{"name": "positive", "check": "price > 0"}, {"name": "past", "check": "day < '2021-01-01'"}]


@pytest.fixture(autouse=True)
def _project(work):
    work.write("t.csv", DATA)
    work.rules(*RULES, file="t.csv")


def rows_of(name):
    if name.endswith(".xlsx"):
        header, *rows = openpyxl.load_workbook(name).active.values
        return [dict(zip(header, row, strict=True)) for row in rows]
    if name.endswith(".parquet"):
        return pq.read_table(name).to_pylist()
    if name.endswith(".jsonl"):
        return list(map(json.loads, Path(name).read_text().splitlines()))
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        rows = csv.DictReader(file, delimiter="\t" if name.endswith(".tsv") else ";")
        return [{column: value or None for column, value in row.items()} for row in rows]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet", "xlsx"])
def test_each_format_has_the_values_as_they_came_and_can_be_checked_again(suffix):
    ruleroute.check(passed=f"good.{suffix}", rejected=f"bad.{suffix}")
    assert rows_of(f"good.{suffix}") == [
        {"ID": "007", "Price": "1.234,50", "Day": "31.01.2020", "Note": "a;b"},
        {"ID": "9", "Price": "+2", "Day": "2020-1-2", "Note": None},
    ]
    negative, malformed = rows_of(f"bad.{suffix}")
    formula = "'=1+1" if suffix in ("csv", "tsv") else "=1+1"
    assert [str(negative[name]) for name in ("Price", "Note", "sys_error")] == ["-1", formula, "1"]
    assert ("positive" in negative["sys_rules"], "10;x" in malformed.values()) == (True, True)
    again = ruleroute.check(file=f"good.{suffix}").tables[0].rows
    assert (again.passed, again.rejected) == (2, 0)
    assert ruleroute.check(file=f"bad.{suffix}").tables[0].rows.rejected == 2


def test_a_corrected_file_of_rejected_rows_passes(work):
    ruleroute.check(rejected="bad.csv")
    header, negative, _ = Path("bad.csv").read_text(encoding="utf-8").splitlines()
    work.write("bad.csv", f"{header}\n{negative.replace('-1', '1,5')}\n")
    assert ruleroute.check(file="bad.csv", passed="good.jsonl").ok
    assert rows_of("good.jsonl") == [{"ID": "8", "Price": "1,5", "Day": None, "Note": "=1+1"}]


def test_no_cell_of_a_workbook_is_a_formula():
    ruleroute.check(rejected="bad.xlsx")
    assert {cell.data_type for row in openpyxl.load_workbook("bad.xlsx").active for cell in row if cell.value} == {"s"}


def test_parquet_keeps_its_types_and_json_its_lines(work):
    table = pa.table({"price": [Decimal("1.50"), Decimal(0)], "day": [date(2020, 1, 1), None], "tags": [["a"], []]})
    table = table.append_column("took", pa.array([5, 6], pa.duration("s")))
    table = table.append_column("at", pa.array([1, 2], pa.timestamp("us", "Asia/Tokyo")))
    pq.write_table(table, "t.parquet")
    ruleroute.check(file="t.parquet", passed="good.parquet")
    assert pq.read_table("good.parquet") == pq.read_table("t.parquet")[:1]
    line = '{"price":  1.50, "day": null, "more": {"a": [1e2]}}'
    work.write("t.jsonl", f'{line}\n{{"price": 0}}\nnonsense\n')
    ruleroute.check(file="t.jsonl", passed="good.jsonl", rejected="bad.jsonl")
    assert Path("good.jsonl").read_text() == line + "\n"
    assert [(row.get("price"), row["sys_rules"]) for row in rows_of("bad.jsonl")] == [
        (0, ["positive"]),
        (None, ["well_formed"]),
    ]


def test_a_key_that_is_left_out_stays_so_in_rejected_rows_and_is_warned_of_in_the_others(work):
    work.write("t.sql", "CREATE TABLE t (price int, day date NOT NULL DEFAULT '2020-01-01', sys_info text)")
    work.write("t.jsonl", '{"price": 1}\n{"price": 0, "sys_info": "mine"}\n{"day": "2020-01-02"}\n')
    run = ruleroute.check(file="t.jsonl", ddl="t.sql", passed="good.csv", rejected="bad.csv")
    assert ("takes no default" in run.warnings[-1], "mine" in Path("bad.csv").read_text()) == (True, True)
    assert counts(ruleroute.check(file="bad.csv", ddl="t.sql")) == {"positive": 1, "past": 0}


def test_several_tables_go_into_a_folder_and_pii_is_for_its_owner(work):
    work.write("u.jsonl", '{"a": 1}\n')
    tables = {"u": {"file": "u.jsonl", "columns": {"a": {"pii": True}}, "rules": [{"not_null": "a"}]}}
    work.tables({"t": {"file": "t.csv", "rules": RULES}, **tables})
    ruleroute.check(passed="out/good")
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in Path("out/good").iterdir()}
    assert modes == {"t.csv": 0o600, "u.jsonl": 0o600}


def test_a_held_batch_leaves_no_passing_rows_not_even_those_of_the_day_before(work):
    ruleroute.check(passed="good.csv")
    work.rules(*RULES, file="t.csv", gate="batch")
    assert "the batch is held" in ruleroute.check(passed="good.csv").warnings[-1]
    assert Path("good.csv").read_text() == "ID;Price;Day;Note\n"


@pytest.mark.parametrize("rejected", ["t.csv", "ruleroute.yml", "good.csv", "bad.txt", "t.csv/bad.csv"])
def test_neither_is_written_unless_both_can_be(work, wording, rejected):
    work.write("good.csv", "old")
    wording(work.refusal("check", "--passed", "good.csv", "--rejected", rejected))
    files = {path.name: path.read_text() for path in work.path.glob("*.csv*")}
    assert (files, list(work.path.glob(".*"))) == ({"good.csv": "old", "t.csv": DATA}, [])
