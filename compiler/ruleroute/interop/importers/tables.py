"""Holds each translated rule to the real reader and router, and keeps constraints off staging."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ruleroute.diagnostics import Diagnostics, InputError, first_few, printable, refusal
from ruleroute.files import TextFile
from ruleroute.interop.importers.builds import Adviser
from ruleroute.interop.importers.draft import Draft, Settings, Test
from ruleroute.interop.importers.table_names import elsewhere, with_schemas
from ruleroute.model.conditions import ForeignKey, Unique
from ruleroute.model.expression import SqlError
from ruleroute.model.names import TableName
from ruleroute.model.routes import Route, RoutedRule
from ruleroute.model.schema import Schema
from ruleroute.routing.keys import may_be_constraint
from ruleroute.routing.router import route_rules
from ruleroute.rules.derive.entries import Describer
from ruleroute.rules.file.reader import read_files

# The kinds whose derived name would end in a hash.
_NAMELESS = {"check", "fail_when", "query"}


@dataclass
class ImportedTable:
    """One table of the file."""

    name: TableName
    settings: Settings
    tests: list[Test] = field(default_factory=list)
    # Those that its rules could have a foreign key to.
    parents: set[TableName] = field(default_factory=set)


class _ReadRule(NamedTuple):
    test: Test
    settings: Settings
    # What the router makes of it: one for each column of a not_null.
    routed: Sequence[RoutedRule]

    @property
    def first(self) -> RoutedRule:
        return self.routed[0]


def imported_tables(draft: Draft, target_schema: str | None) -> list[ImportedTable]:
    describer = Describer(Schema(), draft.dialect.language)
    tables: dict[TableName, ImportedTable] = {}
    tests: dict[TableName, list[Test]] = defaultdict(list)
    for test in draft.tests:
        if test.table:
            tests[test.table].append(test)
    names = dict.fromkeys([*tests, *draft.settings])
    unreachable = elsewhere(draft)
    for name in names:
        is_source = target_schema is not None and draft.is_staging(name)
        target = TableName(target_schema or "", name.name) if is_source else name
        if target in tables or (is_source and (target in names or draft.is_staging(TableName(target.schema, "")))):
            remedy = "Name another schema with --target-schema, or import these tables apart."
            raise refusal(
                f"{target} cannot be the target of {name}: it is staging, or has rules already", remedy=remedy
            )
        source: Settings = {}
        if is_source:
            source = {"source": describer.table_name(name)}
            draft.used.add("--target-schema")
        tables[target] = table = ImportedTable(target, source | draft.settings.get(name, {}), tests[name])
        _settle(draft, table, unreachable, is_staging=draft.is_staging(name) and "source" not in table.settings)
    for parent in sorted({parent for table in tables.values() for parent in table.parents}):
        if _materialized(draft, parent):
            tables.setdefault(parent, ImportedTable(parent, {}))
    for table in tables.values():
        table.settings = _materialized(draft, table.name) | table.settings
    _warn_of_assumptions(draft, [name for name in tables if name in draft.builds and draft.builds[name].is_assumed])
    return list(tables.values())


def _materialized(draft: Draft, table: TableName) -> Settings:
    build = draft.builds.get(table)
    return {"materialized": build.materialized} if build and build.materialized else {}


def _warn_of_assumptions(draft: Draft, tables: Sequence[TableName]) -> None:
    if tables := [table for table in tables if not draft.is_staging(table)]:
        names = first_few([str(table) for table in tables], 1)
        message = f"the input does not say how dbt builds {names}, so `materialized: table` is assumed"
        draft.found.warn(message, None, "Import the project's folder or its manifest, or correct that key.")


def _routed(draft: Draft, table: TableName, rule: Settings) -> Sequence[RoutedRule]:
    dialect = draft.dialect
    found = Diagnostics()
    name = Describer(Schema(), dialect.language).table_name(table)
    text = json.dumps({"dialect": dialect.name, "tables": {name: {"rules": [rule]}}})
    tables = route_rules(read_files([TextFile("rule", text)], dialect, found).sketch, Schema(), dialect, dialect, found)
    found.raise_errors()
    return [*tables[0].rules, *tables[0].batch_rules]


def _read(draft: Draft, table: TableName, test: Test, unreachable: Mapping[TableName, str]) -> Iterator[_ReadRule]:
    for written in test.rules:
        rule = with_schemas(draft, test, written)
        routed = _routed(draft, table, rule)
        condition = routed[0].condition
        parents = [condition.parent] if isinstance(condition, ForeignKey) else []
        for name in (test.table or table, *parents, *routed[0].reads.tables):
            if name in unreachable:
                raise refusal(unreachable[name])
        yield _ReadRule(test, rule, routed)


def _settle(draft: Draft, table: ImportedTable, unreachable: Mapping[TableName, str], *, is_staging: bool) -> None:
    _one_primary_key(table.tests)
    read: list[_ReadRule] = []
    for test in table.tests:
        try:
            read += [*_read(draft, table.name, test, unreachable)]
        except SqlError as error:
            test.reason = error.message
        except InputError as error:
            test.reason = error.diagnostics[0].message
        test.rules = []
    primary_keys = set()
    for each in read:
        if each.first.route is Route.PRIMARY_KEY and isinstance(each.first.condition, Unique):
            primary_keys.add(frozenset(each.first.condition.keys))
    declared = {_subject(each.first) for each in read if each.test.is_declared}
    seen: set[object] = set()
    names: set[str] = set()
    for test, rule, rules in read:
        first = rules[0]
        said = json.dumps([rule.get(key) for key in ("route", "tags", "message")])
        identity = (*(r.rule.fingerprint for r in rules), first.rule.severity, first.rule.tolerate, said)
        is_implied = (
            isinstance(key := first.condition, Unique)
            and rule.keys() <= {"unique", "nulls"}
            and frozenset(key.keys) in primary_keys
        )
        if (identity in seen or is_implied) and not (test.name or {"name", "constraint"} & rule.keys()):
            continue
        seen.add(identity)
        parents = [first.condition.parent] if isinstance(first.condition, ForeignKey) else first.reads.tables
        # With a schema at hand the router may find a constraint where it finds none now.
        if may_be_constraint(first.rule) and not first.rule.batch:
            if is_staging or any(map(draft.is_staging, parents)):
                rule = rule | {"route": "pipeline"}
            else:
                table.parents.update(parents)
                # dbt makes a contract's constraints itself, and a rule that asked for other options would conflict.
                if _subject(first) not in declared:
                    settings, note = Adviser(draft.builds, draft.dialect).advice(table.name, rule, first)
                    rule = {**rule, **settings}
                    test.notes += filter(None, [note])
            if rule.get("route") == "pipeline":
                rule.pop("constraint", None)
        test.rules.append(_with_free_name(rule, test, names))


def _subject(routed: RoutedRule) -> object:
    return type(routed.condition), frozenset(routed.reads.columns)


def _with_free_name(rule: Settings, test: Test, taken: set[str]) -> Settings:
    """The name comes first, and is added to `taken`."""
    wanted = rule.get("name") or test.name
    if not wanted and _NAMELESS & rule.keys():
        wanted = test.stem
    if not wanted:
        return dict(rule)
    name = next(name for name in _numbered(str(wanted)) if name not in taken)
    taken.add(name)
    named: Settings = {"name": name}
    return named | rule | named


def _numbered(name: str) -> Iterator[str]:
    name = re.sub(r"\s+", " ", printable(name)).strip()
    yield name
    yield from (f"{name}_{number}" for number in range(2, 1_000_000))


def _one_primary_key(tests: Sequence[Test]) -> None:
    """Any other says the same as a unique key of columns that are not NULL."""
    keys = [(test, rule) for test in tests for rule in test.rules if "primary_key" in rule]
    if not keys:
        return
    # One without a severity is an error, and so can be the constraint.
    errors = [(test, rule) for test, rule in keys if "severity" not in rule]
    (_, primary), *others = errors + [(test, rule) for test, rule in keys if "severity" in rule]
    for test, rule in others:
        if rule != primary or test.name:
            columns = rule["unique"] = rule.pop("primary_key")
            test.rules.append({"not_null": columns} | {key: rule[key] for key in ("severity", "route") if key in rule})
            test.rules[:] = [{"unique": r["unique"]} | r if r is rule else r for r in test.rules]
