"""What an import offers to a rule file."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from ruleroute.files import TextFile
from ruleroute.interop.importers.draft import Draft, Settings
from ruleroute.interop.importers.merge.listing import ListedRule, ListedTable, Listing
from ruleroute.interop.importers.merge.record import Record, Recorded, TableRecord, hashed
from ruleroute.interop.importers.tables import ImportedTable
from ruleroute.model.names import TableName
from ruleroute.rules.file.overrides import Overrides


@dataclass(frozen=True, eq=False)
class OfferedRule:
    listed: ListedRule
    settings: Settings
    recorded: Recorded


@dataclass(frozen=True)
class OfferedTable:
    listed: ListedTable
    settings: Settings
    rules: Sequence[OfferedRule]
    # A rule may have a foreign key to it.
    is_parent: bool


@dataclass(frozen=True)
class Offer:
    tables: dict[TableName, OfferedTable]
    # The inputs, as the record names them.
    origins: Collection[str]
    folders: Collection[str]

    @staticmethod
    def of(draft: Draft, tables: Sequence[ImportedTable], text: str, inputs: Collection[str], home: Path) -> "Offer":
        """`text` is the rule file of these tables, and `home` the folder of the one that is to hold them."""
        listing = Listing.read(TextFile("the imported rules", text), draft.dialect, Overrides())
        origins = {name: draft.origins.get(name) or _from(home, name) for name in inputs}
        parents = {parent for table in tables for parent in table.parents}
        offered = {}
        for table in tables:
            listed = listing.tables[table.name]
            entries = [(test, settings) for test in table.tests for settings in test.rules]
            rules = []
            for rule in listed.rules:
                test, settings = entries[rule.position]
                origin = origins.get(test.place.file) or _from(home, test.place.file)
                subject = hashed(test.stem or rule.rule.name)
                recorded = Recorded(origin, subject, rule.fingerprint, rule.hashes)
                rules.append(OfferedRule(rule, rule.alone(settings), recorded))
            offered[table.name] = OfferedTable(listed, table.settings, rules, table.name in parents)
        folders = [origin for name, origin in origins.items() if Path(name).is_dir()]
        return Offer(offered, set(origins.values()), folders)

    def covers(self, origin: str) -> bool:
        """Whether a test from there has gone if it is not offered. A folder covers files that it no longer has."""
        if origin in self.origins:
            return True
        inner = (os.path.relpath(origin, folder) for folder in self.folders)
        return Path(origin).suffix in (".yml", ".yaml", ".json") and any(not path.startswith("..") for path in inner)

    @property
    def record(self) -> Record:
        return {
            str(name): TableRecord(table.listed.hashes, [rule.recorded for rule in table.rules])
            for name, table in self.tables.items()
        }


def _from(home: Path, name: str) -> str:
    """The same wherever the command is run, and in every checkout."""
    if not Path(name).exists():
        return name
    try:
        return Path(os.path.relpath(Path(name).resolve(), home.resolve())).as_posix()
    except ValueError:  # on another drive
        return Path(name).as_posix()
