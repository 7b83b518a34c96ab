"""An audit, or the problems of `lint`, as SARIF 2.1.0, which code scanning reads."""

import json
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from ruleroute.model.audit_results import Audit, AuditFinding
from ruleroute.model.codes import AnyCode, Code, LintCode
from ruleroute.model.names import digest
from ruleroute.model.proof_results import Lint, Problem
from ruleroute.output.audit_entries import subject_of

_RANKS = {"high": 90, "medium": 60, "low": 20}
_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
# GitHub refuses a run that has more.
_MOST_RESULTS = 25_000


def to_sarif(audit: Audit) -> str:
    notes = [f"{table.table}: rows not examined, since {table.reason}" for table in audit.unexamined]
    results = [_of_finding(finding) for finding in audit.findings]
    return _log(Code, "To see each finding with its fix: ruleroute audit --all --code {}", results, notes)


def lint_as_sarif(lint: Lint) -> str:
    results = []
    for problem in lint.problems:
        identity = (problem.table, problem.code, *problem.rules, problem.message)
        said = f"{problem.table}: {problem.message}\n\n{problem.remedy}"
        results.append(_result(problem, problem.level, said, identity))
    notes = [f"{one.table}: {one.rule} is undecided: {one.reason}" for one in lint.undecided]
    return _log(LintCode, "To accept one, add an ignore of the code {} under `lint` in the rule file.", results, notes)


def _log(codes: Iterable[AnyCode], help_text: str, results: Sequence[object], notes: list[str]) -> str:
    rules = [
        {
            "id": code.value,
            "shortDescription": {"text": code.summary},
            "fullDescription": {"text": f"{code.summary}."},
            "help": {"text": help_text.format(code)},
            "defaultConfiguration": {"level": code.level},
        }
        for code in codes
    ]
    if (surplus := len(results) - _MOST_RESULTS) > 0:
        notes.append(f"the {surplus:,} least grave findings are left out")
    notifications = [{"level": "warning", "message": _message(note)} for note in notes]
    run = {
        "tool": {"driver": {"name": "ruleroute", "version": version("ruleroute"), "rules": rules}},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notifications}],
        # GitHub does not read `suppressions`, and would open an alert for what is ignored or in the baseline.
        "results": results[:_MOST_RESULTS],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2)


def _message(text: str) -> dict[str, str]:
    """In a message, square brackets make a link and braces a placeholder."""
    return {"text": text.translate({ord("["): "\\[", ord("]"): "\\]", ord("{"): "{{", ord("}"): "}}"})}


def _uri(finding: AuditFinding | Problem) -> str:
    """GitHub refuses a result that is in no file, so a table of a database gets a path of its own."""
    if not finding.file:
        return f"database/{quote(finding.table, safe='')}"
    # It shows nothing behind a symbolic link.
    path = Path(finding.file).resolve()
    root = Path.cwd().resolve()
    if path.is_relative_to(root):
        return quote(path.relative_to(root).as_posix())
    return path.as_uri()


def _of_finding(finding: AuditFinding) -> dict[str, object]:
    fix = finding.fix
    minor = finding.caveats and f"Minor: {'; '.join(finding.caveats)}."
    paragraphs = (f"{subject_of(finding)}: {finding.evidence}", minor, fix.advice, fix.rule, fix.sql)
    said = "\n\n".join(paragraph for paragraph in paragraphs if paragraph)
    result = _result(finding, "note" if finding.confidence == "low" else finding.level, said, finding.identity)
    properties = {"confidence": finding.confidence, "kind": finding.kind, "group": finding.group}
    return result | {"rank": _RANKS[finding.confidence], "properties": properties}


def _result(finding: AuditFinding | Problem, level: str, said: str, identity: Sequence[str]) -> dict[str, object]:
    location = {
        "physicalLocation": {"artifactLocation": {"uri": _uri(finding)}, "region": {"startLine": finding.line or 1}},
        "logicalLocations": [{"fullyQualifiedName": finding.table, "kind": "table"}],
    }
    fingerprint = digest("\0".join(identity))
    return {
        "ruleId": finding.code,
        "level": level,
        "message": _message(said),
        "locations": [location],
        # GitHub goes by the second alone. Its own hash of the line would make one alert of a table's findings.
        "partialFingerprints": {"ruleroute/v1": fingerprint, "primaryLocationLineHash": fingerprint},
    }
