"""Writes steps as SQL: plain, as a script for psql, and as blocks for a migration tool."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ruleroute.diagnostics import printable
from ruleroute.model.steps import Block, Script, Step
from ruleroute_postgres.states import CAUGHT
from ruleroute_postgres.text import QUOTED, comment, dollar_quoted, indent, literal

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
_PROCEDURAL = ("IF ", "EXECUTE ", "BEGIN", "--")
_GIVE_UP_EARLY = "Queries queue up behind a statement that waits for a lock, so give up early."
_SET_TIMEOUT = f"SET lock_timeout = '{LOCK_TIMEOUT}'"
# CONCURRENTLY waits for older transactions without blocking anyone.
_NO_TIMEOUT = "SET lock_timeout = 0"
_QUOTED = re.compile(QUOTED, re.S)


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
    return [as_block(None, [sql]) if sql.startswith(_PROCEDURAL) else sql for sql in step.statements]


def _guarded(step: Step, *, discreet: bool) -> str:
    """An atomic step as one statement."""
    if discreet and step.scans:
        return as_block(step.when, step.statements, printable(step.excuse))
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
    return "\n\n".join(["\n".join(header), *parts]) + "\n"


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
    failing = f"{as_block(None, [_raising(step)])};"
    before, after = (
        ["\\set ON_ERROR_STOP off", "\\set VERBOSITY sqlstate"],
        ["\\set VERBOSITY terse", "\\set ON_ERROR_STOP on"],
    )
    return [*before, statement, *after, "\\if :ERROR", indent(failing), "\\endif"]


def _raising(step: Step) -> str:
    return f"RAISE USING MESSAGE = {literal(printable(step.excuse))}"


def blocks(steps: Sequence[Step], *, discreet: bool) -> list[Block]:
    found = [Block(_GIVE_UP_EARLY, (_SET_TIMEOUT,))]
    for step in map(_without_layout, steps):
        if step.atomic:
            found.append(Block(f"{step.title}\n{step.locking}", (_guarded(step, discreet=discreet),)))
        else:
            question = f"SELECT {step.when}" if step.scans and step.when else None
            statements = _NO_TIMEOUT, *(step.blind or step.statements), _SET_TIMEOUT
            found.append(Block(f"{step.title}\n{step.locking}", statements, question))
            if discreet and step.obstacle:
                trial = as_block(step.obstacle, [_raising(step)], printable(step.excuse))
                found[-1] = replace(found[-1], excuse=step.excuse, trial=trial)
    if spare := [step.cleanup for step in steps if step.cleanup]:
        found.append(
            Block("A script from --sql that is run again builds indexes that are there already.", (_NO_TIMEOUT, *spare))
        )
    return [*found, Block("", ("RESET lock_timeout",))]


def _without_layout(step: Step) -> Step:
    """Alembic and code formatters change tabs, line ends and indentation, in string constants too."""

    def spelled(found: re.Match[str]) -> str:
        text = found[0]
        if not re.search(r"[\t\n\r]", text) or text.startswith("--"):
            return text
        if text[0] == '"':
            return "U&" + re.sub(r"[\t\n\r\\]", lambda char: f"\\{ord(char[0]):04X}", text)
        if text[0] in "'$":
            text = literal(
                text[1:-1].replace("''", "'") if text[0] == "'" else text[len(found["tag"]) : -len(found["tag"])]
            )
        return "E" + text.lstrip("eE").replace("\t", "\\t").replace("\n", "\\n").replace("\r", "\\r")

    statements = tuple(_QUOTED.sub(spelled, statement) for statement in step.statements)
    blind, obstacle = statements if step.blind == step.statements else step.blind, step.obstacle
    return replace(step, statements=statements, blind=blind, obstacle=obstacle and _QUOTED.sub(spelled, obstacle))
