"""What becomes of a step that fails, on any engine: another try if a lock was held, and otherwise an error."""

from collections.abc import Callable

from ruleroute.diagnostics import RunError
from ruleroute.engine.rollout import LockPolicy
from ruleroute.model.steps import Step
from ruleroute.support.retry import Attempt, Backoff, TransientError, retry

_FIRST_PAUSE = 0.2
_LONGEST_PAUSE = 5.0
_RESUME = "The steps before it are done. Run apply again to go on."


class BlockedError(TransientError):
    """A step did not get its lock in time. `holders` describes the sessions that have it, if they are known."""

    def __init__(self, holders: str) -> None:
        super().__init__(f"{holders or 'another session'} is in the way")


class GaveUpError(RunError):
    """A step did not get its lock on any try."""


def retry_while_blocked(
    step: Step, work: Callable[[Attempt], None], lock_policy: LockPolicy, report: Callable[[str], None]
) -> None:
    """`work` tries the step once, and may raise BlockedError."""
    backoff = Backoff(_FIRST_PAUSE, _LONGEST_PAUSE, max_wait=lock_policy.max_wait)
    try:
        retry(work, backoff, lambda error, pause: report(f"{error}; trying again in {pause:g} s"))
    except BlockedError as error:
        advice = f"{_RESUME} To try for longer, raise --max-wait."
        if step.cleanup:
            advice += " An unfinished index may be left, which the next run rebuilds."
        raise GaveUpError(
            f"{step.title}: gave up after {lock_policy.max_wait:g} s, because {error}\n  {advice}"
        ) from None


def step_error(step: Step, reason: str, advice: str = "") -> RunError:
    what_to_do = f"{advice} {_RESUME}" if advice else _RESUME
    return RunError(f"{step.title}: {reason}\n  {what_to_do}")
