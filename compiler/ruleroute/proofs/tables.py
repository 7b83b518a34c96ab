"""A table as the solver sees it: columns with types that need no schema, and the rules that judge a row by itself."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ruleroute.engine import registry
from ruleroute.engine.dialect import Dialect
from ruleroute.model.conditions import ForeignKey, NotNull, Predicate, Unique, all_expressions
from ruleroute.model.expression import Expression, Node, Op, SqlError
from ruleroute.model.names import TableName, spelled
from ruleroute.model.routes import Route, RoutedRule, RuleClass
from ruleroute.model.rules import Origin, Rule
from ruleroute.model.schema import Column, Schema, Table
from ruleroute.model.trials import RowTest
from ruleroute.model.typed import ColumnRef, Opaque, Operation, Typed, Untranslatable
from ruleroute.model.typed import Origin as Written
from ruleroute.model.value_types import BOOLEAN, NUMBERS, Family, Limits
from ruleroute.proofs.enums import with_enums_ordered
from ruleroute.solver.values import Domain

_MOST_WRITTEN_OUT = 200_000


@dataclass(frozen=True, eq=False)
class RowRule:
    """What a rule or a constraint demands of a row by itself."""

    routed: RoutedRule
    test: RowTest
    columns: tuple[str, ...]
    # It is only what a key demands besides.
    is_part: bool = False

    @property
    def rule(self) -> Rule:
        return self.routed.rule

    @property
    def name(self) -> str:
        return self.rule.name

    @property
    def is_written(self) -> bool:
        return self.rule.origin is Origin.WRITTEN

    @property
    def is_plain(self) -> bool:
        """A NOT NULL, and no more."""
        return isinstance(self.test.condition, NotNull) and not self.test.where


class Partial(RoutedRule):
    """A constraint that some rows need not obey: older ones, those of the table's children, or replicated ones."""


def covers_all(routed: RoutedRule) -> bool:
    return not isinstance(routed, Partial)


def is_held(routed: RoutedRule) -> bool:
    """Whether the schema refuses every row that breaks it, or is to."""
    is_enforced = not isinstance(routed.condition, Predicate | ForeignKey) or routed.condition.enforced
    return routed.route is not Route.PIPELINE and is_enforced


def judges_one_row(routed: RoutedRule) -> bool:
    is_row_test = isinstance(routed.condition, NotNull | Predicate) and not (routed.rule.batch or routed.reads.subquery)
    return is_row_test and routed.rule_class in (RuleClass.SINGLE_ROW, RuleClass.TEMPORAL)


@dataclass(frozen=True)
class RowTable:
    name: TableName
    columns: Mapping[str, Column]
    # As the schema has it, if it does.
    target: Table | None
    schema: Schema
    # Whose SQL an expression is, unless it says otherwise.
    engine: Dialect
    _trees: dict[tuple[Node, str | None], Typed] = field(default_factory=dict)

    def column(self, name: str) -> str:
        return spelled(name, self.columns, self.engine.lexicon.name_key)

    def domain(self, name: str) -> Domain:
        column = self.columns[name]
        kind = registry.type_of(column)
        if kind.family is Family.OTHER and kind.container is None:  # its own language may know more of it
            tested = self.typed(Expression("", Node(Op.IS_NULL, (), (Node(Op.OWN, (name,)),))))
            kind = tested.args[0].type if tested.args and isinstance(tested.args[0], ColumnRef) else kind
        return Domain(kind, column.limits or Limits())

    def dialect_of(self, expression: Expression) -> Dialect:
        return registry.named(expression.dialect) if expression.dialect else self.engine

    def typed(self, expression: Expression, columns: Mapping[str, Column] | None = None) -> Typed:
        """Of a condition on the row, with other types for its columns if they are given."""
        key = expression.tree, expression.dialect
        if columns is None and key in self._trees:
            return self._trees[key]
        tree = self._bound(expression.tree, columns or self.columns)
        language = self.dialect_of(expression).language
        try:
            if _written_out(tree) > _MOST_WRITTEN_OUT:
                raise Untranslatable("an expression of this size", tree.start)
            typed = language.typed(tree, columns or self.columns, self.schema, boolean=True, lenient=True).tree
            typed = with_enums_ordered(typed, self.columns)
        except Untranslatable as error:
            typed = Opaque(Operation.OPAQUE, BOOLEAN, (), Written(error.what, error.start), tree)
        return self._trees.setdefault(key, typed) if columns is None else typed

    def _bound(self, node: Node, columns: Mapping[str, Column]) -> Node:
        if node.op in (Op.OWN, Op.NAME) and (name := self.column(node.text)) in columns:
            return Node(Op.OWN, (name,), (), node.start, node.end, columns[name].type or None)
        return node.with_args(tuple(self._bound(arg, columns) for arg in node.args)) if node.args else node

    def row_rules(self, rules: Iterable[RoutedRule]) -> list[RowRule]:
        return [rule for routed in rules for rule in self._row_rules(routed)]

    def _row_rules(self, routed: RoutedRule) -> Iterator[RowRule]:
        condition = routed.condition
        required: Sequence[str] = ()
        if isinstance(condition, NotNull | Predicate) and judges_one_row(routed):
            yield self.row_rule(routed, RowTest(condition, routed.where))
        elif isinstance(condition, Unique) and condition.primary:
            required = condition.columns or ()
        elif isinstance(condition, ForeignKey):
            required = condition.flags_null
        for column in required if not routed.where else ():
            yield replace(self.row_rule(routed, RowTest(NotNull(column), None)), is_part=True)

    def row_rule(self, routed: RoutedRule, test: RowTest) -> RowRule:
        names = [self.column(test.condition.column)] if isinstance(test.condition, NotNull) else []
        names += (name for part in all_expressions(*test) for name in self.columns_in(part))
        return RowRule(routed, test, tuple(dict.fromkeys(names)))

    def columns_in(self, expression: Expression) -> list[str]:
        names = (self.column(node.text) for node in expression.tree.walk() if node.op in (Op.OWN, Op.NAME))
        return [name for name in names if name in self.columns]

    def default(self, column: str) -> Typed | None:
        """None if it has none, or there is no telling what that is."""
        described = self.columns[column]
        return self._assigned(column, described.default) if described.default and not described.sequenced else None

    def formula(self, column: str) -> Typed | None:
        generated = self.columns[column].generated
        return self._assigned(column, generated) if generated else None

    def default_text(self, column: str) -> str | None:
        """A default that is a text in quotes."""
        tree = self._parsed(self.columns[column].default)
        tree = tree and _without_cast(tree)
        return tree.text if tree and tree.op is Op.STRING else None

    def _parsed(self, sql: str | None) -> Node | None:
        try:
            return self.engine.language.parse(sql).tree if sql else None
        except SqlError:
            return None

    def _assigned(self, column: str, sql: str) -> Typed | None:
        tree = self._parsed(sql)
        for form in (tree, _without_cast(tree)) if tree else ():
            test = self.typed(Expression("", Node(Op.OPERATOR, ("=",), (Node(Op.OWN, (column,)), form))))
            value = test.args[1].uncast if test.operation is Operation.COMPARE else None
            # A cast to an enum or a domain is not understood, but the column's type says what the text is.
            if value and not (isinstance(value, Opaque) and form is not _without_cast(form)):
                return None if self._may_shorten(column, value) else value
        return None

    def _may_shorten(self, column: str, value: Typed) -> bool:
        """Whether the column may hold less than it is given, in a way that is the engine's own."""
        kind, limits = self.domain(column)
        if kind.family is Family.INTEGER:
            return value.family in NUMBERS and value.family is not Family.INTEGER
        if kind.family is Family.INTERVAL:
            return self.columns[column].storage.lower() != "interval"
        is_sized = kind.length is not None or limits.fraction is not None or limits.least is not None
        return is_sized and kind.family not in NUMBERS and not all(map(_is_fixed, value.walk()))

    def sources(self, column: str) -> list[str]:
        """The columns that it is generated from."""
        formula = self.columns[column].generated
        return self.columns_in(self.engine.language.parse(formula)) if formula else []

    def groups(self, rules: Sequence[RowRule]) -> list[list[RowRule]]:
        """Rules of different groups share no column, so each group is solved by itself. The order is kept."""
        leaders: dict[object, object] = {}

        def leader(member: object) -> object:
            while (above := leaders.setdefault(member, member)) != member:
                leaders[member] = leaders[above]
                member = above
            return member

        for rule in rules:
            for column in (*rule.columns, *(source for name in rule.columns for source in self.sources(name))):
                leaders[leader(rule)] = leader(column)
        groups: dict[object, list[RowRule]] = {}
        for rule in rules:
            groups.setdefault(leader(rule), []).append(rule)
        return list(groups.values())


def _without_cast(tree: Node) -> Node:
    is_plain_cast = tree.op is Op.CAST and tree.args[0].op is Op.STRING and not tree.args[1].args
    return tree.args[0] if is_plain_cast else tree


def _is_fixed(node: Typed) -> bool:
    return node.operation in (Operation.CONSTANT, Operation.CAST, Operation.NULL)


def _written_out(node: Node) -> int:
    """Its size once NULLIF, BETWEEN and the like repeat their first operand."""
    sizes = [*map(_written_out, node.args)]
    repeats = node.op in (Op.BETWEEN, Op.IN) or node.name == ("nullif",) or (node.op is Op.CASE and node.name)
    return 1 + sum(sizes) + (sizes[0] * max(1, len(sizes) - 2) if repeats and sizes else 0)
