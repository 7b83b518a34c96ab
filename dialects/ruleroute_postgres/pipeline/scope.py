"""The names of a run's relations, and what each rule sees of the other tables in the run."""

from dataclasses import dataclass
from functools import cached_property

from ruleroute.model.checks import CheckPlan, TableCheck
from ruleroute.model.expression import Expression
from ruleroute.model.names import TableName
from ruleroute_postgres.conditions import own_rows, with_tables
from ruleroute_postgres.text import qualified, quote


@dataclass(frozen=True)
class Relation:
    """A named query: a CTE in a script, a temporary table or view in a run that stores."""

    name: str
    sql: str
    materialized: bool = True
    # Columns that are looked up once for each row of something else.
    indexes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Subject:
    """One table of the run."""

    check: TableCheck
    number: int
    group: int

    def __getitem__(self, part: str) -> str:
        return f"ruleroute_{self.number}_{part}"

    @property
    def alias(self) -> str:
        """Predicates call the row under test by the target's name."""
        return quote(self.check.name.name)

    @property
    def target(self) -> str:
        return own_rows(self.check.name, self.check.target)


@dataclass(frozen=True)
class Scope:
    plan: CheckPlan
    # Whether findings carry their row's key and values, or are only counted.
    labelled: bool

    @cached_property
    def subjects(self) -> dict[TableName, Subject]:
        checks = [(check, group) for group, members in enumerate(self.plan.groups) for check in members]
        return {check.name: Subject(check, number, group) for number, (check, group) in enumerate(checks, 1)}

    def incoming(self, reader: Subject, table: TableName) -> Subject | None:
        """The table's batch, if it is loaded along with the reader's."""
        other = self.subjects.get(table)
        return other if other and other.check.staged and reader.check.staged else None

    def seen_by(self, reader: Subject, expression: Expression) -> Expression:
        """The expression with its tables qualified, and as they will be once this run has loaded them."""

        def relation(table: TableName, aliased: bool) -> str:
            if not (other := self.incoming(reader, table)):
                return qualified(table)
            name = other["with_batch" if other.group == reader.group else "after"]
            return name if aliased else f"{name} AS {quote(table.name)}"

        return Expression(with_tables(expression, relation), expression.tree)
