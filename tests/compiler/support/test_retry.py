"""The one retry loop, on a clock that only its pauses move."""

import pytest

from ruleroute.support.retry import Backoff, TransientError, retry


@pytest.fixture
def pauses(monkeypatch):
    slept = []
    monkeypatch.setattr("time.sleep", slept.append)
    monkeypatch.setattr("time.monotonic", lambda: sum(slept))
    return slept


def failing(attempt):
    raise TransientError(f"attempt {attempt.number}")


def test_it_ends_with_the_last_error_after_so_many_attempts(pauses):
    with pytest.raises(TransientError, match="attempt 4"):
        retry(failing, Backoff(0.1, max_attempts=4))
    assert pauses == [0.1, 0.2, 0.4]


def test_no_pause_outlasts_the_deadline_or_the_longest_pause(pauses):
    announced = []
    with pytest.raises(TransientError):
        retry(failing, Backoff(1, longest_pause=3, max_wait=10), lambda error, pause: announced.append(pause))
    assert pauses == announced == [1, 2, 3, 3]


def test_an_attempt_is_told_the_time_that_is_left(pauses):
    def third_succeeds(attempt):
        return attempt.time_left if attempt.number == 3 else failing(attempt)

    assert retry(third_succeeds, Backoff(1, max_wait=10)) == 7


def test_another_error_is_not_retried(pauses):
    with pytest.raises(ZeroDivisionError):
        retry(lambda attempt: 1 / 0, Backoff(1, max_attempts=4))
    assert pauses == []


def test_a_backoff_without_a_limit_is_refused():
    with pytest.raises(ValueError, match="max_attempts or max_wait"):
        Backoff(1)
