"""What SQL Server's types mean for a check: which values may not convert, and which texts are dates or numbers."""

import re
from collections.abc import Iterator
from dataclasses import replace

from ruleroute.diagnostics import Diagnostic, InputError
from ruleroute.model.checks import TableCheck
from ruleroute.model.conventions import Notation
from ruleroute.model.expression import Node, Op
from ruleroute.model.schema import Column
from ruleroute.model.value_types import MOMENTS, NUMBERS, TEXTS, Family
from ruleroute.sources.values.casts import read_as
from ruleroute_sqlserver.language.types import MONEY, TYPE_PREFIX, family_of, own_type
from ruleroute_sqlserver.sql.values import fits

# By the target's family. The server would also take a number for days since 1900, which no source means.
_SOURCES = {
    **dict.fromkeys((Family.INTEGER, Family.DECIMAL, Family.BOOLEAN), (*NUMBERS, Family.BOOLEAN, Family.BINARY)),
    **dict.fromkeys((Family.FLOAT, Family.REAL), (*NUMBERS, Family.BOOLEAN)),
    **dict.fromkeys(MOMENTS, MOMENTS),
    Family.TIME: (Family.TIME, Family.TIMESTAMP, Family.ZONED),
    Family.UUID: (Family.UUID, Family.BINARY),
}
# These convert only to and from text and bytes.
_APART = ("xml", "hierarchyid", "geography", "geometry", "vector", "json")
_NOTATIONS = {
    **dict.fromkeys(NUMBERS, Notation.NUMBER),
    **dict.fromkeys(MOMENTS, Notation.DATE),
    Family.INTEGER: Notation.INTEGER,
}
_STANDARD_NAMES: dict[tuple[Op, tuple[str, ...]], tuple[str, ...]] = {
    (Op.CALL, ("isnull",)): ("coalesce",),
    (Op.OPERATOR, ("+",)): ("||",),
}
_CALL = re.compile(r"\.[^.(]+\(")
_NAME = re.compile(r"\[((?:[^]]|]])+)]|(\w+)")


class SqlServerTypes:
    tries_indexes = False

    def fallible(self, check: TableCheck) -> list[str]:
        """Raises InputError for a pair of types that does not convert. Even TRY_CONVERT would raise on that."""
        assert check.target
        if problems := list(_inconvertible(check)):
            raise InputError(*problems)
        return [name for name, column in check.target.columns.items() if _is_fallible(check, column)]

    def generated_from(self, check: TableCheck, name: str) -> list[str]:
        assert check.target
        formula = check.target.columns[name].generated or ""
        words = {word.lower() for parts in _NAME.findall(formula) for word in parts}
        return [other for other in check.target.columns if other.lower().replace("]", "]]") in words]

    def is_text(self, column: Column) -> bool:
        return family_of(column.type) in TEXTS

    def read_as(self, tree: Node, stored_in: Column | None) -> Iterator[tuple[Node, Notation]]:
        notation = _notation_of(stored_in.type) if stored_in else None
        return read_as(_in_standard_terms(tree), notation, lambda kind: _notation_of(TYPE_PREFIX + kind.text))


def is_computed(check: TableCheck, column: Column) -> bool:
    """Whether the run itself gives a generated column its values."""
    is_known = check.staged and column.generated and column.name not in check.target_filled
    return bool(is_known) and not is_left_to_server(check, column)


def is_left_to_server(check: TableCheck, column: Column) -> bool:
    """DDL does not give a computed column's type, so `rows` computes it too. That cannot call a user's function."""
    return bool(check.staged and column.generated and not column.storage and not _CALL.search(column.generated))


def _is_fallible(check: TableCheck, column: Column) -> bool:
    expression = check.mapping.get(column.name)
    if expression is None:
        return is_computed(check, column)
    return expression.column is None or not fits(check.readable.columns[expression.column], column)


def _inconvertible(check: TableCheck) -> Iterator[Diagnostic]:
    assert check.source
    assert check.target
    for name, expression in check.mapping.items():
        if expression.column is None:
            continue
        given = check.readable.columns[expression.column]
        wanted = check.target.columns[name]
        if not _converts(given, wanted):
            said = f"{given.name} of {check.source.name} is {given.storage}, which does not convert to the "
            said += f"{wanted.storage} of {name} in {check.name}"
            remedy = f"Say how, with `columns: {{{name}: {{from: ...}}}}`."
            yield Diagnostic(said, expression.place or check.table.spec.places["source"], remedy)


def _converts(given: Column, wanted: Column) -> bool:
    """True unless the opposite is certain."""
    if given.type == wanted.type or not (own_type(given.type) and own_type(wanted.type)):
        return True
    source = family_of(given.type)
    target = family_of(wanted.type)
    apart = [own_type(column.type) in _APART for column in (given, wanted)]
    if any(apart):
        return not all(apart) and not {source, target} & _SOURCES.keys()
    return target not in _SOURCES or source not in (*_SOURCES, Family.BINARY) or source in _SOURCES[target]


def _notation_of(type_name: str) -> Notation | None:
    return Notation.MONEY if own_type(type_name) in MONEY else _NOTATIONS.get(family_of(type_name))


def _in_standard_terms(node: Node) -> Node:
    """A CONVERT with a style says itself how its text is written."""
    node = node.with_args(tuple(map(_in_standard_terms, node.args)))
    if node.op is Op.CAST and len(node.args) > 2:
        return replace(node, op=Op.SPECIAL)
    return replace(node, name=_STANDARD_NAMES.get((node.op, node.name), node.name))
