"""Solves formulas over one row, and chooses a row among the solutions."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING

from ruleroute.model.expression import SqlError
from ruleroute.model.value_types import MOMENTS, TEXTS, Family
from ruleroute.solver.encoder import Encoder
from ruleroute.solver.moments import DAY
from ruleroute.solver.script import Script
from ruleroute.solver.smt import (
    BOOL,
    FALSE,
    INT,
    REAL,
    TEXT,
    TRUE,
    Verdict,
    all_of,
    any_of,
    between,
    call,
    equal,
    negated,
)
from ruleroute.solver.terms import same
from ruleroute.solver.values import LONGEST_WRITTEN, Unwritable, Value, constant_term

if TYPE_CHECKING:
    from ruleroute.solver.search import Search, Solver

Values = Mapping[str, Value]

TOO_HARD = "the solver has reached its limit"
# After so many searches that reach the limit, no more are made over this row.
_MOST_LIMITS = 3
# A solver keeps the declarations of all its searches, and slows down with them.
_MOST_SEARCHES = 80


class Memory:
    """What searches share, since it takes a while to set up. The same searches in a new one give the same answers."""

    def __init__(self) -> None:
        self._numbers = count()
        self._solver: Solver | None = None

    def script(self) -> Script:
        return Script(f"x{next(self._numbers)}.")

    def search(self, script: Script) -> "Search":
        from ruleroute.solver.search import Search, Solver  # Z3 is loaded only for a question

        if self._solver is None or self._solver.searches == _MOST_SEARCHES:
            self._solver = Solver()
        return Search(script, self._solver)


class Solutions:
    def __init__(self, encoder: Encoder, memory: Memory) -> None:
        self.encoder = encoder
        self._memory = memory
        self._limits = 0

    @cached_property
    def _search(self) -> "Search":
        return self._memory.search(self.encoder.script)

    def check(self, formulas: Sequence[str]) -> Verdict:
        if self._limits >= _MOST_LIMITS:
            return Verdict.GAVE_UP
        verdict = self._search.check(formulas)
        self._limits += verdict is Verdict.GAVE_UP
        return verdict

    def core(self) -> set[str]:
        """Some of the formulas that were last found impossible, and that are so by themselves."""
        return self._search.core()

    def candidate(self, formulas: Sequence[str], wishes: Sequence[str], *, plainly: bool) -> Values:
        """A solution that grants what it can of the wishes, the earlier ones first.

        Raises Unwritable, or SqlError at the solver's limit.
        """
        encoder = self.encoder
        script = encoder.script
        terms = {name: encoder.column(name) for name in encoder.domains}
        usable = [wish for name, term in terms.items() for wish in encoder.domains[name].usable(term, script)]
        usable += (between(0, t.value, len(encoder.samples(name)) - 1) for name, t in terms.items() if not t.sort)
        given = [negated(term.null) for term in terms.values()]
        plain = (
            [wish for name, term in terms.items() for wish in encoder.domains[name].plain(term, script)]
            if plainly
            else []
        )
        for term in terms.values():
            self._search.watch(BOOL, term.null)
            self._search.watch(term.sort or INT, term.value)
            self._search.watch(INT, term.rank)
        texts = [term.value for term in terms.values() if term.sort == TEXT]
        for text in texts:
            self._search.watch(INT, script.length(text))
        for like in encoder.likes:
            self._search.watch(TEXT, like.subject)
            self._search.watch(BOOL, like.formula)
        self._solve(formulas, [*usable, *wishes, *given, *plain])
        found = {number: text for text, number in script.texts.items()}
        return {name: self._value(name, found) for name in terms}

    def _text(self, formula: str, found: dict[int, str]) -> str:
        """`found` has the texts by their numbers."""
        value = self._search.value
        number = int(value(formula))
        if number not in found:
            length = int(value(self.encoder.script.length(formula)))
            matches = {
                like.pattern: bool(value(like.formula)) for like in self.encoder.likes if value(like.subject) == number
            }
            taken = set(found.values())
            texts = self.encoder.made_up(length, matches) if length <= LONGEST_WRITTEN else ()
            if (text := next((text for text in texts if text not in taken), None)) is None:
                raise Unwritable
            found[number] = text
        return found[number]

    def _solve(self, formulas: Sequence[str], wishes: Sequence[str]) -> None:
        granted = [wish for wish in dict.fromkeys(wishes) if wish != TRUE]
        while (verdict := self.check([*formulas, *granted])) is not Verdict.SOLVED:
            if not granted:
                raise SqlError(TOO_HARD)
            if verdict is Verdict.GAVE_UP:
                del granted[len(granted) // 2 :]
            else:
                granted.remove(self._least_dear(formulas, granted))

    def _least_dear(self, formulas: Sequence[str], wishes: Sequence[str]) -> str:
        """Of those that stand in the way. A core may hold a wish that does not, and that need not be given up."""
        while True:
            core = self.core()
            *others, last = [wish for wish in wishes if wish in core] or wishes[-1:]
            if not others or self.check([*formulas, *others]) is not Verdict.IMPOSSIBLE:
                return last
            wishes = others

    def _value(self, column: str, texts: dict[int, str]) -> Value:
        term = self.encoder.column(column)
        if self._search.value(term.null):
            return None
        solved = self._text(term.value, texts) if term.sort == TEXT else self._search.value(term.value)
        if term.sort:
            return self.encoder.domains[column].read(solved, int(self._search.value(term.rank)))
        samples = self.encoder.samples(column)
        if not 0 <= int(solved) < len(samples):
            raise Unwritable
        return samples[int(solved)]

    def pinned(self, values: Values, columns: Iterable[str]) -> str:
        """The formula that the columns have these values."""
        tests = []
        for name in columns:
            term = self.encoder.column(name)
            value = values[name]
            tests.append(term.null if value is None else negated(term.null))
            if value is not None and term.sort:
                given = constant_term(value, self.encoder.domains[name].family, self.encoder.script)
                tests.append(same(term, given) if given else FALSE)
            elif value in (samples := self.encoder.samples(name)):
                tests.append(equal(term.value, str(samples.index(str(value)))))
        return self.encoder.script.named(BOOL, all_of(*tests))

    def far_from(self, values: Values, columns: Iterable[str], attempt: int) -> str:
        """A hint that is nearly right would give one near miss after another."""
        tests = []
        for name in columns:
            term = self.encoder.column(name)
            family = self.encoder.domains[name].family
            if not (given := constant_term(values[name], family, self.encoder.script)):
                continue
            if family in TEXTS:
                tests.append(negated(equal(self.encoder.script.length(term.value), str(len(str(values[name]))))))
            elif term.sort in (INT, REAL):
                unit = DAY if family in MOMENTS and family is not Family.DATE else 1
                distance = call("-", term.value, given.value)
                tests.append(negated(between(-unit * 2**attempt, distance, unit * 2**attempt)))
        return any_of(*tests) if tests else TRUE
