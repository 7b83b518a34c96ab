"""Reads the body of a user's function, because PostgreSQL believes whatever volatility is declared."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pglast import parser

from ruleroute.engine.binding import Binder
from ruleroute.model.expression import Op, SqlError
from ruleroute.model.names import TableName
from ruleroute.model.routes import Behaviour
from ruleroute.model.schema import Schema
from ruleroute_postgres.language.calls import Types
from ruleroute_postgres.language.judge import Judge
from ruleroute_postgres.language.library import IMMUTABLE, Library, Routine
from ruleroute_postgres.language.parser import Json, TreeBuilder, parse_statements

# PL/pgSQL's parse modes; higher ones are assignments.
_STATEMENT = 0
_EXPRESSION = 2
_MAX_CALL_DEPTH = 8
_PLAIN_STATEMENTS = re.compile(
    r"PLpgSQL_stmt_(block|assign|if|case|loop|while|fori|foreach_a|exit|return|raise|assert|perform|execsql)"
)


class Inspector:
    """Says what functions do, each read once."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self._seen: dict[str | None, Behaviour] = {}
        self._open: list[Routine] = []

    def __call__(self, routine: Routine) -> Behaviour:
        if routine in self._open:
            return Behaviour()  # a recursive call adds nothing to what its caller is found to do
        if not routine.definition or len(self._open) >= _MAX_CALL_DEPTH:
            return _unproven(routine, "its body cannot be read")
        if routine.definition in self._seen:
            return self._seen[routine.definition]
        self._open.append(routine)
        try:
            behaviour = _Body(routine, self).read(routine.definition)
        except (SqlError, parser.ParseError):
            behaviour = _unproven(routine, "its body cannot be read")
        finally:
            self._open.pop()
        # Inside a cycle of calls, the answer lacks what the callers do.
        if not self._open:
            self._seen[routine.definition] = behaviour
        return behaviour


def _unproven(routine: Routine, why: str) -> Behaviour:
    return Behaviour(unstable=f"{routine.name}() is declared IMMUTABLE, but {why}")


class _Body:
    def __init__(self, routine: Routine, inspector: Inspector) -> None:
        self.routine = routine
        self.library = inspector.library
        self.judge = Judge(self.library, inspector)
        self.variables: dict[str, str] = {}
        self.tables: list[TableName] = []

    def read(self, definition: str) -> Behaviour:
        create = parse_statements(definition)[0]["CreateFunctionStmt"]
        options = {option["DefElem"]["defname"]: option["DefElem"].get("arg") for option in create.get("options", ())}
        parameters = [parameter["FunctionParameter"] for parameter in create.get("parameters", ())]
        inputs = [p for p in parameters if p["mode"] not in ("FUNC_PARAM_OUT", "FUNC_PARAM_TABLE")]
        for number, (parameter, type_name) in enumerate(zip(inputs, self.routine.args, strict=False), 1):
            self.variables |= {f"${number}": type_name, parameter.get("name", ""): type_name}
            if "defexpr" in parameter:
                self.returns(self.visit(parameter["defexpr"], definition, type_name), type_name)
        language = options["language"]["String"]["sval"].lower() if "language" in options else "sql"
        if language == "plpgsql":
            self.procedural(json.loads(parser.parse_plpgsql_json(definition))[0])
        elif language != "sql":
            self.judge.depends(f"it is written in {language}")
        elif "sql_body" in create:
            for statement in _statements(create["sql_body"]):
                self.returns(self.visit(statement, definition, self.routine.result), self.routine.result)
        else:
            body = options["as"]["List"]["items"][0]["String"]["sval"]
            for statement in parse_statements(body):
                self.returns(self.visit(statement, body, self.routine.result), self.routine.result)
        return self.behaviour()

    def behaviour(self) -> Behaviour:
        seen = self.judge.behaviour
        name = self.routine.name
        clock = None
        if seen.clock:
            clock = f"{seen.clock.partition(' inside ')[0]} inside {name}()"
        unstable = None
        if seen.unstable or seen.assumed:
            unstable = _unproven(self.routine, seen.unstable or "the types in its body are not all known").unstable
        reads = [(table, name) for table in self.tables]
        return Behaviour(clock=clock, unstable=unstable, hidden_reads=(*reads, *seen.hidden_reads))

    def visit(self, statement: Json, sql: str, wanted: str | None = None) -> Types:
        kind = next(iter(statement))
        if kind.endswith("Stmt") and kind != "SelectStmt":
            self.judge.depends("it runs statements other than SELECT")
        binder = Binder(self.routine.name, self.variables, Schema(), self.library.search_path[0])
        tree = binder.bind(TreeBuilder(sql).node(statement))
        self.tables += (TableName(*node.name) for node in tree.walk() if node.op is Op.TABLE)
        if wanted:
            self.judge.constant(tree, self.judge.known(wanted))
        return self.judge.visit(tree)

    def returns(self, types: Types, wanted: str) -> None:
        target = self.judge.known(wanted)
        if len(target) == 1:
            self.judge.convert(types, min(target), assume=False)

    def procedural(self, function: Json) -> None:
        parts = list(_tagged(function))
        declared = [(v["refname"], v["datatype"]["PLpgSQL_type"]["typname"]) for k, v in parts if k == "PLpgSQL_var"]
        local = {name: self.library.type_named([t]) for name, t in declared if name not in self.variables}
        local |= {v["refname"]: "record" for k, v in parts if k == "PLpgSQL_rec" and v["refname"] not in self.variables}
        if len({name for name, _ in declared}) < len(set(declared)):
            self.judge.depends("one variable name has several types in it")
        self.variables |= local
        values = set(self.variables.values())
        for kind, body in parts:
            if kind.startswith("PLpgSQL_stmt_") and not _PLAIN_STATEMENTS.fullmatch(kind):
                self.judge.depends("it uses cursors or dynamic SQL")
            elif kind == "PLpgSQL_expr":
                mode = body.get("parseMode", _STATEMENT)
                sql = body["query"]
                if mode > _EXPRESSION:
                    sql = sql.partition("=")[2]
                sql = sql if mode == _STATEMENT else f"SELECT {sql}"
                with suppress(IndexError):
                    values |= self.visit(parse_statements(sql)[0], sql)
        # Assignments and RETURN convert through text where they must, unseen in the expressions.
        stored = {self.routine.result, *local.values()} - {"bool"}
        if stored and not all(map(self._has_fixed_text, values | stored)):
            self.judge.depends("its variables may be converted by way of session settings")

    def _has_fixed_text(self, name: str) -> bool:
        found = self.library.type(self.library.base(name).removesuffix("[]"))
        return found is not None and found.input_volatility == found.output_volatility == IMMUTABLE


def _statements(body: Json) -> Iterator[Json]:
    """The parts of a RETURN or BEGIN ATOMIC body."""
    if "List" in body:
        for item in body["List"].get("items", ()):
            yield from _statements(item)
    elif body:
        yield body["ReturnStmt"]["returnval"] if "ReturnStmt" in body else body


def _tagged(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list):
        for item in value:
            yield from _tagged(item)
    if not isinstance(value, dict):
        return
    for key, item in value.items():
        if key.startswith("PLpgSQL_"):
            yield key, item
        yield from _tagged(item)
