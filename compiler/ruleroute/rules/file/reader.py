"""Reads a rule file, or a folder of them, down to its tables."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ruleroute.diagnostics import Diagnostics, InputError, Place, refusal
from ruleroute.engine import registry
from ruleroute.engine.dialect import Dialect
from ruleroute.files import RuleFile, TextFile, read_text
from ruleroute.model.calendar import Calendar
from ruleroute.model.names import TableName
from ruleroute.model.privacy import Policy
from ruleroute.model.rules import MATERIALIZATIONS, Ignore, RuleSet, TableRules
from ruleroute.rules.file import fields as read
from ruleroute.rules.file.calendars import read_calendar, with_calendar
from ruleroute.rules.file.document import MAX_BYTES, Scalar, Value, read_document
from ruleroute.rules.file.fields import Fields, Sql
from ruleroute.rules.file.ignores import AUDIT, LINT, read_ignores
from ruleroute.rules.file.loading import LOADING_KEYS, with_loading
from ruleroute.rules.file.paths import rule_files
from ruleroute.rules.file.privacy import STEWARDSHIP_KEYS, read_stewardship, with_policy
from ruleroute.rules.file.rules import read_rules

VERSION = 1
FILE_KEYS = ("version", "dialect", "project", "ddl", "calendar", "tables", "audit", "lint", "pii")
TABLE_KEYS = (
    "source",
    "key",
    "owner",
    "tags",
    "calendar",
    "gate",
    "max_reject_rate",
    "materialized",
    "rules",
    *LOADING_KEYS,
    *STEWARDSHIP_KEYS,
)
_MATERIALIZED = {name.replace("_", " "): name for name in MATERIALIZATIONS}
_SKELETON = "{version: 1, tables: {core.customer: {rules: [{not_null: customer_id}]}}}"


def read_rule_set(
    paths: Sequence[RuleFile], engine: Dialect | None, found: Diagnostics, edited: TextFile | None = None
) -> RuleSet:
    """Everything that could be read. What could not is in `found`.

    `engine` supplies the default schema; without one, the files' own dialect does.
    """
    files = (edited if edited and edited.name == str(path) else path for path in rule_files(paths))
    return read_files(files, engine, found)


def read_files(
    files: Iterable[RuleFile], engine: Dialect | None, found: Diagnostics, *, with_ddl: bool = True
) -> RuleSet:
    language: Dialect | None = None
    tables: dict[TableName, TableRules] = {}
    ddl: list[Path] = []
    ignores: list[Ignore] = []
    lint_ignores: list[Ignore] = []
    policy = Policy()
    for source in files:
        file = source if isinstance(source, Path) else Path(source.name)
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
        if dialect is not language:
            message = f"this file is written for {dialect.name}, and an earlier one for {language.name}"
            found.error(message, fields.mapping.place, "Use one dialect in all the files.")
            continue
        if with_ddl:
            ddl += _ddl_paths(fields, file.parent)
        ignores += read_ignores(fields, AUDIT)
        lint_ignores += read_ignores(fields, LINT)
        running = (engine or dialect).for_rules(dialect)
        sql = Sql(dialect.language, running.default_schema, running.name, dialect.name)
        policy = with_policy(policy, fields, sql, file.parent)
        for table in _read_tables(fields, sql):
            if (first := tables.setdefault(table.name, table)) is not table:
                remedy = "Keep all the rules of a table in one list."
                found.error(f"table {table.name} is already described at {first.place}", table.place, remedy)
    written_in = language.name if language else registry.DEFAULT
    return RuleSet(
        written_in, tuple(tables.values()), tuple(dict.fromkeys(ddl)), tuple(ignores), policy, tuple(lint_ignores)
    )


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
    if not {"tables", "audit", "lint", "pii"} & fields.mapping.entries.keys() and not fields.failed:
        found.error("the rule file has no `tables`", root.place, f"The smallest one is: {_SKELETON}")
    return fields


def _read_tables(fields: Fields, sql: Sql) -> list[TableRules]:
    project = fields.get("project", read.label)
    calendar = read_calendar(fields, Calendar())
    listed = fields.get("tables", lambda value: read.mapping(value, "core.customer: {rules: [...]}"))
    if listed is None:
        return []
    tables = []
    for name, body in listed.entries.values():
        with fields.reporting():
            tables.append(_read_table(name, body, project, calendar, sql, fields.found))
    return tables


def _read_table(
    name: Scalar, body: Value, project: str | None, calendar: Calendar, sql: Sql, found: Diagnostics
) -> TableRules:
    fields = Fields(read.mapping(body, "rules: [{not_null: customer_id}]"), found)
    fields.allow(TABLE_KEYS)
    rules = read_rules(fields.get("rules", read.items) or (), sql, found)
    calendar = read_calendar(fields, calendar)
    source = fields.get("source", lambda value: sql.table(read.text(value), value.place))
    key = dict(fields.each("key", sql.column))
    table = sql.table(name.text, name.place)
    if source == table:
        source = None
    spec = TableRules(
        table,
        name.place,
        tuple(rule for rule in rules if not rule.batch),
        batch_rules=tuple(with_calendar(rule, calendar) for rule in rules if rule.batch),
        calendar=calendar,
        tags=tuple(fields.each("tags", read.label)),
        project=project,
        source=source,
        key=tuple(key),
        stewardship=read_stewardship(fields),
        gate_batch=bool(fields.get("gate", read.choice("gate", {"rows": False, "batch": True}))),
        max_reject_rate=fields.get("max_reject_rate", read.rate),
        materialized=fields.get("materialized", read.choice("materialization", _MATERIALIZED)),
        places={**fields.places, **{f"column {column}": place for column, place in key.items()}},
    )
    spec = with_loading(spec, fields, sql)
    keys = fields.mapping.entries.keys()
    is_private = "columns" in keys or bool(keys & {*STEWARDSHIP_KEYS})
    is_read = bool(spec.mapping or spec.types)
    return replace(spec, only_described=is_private and not is_read and keys <= {"columns", "owner", *STEWARDSHIP_KEYS})
