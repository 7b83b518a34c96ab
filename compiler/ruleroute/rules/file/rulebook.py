"""The rule files of a run once they are read, and the tables that their patterns match."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from ruleroute.diagnostics import Diagnostics, closest
from ruleroute.engine.session import Session
from ruleroute.model.names import MIGRATION_TABLES, TableName, fits
from ruleroute.model.rules import RuleSet, TableRules
from ruleroute.model.schema import Schema
from ruleroute.rules.file.document import Entries
from ruleroute.rules.file.entries import Entry, narrowest_first
from ruleroute.rules.file.overrides import Overrides
from ruleroute.rules.file.tables import TableReader

# By these a schema is known for ruleroute's store, whatever its name.
_OF_STORE = ("run_log", "table_result", "rule_result")


class Rulebook:
    def __init__(self, head: RuleSet, entries: Sequence[Entry], reader: TableReader) -> None:
        """`head` has all but the tables."""
        self.head = replace(head, scopes=tuple(entry.scope for entry in entries))
        self.reader = reader
        self.found = reader.resolver.found
        self.named = {entry.scope.name: entry for entry in entries if not entry.scope.is_pattern}
        self.patterns = [entry for entry in entries if entry.scope.is_pattern]
        self._by_key = {self._key(name): entry for name, entry in self.named.items()}
        # With no schema at hand. Each pattern has a table, so every fault of the text shows.
        names = [*self.named, *self.stand_ins]
        unmatched = (e.scope.name for e in self.patterns if not any(map(e.scope.fits, names)))
        self.sketch = self.for_tables([*names, *unmatched])

    @property
    def stand_ins(self) -> list[TableName]:
        """They go by a pattern for tenants, and stand for all that it may match."""
        scopes = [entry.scope for entry in self.patterns if entry.scope.schema.is_pattern]
        schemas = [
            scope.schema for own in scopes for scope in (own, *own.excluded) if scope.schema.text != "*" or scope is own
        ]
        tables = [scope for scope in scopes if not scope.table.is_pattern]
        return [
            TableName(one.text, scope.table.text) for scope in tables for one in schemas if scope.schema.fits(one.text)
        ]

    def catalog(self, session: Session, other: "Rulebook | None" = None) -> Schema:
        """As much of it as the patterns of both need."""
        patterns = [*self.patterns, *(other.patterns if other else ())]
        loose = [entry.scope for entry in patterns if entry.scope.table.is_pattern]
        return session.read_schema(lambda name: any(scope.fits(name) for scope in loose)) if patterns else Schema()

    def matched(self, schema: Schema, others: Iterable[TableName] = (), *, insists: bool = True) -> RuleSet:
        """For the schema's tables and the `others`. If it `insists`, a pattern that matches none is an error."""
        if not self.patterns:
            return self.sketch
        others = list(others)
        if schema.origin == "none" and not others:
            others = self.stand_ins
        stores = {name.schema for name in schema.names if name.name == _OF_STORE[0]}
        stores = {own for own in stores if all(TableName(own, table) in schema.names for table in _OF_STORE)}
        names = [*self.named, *others, *sorted(n for n in schema.names - schema.system if n.schema not in stores)]
        assigned = self._assigned(names, schema)
        matching = {entry for entries in assigned.values() for entry in entries}
        for entry in self.patterns:
            if insists and entry not in matching:
                self._report_unmatched(entry, schema)
        return self._read(assigned)

    def for_runs(self, schema: Schema, stored: Iterable[str]) -> RuleSet:
        """Also for the tables that runs have stored, which may be gone or have been files."""
        return self.matched(replace(schema, origin="database"), map(TableName.stored, stored), insists=False)

    def for_tables(self, names: Iterable[TableName]) -> RuleSet:
        return self._read(self._assigned(names, Schema()))

    def body(self, name: TableName, schema: Schema) -> Entries:
        """The one plain entry that says all that the files say of the table."""
        return self.reader.body(name, self._entries_for(name, schema))

    def _assigned(self, names: Iterable[TableName], schema: Schema) -> dict[TableName, list[Entry]]:
        # The catalog may have another spelling for one that is named.
        distinct = (name for name in dict.fromkeys(names) if name in self.named or self._key(name) not in self._by_key)
        return {name: entries for name in distinct if (entries := self._entries_for(name, schema))}

    def _entries_for(self, name: TableName, schema: Schema) -> list[Entry]:
        own = self.named.get(name) or self._by_key.get(self._key(name))
        entries = [entry for entry in self.patterns if entry.scope.fits(name)]
        if self.reader.resolver.schemas.is_given_up(name.schema):
            entries = []
        elif entries and not _is_ordinary(name, schema):
            entries = [entry for entry in entries if not entry.scope.table.is_pattern]
        return narrowest_first([own, *entries] if own else entries)

    def _read(self, assigned: Mapping[TableName, Sequence[Entry]]) -> RuleSet:
        tables = tuple(self.reader.read(name, entries) for name, entries in assigned.items())
        self._refuse_shared_rows(tables)
        return replace(self.head, tables=tables)

    def _key(self, name: TableName) -> str:
        return str(name).lower() if self.reader.resolver.sql.ignores_case else str(name)

    def _report_unmatched(self, entry: Entry, schema: Schema) -> None:
        scope = entry.scope
        remedy = "Correct it, or remove the entry."
        if schema.origin == "none":
            remedy = "Only the tables that the rules name are known. Give --db URL or --ddl PATH."
        elif any(map(replace(scope, excluded=()).fits, schema.names)):
            remedy = "All that fit it are left out: by `exclude`, or as views, partitions or a tool's own tables."
        elif near := [name for name in schema.names if scope.schema.fits(name.schema)]:
            if guess := closest(scope.table.text, {name.name for name in near}):
                remedy = f"Did you mean {scope.schema.text}.{guess}?"
        else:
            remedy = f"No schema with tables is called {scope.schema.text}. To rename it, use --schema-map."
        self.found.error(f"no table matches {scope}", entry.place, remedy)

    def _refuse_shared_rows(self, tables: Sequence[TableRules]) -> None:
        """Every tenant would be loaded with the same rows."""
        takers = defaultdict(list)
        for spec in tables if self.patterns else ():
            for key, given in (("source", spec.source), ("file", spec.files)):
                if given:
                    takers[key, given, spec.places[key]].append(spec.name)
        for (key, _, place), names in takers.items():
            if len(names) > 1 and not self.named.keys() >= {*names}:
                example = "{{schema}}_staging.{{table}}" if key == "source" else "incoming/{{schema}}/{{table}}.csv"
                remedy = f'Give each its own, as in `{key}: "{example}"`.'
                self.found.error("all tables that match would get the same rows", place, remedy)

    def report_unused(self, overrides: Overrides, found: Diagnostics, older: "Rulebook | None" = None) -> None:
        if found.has_errors:  # what they are for may be among what could not be read
            return
        own = self.reader.resolver
        other = older.reader.resolver if older else own
        declared = {*own.variables, *other.variables}
        for name in sorted(overrides.variables.keys() - declared):
            guess = closest(name, declared)
            remedy = (
                f"Did you mean {guess}?"
                if guess
                else f"Declare it at the top of the rule file: `vars: {{{name}: ...}}`."
            )
            found.error(f"--var {name}: the rules have no such variable", remedy=remedy)
        own.schemas.report_unused(other.schemas.written, found)


def _is_ordinary(name: TableName, schema: Schema) -> bool:
    """A partition has its table's rules."""
    table = schema.tables.get(name)
    if table is None and name in schema.names:  # of a view, DDL gives only the name
        return False
    if table and (table.kind == "view" or any(above.kind == "partitioned" for above in schema.ancestors(table))):
        return False
    return not any(fits(pattern, name.name) for pattern in MIGRATION_TABLES)
