"""Propagated metadata, and its problems, as text for people."""

from collections import Counter
from itertools import groupby

from ruleroute.model.privacy import METHODS
from ruleroute.model.privacy_results import PiiPropagation, PiiValidation
from ruleroute.output.terminal import counted, show, text

_COLOURS = {"+": "green", "-": "red", "@": "dim"}
_NAMED = 5


def show_propagation(result: PiiPropagation) -> None:
    lines = [text(line, _COLOURS.get(line[:1], "")) for line in result.diff.split("\n")] if result.diff else []
    unresolved = (column for column in result.columns if column.propagation_method == "unresolved")
    for (table, reason), group in groupby(unresolved, key=lambda column: (column.table, column.review_reason)):
        names = [column.column for column in group]
        listed = ", ".join(names[:_NAMED]) + f" and {len(names) - _NAMED:,} more" * (len(names) > _NAMED)
        lines.append(text(f"Unresolved in {table} ({listed}): {reason}.", "yellow"))
    lines += (text(f"{m.table} awaits review: {m.review_reason}.", "yellow") for m in result.models if m.review_reason)
    methods, personal = Counter(c.propagation_method for c in result.columns), sum(bool(c.pii) for c in result.columns)
    listed = ", ".join(f"{methods[method]:,} {method}" for method in METHODS if methods[method])
    sizes = f"{counted(len(result.models), 'model')}, {counted(len(result.columns), 'column')}"
    lines.append(text(f"{sizes}{f' ({listed})' * bool(listed)}; {personal:,} PII."))
    blank = sum(c.pii is None and not c.sensitivity and c.propagation_method != "unresolved" for c in result.columns)
    if blank:
        lines.append(text(f"{blank:,} {'comes' if blank == 1 else 'come'} from columns that nobody has classified."))
    state = (
        f"Wrote {', '.join(result.written)}."
        if result.written
        else "The YAML is stale. --write applies this diff."
        if result.diff
        else "The YAML is up to date."
    )
    show(*lines, text(state))


def show_validation(result: PiiValidation) -> None:
    for problem in result.problems:
        place = f"{problem.file}{f':{problem.line}' * bool(problem.line)}: " * bool(problem.file)
        subject = ".".join(filter(None, [problem.table, problem.column]))
        show(text(f"{place}{subject}: {problem.message} [{problem.code}]"), text(f"  {problem.remedy}", "dim"))
    if result.without_lineage:
        show(text(f"No lineage, and not classified in full: {', '.join(result.without_lineage)}.", "yellow"))
    for suspect in result.suspects:
        show(
            text(f"{suspect.table}.{suspect.column} looks like PII, and is not classified: {suspect.reason}.", "yellow")
        )
    found = counted(len(result.problems), "problem") if result.problems else "No problems"
    gaps = [f"{counted(len(result.without_lineage), 'table')} without lineage"] * bool(result.without_lineage)
    gaps += [f"{counted(len(result.suspects), 'column')} that may be PII"] * bool(result.suspects)
    uncovered = f" Not covered: {' and '.join(gaps)}." * bool(gaps)
    show(text(f"{found}. The models have {counted(len(result.columns), 'column')}.{uncovered}"))
