"""What `dismiss` and `forget` have done, as text for people."""

from collections.abc import Mapping

from ruleroute.model.closing_results import Dismissal, Erasure
from ruleroute.output.findings_format import listing
from ruleroute.output.terminal import counted, show, text


def _by_table(rows: Mapping[str, int]) -> str:
    return ", ".join(f"{counted(count, 'row')} of {table}" for table, count in rows.items())


def show_dismissal(result: Dismissal) -> None:
    if not result.dismissed:
        show(text(f"None of those rows of run {result.run_id} is open any more."))
        return
    said = f"{'Would dismiss' if result.dry_run else 'Dismissed'} {_by_table(result.dismissed)}"
    show(text(f"{said}, and what belongs with them: {_by_table(result.along)}." if result.along else f"{said}."))


def _amount(result: Erasure) -> str:
    return f"{counted(len(result.rows), 'rejected row')} and the values of {counted(len(result.findings), 'finding')}"


def show_candidates(result: Erasure, *, stderr: bool) -> None:
    if not (result.rows or result.findings):
        return
    lines = [*listing(result.findings, result.rows, with_runs=True), text(f"To erase: {_amount(result)}.")]
    if result.along:
        lines.append(text(f"To dismiss, since they would load without those: {_by_table(result.along)}."))
    show(*lines, stderr=stderr)


def show_erasure(result: Erasure) -> None:
    if not (result.rows or result.findings):
        show(text("The store has nothing with that value."))
    else:
        show(text(f"Erased {_amount(result)}." if result.confirmed else "Nothing was erased."))
