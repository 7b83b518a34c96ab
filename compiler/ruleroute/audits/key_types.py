"""References whose two sides have different types. A declared one is mended by widening, and never by narrowing."""

from collections.abc import Iterator
from dataclasses import replace

from ruleroute.audits.audited_schema import AuditedSchema
from ruleroute.audits.caveats import Caveat
from ruleroute.audits.observations import HIGH, LOW, MEDIUM, Observation, TableConstraint, called
from ruleroute.audits.widenings import ColumnName, Widenings
from ruleroute.model.codes import Code
from ruleroute.model.conditions import ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.names import TableName
from ruleroute.model.schema import Column, Constraint, Table

_COST = "Changing a type can rewrite the table, and blocks it meanwhile. Views on the column must be made anew."
# A longer change is not repeated in every finding that it ends.
_MOST_REPEATED = 12
# Widening a large table takes planning, so it is pressing long before the limit.
_HEADROOM = 1000
# Any table may come to have so many rows.
_SMALL = 100


def differing_types(audited: AuditedSchema) -> Iterator[Observation]:
    widenings = Widenings(audited)
    holds = widenings.types.holds
    spelled_out: dict[tuple[ColumnName, str], TableName] = {}
    for table in audited.tables:
        for constraint in audited.schema.own_constraints(table):
            columns = {pair: [*map(widenings.column, pair)] for pair in widenings.pairs(table, constraint)}
            columns = {pair: [a, b] for pair, (a, b) in columns.items() if not (holds(a, b) and holds(b, a))}
            if not columns:
                continue
            seen = _difference(audited, table, constraint, [*columns.values()])
            changes = [*{id(w): w for pair in columns for place in pair if (w := widenings.of(place))}.values()]
            advice = [change.advice for change in changes]
            statements: list[str] = []
            for change in changes if all(change.statements for change in changes) else ():
                mark = change.places[0], seen.confidence
                if len(change.places) > _MOST_REPEATED and mark in spelled_out:
                    advice.append(f"The fix for {spelled_out[mark]} has the statements.")
                else:
                    spelled_out[mark] = table.name
                    statements += change.statements
            yield replace(seen, statements=statements, advice=" ".join(filter(None, [seen.advice, *advice, _COST])))


def _difference(audited: AuditedSchema, table: Table, constraint: Constraint, pairs: list[list[Column]]) -> Observation:
    key = constraint.condition
    assert isinstance(key, ForeignKey)
    types = audited.repairs.types
    said = "; ".join(f"{a.name} is {a.storage}, and {key.parent}.{b.name} is {b.storage}" for a, b in pairs)
    rules = (TableConstraint(table.name, constraint),)
    seen = Observation(Code.TYPES_DIFFER, table.name, constraint, said, confidence=LOW, rules=rules)
    outgrown = [b for a, b in pairs if not types.holds(a, b) and (types.holds(b, a) or types.holding([a, b]))]
    if not outgrown:
        is_roomy = all(types.holds(a, b) for a, b in pairs)
        return replace(seen, advice="Every key fits as it is." if is_roomy else "", decision=f"wider-than-{key.parent}")
    # Whoever made a sequence this long expects it to pass the child's limit.
    kinds = ((audited.engine.lexicon.column_type(b), b) for b in outgrown)
    is_counting = any(column.sequenced and kind.bits == 64 for kind, column in kinds)
    return replace(
        seen,
        evidence=f"{said}, whose keys can outgrow it",
        confidence=HIGH if is_counting else MEDIUM,
        decision=str(key.parent),
        caveats=(Caveat.FAR_OFF,) if all(_is_far_off(audited, key, *pair) for pair in pairs) else (),
    )


def _is_far_off(audited: AuditedSchema, key: ForeignKey, own: Column, theirs: Column) -> bool:
    """Only a counter tells how far the keys have come. Without one, any that are there may be too large."""
    statistics = audited.statistics
    rows = statistics.estimate(key.parent) if statistics else 0
    counted = statistics.counted(key.parent) if statistics and theirs.sequenced else None
    bits = audited.engine.lexicon.column_type(own).bits
    if not bits or (rows and counted is None):
        return not rows
    return max(rows, counted or 0, _SMALL) * _HEADROOM < 1 << (bits - 1)


def conversion(audited: AuditedSchema, table: Table, key: ForeignKey) -> tuple[list[str], str]:
    """For a proposed key: the statements that give its columns the parent's types and then add it, and advice.

    Both are empty if the types can be joined as they are. There is only advice where a change would not be safe.
    """
    types = audited.repairs.types
    parent = audited.schema.tables[key.parent]
    pairs = [(table.columns[a], parent.columns[b]) for a, b in zip(key.columns, key.parent_columns, strict=True)]
    pairs = [(own, theirs) for own, theirs in pairs if not types.joins(own, theirs)]
    if not pairs:
        return [], ""
    wanted = " and ".join(f"{own.name} the type {theirs.storage}" for own, theirs in pairs)
    for own, theirs in pairs:
        if types.holds(own, theirs) and not types.holds(theirs, own):
            return [], f"Widen {parent.name}.{theirs.name} to {own.storage}, with its children. Then add the key."
        if obstacle := types.obstacle(table, own, theirs) or _dependant(audited, table, own):
            return [], f"Give {wanted}, and then add the key. That takes more than a statement: {obstacle}."
    statements = [sql for own, theirs in pairs for sql in types.retype(table, own, theirs)]
    advice = f"Give {wanted}, once all that reads and writes it can take that. A value that would change stops it."
    return [*statements, *audited.adding(table.name, Constraint(None, key))], f"{advice} {_COST}"


def _dependant(audited: AuditedSchema, table: Table, column: Column) -> str | None:
    """What is written for the type that it has. A plain key is not."""
    for member in (table, *audited.schema.descendants(table.name)):
        for constraint in (*member.constraints, *member.computations):
            test = constraint.condition
            is_plain = isinstance(test, NotNull) or (isinstance(test, Unique) and test.columns)
            read = [] if is_plain else [*audited.columns(member, constraint)]
            if constraint.where:
                read += audited.columns(member, Constraint(None, Predicate(constraint.where, False)))
            if column.name in read:
                return f"{called(constraint)} is written for its present type"
    keys = (c.condition.columns or () for c in table.constraints if isinstance(c.condition, Unique))
    if any(column.name in key for key in keys):
        for child in audited.schema.tables.values():
            for constraint in child.constraints:
                match constraint.condition:
                    case ForeignKey(_, table.name, columns) if column.name in columns:
                        return f"{child.name} refers to it"
    return None
