"""Finds the constraint inside a predicate, where it flags the same rows, NULLs included.

Every function looks at the violation: the tree that is TRUE for a bad row. Whether a tree that is
not TRUE is FALSE or NULL makes no difference to a finding.
"""

from typing import NamedTuple

from ruleroute.model.conditions import ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.expression import Expression, Node, Op, negate
from ruleroute.model.names import TableName
from ruleroute.model.schema import Table
from ruleroute.routing.keys import Keys

_MIRRORED = {">": "<", ">=": "<=", "<": ">", "<=": ">=", "=": "=", "<>": "<>"}
_NEGATED = {">": "<=", ">=": "<", "<": ">=", "<=": ">", "=": "<>", "<>": "="}


class _NullFiltered(NamedTuple):
    """`a IS NOT NULL AND b IS NOT NULL AND test`."""

    # None unless there is exactly one.
    test: Node | None
    not_null: set[Node]


class _CountAbove(NamedTuple):
    """`window > limit`."""

    window: Node
    limit: int


class _ColumnPair(NamedTuple):
    own: Node
    parent: Node


def not_null(predicate: Predicate, table: Table | None) -> NotNull | None:
    match _conjuncts(predicate.violation):
        case [only] if (tested := _null_test(only, null=True)) and tested.op is Op.OWN:
            # IS NULL is also true of a composite value whose fields are all NULL.
            if table is None or not table.columns[tested.text].composite:
                return NotNull(tested.text)
    return None


def unique(predicate: Predicate, table: Table | None) -> Unique | None:
    """`count(*) OVER (PARTITION BY key) > n`, with all of the key tested for NULL or none of it."""
    test, present = _null_filtered(predicate)
    above = _count_above(test) if test else None
    if above is None or above.limit < 1:
        return None
    window = above.window
    call = window.args[0]
    clauses = window.clauses()
    if call.text != "count" or set(clauses) != {"partition"} or len(call.args) != 1:
        return None
    parts = list(dict.fromkeys(clauses["partition"]))
    counted = call.args[0]
    if counted in parts:
        present.add(counted)  # count(x) is 0 for the rows in which x is NULL
    elif counted.op not in (Op.STAR, Op.NUMBER):
        return None
    if present and present != set(parts):
        return None
    columns = [node for part in parts for node in part.walk() if node.op is Op.OWN]
    if not columns or (table and any(table.columns[column.text].composite for column in columns)):
        return None
    if any(node.op is Op.SELECT or (node.op is Op.SPECIAL and node.text == "row") for node in window.walk()):
        return None
    if not all(part.end for part in parts):
        return None
    keys = tuple(
        Expression(predicate.expression.sql[part.start : part.end], part, dialect=predicate.expression.dialect)
        for part in parts
    )
    return Unique(keys, nulls_equal=not present, max_occurrence=above.limit)


def foreign_key(predicate: Predicate, keys: Keys) -> ForeignKey | None:
    """NOT EXISTS or NOT IN on a bare table. NOT IN needs a parent without NULLs, or it flags nothing."""
    test, present = _null_filtered(predicate)
    match test:
        case Node(Op.NOT, _, (Node(Op.EXISTS, _, (query,)),)):
            pairs = _correlation(query)
            nulls_pass = False
        case Node(Op.NOT, _, (Node(Op.IN_QUERY, _, (value, query)),)):
            pairs = _membership(value, query)
            nulls_pass = True
        case _:
            return None
    if not pairs:
        return None
    (source,) = query.clauses()["from"]
    parent = TableName(*source.name)
    columns = tuple(pair.own.text for pair in pairs)
    parent_columns = tuple(pair.parent.text for pair in pairs)
    if len(set(columns)) < len(columns) or len(set(parent_columns)) < len(columns):
        return None
    if not present <= {pair.own for pair in pairs}:
        return None
    nullable = tuple(pair.own.text for pair in pairs if pair.own not in present)
    if not nulls_pass:
        return ForeignKey(columns, parent, parent_columns, flags_null=nullable)
    filtered = "where" in query.clauses()
    # (99, NULL) NOT IN (...) can be TRUE, where a foreign key lets the row pass.
    if not (filtered or keys.mandatory(parent, parent_columns)) or (len(pairs) > 1 and nullable):
        return None
    return ForeignKey(columns, parent, parent_columns)


def _conjuncts(node: Node) -> list[Node]:
    """Trees that are all TRUE exactly when `node` is TRUE."""
    match node:
        case Node(Op.AND):
            return [part for arg in node.args for part in _conjuncts(arg)]
        case Node(Op.NOT, _, (Node(Op.OR) as either,)):
            return [part for arg in either.args for part in _conjuncts(negate(arg))]
        case Node(Op.NOT, _, (Node(Op.NOT, _, (inner,)),)) | Node(Op.IS, ("true",), (inner,)):
            return _conjuncts(inner)
        case Node(Op.IS, ("false",), (inner,)):
            return _conjuncts(negate(inner))
    return [node]


def _null_test(node: Node, *, null: bool) -> Node | None:
    """The value that `node` tests for being NULL, or for not being NULL."""
    match node:
        case Node(Op.NOT, _, (inner,)):
            return _null_test(inner, null=not null)
        case Node(Op.IS_NULL, _, (value,)) if null:
            return value
        case Node(Op.IS_NOT_NULL, _, (value,)) | Node(Op.DISTINCT, _, (value, Node(Op.NULL))) if not null:
            return value
    return None


def _null_filtered(predicate: Predicate) -> _NullFiltered:
    tests = []
    present = set()
    for part in _conjuncts(predicate.violation):
        if (value := _null_test(part, null=False)) is None:
            tests.append(part)
        else:
            present.add(value)
    test = tests[0] if len(tests) == 1 else None
    return _NullFiltered(test, present)


def _count_above(node: Node) -> _CountAbove | None:
    negated = node.op is Op.NOT
    match node.args[0] if negated else node:
        case Node(Op.OPERATOR, (symbol,), (Node(Op.WINDOW) as window, Node(Op.NUMBER, (number,)))):
            pass
        case Node(Op.OPERATOR, (symbol,), (Node(Op.NUMBER, (number,)), Node(Op.WINDOW) as window)):
            symbol = _MIRRORED.get(symbol, "")
        case _:
            return None
    if negated:
        symbol = _NEGATED.get(symbol, "")
    if not number.isdecimal():
        return None
    counts_rows = any(arg.op in (Op.STAR, Op.NUMBER) for arg in window.args[0].args)
    if symbol == ">=":
        return _CountAbove(window, int(number) - 1)
    if symbol == ">" or (symbol == "<>" and number == "1" and counts_rows):
        return _CountAbove(window, int(number))
    return None


def _reads_bare_table(query: Node) -> bool:
    clauses = query.clauses()
    match clauses.get("from"):
        case (Node(Op.TABLE, _, aliases),) if all(len(alias.name) == 1 for alias in aliases):
            return set(clauses) <= {"select", "from", "where"}
    return False


def _correlation(query: Node) -> list[_ColumnPair]:
    """Of a subquery that has nothing but equalities between the row's columns and its own."""
    clauses = query.clauses()
    if not _reads_bare_table(query) or "where" not in clauses:
        return []
    # An aggregate in the select list would give a row for every child.
    if any(node.op is Op.CALL for output in clauses.get("select", ()) for node in output.walk()):
        return []
    pairs = []
    for test in _conjuncts(clauses["where"][0]):
        match test:
            case Node(Op.OPERATOR, ("=",), (Node(Op.OWN) as own, Node(Op.INNER) as inner)) | Node(
                Op.OPERATOR, ("=",), (Node(Op.INNER) as inner, Node(Op.OWN) as own)
            ):
                pairs.append(_ColumnPair(own, inner))
            case _:
                return []
    return pairs


def _membership(value: Node, query: Node) -> list[_ColumnPair]:
    """Of `columns IN (SELECT columns FROM table)`."""
    clauses = query.clauses()
    owns = value.args if value.op is Op.SPECIAL and value.text == "row" else (value,)
    inners = clauses.get("select", ())
    if not _reads_bare_table(query) or len(owns) != len(inners):
        return []
    if any(own.op is not Op.OWN for own in owns) or any(inner.op is not Op.INNER for inner in inners):
        return []
    if "where" in clauses:
        # The one filter that changes nothing: the usual one that keeps NULLs out of the list.
        filtered = {_null_test(test, null=False) for test in _conjuncts(clauses["where"][0])}
        if filtered != set(inners):
            return []
    return [_ColumnPair(own, inner) for own, inner in zip(owns, inners, strict=True)]
