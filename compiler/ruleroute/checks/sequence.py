"""The runs of a `load` that retries open rows: any delivery first, and then as many replays as it takes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from ruleroute.checks.retries import Retry
from ruleroute.checks.sources import Sources
from ruleroute.diagnostics import Diagnostics, InputError, Place, RulerouteError, RunError, refusal
from ruleroute.model.conventions import Stated
from ruleroute.model.results import Run
from ruleroute.model.rights import LACKS_RIGHTS
from ruleroute.sources.files.fixes import FixedRow, read_fixes
from ruleroute.sources.files.options import FileOptions

_OF_VALUES = ("--date-order", "--decimal", "--first-year")
_WRITE_PLAINLY = "In a correction, write a date as 2030-01-31, and a number without a mark between its thousands."


def with_retries(run_one: Callable[[Sources], Run], given: Sources, files: Sequence[Path], *, takes_all: bool) -> Run:
    found = Diagnostics()
    if not given.is_named:
        _require_options(given, has_files=bool(files))
    retry = Retry(takes_all, _corrections(files, given, found) if files else None)
    runs = [run_one(given)] if given.is_named else []
    retry.delivery = runs[0].run_id if runs else None
    # After a delivery that is held, the open rows would wait in vain. Corrections are judged all the same.
    goes_on = bool(files) or not any(table.blocked for run in runs for table in run.tables)
    while goes_on:
        try:
            runs.append(run_one(Sources(given.tables, True, given.store, retry=retry)))
        except RulerouteError as error:
            raise _stopped(_of_corrections(error, files), runs) from error.__cause__
        goes_on = retry.has_more
    warnings = dict.fromkeys([*map(str, found.warnings), *(warning for run in runs for warning in run.warnings)])
    grants = dict.fromkeys(grant for run in runs for grant in run.missing_rights)
    first, *others = [run for run in runs if run.tables] or runs[:1]
    return replace(first, replays=tuple(others), warnings=tuple(warnings), missing_rights=tuple(grants))


def _require_options(given: Sources, *, has_files: bool) -> None:
    options = given.feeds.options
    if given.append or given.batch is not None:
        raise refusal("--append and --batch are for a delivery, and none is named", remedy="Leave them out.")
    if given.stated != Stated():
        said = f"open rows are read as their own runs read them, so {', '.join(_OF_VALUES)} do not apply"
        raise refusal(said, remedy=f"{_WRITE_PLAINLY} To read one run's rows anew, give --replay its number.")
    if options.quote or options.escape or options.nulls or (options != FileOptions() and not has_files):
        said = "of the options for files, only --fixes takes any: --encoding, --delimiter, --sheet and --ignore-column"
        raise refusal(said, remedy="Leave out the others.")


def _corrections(files: Sequence[Path], given: Sources, found: Diagnostics) -> list[FixedRow]:
    """Before anything is loaded. Beside a delivery, what the options say of a file's format is about that."""
    if not given.is_named:
        return read_fixes(files, given.feeds.options, found)
    try:
        return read_fixes(files, FileOptions(ignored=given.feeds.options.ignored), found)
    except InputError as error:
        if "--" not in error.diagnostics[0].remedy:
            raise
        remedy = "Save it as a workbook, or load it by itself: here the options for files are about the delivery."
        raise InputError(replace(error.diagnostics[0], remedy=remedy)) from None


def _of_corrections(error: RulerouteError, files: Sequence[Path]) -> RulerouteError:
    """The stored values have been read once, so one that is ambiguous now has just been typed."""
    if not (
        files and isinstance(error, InputError) and any(name in error.diagnostics[0].remedy for name in _OF_VALUES)
    ):
        return error
    said = f"{error.diagnostics[0].message}, in the row that came from {error.diagnostics[0].place}"
    return refusal(said, Place(", ".join(map(str, files))), _WRITE_PLAINLY)


def _stopped(error: RulerouteError, runs: Sequence[Run]) -> RulerouteError:
    notes = [f"Run {run.run_id} has been stored before that:\n{run.summary}" for run in runs if run.run_id]
    if grants := [grant for run in runs for grant in run.missing_rights]:
        notes.append("\n  ".join([LACKS_RIGHTS, *dict.fromkeys(grants)]))
    return RunError("\n\n".join([f"could not go on with the open rows:\n{error}", *notes])) if notes else error
