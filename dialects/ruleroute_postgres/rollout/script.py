"""Writes steps as SQL: plain, and as a script for psql."""

from collections.abc import Iterable, Sequence

from ruleroute.diagnostics import printable
from ruleroute.model.steps import Script, Step
from ruleroute_postgres.states import CAUGHT
from ruleroute_postgres.text import comment, dollar_quoted, indent, literal

LOCK_TIMEOUT = "5s"

_HEADERS = {
    Script.CONSTRAINTS: (
        "from here on, new rows must obey the rules.",
        "Run validate.sql afterwards. Until then, an old row that breaks a rule cannot be updated.",
    ),
    Script.VALIDATE: (
        "proves that the old rows obey the rules too, and drops what has been replaced.",
        "It stops at the first rule that they break. Clean those rows, and run it again.",
    ),
    Script.ROLLBACK: (
        "undoes what constraints.sql and validate.sql did.",
        "It goes by the comments that those left, so nothing that was there before is removed.",
    ),
}
_PROCEDURAL = ("IF ", "EXECUTE ", "BEGIN", "DECLARE ")
_GIVE_UP_EARLY = "Queries queue up behind a statement that waits for a lock, so give up early."
_SET_TIMEOUT = f"SET lock_timeout = '{LOCK_TIMEOUT}'"
_RESET = "RESET lock_timeout;\nRESET client_min_messages;\nRESET standard_conforming_strings;"
# CONCURRENTLY waits for older transactions without blocking anyone.
_NO_TIMEOUT = "SET lock_timeout = 0"


def as_block(when: str | None, statements: Iterable[str], excuse: str | None = None) -> str:
    body = "\n".join(f"{statement};" for statement in statements)
    if when:
        body = f"IF {when}\nTHEN\n{indent(body)}\nEND IF;"
    handler = (
        f"EXCEPTION WHEN {CAUGHT} THEN\n    RAISE USING ERRCODE = SQLSTATE, MESSAGE = {literal(excuse)};\n"
        if excuse
        else ""
    )
    block = f" BEGIN\n{indent(body)}\n{handler}END "
    return f"DO {dollar_quoted(block)}"


def plain(step: Step) -> list[str]:
    return list(map(standing_alone, step.statements))


def standing_alone(statement: str) -> str:
    return as_block(None, [statement]) if statement.startswith(_PROCEDURAL) else statement


def _guarded(step: Step, *, discreet: bool) -> str:
    """An atomic step as one statement."""
    if discreet and step.scans:
        return as_block(step.when, step.statements, printable(step.masked_error))
    return plain(step)[0] if len(step.statements) == 1 and not step.when else as_block(step.when, step.statements)


def script(name: Script, steps: Sequence[Step], *, discreet: bool) -> str:
    purpose, advice = _HEADERS[name]
    header = [
        f"-- {name}, written by ruleroute: {purpose}",
        f"-- {advice}",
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
        body = f"{_guarded(step, discreet=discreet)};"
    else:
        lines = [f"{statement};" for statement in (_NO_TIMEOUT, *step.statements)]
        lines += _silenced(lines.pop(), step) if discreet and step.scans else []
        body = "\n".join([*lines, f"{_SET_TIMEOUT};"])
        if step.when:  # it cannot run inside DO
            question = f"SELECT (\n{indent(step.when)}\n) IS TRUE AS ruleroute_todo \\gset"
            body = f"{question}\n\\if :ruleroute_todo\n{indent(body)}\n\\endif"
    return "\n".join([comment(step.title), comment(step.locking), body])


def _silenced(statement: str, step: Step) -> list[str]:
    """It cannot run inside DO, so it is psql that keeps its error's text back."""
    failing = f"{as_block(None, [excusing(step)])};"
    before, after = (
        ["\\set ON_ERROR_STOP off", "\\set VERBOSITY sqlstate"],
        ["\\set VERBOSITY terse", "\\set ON_ERROR_STOP on"],
    )
    return [*before, statement, *after, "\\if :ERROR", indent(failing), "\\endif"]


def excusing(step: Step) -> str:
    return f"RAISE USING MESSAGE = {literal(printable(step.masked_error))}"
