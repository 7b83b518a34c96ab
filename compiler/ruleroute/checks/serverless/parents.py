"""Settles the tables of a check on files or frames: the chosen ones, and those that their rules read."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from ruleroute.checks.serverless.usage import Usage
from ruleroute.checks.sources import Sources
from ruleroute.diagnostics import Diagnostics, Place, closest
from ruleroute.model.conditions import ForeignKey, Unique
from ruleroute.model.names import TableName, spelled
from ruleroute.model.rules import RuleSet, TableRules
from ruleroute.model.schema import Schema, Table


def with_parents(
    rule_set: RuleSet,
    known: Schema,
    existing: Collection[TableName] | None,
    sources: Sources,
    usage: Usage,
    found: Diagnostics,
) -> dict[TableName, TableRules]:
    """The chosen tables and those that they read, unless the catalog has those. Each has its source.

    `existing` are the catalog's tables, if one is read.
    """
    catalog = existing or ()
    written = {spec.name: spec for spec in rule_set.tables}
    chosen = sources.chosen or [spec.name for spec in rule_set.tables if not spec.only_described]
    chosen = [name for name in chosen if name not in sources.left_out]
    sources.asked = list(chosen)
    specs: dict[TableName, TableRules] = {}
    # Each with the place that needs it, or None if it can be done without.
    pending: list[tuple[TableName, TableRules | None, bool]] = [(name, None, True) for name in chosen]
    read = set()
    for name, reader, is_needed in pending:
        name = spelled(name, [*written, *known.names, *catalog], str.lower)
        read.add(name if reader else None)
        if reader and not reader.source and name not in catalog and (name in specs or name in written):
            said = f"{reader.name} is checked where it stands, and reads {name}, which is no table there"
            found.error(said, reader.place, f"Make {name} a table, or give {reader.name} a `file` too.")
        if name in specs or (reader and name in catalog):
            continue
        spec = sources.with_own_rows(written.get(name) or TableRules(name, Place(""), ()))
        if name not in sources.feeds.given and name not in catalog:
            if is_needed and existing is not None:
                _report_no_table(spec, reader, catalog, found)
            elif is_needed and sources.feeds.cluster and not sources.frame:
                said = f"{spec.name} has no file, and beside --ddl the catalog is not read"
                found.error(said, (reader or spec).place, "Give it a `file`, or name the DDL as the rule file's `ddl`.")
            elif is_needed:
                _report_no_rows(spec, reader, found, of_frames=sources.frame is not None)
            continue
        specs[name] = spec = _with_parent_keys(spec, written, known)
        usage.add_table(spec)
        pending += ((other, spec, True) for other in usage.reads[name])
        for constraint in known.tables[name].constraints if name in known.tables else ():
            usage.add_condition(name, constraint.condition, constraint.where)
        pending += ((other, spec, False) for other in usage.reads[name])
    for name, spec in specs.items():
        if name not in catalog:
            _require_demands(spec, known, found, is_read=name in read)
    for name in sources.feeds.given.keys() - specs.keys() if sources.other_frames else ():
        found.error(f"no rule of {chosen[0]} reads {name}", remedy="Take it out of `others`, or split it by itself.")
    found.raise_errors()
    sources.chosen = list(specs)
    return specs


def _with_parent_keys(spec: TableRules, written: Mapping[TableName, TableRules], known: Schema) -> TableRules:
    """A reference that names no columns means the primary key, whose type it has to share."""
    rules = []
    for rule in spec.rules:
        key = rule.condition
        if isinstance(key, ForeignKey) and not key.parent_columns:
            columns = _primary_key(written.get(key.parent), known.tables.get(key.parent))
            rule = replace(rule, condition=replace(key, parent_columns=columns))
        rules.append(rule)
    return replace(spec, rules=tuple(rules))


def _primary_key(spec: TableRules | None, table: Table | None) -> tuple[str, ...]:
    keys = (rule.condition for rule in (spec.rules if spec else ()))
    own = next((key.columns for key in keys if isinstance(key, Unique) and key.primary), None)
    return own or (table.primary_key if table else ())


def _report_no_rows(spec: TableRules, reader: TableRules | None, found: Diagnostics, *, of_frames: bool) -> None:
    if reader and of_frames:
        remedy = f"Give it as `others={{{spec.name.name!r}: frame}}`, or give it a `file` in the rules."
        found.error(f"a rule of {reader.name} reads {spec.name}, which has no frame", reader.place, remedy)
    elif reader:
        said = f"a rule of {reader.name} reads {spec.name}, which has no file, and no database is named"
        found.error(said, reader.place, f"Give {spec.name} a `file` in the rule file, or name the database with --db.")
    else:
        remedy = "Give --file, or add `file: orders.csv` to the table. For a database, give --db or RULEROUTE_DB."
        found.error(f"{spec.name} has no file, and no database is named", spec.place, remedy)


def _report_no_table(
    spec: TableRules, reader: TableRules | None, catalog: Collection[TableName], found: Diagnostics
) -> None:
    guess = closest(str(spec.name), map(str, catalog))
    remedy = f"Did you mean {guess}?" if guess else "Give it a `file` in the rule file, or create the table."
    found.error(f"{spec.name} is not in the catalog, and has no file", (reader or spec).place, remedy)


def _require_demands(spec: TableRules, known: Schema, found: Diagnostics, *, is_read: bool) -> None:
    if spec.name in known.tables:
        return
    if not (spec.rules or spec.batch_rules or spec.types or is_read):
        remedy = "Give it rules, or give its CREATE TABLE with --ddl."
        found.error(f"{spec.name} has neither rules nor DDL, so there is nothing to check", spec.place, remedy)
    elif known.origin != "none":
        guess = closest(str(spec.name), map(str, known.names))
        said = f"the DDL has no table {spec.name}, so only its rules are checked"
        found.warn(said, spec.place, f"Did you mean {guess}?" if guess else "")
