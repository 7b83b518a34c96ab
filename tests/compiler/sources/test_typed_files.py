"""Parquet files and workbooks give the same rows on every engine."""

from datetime import date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlalchemy
import xlsxwriter

import ruleroute
from agreement import lines_found

TABLE = "CREATE TABLE t (id int UNIQUE, code varchar(5), price numeric(8,3), born date, seen timestamp, ok boolean)"
FIRST = (1, "007", Decimal("1.234"), date(2020, 1, 31), datetime(2020, 1, 31, 8, 30), True)
COLUMNS = ["id", "code", "price", "born", "seen", "ok"]
EXPECTED = {"id_type": [3], "price_type": [3], "born_type": [4], "well_formed": [5]}


def write_workbook(name, **sheets):
    with xlsxwriter.Workbook(name, {"default_date_format": "dd.mm.yyyy hh:mm"}) as workbook:
        for title, rows in sheets.items():
            sheet = workbook.add_worksheet(title)
            for at, row in enumerate(rows):
                sheet.write_row(at, 1, row)


def found(run, db=None):
    return {rule: lines for (_, rule), lines in lines_found(run, None, db).items()}


def parquet():
    columns = {
        "ok": [True, None, None, None, None],
        "ID": [1, 2, 2.5, 4, 5],
        "code": pa.array(["007", None, "", "x", "\0"]).dictionary_encode(),
        "price": [1.234, 0.1 + 0.2, 1e9, None, None],
        "born": [datetime(2020, 1, 31), None, None, datetime(2020, 1, 31, 1), None],
        "seen": [FIRST[4], None, None, None, None],
    }
    pq.write_table(pa.table(columns), "t.parquet")
    return {"file": "t.parq*"}, EXPECTED


def workbook():
    rows = [["Prices"], [], [name.title() for name in COLUMNS], [1, "007", 1.234, *FIRST[3:]], ["2", None, "0.30"], []]
    rows += [[2.5, None, None, time(8)], [4, 7, None, datetime(2020, 1, 31, 1)]]
    write_workbook("t.xlsx", Notes=[["Read me"]], May=rows, June=[COLUMNS])
    return {"file": "t.xlsx", "sheet": "may"}, {"id_type": [7], "born_type": [7, 8]}


@pytest.mark.parametrize("written", [parquet, workbook])
def test_a_server_loads_them(engine, work, written):
    engine.run(TABLE)
    options, expected = written()
    assert found(ruleroute.load(db=engine.url, tables="t", **options), engine.url) == expected
    rows = engine.rows("SELECT * FROM t ORDER BY id")
    assert [tuple(row) for row in rows] == [FIRST, (2, None, Decimal("0.3"), None, None, None)]
    assert ruleroute.load(db=engine.url, replay=1).tables[0].rows.rejected == len(set().union(*expected.values()))


@pytest.mark.parametrize("written", [parquet, workbook])
def test_the_embedded_engine_finds_the_same(work, written):
    options, expected = written()
    assert found(ruleroute.check(ddl=work.write("t.sql", TABLE), **options)) == expected


def test_the_rule_file_names_the_files_and_an_engine_the_database(engine, work):
    engine.run("CREATE TABLE t (a int, b text)")
    work.write("rules/in/t-1.csv", "a,b\n1,x\n")
    pq.write_table(pa.table({"b": ["y", "z"], "a": [2, 0]}), "rules/in/t-2.parquet")
    work.write("rules/t.yml", "tables: {t: {file: in/t-*, rules: [{check: a > 0}]}}")
    url = engine.url.replace("postgresql://", "postgresql+psycopg://")
    pool = sqlalchemy.create_engine(url, _initialize=not engine.lacks)  # SQLAlchemy cannot read Babelfish's version
    ruleroute.load("rules", db=pool)
    assert [(f.file, f.line) for f in ruleroute.findings(db=pool).findings] == [("rules/in/t-2.parquet", 2)]
    assert [tuple(row) for row in engine.rows("SELECT * FROM t ORDER BY a")] == [(1, "x"), (2, "y")]
    assert pool.pool.checkedout() == 0
    pool.dispose()


def test_an_error_in_a_cell_is_no_null(work):
    with xlsxwriter.Workbook("t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["a", 1])
        sheet.write_formula(2, 0, "=1/0", None, "#DIV/0!")
    work.rules({"check": "a > 0"}, file="t.xlsx")
    assert found(ruleroute.check()) == {"a_type": [3]}


@pytest.mark.parametrize(
    "options",
    [
        "two.xlsx",
        "two.xlsx --sheet Mai",
        "other.xlsx",
        "cut.xlsx",
        "cut.parquet",
        "wide.parquet",
        "t.parquet --delimiter ;",
    ],
)
def test_what_is_ambiguous_or_damaged_is_refused(work, wording, options):
    write_workbook("two.xlsx", May=[["id"], [1]], June=[["id"], [2]])
    write_workbook("other.xlsx", May=[["x"], [1]])
    parquet()
    pq.write_table(pa.table({"id": pa.array([5], pa.decimal256(50, 20))}), "wide.parquet")
    for whole, cut in (("two.xlsx", "cut.xlsx"), ("t.parquet", "cut.parquet")):
        (work.path / cut).write_bytes((work.path / whole).read_bytes()[:-30])
    work.rules({"not_null": "id"})
    wording(work.refusal("check", "--file", *options.split()))
