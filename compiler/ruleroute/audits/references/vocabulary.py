"""Reads names in the words of their own schema, so that hostgroups, host_group and HostGroup are the same terms."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache

from ruleroute.audits import words

Terms = tuple[str, ...]

_SHORTEST_PIECE = 3
# A word that ends so is not just a singular with an s.
_OWN_S = ("ss", "us", "is", "es")
# Of the words that start alike, only so many are tried as what an abbreviation stands for.
_MOST_ALIKE = 60


class Vocabulary:
    def __init__(self, tables: Sequence[Terms], columns: Sequence[words.Parts]) -> None:
        self._known = {word for name in (*tables, *(stem for stem, _ in columns)) for word in name} | {*words.PEOPLE}
        self._known |= {word[:-1] for name in tables for word in name if word.endswith("s") and word[-2:] not in _OWN_S}
        self._known |= {word[:-3] + "y" for name in tables for word in name if word.endswith("ies") and len(word) > 5}
        self._pieces = cache(self._split)
        self.terms = cache(self._terms)
        self.abbreviated = cache(self._abbreviated)
        self._nouns = {self._singular(name[-1]) for name in tables if name}
        self._nouns |= {stem[-1] for stem, marker in columns if marker == "id" and stem and len(stem[-1]) > 5}
        # Such as cv before each of many lookup tables, which their columns may have at the end.
        starts = Counter(name[0] for name in tables if len(name) > 1 and len(name[0]) == 2)
        self._short_prefixes = {start for start, uses in starts.items() if uses > 4 and not {*start} & {*"aeiouy"}}
        self._by_start: dict[str, list[str]] = defaultdict(list)
        for term in sorted({term for name in tables for term in self.terms(name)}):
            for start in {term[:1], term[:3]}:
                self._by_start[start].append(term)

    def _terms(self, name: Terms) -> Terms:
        """In the singular, and with words that are run together apart."""
        return tuple(piece for word in name for piece in self._pieces(word))

    def _singular(self, word: str) -> str:
        return max((one for one in words.singulars(word) - {word} if one in self._known), key=_fullness, default=word)

    def _split(self, word: str) -> Terms:
        word = self._singular(word)
        cuts = range(_SHORTEST_PIECE, len(word) - _SHORTEST_PIECE + 1)
        for at in (*reversed(cuts), 2):
            if word[:at] in self._known and (at > 2 or (len(word) > 7 and word[at:] in self._known)):
                rest = self._pieces(word[at:])
                if all(piece in self._known for piece in rest):
                    return (*self._pieces(word[:at]), *rest)
        if len(word) > 6 and word[-2:] in self._short_prefixes:
            return (*self._pieces(word[:-2]), word[-2:])
        # A role need not be a word that the schema has elsewhere.
        for at in cuts:
            if self._singular(word[at:]) in self._nouns and len(word) - at > _SHORTEST_PIECE:
                return (*self._pieces(word[:at]), *self._pieces(word[at:]))
        for at in reversed(cuts):
            if word[:at] in self._nouns and min(at, len(word) - at) > _SHORTEST_PIECE + 1:
                return (*self._pieces(word[:at]), word[at:])
        return (word,)

    def _abbreviated(self, term: str) -> frozenset[str]:
        """The words of tables' names that it is short for, or that are short for it."""
        alike = {*self._by_start.get(term[:1], ())[:_MOST_ALIKE], *self._by_start.get(term[:3], ())[:_MOST_ALIKE]}
        return frozenset(other for other in alike if words.shortens(term, other) or words.shortens(other, term))


def _fullness(word: str) -> tuple[int, str]:
    return len(word), word
