"""Holds a project's rules, and its schema's constraints and defaults, against each other."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from ruleroute.diagnostics import refusal
from ruleroute.model.codes import LintCode
from ruleroute.model.conditions import ForeignKey
from ruleroute.model.names import TableName, fits
from ruleroute.model.proof_results import Lint, Problem, Undecided
from ruleroute.model.routes import RoutedRule, RoutedTable
from ruleroute.model.rules import Ignore, Origin
from ruleroute.model.schema import Schema
from ruleroute.project import Project
from ruleroute.proofs.constraints import Constraints, spoken_for
from ruleroute.proofs.examining import Examined, examine
from ruleroute.proofs.faults import Fault
from ruleroute.proofs.reasoner import Reasoner, reasoning, warn_of_guessed_types
from ruleroute.rules.derive.choice import Choice, chosen_names


def lint(project: Project, choice: Choice, progress: Callable[[str], None]) -> Lint:
    schema = project.schema
    written = {table.name: table for table in project.tables}
    # A source is meant to take any row.
    sources = {table.spec.source for table in project.tables}
    stored = (name for name, table in schema.tables.items() if table.kind != "view" and name not in sources)
    if not (written or schema.tables):
        raise refusal("there is nothing to lint", remedy="Write a rule file, or give --ddl or --db.")
    names = chosen_names([*written, *sorted(stored)], choice)
    referred = referred_keys(schema, project.tables)
    problems: list[Problem] = []
    undecided: list[Undecided] = []
    count = 0
    with reasoning(project) as reasoner:
        for name in names:
            progress(f"Proving the rules of {name}")
            constraints = reasoner.constraints(name)
            rules = rules_of(project, written.get(name), constraints)
            examined = examine_own(reasoner, name, written.get(name), rules, constraints, referred[name])
            count += len(rules)
            problems += (_problem(name, fault) for fault in examined.faults)
            undecided += (_undecided(name, routed, reason) for routed, reason in examined.undecided)
            unread = [*constraints.unread, *(schema.tables[name].unread if name in schema.tables else ())]
            undecided += (Undecided(table=str(name), rule=what, reason="it cannot be read") for what in unread)
    warn_of_guessed_types(project, [written[name] for name in names if name in written])
    problems.sort(key=lambda problem: (problem.level != "error", problem.file or "", problem.line or 0))
    marked = [replace(problem, ignored_for=ignored_for(project, problem)) for problem in problems]
    _warn_of_idle_ignores(project, problems, is_whole=choice == Choice())
    return Lint(
        problems=tuple(problem for problem in marked if not problem.ignored_for),
        undecided=tuple(undecided),
        ignored=tuple(problem for problem in marked if problem.ignored_for),
        tables=len(names),
        rules=count,
        warnings=project.warnings,
    )


def rules_of(project: Project, table: RoutedTable | None, constraints: Constraints) -> list[RoutedRule]:
    """As they will be once the schema follows the rules."""
    if table is None:
        return constraints.rules
    others = constraints.without(spoken_for(project.matcher.match(table, None))) if constraints.rules else []
    return [*table.rules, *table.batch_rules, *others]


def examine_own(
    reasoner: Reasoner,
    name: TableName,
    written: RoutedTable | None,
    rules: Sequence[RoutedRule],
    constraints: Constraints,
    referred: set[frozenset[str]],
) -> Examined:
    """Without what it only inherits, which is said of its parent."""
    table = reasoner.table(name, [written] if written else [])
    if not (table.target and table.target.parents):
        return examine(reasoner, table, rules, constraints.of_types, referred)
    own = set(table.schema.own_constraints(table.target))

    def is_own(routed: RoutedRule) -> bool:
        return routed.rule.origin is Origin.WRITTEN or constraints.declared[routed.rule.name] in own

    examined = (
        examine(reasoner, table, rules, constraints.of_types, referred) if any(map(is_own, rules)) else Examined()
    )
    faults = [fault for fault in examined.faults if any(map(is_own, fault.rules))]
    return Examined(faults, [(routed, reason) for routed, reason in examined.undecided if is_own(routed)])


def referred_keys(schema: Schema, tables: Sequence[RoutedTable]) -> dict[TableName, set[frozenset[str]]]:
    declared = (constraint.condition for table in schema.tables.values() for constraint in table.constraints)
    referred: dict[TableName, set[frozenset[str]]] = defaultdict(set)
    for key in (*declared, *(routed.condition for table in tables for routed in table.rules)):
        if isinstance(key, ForeignKey):
            referred[key.parent].add(frozenset(key.parent_columns))
    return referred


def _problem(table: TableName, fault: Fault) -> Problem:
    places = [routed.rule.place for routed in sorted(fault.rules, key=lambda r: r.rule.origin is not Origin.WRITTEN)]
    place = places[0]
    return Problem(
        code=fault.code.value,
        level=fault.code.level,
        table=str(table),
        rules=tuple(routed.rule.name for routed in fault.rules),
        message=fault.message,
        remedy=fault.remedy,
        column=fault.column,
        values=fault.values,
        file=place.file or None,
        line=place.line or None,
    )


def _undecided(table: TableName, routed: RoutedRule, reason: str) -> Undecided:
    place = routed.rule.place
    return Undecided(
        table=str(table), rule=routed.rule.name, reason=reason, file=place.file or None, line=place.line or None
    )


def _covers(ignore: Ignore, code: str, table: str, rules: Sequence[str]) -> bool:
    is_named = not ignore.rules or any(fits(pattern, rule) for pattern in ignore.rules for rule in rules)
    return fits(ignore.code, code) and ignore.names_table(table) and is_named


def ignored_for(project: Project, problem: Problem) -> str | None:
    ignores = project.rule_set.lint_ignores
    return next((i.reason for i in ignores if _covers(i, problem.code, problem.table, problem.rules)), None)


def is_ignored(project: Project, table: TableName, fault: Fault) -> bool:
    return ignored_for(project, _problem(table, fault)) is not None


def _warn_of_idle_ignores(project: Project, problems: Sequence[Problem], *, is_whole: bool) -> None:
    """Without a schema, what only that can show has not been looked for."""
    of_schema = (LintCode.DEFAULT_REFUSED, LintCode.ACTION_REFUSED) if project.schema.origin == "none" else ()
    for ignore in project.rule_set.lint_ignores if is_whole else ():
        if ignore.code not in of_schema and not any(_covers(ignore, p.code, p.table, p.rules) for p in problems):
            project.found.warn("this ignore matches no problem", ignore.place, "Correct it, or remove it.")
