"""Puts a constant wherever DuckDB's SQL reads the clock."""

import re
from datetime import datetime

from ruleroute_duckdb.sql.text import QUOTED

# Each with its type.
CLOCKS = {
    **dict.fromkeys(("now", "current_timestamp", "get_current_timestamp", "transaction_timestamp"), "TIMESTAMPTZ"),
    **dict.fromkeys(("localtimestamp", "current_localtimestamp"), "TIMESTAMP"),
    **dict.fromkeys(("current_date", "today"), "DATE"),
    **dict.fromkeys(("current_time", "get_current_time"), "TIMETZ"),
    **dict.fromkeys(("localtime", "current_localtime"), "TIME"),
}
_KEYWORDS = ("current_timestamp", "localtimestamp", "current_date", "current_time", "localtime")
_WORD = re.compile(rf"{QUOTED}|\.\s*\w+|(?P<word>\w+)(?P<call>\s*\(\s*\))?", re.S)


def timestamp(moment: datetime) -> str:
    return f"TIMESTAMPTZ '{moment.isoformat(' ')}'"


def pin_clock(sql: str, moment: datetime) -> str:
    def pin(found: re.Match[str]) -> str:
        word = (found["word"] or "").lower()
        if word not in CLOCKS or not (found["call"] or word in _KEYWORDS):
            return found[0]
        if CLOCKS[word] == "TIME":
            return f"CAST(CAST({timestamp(moment)} AS TIMESTAMP) AS TIME)"
        return f"CAST({timestamp(moment)} AS {CLOCKS[word]})"

    return _WORD.sub(pin, sql)
