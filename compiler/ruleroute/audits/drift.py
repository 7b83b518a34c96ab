"""Where a table's rules and its constraints disagree."""

from collections.abc import Iterator

from ruleroute.audits.audited_schema import AuditedSchema
from ruleroute.audits.observations import EVERYWHERE, HIGH, MEDIUM, Observation, TableConstraint
from ruleroute.migrations.plan.existing import is_scaffold
from ruleroute.migrations.plan.matching import Matching
from ruleroute.model.codes import Code
from ruleroute.model.conditions import Condition, NotNull, Unique
from ruleroute.model.rules import Rule, Severity
from ruleroute.model.schema import Constraint, Table
from ruleroute.model.steps import Existing
from ruleroute.reasoning.comparer import Verdict


def drift(audited: AuditedSchema, table: Table, matching: Matching) -> Iterator[Observation]:
    yield from _rules_without_constraint(audited, table, matching)
    spoken_for = set(matching.served.values())
    for routed in matching.table.rules:
        alike = dict(matching.alike(matching.comparer.meaning(routed.condition, routed.where)))
        spoken_for |= alike.keys()
        if isinstance(routed.condition, Unique) and routed.condition.primary:
            spoken_for |= {e for e in matching.existing if e.condition in [*map(NotNull, routed.reads.columns)]}
        if routed.rule.is_strict:
            continue
        # What holds for all rows holds under a `where` too.
        alike |= dict(matching.alike(matching.comparer.meaning(routed.condition, None)))
        for existing, verdict in alike.items():
            if existing.constraint.enforced and not _asks_for_more(audited, table, routed.condition, existing):
                # An E rule that says the same calls for the constraint, and a primary key for its NOT NULLs.
                is_needed = existing in matching.served.values() or _is_in_key(existing, table)
                yield _lenient_rule(audited, table, routed.rule, existing, verdict, is_needed=is_needed)
    # A table that is only watched, as after `audit --write`, makes no claim to have rules for its constraints.
    severities = {routed.rule.severity for routed in matching.table.rules}
    if Severity.ERROR in severities or not severities:
        yield from _constraints_without_rule(audited, table, matching, spoken_for)


def _asks_for_more(audited: AuditedSchema, table: Table, condition: Condition, existing: Existing) -> bool:
    """A primary key is worth watching beside a unique key that takes NULL."""
    if not (isinstance(condition, Unique) and condition.primary and isinstance(existing.condition, Unique)):
        return False
    return not audited.mandatory(table).issuperset(condition.columns or ())


def _rules_without_constraint(audited: AuditedSchema, table: Table, matching: Matching) -> Iterator[Observation]:
    for addition, meaning in matching.wanted.items():
        if addition in matching.served or addition.implied:
            continue
        said = f"only the gate enforces the rule {addition.mark.rule}, so any other writer can break it"
        confidence = HIGH
        if doubtful := [other.label for other, verdict in matching.alike(meaning) if verdict is Verdict.UNKNOWN]:
            said += f", unless {doubtful[0]} says the same"
            confidence = MEDIUM
        yield Observation(
            Code.RULE_WITHOUT_CONSTRAINT,
            table.name,
            Constraint(addition.name, addition.condition, addition.where),
            said,
            confidence=confidence,
            rules=(TableConstraint(table.name, Constraint(None, addition.condition, addition.where)),),
            statements=audited.repairs.add(addition),
            advice="The rule is there already. `ruleroute apply` adds its constraint.",
            rule=addition.mark.rule,
            place=addition.place,
        )


def _lenient_rule(
    audited: AuditedSchema, table: Table, rule: Rule, existing: Existing, verdict: Verdict, *, is_needed: bool
) -> Observation:
    is_same = verdict is Verdict.SAME
    lets = f"tolerates {rule.tolerate}" if rule.severity is Severity.ERROR else f"is {rule.severity}"
    refuses = "refuses" if is_same else "may refuse"
    confidence = HIGH if is_same else MEDIUM
    statements = audited.repairs.drop(table.name, existing.constraint) if is_same and not is_needed else []
    advice = "Make it a strict E rule." if is_needed else "Make it a strict E rule, or else drop the constraint."
    return Observation(
        Code.LENIENT_RULE_ENFORCED,
        table.name,
        existing.constraint,
        f"the rule {rule.name} {lets}, but {existing.label} {refuses} its rows",
        confidence=confidence,
        rules=(TableConstraint(table.name, existing.constraint),),
        statements=statements,
        advice=advice,
        rule=rule.name,
        place=rule.place,
    )


def _constraints_without_rule(
    audited: AuditedSchema, table: Table, matching: Matching, spoken_for: set[Existing]
) -> Iterator[Observation]:
    own = set(audited.schema.own_constraints(table))
    inherited = {name for above in audited.schema.ancestors(table) for name, c in above.columns.items() if c.not_null}
    for existing in matching.existing:
        condition = existing.condition
        is_own = condition.column not in inherited if isinstance(condition, NotNull) else existing.constraint in own
        if is_own and existing not in spoken_for and not (is_scaffold(existing) or _is_in_key(existing, table)):
            yield Observation(
                Code.CONSTRAINT_WITHOUT_RULE,
                table.name,
                existing.constraint,
                f"no rule says what {existing.label} enforces",
                rules=(TableConstraint(table.name, existing.constraint),),
                statements=[],
                advice="`ruleroute derive --merge` adds all such rules.",
                place=matching.table.spec.place,
                decision=EVERYWHERE,
            )


def _is_in_key(existing: Existing, table: Table) -> bool:
    return isinstance(existing.condition, NotNull) and existing.condition.column in table.primary_key
