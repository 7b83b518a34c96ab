"""Rules after classifying and routing."""

from dataclasses import dataclass
from enum import StrEnum

from ruleroute.model.conditions import Condition
from ruleroute.model.expression import Expression
from ruleroute.model.names import TableName
from ruleroute.model.rules import Rule, TableRules


class RuleClass(StrEnum):
    SINGLE_ROW = "single-row"
    TEMPORAL = "temporal"
    CROSS_ROW = "cross-row"
    CROSS_TABLE = "cross-table"


class Route(StrEnum):
    NOT_NULL = "not_null"
    CHECK = "check"
    UNIQUE = "unique"
    PRIMARY_KEY = "primary_key"
    EXCLUSION = "exclusion"
    FOREIGN_KEY = "foreign_key"
    PIPELINE = "pipeline"


@dataclass(frozen=True, slots=True)
class Behaviour:
    """What evaluating an expression depends on. Each text is a clause that can stand in a reason."""

    clock: str | None = None
    # Why the result can change with the session, or cannot be shown not to.
    unstable: str | None = None
    # What was taken on trust for want of column types.
    assumed: str | None = None
    # Tables that its functions read, each with the function's name.
    hidden_reads: tuple[tuple[TableName, str], ...] = ()
    aggregate: bool = False
    # (offset, message, remedy) for what is legal but probably not meant.
    doubts: tuple[tuple[int, str, str], ...] = ()
    # Not merely unproven: the engine itself holds that the result can change.
    mutable: bool = False


@dataclass(frozen=True, slots=True)
class Reads:
    """What a rule reads."""

    columns: tuple[str, ...] = ()
    tables: tuple[TableName, ...] = ()
    subquery: bool = False
    window: bool = False
    behaviour: Behaviour = Behaviour()


@dataclass(frozen=True, slots=True)
class RoutedRule:
    rule: Rule
    # The rule's own condition, or the constraint recognised in it; in the engine's SQL.
    condition: Condition
    where: Expression | None
    reads: Reads
    rule_class: RuleClass
    route: Route
    reason: str
    assumed: bool = False
    # Set unless the route is the pipeline.
    constraint_name: str = ""
    # A constraint that was made for it earlier is in dbt's way.
    must_go: bool = False

    @property
    def holds_batch(self) -> bool:
        """Whether an error of it holds the batch, and rejects no single row."""
        return bool(self.rule.batch) or self.reads.behaviour.aggregate


@dataclass(frozen=True, slots=True)
class RoutedTable:
    spec: TableRules
    rules: tuple[RoutedRule, ...]
    batch_rules: tuple[RoutedRule, ...] = ()

    @property
    def name(self) -> TableName:
        return self.spec.name

    @property
    def source(self) -> TableName:
        """The table whose rows are checked."""
        return self.spec.source or self.spec.name
