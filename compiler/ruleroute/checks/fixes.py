"""Joins the rows of a corrected export to the open rows that they stand for."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from ruleroute.diagnostics import Diagnostics, refusal
from ruleroute.model import exports
from ruleroute.model.conventions import Conventions
from ruleroute.model.entries import Entry
from ruleroute.model.feeds import ValueKind
from ruleroute.model.finding_results import RejectedRow, Selection
from ruleroute.model.replays import Correction
from ruleroute.model.rules import TableRules
from ruleroute.sources.files.fixes import FixedRow, Number, is_untouched
from ruleroute.sources.files.headers import Names
from ruleroute.sources.files.json_lines import unmistakable
from ruleroute.store.archive import Archive

_EXPORT_AGAIN = "Export the open rows again, from the database that is to take them."


@dataclass
class Fixes:
    # The open rows that the export has, with None for one that is as it was.
    corrections: dict[Entry, Correction | None] = field(default_factory=dict)
    # Those of its rows that have been loaded, superseded or dismissed meanwhile.
    closed: list[Entry] = field(default_factory=list)


class _Stored:
    """Reads each run's rejected rows once."""

    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self._rows: dict[tuple[str, int], dict[int, RejectedRow]] = {}
        self._conventions: dict[tuple[str, int], Conventions] = {}

    def row(self, table: str, run_id: int, row_id: int) -> RejectedRow | None:
        if (table, run_id) not in self._rows:
            rows = self.archive.rejected_rows(Selection(run_id, [table]))
            self._rows[table, run_id] = {row.row_id: row for row in rows}
        return self._rows[table, run_id].get(row_id)

    def decimal_mark(self, entry: Entry, column: str) -> str | None:
        run = entry.table, entry.run_id
        if run not in self._conventions:
            (source,) = self.archive.sources([entry.run_id], entry.table, follows=False)
            self._conventions[run] = source.conventions or Conventions()
        return self._conventions[run].stated.decimal or self._conventions[run].decimal_marks.get(column)


def joined(
    rows: Sequence[FixedRow],
    archive: Archive,
    open_rows: Sequence[Entry],
    held: Collection[int],
    specs: Mapping[str, TableRules],
    found: Diagnostics,
) -> Fixes:
    """A row may have moved on to a later run since the export, or have come again. Its changes follow it."""
    stored = _Stored(archive)
    exported = {entry[:3]: entry for entry in archive.entries_of({row.id.run_id for row in rows})}
    versions = defaultdict(list)
    for entry in sorted(open_rows, key=lambda entry: (entry.run_id in held, -entry.first_run)):
        versions[entry.content].append(entry)
    fixes = Fixes()
    for row in rows:
        before = stored.row(*row.id[:3])
        if before is None or before.id != str(row.id):
            raise refusal(f"the store has no row with this {exports.ID}", row.place, _EXPORT_AGAIN)
        entry = exported[row.id[:3]]
        spec = specs.get(entry.table)
        changes = _changes(row, before, spec.inputs_of(before.failing) if spec else before.failing)
        present = _present(entry, versions[entry.content], fixes.corrections)
        if present is None:
            fixes.closed.append(entry)
            if changes:
                remedy = "If the change is still wanted, send the row as a new one."
                found.warn("this row is no longer open, so it counts as stale", row.place, remedy)
        elif present.run_id in held:
            said = f"run {present.run_id} was held, so this row is only a part of a batch that has not been loaded"
            raise refusal(said, row.place, "Correct it in its source, and load the whole batch again.")
        else:
            fixes.corrections[present] = _corrected(present, changes, stored) if changes else None
    return fixes


def _present(exported: Entry, versions: Sequence[Entry], taken: Collection[Entry]) -> Entry | None:
    """One of the twins that came last. A batch without a key can have several that are alike."""
    latest = [entry for entry in versions if entry.first_run == versions[0].first_run and entry not in taken]
    own = [entry for entry in latest if entry.origin == exported.origin]
    return next(iter(own or latest), None)


def _changes(row: FixedRow, before: RejectedRow, failing: Collection[str]) -> dict[str, str]:
    names = Names(before.data)
    changes = {}
    for heading, cell in row.cells.items():
        name = names.find(heading) or heading
        if not is_untouched(cell, before.data.get(name), is_marked=name in failing):
            changes[name] = cell
    if not changes and row.record and not is_untouched(row.record, before.record, is_marked=True):
        raise refusal(f"{exports.RECORD} is only there to be read", row.place, "Write the values into their columns.")
    return changes


def _corrected(entry: Entry, changes: Mapping[str, str], stored: _Stored) -> Correction:
    row = stored.row(*entry[:3])
    assert row
    data = dict(row.data)
    for name, cell in changes.items():
        if isinstance(cell, Number):
            cell = unmistakable(cell, ValueKind.NUMBER, stored.decimal_mark(entry, name), beside_text=False)
        data[name] = str(cell) or None
    return Correction(data, tuple(name for name in row.absent if name not in changes), frozenset(changes))
