"""The pipeline half: which tables are checked, against what, and in which order."""

from dataclasses import dataclass
from functools import cached_property

from ruleroute.model.names import TableName
from ruleroute.model.routes import RoutedRule, RoutedTable
from ruleroute.model.rules import Severity
from ruleroute.model.schema import Schema, Table

COUNTERS = {"sys_error": Severity.ERROR, "sys_warning": Severity.WARNING, "sys_info": Severity.INFO}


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
    # The target's columns that the load takes from the source.
    loaded: tuple[str, ...] = ()
    counters: tuple[str, ...] = ()
    # Columns that the target draws from a sequence: unknown before the load, but never NULL or repeated.
    drawn: frozenset[str] = frozenset()

    @property
    def name(self) -> TableName:
        return self.table.name

    @property
    def rules(self) -> tuple[RoutedRule, ...]:
        return self.table.rules

    @property
    def staged(self) -> bool:
        """Whether the rows are on their way into the target, as opposed to in it."""
        return self.table.spec.source is not None


@dataclass(frozen=True)
class CheckPlan:
    # Parents come before children. Tables share a group only if they depend on each other.
    groups: tuple[tuple[TableCheck, ...], ...]
    schema: Schema

    @cached_property
    def tables(self) -> tuple[TableCheck, ...]:
        return tuple(check for group in self.groups for check in group)
