"""The generic tests of dbt_expectations, with the verdicts that they give on PostgreSQL."""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import combinations

from ruleroute.diagnostics import refusal
from ruleroute.interop.importers import limits
from ruleroute.interop.importers.dbt.calls import Call, Translator
from ruleroute.interop.importers.dbt.utils import bounded, window
from ruleroute.interop.importers.forms import Form, Forms, all_of, group_by, where
from ruleroute.interop.importers.limits import Bound, Limit

Value = Callable[[Call], str]


def why_not(name: str) -> str | None:
    if re.search(r"expect_(table_column|column_to_exist|.*_type(_list)?$)", name):
        return "it tests the table's columns or their types, and a rule tests rows"
    return "it has no translation; write it as a `query`" if "expect_" in name else None


def _between(value: Value, *, aggregate: bool = True) -> Translator:
    def translate(call: Call) -> Form:
        test = bounded(call, value(call), strictly=call.flag("strictly"))
        return call.forms.aggregate(test, call.columns("group_by")) if aggregate else call.forms.holds(test)

    return translate


def _of(template: str) -> Value:
    return lambda call: template.format(call.column)


def _phrase(name: str, *more: str) -> Value:
    return lambda call: call.forms.language.phrase(name, call.column, *more)


def _distinct_count(sign: str) -> Translator:
    return lambda c: c.forms.aggregate(f"count(DISTINCT {c.column}) {sign} {c.sql('value')}", c.columns("group_by"))


def _set(call: Call) -> list[str]:
    return list(dict.fromkeys(call.values("value_set", quoted=call.flag("quote_values", True))))


def _in_set(call: Call) -> Form:
    return call.forms.holds(f"{call.column} IS NOT NULL AND {call.column} IN ({', '.join(_set(call))})")


def _covers_set(*, only: bool) -> Translator:
    def translate(call: Call) -> Form:
        values = _set(call)
        listed = f"CASE WHEN {call.column} IN ({', '.join(values)}) THEN {call.column} END"
        test = f"count(DISTINCT {listed}) = {len(values)}"
        if only:
            test += f" AND count({listed}) = count(*)"
        return replace(call.forms.aggregate(test), counts="none")

    return translate


def _patterns(argument: str, *, wanted: bool) -> Translator:
    def translate(call: Call) -> Form:
        column = call.column
        literal = call.forms.language.literal
        patterns = [call.text(item) for item in call[argument].items] or [call[argument].text]
        joint = " AND " if argument.endswith("list") and call["match_on"].choice("any", "all") == "all" else " OR "
        if argument.startswith("like"):
            like = "LIKE" if wanted else "NOT LIKE"
            return call.forms.holds(joint.join(f"{column} {like} {literal(pattern)}" for pattern in patterns))
        call.flag("is_raw")  # it changes nothing on this engine
        any_case = call["flags"].choice("", "c", "i") == "i"
        tests = [call.forms.matches(column, pattern, any_case=any_case) for pattern in patterns]
        if wanted:
            return call.forms.holds(all_of([f"{column} IS NOT NULL", joint.join(tests)]))
        return call.forms.holds(joint.join(f"NOT ({test})" for test in tests))

    return translate


def _monotonic(sign: str) -> Translator:
    def translate(call: Call) -> Form:
        order = call.forms.column(call["sort_column"].text) if call["sort_column"] else call.column
        before = f"lag({call.column}) {window(call.columns('group_by'), order)}"
        step = None
        if call["step"] and call.sql("step") not in ("0", "0.0"):
            direction = "+" if sign == ">" else "-"
            step = f"{call.column} = {before} {direction} {call.sql('step')}"
        comparison = sign if call.flag("strictly", True) else f"{sign}="
        return call.forms.holds(all_of([f"{call.column} {comparison} {before}", step]))

    return translate


def _ignoring(call: Call) -> tuple[list[str], bool]:
    """The columns, and whether a row with any NULL in them is passed over, or only one with nothing else."""
    columns = call.columns("column_list", exact=call.flag("quote_columns")) or [call["column_list"].text]
    ignored = call["ignore_row_if"].choice("all_values_are_missing", "any_value_is_missing")
    return columns, ignored == "any_value_is_missing" or len(columns) == 1


def _present(columns: list[str], *, any_null: bool) -> str:
    joint = " AND " if any_null else " OR "
    return joint.join(f"{column} IS NOT NULL" for column in columns)


def _after_condition(call: Call, test: str) -> Forms:
    """These tests put `row_condition` in front of their own, without brackets."""
    return call.forms.pasted(call.forms.condition(call["row_condition"].text), f"({test})")


def _unique(call: Call, columns: list[str], *, any_null: bool) -> Form:
    present = _present(columns, any_null=any_null)
    if call.forms.escapes(call["row_condition"]):
        return _after_condition(call, present).unique(columns, nulls_equal=True)
    forms = call.forms.within(call["row_condition"])
    if any_null:
        return forms.unique(columns)
    return replace(forms, scope=all_of([forms.scope, present])).unique(columns, nulls_equal=True)


def _compound_unique(call: Call) -> Form:
    columns, any_null = _ignoring(call)
    return _unique(call, columns, any_null=any_null)


def _unique_within_record(call: Call) -> Form:
    columns, any_null = _ignoring(call)
    present = _present(columns, any_null=any_null)
    equal = [f"{a} = {b}" for a, b in combinations(columns, 2)]
    nulls = [f"{column} IS NULL" for column in columns]
    if call.forms.escapes(call["row_condition"]):
        return _after_condition(call, present).fails(" OR ".join(equal + nulls))
    faults = " OR ".join(equal if any_null and equal else equal + nulls)
    return call.forms.within(call["row_condition"]).fails(all_of([present, faults]))


def _pair_in_set(call: Call) -> Form:
    pairs = []
    for pair in call["value_pairs_set"].items:
        pairs.append([call.forms.value(value.text) for value in pair.items])
    if {len(pair) for pair in pairs} != {2}:
        raise call["value_pairs_set"].refusal("must list pairs")
    a = call.sql("column_A")
    b = call.sql("column_B")
    return call.forms.holds(" OR ".join(dict.fromkeys(f"({a} = {one} AND {b} = {other})" for one, other in pairs)))


def _sum_to_equal(call: Call) -> Form:
    total = call.sql("sum_total") if call["sum_total"].is_number else f"sum({call.sql('sum_total')})"
    sums = " + ".join(f"sum({column})" for column in call.columns("column_list"))
    return call.forms.aggregate(f"{sums} = {total}", call.columns("group_by"))


def _row_count(call: Call) -> Form:
    signs = {"value": "=", "min_value": ">=", "max_value": "<="}
    if call.flag("strictly"):
        signs |= {"min_value": ">", "max_value": "<"}
    limit = Limit(tuple(Bound(sign, call[key].number) for key, sign in signs.items() if call[key]))
    if not limit.tests:
        raise refusal("it has no number of rows")
    groups = call.columns("group_by")
    return call.forms.aggregate(limit.sql("count(*)"), groups) if groups else limits.row_count(call.forms, limit)


def _compared(ours: Value, theirs: Value) -> Translator:
    def translate(call: Call) -> Form:
        forms = call.forms
        groups = call.columns("group_by")
        condition = call["compare_row_condition"] or call["row_condition"]
        other = forms.within(condition).source()
        if call["compare_model"]:
            other = call.rows_of("compare_model")
            if condition:
                other += where(forms.condition(condition.text))

        def side(value: str, rows: str, keys: list[str]) -> str:
            listed = "".join(f"{key} AS group_{at}, " for at, key in enumerate(keys, 1))
            return f"(SELECT {listed}{value} AS v {rows}{group_by(keys)})"

        a = side(ours(call), forms.within(call["row_condition"]).source(), groups)
        b = side(theirs(call), other, call.columns("compare_group_by") or groups)
        same = all_of(f"a.group_{at} = b.group_{at}" for at in range(1, len(groups) + 1))
        gap = "abs(coalesce(a.v, 0) - coalesce(b.v, 0))"
        share = call["tolerance_percent"]
        tolerance = call.sql("tolerance") if call["tolerance"] else "0"
        test = f"{gap} > {tolerance}"
        if share and share.number:
            test = f"{gap} / nullif(a.v * 1.0, 0) > {share.number}"
        joined = f"FULL JOIN {b} AS b ON {same}" if groups else f"CROSS JOIN {b} AS b"
        return forms.query(f"SELECT a.*, b.v AS compared FROM {a} AS a\n{joined}\nWHERE {test}")

    return translate


def _recent(argument: str) -> Translator:
    def translate(call: Call) -> Form:
        """Values from the future do not count, and nor does a group with NULL in its key."""
        column = call.forms.column(call[argument].text)
        forms = call.forms
        condition = call["row_condition"]
        past = f"{column} <= {forms.language.phrase('now')}"
        amount = call.whole("interval")
        unit = call.unit("datepart")
        groups = call.columns("group_by")
        is_loose = forms.escapes(condition)
        forms = forms.pasted(past, forms.condition(condition.text)) if condition else forms.pasted(past)
        if groups:
            return forms.pasted(_present([*groups, column], any_null=True)).recent(column, amount, unit, groups)
        return forms.recent(column, amount, unit) if is_loose else forms.freshness(column, amount, unit)

    return translate


def _within_stdevs(call: Call) -> Form:
    groups = call.columns("group_by")
    forms = call.forms
    sums = f"SELECT sum({call.column}) AS v {forms.source()}{group_by(groups)}"
    spread = f"SELECT v, avg(v) OVER () AS mean, {forms.language.phrase('stddev_samp', 'v')} OVER () AS spread"
    most = call["sigma_threshold"].number if call["sigma_threshold"] else 3
    return forms.query(
        f"SELECT * FROM ({spread} FROM ({sums}) AS s) AS z\nWHERE abs((v - mean) / nullif(spread, 0)) > {most}"
    )


def _casing(call: Call) -> Form:

    test = f"count(DISTINCT {call.column}) = count(DISTINCT lower({call.column}))"
    if not call.flag("display_inconsistent_columns"):
        test += f" AND count({call.column}) = count(*)"
    return replace(call.forms.aggregate(test), counts="none")


def _expression_is_true(call: Call) -> Form:
    if call["test_condition"] and call["test_condition"].text.replace(" ", "").lower() != "=true":
        raise call["test_condition"].refusal("has no translation here")
    test = call.forms.condition(call["expression"].text)
    groups = call.columns("group_by_columns")
    return call.forms.aggregate(test, groups) if groups else replace(call.forms.holds(test), counts="none")


def _other_column(call: Call) -> str:
    column = call.sql("compare_column_name") if call["compare_column_name"] else call.column
    return f"count(DISTINCT {column})"


def _other_expression(call: Call) -> str:
    return call.sql("compare_expression" if call["compare_expression"] else "expression")


def _other_row_count(call: Call) -> str:
    return f"count(*) * {call.sql('factor')}" if call["factor"] else "count(*)"


def _a_greater_than_b(call: Call) -> Form:
    a = call.sql("column_A")
    sign = ">=" if call.flag("or_equal") else ">"
    return call.forms.holds(f"{a} {sign} {call.sql('column_B')}")


_PATTERN_ARGUMENTS = ("regex", "regex_list", "like_pattern", "like_pattern_list")
_EXPRESSIONS = _compared(lambda c: c.sql("expression"), _other_expression)
_ROW_COUNTS = _compared(lambda _: "count(*)", _other_row_count)
_COMPARING: dict[str, Translator] = {
    "equal_expression": _EXPRESSIONS,
    "expect_table_aggregation_to_equal_other_table": _EXPRESSIONS,
    "expect_table_row_count_to_equal_other_table": _ROW_COUNTS,
    "expect_table_row_count_to_equal_other_table_times_factor": _ROW_COUNTS,
    "expect_column_distinct_count_to_equal_other_table": _compared(_of("count(DISTINCT {})"), _other_column),
}
# For these, `row_condition` is no plain filter on the whole test.
OWN_CONDITION = {
    *_COMPARING,
    *("expect_column_values_to_be_unique", "expect_compound_columns_to_be_unique"),
    *("expect_row_values_to_have_recent_data", "expect_grouped_row_values_to_have_recent_data"),
    "expect_select_column_values_to_be_unique_within_record",
}

_OF_COLUMNS: dict[str, Translator] = {
    "values_to_not_be_null": lambda c: c.forms.not_null(c.column),
    "values_to_be_null": lambda c: c.forms.holds(f"{c.column} IS NULL"),
    "values_to_be_unique": lambda c: _unique(c, [c.column], any_null=True),
    "values_to_be_between": _between(_of("{}"), aggregate=False),
    "values_to_be_in_set": _in_set,
    "values_to_not_be_in_set": lambda c: c.forms.fails(f"{c.column} IN ({', '.join(_set(c))})"),
    "values_to_be_increasing": _monotonic(">"),
    "values_to_be_decreasing": _monotonic("<"),
    "values_to_have_consistent_casing": _casing,
    "values_to_be_within_n_stdevs": _within_stdevs,
    "value_lengths_to_be_between": _between(_phrase("length"), aggregate=False),
    "value_lengths_to_equal": lambda c: c.forms.holds(f"{_phrase('length')(c)} = {c.sql('value')}"),
    **{f"values_to_match_{name}": _patterns(name, wanted=True) for name in _PATTERN_ARGUMENTS},
    **{f"values_to_not_match_{name}": _patterns(name, wanted=False) for name in _PATTERN_ARGUMENTS},
    "distinct_values_to_be_in_set": lambda c: c.forms.by_value(_in_set(c), c.column),
    "distinct_values_to_contain_set": _covers_set(only=False),
    "distinct_values_to_equal_set": _covers_set(only=True),
    "distinct_count_to_equal": _distinct_count("="),
    "distinct_count_to_be_greater_than": _distinct_count(">"),
    "distinct_count_to_be_less_than": _distinct_count("<"),
    **{f"{name}_to_be_between": _between(_of(name + "({})")) for name in ("min", "max", "sum")},
    "mean_to_be_between": _between(_of("avg({})")),
    "stdev_to_be_between": _between(_phrase("stddev_samp")),
    "median_to_be_between": _between(_phrase("percentile_cont", "0.5")),
    "quantile_values_to_be_between": _between(lambda c: _phrase("percentile_cont", str(c["quantile"].number))(c)),
    "unique_value_count_to_be_between": _between(_of("count(DISTINCT {})")),
    "proportion_of_unique_values_to_be_between": _between(
        _of("CASE WHEN count({0}) = 0 THEN 1 ELSE CAST(count(DISTINCT {0}) AS float) / count({0}) END")
    ),
    "pair_values_A_to_be_greater_than_B": _a_greater_than_b,
    "pair_values_to_be_equal": lambda c: c.forms.holds(f"{c.sql('column_A')} = {c.sql('column_B')}"),
    "pair_values_to_be_in_set": _pair_in_set,
}
TESTS: dict[str, Translator] = {
    **{f"expect_column_{name}": translator for name, translator in _OF_COLUMNS.items()},
    **_COMPARING,
    "expression_is_true": _expression_is_true,
    "expect_compound_columns_to_be_unique": _compound_unique,
    "expect_select_column_values_to_be_unique_within_record": _unique_within_record,
    "expect_multicolumn_sum_to_equal": _sum_to_equal,
    "expect_table_row_count_to_equal": _row_count,
    "expect_table_row_count_to_be_between": _row_count,
    "expect_row_values_to_have_recent_data": _recent("column_name"),
    "expect_grouped_row_values_to_have_recent_data": _recent("timestamp_column"),
}
