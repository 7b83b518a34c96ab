"""Finds the few tables that a name may mean. Weighing all of thousands for each column would take quadratic time."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator

from ruleroute.audits import words
from ruleroute.audits.references.parents import Parent, Parents
from ruleroute.audits.references.vocabulary import Terms
from ruleroute.model.schema import Table

# Where more tables than this answer to one name, so many are weighed: the nearest, and two others.
_MOST = 40
# The same for a word that is only somewhere in their names.
_MOST_LOOSE = 12


class Shortlists:
    """Tables by what they answer to."""

    def __init__(self, entries: Iterable[tuple[Hashable, Parent]], most: int = _MOST) -> None:
        self._most = most
        self._lists: dict[Hashable, dict[Parent, None]] = defaultdict(dict)
        for key, parent in entries:
            for place in _places(parent.table):
                self._lists[key, *place][parent] = None

    def count(self, key: Hashable) -> int:
        return len(self._lists.get((key,), ()))

    def get(self, key: Hashable, table: Table) -> list[Parent]:
        found: dict[Parent, None] = {}
        for place in _places(table):
            listed = self._lists.get((key, *place), {})
            if len(listed) <= self._most:
                return [*(listed | found)]
            # Two from further away are enough to show that they fit equally.
            found |= dict(zip(listed, (None, None), strict=False))
        return [*found]


def _places(table: Table) -> list[tuple[str, ...]]:
    """Ever nearer: anywhere, in its schema, and among those whose name starts as its own does."""
    place = (table.name.schema, *words.words(table.name.name)[:3])
    return [place[:length] for length in range(len(place) + 1)]


class Index:
    def __init__(self, parents: Parents) -> None:
        self._vocabulary = parents.vocabulary
        listed = parents.all.values()
        self.names = Shortlists((name, p) for p in listed for name in p.spellings)
        self.endings = Shortlists(("".join(p.terms[at:]), p) for p in listed for at in range(len(p.terms)))
        # By the last word that says something, where a number or a general word follows it.
        padded = (p for p in listed if len(p.terms) > 1 and (p.terms[-1] in words.GENERAL or p.terms[-1].isdigit()))
        self._padded = Shortlists(((p.terms[-2], p) for p in padded), _MOST_LOOSE)
        self._unordered = Shortlists(((frozenset(p.terms), p) for p in listed), _MOST_LOOSE)
        self._words = Shortlists(((term, p) for p in listed for term in p.terms), _MOST_LOOSE)
        self._initials = Shortlists(
            ((words.initials(p.terms[at:]), p) for p in listed for at in (0, 1) if len(p.terms) > at + 1), _MOST_LOOSE
        )
        # By the label of a column that identifies their rows.
        self.keys = Shortlists(
            (parents.label(p.table, column), p)
            for p in listed
            for column in {p.identifier, *(key[0] for key in p.keys if len(key) == 1)}
            if column and parents.stem(p.table, column)
        )
        # The words that names of keys end in.
        keys = (parents.stem(p.table, p.identifier) for p in listed if p.identifier)
        self.key_words = words.IDENTIFIERS.union(*(key for key in keys if len(key) == 1))
        self.own_keys = Counter(
            parents.label(p.table, p.identifier)
            for p in listed
            if p.identifier and parents.is_own(p.table, p.identifier)
        )
        # By a label that is the key of several tables: the one that the others have it from.
        self.homes: dict[str, Parent] = {}
        for label, sharing in _by_key(parents).items():
            if len(sharing) > 1 and (home := _home(parents, sharing)):
                self.homes[label] = home
        # Each key of several columns is filed under its rarest.
        wide = [([*map(words.squashed, key)], p) for p in listed for key in p.keys if len(key) > 1]
        uses = Counter(column for key, _ in wide for column in key)
        self.wide_keys = Shortlists(((min(key, key=uses.__getitem__), p) for key, p in wide), _MOST_LOOSE)

    def within(self, terms: Terms, table: Table) -> Iterator[tuple[range, Parent]]:
        """The tables whose whole name is a part of that one, and where."""
        for start in range(len(terms)):
            for end in range(start + 1, len(terms) + 1):
                yield from ((range(start, end), parent) for parent in self.names.get("".join(terms[start:end]), table))

    def by_name(self, stem: Terms, own: Terms, table: Table) -> Iterator[Parent]:
        """For a column of that table, whose name has the terms `own`."""
        yield from (parent for _, parent in self.within(stem, table))
        for at in range(len(stem)):
            tail = "".join(stem[at:])
            yield from self.endings.get(tail, table)
            yield from (p for end in range(1, len(own) + 1) for p in self.names.get("".join(own[:end]) + tail, table))
        yield from self.endings.get("".join(stem) + own[-1], table)
        if self.names.count("".join(stem)):
            return
        yield from self._unordered.get(frozenset(stem), table)
        yield from self._padded.get(stem[-1], table)
        yield from self._words.get(min(stem, key=self._words.count), table)
        if not self.names.count(stem[-1]):
            for term in sorted(self._vocabulary.abbreviated(stem[-1]))[:_MOST_LOOSE]:
                yield from self.endings.get(term, table)[:_MOST_LOOSE]
            yield from self._initials.get(stem[-1], table)
        if len(stem) > 1:
            yield from self.names.get(words.initials(stem), table)


def _by_key(parents: Parents) -> dict[str, list[Parent]]:
    found = defaultdict(list)
    for parent in parents.all.values():
        if len(key := parent.table.primary_key) == 1 and parents.stem(parent.table, key[0]):
            found[parents.label(parent.table, key[0])].append(parent)
    return found


def _home(parents: Parents, sharing: list[Parent]) -> Parent | None:
    """The one that generates the key, or else the one whose name ends in the key's."""
    stem = parents.stem(sharing[0].table, sharing[0].table.primary_key[0])
    generating = [p for p in sharing if p.table.columns[p.table.primary_key[0]].sequenced]
    homes = generating or [p for p in sharing if p.terms[-len(stem) :] == stem]
    return homes[0] if len(homes) == 1 else None
