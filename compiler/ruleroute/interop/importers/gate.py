"""A quality gate's JSON: a few rules, which judge one data set as a whole."""

import re

from ruleroute.interop.importers import limits
from ruleroute.interop.importers.draft import Draft
from ruleroute.interop.importers.forms import SOURCE, Form, Forms
from ruleroute.interop.importers.items import Item

_KEYS = {"not_null": "column", "unique": "column", "min_rows": "value", "max_rows": "value", "custom_sql": "sql"}


def read(draft: Draft, root: Item) -> str:
    forms = Forms(draft.dialect, draft.named_table(root.place))
    if not root["fail_on_error"]:
        raise root["fail_on_error"].refusal("is missing", "Write true if a failure stops the load, or else false.")
    if holds := root["fail_on_error"].flag():
        draft.describe(forms.table, gate="batch")
    for rule in root["rules"].items:
        with draft.test(rule, "a rule", forms.table) as test:
            test.label = test.stem = rule["type"].text
            test.name = rule["label"].written if rule["label"] else None
            test.rules = limits.with_severity(_form(forms, rule), "E" if holds else "W")
    return "quality-gate"


def _form(forms: Forms, rule: Item) -> Form:
    kind = rule["type"].one_of(*_KEYS)
    rule.only("type", "label", "id", _KEYS[kind])
    given = rule[_KEYS[kind]]
    if kind == "custom_sql":
        return forms.query(re.sub(r"\{\{\s*upstream\s*}}", SOURCE, given.written))
    if kind in ("min_rows", "max_rows"):
        symbol = ">=" if kind == "min_rows" else "<="
        return limits.row_count(forms, limits.Limit.of(symbol, given.number))
    column = forms.named(given.text)
    return forms.not_null(column) if kind == "not_null" else forms.unique([column])
