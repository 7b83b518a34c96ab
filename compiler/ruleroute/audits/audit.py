"""Runs the parts of an audit, and ranks what they find."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from ruleroute.audits.audited_schema import AuditedSchema
from ruleroute.audits.drift import drift
from ruleroute.audits.fixes import FindingWriter
from ruleroute.audits.groups import ranked
from ruleroute.audits.masking import with_masks
from ruleroute.audits.missing import MISSING, missing
from ruleroute.audits.observations import CONFIDENCES, LOW, Observation, TableConstraint
from ruleroute.audits.proposals import write_proposals
from ruleroute.audits.proven import PROVEN, proven
from ruleroute.audits.queries import joins_of
from ruleroute.audits.rewrites import rewrites
from ruleroute.audits.scanner import RowScanner
from ruleroute.audits.suppression import BaselineEntry, covers, is_among, read_baseline, write_baseline
from ruleroute.audits.trials import with_rows
from ruleroute.audits.weaknesses import weaknesses
from ruleroute.diagnostics import closest, refusal
from ruleroute.engine.capabilities import Inspects
from ruleroute.files import refuse_special
from ruleroute.model.audit_results import Audit, AuditFinding, Unexamined
from ruleroute.model.codes import FROM_DATA, FROM_RULES, Code
from ruleroute.model.masks import Masks
from ruleroute.model.names import TableName
from ruleroute.privacy.marks import masks_of
from ruleroute.project import Project
from ruleroute.proofs.reasoner import reasoning
from ruleroute.rules.derive.choice import Choice, chosen_tables
from ruleroute.rules.file.overrides import Overrides

_MOST_LISTED = 40
_LONGEST_LIMIT = 7 * 24 * 3600


def _refuse_unknown(given: Sequence[str], known: Sequence[str], what: str) -> None:
    for word in given:
        if word not in known:
            guess = closest(word, known)
            remedy = f"Did you mean {guess}?" if guess else f"Write one of: {', '.join(known[:_MOST_LISTED])}."
            raise refusal(f"{word!r} is not {what}", remedy=remedy)


@dataclass(frozen=True)
class Request:
    choice: Choice = field(default_factory=Choice)
    data: bool = False
    time_limit: float = 60
    codes: Sequence[str] = ()
    fail_on: Sequence[str] = ()
    groups: Sequence[str] = ()
    queries: Sequence[Path] = ()
    write: Path | None = None
    baseline: Path | None = None
    update_baseline: bool = False
    progress: Callable[[str], None] = lambda line: None
    overrides: Overrides = field(default_factory=Overrides)

    def __post_init__(self) -> None:
        _refuse_unknown(self.codes, [*Code], "a code")
        _refuse_unknown(self.fail_on, [*CONFIDENCES, *Code], "a code or a confidence")
        if not self.data and (unseen := next((c for c in (*self.codes, *self.fail_on) if c in FROM_DATA), None)):
            raise refusal(f"{unseen} is found only by reading rows", remedy="Add --data.")
        if not 0 < self.time_limit <= _LONGEST_LIMIT:
            raise refusal("the time limit must be above 0, and a week at most", remedy="The usual one is 60 s.")
        if self.update_baseline and not self.baseline:
            raise refusal("there is no baseline to update", remedy="Name its file with --baseline.")

    def blocks(self, finding: AuditFinding) -> bool:
        """A code alone stands for its findings of medium confidence and above."""
        if not self.fail_on:
            return False
        least = max((CONFIDENCES.index(word) for word in self.fail_on if word in CONFIDENCES), default=1)
        codes = [word for word in self.fail_on if word not in CONFIDENCES]
        return CONFIDENCES.index(finding.confidence) <= least and (not codes or finding.code in codes)

    def wants_more_than(self, codes: Collection[str]) -> bool:
        return not self.codes or not {*self.codes} <= {*codes}

    def wants(self, code: str) -> bool:
        return not self.codes or code in self.codes


class _Result(NamedTuple):
    observation: Observation
    finding: AuditFinding
    # The reason that an ignore gives.
    ignored_for: str | None


@dataclass(frozen=True)
class _Scope:
    """What one audit has looked for."""

    request: Request
    has_rules: bool
    # Tables, by their names.
    present: Collection[str]
    chosen: Collection[str]
    unexamined: Collection[str]

    def was_sought(self, code: str, table: str) -> bool:
        if table in self.present and table not in self.chosen:
            return False
        if self.request.groups:
            return False
        if code in FROM_DATA and (not self.request.data or table in self.unexamined):
            return False
        return self.request.wants(code) and (self.has_rules or code not in FROM_RULES)


def audit(project: Project, request: Request, *, has_rules: bool) -> Audit:
    if not has_rules and (unseen := next((c for c in (*request.codes, *request.fail_on) if c in FROM_RULES), None)):
        raise refusal(f"{unseen} is found only against rules", remedy="Name their file with -r.")
    audited = _audited_schema(project, request)
    path = request.baseline
    if path and request.update_baseline:
        refuse_special(path)
    known: set[BaselineEntry] = set()
    if path and (path.exists() or not request.update_baseline):
        known = read_baseline(path)
    scanner = None
    if request.data and project.session:
        scanner = RowScanner(audited, Inspects.of(project.session).profiler(audited.schema), request.progress)
    written_in = project.written_in if has_rules else project.engine
    writer = FindingWriter(audited, written_in)
    results = []
    for seen in with_masks(audited, [*_observe(project, audited, scanner, request)]):
        if request.wants(seen.code):
            finding = writer.finding(seen)
            reason = next((ignore.reason for ignore in project.ignores if covers(ignore, finding)), None)
            results.append(_Result(seen, finding, reason))
    if request.groups:
        _refuse_unknown(
            request.groups, [*{result.finding.group: None for result in results}], "a group that this audit finds"
        )
        results = [result for result in results if result.finding.group in request.groups]
    results.sort(key=lambda result: _rank(result.finding))
    unexamined = {str(name): reason for name, reason in sorted(scanner.unexamined.items())} if scanner else {}
    scope = _Scope(
        request,
        has_rules,
        present=set(map(str, audited.schema.names)),
        chosen={str(table.name) for table in audited.tables},
        unexamined=unexamined.keys(),
    )
    _warn_of_idle_ignores(project, scope, [result.finding for result in results])
    counted = [result for result in results if not result.ignored_for]
    if path and request.update_baseline:
        current = [result.finding for result in counted]
        known = write_baseline(path, current, known, lambda entry: scope.was_sought(entry.code, entry.table))
    marked = [_with_suppression(result, known) for result in results]
    findings = tuple(finding for finding in marked if not finding.suppressed_by)
    written = 0
    if request.write:
        written = write_proposals(request.write, [result.observation for result in counted], writer, request.overrides)
    return Audit(
        dialect=project.engine.name,
        tables=len(audited.whole_tables),
        data=request.data,
        findings=findings,
        groups=ranked(findings),
        suppressed=tuple(finding for finding in marked if finding.suppressed_by),
        unexamined=tuple(Unexamined(table=table, reason=reason) for table, reason in unexamined.items()),
        blocking=sum(map(request.blocks, findings)),
        written=written,
        warnings=project.warnings,
    )


def _warn_of_idle_ignores(project: Project, scope: _Scope, findings: Sequence[AuditFinding]) -> None:
    for ignore in project.ignores:
        if any(covers(ignore, finding) for finding in findings):
            continue
        among = scope.chosen if ignore.table == "*" and scope.request.choice == Choice() else scope.present
        tables = [table for table in among if ignore.names_table(table)]
        if not tables or (ignore.code != "*" and all(scope.was_sought(ignore.code, table) for table in tables)):
            project.found.warn("this ignore matches no finding", ignore.place, "Correct it, or remove it.")


def _with_suppression(result: _Result, baseline: set[BaselineEntry]) -> AuditFinding:
    if result.ignored_for:
        return replace(result.finding, suppressed_by=result.ignored_for)
    if is_among(result.finding, baseline):
        return replace(result.finding, suppressed_by="the baseline")
    return result.finding


def _audited_schema(project: Project, request: Request) -> AuditedSchema:
    schema = project.schema
    rules = {table.name: table for table in project.tables}
    if schema.origin == "none":
        raise refusal("there is no schema to audit", remedy="Give --db URL, or --ddl with a file or folder.")
    if request.data and not project.session:
        raise refusal("--data reads rows, which DDL does not have", remedy="Give --db URL.")
    # A source is meant to take any row.
    sources = {table.spec.source for table in project.tables} - rules.keys()
    chosen = {table.name for table in chosen_tables(schema, request.choice) if table.name not in sources}
    parts: set[TableName] = set()
    for name in chosen:
        if schema.tables[name].kind == "partitioned":
            parts.update(part.name for part in schema.descendants(name))
    tables = [table for name in sorted(chosen | parts) if (table := schema.tables[name]).kind != "view"]
    for table in tables:
        for reason in table.unread:
            project.found.warn(f"{table.name}: this is not chosen, since it cannot be read: {reason}")
    stored = (name for name, table in schema.tables.items() if table.kind != "view")
    masks = masks_of(project, dict.fromkeys(stored, ())) if request.data else Masks()
    return AuditedSchema(
        schema, project.engine, project.session, tables, rules, masks, frozenset(filter(None, sources))
    )


def _observe(
    project: Project, audited: AuditedSchema, scanner: RowScanner | None, request: Request
) -> Iterator[Observation]:
    joins = joins_of(project, request.queries)
    weak = list(weaknesses(audited)) if request.wants_more_than(MISSING) else []
    if any(map(request.wants, PROVEN)):
        duplicates = [TableConstraint(seen.table, seen.constraint) for seen in weak if seen.code is Code.DUPLICATE]
        with reasoning(project, asks_server=False) as reasoner:
            yield from proven(audited, reasoner, duplicates)
    for table in audited.tables:
        if table.name not in audited.rules:
            continue
        yield from drift(audited, table, project.matcher.match(audited.rules[table.name], None))
        yield from rewrites(audited, table)
    yield from missing(audited, joins, scanner, request.time_limit)
    for seen in weak:
        yield with_rows(scanner, seen) if scanner and request.wants(seen.code) else seen


def _rank(finding: AuditFinding) -> tuple[object, ...]:
    confidence = finding.confidence
    return (
        confidence == LOW,
        [*Code].index(Code(finding.code)),
        CONFIDENCES.index(confidence),
        finding.table,
        finding.columns,
        finding.evidence,
    )
