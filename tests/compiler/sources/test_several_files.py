"""Several files as the rows of one table."""

import gzip

import pytest

import ruleroute
from ruleroute.model.feeds import ValueKind
from support import opened


@pytest.fixture
def paths(work):
    (work.path / "c.jsonl.gz").write_bytes(gzip.compress(b'{"id": 4, "a": null}\n{"id": 5, "b": "b5"}\n'))
    (work.path / "b.csv").write_bytes("B;ID\nb3;3\n".encode("utf-16"))
    (work.path / "a.csv").write_text("id,a,b\n1,a1,b1\nx,a2,b2\n")
    return ["a.csv", "b.csv", "c.jsonl.gz"]


def test_each_file_has_its_own_header_format_and_encoding(db, paths):
    db.run("CREATE TABLE t (id int PRIMARY KEY, a text, b text)")
    assert ruleroute.load(db=db.url, tables="t", file=paths[::-1]).tables[0].rows.input == 5
    assert db.rows("TABLE t ORDER BY 1") == [(1, "a1", "b1"), (3, None, "b3"), (4, None, None), (5, None, "b5")]
    assert [(row.file, row.line) for row in ruleroute.findings(db=db.url, rows=True).rows] == [("a.csv", 3)]


def test_a_row_knows_its_file_and_the_columns_that_it_lacks(db, work, paths):
    kinds = dict.fromkeys(("id", "a", "b"), ValueKind.TEXT)
    feed = opened([work.path / path for path in paths], kinds)
    db.run("CREATE TABLE t (id text, a text, b text)")
    work.rules({"check": "id = ''"})
    ruleroute.load(db=db.url, file=[work.path / path for path in paths])
    values = "ARRAY[data ->> 'id', data ->> 'a', data ->> 'b']"
    stored = db.rows(f"SELECT file, line, absent, {values} FROM ruleroute.quarantine ORDER BY row_id")
    copied = [(row.row, *rest) for row, rest in zip(feed.rows(), stored, strict=True)]
    assert copied == [(row.row, row.file, row.line, list(row.absent) or None, row.values) for row in feed.rows()]
    assert [(row, absent) for row, _, _, absent, _ in copied] == [
        (2, None),
        (3, None),
        (5, ["a"]),
        (6, ["b"]),
        (7, ["a"]),
    ]
    assert feed.omitted == {"a", "b"}


def test_a_file_that_is_named_twice_is_refused(db, work, paths, wording):
    db.run("CREATE TABLE t (id int, a text, b text)")
    with wording.raises(ruleroute.InputError):
        ruleroute.load(db=db.url, tables="t", file=["a.csv", work.path / "a.csv"])
    assert db.rows("TABLE t") == []
