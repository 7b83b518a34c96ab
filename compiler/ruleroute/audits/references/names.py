"""How well a column's name fits a table's."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ruleroute.audits import words
from ruleroute.audits.references.parents import Parent, Parents
from ruleroute.audits.references.signals import Signal
from ruleroute.audits.references.vocabulary import Terms
from ruleroute.model.schema import Table


class Likeness(NamedTuple):
    signals: tuple[Signal, ...] = ()
    # How many of the column's terms the table's name accounts for.
    terms: int = 0


@dataclass(frozen=True)
class Names:
    parents: Parents

    def likeness(self, table: Table, column: str, parent: Parent, target: str) -> Likeness:
        """`target` is the parent's column, whose name may follow the parent's, as in country_name."""
        if not (stem := self.parents.stem(table, column)):
            return Likeness()
        found = self._of_stem(table, stem, parent)
        key = self.parents.stem(parent.table, target)
        if key and len(stem) > len(key) and stem[-len(key) :] == key and found.terms < len(stem):
            before = self._of_stem(table, stem[: -len(key)], parent)
            if before.signals and before.terms >= found.terms and not self.parents.named(key):
                return Likeness(before.signals, before.terms + len(key))
        return found

    def _of_stem(self, table: Table, stem: Terms, parent: Parent) -> Likeness:
        name = parent.terms
        if "".join(stem) in parent.spellings:
            return Likeness((Signal.NAMED,), len(stem))
        if len("".join(stem)) < 2:
            return Likeness()
        if len(stem) > 1 and stem != name and sorted(stem) == sorted(name) and not self.parents.named(stem):
            return Likeness((Signal.NAMED_IN_OTHER_ORDER,), len(stem))
        own = self.parents.terms(table)
        # As track_raw.release is release_raw. But one log does not refer to another.
        is_family = len(own) > 1 and not (words.is_log(own[-1]) or parent.is_link or parent.table is table)
        is_family &= own[-1 - len(stem) : -1] != stem  # in user_settings, user_id is no other user_settings
        if is_family and (*stem, own[-1]) in (name, name[1:] if name[0] == own[0] else ()):
            # It outranks the plain name only where this table has a twin without that ending, too.
            return Likeness((Signal.SAME_FAMILY,), len(stem) + self.parents.named(own[:-1]))
        if len(name) > 1 and name[-1] in words.GENERAL and without_number(stem)[-1] == name[-2] != name[-1]:
            found = self._likeness(own, without_number(stem), name[:-1])
            return Likeness((*found.signals, Signal.FILLER), found.terms)
        bare_stem = without_number(stem)
        bare_name = without_number(name)
        found = self._likeness(own, stem, name)
        if stem[-1] == name[-1] or (bare_stem, bare_name) == (stem, name):
            return found
        # As address_2 and port_a do, or a table's second version.
        bare = self._likeness(own, bare_stem, bare_name)
        if bare_stem[-1] != bare_name[-1] or (stem[-1].isdigit() and name[-1].isdigit()):
            return found
        return Likeness((*bare.signals, Signal.NUMBERED), bare.terms)

    def _likeness(self, own: Terms, stem: Terms, name: Terms) -> Likeness:
        if len(name) > 2 and stem[-2:] == (words.initials(name[:-1]), name[-1]):
            return Likeness((Signal.NAMED if len(stem) == 2 else Signal.NAMED_WITH_ROLE, Signal.CONTRACTED), 2)
        if shared := self._common_end(stem, name):
            signals = [*self._ending(own, stem[:-shared], name[:-shared])]
            if stem[-shared:] != name[-shared:]:
                is_start = all(a.startswith(b) or b.startswith(a) for a, b in zip(stem[::-1], name[::-1], strict=False))
                signals.append(Signal.ABBREVIATED if is_start else Signal.CONTRACTED)
            return Likeness(tuple(signals), shared)
        if any(stem[at : at + len(name)] == name for at in range(len(stem))):
            is_qualifier = (
                stem[-1] in words.QUALIFIERS
                or stem[-1].endswith(("ed", "ing"))
                or not words.PREPOSITIONS.isdisjoint(stem)
            )
            return Likeness((Signal.NAMED_THEN_ROLE if is_qualifier else Signal.NAMED_THEN_MORE,), len(name))
        if len(name) > 1 and stem[-1] in (words.initials(name), words.initials(name[1:])) and len(stem[-1]) > 1:
            return Likeness((Signal.INITIALS,), 1)
        if len(stem) > 1 and name == (words.initials(stem),):
            return Likeness((Signal.INITIALS,), len(stem))
        if {*stem} <= {*name}:
            rest = {*name} - {*stem} - self.parents.modules
            return Likeness((Signal.IN_NEAR_NAME if rest <= {*own} else Signal.IN_NAME,), len(stem))
        return Likeness()

    def _common_end(self, stem: Terms, name: Terms) -> int:
        shared = 0
        for ours, theirs in zip(reversed(stem), reversed(name), strict=False):
            if ours != theirs and theirs not in self.parents.vocabulary.abbreviated(ours):
                break
            shared += 1
        return shared

    def _ending(self, own: Terms, role: Terms, lead: Terms) -> Iterator[Signal]:
        """`role` and `lead` are what the column's name and the table's have before their common end."""
        rest = [term for term in lead if term not in own and not self._is_among(term, role)]
        if not lead:
            yield Signal.NAMED_WITH_ROLE if role else Signal.NAMED
            if role and not any(self._is_role(term, own) for term in role):
                yield Signal.ODD_ROLE
            return
        if not rest:
            yield Signal.ENDS_NEAR_NAME
        elif rest == [lead[0]] and lead[0] in self.parents.modules:
            yield Signal.ENDS_MODULE_NAME
        else:
            yield Signal.ENDS_NAME
            if len({*rest} - ({lead[0]} & self.parents.modules)) > 1:
                yield Signal.MUCH_LEFT
        if {*role} - {*own} and not any(self._is_among(term, role) for term in lead):
            is_role = all(term in words.QUALIFIERS or term in own or term.endswith("ed") for term in role)
            yield Signal.ROLE_AT_START if is_role else Signal.OTHER_START

    def _is_role(self, term: str, own: Terms) -> bool:
        is_known = term in words.QUALIFIERS or term in words.PERSON_ROLES or term in own
        return (
            is_known or term.endswith(("ed", "ing", "er", "or", "ee", "al", "ive")) or self.parents.ends_a_name((term,))
        )

    def _is_among(self, term: str, terms: Terms) -> bool:
        return any(term == other or term in self.parents.vocabulary.abbreviated(other) for other in terms)


def without_number(terms: Terms) -> Terms:
    while len(terms) > 1 and (terms[-1].isdigit() or len(terms[-1]) == 1):
        terms = terms[:-1]
    return terms
