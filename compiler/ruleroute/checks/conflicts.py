"""Tries a run again after another session has got in its way."""

from collections.abc import Callable
from typing import TypeVar

from ruleroute.diagnostics import RunError
from ruleroute.support.retry import Attempt, Backoff, TransientError, retry

Result = TypeVar("Result")

ATTEMPTS = 4
USUAL_ADVICE = "Either others keep changing the same rows, or the target enforces something that was not checked."


class Conflict(TransientError):
    """Nothing was loaded. At the next try, the rows concerned are findings."""

    def __init__(self, said: str, advice: str = USUAL_ADVICE) -> None:
        super().__init__(said)
        self.advice = advice


def despite_conflicts(work: Callable[[Attempt], Result]) -> Result:
    try:
        return retry(work, Backoff(first_pause=0.1, max_attempts=ATTEMPTS))
    except Conflict as conflict:
        message = f"gave up after {ATTEMPTS} tries, and nothing was loaded: {conflict}\n  {conflict.advice}"
        raise RunError(message) from conflict.__cause__
