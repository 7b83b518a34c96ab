"""The tables that a column could refer to, with their keys, by the names that it could call them."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from ruleroute.audits import words
from ruleroute.audits.audited_schema import AuditedSchema
from ruleroute.model.feeds import ValueKind
from ruleroute.model.names import TableName
from ruleroute.model.schema import Table

KEY_KINDS = (ValueKind.INTEGER, ValueKind.NUMBER, ValueKind.TEXT, ValueKind.UUID)
# Where more tables than this answer to one name, so many are weighed: those of the column's own schema, and others.
_MOST = 40


@dataclass(frozen=True, eq=False)
class Parent:
    table: Table
    # Its main key first. Empty if it seems to have none.
    keys: tuple[tuple[str, ...], ...]
    # The column of the main key that identifies a row; the others, such as a tenant's, only give it a scope.
    identifier: str | None
    # It holds nothing but other tables' keys, and perhaps its own.
    is_link: bool

    @property
    def name(self) -> str:
        return self.table.name.name


@dataclass(frozen=True)
class Ending:
    """A table's name ends in a stem."""

    parent: Parent
    # What comes before that.
    lead: str
    at_word: bool


class _Shortlists:
    """Tables by what they answer to. Weighing all of thousands for each column would take quadratic time."""

    def __init__(self, entries: Iterable[tuple[Hashable, Parent]]) -> None:
        self._anywhere: dict[Hashable, list[Parent]] = defaultdict(list)
        self._by_schema: dict[tuple[Hashable, str], list[Parent]] = defaultdict(list)
        for key, parent in entries:
            self._anywhere[key].append(parent)
            self._by_schema[key, parent.table.name.schema].append(parent)

    def get(self, key: Hashable, table: Table) -> list[Parent]:
        listed = self._anywhere.get(key, [])
        if len(listed) <= _MOST:
            return listed
        near = self._by_schema.get((key, table.name.schema), [])
        # Two from elsewhere are enough to show that they fit equally.
        return _in_order([*near[:_MOST], *listed[:2]] if near else listed[:_MOST])


def _squashed(parent: Parent) -> str:
    return words.squashed(parent.name)


def _in_order(parents: Iterable[Parent]) -> list[Parent]:
    return sorted(set(parents), key=lambda parent: parent.table.name)


class Parents:
    def __init__(self, audited: AuditedSchema, found: Mapping[TableName, Sequence[tuple[str, ...]]]) -> None:
        """`found` has the keys that the rows have shown, each table's main one first."""
        self.audited = audited
        staged = {routed.spec.source for routed in audited.rules.values()}
        tables = [
            table
            for name, table in sorted(audited.schema.tables.items())
            if table.kind != "view"
            and not (name in staged or audited.is_partition(table) or audited.original_of(table))
        ]
        names = sorted({name for table in tables for name in words.spellings(table.name.name)}, key=len)
        # Shortest first, and in one text so that a search is quick.
        self._names = "".join(f" {name}" for name in names) + " "
        self.all = {table.name: self._parent(table, found.get(table.name)) for table in tables}
        self._endings: dict[str, dict[Parent, list[Ending]]] = defaultdict(lambda: defaultdict(list))
        for parent in self.all.values():
            breaks = {0, *accumulate(map(len, words.words(parent.name)))}
            for name in sorted(words.spellings(parent.name)):
                for at in range(max(len(name) - 1, 1)):
                    self._endings[name[at:]][parent].append(Ending(parent, name[:at], at in breaks))
        parents = self.all.values()
        self._by_ending = _Shortlists((stem, parent) for stem, ended in self._endings.items() for parent in ended)
        self._by_name = _Shortlists((name, parent) for parent in parents for name in words.spellings(parent.name))
        self._by_identifier = _Shortlists((self.label(p.table, p.identifier), p) for p in parents if p.identifier)
        self._by_start = sorted(parents, key=_squashed)
        self._spellings = set(names)
        # Each is filed under the rarest column of its key.
        weak = {parent: [*map(words.squashed, parent.keys[0])] for parent in parents if self._is_weak(parent)}
        uses = Counter(column for key in weak.values() for column in key)
        self._weak = _Shortlists((min(key, key=uses.__getitem__), parent) for parent, key in weak.items())
        starts = {parts[:2] for table in tables if len(parts := words.words(table.name.name)) > 1}
        firsts = Counter(first for first, _ in starts)
        # As in an application's name before each of its tables.
        self.prefixes = words.TECHNICAL_PREFIXES | {w for w, uses in firsts.items() if uses > 1 and not self.named(w)}

    def _is_weak(self, parent: Parent) -> bool:
        """Whether its key numbers its rows within another's. A link's key and a history's are no such."""
        if parent.identifier or not parent.keys:
            return False
        last = parent.keys[0][-1]
        is_ordinal = self.audited.parts(parent.table, last).marker in words.KEY_MARKERS or words.says(
            last, words.ORDINALS
        )
        return is_ordinal and self.audited.kind(parent.table, last) in KEY_KINDS

    def named(self, stem: str) -> bool:
        return stem in self._spellings

    def ends_a_name(self, stem: str) -> bool:
        return stem in self._endings

    def endings(self, stem: str, table: Table) -> list[Ending]:
        """Of the tables that a column of that table could mean. Among many, those whose name starts as its own does."""
        ended = self._endings.get(stem, {})
        parents = self._by_ending.get(stem, table)
        if len(parents) < len(ended):
            own = {name[:at] for name in words.spellings(table.name.name) for at in range(len(name) + 1)}
            near = (p for lead in own | words.TECHNICAL_PREFIXES for p in self._by_name.get(lead + stem, table))
            parents = _in_order([*parents, *near])
        return [ending for parent in parents for ending in ended.get(parent, ())]

    def identified_by(self, label: str, table: Table) -> list[Parent]:
        return self._by_identifier.get(label, table)

    def starting_with(self, stem: str) -> list[Parent]:
        first = bisect_left(self._by_start, stem, key=_squashed)
        return _in_order(p for p in self._by_start[first : first + _MOST] if _squashed(p).startswith(stem))

    def weak(self, table: Table) -> list[Parent]:
        """Tables whose key numbers their rows within another's, and which that table may have the columns of."""
        return _in_order(parent for column in table.columns for parent in self._weak.get(words.squashed(column), table))

    def label(self, table: Table, column: str) -> str:
        stem, marker = self.audited.parts(table, column)
        return "".join(stem) + marker

    def _parent(self, table: Table, found: Sequence[tuple[str, ...]] | None) -> Parent:
        declared = self.audited.keys(table)
        keys = [*(key.columns or () for key in declared), *(found or ())]
        if not (declared and declared[0].primary):
            likely = [(column,) for column in self.likely_keys(table) if found is None or (column,) in keys]
            keys = [*(found or ())[:1], *likely[:1], *keys]
        # Beside a natural primary key, a unique id is what others refer to.
        keys.sort(key=lambda key: [self.audited.parts(table, column) for column in key] != [((), "id")])
        main = keys[0] if keys else ()
        own = (column for column in reversed(main) if len(main) == 1 or self.is_own(table, column))
        others = [self.audited.parts(table, name) for name in table.columns if (name,) != main]
        is_link = len(others) > 1 and all(marker in words.ID_MARKERS for _, marker in others)
        return Parent(table, tuple(dict.fromkeys(keys)), next(own, None), is_link)

    def is_own(self, table: Table, column: str) -> bool:
        """Whether the name says that it identifies this table's rows, and no other's."""
        parts, marker = self.audited.parts(table, column)
        stem = "".join(parts)
        names = words.spellings(table.name.name)
        if not marker or not stem or stem in names:
            return bool(marker) and (marker in words.ID_MARKERS or bool(stem) or column == next(iter(table.columns)))
        if not any(stem in name for name in names):
            return False
        if (at := self._names.find(stem)) < 0:
            return True
        shortest = self._names.index(" ", at) - self._names.rindex(" ", 0, at) - 1
        return shortest >= min(map(len, names))

    def likely_keys(self, table: Table) -> Iterator[str]:
        """Going by names and defaults alone, likeliest first."""
        columns = [name for name in table.columns if self.audited.kind(table, name) in KEY_KINDS]
        parts = {name: self.audited.parts(table, name) for name in columns}
        yield from (name for name in columns if parts[name] == ((), "id"))
        own = [name for name in columns if self.is_own(table, name)]
        yield from (
            name
            for name in own
            if "".join(parts[name].stem) in words.spellings(table.name.name)
            and (parts[name].marker in words.ID_MARKERS or name == columns[0])
        )
        yield from (name for name in columns if table.columns[name].sequenced)
        yield from (name for name in own if name == columns[0])

    def borrowed_key(self, table: Table) -> str | None:
        """A first column that is another table's key, as in a subtype, and no second one, as in a link table."""
        marked = [self.audited.parts(table, name).marker in words.ID_MARKERS for name in list(table.columns)[:2]]
        return next(iter(table.columns)) if marked == [True, False] else None
