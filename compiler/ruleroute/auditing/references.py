"""Judges by names, types and indexes what a column refers to. A score runs from 0 to 1."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from ruleroute.auditing import words
from ruleroute.auditing.audited_schema import AuditedSchema
from ruleroute.auditing.observations import HIGH, LOW, MEDIUM, Observation, proposal
from ruleroute.auditing.parents import KEY_KINDS, Parent, Parents
from ruleroute.model.codes import Code
from ruleroute.model.conditions import ForeignKey, Unique
from ruleroute.model.feeds import ValueKind
from ruleroute.model.names import TableName
from ruleroute.model.schema import Table

SURE = 0.85
LIKELY = 0.6
POSSIBLE = 0.35

# What is left of a score if the name has a role before the table's, or no marker after it.
_WITH_ROLE = 0.85
_BARE = 0.72
_NUMBERS = (ValueKind.INTEGER, ValueKind.NUMBER)


class Match(NamedTuple):
    """A table that a name points to."""

    parent: Parent
    score: float
    reason: str


class _Fit(NamedTuple):
    key: ForeignKey
    # How well it suits the column's name, as a factor of the score.
    suits: float


@dataclass(frozen=True)
class Guess:
    key: ForeignKey
    score: float
    reason: str

    @property
    def confidence(self) -> str:
        if self.score >= SURE:
            return HIGH
        return MEDIUM if self.score >= LIKELY else LOW


def missing_references(guesser: "Guesser", table: Table) -> Iterator[Observation]:
    for guesses in filter(None, guesser.open_columns(table).values()):
        if (best := undisputed(guesses)).score >= POSSIBLE:
            yield proposal(Code.MISSING_FOREIGN_KEY, table.name, best.key, best.reason, best.confidence)


def undisputed(guesses: list[Guess]) -> Guess:
    best = guesses[0]
    tied = [guess for guess in guesses[1:] if guesses[0].score - guess.score < 0.001]
    if not tied:
        return best
    return Guess(best.key, min(best.score, LIKELY - 0.1), f"{best.reason}, but {tied[0].key.parent} fits as well")


class Guesser:
    def __init__(self, audited: AuditedSchema, parents: Parents) -> None:
        self.audited = audited
        self.parents = parents
        # By a column's label: the parents that columns of that name have elsewhere.
        self.habits: dict[str, Counter[tuple[TableName, str]]] = defaultdict(Counter)
        # By the same label: those columns' names, and a table for each.
        self.precedents: dict[str, dict[str, str]] = defaultdict(dict)
        self.type_tables: Counter[TableName] = Counter()
        self.indexes_references = False
        self._discriminators: dict[TableName, dict[str, list[str]]] = {}
        self._learn()

    def _learn(self) -> None:
        indexed: list[bool] = []
        tables = [parent.table for parent in self.parents.all.values()]
        for table in tables:
            for key in self.audited.referring(table):
                if len(key.columns) != 1:
                    continue
                if key.parent in self.parents.all and self.audited.parts(table, key.columns[0]).stem:
                    self.habits[self.parents.label(table, key.columns[0])][key.parent, key.parent_columns[0]] += 1
                    self.precedents[self.parents.label(table, key.columns[0])][key.columns[0]] = table.name.name
        for table in tables:
            for column in table.columns:
                best = next(iter(self._guesses(table, column)), None)
                if best and best.score >= SURE:
                    indexed.append(_is_indexed(table, column))
                if best and best.score >= LIKELY and self._is_beside_any_id(table, column):
                    self.type_tables[best.key.parent] += 1
        self.indexes_references = len(indexed) >= 10 and sum(indexed) >= 0.8 * len(indexed)
        # What tells the kind of a polymorphic reference has the same parent throughout a schema.
        for commonest, _ in self.type_tables.most_common(1):
            parent = self.parents.all[commonest]
            for table in tables:
                for column in filter(None, (self.discriminator(table, name) for name in table.columns)):
                    if parent.identifier and self.audited.parts(table, column).marker:
                        self.habits[self.parents.label(table, column)][parent.table.name, parent.identifier] += 1

    def _is_beside_any_id(self, table: Table, column: str) -> bool:
        """A column of types, in a table with an id that names no table."""
        stem, marker = self.audited.parts(table, column)
        if not (
            marker and len(stem) > 1 and stem[-1] in words.DISCRIMINATORS and self.parents.ends_a_name("".join(stem))
        ):
            return False
        others = (self.audited.parts(table, name) for name in table.columns)
        return any(marker == "id" and words.ANYTHING & {*other[-1:]} for other, marker in others)

    def discriminator(self, table: Table, column: str) -> str | None:
        """The column that says which table this one refers to, row by row."""
        stem, marker = self.audited.parts(table, column)
        others = self._kinds(table).get("".join(stem), []) if stem and marker else []
        for other in others:
            said, marked = self.audited.parts(table, other)
            whole = "".join(said)
            # order_id beside order_type_id, where order types are a table
            is_lookup = any(ending.at_word for ending in self.parents.endings(whole, table))
            if not (marked and (is_lookup or self.parents.identified_by(whole + marked, table))):
                return other
        if marker and "".join(stem) in words.ANYTHING and not self.parents.named("".join(stem)):
            return next(
                (c for c in table.columns if words.DISCRIMINATORS & {*self.audited.parts(table, c).stem[-1:]}), None
            )
        return None

    def _kinds(self, table: Table) -> dict[str, list[str]]:
        """Its columns such as target_type, by what they are the type of."""
        if table.name not in self._discriminators:
            found = self._discriminators[table.name] = defaultdict(list)
            for column in table.columns:
                whole = "".join(self.audited.parts(table, column).stem)
                for word in filter(whole.endswith, words.DISCRIMINATORS):
                    found[whole.removesuffix(word)].append(column)
        return self._discriminators[table.name]

    def open_columns(self, table: Table) -> dict[str, list[Guess]]:
        """For each column that could be a reference and has no foreign key: its parents, likeliest first."""
        held = {column for key in self.audited.referring(table) for column in key.columns}
        original = self.audited.original_of(table)
        found = {}
        for column in table.columns:
            if column not in held and self._may_refer(table, column):
                found[column] = self._guesses(table, column)
        for guess in self._by_whole_key(table):
            if guess.key.columns[-1] in found:
                found[guess.key.columns[-1]].insert(0, guess)
        if not original:
            return found
        copy = f", but the table seems to be a copy of {original.name}"
        halved = {}
        for column, guesses in found.items():
            if guesses:
                halved[column] = [Guess(guess.key, guess.score / 2, guess.reason + copy) for guess in guesses]
        return halved

    def _may_refer(self, table: Table, column: str) -> bool:
        known = table.columns[column]
        stem = self.audited.parts(table, column).stem
        foreign = len(stem) > 0 and stem[0] in words.FOREIGN_SYSTEMS and not self.parents.ends_a_name("".join(stem))
        computed = known.sequenced or known.generated
        return self.audited.kind(table, column) in KEY_KINDS and not (
            computed or foreign or self.discriminator(table, column)
        )

    def _guesses(self, table: Table, column: str) -> list[Guess]:
        if not (self.audited.parts(table, column).stem and self._may_refer(table, column)):
            return []
        guesses = [*self._by_habit(table, column)]
        for parent, score, reason in self._matches(table, column):
            if fit := self._key(table, column, parent):
                guesses.append(Guess(fit.key, score * fit.suits, reason))
        indexed = _is_indexed(table, column)
        best: dict[TableName, Guess] = {}
        for guess in sorted(guesses, key=lambda guess: -guess.score):
            if not self.fits(table, guess.key):
                continue
            score = guess.score
            reason = guess.reason
            if guess.key.parent.schema == table.name.schema:
                score += 0.02
            if indexed:
                score += 0.06
                reason += ", and it is indexed"
            elif self.indexes_references:
                score -= 0.08
            best.setdefault(guess.key.parent, Guess(guess.key, score, reason))
        return sorted(best.values(), key=lambda guess: -guess.score)

    def fits(self, table: Table, key: ForeignKey) -> bool:
        parent = self.audited.schema.tables[key.parent]
        pairs = zip(key.columns, key.parent_columns, strict=True)
        kinds = ({self.audited.kind(table, own), self.audited.kind(parent, theirs)} for own, theirs in pairs)
        is_itself = key.parent == table.name and key.columns == key.parent_columns
        return not is_itself and all(len(both) == 1 or both <= {*_NUMBERS} for both in kinds)

    def _key(self, table: Table, column: str, parent: Parent) -> _Fit | None:
        """The key of the parent that the column would hold."""
        label = self.parents.label(table, column)
        marker = self.audited.parts(table, column).marker
        for key in parent.keys:
            if len(key) != 1 or (parent.table, key) == (table, (column,)):
                continue
            (name,) = key
            theirs = self.audited.parts(parent.table, name)
            if label == self.parents.label(parent.table, name) or (marker == theirs.marker not in ("", "id")):
                # Beside a surrogate key, a natural one is often only copied.
                suits = 1 if name == parent.identifier else 0.75
                return _Fit(ForeignKey((column,), parent.table.name, (name,)), suits)
        identifier = parent.identifier
        if not identifier and not parent.keys:
            identifier = self.parents.borrowed_key(parent.table)
        if identifier is None:
            return None
        main = parent.keys[0] if parent.keys else (identifier,)
        own = {words.squashed(name): name for name in table.columns if name != column} if len(main) > 1 else {}
        columns = tuple(column if name == identifier else own.get(words.squashed(name), "") for name in main)
        if not all(columns):
            return None
        suits = 1
        if marker in words.KEY_MARKERS and self.audited.parts(parent.table, identifier).marker == "id":
            suits = 0.55
        if not marker:
            is_alike = table.columns[column].storage == parent.table.columns[identifier].storage
            if not (is_alike or self.audited.kind(table, column) in (ValueKind.INTEGER, ValueKind.UUID)):
                suits *= 0.6
        if not parent.keys:
            suits *= 0.8
        return _Fit(ForeignKey(columns, parent.table.name, main), suits)

    def _by_habit(self, table: Table, column: str) -> Iterator[Guess]:
        label = self.parents.label(table, column)
        habit = self.habits.get(label, Counter())
        precedents = self.precedents.get(label, {})
        for (parent, key), uses in habit.most_common(1):
            is_own_name = parent == table.name and self.parents.is_own(table, column)
            if uses >= 0.7 * habit.total() and not is_own_name:
                like = column if column in precedents else min(precedents, default=None)
                example = f", such as {precedents[like]}.{like}," if like else ""
                reason = f"this schema's columns of a like name{example} refer to {parent}"
                # Without an id in them, line and line2 have little in common.
                is_loose = (
                    like and not self.audited.parts(table, column).marker and words.words(like) != words.words(column)
                )
                score = 0.88 if uses > 1 else 0.8
                if is_loose:
                    score = 0.5
                yield Guess(ForeignKey((column,), parent, (key,)), score, reason)

    def _matches(self, table: Table, column: str) -> Iterator[Match]:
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

    def _by_whole_key(self, table: Table) -> Iterator[Guess]:
        """All the columns of a key such as (order_id, line_no)."""
        own = {words.squashed(name): name for name in table.columns}
        for parent in self.parents.weak(table):
            columns = tuple(own.get(words.squashed(name), "") for name in parent.keys[0])
            is_detail = words.squashed(table.name.name).startswith(min(words.spellings(parent.name), key=len))
            key = ForeignKey(columns, parent.table.name, parent.keys[0])
            is_twin = any({*other.columns} == {*columns} for other in self.audited.keys(table) if other.columns)
            if all(columns) and not is_twin and self.fits(table, key):
                guess = Guess(key, 0.7, f"it has all the columns of the key of {parent.table.name}")
                yield replace(guess, score=SURE) if is_detail else guess


def _is_named_after(table: Table, parent: Parent) -> bool:
    theirs = tuple(words.spellings(parent.name))
    return any(name.startswith(theirs) or name.endswith(theirs) for name in words.spellings(table.name.name))


def _is_plural(stem: str, parents: Parents) -> bool:
    """Without a marker, that is a count."""
    return any(one != stem and parents.named(one) for one in words.singulars(stem) if not stem.endswith(("ss", "us")))


def _is_indexed(table: Table, column: str) -> bool:
    keys = (c.condition.columns or () for c in table.constraints if isinstance(c.condition, Unique))
    return column in table.indexed or any(column in key for key in keys)
