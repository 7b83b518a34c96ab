"""The quality rules of a data contract."""

import re
from collections.abc import Callable

from ruleroute.diagnostics import Diagnostics, refusal
from ruleroute.files import TextFile
from ruleroute.interop.importers import limits
from ruleroute.interop.importers.draft import Settings, Test
from ruleroute.interop.importers.forms import INERT, SOURCE, Form, Forms, all_of
from ruleroute.interop.importers.items import Item
from ruleroute.interop.importers.limits import Bound, Limit
from ruleroute.interop.importers.soda import contracts
from ruleroute.model.expression import Op, SqlError
from ruleroute.rules.file.document import read_document

_OPERATORS = {
    "mustBe": "=",
    "mustNotBe": "<>",
    "mustBeGreaterThan": ">",
    "mustBeGreaterOrEqualTo": ">=",
    "mustBeLessThan": "<",
    "mustBeLessOrEqualTo": "<=",
}
_SEVERITIES = {
    **dict.fromkeys(("error", "critical", "fail", "fatal", "high"), "E"),
    **dict.fromkeys(("warning", "warn", "medium"), "W"),
    **dict.fromkeys(("info", "information", "low"), "I"),
}
# The names of v3.0.
_OLDER = {"nullcheck": "nullvalues", "duplicatecount": "duplicatevalues", "validvalues": "invalidvalues"}
_COUNTING = re.compile(
    rf"select\s+count\((?:\*|1)\)\s+from\s+{re.escape(SOURCE)}(?: AS (\S+))?\s+where\s(.*)", re.I | re.S
)
_WRAPPED = re.compile(r"SELECT COUNT\(\*\) FROM \(\n(.*)\n\) AS bad", re.S)
_OBJECT = "ruleroute_object"
_KEYS = (
    *_OPERATORS,
    *"""mustBeBetween mustNotBeBetween type metric rule arguments validValues unit query engine implementation severity
    id name description dimension method tags businessImpact schedule scheduler customProperties
    authoritativeDefinitions""".split(),
)


def matches(forms: Forms, column: str, pattern: Item) -> str:
    """The standard's patterns are JavaScript's."""
    for escape in re.findall(r"\\.", pattern.written):
        if escape[-1] in "bBpPk":
            raise pattern.refusal(f"holds {escape}, which means something else in SQL")
    return forms.matches(column, pattern.written)


def own_settings(part: Item) -> Settings:
    """What an export has put beside the standard's keys."""
    found = (p["value"] for p in part["customProperties"].items if p["property"].data == "ruleroute")
    return {key: item.data for value in found for key, item in value.entries.items() if item}


def quality_rules(test: Test, forms: Forms, rule: Item, column: str | None, column_of: Callable[[str], str]) -> None:
    rule.only(*_KEYS)
    kind = rule["type"].choice("library", "sql", "custom", "text")
    severity = _SEVERITIES[rule["severity"].choice(*_SEVERITIES)]
    named = rule["name"] or rule["id"]
    test.name = named.written if named else None
    own = own_settings(rule)
    if kind == "text":
        raise refusal("it is only a description")
    if kind == "custom":
        rules = _custom(forms, rule, column, severity)
    elif kind == "sql":
        rules = _sql(forms, rule, column, severity)
    else:
        metric = (rule["metric"] or rule["rule"]).text
        test.stem = f"{column or forms.table.name}_{re.sub('(?=[A-Z])', '_', metric).lower()}".replace('"', "")
        percent = rule["unit"].choice("rows", "percent") == "percent"
        if metric == "rowCount" and not percent:
            rule["arguments"].only()
            rules = limits.with_severity(limits.row_count(forms, _limit(rule)), severity)
        else:
            form = _library(forms, _OLDER.get(metric.lower(), metric.lower()), rule, column, column_of)
            rules = limits.counted(forms, form, _limit(rule), severity, percent=percent)
    said: Settings = {"message": " ".join(rule["description"].written.split())} if rule["description"] else {}
    test.rules = [settings | said | own for settings in rules]


def _limit(rule: Item) -> Limit:
    given = [Limit.of(symbol, rule[key].number) for key, symbol in _OPERATORS.items() if rule[key]]
    for key in ("mustBeBetween", "mustNotBeBetween"):
        if not rule[key]:
            continue
        if len(ends := rule[key].items) != 2:
            raise rule[key].refusal("must have two numbers")
        inside = Limit((Bound(">", ends[0].number), Bound("<", ends[1].number)))
        given.append(inside if key == "mustBeBetween" else inside.negated())
    if len(given) > 1 and any(limit.either for limit in given):
        raise refusal("it has more than one operator")
    if not given and not rule["rule"]:
        raise refusal("it has no operator, such as mustBe")
    if len(given) > 1:
        return Limit(tuple(test for limit in given for test in limit.tests))
    return given[0] if given else limits.NONE


def _library(forms: Forms, metric: str, rule: Item, column: str | None, column_of: Callable[[str], str]) -> Form:
    arguments = rule["arguments"]
    if metric == "duplicatevalues":
        arguments.only("properties")
        keys = [column_of(item.text) for item in arguments["properties"].items]
        if column and not keys:
            keys = [column]
        return forms.unique(keys, surplus=True)
    if column is None or metric not in ("nullvalues", "missingvalues", "invalidvalues"):
        raise refusal(f"the metric {(rule['metric'] or rule['rule']).text} has no translation here")
    if metric == "nullvalues":
        arguments.only()
        return forms.not_null(column)
    if metric == "missingvalues":
        arguments.only("missingValues")
        values = arguments["missingValues"].items
        listed = ", ".join(forms.constant(value) for value in values if value)
        if not listed:
            return forms.not_null(column)
        if all(values):
            return forms.fails(f"{column} IN ({listed})")
        return forms.fails(f"{column} IS NULL OR {column} IN ({listed})")
    arguments.only("validValues", "pattern")
    given = arguments["validValues"] or rule["validValues"]
    pattern = arguments["pattern"]
    if not pattern:
        if not given.items:
            raise refusal("it has neither validValues nor a pattern")
        return forms.listed(column, [value.written for value in given.items if value])
    listed = ", ".join(forms.constant(value) for value in given.items if value)
    among = f"{column} IN ({listed})" if listed else None
    return forms.holds(all_of([among, matches(forms, column, pattern)]))


def _sql(forms: Forms, rule: Item, column: str | None, severity: str) -> list[Settings]:
    def filled(found: re.Match[str]) -> str:
        if found[1] in ("property", "column", "field") and not column:
            raise refusal(f"{found[0]} stands for nothing outside a property")
        if found[1] in ("object", "table", "model"):
            return _OBJECT
        return column if found[1] and column else found[0]

    written = re.sub(rf"{INERT}|\$?\{{(object|table|model|property|column|field)}}", filled, rule["query"].written)
    # Beside the placeholder, or in a query that an export wrote, the table's own name means the table.
    called = _OBJECT if _OBJECT in written or _WRAPPED.fullmatch(written) else None
    written = forms.on_source(written, called)
    query = forms.query(written.replace(_OBJECT, forms.language.quote(forms.table.name))).bad_rows
    limit = _limit(rule)
    if form := _of_rows(forms, query):
        return limits.counted(forms, form, limit, severity)
    if inner := _WRAPPED.fullmatch(query):
        return limits.counted(forms, forms.query(inner[1]), limit, severity)
    if re.fullmatch(rf"select\s+count\(\*\)\s+from\s+{re.escape(SOURCE)} AS \S+", query, re.I):
        return limits.with_severity(limits.row_count(forms, limit), severity)
    return limits.measured(forms, query, limit, severity)


def _of_rows(forms: Forms, query: str) -> Form | None:
    """A plain count of the object's bad rows is a rule on rows, and so may become a constraint."""
    found = _COUNTING.fullmatch(query)
    if not found or found[1] != forms.language.quote(forms.table.name):
        return None
    try:
        bad = forms.language.parse(found[2].replace(SOURCE, forms.qualified(forms.table)))
    except SqlError:
        return None
    inner = re.fullmatch(r"NOT \((.*)\)", bad.sql, re.S) if bad.tree.op is Op.NOT else None
    try:
        return forms.holds(forms.condition(inner[1])) if inner else forms.fails(bad.sql)
    except SqlError:  # the brackets were no pair
        return forms.fails(bad.sql)


def _custom(forms: Forms, rule: Item, column: str | None, severity: str) -> list[Settings]:
    engine = rule["engine"].one_of("soda", "ruleroute")
    body = rule["implementation"]
    if not body.is_mapping:
        body = Item(read_document(TextFile(rule.place.file, body.written), Diagnostics()), body.place, body.key)
    if engine == "ruleroute":
        return [{key: item.data for key, item in body.entries.items() if item}]
    return contracts.check_rules(forms, body, column, Item(None, body.place), severity)
