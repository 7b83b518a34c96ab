"""Which columns the code of a trigger may set."""

import re

# Code that builds the whole new row can set a column without naming it.
_SETS_THE_ROW = re.compile(r"\bnew\s*:?=|\binto\s+new\b(?!\s*\.)|\breturn\s+(?!new\b|old\b|null\b)\w", re.I)


def may_set(code: str, column: str) -> bool:
    return bool(_SETS_THE_ROW.search(code) or re.search(rf"(?<![^\W\d]){re.escape(column)}(?!\w)", code, re.I))
