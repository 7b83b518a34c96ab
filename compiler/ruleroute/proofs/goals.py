"""What a rule makes of a row, as formulas."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import count
from typing import NamedTuple

from ruleroute.model.conditions import NotNull, Predicate
from ruleroute.model.expression import Expression, Node, Op
from ruleroute.model.trials import Outcome
from ruleroute.model.typed import ColumnRef, Constant, Interval, Opaque, Operation, Typed
from ruleroute.model.value_types import Family, Type
from ruleroute.proofs.tables import RowRule, RowTable
from ruleroute.solver.encoder import Encoder
from ruleroute.solver.smt import BOOL, FALSE, TRUE, all_of, any_of, negated
from ruleroute.solver.terms import Guess, Term

_occurrences = count()
_A_WHILE = Interval(seconds=600)


class Goal(NamedTuple):
    """Something that a row is to meet."""

    formula: str
    # If it is about a rule: what an engine may then make of the row.
    rule: RowRule | None = None
    outcomes: tuple[Outcome, ...] = ()


@dataclass(frozen=True)
class Goals:
    rule: RowRule
    # Its `where`, and its test; each as it has been encoded.
    scope: Typed | None
    tree: Typed | None
    applies: str
    raises: str
    is_false: str
    # Its test is not NULL; or it is by a NULL of its own, as in `a NOT IN (1, NULL)`, and for no lack of a value.
    has_verdict: str
    guesses: tuple[Guess, ...]

    @cached_property
    def passes(self) -> Goal:
        return Goal(negated(any_of(self.is_false, self.raises)), self.rule, (Outcome.PASSES,))

    @cached_property
    def fails(self) -> Goal:
        return Goal(self.is_false, self.rule, (Outcome.FAILS,))

    @cached_property
    def is_broken(self) -> Goal:
        return Goal(any_of(self.is_false, self.raises), self.rule, (Outcome.FAILS, Outcome.RAISES))

    @cached_property
    def holds(self) -> Goal:
        """It passes, and not just because a value is missing."""
        passes = self.passes
        return passes._replace(formula=all_of(passes.formula, any_of(negated(self.applies), self.has_verdict)))

    def of_outcome(self, outcome: Outcome) -> str:
        return {Outcome.PASSES: self.passes.formula, Outcome.FAILS: self.is_false}.get(outcome, self.raises)

    @cached_property
    def nodes(self) -> list[Typed]:
        return [node for tree in (self.scope, self.tree) if tree for node in tree.walk()]


def goals_of(rule: RowRule, table: RowTable, encoder: Encoder, *, later: bool = False) -> Goals:
    def typed(expression: Expression) -> Typed:
        tree = _apart(table.typed(expression), everywhere=rule.routed.reads.behaviour.mutable)
        return _later(tree) if later else tree

    condition, where = rule.test
    scope = typed(where) if where else None
    applies = encoder.truth(scope) if scope else Term(BOOL, TRUE)
    tree = None
    if isinstance(condition, NotNull):
        test = Term(BOOL, negated(encoder.column(table.column(condition.column)).null))
        is_false = test.is_false
    else:
        tree = typed(condition.expression)
        test = encoder.truth(tree)
        is_false = test.is_true if condition.fails_on else test.is_false
    raises = any_of(applies.raises, all_of(applies.is_true, test.raises))
    guesses = (*applies.guesses, *test.guesses)
    if raises != FALSE and any(_is_folded(node) for part in (scope, tree) if part for node in part.walk()):
        raises = all_of(raises, encoder.script.unknown(BOOL))
        guesses += (Guess("a test that is always the same", (negated(raises),)),)
    read = table.columns_in(condition.expression) if isinstance(condition, Predicate) else ()
    is_meant = tree is not None and any(node.operation in (Operation.NULL, Operation.NULL_IF) for node in tree.walk())
    is_complete = all_of(*(negated(encoder.column(name).null) for name in read)) if is_meant else FALSE
    named = partial(encoder.script.named, BOOL)
    return Goals(
        rule,
        scope,
        tree,
        applies=named(applies.is_true),
        raises=named(raises),
        is_false=named(all_of(negated(raises), applies.is_true, is_false)),
        has_verdict=named(any_of(negated(test.null), is_complete)),
        guesses=guesses,
    )


def _later(node: Typed) -> Typed:
    """With the clock put forward."""
    if node.operation not in (Operation.NOW, Operation.LOCAL_NOW):
        return replace(node, args=tuple(map(_later, node.args)))
    span = Constant(Operation.CONSTANT, Type(Family.INTERVAL), (), node.origin, _A_WHILE, "")
    return Typed(Operation.ADD_INTERVAL, node.type, (node, span), node.origin)


def _is_folded(node: Typed) -> bool:
    """Whether a planner may settle it beforehand, and so spare a part that would raise."""
    if node.operation is Operation.CASE:  # whose NULL is only a result
        return False
    if any(arg.uncast.operation is Operation.NULL for arg in node.args):
        return True
    return node.family is Family.BOOLEAN and not any(isinstance(part, ColumnRef | Opaque) for part in node.walk())


def _apart(node: Typed, *, everywhere: bool) -> Typed:
    """What is not understood is the same wherever it stands, unless it may differ each time, as random() does."""
    if isinstance(node, Opaque):
        kinds = {part.op for part in node.source.walk()}
        if Op.CALL in kinds and (everywhere or Op.OWN not in kinds):
            return replace(node, source=Node(Op.SPECIAL, (str(next(_occurrences)),), (node.source,)))
        return node
    args = tuple(_apart(arg, everywhere=everywhere) for arg in node.args)
    return node if all(new is old for new, old in zip(args, node.args, strict=True)) else replace(node, args=args)
