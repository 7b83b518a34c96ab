"""Data files as people save them."""

import gzip
from datetime import date
from decimal import Decimal

import pytest

import ruleroute
from ruleroute.sources.files import simple_lines, snapshots

CLEAN = 'id,full_name,born,balance\n1,Zoë Müller,1980-05-13,1234.5\n2,"Lee, ""Al""\nJr.",1991-11-03,\n'
ROWS = [(1, "Zoë Müller", date(1980, 5, 13), Decimal("1234.5")), (2, 'Lee, "Al"\nJr.', date(1991, 11, 3), None)]
GERMAN = 'ID;Full Name;Born;Balance\n1;Zoë Müller;13.05.1980;1.234,50\n2;"Lee, ""Al""\nJr.";03.11.1991;\n'
JSON = '{"id": 1, "fullName": "Zoë Müller", "born": "1980-05-13", "balance": 1234.50}\n\n'
JSON += '{"ID": 2, "full_name": "Lee, \\"Al\\"\\nJr.", "born": "1991-11-03"}'


@pytest.fixture
def load(db, work):
    db.run("CREATE TABLE t (id int PRIMARY KEY, full_name text NOT NULL, born date, balance numeric)")

    def load_file(content, name="data.csv", **options):
        (work.path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return ruleroute.load(db=db.url, tables="t", file=name, **options)

    return load_file


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.encode("utf-32"),
        gzip.compress(CLEAN.encode("utf-16")),
        GERMAN,
        "sep=;\n" + GERMAN.replace("1.234,50", "1 234,5"),
        "Customers, as of today\nname of the report: id list\n,,,\n" + CLEAN.replace("5\n", "5\n\n,,,\n") + "\n \n",
        CLEAN.replace("id,full_name", " Id , FULL-NAME")
        .replace("1980-05-13", "5/13/1980")
        .replace("1991-11-03", "11/3/1991"),
        CLEAN.replace("1980-05-13,1234.5", '13/05/1980,"1,234.50"').replace("1991-11-03,", '03/11/1991,""'),
        GERMAN.replace(";", "\t"),
        CLEAN.replace("balance\n", "balance,,\n").replace("5\n", "5,,\n"),
        JSON,
        gzip.compress(JSON.encode()),
    ],
    ids=range(15),
)
@pytest.mark.any_version
def test_every_way_to_save_a_file_loads_the_same(db, load, content):
    assert load(content).tables[0].rows.input == 2
    assert db.rows("TABLE t ORDER BY 1") == ROWS


@pytest.mark.parametrize(
    "line",
    [
        b"2,b,extra",
        b"2",
        b'2,"never closed',
        b'2,"a"b',
        b"2,a\0b",
        b'2,"a \\"b\\" c"',
        "\ufeffid,full_name".encode(),
        b"id,full_name",
        b"2," + b"x" * 400,
    ],
)
@pytest.mark.any_version
def test_a_malformed_line_is_one_rejected_record(db, load, monkeypatch, wording, line):
    monkeypatch.setattr(snapshots, "MAX_RECORD", 200)
    monkeypatch.setattr(simple_lines, "SMALLEST", 1000)  # their own limit is below the real one
    rows = load('id,full_name\r\n1,"é\r\né"\r\n'.encode() + line + b'\r\n3,c\r\n4,"d, e"\r\n').tables[0].rows
    assert rows.input == 4
    assert db.rows("SELECT id, full_name FROM t ORDER BY 1") == [(1, "é\r\né"), (3, "c"), (4, "d, e")]
    (kept,) = ruleroute.findings(db=db.url, rows=True).rows
    assert (kept.file, kept.line, kept.record[:3], kept.rules) == ("data.csv", 4, line.decode()[:3], ("well_formed",))
    wording(kept.messages[0])
    assert ruleroute.load(db=db.url, replay=1).tables[0].rows.rejected == 1
    assert ruleroute.findings(db=db.url, rows=True).rows[0].record == kept.record


def test_json_lines_keep_their_digits_and_their_structure(db, work):
    db.run("CREATE TABLE t (id int PRIMARY KEY, n numeric, doc jsonb, tags text[], ok bool)")
    good = r'{"id": 1, "n": 0.10000000000000000001, "doc": "text", "tags": ["a\"b", null, "NULL"], "ok": true}'
    bad = ['{"id": 2, "id": 3}', "[1]", '{"id": 4', r'{"id": 5, "doc": "\u0000"}', '{"id": 6, "n": [1]}', "[" * 99999]
    run = ruleroute.load(db=db.url, tables="t", file=work.write("a.jsonl", "\n".join([good, *bad])))
    assert db.rows("TABLE t") == [(1, Decimal("0.10000000000000000001"), "text", ['a"b', None, "NULL"], True)]
    assert {rule.name: rule.findings for rule in run.tables[0].rules} == {"well_formed": 5, "n_type": 1}


def test_rules_mappings_and_null_markers_apply_to_a_file(db, work, load):
    columns = {"full_name": {"from": "given || ' ' || family"}, "born": {"from": "birthday"}}
    work.rules({"name": "rich", "check": "balance > 5", "severity": "W"}, source="unused", columns=columns)
    load("ID,Given,Family,Birthday,Balance\n1,A,B,13.05.1980,1\n2,C,D,n/a,n/a\n", nulls="n/a")
    assert db.rows("TABLE t ORDER BY 1") == [(1, "A B", date(1980, 5, 13), 1), (2, "C D", None, None)]
    assert [(finding.rule, finding.line) for finding in ruleroute.findings(db=db.url).findings] == [("rich", 2)]


@pytest.mark.parametrize(
    ("content", "place"),
    [
        pytest.param(b"", "data.csv", id="empty"),
        pytest.param(b"1,Ann\n2,Bob\n", "data.csv", id="no header"),
        pytest.param(b"id,ID\n1,2\n", "data.csv:1", id="a column twice"),
        pytest.param(b"PK\3\4....", "data.csv", id="workbook"),
        pytest.param(gzip.compress(CLEAN.encode())[:-12], "data.csv", id="cut gzip"),
        pytest.param(b'[{"id": 1},\n{"id": 2}]', "data.csv", id="json array"),
        pytest.param(CLEAN.encode("utf-16")[:-1], "data.csv", id="cut utf-16"),
        pytest.param(("id," + ",".join(f"c{n}" for n in range(100_000))).encode(), "data.csv", id="wide header"),
        pytest.param(
            "".join(f'{{"id": 1, "c{n}": 1}}\n' for n in range(1600)).encode(), "data.csv:1600:1", id="many keys"
        ),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_whole(db, load, wording, content, place):
    with wording.raises(ruleroute.InputError, at=place):
        load(content)
    assert db.rows("TABLE t") == []


def test_a_spreadsheets_line_break_in_a_cell_needs_no_option(db, work):
    db.run("CREATE TABLE t (name text, address text)")
    (work.path / "a.csv").write_bytes(b'name,address\r\nAnn,"12 High St\nSpringfield, IL"\r\n')
    ruleroute.load(db=db.url, tables="t", file="a.csv")
    assert db.rows("TABLE t") == [("Ann", "12 High St\nSpringfield, IL")]


def test_stray_quotes_swallow_no_row_that_ends_in_a_delimiter(db, work):
    db.run("CREATE TABLE t (id int, a text, b text)")
    with pytest.raises(ruleroute.InputError, match="--quote"):
        ruleroute.load(db=db.url, tables="t", file=work.write("a.csv", 'id|a|b\n1|"x|p|\n2|y|q|\n3|4"|r|\n'))
