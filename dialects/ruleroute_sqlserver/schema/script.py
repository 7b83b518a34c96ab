"""Splits a script into batches, as sqlcmd does."""

import re
from collections.abc import Iterator
from dataclasses import replace

from ruleroute.diagnostics import Diagnostics, refusal
from ruleroute.files import TextFile
from ruleroute.model.expression import SqlError
from ruleroute_sqlserver.language.tokens import Token, tokenize

# sqlcmd's commands stand at the start of a line, and not inside a string or a comment.
_COMMAND = re.compile(
    r"""'[^']*+'|--[^\n]*|/\*.*?\*/|\[[^]\n]*+]|^[ \t]*(?P<command>(?::[A-Za-z]|!!)[^\n]*)""", re.S | re.M
)
_SETVAR = re.compile(r""":setvar\s+(\w+)(?:\s+(?:"((?:[^"]|"")*)"|(\S+)))?""", re.I)
_AFTER_GO = re.compile(r"[ \t]*\d*[ \t;]*(?=--|/\*|\n|$)")
_VARIABLE = re.compile(r"\$\((\w+)\)")


def without_sqlcmd(file: TextFile, variables: dict[str, str], found: Diagnostics) -> TextFile:
    """The text with its variables filled in and its commands left out. Lines keep their numbers."""

    def filled(text: str) -> str:
        return _VARIABLE.sub(lambda use: variables.get(use[1].lower(), use[0]), text)

    pieces = []
    position = 0
    for match in (match for match in _COMMAND.finditer(file.text) if match["command"]):
        pieces.append(filled(file.text[position : match.start()]))
        position = match.end()
        if setting := _SETVAR.match(match["command"]):
            variables[setting[1].lower()] = (setting[2] or setting[3] or "").replace('""', '"')
        elif re.match(r":r\b", match["command"], re.I):
            found.error("sqlcmd's :r is not followed", file.place(match.start("command")), "Name each file with --ddl.")
    return replace(file, text="".join([*pieces, filled(file.text[position:])]))


def batch_texts(original: TextFile) -> Iterator[tuple[str, int]]:
    """Each with its offset."""
    file = without_sqlcmd(original, {}, Diagnostics())
    try:
        tokens = tokenize(file.text)
    except SqlError as error:
        raise refusal(error.message, file.place(error.offset), error.remedy) from None
    return (
        (file.text[batch[0].start : batch[-1].end], batch[0].start) for batch in batches(file.text, tokens) if batch
    )


def batches(text: str, tokens: list[Token]) -> Iterator[list[Token]]:
    batch: list[Token] = []
    line_end = -1
    for token in tokens:
        if token.start < line_end:  # the count after GO
            continue
        rest = _AFTER_GO.match(text, token.end) if token.key == "GO" else None
        if rest and not text[text.rfind("\n", 0, token.start) + 1 : token.start].strip():
            yield batch
            batch = []
            line_end = rest.end()
        else:
            batch.append(token)
    yield batch
