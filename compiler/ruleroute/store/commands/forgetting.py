"""Finds one person's rows in the store, and erases them."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ruleroute.diagnostics import Diagnostic, refusal
from ruleroute.engine import registry
from ruleroute.engine.capabilities import StoresRuns
from ruleroute.model.closing_results import Erasure
from ruleroute.model.entries import Entry, with_mates
from ruleroute.model.finding_results import Finding, RejectedRow, Selection
from ruleroute.model.history import Span
from ruleroute.model.rules import TableRules
from ruleroute.rules.file.paths import RuleFiles
from ruleroute.sources.files.headers import Names
from ruleroute.store import erasing
from ruleroute.store.archive import Archive
from ruleroute.store.commands.dismissing import by_table
from ruleroute.store.commands.names import matching_tables, require_name, written_tables
from ruleroute.store.commands.screening import RunScreen, read_screen

Values = Mapping[str, str | None]
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')


@dataclass(frozen=True)
class Clue:
    """Case and surrounding blanks do not count."""

    column: str
    value: str

    @classmethod
    def parse(cls, text: str) -> "Clue":
        column, _, value = text.partition("=")
        if not (column.strip() and value.strip()):
            raise refusal("--where needs a column and a value", remedy="Write --where email=ann@example.org.")
        return cls(column.strip(), value.strip().casefold())

    @cached_property
    def _word(self) -> re.Pattern[str]:
        """The value where it is no part of a longer one, as 7 is of 1.75, or a@b.org of anna@b.org."""
        return re.compile(rf"(?<![\w@])(?<![\w][.+-]){re.escape(self.value)}(?![\w@])(?![.+-]\w)")

    @property
    def piece(self) -> str:
        """A part of it that reads the same in any JSON."""
        return max(re.findall(r"[a-rt-z0-9]+|s", self.value), key=len, default="")

    def is_in(self, text: str | None) -> bool:
        """Also as JSON or a delimited file would escape it."""
        text = text or ""
        unescaped = _ESCAPES.sub(lambda found: json.loads(f'"{found[0]}"'), text) if "\\" in text else text
        return any(self._word.search(form.casefold()) for form in {text, unescaped, text.replace('""', '"')})

    def columns_with(self, values: Values) -> set[str]:
        return {name for name, text in values.items() if self.is_in(text)}

    def is_given(self, values: Values, spec: TableRules | None) -> bool:
        names = Names([self.column, *(spec.inputs_of([self.column]) if spec else ())])
        return any(names.like(name) and (text or "").strip().casefold() == self.value for name, text in values.items())

    def fits(self, values: Values, spec: TableRules | None, *, may_have_slipped: bool) -> bool:
        """An address is this person's wherever it stands. A name or a number may mean something else there."""
        is_telling = "@" in self.value or (may_have_slipped and not self.value.isdigit())
        return self.is_given(values, spec) or (is_telling and bool(self.columns_with(values)))


@dataclass
class _Search:
    archive: Archive
    clues: Sequence[Clue]
    specs: Mapping[str, TableRules]
    # By table and column, how many other rows have a clue's value there.
    elsewhere: Counter[tuple[str, str]] = field(default_factory=Counter)

    def run(self, tables: Collection[str]) -> tuple[list[RejectedRow], list[Finding]]:
        """A row's copies and findings go with it, since a correction or a mask may have taken the value out."""
        archive = self.archive
        pieces = [clue.piece for clue in self.clues]
        runs = archive.runs_mentioning(pieces)
        chosen = [Selection(run_id, sorted(tables), pieces=pieces) for run_id in runs]
        findings = [found for some in chosen for found in archive.findings(some) if self._is_of_finding(found)]
        addresses = {(found.table, found.run_id, found.row_id) for found in findings}
        others = []
        for row in (row for some in chosen for row in archive.rejected_rows(some)):
            if self._is_of_row(row):
                addresses.add(_address(row))
            else:
                others.append(row)
        entries = archive.entries_of({run.run_id for run in archive.runs()})
        keyed = (entry for entry in entries if entry.table in tables and self._is_of_key(entry))
        addresses |= {entry[:3] for entry in keyed}
        contents = {entry.content for entry in entries if entry[:3] in addresses}
        addresses |= {entry[:3] for entry in entries if entry.content in contents}
        for row in (row for row in others if _address(row) not in addresses):
            clues = (clue for clue in self.clues if not clue.value.isdigit())
            self.elsewhere.update({(row.table, name) for clue in clues for name in clue.columns_with(row.data)})
        wanted = [Selection(run_id, [table]) for table, run_id in sorted({address[:2] for address in addresses})]
        rows = [row for some in wanted for row in archive.rejected_rows(some) if _address(row) in addresses]
        of_rows = (f for some in wanted for f in archive.findings(some) if f.row_id and _address(f) in addresses)
        return rows, [*of_rows, *(found for found in findings if found.row_id is None)]

    def _fits(self, table: str, values: Values, *, may_have_slipped: bool = False) -> bool:
        return any(clue.fits(values, self.specs.get(table), may_have_slipped=may_have_slipped) for clue in self.clues)

    def _is_of_finding(self, found: Finding) -> bool:
        is_quoted = any("@" in clue.value and clue.is_in(found.message) for clue in self.clues)
        is_of_value = self._fits(found.table, found.value, may_have_slipped="_type" in found.rule)
        return is_quoted or is_of_value or self._fits(found.table, found.row_key)

    def _is_of_key(self, entry: Entry) -> bool:
        return entry.key is not None and self._fits(entry.table, json.loads(entry.key))

    def _is_of_row(self, row: RejectedRow) -> bool:
        """A record that is malformed, or has been corrected, says more than its values."""
        if any(clue.is_in(row.record) and not clue.columns_with(row.data) for clue in self.clues):
            return True
        return self._fits(row.table, row.data, may_have_slipped=any("_type" in rule for rule in row.rules))


def _address(item: RejectedRow | Finding) -> tuple[str, int, int | None]:
    return item.table, item.run_id, item.row_id


def forget_rows(
    rules: RuleFiles,
    db: str,
    store: str,
    clues: Sequence[Clue],
    named: Sequence[str],
    confirm: Callable[[Erasure], bool],
) -> Erasure:
    with registry.for_url(db).connect(db) as session:
        stores = StoresRuns.of(session)
        with stores.stored(store) as archive:
            archive.require_store()
            known = sorted(
                {p.table for p in archive.quarantined()} | {t.table_name for t in archive.history(Span(last=1))}
            )
            tables = [table for name in named for table in matching_tables(name, known, "no run has had a table")]
            search = _Search(archive, clues, written_tables(rules, db, known))
            rows, findings = search.run(tables or known)
            if not (rows or findings):
                _require_columns(clues, archive.source_columns(), search.specs)
            open_rows = archive.open_entries()
        addresses = {(row.table, row.run_id, row.row_id) for row in rows}
        own = {entry for entry in open_rows if entry[:3] in addresses}
        along = with_mates(own, open_rows) - own
        runs = {(item.run_id, item.table) for item in rows} | {(item.run_id, item.table) for item in findings}
        screen = read_screen(rules, db, session, store, runs)
        with stores.stored(store) as archive:
            screens = {run_id: RunScreen(screen, archive, run_id, archive.results(run_id)) for run_id, _ in runs}
        erasure = Erasure(
            rows=tuple(screens[row.run_id].row(row) for row in rows),
            findings=tuple(screens[found.run_id].finding(found) for found in findings),
            along=by_table(along),
            confirmed=False,
            warnings=(*screen.warnings, *(_elsewhere(*place, count) for place, count in search.elsewhere.items())),
        )
        if not confirm(erasure):
            return erasure
        with stores.changing(store, "erase the rows") as changed, changed.transaction():
            erasing.dismiss(changed, (entry[:3] for entry in along), "a row that it belongs with was erased")
            erasing.erase_rows(changed, addresses)
            erasing.erase_values(changed, findings)
    return replace(erasure, confirmed=True)


def _require_columns(clues: Sequence[Clue], stored: Collection[str], specs: Mapping[str, TableRules]) -> None:
    """Or a misspelt name would pass for proof that nothing is stored."""
    known = sorted({*stored, *(name for spec in specs.values() for name in spec.mapping)})
    for clue in clues:
        if known and not Names(known).like(clue.column):
            require_name(clue.column, known, "no run has had a column")


def _elsewhere(table: str, column: str, count: int) -> str:
    said = f"the value also stands in {column}, in {count:,} of the other rejected rows of {table}, which stay"
    return str(Diagnostic(said, None, f"If they are this person's, add a --where for {column}.", is_error=False))
