"""What `lint` proves of the constraints that a schema has."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

from ruleroute.audits.audited_schema import AuditedSchema
from ruleroute.audits.caveats import Caveat
from ruleroute.audits.observations import LOW, MEDIUM, Observation, TableConstraint, called
from ruleroute.model.codes import Code, LintCode
from ruleroute.model.conditions import ForeignKey, Predicate
from ruleroute.model.expression import Expression, Op, SqlError
from ruleroute.model.schema import Constraint, Table
from ruleroute.proofs.constraints import Constraints
from ruleroute.proofs.faults import Fault
from ruleroute.proofs.lint import examine_own, referred_keys
from ruleroute.proofs.reasoner import Reasoner
from ruleroute.reasoning.comparer import Comparer

_NULL = r"NULL(?:::[\w ]+)?"
_LISTED_NULL = re.compile(rf"'[^']*'|(,\s*{_NULL}(?=\s*[]),])|(?<=[([])\s*{_NULL},\s*)", re.I)
_CODES = {
    LintCode.CONTRADICTION: Code.CONTRADICTION,
    LintCode.DEFAULT_REFUSED: Code.DEFAULT_REFUSED,
    LintCode.ACTION_REFUSED: Code.ACTION_REFUSED,
    LintCode.DEAD_VALUE: Code.DEAD_VALUE,
    LintCode.REDUNDANT: Code.REDUNDANT,
}
PROVEN = (Code.CHECK_NEVER_FALSE, *_CODES.values())


def proven(
    audited: AuditedSchema, reasoner: Reasoner, duplicates: Collection[TableConstraint]
) -> Iterator[Observation]:
    """`duplicates` have been reported as such."""
    referred = referred_keys(audited.schema, ())
    for table in audited.tables:
        constraints = reasoner.constraints(table.name)
        repeats = {id(constraints.rule_for(constraint)) for name, constraint in duplicates if name == table.name}
        rules = [routed for routed in constraints.rules if id(routed) not in repeats]
        for fault in examine_own(reasoner, table.name, None, rules, constraints, referred[table.name]).faults:
            if fault.code is LintCode.NEVER_FAILS:
                yield _never_false(audited, table, constraints, fault)
            elif fault.code in _CODES:
                yield _observed(audited, table, constraints.declared[fault.rules[0].rule.name], fault)


def _observed(audited: AuditedSchema, table: Table, constraint: Constraint, fault: Fault) -> Observation:
    seen = Observation(_CODES[fault.code], table.name, constraint, fault.message, statements=[], advice=fault.remedy)
    if isinstance(key := constraint.condition, ForeignKey) and fault.code is LintCode.ACTION_REFUSED:
        return replace(seen, decision=str(key.parent))  # they all keep its rows from being deleted
    if fault.code is not LintCode.REDUNDANT:
        return seen
    if not isinstance(constraint.condition, Predicate):  # its index may be wanted
        return replace(seen, confidence=LOW)
    # The fix of a CHECK that reads the clock or a table drops it, and then it stands for no other.
    if any(routed.reads.behaviour.clock or routed.reads.behaviour.hidden_reads for routed in fault.rules):
        return replace(seen, confidence=LOW)
    statements = audited.repairs.drop(table.name, constraint)
    return replace(seen, confidence=MEDIUM, caveats=(Caveat.HARMLESS,), statements=statements)


def _never_false(audited: AuditedSchema, table: Table, constraints: Constraints, fault: Fault) -> Observation:
    name = fault.rules[0].rule.name
    constraint = constraints.declared[name]
    test = constraint.condition
    assert isinstance(test, Predicate)
    seen = Observation(Code.CHECK_NEVER_FALSE, table.name, constraint, "", statements=[])
    if of_type := constraints.of_types.get(name):
        said = f"its domain {of_type.type} demands {test.expression.sql}: {fault.cause}"
        return replace(seen, evidence=said, advice="Correct the domain's CHECK.", decision=of_type.type)
    comparer = audited.comparer(table)
    mended = _without_listed_null(test, comparer)
    meant = [replace(constraint, condition=replace(test, expression=mended))] if mended else []
    adding = (sql for other in meant for sql in audited.adding(table.name, other))
    statements = [*audited.repairs.drop(table.name, constraint), *adding]
    # Without a name it cannot be dropped. The fix of an untrusted one looks for it, or brings it back as it was.
    if not constraint.name or constraint.spares_replication or not (constraint.validated or mended):
        statements = []
    return replace(
        seen,
        evidence=f"{called(constraint)} is {comparer.tidy(test.expression).sql}: {fault.cause}",
        rules=tuple(TableConstraint(table.name, other) for other in meant),
        statements=statements,
        advice="Take NULL out of the list: it passes anyway." if mended else "Write what it was meant to say.",
    )


def _without_listed_null(test: Predicate, comparer: Comparer) -> Expression | None:
    """The test as it was probably meant."""
    written = comparer.tidy(test.expression).sql
    sql = _LISTED_NULL.sub(lambda found: "" if found[1] else found[0], written)
    try:
        mended = comparer.language.parse(sql)
    except SqlError:
        return None
    return None if sql == written or any(node.op is Op.NULL for node in mended.tree.walk()) else comparer.tidy(mended)
