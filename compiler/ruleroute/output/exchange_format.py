"""An import or an export as text for people."""

from pathlib import Path

from ruleroute.model.exchange import Export, Import
from ruleroute.output.terminal import counted, text


def describe_import(result: Import, path: Path | None) -> str:
    lines = []
    for test in result.untranslated:
        place = f"{test.file}:{test.line}" if test.line else test.file
        lines.append(f"{place}: {test.test} is not translated: {test.reason}")
    lines += [
        f"{f.file} ({f.format}): {f.translated:,} of {counted(f.tests, 'test')} translated." for f in result.files
    ]
    if len(result.files) > 1:
        lines.append(f"In all, {result.translated:,} of {result.tests:,}.")
    rest = " The rest is kept in comments." if result.untranslated else ""
    destination = f" to {path}" if path else ""
    lines.append(
        f"Wrote {counted(result.rules, 'rule')}{destination}, "
        f"of which {result.constraints:,} can be constraints; `ruleroute explain` says why.{rest}"
    )
    return "\n".join(text(line).plain for line in lines)


def describe_export(result: Export, path: Path | None) -> str:
    lines = []
    for loss in result.losses:
        subject = f"{loss.table}, {loss.rule}" if loss.rule else loss.table
        lines.append(f"{subject}: {loss.reason}.")
    what = "a dbt project" if result.format == "dbt" else "a data contract"
    destination = f" to {path}" if path else ""
    lines.append(f"Read {counted(result.rules, 'rule')}, and wrote {what}{destination}.")
    return "\n".join(text(line).plain for line in lines)
