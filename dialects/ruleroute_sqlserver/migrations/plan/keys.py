"""Unique keys, which are constraints or, to keep NULLs distinct, filtered indexes."""

from collections.abc import Collection, Iterator
from itertools import zip_longest
from typing import NamedTuple

from ruleroute.model.conditions import Unique
from ruleroute.model.expression import Expression, Node, Op
from ruleroute.model.schema import Column, Table
from ruleroute.model.steps import Addition, Existing
from ruleroute.model.value_types import NUMBERS, TEXTS, Family
from ruleroute_sqlserver.language.types import OLD_LONG_TYPES, family_of, own_type
from ruleroute_sqlserver.migrations.plan.marks import Part
from ruleroute_sqlserver.sql.conditions import key_sql
from ruleroute_sqlserver.sql.text import literal, qualified, quote, quote_all

_COMPARISONS = ("=", "<>", "<", "<=", ">", ">=")
# A whole number beyond 32 bits is written as a decimal.
_WHOLE = {"bit": range(2), "tinyint": range(2**8), "smallint": range(-(2**15), 2**15)}
_INT = range(-(2**31), 2**31)


class Creation(NamedTuple):
    part: Part
    sql: str
    is_filtered: bool = False


def filter_terms(where: Expression, table: Table | None) -> list[str] | None:
    """None if no index filter can say it."""
    terms = list(_terms(where.tree, table))
    return None if None in terms else list(filter(None, terms))


def _terms(node: Node, table: Table | None) -> Iterator[str | None]:
    match node:
        case Node(Op.AND):
            yield from (term for arg in node.args for term in _terms(arg, table))
        case Node(Op.IS_NULL, _, (Node(Op.OWN | Op.NAME) as column,)):
            yield f"{quote(column.text)} IS NULL"
        case Node(Op.NOT, _, (Node(Op.IS_NULL, _, (Node(Op.OWN | Op.NAME) as column,)),)):
            yield f"{quote(column.text)} IS NOT NULL"
        case Node(Op.NOT, _, (Node(Op.IN, _, (column, *items)),)):
            yield from (term for item in items for term in _terms(Node(Op.OPERATOR, ("<>",), (column, item)), table))
        case Node(Op.BETWEEN, _, (column, low, high)):
            for symbol, bound in ((">=", low), ("<=", high)):
                yield from _terms(Node(Op.OPERATOR, (symbol,), (column, bound)), table)
        case Node(Op.OPERATOR | Op.IN, _, (Node(Op.OWN | Op.NAME) as column, *items)) if (
            items
            and (node.op is Op.IN or node.text in _COMPARISONS)
            and all(i.op in (Op.NUMBER, Op.STRING) for i in items)
        ):
            known = table.columns.get(column.text) if table else None
            written = list(filter(None, (_constant(item, known) for item in items)))
            if len(written) < len(items):
                yield None
                return
            test = f"IN ({', '.join(written)})" if node.op is Op.IN else f"{node.text} {written[0]}"
            yield f"{quote(column.text)} {test}"
        case _:
            yield None


def _constant(node: Node, column: Column | None) -> str | None:
    """A filter may convert the constant, but not the column, as N'...' would a varchar and 0.5 an int."""
    kind = own_type(column.type) if column else ""
    family = family_of(column.type) if column and kind else Family.UNKNOWN
    if node.op is Op.NUMBER:
        return node.text if _takes_number(kind, family, node.text.lower()) else None
    text = literal(node.text)
    if text.startswith("(") or kind in OLD_LONG_TYPES or family is Family.BINARY:
        return None
    if family in TEXTS and not kind.startswith("n"):
        return text.removeprefix("N") if node.text.isascii() or not node.sugared else None
    if node.text.isascii() and not kind.startswith("n"):
        return text.removeprefix("N")
    return text


def _takes_number(kind: str, family: Family, number: str) -> bool:
    if family in (Family.INTEGER, Family.BOOLEAN) or "money" in kind:
        return number.lstrip("+-").isdecimal() and int(number) in _WHOLE.get(kind, _INT)
    if family in NUMBERS:
        return family is Family.FLOAT or "e" not in number
    return family in (Family.UNKNOWN, Family.OTHER)


def lacks_partition_column(table: Table, key: Collection[str]) -> bool:
    return any(column not in key for column in table.partition_key)


def _nullable(key: Unique, mandatory: frozenset[str]) -> list[str]:
    return [c for c in key.columns or () if c not in mandatory and not key.nulls_equal and not key.primary]


def _filter(key: Unique, where: Expression | None, mandatory: frozenset[str], table: Table | None) -> list[str]:
    terms = [f"{quote(column)} IS NOT NULL" for column in _nullable(key, mandatory)]
    if where:
        terms += filter_terms(where, table) or [where.sql]
    return list(dict.fromkeys(terms))


def _ordered_columns(key: Unique) -> str:
    columns = []
    for part, ordering in zip_longest(key.keys, key.orderings, fillvalue=None):
        if part and "DESC" in (ordering or "").upper():
            columns.append(f"{key_sql(part)} DESC")
        elif part:
            columns.append(key_sql(part))
    return ", ".join(columns)


def creation(addition: Addition, table: Table | None, *, online: bool) -> Creation:
    key = addition.condition
    assert isinstance(key, Unique)
    owner = qualified(addition.table)
    name = quote(addition.name)
    columns = _ordered_columns(key)
    options = " WITH (ONLINE = ON)" if online else ""
    if table and lacks_partition_column(table, key.columns or ()):
        # Left to itself the index is partitioned like its table, which such a key cannot be.
        options += " ON [default]"
    terms = _filter(key, addition.where, addition.mandatory, table)
    if terms or ((key.index or key.include) and not key.primary):
        sql = f"CREATE UNIQUE INDEX {name} ON {owner} ({columns})"
        if key.include:
            sql += f" INCLUDE ({quote_all(key.include)})"
        if terms:
            sql += f"\n        WHERE {' AND '.join(terms)}"
        return Creation(Part(addition.table, "INDEX", addition.name), sql + options, is_filtered=bool(terms))
    kind = "PRIMARY KEY NONCLUSTERED" if key.primary else "UNIQUE"
    sql = f"ALTER TABLE {owner} ADD CONSTRAINT {name} {kind} ({columns}){options}"
    return Creation(Part(addition.table, "CONSTRAINT", addition.name), sql)


def part_of(existing: Existing) -> Part:
    key = existing.condition
    if isinstance(key, Unique) and not key.primary:
        filtered = existing.evidence != "seen" and _filter(key, existing.constraint.where, existing.mandatory, None)
        if key.index or key.include or filtered:
            return Part(existing.table, "INDEX", existing.name)
    return Part(existing.table, "CONSTRAINT", existing.name)


def parts_of(existing: Existing) -> list[Part]:
    """All that it may be. Which of a key's columns could be NULL when it was made, only the catalog tells."""
    key = existing.condition
    likely = part_of(existing)
    if existing.evidence == "seen" or not isinstance(key, Unique) or existing.constraint.where:
        return [likely]
    if key.primary or key.nulls_equal or key.index or key.include:
        return [likely]
    return [likely, likely._replace(kind="CONSTRAINT" if likely.kind == "INDEX" else "INDEX")]


def filter_columns(addition: Addition) -> set[str]:
    key = addition.condition
    assert isinstance(key, Unique)
    columns = set(_nullable(key, addition.mandatory))
    if addition.where:
        columns.update(node.text for node in addition.where.tree.walk() if node.op is Op.OWN)
    return columns
