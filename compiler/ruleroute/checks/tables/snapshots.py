"""The gate rules on the rows that a snapshot lacks. A row with a finding of one stays as it is."""

from collections.abc import Iterator, Mapping

from ruleroute.checks.tables.columns import require_column
from ruleroute.checks.tables.gate_rules import gate_rule, references_to
from ruleroute.diagnostics import Diagnostics
from ruleroute.model.checks import TableCheck
from ruleroute.model.conditions import ForeignKey, NotNull, Predicate
from ruleroute.model.expression import Op
from ruleroute.model.gate_rules import (
    BreaksParent,
    GateRule,
    HasUnreadableKey,
    IsBound,
    IsNewerThanSnapshot,
    IsReferred,
    MissingTest,
    RefusesMarks,
)
from ruleroute.model.names import TableName
from ruleroute.model.routes import RoutedTable
from ruleroute.model.rules import Origin, Severity
from ruleroute.model.schema import Schema
from ruleroute.model.stamps import RUN

_STAYS = "the snapshot lacks this row, but it stays:"


def verify_marks(check: TableCheck, found: Diagnostics) -> None:
    spec = check.table.spec
    assert check.target
    assert spec.snapshot
    for name, mark in spec.snapshot.marks.items():
        place = spec.places[f"set {name}"]
        column = check.target.columns.get(name)
        if column is None:
            require_column(name, check.target, spec, f"set {name}", found)
        elif name in check.match_reads or column.generated or column.sequenced:
            found.error(f"{name} identifies a row, or is filled in by {check.name}", place, "Set another column.")
        elif any(node.op in (Op.NAME, Op.OWN, Op.SELECT) and node.name != (RUN,) for node in mark.tree.walk()):
            remedy = "Write a value, the clock or {{run}}. Put text with brackets in SQL's quotes."
            found.error("`set` cannot read a column or a table", mark.place, remedy)
        elif not spec.snapshot.constants and (column.not_null or column.default or name in check.mapping):
            said = f"every row has a value in {name}, so a missing one could not be told by it"
            found.error(said, place, "Set a constant too, such as `active: false`.")


def missing_rules(check: TableCheck, written: Mapping[TableName, RoutedTable], schema: Schema) -> Iterator[GateRule]:
    """`check` has its other gate rules already."""
    spec = check.table.spec
    assert spec.snapshot

    def rule(name: str, message: str, test: MissingTest, severity: Severity = Severity.ERROR) -> GateRule:
        return gate_rule(check, name, message, test, check.match, Origin.TARGET, severity)

    message = "a rejected record has no readable key and may be any row, so none counts as missing"
    yield rule("missing_held", message, HasUnreadableKey(), Severity.WARNING)
    if spec.newer_by:
        message = f"{_STAYS} it is newer than all rows of a snapshot that has stale ones"
        yield rule("missing_newer", message, IsNewerThanSnapshot(spec.newer_by), Severity.WARNING)
    for routed in check.rules:
        if isinstance(routed, GateRule) and isinstance(routed.test, IsBound):
            message = f"{_STAYS} so do the rows that it belongs with"
            yield rule(f"{routed.rule.name}_missing", message, routed.test, Severity.WARNING)
        elif isinstance(routed, GateRule) and isinstance(routed.test, BreaksParent):
            yield rule(f"{routed.rule.name}_missing", f"{_STAYS} {routed.rule.message}", routed.test)
        elif _judges_marks(check, routed.reads.columns) and isinstance(routed.condition, NotNull | Predicate):
            reads = routed.reads
            is_plain = not (isinstance(routed, GateRule) or reads.subquery or reads.window or reads.behaviour.aggregate)
            if is_plain and routed.rule.is_strict:
                message = f"{_STAYS} its `set` would break the rule {routed.rule.name}"
                yield rule(f"{routed.rule.name}_missing", message, RefusesMarks(routed))
    for name, child, key in _references(check, written, schema):
        if not spec.snapshot.marks or _judges_marks(check, key.parent_columns):
            yield rule(f"{name}_missing", f"{_STAYS} {child} refers to it", IsReferred(key, child))


def _judges_marks(check: TableCheck, columns: tuple[str, ...]) -> bool:
    snapshot = check.table.spec.snapshot
    return snapshot is not None and not snapshot.marks.keys().isdisjoint(columns)


def _references(
    check: TableCheck, written: Mapping[TableName, RoutedTable], schema: Schema
) -> list[tuple[str, TableName, ForeignKey]]:
    """Those of the schema, whatever their ON DELETE, and the E rules that are no constraints."""
    assert check.target
    references = [
        (constraint.name or "foreign_key", child.name, key)
        for child, constraint, key in references_to(check.target, schema)
        if constraint in schema.own_constraints(child)
    ]
    for table in written.values():
        for routed in table.rules:
            key = routed.condition
            if isinstance(key, ForeignKey) and key.parent == check.name and routed.rule.severity is Severity.ERROR:
                references.append((routed.rule.name, table.name, key))
    distinct: dict[object, tuple[str, TableName, ForeignKey]] = {}
    for name, child, key in references:
        distinct.setdefault((child, key.columns, key.parent_columns), (name, child, key))
    return list(distinct.values())
