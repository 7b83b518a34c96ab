"""What the results schema holds, whichever engine keeps it. docs/findings.md specifies it."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, fields
from typing import Any

from ruleroute.diagnostics import InputError, RunError, refusal
from ruleroute.model.batch import Freshness
from ruleroute.model.checks import TableCheck
from ruleroute.model.conditions import NotNull
from ruleroute.model.conventions import Conventions
from ruleroute.model.history import StoredRule, StoredTable
from ruleroute.model.replays import ReplayFeed
from ruleroute.model.results import TableResult
from ruleroute.model.routes import RoutedRule
from ruleroute.session import Input

# `format.version` is the oldest format that can work with a store. Format 2 only adds columns, so that stays 1.
OLDEST_FORMAT, FORMAT = 1, 2
STORE_TABLES = ("format", "run", "run_log", "table_result", "rule_result", "finding", "quarantine")
# Why a rejected row is closed: it was loaded by way of its twin, or a later row with its key was.
LOADED, SUPERSEDED = "loaded", "superseded"
# The fields of `table_record` that format 1 lacks.
ADDED_TO_TABLE_RESULT = ("skipped", "conventions", "inputs")

# The columns that history reads: of `run_log`, of `table_result`, and of `rule_result`.
RUN_COLUMNS = ("command", "batch", "status", "as_of", "partial")
TABLE_COLUMNS = tuple(f.name for f in fields(StoredTable) if f.name not in (*RUN_COLUMNS, "rules"))
RULE_COLUMNS = ("run_id", "table_name", *(f.name.removeprefix("rule_") for f in fields(StoredRule)))


def require_format(schema: str, version: int | None) -> None:
    if version not in (OLDEST_FORMAT, FORMAT):
        raise RunError(
            f"the schema {schema} has format {version}, and this ruleroute knows format {FORMAT}. "
            "Upgrade ruleroute, or choose another schema with --store-schema."
        )


def no_runs(schema: str) -> InputError:
    return refusal(f"the schema {schema} holds no runs", remedy="Run check or load first, or name the --store-schema.")


def finished_run(wanted: int | None, latest: int | None, status: str | None) -> int:
    """The run that is wanted, or else the latest that has judged any rows. `status` is that one's."""
    if status in ("done", "held") and (run_id := wanted or latest):
        return int(run_id)
    missing = "no run has finished" if wanted is None else f"there is no run {wanted}"
    said = f"run {wanted} is {status}, and has stored nothing" if status else missing
    raise refusal(said, remedy=f"The latest is run {latest}." if latest else "")


def table_record(
    check: TableCheck, result: TableResult, conventions: Conventions, inputs: Sequence[Input]
) -> dict[str, object]:
    """A row of `table_result`, but for its run."""
    spec, columns = check.table.spec, [[column.name, column.type, column.storage] for column in check.source_columns]
    mapped = not isinstance(check.feed, ReplayFeed) or check.feed.mapped
    return {
        **{"table_name": result.table, "source_name": result.source},
        **{"project": spec.project, "owner": spec.owner, "blocked": result.blocked},
        **{"blocked_because": result.blocked_because, "published": result.published},
        **asdict(result.rows),
        **{f"{name}_rate": rate for name, rate in asdict(result.rates).items()},
        "source_columns": json.dumps(columns) if mapped else None,
        "conventions": conventions.to_json(),
        "inputs": json.dumps({given.digest: given.name for given in inputs}) if inputs else None,
    }


def rule_records(check: TableCheck, result: TableResult) -> list[dict[str, object]]:
    """Rows of `rule_result`, each with the rule's number."""
    outcomes = {outcome.name: outcome for outcome in result.rules}
    return [
        {
            **{"number": number, "rule": outcome.name, "fingerprint": routed.rule.fingerprint},
            **{"severity": outcome.severity, "class": routed.rule_class, "route": routed.route},
            **{"findings": outcome.findings, "tolerated": outcome.tolerated, "implied": outcome.implied},
            **{"status": outcome.status, "message": outcome.message, "detail": outcome.detail},
            **{"measure": outcome.measure, "null_column": _null_column(routed)},
        }
        for number, routed in enumerate(check.all_rules, 1)
        if (outcome := outcomes.get(routed.rule.name))
    ]


def _null_column(routed: RoutedRule) -> str | None:
    """The column whose NULLs the rule counts, in all rows."""
    counts = not routed.where and not isinstance(routed.rule.batch, Freshness)
    return routed.condition.column if counts and isinstance(routed.condition, NotNull) else None


def stored_tables(tables: Iterable[Sequence[Any]], rules: Iterable[Sequence[Any]]) -> list[StoredTable]:
    """From rows of RUN_COLUMNS and TABLE_COLUMNS, and of RULE_COLUMNS. The oldest comes first."""
    by_table, found = defaultdict(list), []
    for run_id, table, *values in rules:
        by_table[run_id, table].append(
            StoredRule(**dict(zip((f.name for f in fields(StoredRule)), values, strict=True)))
        )
    for row in tables:
        named = dict(zip((*RUN_COLUMNS, *TABLE_COLUMNS), row, strict=True))
        named["skipped"] = named["skipped"] or 0  # format 1 did not count them
        found.append(StoredTable(**named, rules=tuple(by_table[named["run_id"], named["table_name"]])))
    return sorted(found, key=lambda table: (table.as_of, table.run_id, table.table_name))
