"""What a run checks: its tables, each with its rules, its source and how that maps to the target."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from zoneinfo import ZoneInfo

from ruleroute.model.calendar import Calendar
from ruleroute.model.conditions import Condition, Exclusion, NotNull, Unique, meaning, with_expressions
from ruleroute.model.conventions import Conventions
from ruleroute.model.expression import Expression, Op, unbound
from ruleroute.model.feeds import FileFeed
from ruleroute.model.masks import Masks
from ruleroute.model.names import TableName
from ruleroute.model.replays import ReplayFeed
from ruleroute.model.routes import RoutedRule, RoutedTable
from ruleroute.model.row_steps import Needs
from ruleroute.model.rules import Origin, Severity
from ruleroute.model.schema import Column, Schema, Table
from ruleroute.model.stamps import stamps_in

COUNTERS = {"sys_error": Severity.ERROR, "sys_warning": Severity.WARNING, "sys_info": Severity.INFO}

Feed = FileFeed | ReplayFeed


@dataclass(frozen=True)
class MatchKey:
    """The key that stands behind `match`, where it is more than its columns being equal."""

    key: Unique
    # A row of which this is not true, in the batch or in the target, matches none.
    where: Expression | None
    # Of both.
    reads: tuple[str, ...]


@dataclass(frozen=True)
class TableCheck:
    table: RoutedTable
    # Both None when the columns are not known.
    target: Table | None
    source: Table | None
    # The columns that label a row in findings.
    key: tuple[str, ...]
    # The unique columns by which a row finds its own copy in the target.
    match: tuple[str, ...]
    # The target's columns that the load takes from the source, each with its expression there.
    mapping: Mapping[str, Expression] = field(default_factory=dict)
    # The source's other columns that the run needs: labels, counters, and what `keep` orders by.
    carried: tuple[str, ...] = ()
    # Those that are written back to the source.
    counters: tuple[str, ...] = ()
    # Columns that the target fills from a sequence or by a trigger: unknown before the load, but never NULL.
    target_filled: frozenset[str] = frozenset()
    feed: Feed | None = None
    # Only the source's rows that have this in the batch column.
    batch: str | None = None
    # The run's time, in the session's zone. A script reads the server's clock.
    clock: datetime | None = None
    # Whether --as-of has set it. What lies after it had then not arrived yet.
    is_clock_fixed: bool = False
    # Of all tables.
    masks: Masks = field(default_factory=Masks)
    # As far as they are known before the values are seen.
    conventions: Conventions = field(default_factory=Conventions)
    match_key: MatchKey | None = None
    # Whether a row can be in the target without `match` finding it there, as where there is no key.
    can_double: bool = False
    # Whether sys_error and its like are counters here, in source and target, and not the user's own data.
    counts: bool = False
    # The target's columns whose value may not convert, or whose expression may raise an error.
    fallible: tuple[str, ...] = ()
    # The target's generated columns that the run has to compute, each with those that it is computed from.
    generated_from: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # Whether the run looks for the target's rows that a snapshot lacks. A replay is no snapshot.
    finds_missing: bool = False
    # Those of {{file}}, {{line}} and {{run}}, if a `from` reads any.
    stamps: Mapping[str, Column] = field(default_factory=dict)
    # By the name of each rule that need not be run, the constraint that proves it.
    proofs: Mapping[str, str] = field(default_factory=dict)

    # The table and its rules

    @property
    def name(self) -> TableName:
        return self.table.name

    @property
    def staged(self) -> bool:
        """Whether the rows are on their way into the target, as opposed to in it."""
        return self.table.spec.source is not None

    @property
    def days_ahead(self) -> int:
        """How far after the clock a value is still the newest. A day allows for zones, but not for a wrong year."""
        return 0 if self.is_clock_fixed else 1

    @property
    def rules(self) -> tuple[RoutedRule, ...]:
        return self.table.rules

    @property
    def all_rules(self) -> tuple[RoutedRule, ...]:
        """Findings go by a rule's number in this, from 1."""
        return *self.table.rules, *self.table.batch_rules

    def number(self, routed: RoutedRule) -> int:
        return next(number for number, other in enumerate(self.all_rules, 1) if other is routed)

    def reads_unloaded(self, routed: RoutedRule) -> bool:
        return self.staged and self.has_unloaded and any(name not in self.mapping for name in routed.reads.columns)

    def unconverted_column(self, routed: RoutedRule) -> str | None:
        """The loaded column, if this is the rule that its value converts."""
        columns = routed.reads.columns
        if routed.rule.origin is Origin.VALUES and columns and columns[0] in self.mapping:
            return columns[0]
        return None

    # The source's columns

    @property
    def source_columns(self) -> list[Column]:
        """Those that a rejected row is kept with."""
        if self.source is None:
            return []
        return [column for column in self.source.columns.values() if not self.is_counter(column.name)]

    @cached_property
    def readable(self) -> Table:
        """The source as a `from` sees it."""
        assert self.source
        return replace(self.source, columns={**self.source.columns, **self.stamps})

    def inputs_of(self, column: str) -> list[str]:
        """The source's columns from which a loaded one is made."""
        names = (node.text for node in self.mapping[column].tree.walk() if node.op is Op.NAME)
        return [name for name in dict.fromkeys(names) if self.source and name in self.source.columns]

    @cached_property
    def read_columns(self) -> set[str]:
        """The source's columns from which loaded ones are made."""
        return {name for column in self.mapping for name in self.inputs_of(column)}

    @property
    def query_columns(self) -> list[str]:
        """Those of {{source}}."""
        own = self.target.columns if self.target else ()
        return [*own, *self.without_counters(self.carried)]

    @property
    def content(self) -> list[str]:
        """A staging table's columns by which an input, or one of its rows, is known again, whatever the rules are.

        What it fills in by itself, such as the time of arrival, is new with each delivery.
        """
        given = (c for c in self.source_columns if not (c.default or c.sequenced) or c.name in self.read_columns)
        return sorted({*(column.name for column in given), *self.batch_columns})

    @property
    def batch_columns(self) -> list[str]:
        """None or one. Each batch of a staging table is an input of its own."""
        column = self.table.spec.batch_column
        return [column] if column and not self.feed else []

    def is_counter(self, column: str) -> bool:
        return self.counts and column in COUNTERS

    def without_counters(self, columns: Iterable[str]) -> tuple[str, ...]:
        return tuple(name for name in columns if not self.is_counter(name))

    @property
    def has_several_files(self) -> bool:
        """Then a line's number alone does not say where a row stood."""
        return isinstance(self.feed, ReplayFeed) or (self.feed is not None and len(self.feed.files) > 1)

    @property
    def point_is_usual(self) -> bool:
        return self.conventions.point_is_usual

    # The target's columns

    @property
    def loaded(self) -> tuple[str, ...]:
        return tuple(self.mapping)

    @property
    def has_unloaded(self) -> bool:
        return self.target is not None and len(self.mapping) < len(self.target.columns)

    @property
    def updated(self) -> tuple[str, ...]:
        """What an upsert writes to a row that is there already. That keeps the number which the target gave it."""
        columns = self.target.columns if self.target else {}
        equal = self.equal_when_matched
        return tuple(
            name for name in (*self.mapping, *self.unmarked) if name not in equal and not columns[name].sequenced
        )

    @property
    def unmarked(self) -> tuple[str, ...]:
        """The columns that mark a missing row, and that the source lacks. A row that is back has their defaults."""
        snapshot = self.table.spec.snapshot
        return tuple(name for name in snapshot.marks if name not in self.mapping) if snapshot else ()

    @cached_property
    def stamped(self) -> list[str]:
        """The loaded columns that only say where a row came from, so that it is the same row without them."""
        deciding = {*self.match_reads, *self.table.spec.dating_columns}
        own = (name for name, value in self.mapping.items() if stamps_in(value) and not self.inputs_of(name))
        return [name for name in own if name not in deciding]

    @cached_property
    def omissible(self) -> dict[str, list[str]]:
        """The loaded columns that a row may give no value for, not even NULL, each with its inputs.

        In a row that lacks all of those, the column keeps its value in the target, or else takes its default.
        """
        if not (self.feed and (omitted := self.feed.omitted)):
            return {}
        inputs = {name: self.inputs_of(name) for name in self.mapping}
        return {name: names for name, names in inputs.items() if names and omitted.issuperset(names)}

    @cached_property
    def filled_if_omitted(self) -> dict[str, list[str]]:
        """Those of the omissible columns that the target then fills from a sequence or by a trigger."""
        if self.target is None:
            return {}
        filled = {*self.target.set_by_triggers, *(c.name for c in self.target.columns.values() if c.sequenced)}
        return {name: inputs for name, inputs in self.omissible.items() if name in filled}

    @cached_property
    def volatile(self) -> list[str]:
        """The loaded columns whose `from` reads nothing of the row and is new each time, as now() is."""
        trees = {
            name: value.tree for name, value in self.mapping.items() if not (self.inputs_of(name) or stamps_in(value))
        }
        return [name for name, tree in trees.items() if any(node.op in (Op.CALL, Op.CLOCK) for node in tree.walk())]

    @cached_property
    def _fallible(self) -> frozenset[str]:
        return frozenset(self.fallible)

    def is_fallible(self, column: str) -> bool:
        return column in self._fallible

    def needs(self, columns: Iterable[str]) -> Needs:
        """What a test on these columns cannot do without."""
        read: dict[str, None] = {}
        for column in columns:
            read |= dict.fromkeys([column, *self.generated_from.get(column, ())])
        return Needs(
            converted=tuple(name for name in read if self.is_fallible(name)),
            well_formed=self.feed is not None,
            given=tuple(name for name in read if name in self.filled_if_omitted),
        )

    # Keys

    @property
    def match_reads(self) -> tuple[str, ...]:
        return self.match_key.reads if self.match_key else self.match

    @property
    def equal_when_matched(self) -> tuple[str, ...]:
        """Under a key on lower(email), a row can bring another email."""
        if self.match_key is None:
            return self.match
        return tuple(part.column for part in self.match_key.key.keys if part.column)

    @property
    def keeping(self) -> list[Unique]:
        """The keys that say which duplicate is kept."""
        return [rule.condition for rule in self.rules if isinstance(rule.condition, Unique) and rule.condition.keep]

    @property
    def ordering_columns(self) -> list[str]:
        """Those that `keep` reads."""
        orders = [order for key in self.keeping for order, _ in key.keep]
        return [node.text for order in orders for node in order.tree.walk() if node.op is Op.OWN]

    @property
    def unenforced_keys(self) -> list[RoutedRule]:
        """The keys and exclusions that the target would not defend against another writer during the load."""
        enforced = [c for c in self.target.constraints if c.enforced] if self.target else []
        meanings = {_key_meaning(constraint.condition, constraint.where) for constraint in enforced}
        keys = (r for r in self.rules if isinstance(r.condition, Unique | Exclusion) and r.rule.is_strict)
        return [
            routed
            for routed in keys
            if routed.rule.origin is not Origin.CONSTRAINT
            and not self.target_filled.intersection(routed.reads.columns)
            and _key_meaning(routed.condition, routed.where) not in meanings
        ]

    def zone_of(self, column: str, calendar: Calendar) -> ZoneInfo | None:
        """That in which its values begin, if they are dates and the calendar has one."""
        return calendar.zone if self.target and self.target.columns[column].storage.lower() == "date" else None

    # Masking

    def hides(self, column: str) -> bool:
        return self.masks.of(self.name).hides(column)

    @property
    def hides_faults(self) -> bool:
        """Text that does not convert may have slipped in from another field."""
        return bool(self.masks.of(self.name))

    def hides_beside_fault(self, column: str) -> bool:
        return self.feed is not None and self.masks.of(self.name).hides_beside_fault(column)

    @property
    def hides_queries(self) -> bool:
        """A query can give a column any name, and reach any table through a view or a function."""
        return bool(self.masks)

    @property
    def masked_in_quarantine(self) -> list[str]:
        masks = self.masks.of(self.name)
        names = {column.name.casefold() for column in self.source_columns}
        unused = masks.strange(names) - {name.casefold() for name in (*self.carried, *self.read_columns)}
        return sorted({*masks.masked, *filter(masks.hides_input, names), *unused})

    # For a script that was compiled without types

    @property
    def assumed_alike(self) -> list[str]:
        """Without types: the columns that the rules take to hold in the source what they would in the target."""
        if self.target is not None or self.table.source == self.name:
            return []
        return sorted({column for routed in self.rules for column in routed.reads.columns})

    @property
    def unalike(self) -> str:
        """What a script says where they do not."""
        return (
            f"{self.table.source} and {self.name} differ in the type of a column that a rule reads, and this script "
            "was compiled without types. Compile it with --db or --ddl, or run `ruleroute check`."
        )


def _key_meaning(condition: Condition, where: Expression | None) -> str:
    condition = with_expressions(condition, unbound)
    if isinstance(condition, Unique):
        keys = tuple(sorted(condition.keys, key=lambda part: part.tree.canonical()))
        condition = replace(condition, keys=keys, primary=False)
    return meaning(condition, unbound(where) if where else None)


@dataclass(frozen=True)
class CheckSet:
    # Parents come before children. Tables share a group only if they depend on each other.
    groups: tuple[tuple[TableCheck, ...], ...]
    schema: Schema

    @cached_property
    def tables(self) -> tuple[TableCheck, ...]:
        return tuple(check for group in self.groups for check in group)

    def changed(self, change: Callable[[TableCheck], TableCheck | None]) -> "CheckSet":
        """None leaves a table out."""
        groups = []
        for group in self.groups:
            if kept := tuple(check for check in map(change, group) if check is not None):
                groups.append(kept)
        return replace(self, groups=tuple(groups))


def nullable_among(table: RoutedTable, target: Table | None, columns: tuple[str, ...]) -> list[str]:
    required = {column.name for column in target.columns.values() if column.not_null} if target else set()
    for routed in table.rules:
        if not routed.rule.is_strict or routed.where:
            continue
        if isinstance(routed.condition, NotNull) or (isinstance(routed.condition, Unique) and routed.condition.primary):
            required.update(routed.reads.columns)
    return [column for column in columns if column not in required]
