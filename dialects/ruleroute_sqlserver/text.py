"""Writes names and constants as T-SQL."""

from collections.abc import Iterable

from ruleroute.model.names import TableName

MAX_NAME_LENGTH = 128


def quote(name: str) -> str:
    return "[" + name.replace("]", "]]") + "]"


def quote_all(names: Iterable[str]) -> str:
    return ", ".join(map(quote, names))


def qualified(table: TableName) -> str:
    return f"{quote(table.schema)}.{quote(table.name)}"


def literal(text: str) -> str:
    """A constant that reaches the server as it is, through sqlcmd too.

    sqlcmd replaces $(name) and ends a batch at a line that says GO, even inside a string, and the server
    drops a backslash before a line break. So these are spelled out.
    """
    body = text.replace("'", "''").replace("$(", "$' + N'(")
    body = body.replace("\r", "' + NCHAR(13) + N'").replace("\n", "' + NCHAR(10) + N'")
    return f"N'{body}'" if body == text.replace("'", "''") else f"(N'{body}')"


def comment(text: str) -> str:
    return "-- " + "".join(char if char.isprintable() else " " for char in text).replace("$(", "$ (")
