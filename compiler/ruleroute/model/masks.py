"""Which values are not shown. Names are in lower case, since to hide too much is the lesser fault."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ruleroute.diagnostics import MASK
from ruleroute.model.names import TableName

# Among the names, it stands for any.
ALL = "*"


@dataclass(frozen=True)
class TableMasks:
    masked: frozenset[str] = frozenset()
    # Of its source, under that one's names.
    masked_inputs: frozenset[str] = frozenset()
    # All that it has, where that is known.
    columns: frozenset[str] = frozenset()
    # For each column that has a `from`, those of the source that it reads.
    mapping: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # The source's columns that label a row.
    labels: frozenset[str] = frozenset()
    # All that its sources have, where they are tables.
    inputs: frozenset[str] = frozenset()
    # Those of its columns that take no free text.
    typed: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        """Whether its rows have PII."""
        return bool(self.masked or self.masked_inputs)

    def hides(self, name: str) -> bool:
        """A column of the table, or else one that a run carries along from its source."""
        name = name.casefold()
        return _among(name, self.masked) or (name not in self.columns and _among(name, self.masked_inputs))

    def hides_input(self, name: str) -> bool:
        return _among(name.casefold(), self.masked) or _among(name.casefold(), self.masked_inputs)

    def hides_beside_fault(self, name: str) -> bool:
        """In a file's record whose fields may be out of place, any text may be PII."""
        name = name.casefold()
        readers = [column for column, read in self.mapping.items() if name in read] or [name]
        return bool(self) and not self.typed.issuperset(readers)

    @cached_property
    def _used(self) -> set[str]:
        return {*self.columns, *self.labels, *(name for read in self.mapping.values() for name in read)}

    def strange(self, names: Iterable[str]) -> set[str]:
        """Beside PII, a column that the table has no use for may be PII under another name."""
        return {name.casefold() for name in names} - self._used if self else set()

    def gone(self, names: Iterable[str]) -> set[str]:
        """Of a column that has been dropped, nothing says what it was made from."""
        return {name.casefold() for name in names} - self._used - self.inputs


def _among(name: str, names: Collection[str]) -> bool:
    return name in names or ALL in names


EVERYTHING = TableMasks(frozenset([ALL]))


@dataclass(frozen=True)
class Masks:
    tables: Mapping[TableName, TableMasks] = field(default_factory=dict)
    # Whether the project has PII anywhere.
    is_active: bool = False

    def __bool__(self) -> bool:
        return self.is_active

    def of(self, table: TableName) -> TableMasks:
        """Of a table that nothing has been decided for, no value is shown."""
        return self.tables.get(table, EVERYTHING if self.is_active else TableMasks())


def masked(values: Mapping[str, str | None], hides: Callable[[str], bool]) -> dict[str, str | None]:
    """That a value is missing tells nothing of a person."""
    return {name: MASK if value is not None and hides(name) else value for name, value in values.items()}
