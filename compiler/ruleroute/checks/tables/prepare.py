"""Prepares the checks of a run: how each source maps to its target, and which table comes first."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from ruleroute.checks.tables.applicable_rules import with_applicable_rules
from ruleroute.checks.tables.bonds import bond_rules
from ruleroute.checks.tables.columns import map_columns, report_unmapped, require_column
from ruleroute.checks.tables.counters import with_counters
from ruleroute.checks.tables.gate_rules import gate_rules
from ruleroute.checks.tables.load_order import in_load_order
from ruleroute.checks.tables.match_keys import default_match, identified, match_rules
from ruleroute.checks.tables.snapshots import missing_rules, verify_marks
from ruleroute.diagnostics import Diagnostics
from ruleroute.engine.capabilities import ReadsFiles
from ruleroute.engine.column_types import ColumnTypes
from ruleroute.engine.dialect import Dialect
from ruleroute.model.batch import Query
from ruleroute.model.checks import CheckSet, Feed, TableCheck
from ruleroute.model.conditions import Unique
from ruleroute.model.conventions import Conventions, Stated
from ruleroute.model.expression import Expression, Op, SqlError
from ruleroute.model.feeds import FileFeed, ValueKind
from ruleroute.model.names import TableName, spelled
from ruleroute.model.replays import ReplayFeed
from ruleroute.model.routes import RoutedRule, RoutedTable
from ruleroute.model.rules import TableRules
from ruleroute.model.schema import Schema, Table
from ruleroute.model.stamps import stamps_in

_NO_DATES = (ValueKind.INTEGER, ValueKind.NUMBER, ValueKind.TEXT)


def prepare_checks(
    tables: Sequence[RoutedTable],
    schema: Schema,
    engine: Dialect,
    found: Diagnostics,
    feeds: Mapping[TableName, Feed],
    batch: str | None,
    stated: Stated,
    *,
    loading: bool,
    written: Sequence[RoutedTable] = (),
    finds_missing: bool = False,
) -> CheckSet:
    """`written` are all tables of the rule file. `finds_missing` says whether the run could remove rows."""
    staged = {table.name for table in tables if table.spec.source}
    checks = {}
    for table in tables:
        check = _table_check(table, feeds.get(table.name), schema, engine, found, loading=loading)
        checks[table.name] = replace(check, batch=batch, conventions=_conventions(check, feeds.get(table.name), stated))
    found.raise_errors()
    types = engine.column_types(schema)
    for name, check in checks.items():
        check = _with_conversions(check, types)
        demands = gate_rules(check, staged, schema, tries_indexes=types.tries_indexes)
        checks[name] = _with_rules(check, [*match_rules(check, engine.lexicon), *demands])
    by_name = {table.name: table for table in (*written, *tables)}
    for name, rule in list(bond_rules(checks, by_name)):
        checks[name] = _with_rules(checks[name], [rule])
    for name, check in checks.items():
        if finds_missing and check.table.spec.snapshot and check.target and not isinstance(check.feed, ReplayFeed):
            more = list(missing_rules(check, by_name, schema))
            checks[name] = replace(_with_rules(check, more, of_batch=True), finds_missing=True)
    return CheckSet(in_load_order(checks, staged), schema)


def _table_check(
    table: RoutedTable, feed: Feed | None, schema: Schema, engine: Dialect, found: Diagnostics, *, loading: bool
) -> TableCheck:
    table = replace(table, spec=_settings_in_force(table.spec, feed))
    target = schema.tables.get(table.name)
    source = _source(table, feed, schema, engine)
    if target is None or source is None:
        return _without_columns(table, target)
    ignored = feed.ignored if isinstance(feed, FileFeed) else table.spec.ignored_columns
    mapping = map_columns(table.spec, target, source, ignored, engine.lexicon, found)
    stamps = ReadsFiles.of(engine).stamp_columns if any(map(stamps_in, mapping.values())) else {}
    check = TableCheck(table, target, source, key=(), match=(), mapping=mapping, feed=feed, stamps=stamps)
    check = _with_labels(check, source, engine, found)
    check = with_counters(check, schema, engine, found)
    check = _with_carried(check, target, source, found)
    check = _with_match(check, target)
    if check.staged:
        check = replace(check, target_filled=_target_filled(target, mapping, engine))
    check = with_applicable_rules(check, found)
    if check.staged:
        report_unmapped(check, engine.lexicon, found, loading=loading)
    _verify_loading(check, schema, engine, found)
    check = identified(check, found)
    if table.spec.snapshot:
        verify_marks(check, found)
    return check


def _settings_in_force(spec: TableRules, feed: Feed | None) -> TableRules:
    if not spec.source:  # its own rows are checked as they stand
        return replace(
            spec, mapping={}, upsert=False, snapshot=None, collapse=False, latest=False, match=(), together=()
        )
    if isinstance(feed, ReplayFeed) and not feed.mapped:
        return replace(spec, mapping={})
    return spec


def _source(table: RoutedTable, feed: Feed | None, schema: Schema, engine: Dialect) -> Table | None:
    match feed:
        case FileFeed(columns=names) if table.source not in schema.tables:
            text = ReadsFiles.of(engine).text_column
            return Table(table.source, {name: replace(text, name=name) for name in names}, kind="view")
        case ReplayFeed(columns=columns):
            return Table(table.source, columns, kind="view")
    return schema.tables.get(table.source)


def _without_columns(table: RoutedTable, target: Table | None) -> TableCheck:
    primary = _primary_key(table, target)
    match = table.spec.match or primary or default_match(table, None, ())
    return TableCheck(table, None, None, key=table.spec.key or primary, match=match)


def _primary_key(table: RoutedTable, target: Table | None) -> tuple[str, ...]:
    """The target's, or else the one that a rule declares."""
    if target and target.primary_key:
        return target.primary_key
    for routed in table.rules:
        if isinstance(routed.condition, Unique) and routed.condition.primary:
            return routed.reads.columns
    return ()


def _with_labels(check: TableCheck, source: Table, engine: Dialect, found: Diagnostics) -> TableCheck:
    """With the `key` that the rule file gives. The source must have it, and the batch column too."""
    spec = check.table.spec
    key = [spelled(column, check.mapping, engine.lexicon.name_key) for column in spec.key]
    if check.feed:  # a file need not have every column that the staging table has
        key = [column for column in key if column in source.columns or column in check.mapping]
    for column in key:
        if column not in check.mapping:
            require_column(column, source, spec, f"column {column}", found)
    if spec.batch_column and not check.feed:
        require_column(spec.batch_column, source, spec, "batch_column", found)
    return replace(check, key=tuple(key))


def _with_carried(check: TableCheck, target: Table, source: Table, found: Diagnostics) -> TableCheck:
    for column in check.ordering_columns:
        if column not in target.columns and column not in source.columns:
            found.error(f"`keep` orders by {column}, which {source.name} does not have", check.table.spec.place)
    queries = " ".join(r.rule.batch.sql for r in check.table.batch_rules if isinstance(r.rule.batch, Query)).lower()
    queried = [name for name in source.columns if re.search(rf"(?<!\w){re.escape(name.lower())}(?!\w)", queries)]
    needed = dict.fromkeys([*check.key, *check.counters, *check.ordering_columns, *queried])
    return replace(check, carried=tuple(name for name in needed if name not in target.columns))


def _with_match(check: TableCheck, target: Table) -> TableCheck:
    """Unless the rule file says otherwise, the primary key both matches and labels rows, if the source supplies it."""
    written = check.table.spec.match
    primary = _primary_key(check.table, target)
    if primary and set(primary) <= set(check.loaded):
        return replace(check, key=check.key or primary, match=written or primary)
    match = written or default_match(check.table, target, check.loaded)
    return replace(check, key=check.key or match, match=match)


def _conventions(check: TableCheck, feed: Feed | None, stated: Stated) -> Conventions:
    known = feed.conventions if isinstance(feed, ReplayFeed) else Conventions(check.table.spec.stated)
    if isinstance(feed, FileFeed):
        known = replace(known, point_is_usual=feed.point_is_usual)
    unused = {column.name for column in check.source_columns} - check.read_columns
    return replace(known, stated=stated.outranking(known.stated), unused=tuple(sorted(unused)))


def _target_filled(target: Table, mapping: Mapping[str, Expression], engine: Dialect) -> frozenset[str]:
    """The columns that the target numbers or sets by a trigger, and those that it computes from them."""
    numbered = {*(c.name for c in target.columns.values() if c.sequenced), *target.set_by_triggers} - mapping.keys()
    generated = {column.name: column.generated for column in target.columns.values() if column.generated}
    if not (numbered and generated):
        return frozenset(numbered)
    language = engine.language
    keys = set(map(language.name_key, numbered))
    computed = set()
    for name, formula in generated.items():
        with suppress(SqlError):
            nodes = language.parse(formula).tree.walk()
            if any(node.op is Op.NAME and language.name_key(node.text) in keys for node in nodes):
                computed.add(name)
    return frozenset(numbered | computed)


def _verify_loading(check: TableCheck, schema: Schema, engine: Dialect, found: Diagnostics) -> None:
    spec = check.table.spec
    target = check.target
    assert target
    needed = {f"match {name}": name for name in spec.match} | {f"together {name}": name for name in spec.together}
    if (spec.upsert or spec.latest) and spec.newer_by:
        needed["newer_by"] = spec.newer_by
    if spec.upsert and spec.corrections:
        needed["corrections"] = spec.corrections.column
    for part, name in needed.items():
        if name not in target.columns:
            require_column(name, target, spec, part, found)
        elif name not in check.mapping:
            said = f"{check.table.source} gives no value for {name}"
            found.error(said, spec.places[part], "Add it, or give it a `from`.")
        elif part == "corrections" and engine.kind_of(target.columns[name], schema) in _NO_DATES:
            found.error(f"{name} holds no dates", spec.places[part], "Name a date or timestamp as `column`.")
    if spec.upsert and (target.kind == "view" or target.remote):
        found.error(f"{target.name} is not an ordinary table, so it takes no upsert", spec.places["load"])
    elif spec.upsert and not check.match:
        said = f"an upsert needs a key, and {check.table.source} gives none of {target.name}"
        found.error(said, spec.places["load"], "Name the columns that identify a row as `match`.")
    elif spec.latest and not check.match:
        said = f"`repeats: latest` needs a key, and {check.table.source} gives none of {target.name}"
        found.error(said, spec.places["repeats"], "Name the columns that identify a row as `match`.")


def _with_conversions(check: TableCheck, types: ColumnTypes) -> TableCheck:
    if check.target is None or not check.staged:
        return check
    generated = [column.name for column in check.target.columns.values() if column.generated]
    inputs = {name: tuple(types.generated_from(check, name)) for name in generated}
    return replace(check, fallible=tuple(types.fallible(check)), generated_from=inputs)


def _with_rules(check: TableCheck, more: Sequence[RoutedRule], *, of_batch: bool = False) -> TableCheck:
    taken = {routed.rule.name for routed in check.all_rules}
    added = []
    for routed in more:
        name = routed.rule.name
        while name in taken:
            name += "_implied"
        taken.add(name)
        added.append(replace(routed, rule=replace(routed.rule, name=name)))
    table = check.table
    if of_batch:
        return replace(check, table=replace(table, batch_rules=(*table.batch_rules, *added)))
    return replace(check, table=replace(table, rules=(*table.rules, *added)))
