"""Reads constraints and unique indexes from their SQL, be it a user's or the catalog's."""

from collections.abc import Callable, Sequence
from typing import Any

from pglast import parser
from pglast.enums import ConstrType
from pglast.stream import RawStream

from ruleroute.model.conditions import Condition, Deferrable, Exclusion, ForeignKey, Predicate, Unique
from ruleroute.model.expression import Expression, Node, Op
from ruleroute.model.names import TableName
from ruleroute.model.schema import Constraint
from ruleroute_postgres.language.parser import parse_expression, parse_statements
from ruleroute_postgres.text import quote

_ACTIONS = {"r": "restrict", "c": "cascade", "n": "set null", "d": "set default"}
# pglast's objects are built by unguarded recursion, so long text is first shown to the parser that has a guard.
_SURELY_SHALLOW = 5000


def parse_statement(sql: str) -> Any:
    """pglast's object for one statement. Raises SqlError."""
    if len(sql) > _SURELY_SHALLOW:
        parse_statements(sql)
    try:
        return parser.parse_sql(sql)[0].stmt
    except parser.ParseError:
        parse_statements(sql)
        raise


def printed(node: Any) -> str:
    return RawStream()(node)


def names(strings: Sequence[Any] | None) -> tuple[str, ...]:
    return tuple(string.sval for string in strings or ())


def column_key(column: str) -> Expression:
    return Expression(quote(column), Node(Op.NAME, (column,)))


def read_constraint(node: Any, sql: str, column: str | None, table_of: Callable[[Any], TableName]) -> Constraint | None:
    """`sql` is the statement that holds the node, and `column` the column on which it is written, if any."""
    own = (column,) if column else ()
    deferrable: Deferrable | None = "deferred" if node.initdeferred else "immediate" if node.deferrable else None
    condition: Condition
    where = None
    match node.contype:
        case ConstrType.CONSTR_CHECK:
            condition = Predicate(parse_expression(bracketed_after(sql, node.location, "CHECK")), fails_on=False)
        case ConstrType.CONSTR_PRIMARY | ConstrType.CONSTR_UNIQUE:
            condition = Unique(
                tuple(map(column_key, names(node.keys) or own)),
                primary=node.contype == ConstrType.CONSTR_PRIMARY,
                nulls_equal=node.nulls_not_distinct,
                deferrable=deferrable,
            )
        case ConstrType.CONSTR_FOREIGN:
            condition = ForeignKey(
                names(node.fk_attrs) or own,
                table_of(node.pktable),
                names(node.pk_attrs),
                _ACTIONS.get(node.fk_del_action),
                _ACTIONS.get(node.fk_upd_action),
                deferrable,
            )
        case ConstrType.CONSTR_EXCLUSION:
            keys = tuple(_key(element) for element, _ in node.exclusions)
            condition = Exclusion(keys, tuple(operator[-1].sval for _, operator in node.exclusions), deferrable)
            where = parse_expression(bracketed_after(sql, node.location, "WHERE")) if node.where_clause else None
        case _:
            return None
    return Constraint(node.conname, condition, where, validated=not node.skip_validation)


def read_index(node: Any, sql: str) -> Constraint:
    key = Unique(tuple(map(_key, node.indexParams)), nulls_equal=node.nulls_not_distinct, index=True)
    where = None
    if node.whereClause:
        keyword = next(token for token in parser.scan(sql) if token.name == "WHERE")
        where = parse_expression(sql[keyword.end + 1 :].strip())
    return Constraint(node.idxname, key, where)


def _key(element: Any) -> Expression:
    return column_key(element.name) if element.name else parse_expression(printed(element.expr))


def bracketed_after(sql: str, start: int, keyword: str) -> str:
    """The text in the brackets that follow a keyword: the author's own, which no printer has touched."""
    tokens = iter(parser.scan(sql[start:]))
    next(token for token in tokens if token.name == keyword)
    opening = next(token for token in tokens if token.name == "ASCII_40")
    depth = 1
    for token in tokens:
        depth += (token.name == "ASCII_40") - (token.name == "ASCII_41")
        if not depth:
            break
    return sql[start + opening.end + 1 : start + token.start].strip()
