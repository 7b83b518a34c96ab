"""Where a table's rules and its constraints disagree."""

from collections.abc import Iterator

from ruleroute.auditing.audited_schema import HIGH, MEDIUM, AuditedSchema, Observation
from ruleroute.comparing.comparer import Verdict
from ruleroute.model.codes import Code
from ruleroute.model.conditions import NotNull, Unique
from ruleroute.model.rules import Severity
from ruleroute.model.schema import Constraint, Table
from ruleroute.model.steps import Existing
from ruleroute.planning.existing import is_scaffold
from ruleroute.planning.matching import Matching


def drift(audited: AuditedSchema, table: Table, matching: Matching) -> Iterator[Observation]:
    for addition, meaning in matching.wanted.items():
        if addition not in matching.served and not addition.implied:
            doubtful = [other.label for other, verdict in matching.alike(meaning) if verdict is Verdict.UNKNOWN]
            wanted = Constraint(addition.name, addition.condition, addition.where)
            said = f"only the gate enforces the rule {addition.mark.rule}, so any other writer can break it"
            yield Observation(
                Code.RULE_WITHOUT_CONSTRAINT,
                table.name,
                wanted,
                said + "".join(f", unless {label} says the same" for label in doubtful[:1]),
                MEDIUM if doubtful else HIGH,
                ((table.name, Constraint(None, addition.condition, addition.where)),),
                audited.repairs.add(addition),
                "The rule is there already. `ruleroute apply` adds its constraint.",
                rule=addition.mark.rule,
                place=addition.place,
            )
    serving = set(matching.served.values())
    spoken_for = set(serving)
    for routed in matching.table.rules:
        rule, alike = routed.rule, dict(matching.alike(matching.comparer.meaning(routed.condition, routed.where)))
        spoken_for |= alike.keys()
        if isinstance(routed.condition, Unique) and routed.condition.primary:
            spoken_for |= {e for e in matching.existing if e.condition in [*map(NotNull, routed.reads.columns)]}
        if rule.is_strict:
            continue
        # What holds for all rows holds under a `where` too.
        alike |= dict(matching.alike(matching.comparer.meaning(routed.condition, None)))
        lets = f"tolerates {rule.tolerate}" if rule.severity is Severity.ERROR else f"is {rule.severity}"
        for existing, verdict in alike.items():
            # An E rule that says the same calls for the constraint, and a primary key for its NOT NULLs.
            is_needed = existing in serving or _is_in_key(existing, table)
            is_same = verdict is Verdict.SAME
            refuses = "refuses" if is_same else "may refuse"
            if existing.constraint.enforced:
                yield Observation(
                    Code.LENIENT_RULE_ENFORCED,
                    table.name,
                    existing.constraint,
                    f"the rule {rule.name} {lets}, but {existing.label} {refuses} its rows",
                    HIGH if is_same else MEDIUM,
                    ((table.name, existing.constraint),),
                    [] if is_needed or not is_same else audited.repairs.drop(table.name, existing.constraint),
                    "Make it a strict E rule" + ("." if is_needed else ", or else drop the constraint."),
                    rule=rule.name,
                    place=rule.place,
                )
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
                rules=((table.name, existing.constraint),),
                statements=[],
                advice="`ruleroute derive --merge` adds all such rules.",
                place=matching.table.spec.place,
            )


def _is_in_key(existing: Existing, table: Table) -> bool:
    return isinstance(existing.condition, NotNull) and existing.condition.column in table.primary_key
