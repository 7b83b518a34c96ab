"""Reads a schema from DDL files, applying their statements in order."""

import re
from collections.abc import Sequence
from functools import partial

from ruleroute.diagnostics import Diagnostics, refusal
from ruleroute.files import TextFile
from ruleroute.model.expression import SqlError
from ruleroute.model.names import TableName
from ruleroute_postgres.language.library import PostgresSchema
from ruleroute_postgres.schema.blocks import SHAPES_SCHEMA
from ruleroute_postgres.schema.constraints import parse_statement
from ruleroute_postgres.schema.definitions import inherit_from_domains
from ruleroute_postgres.schema.queries import HeldQueries
from ruleroute_postgres.schema.script import statements
from ruleroute_postgres.schema.state import FROM_DATABASE, State
from ruleroute_postgres.schema.statements import apply
from ruleroute_postgres.schema.triggers import may_set
from ruleroute_postgres.schema.type_rules import with_type_rules

# These change no definition and can be long, so they are parsed only if a lost semicolon may hide one that does.
_DATA = re.compile(r"(insert|copy|update|delete|grant|revoke|comment(?!\s+on\s+(column|constraint|index)\b))\b", re.I)
_HIDDEN = re.compile(r"^\s*(create|alter|drop)\s", re.I | re.M)
# A syntax error in one of these can hide no constraint.
_HARMLESS = re.compile(
    r"comment\b|(create|alter|drop)\s+(or\s+replace\s+)?(view|function|procedure|trigger|rule|database)\b", re.I
)
_UNFOLLOWED = re.compile(r"\\(ir?|include|include_relative|gexec|if)\b")
_ESCAPES = re.compile(r"set\s+standard_conforming_strings\s*(?:=|to)\s*'?(\w+)", re.I)
_OTHER_ENGINE = re.compile(r"(?im)^\s*(GO\s*$|CREATE\s+TABLE\s+\[)")


def read_ddl(files: Sequence[TextFile], default_schema: str, found: Diagnostics) -> PostgresSchema:
    state = State(default_schema)
    held = HeldQueries(state)
    state.watch = held.note
    for file in files:
        _read_file(state, file, found)
        state.outer_path = state.tablespace = None
        state.set_path(())  # each file is run by a session of its own
    _note_triggers(state)
    inherit_from_domains(state)
    tables = {name: with_type_rules(table, state.library) for name, table in state.finished().items()}
    indexes = frozenset(TableName(schema, name) for schema, names in state.indexes.items() for name in names)
    names = frozenset({*tables, *state.others})
    return PostgresSchema(tables, names, "ddl", state.library, taken=indexes, queries=held.finished())


def _note_triggers(state: State) -> None:
    """A function that the DDL does not show may set any column."""
    for table, function, arguments in state.triggers:
        code = " ".join(routine.definition or "" for routine in state.library.functions.get(function, ()))
        table.rewritten |= {name for name in table.columns if not code or may_set(f"{code} {arguments}", name)}


def _read_file(state: State, file: TextFile, found: Diagnostics) -> None:
    backslash_escapes = False
    for statement in statements(file.text):
        sql = statement.sql
        node = None
        if setting := _ESCAPES.match(sql):
            backslash_escapes = setting[1].lower() == "off"
        try:
            if _UNFOLLOWED.match(sql):
                raise SqlError(
                    f"psql's {sql.split()[0]} is not followed", 0, f"Name each file with --ddl. {FROM_DATABASE}"
                )
            if statement.cut_off:
                raise SqlError(
                    "the data of this COPY never ends, so the rest of the file is not read", 0, "End it with \\."
                )
            if sql.startswith("\\") or (_DATA.match(sql) and not _HIDDEN.search(sql)):
                continue
            if backslash_escapes and "\\" in sql and SHAPES_SCHEMA.match(sql):
                raise SqlError("backslashes are not read under standard_conforming_strings = off", 0, FROM_DATABASE)
            node = parse_statement(sql)
            apply(state, node, sql)
            state.locate(partial(file.place, statement.offset))
        except SqlError as error:
            if other := _OTHER_ENGINE.search(file.text):
                place = file.place(other.start(1))
                raise refusal("this is T-SQL, not PostgreSQL's DDL", place, "Add --dialect sqlserver.") from None
            harmless = node is None and _HARMLESS.match(sql) and not _HIDDEN.search(sql.partition("\n")[2])
            report = found.warn if harmless else found.error
            report(error.message, file.place(statement.offset + min(error.offset, len(sql))), error.remedy)
