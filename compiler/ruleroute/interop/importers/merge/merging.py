"""A merge from start to end."""

from dataclasses import replace
from pathlib import Path

from ruleroute.diagnostics import Diagnostics, InputError, Place, refusal
from ruleroute.engine.dialect import Dialect
from ruleroute.files import TextFile
from ruleroute.interop.importers.merge.deciding import decide
from ruleroute.interop.importers.merge.listing import Listing
from ruleroute.interop.importers.merge.offer import Offer
from ruleroute.interop.importers.merge.record import Record, TableRecord, read_record
from ruleroute.interop.importers.merge.rewriting import rewritten
from ruleroute.model.exchange import ImportChange
from ruleroute.model.schema import Schema
from ruleroute.routing.router import route_rules
from ruleroute.rules.file.overrides import Overrides
from ruleroute.rules.file.reader import read_files


def merge(
    file: TextFile, offer: Offer, engine: Dialect, overrides: Overrides, found: Diagnostics
) -> tuple[TextFile, list[ImportChange]]:
    listing = Listing.read(file, engine, overrides)
    if listing.dialect != engine.name:
        message = f"the file is written for {listing.dialect}, and the import is for {engine.name}"
        raise refusal(message, Place(file.name), f"Add --dialect {listing.dialect}, or name another file.")
    if not listing.root["tables"]:
        raise refusal("the rule file has no `tables` to add to", Place(file.name), "Add the line `tables: {}`.")
    old = read_record(listing.root)
    _warn_of_lost_inputs(file, old, offer, found)
    # Of a table that is in neither the file nor the import, only what other inputs gave is worth keeping.
    new = {
        name: TableRecord(table.settings, rules)
        for name, table in old.items()
        if (rules := [rule for rule in table.rules if not offer.covers(rule.origin)])
    }
    decisions = {}
    for name in dict.fromkeys([*listing.tables, *offer.tables]):
        ours = listing.tables.get(name)
        theirs = offer.tables.get(name)
        if theirs and (inherited := listing.inherited(name)):
            lacking = [
                one for one in theirs.rules if (one.listed.rule.fingerprint, one.listed.rule.severity) not in inherited
            ]
            theirs = replace(theirs, rules=lacking)
        decision = decide(name, old.get(str(name), TableRecord()), ours, theirs, offer.covers)
        decisions[ours.key if ours else offer.tables[name].listed.key] = decision
        new[str(name)] = decision.record
    merged = rewritten(file, decisions, new)
    _verify(file, merged, engine, overrides)
    return merged, [change for decision in decisions.values() for change in decision.changes]


def _warn_of_lost_inputs(file: TextFile, record: Record, offer: Offer, found: Diagnostics) -> None:
    origins = {rule.origin for table in record.values() for rule in table.rules}
    for origin in sorted(origins):
        is_file = Path(origin).suffix in (".yml", ".yaml", ".json", ".csv")
        if is_file and not offer.covers(origin) and not (Path(file.name).parent / origin).exists():
            remedy = "Import the folder that held it, or remove its lines from `x-imported` to make them your own."
            found.warn(f"rules came from {origin}, which has gone; they stay as they are", Place(file.name), remedy)


def _verify(before: TextFile, merged: TextFile, engine: Dialect, overrides: Overrides) -> None:
    """An edit and a test may each be sound, and not go together."""
    if (
        merged.text != before.text
        and (fault := _fault(merged, engine, overrides))
        and not _fault(before, engine, overrides)
    ):
        first = fault.diagnostics[0]
        line = merged.lines[first.place.line - 1].strip() if first.place and first.place.line else ""
        message = f"after the merge, `{line}` would be wrong: {first.message}"
        raise refusal(message, Place(before.name), f"{first.remedy} Then merge again.".lstrip())


def _fault(file: TextFile, engine: Dialect, overrides: Overrides) -> InputError | None:
    problems = Diagnostics()
    try:
        route_rules(
            read_files([file], engine, problems, overrides, with_ddl=False).sketch, Schema(), engine, engine, problems
        )
        problems.raise_errors()
    except InputError as error:
        return error
    return None
