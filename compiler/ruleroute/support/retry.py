"""Tries work again after a transient failure, with pauses that double, and never without end."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

Result = TypeVar("Result")


class TransientError(Exception):
    """An attempt has failed, and the next may not. The message says why."""


@dataclass(frozen=True, slots=True)
class Backoff:
    """Times are in seconds. Retrying ends at whichever limit comes first."""

    first_pause: float
    longest_pause: float = math.inf
    max_attempts: int | None = None
    max_wait: float = math.inf

    def __post_init__(self) -> None:
        if self.max_attempts is None and self.max_wait == math.inf:
            raise ValueError("a backoff needs max_attempts or max_wait")


@dataclass(frozen=True, slots=True)
class Attempt:
    # The first is 1.
    number: int
    # What remains of `max_wait`.
    time_left: float


def retry(
    work: Callable[[Attempt], Result],
    backoff: Backoff,
    before_pause: Callable[[TransientError, float], None] = lambda error, pause: None,
) -> Result:
    """Calls `work` again for as long as it raises TransientError. At the limit, the last such error is raised."""
    deadline = time.monotonic() + backoff.max_wait
    pause = backoff.first_pause
    number = 1
    while True:
        try:
            return work(Attempt(number, deadline - time.monotonic()))
        except TransientError as error:
            if number == backoff.max_attempts or time.monotonic() + pause >= deadline:
                raise
            before_pause(error, pause)
        time.sleep(pause)
        pause = min(pause * 2, backoff.longest_pause)
        number += 1
