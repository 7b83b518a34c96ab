"""Constraints that are there, and protect less than they seem to."""

import re
from collections.abc import Iterator
from dataclasses import replace

from ruleroute.audits.audited_schema import AuditedSchema
from ruleroute.audits.duplicates import duplicates
from ruleroute.audits.observations import LOW, MEDIUM, Observation, TableConstraint, called
from ruleroute.audits.routed import as_rules
from ruleroute.model.codes import Code
from ruleroute.model.conditions import Exclusion, ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.expression import Node, Op
from ruleroute.model.feeds import ValueKind
from ruleroute.model.names import TableName
from ruleroute.model.schema import Column, Constraint, Table
from ruleroute.reasoning.normal import conjuncts


def weaknesses(audited: AuditedSchema) -> Iterator[Observation]:
    checks = []
    for table in audited.tables:
        for constraint in audited.schema.own_constraints(table):
            yield from _switched_off(audited, table, constraint)
            match constraint.condition:
                case Predicate():
                    checks.append(TableConstraint(table.name, constraint))
                case ForeignKey() as reference:
                    yield from _types(audited, table, constraint, reference)
                case Unique(primary=False, nulls_equal=False) as key if constraint.enforced:
                    yield from _nullable(audited, table, constraint, key)
        yield from duplicates(audited, table)
    for table in audited.whole_tables:
        if table.kind == "partitioned":
            yield from _some_partitions(audited, table)
    for (name, constraint), routed in zip(checks, as_rules(audited, checks), strict=True):
        behaviour = routed.reads.behaviour if routed else None
        if behaviour and behaviour.hidden_reads:
            read, function = behaviour.hidden_reads[0]
            code = Code.CHECK_HIDES_QUERY
            said = f"reads {read} inside {function}(), and is not checked again when that table changes"
        elif behaviour and behaviour.clock:
            code = Code.CHECK_READS_CLOCK
            said = f"{behaviour.clock}, so its verdict on a row depends on the day"
        else:
            continue
        yield Observation(
            code,
            name,
            constraint,
            f"{called(constraint)} {said}",
            rules=(TableConstraint(name, replace(constraint, name=None)),),
            statements=audited.repairs.drop(name, constraint),
            advice="As a rule it is checked at each load. Drop the CHECK once that is in place.",
        )


def _switched_off(audited: AuditedSchema, table: Table, constraint: Constraint) -> Iterator[Observation]:
    name = called(constraint)
    repairs = audited.repairs
    sound = replace(constraint, validated=True, enforced=True, spares_replication=False)
    if isinstance(sound.condition, Predicate | ForeignKey):
        sound = replace(sound, condition=replace(sound.condition, enforced=True))
    found = Observation(Code.NOT_VALIDATED, table.name, constraint, "", rules=(TableConstraint(table.name, sound),))
    if not constraint.enforced:
        if isinstance(constraint.condition, Unique | Exclusion):
            code = Code.INVALID_INDEX
            said = "does not prove its rows unique"
        else:
            code = Code.NOT_ENFORCED
            said = "checks no row"
        yield replace(found, code=code, evidence=f"{name} {said}", statements=repairs.enforce(table.name, constraint))
    elif constraint.spares_replication:
        statements = []
        if constraint.name:
            statements = [*repairs.drop(table.name, constraint), *audited.adding(table.name, sound)]
        said = f"{name} is NOT FOR REPLICATION, so replicated rows go around it and it is never trusted"
        yield replace(found, evidence=said, confidence=MEDIUM, statements=statements)
    elif not constraint.validated:
        said = f"{name} holds for new rows, but older ones may break it"
        yield replace(found, evidence=said, statements=repairs.enforce(table.name, constraint))
    if constraint.enforced and (unchecked := table.bypassed.get(constraint.name or "")):
        statements = [sql for other in unchecked for sql in repairs.enable_triggers(other)]
        yield replace(
            found,
            code=Code.DISABLED_TRIGGERS,
            evidence=f"{name} is not checked on writes to {' and '.join(map(str, unchecked))}",
            statements=[*statements, *repairs.drop(table.name, constraint), *audited.adding(table.name, sound)],
            advice="It is made anew, since only that checks the rows written meanwhile.",
        )


def _sizes(column: Column) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", column.storage.partition("(")[2])]


def _differ(one: Column, other: Column) -> bool:
    return one.storage != other.storage and (one.type, _sizes(one)) != (other.type, _sizes(other))


def _types(audited: AuditedSchema, table: Table, constraint: Constraint, key: ForeignKey) -> Iterator[Observation]:
    if not (parent := audited.schema.tables.get(key.parent)):
        return
    names = zip(key.columns, key.parent_columns, strict=False)
    pairs = [(table.columns[own], parent.columns[theirs]) for own, theirs in names if theirs in parent.columns]
    pairs = [(own, theirs) for own, theirs in pairs if _differ(own, theirs)]
    if pairs:
        texts = all(audited.kind(table, own.name) is ValueKind.TEXT for own, _ in pairs)
        is_roomy = texts and all(not _sizes(a) or (_sizes(b) and _sizes(a) >= _sizes(b)) for a, b in pairs)
        said = "; ".join(f"{a.name} is {a.storage}, and {parent.name}.{b.name} is {b.storage}" for a, b in pairs)
        advice = (
            "Changing a type can rewrite the table, and blocks it meanwhile. Views on the column must be made anew."
        )
        confidence = LOW if is_roomy else MEDIUM
        yield Observation(
            Code.TYPES_DIFFER,
            table.name,
            constraint,
            said,
            confidence=confidence,
            rules=(TableConstraint(table.name, constraint),),
            statements=[sql for own, theirs in pairs for sql in audited.repairs.retype(table.name, own, theirs)],
            advice=advice,
        )


def _nullable(audited: AuditedSchema, table: Table, constraint: Constraint, key: Unique) -> Iterator[Observation]:
    required = audited.mandatory(table)
    name_key = audited.engine.language.name_key
    normaliser = audited.comparer(table).normaliser

    def tests(other: Constraint) -> tuple[Node, ...]:
        return conjuncts(normaliser.truth(other.where.tree)) if other.where else ()

    def is_seen_to(column: str) -> bool:
        """Its filter leaves the NULLs out on purpose, or another key covers them."""
        named = Node(Op.NAME, (name_key(column),))
        if any(named in test.args for test in tests(constraint)):
            return True
        rest = {*key.keys} - {audited.expression("{}", column)}
        allowed = (Node(Op.IS_NULL, (), (named,)), *tests(constraint))
        for other in table.constraints:
            if not isinstance(other.condition, Unique) or other is constraint or not other.enforced:
                continue
            if {*other.condition.keys} <= rest and all(test in allowed for test in tests(other)):
                return True
        return False

    lax = [
        part.column for part in key.keys if part.column and part.column not in required and not is_seen_to(part.column)
    ]
    if not lax:
        return
    # A lone optional column is usually meant to be unique only where it is given.
    if is_alone := len(key.keys) == 1:
        strict = Constraint(None, NotNull(lax[0]))
        said = f"any number of rows can have NULL in {lax[0]}"
    else:
        strict = replace(constraint, name=None, condition=replace(key, nulls_equal=True))
        said = f"rows with NULL in {' or '.join(lax)} can repeat the rest of the key"
    # So is a key of which each row uses either this column or another.
    rest = {*key.keys} - {audited.expression("{}", column) for column in lax}
    others = (c.condition for c in table.constraints if isinstance(c.condition, Unique) and c is not constraint)
    extras = ({*other.keys} - rest for other in others if rest < {*other.keys})
    is_one_of_several = any(required.isdisjoint(part.column for part in extra) for extra in extras)
    confidence = LOW if is_alone or (rest and is_one_of_several) else MEDIUM
    yield Observation(
        Code.NULLABLE_KEY,
        table.name,
        constraint,
        f"{said}, despite {called(constraint)}",
        confidence=confidence,
        rules=(TableConstraint(table.name, strict),),
        advice="Unless that is intended:",
    )


def _some_partitions(audited: AuditedSchema, table: Table) -> Iterator[Observation]:
    def references(member: Table) -> dict[object, Constraint]:
        keys = ((c, c.condition) for c in member.constraints if isinstance(c.condition, ForeignKey))
        return {(key.parent, frozenset(zip(key.columns, key.parent_columns, strict=False))): c for c, key in keys}

    members = audited.schema.descendants(table.name)
    leaves: dict[TableName, set[object]] = {}
    for leaf in members:
        if leaf.kind == "table":
            leaves[leaf.name] = set().union(*map(references, (leaf, *audited.schema.ancestors(leaf))))
    for key, model in {key: c for member in reversed(members) for key, c in references(member).items()}.items():
        if lacking := tuple(name for name, held in leaves.items() if key not in held):
            wanted = Constraint(None, model.condition)
            listed = ", ".join(name.name for name in lacking[:3])
            if len(lacking) > 3:
                listed += ", ..."
            said = f"{len(lacking)} of {len(leaves)} partitions lack it: {listed}"
            advice = "On the table itself it covers every partition, future ones too."
            yield Observation(
                Code.SOME_PARTITIONS,
                table.name,
                wanted,
                said,
                rules=(TableConstraint(table.name, wanted),),
                advice=advice,
                proposed=True,
                partitions=lacking,
            )
