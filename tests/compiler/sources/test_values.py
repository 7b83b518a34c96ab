"""Dates and numbers as people write them, and values of which the engine would drop or invent a part."""

import csv
import io
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ruleroute
from ruleroute_postgres.checks import spelling

FINDING = object()
# A type, a text, and what the column then holds, as text in UTC.
CASES = [
    ("int", "7.0", "7"),
    ("int", " ", None),
    ("int", "1 234", "1234"),
    ("int", "1.5", FINDING),
    ("numeric", "(1,234.50)", "-1234.50"),
    ("numeric", "7.5-", "-7.5"),
    ("numeric", "\u22122", "-2"),
    ("numeric", "12,34,567.5", "1234567.5"),
    ("numeric", "(-1)", FINDING),
    ("numeric", "\uff0d\uff11\uff0c\uff12\uff13\uff14\uff0e\uff15", "-1234.5"),
    ("int", "\uff14\uff12\u3000", "42"),
    ("int", "10²", FINDING),
    ("date", "\uff12\uff10\uff12\uff14\uff0f\uff15\uff0f\uff13", "2024-05-03"),
    ("numeric(4,1)", "1.25", "1.3"),
    ("money", "-$1,234.50", "-$1,234.50"),
    ("money", "1,2,3", FINDING),
    ("money", "-", FINDING),
    ("money", "€5", FINDING),
    ("date", "3/25/24", "2024-03-25"),
    ("date", "13.05.1980", "1980-05-13"),
    ("date", "2024/5/3", "2024-05-03"),
    ("date", "20240503", "2024-05-03"),
    ("date", "25122024", "2024-12-25"),
    ("date", "05-Jan-24", "2024-01-05"),
    ("date", "Tuesday, March 5th, 2024", "2024-03-05"),
    ("date", "Monday, March 5th, 2024", FINDING),
    ("date", "2024-01-01T00:00:00Z", "2024-01-01"),
    ("date", "0044-03-15 BC", "0044-03-15 BC"),
    ("date", "infinity", "infinity"),
    ("date", "2024-01-01 10:00", FINDING),
    ("date", "today", FINDING),
    ("date", "epoch", FINDING),
    ("date", "31.02.1990", FINDING),
    ("timestamp", "12/25/2024 1:05 PM", "2024-12-25 13:05:00"),
    ("timestamp", "12/25/2024 12:05:07 AM", "2024-12-25 00:05:07"),
    ("timestamp", "Tue Mar 05 10:00:00 2024", "2024-03-05 10:00:00"),
    ("timestamp", "2025-03-01T10:00:00+09:00", FINDING),
    ("timestamp", "2025-03-01 10:00 Europe/Berlin", FINDING),
    ("timestamp", "2025-03-01 10:30.5", FINDING),
    ("timestamp", "now", FINDING),
    ("timestamp", "January 1, 2024 at 10:00\u202fAM", "2024-01-01 10:00:00"),
    ("timestamp", "17-DEC-80 10.30.00.500000000 PM", "1980-12-17 22:30:00.5"),
    ("timestamp", "Jan  1 2024 10:00:00:123AM", "2024-01-01 10:00:00.123"),
    ("timestamp", "2024-01-01-10.00.00.000000", "2024-01-01 10:00:00"),
    ("timestamp", "20240101100000", "2024-01-01 10:00:00"),
    ("timestamp", "2024-1-5 9:5", "2024-01-05 09:05:00"),
    ("timestamptz", "01/Jan/2024:10:00:00 +0100", "2024-01-01 09:00:00+00"),
    ("timestamptz", "2024-01-01 10:00:00 +0000 UTC", "2024-01-01 10:00:00+00"),
    ("interval", "1.02:03:04", FINDING),
    ("int", "1e+05", "100000"),
    ("bigint", "1.23457E+15", FINDING),
    ("timestamptz", "2025-03-01T10:00:00,5+09:00", "2025-03-01 01:00:00.5+00"),
    ("timestamptz", "2025-03-01 10:00 GMT+2", "2025-03-01 08:00:00+00"),
    ("timestamptz", "Sat, 01 Mar 2025 10:00:00 CET", "2025-03-01 09:00:00+00"),
    ("timestamptz", "2025-03-01 10:00 Europe/Berlin", "2025-03-01 09:00:00+00"),
    ("timestamptz", "2025-03-01 10:00 IST", FINDING),
    ("time", "1:05 pm", "13:05:00"),
    ("time", "2024-01-01 10:00", FINDING),
    ("time", "10:00+02", FINDING),
    ("timetz", "10:00", FINDING),
    ("interval", "-1 days +02:00", "-1 days +02:00:00"),
    ("interval", "-1 2:00", FINDING),
    ("interval", "5", FINDING),
    ("date[]", "{13/02/2024,NULL,2024-03-01}", "{2024-02-13,NULL,2024-03-01}"),
    ("interval day", "5", "5 days"),
    ("interval hour to minute", "5", "00:05:00"),
    ("interval", "1 day 5", FINDING),
    ("date[]", "{today}", FINDING),
    ("money[]", '{"$1,234.50"}', '{"$1,234.50"}'),
    ("money[]", '{"$12,50"}', FINDING),
    ("interval[]", "{5}", FINDING),
    ("name[]", "{" + "x" * 64 + "}", FINDING),
    ("money", "NaN", FINDING),
    ("regclass", "nowhere", FINDING),
    ("daterange", "[13.02.2024,01.03.2024)", "[2024-02-13,2024-03-01)"),
    ("tsrange", '["2024-01-01 10:00+02",)', FINDING),
    ("name", "x" * 70, FINDING),
    ('"char"', "ab", FINDING),
    ("oid", "-1", FINDING),
    ("cidr", "10", FINDING),
    ("jsonb", '{"a": "x:y", "b": 2}', '{"a": "x:y", "b": 2}'),
    ("jsonb", '{"a": 1, "a": 2}', FINDING),
    ("jsonb", "[" * 20_000 + "]" * 20_000, FINDING),
    ("int[]", "{{{{{{{1}}}}}}}", FINDING),
]
SESSIONS = [
    "-c DateStyle=ISO,MDY -c TimeZone=UTC -c IntervalStyle=postgres",
    "-c DateStyle=German,DMY -c TimeZone=Asia/Tokyo -c IntervalStyle=sql_standard",
    "-c DateStyle=SQL,YMD -c TimeZone=America/Lima -c IntervalStyle=iso_8601 -c array_nulls=off",
]


def session(db, options):
    separator = "&" if "?" in db.url else "?"
    return f"{db.url}{separator}options={quote(options)}"


def stage(db, work, names, rows):
    """The same texts as the table s and as the file a.csv."""
    db.run(f"DROP TABLE IF EXISTS s; CREATE TABLE s ({' text, '.join(names)} text)")
    with db.connection.cursor().copy("COPY s FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)
    text = io.StringIO()
    csv.writer(text).writerows([names, *rows])
    (work.path / "a.csv").write_text(text.getvalue(), encoding="utf-8")


def each_way(db, work, sessions, **options):
    """Loads into t from the file, from staging and by a replay of each, and gives each run."""
    first, second = (session(db, options) for options in sessions)
    for source in ({"file": "a.csv"}, {"source": "s"}):
        db.run("TRUNCATE t")
        work.rules()
        yield ruleroute.load(db=first, **source, **options)
        db.run("TRUNCATE t")
        work.rules({"check": "id < 0"})
        rejected = ruleroute.load(db=second, **source, **options)
        work.rules()
        yield ruleroute.load(db=first, replay=rejected.run_id)


def test_a_value_has_one_reading_from_a_file_from_staging_and_on_replay(db, work):
    names = [f"c{number}" for number in range(len(CASES))]
    db.run("SET TimeZone = 'UTC'")
    db.run(f"CREATE TABLE t (id int PRIMARY KEY, {', '.join(f'c{n} {case[0]}' for n, case in enumerate(CASES))})")
    rows = [[n, *(text if n == at else None for at, (_, text, _) in enumerate(CASES))] for n in range(len(CASES))]
    stage(db, work, ["id", *names], rows)
    for run in each_way(db, work, SESSIONS[1:]):
        loaded = dict(db.rows(f"SELECT id, coalesce({', '.join(f'{name}::text' for name in names)}) FROM t"))
        outcomes = [(kind, text[:40], loaded.get(n, FINDING)) for n, (kind, text, _) in enumerate(CASES)]
        assert outcomes == [(kind, text[:40], result) for kind, text, result in CASES]
        assert {rule.name for rule in run.tables[0].rules} == {
            f"c{n}_type" for n in range(len(CASES)) if n not in loaded
        }


@st.composite
def written_rows(draw):
    """Conventions, and values with their texts in those. Some texts are damaged, and have no known value."""
    order = draw(st.sampled_from(["dmy", "mdy"]))
    mark = draw(st.sampled_from(".,"))
    rows = []
    for _ in range(draw(st.integers(3, 8))):
        day = draw(st.dates())
        cents = draw(st.integers(-(10**9), 10**9))
        parts = [f"{day.day:02}", f"{day.month:02}"]
        if order != "dmy":
            parts.reverse()
        texts = [draw(st.sampled_from("-./")).join([*parts, f"{day.year:04}"]), f"{cents / 100:,.2f}"]
        texts[1] = texts[1].translate(str.maketrans(".,", ",.")) if mark == "," else texts[1]
        if damage := draw(st.sampled_from(["", "", "", *"0.,-/ :"])):
            at = draw(st.integers(0, 4))
            texts = [text[:at] + damage + text[at:] for text in texts]
        rows.append((texts, None if damage else (day, cents)))
    return {"date_order": order, "decimal": mark, "first_year": 1950}, rows


def test_generated_values_have_one_reading_whatever_the_source_and_the_session(db, work):
    db.run("CREATE TABLE t (id int PRIMARY KEY, day date, amount numeric)")

    @settings(max_examples=max(settings().max_examples // 25, 1))
    @given(written_rows(), st.permutations(SESSIONS))
    def law(written, sessions):
        options, rows = written
        stage(db, work, ["id", "day", "amount"], [[n, *texts] for n, (texts, _) in enumerate(rows)])
        query = "SELECT id, day, amount * 100 FROM t ORDER BY 1"
        first, *others = [db.rows(query) for _ in each_way(db, work, sessions[:2], **options)]
        assert others == [first] * 3
        assert {(n, *value) for n, (_, value) in enumerate(rows) if value} <= set(first)

    law()


@pytest.mark.parametrize("source", [{"file": "a.csv"}, {"source": "s"}])
@pytest.mark.any_version
def test_what_is_ambiguous_is_refused_until_an_option_settles_it(db, work, source):
    db.run("CREATE TABLE t (id int PRIMARY KEY, a date, b date, n int, x numeric)")
    for values, option, answer, result in [
        (["01/02/2024", None, None, None], "date_order", "dmy", "2024-02-01"),
        (["13.05.2024", "01/02/2024", None, None], "date_order", "dmy", "2024-05-13 2024-02-01"),
        (["030425", None, None, None], "date_order", "dmy", "2025-04-03"),
        (["13/01/24", None, None, None], "date_order", "ymd", "2013-01-24"),
        (["13/05/65", None, None, None], "first_year", 1930, "1965-05-13"),
        ([None, None, "1.000", None], "decimal", ",", "1000"),
        ([None, None, None, "1,234"], "decimal", ",", "1.234"),
        ([None, None, "1,5", "1.234"], "decimal", ".", None),
        (["01/02/2024", "14/02/2024x", None, None], "date_order", "dmy", None),
        (["13.05.2024", None, None, "1.234"], "decimal", ",", "2024-05-13 1234"),
    ]:
        stage(db, work, ["id", "a", "b", "n", "x"], [[1, *values]])
        place = r"a\.csv:2:1" if "file" in source else r"public\.s"
        with pytest.raises(ruleroute.InputError, match=rf"{place}: .*\n +Add --{option.replace('_', '-')}"):
            ruleroute.load(db=db.url, tables="t", **source)
        assert db.rows("SELECT FROM t UNION ALL SELECT FROM ruleroute.run WHERE status = 'running'") == []
        ruleroute.load(db=db.url, tables="t", **source, **{option: answer})
        assert db.column("DELETE FROM t RETURNING concat_ws(' ', a, b, n, x)") == ([result] if result else [])


def test_another_column_settles_one_that_is_written_alike(db, work):
    db.run("CREATE TABLE t (a date, b date, c date, x numeric, y numeric)")
    stage(db, work, [*"abcxy"], [["13/05/2024", "01/06/2024", "12-25-2024", "1.000,5", "1.234"]])
    ruleroute.load(db=db.url, tables="t", file="a.csv")
    assert db.column("SELECT t::text FROM t") == ["(2024-05-13,2024-06-01,2024-12-25,1000.5,1234)"]


def test_a_stated_order_holds_in_a_from_and_inside_other_types(db, work):
    db.run("CREATE TYPE stay AS (n int, day date); CREATE TABLE t (id int, a date, b date, c stay, d date[])")
    stage(db, work, ["id", "a", "c", "d"], [[1, " 01/02/2024", "(1,01/02/2024)", "{01/02/2024}"]])
    work.rules(source="s", columns={"a": {"from": "substr(a, 2)"}, "b": {"from": "left(a, 11)::date"}})
    ruleroute.load(db=session(db, SESSIONS[0]), date_order="dmy")
    assert db.column("SELECT t::text FROM t") == ['(1,2024-02-01,2024-02-01,"(1,2024-02-01)",{2024-02-01})']
    db.run("UPDATE s SET d = NULL")
    assert {rule.name for rule in ruleroute.check(db=db.url).tables[0].rules} == {"a_type", "c_type"}


def test_a_replay_has_the_settings_of_the_run_that_rejected_its_rows(db, work):
    db.run("CREATE TABLE t (id int PRIMARY KEY, at timestamptz, day date); SET TimeZone = 'UTC'")
    stage(db, work, ["id", "at", "day"], [[1, "2025-03-01 10:00", "03/04/2025"]])
    work.rules({"check": "id < 0"}, source="s", columns={"day": {"from": "left(day, 10)::date"}})
    ruleroute.load(db=session(db, SESSIONS[1]))
    ruleroute.load(db=session(db, SESSIONS[2]), replay=1)
    work.rules(source="s", columns={"day": {"from": "left(day, 10)::date"}})
    ruleroute.load(db=session(db, SESSIONS[0]), replay=2)
    assert db.column("SELECT t::text FROM t") == ['(1,"2025-03-01 01:00:00+00",2025-04-03)']


def test_a_time_that_the_clocks_skip_is_a_finding(db, work):
    db.run("CREATE TABLE t (id int PRIMARY KEY, at timestamptz)")
    stage(db, work, ["id", "at"], [[1, "2025-03-30 02:30"], [2, "2025-03-30 03:30"], [3, "2025-03-30 02:30+01"]])
    ruleroute.load(db=session(db, "-c TimeZone=Europe/Berlin"), tables="t", source="s")
    assert db.findings() == {"at_type": [1]}


def test_the_remedy_for_a_lost_offset_works(db, work):
    db.run("CREATE TABLE t (id int PRIMARY KEY, seen timestamp)")
    stage(db, work, ["id", "seen"], [[1, "2025-03-01T10:00:00+09:00"], [2, "2025-03-01T10:00:00-05:00"]])
    ruleroute.load(db=db.url, tables="t", file="a.csv")
    said = ruleroute.findings(db=db.url).findings[0].message
    work.rules(columns={"seen": {"from": said.split("`from: ")[1].rstrip("`")}})
    ruleroute.load(db=db.url, replay=1)
    assert db.column("SELECT seen::text FROM t ORDER BY id") == ["2025-03-01 01:00:00", "2025-03-01 15:00:00"]


def test_typed_and_computed_values_arrive_whole_or_are_findings(db, work):
    db.run("""
        CREATE TABLE t (id int PRIMARY KEY, half int, exact numeric, ns int[], label name, net cidr);
        CREATE TABLE s (id int, exact real, ns numeric[], label text, net inet);
        INSERT INTO s VALUES (2, 1234567, '{1.0}', 'a', '10.0.0.0/8'), (3, NULL, '{1.5}', repeat('x', 64), '10.1.2.3/8')
    """)
    work.rules(source="s", columns={"half": {"from": "id / 2.0"}})
    ruleroute.load(db=db.url)
    assert db.findings() == {"half_type": [3], "ns_type": [3], "label_type": [3], "net_type": [3]}
    assert db.column("SELECT t::text FROM t") == ["(2,1,1234567,{1},a,10.0.0.0/8)"]


def test_a_read_only_run_and_the_script_never_misread(db, work, monkeypatch, wording):
    db.run("CREATE TABLE t (id int PRIMARY KEY, day date)")
    stage(db, work, ["id", "day"], [[1, "01/02/2024"], [2, "13/02/2024"], [3, "2024-01-02"]])
    work.rules({"name": "late", "check": "day >= '2024-02-01'"}, source="s")
    read_only = session(db, "-c default_transaction_read_only=on")
    assert [(rule.name, rule.findings) for rule in ruleroute.check(db=read_only, store=False).tables[0].rules] == [
        ("late", 1)
    ]
    monkeypatch.setattr(spelling, "MOST_INLINE", 1)
    assert ruleroute.check(db=db.url, store=False).tables[0].rows.rejected == 1
    with wording.raises(ruleroute.RunError):
        ruleroute.check(db=read_only, store=False)
    ruleroute.compile(db=db.url, out="out")
    wording(db.script_error("out/checks.sql"))
    db.run("DELETE FROM s WHERE id < '3'")
    assert db.script("out/checks.sql") == [["public.t", "late", "E", "1"]]


@pytest.mark.parametrize(
    ("kind", "text", "stops"),
    [
        ("int", "\uff14\uff12", True),
        ("date", "\uff12\uff10\uff12\uff14\uff0f\uff15\uff0f\uff13", True),
        ("int", "1e+05", True),
        ("numeric", "1,5e3", True),
        ("numeric", "1.5e-3", False),
    ],
)
def test_the_script_finds_nothing_in_what_a_run_reads(db, work, wording, kind, text, stops):
    db.run(f"CREATE TABLE t (v {kind})")
    stage(db, work, ["v"], [[text]])
    work.rules({"not_null": "v"}, source="s")
    assert ruleroute.check(db=db.url, store=False).tables[0].rows.rejected == 0
    ruleroute.compile(db=db.url, out="out")
    if stops:
        wording(db.script_error("out/checks.sql"))
    else:
        assert {count for *_, count in db.script("out/checks.sql")} == {"0"}


def test_full_width_marks_are_as_ambiguous_as_plain_ones(db, work):
    db.run("CREATE TABLE t (v numeric)")
    stage(db, work, ["v"], [["\uff11\uff0c\uff12\uff13\uff14"]])
    work.rules(source="s")
    with pytest.raises(ruleroute.InputError, match="--decimal"):
        ruleroute.load(db=db.url)


def test_a_from_that_hands_its_text_on_has_it_read_as_a_column_would(db, work, wording):
    db.run("CREATE TABLE t (id int PRIMARY KEY, a date, b date, c timestamp, n numeric, m numeric)")
    rows = [[1, " 01.02.2024", "2024-02-01 10:00 GMT+2", "1.234", "2 EUR"], [2, "n/a", None, "1,5", "1.234 EUR"]]
    stage(db, work, ["id", "a", "c", "n", "m"], rows)
    sources = {
        "a": "nullif(trim(a), 'n/a')",
        "b": "CASE WHEN a <> 'n/a' THEN to_date(a, ' MM.DD.YYYY') END",
        "c": "c::timestamptz AT TIME ZONE 'UTC'",
        "n": "CASE WHEN id > '0' THEN n END",
        "m": "replace(m, ' EUR', '')",
    }
    work.rules(columns={name: {"from": sql} for name, sql in sources.items()})
    ruleroute.load(db=db.url, file="a.csv", decimal=",")
    assert db.column("SELECT t::text FROM t") == ['(1,2024-02-01,2024-01-02,"2024-02-01 08:00:00",1234,2)']
    assert db.findings() == {"m_type": [2]}
    work.rules(columns={"n": {"from": "n / 100"}}, ignore_columns="c")
    with wording.raises(ruleroute.InputError, varying="operator does not exist.*"):
        ruleroute.load(db=db.url, file="a.csv", decimal=",")


def test_an_empty_value_that_is_no_text_is_not_null_either(db, work):
    db.run("CREATE TABLE t (id int PRIMARY KEY, words tsvector, bits varbit, n int)")
    ruleroute.load(db=db.url, tables="t", file=work.write("a.csv", 'id,words,bits,n\n1,"","",""\n2,,,\n'))
    assert db.rows("TABLE t ORDER BY 1") == [(1, "", "", None), (2, None, None, None)]


def test_a_time_that_a_from_makes_is_stored_as_an_insert_would(db, work):
    db.run("CREATE TABLE t (id int PRIMARY KEY, loaded timestamp, a timestamp, b timestamp)")
    made = {"loaded": "now()", "a": "to_timestamp(d || tm, 'DD.MM.YYYYHH24:MI')", "b": "(d || ' ' || tm)::timestamp"}
    work.rules(columns={name: {"from": sql} for name, sql in made.items()})
    ruleroute.load(db=session(db, "-c TimeZone=Asia/Tokyo"), file=work.write("a.csv", "id,d,tm\n1,01.02.2024,10:00\n"))
    assert db.rows("SELECT a::text, b::text FROM t WHERE loaded IS NOT NULL") == [("2024-02-01 10:00:00",) * 2]


@pytest.mark.parametrize(
    ("keep", "values"),
    [
        ("u", ["2024-01-01 9:00", "2024-01-01 10:00"]),
        ("u", ["2024-01-01T10:00:00+09:00", "2024-01-01T08:00:00Z"]),
        ("u::date", ["02.01.2024", "01.02.2024"]),
    ],
)
def test_keep_orders_no_text_that_would_sort_wrongly(db, work, wording, keep, values):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v int)")
    stage(db, work, ["id", "v", "u"], [[1, number, value] for number, value in enumerate(values)])
    work.rules({"primary_key": "id", "keep": f"{keep} DESC"})
    with wording.raises(ruleroute.InputError):
        ruleroute.load(db=db.url, file="a.csv")
    reading = "u::timestamptz" if keep == "u" else "to_timestamp(u, 'DD.MM.YYYY')"
    work.rules({"primary_key": "id", "keep": f"{reading} DESC"})
    ruleroute.load(db=db.url, file="a.csv")
    assert db.column("SELECT v FROM t") == [1]


def test_a_replay_remembers_that_semicolons_put_a_point_in_doubt(db, work):
    db.run("CREATE TABLE t (id int CHECK (id < 0), n text)")
    ruleroute.load(db=db.url, tables="t", file=work.write("a.csv", "id;n\n1;1.234\n"))
    db.run("ALTER TABLE t ALTER n TYPE numeric USING n::numeric")
    with pytest.raises(ruleroute.InputError, match="--decimal"):
        ruleroute.load(db=db.url, replay=1)


@pytest.mark.parametrize(
    ("kind", "sentinel"),
    [("int", "\uff0d"), ("int", "\uff10"), ("int", "\uff19\uff19"), ("int", "0.0"), ("numeric", "0,00"), ("int", "0")],
)
def test_a_text_that_stands_for_null_is_seen_as_it_is_written(db, work, kind, sentinel):
    db.run(f"CREATE TABLE t (id int, v {kind})")
    stage(db, work, ["id", "n"], [[1, sentinel], [2, "7"]])
    work.rules(source="s", columns={"v": {"from": f"nullif(n, '{sentinel}')::{kind}"}})
    ruleroute.load(db=db.url)
    assert db.rows("SELECT id, v FROM t ORDER BY id") == [(1, None), (2, 7)]


@pytest.mark.parametrize(
    ("kind", "sentinel", "text", "stored"),
    [
        ("int", "\uff0d", "7.0", "7"),
        ("numeric", "0.00", "(7.5)", "-7.5"),
        ("date", "00.00.0000", "13.05.2024", "2024-05-13"),
    ],
)
def test_the_other_texts_beside_a_null_that_is_never_respelled_are_read(db, work, kind, sentinel, text, stored):
    db.run(f"CREATE TABLE t (id int, v {kind})")
    stage(db, work, ["id", "n"], [[1, sentinel], [2, text]])
    work.rules(source="s", columns={"v": {"from": f"nullif(n, '{sentinel}')::{kind}"}})
    ruleroute.load(db=db.url)
    assert db.column("SELECT v::text FROM t ORDER BY id") == [None, stored]
