"""Writes names and constants as SQL, and lays SQL out without touching what is quoted."""

import re
from collections.abc import Iterable
from functools import lru_cache

from pglast import keywords

from ruleroute.diagnostics import printable
from ruleroute.model.names import TableName

MAX_NAME_BYTES = 63

# Letters, _ and everything beyond ASCII. Written as what it is not, because a wide range is slow to compile.
_LETTER = r"[^\x00-@\[-^`{-\x7f]"
BARE_NAME = rf"{_LETTER}(?:{_LETTER}|[0-9$])*+"
NAME = rf'(?:"(?:[^"]|"")+"|{BARE_NAME})'
# Text in which nothing is syntax. A bare name is among it because it may hold `$` or end in E.
QUOTED = (
    r"[eE]'(?:[^'\\]++|\\.|'')*+'"
    r"|'[^']*+'"
    r'|"[^"]*+"'
    rf"|(?P<tag>\$(?:{_LETTER}(?:{_LETTER}|[0-9])*+)?\$).*?(?P=tag)"
    rf"|{BARE_NAME}"
    r"|--[^\n]*"
)

_KEYWORDS = keywords.RESERVED_KEYWORDS | keywords.TYPE_FUNC_NAME_KEYWORDS | keywords.COL_NAME_KEYWORDS
_LINE_BREAK = re.compile(rf"{QUOTED}|\n", re.S)
# SQL in which plainly nothing that is quoted goes on past its line.
_SINGLE_LINES = re.compile(r"""(?:[^'"$-]++|'[^'\n\\]*+'|"[^"\n]*+"|--[^\n]*+|-)*+""")


@lru_cache(maxsize=4096)
def quote(name: str) -> str:
    if re.fullmatch(r"[a-z_][a-z0-9_]*", name) and name not in _KEYWORDS:
        return name
    return '"' + name.replace('"', '""') + '"'


def quote_all(names: Iterable[str], prefix: str = "") -> str:
    return ", ".join(prefix + quote(name) for name in names)


def qualified(table: TableName) -> str:
    return f"{quote(table.schema)}.{quote(table.name)}"


def literal(text: str) -> str:
    """A string constant that means the same under either setting of standard_conforming_strings."""
    quoted = "'" + text.replace("'", "''") + "'"
    if "\\" not in text and "\n" not in text and "\r" not in text:
        return quoted
    return "E" + quoted.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")


def dollar_quoted(body: str) -> str:
    tag = "$$"
    while tag in body + "$":
        tag = f"${tag.strip('$')}q$"
    return f"{tag}{body}{tag}"


def comment(text: str) -> str:
    return "-- " + printable(text)


def indent(sql: str, levels: int = 1) -> str:
    """Every line moved right, except those that continue a string constant."""
    margin = "    " * levels
    if _SINGLE_LINES.fullmatch(sql):
        return margin + sql.replace("\n", "\n" + margin)
    return margin + _LINE_BREAK.sub(lambda found: "\n" + margin if found[0] == "\n" else found[0], sql)


def without_layout(sql: str) -> str:
    """Alembic and code formatters change tabs, line ends and indentation, in string constants too."""

    def spelled(found: re.Match[str]) -> str:
        text = found[0]
        if not re.search(r"[\t\n\r]", text) or text.startswith("--"):
            return text
        if text[0] == '"':
            return "U&" + re.sub(r"[\t\n\r\\]", lambda char: f"\\{ord(char[0]):04X}", text)
        if text[0] == "'":
            text = literal(text[1:-1].replace("''", "'"))
        elif tag := found["tag"]:
            text = literal(text[len(tag) : -len(tag)])
        return "E" + text.lstrip("eE").replace("\t", "\\t").replace("\n", "\\n").replace("\r", "\\r")

    return re.sub(QUOTED, spelled, sql, flags=re.S)


def bracketed(query: str) -> str:
    return f"(\n{indent(query)}\n)"


def fits(name: str) -> bool:
    return len(name.encode()) <= MAX_NAME_BYTES


def clip(name: str, size: int = MAX_NAME_BYTES) -> str:
    """The name as the server cuts it: by bytes, but never inside a character."""
    return name.encode()[:size].decode(errors="ignore")
