"""The runs of a `load` that retries open rows: any delivery first, and then as many replays as it takes."""

from collections.abc import Callable
from dataclasses import replace

from ruleroute.checks.retries import Retry
from ruleroute.checks.sources import Sources
from ruleroute.diagnostics import RulerouteError, RunError, refusal
from ruleroute.model.conventions import Stated
from ruleroute.model.results import Run
from ruleroute.sources.files.options import FileOptions


def with_retries(run_one: Callable[[Sources], Run], given: Sources, retry: Retry) -> Run:
    """What the options say of files is about the delivery, or else about the corrections."""
    runs = []
    stated = Stated()
    if given.is_named:
        runs.append(run_one(given))
        retry.delivery = runs[0].run_id
    else:
        _require_options(given, retry)
        retry.options = given.feeds.options
        stated = given.stated
    is_first = True
    # After a delivery that is held, the open rows would wait in vain. Corrections are judged all the same.
    while (is_first and (retry.files or all(run.ok for run in runs))) or retry.has_more:
        is_first = False
        try:
            runs.append(run_one(Sources(given.tables, True, given.store, retry=retry, stated=stated)))
        except RulerouteError as error:
            done = [f"Run {run.run_id} has been stored before that:\n{run.summary}" for run in runs if run.run_id]
            if not done:
                raise
            raise RunError("\n".join([f"could not go on with the open rows:\n{error}", *done])) from error
    warnings = tuple(dict.fromkeys(warning for run in runs for warning in run.warnings))
    first, *others = [run for run in runs if run.tables] or runs[:1]
    return replace(first, replays=tuple(others), warnings=warnings)


def _require_options(given: Sources, retry: Retry) -> None:
    options = given.feeds.options
    if given.append or given.batch is not None:
        raise refusal("--append and --batch are for a delivery, and none is named", remedy="Leave them out.")
    if options.quote or options.escape or options.nulls or (options != FileOptions() and not retry.files):
        said = "of the options for files, only --fixes takes any: --encoding, --delimiter, --sheet and --ignore-column"
        raise refusal(said, remedy="Leave out the others.")
