"""Writes the rule file of an import. What has no rule stays in it as a comment."""

from collections.abc import Iterator, Sequence

from ruleroute.interop.importers.draft import Draft, Test
from ruleroute.interop.importers.tables import ImportedTable
from ruleroute.model.schema import Schema
from ruleroute.rules.derive.entries import Describer, Entry
from ruleroute.rules.derive.writing import comment_line, entry_lines, indented, setting_lines
from ruleroute.rules.file.dumper import scalar

UNTRANSLATED = "Not translated, from"


def document(draft: Draft, tables: Sequence[ImportedTable], record: Sequence[str] = ()) -> str:
    describer = Describer(Schema(), draft.dialect.language)
    lines = ["version: 1", f"dialect: {draft.dialect.name}"]
    lines += (line for key, value in draft.top.items() for line in setting_lines(key, value))
    lines += record
    lines.append("tables:" if tables else "tables: {}")
    for table in tables:
        body = [line for key, value in table.settings.items() for line in setting_lines(key, value)]
        body.append("rules:" if any(test.rules for test in table.tests) else "rules: []")
        body += indented([line for test in table.tests for line in _test(test)], 2)
        lines += [f"  {scalar(describer.table_name(table.name))}:", *indented(body, 4), ""]
    lines += (line for test in draft.tests if not test.table for line in _test(test))
    return "\n".join(line if line.strip() else "" for line in lines).rstrip("\n") + "\n"


def _test(test: Test) -> Iterator[str]:
    if test.reason:
        place = f"{test.place.file}:{test.place.line}" if test.place.line else test.place.file
        yield comment_line(f"{UNTRANSLATED} {place}: {test.reason}")
        yield from (comment_line(f"  {line}") for line in test.written)
    for at, rule in enumerate(test.rules):
        comments = test.notes if at == 0 else []
        yield from entry_lines(Entry(rule, [], comments=comments))
