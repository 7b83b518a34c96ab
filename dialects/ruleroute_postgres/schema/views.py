"""Finds the table behind a view that PostgreSQL writes through by itself."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from pglast import ast

from ruleroute.model.conditions import Predicate
from ruleroute.model.expression import Expression, Op
from ruleroute.model.names import TableName
from ruleroute.model.schema import Constraint, Table, ViewBase
from ruleroute.model.views import Projection
from ruleroute_postgres.language.parser import parse_expression
from ruleroute_postgres.schema.constraints import parse_statement, printed
from ruleroute_postgres.sql.conditions import with_own_columns
from ruleroute_postgres.sql.text import quote

# Each with the relation that it reads, down to the tables. 8 is INSERT, and code of the user's does not count.
PLAIN_VIEWS = """
WITH RECURSIVE views (oid) AS (
    SELECT unnest(%(tables)s::oid[])
    UNION SELECT refobjid FROM views JOIN pg_class c USING (oid) JOIN pg_rewrite r ON ev_class = c.oid
    JOIN pg_depend ON (classid, objid, refclassid) = ('pg_rewrite'::regclass, r.oid, 'pg_class'::regclass)
    WHERE relkind = 'v'
)
SELECT oid, pg_get_viewdef(oid), array_to_string(reloptions, ' ') LIKE '%%check_option%%'
FROM views JOIN pg_class c USING (oid)
WHERE CASE WHEN relkind = 'v' THEN pg_relation_is_updatable(oid, false) & 8 <> 0 END
  AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgtype & 68 = 68)
  AND NOT EXISTS (SELECT FROM pg_rewrite WHERE ev_class = c.oid AND ev_type = '3')"""


class PlainView:
    def __init__(self, definition: str, has_check_option: bool | None) -> None:
        self.query: Any = parse_statement(definition)
        self.has_check_option = bool(has_check_option)
        (read,) = self.query.fromClause
        self.reads = TableName(read.schemaname or "pg_catalog", read.relname)

    def base(self, view: Table, below: Table) -> ViewBase | None:
        """`below` is what it reads, itself with its base if that is a view."""
        shown: dict[str, str] = {}
        for target, name in zip(self.query.targetList, view.columns, strict=True):
            fields: Any = target.val.fields if isinstance(target.val, ast.ColumnRef) else [None]
            if isinstance(fields[-1], ast.String) and fields[-1].sval in below.columns:
                shown.setdefault(str(fields[-1].sval), name)
        where = self.query.whereClause
        option = None
        if where and self.has_check_option:
            test = parse_expression(f"({printed(where)}) IS TRUE")
            option = Constraint(f"{view.name.name}_check_option", Predicate(test, fails_on=False))
        return Projection(view, shown, partial(_renamed, shown), bool(where), option).base(below)


def _renamed(shown: Mapping[str, str], sql: str) -> Expression | None:
    if any(node.op is Op.NAME and node.text not in shown for node in parse_expression(sql).tree.walk()):
        return None
    return parse_expression(with_own_columns(sql, lambda name: quote(shown[name])))
