"""One pass over tokens, with a stack of the open brackets, that finds each level's sources and equalities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ruleroute.audits.joins.levels import Level, Source
from ruleroute.audits.joins.operands import names_from, operand, token_at
from ruleroute.audits.joins.tokens import STATEMENT, Name, Token

_BEFORE_TEST = frozenset("( AND OR ON WHERE".split())
_SET_OPERATORS = frozenset("UNION INTERSECT EXCEPT ALL DISTINCT".split())
_OTHER_CLAUSES = frozenset("GROUP HAVING ORDER LIMIT OFFSET FETCH FOR WINDOW RETURNING VALUES INTO WHEN".split())
_ENDINGS = frozenset((STATEMENT, "DECLARE", "SET", "THEN", "ELSE", "END"))


@dataclass(slots=True)
class _Frame:
    """The state inside one bracket."""

    # Around any statement that starts here.
    outer: Level
    level: Level
    clause: Literal["", "with", "from", "test"] = ""
    # Whether `level` is that of a statement or a join of this very bracket. The FROM of a function is no clause.
    owns: bool = False
    # The level that holds the CTEs of the present statement.
    prefix: Level | None = None
    wants_source: bool = False
    is_source: bool = False
    # A source whose alias comes after the next bracket, which holds a function's arguments or a table's hints.
    called: Name = ()
    negated: bool = False
    cases: int = 0
    # What a subquery's outputs are compared with.
    compared: Sequence[Name] = ()
    # Among the level's sources: where the present chain of joins starts, and where its last right side does.
    left: int = 0
    right: int = 0


class Scanner:
    def __init__(self, tokens: Sequence[Token], outermost: Level, *, is_condition: bool) -> None:
        self._tokens = tokens
        self._levels = [outermost]
        self._frames = [_Frame(outermost, outermost, "test" if is_condition else "")]
        # By the position of a bracket: the columns that stand before its IN or =.
        self._compared: dict[int, Sequence[Name]] = {}

    def levels(self) -> list[Level]:
        for at, token in enumerate(self._tokens):
            frame = self._frames[-1]
            if token.kind == "symbol":
                self._symbol(frame, token.key, at)
            elif token.kind == "keyword":
                self._keyword(frame, token.key, at)
            elif frame.wants_source:
                self._source(frame, token.name, at)
            elif frame.clause == "with" and frame.prefix and self._key(at - 1) in ("WITH", "RECURSIVE", ","):
                frame.prefix.ctes.update(token.name)
        return self._levels

    def _key(self, at: int) -> str:
        return token_at(self._tokens, at).key

    def _symbol(self, frame: _Frame, key: str, at: int) -> None:
        if key == "(":
            self._open(frame, at)
        elif key == ")" and len(self._frames) > 1:
            self._close(at)
        elif key == ";":
            outermost = self._levels[0]
            self._frames = [_Frame(outermost, outermost)]
        elif key == "=":
            self._comparison(frame, at)
        elif key == "," and frame.owns and frame.clause in ("from", "test"):
            self._expect_source(frame)
        elif key == "[":
            self._frames.append(_Frame(frame.level, frame.level))
        elif key == "]" and len(self._frames) > 1:
            self._frames.pop()

    def _open(self, frame: _Frame, at: int) -> None:
        inner = _Frame(frame.level, frame.level, compared=self._compared.pop(at, ()))
        if not frame.owns and frame.prefix:
            inner.outer = inner.level = frame.prefix
        if frame.wants_source:
            frame.wants_source = False
            inner.owns = inner.is_source = True
            self._expect_source(inner)
        elif frame.clause == "test" and not frame.cases and token_at(self._tokens, at - 1).kind != "name":
            inner.clause = "test"
            inner.negated = frame.negated or self._key(at - 1) == "NOT"
        if self._key(at - 1) == "(" and frame.compared:
            inner.compared = frame.compared
        self._frames.append(inner)

    def _close(self, at: int) -> None:
        inner = self._frames.pop()
        frame = self._frames[-1]
        alias = self._alias(at + 1)
        if frame.called or (inner.is_source and (alias or inner.level is not frame.level)):
            frame.level.add(Source(frame.called, alias, at))
            frame.called = ()
        if inner.compared and inner.level.outer is frame.level and not self._ends_test(at + 1):
            inner.level.equalities = [found for found in inner.level.equalities if found[0] is inner.level]

    def _keyword(self, frame: _Frame, key: str, at: int) -> None:
        if key == "CASE" and self._key(at - 1) != "END" and (frame.owns or len(self._frames) > 1):
            frame.cases += 1
        elif frame.cases and key in ("WHEN", "THEN", "ELSE", "END"):
            frame.cases -= key == "END"
        elif key in ("SELECT", "INSERT", "UPDATE", "DELETE", "MERGE"):
            self._verb(frame, key, at)
        elif key == "WITH" and self._starts_ctes(at + 1):
            self._end(frame)
            frame.prefix = Level(frame.outer)
            frame.clause = "with"
        elif key == "IN":
            self._comparison(frame, at)
        elif key in _ENDINGS:
            goes_on = frame.level.verb == "MERGE" and key in ("THEN", "SET")
            if goes_on or (key == "SET" and frame.level.verb == "UPDATE" and frame.clause == "from"):
                frame.clause = ""
            else:
                self._end(frame)
        elif frame.owns:
            self._clause(frame, key, at)

    def _starts_ctes(self, at: int) -> bool:
        is_name = token_at(self._tokens, at).kind == "name"
        return self._key(at) == "RECURSIVE" or (is_name and self._key(at + 1) in ("AS", "("))

    def _end(self, frame: _Frame) -> None:
        frame.level = frame.outer
        frame.clause = ""
        frame.owns = frame.wants_source = frame.negated = False
        frame.prefix = None
        frame.cases = 0

    def _verb(self, frame: _Frame, verb: str, at: int) -> None:
        before, after = self._key(at - 1), self._key(at + 1)
        if after == "JOIN" or (before == "THEN" and frame.level.verb == "MERGE"):
            return
        if verb == "UPDATE" and (before in ("FOR", "KEY") or after in ("SET", "(")):
            frame.clause = ""
            return
        goes_on = not frame.owns or before in _SET_OPERATORS or frame.level.verb == "INSERT"
        prefix = frame.prefix if goes_on else None
        self._end(frame)
        frame.prefix = prefix
        frame.level = Level(prefix or frame.outer, verb)
        frame.owns = True
        self._levels.append(frame.level)
        if verb in ("UPDATE", "DELETE", "MERGE"):
            self._expect_source(frame)
        elif frame.compared:
            outputs, end = names_from(self._tokens, at + 1 + (after in ("DISTINCT", "ALL")))
            if self._key(end) == "FROM" and len(outputs) == len(frame.compared):
                frame.level.equalities += [(frame.outer, *pair) for pair in zip(frame.compared, outputs, strict=True)]

    def _clause(self, frame: _Frame, key: str, at: int) -> None:
        sources = frame.level.sources
        if key == "FROM":
            self._expect_source(frame)
        elif key in ("JOIN", "APPLY"):
            frame.clause = "from"
            frame.wants_source = True
            frame.right = len(sources)
        elif key == "USING" and (shared := operand(self._tokens, at + 1, 1)[0]) and self._key(at + 1) == "(":
            sides = slice(frame.left, frame.right), slice(frame.right, len(sources))
            frame.level.shared += [(name[-1], *sides) for name in shared]
        elif key == "USING" and frame.level.verb in ("DELETE", "MERGE"):
            self._expect_source(frame)
        elif key == "WHERE" or (key == "ON" and frame.clause and self._key(at + 1) != "CONFLICT"):
            frame.clause = "test"
            frame.wants_source = False
        elif key == "VALUES" and frame.wants_source:
            self._verb(frame, key, at)
        elif key == "ON" or (key in _OTHER_CLAUSES and not frame.wants_source):
            frame.clause = ""

    def _expect_source(self, frame: _Frame) -> None:
        frame.clause = "from"
        frame.wants_source = True
        frame.left = frame.right = len(frame.level.sources)

    def _source(self, frame: _Frame, name: Name, at: int) -> None:
        frame.wants_source = False
        if self._key(at + 1) == "(":
            frame.called = name
        else:
            frame.level.add(Source(name, self._alias(at + 1), at))

    def _alias(self, at: int) -> str | None:
        token = token_at(self._tokens, at + (self._key(at) == "AS"))
        return token.name[0] if len(token.name) == 1 else None

    def _comparison(self, frame: _Frame, at: int) -> None:
        if frame.clause != "test" or frame.cases:
            return
        is_in = self._key(at) == "IN"
        left, before = operand(self._tokens, at - 1 - (is_in and self._key(at - 1) == "NOT"), -1)
        if not left or not (before < 0 or self._key(before) in _BEFORE_TEST or (is_in and self._key(before) == "NOT")):
            return
        self._compared[at + 1 + (self._key(at + 1) in ("ANY", "SOME"))] = left
        right, after = operand(self._tokens, at + 1, 1)
        if not is_in and not frame.negated and len(left) == len(right) and self._ends_test(after):
            frame.level.equalities += [(frame.level, *pair) for pair in zip(left, right, strict=True)]

    def _ends_test(self, at: int) -> bool:
        token = token_at(self._tokens, at)
        return token.key in (")", ";", ",") if token.kind == "symbol" else token.key != "AT" and token.kind != "string"
