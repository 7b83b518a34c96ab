"""The views that are created inside a CREATE SCHEMA, as statements of their own."""

import re
from collections.abc import Iterator
from typing import Any

from pglast import ast, parse_sql
from pglast.parser import ParseError
from pglast.stream import RawStream
from pglast.visitors import Visitor

_SCHEMA = re.compile(r"\bCREATE\s+SCHEMA\b.*\bVIEW\b", re.I | re.S)


class _Relations(Visitor):
    def __init__(self) -> None:
        self.named: list[ast.RangeVar] = []
        self.ctes: set[str | None] = set()

    def visit_RangeVar(self, _: Any, node: ast.RangeVar) -> None:
        self.named.append(node)

    def visit_CommonTableExpr(self, _: Any, node: ast.CommonTableExpr) -> None:
        self.ctes.add(node.ctename)


def with_views_apart(sql: str) -> Iterator[str]:
    yield sql
    try:
        schema: Any = parse_sql(sql)[0].stmt if _SCHEMA.search(sql) else None
    except (ParseError, IndexError):
        return
    if not getattr(schema, "schemaElts", None):
        return
    views = [element for element in schema.schemaElts if isinstance(element, ast.ViewStmt)]
    tables = [element.relation for element in schema.schemaElts if isinstance(element, ast.CreateStmt)]
    own = {name.relname for name in (*tables, *(view.view for view in views)) if name}
    for view in views:
        relations = _Relations()
        relations(view)
        # The new schema comes first on the search path.
        for relation in relations.named:
            if not relation.schemaname and relation.relname in own - relations.ctes:
                relation.schemaname = schema.schemaname or schema.authrole.rolename
        yield RawStream()(view)
