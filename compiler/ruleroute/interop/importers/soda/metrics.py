"""Soda's metrics, as all its formats have them. Their settings come under the names of the present contracts."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from ruleroute.diagnostics import refusal
from ruleroute.interop.importers import limits
from ruleroute.interop.importers.draft import Settings
from ruleroute.interop.importers.forms import Form, Forms, all_of
from ruleroute.interop.importers.items import Item
from ruleroute.interop.importers.limits import Limit
from ruleroute.model.expression import SqlError

_COMPARED = {
    "valid_min": ">=",
    "valid_max": "<=",
    "valid_length": "=",
    "valid_min_length": ">=",
    "valid_max_length": "<=",
}
MISSING = ("missing_values", "missing_regex", "missing_format")
VALIDITY = (
    "valid_values",
    "valid_regex",
    "valid_format",
    "invalid_values",
    "invalid_regex",
    "invalid_format",
    *_COMPARED,
)

_PLAIN = {"min": "min({})", "max": "max({})", "avg": "avg({})", "sum": "sum({})"}
_PHRASES = {
    "stddev_samp": "stddev_samp",
    "stddev_pop": "stddev_pop",
    "var_samp": "var_samp",
    "var_pop": "var_pop",
    "stddev": "stddev_samp",
    "variance": "var_samp",
}


@dataclass(frozen=True)
class Metrics:
    forms: Forms
    columns: Sequence[str]
    # Under the keys of MISSING and VALIDITY.
    settings: Mapping[str, Item]
    # Soda 4 counts duplicates as surplus rows, and not as groups. Soda 3 rounds its percentages.
    version: int = 3
    # Whether the check has a limit for warnings too.
    graded: bool = False
    # The check's own filter, where Soda 3 joins that to its test for NULL without brackets.
    loose_filter: str | None = None

    @property
    def column(self) -> str:
        if len(self.columns) != 1:
            raise refusal("it needs one column")
        return self.columns[0]

    def rules(self, metric: str, limit: Limit, severity: str, argument: str | None = None) -> list[Settings]:
        kind, _, unit = metric.rpartition("_")
        if self.settings and kind not in ("missing", "invalid", "valid"):
            raise next(iter(self.settings.values())).refusal(f"has no translation with {metric}")
        if metric == "row_count":
            return limits.with_severity(limits.row_count(self.forms, limit), severity)
        if kind in ("missing", "invalid", "valid", "duplicate") and unit in ("count", "percent"):
            # Where surplus rows are counted, one column's are a share of its values.
            is_of_values = kind == "duplicate" and self.version > 3 and len(self.columns) == 1
            of = f"SELECT count({self.column}) AS n {self.forms.source()}" if is_of_values else None
            return self.counted(self._rows(kind), limit, severity, percent=unit == "percent", of=of)
        return limits.with_severity(self.forms.aggregate(limit.sql(self._aggregate(metric, argument))), severity)

    def fresh(self, limit: Limit, seconds_each: int, severity: str) -> list[Settings]:
        if limit.either or len(limit.tests) != 1 or limit.tests[0].symbol not in ("<", "<="):
            raise refusal("a freshness needs one upper limit")
        form = self.forms.no_older(self.column, seconds_each * limit.tests[0].number, whole_days=self.version == 3)
        return limits.with_severity(form, severity)

    def counted(
        self, form: Form, limit: Limit, severity: str, *, percent: bool, of: str | None = None
    ) -> list[Settings]:
        if percent and self.version == 3:
            limit = limit.before_rounding(Decimal("0.01"))
        forms = self.forms.pasted(self.loose_filter) if self.loose_filter else self.forms
        return limits.counted(forms, form, limit, severity, percent=percent, of=of, graded=self.graded)

    def _aggregate(self, metric: str, argument: str | None) -> str:
        phrase = self.forms.language.phrase
        if (name := metric.removesuffix("_length")) in _PLAIN:
            value = self.column if name == metric else phrase("length", self.column)
            return _PLAIN[name].format(value)
        if metric == "percentile" and argument:
            return phrase("percentile_disc", self.column, argument)
        if metric not in _PHRASES:
            raise refusal(f"the metric {metric} has no translation")
        return phrase(_PHRASES[metric], self.column)

    def _rows(self, kind: str) -> Form:
        forms = self.forms
        if kind == "duplicate" and self.loose_filter:
            present = (f"{column} IS NOT NULL" for column in self.columns)
            return forms.pasted(*present, self.loose_filter).unique(self.columns, nulls_equal=True)
        if kind == "duplicate":
            surplus = self.version > 3
            return forms.unique(self.columns, nulls_equal=surplus and len(self.columns) > 1, surplus=surplus)
        missing = [*self._tests("missing")]
        if kind == "missing" and missing:
            return forms.fails(" OR ".join([f"{self.column} IS NULL", *missing]))
        if kind == "missing":
            return forms.not_null(self.column)
        for key, item in self.settings.items():
            is_read = key == "valid_values" and self.version > 3
            if key.endswith("values") and not all(item.items) and not is_read:
                raise item.refusal("holds null, with which Soda finds no invalid value; leave that out")
            if key == "valid_values" and not any(item.items):
                raise item.refusal("is empty")
        if kind == "valid" and self._tests("valid") and self._tests("invalid"):
            raise refusal("Soda passes over what is invalid where it counts what is valid; leave that out")
        if kind == "valid" and not (self._tests("valid") or self._tests("invalid")):
            return forms.fails(all_of([f"{self.column} IS NOT NULL", *(f"NOT ({test})" for test in missing)]))
        if not (valid := all_of([*self._tests("valid"), *(f"NOT ({test})" for test in self._tests("invalid"))])):
            raise refusal("it does not say which values are valid")
        if kind == "valid":
            return forms.fails(all_of([*(f"NOT ({test})" for test in missing), valid]))
        if self.settings.keys() == {"valid_values"} and not any(
            v.is_number for v in self.settings["valid_values"].items
        ):
            return forms.listed(self.column, [value.text for value in self.settings["valid_values"].items if value])
        if missing:
            return forms.holds(" OR ".join([*missing, f"({valid})"]))
        return forms.holds(valid)

    def _tests(self, kind: str) -> list[str]:
        forms = self.forms
        tests = []
        for key, item in self.settings.items():
            if not key.startswith(kind):
                continue
            if key in _COMPARED:
                value = forms.language.phrase("length", self.column) if key.endswith("length") else self.column
                tests.append(f"{value} {_COMPARED[key]} {forms.constant(item)}")
            elif key.endswith("values"):
                listed = ", ".join(forms.constant(value) for value in item.items if value)
                if listed:
                    tests.append(f"{self.column} IN ({listed})")
            elif key.endswith("format") and not item.is_mapping:
                raise item.refusal(
                    f"names Soda's own pattern {item.written}; give the regular expression that you mean"
                )
            else:
                pattern = item["regex"] if item.is_mapping else item
                tests.append(forms.matches(self.column, pattern.text))
        return tests


def measured(forms: Forms, query: str, limit: Limit, severity: str, version: int) -> list[Settings]:
    """Where the query gives no number, Soda 3 ends in an error, and Soda 4 gives no verdict."""
    if version == 3 and _has_several_columns(forms, query):
        raise refusal("its query gives several columns, of which Soda takes the last that is not NULL; leave one")
    return limits.measured(forms, forms.on_source(query), limit, severity, required=version == 3)


def _has_several_columns(forms: Forms, query: str) -> bool:
    try:
        tree = forms.language.parse(f"EXISTS ({forms.query(query).bad_rows}\n)").tree
    except SqlError:
        return False
    return len(tree.args[0].clauses().get("select", ())) > 1


def is_name(text: str) -> bool:
    return bool(re.fullmatch(r'[\w$"\[\]. -]+', text))
