"""Cuts any text into tokens, and finds the strings in it that are run as SQL."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from ruleroute.engine.capabilities import TracesLineage
from ruleroute.engine.dialect import Dialect
from ruleroute.model.expression import SqlError
from ruleroute.support.comments import end_of_comment

# Folded, and as the engine compares its parts.
Name = tuple[str, ...]

# The key of every word of the engine's own that starts a statement other than a query.
STATEMENT = "BEGIN"
_STATEMENTS = "ALTER|BEGIN|CALL|CREATE|DROP|EXECUTE|GRANT|IF|RETURN|WHILE"
_KEYWORDS = frozenset(
    """ALL AND ANY APPLY AS CASE COLLATE CROSS DECLARE DELETE DISTINCT ELSE END EXCEPT FETCH FOR FROM FULL GROUP HAVING
    IN INNER INSERT INTERSECT INTO IS JOIN LATERAL LEFT LIMIT MERGE NATURAL NOT NULL OFFSET ON ONLY OR ORDER OUTER
    RECURSIVE RETURNING RIGHT SELECT SET TABLESAMPLE THEN UNION UPDATE USING VALUES WHEN WHERE WINDOW WITH""".split()
)
_WORD = r"(?:[^\W\d]|\#)[\w$#]*+"
# Numbers, variables, and what drivers and templates put values in.
_VALUE = r"\d[\w.]*+|(?:@@?|\$|:)\w++|\?|%(?:\(\w++\)|\d++\$)?[a-z]\b|\{\{[^{}]*+\}\}|[$#]?\{[\w.]*+\}"
_HAS_QUERY = re.compile(r"\b(?:from|update|merge)\b", re.I)
_CONCATENATIONS = ("||", "+")
# The end of an open quote is looked for in all the rest, which must not be done for each of many.
_MOST_OPEN_QUOTES = 20
# A DO block, a function in it, its EXECUTE, and one more.
_DEEPEST_STRING = 4


class Token(NamedTuple):
    kind: Literal["name", "keyword", "symbol", "value", "string"]
    # A symbol, or a bare word in capitals.
    key: str = ""
    name: Name = ()
    start: int = 0
    end: int = 0


class Tokenizer:
    def __init__(self, engine: Dialect) -> None:
        syntax = TracesLineage.of(engine).lineage.syntax
        self._lexicon = engine.lexicon
        part = f"(?:{syntax.quoted_name}|{_WORD})"
        bracket = r"|\[" if re.fullmatch(syntax.quoted_name, "[a]") else ""
        self._part = re.compile(part)
        self._token = re.compile(
            rf"(?P<comment>--[^\n]*+|{syntax.client_command or '(?!)'}|/\*|\{{%[^%]*+%\}})"
            rf"|(?P<body>{syntax.body or '(?!)'})"
            rf"|(?P<string>N?(?:{syntax.string})(?:'[^']*+')*+)|(?P<value>{_VALUE})(?!\$)"
            rf"|(?P<name>{part}(?:\.\.?{part})*+)|(?P<open>['\"]|\$\w*+\${bracket})|::|[<>!:]=|<>|=>|\|\||\S",
            re.I | re.S,
        )
        self._statement = re.compile(f"{_STATEMENTS}|{syntax.statement_word or '(?!)'}", re.I)
        self._query = re.compile(syntax.query_word or "(?!)", re.I)
        self._runs_strings = re.compile(rf"(?:{syntax.routine})|(?:{syntax.executes})\b", re.I)
        self._names: dict[str, Token] = {}

    def texts(self, sql: str, *, is_routine: bool) -> Iterator[list[Token]]:
        """The tokens of the text, and then those of each query in its strings."""
        waiting = [(sql, 0)]
        while waiting:
            text, depth = waiting.pop()
            tokens = list(self.tokens(text))
            yield tokens
            if depth < _DEEPEST_STRING:
                strings = self._strings(text, tokens, are_run=is_routine or depth > 0)
                waiting += [(string, depth + 1) for string in strings if _HAS_QUERY.search(string)]

    def tokens(self, text: str) -> Iterator[Token]:
        at = 0
        open_quotes = 0
        while open_quotes < _MOST_OPEN_QUOTES and (found := self._token.search(text, at)):
            start, at = found.span()
            match found.lastgroup:
                case "name":
                    kind, key, name, _, _ = self._names.get(found[0]) or self._name(found[0])
                    yield Token(kind, key, name, start, at)
                case "comment":
                    at = (end_of_comment(text, start) or len(text)) if found[0] == "/*" else at
                case "body" | "string":
                    yield Token("string", "", (), start, at)
                case "value":
                    yield Token("value", "", (), start, at)
                case "open":
                    open_quotes += 1
                case _:
                    yield Token("symbol", found[0], (), start, at)

    def _name(self, text: str) -> Token:
        word = text.upper() if text.isidentifier() else ""
        token = Token("value")
        if word in _KEYWORDS:
            token = Token("keyword", word)
        elif self._statement.fullmatch(word):
            token = Token("keyword", STATEMENT)
        elif self._query.fullmatch(word):
            token = Token("keyword", "SELECT")
        else:
            with suppress(SqlError, UnicodeError):
                parts = self._lexicon.parse_name(".".join(self._part.findall(text)))
                # Two dots leave the schema out.
                token = Token("name", word, tuple(map(self._lexicon.name_key, parts[-1:] if ".." in text else parts)))
        self._names[text] = token
        return token

    def _strings(self, text: str, tokens: list[Token], *, are_run: bool) -> list[str]:
        """Pieces that are concatenated make one, with a placeholder for whatever is computed between them."""
        strings: list[list[str]] = []
        runs = are_run
        # The position of the last string, while more may be added to it.
        last = None
        for at, token in enumerate(tokens):
            if token.key == ";":
                runs = are_run
                last = None
            elif token.kind == "string" and runs:
                content = _content(text[token.start : token.end])
                if (
                    last is not None
                    and tokens[last + 1].key in _CONCATENATIONS
                    and tokens[at - 1].key in _CONCATENATIONS
                ):
                    strings[-1] += ["" if at == last + 2 else " ? ", content]
                else:
                    strings.append([content])
                last = at
            elif token.key and not runs:
                runs = bool(self._runs_strings.match(text, token.start))
        return ["".join(pieces) for pieces in strings]


def _content(string: str) -> str:
    if not string.endswith("'"):
        tag = string.index(string[0], 1) + 1
        return string[tag:-tag]
    prefix, _, rest = string.partition("'")
    if prefix.upper() == "E":
        rest = re.sub(r"\\(.)", lambda escape: "\n" if escape[1] in "nrt" else escape[1], rest[:-1]) + "'"
    return rest[:-1].replace("''", "'")
