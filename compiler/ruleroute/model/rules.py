"""Rules as the user wrote them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from enum import Enum, StrEnum, auto
from pathlib import Path
from typing import Literal

from ruleroute.diagnostics import Place
from ruleroute.model.batch import BatchTest, demand
from ruleroute.model.calendar import Calendar
from ruleroute.model.conditions import Condition, Exclusion, ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.conventions import Stated
from ruleroute.model.expression import Expression, Op
from ruleroute.model.names import TableName, fits
from ruleroute.model.patterns import Scope
from ruleroute.model.privacy import Classification, Policy, Stewardship
from ruleroute.model.renames import Renames

RULE_FILE_SUFFIXES = (".yml", ".yaml", ".json")


class Severity(StrEnum):
    ERROR = "E"
    WARNING = "W"
    INFO = "I"


class Origin(Enum):
    """Where a rule comes from. All but the first are implied by the target."""

    WRITTEN = auto()
    # A constraint, or anything else that reads only the row's own columns, such as a partition's bound.
    CONSTRAINT = auto()
    # What the way of loading demands.
    TARGET = auto()
    # That a value converts, or that a record has values at all. It alone judges rows that lack them.
    VALUES = auto()
    # What only a trial can tell, which a read-only run cannot make.
    PROBE = auto()


@dataclass(frozen=True, slots=True)
class Window:
    """How far back from now a column's value may lie."""

    column: str
    seconds: int


@dataclass(frozen=True, slots=True)
class Threshold:
    """A number of rows, or a percentage of the input."""

    amount: Decimal
    percent: bool

    def __str__(self) -> str:
        unit = "%" if self.percent else ""
        return f"{self.amount:f}{unit}"

    def admits(self, count: int, total: int) -> bool:
        return count * 100 <= self.amount * total if self.percent else count <= self.amount


@dataclass(frozen=True, slots=True)
class ExampleRow:
    values: Mapping[str, str | None]
    passes: bool
    place: Place


@dataclass(frozen=True, slots=True)
class Examples:
    """What `ruleroute test` holds a rule to."""

    rows: tuple[ExampleRow, ...] = ()
    route: str | None = None


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    condition: Condition
    place: Place
    # Of the condition and `where` alone, so it survives a rename or a change of severity.
    fingerprint: str
    severity: Severity = Severity.ERROR
    where: Expression | None = None
    message: str | None = None
    constraint: str | None = None
    route: Literal["pipeline", "constraint", "check"] | None = None
    tolerate: Threshold | None = None
    # Of a foreign key: parent and children load together or not at all.
    reject_parent: bool = False
    origin: Origin = Origin.WRITTEN
    # Of a rule on the batch as a whole. Its condition then only names the column that is measured, if there is one.
    batch: BatchTest | None = None
    tags: tuple[str, ...] = ()
    # Who hears of its failures, where that is not the table's owner.
    owner: str | None = None
    examples: Examples = field(default=Examples(), compare=False, repr=False)
    # Where a key's value stands ("route"), or a bare column ("column age", "parent code").
    places: Mapping[str, Place] = field(default_factory=dict, compare=False)

    @property
    def is_strict(self) -> bool:
        """Whether every finding rejects its row."""
        return self.severity is Severity.ERROR and self.tolerate is None

    def place_of(self, part: str) -> Place:
        return self.places.get(part, self.place)

    @property
    def description(self) -> str:
        """What is wrong with a row that breaks the rule: the message, where the user wrote none."""
        if self.batch:
            column = self.condition.column if isinstance(self.condition, NotNull) else ""
            return demand(self.batch, column)
        match self.condition:
            case NotNull(column):
                return f"{column} is NULL"
            case Predicate(expression, fails_on):
                return expression.sql if fails_on else f"expected {expression.sql}"
            case Unique(keys, primary, max_occurrence=limit):
                if limit > 1:
                    fault = f"occurs more than {limit} times"
                elif primary:
                    fault = "is NULL or not unique"
                else:
                    fault = "is not unique"
                return f"({', '.join(key.sql for key in keys)}) {fault}"
            case ForeignKey(columns, parent):
                return f"({', '.join(columns)}) has no match in {parent}"
            case Exclusion(keys):
                return f"({', '.join(key.sql for key in keys)}) conflicts with another row"


@dataclass(frozen=True, slots=True)
class Publication:
    """SQL that is run once a batch has passed the gate. It may hold placeholders."""

    texts: tuple[str, ...]
    dialect: str


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The batch is all there is, so the target's other rows are missing."""

    # By column, what a missing row is marked with. Without any, it is deleted.
    marks: Mapping[str, Expression]
    max_missing_rate: Threshold

    @property
    def constants(self) -> list[str]:
        """The columns whose mark is the same in every run."""
        varying = (Op.CALL, Op.CLOCK, Op.NAME, Op.OWN)
        return [name for name, mark in self.marks.items() if not any(node.op in varying for node in mark.tree.walk())]


MATERIALIZATIONS = ("table", "view", "incremental", "snapshot", "seed", "materialized_view")


@dataclass(frozen=True, slots=True)
class TableRules:
    name: TableName
    place: Place
    rules: tuple[Rule, ...]
    project: str | None = None
    source: TableName | None = None
    key: tuple[str, ...] = ()
    stewardship: Stewardship = field(default_factory=Stewardship)
    gate_batch: bool = False
    max_reject_rate: Threshold | None = None
    # By the target's column: an expression on the source.
    mapping: Mapping[str, Expression] = field(default_factory=dict)
    classified: Mapping[str, Classification] = field(default_factory=dict)
    # What a pattern for many tables marks as PII, though this one may lack it. A source or an old run may have it.
    loose_marks: frozenset[str] = frozenset()
    # It has PII metadata and nothing else, so it is checked only when it is named.
    only_described: bool = False
    upsert: bool = False
    snapshot: Snapshot | None = None
    match: tuple[str, ...] = ()
    # Rows with the same values in these load all or not at all.
    together: tuple[str, ...] = ()
    # Identical rows of a batch count once. With `latest`, so do those with one `match`.
    collapse: bool = False
    latest: bool = False
    newer_by: str | None = None
    corrections: Window | None = None
    batch_column: str | None = None
    # By the column's name: its type, for a run that has no other way to know it.
    types: Mapping[str, str] = field(default_factory=dict)
    # Its files, as paths or patterns from the rule file's folder.
    files: tuple[Path, ...] = ()
    # A run goes on without it if it has no file.
    optional: bool = False
    sheet: str | None = None
    encoding: str | None = None
    stated: Stated = field(default_factory=Stated)
    ignored_columns: tuple[str, ...] = ()
    # Whether sys_error and its like are written. None leaves it to whether a table has all three.
    counters: bool | None = None
    batch_rules: tuple[Rule, ...] = ()
    calendar: Calendar = field(default_factory=Calendar)
    publish: Publication | None = None
    tags: tuple[str, ...] = ()
    # How dbt builds it, if dbt does.
    materialized: str | None = None
    # The pattern that has matched its schema, which makes that a tenant.
    tenancy: str | None = None
    # Its rules name its schema outright, so they may not say the same as another tenant's.
    names_own_schema: bool = False
    places: Mapping[str, Place] = field(default_factory=dict, compare=False)

    @property
    def dating_columns(self) -> tuple[str, ...]:
        """Those that tell whether an update comes too late."""
        names = []
        if self.newer_by:
            names.append(self.newer_by)
        if self.corrections and self.corrections.column not in names:
            names.append(self.corrections.column)
        return tuple(names)

    def inputs_of(self, columns: Iterable[str]) -> set[str]:
        """The names under which a source gives these columns of the target."""
        names = set()
        for column in columns:
            value = self.mapping.get(column)
            names |= {node.text for node in value.tree.walk() if node.op is Op.NAME} if value else {column}
        return names

    @property
    def has_work(self) -> bool:
        """Whether a check has anything to do with it, unless the command line gives it a source."""
        return bool(self.rules or self.batch_rules or self.source or self.files)

    @property
    def owner(self) -> str | None:
        return self.stewardship.owner

    @property
    def rule_owners(self) -> dict[str, str]:
        """By their names, of the rules that have one of their own."""
        return {rule.name: rule.owner for rule in (*self.rules, *self.batch_rules) if rule.owner}

    @property
    def tenant(self) -> str | None:
        return self.name.schema if self.tenancy else None

    @property
    def folder(self) -> Path:
        """From which its `files` are taken."""
        return Path(self.places.get("file", self.place).file).parent


@dataclass(frozen=True, slots=True)
class Ignore:
    """Findings of an audit, or problems of `lint`, that are accepted. All but the reason are shell patterns."""

    code: str
    table: str
    columns: tuple[str, ...]
    reason: str
    place: Place
    rules: tuple[str, ...] = ()
    group: str = "*"

    def names_table(self, table: str) -> bool:
        return fits(self.table, table) or fits(self.table, table.partition(".")[2])


@dataclass(frozen=True, slots=True)
class RuleSet:
    dialect: str
    tables: tuple[TableRules, ...]
    ddl: tuple[Path, ...] = ()
    ignores: tuple[Ignore, ...] = ()
    policy: Policy = field(default_factory=Policy)
    lint_ignores: tuple[Ignore, ...] = ()
    # Of the entries that the tables have their rules from.
    scopes: tuple[Scope, ...] = ()
    # What --schema-map has renamed, for the names that come from elsewhere.
    renames: Renames = field(default_factory=Renames)

    @property
    def has_marks(self) -> bool:
        """Whether anything may have to be masked."""
        policy = self.policy
        said = [
            *(c for table in self.tables for c in table.classified.values()),
            *(t.gives for t in policy.transformations),
        ]
        is_recorded = any(table.stewardship.row_selection or table.loose_marks for table in self.tables)
        return bool(policy.models) or is_recorded or any(classification.is_masked for classification in said)
