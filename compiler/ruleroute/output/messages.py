"""What a webhook is told. docs/monitoring.md specifies the plain form."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property

from ruleroute.diagnostics import first_few
from ruleroute.model.alerts import Alert
from ruleroute.model.results import Example, RuleResult, Run, TableResult
from ruleroute.output.run_format import example_line, failures
from ruleroute.output.terminal import counted

# Slack takes 50 blocks of 3,000 characters.
_MOST_ALERTS = 40
_LONGEST_BLOCK = 2900
_LONGEST_TEXT = 500
_LONGEST_VALUE = 200
_MOST_VALUES = 10
_CHANGES = {"new": "new", "still_failing": "still failing", "recovered": "recovered"}


@dataclass(frozen=True)
class Message:
    """For one owner."""

    run: Run
    owner: str | None
    alerts: Sequence[Alert]
    samples: bool

    @cached_property
    def shown(self) -> list[Alert]:
        """What is new comes first, and of that the gravest."""
        order = ("new", "recovered", "still_failing")
        ranked = sorted(self.alerts, key=lambda a: (order.index(a.change), a.severity, a.kind == "rule"))
        return [replace(alert, detail=alert.detail[:_LONGEST_TEXT]) for alert in ranked[:_MOST_ALERTS]]

    @property
    def more(self) -> int:
        return len(self.alerts) - len(self.shown)

    def plain(self) -> dict[str, object]:
        run = self.run
        failing = {alert.table for alert in self.shown if alert.change != "recovered"}
        tables = (replace(table, rules=self._rules(table)) for table in run.tables if table.table in failing)
        return {
            "summary": self._headline(),
            "owner": self.owner,
            "command": run.command,
            "run_id": run.run_id,
            "as_of": run.as_of,
            "alerts": [asdict(alert) for alert in self.shown],
            "more": self.more,
            "tables": [asdict(replace(t, blocked_because=_clipped(t.blocked_because))) for t in tables],
        }

    def slack(self) -> dict[str, object]:
        """All of it is plain text, so that no value can mention a channel or become a link."""
        examples = {(t.table, rule.name): rule.examples for t in self.run.tables for rule in self._rules(t)}
        texts = [self._headline()]
        for alert in self.shown:
            rows = () if alert.change == "recovered" else examples.get((alert.table, alert.rule or ""), ())
            lines = (example_line(row) for row in rows if row.row_key or row.value or row.line)
            texts.append("\n    ".join([_line(alert), *lines]))
        if self.more:
            texts.append(f"... and {self.more:,} more. `ruleroute status` has them all.")
        blocks = [
            {"type": "section", "text": {"type": "plain_text", "text": _escaped(t)[:_LONGEST_BLOCK], "emoji": False}}
            for t in texts
        ]
        return {"text": _escaped(texts[0]), "mrkdwn": False, "blocks": blocks}

    def _headline(self) -> str:
        run = self.run
        headline = f"ruleroute {run.command}"
        if run.run_id:
            headline += f" {run.run_id}"
        if self.owner:
            headline += f" for {self.owner}"
        changes = Counter(alert.change for alert in self.alerts)
        parts = [counted(changes["new"], "new failure")] if changes["new"] else []
        parts += (f"{changes[name]:,} {_CHANGES[name]}" for name in ("still_failing", "recovered") if changes[name])
        headline += f": {', '.join(parts)}"
        if tables := [*dict.fromkeys(alert.table for alert in self.alerts if alert.table)]:
            headline += f" on {first_few(tables, 3)}"
        if run.command == "load" and any(table.blocked for table in run.tables):
            headline += ", and the batch is held"
        return f"{headline}; {len(self.shown)} are listed, and {self.more:,} more are not" if self.more else headline

    def _rules(self, table: TableResult) -> tuple[RuleResult, ...]:
        """What a rule on the batch has seen is a count, and is there without `samples` too."""
        names = {alert.rule for alert in self.shown if alert.table == table.table and alert.change != "recovered"}
        return tuple(
            replace(
                rule,
                message=rule.message[:_LONGEST_TEXT],
                examples=tuple(map(_short, rule.examples)) if self.samples or rule.detail else (),
            )
            for rule in failures(table)
            if rule.name in names
        )


def _line(alert: Alert) -> str:
    subject = f"{alert.table or 'the run'}, {alert.rule} ({alert.severity})" if alert.rule else alert.table or "the run"
    if alert.kind in ("broken", "overdue") and alert.change != "recovered":
        subject += f" is {alert.kind}"
    since = f" since {alert.since[:16].replace('T', ' ')}" if alert.since and alert.change == "still_failing" else ""
    return f"{_CHANGES[alert.change].capitalize()}{since}: {subject}: {alert.detail}"


def _clipped(text: str | None) -> str | None:
    return text and text[:_LONGEST_TEXT]


def _short(example: Example) -> Example:
    def shortened(values: Mapping[str, str | None]) -> dict[str, str | None]:
        return {name: value and value[:_LONGEST_VALUE] for name, value in list(values.items())[:_MOST_VALUES]}

    return replace(
        example, row_key=shortened(example.row_key), value=shortened(example.value), cause=_clipped(example.cause)
    )


def _escaped(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
