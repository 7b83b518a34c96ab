"""Reads a rule file, or a folder of them, down to the entries of its tables."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from ruleroute.diagnostics import Diagnostics, InputError, Place, closest, refusal
from ruleroute.engine import registry
from ruleroute.engine.dialect import Dialect
from ruleroute.files import RuleFile, TextFile, read_text
from ruleroute.model.calendar import Calendar
from ruleroute.model.patterns import is_pattern
from ruleroute.model.privacy import Policy
from ruleroute.model.rules import Ignore, RuleSet
from ruleroute.rules.file import fields as read
from ruleroute.rules.file.calendars import read_calendar
from ruleroute.rules.file.document import MAX_BYTES, Items, Value, read_document
from ruleroute.rules.file.entries import Entry
from ruleroute.rules.file.fields import Fields, Sql
from ruleroute.rules.file.ignores import AUDIT, LINT, read_ignores
from ruleroute.rules.file.overrides import Overrides
from ruleroute.rules.file.paths import RuleFiles, rule_files
from ruleroute.rules.file.privacy import with_policy
from ruleroute.rules.file.resolving import Resolver
from ruleroute.rules.file.rulebook import Rulebook
from ruleroute.rules.file.scopes import Schemas
from ruleroute.rules.file.tables import TABLE_KEYS, TableReader
from ruleroute.rules.file.variables import read_variables

VERSION = 1
FILE_KEYS = ("version", "dialect", "project", "ddl", "calendar", "vars", "rule_sets", "tables", "audit", "lint", "pii")
_SETTINGS = ("project", "ddl", "calendar", "audit", "lint", "pii")
_OF_ENTRY = ("rules", "use", "exclude", "if_exists")
_SKELETON = "{version: 1, tables: {core.customer: {rules: [{not_null: customer_id}]}}}"


def read_rulebook(
    rules: RuleFiles,
    engine: Dialect | None,
    found: Diagnostics,
    edited: TextFile | None = None,
    *,
    insists: bool = True,
) -> Rulebook:
    """Everything that could be read. What could not is in `found`.

    `engine` supplies the default schema; without one, the files' own dialect does. If it `insists`, so is an
    override that the files have no use for.
    """
    files = (edited if edited and edited.name == str(path) else path for path in rule_files(rules.paths))
    rulebook = read_files(files, engine, found, rules.overrides)
    if insists:
        rulebook.report_unused(rules.overrides, found)
    return rulebook


def read_files(
    files: Iterable[RuleFile],
    engine: Dialect | None,
    found: Diagnostics,
    overrides: Overrides = Overrides(),  # noqa: B008 - frozen
    *,
    with_ddl: bool = True,
) -> Rulebook:
    dialect, opened = _open_all(files, found)
    running = (engine or dialect).for_rules(dialect)
    ignores_case = registry.name_key(dialect, running)("A") == "a"
    sql = Sql(dialect.language, running.default_schema, running.name, dialect.name, ignores_case)
    variables = read_variables(opened, overrides.variables, found)
    resolver = Resolver(sql, variables, Schemas(sql, overrides.schemas, found), found)
    renames = resolver.schemas.renames
    sets = _read_rule_sets(opened)
    entries: dict[object, Entry] = {}
    ddl: list[Path] = []
    ignores: list[Ignore] = []
    lint_ignores: list[Ignore] = []
    policy = Policy()
    for file in opened:
        folder = Path(file.mapping.place.file).parent
        settings = {key: member for key, member in file.mapping.entries.items() if key in _SETTINGS}
        fields = Fields(resolver.entries(replace(file.mapping, entries=settings)), found)
        if with_ddl:
            ddl += _ddl_paths(fields, folder)
        ignores += read_ignores(fields, AUDIT)
        lint_ignores += read_ignores(fields, LINT)
        policy = with_policy(policy, fields, sql, folder)
        for entry in _read_entries(file, fields, sets, resolver.schemas):
            key = entry if entry.scope.is_pattern else renames.table(entry.scope.name)
            if (first := entries.setdefault(key, entry)) is not entry:
                remedy = "Keep all the rules of a table in one list."
                found.error(f"table {key} is already described at {first.place}", entry.place, remedy)
    head = RuleSet(
        dialect.name, (), tuple(dict.fromkeys(ddl)), tuple(ignores), policy, tuple(lint_ignores), renames=renames
    )
    return Rulebook(head, [*entries.values()], TableReader(resolver))


def _open_all(files: Iterable[RuleFile], found: Diagnostics) -> tuple[Dialect, list[Fields]]:
    language: Dialect | None = None
    opened = []
    for source in files:
        try:
            fields = _open(read_text(source, MAX_BYTES), found)
            dialect = fields.get("dialect", lambda value: registry.named(read.text(value), value.place))
        except InputError as error:
            found.add(*error.diagnostics)
            continue
        if "dialect" in fields and not dialect:
            continue
        dialect = dialect or registry.named(registry.DEFAULT)
        language = language or dialect
        if dialect is language:
            opened.append(fields)
        else:
            message = f"this file is written for {dialect.name}, and an earlier one for {language.name}"
            found.error(message, fields.mapping.place, "Use one dialect in all the files.")
    return language or registry.named(registry.DEFAULT), opened


def _ddl_paths(fields: Fields, folder: Path) -> list[Path]:
    paths = []
    for name, place in fields.each("ddl", lambda value: (read.text(value), value.place)):
        if (folder / name).exists():
            paths.append(folder / name)
        else:
            fields.found.error(f"no such DDL file: {name}", place, "The path is taken from the rule file's folder.")
    return paths


def _open(file: TextFile, found: Diagnostics) -> Fields:
    root = read_document(file, found)
    if root is None:
        raise refusal("the rule file is empty", Place(file.name), f"The smallest one is: {_SKELETON}")
    fields = Fields(read.mapping(root, _SKELETON), found)
    version = fields.get("version", read.text)
    if version not in (None, str(VERSION)):
        raise refusal(
            f"this ruleroute reads rule files of version {VERSION}, not {version}",
            fields.places["version"],
            f"Write `version: {VERSION}`, or upgrade ruleroute.",
        )
    # Keys that start with "x-" are the user's own, as a home for YAML anchors.
    fields.allow([*FILE_KEYS, *(key for key in fields.mapping.entries if key.startswith("x-") or key == "$schema")])
    if (
        not {"tables", "vars", "rule_sets", "audit", "lint", "pii"} & fields.mapping.entries.keys()
        and not fields.failed
    ):
        found.error("the rule file has no `tables`", root.place, f"The smallest one is: {_SKELETON}")
    return fields


def _read_rule_sets(files: Iterable[Fields]) -> dict[str, Items]:
    """The files of a run share them."""
    sets: dict[str, Items] = {}
    for file in files:
        listed = file.get("rule_sets", lambda value: read.mapping(value, "audited: [{not_null: created_at}]"))
        for name, (key, value) in listed.entries.items() if listed else ():
            if name in sets:
                file.error(f"the rule set {name} is already at {sets[name].place}", key.place, "Keep one of them.")
                continue
            sets[name] = Items(key.place, flow=False)
            with file.reporting():
                sets[name].items = read.items(value)
    return sets


def _read_entries(file: Fields, settings: Fields, sets: Mapping[str, Items], schemas: Schemas) -> list[Entry]:
    project = settings.get("project", read.label)
    calendar = read_calendar(settings, Calendar())
    listed = file.get("tables", lambda value: read.mapping(value, "core.customer: {rules: [...]}"))
    entries = []
    for name, body in listed.entries.values() if listed else ():
        with file.reporting():
            fields = Fields(read.mapping(body, "rules: [{not_null: customer_id}]"), file.found)
            fields.allow(TABLE_KEYS)
            own = fields.get("rules", lambda value: Items(value.place, False, read.items(value)))
            lists = [*filter(None, [own]), *fields.each("use", lambda value: _rule_set(value, sets))]
            scope = schemas.scope(name.text, name.place)
            exclusions = fields.each("exclude", schemas.excluded)
            if exclusions and not is_pattern(name.text):
                fields.error("`exclude` is for a pattern", fields.key_place("exclude"), "Remove it.")
            scope = replace(scope, excluded=tuple(one for exclusion in exclusions for one in exclusion.scopes))
            others = {key: member for key, member in fields.mapping.entries.items() if key not in _OF_ENTRY}
            mapping = replace(fields.mapping, entries=others)
            if_exists = bool(fields.get("if_exists", read.flag))
            entries.append(Entry(scope, name.place, mapping, lists, project, calendar, exclusions, if_exists))
    return entries


def _rule_set(value: Value, sets: Mapping[str, Items]) -> Items:
    if (name := read.text(value)) not in sets:
        guess = closest(name, sets)
        remedy = f"Did you mean {guess}?" if guess else "Write it under `rule_sets`, in one of the files of this run."
        raise refusal(f"there is no rule set {name}", value.place, remedy)
    return sets[name]
