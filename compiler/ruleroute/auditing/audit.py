"""Runs the parts of an audit, and ranks what they find."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ruleroute.auditing.audited_schema import CONFIDENCES, LOW, AuditedSchema, Observation
from ruleroute.auditing.drift import drift
from ruleroute.auditing.fixes import FindingWriter
from ruleroute.auditing.missing import missing
from ruleroute.auditing.proposals import write_proposals
from ruleroute.auditing.rewrites import rewrites
from ruleroute.auditing.scanner import RowScanner
from ruleroute.auditing.suppression import BaselineEntry, covers, names_table, read_baseline, write_baseline
from ruleroute.auditing.weaknesses import weaknesses
from ruleroute.deriving.choice import Choice, chosen_tables
from ruleroute.diagnostics import closest, refusal
from ruleroute.files import refuse_special
from ruleroute.model.audit_results import Audit, AuditFinding, Unexamined
from ruleroute.model.codes import FROM_DATA, FROM_RULES, Code
from ruleroute.model.masks import Masks
from ruleroute.privacy.marks import masks_of
from ruleroute.project import Project

_LONGEST_LIMIT = 7 * 24 * 3600


@dataclass(frozen=True)
class Request:
    choice: Choice
    data: bool
    time_limit: float
    codes: Sequence[str]
    fail_on: Sequence[str]
    write: Path | None
    baseline: Path | None
    update_baseline: bool
    progress: Callable[[str], None]

    def __post_init__(self) -> None:
        for given, known in ((self.codes, [*Code]), (self.fail_on, [*CONFIDENCES, *Code])):
            for word in (word for word in given if word not in known):
                guess = closest(word, known)
                remedy = f"Did you mean {guess}?" if guess else f"Write one of: {', '.join(known)}."
                raise refusal(f"{word!r} is not a code{' or a confidence' * (given is self.fail_on)}", remedy=remedy)
        if not self.data and (unseen := next((c for c in (*self.codes, *self.fail_on) if c in FROM_DATA), None)):
            raise refusal(f"{unseen} is found only by reading rows", remedy="Add --data.")
        if not 0 < self.time_limit <= _LONGEST_LIMIT:
            raise refusal("the time limit must be above 0, and a week at most", remedy="The usual one is 60 s.")
        if self.update_baseline and not self.baseline:
            raise refusal("there is no baseline to update", remedy="Name its file with --baseline.")

    def blocks(self, finding: AuditFinding) -> bool:
        """A code alone stands for its findings of medium confidence and above."""
        least = max((CONFIDENCES.index(word) for word in self.fail_on if word in CONFIDENCES), default=1)
        codes = [word for word in self.fail_on if word not in CONFIDENCES]
        return (
            bool(self.fail_on) and CONFIDENCES.index(finding.confidence) <= least and finding.code in (codes or [*Code])
        )


def audit(project: Project, request: Request, *, has_rules: bool) -> Audit:
    if not has_rules and (unseen := next((c for c in (*request.codes, *request.fail_on) if c in FROM_RULES), None)):
        raise refusal(f"{unseen} is found only against rules", remedy="Name their file with -r.")
    audited, path = _audited_schema(project, request), request.baseline
    if path and request.update_baseline:
        refuse_special(path)
    known = read_baseline(path) if path and (path.exists() or not request.update_baseline) else set()
    scanner = (
        RowScanner(audited, project.session.profiler(audited.schema), request.progress)
        if request.data and project.session
        else None
    )
    seen = (o for o in _observe(project, audited, scanner, request) if o.code in (request.codes or [o.code]))
    writer = FindingWriter(audited, project.written_in if has_rules else project.engine)
    ranked = sorted(((writer.finding(o), o) for o in seen), key=lambda pair: _rank(pair[0]))
    unexamined = {str(name): reason for name, reason in sorted(scanner.unexamined.items())} if scanner else {}
    chosen, present = {str(table.name) for table in audited.tables}, set(map(str, audited.schema.names))

    def was_sought(code: str, table: str) -> bool:
        is_there = table in chosen or table not in present
        is_read = request.data and table not in unexamined
        return (
            is_there
            and code in (request.codes or [code])
            and (is_read or code not in FROM_DATA)
            and (has_rules or code not in FROM_RULES)
        )

    reasons = [next((i.reason for i in project.ignores if covers(i, finding)), None) for finding, _ in ranked]
    for ignore in project.ignores:
        tables = [table for table in present if names_table(ignore, table)]
        is_idle = not any(covers(ignore, finding) for finding, _ in ranked)
        if is_idle and (not tables or (ignore.code != "*" and all(was_sought(ignore.code, t) for t in tables))):
            project.found.warn("this ignore matches no finding", ignore.place, "Correct it, or remove it.")
    counted = [pair for pair, reason in zip(ranked, reasons, strict=True) if not reason]
    if path and request.update_baseline:
        known = write_baseline(path, [f for f, _ in counted], known, lambda entry: was_sought(entry.code, entry.table))
    marked = [
        replace(
            finding, suppressed_by=reason or ("the baseline" if BaselineEntry.of(finding).is_among(known) else None)
        )
        for (finding, _), reason in zip(ranked, reasons, strict=True)
    ]
    findings = tuple(finding for finding in marked if not finding.suppressed_by)
    return Audit(
        dialect=project.engine.name,
        tables=len(audited.whole_tables),
        data=request.data,
        findings=findings,
        suppressed=tuple(finding for finding in marked if finding.suppressed_by),
        unexamined=tuple(Unexamined(table=table, reason=reason) for table, reason in unexamined.items()),
        blocking=sum(map(request.blocks, findings)),
        written=write_proposals(request.write, [o for _, o in counted], writer) if request.write else 0,
        warnings=project.warnings,
    )


def _audited_schema(project: Project, request: Request) -> AuditedSchema:
    schema, rules = project.schema, {table.name: table for table in project.tables}
    if schema.origin == "none":
        raise refusal("there is no schema to audit", remedy="Give --db URL, or --ddl with a file or folder.")
    if request.data and not project.session:
        raise refusal("--data reads rows, which DDL does not have", remedy="Give --db URL.")
    # A source is meant to take any row.
    sources = {table.spec.source for table in project.tables} - rules.keys()
    chosen = {table.name for table in chosen_tables(schema, request.choice) if table.name not in sources}
    parts = {
        part.name for name in chosen if schema.tables[name].kind == "partitioned" for part in schema.descendants(name)
    }
    tables = [table for name in sorted(chosen | parts) if (table := schema.tables[name]).kind != "view"]
    for table in tables:
        for reason in table.unread:
            project.found.warn(f"{table.name}: this is not chosen, since it cannot be read: {reason}")
    stored = (name for name, table in schema.tables.items() if table.kind != "view")
    masks = masks_of(project, dict.fromkeys(stored, ())) if request.data else Masks()
    return AuditedSchema(schema, project.engine, project.session, tables, rules, masks)


def _observe(
    project: Project, audited: AuditedSchema, scanner: RowScanner | None, request: Request
) -> Iterator[Observation]:
    yield from weaknesses(audited)
    for table in (table for table in audited.tables if table.name in audited.rules):
        yield from drift(audited, table, project.matcher.match(audited.rules[table.name], None))
        yield from rewrites(audited, table)
    yield from missing(audited, scanner, request.time_limit)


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
