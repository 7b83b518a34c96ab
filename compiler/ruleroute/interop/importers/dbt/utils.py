"""The generic tests of dbt_utils."""

from dataclasses import replace

from ruleroute.diagnostics import refusal
from ruleroute.interop.importers.dbt.calls import Call, Translator
from ruleroute.interop.importers.forms import Form, all_of


def _expression_is_true(call: Call) -> Form:
    start = f"{call.column} " if call["column_name"] else ""
    return call.forms.holds(call.forms.condition(start + call["expression"].text))


def bounded(call: Call, value: str, *, strictly: bool) -> str:
    signs = {"min_value": ">", "max_value": "<"} if strictly else {"min_value": ">=", "max_value": "<="}
    if not (test := all_of(f"{value} {sign} {call.sql(end)}" for end, sign in signs.items() if call[end])):
        raise refusal("it has neither min_value nor max_value")
    return test


def _not_accepted_values(call: Call) -> Form:
    values = ", ".join(call.values("values", quoted=call.flag("quote", True)))
    return call.forms.by_value(call.forms.fails(f"{call.column} IN ({values})"), call.column)


def _not_empty_string(call: Call) -> Form:
    value = f"trim({call.column})" if call.flag("trim_whitespace", True) else call.column
    return call.forms.holds(call.forms.language.phrase("not_empty", value))


def _relationships_where(call: Call) -> Form:
    among = call.forms.condition(call["to_condition"].text) if call["to_condition"] else None
    field = call.forms.column(call["field"].text)
    if not call.forms.escapes(call["from_condition"]):
        return call.forms.within(call["from_condition"]).reference([call.column], call.table("to"), [field], among)
    # The OR lets NULLs in, and they have no parent.
    forms = call.forms.pasted(f"{call.column} IS NOT NULL", call.forms.condition(call["from_condition"].text))
    parents = f"SELECT {field} {call.rows_of('to')} WHERE {all_of([f'{field} IS NOT NULL', among])}"
    return forms.fails(f"{call.column} IS NULL OR {call.column} NOT IN ({parents})")


def _grouped(call: Call, test: str) -> Form:
    return call.forms.aggregate(test, call.columns("group_by_columns"))


def _not_null_proportion(call: Call) -> Form:
    present = f"count({call.column})"
    most = call["at_most"].number if call["at_most"] else 1
    return _grouped(call, f"{present} BETWEEN {call['at_least'].number} * count(*) AND {most} * count(*)")


def _recency(call: Call) -> Form:
    field = call.forms.column(call["field"].text)
    amount = call.whole("interval")
    unit = call.unit("datepart")
    if not call.flag("ignore_time_component"):
        return call.forms.recent(field, amount, unit, call.columns("group_by_columns"))
    oldest = call.forms.language.phrase("ago", str(amount), unit)
    return _grouped(call, f"count({field}) > 0 AND CAST(max({field}) AS date) >= CAST({oldest} AS date)")


def window(groups: list[str], order: str) -> str:
    if groups:
        return f"OVER (PARTITION BY {', '.join(groups)} ORDER BY {order})"
    return f"OVER (ORDER BY {order})"


def _sequential_values(call: Call) -> Form:
    before = f"lag({call.column}) {window(call.columns('group_by_columns'), call.column)}"
    step = str(call["interval"].number if call["interval"] else 1)
    if call["datepart"]:
        return call.forms.holds(
            f"{call.column} = {call.forms.language.phrase('later', before, step, call.unit('datepart'))}"
        )
    return call.forms.holds(f"{call.column} = {before} + {step}")


def _mutually_exclusive_ranges(call: Call) -> Form:
    low, high = (call.forms.column(call[f"{end}_bound_column"].text) for end in ("lower", "upper"))
    gaps = call["gaps"].choice("allowed", "not_allowed", "required")
    sign = {"allowed": "<=", "not_allowed": "=", "required": "<"}[gaps]
    following = f"lead({low}) {window(call.columns('partition_by'), f'{low}, {high}')}"
    ordered = f"{low} <= {high}" if call.flag("zero_length_range_allowed") else f"{low} < {high}"
    test = f"{low} IS NOT NULL AND {high} IS NOT NULL AND {ordered} AND {high} {sign} {following}"
    return call.forms.holds(test)


def differences(one: str, other: str) -> str:
    return (
        f"SELECT 'only here' AS side, a.* FROM ({one}\nEXCEPT {other}) AS a\n"
        f"UNION ALL SELECT 'only there', b.* FROM ({other}\nEXCEPT {one}) AS b"
    )


def _cardinality_equality(call: Call) -> Form:
    sides = ((call.column, call.forms.source()), (call.forms.column(call["field"].text), call.rows_of("to")))
    return call.forms.query(differences(*(f"SELECT {c} AS v, count(*) AS n {rows} GROUP BY {c}" for c, rows in sides)))


def _equality(call: Call) -> Form:
    if call["precision"] or not (columns := ", ".join(call.columns("compare_columns"))):
        raise refusal("it needs the tables' columns; give `compare_columns`, and no `precision`")
    sides = (f"SELECT {columns} {rows}" for rows in (call.forms.source(), call.rows_of("compare_model")))
    return replace(call.forms.query(differences(*sides)), counts="none")


def _row_counts(bad: str) -> Translator:
    def translate(call: Call) -> Form:
        """As in dbt_utils, a group that one side lacks passes, and so does an empty table."""
        groups = call.columns("group_by_columns")
        listed = "".join(f"{group} AS group_{at}, " for at, group in enumerate(groups, 1))
        grouping = f" GROUP BY {', '.join(groups)}" if groups else " HAVING count(*) > 0"
        a, b = (
            f"(SELECT {listed}count(*) AS n {rows}{grouping})"
            for rows in (call.forms.source(), call.rows_of("compare_model"))
        )
        same = all_of([bad, *(f"a.group_{at} = b.group_{at}" for at in range(1, len(groups) + 1))])
        return replace(
            call.forms.query(f"SELECT a.*, b.n AS compared FROM {a} AS a\nJOIN {b} AS b ON {same}"), counts="none"
        )

    return translate


TESTS: dict[str, Translator] = {
    "expression_is_true": _expression_is_true,
    "accepted_range": lambda c: c.forms.holds(bounded(c, c.column, strictly=not c.flag("inclusive", True))),
    "not_accepted_values": _not_accepted_values,
    "not_empty_string": _not_empty_string,
    "unique_combination_of_columns": lambda c: c.forms.unique(
        c.columns("combination_of_columns", exact=c.flag("quote_columns")), nulls_equal=True
    ),
    "relationships_where": _relationships_where,
    "at_least_one": lambda c: _grouped(c, f"count({c.column}) > 0"),
    "not_constant": lambda c: _grouped(c, f"count(DISTINCT {c.column}) <> 1"),
    "not_null_proportion": _not_null_proportion,
    "recency": _recency,
    "sequential_values": _sequential_values,
    "mutually_exclusive_ranges": _mutually_exclusive_ranges,
    "cardinality_equality": _cardinality_equality,
    "equality": _equality,
    "equal_rowcount": _row_counts("a.n <> b.n"),
    "fewer_rows_than": _row_counts("a.n >= b.n"),
}
