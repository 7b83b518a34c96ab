"""`split` parts a frame of any library into the rows that pass and the others, and leaves them as they came."""

import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ruleroute

VERDICT = ["sys_error", "sys_warning", "sys_info", "sys_rules"]
LIBRARIES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}
every_library = pytest.mark.parametrize("frame_of", LIBRARIES.values(), ids=LIBRARIES)


@pytest.fixture(autouse=True)
def _writes_nothing(work, request):
    yield
    assert "stores" in request.node.name or not (work.path / ".ruleroute").exists()


def rules(*own, **settings):
    return {"tables": {"t": {**settings, "rules": own}}}


def listed(frame, column):
    return pa.table(frame)[column].to_pylist()


@every_library
def test_each_row_is_in_one_half_and_each_finding_names_its_row(frame_of):
    orders = frame_of({"id": [1, 2, 3, 3, 5], "amount": [5.5, -1.0, 7.0, 200.0, None], "buyer": [1, 1, 2, 9, 3]})
    buyers = frame_of({"id": [1, 2, 3], "name": ["a", "b", None]})
    own = [
        {"name": "one", "unique": "id"},
        {"name": "positive", "check": "amount > 0", "message": "pay"},
        {"name": "usual", "check": "amount < 100", "severity": "W"},
        {"name": "known", "foreign_key": "buyer", "references": "buyers (id)"},
    ]
    mapping = {"tables": {"orders": {"key": "id", "rules": own}, "buyers": {"rules": [{"not_null": "name"}]}}}
    result = ruleroute.split(mapping, orders, others={"buyers": buyers})
    assert {type(frame) for frame in (result.passed, result.rejected, result.held, result.findings)} == {type(orders)}
    assert listed(result.passed, "id") == [1]
    assert [listed(result.rejected, name) for name in ("id", *VERDICT)] == [
        [2, 3, 3, 5],
        [1, 1, 2, 1],
        [0, 0, 1, 0],
        [0, 0, 0, 0],
        [["positive"], ["one"], ["one", "usual", "known"], ["known"]],
    ]
    findings = pa.table(result.findings).to_pylist()
    assert [(f["table"], f["rule"], f["row_id"]) for f in findings[:2]] == [
        ("public.buyers", "name_not_null", 2),
        ("public.orders", "positive", 1),
    ]
    assert list(findings[1].items())[2:] == [
        ("severity", "E"),
        ("row_id", 1),
        ("row_key", '{"id":"2"}'),
        ("value", '{"amount":"-1"}'),
        ("message", "pay"),
    ]
    assert (len(findings), result.ok, result.run.engine) == (7, False, "duckdb")
    with pytest.raises(ruleroute.RulesFailed, match="rejected") as failed:
        result.raise_for_status()
    assert failed.value.result is result


@every_library
def test_a_held_batch_passes_nothing_and_repeats_are_set_apart(frame_of):
    frame = frame_of({"a": [1, 1, 0, 2]})
    held = ruleroute.split(rules({"check": "a > 0"}, gate="batch"), frame)
    assert [listed(part, "a") for part in (held.passed, held.held, held.rejected)] == [[], [1, 1, 2], [0]]
    once = ruleroute.split(rules({"unique": "a"}, repeats="collapse"), frame)
    assert [listed(part, "a") for part in (once.passed, once.repeated, once.rejected)] == [[1, 0, 2], [1], []]
    assert once.raise_for_status() is None


@every_library
def test_rejected_rows_can_be_split_again_and_so_can_no_rows(frame_of):
    first = ruleroute.split(rules({"check": "a > 1"}), frame_of({"a": [0, 1, 2]}))
    again = ruleroute.split(rules({"name": "now", "check": "a > 0"}), first.rejected)
    assert (listed(again.passed, "a"), listed(again.rejected, "sys_rules")) == ([1], [["now"]])
    empty = ruleroute.split(rules({"check": "a > 1"}), first.held)
    assert (empty.ok, len(empty.passed), len(empty.rejected), len(empty.findings)) == (True, 0, 0, 0)


@pytest.mark.parametrize(("library", "rejected"), [("pandas", ["n"]), ("polars", ["small"]), ("arrow", ["small"])])
def test_nan_is_null_in_pandas_and_elsewhere_above_all_numbers(library, rejected):
    own = rules({"name": "n", "not_null": "x"}, {"name": "small", "check": "x < 9"})
    result = ruleroute.split(own, LIBRARIES[library]({"x": [1.0, float("nan")]}))
    assert listed(result.rejected, "sys_rules") == [rejected]


def test_pandas_keeps_its_index_and_its_types():
    frame = pd.DataFrame(
        {
            "kind": pd.Categorical(["a", "b", "a"], categories=["b", "a", "unused"], ordered=True),
            "at": pd.to_datetime(["2020-01-01 00:30"] * 3).tz_localize("Europe/Berlin"),
            "price": [Decimal("1.10"), Decimal("0.30"), None],
            "count": pd.array([1, None, 3], "Int8"),
            "mixed": [1, "x", None],
            "day": [date(2020, 1, 1)] * 3,
            7: [True, False, True],
        },
        index=pd.MultiIndex.from_tuples([("x", 9), ("x", 9), ("y", 1)], names=["shop", None]),
    )
    frame.attrs["source"] = "till"
    before = frame.copy()
    checks = ("kind = 'a'", "at < '2020-01-01 00:00Z'", "price * 3 <> 0.9", "shop IN ('x', 'y')", "mixed <> 'x'")
    result = ruleroute.split(rules(*({"check": check} for check in checks)), frame)
    pd.testing.assert_frame_equal(result.passed, frame.iloc[[0, 2]])
    pd.testing.assert_frame_equal(result.rejected.drop(columns=VERDICT), frame.iloc[[1]])
    pd.testing.assert_frame_equal(frame, before)
    assert (list(result.rejected.sys_error), result.passed.attrs) == ([3], frame.attrs)


def test_polars_and_arrow_keep_their_types_over_many_chunks():
    chunk = pl.DataFrame(
        {
            "n": pl.Series([1, 0], dtype=pl.UInt64),
            "kind": pl.Series(["a", "b"], dtype=pl.Enum(["a", "b"])),
            "label": pl.Series(["a", "b"], dtype=pl.Categorical),
            "at": [datetime(2020, 1, 1, tzinfo=UTC)] * 2,
            "price": [Decimal("1.10"), Decimal("0.30")],
            "tags": [["x"], []],
            "nothing": [None, None],
            "none": [[], [None]],
            "pair": [{"a": 1}, {"a": 2}],
        }
    )
    frame = pl.concat([chunk] * 3, rechunk=False).with_columns(id=pl.int_range(6))
    checks = ("n > 0", "kind = label AND kind = 'a'", "price > 1", "cardinality(tags) > 0", "nothing > 0")
    own = rules(*({"check": check} for check in checks), {"unique": "id"})
    result = ruleroute.split(own, frame)
    assert (result.passed.equals(frame[::2]), result.passed.schema) == (True, frame.schema)
    assert result.rejected.drop(VERDICT).equals(frame[1::2])
    assert list(result.rejected["sys_error"]) == [4] * 3
    assert ruleroute.split(own, frame.to_arrow()).passed.equals(frame.to_arrow().take([0, 2, 4]))


@every_library
def test_with_ddl_the_values_are_judged_as_the_target_would(work, frame_of):
    ddl = work.write("t.sql", "CREATE TABLE t (n int NOT NULL, code varchar(3), price numeric(4,2) CHECK (price > 0))")
    values = {"n": [1.0, 1.5, 2.0, 3.0, 4.0], "code": [*"ab", "abcd", *"cd"], "price": [99.994, 1, 1, 99.995, 0.004]}
    result = ruleroute.split(None, frame_of(values), ddl=ddl)
    assert listed(result.rejected, "sys_rules") == [["n_type"], ["code_type"], ["price_type"], ["t_price_check"]]
    assert listed(result.passed, "price") == [99.994]


NANOSECONDS = pd.to_datetime([1, 2])


@pytest.mark.parametrize(
    ("check", "values", "kind"),
    [
        ("a < '2024-01-01 09:00'", [date(2024, 1, 1), datetime(2024, 1, 1, 10)], "timestamp"),
        ("a < '2024-01-01 09:00'", [datetime(2024, 1, 1), datetime(2024, 1, 1, tzinfo=UTC)], "timestamp"),
        ("a ? 'x'", [{"x": 1}, {"y": 2}], "jsonb"),
        ("a ->> 'x' = 'b'", [{"x": "b"}, {"x": "c"}], None),
        ("a = '12345'", [12345.0, 1.5], "varchar(5)"),
        ("a <> ''", ["x", "x\0"], "text"),
        ("a <> ''", ["x", "x\udce9"], "text"),
        ("a <> ''", ["x\0", ""], None),
        ("a < 1", [Decimal(1) / 3, Decimal("123456789012.5")], None),
        ("a * a > 1", pd.array([200, 1], "Int16"), None),
        ("a < b", NANOSECONDS, None),
        ("empty LIKE '%@%' AND a > 0", [1, 0], None),
    ],
)
def test_no_value_is_changed_on_its_way_to_the_rules(work, check, values, kind):
    column = pd.Series(values, dtype=object if isinstance(values, list) and not isinstance(values[0], float) else None)
    frame = pd.DataFrame({"a": column, "b": NANOSECONDS[1], "empty": float("nan")})
    ddl = work.write("t.sql", f"CREATE TABLE t (a {kind})") if kind else ()
    result = ruleroute.split(rules({"check": check}), frame, ddl=ddl)
    assert (list(result.passed.index), list(result.rejected.index)) == ([0], [1])


@every_library
def test_a_column_that_is_called_as_a_counter_is_not_lost(frame_of):
    rejected = ruleroute.split(rules({"check": "a > 0"}), frame_of({"a": [0], "sys_error": ["E43"]})).rejected
    assert (listed(rejected, "sys_error_given"), listed(rejected, "sys_error")) == (["E43"], [1])


def test_it_stores_a_run_only_if_asked(work):
    work.rules({"check": "a > 0"})
    result = ruleroute.split("ruleroute.yml", pa.table({"a": [1, 0]}), store=True)
    assert [finding.value for finding in ruleroute.findings(run=result.run.run_id).findings] == [{"a": "0"}]


def test_a_notebook_gets_a_table_in_which_text_stays_text_and_pii_is_masked():
    own = rules({"name": "<b>", "check": "mail <> 'ada@x.org' AND a = 'x'"}, columns={"mail": {"pii": True}})
    result = ruleroute.split(own, pa.table({"mail": ["ada@x.org"], "a": ["<script>"]}))
    page = result._repr_html_()
    assert ("<table" in page, "&lt;b&gt;" in page, "<script>" in page) == (True, True, False)
    assert "ada@" not in listed(result.findings, "value")[0]
    assert listed(result.rejected, "mail") == ["ada@x.org"]


ONE = pa.table({"a": [1]})


@pytest.mark.parametrize(
    ("mapping", "frame", "options"),
    [
        (rules({"check": "a > 0"}), [1], {}),
        (rules({"check": "a > 0"}), pl.LazyFrame({"a": [1]}), {}),
        (rules({"check": "a > 0"}), pd.DataFrame(), {}),
        (rules({"check": "a > 0"}), pd.DataFrame([[1, 2]], columns=["a", "a"]), {}),
        (rules({"check": "aa > 0"}), pa.table({"aaa": [1]}), {}),
        (rules({"chek": "a > 0"}), ONE, {}),
        (rules({"check": object()}), ONE, {}),
        (rules({"check": "a > 0"}), ONE, {"table": "u"}),
        (rules({"check": "a > 0"}), ONE, {"others": {"u": ONE}}),
        (rules({"foreign_key": "a", "references": "p (a)"}), ONE, {}),
        ({"tables": {name: {"rules": [{"not_null": "a"}]} for name in "tu"}}, ONE, {}),
    ],
    ids=range(11),
)
def test_what_cannot_be_split_is_refused_with_a_remedy(wording, mapping, frame, options):
    with pytest.raises(ruleroute.InputError) as refused:
        ruleroute.split(mapping, frame, **options)
    wording(refused.value)


def test_polars_needs_no_other_library_and_none_is_loaded_unasked():
    program = """
import sys
sys.modules.update(dict.fromkeys(["pyarrow", "pandas", "numpy"]))
import ruleroute
assert not {"duckdb", "psycopg", "pglast", "polars"} & set(sys.modules)
import polars
result = ruleroute.split({"tables": {"t": {"rules": [{"check": "a > 1"}]}}}, polars.DataFrame({"a": [1, 2]}))
assert not {"psycopg", "sqlalchemy", "sqlglot"} & set(sys.modules)
print(result.passed["a"].to_list(), result.rejected["a"].to_list())"""
    assert subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, check=True).stdout == b"[2] [1]\n"
