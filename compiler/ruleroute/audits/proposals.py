"""Saves what an audit proposes as W rules."""

from collections.abc import Sequence
from pathlib import Path

from ruleroute.audits.fixes import FindingWriter
from ruleroute.audits.observations import LOW, Observation
from ruleroute.diagnostics import Diagnostics
from ruleroute.files import TextFile, read_text, refuse_special, replace_file
from ruleroute.model.names import TableName
from ruleroute.rules.derive.entries import Describer, Entry
from ruleroute.rules.derive.merging import merge
from ruleroute.rules.derive.writing import Section, document
from ruleroute.rules.file.document import MAX_BYTES
from ruleroute.rules.file.overrides import Overrides


def write_proposals(
    path: Path, observations: Sequence[Observation], writer: FindingWriter, overrides: Overrides
) -> int:
    """A file that exists only gains rules. Gives their number."""
    audited = writer.audited
    entries: dict[TableName, dict[str, Entry]] = {}
    for seen in observations:
        if not seen.proposed or seen.confidence == LOW:
            continue
        entry = writer.entry(seen.table, seen.constraint)
        entry.settings["severity"] = "W"
        entry.comments = [f"proposed with {seen.confidence} confidence: {seen.evidence}"]
        entry.comments += [f"minor: {'; '.join(seen.caveats)}"] if seen.caveats else []
        entries.setdefault(seen.table, {}).setdefault(str(entry.settings), entry)
    describer = Describer(audited.schema, writer.written_in.language)
    sections = [Section(name, describer.table_name(name), None, [*entries[name].values()]) for name in sorted(entries)]
    refuse_special(path)
    if path.exists():
        file, added = merge(
            read_text(path, MAX_BYTES),
            sections,
            audited.schema,
            audited.engine,
            Diagnostics(),
            writer.written_in,
            overrides,
        )
    else:
        file = TextFile("", document(writer.written_in.name, sections))
        added = sum(map(len, entries.values()))
    if added:
        replace_file(path, file.saved())
    return added
