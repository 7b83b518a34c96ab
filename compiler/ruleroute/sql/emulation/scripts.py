"""Takes a script apart at its semicolons."""

import re
from collections.abc import Iterator

from ruleroute.files import TextFile


def statements(file: TextFile, quoted: str) -> Iterator[tuple[str, int]]:
    """Each with its offset. `quoted` matches names, texts and comments."""
    ends = [found.start() for found in re.finditer(f"{quoted}|;", file.text, re.S) if found[0] == ";"]
    start = 0
    for end in (*ends, len(file.text)):
        if sql := file.text[start:end].strip():
            yield sql, file.text.index(sql, start)
        start = end + 1
