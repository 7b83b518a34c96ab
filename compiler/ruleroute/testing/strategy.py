"""Rows that keep to a table's rules. Hypothesis draws each value, and the solver mends those that do not fit."""

import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from hypothesis import reject
from hypothesis import strategies as st

from ruleroute.checks.table_names import find_table
from ruleroute.diagnostics import closest, refusal
from ruleroute.engine import registry
from ruleroute.engine.ddl import Ddl
from ruleroute.engine.session import Session
from ruleroute.model.conditions import Predicate
from ruleroute.model.expression import Op, SqlError
from ruleroute.model.names import TableName
from ruleroute.model.routes import RoutedRule
from ruleroute.model.rules import Severity
from ruleroute.model.schema import Constraint, Table
from ruleroute.model.trials import Row, Tried
from ruleroute.project import Project, open_project
from ruleroute.proofs.constraints import constraints_of
from ruleroute.proofs.faults import names
from ruleroute.proofs.goals import Goal
from ruleroute.proofs.lint import rules_of
from ruleroute.proofs.prover import Doubt, Proof, Prover, Witness
from ruleroute.proofs.reasoner import Reasoner, embedded_session
from ruleroute.proofs.tables import RowRule, RowTable
from ruleroute.proofs.trials import EmbeddedTrials, ServerTrials
from ruleroute.rules.file.paths import as_rules, optional_rules, required_rules
from ruleroute.solver.terms import SORTS
from ruleroute.solver.values import Value
from ruleroute.support.arguments import Database, Paths, Rules, SchemaMap, Vars, as_paths, as_url, checked
from ruleroute.testing.values import values


class _Trials(EmbeddedTrials):
    """A strategy is never closed, so it keeps no connection to a server: it makes one for what only that can run."""

    def __init__(self, url: str | None) -> None:
        super().__init__(self._open)
        self.url = url

    def _open(self) -> Session:
        stack = ExitStack()
        session = stack.enter_context(embedded_session())
        weakref.finalize(self, stack.close)
        return session

    def run(self, table: RowTable, rules: Sequence[RowRule], rows: Sequence[Row]) -> Sequence[Tried]:
        try:
            return super().run(table, rules, rows)
        except SqlError:
            if self.url is None:
                raise
        with registry.for_url(self.url).connect(self.url) as session:
            return ServerTrials(session).run(table, rules, rows)


@checked
def rows(
    rules: Rules | None,
    table: str,
    *,
    ddl: Paths | None = None,
    db: Database | None = None,
    breaking: str | None = None,
    vars: Vars | None = None,
    schema_map: SchemaMap | None = None,
) -> st.SearchStrategy[dict[str, Any]]:
    """Dicts that pass every single-row E rule and constraint of the table, or break just the rule that is named."""
    url = as_url(db)
    named = as_rules(rules, vars, schema_map)
    files = optional_rules(named) if ddl or db else required_rules(named)
    with open_project(files, url, Ddl(as_paths(ddl)), purpose="audit") as project:
        reasoner = Reasoner(project, _Trials(url), asks_server=False)
        described, routed = _table(project, reasoner, table)
    maker = _RowMaker.of(reasoner, described, routed, breaking)
    return st.composite(maker.draw)()


def _table(project: Project, reasoner: Reasoner, written: str) -> tuple[RowTable, list[RoutedRule]]:
    engine = project.engine
    specs = {table.name: table.spec for table in project.tables}
    name = find_table(written, specs, project.schema, engine.lexicon, registry.name_key(project.written_in, engine))
    own = next((table for table in project.tables if table.name == name), None)
    rules = rules_of(project, own, reasoner.constraints(name))
    return reasoner.table(name, [own] if own else []), [*rules, *_partitioning(project, name)]


def _partitioning(project: Project, name: TableName) -> list[RoutedRule]:
    """That some partition takes the row. One by a hash is taken to."""
    table = project.schema.tables.get(name)
    bounds = project.schema.bounds(table) if table else None
    if not (table and bounds) or any(node.op is Op.CALL for bound in bounds for node in bound.tree.walk()):
        return []
    test = project.engine.language.parse(f"({' OR '.join(f'({bound.sql})' for bound in bounds)}) IS TRUE")
    bounded = Table(name, table.columns, (Constraint("partition", Predicate(test, fails_on=False)),))
    return constraints_of(bounded, project.schema, project.engine).rules


@dataclass(frozen=True)
class _RowMaker:
    reasoner: Reasoner
    table: RowTable
    # Those that take the solver.
    groups: Sequence[Sequence[RowRule]]
    broken: RowRule | None
    # Whether the broken rule can be false, and need not raise an error.
    can_be_false: bool
    columns: dict[str, st.SearchStrategy[Value]]
    # Those that only the database may fill.
    left_out: set[str]

    @staticmethod
    def of(reasoner: Reasoner, table: RowTable, routed: Sequence[RoutedRule], breaking: str | None) -> "_RowMaker":
        rules = table.row_rules(routed)
        broken = _named(breaking, rules, routed) if breaking else None
        kept = [rule for rule in rules if rule is broken or rule.rule.severity is Severity.ERROR]
        groups = [group for group in table.groups(kept) if broken in group or not all(rule.is_plain for rule in group)]
        can_be_false = True
        columns: dict[str, st.SearchStrategy[Value]] = {}
        required = {rule.columns[0] for rule in kept if rule.is_plain and rule is not broken}
        for group in groups:
            prover = reasoner.prover(table, group)
            if broken in group and broken:
                can_be_false = not prover.is_impossible(_goals(prover, group, broken, can_be_false=True))
            _require_row(prover, _goals(prover, group, broken, can_be_false=can_be_false), broken)
            is_guessed = any(prover[rule].guesses for rule in group)
            for name in prover.columns:
                nodes = [node for rule in group if name in rule.columns for node in prover[rule].nodes]
                columns[name] = values(table.domain(name), nodes, only_ascii=is_guessed)
        left_out = {name for name, c in table.columns.items() if c.generated or (c.sequenced and name not in columns)}
        for name in (name for name in table.columns if name not in columns and name not in left_out):
            domain = table.domain(name)
            if domain.family in SORTS or domain.samples():
                columns[name] = values(domain, (), only_ascii=False)
            elif name not in required:
                columns[name] = st.none()
            elif table.columns[name].default is None:
                said = f"no value can be made for {name}, of the type {table.columns[name].storage}"
                raise refusal(said, remedy="Give the column a default, or let it be NULL.")
        for name in columns.keys() - required:
            columns[name] = _sometimes_none(columns[name])
        return _RowMaker(reasoner, table, groups, broken, can_be_false, columns, left_out)

    def draw(self, draw: st.DrawFn) -> dict[str, Any]:
        row = {name: draw(self.columns[name]) for name in self.table.columns if name in self.columns}
        # The same draws must give the same row, whatever was drawn before.
        reasoner = self.reasoner.afresh()
        for group in self.groups:
            prover = reasoner.prover(self.table, group)
            order = draw(st.permutations(prover.columns))
            goals = _goals(prover, group, self.broken, can_be_false=self.can_be_false)
            wishes = [prover.solutions.pinned(row, [name]) for name in order]
            answer = prover.solve(goals, [*prover.lasting(goals), *wishes])
            if not (isinstance(answer, Witness) and answer.values is not None):
                reject()
            row |= answer.values
        return {name: value for name, value in row.items() if name not in self.left_out}


def _sometimes_none(given: st.SearchStrategy[Value]) -> st.SearchStrategy[Value]:
    """One in five, where `one_of` would make most rows trivial."""
    return st.sampled_from([given, given, given, given, st.none()]).flatmap(lambda chosen: chosen)


def _goals(prover: Prover, group: Sequence[RowRule], broken: RowRule | None, *, can_be_false: bool) -> list[Goal]:
    breaking = [prover[rule].fails if can_be_false else prover[rule].is_broken for rule in group if rule is broken]
    return [*breaking, *(prover[rule].passes for rule in group if rule is not broken)]


def _named(name: str, rules: Sequence[RowRule], routed: Sequence[RoutedRule]) -> RowRule:
    if found := next((rule for rule in rules if rule.name == name), None):
        return found
    if any(other.rule.name == name for other in routed):
        raise refusal(f"no row breaks {name} by itself", remedy="Name a rule that judges a single row.")
    guess = closest(name, (rule.name for rule in rules))
    raise refusal(
        f"the table has no rule {name}", remedy=f"Did you mean {guess}?" if guess else "`explain` lists them."
    )


def _require_row(prover: Prover, goals: Sequence[Goal], broken: RowRule | None) -> None:
    answer = prover.solve(goals, ())
    if isinstance(answer, Proof):
        core = [goal.rule for goal in prover.smallest([], goals, answer) if goal.rule and goal.rule is not broken]
        said = f"no row passes {names(core)}" if core else ""
        if broken and goals[0].rule is broken and goals[0] in answer.core:
            said = f"no row breaks {broken.name} and passes {names(core)}" if core else f"no row breaks {broken.name}"
        raise refusal(said, remedy="`ruleroute lint` says more.")
    if isinstance(answer, Doubt) or answer.values is None:
        reason = answer if isinstance(answer, Doubt) else answer.unshown
        raise refusal(f"no row can be made: {reason}", remedy="A rule that runs only on a server needs `db`.")
