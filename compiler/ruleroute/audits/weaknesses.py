"""Constraints that are there, and protect less than they seem to."""

from collections.abc import Iterator
from dataclasses import replace

from ruleroute.audits.audited_schema import AuditedSchema
from ruleroute.audits.caveats import Caveat
from ruleroute.audits.crossings import crossings
from ruleroute.audits.duplicates import duplicates, resting_keys
from ruleroute.audits.key_types import differing_types
from ruleroute.audits.nullable_keys import nullable_keys
from ruleroute.audits.observations import EVERYWHERE, MEDIUM, Observation, TableConstraint, called
from ruleroute.audits.routed import as_rules
from ruleroute.migrations.plan.wanted import options
from ruleroute.model.codes import Code
from ruleroute.model.conditions import Exclusion, ForeignKey, Predicate, Unique
from ruleroute.model.names import TableName
from ruleroute.model.schema import Constraint, Table


def weaknesses(audited: AuditedSchema) -> Iterator[Observation]:
    unsteady = list(_unsteady_checks(audited))
    crossing = list(crossings(audited))
    yield from (*unsteady, *crossing, *differing_types(audited))
    # What one fix drops, no other may drop again or count on.
    leaving = {TableConstraint(seen.table, seen.constraint) for seen in unsteady}
    resting = resting_keys(audited, [rule for seen in crossing for rule in seen.rules])
    for table in audited.tables:
        for constraint in audited.schema.own_constraints(table):
            yield from _switched_off(audited, table, constraint)
        yield from nullable_keys(audited, table)
        yield from duplicates(audited, table, resting, leaving)
    for table in audited.whole_tables:
        if table.kind == "partitioned":
            yield from _some_partitions(audited, table)


def _unsteady_checks(audited: AuditedSchema) -> Iterator[Observation]:
    checks = [
        TableConstraint(table.name, constraint)
        for table in audited.tables
        for constraint in audited.schema.own_constraints(table)
        if isinstance(constraint.condition, Predicate)
    ]
    for (name, constraint), routed in zip(checks, as_rules(audited, checks), strict=True):
        behaviour = routed.reads.behaviour if routed else None
        function = None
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
            decision=function,
            caveats=(Caveat.KNOWN_RISK,) if code is Code.CHECK_READS_CLOCK else (),
        )


def _switched_off(audited: AuditedSchema, table: Table, constraint: Constraint) -> Iterator[Observation]:
    name = called(constraint)
    repairs = audited.repairs
    sound = replace(constraint, validated=True, enforced=True, spares_replication=False)
    if isinstance(sound.condition, Predicate | ForeignKey):
        sound = replace(sound, condition=replace(sound.condition, enforced=True))
    rules = (TableConstraint(table.name, sound),)
    found = Observation(Code.NOT_VALIDATED, table.name, constraint, "", rules=rules)
    if not constraint.enforced:
        if isinstance(constraint.condition, Unique | Exclusion):
            code = Code.INVALID_INDEX
            said = "does not prove its rows unique"
        else:
            code = Code.NOT_ENFORCED
            said = "checks no row"
        yield replace(found, code=code, evidence=f"{name} {said}", statements=repairs.enforce(table.name, constraint))
    elif constraint.spares_replication:
        statements = repairs.remake(audited.addition(table.name, sound), constraint)
        said = f"{name} is NOT FOR REPLICATION, so replicated rows go around it and it is never trusted"
        advice = "Only if nothing is replicated into this table: such rows may come in an order that it would refuse."
        yield replace(
            found, evidence=said, confidence=MEDIUM, statements=statements, advice=advice, decision="replication"
        )
    elif not constraint.validated:
        said = f"{name} holds for new rows, but older ones may break it"
        caveats = (Caveat.OLD_ROWS,) if isinstance(constraint.condition, Predicate) else ()
        statements = repairs.enforce(table.name, constraint)
        yield replace(found, evidence=said, statements=statements, decision=EVERYWHERE, caveats=caveats)
    if constraint.enforced and (unchecked := table.bypassed.get(constraint.name or "")):
        # A new key has new triggers. To enable all of a table's would also wake those that are off on purpose.
        yield replace(
            found,
            code=Code.DISABLED_TRIGGERS,
            evidence=f"{name} is not checked on writes to {' and '.join(map(str, unchecked))}",
            statements=repairs.remake(audited.addition(table.name, sound), constraint),
            advice="It is made anew, since only that checks the rows written meanwhile. Other triggers stay off.",
            decision=str(min(unchecked)),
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
    models: dict[object, list[Constraint]] = {}
    for member in members:
        for key, constraint in references(member).items():
            models.setdefault(key, []).append(constraint)
    for key, (model, *others) in models.items():
        if lacking := tuple(name for name, held in leaves.items() if key not in held):
            wanted = Constraint(None, model.condition)
            listed = ", ".join(name.name for name in lacking[:3])
            if len(lacking) > 3:
                listed += ", ..."
            said = f"{len(lacking)} of {len(leaves)} partitions lack it: {listed}"
            advice = "On the table itself it covers every partition, future ones too."
            seen = Observation(
                Code.SOME_PARTITIONS,
                table.name,
                wanted,
                said,
                rules=(TableConstraint(table.name, wanted),),
                advice=advice,
                proposed=True,
                partitions=lacking,
                decision=str(table.name),
            )
            # One partition's CASCADE must not come to delete rows that another's key protects.
            if any(options(other.condition, None) != options(model.condition, None) for other in others):
                advice += " The partitions' keys differ in their actions or deferral, so choose among those first."
                seen = replace(seen, rules=(), advice=advice, proposed=False)
            yield seen
