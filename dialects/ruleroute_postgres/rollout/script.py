"""Writes steps as a script for psql."""

from collections.abc import Sequence

from ruleroute.model.steps import Phase, Step
from ruleroute_postgres.text import comment, dollar_quoted, indent

LOCK_TIMEOUT = "5s"

_HEADERS = {
    Phase.GUARD: (
        "constraints.sql, written by ruleroute: from here on, new rows must obey the rules.",
        "Run validate.sql afterwards. Until then, an old row that breaks a rule cannot be updated.",
    ),
    Phase.VALIDATE: (
        "validate.sql, written by ruleroute: proves that the old rows obey the rules too.",
        "It stops at the first rule that they break. Clean those rows, and run it again.",
    ),
    Phase.DROP: (
        "rollback.sql, written by ruleroute: removes what constraints.sql and validate.sql created.",
        "It goes by the comments that those left, so nothing that was there before is touched.",
    ),
}
_BLOCKS = {
    "ACCESS EXCLUSIVE": "blocks reads and writes",
    "SHARE ROW EXCLUSIVE": "blocks writes to both tables",
    "SHARE UPDATE EXCLUSIVE": "blocks neither reads nor writes",
}


def script(phase: Phase, steps: Sequence[Step]) -> str:
    header = [
        *map(comment, _HEADERS[phase]),
        "-- Run it with psql -f, not inside a transaction. It is safe to run again.",
        "",
        "\\set ON_ERROR_STOP on",
        "SET client_encoding = 'UTF8';",
        "SET standard_conforming_strings = on;",
        "SET client_min_messages = warning;",
        "-- Queries queue up behind a statement that waits for a lock, so give up early.",
        f"SET lock_timeout = '{LOCK_TIMEOUT}';",
    ]
    return "\n\n".join(["\n".join(header), *(map(_step, steps) if steps else ["-- There is nothing to do."])]) + "\n"


def _step(step: Step) -> str:
    duration = "during a scan" if step.scans else "for a moment"
    lines = [
        comment(f"{step.table}, rule {step.rule}: {step.purpose}"),
        f"-- {step.lock} {duration}; {_BLOCKS[step.lock]}.",
    ]
    body = "\n".join(f"{statement};" for statement in step.statements)
    if not step.atomic:
        # CONCURRENTLY waits for older transactions without blocking anyone, and cannot run inside DO.
        body = f"SET lock_timeout = 0;\n{body}\nSET lock_timeout = '{LOCK_TIMEOUT}';"
        if step.when:
            question = f"SELECT (\n{indent(step.when)}\n) IS TRUE AS ruleroute_todo \\gset"
            body = f"{question}\n\\if :ruleroute_todo\n{indent(body)}\n\\endif"
    elif step.when:
        block = f" BEGIN\n{indent(f'IF {step.when}')}\n    THEN\n{indent(body, 2)}\n    END IF;\nEND "
        body = f"DO {dollar_quoted(block)};"
    return "\n".join([*lines, body])
