"""Gathers what a report shows, and writes it."""

from collections.abc import Sequence
from pathlib import Path

from ruleroute.diagnostics import Diagnostic, InputError, refusal
from ruleroute.engine import registry
from ruleroute.engine.capabilities import HoldsConstraints, StoresRuns
from ruleroute.engine.ddl import Ddl
from ruleroute.engine.registry import Server
from ruleroute.files import RuleFile, refuse_to_replace, replace_file
from ruleroute.migrations.plan.matching import Matching
from ruleroute.model.history import Span, StoredTable
from ruleroute.model.history_results import Report
from ruleroute.model.routes import Route, RoutedRule
from ruleroute.model.schema import Constraint
from ruleroute.output.report.page import GENERATOR, Contents, render
from ruleroute.project import open_project
from ruleroute.store.commands.history import histories
from ruleroute.store.commands.screening import RunScreen, read_screen

RUNS = 30
ROWS = 2000
_CLEAN_RUNS = 10
_FEWEST_PER_RULE = 3


def write_report(
    rules: Sequence[RuleFile], db: str, store: str, run_id: int | None, out: Path, server: Server
) -> Report:
    if server.version is not None and not rules:
        raise refusal("--server-version is for the rules, and there is no rule file", remedy="Name it with -r.")
    refuse_to_replace(out, GENERATOR.encode(), "a report of ruleroute's")
    with registry.for_url(db).connect(db) as session:
        with StoresRuns.of(session).stored(store) as archive:
            run_id = archive.require_run(run_id)
            if not (results := archive.results(run_id)):
                raise refusal(f"run {run_id} has judged no rows", remedy="Name a run of check or load with --run.")
        screen = read_screen(rules, db, session, store, [(run_id, table.table_name) for table in results])
        with StoresRuns.of(session).stored(store) as archive:
            span = Span(tuple(table.table_name for table in results), up_to_run=run_id, last=RUNS)
            # A backfill that ran afterwards has an earlier clock, and may have other rules.
            stored = [screen.result(table) for table in archive.history(span) if table.run_id <= run_id]
            tables = [table for table in stored if table.run_id == run_id]
            counts = [rule.findings for table in tables for rule in table.rules if rule.findings]
            sample = archive.sample(run_id, _share(counts)) if counts else ()
            findings = [*map(RunScreen(screen, archive, run_id, results).finding, sample)]
    states, warnings = _constraint_states(rules, db, server, tables)
    page = render(Contents(tables, histories(stored, _CLEAN_RUNS), findings, states))
    replace_file(out, page.encode(errors="replace"))
    return Report(
        run_id=run_id, path=str(out), findings=sum(counts), shown=len(findings), warnings=(*warnings, *screen.warnings)
    )


def _share(counts: Sequence[int]) -> int:
    """The most rows for each rule. What rare rules leave over goes to the others."""
    left = ROWS
    for position, count in enumerate(sorted(counts)):
        if count * (len(counts) - position) > left:
            return max(left // (len(counts) - position), _FEWEST_PER_RULE)
        left -= count
    return max(counts)


def _constraint_states(
    rules: Sequence[RuleFile], db: str, server: Server, tables: Sequence[StoredTable]
) -> tuple[dict[tuple[str, str], str], tuple[str, ...]]:
    """As the schema is now, by table and fingerprint. A rule file that has gone wrong since costs only these."""
    if not (rules and isinstance(registry.for_url(db), HoldsConstraints)):
        return {}, ()
    names = {table.table_name for table in tables}
    states = {}
    try:
        with open_project(rules, db, Ddl(), server=server) as project:
            for table in project.tables:
                if str(table.name) not in names:
                    continue
                matching = project.matcher.match(table, None)
                for routed in table.rules:
                    if routed.route is not Route.PIPELINE:
                        states[str(table.name), routed.rule.fingerprint] = _state(_constraint_of(routed, matching))
    except InputError as error:
        said = f"the report does not show the state of the constraints: {error.diagnostics[0].message}"
        return {}, (str(Diagnostic(said, error.diagnostics[0].place, is_error=False)),)
    return states, ()


def _constraint_of(routed: RoutedRule, matching: Matching) -> Constraint | None:
    """The one that serves the rule; or else one that says the same, if the rule shares it or it is switched off."""
    served = {addition.mark.rule: existing for addition, existing in matching.served.items() if not addition.implied}
    if routed.rule.name in served:
        return served[routed.rule.name].constraint
    is_shared = all(addition.mark.rule != routed.rule.name for addition in matching.wanted)
    for existing, _ in matching.alike(matching.comparer.meaning(routed.condition, routed.where)):
        if is_shared or not existing.constraint.enforced:
            return existing.constraint
    return None


def _state(constraint: Constraint | None) -> str:
    if constraint is None:
        return "missing"
    if not constraint.enforced:
        return "switched off"
    return "enforced" if constraint.validated else "new rows only"
