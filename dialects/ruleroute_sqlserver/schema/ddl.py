"""Reads a schema from T-SQL scripts: finds the statements that shape tables, and has each applied."""

from collections.abc import Iterator, Sequence

from ruleroute.diagnostics import Diagnostics
from ruleroute.files import TextFile
from ruleroute.model.expression import SqlError
from ruleroute.model.schema import Schema
from ruleroute_sqlserver.schema.elements import STARTERS, table_name
from ruleroute_sqlserver.schema.script import batches, without_sqlcmd
from ruleroute_sqlserver.schema.state import State, UnknownTable
from ruleroute_sqlserver.schema.statements import Statement, is_dynamic_ddl
from ruleroute_sqlserver.tokens import Cursor, tokenize

_SHAPING = (
    "CREATE TABLE",
    "ALTER TABLE",
    "DROP TABLE",
    "CREATE UNIQUE",
    "ALTER INDEX",
    "DROP INDEX",
    "CREATE TYPE",
    "ALTER SCHEMA",
)
_MODULES = ("PROC", "PROCEDURE", "FUNCTION", "TRIGGER", "VIEW")
# A condition with one of these asks whether something is there yet. Applying its statement is then harmless.
_GUARDS = frozenset(
    {"EXISTS", "OBJECT_ID", "COL_LENGTH", "TYPE_ID", "SCHEMA_ID", "INDEXPROPERTY", "OBJECTPROPERTY", "COLUMNPROPERTY"}
)
# Outside a statement that was understood, these show that one was not.
_STRAY = ("CONSTRAINT", "PRIMARY KEY", "FOREIGN KEY", "REFERENCES", "UNIQUE", "CHECK (", "TABLE")


def read_ddl(files: Sequence[TextFile], default_schema: str, found: Diagnostics) -> Schema:
    state, variables = State(), dict[str, str]()
    waiting: list[tuple[TextFile, Cursor]] = []

    def apply(file: TextFile, cursor: Cursor, *, last_try: bool) -> bool:
        begin = cursor.position
        try:
            Statement(cursor, state, default_schema).apply()
        except SqlError as error:
            if isinstance(error, UnknownTable) and not last_try:
                waiting.append((file, Cursor(cursor.sql, cursor.tokens, begin)))
            else:
                found.error(error.message, file.place(error.offset or cursor.tokens[begin].start), error.remedy)
            return False
        return True

    for original in files:
        file = without_sqlcmd(original, variables, found)
        try:
            tokens = tokenize(file.text)
        except SqlError as error:
            found.error(error.message, file.place(error.offset), "Nothing in this file was read.")
            continue
        for batch in batches(file.text, tokens):
            walker = _Walker(Cursor(file.text, batch), state, default_schema)
            for problem in walker.walk():
                if problem:
                    found.error(problem.message, file.place(problem.offset), problem.remedy)
                else:
                    walker.lost = not apply(file, walker.cursor, last_try=False)
    # The files of a database project come in no order.
    for file, cursor in waiting:
        apply(file, cursor, last_try=True)
    return state.schema()


class _Walker:
    """Goes through one batch."""

    def __init__(self, cursor: Cursor, state: State, default_schema: str) -> None:
        self.cursor = cursor
        self.state = state
        self.default_schema = default_schema
        # Inside a statement that has been reported, or that declares no lasting table.
        self.lost = False
        self.uncertain_until = -1
        self.last_condition_known = True

    def walk(self) -> Iterator[SqlError | None]:
        """Yields None where the cursor stands at a statement to apply, and otherwise what is wrong."""
        cursor = self.cursor
        runs_text = any(token.key in ("EXEC", "EXECUTE") for token in cursor.tokens)
        for token in cursor.tokens if runs_text and not self.at_module() else ():
            if token.kind == "string" and is_dynamic_ddl(token.text):
                yield SqlError("DDL in dynamic SQL is not followed", token.start, "Write it as a plain statement.")
        while not cursor.done:
            begin, token = cursor.position, cursor.peek()
            if token.kind != "word":
                self.lost = self.lost and token.key != ";"
            elif self.at_module():
                return
            elif cursor.at(*_SHAPING) and begin <= self.uncertain_until:
                self.lost = True
                yield SqlError(
                    "it is not known whether this statement runs", token.start, "Take it out of its IF or WHILE."
                )
            elif cursor.at(*_SHAPING, "EXEC", "EXECUTE"):
                yield None
            elif cursor.take("GRANT", "DENY", "REVOKE"):
                while not cursor.done and not cursor.take("TO", "FROM", ";"):
                    cursor.next()
            elif token.key in STARTERS:
                self.lost = cursor.at("DECLARE", "TRUNCATE", "CREATE EXTERNAL", "DROP EXTERNAL")
                self.note_condition()
            elif cursor.at(*_STRAY) and not self.lost and cursor.tokens[begin - 1].key != "AS":
                self.lost = True
                yield SqlError("this belongs to no statement that is understood", token.start)
            elif cursor.at("AS TABLE"):
                self.lost = True
            cursor.position = max(cursor.position, begin + 1)

    def at_module(self) -> bool:
        """A procedure, function, trigger or view takes up the rest of its batch."""
        cursor = self.cursor
        skip = 3 if cursor.at("CREATE OR ALTER") else 1 if cursor.at("CREATE", "ALTER") else 0
        if not skip or cursor.peek(skip).key not in _MODULES:
            return False
        if cursor.peek(skip).key == "VIEW" and cursor.peek(skip + 1).kind in ("word", "name"):
            try:
                self.state.others.add(
                    table_name(Cursor(cursor.sql, cursor.tokens, cursor.position + skip + 1), self.default_schema)
                )
            except SqlError:
                return False
        return True

    def note_condition(self) -> None:
        """At IF, ELSE or WHILE: if it is not known how it turns out, marks the statements that it governs."""
        tokens, position = self.cursor.tokens, self.cursor.position
        word = tokens[position].key
        if word not in ("IF", "WHILE", "ELSE"):
            return
        depth, words = 0, set()
        for position in range(position + 1, len(tokens)):  # noqa: B020
            key = tokens[position].key
            if key in STARTERS and not depth:
                break
            depth += (key in ("(", "CASE")) - (key in (")", "END"))
            words.add(key)
        if word != "ELSE":
            self.last_condition_known = word == "IF" and bool(words & _GUARDS)
        if not self.last_condition_known:
            self.uncertain_until = max(self.uncertain_until, self.block_end(position))

    def block_end(self, position: int) -> int:
        tokens, depth = self.cursor.tokens, 0
        for end in range(position, len(tokens)):
            follows = tokens[end + 1].key if end + 1 < len(tokens) else ""
            opens = tokens[end].key == "CASE" or (
                tokens[end].key == "BEGIN" and not follows.startswith(("TRAN", "DISTRIB"))
            )
            depth += opens - (tokens[end].key == "END")
            if depth <= 0:
                return end
        return len(tokens)
