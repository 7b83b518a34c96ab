"""Gathers the possible parents of one column, with the signals of each."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ruleroute.audits import words
from ruleroute.audits.references.columns import Columns
from ruleroute.audits.references.guesses import Guess
from ruleroute.audits.references.habits import Habits
from ruleroute.audits.references.index import Index
from ruleroute.audits.references.joined import Joined
from ruleroute.audits.references.keys import Fit, Keys
from ruleroute.audits.references.names import Likeness, Names, without_number
from ruleroute.audits.references.parents import Parent, Parents
from ruleroute.audits.references.roles import Roles
from ruleroute.audits.references.signals import POINTING, Seen, Signal
from ruleroute.audits.references.standing import Standing
from ruleroute.model.schema import Table

# Signals that point to the same table are not independent, so all but the strongest count only for this share.
_FURTHER = 0.35
# In a schema too small to have habits, a weak signal counts for less unless the column is indexed.
_STRONG = 4.5
_UNSUPPORTED = 0.75
_INEXACT = (Signal.ABBREVIATED, Signal.CONTRACTED, Signal.NUMBERED, Signal.OTHER_START, Signal.FILLER)
_OWN_JOINS = (Signal.JOINED, Signal.JOINED_LOOSELY, Signal.JOINED_OFTEN, Signal.JOINED_THROUGH)
_FAR = (Signal.ENDS_MODULE_NAME, Signal.ENDS_NAME)
_UNMARKED = (Signal.BARE, Signal.BARE_TEXT, Signal.OTHER_MARKER, Signal.ITSELF)
# The doubts that a signal settles. What a name lacks says nothing once there is better evidence than the name.
_EXPLAINS = {
    Signal.UNCLAIMED_OWNER: (Signal.SAME_COLUMN,),
    Signal.HABIT: (*_UNMARKED, Signal.OWN_KEY_BY_HALVES, Signal.PLURAL, Signal.OTHER_MODULE),
    Signal.JOINED: (
        *_UNMARKED,
        Signal.PLURAL,
        Signal.OTHER_MODULE,
        Signal.AMOUNT,
        Signal.COUNTER,
        Signal.FOREIGN_SYSTEM,
    ),
    Signal.COMMENTED: _UNMARKED,
    Signal.RARE_KEY: _UNMARKED,
    Signal.POINTER: (Signal.OWN_KEY_BY_HALVES, Signal.OWN_FULL_ID, Signal.OWN_NOUN),
    Signal.NAMED: (Signal.OWN_UNIQUE,),
    Signal.PERSON: (Signal.OTHER_MARKER,),
    Signal.OTHER_ROW: (Signal.ITSELF,),
    Signal.TELLS_KIND: (Signal.FARTHER, Signal.OTHER_START, Signal.LESSER_NAME, Signal.OTHER_MODULE),
    Signal.KEY_OF_OWNER: (Signal.KEY_BORROWED, Signal.EXTENSION_PARENT, Signal.OTHER_SCHEMA),
    Signal.ENDS_MODULE_NAME: (Signal.OTHER_MODULE,),
}


@dataclass(frozen=True)
class Candidates:
    parents: Parents
    index: Index
    keys: Keys
    habits: Habits
    columns: Columns
    joined: Joined
    roles: Roles
    standing: Standing

    def of(self, table: Table, column: str) -> Iterator[Guess]:
        suggested, fits = self._suggested(table, column)
        names = Names(self.parents)
        likeness = {parent: names.likeness(table, column, parent, fit.target) for parent, fit in fits.items()}
        named = {p: like for p, like in likeness.items() if like.signals and fits[p].can_join}
        stem = self.parents.stem(table, column)
        is_own_name = stem == self.parents.terms(table)[-len(stem) :]
        rivalry = self._rivalry(
            table, {p: like for p, like in named.items() if p.table is not table or not is_own_name}
        )
        common = [*self.columns.signals(table, column)] if fits else []
        commented = [parent for parent in fits if Seen(Signal.COMMENTED) in suggested[parent]]
        for parent, fit in fits.items():
            signals = (*likeness[parent].signals, *self.keys.signals(table, column, parent, fit))
            seen = [*suggested[parent], *map(Seen, signals)]
            if not (pointers := [one for one in seen if one.signal in POINTING]):
                continue
            if table.columns[column].sequenced and Signal.NAMED not in signals:
                continue
            if commented and parent not in commented:
                seen.append(Seen(Signal.COMMENTED_ELSEWHERE))
            seen = self._discounted(table, column, seen, pointers)
            seen += self._together({one.signal for one in seen}, table, column, parent)
            if likeness[parent].signals:
                seen += self._of_loose_name(table, column, parent, fit, named)
            seen += rivalry.get(parent, ())
            seen += self.habits.against(table, column, parent)
            seen += self.joined.against(table, column, parent)
            seen += self.standing.against(table, column, parent)
            seen += self.standing.of_parent(table, parent)
            if self.habits.diligence and not self._is_plain(table, column, pointers, seen):
                seen.append(Seen(Signal.WELL_KEPT, self.habits.diligence))
            if self.keys.is_named_for_key(table, column, parent, fit):
                seen.append(Seen(Signal.RARE_KEY))
            explained = {signal for one in seen for signal in _EXPLAINS.get(one.signal, ())}
            seen += common
            seen = [one for one in seen if one.signal not in explained]
            yield Guess(fit.key, tuple(seen), fit.can_join)

    def _discounted(self, table: Table, column: str, seen: list[Seen], pointers: list[Seen]) -> list[Seen]:
        strongest = max(pointers, key=lambda one: one.signal.prior * one.strength)
        is_supported = self.habits.are_many or self.parents.audited.is_indexed(table, column)
        shares = dict.fromkeys(pointers, _FURTHER)
        shares[strongest] = 1 if is_supported or strongest.signal.prior >= _STRONG else _UNSUPPORTED
        return [one._replace(strength=one.strength * shares.get(one, 1)) for one in seen]

    def _is_plain(self, table: Table, column: str, pointers: list[Seen], seen: list[Seen]) -> bool:
        """Whether it is a reference beyond doubt, so that it can only have been forgotten."""
        signals = {one.signal for one in seen}
        is_marked = self.parents.audited.parts(table, column).marker == "id" or not self.habits.marks_references
        if signals & {Signal.HABIT, Signal.JOINED, Signal.COMMENTED, Signal.LINK_PART}:
            return True
        is_strong = any(one.signal.prior >= _STRONG and one.signal is not Signal.EXTENDS for one in pointers)
        return is_marked and is_strong and signals.isdisjoint(_INEXACT)

    def _suggested(self, table: Table, column: str) -> tuple[Mapping[Parent, list[Seen]], dict[Parent, Fit]]:
        """What points to each parent besides the name, and the key of each."""
        seen: dict[Parent, list[Seen]] = defaultdict(list)
        targets: dict[Parent, str] = {}
        for target, one in (*self.joined.suggested(table, column), *self.habits.suggested(table, column)):
            is_joined = one.signal in _OWN_JOINS
            parent = self.parents.all.get(target.table) if is_joined else self.parents.nearest(target.table, table)
            if parent and target.column in parent.table.columns and one.signal not in (s.signal for s in seen[parent]):
                targets.setdefault(parent, target.column)
                seen[parent].append(one)
        for parent, signal in dict.fromkeys(self.roles.suggested(table, column)):
            seen[self.parents.nearest(parent.name, table) or parent].append(Seen(signal))
        parents = dict.fromkeys([*seen, *self._by_name(table, column)])
        fits = {p: fit for p in parents if (fit := self.keys.fit(table, column, p, targets.get(p)))}
        return seen, {p: fit for p, fit in fits.items() if not self.habits.leads_back(p, fit.target, table, column)}

    def _by_name(self, table: Table, column: str) -> Iterator[Parent]:
        if not (stem := self.parents.stem(table, column)):
            return
        own = self.parents.terms(table)
        marker = self.parents.audited.parts(table, column).marker
        yield from self.index.by_name(stem, own, table)
        if len(stem) > 1 and (stem[-1] in self.index.key_words or without_number(stem) != stem):
            yield from self.index.by_name(stem[:-1], own, table)
        for at in range(len(stem) if marker or stem[-1] not in words.IDENTIFIERS else 1):
            yield from self.index.keys.get("".join(stem[at:]) + marker, table)

    def _rivalry(self, table: Table, named: Mapping[Parent, Likeness]) -> dict[Parent, list[Seen]]:
        """Among the tables whose names fit."""
        longest = max((like.terms for like in named.values()), default=0)
        seen = {parent: [Seen(Signal.LESSER_NAME)] for parent, like in named.items() if like.terms < longest}
        best = sorted((p for p in named if p not in seen), key=lambda parent: self.standing.nearness(table, parent))
        if len(best) == 1 and named[best[0]].signals[0] not in (Signal.NAMED, Signal.NAMED_WITH_ROLE):
            seen[best[0]] = [Seen(Signal.ONLY_NAME)]
        elif root := _root(best, named):
            seen[root] = [Seen(Signal.ROOT_NAME)]
        if len(best) > 1 and self.standing.nearness(table, best[-1]) > self.standing.nearness(table, best[-2]):
            seen.setdefault(best[-1], []).append(Seen(Signal.NEAREST))
            if Signal.ENDS_NEAR_NAME in named[best[-1]].signals:
                seen |= {p: [Seen(Signal.FARTHER)] for p in best[:-1] if named[p].signals[0] in _FAR}
            # Where each schema has the same tables, the others' are no rivals.
            if best[-1].name.schema == table.name.schema:
                namesakes = (parent for parent in best[:-1] if parent.name.name == best[-1].name.name)
                seen |= {parent: [Seen(Signal.FAR_NAMESAKE)] for parent in namesakes}
        return seen

    def _together(self, signals: set[Signal], table: Table, column: str, parent: Parent) -> Iterator[Seen]:
        """What says more than its parts."""
        parents = self.parents
        if Signal.ENDS_MODULE_NAME in signals:
            yield Seen(Signal.MODULAR, parents.modular)
            if parents.stem(table, column)[1 - len(parent.terms) :] == parent.terms[1:]:
                yield Seen(Signal.NAMED_IN_MODULE)
        if {Signal.NAMED, Signal.SECOND_KEY} <= signals:
            yield Seen(Signal.NAMED_FOR_NAME)
        children = self.habits.children[parent.name]
        if children > 4 and signals & {Signal.AGENT, Signal.PERSON, Signal.BY_PERSON}:
            yield Seen(Signal.MAIN_PEOPLE)
        if signals & {Signal.ENDS_NAME, Signal.ENDS_MODULE_NAME, Signal.NAMED_WITH_ROLE}:
            if children:
                yield Seen(Signal.REFERRED_TO)
            if self.habits.bare[parents.label(table, column)] > 3 and not self.habits.declares:
                yield Seen(Signal.WIDESPREAD)
        if {Signal.LIKE_KEY, Signal.UNCLAIMED_OWNER} <= signals:
            yield Seen(Signal.KEY_OF_OWNER)
        home = self.index.homes.get(parents.label(table, column))
        if home is parent and Signal.NAMED not in signals:
            yield Seen(Signal.KEY_AT_HOME)
        elif home and home is not parent and parent.table.primary_key == (column,):
            yield Seen(Signal.KEY_BORROWED, detail=str(home.name))
        if Signal.ENDS_NEAR_NAME in signals and parents.terms(table)[0] == parent.terms[0] in parents.modules:
            yield Seen(Signal.IN_OWN_MODULE)
        if "ptr" in words.words(column) and signals & {Signal.NAMED, Signal.ENDS_NEAR_NAME, Signal.ENDS_MODULE_NAME}:
            yield Seen(Signal.POINTER)
        is_sole = self.index.own_keys[parents.label(table, column)] == 1
        if is_sole and Signal.LIKE_OWN_KEY in signals and Signal.NAMED not in signals:
            yield Seen(Signal.ONLY_KEY)

    def _of_loose_name(
        self, table: Table, column: str, parent: Parent, fit: Fit, named: Mapping[Parent, Likeness]
    ) -> Iterator[Seen]:
        if parent.table is table or self.parents.stem(table, column) == parent.terms:
            return
        key = parent.table.columns[fit.target]
        if self.habits.generates_ids and not (key.sequenced or key.default):
            yield Seen(Signal.NOT_GENERATED)
        # A table that has such a column itself only links to the one that is meant.
        is_role = self.parents.stem(table, column)[-len(parent.terms) :] == parent.terms
        if column in parent.table.columns and column != fit.target and not is_role:
            yield Seen(Signal.SAME_COLUMN)
        root = self.parents.all.get(self.habits.references[parent.name].get(fit.target, table.name))
        if (
            root
            and root.table is not table
            and named.get(root, Likeness()).terms >= named.get(parent, Likeness()).terms > 0
        ):
            yield Seen(Signal.ROOT_FITS)


def _root(parents: list[Parent], named: Mapping[Parent, Likeness]) -> Parent | None:
    """The one whose name is in those of all the others."""
    root = min(parents, key=lambda parent: len(parent.terms), default=None)
    is_root = root and all({*root.terms} < {*parent.terms} for parent in parents if parent is not root)
    return root if root and is_root and named[root].signals[0] in _FAR else None
