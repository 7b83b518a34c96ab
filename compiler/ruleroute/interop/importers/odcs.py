"""Data contracts of the Open Data Contract Standard, version 3."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from ruleroute.diagnostics import closest, refusal
from ruleroute.interop.importers import limits
from ruleroute.interop.importers.draft import Draft, Settings, Test
from ruleroute.interop.importers.forms import SECONDS, Forms
from ruleroute.interop.importers.items import Item
from ruleroute.interop.importers.odcs_quality import matches, own_settings, quality_rules
from ruleroute.model.names import TableName
from ruleroute.model.privacy import SENSITIVITIES

_BOUNDS = {"minimum": ">=", "maximum": "<=", "exclusiveMinimum": ">", "exclusiveMaximum": "<"}
_SIZES = {"minLength": "length", "maxLength": "length", "minItems": "cardinality", "maxItems": "cardinality"}
# They say how a value is stored or printed, and demand nothing of it.
_DESCRIPTIVE = ("timezone", "defaultTimezone")
_DEMANDING = ("required", "unique", "primaryKey", "quality", "relationships", "logicalTypeOptions", "properties")
_UNITS = {
    **dict.fromkeys(("s", "sec", "second", "seconds"), "second"),
    **dict.fromkeys(("min", "minute", "minutes"), "minute"),
    **dict.fromkeys(("h", "hr", "hour", "hours"), "hour"),
    **dict.fromkeys(("d", "day", "days"), "day"),
    **dict.fromkeys(("y", "yr", "year", "years"), "year"),
}


def read(draft: Draft, root: Item) -> str | None:
    if not root["kind"] or root["kind"].written != "DataContract":
        return None
    if not root["apiVersion"].written.startswith("v3."):
        raise root["apiVersion"].refusal("is not v3", "Convert the contract to version 3 of the standard.")
    own = own_settings(root)
    if (dialect := own.pop("dialect", draft.dialect.name)) != draft.dialect.name:
        raise refusal(f"the contract's SQL is written for {dialect}", root.place, f"Add --dialect {dialect}.")
    draft.top |= own
    contract = _Contract(draft, root["schema"].items, draft.schema or _schema(draft, root["servers"]))
    first = len(draft.tests)
    for part in contract.objects:
        contract.read_object(part)
    for sla in root["slaProperties"].items:
        if sla["property"].written.lower() in ("freshness", "latency"):
            with draft.test(sla, sla["property"].written) as test:
                test.table, column = contract.element((sla["element"] or root["slaDefaultElement"]).text)
                unit = _UNITS[sla["unit"].one_of(*_UNITS)]
                if unit not in SECONDS and sla["value"].number % 1:
                    raise sla["value"].refusal("must be a whole number of years")
                form = contract.forms(test.table).freshness(column, sla["value"].number, unit)
                test.rules = [*form.rules]
    for test in draft.tests[first:]:
        test.schema = contract.schema
    return "odcs"


def _schema(draft: Draft, servers: Item) -> str | None:
    """That of the servers of this engine; without any, that of all servers, if they agree."""
    ours = [server for server in servers.items if str(server["type"].data).startswith(draft.dialect.name)]
    schemas = {server["schema"].data for server in ours or servers.items}
    if len(schemas) > 1 and (ours or any(draft.is_staging(TableName(str(name), "")) for name in schemas)):
        raise servers.refusal("do not agree on the schema", "Name it with --schema.")
    return draft.parts((ours or servers.items)[0]["schema"].text)[-1] if len(schemas) == 1 and all(schemas) else None


class _Element(NamedTuple):
    table: TableName
    column: str


@dataclass(frozen=True)
class _Contract:
    draft: Draft
    objects: Sequence[Item]
    schema: str | None

    def table(self, part: Item) -> TableName:
        return self.draft.table((part["physicalName"] or part["name"]).text, self.schema)

    def forms(self, table: TableName) -> Forms:
        return Forms(self.draft.dialect, table)

    def column(self, part: Item, name: str) -> str:
        """A property by its name or its id."""
        found = _called(part["properties"].items, name)
        physical = (found["physicalName"] or found["name"]).text if found else name
        return self.forms(self.table(part)).named(physical)

    def element(self, reference: str, *, foreign: bool = False) -> _Element:
        """With `foreign`, an object that the contract does not describe is a table of that name."""
        short = re.fullmatch(r"([^./#]+)\.([^./#]+)", reference)
        if not (found := short or re.fullmatch(r"/?schema/([^/]+)/properties/([^/]+)", reference)):
            raise refusal(f"{reference} is in another contract, or is nested")
        if part := _called(self.objects, found[1]):
            return _Element(self.table(part), self.column(part, found[2]))
        if not (foreign and short):
            raise refusal(f"the contract has no object {found[1]}")
        table = self.draft.table(found[1], self.schema)
        return _Element(table, self.forms(table).named(found[2]))

    def read_object(self, part: Item) -> None:
        draft = self.draft
        table = self.table(part)
        own = own_settings(part)
        forms = self.forms(table)
        properties = part["properties"].items
        if part["physicalType"] and part["physicalType"].written.lower() != "table":
            draft.unconstrained.add(table)
        for item in (part, *properties):
            self.list_misspelt_keys(item, table)
        of_key = own.pop("primaryKey", {})
        if own:
            draft.describe(table, **own)
        if keys := [p for p in properties if p["primaryKey"].flag()]:
            with draft.test(keys[0]["primaryKey"], f"primaryKey on {table.name}", table) as test:
                keys.sort(key=_position)
                _add(test, forms.primary_key([self.column(part, p["name"].text) for p in keys]).rules[0], of_key)
        for member in properties:
            self.read_property(part, member)
        for relationship in part["relationships"].items:
            self.read_relationship(part, relationship, None)
        for rule in part["quality"].items:
            with draft.test(rule, f"a quality rule on {table.name}", table) as test:
                quality_rules(test, forms, rule, None, lambda name: self.column(part, name))

    def list_misspelt_keys(self, part: Item, table: TableName) -> None:
        for key, item in part.entries.items():
            if key in (*_DEMANDING, "logicalType", "primaryKeyPosition"):
                continue
            if meant := closest(key, _DEMANDING, 0.8):
                with self.draft.test(item, f"{key} on {table.name}", table):
                    raise refusal(f"the standard has no such key; it has `{meant}`")

    def read_property(self, part: Item, member: Item) -> None:
        draft = self.draft
        table = self.table(part)
        own = own_settings(member)
        forms = self.forms(table)
        name = member["name"].text
        column = self.column(part, name)
        label = f"on {table.name}.{name}"
        for key, form in (("required", forms.not_null(column)), ("unique", forms.unique([column]))):
            if member[key].flag():
                with draft.test(member[key], f"{key} {label}", table) as test:
                    _add(test, form.rules[0], own.pop(key, {}))
        if (level := member["classification"]) and level.written.lower() in SENSITIVITIES:
            own = {"sensitivity": level.written.lower()} | own
        elif level:
            with draft.test(level, f"classification {label}", table):
                level.choice(*SENSITIVITIES)
        draft.classify(table, column, own)
        for key, option in member["logicalTypeOptions"].entries.items():
            if _demands(member, key, option):
                with draft.test(option, f"{key} {label}", table) as test:
                    test.stem = f"{name}_{re.sub('(?=[A-Z])', '_', key)}".lower()
                    test.rules = limits.with_severity(forms.holds(_option(forms, column, member, key)), "E")
        for relationship in member["relationships"].items:
            self.read_relationship(part, relationship, column)
        for rule in member["quality"].items:
            with draft.test(rule, f"a quality rule {label}", table) as test:
                quality_rules(test, forms, rule, column, lambda other: self.column(part, other))
        for nested in _nested_demands(member):
            with draft.test(nested, f"{nested.key} inside {table.name}.{name}", table):
                raise refusal("it is on a nested property, which is no column")

    def read_relationship(self, part: Item, relationship: Item, column: str | None) -> None:
        table = self.table(part)
        with self.draft.test(relationship, f"a relationship on {table.name}", table) as test:
            relationship["type"].choice("foreignkey")
            if column:
                own = [_Element(table, column)]
            else:
                own = [self.element(item.text) for item in relationship["from"].items]
            theirs = [self.element(item.text, foreign=True) for item in relationship["to"].items]
            if len({name for name, _ in own}) != 1 or len({name for name, _ in theirs}) != 1:
                raise refusal("each side must name the columns of one object")
            test.table = own[0].table
            form = self.forms(test.table).reference(
                [end.column for end in own], theirs[0].table, [end.column for end in theirs]
            )
            _add(test, form.rules[0], own_settings(relationship))


def _add(test: Test, rule: Settings, own: object) -> None:
    test.rules = [dict(rule)]
    if isinstance(own, dict):
        test.rules = [rule | own]


def _called(parts: Sequence[Item], name: str) -> Item | None:
    return next((p for key in ("name", "id", "physicalName") for p in parts if p[key] and p[key].written == name), None)


def _position(member: Item) -> Decimal:
    """Without a position, the order of the properties counts."""
    given = member["primaryKeyPosition"]
    return given.number if given and given.number >= 0 else Decimal("Infinity")


def _demands(member: Item, key: str, option: Item) -> bool:
    if key == "format":
        return bool(member["logicalType"]) and member["logicalType"].written == "string"
    is_switch = key == "uniqueItems" or (key.startswith("exclusive") and not re.search(r"\d", option.written))
    return key not in _DESCRIPTIVE and (not is_switch or (key == "uniqueItems" and option.flag()))


def _option(forms: Forms, column: str, member: Item, key: str) -> str:
    options = member["logicalTypeOptions"]
    phrase = forms.language.phrase
    if key in _BOUNDS:
        # In v3.0, exclusiveMinimum is true or false.
        switch = options[f"exclusive{key.title()}"]
        is_strict = bool(switch) and not re.search(r"\d", switch.written) and switch.flag()
        sign = _BOUNDS[key].removesuffix("=") if is_strict else _BOUNDS[key]
        return f"{column} {sign} {forms.constant(options[key])}"
    if key in _SIZES:
        sign = ">=" if key.startswith("min") else "<="
        return f"{phrase(_SIZES[key], column)} {sign} {options[key].number}"
    if key == "pattern":
        return matches(forms, column, options[key])
    if key == "multipleOf":
        return phrase("multiple_of", column, str(options[key].number))
    raise options[key].refusal("has no translation; write it as a `check`")


def _nested_demands(member: Item) -> Iterator[Item]:
    for inner in (*member["properties"].items, *member["items"].items):
        yield from (inner[key] for key in ("required", "unique") if inner[key].flag())
        yield from (*inner["quality"].items, *inner["relationships"].items, *inner["logicalTypeOptions"].items)
        yield from _nested_demands(inner)
