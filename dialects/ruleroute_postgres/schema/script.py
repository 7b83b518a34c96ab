"""Splits a psql script into its SQL statements, as psql does."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ruleroute.support.comments import end_of_comment
from ruleroute_postgres.sql.text import QUOTED

_TOKEN = re.compile(rf"{QUOTED}|/\*|[;()\\]|[^\s]", re.S)
_READS_DATA = re.compile(r"\\?copy\b.*\bfrom\s+stdin\b", re.I | re.S)
_END_OF_DATA = re.compile(r"^\\\.[ \t]*$", re.M)
_SENDS_QUERY = re.compile(r"\\(g|gx|gset|gexec)\b")
_BRACKETS = {"(": 1, ")": -1}


@dataclass(frozen=True, slots=True)
class Statement:
    """SQL without its semicolon, or one of psql's backslash commands."""

    sql: str
    offset: int
    # A COPY whose data runs to the end of the file.
    cut_off: bool = False


def statements(text: str) -> Iterator[Statement]:
    position = 0
    # Of the statement that is being read: its offset, what is open in it, and its first four words.
    start = None
    brackets = 0
    blocks = 0
    words: list[str] = []
    while token := _TOKEN.search(text, position):
        position = token.end()
        word = token[0]
        finished = []
        if word.startswith("--"):
            continue
        if word == "/*" and (end := end_of_comment(text, token.start())):
            position = end
        elif word == "\\":
            position = _line_end(text, position)
            command = Statement(text[token.start() : position], token.start())
            if start is not None and _SENDS_QUERY.match(command.sql):
                finished.append(Statement(text[start : token.start()], start))
                start = None
            finished.append(command)
        elif word == ";" and not brackets and not blocks:
            if start is not None:
                finished.append(Statement(text[start : token.start()], start))
            start = None
        else:
            if start is None:
                start = token.start()
                words = []
            brackets = max(0, brackets + _BRACKETS.get(word, 0))
            if len(words) < 4:
                words.append(word.lower())
            if words[0] == "create" and ("function" in words or "procedure" in words) and not brackets:
                blocks = _open_blocks(blocks, word.lower())
        if finished and _READS_DATA.match(finished[-1].sql):
            data_end = _END_OF_DATA.search(text, position)
            position = data_end.end() if data_end else len(text)
            finished[-1] = replace(finished[-1], cut_off=data_end is None)
        yield from finished
    if start is not None:
        yield Statement(text[start:], start)


def _open_blocks(before: int, word: str) -> int:
    """After a word of a routine. The semicolons of a BEGIN ATOMIC body end nothing."""
    if word == "begin" or (before and word == "case"):
        return before + 1
    if before and word == "end":
        return before - 1
    return before


def _line_end(text: str, position: int) -> int:
    end = text.find("\n", position)
    return len(text) if end < 0 else end
