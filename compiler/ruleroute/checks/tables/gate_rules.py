"""What a target demands of a row besides its constraints."""

from collections.abc import Collection, Iterator

from ruleroute.model.checks import TableCheck
from ruleroute.model.conditions import ForeignKey, Predicate
from ruleroute.model.expression import Expression, Node, Op
from ruleroute.model.gate_rules import (
    MALFORMED_RECORD,
    REPLAY_ORDER,
    UNCOMPUTED,
    UNCONVERTED,
    ChangesReferenced,
    GateRule,
    HasNoPartition,
    IsMalformed,
    IsTooWide,
    IsUnconverted,
    IsUndated,
    IsUpdate,
    MissingTest,
    RowTest,
)
from ruleroute.model.names import TableName, digest
from ruleroute.model.replays import ReplayFeed
from ruleroute.model.routes import Reads, Route, RuleClass
from ruleroute.model.row_steps import Needs
from ruleroute.model.rules import Origin, Rule, Severity
from ruleroute.model.schema import Constraint, Schema, Table


def gate_rules(
    check: TableCheck, staged: Collection[TableName], schema: Schema, *, tries_indexes: bool
) -> Iterator[GateRule]:
    """`staged` are the tables that the run loads. With `tries_indexes`, only a trial tells whether an entry fits."""
    if check.target is None or not check.staged:
        return
    yield from _of_values(check, check.target)
    yield from _of_partitions(check, check.target, schema)
    for index in check.target.indexes:
        message = f"the value is too long for the index {index.name}"
        origin = Origin.PROBE if tries_indexes else Origin.TARGET
        yield gate_rule(check, f"{index.name}_size", message, IsTooWide(index), index.long_columns, origin)
    if check.table.spec.upsert:
        yield from _of_referenced_values(check, check.target, staged, schema)
        yield from _of_age(check)


def gate_rule(
    check: TableCheck,
    name: str,
    message: str,
    test: RowTest | MissingTest,
    columns: tuple[str, ...],
    origin: Origin,
    severity: Severity = Severity.ERROR,
) -> GateRule:
    condition = Predicate(Expression("", Node(Op.SPECIAL, (name,))), fails_on=True)
    rule = Rule(
        name, condition, check.table.spec.place, digest(f"{name}\0{message}"), severity, message=message, origin=origin
    )
    return GateRule(rule, condition, None, Reads(columns), RuleClass.SINGLE_ROW, Route.PIPELINE, message, test=test)


def _of_values(check: TableCheck, target: Table) -> Iterator[GateRule]:
    for name in check.fallible:
        is_copied = name in check.mapping and check.mapping[name].column is not None
        verb = UNCONVERTED if is_copied else UNCOMPUTED
        message = f"{name} {verb} {target.columns[name].storage}"
        needs = check.needs(check.generated_from[name]) if name in check.generated_from else Needs()
        yield gate_rule(check, f"{name}_type", message, IsUnconverted(name, needs), (name,), Origin.VALUES)
    if check.feed:
        yield gate_rule(check, "well_formed", MALFORMED_RECORD, IsMalformed(), (), Origin.VALUES)


def _of_partitions(check: TableCheck, target: Table, schema: Schema) -> Iterator[GateRule]:
    if (bounds := schema.bounds(target)) is None:
        return
    members = [target, *(schema.descendants(target.name) if target.kind == "partitioned" else ())]
    keys = [name for table in (*schema.ancestors(target), *members) for name in table.partition_key if name]
    read = [node.text for bound in bounds for node in bound.tree.walk() if node.op is Op.NAME]
    columns = tuple(dict.fromkeys([*keys, *read]))
    if check.target_filled.isdisjoint(columns):
        message = f"no partition of {target.name} takes the row"
        yield gate_rule(check, "partition", message, HasNoPartition(bounds), columns, Origin.CONSTRAINT)


def _of_referenced_values(
    check: TableCheck, target: Table, staged: Collection[TableName], schema: Schema
) -> Iterator[GateRule]:
    """Changing a referenced value would fail, or cascade to rows that nobody has checked."""
    for child, constraint, key in references_to(target, schema):
        parent = target.name
        columns = key.parent_columns
        partition = schema.tables[key.parent]
        if target in schema.ancestors(partition):  # to such a reference, a row that moves on to another is deleted
            parent = key.parent
            columns = tuple(dict.fromkeys([*columns, *_moving(check, partition, schema)]))
        if set(columns) <= set(check.equal_when_matched):
            continue
        test = ChangesReferenced(key, child.name, parent, columns, child_is_loaded=child.name in staged)
        message = f"it changes ({', '.join(columns)}), on which {child.name} depends"
        yield gate_rule(check, f"{constraint.name}_referenced", message, test, columns, Origin.TARGET)


def references_to(target: Table, schema: Schema) -> Iterator[tuple[Table, Constraint, ForeignKey]]:
    """The enforced ones, also to a partition of it, or to the table that it is a partition of."""
    below = schema.descendants(target.name) if target.kind == "partitioned" else []
    above = [table for table in schema.ancestors(target) if table.kind == "partitioned"]
    family = {table.name for table in (target, *below, *above)}
    for child in schema.tables.values():
        for constraint in child.constraints:
            key = constraint.condition
            if constraint.enforced and isinstance(key, ForeignKey) and key.parent in family:
                yield child, constraint, key


def _moving(check: TableCheck, partition: Table, schema: Schema) -> tuple[str, ...]:
    """The columns by which an update can take a row out of the partition. With an expression in the key, all."""
    parts = [name for table in schema.ancestors(partition) for name in table.partition_key]
    if None in parts:
        return check.updated
    return tuple(name for name in parts if name)


def _of_age(check: TableCheck) -> Iterator[GateRule]:
    spec = check.table.spec
    feed = check.feed
    for name in spec.dating_columns:
        message = f"the row gives no {name}, so it may be older than the target's"
        yield gate_rule(check, f"{name}_known", message, IsUndated(name), (name,), Origin.TARGET)
    if isinstance(feed, ReplayFeed) and (later := feed.unnoted_load or feed.latest_load) and not spec.newer_by:
        message = f"run {later} may have loaded a newer row with this key; to update it all the same, replay this run"
        test = IsUpdate(None if feed.unnoted_load else later)
        yield gate_rule(check, REPLAY_ORDER, message, test, check.match, Origin.TARGET)
