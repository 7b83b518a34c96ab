"""What holds for every file."""

import io
from collections import Counter
from functools import partial
from itertools import count

import psycopg
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import ruleroute
from ruleroute.model.feeds import ValueKind
from support import opened

ODD = ["", " ", "\\.", "\\N", "NULL", "a", "b", '"', "'", ",", ";", "\t", "|", "\n", "\r", "\r\n", "\\", "1,5", "#"]
ODD += ["é", "\U0001f600", "\ufeff", "\x1a", "\x0b", "\x85", "\u2028", "\xa0", "=1", "***", '{"a": 1}']
TEXTS = st.none() | st.lists(st.sampled_from(ODD), min_size=1, max_size=3).map("".join)
TABLES = st.integers(1, 3).flatmap(lambda width: st.lists(st.tuples(*[TEXTS] * width), min_size=1, max_size=25))


def test_what_copy_exports_loads_back(db, work):
    numbers = count()

    @settings(max_examples=8, suppress_health_check=list(HealthCheck))
    @given(rows=TABLES, options=st.sampled_from(["", "", ", DELIMITER ';'", ", DELIMITER E'\\t'", ", FORCE_QUOTE *"]))
    @example(rows=[(text,) for text in [*ODD, None] if not {"\n", "\r"} & set(text or "")], options="")
    @example(rows=[(text, text) for text in [*ODD, None]] + [("a", "b")], options="")
    def round_trip(rows, options):
        names = tuple("abc"[: len(rows[0])])
        table = f"t{next(numbers)}"
        db.run(f"CREATE TABLE {table} ({', '.join(f'{name} text' for name in names)})")
        with psycopg.connect(db.url) as connection, connection.cursor() as cursor:
            with cursor.copy(f"COPY {table} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
            with cursor.copy(f"COPY {table} TO STDOUT (FORMAT csv, HEADER{options})") as copy:
                (work.path / "t.csv").write_bytes(b"".join(copy))
            connection.rollback()
        load = partial(ruleroute.load, db=db.url, tables=table, file="t.csv")
        if len(names) == 1 and "DELIMITER" in options:  # which one column cannot show
            load = partial(load, delimiter=";" if ";" in options else "tab")
        try:
            run = load()
        except ruleroute.InputError as error:
            if "--quote" not in str(error):
                raise
            run = load(quote='"')
        empty = [row for row in rows if set(row) == {None}]
        headers = [row for row in rows if (row[0] or "").removeprefix("\ufeff") == "a" and row[1:] == names[1:]]
        assert Counter(db.rows(f"TABLE {table}")) == Counter(rows) - Counter(empty + headers)
        counts = run.tables[0].rows
        assert (counts.rejected, counts.input) == (len(headers), len(rows) - len(empty))
        assert counts.skipped == len(empty)

    round_trip()


KINDS = {"id": ValueKind.INTEGER, "a": ValueKind.TEXT, "b": ValueKind.TEXT}
LINES = st.lists(st.sampled_from([*["1", "x", ","] * 3, '"', '"', '""', " ", "\\", "\0", "a"]), max_size=6).map("".join)


@settings(max_examples=200)
@given(
    above=st.lists(LINES.filter(lambda line: "a" not in line and "\\" not in line), max_size=2),
    header=st.sampled_from(["a", "id,a", "a,b", '"a","b"', "a, b", "id,a,b", "id,a,"]),
    below=st.lists(LINES, max_size=8),
    mark=st.sampled_from(",;\t"),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    options=st.sampled_from([{}, {}, {"quote": '"'}, {"quote": "none"}, {"escape": "\\"}]),
)
def test_every_line_is_accounted_for(tmp_path_factory, above, header, below, mark, newline, options):
    lines = [line.replace(",", mark) for line in (*above, header, *below)]
    path = tmp_path_factory.getbasetemp() / "lines.csv"
    path.write_bytes("".join(line + newline for line in lines).encode())
    if "\0" in "".join(lines)[:20]:  # a line break and a NUL are how UTF-16 starts too
        options = {**options, "encoding": "utf-8"}
    try:
        feed = opened([path], KINDS, **options)
    except ruleroute.InputError as error:
        (said,) = error.diagnostics
        assert (said.place.line > 0, "--quote" in said.remedy) == (True, True), said
        return
    left = dict(enumerate(lines, 1))
    names, places = zip(*feed.places.values(), strict=True)
    header_line = places[0].line
    for number in range(header_line, header_line + 1 + "".join(names).count(newline)):
        del left[number]
    for row in feed.rows():
        for number, text in enumerate(io.StringIO(row.raw, newline=None).read().split("\n"), row.line):
            assert left.pop(number).replace("\0", "\ufffd") == text
    assert len(left) == feed.skipped
    assert all(number < header_line or not line.replace("\\\t", "").strip(f'" {mark}') for number, line in left.items())
