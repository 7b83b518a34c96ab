"""Answers whether some row meets a set of goals: with a proof that none does, or with a row that an engine has run."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, combinations
from math import comb

from ruleroute.model.conditions import all_expressions
from ruleroute.model.expression import SqlError
from ruleroute.model.trials import Outcome
from ruleroute.proofs.goals import Goal, Goals, goals_of
from ruleroute.proofs.tables import RowRule, RowTable
from ruleroute.proofs.trials import Trials
from ruleroute.solver.encoder import Encoder
from ruleroute.solver.moments import CLOCK
from ruleroute.solver.smt import (
    FALSE,
    Verdict,
    any_of,
    implies,
    negated,
)
from ruleroute.solver.solutions import TOO_HARD, Memory, Solutions, Values
from ruleroute.solver.values import Unwritable, as_text

# How many candidates are run for one question; and how many, once the rules have shown themselves to be hard.
_TRIES = 12
_FEW_TRIES = 2
# So many sets are tried in the search for a smaller core.
_MOST_SETS = 1000


@dataclass(frozen=True)
class Proof:
    """No row meets these goals."""

    core: tuple[Goal, ...]


@dataclass(frozen=True)
class Witness:
    """Some row does. It has `values` only if they were asked for and have been run; else `unshown` says why."""

    values: Values | None = None
    unshown: str = ""


@dataclass(frozen=True)
class Doubt:
    # For each rule that stands in the way, how it does.
    reasons: Mapping[RowRule, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return "; ".join(f"in {rule.name}, {reason}" for rule, reason in self.reasons.items()) or TOO_HARD


Answer = Proof | Witness | Doubt


class Prover:
    """For the rules of one group."""

    def __init__(self, table: RowTable, rules: Sequence[RowRule], trials: Trials, memory: Memory) -> None:
        self.table = table
        self.trials = trials
        read = [name for rule in rules for name in rule.columns]
        self.columns = list(dict.fromkeys([*read, *(source for name in read for source in table.sources(name))]))
        self._domains = {name: table.domain(name) for name in self.columns}
        self.encoder = Encoder(memory.script(), self._domains)
        self._encode(rules)
        self.solutions = Solutions(self.encoder, memory)
        # For each rule and outcome, formulas for the rows on which an engine has given it.
        self._seen: dict[tuple[RowRule, Outcome], list[str]] = defaultdict(list)
        self._unrunnable: dict[RowRule, str] = {}
        self._tries = _TRIES

    def _encode(self, rules: Sequence[RowRule]) -> None:
        encoder = self.encoder
        formulas = filter(None, map(self.table.formula, self.columns))
        encoder.expect([*(self.table.typed(part) for rule in rules for part in all_expressions(*rule.test)), *formulas])
        self._goals = {rule: goals_of(rule, self.table, encoder) for rule in rules}
        self._guessing = {rule for rule, goals in self._goals.items() if goals.guesses}
        # By column: the formula that it has its default.
        self.defaults = {n: encoder.has_value(n, tree) for n in self.columns if (tree := self.table.default(n))}
        for name in (name for name in self.columns if not encoder.column(name).sort):
            if (text := self.table.default_text(name)) is not None:
                self.defaults[name] = encoder.has_sample(name, text)
        self._guessed_columns = set()
        for name in (name for name in self.columns if self.table.columns[name].generated):
            if formula := self.table.formula(name):
                encoder.script.fact(encoder.has_value(name, formula))
            if not formula or encoder.term(formula).guesses:
                self._guessed_columns.add(name)

    def __getitem__(self, rule: RowRule) -> Goals:
        return self._goals[rule]

    def hints(self, rules: Iterable[RowRule]) -> list[str]:
        """What is likely to be true of all that is guessed in these rules."""
        guesses = [guess for rule in rules for guess in self[rule].guesses]
        hints = [*self._text_hints, *(hint for guess in guesses for hint in guess.hints)]
        if any(guess.what == CLOCK for guess in guesses):  # it moves on, so a row right at the turn would not last
            hints += (domain.is_noon(self.encoder.column(name)) for name, domain in self._domains.items())
        return hints

    def lasting(self, goals: Iterable[Goal]) -> list[str]:
        """Wishes for a row that meets the goals now, and still does a while later."""
        wishes = []
        for rule, outcomes in ((goal.rule, goal.outcomes) for goal in goals if goal.rule):
            if hints := [hint for guess in self[rule].guesses if guess.what == CLOCK for hint in guess.hints]:
                later = goals_of(rule, self.table, self.encoder, later=True)
                wishes += [*hints, any_of(*map(later.of_outcome, outcomes))]
        return wishes

    @cached_property
    def _text_hints(self) -> list[str]:
        return self.encoder.text_hints()

    def is_impossible(self, goals: Iterable[Goal]) -> bool:
        """By the formulas alone."""
        return self.solutions.check([goal.formula for goal in goals]) is Verdict.IMPOSSIBLE

    def ask(self, goals: Sequence[Goal], *, shown: bool = False) -> Answer:
        """A row that is to be `shown` is run whole. Otherwise an engine is asked only what the formulas guess."""
        return self._answer(goals, (), has_values=shown, shown=shown)

    def solve(self, goals: Sequence[Goal], wishes: Sequence[str]) -> Answer:
        """A witness has values, which grant what they can of the wishes."""
        return self._answer(goals, wishes, has_values=True, shown=False)

    def _answer(self, goals: Sequence[Goal], wishes: Sequence[str], *, has_values: bool, shown: bool) -> Answer:
        """An engine may refute a candidate. That is learnt, and may turn the question into a proof."""
        formulas = [goal.formula for goal in goals]
        guessing = {goal.rule: goal for goal in goals if goal.rule and goal.rule in self._guessing}
        run = {goal.rule: goal for goal in goals if goal.rule} if shown else guessing
        refuted: list[RowRule] = []
        not_again: list[str] = []
        further: list[str] = []
        while True:
            verdict = self.solutions.check(formulas)
            if verdict is Verdict.IMPOSSIBLE:
                core = self.solutions.core()
                return Proof(tuple(goal for goal in goals if goal.formula in core))
            if verdict is Verdict.GAVE_UP:
                return Doubt({goal.rule: TOO_HARD for goal in goals if goal.rule and not goal.rule.is_plain})
            if doubt := self._obstacle(goals, guessing):
                return doubt
            if not has_values and (not guessing or self._has_seen(formulas, guessing)):
                return Witness()
            if len(not_again) == self._tries:
                self._tries = _FEW_TRIES
                return Doubt({rule: f"no row was found that settles {self._guessed(rule)}" for rule in refuted})
            try:
                hints = [*self.lasting(goals), *self.hints(guessing)] if guessing else []
                # What is wished for comes first, unless that has been refuted.
                wished = [*hints, *wishes] if not_again else [*wishes, *hints]
                values = self.solutions.candidate(formulas, [*not_again, *wished, *further], plainly=shown)
                wrong = self._run(values, run)
            except Unwritable:
                return self._unshown(guessing, "no value could be made up that tells")
            except SqlError as error:
                return self._obstacle(goals, guessing) or self._unshown(guessing, error.message)
            if not wrong:
                return Witness(values)
            refuted += wrong
            columns = list(dict.fromkeys(name for rule in wrong for name in rule.columns))
            further.append(self.solutions.far_from(values, columns, len(not_again)))
            not_again.append(negated(self.solutions.pinned(values, columns)))

    def _guessed(self, rule: RowRule) -> str:
        return next((guess.what.rstrip(",") for guess in self[rule].guesses), "some part")

    def _unshown(self, guessing: Collection[RowRule], reason: str) -> Answer:
        return Doubt(dict.fromkeys(guessing, reason)) if guessing else Witness(unshown=reason)

    def _obstacle(self, goals: Sequence[Goal], guessing: Collection[RowRule]) -> Doubt | None:
        reasons = {rule: self._unrunnable[rule] for rule in guessing if rule in self._unrunnable}
        for rule in (goal.rule for goal in goals if goal.rule) if self._guessed_columns else ():
            if name := next((name for name in rule.columns if name in self._guessed_columns), None):
                reasons[rule] = f"the formula of the generated column {name} is not understood"
        return Doubt(reasons) if reasons else None

    def _has_seen(self, formulas: Sequence[str], guessing: Mapping[RowRule, Goal]) -> bool:
        """Whether rows that have been run already will do."""
        pins = (
            [pin for outcome in goal.outcomes for pin in self._seen[rule, outcome]] for rule, goal in guessing.items()
        )
        seen = [any_of(*some) for some in pins]
        return FALSE not in seen and self.solutions.check([*formulas, *seen]) is Verdict.SOLVED

    # The engine

    def _run(self, values: Values, goals: Mapping[RowRule, Goal]) -> list[RowRule]:
        """Gives the rules of which the engine makes something else than their goals ask."""
        if not goals:
            return []
        row = {name: as_text(values[name]) for rule in goals for name in rule.columns}
        try:
            (tried,) = self.trials.run(self.table, list(goals), [row])
        except SqlError:
            self._blame(goals)
            raise
        if tried.unfit:
            raise SqlError(f"{self.trials.title} does not take the value that {tried.unfit} would need")
        outcomes = dict(zip(goals, tried.outcomes, strict=True))
        for rule, outcome in outcomes.items():
            self._learn(rule, values, outcome)
        return [rule for rule, goal in goals.items() if outcomes[rule] not in goal.outcomes]

    def _blame(self, rules: Iterable[RowRule]) -> None:
        for rule in rules:
            try:
                self.trials.run(self.table, [rule], [dict.fromkeys(rule.columns)])
            except SqlError as error:
                self._unrunnable[rule] = error.message

    def _learn(self, rule: RowRule, values: Values, outcome: Outcome) -> None:
        """What a rule makes of these very values is then a fact, unless it may change."""
        if not self[rule].guesses:
            return
        pin = self.solutions.pinned(values, rule.columns)
        self._seen[rule, outcome].append(pin)
        behaviour = rule.routed.reads.behaviour
        is_fixed = not (behaviour.clock or behaviour.unstable)
        # Locales differ in what lies beyond ASCII.
        is_fixed = is_fixed and all(part.sql.isascii() for part in all_expressions(*rule.test))
        if is_fixed and all(self.encoder.domains[name].has_one_spelling(values[name]) for name in rule.columns):
            self.encoder.script.fact(implies(pin, self[rule].of_outcome(outcome)))

    # Cores

    def smallest(self, fixed: Sequence[Goal], others: Sequence[Goal], proof: Proof) -> list[Goal]:
        """The fewest of `others` that make the `fixed` goals impossible; or, among many, some that are all needed."""
        core = list(filter(set(proof.core).__contains__, others))
        for goal in reversed(list(core)):
            if self.is_impossible([*fixed, *(rest := [other for other in core if other is not goal])]):
                core = rest
        sizes = [
            size
            for size in range(1, len(core))
            if comb(len(others), size) <= _MOST_SETS and size <= len(others) / 2 + 1
        ]
        for some in chain.from_iterable(combinations(others, size) for size in sizes):
            if self.is_impossible([*fixed, *some]):
                return list(some)
        return core
