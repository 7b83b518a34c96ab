"""SQL's block comments, which nest."""

import re

_MARK = re.compile(r"/\*|\*/")


def end_of_comment(text: str, start: int) -> int | None:
    """Of the one that opens at `start`. None if it is never closed."""
    depth = 0
    for mark in _MARK.finditer(text, start):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    return None
