"""Spark's errors as ruleroute's."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

from py4j.protocol import Py4JError
from pyspark.errors import AnalysisException, PySparkException

from ruleroute.diagnostics import RunError, discreet

ERRORS = (PySparkException, Py4JError)
# What the text of a rule can cause.
OF_SQL = AnalysisException
# They would print each error as a page of JSON, with the values in it.
_LOGGERS = ("SQLQueryContextLogger", "DataFrameQueryContextLogger")
_CONDITION = re.compile(r"\[([A-Z][A-Z_.\d]+)\] [^\n]*")
_LOST = "CHECKPOINT_RDD_BLOCK_ID_NOT_FOUND"
_ADVICE = {
    _LOST: "An executor is gone, and with it some rows. Run it again; with `scratch`, a run outlives that.",
    "OutOfMemoryError": "Give Spark more memory. For its driver, add --memory-limit.",
}


def is_of_values(error: Exception) -> bool:
    """By the classes of SQLSTATE, as opposed to a fault of the cluster."""
    return bool(re.search(r"SQLSTATE: (21|22|P0)|StackOverflowError", str(error)))


def describe(error: Exception) -> str:
    text = str(error)
    found = _CONDITION.search(text)
    if discreet.get() and not isinstance(error, OF_SQL):
        return f"{found[1] if found else 'a task has failed'} (Spark's words may quote PII, so they are left out)"
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("An error occurred while")]
    said = found[0] if found else next(iter(lines), type(error).__name__).removeprefix(": ")
    return re.sub(r" SQLSTATE: .*|`?ruleroute_[0-9a-f]{12}\w*`?\.?", "", said)[:500]


@contextmanager
def doing(action: str) -> Iterator[None]:
    loggers = [logger for logger in map(logging.getLogger, _LOGGERS) if not logger.disabled]
    for logger in loggers:
        logger.disabled = True
    try:
        yield
    except ERRORS as error:
        advice = "".join(f"\n  {said}" for cause, said in _ADVICE.items() if cause in str(error))
        raise RunError(f"could not {action}: {describe(error)}{advice}") from error
    finally:
        for logger in loggers:
            logger.disabled = False
