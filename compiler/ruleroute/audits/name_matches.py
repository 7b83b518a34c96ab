"""The tables that a column's name points to. A score runs from 0 to 1."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ruleroute.audits import words
from ruleroute.audits.audited_schema import AuditedSchema
from ruleroute.audits.parents import Parent, Parents
from ruleroute.model.feeds import ValueKind
from ruleroute.model.schema import Table

# What is left of a score if the name has a role before the table's, or no marker after it.
_WITH_ROLE = 0.85
_BARE = 0.72


class Match(NamedTuple):
    """A table that a name points to."""

    parent: Parent
    score: float
    reason: str


@dataclass(frozen=True)
class NameMatcher:
    audited: AuditedSchema
    parents: Parents

    def matches(self, table: Table, column: str) -> Iterator[Match]:
        stem, marker = self.audited.parts(table, column)
        is_numbered = len(stem) > 1 and (stem[-1].isdigit() or len(stem[-1]) == 1)  # as in address_2 and port_a
        if is_numbered and not self.parents.named("".join(stem)):
            stem = stem[:-1]
            factor = _WITH_ROLE
        else:
            factor = 1
        whole = "".join(stem)
        yield from self._by_role(table, stem, marker)
        if not marker:
            for parent in self.parents.identified_by(whole, table):
                if any(whole.startswith(name) for name in words.spellings(parent.name)):
                    yield Match(parent, 0.8, f"it is named like the key of {parent.table.name}")
        # Without word breaks a role can end anywhere, so only a table's whole name counts after it.
        glued = len(words.words(column)) == 1
        if glued:
            tails = [whole[at:] for at in range(2, len(whole) - 3)]
        else:
            tails = ["".join(stem[at:]) for at in range(1, len(stem))]
        own = self.parents.all.get(table.name)
        is_own_key = own and own.identifier == column and self.parents.is_own(table, column)
        endings = [] if is_own_key else [whole, *tails]
        for tail in endings:
            left = factor
            if tail != whole:
                left *= _WITH_ROLE - (len(whole) - len(tail)) / 1000
            if not marker:
                left *= _BARE
            matches = [*self._by_key_name(table, tail + marker)] if marker else []
            if marker or not (words.says(column, words.AMOUNTS) or _is_plural(tail, self.parents)):
                matches += self._by_table_name(table, column, tail, exactly=not marker or (glued and tail != whole))
            for parent, score, reason in matches:
                # A table's own name without a role is an id that some other system has given the row.
                if parent.table is not table or tail != whole or factor < 1:
                    yield Match(parent, score * left, reason)
        if marker and not self.parents.ends_a_name(whole):
            yield from self._by_abbreviation(table, whole)

    def _by_table_name(self, table: Table, column: str, stem: str, *, exactly: bool) -> Iterator[Match]:
        own_names = words.spellings(table.name.name)
        for ending in self.parents.endings(stem, table):
            parent = ending.parent
            lead = ending.lead
            is_prefix = lead in self.parents.prefixes and (ending.at_word or len(lead) > 2)
            if not lead or (is_prefix and lead in words.TECHNICAL_PREFIXES):
                score = 0.93
            elif any(name.startswith(lead) for name in own_names) and (ending.at_word or len(lead) > 3):
                score = 0.86 + min(len(lead), 40) / 1000  # the longer the start that they share, the closer they are
            elif is_prefix:
                score = 0.78
            elif exactly or not (ending.at_word or len(stem) > 3):
                continue
            else:
                related = words.words(parent.name)[:1] == words.words(table.name.name)[:1]
                score = 0.53 if ending.at_word or (related and self.parents.named(lead)) else 0.42
            # A table that has such a column itself only links to the one that is meant.
            is_plain = column not in parent.table.columns or column == parent.identifier or parent.table is table
            if lead and parent.is_link:
                score -= 0.35
            elif lead and not is_plain:
                score -= 0.2
            yield Match(parent, score, f"it is named after {parent.table.name}")

    def _by_key_name(self, table: Table, label: str) -> Iterator[Match]:
        """Tables that share a key's name are one entity and its subtypes."""
        sharing = self.parents.identified_by(label, table)
        for parent in sharing:
            assert parent.identifier
            reason = f"it is named like the key of {parent.table.name}"
            if not (stem := "".join(self.audited.parts(parent.table, parent.identifier).stem)):
                return
            is_sole = len(sharing) == 1 and parent.identifier in (
                *parent.table.primary_key,
                next(iter(parent.table.columns)),
            )
            if self.parents.is_own(parent.table, parent.identifier):
                yield Match(parent, 0.94, reason)
            elif is_sole and not self.parents.named(stem):
                # A key that is nothing like its table's name may well be borrowed from a third one.
                is_made_here = parent.table.columns[parent.identifier].sequenced or words.abbreviates(stem, parent.name)
                score = 0.8 if is_made_here else 0.5
                yield Match(parent, score, reason)
            elif _is_named_after(table, parent):
                is_longer = len(words.squashed(table.name.name)) > len(words.squashed(parent.name))
                score = 0.97 + len(parent.name) / 1000 if is_longer else 0
                yield Match(parent, score, f"{reason}, as the table is after that one")
            else:
                yield Match(parent, 0.4, reason)

    def _by_role(self, table: Table, stem: tuple[str, ...], marker: str) -> Iterator[Match]:
        roles = {stem[-1], "".join(stem)}
        own = self.parents.all.get(table.name)
        if own and "".join(stem) in words.OWN_TABLE:
            score = 0.85 if marker else 0.7
            yield Match(own, score, "a parent is a row of the same table, as a rule")
        elif own and stem[0] in words.OWN_TABLE and stem[-1] in words.squashed(table.name.name):
            yield Match(own, 0.72, "a parent is a row of the same table, as a rule")
        elif own and "".join(stem) in words.OWN_TABLE_PERHAPS and marker:
            yield Match(own, 0.62, "its name points to another row of the same table")
        if stem[-1].endswith("edby"):
            roles.add("by")
        is_agent = words.is_agent(stem) and marker in words.ID_MARKERS
        if not (roles & (words.STAFF_ROLES | words.PERSON_ROLES) or is_agent):
            return
        score = 0.68 if roles & (words.STAFF_ROLES | words.PERSON_ROLES) else 0.45
        nouns = words.STAFF if roles & words.STAFF_ROLES else words.PEOPLE
        for noun in nouns:
            people = [
                e.parent for e in self.parents.endings(noun, table) if not e.lead or e.lead in self.parents.prefixes
            ]
            for parent in people:
                nearness = 0.0
                if parent is own and roles & words.SUPERIORS:
                    nearness += 0.05
                if (
                    not marker
                    and parent.identifier
                    and self.audited.kind(parent.table, parent.identifier) is ValueKind.TEXT
                ):
                    nearness -= 0.2
                yield Match(
                    parent, score + nearness, f"its name is a person's role, and {parent.table.name} holds people"
                )
            if people:
                return

    def _by_abbreviation(self, table: Table, stem: str) -> Iterator[Match]:
        """As in org_id, or in order_id for order_header."""
        started = self.parents.starting_with(stem)
        parent = min(started, key=lambda parent: len(parent.name), default=None)
        if parent and parent.table is not table and len(stem) > 2:
            is_short_form = len(words.words(parent.name)) == 1 and all(
                words.squashed(other.name).startswith(min(words.spellings(parent.name), key=len)) for other in started
            )
            score = 0.6 if is_short_form else 0.42
            yield Match(parent, score, f"its name is the start of {parent.table.name}")


def _is_named_after(table: Table, parent: Parent) -> bool:
    theirs = tuple(words.spellings(parent.name))
    return any(name.startswith(theirs) or name.endswith(theirs) for name in words.spellings(table.name.name))


def _is_plural(stem: str, parents: Parents) -> bool:
    """Without a marker, that is a count."""
    return any(one != stem and parents.named(one) for one in words.singulars(stem) if not stem.endswith(("ss", "us")))
