"""Reads a table's list of rules, and names those that have no name."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from ruleroute.diagnostics import Diagnostics, InputError
from ruleroute.model.batch import BatchTest, Freshness
from ruleroute.model.conditions import Condition, ForeignKey, NotNull, Unique, expressions_of, meaning
from ruleroute.model.expression import Op
from ruleroute.model.names import digest
from ruleroute.model.patterns import without_tenant
from ruleroute.model.rules import Rule, Severity
from ruleroute.rules.file import fields as read
from ruleroute.rules.file.batch_kinds import BATCH_KINDS, meaning_of
from ruleroute.rules.file.document import Value
from ruleroute.rules.file.examples import examples_for, read_examples
from ruleroute.rules.file.fields import Fields, Sql
from ruleroute.rules.file.kinds import KINDS

COMMON_KEYS = ("name", "message", "severity", "where", "constraint", "route", "tolerate", "tags", "owner", "examples")
SEVERITIES = {
    "E": Severity.ERROR,
    "W": Severity.WARNING,
    "I": Severity.INFO,
    "error": Severity.ERROR,
    "warning": Severity.WARNING,
    "warn": Severity.WARNING,
    "info": Severity.INFO,
    "information": Severity.INFO,
}
_ROUTES: dict[str, Literal["pipeline", "constraint", "check"]] = {
    "pipeline": "pipeline",
    "constraint": "constraint",
    "check": "check",
}
_ALL_KINDS = {name: kind.keys for name, kind in KINDS.items()} | {name: kind.keys for name, kind in BATCH_KINDS.items()}
_KIND_KEYS = {key: None for keys in _ALL_KINDS.values() for key in keys}


def read_rule(value: Value, sql: Sql, found: Diagnostics, tenant: str | None = None) -> list[Rule]:
    """One item of a list. Its `tenant` has no part in a name, so that all tenants' rules are called alike."""
    try:
        return _read_entry(Fields(read.mapping(value, "- not_null: customer_id"), found), sql, tenant)
    except InputError as error:
        found.add(*error.diagnostics)
        return []


def joined(lists: Sequence[Sequence[Rule]], found: Diagnostics) -> tuple[Rule, ...]:
    """A table's rules. One that an earlier list has in just the same words counts once."""
    rules: list[Rule] = []
    for listed in lists:
        earlier = {rule.name: rule for rule in rules}
        rules += (r for r in listed if r.name not in earlier or replace(earlier[r.name], place=r.place) != r)
    return _with_distinct_names(rules, found)


def _read_entry(fields: Fields, sql: Sql, tenant: str | None) -> list[Rule]:
    fields.allow([*_ALL_KINDS, *COMMON_KEYS, *_KIND_KEYS])
    kind = _kind(fields)
    name = fields.get("name", read.label)
    severity = fields.get("severity", read.choice("severity", SEVERITIES)) or Severity.ERROR
    where = fields.get("where", sql.expression)
    message = fields.get("message", read.text)
    constraint = fields.get("constraint", lambda v: sql.identifier(read.text(v), v.place, "ck_customer_adult"))
    route = fields.get("route", read.choice("route", _ROUTES))
    tolerate = fields.get("tolerate", read.threshold)
    reject_parent = bool(fields.get("reject_parent", read.flag))
    if route == "check" and kind not in ("check", "fail_when", None):
        fields.error(
            "`route: check` is for a predicate", fields.places["route"], "Write it as `check`, or remove this."
        )
    tags = tuple(fields.each("tags", read.label))
    owner = fields.get("owner", read.label)
    examples = read_examples(fields, kind, sql)
    if kind in BATCH_KINDS:
        _refuse_row_keys(fields, kind, route)
    # A fault so far leaves the condition worth checking against the schema.
    fields.failed = False
    conditions: list[tuple[Condition, BatchTest | None]] = []
    if kind in BATCH_KINDS:
        conditions += BATCH_KINDS[kind].read(fields, sql)
    elif kind:
        conditions += ((condition, None) for condition in KINDS[kind].read(fields, sql))
    if fields.failed or not kind:
        return []
    if constraint and len(conditions) > 1:
        remedy = "Write one rule for each column, or remove `constraint`."
        fields.error("several columns cannot share one constraint name", fields.places["constraint"], remedy)
        constraint = None
    if tolerate and not tolerate.amount:
        tolerate = None
    if kind in BATCH_KINDS:
        route = "pipeline"
    rules = []
    for condition, batch in conditions:
        hashed = meaning(condition, where)
        if batch:
            hashed += f"\0{meaning_of(batch)}"
        fingerprint = digest(hashed)
        if isinstance(batch, Freshness) and not batch.error_after and severity is Severity.ERROR:
            severity = Severity.WARNING
        if name and isinstance(condition, NotNull) and len(conditions) > 1:
            rule_name = f"{name}_{condition.column}"
        else:
            if tenant:
                hashed = without_tenant(hashed.replace(f"{sql.language.quote(tenant)}.", "*."), tenant)
            rule_name = (
                name or constraint or _derived_name(kind, condition, digest(hashed), conditional=where is not None)
            )
        rules.append(
            Rule(
                rule_name,
                condition,
                fields.key_place(kind),
                fingerprint,
                severity=severity,
                where=where,
                message=message,
                constraint=constraint,
                route=route,
                batch=batch,
                tags=tags,
                owner=owner,
                examples=examples_for(condition, [other for other, _ in conditions], examples),
                tolerate=tolerate,
                reject_parent=reject_parent,
                places=fields.places,
            )
        )
    return rules


def _refuse_row_keys(fields: Fields, kind: str, route: str | None) -> None:
    keys = ["constraint"]
    if route == "constraint":
        keys.append("route")
    if kind != "query":
        keys.append("tolerate")
    for key in keys:
        if key in fields:
            message = f"`{key}` does not apply to `{kind}`, which judges the batch as a whole"
            fields.error(message, fields.key_place(key), "Remove it.")


def _kind(fields: Fields) -> str | None:
    kinds = [key for key in fields.mapping.entries if key in _ALL_KINDS]
    if not kinds:
        if not fields.failed:
            remedy = f"Add one of: {', '.join(_ALL_KINDS)}. If these keys go with the rule above, remove the `-`."
            fields.error("the rule does not say what to test", fields.mapping.place, remedy)
        return None
    for other in kinds[1:]:
        message = f"one rule cannot be both `{kinds[0]}` and `{other}`"
        fields.error(message, fields.key_place(other), "Start a new rule with `- `.")
    for key in _KIND_KEYS:
        if key in fields and not any(key in _ALL_KINDS[kind] for kind in kinds):
            takers = " or ".join(name for name, keys in _ALL_KINDS.items() if key in keys)
            remedy = f"Remove it. It belongs to {takers}."
            fields.error(f"`{key}` does not apply to `{kinds[0]}`", fields.key_place(key), remedy)
    return kinds[0]


def _derived_name(kind: str, condition: Condition, fingerprint: str, *, conditional: bool) -> str:
    """A name that depends on this rule alone. Where columns and kind do not identify it, a hash does."""
    match condition:
        case NotNull(column):
            columns = [column]
        case ForeignKey():
            columns = list(condition.columns)
        case _:
            nodes = (node for e in expressions_of(condition) for node in e.tree.walk())
            columns = list(dict.fromkeys(node.text for node in nodes if node.op is Op.NAME))
    if isinstance(condition, Unique):
        plain = condition.columns is not None and condition.max_occurrence == 1
    else:
        plain = kind not in ("check", "fail_when", "query")
    words = []
    if kind != "primary_key":
        words += columns if plain else columns[:2]
    words.append("check" if kind == "fail_when" else kind)
    if conditional or not plain:
        words.append(fingerprint[:6])
    return re.sub(r"\W+", "_", "_".join(words))


def _with_distinct_names(rules: list[Rule], found: Diagnostics) -> tuple[Rule, ...]:
    taken: dict[str, Rule] = {}
    for rule in rules:
        if "name" in rule.places and (first := taken.setdefault(rule.name, rule)) is not rule:
            there = first.place_of("name")
            where = f"on line {there.line}" if there.file == rule.place.file else f"at {there}"
            message = f"duplicate rule name {rule.name!r}, first {where}"
            found.error(message, rule.place_of("name"), "Give each rule of a table its own name.")
    distinct = []
    for rule in rules:
        name = rule.name
        number = 1
        while "name" not in rule.places and name in taken:
            number += 1
            name = f"{rule.name}_{number}"
        if taken.setdefault(name, rule) is rule:
            distinct.append(replace(rule, name=name) if number > 1 else rule)
    return tuple(distinct)
