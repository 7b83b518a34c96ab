"""The rule files of a run once they are read, and the tables that their entries are for."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from ruleroute.diagnostics import Diagnostics, closest
from ruleroute.engine.session import Session
from ruleroute.model.names import MIGRATION_TABLES, TableName, fits
from ruleroute.model.patterns import ANY, Scope
from ruleroute.model.rules import RuleSet, TableRules
from ruleroute.model.schema import Schema
from ruleroute.rules.file import unmatched
from ruleroute.rules.file.document import Entries
from ruleroute.rules.file.entries import Entry, narrowest_first
from ruleroute.rules.file.overrides import Overrides
from ruleroute.rules.file.tables import TableReader

# By these a schema is known for ruleroute's store, whatever its name.
_OF_STORE = ("run_log", "table_result", "rule_result")


class Rulebook:
    """Its names are those of the place at hand. An entry is held against what the rules call them."""

    def __init__(self, head: RuleSet, entries: Sequence[Entry], reader: TableReader) -> None:
        """`head` has all but the tables."""
        self.head = replace(head, scopes=tuple(entry.scope for entry in entries))
        self.reader = reader
        self.found = reader.resolver.found
        self.named = {head.renames.table(entry.scope.name): entry for entry in entries if not entry.scope.is_pattern}
        self.patterns = [entry for entry in entries if entry.scope.is_pattern]
        self.depends_on_schema = any(entry.scope.is_pattern or entry.if_exists for entry in entries)
        self._by_key = {self._key(name): entry for name, entry in self.named.items()}
        # With no schema at hand. Each pattern has a table, so every fault of the text shows.
        names = [*self.named, *self.stand_ins]
        alone = (entry.scope for entry in self.patterns if not any(self._fits(entry.scope, name) for name in names))
        self.sketch = self.for_tables([*names, *(head.renames.table(scope.name) for scope in alone)])

    @property
    def stand_ins(self) -> list[TableName]:
        """They go by a pattern for tenants, and stand for all that it may match."""
        scopes = [entry.scope for entry in self.patterns if entry.scope.schema.is_pattern]
        excluded = (other.schema for scope in scopes for other in scope.excluded if other.schema != ANY)
        schemas = [*(scope.schema for scope in scopes), *excluded]
        return [
            self.head.renames.table(TableName(schema.text, scope.table.text))
            for scope in scopes
            for schema in schemas
            if scope.schema.fits(schema.text) and not scope.table.is_pattern
        ]

    def catalog(self, session: Session, other: "Rulebook | None" = None) -> Schema:
        """As much of it as the entries of both need."""
        if not (self.depends_on_schema or (other and other.depends_on_schema)):
            return Schema()
        patterns = [*self.patterns, *(other.patterns if other else ())]
        loose = [entry.scope for entry in patterns if entry.scope.table.is_pattern]
        return session.read_schema(lambda name: any(self._fits(scope, name) for scope in loose))

    def matched(self, schema: Schema, others: Iterable[TableName] = (), *, insists: bool = True) -> RuleSet:
        """For the schema's tables and the `others`. If it `insists`, a pattern that matches none is an error."""
        if not self.depends_on_schema:
            return self.sketch
        others = list(others) or (self.stand_ins if schema.origin == "none" else [])
        present = self._matchable(schema)
        there = {self._key(name) for name in (*present, *others)}
        absent = [name for name in self.named if schema.origin != "none" and self._key(name) not in there]
        left_out = {name for name in absent if self.named[name].if_exists}
        if insists and schema.origin == "database":
            left_out |= self._absent_tenants([name for name in absent if name not in left_out], present)
        names = dict.fromkeys([*(name for name in self.named if name not in left_out), *others, *present])
        if insists:
            self._report_unmatched(names, schema)
        return self._read(names, schema)

    def for_runs(self, schema: Schema, stored: Iterable[str]) -> RuleSet:
        """Also for the tables that runs have stored, which may be gone or have been files."""
        return self.matched(replace(schema, origin="database"), map(TableName.stored, stored), insists=False)

    def for_tables(self, names: Iterable[TableName]) -> RuleSet:
        return self._read(dict.fromkeys(names), Schema())

    def body(self, name: TableName, schema: Schema) -> Entries:
        """The one plain entry that says all that the files say of the table."""
        return self.reader.body(name, self._entries_for(name, schema))

    def report_unused(self, overrides: Overrides, found: Diagnostics, older: "Rulebook | None" = None) -> None:
        if found.has_errors:  # what they are for may be among what could not be read
            return
        own = self.reader.resolver
        other = older.reader.resolver if older else own
        declared = {*own.variables, *other.variables}
        for name in sorted(overrides.variables.keys() - declared):
            guess = closest(name, declared)
            remedy = f"Did you mean {guess}?" if guess else f"Declare it at the top: `vars: {{{name}: ...}}`."
            found.error(f"--var {name}: the rules have no such variable", remedy=remedy)
        own.schemas.report_unused(other.schemas.written, found)

    def _matchable(self, schema: Schema) -> list[TableName]:
        schemas = {name.schema for name in schema.names}
        stores = {own for own in schemas if all(TableName(own, table) in schema.names for table in _OF_STORE)}
        closed = stores | set(filter(self.head.renames.is_given_up, schemas))
        return sorted(name for name in schema.names - schema.system if name.schema not in closed)

    def _read(self, names: Collection[TableName], schema: Schema) -> RuleSet:
        # The catalog may have another spelling for one that is named.
        distinct = (name for name in names if name in self.named or self._key(name) not in self._by_key)
        assigned = ((name, self._entries_for(name, schema)) for name in distinct)
        tables = tuple(self.reader.read(name, entries) for name, entries in assigned if entries)
        self._refuse_shared_rows(tables)
        return replace(self.head, tables=tables)

    def _entries_for(self, name: TableName, schema: Schema) -> list[Entry]:
        own = self.named.get(name) or self._by_key.get(self._key(name))
        entries = [own] if own else []
        written = self._as_written(name)
        for entry in (entry for entry in self.patterns if any(map(entry.scope.fits, written))):
            if part := self._as_far_as_it_goes(entry, name, schema) if entry.scope.table.is_pattern else entry:
                entries.append(part)
        return narrowest_first(entries)

    def _as_far_as_it_goes(self, entry: Entry, name: TableName, schema: Schema) -> Entry | None:
        """An entry for many kinds of table speaks of the columns that each has. A view takes only its marks."""
        if not _is_ordinary(name, schema) and not (entry := entry.only_marks()).columns:
            return None
        table = schema.tables.get(name)
        has = {self._column(column, is_written=False) for column in table.columns} if table and entry.columns else ()
        if not (loose := [said for column, said in entry.columns.items() if self._column(column) not in has]):
            return entry
        if table:
            entry = entry.with_columns({n: said for n, said in entry.columns.items() if self._column(n) in has})
        return replace(entry, loose=loose)

    def _column(self, name: str, *, is_written: bool = True) -> str:
        sql = self.reader.resolver.sql
        folded = sql.folded(name) if is_written else name
        return folded.lower() if sql.ignores_case else folded

    def _as_written(self, name: TableName) -> list[TableName]:
        renames = self.head.renames
        return [TableName(schema, name.name) for schema in renames.written(name.schema)] if renames else [name]

    def _fits(self, scope: Scope, name: TableName) -> bool:
        return any(map(scope.fits, self._as_written(name)))

    def _key(self, name: TableName) -> str:
        return str(name).lower() if self.reader.resolver.sql.ignores_case else str(name)

    def _absent_tenants(self, absent: Sequence[TableName], present: Sequence[TableName]) -> set[TableName]:
        schemas = {name.schema.lower() for name in present}
        patterns = [
            entry.scope.schema for entry in self.patterns if entry.scope.schema.is_pattern and entry.scope.schema != ANY
        ]
        lacking = (name for name in absent if name.schema.lower() not in schemas)
        names = {name for name in lacking if any(one.fits(self.named[name].scope.schema.text) for one in patterns)}
        for name in names:
            self.found.error(f"there is no tenant {name.schema}", self.named[name].place, unmatched.IF_EXISTS)
        return names

    def _report_unmatched(self, names: Collection[TableName], schema: Schema) -> None:
        written = {own: name for name in names for own in self._as_written(name)}
        for entry in self.patterns:
            fitting = [name for own, name in written.items() if entry.scope.fits(own)]
            is_loose = entry.scope.table.is_pattern
            if not any(not is_loose or _is_ordinary(name, schema) for name in fitting):
                unmatched.report_entry(entry, written.keys(), schema, self.found)
            elif schema.origin != "none":
                unmatched.report_exclusions(entry, written.keys(), self.found)
            if is_loose and fitting and schema.names.issuperset(fitting):
                tables = (schema.tables[name] for name in fitting if name in schema.tables)
                has = {self._column(column, is_written=False) for table in tables for column in table.columns}
                unmatched.report_columns(entry, has, self._column, self.found)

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


def _is_ordinary(name: TableName, schema: Schema) -> bool:
    """A partition has its table's rules."""
    table = schema.tables.get(name)
    if table is None and name in schema.names:  # of a view, DDL gives only the name
        return False
    if table and (table.kind == "view" or any(above.kind == "partitioned" for above in schema.ancestors(table))):
        return False
    return not any(fits(pattern, name.name) for pattern in MIGRATION_TABLES)
