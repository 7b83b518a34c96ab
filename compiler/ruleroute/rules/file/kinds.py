"""Reads each kind of rule into the conditions that it stands for."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from ruleroute.diagnostics import InputError, Place, refusal
from ruleroute.model.conditions import (
    NO_ACTION,
    Condition,
    Deferrable,
    Exclusion,
    ForeignKey,
    NotNull,
    Predicate,
    Unique,
)
from ruleroute.model.expression import Expression, Node, Op
from ruleroute.model.names import TableName
from ruleroute.rules.file import fields as read
from ruleroute.rules.file.document import Scalar, Value
from ruleroute.rules.file.fields import Fields, Sql

_DEFERRABLE: dict[str, Deferrable | None] = {
    "true": "immediate",
    "false": None,
    "immediate": "immediate",
    "deferred": "deferred",
    "initially immediate": "immediate",
    "initially deferred": "deferred",
}
_ACTIONS = {action: action for action in (NO_ACTION, "restrict", "cascade", "set null", "set default")}
_action = read.choice("action", _ACTIONS)
# A name in either dialect's quotes, or one character of a bare one.
_NAME_PIECE = r'(?:"[^"]*"|\[[^]]*\]|[^"[(),])'


@dataclass(frozen=True)
class Kind:
    read: Callable[[Fields, Sql], list[Condition]]
    # The keys that only this kind of rule takes.
    keys: tuple[str, ...] = ()


class _KeyPart(NamedTuple):
    expression: Expression
    # Such as DESC.
    ordering: str


class _Reference(NamedTuple):
    parent: TableName
    columns: tuple[str, ...]


class _ExclusionElement(NamedTuple):
    part: _KeyPart
    operator: str


def read_columns(fields: Fields, sql: Sql, key: str) -> tuple[str, ...]:
    columns: list[str] = []
    for column, place in fields.each(key, sql.column):
        if column in columns:
            fields.error(f"column {column} is listed twice", place, "Remove one of them.")
        columns.append(column)
        fields.places[f"column {column}"] = place
    return tuple(columns)


def _column_expression(column: str, place: Place, sql: Sql) -> Expression:
    return Expression(sql.language.quote(column), Node(Op.NAME, (column,)), place)


def _deferrable(fields: Fields) -> Deferrable | None:
    return fields.get("deferrable", read.choice("deferrable mode", _DEFERRABLE))


def _not_null(fields: Fields, sql: Sql) -> list[Condition]:
    return [NotNull(column) for column in read_columns(fields, sql, "not_null")]


def _predicate(key: str, *, fails_on: bool) -> Kind:
    def read_predicate(fields: Fields, sql: Sql) -> list[Condition]:
        expression = fields.get(key, sql.expression)
        inherit, enforced = (fields.get(option, read.flag) is not False for option in ("inherit", "enforced"))
        return [Predicate(expression, fails_on, inherit, enforced)] if expression else []

    return Kind(read_predicate, ("inherit", "enforced"))


def _accepted_values(fields: Fields, sql: Sql) -> list[Condition]:
    column = fields.get("accepted_values", sql.column)
    values = fields.each("values", read.scalar)
    if "values" not in fields:
        fields.error("accepted_values needs `values`", fields.mapping.place, "Add `values: [new, paid]`.")
    elif len(values) == 1 and values[0].place == fields.places["values"] and "," in values[0].text:
        fields.error("`values` is one text, not a list", values[0].place, f"Write [{values[0].text}].")
    if not column or not values:
        return []
    # NULL passes anyway, and inside IN it would let every other value pass too.
    literals = dict.fromkeys(sql.language.literal(value.text) for value in values if not value.is_null)
    name = sql.language.quote(column.name)
    test = f"{name} IN ({', '.join(literals)})" if literals else f"{name} IS NULL"
    return [Predicate(sql.parse(test, column.place), fails_on=False)]


def _key(value: Value, sql: Sql) -> _KeyPart:
    """A column, which needs no quotes here even if it is a keyword, or an expression; and its ordering."""
    written, ordering = sql.language.split_key(read.text(value))
    if re.fullmatch(r"[^\W\d]\w*", written) and not read.scalar(value).rest.lstrip().startswith("#>"):
        column = sql.identifier(written, value.place, "email")
        return _KeyPart(_column_expression(column, value.place, sql), ordering)
    if re.fullmatch(rf"\(?{_NAME_PIECE}+(,{_NAME_PIECE}+)+\)?", written) and "'" not in written:
        remedy = f"Write a list: [{written.strip('()')}]"
        raise refusal("the parts of a key go in a YAML list", value.place, remedy)
    return _KeyPart(sql.expression(replace(read.scalar(value), text=written)), ordering)


def column_or_expression(value: Value, sql: Sql) -> Expression:
    """A keyword is a column's name here, unless it is a value in SQL, as current_date and null are."""
    try:
        return sql.expression(value)
    except InputError:
        if not re.fullmatch(r"[^\W\d]\w*", read.text(value)):
            raise
        return _column_expression(*sql.column(value), sql)


def _orderings(parts: list[_KeyPart]) -> tuple[str, ...]:
    orderings = tuple(part.ordering for part in parts)
    return orderings if any(orderings) else ()


def _keep(fields: Fields, sql: Sql) -> tuple[tuple[Expression, str], ...]:
    """An ORDER BY, as one text or as a list of its terms."""

    def terms(value: Value) -> list[_KeyPart]:
        written = read.text(value)
        parts = []
        depth = 0
        start = 0
        for found in re.finditer(r"""'[^']*'|"[^"]*"|[(\[]|[])]|,|$""", written):
            if found[0] in ("(", "["):
                depth += 1
            elif found[0] in (")", "]"):
                depth -= 1
            elif found[0] == "" or (found[0] == "," and not depth):
                term = written[start : found.start()]
                place = value.place.inside(written, start + len(term) - len(term.lstrip()))
                parts.append(_key(replace(read.scalar(value), text=term.strip(), place=place), sql))
                start = found.end()
        return parts

    return tuple((term.expression, term.ordering) for listed in fields.each("keep", terms) for term in listed)


def _unique(fields: Fields, sql: Sql) -> list[Condition]:
    parts = fields.each("unique", lambda value: _key(value, sql))
    unique = Unique(
        tuple(part.expression for part in parts),
        nulls_equal=bool(fields.get("nulls", read.choice("value", {"distinct": False, "equal": True}))),
        max_occurrence=fields.get("max_occurrence", read.positive_integer) or 1,
        index=bool(fields.get("index", read.flag) or _orderings(parts)),
        deferrable=_deferrable(fields),
        include=read_columns(fields, sql, "include"),
        orderings=_orderings(parts),
        keep=_keep(fields, sql),
    )
    if len(set(unique.keys)) < len(unique.keys) and not unique.index:
        fields.error("a part of the key is listed twice", fields.places["unique"], "Remove one of them.")
    if unique.deferrable and (unique.index or "where" in fields or unique.columns is None):
        fields.error(
            "this key needs a unique index, and an index cannot be deferred",
            fields.key_place("deferrable"),
            "Remove `deferrable`, or make the key plain columns without `where` and `index`.",
        )
    return [unique]


def _primary_key(fields: Fields, sql: Sql) -> list[Condition]:
    if "where" in fields:
        fields.error("a primary key covers every row", fields.key_place("where"), "Use `unique` with `where`.")
    columns = read_columns(fields, sql, "primary_key")
    keys = tuple(_column_expression(c, fields.places[f"column {c}"], sql) for c in columns)
    included = read_columns(fields, sql, "include")
    return [Unique(keys, primary=True, deferrable=_deferrable(fields), include=included, keep=_keep(fields, sql))]


def _foreign_key(fields: Fields, sql: Sql) -> list[Condition]:
    def references(value: Value) -> _Reference:
        written = read.text(value)
        parts = re.fullmatch(rf"({_NAME_PIECE}+)(?:\((.*)\))?", written, re.S)
        if not parts:
            raise refusal(f"cannot read {written!r}", value.place, "Write `references: ref.country (code)`.")
        names = []
        for piece in re.finditer(f"{_NAME_PIECE}+", parts[2] or ""):
            place = value.place.inside(written, parts.start(2) + piece.end() - len(piece[0].lstrip()))
            names.append(sql.identifier(piece[0], place, "code"))
            fields.places[f"parent {names[-1]}"] = place
        return _Reference(sql.table(parts[1], value.place), tuple(names))

    def on_delete(value: Value) -> tuple[str | None, tuple[str, ...]]:
        listed = re.fullmatch(r"(set[ _]\w+)\s*\((.*)\)", read.text(value), re.I)
        if not listed:
            return _action(value), ()
        names = tuple(sql.identifier(piece, value.place, "code") for piece in re.findall(f"{_NAME_PIECE}+", listed[2]))
        if not set(names) <= set(columns):
            raise refusal("only columns of the key can be set", value.place, f"Choose among {', '.join(columns)}.")
        return _action(Scalar(value.place, listed[1], plain=False)), names

    columns = read_columns(fields, sql, "foreign_key")
    reference = fields.get("references", references)
    # Without one the other keys are still read, so that all their faults are reported.
    parent, parent_columns = reference or _Reference(TableName("", ""), ())
    action, nulled = fields.get("on_delete", on_delete) or (None, ())
    key = ForeignKey(
        columns,
        parent,
        parent_columns,
        on_delete=action,
        on_update=fields.get("on_update", _action),
        deferrable=_deferrable(fields),
        match_full=bool(fields.get("match", read.choice("match type", {"simple": False, "full": True}))),
        on_delete_columns=nulled,
        enforced=fields.get("enforced", read.flag) is not False,
    )
    if "references" not in fields:
        remedy = "Add `references: ref.country (code)`."
        fields.error("foreign_key needs `references`", fields.mapping.place, remedy)
    return [key] if reference else []


def _exclusion(fields: Fields, sql: Sql) -> list[Condition]:
    def element(value: Value) -> _ExclusionElement:
        parts = re.fullmatch(r"(.*\S)\s+WITH\s*([-+*/<>=~!@#%^&|`?]+)", read.text(value), re.I | re.S)
        if not parts or "--" in parts[2] or "/*" in parts[2]:
            remedy = "For example: exclusion: [room WITH =, during WITH &&]"
            raise refusal("expected `expression WITH operator`", value.place, remedy)
        return _ExclusionElement(_key(Scalar(value.place, parts[1], plain=False), sql), parts[2])

    elements = fields.each("exclusion", element)
    parts = [element.part for element in elements]
    using = fields.get("using", lambda value: sql.identifier(read.text(value), value.place, "gist"))
    exclusion = Exclusion(
        tuple(part.expression for part in parts),
        tuple(element.operator for element in elements),
        _deferrable(fields),
        include=read_columns(fields, sql, "include"),
        orderings=_orderings(parts),
    )
    return [replace(exclusion, using=using) if using else exclusion]


KINDS = {
    "not_null": Kind(_not_null),
    "check": _predicate("check", fails_on=False),
    "fail_when": _predicate("fail_when", fails_on=True),
    "accepted_values": Kind(_accepted_values, ("values",)),
    "unique": Kind(_unique, ("nulls", "max_occurrence", "index", "deferrable", "include", "keep")),
    "primary_key": Kind(_primary_key, ("deferrable", "include", "keep")),
    "foreign_key": Kind(
        _foreign_key, ("references", "on_delete", "on_update", "deferrable", "match", "enforced", "reject_parent")
    ),
    "exclusion": Kind(_exclusion, ("deferrable", "using", "include")),
}
