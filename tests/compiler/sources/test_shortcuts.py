"""What is there only for speed must change no answer."""

import subprocess
import sys
from contextlib import ExitStack

import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st

import ruleroute
from ruleroute.model.feeds import ValueKind
from ruleroute.sources.files import simple_lines
from ruleroute.sources.files.scanner import Scanner
from ruleroute.sources.files.simple_records import SimpleRecords
from ruleroute_postgres.sql.text import indent
from support import opened

pytestmark = pytest.mark.any_version

KINDS = {"t": ValueKind.TEXT, "i": ValueKind.INTEGER, "n": ValueKind.NUMBER, "d": ValueKind.DATE, "u": ValueKind.UUID}
ODD = [
    "",
    " ",
    "NA",
    "t",
    '"',
    'a"b',
    "a\nb",
    "\\.",
    "\\N",
    "\0",
    "é",
    ",",
    ";",
    "\t",
    " 1",
    "1 ",
    "\xa0",
    "5-",
    'a"b"',
    '"a"b',
]


@st.composite
def files(draw):
    delimiter, names = draw(st.sampled_from(",;\t")), draw(st.permutations([*KINDS, ""]))[: draw(st.integers(1, 4))]
    quoting = st.sampled_from(draw(st.sampled_from([[True], [True] * 9 + [False], [True, False], [False]])))

    def line(values):
        return delimiter.join('"' + value.replace('"', '""') + '"' if draw(quoting) else value for value in values)

    newline = draw(st.sampled_from(["\n", "\r\n"]))
    text = line(names) + newline
    for _ in range(draw(st.integers(1, 5))):
        text += line(draw(st.sampled_from(["", "1" if name else ""] * 12 + ODD)) for name in names)
        text += draw(st.sampled_from([*[newline] * 6, "\n", "\r\n", "\r", ""]))
    return text


@pytest.fixture(scope="module")
def beside_a_server():
    with ExitStack() as stack:
        yield Scanner.of_its_own(stack)


@pytest.fixture(scope="module")
def embedded(beside_a_server):
    return Scanner(lambda: beside_a_server.session)


@settings(max_examples=max(300, settings().max_examples))
@given(text=files(), nulls=st.sampled_from([(), ("NA", "1", '"'), ("",)]), quote=st.sampled_from([None, '"', "none"]))
def test_a_simple_line_is_read_as_the_exact_reader_does(
    tmp_path_factory, embedded, beside_a_server, text, nulls, quote
):
    path = tmp_path_factory.getbasetemp() / "simple.csv"
    path.write_bytes(text.encode())

    def read(scanner):
        try:
            feed = opened([path], KINDS, scanner, nulls=nulls, quote=quote)
        except ruleroute.InputError as error:
            return str(error)
        rows = list(feed.rows())
        if scanned := feed.files[0].scanned:
            event("scanned")
            by_line = {row.line: row.values for row in rows}
            assert all(values == by_line[line] for line, *values in scanner.session.values(scanned))
        return rows, feed.skipped, feed.ignored

    slowly = read(None)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(simple_lines, "SMALLEST", 0)
        assert read(embedded) == read(beside_a_server) == slowly


@pytest.mark.parametrize("mark", [",", ";", "\t", "|"])
def test_the_server_gets_simple_lines_as_they_were_meant(db, work, beside_a_server, monkeypatch, mark):
    monkeypatch.setattr(simple_lines, "SMALLEST", 0)
    texts = ["\\N", "\\.", "a\\", ' "q" ', f"a{mark}b", "one\n\\.\ntwo", "\r", "é", "", " "]
    lines = [f'{n}{mark}"{text.replace(chr(34), chr(34) * 2)}"\r\n' for n, text in enumerate(texts)]
    lines += [f"10{mark}\\N\n", f"11{mark}\n", f'{mark}"no ""id"""\n']
    (work.path / "t.csv").write_bytes((f"id{mark}v\r\n" + "".join(lines)).encode())
    (file,) = opened([work.path / "t.csv"], {"id": ValueKind.INTEGER}, beside_a_server).files
    assert [record.line for record in SimpleRecords(file.lines)] == [2, 3, 4, 5, 6, 12, 13, 14]
    db.run("CREATE TABLE t (id int NOT NULL, v text)")
    ruleroute.load(db=db.url, tables="t", file="t.csv")
    assert db.rows("SELECT * FROM t ORDER BY id") == list(enumerate([*texts, "\\N", None]))
    assert db.rows("SELECT line, record FROM ruleroute.quarantine") == [(17, f'{mark}"no ""id"""')]


def test_a_file_that_is_too_wide_for_the_embedded_engines_memory_is_read_exactly(work):
    names = [f"c{at}" for at in range(1600)]
    path = work.write("t.csv", "".join(",".join(row) + "\n" for row in [names, *[["x"] * 1600] * 9]))
    with ExitStack() as stack:
        small = Scanner.of_its_own(stack, "20MB")
        feed = opened([path], dict.fromkeys(names, ValueKind.TEXT), Scanner(lambda: small.session))
        assert (feed.files[0].scanned, [row.values for row in feed.rows()]) == (None, [["x"] * 1600] * 9)


@pytest.mark.parametrize("every", [1, 3, 97, 701])
@pytest.mark.parametrize("source", ["s", "v"])
def test_every_value_that_does_not_convert_is_found_however_rare(db, work, source, every):
    db.run(f"""
        CREATE TABLE t (id int, n int, d date, share int, code varchar(3));
        CREATE TABLE s AS SELECT g AS id, g % 2 AS lot,
            CASE WHEN g % {every} = 0 THEN 'x' ELSE g::text END AS n,
            CASE WHEN g = 1500 THEN '2024-02-30' ELSE '2024-02-03' END AS d,
            CASE WHEN g = 2 THEN 'long' ELSE 'ok' END AS code
        FROM generate_series(1, 1500) g;
        CREATE VIEW v AS TABLE s""")
    columns = {"share": {"from": "1 / (id - 688)"}, "code": {"from": "upper(code)"}}
    work.rules(source=source, key="id", batch_column="lot", columns=columns)
    ruleroute.load(db=db.url, batch="0")
    bad = {"n_type": [n for n in range(2, 1501, 2) if n % every == 0], "d_type": [1500]}
    bad |= {"share_type": [688], "code_type": [2]}
    assert db.findings() == bad
    assert set(db.column("SELECT id FROM t")) == set(range(2, 1501, 2)).difference(*bad.values())


@pytest.mark.parametrize(
    ("kind", "one", "same", "other"),
    [
        ("numeric", "1.0", "1.00", "1.01"),
        ("char(4)", "a", "a  ", " a"),
        ("timestamptz", "2024-01-01 01:00+01", "2024-01-01 00:00Z", "2024-01-01 01:00Z"),
        ("smallint", "-1", "-01", "1"),
        ("text COLLATE caseless", "a", "A", "b"),
        ("float8", "0", "-0", "1"),
    ],
)
def test_keys_that_are_equal_collide_however_they_are_written(db, work, kind, one, same, other):
    if "COLLATE" in kind:
        if not db.rows("SELECT FROM pg_collation WHERE collprovider = 'i' LIMIT 1"):
            pytest.skip("this PostgreSQL has no ICU")
        db.run("CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
    db.run(f"CREATE TABLE t (id int, k {kind}); INSERT INTO t VALUES (1, '{one}'), (2, '{same}'), (3, '{other}')")
    db.run("INSERT INTO t VALUES (4, NULL), (5, NULL)")
    work.rules({"name": "a", "unique": "k"}, {"name": "b", "unique": "k", "nulls": "equal"}, key="id")
    ruleroute.check(db=db.url)
    assert db.findings() == {"a": [1, 2], "b": [1, 2, 4, 5]}


@pytest.mark.parametrize("quoted", ["'a\nb'", '"a\nb"', "$$a\nb$$", "E'\\'\n'", "'\"' || \"'\n\""])
def test_indenting_leaves_what_is_quoted(quoted):
    assert indent(f"-- it's\nSELECT {quoted}\nFROM t") == f"    -- it's\n    SELECT {quoted}\n    FROM t"


@pytest.mark.parametrize("dialect", ["postgres", "sqlserver"])
@pytest.mark.parametrize("command", ["--help", "explain", "compile --out out", "plan", "derive", "audit"])
def test_offline_commands_import_neither_sqlalchemy_nor_a_driver(work, command, dialect):
    work.write("schema.sql", "CREATE TABLE t (id int PRIMARY KEY, v int);")
    work.tables({"t": {"rules": [{"check": "v > 0"}]}}, dialect=dialect)
    options = [] if command == "--help" else ["--ddl", "schema.sql", "--dialect", dialect]
    running = [sys.executable, "-X", "importtime", "-m", "ruleroute", *command.split(), *options]
    done = subprocess.run(running, capture_output=True, text=True, check=True)
    imported = {line.rpartition("| ")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"sqlalchemy", "alembic", "psycopg", "mssql_python", "pyodbc", "duckdb"}
