"""Encodes LIKE exactly. A regular expression is a guess: an engine may read it otherwise than it is read here."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from string import ascii_lowercase
from typing import NamedTuple

from ruleroute.model.typed import Match, Operation, Typed
from ruleroute.solver.automata import Automaton, Matches, TooLarge
from ruleroute.solver.script import Script
from ruleroute.solver.smt import BOOL, TRUE, all_of, any_of, call, equal, negated
from ruleroute.solver.terms import Term, strict
from ruleroute.solver.texts import TextEncoder
from ruleroute.sql.expressions.patterns import Choice, PatternError, read_match

_MOST_TRIED = 120


class Like(NamedTuple):
    subject: str
    pattern: Choice
    formula: str


def _is_exact(node: Match) -> bool:
    return node.operation is not Operation.REGEX and not node.ignore_case


class MatchEncoder(TextEncoder):
    def __init__(self, script: Script) -> None:
        super().__init__(script)
        self.likes: list[Like] = []
        # By the text that they are put to.
        self._patterns: dict[Typed, dict[Choice, bool]] = defaultdict(dict)
        self._bound: dict[Typed, bool] = {}
        self._automata: dict[tuple[Choice, ...], Automaton] = {}

    def expect(self, trees: Iterable[Typed]) -> None:
        """All that will be encoded, since the patterns on one text bear on each other."""
        for node in (node for tree in trees for node in tree.walk() if isinstance(node, Match)):
            with suppress(PatternError):
                self._patterns[node.args[0]][read_match(node)] = _is_exact(node)

    def automaton(self, *patterns: Choice) -> Automaton:
        return self._automata.setdefault(patterns, Automaton(patterns))

    def encode_like(self, node: Match, text: Term, _: Term) -> Term:
        subject = self.with_padding(node.args[0], text)
        try:
            pattern = read_match(node)
            self.automaton(pattern).matches("")
        except (PatternError, TooLarge):
            subject = None
        if subject and _is_exact(node):
            matches = self._like(subject, pattern)
            is_known = self._bind(node.args[0], subject)
        else:
            matches = self.script.unknown(BOOL, replace(node, negated=False))
            is_known = False
        if not is_known:
            self.guess("the regular expression" if node.operation is Operation.REGEX else "the pattern")
        if subject and (not is_known or text.guesses or subject != text.value):
            automaton = self.automaton(pattern)
            self.foresee(matches, subject, lambda tried: automaton.matches(tried)[0])
        return strict(BOOL, negated(matches) if node.negated else matches, [text])

    encode_regex = encode_starts_with = encode_like

    def _like(self, subject: str, pattern: Choice) -> str:
        automaton = self.automaton(pattern)
        return self.script.tested(subject, pattern, lambda known: automaton.matches(known)[0])

    def _bind(self, node: Typed, subject: str) -> bool:
        """States which of its patterns the text can match together, and at what length. False if they are too many."""
        if node not in self._bound:
            patterns = [pattern for pattern, is_exact in self._patterns[node].items() if is_exact]
            likes = [Like(subject, pattern, self._like(subject, pattern)) for pattern in patterns]
            self._bound[node] = False
            with suppress(TooLarge):
                self.script.fact(any_of(*self._ways(self.automaton(*patterns), subject, likes)))
                self.likes += likes
                self._bound[node] = True
        return self._bound[node]

    def _ways(self, automaton: Automaton, subject: str, likes: Sequence[Like]) -> Iterator[str]:
        own = self.script.length(subject)
        lengths: dict[Matches, list[str]] = defaultdict(list)
        for length in range(automaton.settled + 1):
            for matches, texts in automaton.texts(length).items():
                is_last = length == automaton.settled
                is_only = equal(subject, self.script.text(texts[0])) if len(texts) == 1 and not is_last else TRUE
                lengths[matches].append(all_of(call(">=" if is_last else "=", own, str(length)), is_only))
        for matches, tests in lengths.items():
            told = (
                like.formula if is_match else negated(like.formula)
                for like, is_match in zip(likes, matches, strict=True)
            )
            yield all_of(*told, any_of(*tests))

    def worth_trying(self, lengths: Sequence[int]) -> Iterable[str]:
        texts: list[str] = []
        everything = list(dict.fromkeys(pattern for own in self._patterns.values() for pattern in own))
        for patterns in dict.fromkeys([*map(tuple, self._patterns.values()), tuple(everything)]):
            try:
                texts += self._tried(self.automaton(*patterns), lengths)
            except TooLarge:
                for pattern in patterns:
                    with suppress(TooLarge):
                        texts += self._tried(self.automaton(pattern), lengths)
        return list(dict.fromkeys(texts))[:_MOST_TRIED]

    def _tried(self, automaton: Automaton, lengths: Sequence[int]) -> list[str]:
        return [*automaton.shortest(), *(texts[0] for length in lengths for texts in automaton.texts(length).values())]

    def made_up(self, length: int, matches: dict[Choice, bool]) -> Iterator[str]:
        """Texts of that length which match just so."""
        if not matches:
            yield from map("".join, product(ascii_lowercase, repeat=length))
            return
        with suppress(TooLarge):
            yield from self.automaton(*matches).texts(length).get(tuple(matches.values()), ())
