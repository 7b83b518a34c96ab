"""SodaCL."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal

from ruleroute.diagnostics import refusal
from ruleroute.interop.importers import limits
from ruleroute.interop.importers.draft import Draft, Test
from ruleroute.interop.importers.forms import SECONDS, Forms
from ruleroute.interop.importers.items import NUMBER, Item, item_of
from ruleroute.interop.importers.limits import Bound, Limit
from ruleroute.interop.importers.soda.metrics import MISSING, VALIDITY, Metrics, is_name, measured
from ruleroute.model.names import TableName
from ruleroute.rules.file.document import Items

_SECTION = re.compile(r"(checks for|filter|configurations for) (.+?)(?:\s+\[(.+)])?")
_METRIC = re.compile(r"(\w+)(?:\s*\((.*?)\))?(?:\s+using\s+(\S+))?\s*((?:[<>=!]|(?:not\s+)?between\b).*)?")
_BETWEEN = re.compile(rf"(not\s+)?between\s+([(\[])?\s*({NUMBER})\s+and\s+({NUMBER})\s*([])])?")
_REFERENCE = re.compile(r"values in \(?([^()]+?)\)? must exist in (\S+) \(?([^()]+)\)?")
# They change what is shown or sent, and no verdict.
_IDLE = ("name", "identity", "attributes", "samples limit", "samples columns", "collect failed rows")
# The sections that hold no checks.
_OTHER_SECTIONS = re.compile(r"variables$|(discover|sample) (datasets|tables)|profile columns")
_UNTRANSLATED = {
    "schema": "it tests the table's columns, and a rule tests rows",
    "change": "it compares with earlier scans; see the rule `volume`",
    "anomaly": "it compares with earlier scans; see the rule `volume`",
    "group": "it has no translation; write it as a `query`",
    "distribution": "it has no translation; write it as a `query`",
}


def read(draft: Draft, roots: Sequence[Item]) -> None:
    """As in one scan, a table's filters and configurations hold in every file. The latter go by the name as written."""
    sections = [(_SECTION.fullmatch(key), key, body) for root in roots for key, body in root.entries.items()]
    filters: dict[tuple[TableName, str], Item] = {}
    configured = defaultdict[str, dict[str, Item]](dict)
    for found, _, body in sections:
        if found and found[1] == "filter":
            filters[draft.table(found[2]), found[3]] = body
        elif found and found[1] == "configurations for":
            configured[found[2]] |= body.entries
    for found, key, body in sections:
        if found and found[1] == "checks for":
            for check in body.items:
                with draft.test(check, f"a check on {found[2]}") as test:
                    test.table = table = draft.table(item_of(found[2], body.place, "the table's name").text)
                    forms = Forms(draft.dialect, table)
                    if found[3] and (table, found[3]) not in filters:
                        raise refusal(f"the filter {found[3]} is in none of these files")
                    if found[3]:
                        forms = replace(forms, scope=forms.condition(filters[table, found[3]]["where"].text))
                    _read_check(draft, test, forms, check, configured[found[2]])
        elif key == "checks" or key.startswith("for each "):
            _read_unnamed(draft, key, body, configured)
        elif not found and not _OTHER_SECTIONS.match(key):
            with draft.test(body, f"the section `{key}`"):
                raise refusal("only checks of one data source, under `checks for` or `for each`, are translated")


def _read_unnamed(draft: Draft, key: str, body: Item, configured: Mapping[str, Mapping[str, Item]]) -> None:
    """A section whose key names no table: `checks`, or `for each`."""
    if key == "checks":
        for check in body.items:
            with draft.test(check, "a check") as test:
                test.table = _table_of(draft, check)
                _read_check(draft, test, Forms(draft.dialect, test.table), check, configured[""])
        return
    for check in body["checks"].items:
        for name in _each(body):
            with draft.test(check, f"a check on {name}" if name else "a check") as test:
                if name and (re.search("[%*]", name) or not is_name(name)):
                    raise refusal(f"`{name}` is a pattern, and the tables are not known here")
                test.table = draft.table(name) if name else _table_of(draft, check)
                _read_check(draft, test, Forms(draft.dialect, test.table), check, configured[name])


def _each(body: Item) -> list[str]:
    names = [item.written for item in (body["datasets"] or body["tables"]).items]
    included = [name.removeprefix("include ") for name in names if not name.startswith("exclude ")]
    return included if len(included) == len(names) else [", ".join(names)]


def _table_of(draft: Draft, check: Item) -> TableName:
    """Without --table, the first that its query reads."""
    queries = [item for body in check.entries.values() for key, item in body.entries.items() if key.endswith(" query")]
    found = re.search(r'(?i)\bfrom\s+([\w."]+)(?![\w."]*\))', queries[0].written) if queries else None
    return draft.table(found[1]) if found and not draft.given_table else draft.named_table(check.place)


def _read_check(draft: Draft, test: Test, forms: Forms, check: Item, configured: Mapping[str, Item]) -> None:
    if check.is_mapping and len(check.entries) != 1:
        raise refusal("it has several keys; its settings must be indented under it")
    written, body = next(iter(check.entries.items())) if check.is_mapping else (check.written, Item(None, check.place))
    test.label = f"{written} on {forms.table.name}"
    line = item_of(written.strip(), check.place, "the check").text
    test.name = body["name"].written if body["name"] else None
    if reason := _UNTRANSLATED.get(line.split(" ")[0]):
        raise refusal(reason)
    if found := _REFERENCE.fullmatch(line):
        body.only(*_IDLE)
        own = [forms.named(name.strip()) for name in found[1].split(",")]
        keys = [forms.named(name.strip()) for name in found[3].split(",")]
        test.rules = [*forms.reference(own, draft.table(found[2]), keys, full=True).rules]
    elif found := re.fullmatch(r"row_count same as (\S+)( in \S+)?", line):
        if found[2]:
            raise refusal("it reads another data source")
        body.only(*_IDLE)
        other = f"(SELECT count(*) FROM {forms.qualified(draft.table(found[1]))})"
        test.stem = "same_row_count"
        test.rules = [*forms.query(f"SELECT count(*) AS n {forms.source()} HAVING count(*) <> {other}").rules]
    elif line == "failed rows":
        body.only(*_IDLE, "fail condition", "fail query", "filter", "warn", "fail")
        forms = forms.within(body["filter"])
        test.stem = "failed_rows"
        if body["fail condition"] or not body["fail query"]:
            form = forms.fails(forms.condition(body["fail condition"].text))
        else:
            form = forms.query(forms.on_source(body["fail query"].text))
        levels = _levels("", body) if body["warn"] or body["fail"] else [("E", limits.NONE)]
        for severity, limit in levels:
            test.rules += limits.counted(forms, form, limit, severity, graded=len(levels) > 1)
    elif found := _METRIC.fullmatch(line):
        _read_metric(test, forms, found, body, configured)
    else:
        raise refusal("this kind of check has no translation")


def _read_metric(test: Test, forms: Forms, found: re.Match[str], body: Item, configured: Mapping[str, Item]) -> None:
    metric = found[1]
    names = [name.strip() for name in (found[2] or found[3] or "").split(",") if name.strip()]
    argument = str(item_of(names.pop(), body.place, "the share").number) if metric == "percentile" and names else None
    columns = [forms.named(name) for name in names]
    spoken = [key.replace("_", " ") for key in (*MISSING, *VALIDITY)]
    body.only(*_IDLE, *spoken, "filter", "warn", "fail", f"{metric} expression", f"{metric} query")
    settings = {key.replace(" ", "_"): body[key] for key in spoken if body[key]}
    if len(names) == 1 and metric != "freshness" and "duplicate" not in metric:
        settings = _merged(settings, configured, names[0])
    levels = _levels(found[4] or "", body, in_seconds=metric == "freshness")
    metrics = Metrics(forms.within(body["filter"]), columns, settings, graded=len(levels) > 1)
    if metric.startswith("duplicate") and forms.escapes(body["filter"]):
        metrics = replace(metrics, forms=forms, loose_filter=forms.condition(body["filter"].text))
    test.stem = re.sub(r"\W+", "", "_".join([*names, metric]))
    forms = metrics.forms
    for severity, limit in levels:
        if expression := body[f"{metric} expression"]:
            test.rules += limits.with_severity(forms.aggregate(limit.sql(forms.value(expression.text))), severity)
        elif query := body[f"{metric} query"]:
            test.rules += measured(forms, query.text, limit, severity, metrics.version)
        elif metric == "freshness":
            test.rules += metrics.fresh(limit, 1, severity)
        else:
            test.rules += metrics.rules(metric, limit, severity, argument)


def _merged(own: Mapping[str, Item], configured: Mapping[str, Item], column: str) -> dict[str, Item]:
    """A column's lists add to a check's, and its other settings give way. What it calls invalid, Soda passes over."""
    settings = dict(own)
    for key, item in configured.items():
        spoken, _, name = key.partition(" for ")
        setting = spoken.strip().replace(" ", "_")
        if name.strip() != column or setting.startswith("invalid") or not item:
            continue
        if setting not in (*MISSING, *VALIDITY):
            raise item.refusal("has no translation here")
        if setting.endswith("values") and setting in own:
            values = [value.value for value in (*own[setting].items, *item.items) if value.value]
            settings[setting] = replace(own[setting], value=Items(item.place, True, values))
        else:
            settings.setdefault(setting, item)
    return settings


def _levels(threshold: str, body: Item, *, in_seconds: bool = False) -> list[tuple[str, Limit]]:
    """Each severity, with what passes."""
    alerts = [(level, body[key].text.strip()) for key, level in (("fail", "E"), ("warn", "W")) if body[key]]
    if bool(threshold) == bool(alerts):
        raise refusal("it needs either a threshold, or `warn` and `fail`")
    if threshold:
        return [("E", _limit(threshold, in_seconds))]
    return [(level, _limit(text.removeprefix("when"), in_seconds).negated()) for level, text in alerts]


def _limit(text: str, in_seconds: bool) -> Limit:
    text = text.replace("%", "").strip()
    if in_seconds and (found := re.fullmatch(r"([<>]=?)\s*((?:\d+[dhm])+)", text)):
        units = {name[0]: seconds for name, seconds in SECONDS.items()}
        age = sum(int(count) * units[unit] for count, unit in re.findall(r"(\d+)(\w)", found[2]))
        return Limit.of(found[1], Decimal(age))
    if in_seconds:
        raise refusal(f"{text!r} is no age, such as < 2h")
    if not (found := _BETWEEN.fullmatch(text)):
        return Limit.read(text)
    low = Bound(">" if found[2] == "(" else ">=", Decimal(found[3]))
    high = Bound("<" if found[5] == ")" else "<=", Decimal(found[4]))
    inside = Limit((low, high))
    return inside.negated() if found[1] else inside
