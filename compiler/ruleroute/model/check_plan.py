"""The check plan: what a run does with each table's rows, in order, for any engine.

It holds no SQL but the predicates of rules and constraints, in the very words that the schema gets.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from zoneinfo import ZoneInfo

from ruleroute.model.checks import TableCheck
from ruleroute.model.conditions import Exclusion, ForeignKey, Unique
from ruleroute.model.gate_rules import Bond, HasUnreadableKey, MissingTest
from ruleroute.model.names import TableName
from ruleroute.model.routes import RoutedRule
from ruleroute.model.row_steps import Collapse, MergeWithTarget, Needs, OrderTerm, RowStep, Scan
from ruleroute.model.rules import Threshold
from ruleroute.model.schema import Schema


@dataclass(frozen=True, kw_only=True)
class Check:
    """Finds the rows that break one rule."""

    # Findings go by it. A table's rules count from 1.
    number: int
    rule: RoutedRule = field(repr=False)
    needs: Needs
    # Whether the rows on which it raises an error may be set apart, as findings; and whether they are. An executor
    # that cannot do so stops the run.
    can_isolate: bool = False
    is_isolated: bool = False

    @property
    def action(self) -> str:
        """For the message of an error."""
        rule = self.rule.rule
        return f"run rule {rule.name} ({rule.place})" if rule.place else f"run rule {rule.name}"


@dataclass(frozen=True, kw_only=True)
class RowCheck(Check):
    """Judges each row by itself, though perhaps with a subquery."""


@dataclass(frozen=True)
class RowChecks:
    """These can share one pass over the rows."""

    checks: tuple[RowCheck, ...]


@dataclass(frozen=True, kw_only=True)
class NativeCheck(Check):
    """Only the engine can tell, by trying the row. A run that may create nothing goes without it."""


@dataclass(frozen=True, kw_only=True)
class WindowCheck(Check):
    """Judges each row among those to which the rule applies."""


@dataclass(frozen=True, kw_only=True)
class AggregateCheck(Check):
    """Judges those rows as a whole. Its finding belongs to no row."""


@dataclass(frozen=True, kw_only=True)
class KeyCheck(Check):
    """Compares the rows with each other, and with the target's if they are on their way into that.

    A row that has its key in the target already stands for its old self. Any other old value counts against the batch,
    even if an update is about to give it up, since that update may be rejected; but see `handed_over_in`.
    """

    # Of the rows that share these columns, `keep` lets at most one pass. So they do not collide on this key.
    one_per: tuple[str, ...]
    # It reads a column that the source lacks, in which a copy has the target's value.
    reads_unloaded: bool
    # Only rows with the same values in these can collide, and those load together. So where just one of them is an
    # update, its old value is free for the others. A load then updates before it inserts.
    handed_over_in: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class DuplicateCheck(KeyCheck):
    """Without `order`, all rows that share a key too often are findings.

    With it, the first ones are kept. A row that holds the key in the target comes before the others, and one that is
    rejected anyway after them.
    """

    key: Unique = field(repr=False)
    order: tuple[OrderTerm, ...]
    # False if the target numbers a part of the key, so that no two rows share it.
    compares: bool
    # Of a primary key. NULL in one of these is a finding too, but no duplicate.
    required: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class ExclusionCheck(KeyCheck):
    exclusion: Exclusion = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class OrphanCheck(Check):
    """A row's parent is in the parent table, or is one of the passing rows that this run brings for it."""

    key: ForeignKey
    parent_is_loaded: bool


@dataclass(frozen=True, kw_only=True)
class BondCheck(Check):
    """Finds the rows that have no other E finding, and belong with one that is rejected. A stale row belongs with none.

    A row that lacks what it `needs` may belong with any, and so holds the batch.
    """

    bond: Bond
    as_parent: bool
    # So does NULL in one of these, since every row must have a value there.
    required: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class MissingCheck(Check):
    """Finds the rows that a snapshot lacks, and that have to stay."""

    test: MissingTest = field(repr=False)

    @property
    def has_rows(self) -> bool:
        """Whether each row that stays is a finding, as opposed to all of them being one."""
        return not isinstance(self.test, HasUnreadableKey)


@dataclass(frozen=True)
class Reject:
    """Rejects the rows that have a finding of one of these rules, by number."""

    strict: tuple[int, ...]
    # These reject their rows only once they have more findings than that.
    tolerant: Mapping[int, Threshold]


@dataclass(frozen=True)
class Cascade:
    """The references among tables that depend on each other, or within one table; and the bonds.

    They are checked last, and a rejected row takes its descendants with it. An executor that has no loop may refuse
    where a row has several parents, or where a reference is tolerant.
    """

    references: tuple[OrphanCheck, ...]
    bonds: tuple[BondCheck, ...]
    # Whether a duplicate takes no rows along if `keep` has chosen another in its place.
    spares_outranked: bool


@dataclass(frozen=True, kw_only=True)
class Measure(Check):
    """For a batch rule: the number of rows that it applies to, and perhaps one more value."""

    # The column whose NULLs are counted; the one of which the seconds since the newest value are.
    nulls_in: str | None = None
    age_of: str | None = None
    # Where that is a date, and its midnight is not the session's.
    zone: ZoneInfo | None = None


@dataclass(frozen=True)
class Close:
    """Which quarantined rows a load makes needless, so that no replay doubles them or undoes newer data."""

    # Whose rows are meant. One that is loaded into a partition is one of its table too.
    tables: tuple[TableName, ...]
    # Those that are the same row of the same input as one that has passed.
    twins: bool
    # A rejected row is stored with these. A newer one with its key supersedes it, if that passes and is not stale.
    key: tuple[str, ...]
    # In an insert, that must be new too. One that finds its copy in the target is a retry, and says nothing.
    only_by_new: bool
    # It decides which row is newer. Only between equal values does the order of arrival.
    version: str | None
    # An update supersedes only those of `written` that it gives, and the row stays open for the rest of `loadable`.
    by_column: bool
    written: tuple[str, ...]
    loadable: tuple[str, ...]
    # A row that breaks only one of these rules is closed at once, if `keep` has chosen another that passes.
    outranking: tuple[int, ...]

    def outranking_in(self, *, is_held: bool) -> tuple[int, ...]:
        """A held batch loads no row that could take another's place."""
        return () if is_held else self.outranking


class Sight(StrEnum):
    """How a subquery sees a table that the run loads."""

    # While both are still being judged: the target with all of its batch.
    WITH_BATCH = "with_batch"
    # The target as it will be after the load.
    AFTER = "after"

    @staticmethod
    def between(reader_group: int, other_group: int) -> "Sight":
        return Sight.WITH_BATCH if reader_group == other_group else Sight.AFTER


CheckStep = RowChecks | Check | Reject


@dataclass(frozen=True)
class TablePlan:
    """Its fields stand in the order in which they are carried out."""

    # Among the run's tables, from 1; and the place of its group.
    number: int
    group: int
    check: TableCheck = field(repr=False)
    scan: Scan
    rows: tuple[RowStep, ...]
    # The last is a Reject. One comes before each DuplicateCheck with an order too.
    steps: tuple[CheckStep, ...]
    cascade: Cascade | None
    measures: tuple[Measure, ...]
    # None unless the batch is a snapshot. They are carried out after all tables have been judged.
    missing: tuple[MissingCheck, ...] | None
    close: Close
    # How the run's subqueries see this table, each with the columns by which they look rows up.
    read_as: Mapping[Sight, tuple[str, ...]]

    @property
    def collapses(self) -> bool:
        return any(isinstance(step, Collapse) for step in self.rows)

    @property
    def merges(self) -> bool:
        return any(isinstance(step, MergeWithTarget) for step in self.rows)

    @property
    def bonds(self) -> tuple[BondCheck, ...]:
        return self.cascade.bonds if self.cascade else ()

    @property
    def sought_by(self) -> tuple[str, ...]:
        """The columns by which each bound child looks for its parent in this batch."""
        keys = (check.bond.key for check in self.bonds if check.as_parent)
        return tuple(dict.fromkeys(column for key in keys if key for column in key.parent_columns))

    @property
    def updates_first(self) -> bool:
        return any(isinstance(check, KeyCheck) and check.handed_over_in for check in self.checks)

    @property
    def reject(self) -> Reject:
        last = self.steps[-1]
        assert isinstance(last, Reject)
        return last

    @cached_property
    def checks(self) -> list[Check]:
        """All that judge rows, by number."""
        checks: list[Check] = [*self.cascade.references, *self.bonds] if self.cascade else []
        for step in self.steps:
            if isinstance(step, RowChecks):
                checks += step.checks
            elif isinstance(step, Check):
                checks.append(step)
        return sorted(checks, key=lambda check: check.number)


@dataclass(frozen=True)
class CheckPlan:
    # Parents come before children. Tables share a group only if they depend on each other.
    groups: tuple[tuple[TablePlan, ...], ...]
    schema: Schema = field(repr=False)
    # The snapshots, children first. In a cycle, the missing rows of a later one count as staying.
    removal_order: tuple[TableName, ...] = ()

    @property
    def bond_count(self) -> int:
        return 1 + max((check.bond.number for table in self.tables.values() for check in table.bonds), default=0)

    @cached_property
    def tables(self) -> dict[TableName, TablePlan]:
        return {table.check.name: table for group in self.groups for table in group}

    @property
    def table_checks(self) -> list[TableCheck]:
        return [table.check for table in self.tables.values()]

    def sight(self, reader: TablePlan, name: TableName) -> Sight | None:
        """None where the reader's rules see the table as it is."""
        other = self.tables.get(name)
        if other is None or not (other.check.staged and reader.check.staged):
            return None
        return Sight.between(reader.group, other.group)
