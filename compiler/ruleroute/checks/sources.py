"""Settles which tables a run has, and where the rows of each come from."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from uuid import UUID

from ruleroute.checks.bystanders import kept_to, without_other_tenants, without_strangers
from ruleroute.checks.deliveries import leave_out, undelivered, warn_of_strays
from ruleroute.checks.file_feed import Feeds
from ruleroute.checks.replays import Replay, find_replays
from ruleroute.checks.retries import Retry
from ruleroute.checks.staging_schema import StagingSchema
from ruleroute.checks.table_names import (
    Key,
    find_table,
    find_tables,
    name_parts,
    named_table,
    tables_called,
    with_schema_renamed,
)
from ruleroute.diagnostics import Diagnostics, Place, refusal
from ruleroute.engine import registry
from ruleroute.engine.capabilities import ReadsFiles, StoresRuns
from ruleroute.engine.dialect import Dialect
from ruleroute.engine.language import Lexicon
from ruleroute.engine.session import Session
from ruleroute.model.checks import Feed
from ruleroute.model.conventions import Stated
from ruleroute.model.feeds import ValueKind
from ruleroute.model.names import TableName
from ruleroute.model.patterns import is_pattern
from ruleroute.model.renames import Renames
from ruleroute.model.routes import RoutedTable
from ruleroute.model.rules import RuleSet, TableRules
from ruleroute.model.schema import Schema
from ruleroute.routing.lookup import unknown_table
from ruleroute.routing.spelling import respelled
from ruleroute.sources.files.globs import by_table, matching
from ruleroute.sources.frames.frame import Frame

_NOWHERE = Place("")
_BATCH_PARSERS: dict[ValueKind, Callable[[str], object]] = {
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
    folder: Path | None = None
    frame: Frame | None = None
    other_frames: Mapping[str, Frame] = field(default_factory=dict)
    feeds: Feeds = field(default_factory=Feeds)
    replays: Sequence[int] = ()
    retry: Retry | None = None
    batch: str | None = None
    stated: Stated = field(default_factory=Stated)
    # An input that has been loaded before is loaded once more.
    append: bool = False
    chosen: list[TableName] = field(default_factory=list)
    # Those of them that the user has asked for, and that are not only there for others to read.
    asked: list[TableName] = field(default_factory=list)
    # The optional tables that have no file.
    left_out: set[TableName] = field(default_factory=set)
    # For a run that breaks: all entries of the rules, and the tables that it was to judge, as far as that is known.
    written: Mapping[TableName, TableRules] = field(default_factory=dict)
    meant: Sequence[TableName] = ()
    # For the check that goes on after it: the tables that it keeps to, and the broken ones that had a batch.
    sound: Sequence[TableName] = ()
    broken: frozenset[TableName] = frozenset()
    _replays: dict[TableName, Replay] = field(default_factory=dict)

    def __post_init__(self) -> None:
        options = {
            "--source": self.source,
            "--source-schema": self.source_schema,
            "--file": self.files or None,
            "--folder": self.folder,
            "--replay": self.replays or None,
        }
        given = [option for option, value in options.items() if value is not None]
        if self.append and self.replays:
            raise refusal("--append is for a file or a staging table, and does not go with --replay")
        if len(given) > 1:
            raise refusal(f"{given[0]} and {given[1]} both say where the rows come from", remedy="Leave out one.")
        if self.batch is not None and (self.files or self.folder or self.replays):
            raise refusal(f"--batch chooses among the rows of a staging table, and does not go with {given[0]}")

    def complete(
        self, rule_set: RuleSet, session: Session, engine: Dialect, found: Diagnostics, described: Schema | None = None
    ) -> RuleSet:
        """With every table that the run has, written or not, and each with its source.

        `described` stands for the catalog where there is no database.
        """
        lexicon = engine.lexicon
        key = registry.name_key(registry.named(rule_set.dialect), engine)
        self.rename(rule_set.renames, lexicon)
        existing = described or Schema()
        if described is None and self._needs_catalog(rule_set, lexicon, key):
            existing = session.read_schema(lambda name: False)
        # As the catalog spells them, or a table would have a second entry without its rules.
        specs = {spec.name: spec for spec in respelled(rule_set.tables, existing, key)}
        targets = self._without_sources(existing, engine, key)
        self.chosen = list(
            dict.fromkeys(t for name in self.tables for t in find_tables(name, specs, targets, lexicon, key))
        )
        if self.sound:
            self.chosen = list(self.sound)
            specs = specs if described is not None else kept_to(specs, self.sound)
        is_watched = not (self.is_replay or found.has_errors)
        self.written = dict(specs)
        self.meant = self._likely(specs, existing) if is_watched else ()
        sources = self._given_sources(specs, existing, session, engine, found)
        if sources or self.retry or self.folder:
            self.chosen = list(sources)
            self.meant = list(sources) if is_watched else ()
        for written, frame in self.other_frames.items():
            name = _called(written, specs, existing, engine, key)
            if self.feeds.given.setdefault(name, frame) is not frame:
                raise refusal(f"{name} is given two frames", remedy="Take it out of `others`.")
        for name in self.chosen:
            spec = replace(specs.get(name) or TableRules(name, _NOWHERE, ()), only_described=False)
            specs[name] = _with_source(spec, sources[name]) if sources else spec
        if not (self.source or self.source_schema or self.is_replay or self.folder):
            specs |= self._with_own_files(specs, found)
        if not (_active(specs) or self.retry):
            raise refusal("there is no table to work on", remedy="Name one, or write a rule file.")
        kept = list(specs.values())
        if self.chosen and described is None:
            kept = without_strangers(without_other_tenants(specs, self.chosen), self.chosen)
        return replace(rule_set, tables=tuple(kept))

    def rename(self, renames: Renames, lexicon: Lexicon) -> None:
        """--schema-map holds for the command line too, or a load could go into the schema that it renames."""
        self.tables = [with_schema_renamed(name, renames, lexicon) for name in self.tables]
        self.other_frames = {with_schema_renamed(n, renames, lexicon): f for n, f in self.other_frames.items()}
        self.source = self.source and with_schema_renamed(self.source, renames, lexicon)
        if self.source_schema:
            self.source_schema = with_schema_renamed(f"{self.source_schema}.", renames, lexicon)[:-1]

    def _likely(self, specs: Mapping[TableName, TableRules], existing: Schema) -> list[TableName]:
        """Before any source has been looked for."""
        if self.files or self.source:
            return [self._only_table(specs, existing, "--file" if self.files else "--source")]
        if self.chosen:
            return list(self.chosen)
        active = [specs[name] for name in _active(specs)]
        if self.loading and not self.is_named:
            return [spec.name for spec in active if spec.source or spec.files]
        return [spec.name for spec in active if self.is_named or spec.has_work or spec.types]

    def only(self, sound: Sequence[TableName], broken: Iterable[TableName]) -> "Sources":
        """Anew, for these tables alone."""
        staged = filter(self.is_staged, broken)
        feeds = Feeds(self.feeds.options)
        return replace(self, feeds=feeds, chosen=[], asked=[], left_out=set(), sound=sound, broken=frozenset(staged))

    def is_staged(self, table: TableName) -> bool:
        """Whether its rows are to come from elsewhere, as far as that can be said of a run that has broken."""
        if self.source:
            return self.source.casefold() not in (str(table).casefold(), table.name.casefold())
        spec = self.written.get(table)
        return bool(self.is_named or self.frame or (spec and (spec.source or spec.files)))

    def owner_of(self, table: TableName) -> str | None:
        return self.written[table].owner if table in self.written else None

    @property
    def is_named(self) -> bool:
        """Whether the command line names a delivery."""
        return bool(self.files or self.folder or self.source or self.source_schema)

    @property
    def is_replay(self) -> bool:
        return bool(self.replays or self.retry)

    def has_nothing(self, tables: Sequence[RoutedTable]) -> bool:
        """Whether no row is open, or only optional tables were to come and none has."""
        if self.retry or self.folder:
            return not self.chosen
        others = [
            table for table in tables if table.name not in self.left_out and (table.spec.source or not self.loading)
        ]
        return bool(self.left_out) and not any(table.name in self.chosen or not self.chosen for table in others)

    def _with_own_files(self, specs: Mapping[TableName, TableRules], found: Diagnostics) -> dict[TableName, TableRules]:
        own = [specs[name] for name in self.chosen or _active(specs)]
        self.left_out = undelivered((spec for spec in own if spec.name not in self.feeds.given), found)
        fed = {spec.name: self.with_own_rows(spec) for spec in own if spec.name not in self.left_out}
        if self.loading and not self.chosen:
            warn_of_strays(own, self.feeds.paths, found)
        return fed

    def with_own_rows(self, spec: TableRules) -> TableRules:
        """With its files or its frame as the source, if it has any."""
        if spec.name not in self.left_out:
            self.feeds.add_own_files(spec)
        if spec.name not in self.feeds.given:
            return spec
        return _with_source(replace(spec, only_described=False), self.feeds.source(spec.name))

    @property
    def masked(self) -> dict[TableName, set[str]]:
        """What was masked when a replay's rows were rejected stays so, whatever the rule file says now."""
        return {name: replay.masked for name, replay in self._replays.items() if replay.masked}

    @property
    def origins(self) -> dict[TableName, set[TableName]]:
        """The tables that a replay's rows first came from."""
        return {name: replay.origins for name, replay in self._replays.items()}

    def _needs_catalog(self, rule_set: RuleSet, lexicon: Lexicon, key: Key) -> bool:
        """Whether the rule file alone cannot tell which tables are meant."""
        if self.source_schema or self.is_replay or self.folder:
            return True
        ignores_case = key("A") == key("a")
        if ignores_case and (self.tables or self.files or self.source):
            return True
        written = [spec.name for spec in rule_set.tables]
        return not all(is_pattern(name) or tables_called(name, written, lexicon, key) for name in self.tables)

    def _without_sources(self, existing: Schema, engine: Dialect, key: Key) -> Schema:
        """A staging table is often called as its target is."""
        names = existing.names
        if self.source_schema:
            (staging,) = name_parts(self.source_schema, 1, engine.lexicon)
            names = frozenset(name for name in names if key(name.schema) != key(staging))
        return replace(existing, names=names)

    def _given_sources(
        self,
        specs: Mapping[TableName, TableRules],
        existing: Schema,
        session: Session,
        engine: Dialect,
        found: Diagnostics,
    ) -> dict[TableName, TableName]:
        """For each table of the run, or for none if that is left to the rule file."""
        if self.is_replay:
            found.raise_errors()  # a table whose rules could not be read must not pass for one that has none
            with StoresRuns.of(session).stored(self.store) as archive:
                if self.retry:
                    self._replays = self.retry.next_replays(archive, self.chosen, specs, existing, found)
                else:
                    self._replays = find_replays(archive, self.replays, self.chosen, existing)
            return {name: TableName("", replay.name) for name, replay in self._replays.items()}
        if self.source_schema:
            staging = StagingSchema(self.source_schema, existing, engine.lexicon)
            return staging.sources(self.chosen, _active(specs), self.store)
        if self.source:
            return {self._only_table(specs, existing, "--source"): named_table(self.source, engine)}
        if self.files:
            self.feeds.given[self._only_table(specs, existing, "--file")] = matching(self.files)
        elif self.frame:
            others = {_called(name, specs, existing, engine, str.lower) for name in self.other_frames}
            own = {name: spec for name, spec in specs.items() if name not in others}
            self.feeds.given[self._only_table(own, existing, "a frame")] = self.frame
        elif self.folder:
            self.feeds.given.update(self._in_folder(self.folder, specs, existing, found))
        return {name: self.feeds.source(name) for name in self.feeds.given if name in self.chosen or not self.chosen}

    def _in_folder(
        self, folder: Path, specs: Mapping[TableName, TableRules], existing: Schema, found: Diagnostics
    ) -> dict[TableName, list[Path]]:
        """Without a rule file, any table of the schema may have a file. One with rules must."""
        others = (name for name in existing.names - existing.system if name.schema != self.store)
        known = {*specs, *self.chosen, *(others if not specs or existing.origin == "ddl" else ())}
        patterns = {name: [path.name for path in spec.files] for name, spec in specs.items()}
        files = by_table(folder, known, patterns, found)
        lacking = [name for name in self.chosen or _active(specs) if name not in files]
        self.left_out = {name for name in lacking if name in specs and specs[name].optional}
        required = [name for name in lacking if name not in self.left_out]
        if required or not (files or lacking):
            said = f"the folder has no file for {', '.join(map(str, required)) or 'any table'}"
            remedy = "Call a file as its table is: orders.csv or orders-2030-01.csv. "
            remedy += "Or name the tables that are meant, or give the others `optional: true`."
            found.error(said, Place(str(folder)), remedy)
            found.raise_errors()
        for name in lacking:
            leave_out(name, Place(str(folder)), found)
        return files

    def _only_table(self, specs: Mapping[TableName, TableRules], existing: Schema, option: str) -> TableName:
        names = self.chosen or _active(specs) or list(specs)
        if not names and existing.origin == "ddl":
            names = list(existing.tables)
        if not self.chosen and len(without := [n for n in names if n not in specs or not specs[n].files]) == 1:
            names = without
        if len(names) != 1:
            remedy = "Name it as `table`." if self.frame else "Name exactly one."
            raise refusal(f"{option} gives the rows of one table", remedy=remedy)
        return names[0]

    def select(
        self, tables: Sequence[RoutedTable], schema: Schema, engine: Dialect, found: Diagnostics
    ) -> list[RoutedTable]:
        """The tables of the run. Raises InputError if one does not suit the options."""
        assert set(self.chosen) - self.left_out <= {table.name for table in tables}
        tables = [table for table in tables if not self.chosen or table.name in self.chosen]
        tables = [table for table in tables if table.name not in self.left_out]
        if self.loading:
            tables = self._with_sources(tables, found)
        if self.stated != Stated() and not any(table.spec.source for table in tables):
            said = "--date-order, --decimal and --first-year describe the text of a file or of a source"
            found.error(said, remedy="Add --file or --source.")
        self._report_missing_rules(tables, found)
        for table in tables:
            _require_source(table.spec, schema, engine, found)
            if self.batch is not None:
                _require_batch(self.batch, table.spec, schema, engine, found)
        found.raise_errors()
        return tables

    def _with_sources(self, tables: Sequence[RoutedTable], found: Diagnostics) -> list[RoutedTable]:
        """A load passes over the others, unless they were asked for or there is nothing else."""
        sourced = [table for table in tables if table.spec.source]
        for table in tables:
            if table.spec.source:
                continue
            if self.chosen or not sourced:
                remedy = "Give --folder, --file or --source, or add `source: staging.table` to its rules."
                found.error(f"{table.name} has no source to load from", table.spec.place, remedy)
            elif table.spec.upsert or table.spec.mapping:
                remedy = "Give it one, or load it by itself with --file."
                found.warn(f"{table.name} is not loaded, since it has no `source`", table.spec.place, remedy)
        return sourced

    def _report_missing_rules(self, tables: Sequence[RoutedTable], found: Diagnostics) -> None:
        report = found.error if self.chosen else found.warn
        for table in tables:
            if not (table.spec.source or table.rules or table.batch_rules):
                remedy = "Give it rules, or --file or --source. `ruleroute derive` writes those of its constraints."
                report(f"{table.name} has no rules to check", table.spec.place, remedy)

    def open_feeds(
        self, tables: Sequence[RoutedTable], schema: Schema, engine: Dialect, found: Diagnostics
    ) -> dict[TableName, Feed]:
        feeds: dict[TableName, Feed] = {}
        for table in tables:
            target = schema.tables[table.name]
            if table.name in self.feeds.given and table.name not in self.feeds.opened:
                ReadsFiles.of(engine)
                kinds = {name: engine.kind_of(column, schema) for name, column in target.columns.items()}
                self.feeds.opened[table.name] = self.feeds.open(table.spec, kinds, self.stated.decimal, found).as_text
            elif self.is_replay:
                computed = table.spec.inputs_of(name for name, value in table.spec.mapping.items() if not value.column)
                feeds[table.name] = self._replays[table.name].feed(target, ReadsFiles.of(engine).text_column, computed)
        self.feeds.require_options_heard()
        return feeds | self.feeds.opened


def _called(
    written: str, specs: Mapping[TableName, TableRules], existing: Schema, engine: Dialect, key: Key
) -> TableName:
    """A table that only a reference names is known to neither the rules nor the schema."""
    is_known = tables_called(written, {*specs, *existing.names}, engine.lexicon, key)
    return find_table(written, specs, existing, engine.lexicon, key) if is_known else named_table(written, engine)


def _active(specs: Mapping[TableName, TableRules]) -> list[TableName]:
    return [name for name, spec in specs.items() if not spec.only_described]


def _with_source(spec: TableRules, source: TableName) -> TableRules:
    """A table that is its own source is checked as it stands."""
    places = {**spec.places, "source": _NOWHERE}
    return replace(spec, source=None if source == spec.name else source, places=places)


def _require_source(spec: TableRules, schema: Schema, engine: Dialect, found: Diagnostics) -> None:
    if not (spec.source and spec.source.schema):  # files and replays have no schema
        return
    if problem := unknown_table(spec.source, schema, spec.places["source"], engine.lexicon):
        found.add(problem)


def _require_batch(batch: str, spec: TableRules, schema: Schema, engine: Dialect, found: Diagnostics) -> None:
    if not spec.batch_column:
        remedy = "Add `batch_column: import_id` to it, or name only the tables that have one."
        found.error(f"--batch is given, but {spec.name} does not say which column holds the batch", spec.place, remedy)
        return
    table = schema.tables.get(spec.source or spec.name)
    column = table.columns.get(spec.batch_column) if table else None
    if column and (parse := _BATCH_PARSERS.get(engine.kind_of(column, schema))):
        try:
            parse(batch)
        except ValueError:
            said = f"--batch {batch} is no {column.storage}, which is the type of {column.name}"
            found.error(said, spec.places.get("batch_column"), "Give one of that column's values.")
