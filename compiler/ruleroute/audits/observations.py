"""What the parts of an audit report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ruleroute.diagnostics import Place
from ruleroute.model.audit_results import Evidence
from ruleroute.model.codes import Code
from ruleroute.model.conditions import (
    Condition,
    Exclusion,
    ForeignKey,
    NotNull,
    Unique,
)
from ruleroute.model.names import TableName
from ruleroute.model.routes import Route
from ruleroute.model.schema import Constraint

HIGH = "high"
MEDIUM = "medium"
LOW = "low"
CONFIDENCES = (HIGH, MEDIUM, LOW)
# As a `decision`: all the findings of the code are one.
EVERYWHERE = "*"


class TableConstraint(NamedTuple):
    table: TableName
    constraint: Constraint


@dataclass(frozen=True)
class Observation:
    """A finding before its fix is spelled out."""

    code: Code
    table: TableName
    # What it is about: the constraint that is there, or the one that is not.
    constraint: Constraint
    evidence: str
    confidence: str = HIGH
    # The rules to paste. Unless there are `statements`, their constraints are the fix.
    rules: tuple[TableConstraint, ...] = ()
    statements: Sequence[str] | None = None
    advice: str = ""
    # It is only a proposal, which nobody has declared yet.
    proposed: bool = False
    # The rule that it is about.
    rule: str | None = None
    place: Place | None = None
    # What its findings in several tables have in common, if they are one decision and their columns do not show that.
    decision: str | None = None
    partitions: tuple[TableName, ...] = ()
    # Why it may be better left as it is.
    caveats: tuple[str, ...] = ()
    # Of a guess that is scored.
    score: float | None = None
    signals: tuple[Evidence, ...] = ()
    violations: int | None = None
    violations_sql: str | None = None
    # The columns whose values it spells out.
    lists: tuple[str, ...] = ()
    examples: Sequence[Mapping[str, str | None]] = field(default=(), compare=False)


def proposal(code: Code, table: TableName, condition: Condition, evidence: str, confidence: str) -> Observation:
    constraint = Constraint(None, condition)
    return Observation(
        code,
        table,
        constraint,
        evidence,
        confidence=confidence,
        rules=(TableConstraint(table, constraint),),
        proposed=True,
    )


def route_of(constraint: Constraint) -> Route:
    match constraint.condition:
        case NotNull() if constraint.where is None:
            return Route.NOT_NULL
        case Unique(primary=primary):
            return Route.PRIMARY_KEY if primary else Route.UNIQUE
        case ForeignKey():
            return Route.FOREIGN_KEY
        case Exclusion():
            return Route.EXCLUSION
    return Route.CHECK


def called(constraint: Constraint) -> str:
    return constraint.name or "a constraint without a name"
