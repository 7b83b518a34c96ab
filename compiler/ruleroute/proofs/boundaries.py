"""Makes the rows at which a rule turns: on each side of each test, and with each column NULL."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from ruleroute.model.expression import SqlError
from ruleroute.proofs.goals import Goal
from ruleroute.proofs.prover import Prover
from ruleroute.proofs.tables import RowRule
from ruleroute.solver.smt import TRUE, all_of, negated
from ruleroute.solver.solutions import Values
from ruleroute.solver.values import Unwritable

MOST_ROWS = 40


def boundary_rows(prover: Prover, rules: Sequence[RowRule]) -> list[Values]:
    """For a rule, and perhaps the constraint that should say the same."""
    hints = prover.hints(rules)
    applies = [prover[rule].applies for rule in rules]
    rows: list[Values] = []
    for formula, wish in dict.fromkeys(_targets(prover, rules)):
        if len(rows) < MOST_ROWS and not prover.is_impossible([Goal(formula)]):
            with suppress(Unwritable, SqlError):
                row = prover.solutions.candidate([formula], [*hints, wish, *applies], plainly=True)
                rows += [row] if row not in rows else []
    return rows


def _targets(prover: Prover, rules: Sequence[RowRule]) -> Iterator[tuple[str, str]]:
    """Each with a wish."""
    all_goals = [prover[rule] for rule in rules]
    for one in all_goals:
        yield from (
            (all_of(one.passes.formula, other.is_broken.formula), TRUE) for other in all_goals if other is not one
        )
    for goals in all_goals:
        yield from (
            (formula, TRUE) for formula in (goals.holds.formula, goals.is_false, goals.raises, negated(goals.applies))
        )
    yield from ((prover.encoder.column(name).null, TRUE) for name in prover.columns)
    yield all_of(*(prover.encoder.column(name).null for name in prover.columns)), TRUE
    for goals in all_goals:
        for tree in (goals.tree, goals.scope):
            yield from prover.encoder.edges(tree) if tree else ()
