"""Makes the typed tree from a bound one. This is what all languages share; each adds its operators and functions."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from datetime import time

from ruleroute.engine import registry
from ruleroute.model.expression import Node, Op
from ruleroute.model.names import TableName
from ruleroute.model.schema import Column, Schema
from ruleroute.model.typed import (
    COMPARISONS,
    ColumnRef,
    Constant,
    Opaque,
    Operation,
    Origin,
    QueriedTable,
    Query,
    Typed,
    TypedExpression,
    Untranslatable,
)
from ruleroute.model.value_types import BOOLEAN, NUMBERS, UNKNOWN, Family, Type, widest
from ruleroute.sql.expressions import literals
from ruleroute.sql.expressions.nodes import common_type, constant, converted, made, number, origin, refused

UNTYPED = "without column types, arithmetic is taken to be on numbers; give --db or --ddl"

# What all languages write alike, by symbol and number of operands.
ARITHMETIC = {
    ("-", 1): Operation.NEGATE,
    ("+", 2): Operation.ADD,
    ("-", 2): Operation.SUBTRACT,
    ("*", 2): Operation.MULTIPLY,
    ("/", 2): Operation.DIVIDE,
    ("%", 2): Operation.REMAINDER,
    ("&", 2): Operation.BIT_AND,
    ("|", 2): Operation.BIT_OR,
}

_LOGIC = {Op.AND: Operation.AND, Op.OR: Operation.OR, Op.NOT: Operation.NOT}
_NULL_TESTS = {Op.IS_NULL: Operation.IS_NULL, Op.IS_NOT_NULL: Operation.IS_NOT_NULL}
_CONDITIONS = (*_LOGIC, *_NULL_TESTS, Op.IS, Op.DISTINCT, Op.IN, Op.IN_QUERY, Op.BETWEEN, Op.LIKE, Op.EXISTS)


def is_condition(node: Node) -> bool:
    return node.op in _CONDITIONS or (node.op is Op.OPERATOR and node.text in COMPARISONS)


def is_column(node: Node) -> bool:
    return node.op in (Op.OWN, Op.INNER)


def infix(symbol: str, left: Node, right: Node, start: int) -> Node:
    """For what a language defines by an operator."""
    return Node(Op.OPERATOR, (symbol,), (left, right), start)


def quoted_value(node: Node, like: Family) -> Constant:
    """A number, a time of day or a UUID in quotes, which all languages read alike. Anything else is refused."""
    text = node.text
    if like in NUMBERS and literals.NUMBER.fullmatch(text):
        return number(node, like)
    if like is Family.TIME and literals.TIME.fullmatch(text):
        return constant(node, Type(like), time.fromisoformat(text))
    if like is Family.UUID and (uuid := literals.uuid(text)):
        return constant(node, Type(like), uuid)
    raise refused(node)


class Typer(ABC):
    """Types one expression. Raises Untranslatable for what it does not understand, unless it is `lenient`."""

    def __init__(self, row: Mapping[str, Column], schema: Schema, *, lenient: bool = False) -> None:
        self.lenient = lenient
        self.row = row
        self.schema = schema
        self._caveats: dict[str, None] = {}
        # The tables of the subqueries around the node in hand, innermost last.
        self._scopes: list[tuple[QueriedTable, ...]] = []

    @abstractmethod
    def test(self, node: Node) -> Typed:
        """A condition other than those that `condition` sees to."""

    @abstractmethod
    def term(self, node: Node, like: Family) -> Typed:
        """A value other than those that `value` sees to."""

    def adapts(self, node: Node) -> bool:
        """Whether it takes its type from what it meets."""
        return node.op is Op.STRING

    def common_type(self, values: Sequence[Typed]) -> Type:
        return common_type(values)

    def matched(self, *values: Typed) -> None:  # noqa: B027
        """Told of the values by which rows are joined or grouped."""

    def expression(self, tree: Node, *, boolean: bool) -> TypedExpression:
        typed = self.condition(tree) if boolean else self.value(tree)
        return TypedExpression(typed, tuple(self._caveats))

    def note(self, caveat: str) -> None:
        self._caveats[caveat] = None

    @property
    def in_subquery(self) -> bool:
        return bool(self._scopes)

    def condition(self, node: Node) -> Typed:
        try:
            return self.known_condition(node)
        except Untranslatable as error:
            return self._opaque(node, BOOLEAN, error)

    def value(self, node: Node, like: Family = Family.UNKNOWN) -> Typed:
        """`like` is the family of what it meets, from which a constant takes its type."""
        try:
            return self._known_value(node, like)
        except Untranslatable as error:
            return self._opaque(node, BOOLEAN if like is Family.BOOLEAN else UNKNOWN, error)

    def _opaque(self, node: Node, kind: Type, error: Untranslatable) -> Typed:
        if not self.lenient:
            raise error
        if is_column(node):
            return self.column(node)
        return Opaque(Operation.OPAQUE, kind, (), Origin(error.what, error.start), node)

    def known_condition(self, node: Node) -> Typed:
        if node.op in _LOGIC:
            return made(node, _LOGIC[node.op], BOOLEAN, *map(self.condition, node.args))
        if node.op in _NULL_TESTS:
            (tested,) = node.args
            value = self.column(tested) if is_column(tested) else self.value(tested)  # a column of any type will do
            return made(node, _NULL_TESTS[node.op], BOOLEAN, value)
        if node.op is Op.EXISTS:
            return made(node, Operation.EXISTS, BOOLEAN, self.query(node.args[0]))
        if node.op is Op.IN_QUERY:
            sought, subquery = node.args
            query = self.query(subquery)
            value = self.value(sought, query.family if self.adapts(sought) else Family.UNKNOWN)
            self.matched(value, query)
            common = common_type([value, query])
            return made(node, Operation.IN_QUERY, BOOLEAN, converted(value, common), converted(query, common))
        return self.test(node)

    def _known_value(self, node: Node, like: Family) -> Typed:
        match node.op:
            case Op.NULL:
                return made(node, Operation.NULL, UNKNOWN)
            case Op.STAR if not node.name:
                return made(node, Operation.STAR, UNKNOWN)
            case Op.CASE:
                return self._case(node, like)
            case Op.WINDOW:
                return self._window(node)
            case Op.SELECT:
                return self.query(node)
        return self.term(node, like)

    def values(self, nodes: Sequence[Node], like: Family = Family.UNKNOWN) -> list[Typed]:
        """Of values that meet each other."""
        fixed = {at: self.value(node) for at, node in enumerate(nodes) if not self.adapts(node)}
        like = widest([like, *(value.family for value in fixed.values())])
        return [fixed.get(at) or self.value(node, like) for at, node in enumerate(nodes)]

    def one_of(self, node: Node, operation: Operation, values: Sequence[Typed]) -> Typed:
        """An operation that gives one of its operands."""
        result = self.common_type(values)
        return made(node, operation, result, *(converted(value, result) for value in values))

    def column(self, node: Node) -> ColumnRef:
        alias = node.name[0].lower() if node.op is Op.INNER else None
        kind = UNKNOWN
        if node.type:
            # The bound tree has the name of the type, and the schema its sizes.
            described = self._columns_of(alias).get(node.text)
            kind = registry.type_of(described or Column(node.text, node.type, ""))
        return ColumnRef(Operation.COLUMN, kind, (), origin(node), node.text, alias)

    def operand(self, node: Node) -> ColumnRef:
        """A column whose value is used."""
        column = self.column(node)
        if column.family in (Family.OTHER, Family.BINARY):
            raise refused(node)
        return column

    def _columns_of(self, alias: str | None) -> Mapping[str, Column]:
        if alias is None:
            return self.row
        for scope in reversed(self._scopes):
            for name, its_alias in scope:
                if its_alias == alias:
                    table = self.schema.tables.get(TableName(*name))
                    return table.columns if table else {}
        return {}

    def _case(self, node: Node, like: Family) -> Typed:
        *arms, otherwise = node.args[len(node.name) :]
        tests = arms[::2]
        if node.name:
            tests = [infix("=", node.args[0], test, test.start) for test in tests]
        results = self.values([*arms[1::2], otherwise], like)
        kind = self.common_type([results[-1], *results[:-1]])  # the ELSE has the first say
        args = []
        for test, result in zip(tests, results, strict=False):
            args += [self.condition(test), converted(result, kind)]
        return made(node, Operation.CASE, kind, *args, converted(results[-1], kind))

    def _window(self, node: Node) -> Typed:
        if "frame" in node.clauses():
            raise refused(node, "a window with a frame")
        keys = [self.value(key) for key in node.clauses().get("partition", ())]
        for key in keys:
            self.matched(key)
        if "order" in node.clauses():
            return self.ordered_window(node, keys)
        aggregate = self.value(node.args[0])
        return made(node, Operation.WINDOW, aggregate.type, aggregate, *keys)

    def ordered_window(self, node: Node, keys: Sequence[Typed]) -> Typed:
        raise refused(node, "a window with ORDER BY")

    def query(self, node: Node) -> Query:
        clauses = node.clauses()
        items = clauses.get("from", ())
        if set(clauses) - {"select", "from", "where"} or not all(map(_is_plain_table, items)):
            first = items[0] if items else node
            raise refused(first, "a subquery with more than SELECT, a list of tables and WHERE")
        tables = tuple(map(_queried, items))
        self._scopes.append(tables)
        outputs = tuple(self.value(output) for output in clauses.get("select", ()))
        where = self.condition(clauses["where"][0]) if "where" in clauses else None
        self._scopes.pop()
        kind = outputs[0].type if outputs else UNKNOWN
        return Query(Operation.QUERY, kind, outputs, origin(node), tables, where)


def _is_plain_table(item: Node) -> bool:
    """A table whose columns are not given other names."""
    return item.op is Op.TABLE and all(len(alias.name) == 1 for alias in item.args)


def _queried(table: Node) -> QueriedTable:
    named = table.args[0] if table.args else table
    # Aliases are bound in lower case where case does not matter.
    return QueriedTable(table.name, named.text.lower())
