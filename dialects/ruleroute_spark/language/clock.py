"""Puts a constant wherever Spark's SQL reads the clock."""

import re
from datetime import datetime

from ruleroute_spark.sql.text import QUOTED

# Each as it is made of a timestamp.
CLOCKS = {
    **dict.fromkeys(("now", "current_timestamp"), "{}"),
    **dict.fromkeys(("current_date", "curdate"), "CAST({} AS DATE)"),
    "localtimestamp": "CAST({} AS TIMESTAMP_NTZ)",
}
_CALL = re.compile(
    rf"{QUOTED}|\.\s*\w+|\b(?P<name>current_(?:date|timestamp)\b|\w+(?=\s*\(\s*\)))(\s*\(\s*\))?", re.S | re.I
)


def timestamp(moment: datetime) -> str:
    return f"CAST('{moment.isoformat(' ')}' AS TIMESTAMP_LTZ)"


def pin_clock(sql: str, moment: datetime) -> str:
    forms = {**CLOCKS, "unix_timestamp": "unix_seconds({})"}

    def pin(found: re.Match[str]) -> str:
        form = forms.get((found["name"] or "").lower())
        return form.format(timestamp(moment)) if form else found[0]

    return _CALL.sub(pin, sql)
