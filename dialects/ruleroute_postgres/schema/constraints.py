"""Reads constraints and unique indexes from their SQL, be it a user's or the catalog's."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from pglast import parser
from pglast.enums import ConstrType, SortByDir, SortByNulls
from pglast.stream import RawStream

from ruleroute.model.conditions import Condition, Deferrable, Exclusion, ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.expression import Expression, Node, Op, SqlError
from ruleroute.model.names import TableName
from ruleroute.model.schema import Constraint, Storage
from ruleroute_postgres.language.parser import DOTTED_NAME, parse_expression, parse_statements
from ruleroute_postgres.sql.text import quote

_ACTIONS = {"r": "restrict", "c": "cascade", "n": "set null", "d": "set default"}
# pglast's objects are built by unlimited recursion, so long text is first shown to the parser that has a limit.
_SURELY_SHALLOW = 5000
# The scanner's names for ( and ).
_BRACKETS = {"ASCII_40": 1, "ASCII_41": -1}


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


def deferrable(node: Any) -> Deferrable | None:
    if node.initdeferred:
        return "deferred"
    return "immediate" if node.deferrable else None


def read_constraint(node: Any, sql: str, column: str | None, table_of: Callable[[Any], TableName]) -> Constraint:
    """`sql` is the statement that holds the node, and `column` the column on which it is written, if any."""
    own = (column,) if column else ()
    condition: Condition
    where = None
    enforced = node.is_enforced or node.contype not in (ConstrType.CONSTR_CHECK, ConstrType.CONSTR_FOREIGN)
    if node.without_overlaps or node.fk_with_period:
        raise SqlError("a rule cannot say WITHOUT OVERLAPS or PERIOD", node.location)
    match node.contype:
        case ConstrType.CONSTR_NOTNULL if not node.is_no_inherit:
            condition = NotNull((names(node.keys) or own)[0])
        case ConstrType.CONSTR_CHECK:
            test = parse_expression(bracketed_after(sql, node.location, "CHECK"))
            condition = Predicate(test, fails_on=False, inherit=not node.is_no_inherit, enforced=enforced)
        case ConstrType.CONSTR_PRIMARY | ConstrType.CONSTR_UNIQUE:
            condition = Unique(
                tuple(map(column_key, names(node.keys) or own)),
                primary=node.contype == ConstrType.CONSTR_PRIMARY,
                nulls_equal=node.nulls_not_distinct,
                deferrable=deferrable(node),
                include=names(node.including),
            )
        case ConstrType.CONSTR_FOREIGN:
            condition = ForeignKey(
                names(node.fk_attrs) or own,
                table_of(node.pktable),
                names(node.pk_attrs),
                _ACTIONS.get(node.fk_del_action),
                _ACTIONS.get(node.fk_upd_action),
                deferrable(node),
                match_full=node.fk_matchtype == "f",
                on_delete_columns=names(node.fk_del_set_cols),
                enforced=enforced,
            )
        case ConstrType.CONSTR_EXCLUSION:
            elements = [element for element, _ in node.exclusions]
            condition = Exclusion(
                tuple(map(_key, elements)),
                tuple(operator[-1].sval for _, operator in node.exclusions),
                deferrable(node),
                node.access_method,
                names(node.including),
                _orderings(elements),
            )
            if node.where_clause:
                where = parse_expression(bracketed_after(sql, node.location, "WHERE"))
        case _:
            raise SqlError("a rule cannot say this kind of constraint", node.location)
    storage = Storage(storage_options(node.options), node.indexspace)
    return Constraint(node.conname, condition, where, enforced and not node.skip_validation, enforced, storage=storage)


def read_index(node: Any, sql: str) -> Constraint:
    key = Unique(
        tuple(map(_key, node.indexParams)),
        nulls_equal=node.nulls_not_distinct,
        index=True,
        include=tuple(element.name for element in node.indexIncludingParams or ()),
        orderings=_orderings(node.indexParams),
    )
    where = None
    if node.whereClause:
        keyword = next(token for token in parser.scan(sql) if token.name == "WHERE")
        where = parse_expression(sql[keyword.end + 1 :].strip())
    return Constraint(node.idxname, key, where, storage=Storage(storage_options(node.options), node.tableSpace))


def storage_options(options: Sequence[Any] | None) -> tuple[tuple[str, str], ...]:
    return tuple((option.defname, _option_value(option)) for option in options or ())


def _option_value(option: Any) -> str:
    return printed(option.arg).strip("'\"") if option.arg else "true"


def _key(element: Any) -> Expression:
    if element.name and not element.collation:
        return column_key(element.name)
    sql = quote(element.name) if element.name else printed(element.expr)
    if element.expr and parse_statement(f"SELECT WHERE {sql}").whereClause != element.expr:
        raise SqlError("an expression of this key cannot be written down again with certainty")
    collation = ".".join(map(quote, names(element.collation)))
    return parse_expression(f"({sql}) COLLATE {collation}" if collation else sql)


def _orderings(elements: Sequence[Any]) -> tuple[str, ...]:
    orderings = tuple(map(_ordering, elements))
    return orderings if any(orderings) else ()


def _ordering(element: Any) -> str:
    """As the catalog gives it: without what is the default anyway."""
    operator_class = ".".join(part for part in names(element.opclass) if part != "pg_catalog")
    if operator_class and not re.fullmatch(r"([a-z_0-9]+\.)?[a-z_0-9]+_ops\w*", operator_class):
        raise SqlError(f"a rule cannot name the operator class {operator_class}, which does not end in _ops")
    words = [operator_class] if operator_class else []
    if element.opclassopts:
        values = ((option.defname, printed(option.arg).strip("'")) for option in element.opclassopts)
        options = ", ".join(f"{name}='{value}'" for name, value in values)
        words.append(f"({options})")
    if element.ordering == SortByDir.SORTBY_DESC:
        words.append("DESC")
        if element.nulls_ordering == SortByNulls.SORTBY_NULLS_LAST:
            words.append("NULLS LAST")
    elif element.nulls_ordering == SortByNulls.SORTBY_NULLS_FIRST:
        words.append("NULLS FIRST")
    return " ".join(words)


def bracketed_after(sql: str, start: int, keyword: str) -> str:
    """The text in the brackets that follow a keyword: the author's own, which no printer has touched."""
    # Scanning all that follows, for each of a wide table's constraints, would take quadratic time.
    length = 200
    while start + length < len(sql):
        with suppress(parser.ParseError, StopIteration):  # the piece ends too early
            return _bracketed(sql[start : start + length], keyword)
        length *= 4
    return _bracketed(sql[start:], keyword)


def _bracketed(sql: str, keyword: str) -> str:
    tokens = iter(parser.scan(sql))
    next(token for token in tokens if token.name == keyword)
    opening = next(token for token in tokens if token.name == "ASCII_40")
    depth = 1
    while depth:
        token = next(tokens)
        depth += _BRACKETS.get(token.name, 0)
    return sql[opening.end + 1 : token.start].strip()


def renamed(expression: Expression, old: str, new: str) -> Expression:
    return substituted(expression, old, quote(new))


def substituted(expression: Expression, old: str, new: str) -> Expression:
    """With the SQL `new` wherever it names the column `old`."""
    sql = expression.sql
    starts = [node.start for node in expression.tree.walk() if node.op is Op.NAME and node.text == old]
    for start in sorted(starts, reverse=True):
        sql = sql[:start] + DOTTED_NAME.sub(lambda _: new, sql[start:], count=1)
    return parse_expression(sql) if starts else expression


def is_chosen_name(name: str | None) -> bool:
    """Whether a NOT NULL's name is someone's choice. PostgreSQL 18 makes one up, and earlier versions keep none."""
    return name is not None and not re.search(r"_not_null\d*$", name)
