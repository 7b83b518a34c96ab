"""An import or an export as text for people."""

from collections import Counter
from pathlib import Path

from ruleroute.model.exchange import Export, Import
from ruleroute.output.terminal import counted, text

_FORMATS = {"dbt": "a dbt project", "dbt-hook": "a macro for dbt's post-hook", "odcs": "a data contract"}
_DONE: dict[str, str] = {"add": "added", "update": "updated", "remove": "removed", "keep": "kept"}


def describe_import(result: Import, path: Path | None, *, is_merge: bool) -> str:
    lines = []
    for test in result.untranslated:
        place = f"{test.file}:{test.line}" if test.line else test.file
        lines.append(f"{place}: {test.test} is not translated: {test.reason}")
    lines += [
        f"{f.file} ({f.format}): {f.translated:,} of {counted(f.tests, 'test')} translated." for f in result.files
    ]
    if len(result.files) > 1:
        lines.append(f"In all, {result.translated:,} of {result.tests:,}.")
    lines += _merged(result, path) if is_merge else _written(result, path)
    return "\n".join(text(line).plain for line in lines)


def _merged(result: Import, path: Path | None) -> list[str]:
    lines = []
    for change in result.changes:
        subject = f"{change.table}, {change.rule}" if change.rule else change.table
        lines.append(f"{change.action:6}  {subject}: {change.detail}")
    if result.behind:
        return [*lines, f"{path} is behind, by {counted(len(lines), 'change')}. --merge brings it up to date."]
    counts = Counter[str](change.action for change in result.changes)
    done = ", ".join(f"{counts[action]:,} {word}" for action, word in _DONE.items() if action in counts)
    return [*lines, f"Merged into {path}: {done}." if done else f"{path} is up to date."]


def _written(result: Import, path: Path | None) -> list[str]:
    rest = " The rest is kept in comments." if result.untranslated else ""
    destination = f" to {path}" if path else ""
    lines = [
        f"Wrote {counted(result.rules, 'rule')}{destination}, "
        f"of which {result.constraints:,} can be constraints; `ruleroute explain` says why.{rest}"
    ]
    if result.hooked:
        lines.append(f"On dbt's table models, `ruleroute export --to dbt-hook` can add {result.hooked:,} more.")
    return lines


def describe_export(result: Export, path: Path | None) -> str:
    lines = []
    for loss in result.losses:
        subject = f"{loss.table}, {loss.rule}" if loss.rule else loss.table
        lines.append(f"{subject}: {loss.reason}.")
    destination = f" to {path}" if path else ""
    lines.append(f"Read {counted(result.rules, 'rule')}, and wrote {_FORMATS[result.format]}{destination}.")
    if result.format == "dbt-hook":
        lines.append('Under `models:` in dbt_project.yml, it needs +post-hook: "{{ ruleroute_constraints() }}"')
    return "\n".join(text(line).plain for line in lines)
