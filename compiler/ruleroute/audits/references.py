"""Judges by names, types and indexes what a column refers to. A score runs from 0 to 1."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from ruleroute.audits import words
from ruleroute.audits.audited_schema import AuditedSchema
from ruleroute.audits.name_matches import NameMatcher
from ruleroute.audits.observations import HIGH, LOW, MEDIUM, Observation, proposal
from ruleroute.audits.parents import KEY_KINDS, Parent, Parents
from ruleroute.model.codes import Code
from ruleroute.model.conditions import ForeignKey, Unique
from ruleroute.model.feeds import ValueKind
from ruleroute.model.names import TableName
from ruleroute.model.schema import Table

SURE = 0.85
LIKELY = 0.6
POSSIBLE = 0.35

_NUMBERS = (ValueKind.INTEGER, ValueKind.NUMBER)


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
        self._matcher = NameMatcher(audited, parents)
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
        for parent, score, reason in self._matcher.matches(table, column):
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


def _is_indexed(table: Table, column: str) -> bool:
    keys = (c.condition.columns or () for c in table.constraints if isinstance(c.condition, Unique))
    return column in table.indexed or any(column in key for key in keys)
