"""What the parts of `lint` find, and what they share in looking at one group of rules."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ruleroute.model.codes import LintCode
from ruleroute.model.routes import RoutedRule
from ruleroute.proofs.goals import Goal
from ruleroute.proofs.prover import Doubt, Proof, Prover
from ruleroute.proofs.tables import RowRule


@dataclass(frozen=True)
class Fault:
    code: LintCode
    # The one that it is about comes first.
    rules: tuple[RoutedRule, ...]
    message: str
    remedy: str
    # Of a rule that never fails: why, as a clause.
    cause: str = ""
    # Of a default, or of listed values.
    column: str | None = None
    values: tuple[str, ...] = ()


@dataclass
class Group:
    """Rules that share columns."""

    prover: Prover
    rules: Sequence[RowRule]
    # Whether a cause is the smallest of all, or just has nothing to spare.
    is_thorough: bool = True
    # Why a question about a rule has found no answer.
    doubts: dict[RowRule, str] = field(default_factory=dict)

    def cause(self, fixed: Sequence[Goal], others: Sequence[Goal] = ()) -> list[RowRule] | None:
        """The fewest rules whose goals among `others` make the `fixed` ones impossible. None if that is not proven."""
        answer = self.prover.ask([*fixed, *others])
        if isinstance(answer, Proof):
            among = others if self.is_thorough else [goal for goal in others if goal in answer.core]
            return [goal.rule for goal in self.prover.smallest(fixed, among, answer) if goal.rule]
        if isinstance(answer, Doubt):
            self.doubts = {**answer.reasons, **self.doubts}
        return None

    def passing(self, rules: Iterable[RowRule]) -> list[Goal]:
        return [self.prover[rule].passes for rule in rules]


def routed_of(rules: Iterable[RowRule]) -> tuple[RoutedRule, ...]:
    return tuple({id(rule.routed): rule.routed for rule in rules}.values())


def listed(words: Iterable[str], last: str = "and") -> str:
    *firsts, final = dict.fromkeys(words)
    return f"{', '.join(firsts)} {last} {final}" if firsts else final


def names(rules: Iterable[RowRule]) -> str:
    return listed(rule.name for rule in rules)


def do(rules: Sequence[RowRule], verb: str) -> str:
    """With their names before it, as in `a refuses` and `a and b refuse`."""
    return f"{names(rules)} {verb}{'s' if len({rule.name for rule in rules}) == 1 else ''}"
