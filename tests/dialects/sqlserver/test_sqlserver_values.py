"""How a source's values reach the target's types. The cases that take `sql_server` are run on one."""

import re
from contextlib import nullcontext

import pytest

import ruleroute
from ruleroute_sqlserver.errors import ServerError


def checks(work, given, wanted, **columns):
    work.rules({"not_null": "v"}, source="s", **({"columns": columns} if columns else {}))
    ddl = work.write("t.sql", f"CREATE TABLE t (id int, v {wanted}); CREATE TABLE s (id int, v {given})")
    return ruleroute.compile(dialect="sqlserver", ddl=ddl).files["checks.sql"]


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ("int", "date"),
        ("int", "datetime"),
        ("date", "int"),
        ("date", "time"),
        ("int", "uniqueidentifier"),
        ("xml", "bit"),
    ],
)
def test_types_that_do_not_convert_are_refused_beforehand(work, wording, given, wanted):
    with wording.raises(ruleroute.InputError):
        checks(work, given, wanted)
    assert checks(work, given, wanted, v={"from": {"sqlserver": "CAST(v AS nvarchar(40))"}})


@pytest.mark.parametrize(
    ("given", "wanted"),
    [("datetime", "date"), ("bit", "float"), ("date", "nvarchar(9)"), ("ntext", "xml"), ("sql_variant", "date")],
)
def test_the_others_are_converted(work, given, wanted):
    assert checks(work, given, wanted)


@pytest.mark.parametrize("null", ["NULL", {"sqlserver": "(null)"}])
def test_a_column_from_null_is_left_null(work, null):
    script = checks(work, "int", "int DEFAULT 7", v={"from": null})
    assert "AS value FROM" not in script
    assert "(ruleroute_row, ruleroute_state, ruleroute_rejected, [id])" in script


def test_no_temporary_text_has_the_collation_of_tempdb(work):
    tables = re.findall(r"(?s)CREATE TABLE #.*?;", checks(work, "varchar(9)", "date"))
    assert len(tables) == 3
    assert re.findall(r"\S+ n?varchar\(\w+\) (?!COLLATE)", "".join(tables)) == []


@pytest.mark.parametrize(
    ("wanted", "guard"), [("money", "NOT LIKE N'%[^9.e+]%'"), ("uniqueidentifier", ") = 36 OR"), ("bit", "N'yes'")]
)
@pytest.mark.parametrize("columns", [{}, {"v": {"from": "trim(v)"}}])
def test_text_meets_the_same_guards_behind_a_from(work, wanted, guard, columns):
    assert guard in checks(work, "varchar(40)", wanted, **columns)


def test_no_value_of_an_unknown_type_is_printed_in_a_style_that_does_not_suit_it(work):
    script = checks(work, "money", "money", v={"from": "coalesce(v, v)"})
    assert re.findall(r"(.{18})CONVERT\(nvarchar\(max\), v.value, 121\)", script) == ["'%:__[AP]M' THEN ".rjust(18)]


# By the target's type: each text, and what is stored as text; "!" is a finding.
TEXTS = {
    "int": {
        " 7 ": "7",
        "7.0": "7",
        "+3": "3",
        "(4)": "-4",
        "1,234,567": "1234567",
        "": None,
        "-": "!",
        "1.5": "!",
        "1e3": "1000",
    },
    "decimal(9, 2)": {
        "1.005": "1.01",
        "1,234.5": "1234.50",
        "1e2": "100.00",
        ".5": "0.50",
        ".": "!",
        "1,2,3": "!",
        "$1": "!",
    },
    "money": {"$12.50": "12.5", "1,234.5678": "1234.5678", "1,2,3": "!", "-": "!", "$": "!", "€5": "!"},
    "date": {
        "13/02/2024": "2024-02-13",
        "Jan 2, 2024": "2024-01-02",
        "20240102": "2024-01-02",
        "2024-01-02T00:00": "2024-01-02",
        "2024": "!",
        "2024-01": "!",
        "10:00": "!",
        "2024-01-02 00:00:01": "!",
    },
    "datetime2(0)": {
        "2024-01-02T10:00": "2024-01-02 10:00:00",
        "2024-01-02 3:04 PM": "2024-01-02 15:04:00",
        "2024-01-02T10:00:00Z": "!",
        "2024-01-02 10:00 CST": "!",
        "10AM": "!",
    },
    "datetimeoffset(0)": {"2024-01-02 10:00:00+09": "2024-01-02 10:00:00 +09:00", "2024-01-02 10:00 CST": "!"},
    "time(0)": {"9:30": "09:30:00", "10:00+02:00": "!", "2024-01-02 10:00": "!"},
}


def loaded(server, wanted, count):
    text = "CONVERT(float, v)" if wanted == "money" else "CONVERT(varchar(40), v)"
    stored = dict(server.rows(f"SELECT id, {text} FROM t"))
    values = (stored.get(number, "!") for number in range(count))
    return [value and str(value).replace(".0000000", "").strip() for value in values]


@pytest.mark.parametrize("wanted", TEXTS)
def test_text_arrives_whole_or_is_a_finding(sql_server, work, wanted):
    if sql_server.lacks and "offset" in wanted:
        pytest.skip("this server's TRY_CONVERT gives no datetimeoffset(n)")
    rows = ", ".join(f"({number}, N'{text}')" for number, text in enumerate(TEXTS[wanted]))
    sql_server.run(
        f"CREATE TABLE t (id int, v {wanted}); CREATE TABLE s (id int, v text);\nINSERT INTO s VALUES {rows}"
    )
    work.tables({"t": {"source": "s"}})
    ruleroute.load(db=sql_server.url)
    assert loaded(sql_server, wanted, len(TEXTS[wanted])) == list(TEXTS[wanted].values())


def test_full_width_digits_are_read(sql_server, work):
    tables = "CREATE TABLE t (v int); CREATE TABLE s (v nvarchar(9))"
    sql_server.run(f"{tables};\nINSERT INTO s VALUES (N'\uff14\uff12'), (N'10²')")
    work.tables({"t": {"source": "s"}})
    assert ruleroute.load(db=sql_server.url).tables[0].rows.rejected == 1
    assert sql_server.rows("SELECT v FROM t") == [(42,)]


def test_a_from_keeps_all_of_a_value_of_any_type(sql_server, work):
    sql_server.run(
        "CREATE TABLE t (id int, pay money, size float, seen datetime, n int, half int);\n"
        "CREATE TABLE s (id int, pay money, size float, seen datetime, n decimal(6, 3), half decimal(6, 3));\n"
        "INSERT INTO s VALUES (1, 1234.5678, 0.1234567890123, '2024-01-02T10:00:07', 1, 2), (2, 1, 1, NULL, 1, 1.5)"
    )
    columns = {name: {"from": f"COALESCE({name}, {name})"} for name in ("pay", "size", "seen", "n", "half")}
    work.tables({"t": {"source": "s", "columns": columns}}, dialect="sqlserver")
    ruleroute.load(db=sql_server.url)
    assert sql_server.rows("SELECT * FROM t") == sql_server.rows("SELECT * FROM s WHERE id = 1")
    (finding,) = ruleroute.findings(db=sql_server.url).findings
    assert "its fraction would be lost" in finding.message


@pytest.mark.parametrize(
    ("day", "pay", "stops"),
    [
        ("13/02/2024", "1", True),
        ("never", "1.5x", False),
        ("", "1,5", True),
        ("", "1,5e3", True),
        ("", "\uff14\uff12", True),
        ("\uff12\uff10\uff12\uff14\uff0f\uff15\uff0f\uff13", "1", True),
    ],
)
def test_a_script_stops_at_what_only_the_compiler_reads(sql_server, work, day, pay, stops):
    ddl = "CREATE TABLE t (day date, pay decimal(9, 2)); CREATE TABLE s (day nvarchar(20), pay nvarchar(20))"
    sql_server.run(f"{ddl};\nINSERT INTO s VALUES (N'{day}', N'{pay}'), ('2024-01-02', '1.25')")
    work.rules({"not_null": "day"}, source="s")
    files = ruleroute.compile(dialect="sqlserver", ddl=work.write("t.sql", ddl)).files
    with pytest.raises(ServerError, match="not written plainly") if stops else nullcontext():
        counts = {rule: count for _, rule, _, count in sql_server.script(work.write("checks.sql", files["checks.sql"]))}
        assert counts == {"day_not_null": 0, "day_type": 1, "pay_type": 1}


@pytest.mark.parametrize(
    ("formula", "wanted", "text", "stored"),
    [
        ("CAST(v AS datetime)", "date", "01/02/2024", "2024-02-01"),
        ("CAST(v AS datetime)", "date", "2024-02-01", "2024-02-01"),
        ("CAST(v AS date)", "date", " ", None),
        ("DATEADD(hour, 10, CAST(v AS datetime2))", "date", "01/02/2024", "2024-02-01"),
        ("v + N' 10:00'", "date", "01/02/2024", "!"),
        ("v + N' 10:00'", "datetime2(0)", "01/02/2024", "2024-02-01 10:00:00"),
        ("CONVERT(date, v, 101)", "date", "01/02/2024", "2024-01-02"),
        ("ISNULL(v, N'0')", "decimal(9, 2)", "1.234", "1234.00"),
        ("REPLACE(v, N'x', N'')", "decimal(9, 2)", "1.234x", "!"),
        ("LEN(v) + 0.125", "decimal(9, 2)", "x", "1.13"),
    ],
)
def test_stated_conventions_hold_in_a_from(sql_server, work, formula, wanted, text, stored):
    sql_server.run(
        f"CREATE TABLE t (id int, v {wanted}); CREATE TABLE s (id int, v text);\nINSERT s VALUES (0, '{text}')"
    )
    work.tables({"t": {"source": "s", "columns": {"v": {"from": formula}}}}, dialect="sqlserver")
    ruleroute.load(db=sql_server.url, date_order="dmy", decimal=",")
    assert loaded(sql_server, wanted, 1) == [stored]
