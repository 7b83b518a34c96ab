"""Findings that are one decision, and the order in which those are worth taking."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import log10

from ruleroute.audits.observations import CONFIDENCES, EVERYWHERE, HIGH, LOW, MEDIUM, Observation
from ruleroute.model.audit_results import AuditFinding, Group
from ruleroute.model.codes import Code
from ruleroute.model.conditions import ForeignKey

# How much it can cost to leave a finding as it is, by the level of its code.
_HARM = {"error": 1.0, "warning": 0.55, "note": 0.25}
_HARM_OF = {
    Code.MISSING_FOREIGN_KEY: 0.8,
    Code.NO_KEY: 0.9,
    Code.LINK_WITHOUT_KEY: 0.7,
    Code.NOT_VALIDATED: 0.7,
    Code.CROSSES_TENANTS: 0.7,
    Code.WRONG_TYPE: 0.65,
    Code.CHECK_READS_CLOCK: 0.35,
    Code.ALWAYS_UNIQUE: 0.45,
    Code.DUPLICATE: 0.45,
}
_CERTAINTY = {HIGH: 1.0, MEDIUM: 0.7, LOW: 0.2}
# Each further entry of a code counts for this much of the last, so that one kind does not hide all others.
_REPEATED = 0.95
_OF_CAVEAT = 0.4
# These are about one table's own rows, rules or CHECKs, whatever its columns are called.
_OF_ONE_TABLE = (
    Code.NEAR_MISS,
    Code.FEW_VALUES,
    Code.REWRITABLE,
    Code.DEAD_VALUE,
    Code.REDUNDANT,
    Code.CHECK_READS_CLOCK,
)


def group_of(seen: Observation, columns: Sequence[str]) -> str:
    """Users store it in ignores, so it has nothing that changes from day to day."""
    key = seen.constraint.condition
    subject = ",".join(columns)
    if seen.decision == EVERYWHERE:
        return seen.code.value
    if seen.decision:
        subject = seen.decision
    elif not subject:
        subject = str(seen.table)
    elif seen.code.level == "error" or seen.code in _OF_ONE_TABLE:
        subject = f"{seen.table}({subject})"
    elif isinstance(key, ForeignKey):
        # It is one decision across schemas, and however a table spells the column.
        subject = f"{subject}->{'itself' if key.parent == seen.table else key.parent.name}".lower()
    return f"{seen.code}:{subject}"


def ranked(findings: Sequence[AuditFinding]) -> tuple[Group, ...]:
    """The one most worth doing first."""
    members: dict[str, list[AuditFinding]] = defaultdict(list)
    for finding in findings:
        members[finding.group].append(finding)
    earlier: Counter[str] = Counter()
    groups = []
    for listed in sorted(members.values(), key=_worth, reverse=True):
        code = listed[0].code
        group = Group(
            name=listed[0].group,
            code=code,
            confidence=min((finding.confidence for finding in listed), key=CONFIDENCES.index),
            tables=tuple(dict.fromkeys(finding.table for finding in listed)),
            priority=round(_worth(listed) * _REPEATED ** min(earlier[code], 20), 3),
        )
        earlier[code] += 1
        groups.append(group)
    return tuple(sorted(groups, key=lambda group: (group.confidence == LOW, -group.priority)))


def _worth(findings: Sequence[AuditFinding]) -> float:
    code = Code(findings[0].code)
    certainty = max(_certainty(one) * _OF_CAVEAT ** len(one.caveats) for one in findings)
    tables = len({one.table for one in findings if one.confidence != LOW}) or 1
    return _HARM_OF.get(code, _HARM[code.level]) * certainty * (1 + min(log10(tables), 1) / 5)


def _certainty(finding: AuditFinding) -> float:
    """Rows that break a guess are a harm in themselves, so its confidence alone counts."""
    score = None if finding.code == Code.NEAR_MISS else finding.score
    return _CERTAINTY[finding.confidence] * (score or 1)
