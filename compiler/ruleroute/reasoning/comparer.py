"""Compares what constraints and rules demand: offline by normal forms, and with a connection by asking the server."""

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

from ruleroute.engine.language import Language
from ruleroute.engine.session import Session
from ruleroute.model.conditions import (
    Condition,
    Exclusion,
    ForeignKey,
    NotNull,
    Predicate,
    Unique,
    all_expressions,
    expressions_of,
)
from ruleroute.model.expression import Expression, Node, Op
from ruleroute.model.schema import Schema, Table
from ruleroute.reasoning.normal import TRUE, Normaliser, joined


class Verdict(Enum):
    SAME = auto()
    DIFFERENT = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class Comparer:
    """For one table. Actions, deferral and the like are no part of a meaning."""

    table: Table | None
    schema: Schema
    language: Language
    session: Session | None = None
    # The columns that are never NULL, so that it does not matter how a key treats NULL in them.
    mandatory: Collection[str] = ()

    def meaning(self, condition: Condition, where: Expression | None) -> "Meaning":
        return Meaning(self, condition, where)

    def tidy(self, expression: Expression) -> Expression:
        if self.table is None or expression.column:
            return expression
        return self.language.tidy(expression, self.table, self.schema)

    @cached_property
    def normaliser(self) -> Normaliser:
        columns = self.table.columns.values() if self.table else ()
        return Normaliser(self.language.name_key, {column.name for column in columns if column.composite})

    def form(self, condition: Condition, where: Expression | None, tree: Callable[[Expression], Node]) -> Hashable:
        normal = self.normaliser
        name = self.language.name_key
        scope = normal.truth(tree(where)) if where else TRUE
        match condition:
            case NotNull(column):
                return joined(Op.AND, [scope, Node(Op.IS_NULL, (), (Node(Op.NAME, (name(column),)),))])
            case Predicate(expression, fails_on):
                return joined(Op.AND, [scope, normal.truth(tree(expression), negated=not fails_on)])
            case Unique(keys):
                return self._key_form(condition, {normal.value(tree(key)) for key in keys}, scope)
            case Exclusion(keys, operators):
                return frozenset(zip((normal.value(tree(key)) for key in keys), operators, strict=True)), scope
            case ForeignKey(columns, parent, parent_columns):
                pairs = frozenset(zip(map(name, columns), map(name, parent_columns), strict=False))
                return name(str(parent)), pairs, condition.match_full and len(columns) > 1, scope

    def _key_form(self, key: Unique, parts: set[Node], scope: Node) -> Hashable:
        """Distinct NULLs are written as a filter that leaves them out, as SQL Server has to."""
        present = {Node(Op.IS_NOT_NULL, (), (part,)) for part in parts}
        certain = {Node(Op.IS_NOT_NULL, (), (Node(Op.NAME, (self.language.name_key(c),)),)) for c in self.mandatory}
        tests = set(scope.args) if scope.op is Op.AND else {scope}
        if not key.nulls_equal:
            tests |= present
        return frozenset(parts), joined(Op.AND, tests - (certain & present)), key.max_occurrence


@dataclass(frozen=True, eq=False)
class Meaning:
    """The rows that a constraint refuses. Its forms are worked out only when they are needed."""

    comparer: Comparer = field(repr=False)
    condition: Condition
    where: Expression | None

    def compare(self, other: "Meaning") -> Verdict:
        if self.columns != other.columns or _family(self.condition) is not _family(other.condition):
            return Verdict.DIFFERENT
        if self.written == other.written or self.tidied == other.tidied:
            return Verdict.SAME
        if not (self.expressions or other.expressions) or self.comparer.table is None:
            return Verdict.DIFFERENT
        if self.served is not None and other.served is not None:
            return Verdict.SAME if self.served == other.served else Verdict.DIFFERENT
        # A catalog may respell one expression as another, but none as a plain NOT NULL or key.
        may_be_respelled = self.expressions and other.expressions and None in (self.outline, other.outline)
        alike = may_be_respelled or self.outline == other.outline
        return Verdict.UNKNOWN if alike else Verdict.DIFFERENT

    @cached_property
    def expressions(self) -> list[Expression]:
        expressions = [
            e for e in expressions_of(self.condition) if e.column is None or isinstance(self.condition, Predicate)
        ]
        if self.where:
            expressions.append(self.where)
        return expressions

    @cached_property
    def columns(self) -> frozenset[str]:
        trees = (expression.tree for expression in all_expressions(self.condition, self.where))
        names = [node.text for tree in trees for node in tree.walk() if node.op in (Op.NAME, Op.OWN)]
        if isinstance(self.condition, NotNull):
            names.append(self.condition.column)
        elif isinstance(self.condition, ForeignKey):
            names += self.condition.columns
        return frozenset(map(self.comparer.language.name_key, names))

    @cached_property
    def written(self) -> Hashable:
        return self.comparer.form(self.condition, self.where, lambda expression: expression.tree)

    @cached_property
    def tidied(self) -> Hashable:
        """Without the casts that the columns' types make implicit."""
        return self.comparer.form(self.condition, self.where, lambda expression: self.comparer.tidy(expression).tree)

    @cached_property
    def outline(self) -> Hashable:
        """Without all that a catalog may spell in another way; None if there is no telling what that is."""
        comparer = self.comparer
        table = comparer.table
        assert table
        trees = {e.tree: comparer.language.outline(e, table, comparer.schema) for e in self.expressions}
        if None in trees.values():
            return None
        return comparer.form(self.condition, self.where, lambda e: trees.get(e.tree) or e.tree)

    @cached_property
    def served(self) -> Hashable:
        """As the server restates it, or None if it cannot be asked."""
        session = self.comparer.session
        table = self.comparer.table
        if not (session and table):
            return None
        restated = session.restate(table, self.condition, self.where)
        if restated is None:
            return None
        return self.comparer.form(*restated, lambda expression: expression.tree)


def _family(condition: Condition) -> type:
    return Predicate if isinstance(condition, NotNull) else type(condition)
