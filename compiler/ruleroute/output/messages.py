"""What a webhook is told of a run. docs/owners.md specifies the plain form."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace

from ruleroute.model.results import Example, Run, TableResult
from ruleroute.output.run_format import example_line, failures
from ruleroute.output.terminal import counted

_LONGEST_VALUE = 200
# Slack takes 50 blocks of 3,000 characters.
_BLOCKS = 45
_LONGEST_BLOCK = 2900


def _headline(run: Run, owner: str | None, tables: Sequence[TableResult]) -> str:
    rules = counted(sum(len(failures(table)) for table in tables), "rule")
    headline = f"ruleroute {run.command}"
    if run.run_id:
        headline += f" {run.run_id}"
    if owner:
        headline += f" for {owner}"
    headline += f": {rules} failed on {', '.join(table.table for table in tables[:3])}"
    if len(tables) > 3:
        headline += ", ..."
    if run.command == "load" and any(table.blocked for table in tables):
        headline += ", and the batch is held"
    return headline


def _clipped(example: Example) -> Example:
    def shortened(values: Mapping[str, str | None]) -> dict[str, str | None]:
        return {name: None if value is None else value[:_LONGEST_VALUE] for name, value in values.items()}

    return replace(example, row_key=shortened(example.row_key), value=shortened(example.value))


def plain_message(run: Run, owner: str | None, tables: Sequence[TableResult]) -> dict[str, object]:
    def described(table: TableResult) -> dict[str, object]:
        rules = (replace(rule, examples=tuple(map(_clipped, rule.examples))) for rule in failures(table))
        return asdict(replace(table, rules=tuple(rules)))

    return {
        "summary": _headline(run, owner, tables),
        "owner": owner,
        "command": run.command,
        "run_id": run.run_id,
        "as_of": run.as_of,
        "tables": [described(table) for table in tables],
    }


def slack_message(run: Run, owner: str | None, tables: Sequence[TableResult]) -> dict[str, object]:
    """All of it is plain text, so that no value can mention a channel or become a link."""
    headline = _headline(run, owner, tables)
    texts = [headline]
    for table in tables:
        held = f" Held: {table.blocked_because}." if table.blocked else ""
        texts.append(f"{table.table}: {table.rows.rejected:,} of {counted(table.rows.input, 'row')} rejected.{held}")
        for rule in failures(table):
            samples = "".join(f"\n    {line}" for line in map(example_line, rule.examples) if line)
            texts.append(f"{rule.name} ({rule.severity}), {counted(rule.findings, 'finding')}: {rule.message}{samples}")
    if len(texts) > _BLOCKS:
        texts = [*texts[:_BLOCKS], f"... and {len(texts) - _BLOCKS:,} more."]
    blocks = [
        {"type": "section", "text": {"type": "plain_text", "text": _escaped(t)[:_LONGEST_BLOCK], "emoji": False}}
        for t in texts
    ]
    return {"text": _escaped(headline), "mrkdwn": False, "blocks": blocks}


def _escaped(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
