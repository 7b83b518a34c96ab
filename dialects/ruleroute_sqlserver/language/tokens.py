"""T-SQL as a list of tokens, and a cursor to read them with."""

import re
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NoReturn

from sqlglot import Tokenizer, TokenType
from sqlglot.errors import SqlglotError

from ruleroute.model.expression import SqlError

Kind = Literal["word", "name", "string", "number", "symbol"]

_UNCLOSED = re.compile(r"""'[^']*+'|"[^"]*+"|\[[^]]*+]|--[^\n]*|/\*.*?\*/|(?P<open>['"[]|/\*)""", re.S)


class _Plain(Tokenizer):
    """Without keywords, some of which would swallow the rest of their statement."""

    IDENTIFIERS: ClassVar = ['"', ("[", "]")]
    KEYWORDS: ClassVar = dict.fromkeys(("<=", ">=", "<>", "!=", "!<", "!>"), TokenType.OPERATOR)
    COMMANDS: ClassVar = set()
    VAR_SINGLE_TOKENS: ClassVar = {"@", "$", "#"}


@dataclass(slots=True)
class Token:
    kind: Kind
    # Without quotes.
    text: str
    start: int
    end: int
    # What it is matched by: a word in capitals, or a symbol. Nothing for the rest.
    key: str = field(init=False)

    def __post_init__(self) -> None:
        self.key = self.text.upper() if self.kind in ("word", "symbol") else ""


def tokenize(sql: str) -> list[Token]:
    try:
        found = _Plain().tokenize(sql)
    except SqlglotError:
        opening = next((match for match in _UNCLOSED.finditer(sql) if match["open"]), None)
        raise SqlError("a quote, bracket or comment is never closed", opening.start() if opening else 0) from None
    tokens: list[Token] = []
    for token in found:
        start = token.start
        end = token.end + 1
        last = tokens[-1] if tokens else None
        if token.token_type in (TokenType.STRING, TokenType.NATIONAL_STRING):
            tokens.append(Token("string", token.text, start, end))
        elif token.token_type is TokenType.IDENTIFIER:
            tokens.append(Token("name", token.text, start, end))
        elif last and last.end == start and _continues(last, sql[start:end]):
            kind: Kind = "number" if last.kind == "number" else "word"
            tokens[-1] = Token(kind, sql[last.start : end], last.start, end)
        else:
            tokens.append(Token(_kind_of(token.token_type, token.text), sql[start:end], start, end))
    return tokens


def _kind_of(token_type: TokenType, text: str) -> Kind:
    if token_type is TokenType.NUMBER:
        return "number"
    return "word" if re.match(r"\w", text) else "symbol"


def _continues(last: Token, text: str) -> bool:
    """sqlglot splits `@name`, `#name` and `0x1F` in two."""
    return bool(last.kind == "number" or re.fullmatch("[@#]+", last.key)) and bool(re.fullmatch(r"[\w@#$]+", text))


class Cursor:
    """Reads one batch. Whatever is not as expected raises SqlError at that token."""

    def __init__(self, sql: str, tokens: list[Token], position: int = 0) -> None:
        self.sql = sql
        self.tokens = tokens
        self.position = position

    def peek(self, ahead: int = 0) -> Token:
        """Past the end, a token that matches nothing."""
        if self.position + ahead < len(self.tokens):
            return self.tokens[self.position + ahead]
        end = self.tokens[-1].end - 1 if self.tokens else 0
        return Token("symbol", "", end, end)

    @property
    def done(self) -> bool:
        return self.position >= len(self.tokens)

    def at(self, *phrases: str) -> bool:
        first = self.peek().key
        candidates = (phrase.split() for phrase in phrases if first and phrase.startswith(first))
        return any(all(self.peek(n).key == word for n, word in enumerate(words)) for words in candidates)

    def take(self, *phrases: str) -> str | None:
        """The first of the phrases that stands here, which is then passed."""
        for phrase in phrases:
            if self.at(phrase):
                self.position += len(phrase.split())
                return phrase
        return None

    def expect(self, *phrases: str) -> str:
        return self.take(*phrases) or self.fail(" or ".join(phrases))

    def fail(self, wanted: str) -> NoReturn:
        token = self.peek()
        found = "the end of the batch" if self.done else repr(self.sql[token.start : token.end][:40])
        raise SqlError(f"expected {wanted}, but found {found}", self.peek().start)

    def next(self) -> Token:
        if self.done:
            self.fail("more")
        self.position += 1
        return self.tokens[self.position - 1]

    def name(self) -> str:
        if self.peek().kind not in ("word", "name") or not self.peek().text:
            self.fail("a name")
        return self.next().text

    def dotted(self) -> list[str]:
        parts = [self.name()]
        while self.take("."):
            parts.append("" if self.at(".") else self.name())
        return parts

    def group(self) -> str:
        """Passes `( ... )`, and gives the text inside."""
        start = self.peek().end
        depth = 1
        self.expect("(")
        while depth:
            if self.done:
                raise SqlError("this bracket is never closed", start - 1)
            token = self.next()
            depth += (token.key == "(") - (token.key == ")")
        return self.sql[start : token.start]

    def since(self, position: int) -> str:
        return self.sql[self.tokens[position].start : self.tokens[self.position - 1].end]

    def value(self) -> str:
        """Passes an expression that has no brackets of its own to end it, and gives its text."""
        begin = self.position
        while True:
            while self.take("-", "+", "~", "$"):
                pass
            if self.take("CASE"):
                depth = 1
                while depth:
                    key = self.next().key
                    depth += (key == "CASE") - (key == "END")
            elif self.at("("):
                self.group()
            elif self.peek().kind in ("string", "number") or (self.take(".") and self.peek().kind == "number"):
                self.next()
            else:
                self.take("NEXT VALUE FOR")
                self.dotted()
                if self.at("("):
                    self.group()
            if not self.take("+", "-", "*", "/", "%", "&", "|", "^", ".", ": :", "COLLATE", "AT TIME ZONE"):
                return self.since(begin)
