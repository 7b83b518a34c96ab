"""What the reader makes of a file's quotes, header, empty fields and numbers."""

import gzip
from pathlib import Path

import pytest

import ruleroute
from ruleroute.checks import file_feed
from ruleroute.model.feeds import ValueKind
from ruleroute.sources.files import snapshots, syntax
from ruleroute.sources.files.reader import open_data_files
from support import opened

KINDS = {"id": ValueKind.INTEGER, "n": ValueKind.NUMBER} | dict.fromkeys(("note", "a", "b"), ValueKind.TEXT)

pytestmark = pytest.mark.usefixtures("work")


def feed_of(text, kinds=KINDS, **options):
    Path("data").write_bytes(text.encode())
    return opened([Path("data")], kinds, **options)


def read(text, **options):
    """The values of each record, or the line of a malformed one."""
    return [row.line if row.fault else row.values for row in feed_of(text, **options).rows()]


@pytest.mark.parametrize("mark", ["\t", ",", ";", "|"])
def test_quotes_that_swallow_records_are_asked_about(wording, mark):
    text = 'id,note\n1,"tall\n2,plain\n3,12 by 4"\n'.replace(",", mark)
    with wording.raises(ruleroute.InputError, at="data:2:3"):
        read(text)
    assert read(text, quote="none") == [["1", '"tall'], ["2", "plain"], ["3", '12 by 4"']]
    assert read(text, quote='"') == [["1", f"tall\n2{mark}plain\n3{mark}12 by 4"]]


@pytest.mark.parametrize(
    "text",
    ['a,b\nx,"tall\ny,4"\n', 'id,a,b\n1,"x,y\n\nbad\n2,4",z\n', 'id,a,b\n1,"cut\n2,x,y\n3,4",z\n', 'a\n"x\ny"\n'],
)
def test_so_are_they_among_text_and_bad_lines(text):
    with pytest.raises(ruleroute.InputError, match="--quote"):
        read(text)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ('id,note\n1,"12 Main St\nSpringfield, IL"\n', ["1", "12 Main St\nSpringfield, IL"]),
        ('a,b\nx,"one\n\ntwo"\n', ["x", "one\n\ntwo"]),
        ('a,note,b\nx,"one\ntwo, three",z\n', ["x", "one\ntwo, three", "z"]),
        ('"id","note"\n1,"a\n2,b"\n', ["1", "a\n2,b"]),
        ('id,"No\nte",a\n1,x,y\n', ["1", "x", "y"]),
    ],
)
def test_a_field_of_several_lines_needs_no_option(text, values):
    assert read(text) == [values]


def test_a_comma_in_a_single_column_of_text_is_not_dropped():
    assert read("note\nx,\nx,y\n,\nz\n") == [2, 3, 4, ["z"]]
    assert read("note\nx,\n", delimiter="tab") == [["x,"]]


def test_a_malformed_record_of_several_lines_is_rejected_whole():
    assert read('id,note\n1,"a\nb,c\nd",extra\n2,x\n') == [2, ["2", "x"]]


@pytest.mark.parametrize(
    ("rows", "options", "notes"),
    [
        (r'1,"say \"hi\", \\"' + "\n" + r"2,C:\temp", {"escape": "\\"}, ['say "hi", \\', r"C:\temp"]),
        ("1,a\\,b\\\nc\n2,\\N\n3,", {"escape": "\\"}, ["a,b\nc", None, ""]),
        (r'1,"a\tb\\n\n', {"escape": "\\", "quote": "none"}, ['"a\tb\\n\n']),
        ("1,'it''s, \"so\"'", {"quote": "'"}, ['it\'s, "so"']),
        ('1,"a""b"', {"escape": '"'}, ['a"b']),
    ],
)
def test_other_quotes_and_escapes(rows, options, notes):
    assert [note for _, note in read(f"id,note\n{rows}", **options)] == notes


def test_stray_quotes_on_every_line_take_linear_work(monkeypatch):
    steps = []
    end = syntax._end
    monkeypatch.setattr(syntax, "_end", lambda *args: steps.append(1) or end(*args))
    assert read("id,a,b\n" + "".join(f'{n},x","y\n' for n in range(300))) == list(range(2, 302))
    assert len(steps) < 300 * 20


@pytest.mark.parametrize(
    ("text", "options", "rows"),
    [
        ('id,note\n1,""\n2,\n"",x\n', {}, [["1", ""], ["2", None], [None, "x"]]),
        ('"id","note"\n"1",""\n\n"",""\n', {}, [["1", None]]),
        ('"id","note"\n"1",""\n"2",\n', {}, [["1", ""], ["2", None]]),
        ('a,b\n"",""\n , \n,\n', {}, [["", ""], [" ", " "]]),
        ('id,note\n1,""\n', {"nulls": [""]}, [["1", None]]),
        ('id,note\n1,"NULL"\n2,NULL\n', {"nulls": ["NULL"]}, [["1", "NULL"], ["2", None]]),
        ('"id","note"\n1,"NULL"\n', {"nulls": ["NULL"]}, [["1", None]]),
    ],
)
def test_the_empty_string_is_not_null(text, options, rows):
    assert read(text, **options) == rows


@pytest.mark.parametrize(
    ("above", "is_record"),
    [
        ("7,x", True),
        ("x,y", True),
        ("7,", True),
        ("7,x,extra", True),
        ("Customers", False),
        ("Customers,", False),
        ("Customers, as of today", False),
        ("Exported:,2024-01-01", False),
        ("# one,two", False),
        ("sep=,", False),
        (",", False),
    ],
)
def test_a_line_above_the_header_is_rejected_unless_it_is_a_title(above, is_record):
    feed = feed_of(f"{above}\nid,note\n1,x\n")
    assert ([row.line for row in feed.rows() if row.fault], feed.skipped) == (([1], 0) if is_record else ([], 1))


def test_a_quoted_line_break_is_no_empty_row():
    assert (read('id,a\n"\n"\n'), feed_of('id,a\n"\n"\n').skipped) == ([2], 0)


def test_titles_and_empty_rows_are_counted_and_a_footer_is_rejected():
    feed = feed_of("Title\n\nid,note\n1,x\n\n,\n  \n(1 row)\n")
    assert ([(row.line, bool(row.fault)) for row in feed.rows()], feed.skipped) == ([(4, False), (8, True)], 5)
    assert feed_of('\n{"id": 1}\n \n').skipped == 2


@pytest.mark.parametrize(
    ("header", "expected", "columns"),
    [
        ("Margin,Margin %", ["margin", "margin %"], ["margin", "margin %"]),
        ("Margin %", ["margin", "margin_pct"], ["margin_%"]),
        ("_id,m²,q1 1,a1.5,c#", ["m2", "q11", "a15", "c"], ["_id", "m²", "q1_1", "a1.5", "c#"]),
        ("Sepal.Length", ["sepal_length"], ["sepal_length"]),
        ("FullName,E-Mail,line 1,Cafe\u0301", ["full_name", "email", "line1", "café"], None),
        ("x,X", ["x", "X"], None),
    ],
)
def test_only_case_and_spacing_are_ignored_in_a_name(header, expected, columns):
    feed = feed_of(f"id,{header}\n", dict.fromkeys(["id", *expected], ValueKind.TEXT))
    assert feed.columns == ("id", *(columns or expected))


def test_the_columns_that_may_be_dropped():
    feed = feed_of("id,Row No,,,Other,\n1,1,,x,y,\n2,2, ,,y\n", ignored=["row_no"])
    assert feed.columns == ("id", "row_no", "column_3", "column_4", "other", "column_6")
    assert feed.ignored == {"row_no", "column_3", "column_6"}
    assert [(written, str(place)) for written, place in map(feed.places.get, ["other"])] == [("Other", "data:1:13")]
    assert feed_of(",id\n0,1\n", ignored=["column_1"]).ignored == {"column_1"}
    assert feed_of('{"id": 1, "rowNo": 1}', ignored=["Row No"]).ignored == {"rowno"}


def test_json_numbers_follow_no_local_custom(db, work):
    db.run("CREATE TABLE t (id int, n numeric)")
    numbers = ["7.0", "1.000", "7e0", "-1.2E3", "1.500", "1e999999999"]
    work.write("a.jsonl", "".join(f'{{"id": {number}, "n": 1.234}}\n' for number in numbers))
    work.write("b.csv", "id;n\n9;0,5\n")
    for options in ({"file": "a.jsonl"}, {"file": ["a.jsonl", "b.csv"], "decimal": ","}):
        db.run("TRUNCATE t")
        assert ruleroute.load(db=db.url, tables="t", **options).tables[0].rows.rejected == 2
        assert db.rows("SELECT id, n::text FROM t WHERE id <> 9") == [(n, "1.234") for n in (7, 1, 7, -1200)]


def test_a_json_number_beside_a_decimal_comma_is_no_thousands():
    assert read('{"n": 1.234}\n{"n": "0,5"}') == [["1.2340"], ["0,5"]]


@pytest.mark.parametrize(
    "content",
    [b"a,b\n1,2\n3,4\n", b'{"a": 1, "b": 2}\n{"a": 3, "b": 4}', gzip.compress(b"a,b\n1,2\n3,4\n")],
    ids=range(3),
)
def test_the_file_that_was_opened_is_the_one_that_loads(db, monkeypatch, content):
    def open_and_overwrite(*arguments):
        feed = open_data_files(*arguments)
        Path("data").write_text("b,a\n5,6\n")
        assert list(feed.rows()) == list(feed.rows())  # as when a run is tried again
        return feed

    db.run("CREATE TABLE t (a int, b int)")
    Path("data").write_bytes(content)
    monkeypatch.setattr(file_feed, "open_data_files", open_and_overwrite)
    ruleroute.load(db=db.url, tables="t", file="data")
    assert db.rows("TABLE t ORDER BY 1") == [(1, 2), (3, 4)]


def test_a_file_that_changes_while_it_is_copied_is_refused(monkeypatch, wording):
    monkeypatch.setattr(snapshots.Spool, "append", lambda spool, data: Path("data").write_text("id\n"))
    with wording.raises(ruleroute.InputError):
        read("id\n" + "1\n" * 50_000)
