"""One use of a generic test: its arguments, and what its configuration makes of the rows that it returns."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal

import yaml

from ruleroute.interop.importers import limits
from ruleroute.interop.importers.dbt.relations import Relations
from ruleroute.interop.importers.draft import Settings, Test
from ruleroute.interop.importers.forms import Form, Forms
from ruleroute.interop.importers.items import Item
from ruleroute.interop.importers.limits import Limit
from ruleroute.model.expression import Op
from ruleroute.model.names import TableName
from ruleroute.rules.file.document import Scalar

CONFIG = tuple(
    """severity where error_if warn_if fail_calc limit enabled tags meta alias store_failures store_failures_as
    database schema""".split()
)
# A manifest shows the `fail_calc` that some tests of dbt_utils give themselves.
_OWN_COUNTS = re.compile(
    r"count\(\*\)(\+coalesce\(abs\(sum\(casewhenwhich_diff=.*)?|(sum\()?coalesce\((diff_count|row_count_delta),0\)\)?"
)
_RELATIONS = ("to", "compare_model", "pk_table_name")
# dbt runs such an argument even without braces.
_BARE_CALL = re.compile(r"\s*(env_var|ref|var|source|doc)\s*\(.+\)\s*")


@dataclass
class Call:
    forms: Forms
    relations: Relations
    arguments: Mapping[str, Item]
    absent: Item
    read: set[str] = field(default_factory=set)

    def __getitem__(self, name: str) -> Item:
        self.read.add(name)
        return self.arguments.get(name, Item(None, self.absent.place, name))

    @property
    def column(self) -> str:
        return self.forms.column(self["column_name"].text)

    def flag(self, name: str, default: bool = False) -> bool:
        """For Jinja, any text in quotes is true."""
        value = self[name].value
        if isinstance(value, Scalar) and not value.plain:
            return bool(self[name].text)
        return self[name].flag(default)

    def sql(self, name: str) -> str:
        return self.forms.value(rendered(self[name]))

    def columns(self, name: str, *, exact: bool = False) -> list[str]:
        return [self.forms.column(item.text, exact=exact) for item in self[name].items]

    def text(self, item: Item) -> str:
        """dbt puts it between quotes as it is, so its user has doubled any that it holds."""
        return rendered(item).replace("''", "'")

    def values(self, name: str, *, quoted: bool) -> list[str]:
        """As SQL. null is left out: in a list it would let every value pass, and dbt takes it for the text None."""
        if not self[name].items:
            raise self[name].refusal("is missing")
        literal = self.forms.language.literal
        return [literal(self.text(v)) if quoted else self.forms.value(rendered(v)) for v in self[name].items if v]

    def table(self, name: str) -> TableName:
        return self.relations.called(self[name].written)

    def rows_of(self, name: str) -> str:
        return f"FROM {self.forms.qualified(self.table(name))}"

    def whole(self, name: str) -> Decimal:
        if self[name].number % 1:
            raise self[name].refusal("must be a whole number")
        return self[name].number

    def unit(self, name: str) -> str:
        return self[name].one_of("day", "second", "minute", "hour", "week", "month", "year")


def refuse_calls(name: str, argument: Item) -> None:
    if name in _RELATIONS:
        return
    for item in argument.items:
        if item.is_list:
            refuse_calls(name, item)
        elif item and not item.is_mapping and _BARE_CALL.fullmatch(item.written):
            raise item.refusal(f"holds a template, which is never run: {item.written[:60]}")


def rendered(item: Item) -> str:
    """dbt reads YAML 1.1 and prints what Python makes of it: `yes` is True, and 010 is 8."""
    is_plain = (
        isinstance(item.value, Scalar)
        and item.value.plain
        and re.fullmatch(r"[-+\w.]{1,40}(:[-+\w.]{1,20}){0,3}", item.text)
    )
    with suppress(ValueError, yaml.YAMLError):
        if is_plain and isinstance(value := yaml.safe_load(item.text), bool | int | float | date):
            return str(value)
    return item.text


Translator = Callable[[Call], Form]


def configured(test: Test, forms: Forms, form: Form, config: Mapping[str, Item]) -> list[Settings]:
    """A test that only warns, or tolerates some rows, never becomes a constraint."""

    def setting(key: str) -> Item:
        return config.get(key, Item(None, test.place, key))

    def passing(key: str) -> Limit:
        return Limit.read(setting(key).text).negated() if setting(key) else limits.NONE

    severity = "E" if setting("severity").choice("error", "warn") == "error" else "W"
    limit = passing("error_if" if severity == "E" else "warn_if")
    count = forms.value(setting("fail_calc").text) if setting("fail_calc") else None
    if count and _OWN_COUNTS.fullmatch("".join(setting("fail_calc").text.lower().split())):
        count = None
    named = {node.text for node in forms.language.parse(count).tree.walk() if node.op is Op.NAME} if count else set()
    if " AS n_records " in form.bad_rows:
        named.discard("n_records")
    if named:
        raise setting("fail_calc").refusal("reads a column that only dbt's own query has")
    is_plain = not count and limit.most(percent=False) == 0
    if setting("limit") and not (is_plain and setting("limit").number > 0):
        raise setting("limit").refusal("caps the number that its threshold is held against")
    warning = passing("warn_if")
    # Below the limit for errors, a tolerance gives a warning for any finding. Other limits need a rule each.
    is_tolerance = not count and bool(limit.most(percent=False)) and warning.most(percent=False) == 0
    is_covered = is_tolerance or warning == limit or (is_plain and warning.admits(0))
    rules = limits.counted(forms, form, limit, severity, count=count, graded=not is_tolerance)
    if not is_covered:
        rules += limits.counted(forms, form, warning, "W", count=count)
    tags: Settings = {"tags": [tag.text for tag in setting("tags").items]} if setting("tags").items else {}
    return [rule | tags for rule in rules]
