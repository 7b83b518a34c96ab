"""History, and the outcomes of prune and report, as text for people."""

from collections.abc import Mapping

from rich.text import Text

from ruleroute.model.history_results import History, PastResult, PastRun, Pruning, Report, RuleHistory, TableHistory
from ruleroute.output.run_format import percentage
from ruleroute.output.terminal import counted, severity, show, table, text

_RUNS = 10
_BARS = "▁▂▃▄▅▆▇█"
NOTES = {
    "flapping": "flapping",
    "sudden": "sudden change",
    "promotable": "clean long enough to promote",
    "removed": "no longer run",
}


def show_history(history: History, *, by_run: bool) -> None:
    """`by_run` lists each result of each rule."""
    for past in history.tables:
        owner = f" of {past.owner}" if past.owner else ""
        span = f"{counted(len(past.runs), 'run')} since {_when(past.runs[0])}"
        if len(past.runs) > _RUNS and not by_run:
            span += f"; the last {_RUNS} are listed"
        show(Text.assemble(text(past.table, "bold"), text(f"{owner}: {span}")))
        if not by_run:
            numbers = ("rows", "rejected", "duplicate", "missing ref.")
            headers = ("run", "as of", "status", *numbers, "NULL")
            show(*table(headers, map(_run, past.runs[-_RUNS:]), right=("run", *numbers)), Text())
        if past.rules:
            rule_headers = ("rule", "severity", "latest", "failed", "trend", "note")
            show(*table(rule_headers, map(_rule, past.rules), right=("latest", "failed")), Text())
        if by_run:
            for rule in past.rules:
                _show_results(past, rule)


def _when(run: PastRun) -> str:
    return run.as_of[:16].replace("T", " ")


def _run(run: PastRun) -> list[Text]:
    holds = run.is_held and not run.held_with
    words = [run.command]
    if holds:
        words.append("held")
    elif run.is_held:
        words.append(f"held with {run.held_with}")
    if run.rerun:
        words.append("rerun")
    if run.partial:
        words.append("partial")
    status = ", ".join(words)
    shares = map(percentage, (run.rates.reject, run.rates.duplicate, run.rates.missing_reference))
    nulls = ", ".join(f"{name} {percentage(rate)}" for name, rate in run.null_rates.items() if rate)
    return [
        text(str(run.run_id)),
        text(_when(run)),
        text(status, "red" if holds else ""),
        *map(text, (f"{run.rows.input:,}", *shares, nulls)),
    ]


def _rule(rule: RuleHistory) -> list[Text]:
    highest = max(result.rate for result in rule.results)

    def bar(result: PastResult) -> str:
        height = round(result.rate / highest * (len(_BARS) - 1)) if highest else len(_BARS) - 1
        return {"passed": "·", "undecided": "?"}.get(result.status, _BARS[height])

    notes = [NOTES[mark] for mark in rule.marks] + [f"was {name}" for name in rule.former_names]
    failed = f"{sum(result.status == 'failed' for result in rule.results)} of {len(rule.results)}"
    cells = f"{rule.results[-1].findings:,}", failed, "".join(map(bar, rule.results))
    return [text(rule.name), severity(rule.severity), *map(text, cells), text("; ".join(notes), "yellow")]


def _show_results(past: TableHistory, rule: RuleHistory) -> None:
    times = {run.run_id: _when(run) for run in past.runs}

    def row(result: PastResult) -> list[Text]:
        seen = percentage(result.rate)
        if result.measure is not None:
            seen = f"{result.measure:,.4f}".rstrip("0").rstrip(".")
        status = result.status
        if result.sudden:
            status += ", a sudden change"
        cells = f"{result.findings:,}", seen, status
        return [
            text(str(result.run_id)),
            text(times[result.run_id]),
            text(result.name),
            severity(result.severity),
            *map(text, cells),
        ]

    headers = ("run", "as of", "rule", "severity", "findings", "seen", "status")
    show(*table(headers, map(row, rule.results), ("run", "findings", "seen")), Text())


def show_pruning(pruning: Pruning) -> None:
    def rows(counts: Mapping[str, int]) -> str:
        return ", ".join(f"{counted(number, 'quarantined row')} of {name}" for name, number in counts.items())

    verb = "Would delete" if pruning.dry_run else "Deleted"
    also = f", and {rows(pruning.quarantined)}" if pruning.quarantined else ""
    show(text(f"{verb} {counted(len(pruning.runs), 'run')}{also}."))
    if pruning.kept:
        said = f"Kept {counted(len(pruning.kept), 'old run')} for {rows(pruning.staying)}."
        show(text(f"{said} To delete those too, name the table with --quarantine."))


def show_report(report: Report) -> None:
    sampled = f", of which it shows {report.shown:,}" if report.shown < report.findings else ""
    runs = f"run {report.run_id}" if len(report.runs) == 1 else counted(len(report.runs), "run")
    has = f"{counted(report.tables, 'table')}, {runs}, {counted(report.findings, 'finding')}{sampled}"
    show(text(f"Wrote {report.path}: {has}."))
