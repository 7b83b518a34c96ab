"""What a model or a source declares besides tests, alike in properties and in a manifest."""

import re
from dataclasses import replace

from ruleroute.diagnostics import refusal
from ruleroute.interop.importers import limits
from ruleroute.interop.importers.dbt.relations import Relations
from ruleroute.interop.importers.draft import Settings
from ruleroute.interop.importers.forms import SECONDS, Form, Forms
from ruleroute.interop.importers.items import Item
from ruleroute.model.privacy import COLUMN_KEYS


def column_sql(forms: Forms, column: Item) -> str:
    name = column["name"].text
    return forms.language.quote(name) if column["quote"].flag() else forms.named(name)


def read_constraints(relations: Relations, key: tuple[str, ...], of_table: Item, columns: list[Item]) -> None:
    """Those of a contract, and the columns' PII metadata."""
    draft = relations.draft
    known = relations.known[key]
    for owner in (*columns, None):
        constraints = owner["constraints"] if owner else of_table
        for constraint in constraints.items:
            with draft.test(constraint, f"a constraint on {key[-1]}") as test:
                test.table = relations.table(key)
                test.schema = None
                test.is_declared = True
                forms = Forms(draft.dialect, test.table)
                if owner:
                    own = [column_sql(forms, owner)]
                else:
                    own = [forms.named(column.text) for column in constraint["columns"].items]
                named: Settings = {"constraint": forms.named(constraint["name"].text)} if constraint["name"] else {}
                test.rules = [rule | named for rule in _constraint(relations, forms, constraint, own).rules]
    if isinstance(known, str):
        return
    for column in columns:
        meta = column["meta"].entries | column["config"]["meta"].entries
        said: Settings = {name: item.data for name, item in meta.items() if name in COLUMN_KEYS and item}
        if str(said.get("pii")).lower() in ("true", "false"):
            said["pii"] = meta["pii"].flag()
        if said:
            draft.classify(known, column_sql(Forms(draft.dialect, known), column), said)


def _constraint(relations: Relations, forms: Forms, constraint: Item, columns: list[str]) -> Form:
    kind = constraint["type"].one_of("not_null", "unique", "primary_key", "check", "foreign_key")
    if kind == "check":
        return forms.holds(forms.condition(constraint["expression"].text))
    if not columns:
        raise constraint["columns"].refusal("is missing")
    if kind == "foreign_key" and constraint["to"]:
        keys = [forms.named(key.text) for key in constraint["to_columns"].items]
        return forms.reference(columns, relations.called(constraint["to"].written), keys)
    if kind == "foreign_key":
        written = re.sub(
            r"\{\{\s*target\.schema\s*}}",
            lambda _: forms.language.quote(relations.schema),
            constraint["expression"].written,
        )
        if not (found := re.fullmatch(r"(.+?)\s*\(([^()]+)\)", written.strip())):
            raise constraint["expression"].refusal("must be a table with its columns in brackets")
        return forms.reference(
            columns, relations.called(found[1]), [forms.named(k.strip()) for k in found[2].split(",")]
        )
    if constraint["expression"]:
        raise constraint["expression"].refusal("has no translation here")
    if kind == "not_null":
        return replace(forms.not_null(columns[0]), rules=tuple(forms.not_null(c).rules[0] for c in columns))
    return forms.unique(columns) if kind == "unique" else forms.primary_key(columns)


def read_freshness(relations: Relations, key: tuple[str, ...], *levels: Item) -> None:
    """`levels` go from the most general, and a later one overrides what it names."""
    settings: dict[str, Item] = {}
    parts = (part for node in levels for part in (node, node["config"]))
    for level in parts:
        if level["freshness"]:
            settings |= level["freshness"].entries
        elif "freshness" in level:  # null switches off what is inherited
            settings = {name: item for name, item in settings.items() if name.startswith("loaded_at")}
        settings |= {name: level[name] for name in ("loaded_at_field", "loaded_at_query") if level[name]}
    ages = {name: item for name in ("warn_after", "error_after") if (item := settings.get(name)) and item["count"]}
    if not ages:
        return
    with relations.draft.test(next(iter(ages.values())), f"freshness of {'.'.join(key)}") as test:
        test.table = relations.table(key)
        test.stem = "freshness"
        test.schema = None
        if "loaded_at_field" not in settings or "loaded_at_query" in settings:
            raise refusal("it has no loaded_at_field")
        forms = Forms(relations.draft.dialect, test.table).within(settings.get("filter", Item(None, test.place)))
        column = forms.column(settings["loaded_at_field"].text)
        for name, severity in (("error_after", "E"), ("warn_after", "W")):
            if age := ages.get(name):
                seconds = age["count"].number * SECONDS[age["period"].one_of(*SECONDS)]
                test.rules += limits.with_severity(forms.no_older(column, seconds), severity)
