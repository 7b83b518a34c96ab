"""Settles which tables a run has, and where the rows of each come from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from uuid import UUID

from ruleroute.checks.replays import Replay, find_replays
from ruleroute.checks.table_names import Key, find_table, name_parts, named_table, tables_called
from ruleroute.diagnostics import Diagnostics, Place, closest, refusal
from ruleroute.engine import registry
from ruleroute.engine.capabilities import ReadsFiles, StoresRuns
from ruleroute.engine.dialect import Dialect
from ruleroute.engine.language import Lexicon
from ruleroute.engine.session import Session
from ruleroute.model.checks import Feed
from ruleroute.model.conditions import Unique
from ruleroute.model.conventions import Stated
from ruleroute.model.expression import Op
from ruleroute.model.feeds import ValueKind
from ruleroute.model.names import TableName, spelled
from ruleroute.model.routes import RoutedTable
from ruleroute.model.rules import RuleSet, TableRules
from ruleroute.model.schema import Schema
from ruleroute.routing.lookup import unknown_table
from ruleroute.routing.spelling import respelled
from ruleroute.sources.files.reader import FileOptions, open_data_files

_NOWHERE = Place("")
_BATCHES: dict[ValueKind, Callable[[str], object]] = {
    ValueKind.INTEGER: int,
    ValueKind.NUMBER: float,
    ValueKind.UUID: UUID,
}


@dataclass
class Sources:
    """What the command line says. It outranks the rule file."""

    tables: Sequence[str]
    loading: bool
    store: str
    source: str | None = None
    source_schema: str | None = None
    files: Sequence[Path] = ()
    file_options: FileOptions = field(default_factory=FileOptions)
    replays: Sequence[int] = ()
    batch: str | None = None
    stated: Stated = field(default_factory=Stated)
    # An input that has been loaded before is loaded once more.
    append: bool = False
    chosen: list[TableName] = field(default_factory=list)
    _replays: dict[TableName, Replay] = field(default_factory=dict)

    def __post_init__(self) -> None:
        options = {
            "--source": self.source,
            "--source-schema": self.source_schema,
            "--file": self.files or None,
            "--replay": self.replays or None,
        }
        given = [option for option, value in options.items() if value is not None]
        if self.append and self.replays:
            raise refusal("--append is for a file or a staging table, and does not go with --replay")
        if not self.files and self.file_options != FileOptions():
            said = "--encoding, --delimiter, --quote, --escape, --null and --ignore-column describe a file"
            raise refusal(said, remedy="Add --file.")
        if len(given) > 1:
            raise refusal(f"{given[0]} and {given[1]} both say where the rows come from", remedy="Leave out one.")
        if self.batch is not None and (self.files or self.replays):
            raise refusal(f"--batch chooses among the rows of a staging table, and does not go with {given[0]}")

    def complete(self, rule_set: RuleSet, session: Session, engine: Dialect) -> RuleSet:
        """With every table that the run has, written or not, and each with its source."""
        lexicon, key = engine.lexicon, registry.name_key(registry.named(rule_set.dialect), engine)
        existing, written = Schema(), [spec.name for spec in rule_set.tables]
        chooses = self.tables or self.files or self.source
        if (
            self.source_schema
            or self.replays
            or (chooses and key("A") == key("a"))
            or not all(tables_called(name, written, lexicon, key) for name in self.tables)
        ):
            existing = session.read_schema(lambda name: False)
        # As the catalog spells them, or a table would have a second entry without its rules.
        specs = {spec.name: spec for spec in respelled(rule_set.tables, existing, key)}
        targets = self._without_sources(existing, engine, key)
        self.chosen = list(dict.fromkeys(find_table(name, specs, targets, lexicon, key) for name in self.tables))
        if self.replays:
            sources = self._from_quarantine(session, existing)
        elif self.source_schema:
            sources = self._from_schema(specs, existing, lexicon)
        elif self.files or self.source:
            self.chosen = self.chosen or _active(specs) or list(specs)
            if len(self.chosen) != 1:
                raise refusal(
                    f"{'--file' if self.files else '--source'} gives the rows of one table", remedy="Name exactly one."
                )
            sources = {
                self.chosen[0]: TableName("", ", ".join(map(str, self.files)))
                if self.files
                else named_table(self.source or "", engine)
            }
        else:
            sources = {}
        for name in self.chosen:
            spec = replace(specs.get(name) or TableRules(name, _NOWHERE, ()), only_described=False)
            if name in sources:
                spec = replace(
                    spec,
                    source=sources[name] if sources[name] != name else None,
                    places={**spec.places, "source": _NOWHERE},
                )
            specs[name] = spec
        if not _active(specs):
            raise refusal("there is no table to work on", remedy="Name one, or write a rule file.")
        return replace(rule_set, tables=tuple(specs.values()))

    @property
    def masked(self) -> dict[TableName, set[str]]:
        """What was masked when a replay's rows were rejected stays so, whatever the rule file says now."""
        return {name: replay.masked for name, replay in self._replays.items() if replay.masked}

    @property
    def origins(self) -> dict[TableName, set[TableName]]:
        """The tables that a replay's rows first came from."""
        return {name: replay.origins for name, replay in self._replays.items()}

    def _without_sources(self, existing: Schema, engine: Dialect, key: Key) -> Schema:
        """A staging table is often called as its target is."""
        names = existing.names
        if self.source_schema:
            (staging,) = name_parts(self.source_schema, 1, engine.lexicon)
            names = frozenset(name for name in names if key(name.schema) != key(staging))
        return replace(existing, names=names)

    def _from_quarantine(self, session: Session, existing: Schema) -> dict[TableName, TableName]:
        with StoresRuns.of(session).stored(self.store) as archive:
            self._replays = find_replays(archive, self.replays, self.chosen, existing)
        self.chosen = list(self._replays)
        return {name: TableName("", replay.name) for name, replay in self._replays.items()}

    def _from_schema(
        self, specs: Mapping[TableName, TableRules], existing: Schema, lexicon: Lexicon
    ) -> dict[TableName, TableName]:
        """Without names or rules, every table that has a namesake there."""
        (staging,) = name_parts(self.source_schema or "", 1, lexicon)
        key = lexicon.name_key
        staging = spelled(staging, {name.schema for name in existing.names}, key)
        staged = {key(name.name) for name in existing.names if name.schema == staging}
        if not staged:
            guess = closest(staging, {name.schema for name in existing.names})
            raise refusal(f"there is no table in a schema {staging}", remedy=f"Did you mean {guess}?" if guess else "")
        ruled = [name for name in _active(specs) if name.schema != staging]
        if not self.chosen and (unstaged := [str(name) for name in ruled if key(name.name) not in staged]):
            said = f"the schema {staging} has no table for {', '.join(unstaged)}"
            raise refusal(said, remedy="Create it, or name the tables that are meant.")
        others = (name for name in existing.names - existing.system if name.schema not in (self.store, staging))
        if not (self.chosen or ruled):
            self.chosen = sorted(name for name in others if key(name.name) in staged)
            taken = {key(name.name) for name in self.chosen}
            left = sorted(
                str(name) for name in existing.names if name.schema == staging and key(name.name) not in taken
            )
            if left and self.chosen:
                said = f"no table is there to take the rows of {', '.join(left)}"
                raise refusal(said, remedy="Name the tables that are meant.")
        self.chosen = self.chosen or ruled
        for name in self.chosen:
            if twin := next((other for other in self.chosen if other.name == name.name and other != name), None):
                raise refusal(
                    f"{staging}.{name.name} could be for {name} or for {twin}", remedy="Name the tables to load."
                )
        if not self.chosen:
            raise refusal(
                f"no table has a namesake in the schema {staging}", remedy="Give each its `source` in a rule file."
            )
        return {name: TableName(staging, name.name) for name in self.chosen}

    def select(
        self, tables: Sequence[RoutedTable], schema: Schema, engine: Dialect, found: Diagnostics
    ) -> list[RoutedTable]:
        chosen = set(self.chosen)
        assert chosen <= {table.name for table in tables}
        tables = [table for table in tables if not chosen or table.name in chosen]
        if self.loading:
            unsourced, tables = [t for t in tables if not t.spec.source], [t for t in tables if t.spec.source]
            for table in unsourced if self.chosen or not tables else ():
                remedy = "Give --file or --source, or add `source: staging.table` to its rules."
                found.error(f"{table.name} has no source to load from", table.spec.place, remedy)
            for table in unsourced if tables and not self.chosen else ():
                if table.spec.upsert or table.spec.mapping:
                    remedy = "Give it one, or load it by itself with --file."
                    found.warn(f"{table.name} is not loaded, since it has no `source`", table.spec.place, remedy)
        if self.stated != Stated() and not any(table.spec.source for table in tables):
            said = "--date-order, --decimal and --first-year describe the text of a file or of a source"
            found.error(said, remedy="Add --file or --source.")
        for table in (t for t in tables if not (t.spec.source or t.rules or t.batch_rules)):
            remedy = "Give it rules, or --file or --source. `ruleroute derive` writes those of its constraints."
            (found.error if chosen else found.warn)(f"{table.name} has no rules to check", table.spec.place, remedy)
        for spec in (table.spec for table in tables):
            if spec.source and spec.source.schema:
                found.add(*filter(None, [unknown_table(spec.source, schema, spec.places["source"], engine.lexicon)]))
            if self.batch is not None and not spec.batch_column:
                remedy = "Add `batch_column: import_id` to it, or name only the tables that have one."
                found.error(
                    f"--batch is given, but {spec.name} does not say which column holds the batch", spec.place, remedy
                )
            elif self.batch is not None:
                _require_batch(self.batch, spec, schema, engine, found)
        found.raise_errors()
        return tables

    def feeds(
        self, tables: Sequence[RoutedTable], schema: Schema, engine: Dialect, found: Diagnostics
    ) -> dict[TableName, Feed]:
        feeds: dict[TableName, Feed] = {}
        for table in tables:
            target, spec, options = schema.tables[table.name], table.spec, self.file_options
            if self.files:
                ReadsFiles.of(engine)
                kinds = {name: engine.kind_of(column, schema) for name, column in target.columns.items()}
                ignored = (*options.ignored, *spec.ignored_columns)
                encoding = spec.encoding if options.encoding is None else options.encoding
                options = replace(options, encoding=encoding, ignored=ignored, decimal=self.stated.decimal)
                feeds[table.name] = open_data_files(self.files, options, _expected(spec, kinds), str(table.name), found)
            elif self.replays:
                feeds[table.name] = self._replays[table.name].feed(target, ReadsFiles.of(engine).text_column)
        return feeds


def _require_batch(batch: str, spec: TableRules, schema: Schema, engine: Dialect, found: Diagnostics) -> None:
    table = schema.tables.get(spec.source or spec.name)
    column = table.columns.get(spec.batch_column or "") if table else None
    if column and (read := _BATCHES.get(engine.kind_of(column, schema))):
        try:
            read(batch)
        except ValueError:
            said = f"--batch {batch} is no {column.storage}, which is the type of {column.name}"
            found.error(said, spec.places.get("batch_column"), "Give one of that column's values.")


def _active(specs: Mapping[TableName, TableRules]) -> list[TableName]:
    return [name for name, spec in specs.items() if not spec.only_described]


def _expected(spec: TableRules, kinds: Mapping[str, ValueKind]) -> dict[str, ValueKind]:
    """A file's columns. One that goes into an expression is left as it is written."""
    kinds = {name: ValueKind.TEXT if kind is ValueKind.STRING else kind for name, kind in kinds.items()}
    expected = {name: kind for name, kind in kinds.items() if name not in spec.mapping}
    expected |= {e.column: kinds[name] for name, e in spec.mapping.items() if e.column and name in kinds}
    read = (node.text for e in spec.mapping.values() if not e.column for node in e.tree.walk() if node.op is Op.NAME)
    orders = (order for rule in spec.rules if isinstance(rule.condition, Unique) for order, _ in rule.condition.keep)
    ordering = (node.text for order in orders for node in order.tree.walk() if node.op in (Op.NAME, Op.OWN))
    return (
        dict.fromkeys([*spec.key, *read, *(name for name in ordering if name not in kinds)], ValueKind.TEXT) | expected
    )
