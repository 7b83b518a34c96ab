"""The tables that a column could refer to, with their keys."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ruleroute.audits import words
from ruleroute.audits.audited_schema import AuditedSchema
from ruleroute.audits.references.vocabulary import Terms, Vocabulary
from ruleroute.audits.tenants import tenant_columns
from ruleroute.model.feeds import ValueKind
from ruleroute.model.names import TableName
from ruleroute.model.schema import Table

KEY_KINDS = (ValueKind.INTEGER, ValueKind.NUMBER, ValueKind.TEXT, ValueKind.UUID)
SURROGATES = (ValueKind.INTEGER, ValueKind.UUID)
# Bytes, or an extension's type such as citext.
_RARE_KINDS = (ValueKind.STRING, ValueKind.OTHER)


@dataclass(frozen=True, eq=False)
class Parent:
    table: Table
    # Its name, without a prefix or a suffix that says nothing of its rows.
    terms: Terms
    # Its main key first. Empty if it seems to have none.
    keys: tuple[tuple[str, ...], ...]
    # The column of the main key that identifies a row; the others, such as a tenant's, only give it a scope.
    identifier: str | None
    # It holds nothing but other tables' keys, and perhaps its own.
    is_link: bool
    # The prefix of all its columns, by which others call it too: usr, as in mem_usr_id.
    alias: str | None

    @property
    def name(self) -> TableName:
        return self.table.name

    @cached_property
    def spellings(self) -> set[str]:
        """How a column might write its whole name."""
        written = () if self.terms[-1].isdigit() else words.spellings(self.name.name)
        return {"".join(self.terms), *written, *([self.alias] if self.alias else [])}

    @cached_property
    def personal(self) -> int:
        """How many signs its columns give that its rows are people."""
        names = " ".join(map(words.squashed, self.table.columns))
        return sum(word in names for word in words.OF_PEOPLE)


class Parents:
    def __init__(self, audited: AuditedSchema, found: Mapping[TableName, Sequence[tuple[str, ...]]]) -> None:
        """`found` has the keys that the rows have shown, each table's main one first."""
        self.audited = audited
        self.tables = [
            table
            for name, table in sorted(audited.schema.tables.items())
            if table.kind != "view" and not (name in audited.sources or audited.is_partition(table))
        ]
        self.vocabulary = Vocabulary(
            [words.words(table.name.name) for table in self.tables],
            [audited.parts(table, column) for table in self.tables for column in table.columns],
        )
        # How a column might spell the name of any table.
        self.written = {name for table in self.tables for name in words.spellings(table.name.name)}
        self._prefixes = self._common_prefixes()
        self._terms: dict[TableName, Terms] = {}
        self._columns: dict[TableName, dict[str, str]] = {}
        names = [self.terms(table) for table in self.tables]
        self._names = {"".join(name) for name in names}
        self._names.update(filter(None, map(self._alias, self.tables)))
        self._endings = {"".join(name[at:]) for name in names for at in range(len(name))}
        self._shortest = {term: len(name) for name in sorted(names, key=len, reverse=True) for term in name}
        firsts = Counter(first for first, *_ in {name[:2] for name in names if len(name) > 1})
        # As in the name of a part of the application before each of its tables.
        self.modules = {first for first, uses in firsts.items() if uses > 1 and first not in self._names}
        # The share of the tables that start so.
        self.modular = sum(name[0] in self.modules for name in names) / max(len(names), 1)
        mandatory = Counter(
            name
            for table in self.tables
            for name, column in table.columns.items()
            if column.not_null and all(audited.parts(table, name))
        )
        self.tenants = tenant_columns(audited)
        # The columns that divide the schema: a tenant's id, and any other that much of it has.
        self.scopes = {name for name, uses in mandatory.items() if uses > max(2, len(self.tables) / 3)}
        self.scopes.update(self.tenants.values())
        keys = ((table, table.primary_key) for table in self.tables if len(table.primary_key) == 1)
        self._sole_keys = {name for table, (name,) in keys if self.stem(table, name)}
        self.all = {
            t.name: self._parent(t, found.get(t.name)) for t in self.tables if not audited.copies.original_of(t)
        }

    def _common_prefixes(self) -> set[tuple[str, str]]:
        """By schema: a word such as the application's name, which most of its tables start with."""
        starts: dict[str, Counter[str]] = defaultdict(Counter)
        for table in self.tables:
            first, *rest = words.words(table.name.name) or ("",)
            starts[table.name.schema][first if rest and rest[0].isalpha() and first not in self.written else ""] += 1
        return {
            (schema, first)
            for schema, uses in starts.items()
            for first, count in uses.items()
            if count > 3 and count >= 0.4 * uses.total()
        }

    def terms(self, table: Table) -> Terms:
        if table.name not in self._terms:
            name = words.words(table.name.name) or (table.name.name,)
            while len(name) > 1 and name[1].isalpha():
                if name[0] not in words.TECHNICAL_PREFIXES and (table.name.schema, name[0]) not in self._prefixes:
                    break
                if not self.written.isdisjoint({name[0], "".join(name[1:])}):  # it tells two tables apart
                    break
                name = name[1:]
            if len(name) > 1 and name[-1] in words.TECHNICAL_SUFFIXES and "".join(name[:-1]) not in self.written:
                name = name[:-1]
            terms = self.vocabulary.terms(name)
            # As in orders_order, where a module is named after its main table.
            doubled = (n for n in (3, 2, 1) if terms[:n] == terms[n : 2 * n] and "".join(terms[:n]) not in self.written)
            self._terms[table.name] = terms[next(doubled, 0) :]
        return self._terms[table.name]

    def columns(self, table: Table) -> dict[str, str]:
        """By their squashed names."""
        if table.name not in self._columns:
            self._columns[table.name] = {words.squashed(name): name for name in table.columns}
        return self._columns[table.name]

    def may_hold_key(self, table: Table, column: str) -> bool:
        """By its type: a number, a text or a UUID, or else one that a key of this schema has, such as bytes."""
        return self.audited.kind(table, column) in KEY_KINDS or table.columns[column].type in self._key_types

    @cached_property
    def _key_types(self) -> set[str]:
        keys = ((table, key.columns or ()) for table in self.tables for key in self.audited.keys(table))
        sole = ((table, columns[0]) for table, columns in keys if len(columns) == 1)
        return {table.columns[name].type for table, name in sole if self.audited.kind(table, name) in _RARE_KINDS}

    def nearest(self, name: TableName, table: Table) -> Parent | None:
        """Where that table's own schema has one of that name, it is meant."""
        return self.all.get(TableName(table.name.schema, name.name)) or self.all.get(name)

    def stem(self, table: Table, column: str) -> Terms:
        return self.vocabulary.terms(self.audited.parts(table, column).stem)

    def label(self, table: Table, column: str) -> str:
        """Equal for columns of a like name."""
        stem, marker = self.audited.parts(table, column)
        # Without an id in them, line and line2 have little in common.
        end = marker or "".join(filter(str.isdigit, words.words(column)[-1:]))
        return "".join(self.vocabulary.terms(stem)) + end

    def named(self, terms: Terms) -> bool:
        return "".join(terms) in self._names

    def ends_a_name(self, terms: Terms) -> bool:
        return "".join(terms) in self._endings

    def _parent(self, table: Table, found: Sequence[tuple[str, ...]] | None) -> Parent:
        declared = self.audited.keys(table)
        keys = [*(key.columns or () for key in declared), *(found or ())]
        if not (declared and declared[0].primary):
            likely = [(column,) for column in self.likely_keys(table) if found is None or (column,) in keys]
            keys = [*(found or ())[:1], *likely[:1], *keys]
        # Beside a natural primary key, a unique id is what others refer to.
        keys.sort(key=lambda key: [self.audited.parts(table, column) for column in key] != [((), "id")])
        main = keys[0] if keys else ()
        # In (order_no, line_no), order_no is the header's if it is all of that one's key.
        later = (column for column in reversed(main) if column == main[-1] or column not in self._sole_keys)
        own = (column for column in later if len(main) == 1 or self.is_own(table, column))
        others = [self.audited.parts(table, name) for name in table.columns if (name,) != main]
        is_link = len(others) > 1 and all(marker in words.ID_MARKERS for _, marker in others)
        return Parent(
            table,
            self.terms(table),
            tuple(dict.fromkeys(keys)),
            next(own, None),
            is_link,
            self._alias(table),
        )

    def _alias(self, table: Table) -> str | None:
        prefix = self.audited.column_names.prefix(table)
        return prefix if prefix and f"{prefix}id" in self.columns(table) else None

    def is_own(self, table: Table, column: str) -> bool:
        """Whether the name says that it identifies this table's rows, and no other's."""
        marker = self.audited.parts(table, column).marker
        stem = self.stem(table, column)
        if not marker:
            return False
        if not stem:
            return marker in words.ID_MARKERS or column == next(iter(table.columns))
        name = self.terms(table)
        if "".join(stem) in ("".join(name), words.squashed(table.name.name)):
            return True
        is_short = {*stem} <= {*name} or words.abbreviates("".join(stem), table.name.name)
        # It is the id of the table with the shortest name that has that word.
        is_nearest = self._shortest.get(stem[-1], len(name)) >= len(name) or stem[-1] == name[-1]
        return is_short and is_nearest and not any(self.named(stem[at:]) for at in range(len(stem)))

    def likely_keys(self, table: Table) -> Iterator[str]:
        """Going by names and defaults alone, likeliest first."""
        columns = [name for name in table.columns if self.audited.kind(table, name) in KEY_KINDS]
        parts = {name: self.audited.parts(table, name) for name in columns}
        yield from (name for name in columns if parts[name] == ((), "id"))
        own = [name for name in columns if self.is_own(table, name)]
        yield from (
            name
            for name in own
            if self.stem(table, name) == self.terms(table)
            and (parts[name].marker in words.ID_MARKERS or name == columns[0])
        )
        yield from (name for name in columns if table.columns[name].sequenced)
        yield from (name for name in own if name == columns[0])

    def borrowed_key(self, table: Table) -> str | None:
        """A first column that is another table's key, as in a subtype, and no second one, as in a link table."""
        marked = [self.audited.parts(table, name).marker in words.ID_MARKERS for name in list(table.columns)[:2]]
        return next(iter(table.columns)) if marked == [True, False] else None
