"""Finds the table behind a view that only picks columns and rows of it."""

from dataclasses import dataclass

from ruleroute.model.conditions import Predicate
from ruleroute.model.expression import Expression, Op, SqlError
from ruleroute.model.schema import Constraint, Table, ViewBase
from ruleroute.model.views import Projection
from ruleroute_sqlserver.language.parser import parse_expression
from ruleroute_sqlserver.language.tokens import Cursor, tokenize
from ruleroute_sqlserver.sql.conditions import with_own_columns
from ruleroute_sqlserver.sql.text import quote


@dataclass(frozen=True)
class PlainView:
    # The name of what it reads, with its schema if that is written.
    reads: list[str]
    # For each of its columns, the one that it shows, or None if it is computed. None for `SELECT *`.
    items: list[str | None] | None
    where: str | None
    has_check_option: bool

    def base(self, view: Table, below: Table) -> ViewBase | None:
        spelled = {name.lower(): name for name in below.columns}
        items = self.items or list(below.columns)
        if len(items) != len(view.columns):  # the table has changed under a `*`
            return None
        shown: dict[str, str] = {}
        for item, name in zip(items, view.columns, strict=True):
            if item and item.lower() in spelled:
                shown.setdefault(spelled[item.lower()], name)

        def renamed(sql: str) -> Expression | None:
            if any(node.op is Op.NAME and node.text not in shown for node in parse_expression(sql).tree.walk()):
                return None
            return parse_expression(with_own_columns(sql, lambda name: quote(shown[name])))

        option = None
        if self.has_check_option and self.where:
            where = with_own_columns(self.where, lambda name: quote(spelled.get(name.lower(), name)))
            holds = Predicate(parse_expression(f"CASE WHEN {where} THEN 1 ELSE 0 END = 1"), fails_on=False)
            option = Constraint(f"{view.name.name}_check_option", holds)
        return Projection(view, shown, renamed, self.where is not None, option).base(below)


def read_plain_view(definition: str) -> PlainView | None:
    try:
        return _read(Cursor(definition, [token for token in tokenize(definition) if token.key != ";"]))
    except SqlError:
        return None


def _read(cursor: Cursor) -> PlainView:
    while not cursor.take("AS"):
        cursor.next()
    cursor.expect("SELECT")
    if cursor.at("DISTINCT", "TOP"):
        cursor.fail("a column")
    items = None if cursor.take("*") else _items(cursor)
    cursor.expect("FROM")
    reads = cursor.dotted()
    if not (cursor.done or cursor.at("WHERE", "WITH")):
        cursor.take("AS")
        cursor.name()
    where = None
    if cursor.take("WHERE"):
        begin = cursor.position
        while not (cursor.done or cursor.at("WITH CHECK OPTION")):
            cursor.next()
        where = parse_expression(cursor.since(begin)).sql
    has_check_option = bool(cursor.take("WITH CHECK OPTION"))
    if not cursor.done or len(reads) > 2:
        cursor.fail("one table of this database")
    return PlainView(reads, items, where, has_check_option)


def _items(cursor: Cursor) -> list[str | None]:
    items = [_item(cursor)]
    while cursor.take(","):
        items.append(_item(cursor))
    return items


def _item(cursor: Cursor) -> str | None:
    if cursor.peek(1).key == "=":
        cursor.position += 2
    tree = parse_expression(cursor.value()).tree
    if not cursor.at(",", "FROM"):
        cursor.take("AS")
        cursor.next()
    return tree.text if tree.op is Op.NAME else None
