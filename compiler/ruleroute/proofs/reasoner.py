"""What the proofs of one command share: the schema, the solver, and the engines that run their rows."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from ruleroute.diagnostics import first_few
from ruleroute.engine import registry
from ruleroute.engine.capabilities import Embedded, ReadsDdl
from ruleroute.engine.session import Session
from ruleroute.model.conditions import Predicate
from ruleroute.model.names import TableName
from ruleroute.model.routes import RoutedTable
from ruleroute.project import Project
from ruleroute.proofs.constraints import Constraints, constraints_of
from ruleroute.proofs.guessing import guessed_columns
from ruleroute.proofs.prover import Prover
from ruleroute.proofs.tables import RowRule, RowTable
from ruleroute.proofs.trials import EmbeddedTrials, ServerTrials, Trials
from ruleroute.solver.solutions import Memory


@dataclass
class Reasoner:
    project: Project
    embedded: EmbeddedTrials
    # Whether rows are run on the project's database, if it has one.
    asks_server: bool = True

    @cached_property
    def trials(self) -> Trials:
        session = self.project.session
        return ServerTrials(session) if session and self.asks_server else self.embedded

    def table(self, name: TableName, versions: Sequence[RoutedTable] = ()) -> RowTable:
        """Where the schema lacks it, its rules give the columns."""
        project = self.project
        target = project.schema.tables.get(name)
        if target is None:
            return RowTable(
                name, guessed_columns(versions, project.written_in).columns, None, project.schema, project.engine
            )
        reader = registry.named(project.ddl.dialect) if project.ddl.dialect else project.engine
        columns = {c.name: ReadsDdl.of(reader).standalone(c, project.schema) for c in target.columns.values()}
        if reader.name != project.engine.name:  # its formulas are in another language
            columns = {name: replace(column, default=None, generated=None) for name, column in columns.items()}
        return RowTable(name, columns, target, project.schema, project.engine)

    def constraints(self, name: TableName) -> Constraints:
        schema = self.project.matcher.schema
        table = schema.tables.get(name)
        return constraints_of(table, schema, self.project.engine) if table else Constraints()

    def prover(self, table: RowTable, rules: Sequence[RowRule]) -> Prover:
        return Prover(table, rules, self.trials, self._memory)

    @cached_property
    def _memory(self) -> Memory:
        return Memory()

    def afresh(self) -> "Reasoner":
        """One whose answers do not depend on what has been asked before."""
        return replace(self)


def embedded_session() -> AbstractContextManager[Session]:
    engine = registry.embedded()
    return engine.connect(Embedded.of(engine).url(None))


@contextmanager
def reasoning(project: Project, *, asks_server: bool = True) -> Iterator[Reasoner]:
    with ExitStack() as stack:
        yield Reasoner(project, EmbeddedTrials(lambda: stack.enter_context(embedded_session())), asks_server)


def warn_of_guessed_types(project: Project, tables: Sequence[RoutedTable]) -> None:
    """A verdict may turn on a type: of whole numbers, `n > 0` and `n >= 1` say the same."""
    unknown = [table for table in tables if table.name not in project.schema.tables]
    judged = [
        (t, {name for r in t.rules if isinstance(r.condition, Predicate) for name in r.reads.columns}) for t in unknown
    ]
    names = [str(t.name) for t, read in judged if read & {*guessed_columns([t], project.written_in).untyped}]
    if names:
        said = f"the types in {first_few(names, 3)} are taken from the rules: a number may have any fraction"
        project.found.warn(said, remedy="To settle them, give --ddl or --db, or a `type` under `columns`.")
