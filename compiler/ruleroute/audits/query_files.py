"""Reads an application's queries from scripts, server logs and CSV files."""

import re
from collections.abc import Iterator
from pathlib import Path

from ruleroute.audits.joins.tokens import Tokenizer
from ruleroute.diagnostics import InputError, Place, refusal
from ruleroute.engine.capabilities import TracesLineage
from ruleroute.engine.dialect import Dialect
from ruleroute.files import TextFile, expand, read_text
from ruleroute.model.queries import Query

MAX_BYTES = 32 << 20

_GIVE = "Give --queries a file of SQL, a server log, a CSV export of queries, or a folder of .sql files."
# Of a log that was written for a terminal.
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_VERBS = ("SELECT", "INSERT", "UPDATE", "DELETE", "MERGE")
# After these, a verb goes on with the same statement.
_CONTINUES = frozenset("UNION INTERSECT EXCEPT ALL DISTINCT THEN FOR".split())
# The first line of a CSV file: a header with the column `query`, or a row with a query in quotes.
_CSV_START = re.compile(
    rf'(?:[\w".-]*+(?P<delimiter>[,;\t]))*?(?:"?query"?(?P<after>[,;\t\n])|"\s*(?:{"|".join(_VERBS)}|WITH)\s)', re.I
)

# An offset, and the text that starts there.
Piece = tuple[int, str]


def queries_in(path: Path, engine: Dialect, encoding: str | None) -> list[Query]:
    """Raises InputError if the path cannot be read as text."""
    if not path.exists():
        raise refusal("there is no such file or folder", Place(str(path)), _GIVE)
    try:
        files = expand(path, (".sql",))
    except InputError:
        raise refusal("the folder holds no .sql file", Place(str(path)), _GIVE) from None
    tokenizer = Tokenizer(engine)
    named = (lambda data: encoding) if encoding else None
    return [query for file in files for query in _queries(read_text(file, MAX_BYTES, named), engine, tokenizer)]


def _queries(file: TextFile, engine: Dialect, tokenizer: Tokenizer) -> Iterator[Query]:
    """A text that is repeated counts once."""
    syntax = TracesLineage.of(engine).lineage.syntax
    text = _COLOUR.sub("", file.text)
    runs_strings = False
    if (start := _CSV_START.match(text)) or file.name.lower().endswith(".csv"):
        marks = start.group("delimiter", "after") if start else ()
        pieces = _cells(text, next((mark for mark in marks if mark and mark != "\n"), ","))
    elif syntax.logged and re.search(syntax.logged, text, re.M):
        pieces = ((found.start(), found["sql"]) for found in re.finditer(syntax.logged, text, re.M))
    else:
        pieces = _statements(text, tokenizer)
        # One statement may build the text that another runs.
        runs_strings = bool(re.search(rf"\b(?:{syntax.executes})\b", text, re.I))
    seen = set()
    line = 1
    counted = 0
    for offset, sql in pieces:
        line += text.count("\n", counted, offset)
        counted = offset
        if sql not in seen:
            seen.add(sql)
            yield Query(f"{file.name}:{line}", sql, is_routine=runs_strings)


def _cells(text: str, delimiter: str) -> Iterator[Piece]:
    """Those with more than a word. The module `csv` has one limit on a cell's size for the whole process."""
    for cell in re.finditer(rf'"((?:[^"]++|"")*+)"?|[^{delimiter}\n]++', text):
        sql = cell[0] if cell[1] is None else cell[1].replace('""', '"')
        if len(sql.split(maxsplit=1)) > 1:
            yield cell.start(), sql


def _statements(text: str, tokenizer: Tokenizer) -> Iterator[Piece]:
    """One ends at a semicolon, or before a line that starts another."""
    start = None
    depth = 0
    # Whether a WITH or an INSERT has yet to get its query.
    waits = False
    before = ""
    end = 0
    for token in tokenizer.tokens(text):
        key = token.key
        starts = not depth and (key in _VERBS or (key == "WITH" and not _is_option(text, token.end)))
        is_next = starts and not waits and before not in _CONTINUES and "\n" in text[end : token.start]
        if start is not None and (key == ";" or is_next):
            yield start, text[start:end]
            start = None
        if key == ";":
            depth = 0
            waits = False
        elif start is None:
            start = token.start
        if starts or (key == "VALUES" and not depth):
            waits = key in ("WITH", "INSERT")
        depth = max(0, depth + (key == "(") - (key == ")"))
        before, end = key, token.end
    if start is not None:
        yield start, text[start:]


def _is_option(text: str, after_with: int) -> bool:
    return text[after_with : after_with + 20].lstrip().startswith("(")
