"""A table's rules, as the page lists them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from ruleroute.model.history import StoredRule, StoredTable
from ruleroute.model.history_results import RuleHistory
from ruleroute.output.report import words
from ruleroute.output.report.contents import Result


@dataclass(frozen=True)
class ShownRule:
    stored: StoredRule
    history: RuleHistory
    # The oldest first.
    results: list[tuple[StoredTable, StoredRule]]
    enforcement: str

    @property
    def varies(self) -> bool:
        """One that has never failed and measures nothing needs no chart."""
        return len(self.results) > 1 and any(rule.findings or rule.measure is not None for _, rule in self.results)

    @property
    def change(self) -> str:
        if self.varies or len(self.results) == 1:
            return words.change(self.results)
        return f"No finding in {len(self.results)} runs"


def shown_rules(result: Result, states: Mapping[tuple[str, str], str]) -> Iterator[ShownRule]:
    """The gravest first."""
    table = result.table
    histories = {(rule.fingerprint, rule.name): rule for rule in result.history.rules}
    stored = {(run.run_id, rule.rule): (run, rule) for run in result.past for rule in run.rules}
    runs = {run.run_id: run for run in result.past}
    for rule in sorted(table.rules, key=_gravest_first):
        # A backfill that was made later may know it by another name.
        history = histories.get((rule.fingerprint, rule.rule)) or next(
            own for (fingerprint, _), own in histories.items() if fingerprint == rule.fingerprint
        )
        clean = replace(rule, findings=0, status="passed")  # an implied rule is stored only where it fails
        results = [stored.get((past.run_id, past.name), (runs[past.run_id], clean)) for past in history.results]
        state = states.get((table.table_name, rule.fingerprint))
        yield ShownRule(rule, history, results, words.enforcement(rule, state))


def _gravest_first(rule: StoredRule) -> tuple[int, ...]:
    fails_batch = rule.findings and rule.detail
    return not rule.findings, rule.status == "passed", "EWI".index(rule.severity), not fails_batch
