"""Turns the driver's errors into ones that say what was being done, and what to do now."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from ruleroute.diagnostics import RunError, discreet

# By SQLSTATE, or by its first two characters.
_ADVICE = {
    "23": "The target refused a row that had passed. A trigger, or a default that keeps changing, can do that.",
    "25006": "On a read-only connection, use `check --no-store`.",
    "40001": "Another transaction changed the same rows. Run it again.",
    "40P01": "Run it again.",
    "42501": "Grant the right, or connect as another role. `check --no-store` needs only SELECT.",
    "53200": "If its locks ran out, name fewer tables in one run, or raise max_locks_per_transaction.",
    "55P03": "Another session holds a lock. Run it again when that has finished.",
    "57014": "If a timeout did this, raise statement_timeout for the role or in the URL.",
}
_ROW_SECURITY = (
    "Rows that a policy hides would go unchecked, and no GRANT changes that. Connect as the table's owner (unless it\n"
    "  has FORCE ROW LEVEL SECURITY), or have a superuser run ALTER ROLE ... BYPASSRLS for this role."
)
# The classes of SQLSTATE whose messages quote no row.
_OF_SESSIONS = ("08", "0A", "25", "28", "2B", "3D", "3F", "40", "42", "53", "54", "55", "57", "58")


def describe(error: psycopg.Error) -> str:
    diag = error.diag
    # A routine can raise its own words under any SQLSTATE.
    is_routines = diag.source_function == "exec_stmt_raise"
    if discreet.get() and error.sqlstate and (is_routines or not error.sqlstate.startswith(_OF_SESSIONS)):
        kind = re.sub("(?<=[a-z])(?=[A-Z])", " ", type(error).__name__).lower()
        names = "".join(f" on {name}" for name in (diag.constraint_name, diag.column_name) if name)
        return f"{kind}{names} (the server's words are left out, since they may quote PII)"
    message = diag.message_primary or " ".join(str(error).split())
    if diag.message_detail:
        message += f" ({diag.message_detail.rstrip('.')})"
    return message


def run_error(action: str, error: psycopg.Error, advice: str = "") -> RunError:
    state = error.sqlstate or ""
    advice = _ADVICE.get(state) or advice or _ADVICE.get(state[:2], "")
    if error.diag.source_function == "check_enable_rls":
        advice = _ROW_SECURITY
    message = f"could not {action}: {describe(error)}"
    if advice:
        message += f"\n  {advice}"
    return RunError(message)


@contextmanager
def doing(action: str, advice: str = "") -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        raise run_error(action, error, advice) from error
