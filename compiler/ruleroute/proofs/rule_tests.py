"""Tries each rule on its examples and on rows at its boundaries, as a check and as a constraint."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from ruleroute.diagnostics import Place, closest
from ruleroute.engine.capabilities import TriesConstraints
from ruleroute.migrations.plan.matching import Matching
from ruleroute.model.conditions import ForeignKey, NotNull, Predicate
from ruleroute.model.expression import SqlError
from ruleroute.model.names import spelled
from ruleroute.model.proof_results import Failure, Trial, TriedRule, TriedTable
from ruleroute.model.routes import Route, RoutedRule, RoutedTable
from ruleroute.model.rules import ExampleRow
from ruleroute.model.steps import Existing
from ruleroute.model.trials import Outcome, Row, RowTest, Tried
from ruleroute.project import Project
from ruleroute.proofs.boundaries import boundary_rows
from ruleroute.proofs.constraints import Constraints
from ruleroute.proofs.examining import out_of_reach
from ruleroute.proofs.faults import listed
from ruleroute.proofs.goals import Goal
from ruleroute.proofs.prover import Prover
from ruleroute.proofs.reasoner import Reasoner, reasoning
from ruleroute.proofs.tables import RowRule, RowTable, is_held, judges_one_row
from ruleroute.proofs.trials import Trials, with_columns_of
from ruleroute.rules.derive.choice import Choice, chosen_names
from ruleroute.solver.smt import any_of
from ruleroute.solver.solutions import Values
from ruleroute.solver.values import as_text


def run_tests(project: Project, choice: Choice, progress: Callable[[str], None]) -> Trial:
    chosen = chosen_names([table.name for table in project.tables], choice)
    tables = []
    with reasoning(project) as reasoner:
        written = [(t, reasoner.table(t.name, [t])) for t in project.tables if t.name in chosen]
        for one, table in written:
            for routed in one.rules:
                _require_columns(routed, table, project)
        project.found.raise_errors()
        for one, table in written:
            progress(f"Testing the rules of {table.name}")
            tables.append(TriedTable(table=str(table.name), rules=tuple(_tried_rules(reasoner, table, one))))
    return Trial(tables=tuple(tables), warnings=project.warnings)


def _require_columns(routed: RoutedRule, table: RowTable, project: Project) -> None:
    """Without a schema a column that no rule reads may be there, unless it stands for one that the rule misses."""
    for example in routed.rule.examples.rows:
        given = {spelled(name, table.columns, str.lower) for name in example.values}
        missed = [name for name in map(table.column, routed.reads.columns) if name not in given]
        for name in sorted(given - table.columns.keys()) if table.target or missed else ():
            guess = closest(name, table.columns)
            remedy = f"Did you mean {guess}?" if guess else f"The rule reads {', '.join(routed.reads.columns)}."
            said = f"{table.name} has no column {name}" if table.target else f"no rule of {table.name} reads {name}"
            project.found.error(said, example.place, remedy)
        for name in (name for name in missed if name in table.columns and table.columns[name].generated):
            remedy = f"Give {name} itself, with NULL if that is meant."
            project.found.error(f"{name} is generated, and is not computed for an example", example.place, remedy)
        gives_others = bool(given) and given <= table.columns.keys()
        if example.passes and gives_others and missed and len(missed) == len(routed.reads.columns):
            said = f"this example gives no column that {routed.rule.name} reads, so all are NULL"
            project.found.warn(said, example.place, f"The rule reads {', '.join(missed)}.")


def _tried_rules(reasoner: Reasoner, table: RowTable, written: RoutedTable) -> Iterator[TriedRule]:
    project = reasoner.project
    matching = project.matcher.match(written, None) if project.session and table.target else None
    constraints = reasoner.constraints(table.name) if matching else Constraints()
    to_come = []
    for routed in sorted((*written.rules, *written.batch_rules), key=lambda routed: routed.rule.place.line):
        test = _RuleTest(reasoner, table, routed)
        test.try_route(matching)
        existing = _constraint_for(routed, matching) if matching else None
        test.try_rows(existing, constraints.rule_for(existing.constraint) if existing else None)
        to_come += [routed.rule.name] if test.constraint and not existing else []
        yield test.result
    if to_come:
        said = f"{table.name} has no constraint yet for {listed(to_come)}, so what `apply` would add is tried"
        project.found.warn(said, remedy="`ruleroute plan` shows the steps.")


def _constraint_for(routed: RoutedRule, matching: Matching) -> Existing | None:
    """The one in the database that stands for the rule. None if `apply` is still to make it."""
    name_key = matching.comparer.language.name_key
    for addition in (a for a in matching.wanted if a.mark.rule == routed.rule.name and not a.implied):
        if addition in matching.served:
            return matching.served[addition]
        for existing in matching.existing:
            is_named = name_key(existing.name) == name_key(addition.name)
            if matching.ours[existing] == addition.mark.definition if existing in matching.ours else is_named:
                return existing
    return None


@dataclass
class _RuleTest:
    reasoner: Reasoner
    table: RowTable
    routed: RoutedRule
    failures: list[Failure] = field(default_factory=list)
    examples: int = 0
    generated: int = 0
    constraint: str | None = None
    skipped: str | None = None

    @property
    def result(self) -> TriedRule:
        place = self.routed.rule.place
        return TriedRule(
            name=self.routed.rule.name,
            examples=self.examples,
            generated=self.generated,
            failures=tuple(self.failures),
            constraint=self.constraint,
            skipped=self.skipped,
            file=place.file or None,
            line=place.line or None,
        )

    def _fail(self, kind: str, message: str, row: Row | None = None, place: Place | None = None) -> None:
        """A row that has failed in one way is not listed again."""
        place = place or self.routed.rule.place
        if row is None or all(
            (failure.kind, failure.row, failure.line) != (kind, row, place.line) for failure in self.failures
        ):
            self.failures.append(Failure(kind=kind, message=message, row=row, file=place.file, line=place.line))

    def try_route(self, matching: Matching | None) -> None:
        routed = self.routed
        rule = routed.rule
        wanted = rule.examples.route or (rule.route if routed.route is Route.PIPELINE else None)
        if wanted and wanted != routed.route.value:
            self._fail("route", f"its route is {routed.route}, not {wanted}: {routed.reason}")
        for existing, same in matching.pipeline_rules.items() if matching else ():
            if matching and same is routed and not rule.is_strict and existing not in matching.ours:
                self._fail("route", f"it is meant to let rows through, but {existing.label} refuses them")

    def try_rows(self, existing: Existing | None, declared: RoutedRule | None) -> None:
        routed = self.routed
        condition = routed.condition
        examples = routed.rule.examples.rows
        is_one_of_many = routed.reads.window or routed.reads.behaviour.aggregate or routed.rule.batch
        can_run = judges_one_row(routed) or (self.reasoner.project.session and examples and not is_one_of_many)
        if isinstance(condition, Predicate | NotNull) and can_run:
            rule = self.table.row_rule(routed, RowTest(condition, routed.where))
            self._try(rule, existing, self.table.row_rules([declared] if declared else []))
            return
        kind = "a reference" if isinstance(condition, ForeignKey) else "a key"
        self.skipped = out_of_reach(routed) or f"it is {kind}"
        if examples:
            remedy = "; give --db" if isinstance(condition, Predicate | NotNull) and not is_one_of_many else ""
            self._fail("example", f"its examples cannot be run, since {self.skipped}{remedy}")

    def _try(self, rule: RowRule, existing: Existing | None, declared: Sequence[RowRule]) -> None:
        reasoner = self.reasoner
        examples = rule.rule.examples.rows
        prover = reasoner.prover(self.table, [rule, *declared]) if judges_one_row(rule.routed) else None
        made = boundary_rows(prover, [rule, *declared]) if prover else []
        rows = [self._filled(example, prover.columns if prover else rule.columns) for example in examples]
        rows += ({name: as_text(value) for name, value in values.items()} for values in made)
        self.skipped = "no row could be made for it"
        tried: Sequence[Tried] = ()
        unfit: set[int] = set()
        engines = dict.fromkeys([reasoner.embedded, reasoner.trials] if prover else [reasoner.trials])
        for engine in engines if rows else ():
            try:
                tried = engine.run(self.table, [rule], rows)
            except SqlError as error:
                self.skipped = f"{error.message}{'; give --db' if error.remedy else ''}"
                tried = ()
                continue
            self.skipped = None
            unfit = {at for at, one in enumerate(tried) if one.unfit or (at in unfit and at >= len(examples))}
            if engine is reasoner.trials:
                self._judge_examples(rows, tried)
            if prover:
                self._judge_generated(engine, prover, rule, made, tried[len(examples) :])
        if examples and not tried:
            self._fail("example", f"its examples cannot be run: {self.skipped}")
        self.examples = len(examples) if tried else 0
        self.generated = sum(at not in unfit for at in range(len(examples), len(tried)))
        judged = [(rows[at], one.outcomes[0]) for at, one in enumerate(tried) if at not in unfit]
        if judged and is_held(rule.routed) and isinstance(session := reasoner.project.session, TriesConstraints):
            name = existing.name if existing else rule.routed.constraint_name
            self._try_constraint(session, name, (declared[0] if declared else rule).test, judged)

    def _filled(self, example: ExampleRow, columns: Sequence[str]) -> Row:
        given = {spelled(name, self.table.columns, str.lower): value for name, value in example.values.items()}
        return {name: given.get(name) for name in columns}

    def _judge_examples(self, rows: Sequence[Row], tried: Sequence[Tried]) -> None:
        for example, row, one in zip(self.routed.rule.examples.rows, rows, tried, strict=False):
            if one.unfit:
                storage = (self.table.target or self.table).columns[one.unfit].storage.lower()
                self._fail("example", f"{one.unfit} ({storage}) does not take {row[one.unfit]!r}", row, example.place)
            elif (one.outcomes[0] is Outcome.PASSES) != example.passes:
                said = f"this example should {'pass' if example.passes else 'fail'}, but it {one.outcomes[0].value}"
                if not example.passes and None in row.values():
                    said += "; a test that gives NULL lets the row through"
                self._fail("example", said, row, example.place)

    def _judge_generated(
        self, engine: Trials, prover: Prover, rule: RowRule, made: Sequence[Values], tried: Sequence[Tried]
    ) -> None:
        for values, one in zip(made, tried, strict=True):
            for outcome in one.outcomes:
                pin = Goal(prover.solutions.pinned(values, rule.columns))
                # Engines differ in where a date overflows.
                observed = Goal(any_of(prover[rule].of_outcome(outcome), prover[rule].raises))
                if prover.is_impossible([pin, observed]) and not prover.is_impossible([pin]):
                    said = f"this row {outcome.value} on {engine.title}, against what the rule means"
                    self._fail("generated", said, {name: as_text(value) for name, value in values.items()})

    def _try_constraint(
        self, session: TriesConstraints, name: str, test: RowTest, judged: Sequence[tuple[Row, Outcome]]
    ) -> None:
        rows = [row for row, _ in judged]
        try:
            outcomes = session.try_constraint(with_columns_of(self.table, rows[0]), test, rows)
        except SqlError as error:
            self._fail("constraint", f"no temporary copy of {name} can be made: {error.message}")
            return
        self.constraint = name
        for (row, checked), held in zip(judged, outcomes, strict=True):
            if (checked is Outcome.PASSES) != (held is Outcome.PASSES):
                said = (
                    "passes the check, but {} refuses it"
                    if checked is Outcome.PASSES
                    else "fails the check, but {} takes it"
                )
                self._fail("constraint", f"this row {said.replace('{}', name)}", row)
