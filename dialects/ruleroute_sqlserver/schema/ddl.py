"""Reads a schema from T-SQL scripts: finds the statements that shape tables, and has each applied."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from ruleroute.diagnostics import Diagnostics
from ruleroute.files import TextFile
from ruleroute.model.expression import SqlError
from ruleroute.model.schema import Schema
from ruleroute_sqlserver.language.tokens import Cursor, Token, tokenize
from ruleroute_sqlserver.schema.conditions import block_end, condition_end, outcome
from ruleroute_sqlserver.schema.dynamic import executed_strings
from ruleroute_sqlserver.schema.elements import STARTERS, table_name
from ruleroute_sqlserver.schema.queries import DROPS, MODULES, Modules
from ruleroute_sqlserver.schema.script import batches, without_sqlcmd
from ruleroute_sqlserver.schema.state import State, UnknownTable
from ruleroute_sqlserver.schema.statements import PLAIN_INDEX, SHAPING, Statement

# Outside a statement that was understood, these show that one was not.
_STRAY = ("CONSTRAINT", "PRIMARY KEY", "FOREIGN KEY", "REFERENCES", "UNIQUE", "CHECK (", "TABLE")
# These go on with an ALTER TABLE, though they begin as statements do.
_CONTINUATIONS = ("DROP CONSTRAINT", "DROP COLUMN", "ALTER COLUMN")
_SHAPES_TABLES = re.compile(
    r"\b(?:create|alter|drop)\s+(?:table|unique)\b(?!\s+(?:if exists\s+)?#)|\bdrop\s+index\b", re.I
)
_DEFINES_MODULE = re.compile(r"\s*(create|alter)\s+(or\s+alter\s+)?(proc|procedure|view|function|trigger)\b", re.I)
_DROPS_BY_VARIABLE = re.compile(r"ALTER TABLE .* DROP CONSTRAINT \[?", re.I)


def read_ddl(files: Sequence[TextFile], default_schema: str, found: Diagnostics) -> Schema:
    reader = _Reader(default_schema, found)
    variables: dict[str, str] = {}
    for original in files:
        file = without_sqlcmd(original, variables, found)
        try:
            tokens = tokenize(file.text)
        except SqlError as error:
            found.error(error.message, file.place(error.offset), "Nothing in this file was read.")
            continue
        for batch in batches(file.text, tokens):
            _Batch(reader, file, Cursor(file.text, batch)).walk()
    # The files of a database project come in no order.
    for waiting in reader.waiting:
        waiting.apply(last_try=True)
    return replace(reader.state.schema(), queries=reader.modules.queries())


@dataclass
class _Reader:
    default_schema: str
    found: Diagnostics
    state: State = field(default_factory=State)
    waiting: list["_Batch"] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.modules = Modules(self.state, self.default_schema)


@dataclass
class _Batch:
    reader: _Reader
    file: TextFile
    cursor: Cursor
    # For the text of an EXEC ('...'): where that stands in the file.
    origin: int | None = None
    # Inside a statement that has been reported, or that declares no lasting table.
    lost: bool = False
    starter: str = ""
    # How many CASE are open. Their ELSE is no branch.
    cases: int = 0
    # The last positions under any IF, and under one of which it is not known how it turns out.
    governed_until: int = -1
    uncertain_until: int = -1
    else_runs: bool | None = None

    def report(self, message: str, offset: int, remedy: str = "") -> None:
        self.lost = True
        self.reader.found.error(message, self.file.place(offset if self.origin is None else self.origin), remedy)

    def apply(self, *, last_try: bool = False) -> None:
        cursor = self.cursor
        begin = cursor.position
        self.lost = False
        try:
            Statement(cursor, self.reader.state, self.reader.default_schema).apply()
            start = cursor.tokens[begin].start if self.origin is None else self.origin
            self.reader.state.locate(lambda: self.file.place(start))
        except SqlError as error:
            if isinstance(error, UnknownTable) and not last_try:
                self.lost = True
                self.reader.waiting.append(replace(self, cursor=Cursor(cursor.sql, cursor.tokens, begin)))
            else:
                self.report(error.message, error.offset or cursor.tokens[begin].start, error.remedy)

    def walk(self) -> None:
        cursor = self.cursor
        executed = {token.start for token in self.executed_strings()}
        while not cursor.done:
            begin = cursor.position
            token = cursor.peek()
            if token.start in executed:
                self.note_text(token.text, token.start)
            elif token.kind != "word":
                self.lost = self.lost and token.key != ";"
            elif self.at_module() or (token.key == "RETURN" and begin > self.governed_until):
                return
            else:
                self.step()
            cursor.position = max(cursor.position, begin + 1)

    def executed_strings(self) -> list[Token]:
        tokens = self.cursor.tokens
        return executed_strings(tokens, self.reader.state.inert_procedures) if _executes(tokens) else []

    def step(self) -> None:
        cursor = self.cursor
        token = cursor.peek()
        before = cursor.tokens[cursor.position - 1].key if cursor.position else ""
        if token.key == "DROP" and cursor.at(*DROPS):
            self.reader.modules.drop(Cursor(cursor.sql, cursor.tokens, cursor.position))
        if cursor.at("EXEC (", "EXECUTE (") and cursor.peek(2).kind == "string" and cursor.peek(3).key == ")":
            self.run_constant()
        elif cursor.at(*SHAPING) and cursor.position <= self.uncertain_until:
            self.lost = True
            if self.would_matter():
                self.report("it is not known whether this statement runs", token.start, "Take it out of its IF.")
        elif cursor.at(*SHAPING, *PLAIN_INDEX):
            self.apply()
        elif cursor.at("EXEC", "EXECUTE"):
            begin = cursor.position
            self.apply()
            cursor.position = begin + 1  # its strings are still to be looked at
            self.lost = True
        elif cursor.take("GRANT", "DENY", "REVOKE"):
            while not cursor.done and not cursor.take("TO", "FROM", ";"):
                cursor.next()
        elif token.key == "CASE" or (self.cases and token.key in ("ELSE", "END")):
            self.cases += {"CASE": 1, "ELSE": 0, "END": -1}[token.key]
        elif token.key in ("IF", "ELSE", "WHILE") and before not in ("TABLE", "INDEX", "CONSTRAINT", "COLUMN"):
            self.branch()
        elif token.key in STARTERS and not cursor.at(*_CONTINUATIONS):
            self.starter = token.key
            self.lost = cursor.at("DECLARE", "TRUNCATE", "CREATE EXTERNAL", "DROP EXTERNAL")
        elif token.key == "INTO" and self.starter == "SELECT" and not cursor.peek(1).text.startswith(("#", "@")):
            self.report("the columns of a table made by SELECT INTO are not spelled out", token.start)
        elif cursor.at("AS TABLE", "AS ( SELECT"):
            self.lost = True
        elif cursor.at(*_STRAY) and not self.lost and before != "=":
            self.report("this belongs to no statement that is understood", token.start)

    def would_matter(self) -> bool:
        """Dropping from a table that is not there does nothing, whether or not it runs."""
        tokens = self.cursor.tokens
        start = self.cursor.position
        words = tokens[start : condition_end(tokens, start)]
        if any(token.text.startswith("#") for token in words[:3]):
            return False
        return any(token.key in ("CREATE", "ADD") or self.reader.state.has_table(token.text) for token in words)

    def branch(self) -> None:
        cursor = self.cursor
        tokens = cursor.tokens
        word = cursor.peek().key
        first = condition_end(tokens, cursor.position)
        last = block_end(tokens, first)
        if last + 2 < len(tokens) and Cursor(cursor.sql, tokens, last + 1).at(*_CONTINUATIONS):
            last = condition_end(tokens, last + 1) - 1
        runs = self.else_runs if word == "ELSE" else None
        if word == "IF":
            runs, self.else_runs = outcome(
                tokens[cursor.position + 1 : first], tokens[first : last + 1], self.reader.state
            )
        self.governed_until = max(self.governed_until, last)
        if runs is None:
            self.uncertain_until = max(self.uncertain_until, last)
        skips = runs is False and first < len(tokens) and tokens[first].key != "IF"
        self.lost = skips
        cursor.position = last + 1 if skips else first

    def run_constant(self) -> None:
        cursor = self.cursor
        text = cursor.peek(2)
        uncertain = cursor.position <= self.uncertain_until
        cursor.position += 4
        self.note_module(text.text)
        if _SHAPES_TABLES.search(text.text):
            try:
                inner = Cursor(text.text, tokenize(text.text))
            except SqlError as error:
                self.report(error.message, text.start)
                return
            origin = text.start if self.origin is None else self.origin
            uncertain_until = len(inner.tokens) if uncertain else -1
            _Batch(self.reader, self.file, inner, origin, uncertain_until=uncertain_until).walk()

    def note_module(self, text: str) -> None:
        """A script that can be run twice creates a module from a string, since that must be a batch of its own."""
        if found := _DEFINES_MODULE.match(text):
            with suppress(SqlError):
                rest = text[found.start(3) :]
                self.reader.modules.define(Cursor(rest, tokenize(rest)))

    def note_text(self, text: str, offset: int) -> None:
        self.note_module(text)
        if not _SHAPES_TABLES.search(text) or _DEFINES_MODULE.match(text):
            return
        # The usual way to drop a default, whose name the server made up.
        finds_default = any(token.text.lower() == "default_constraints" for token in self.cursor.tokens)
        if not (finds_default and _DROPS_BY_VARIABLE.fullmatch(text)):
            self.report("DDL in dynamic SQL is not followed", offset, "Write it as a plain statement.")

    def note_trigger(self) -> None:
        """Only an INSTEAD OF trigger comes before the constraints. It may set any column that it names."""
        cursor = self.cursor
        words = [token.text.lower() for token in cursor.tokens[cursor.position :]]
        if "on" in words and "instead" in words:
            with suppress(SqlError):
                subject = Cursor(cursor.sql, cursor.tokens, cursor.position + words.index("on") + 1)
                if table := self.reader.state.find(table_name(subject, self.reader.default_schema)):
                    table.rewritten |= {name for name in table.columns if name.lower() in words}

    def at_module(self) -> bool:
        """A procedure, function, trigger or view takes up the rest of its batch."""
        cursor = self.cursor
        state = self.reader.state
        if not cursor.at("CREATE", "ALTER"):
            return False
        skip = 3 if cursor.at("CREATE OR ALTER") else 1
        if cursor.peek(skip).key not in MODULES:
            return False
        try:
            name = table_name(Cursor(cursor.sql, cursor.tokens, cursor.position + skip + 1), self.reader.default_schema)
        except SqlError:
            return False
        self.reader.modules.define(Cursor(cursor.sql, cursor.tokens, cursor.position + skip))
        if cursor.peek(skip).key == "VIEW":
            state.others.add(name)
            return True
        body = cursor.tokens[cursor.position :]
        if cursor.peek(skip).key == "TRIGGER":
            self.note_trigger()
        code = " ".join(token.text for token in body if token.kind != "string")
        if any(map(_SHAPES_TABLES.search, (code, *(token.text for token in self.executed_strings())))):
            state.shaping_procedures.add(name.name.lower())
        if _executes(body):
            state.inert_procedures.discard(name.name.lower())
        else:
            state.inert_procedures.add(name.name.lower())
        return True


def _executes(tokens: Sequence[Token]) -> bool:
    return any(token.key in ("EXEC", "EXECUTE") for token in tokens)
