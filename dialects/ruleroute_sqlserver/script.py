"""Writes steps as a script for sqlcmd, and as blocks for a migration tool."""

import re
from collections.abc import Sequence

from ruleroute.model.steps import Block, Script, Step
from ruleroute_sqlserver.text import comment

_HEADERS = {
    Script.CONSTRAINTS: "from here on, new rows must obey the rules.",
    Script.VALIDATE: "proves that the old rows obey the rules too, and drops what has been replaced.",
    Script.ROLLBACK: "undoes what constraints.sql and validate.sql did, and nothing else.",
}
# A filtered index needs the first seven, here and in every session that writes to its table.
_SETTINGS = """\
SET ANSI_NULLS, ANSI_PADDING, ANSI_WARNINGS, ARITHABORT, CONCAT_NULL_YIELDS_NULL, QUOTED_IDENTIFIER ON;
SET NUMERIC_ROUNDABORT OFF;
SET XACT_ABORT ON;
SET LOCK_TIMEOUT 5000"""
_LAYOUT = re.compile(r"[\t\n\r]")


def script(name: Script, steps: Sequence[Step]) -> str:
    header = f"-- {name}, written by ruleroute: {_HEADERS[name]}\n"
    header += f"-- Run it with sqlcmd -b -f 65001 -i. It is safe to run again.\n\n{_SETTINGS};\nGO"
    batches = ["\n".join([comment(step.title), comment(step.locking), f"{_guarded(step)};", "GO"]) for step in steps]
    return "\n\n".join([header, *(batches or ["-- There is nothing to do."])]) + "\n"


def blocks(steps: Sequence[Step]) -> list[Block]:
    return [
        Block("Filtered indexes need these options. Queries queue up behind a lock, so give up early.", (_SETTINGS,)),
        *(Block(f"{step.title}\n{step.locking}", (_without_layout(_guarded(step)),)) for step in steps),
        Block("", ("SET LOCK_TIMEOUT -1",)),
    ]


def _guarded(step: Step) -> str:
    statements = ["BEGIN TRANSACTION", *step.statements, "COMMIT"] if len(step.statements) > 1 else step.statements
    if not step.when:
        return ";\n".join(statements)
    return "\n".join([f"IF {step.when}", "BEGIN", *(f"    {statement};" for statement in statements), "END"])


def _without_layout(sql: str) -> str:
    """Alembic and code formatters change tabs, line ends and indentation, in string constants too."""

    def spelled(found: re.Match[str]) -> str:
        if found[0].startswith("[") or not _LAYOUT.search(found[0]):
            return found[0]
        return "(" + _LAYOUT.sub(lambda char: f"' + NCHAR({ord(char[0])}) + N'", found[0]) + ")"

    return re.sub(r"\[(?:[^]]|]])*]|N?'(?:[^']|'')*'", spelled, sql)
