"""Writes steps as a script for sqlcmd, and as the Python of a revision."""

import re
import textwrap
from collections.abc import Sequence

from ruleroute.migrations import python_code
from ruleroute.model.steps import Around, Code, Script, Step
from ruleroute_sqlserver.sql.text import SET_OPTIONS, batches, comment, discreetly

_SETTINGS = f"{SET_OPTIONS};\nSET LOCK_TIMEOUT 5000"
_STEP = f'''
def step(sql: str) -> None:
    """Runs a batch that commits on its own and can be run again. On a connection, its settings end with it."""
    sql = """{textwrap.indent(_SETTINGS, " " * 8).lstrip()};""" + "\\n" + sql
    commit()
    with op.get_context().autocommit_block():
        op.execute(sql if op.get_context().as_sql else "EXEC sys.sp_executesql N'" + sql.replace("'", "''") + "'")
'''
_LAYOUT = re.compile(r"[\t\n\r]")


def script(name: Script, steps: Sequence[Step], *, discreet: bool) -> str:
    ending = ", and nothing else." if name is Script.ROLLBACK else "."
    header = f"-- {name.heading}{ending}\n"
    header += "-- Run it with sqlcmd -b -i, or in SSMS. It is safe to run again.\n\n"
    if not steps:
        return f"{header}-- There is nothing to do.\n"
    parts = (f"{comment(step.title)}\n{comment(step.locking)}\n{_written(step, discreet=discreet)}" for step in steps)
    return header + batches([_SETTINGS, *parts])


def revision_code(steps: Sequence[Step], undo: Sequence[Step], around: Around, *, discreet: bool) -> Code:
    """None of Alembic's operations can say WITH NOCHECK, or share a batch with its condition."""

    def body(listed: Sequence[Step]) -> list[str]:
        lines: list[str] = []
        for step in listed:
            sql = _without_layout(_written(step, discreet=discreet))
            lines += python_code.comment(step.summary), *around(step.table, python_code.running("step", sql))
        return lines

    return python_code.code(body(steps), body(undo), {"step": _STEP})


def _written(step: Step, *, discreet: bool) -> str:
    if discreet and step.scans:
        return discreetly(conditional(step), step.masked_error)
    return conditional(step)


def conditional(step: Step) -> str:
    """The step as one batch, which does nothing once it has been done."""
    statements = list(map(str, step.statements))
    if len(statements) > 1:
        statements = ["BEGIN TRANSACTION", *statements, "COMMIT"]
    if not step.when:
        return ";\n".join(statements)
    when = "\n    AND ".join(map(str, step.when))
    return "\n".join([f"IF {when}", "BEGIN", *(f"    {statement};" for statement in statements), "END"])


def attempt(statements: Sequence[str], tolerated: str) -> str:
    """A transaction that does nothing if it meets one of these errors."""
    body = "".join(f"        {statement};\n" for statement in ["BEGIN TRANSACTION", *statements, "COMMIT"])
    handler = f"        IF @@TRANCOUNT > 0 ROLLBACK;\n        IF ERROR_NUMBER() NOT IN ({tolerated}) THROW;\n"
    return f"BEGIN TRY\n{body}    END TRY\n    BEGIN CATCH\n{handler}    END CATCH"


def _without_layout(sql: str) -> str:
    """Alembic and code formatters change tabs, line ends and indentation, in string constants too."""

    def spelled(found: re.Match[str]) -> str:
        if found[0].startswith("[") or not _LAYOUT.search(found[0]):
            return found[0]
        return "(" + _LAYOUT.sub(lambda char: f"' + NCHAR({ord(char[0])}) + N'", found[0]) + ")"

    return re.sub(r"\[(?:[^]]|]])*]|N?'(?:[^']|'')*'", spelled, sql)
