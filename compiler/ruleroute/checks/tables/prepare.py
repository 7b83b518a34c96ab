"""Prepares the checks of a run: how each source maps to its target, and which table comes first."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from ruleroute.checks.tables.columns import map_columns, report_unmapped, require_column
from ruleroute.checks.tables.counters import has_counters, writable_counters
from ruleroute.checks.tables.gate_rules import gate_rules
from ruleroute.checks.tables.match_keys import default_match, identified, match_rules
from ruleroute.diagnostics import Diagnostics
from ruleroute.engine.capabilities import ReadsFiles
from ruleroute.engine.column_types import ColumnTypes
from ruleroute.engine.dialect import Dialect
from ruleroute.model.batch import Query
from ruleroute.model.checks import COUNTERS, CheckSet, Feed, TableCheck
from ruleroute.model.conditions import ForeignKey, NotNull, Unique
from ruleroute.model.conventions import Conventions, Stated
from ruleroute.model.expression import Expression, Op, SqlError
from ruleroute.model.feeds import FileFeed, ValueKind
from ruleroute.model.names import TableName, spelled
from ruleroute.model.replays import ReplayFeed
from ruleroute.model.routes import RoutedRule, RoutedTable
from ruleroute.model.rules import Origin
from ruleroute.model.schema import Schema, Table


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
) -> CheckSet:
    staged = {table.name for table in tables if table.spec.source}
    checks = {}
    for table in tables:
        check = _table_check(table, feed := feeds.get(table.name), schema, engine, found, loading=loading)
        known = feed.conventions if isinstance(feed, ReplayFeed) else Conventions()
        if isinstance(feed, FileFeed):
            known = replace(known, point_is_usual=feed.point_is_usual)
        unused = tuple(sorted({column.name for column in check.source_columns} - check.read_columns))
        conventions = replace(known, stated=stated.outranking(known.stated), unused=unused)
        checks[table.name] = replace(check, batch=batch, conventions=conventions)
    found.raise_errors()
    types = engine.column_types(schema)
    for name, check in checks.items():
        check = _with_conversions(check, types)
        demands = gate_rules(check, staged, schema, tries_indexes=types.tries_indexes)
        checks[name] = _with_rules(check, [*match_rules(check, engine.lexicon), *demands])
    parents = {name: _parents(check) & staged if check.staged else set() for name, check in checks.items()}
    return CheckSet(tuple(tuple(checks[name] for name in group) for group in _parents_first(parents)), schema)


def _source(table: RoutedTable, feed: Feed | None, schema: Schema, engine: Dialect) -> Table | None:
    match feed:
        case FileFeed(columns=names):
            return Table(
                table.source, {n: replace(ReadsFiles.of(engine).text_column, name=n) for n in names}, kind="view"
            )
        case ReplayFeed(columns=columns):
            return Table(table.source, columns, kind="view")
    return schema.tables.get(table.source)


def _table_check(
    table: RoutedTable, feed: Feed | None, schema: Schema, engine: Dialect, found: Diagnostics, *, loading: bool
) -> TableCheck:
    spec = table.spec
    if not spec.source:  # its own rows are checked as they stand
        spec = replace(spec, mapping={}, upsert=False, collapse=False, match=())
    elif isinstance(feed, ReplayFeed) and not feed.mapped:
        spec = replace(spec, mapping={})
    target, source = schema.tables.get(table.name), _source(table, feed, schema, engine)
    table = replace(table, spec=spec)
    declared = [r for r in table.rules if isinstance(r.condition, Unique) and r.condition.primary]
    primary = (target.primary_key if target else ()) or next((r.reads.columns for r in declared), ())
    if target is None or source is None:
        return TableCheck(
            table, None, None, spec.key or primary, match=spec.match or primary or default_match(table, None, ())
        )
    ignored = feed.ignored if isinstance(feed, FileFeed) else spec.ignored_columns
    mapping = map_columns(spec, target, source, ignored, engine.lexicon, found)
    # A file need not have every column that the staging table has.
    labels = (spelled(column, mapping, engine.lexicon.name_key) for column in spec.key)
    key = tuple(column for column in labels if not feed or column in (*source.columns, *mapping))
    for column in (column for column in key if column not in mapping):
        require_column(column, source, spec, f"column {column}", found)
    if spec.batch_column and not feed:
        require_column(spec.batch_column, source, spec, "batch_column", found)
    source_counts = not feed and has_counters(source, spec, schema, engine)
    counts = source_counts or has_counters(target, spec, schema, engine)
    counters = writable_counters(spec, source, found) if source_counts else ()
    orders = (e for r in table.rules if isinstance(r.condition, Unique) for e, _ in r.condition.keep)
    ordering = [node.text for order in orders for node in order.tree.walk() if node.op is Op.OWN]
    for column in (column for column in ordering if column not in target.columns and column not in source.columns):
        found.error(f"`keep` orders by {column}, which {source.name} does not have", spec.place)
    queries = " ".join(r.rule.batch.sql for r in table.batch_rules if isinstance(r.rule.batch, Query)).lower()
    queried = [name for name in source.columns if re.search(rf"(?<!\w){re.escape(name.lower())}(?!\w)", queries)]
    carried = tuple(
        dict.fromkeys(name for name in (*key, *counters, *ordering, *queried) if name not in target.columns)
    )
    supplied = bool(primary) and set(primary) <= set(mapping)
    filled = _target_filled(target, mapping, engine) if spec.source else frozenset()
    rules = tuple(rule for rule in table.rules if _can_judge(rule, filled, source, found))
    if isinstance(feed, ReplayFeed):  # its rows are old by now, and their age was judged when they came
        rules = tuple(r for r in rules if not (r.reads.behaviour.aggregate and r.reads.behaviour.clock))
    # A target's own counters get this run's counts, whatever the source holds.
    counted = COUNTERS.keys() & mapping.keys() if counts else set()
    rules = tuple(r for r in rules if r.rule.origin is Origin.WRITTEN or not counted.intersection(r.reads.columns))
    match = spec.match or (primary if supplied else default_match(table, target, tuple(mapping)))
    check = TableCheck(
        replace(table, rules=rules, batch_rules=_batch_rules(table, feed, filled, source, found)),
        target,
        source,
        key or (primary if supplied else match),
        match,
        mapping,
        carried,
        counters,
        filled,
        feed,
        counts=counts,
    )
    if spec.source:
        report_unmapped(check, engine.lexicon, found, loading=loading)
    _verify_loading(check, schema, engine, found)
    return identified(check, found)


def _batch_rules(
    table: RoutedTable, feed: Feed | None, filled: frozenset[str], source: Table, found: Diagnostics
) -> tuple[RoutedRule, ...]:
    """A replay brings only the rest of a batch that has been measured already."""
    rules = table.batch_rules
    if isinstance(feed, ReplayFeed):
        rules = tuple(r for r in rules if isinstance(r.rule.batch, Query))
    return tuple(rule for rule in rules if _can_judge(rule, filled, source, found))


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
    spec, target = check.table.spec, check.target
    assert target
    needed = {f"match {name}": name for name in spec.match}
    if spec.upsert:
        needed |= {"newer_by": spec.newer_by or "", "corrections": spec.corrections.column if spec.corrections else ""}
    for part, name in (pair for pair in needed.items() if pair[1]):
        require_column(name, target, spec, part, found)
        if name in target.columns and name not in check.mapping:
            found.error(
                f"{check.table.source} gives no value for {name}", spec.places[part], "Add it, or give it a `from`."
            )
        elif (
            name in target.columns
            and part == "corrections"
            and engine.kind_of(target.columns[name], schema) in (ValueKind.INTEGER, ValueKind.NUMBER, ValueKind.TEXT)
        ):
            found.error(f"{name} holds no dates", spec.places[part], "Name a date or timestamp as `column`.")
    if spec.upsert and (target.kind == "view" or target.remote):
        found.error(f"{target.name} is not an ordinary table, so it takes no upsert", spec.places["load"])
    elif spec.upsert and not check.match:
        remedy = "Name the columns that identify a row as `match`."
        found.error(
            f"an upsert needs a key, and {check.table.source} gives none of {target.name}", spec.places["load"], remedy
        )


def _with_conversions(check: TableCheck, types: ColumnTypes) -> TableCheck:
    if check.target is None or not check.staged:
        return check
    generated = [column.name for column in check.target.columns.values() if column.generated]
    inputs = {name: tuple(types.generated_from(check, name)) for name in generated}
    return replace(check, fallible=tuple(types.fallible(check)), generated_from=inputs)


def _with_rules(check: TableCheck, more: Sequence[RoutedRule]) -> TableCheck:
    rules, taken = {routed.rule.name: routed for routed in check.rules}, {r.rule.name for r in check.table.batch_rules}
    for routed in more:
        name = routed.rule.name
        while name in rules or name in taken:
            name += "_implied"
        rules[name] = replace(routed, rule=replace(routed.rule, name=name))
    return replace(check, table=replace(check.table, rules=tuple(rules.values())))


def _can_judge(routed: RoutedRule, filled: frozenset[str], source: Table, found: Diagnostics) -> bool:
    """Of a value that the target has yet to fill in, only NOT NULL and uniqueness can be judged."""
    match routed.condition:
        case NotNull(required) if required in filled:
            return True
        case Unique() as key if filled.intersection(key.columns or ()):
            return True
    if column := next((name for name in routed.reads.columns if name in filled), None):
        said = f"cannot check {column} before the load: {source.name} lacks it, and the target fills it in"
        if routed.rule.origin is Origin.WRITTEN:
            found.error(said, routed.rule.place, f"Add {column} to the source, or leave it out of this rule.")
        else:
            found.warn(said, routed.rule.place, f"A row that breaks {routed.rule.name} would stop the load.")
    return column is None


def _parents(check: TableCheck) -> set[TableName]:
    constraints = check.target.constraints if check.target else ()
    return {
        *(table for rule in check.rules for table in rule.reads.tables),
        *(c.condition.parent for c in constraints if isinstance(c.condition, ForeignKey)),
    }


def _parents_first(parents: Mapping[TableName, set[TableName]]) -> list[tuple[TableName, ...]]:
    """A topological order in which the tables of a cycle stand together."""
    group_of: dict[TableName, tuple[TableName, ...]] = {name: (name,) for name in parents}
    while True:
        graph = {
            group: sorted({group_of[parent] for name in group for parent in parents[name]} - {group})
            for group in group_of.values()
        }
        try:
            return list(TopologicalSorter(graph).static_order())
        except CycleError as cycle:
            merged = tuple(sorted({name for group in cycle.args[1] for name in group}))
            group_of.update(dict.fromkeys(merged, merged))
