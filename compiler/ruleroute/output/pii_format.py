"""Propagated metadata, and its problems, as text for people."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from ruleroute.diagnostics import first_few
from ruleroute.model.privacy import METHODS
from ruleroute.model.privacy_results import PiiProblem, PiiPropagation, PiiValidation
from ruleroute.output.terminal import counted, show, text

_COLOURS = {"+": "green", "-": "red", "@": "dim"}
_NAMED = 5


def show_propagation(result: PiiPropagation) -> None:
    lines = []
    if result.diff:
        lines += [text(line, _COLOURS.get(line[:1], "")) for line in result.diff.split("\n")]
    unresolved = (column for column in result.columns if column.propagation_method == "unresolved")
    for (table, reason), group in groupby(unresolved, key=lambda column: (column.table, column.review_reason)):
        listed = first_few([column.column for column in group], _NAMED)
        lines.append(text(f"Unresolved in {table} ({listed}): {reason}.", "yellow"))
    lines += (text(f"{m.table} awaits review: {m.review_reason}.", "yellow") for m in result.models if m.review_reason)
    show(*lines, *map(text, _counts(result)), text(_state(result)))


def _counts(result: PiiPropagation) -> Iterator[str]:
    sizes = f"{counted(len(result.models), 'model')}, {counted(len(result.columns), 'column')}"
    methods = Counter(column.propagation_method for column in result.columns)
    if listed := ", ".join(f"{methods[method]:,} {method}" for method in METHODS if methods[method]):
        sizes += f" ({listed})"
    personal = sum(1 for column in result.columns if column.pii)
    yield f"{sizes}; {personal:,} PII."
    blank = sum(c.pii is None and not c.sensitivity and c.propagation_method != "unresolved" for c in result.columns)
    if blank:
        verb = "comes" if blank == 1 else "come"
        yield f"{blank:,} {verb} from columns that nobody has classified."


def _state(result: PiiPropagation) -> str:
    if result.written:
        return f"Wrote {', '.join(result.written)}."
    if result.diff:
        return "The YAML is stale. --write applies this diff."
    return "The YAML is up to date."


def _place(problem: PiiProblem) -> str:
    if not problem.file:
        return ""
    if not problem.line:
        return f"{problem.file}: "
    return f"{problem.file}:{problem.line}: "


def show_validation(result: PiiValidation) -> None:
    for problem in result.problems:
        subject = ".".join(name for name in (problem.table, problem.column) if name)
        show(
            text(f"{_place(problem)}{subject}: {problem.message} [{problem.code}]"), text(f"  {problem.remedy}", "dim")
        )
    if result.without_lineage:
        show(text(f"No lineage, and not classified in full: {', '.join(result.without_lineage)}.", "yellow"))
    for suspect in result.suspects:
        show(
            text(f"{suspect.table}.{suspect.column} looks like PII, and is not classified: {suspect.reason}.", "yellow")
        )
    found = counted(len(result.problems), "problem") if result.problems else "No problems"
    gaps = []
    if result.without_lineage:
        gaps.append(f"{counted(len(result.without_lineage), 'table')} without lineage")
    if result.suspects:
        gaps.append(f"{counted(len(result.suspects), 'column')} that may be PII")
    uncovered = f" Not covered: {' and '.join(gaps)}." if gaps else ""
    show(text(f"{found}. The models have {counted(len(result.columns), 'column')}.{uncovered}"))
