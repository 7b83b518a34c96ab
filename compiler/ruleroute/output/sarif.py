"""An audit as SARIF 2.1.0, which code scanning reads."""

import json
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from ruleroute.model.audit_results import Audit, AuditFinding
from ruleroute.model.codes import Code
from ruleroute.model.names import digest
from ruleroute.output.audit_format import subject_of

_RANKS = {"high": 90, "medium": 60, "low": 20}
_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
# GitHub refuses a run that has more.
_MOST_RESULTS = 25_000


def to_sarif(audit: Audit) -> str:
    rules = [
        {
            "id": code.value,
            "shortDescription": {"text": code.summary},
            "fullDescription": {"text": f"{code.summary}."},
            "help": {"text": f"To see each finding with its fix: ruleroute audit --all --code {code}"},
            "defaultConfiguration": {"level": code.level},
        }
        for code in Code
    ]
    notes = [
        {"level": "warning", "message": _message(f"{t.table}: rows not examined, since {t.reason}")}
        for t in audit.unexamined
    ]
    if (surplus := len(audit.findings) - _MOST_RESULTS) > 0:
        notes.append({"level": "warning", "message": _message(f"the {surplus:,} least grave findings are left out")})
    run = {
        "tool": {"driver": {"name": "ruleroute", "version": version("ruleroute"), "rules": rules}},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notes}],
        # GitHub does not read `suppressions`, and would open an alert for what is ignored or in the baseline.
        "results": [_result(finding) for finding in audit.findings[:_MOST_RESULTS]],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2)


def _message(text: str) -> dict[str, str]:
    """In a message, square brackets make a link and braces a placeholder."""
    return {"text": text.translate({ord("["): "\\[", ord("]"): "\\]", ord("{"): "{{", ord("}"): "}}"})}


def _uri(finding: AuditFinding) -> str:
    """GitHub refuses a result that is in no file, so a table of a database gets a path of its own."""
    if not finding.file:
        return f"database/{quote(finding.table, safe='')}"
    # It shows nothing behind a symbolic link.
    path = Path(finding.file).resolve()
    root = Path.cwd().resolve()
    if path.is_relative_to(root):
        return quote(path.relative_to(root).as_posix())
    return path.as_uri()


def _result(finding: AuditFinding) -> dict[str, object]:
    line = finding.line or 1
    fix = finding.fix
    identity = digest("\0".join(finding.identity))
    location = {
        "physicalLocation": {"artifactLocation": {"uri": _uri(finding)}, "region": {"startLine": line}},
        "logicalLocations": [{"fullyQualifiedName": finding.table, "kind": "table"}],
    }
    paragraphs = (f"{subject_of(finding)}: {finding.evidence}", fix.advice, fix.rule, fix.sql)
    said = "\n\n".join(paragraph for paragraph in paragraphs if paragraph)
    return {
        "ruleId": finding.code,
        "level": "note" if finding.confidence == "low" else finding.level,
        "rank": _RANKS[finding.confidence],
        "message": _message(said),
        "locations": [location],
        # GitHub goes by the second alone. Its own hash of the line would make one alert of a table's findings.
        "partialFingerprints": {"ruleroute/v1": identity, "primaryLocationLineHash": identity},
        "properties": {"confidence": finding.confidence, "kind": finding.kind},
    }
