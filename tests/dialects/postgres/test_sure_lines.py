"""Lines that COPY reads straight into their types must load as they would through text."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ruleroute
from quick_ways import taken_as
from ruleroute.sources.files import simple_lines, simple_records
from ruleroute_postgres.checks.sure_lines import SureLines

DAYS = ["13.01.2024", "01.01.2024", "2.3.2024", "31.12.1999"]
# By a name: the type, usual values, and odd ones.
COLUMNS = {
    "small": ("int2", ["7", "-29999", "007"], ["32768", "32767", "1.0", "+1", " 1", "1e2", "\u0663"]),
    "whole": ("int", ["1999999999", "-5", "0"], ["2147483648", "1,000", "-"]),
    "big": ("int8", ["8999999999999999999", "1"], ["9223372036854775808"]),
    "point": ("numeric(5,2)", ["899.999", "1.5", "-0.004", "12"], ["999.995", "999.99", "1,5", ".5", "1.", "1.234"]),
    "comma": ("numeric(9,3)", ["1,5", "1.234,5", "0,123", "7"], ["1,234", "1.234", "999.999,9999", "1.5", "1.234.567"]),
    "grouped": ("numeric", ["1,234.5", "2.25", "1,234,567"], ["1,234", "012.345", "12,34.5", "NaN"]),
    "real": ("real", ["0.1", "16777217"], ["1e40", "0,1"]),
    "iso": ("date", ["2024-01-31", "1000-12-01"], ["2023-02-29", "2024-02-29", "2024-04-31", "2024-1-1", "13.01.2024"]),
    "dotted": ("date", DAYS, ["30.02.2024", "01.13.2024", "1.1.24", "2024-01-02"]),
    "slashed": ("date", ["01/02/2024", "03/03/2024"], ["13/01/2024", "01/13/2024"]),
    "dashed": ("timestamp(0)", ["12-31-2024 23:59:59.6", "1-2-2024 7:05"], ["12-31-2024 24:00", "31-12-2024 1:00"]),
    "stamp": ("timestamp", ["2024-03-31T02:30:00.123456", "2024-03-31"], ["2024-03-31 02:30Z", "2024-03-31 23:59:60"]),
    "zoned": (
        "timestamptz",
        ["2024-03-31 02:30+14", "2024-03-31T02:30:00Z"],
        ["2024-03-31 02:30", "2024-03-31 1:00+16"],
    ),
    "local": ("timestamptz", ["31.03.2024 12:30", "1.4.2024 1:00:00-05:30"], ["31.03.2024 02:30"]),
    "clock": ("time", ["23:59", "00:00:01"], ["24:00", "1:2"]),
    "flag": ("boolean", ["t", "No", "1"], ["on", "2", "\u017f"]),
    "token": ("uuid", ["A0EEBC99-9c0b-4ef8-bb6d-6bb9bd380a11"], ["a0eebc999c0b4ef8bb6d6bb9bd380a11", "x"]),
    "short": ("varchar(3)", ["äöü", 'a"b', "a;b", ""], ["abcd", "abc  ", " "]),
    "padded": ("char(2)", ["a", "ab"], ["abc"]),
    "mood": ("mood", ["low", "so so"], ["LOW", " low"]),
    "note": ("text", ["a", "", "x,NA,y", "\\N", "\\."], ["a\nb", " "]),
    "doc": ("jsonb", ["{}", "1"], ["{"]),
}
IN_ORDER = {"check": "v = row_number() OVER ()"}
STORED = """SELECT line, record, data, rules, identity, malformed FROM ruleroute.quarantine WHERE run_id = {0}
    UNION ALL SELECT line, rule, value, NULL, row_key::text, message FROM ruleroute.finding WHERE run_id = {0}
    UNION ALL SELECT NULL, conventions::text, inputs, NULL, NULL, NULL FROM ruleroute.table_result WHERE run_id = {0}"""


@pytest.fixture
def sent(monkeypatch):
    """For each COPY of sure lines, how many it took."""
    counts = []
    copy = SureLines.copy

    def counting(*args, **options):
        counts.append(copy(*args, **options))
        return counts[-1]

    monkeypatch.setattr(SureLines, "copy", counting)
    monkeypatch.setattr(simple_lines, "SMALLEST", 1 << 30)
    return counts


def loaded(db, way, table, **options):
    db.run(f"DROP TABLE IF EXISTS t; CREATE TABLE t ({table})")
    try:
        with taken_as(way):
            run = ruleroute.load(db=db.url, tables="t", **options)
    except ruleroute.InputError as error:
        return str(error).partition(", and the column has both")[0]  # which values show that may differ
    stored = sorted(map(str, db.rows(STORED.format(run.run_id))))
    db.run("TRUNCATE ruleroute.quarantine")
    return run.tables[0].rows, db.column("SELECT t::text FROM t ORDER BY 1"), stored


def text_of(rows, mark=";", newline="\n", *, quotes_all=False):
    def field(value):
        needs_quotes = value is not None and (quotes_all or not value or any(c in value for c in f'{mark}"\n'))
        return '"' + value.replace('"', '""') + '"' if needs_quotes else value or ""

    return "".join(mark.join(map(field, row)) + newline for row in rows)


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin"])
def test_each_value_is_stored_or_rejected_as_through_text(db, work, sent, zone):
    db.run(f"CREATE TYPE mood AS ENUM ('low', 'so so'); ALTER DATABASE {db.name} SET TimeZone = '{zone}'")
    for names, stated in (
        (COLUMNS.keys() - {"comma", "slashed", "dashed", "doc"}, {"decimal": ".", "date_order": "dmy"}),
        ({"comma", "slashed", "dashed", "doc"}, {"decimal": ",", "date_order": "mdy"}),
    ):
        names = sorted(names)
        usual = [[COLUMNS[name][1][n % len(COLUMNS[name][1])] for name in names] for n in range(24)]
        odd = [
            [*usual[0][:at], value, *usual[0][at + 1 :]] for at, name in enumerate(names) for value in COLUMNS[name][2]
        ]
        rows = [[str(number), *row] for number, row in enumerate([*usual, *odd, *odd])]
        work.write("t.csv", text_of([["id", *names], *rows]))
        table = ", ".join(["id int PRIMARY KEY", *(f"{name} {COLUMNS[name][0]}" for name in names)])
        assert loaded(db, "large", table, file="t.csv", **stated) == loaded(db, "plain", table, file="t.csv", **stated)
    assert len(sent) == 2
    assert min(sent) > 12


@st.composite
def deliveries(draw):
    names = draw(st.lists(st.sampled_from(sorted(COLUMNS)), min_size=1, max_size=3, unique=True))
    values = [st.sampled_from([*COLUMNS[name][1] * 8, *COLUMNS[name][2], None, "NA", "7"]) for name in names]
    layout = {"mark": draw(st.sampled_from(",;\t")), "newline": draw(st.sampled_from(["\n", "\r\n"]))}
    layout["quotes_all"] = draw(st.sampled_from([False, False, True]))
    texts = []
    for file in range(draw(st.sampled_from([1, 1, 2]))):
        rows = draw(st.lists(st.tuples(*values), min_size=6, max_size=12))
        texts.append(text_of([["id", *names], *([str(20 * file + n), *row] for n, row in enumerate(rows))], **layout))
    key = draw(st.sampled_from([" PRIMARY KEY", " PRIMARY KEY", ""]))
    table = ", ".join([f"id int{key} CHECK (id <> 5)", *(f"{name} {COLUMNS[name][0]}" for name in names)])
    return table, texts, draw(st.sampled_from([(), (), ("NA", "7")]))


@pytest.mark.any_version
def test_drawn_files_give_the_same_target_quarantine_conventions_or_question(db, work, sent):
    db.run("CREATE TYPE mood AS ENUM ('low', 'so so')")

    @settings(max_examples=settings().max_examples // 2)
    @given(deliveries())
    def agree(delivery):
        table, texts, nulls = delivery
        files = [work.path / f"{number}.csv" for number in range(len(texts))]
        for file, text in zip(files, texts, strict=True):
            file.write_bytes(text.encode())
        assert loaded(db, "large", table, file=files, nulls=nulls) == loaded(
            db, "plain", table, file=files, nulls=nulls
        )

    agree()
    assert sum(sent) > 20


def test_a_file_whose_sample_misleads_is_sent_again(db, work, sent, monkeypatch):
    monkeypatch.setattr(simple_records, "_PLACES", 1)
    work.write("t.csv", "id,day\n" + "".join(f"{n},01/02/2024\n" for n in range(20)) + "20,01/13/2024\n")
    _, rows, _ = loaded(db, "large", "id int PRIMARY KEY, day date", file="t.csv")
    assert (sent, {row.partition(",")[2] for row in rows}) == ([19, 21], {"2024-01-02)", "2024-01-13)"})


@pytest.mark.parametrize(
    ("own", "entry"),
    [
        ("id serial", {}),
        ("id int", {"columns": {"id": {"from": "nextval('numbers')"}}}),
        ("id int", {"columns": {"id": {"from": "v::int"}}, "rules": [IN_ORDER]}),
        ("id int GENERATED ALWAYS AS (v) STORED", {"rules": [IN_ORDER]}),
    ],
)
def test_what_sees_the_order_of_rows_sees_that_of_their_file(db, work, own, entry):
    db.run("CREATE SEQUENCE numbers")
    work.write("t.csv", "v,w\n" + "".join(f"{n},{'+' * (n % 3 == 0)}1\n" for n in range(1, 30)))
    work.tables({"t": entry})
    loaded(db, "large", f"{own}, v int, w int", file="t.csv")
    assert db.column("SELECT count(*) FROM t WHERE id = v") == [29]
