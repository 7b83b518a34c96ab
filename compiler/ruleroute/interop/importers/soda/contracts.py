"""Soda's data contracts: those of version 4, and those of version 3, whose checks have a `type`."""

import re
from collections.abc import Sequence

from ruleroute.diagnostics import refusal
from ruleroute.interop.importers import limits
from ruleroute.interop.importers.draft import Draft, Settings
from ruleroute.interop.importers.forms import SECONDS, Forms
from ruleroute.interop.importers.items import Item
from ruleroute.interop.importers.limits import Bound, Limit
from ruleroute.interop.importers.soda.metrics import MISSING, VALIDITY, Metrics, measured
from ruleroute.model.names import TableName

_SIGNS = {"greater_than": ">", "greater_than_or_equal": ">=", "less_than": "<", "less_than_or_equal": "<="}
_OPERATORS = {
    "must_be": "=",
    "must_not_be": "<>",
    "must_be_greater_than": ">",
    "must_be_greater_than_to": ">",
    "must_be_greater_than_or_equal": ">=",
    "must_be_greater_than_or_equal_to": ">=",
    "must_be_less_than": "<",
    "must_be_less_than_to": "<",
    "must_be_less_than_or_equal": "<=",
    "must_be_less_than_or_equal_to": "<=",
}
_RANGES = ("must_be_between", "must_be_not_between", "must_not_be_between")
_REFERENCES = ("valid_reference_data", "valid_values_reference_data")
_KEYS = (
    *MISSING,
    *VALIDITY,
    *_OPERATORS,
    *_RANGES,
    *_REFERENCES,
    *"""type name qualifier attributes store_failed_rows rows_tested_query filter threshold columns column metric
    expression query function""".split(),
)
_RENAMED = {
    "no_missing_values": "missing_count",
    "no_invalid_values": "invalid_count",
    "no_duplicate_values": "duplicate_count",
    "rows_exist": "row_count",
    "metric_expression": "metric",
    "metric_query": "metric",
}


def read(draft: Draft, root: Item) -> str:
    schema = draft.parts(root["schema"].text)[-1] if root["schema"] else None
    table = _table(draft, root["dataset"].text, schema)
    for column in (*root["columns"].items, None):
        for check in (column or root)["checks"].items:
            label = f"on {table.name}"
            if column:
                label += f".{column['name'].written}"
            with draft.test(check, f"a check {label}", table) as test:
                test.schema = draft.schema or schema
                kind, body = _split(check)
                test.label = f"{kind} {label}"
                test.name = body["name"].written if body["name"] else None
                prefix = f"{column['name'].written}_" if column else ""
                test.stem = re.sub(r"\W+", "_", prefix) + kind
                forms = Forms(draft.dialect, table).within(root["filter"]).within(root["filter_sql"])
                name = _column(forms, column, exact="type" not in check) if column else None
                test.rules = check_rules(forms, check, name, column or Item(None, check.place), "E", draft)
    for check in root["reconciliation"]["checks"].items:
        with draft.test(check, f"a reconciliation check on {table.name}", table):
            raise refusal("it reads another data source")
    return "soda-contract"


def _table(draft: Draft, written: str, schema: str | None) -> TableName:
    """Version 4 writes a path, whose names are exact."""
    if "/" not in written:
        return draft.table(written, schema)
    _, *before, name = written.split("/")
    table = TableName(before[-1] if before else draft.default_schema(), name)
    draft.databases[table].update(before[-2:-1])
    return table


def _column(forms: Forms, column: Item, *, exact: bool) -> str:
    if column["column_expression"]:
        return forms.value(column["column_expression"].text)
    return forms.language.quote(column["name"].text) if exact else forms.named(column["name"].text)


def _split(check: Item) -> tuple[str, Item]:
    if not check.is_mapping:
        return check.text, Item(None, check.place)
    if "type" in check:
        return check["type"].text, check
    if len(check.entries) != 1:
        raise refusal("it has several keys; its settings must be indented under it")
    return next(iter(check.entries.items()))


def check_rules(
    forms: Forms, check: Item, column: str | None, defaults: Item, severity: str, draft: Draft | None = None
) -> list[Settings]:
    kind, body = _split(check)
    if kind == "schema":
        raise refusal("it tests the table's columns, and a rule tests rows")
    body.only(*_KEYS, *(f"{key}_sql" for key in _KEYS))
    is_older = "type" in check
    threshold = body["threshold"] or body
    version = 3 if is_older else 4
    if body["threshold"]:
        threshold.only(*_OPERATORS, *_RANGES, "metric", "unit", "level")
    forms = forms.within(body["filter"] or body["filter_sql"])
    kind = _RENAMED.get(kind, kind)
    severity = "W" if threshold["level"].choice("fail", "warn") == "warn" else severity
    listed = (body["columns"] or body["column"]).items
    columns = [forms.named(item.text) if is_older else forms.language.quote(item.text) for item in listed]
    if column and not columns:
        columns = [column]
    limit = _limit(threshold)
    query = body["query"] or body["query_sql"]
    expression = body["expression"] or body["expression_sql"]
    percent = not is_older and threshold["metric"].choice("count", "percent") == "percent"
    if kind == "failed_rows":
        form = forms.query(forms.on_source(query.text)) if query else forms.fails(forms.condition(expression.text))
        of = forms.on_source(body["rows_tested_query"].text) if query and percent else None
        return limits.counted(forms, form, limit or limits.NONE, severity, percent=percent, of=of)
    if kind in ("missing", "invalid", "duplicate"):
        kind += "_percent" if percent else "_count"
    limit = limit or _default_limit(kind)
    if kind.startswith("freshness"):
        if is_older:
            unit = kind.removeprefix("freshness_in_").removesuffix("s")
        else:
            unit = threshold["unit"].choice("hour", *SECONDS)
        if unit not in SECONDS:
            raise refusal(f"{kind} has no translation")
        return Metrics(forms, columns, {}, version).fresh(limit, SECONDS[unit], severity)
    if kind == "metric" and query:
        return measured(forms, query.text, limit, severity, version)
    if kind == "metric":
        return limits.with_severity(forms.aggregate(limit.sql(forms.value(expression.text))), severity)
    settings: dict[str, Item] = {}
    for family in (MISSING, (*VALIDITY, *_REFERENCES)):  # a check's own settings replace the column's as a whole
        own = _settings(body, family)
        inherited = _settings(defaults, family)
        settings |= own or inherited
    reference = next((settings.pop(key) for key in _REFERENCES if key in settings), None)
    if reference and kind.startswith("invalid"):
        if settings or draft is None:
            raise reference.refusal("has no translation together with other settings")
        parent = _table(draft, reference["dataset"].text, forms.table.schema)
        key = reference["column"].text
        referred = forms.named(key) if is_older else forms.language.quote(key)
        form = forms.reference(columns, parent, [referred])
        return Metrics(forms, columns, {}, version).counted(form, limit, severity, percent=kind.endswith("percent"))
    if kind.startswith("missing"):
        settings = {key: item for key, item in settings.items() if key in MISSING}
    metric = body["function"].text.lower() if kind == "aggregate" else kind
    return Metrics(forms, columns, settings, version).rules(metric, limit, severity)


def _settings(part: Item, keys: Sequence[str]) -> dict[str, Item]:
    return {key: item for key in keys if (item := part[key] or part[f"{key}_sql"])}


def _default_limit(kind: str) -> Limit:
    if kind == "row_count":
        return Limit.read("> 0")
    if kind.endswith(("_count", "_percent")):
        return limits.NONE
    raise refusal("it has no threshold")


def _limit(threshold: Item) -> Limit | None:
    tests = [Bound(sign, threshold[key].number) for key, sign in _OPERATORS.items() if threshold[key]]
    ranges = [key for key in _RANGES if threshold[key]]
    if not ranges:
        return Limit(tuple(tests)) if tests else None
    given = threshold[ranges[0]]
    is_outer = "not" in ranges[0]
    ends = given.entries if given.is_mapping else given.items
    if tests or len(ranges) > 1 or len(ends) != 2:
        raise given.refusal("must have two ends, and stand alone")
    if given.is_mapping:
        given.only(*_SIGNS)
        return Limit(tuple(Bound(_SIGNS[key], end.number) for key, end in given.entries.items()), either=is_outer)
    inside = Limit((Bound(">=", given.items[0].number), Bound("<=", given.items[1].number)))
    return inside.negated() if is_outer else inside
