"""The functions that read what runs have stored."""

import sys
from collections.abc import Callable, Mapping, Sequence
from datetime import date

from ruleroute.api.clusters import is_cluster
from ruleroute.diagnostics import refusal
from ruleroute.model.closing_results import Dismissal, Erasure
from ruleroute.model.finding_results import Findings, Selection
from ruleroute.model.history_results import History, Pruning
from ruleroute.model.rules import Severity
from ruleroute.rules.file.paths import RuleFiles, as_rules, local_store, optional_rules, rule_files, store_folder
from ruleroute.store.commands.dismissing import dismiss_rows
from ruleroute.store.commands.findings import review
from ruleroute.store.commands.forgetting import Clue, forget_rows
from ruleroute.store.commands.history import read_history
from ruleroute.support.arguments import (
    Database,
    Rules,
    SchemaMap,
    StrPath,
    Texts,
    Vars,
    as_path,
    as_texts,
    as_url,
    checked,
)


@checked
def findings(
    rules: Rules | None = None,
    *,
    db: Database | None = None,
    run: int | None = None,
    tables: Texts | None = None,
    rule_names: Texts | None = None,
    severities: Texts | None = None,
    open: bool = False,
    rows: bool = False,
    unmasked: bool = False,
    limit: int | None = None,
    out: StrPath | None = None,
    store_schema: str = "ruleroute",
    vars: Vars | None = None,
    schema_map: SchemaMap | None = None,
) -> Findings:
    """Give a run's findings, or with `rows` its rejected rows; or write them all to the file `out`.

    With `open` they are those of the open rows of all runs. The rules say what is PII today.
    """
    levels = [level.upper() for level in as_texts(severities)]
    if unknown := set(levels) - set(Severity):
        raise refusal(f"`severities` cannot be {min(unknown)!r}", remedy="Write E, W or I.")
    if limit is not None and limit < 0:
        raise refusal("`limit` cannot be negative", remedy="Give a number of findings, or 0 for all.")
    if limit and out is not None:
        raise refusal("--limit says how many to show, and -o writes them all", remedy="Leave out one.")
    require_run_number(run)
    if open and run is not None:
        raise refusal("--open is about all runs, and --run about one", remedy="Leave out one.")
    wanted = Selection(run, as_texts(tables), as_texts(rule_names), levels, is_open=open)
    most = min(limit, sys.maxsize) if limit else None
    paths = existing_rules(as_rules(rules, vars, schema_map))
    return review(
        paths, stored_in(db, paths), store_schema, wanted, rows=rows, limit=most, out=as_path(out), unmasked=unmasked
    )


@checked
def dismiss(
    rules: Rules | None = None,
    *,
    db: Database | None = None,
    run: int,
    reason: str,
    tables: Texts | None = None,
    rule_names: Texts | None = None,
    row_ids: int | Sequence[int] | None = None,
    dry_run: bool = False,
    store_schema: str = "ruleroute",
    vars: Vars | None = None,
    schema_map: SchemaMap | None = None,
) -> Dismissal:
    """Close a run's rejected rows without loading them, wherever they are by now, and those that belong with them."""
    require_run_number(run)
    wanted = Selection(run, as_texts(tables), as_texts(rule_names))
    ids = {row_ids} if isinstance(row_ids, int) else set(row_ids or ())
    return dismiss_rows(
        stored_in(db, existing_rules(as_rules(rules, vars, schema_map))),
        store_schema,
        wanted,
        ids,
        reason.strip(),
        dry_run=dry_run,
    )


@checked
def forget(
    rules: Rules | None = None,
    *,
    db: Database | None = None,
    where: Texts | Mapping[str, str],
    tables: Texts | None = None,
    confirm: Callable[[Erasure], bool] = lambda erasure: True,
    store_schema: str = "ruleroute",
    vars: Vars | None = None,
    schema_map: SchemaMap | None = None,
) -> Erasure:
    """Erase the stored rows and finding values that hold any of these values, if `confirm` agrees."""
    pairs = [f"{name}={value}" for name, value in where.items()] if isinstance(where, Mapping) else as_texts(where)
    if not pairs:
        raise refusal("`where` is empty", remedy="Give a column and a value, as in {'email': 'ann@example.org'}.")
    clues = [Clue.parse(pair) for pair in pairs]
    paths = existing_rules(as_rules(rules, vars, schema_map))
    return forget_rows(paths, stored_in(db, paths), store_schema, clues, as_texts(tables), confirm)


@checked
def history(
    rules: Rules | None = None,
    *,
    db: Database | None = None,
    tables: Texts | None = None,
    rule_names: Texts | None = None,
    last: int = 30,
    clean_runs: int = 10,
    store_schema: str = "ruleroute",
    vars: Vars | None = None,
    schema_map: SchemaMap | None = None,
) -> History:
    """Give each table's and each rule's results over its `last` runs."""
    paths = existing_rules(as_rules(rules, vars, schema_map))
    return read_history(
        paths, stored_in(db, paths), store_schema, as_texts(tables), as_texts(rule_names), last, clean_runs
    )


@checked
def prune(
    rules: Rules | None = None,
    *,
    db: Database | None = None,
    before: str | date | None = None,
    keep: int | None = None,
    quarantine: Texts = (),
    dry_run: bool = False,
    store_schema: str = "ruleroute",
    vars: Vars | None = None,
    schema_map: SchemaMap | None = None,
) -> Pruning:
    """Delete old runs. Open quarantined rows keep theirs, unless `quarantine` names their table."""
    from ruleroute.monitoring.pruning import prune_runs  # the other commands do without the tables' states

    paths = existing_rules(as_rules(rules, vars, schema_map))
    return prune_runs(paths, stored_in(db, paths), store_schema, before, keep, as_texts(quarantine), dry_run=dry_run)


def existing_rules(rules: RuleFiles) -> RuleFiles:
    paths = optional_rules(rules)
    rule_files(paths.paths)  # a mistyped name is refused, even where it is not needed
    return paths


def stored_in(db: Database | None, rules: RuleFiles) -> str:
    """A cluster stores nothing, so its runs are in the local store."""
    if db is not None and not is_cluster(as_url(db)):
        return as_url(db)
    folder = store_folder(rules)
    if not folder.exists():
        remedy = "Run `ruleroute check` first, or name its rules with -r. For a database, give --db or RULEROUTE_DB."
        raise refusal(f"no database is named, and there is no {folder} with stored runs", remedy=remedy)
    return local_store(rules)


def require_run_number(run: int | None) -> None:
    if run is not None and run < 1:
        raise refusal(f"there is no run {run}", remedy="Runs count from 1. Without `run`, it is the latest.")
