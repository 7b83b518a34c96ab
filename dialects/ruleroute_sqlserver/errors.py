"""The server's errors: what kind each is, and what to do about it."""

from collections.abc import Iterator
from contextlib import contextmanager

from ruleroute.diagnostics import RunError, discreet

NO_SUCH_SCHEMA = 2760
DENIED = (229, 230, 262, 297, 300, 1088, NO_SUCH_SCHEMA, 15247)
LOCKED = (1205, 1222)
# A constraint or an index has refused a row.
REFUSED = (515, 547, 1505, 1946, 2601, 2627)
# What another session's commit can cause. When the run is repeated, the rows concerned are findings.
CONFLICTS = (547, 1205, 2601, 2627)

# Overflow, a failed conversion, a bad argument, division by zero, several rows for one value, broken JSON.
_OF_VALUES = (
    *(220, 232, 234, 235, 236, 237, 241, 242, 244, 245, 248, 289, 292, 293, 294, 295, 296, 512, 517, 535, 536, 537),
    *(2628, 3623, 8114, 8115, 8134, 8152, 8169, 9803, 13607, 13608, 13609),
)
# Syntax, names and types; rights, locks, space and the session. Any other message may quote a row. 0 is the driver's.
_WITHOUT_VALUES = (
    *range(100, 220),
    *(0, 266, 402, 468, 511, 529, 1105, 1701, 1702, 1712, 3906, 4104, 4121, 4145, 8116, 8117, 8120, 8155, 8156, 9002),
    *DENIED,
    *LOCKED,
)
_ADVICE = {
    **dict.fromkeys(DENIED, "Grant the right, or connect as another user. `check --no-store` needs no right to write."),
    **dict.fromkeys(REFUSED, "The target refused a row that had passed. A trigger or an indexed view can do that."),
    511: "A row has at most 8,060 bytes, those of a run's own columns included. Leave out some columns.",
    529: "Give the column a `from` that has its type, or is text.",
    1205: "Run it again.",
    1222: "Another session holds a lock. Run it again when that has finished.",
    1712: "This edition cannot build online. Leave out --online.",
    3906: "On a read-only database, use `check --no-store`.",
}


class ServerError(Exception):
    def __init__(self, message: str, number: int | None, is_data_error: bool = False) -> None:
        # None where the connection is lost.
        self.number = number
        self.is_of_values = number is not None and (is_data_error or number in _OF_VALUES)
        if discreet.get() and number is not None and (self.is_of_values or number not in _WITHOUT_VALUES):
            message = f"error {number} (the server's words are left out, since they may quote PII)"
        super().__init__(message)

    @property
    def advice(self) -> str:
        return _ADVICE.get(self.number or 0, "")


class ConflictError(ServerError):
    """Another session's commit has made a verdict doubtful, though the server has refused nothing."""

    def __init__(self, message: str) -> None:
        super().__init__(message, 1205)


def run_error(action: str, error: ServerError, advice: str = "") -> RunError:
    message = f"could not {action}: {error}"
    if remedy := error.advice or advice:
        message += f"\n  {remedy}"
    return RunError(message)


@contextmanager
def doing(action: str, advice: str = "") -> Iterator[None]:
    try:
        yield
    except ServerError as error:
        raise run_error(action, error, advice) from error
