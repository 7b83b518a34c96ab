"""What an engine may do besides checking tables. Its dialect or its session inherits from each that it has.

A command asks for one as in `Migrates.of(session)`, which refuses if the engine lacks it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from ruleroute.diagnostics import Diagnostics
from ruleroute.engine.capability import Capability
from ruleroute.engine.lineage import LineageFacts
from ruleroute.engine.profiler import Profiler
from ruleroute.engine.rollout import LockPolicy, Migrator, Offenders, Repairs, Rollout
from ruleroute.files import TextFile
from ruleroute.model.check_plan import CheckPlan
from ruleroute.model.conditions import Condition, Unique
from ruleroute.model.expression import Expression
from ruleroute.model.feeds import ArrowStream, FileFeed, Scanned, SimpleLines
from ruleroute.model.names import TableName
from ruleroute.model.queries import Query
from ruleroute.model.rights import Right
from ruleroute.model.routes import RoutedRule
from ruleroute.model.schema import Column, Schema, Table
from ruleroute.model.stamps import stamp_columns
from ruleroute.model.steps import Action, Addition
from ruleroute.model.trials import Demand, Moved, Outcome, Row, RowTest, Tried
from ruleroute.model.value_types import Type
from ruleroute.store.archive import Archive
from ruleroute.store.store import Store

# Of a dialect


class ReadsFiles(Capability, ABC):
    ability = "read files"
    remedy = "Put the rows into a table, and name that with --source."

    # What a file's values are staged as.
    text_column: Column
    # And its lines' numbers.
    number_column: Column

    @property
    def stamp_columns(self) -> dict[str, Column]:
        return stamp_columns(self.text_column, self.number_column)


class ReadsDdl(Capability, ABC):
    ability = "read DDL"
    remedy = "Give --db."

    @abstractmethod
    def code_page(self, ddl: bytes) -> str | None:
        """The encoding that a DDL file names for itself, if it does."""

    @abstractmethod
    def read_ddl(self, files: Sequence[TextFile], default_schema: str, found: Diagnostics) -> Schema:
        """A statement that could hold a constraint and is not understood is an error in `found`."""

    @abstractmethod
    def statements(self, file: TextFile) -> Iterator[tuple[str, int]]:
        """Each statement of a script, or each batch, with its offset."""

    def standalone(self, column: Column, schema: Schema) -> Column:
        """For another engine to judge values by: in a type that needs no schema to be understood, with its limits."""
        return column


class TypesColumns(Capability, ABC):
    """It can check rows for a table that only DDL or the rules describe."""

    ability = "check rows for a table that it does not have"

    @abstractmethod
    def column_for(self, name: str, kind: Type) -> Column:
        """In one of its own types."""

    @abstractmethod
    def can_judge(self, column: Column) -> bool:
        """Whether it can tell which values a column of any engine takes."""


class Embedded(TypesColumns, ABC):
    """It runs in this process. Its sessions are ScansFiles."""

    ability = "run without a server"

    @abstractmethod
    def url(self, store: Path | None) -> str:
        """For a session without a database, which keeps its runs in that folder."""

    @abstractmethod
    def with_memory_limit(self, url: str, size: str) -> str: ...


class HoldsConstraints(Capability, ABC):
    ability = "turn rules into constraints"

    @abstractmethod
    def obstacle(self, table: TableName, condition: Condition, where: Expression | None, schema: Schema) -> str | None:
        """Why this engine cannot hold the condition as a constraint, if it cannot.

        Raises SqlError if it cannot even check it.
        """

    @abstractmethod
    def can_be_referenced(self, key: Unique, *, mandatory: bool) -> bool:
        """Whether a foreign key may point at this unconditional key."""

    @abstractmethod
    def rollout(self, schema: Schema, *, discreet: bool = False, portable: bool = False) -> Rollout:
        """With `discreet`, its scripts and revisions keep back any error that could quote a row."""

    @abstractmethod
    def on_version(self, schema: Schema, version: int) -> Schema:
        """As if a server of that version held it."""

    @abstractmethod
    def repairs(self, schema: Schema) -> Repairs: ...

    @abstractmethod
    def zero(self, column: Column) -> str:
        """As SQL that a column of numbers can be compared with."""


class WritesHooks(Capability, ABC):
    ability = "write a post-hook for dbt"
    remedy = "Make the models incremental, or declare the constraints in their contracts."

    @abstractmethod
    def hook(self, additions: Sequence[Addition], schema: Schema, backup_suffix: str, *, discreet: bool) -> list[str]:
        """Statements that give a table the constraints that it lacks, in the transaction that has built it.

        The table that it replaces is still there, with `backup_suffix` at the end of its name.
        """


class WritesScripts(Capability, ABC):
    ability = "write the checks as a script"
    remedy = "Run `ruleroute check`."

    @abstractmethod
    def checks_script(self, plan: CheckPlan) -> str: ...


class TracesLineage(Capability, ABC):
    ability = "trace PII through queries"

    lineage: LineageFacts


# Of a session


class StoresRuns(Capability, ABC):
    ability = "store runs or read stored ones"
    remedy = "Run `ruleroute check --no-store`."

    # Its batches are StoredBatches.

    @abstractmethod
    def stored(self, store: str) -> AbstractContextManager[Archive]: ...

    @abstractmethod
    def changing(self, store: str, action: str) -> AbstractContextManager[Store]:
        """For writes outside a run. The action is for the message of an error."""


class SurveysText(Capability, ABC):
    ability = "tell a column's type by its values"

    @abstractmethod
    def shapes(self, feed: FileFeed, column: str, *, only_numbers: bool) -> Mapping[str, int]:
        """One value for each way in which the column is written, digits aside, and how many are written so."""


class ScansFiles(SurveysText, ABC):
    """It reads rows where they are. Its batches are SplitBatches."""

    ability = "split a file into the rows that pass and the others"
    remedy = (
        "Leave out --db, and give the schema as --ddl. Or export the rejected rows of a load with `findings --rows`."
    )
    # Private, and gone with the session.
    folder: Path

    @abstractmethod
    def scan_lines(self, lines: SimpleLines) -> Scanned | None:
        """None unless it finds just those records."""

    @abstractmethod
    def scan_parquet(self, copy: Path, name: str, nulls: Sequence[str]) -> Scanned:
        """Raises InputError if the file is damaged."""

    @abstractmethod
    def scan_frame(self, frame: ArrowStream) -> Scanned:
        """Its last column numbers its rows from 0. It is read many times."""

    @abstractmethod
    def values(self, scanned: Scanned) -> Iterator[Sequence[Any]]:
        """Each row's line and then its texts, in order. An array is written as JSON."""


class Loads(Capability, ABC):
    ability = "load or publish rows"
    remedy = "Run `ruleroute check`."

    # Its batches are LoadedBatches.

    @abstractmethod
    def qualified(self, table: TableName) -> str:
        """For the statements of `publish`."""

    @abstractmethod
    def lacking_rights(self, plan: CheckPlan, rights: Sequence[Right], store: str) -> list[str]:
        """GRANT statements for those of the rights that the role lacks, and for what else this engine needs."""


class VouchesForConstraints(ABC):
    """No row gets past a NOT NULL, or past a CHECK that its catalog has as validated."""

    @abstractmethod
    def cannot_change(self, rule: RoutedRule, table: Table, schema: Schema) -> bool:
        """Whether its verdict on a row is still the one that the row got when it was written."""


class Migrates(Capability, ABC):
    ability = "change a live schema"

    @abstractmethod
    def offenders(self, additions: Sequence[Addition], schema: Schema) -> Mapping[Addition, Offenders]: ...

    @abstractmethod
    def excluding_other_migrations(self) -> AbstractContextManager[None]:
        """Raises RunError if another one is under way."""

    @abstractmethod
    def missing_rights(self, actions: Sequence[Action], schema: Schema, quarantine_in: str | None) -> list[str]:
        """Each as a noun phrase. It takes no lock."""

    @abstractmethod
    def migrate(
        self, schema: Schema, lock_policy: LockPolicy, report: Callable[[str], None]
    ) -> AbstractContextManager[Migrator]: ...


class TriesRows(Capability, ABC):
    """Its methods leave nothing behind. They raise SqlError where the engine refuses the SQL, or gives up."""

    ability = "try rules on rows"

    @abstractmethod
    def try_rows(self, table: Table, tests: Sequence[RowTest], rows: Sequence[Row]) -> Sequence[Tried]:
        """As a check would. The table need not exist, and each row has just its columns."""

    @abstractmethod
    def count_moved(self, table: TableName, before: Sequence[Demand], after: Sequence[Demand], schema: Schema) -> Moved:
        """Of the table's own rows: those that meet all the demands on one side, and not on the other."""


class TriesConstraints(Capability, ABC):
    ability = "try constraints on rows"

    @abstractmethod
    def try_constraint(self, table: Table, test: RowTest, rows: Sequence[Row]) -> Sequence[Outcome]:
        """By inserting each into a temporary table that has it. Raises SqlError if there can be no such table."""


class ReadsViews(Capability, ABC):
    ability = "read views"

    @abstractmethod
    def views(self, among: Collection[TableName]) -> Mapping[TableName, str | None]:
        """The statement that would create each, where the user may read it."""


class Inspects(ReadsViews, ABC):
    ability = "profile rows"

    @abstractmethod
    def profiler(self, schema: Schema) -> Profiler: ...

    @abstractmethod
    def texts(self, table: TableName, columns: Sequence[str]) -> Sequence[Sequence[str | None]]:
        """All rows of a small table, as text."""

    @abstractmethod
    def held_queries(self) -> Sequence[Query]:
        """Those of the users' views, routines, triggers and policies, as far as their text can be read."""

    def sent_queries(self, found: Diagnostics) -> Sequence[Query]:
        """Those that the server remembers, ruleroute's own among them. What stands in the way is a warning."""
        return ()
