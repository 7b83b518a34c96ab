"""One table's results, as rows of `table_result` and `rule_result`."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from ruleroute.model.batch import Freshness
from ruleroute.model.checks import TableCheck
from ruleroute.model.conditions import ForeignKey, NotNull
from ruleroute.model.conventions import Conventions
from ruleroute.model.inputs import Input
from ruleroute.model.replays import ReplayFeed
from ruleroute.model.results import TableResult
from ruleroute.model.routes import RoutedRule


def table_record(
    check: TableCheck, result: TableResult, conventions: Conventions, inputs: Sequence[Input]
) -> dict[str, object]:
    """A row of `table_result`, but for its run."""
    names_by_digest = {given.digest: given.name for given in inputs}
    return {
        "table_name": result.table,
        "source_name": result.source,
        "project": check.table.spec.project,
        "owner": check.table.spec.owner,
        "blocked": result.blocked,
        "blocked_because": result.blocked_because,
        "published": result.published,
        **asdict(result.rows),
        "reject_rate": result.rates.reject,
        "duplicate_rate": result.rates.duplicate,
        "missing_reference_rate": result.rates.missing_reference,
        "source_columns": _source_columns(check),
        "conventions": conventions.to_json(),
        "inputs": json.dumps(names_by_digest) if inputs else None,
        "accepted": json.dumps([asdict(item) for item in result.accepted]) if result.accepted else None,
    }


def _source_columns(check: TableCheck) -> str | None:
    """None for rows that came out of the target itself."""
    if isinstance(check.feed, ReplayFeed) and not check.feed.mapped:
        return None
    return json.dumps([[column.name, column.type, column.storage] for column in check.source_columns])


def rule_records(check: TableCheck, result: TableResult) -> list[dict[str, object]]:
    """Rows of `rule_result`, but for their run and table. The rule's `number` is stored as `position`."""
    outcomes = {outcome.name: outcome for outcome in result.rules}
    return [
        {
            "number": number,
            "rule": outcome.name,
            "fingerprint": routed.rule.fingerprint,
            "severity": outcome.severity,
            "class": routed.rule_class,
            "route": routed.route,
            "findings": outcome.findings,
            "tolerated": outcome.tolerated,
            "implied": outcome.implied,
            "status": outcome.status,
            "message": outcome.message,
            "detail": outcome.detail,
            "measure": outcome.measure,
            "null_column": _null_column(routed),
            "expected": outcome.expected,
            "parent": _parent(routed) if outcome.findings else None,
        }
        for number, routed in enumerate(check.all_rules, 1)
        if (outcome := outcomes.get(routed.rule.name))
    ]


def _null_column(routed: RoutedRule) -> str | None:
    """The column whose NULLs the rule counts, in all rows."""
    if routed.where or isinstance(routed.rule.batch, Freshness):
        return None
    return routed.condition.column if isinstance(routed.condition, NotNull) else None


def _parent(routed: RoutedRule) -> str | None:
    if not isinstance(key := routed.condition, ForeignKey):
        return None
    return json.dumps({"table": str(key.parent), "columns": dict(zip(key.columns, key.parent_columns, strict=False))})
