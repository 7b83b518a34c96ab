"""What speaks for a column being a reference at all, whatever its parent."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from ruleroute.audits import words
from ruleroute.audits.references.habits import Habits
from ruleroute.audits.references.parents import Parents
from ruleroute.audits.references.signals import Seen, Signal
from ruleroute.model.feeds import ValueKind
from ruleroute.model.names import TableName
from ruleroute.model.schema import Table

# A negative number or an empty text. 0 is a key often enough.
_NONE = re.compile(r"\(*(?:'?(-\d+)|N?''(?!'))")


@dataclass(frozen=True)
class _Facts:
    """Of one table."""

    seen: list[Seen]
    # Its columns such as target_type, by what they are the type of.
    kinds: dict[str, list[str]]
    labels: set[str]
    checked: set[str]
    keys: list[tuple[str, ...]]


@dataclass(frozen=True)
class Columns:
    parents: Parents
    habits: Habits
    _facts: dict[TableName, _Facts] = field(default_factory=dict)

    def of_table(self, table: Table) -> list[Seen]:
        return self._of(table).seen

    def signals(self, table: Table, column: str) -> Iterator[Seen]:
        audited = self.parents.audited
        habits = self.habits
        facts = self._of(table)
        known = table.columns[column]
        yield from facts.seen
        yield from self._of_name(table, column)
        if (column,) in facts.keys[:1]:
            yield Seen(Signal.OWN_KEY)
        if audited.is_indexed(table, column):
            yield Seen(Signal.INDEXED)
        elif habits.are_many and habits.has_keys and not any(column in key for key in facts.keys):
            yield Seen(Signal.NOT_INDEXED)
        if known.sequenced:
            yield Seen(Signal.SEQUENCED)
        elif known.default and not known.default.upper().strip("(").startswith("NULL"):
            none = _NONE.match(known.default)
            yield Seen(Signal.STANDS_FOR_NONE, detail=none[1] or "''") if none else Seen(Signal.DEFAULTED)
        if any(column in above.columns for above in audited.schema.ancestors(table)):
            yield Seen(Signal.INHERITED)
        if column in facts.checked:
            yield Seen(Signal.CHECKED)
        label = self.parents.label(table, column)
        if habits.declares and not habits.by_label.get(label) and habits.bare[label] > 3:
            yield Seen(Signal.HABIT_OF_NONE, detail=f"{habits.bare[label]:,}")

    def _of_name(self, table: Table, column: str) -> Iterator[Seen]:
        parents = self.parents
        written, marker = parents.audited.parts(table, column)
        stem = parents.stem(table, column)
        if marker in words.ID_MARKERS:
            yield Seen(Signal.CALLED_ID)
        elif not marker:
            if stem[-1:] not in (("by",), ("parent",)):
                yield Seen(Signal.BARE_TEXT if parents.audited.kind(table, column) is ValueKind.TEXT else Signal.BARE)
            if written and len(written[-1]) > 3 and written[-1].endswith("s") and not stem[-1].endswith("s"):
                yield Seen(Signal.PLURAL)
            if len(stem) > 1 and (stem[0] in words.FLAGS or stem[:2] == ("sort", "order")):
                yield Seen(Signal.FLAG)
            for signal, vocabulary in _BARE_WORDS:
                if stem and stem[-1] in vocabulary:
                    yield Seen(signal)
        if marker != "id" and "".join(stem) + "id" in self._of(table).labels:
            yield Seen(Signal.BESIDE_ID)
        if not words.FOREIGN_SYSTEMS.isdisjoint(stem[:-1] or stem) and not (
            parents.ends_a_name(stem) or parents.named(stem[:1])
        ):
            yield Seen(Signal.FOREIGN_SYSTEM)
        if other := self.discriminator(table, column):
            is_id = parents.audited.parts(table, other).marker
            yield Seen(Signal.POLYMORPHIC_BY_ID if is_id else Signal.POLYMORPHIC, detail=other)

    def discriminator(self, table: Table, column: str) -> str | None:
        """The column that says which table this one refers to, row by row."""
        parents = self.parents
        stem = parents.stem(table, column)
        if not (stem and parents.audited.parts(table, column).marker):
            return None
        kinds = self._of(table).kinds
        for other in kinds.get("".join(stem), ()):
            # order_id beside order_type_id, where order types are a table
            is_key = (
                parents.audited.parts(table, other).marker or parents.audited.kind(table, other) is not ValueKind.TEXT
            )
            if not (is_key and parents.ends_a_name(parents.stem(table, other))):
                return other
        if "".join(stem) in words.ANYTHING and not parents.named(stem) and "subjectid" not in self._of(table).labels:
            return next((other for others in kinds.values() for other in others), None)
        return None

    def _of(self, table: Table) -> _Facts:
        if table.name not in self._facts:
            parents = self.parents
            kinds = defaultdict(list)
            for column in table.columns:
                whole = "".join(parents.stem(table, column))
                for word in filter(whole.endswith, sorted(words.DISCRIMINATORS)):
                    kinds[whole.removesuffix(word)].append(column)
            labels = {parents.label(table, column) for column in table.columns}
            checked = {name for read in parents.audited.checked_columns(table) if len(read) == 1 for name in read}
            keys = [key.columns or () for key in parents.audited.keys(table)]
            self._facts[table.name] = _Facts([*self._of_table(table)], kinds, labels, checked, keys)
        return self._facts[table.name]

    def _of_table(self, table: Table) -> Iterator[Seen]:
        audited = self.parents.audited
        habits = self.habits
        yield Seen(Signal.ANY)
        if not habits.held[table.name]:  # a log that has foreign keys does not do without them
            yield from self._of_log(table)
        if not words.FOREIGN_SYSTEMS.isdisjoint(self.parents.terms(table)):
            yield Seen(Signal.IN_FOREIGN_TABLE)
        if not audited.keys(table) and habits.has_keys:
            yield Seen(Signal.IN_KEYLESS)

    def _of_log(self, table: Table) -> Iterator[Seen]:
        terms = self.parents.terms(table)
        if original := self.parents.audited.copies.original_of(table):
            yield Seen(Signal.IN_COPY, detail=str(original.name))
        elif not words.LOGS.isdisjoint({*terms} - {"redirect"} - self.habits.subjects):
            yield Seen(Signal.IN_LOG)
        elif terms[-1] in words.RECORDS:
            yield Seen(Signal.IN_RECORD)


_BARE_WORDS = ((Signal.AMOUNT, words.AMOUNTS), (Signal.COUNTER, words.COUNTERS), (Signal.TIME, words.TIMES))
