"""Writes steps as SQL: plain, and as a script for psql."""

from collections.abc import Iterable, Sequence

from ruleroute.diagnostics import printable
from ruleroute.model.steps import Script, Sql, Step
from ruleroute_postgres.sql.text import comment, dollar_quoted, indent, literal
from ruleroute_postgres.states import CAUGHT

LOCK_TIMEOUT = "5s"

_ADVICE = {
    Script.CONSTRAINTS: "Run validate.sql afterwards. Until then, an old row that breaks a rule cannot be updated.",
    Script.VALIDATE: "It stops at the first rule that they break. Clean those rows, and run it again.",
    Script.ROLLBACK: "It goes by the comments that those left, so nothing that was there before is removed.",
}
_PROCEDURAL = ("IF ", "EXECUTE ", "BEGIN", "DECLARE ")
_GIVE_UP_EARLY = "Queries queue up behind a statement that waits for a lock, so give up early."
_SET_TIMEOUT = f"SET lock_timeout = '{LOCK_TIMEOUT}'"
_RESET = "RESET lock_timeout;\nRESET client_min_messages;\nRESET standard_conforming_strings;"
# CONCURRENTLY waits for older transactions without blocking anyone.
_NO_TIMEOUT = "SET lock_timeout = 0"


def all_of(conditions: Iterable[Sql]) -> str:
    return "\nAND ".join(map(str, conditions))


def as_block(when: str | None, statements: Iterable[Sql], masked_error: str | None = None) -> str:
    body = "\n".join(f"{statement};" for statement in statements)
    if when:
        body = f"IF {when}\nTHEN\n{indent(body)}\nEND IF;"
    block = f" BEGIN\n{indent(body)}\n"
    if masked_error:
        block += f"EXCEPTION WHEN {CAUGHT} THEN\n"
        block += f"    RAISE USING ERRCODE = SQLSTATE, MESSAGE = {literal(masked_error)};\n"
    return "DO " + dollar_quoted(f"{block}END ")


def plain(step: Step) -> list[str]:
    return [standing_alone(str(statement)) for statement in step.statements]


def standing_alone(statement: str) -> str:
    return as_block(None, [statement]) if statement.startswith(_PROCEDURAL) else statement


def _as_one_statement(step: Step, *, discreet: bool) -> str:
    """For an atomic step."""
    if discreet and step.scans:
        return as_block(all_of(step.when), step.statements, printable(step.masked_error))
    if len(step.statements) == 1 and not step.when:
        return standing_alone(str(step.statements[0]))
    return as_block(all_of(step.when), step.statements)


def script(name: Script, steps: Sequence[Step], *, discreet: bool) -> str:
    header = [
        f"-- {name.heading}.",
        f"-- {_ADVICE[name]}",
        "-- Run it with psql -f, not inside a transaction. It is safe to run again.",
        "",
        "\\set ON_ERROR_STOP on",
        "-- An error's DETAIL would quote a row.",
        "\\set VERBOSITY terse",
        "SET client_encoding = 'UTF8';",
        "SET standard_conforming_strings = on;",
        "SET client_min_messages = warning;",
        f"-- {_GIVE_UP_EARLY}",
        f"{_SET_TIMEOUT};",
    ]
    parts = [_step(step, discreet=discreet) for step in steps] or ["-- There is nothing to do."]
    return "\n\n".join(["\n".join(header), *parts, _RESET]) + "\n"


def _step(step: Step, *, discreet: bool) -> str:
    if step.atomic:
        body = f"{_as_one_statement(step, discreet=discreet)};"
    else:
        lines = [f"{statement};" for statement in (_NO_TIMEOUT, *step.statements)]
        if discreet and step.scans:
            scan = lines.pop()
            lines += _silenced(scan, step)
        body = "\n".join([*lines, f"{_SET_TIMEOUT};"])
        if step.when:  # it cannot run inside DO
            question = f"SELECT (\n{indent(all_of(step.when))}\n) IS TRUE AS ruleroute_todo \\gset"
            body = f"{question}\n\\if :ruleroute_todo\n{indent(body)}\n\\endif"
    return "\n".join([comment(step.title), comment(step.locking), body])


def _silenced(statement: str, step: Step) -> list[str]:
    """It cannot run inside DO, so it is psql that keeps its error's text back."""
    failing = f"{as_block(None, [raising_masked(step)])};"
    before = ["\\set ON_ERROR_STOP off", "\\set VERBOSITY sqlstate"]
    after = ["\\set VERBOSITY terse", "\\set ON_ERROR_STOP on"]
    return [*before, statement, *after, "\\if :ERROR", indent(failing), "\\endif"]


def raising_masked(step: Step) -> str:
    return f"RAISE USING MESSAGE = {literal(printable(step.masked_error))}"
