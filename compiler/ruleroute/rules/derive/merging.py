"""Adds derived rules to an existing rule file by inserting text, so that nothing in it is rewritten."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from ruleroute.diagnostics import Diagnostics, Place, refusal
from ruleroute.engine.dialect import Dialect
from ruleroute.files import TextFile
from ruleroute.model.conditions import Condition, NotNull, Unique
from ruleroute.model.expression import Expression
from ruleroute.model.routes import RoutedTable
from ruleroute.model.rules import RuleSet, Severity, TableRules
from ruleroute.model.schema import Schema
from ruleroute.reasoning.comparer import Comparer
from ruleroute.routing.router import route_rules
from ruleroute.rules.derive import writing
from ruleroute.rules.derive.editing import Editor
from ruleroute.rules.derive.entries import Describer, Entry
from ruleroute.rules.derive.writing import Section
from ruleroute.rules.file.document import Entries, Items, Value, read_document
from ruleroute.rules.file.overrides import Overrides
from ruleroute.rules.file.reader import read_files


def merge(
    file: TextFile,
    sections: Sequence[Section],
    schema: Schema,
    dialect: Dialect,
    found: Diagnostics,
    written_in: Dialect | None = None,
    overrides: Overrides = Overrides(),  # noqa: B008 - frozen
) -> tuple[TextFile, int]:
    """The file with the rules that it lacks, and their number. By default they are written in the schema's dialect."""
    written_in = written_in or dialect
    problems = Diagnostics()
    rulebook = read_files([file], dialect, problems, overrides)
    before = rulebook.matched(schema, insists=False)
    problems.raise_errors()
    if before.dialect != written_in.name:
        raise refusal(f"the file is written for {before.dialect}, and the schema is {dialect.name}'s", Place(file.name))
    # A rule that no longer fits the schema is the user's business, and simply matches nothing.
    routed = {table.name: table for table in route_rules(before, schema, written_in, dialect, Diagnostics())}
    root = read_document(file, Diagnostics())
    assert isinstance(root, Entries)
    if "tables" not in root.entries:
        raise refusal("the rule file has no `tables` to add to", Place(file.name), "Add the line `tables: {}`.")
    tables = root.entries["tables"].value
    assert isinstance(tables, Entries)
    bodies = {key.place: body for key, body in tables.entries.values()}
    editor = _Editor(file.text)
    added = 0
    named = {entry.place for entry in rulebook.named.values()}
    for section in sections:
        if existing := routed.get(section.table):
            section = replace(section, entries=_missing(section.entries, existing, schema, dialect, found))
        if existing and existing.spec.place in named:
            editor.add_rules(bodies[existing.spec.place], section.entries)
        elif section.entries or not existing:  # a pattern's entry is other tables' too
            editor.add_table(tables, section)
        added += sum(len(entry.conditions) for entry in section.entries)
    merged = replace(file, text=editor.result())
    _verify(before, merged, added, dialect, schema, overrides)
    return merged, added


def _verify(
    before: RuleSet, merged: TextFile, added: int, dialect: Dialect, schema: Schema, overrides: Overrides
) -> None:
    """Through an anchor, text added in one place can turn up in another."""
    problems = Diagnostics()
    after = {
        table.name: table
        for table in read_files([merged], dialect, problems, overrides).matched(schema, insists=False).tables
    }
    kept = all(table.name in after and _verdicts(table) <= _verdicts(after[table.name]) for table in before.tables)
    total = sum(len(table.rules) for table in after.values()) - sum(len(table.rules) for table in before.tables)
    if not kept or total != added or problems.has_errors:
        remedy = "Spell out lists of rules that are shared through an alias, or derive into a new file."
        raise refusal("the new rules cannot be added without changing what the file says", Place(merged.name), remedy)


def _verdicts(table: TableRules) -> Counter[tuple[str, Severity]]:
    return Counter((rule.fingerprint, rule.severity) for rule in table.rules)


def _missing(
    entries: Sequence[Entry], existing: RoutedTable, schema: Schema, dialect: Dialect, found: Diagnostics
) -> list[Entry]:
    table = schema.tables[existing.name]
    comparer = Comparer(table, schema, dialect.language)

    def meaning(condition: Condition, where: Expression | None) -> object:
        return comparer.meaning(condition, where).tidied, isinstance(condition, Unique) and condition.primary

    by_meaning = {meaning(rule.condition, rule.where): rule for rule in existing.rules}
    by_name = {name: r for r in existing.rules if (name := r.rule.constraint or r.constraint_name)}
    keys = [r for r in existing.rules if isinstance(r.condition, Unique) and r.condition.primary]
    implied = {NotNull(column) for key in keys if key.rule.severity is Severity.ERROR for column in key.reads.columns}
    missing = []
    for entry in entries:
        # The rule that stands for the same constraint, whatever it demands.
        counterpart = by_name.get(entry.constraint or "")
        if counterpart is None and keys and "primary_key" in entry.settings:
            counterpart = keys[0]
        new = []
        for condition in entry.conditions:
            if condition in implied:
                continue
            same = by_meaning.get(meaning(condition, entry.where))
            if same and same.rule.severity is not Severity.ERROR:
                found.warn(
                    f"the schema refuses the rows that this {same.rule.severity} rule lets through", same.rule.place
                )
            elif same and _actions(same.condition) != _actions(condition):
                found.warn(f"the schema's {entry.constraint or 'key'} has other actions or deferral", same.rule.place)
            elif counterpart and not same:
                message = (
                    f"the schema's {entry.constraint or 'key'} is not written like this rule, which stays as it is"
                )
                found.warn(message, counterpart.rule.place, f"The schema has: {entry.demand}")
            elif not same:
                new.append(condition)
        if len(new) == len(entry.conditions):
            missing.append(entry)
        elif new:
            missing.append(
                Describer(schema, dialect.language).not_null([c.column for c in new if isinstance(c, NotNull)])
            )
    return missing


def _actions(condition: Condition) -> tuple[object, ...]:
    return getattr(condition, "actions", None), getattr(condition, "deferrable", None)


class _Editor(Editor):
    def add_table(self, tables: Entries, section: Section) -> None:
        body: dict[str, object] = {}
        if section.source:
            body["source"] = section.source
        body["rules"] = [entry.settings for entry in section.entries]
        self.append(tables, ["", *writing.section_lines(section)], _json({section.key: body})[1:-1], rank=1)

    def add_rules(self, body: Value, entries: Sequence[Entry]) -> None:
        assert isinstance(body, Entries)
        if not entries:
            return
        settings = [entry.settings for entry in entries]
        rules = body.entries.get("rules")
        if rules and isinstance(rules.value, Items):
            lines = [line for entry in entries for line in writing.entry_lines(entry)]
            self.append(rules.value, lines, _json(settings)[1:-1])
        else:
            self.append(body, writing.rules_lines(entries), _json({"rules": settings})[1:-1])


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
