"""The SQL that views, routines, triggers, rules and policies hold, as DDL creates, replaces and drops them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pglast import ast
from pglast.enums import ObjectType

from ruleroute.model.names import TableName
from ruleroute.model.queries import Query
from ruleroute.rules.draft import DraftTable
from ruleroute_postgres.schema.constraints import names, printed
from ruleroute_postgres.schema.state import State

ROWS = ("new", "old")
_VIEWS = (ObjectType.OBJECT_VIEW, ObjectType.OBJECT_MATVIEW)
_ROUTINES = (ObjectType.OBJECT_FUNCTION, ObjectType.OBJECT_PROCEDURE, ObjectType.OBJECT_ROUTINE)
_ON_TABLES = {ObjectType.OBJECT_TRIGGER: "trigger", ObjectType.OBJECT_RULE: "rule", ObjectType.OBJECT_POLICY: "policy"}


@dataclass
class _Held:
    """A view or a routine."""

    kind: str
    query: Query


@dataclass
class _Attached:
    """A trigger, a rule or a policy."""

    query: Query
    function: TableName | None = None
    # Of a policy, which ALTER changes one by one.
    tests: dict[str, str] = field(default_factory=dict)


class HeldQueries:
    def __init__(self, state: State) -> None:
        self._state = state
        # By name, and then by the types of the arguments, of which a view has None.
        self._held: dict[TableName, dict[tuple[str, ...] | None, _Held]] = {}
        # A table of the draft keeps its identity when it is renamed.
        self._attached: dict[tuple[str, str, DraftTable | TableName], _Attached] = {}

    def finished(self) -> tuple[Query, ...]:
        queries = []
        fired = set()
        for (kind, name, owner), attached in self._attached.items():
            table = owner if isinstance(owner, TableName) else owner.name
            if table not in self._state.others and self._state.tables.get(table) is not owner:
                continue
            query = attached.query
            if attached.function and (held := self._held.get(attached.function, {}).get(())):
                fired.add(attached.function)
                query = replace(held.query, rows=query.rows)
            queries.append(replace(query, origin=f"the {kind} {name} on {table}", table=table))
        for named, overloads in self._held.items():
            unfired = (held for types, held in overloads.items() if types != () or named not in fired)
            queries += [replace(held.query, origin=f"the {held.kind} {named}") for held in unfired]
        return tuple(query for query in queries if query.sql)

    def note(self, node: Any, sql: str) -> None:
        path = self._state.library.search_path
        match node:
            case (
                ast.ViewStmt(view=view)
                | ast.CreateTableAsStmt(objtype=ObjectType.OBJECT_MATVIEW, into=ast.IntoClause(rel=view))
            ) if view:
                # Inside a CREATE SCHEMA, the text is that of all its elements.
                text = printed(node.query) if re.match(r"(?i)CREATE\s+SCHEMA\b", sql) else sql
                overloads = self._held.setdefault(self._state.new_name([view.schemaname, view.relname]), {})
                if not (getattr(node, "if_not_exists", False) and None in overloads):
                    overloads[None] = _Held("view", Query("", text, path))
            case ast.CreateFunctionStmt():
                self._routine(node, sql)
            case ast.CreateTrigStmt(trigname=str(name)):
                rows = (*ROWS, *(transition.name for transition in node.transitionRels or ()))
                trigger = _Attached(Query("", "", rows=rows), self._find(names(node.funcname)))
                self._attached["trigger", name, self._owner(node.relation)] = trigger
            case ast.RuleStmt(rulename=str(name)):
                self._attached["rule", name, self._owner(node.relation)] = _Attached(Query("", sql, path, rows=ROWS))
            case ast.CreatePolicyStmt() | ast.AlterPolicyStmt():
                self._policy(node)
            case ast.DropStmt(removeType=kind, objects=tuple(targets)):
                for target in targets:
                    self._drop(kind, target)
            case ast.RenameStmt(renameType=kind, subname=str(old), newname=str(new)) if kind in _ON_TABLES:
                owner = self._owner(node.relation)
                if attached := self._attached.pop((_ON_TABLES[kind], old, owner), None):
                    self._attached[_ON_TABLES[kind], new, owner] = attached
            case ast.RenameStmt(renameType=kind, newname=str(new)):
                self._move(kind, node, name=new)
            case ast.AlterObjectSchemaStmt(objectType=kind, newschema=str(new)):
                self._move(kind, node, schema=new)

    def _routine(self, node: Any, sql: str) -> None:
        options = {option.defname: option.arg for option in node.options or ()}
        settings = [option.arg for option in node.options or () if option.defname == "set"]
        values = [value for setting in settings if setting.name == "search_path" for value in setting.args or ()]
        parameters = node.parameters or ()
        name = self._state.new_name(names(node.funcname))
        query = Query(
            "",
            options["as"][0].sval if "as" in options else sql,
            (*(getattr(value.val, "sval", "") for value in values), name.schema),
            is_routine=True,
            parameters=tuple(parameter.name for parameter in parameters if parameter.name),
        )
        inputs = [p.argType for p in parameters if p.mode.name not in ("FUNC_PARAM_OUT", "FUNC_PARAM_TABLE")]
        kind = "procedure" if node.is_procedure else "function"
        self._held.setdefault(name, {})[self._types(inputs)] = _Held(kind, query)

    def _policy(self, node: Any) -> None:
        key = "policy", node.policy_name, self._owner(node.table)
        tests = self._attached[key].tests if isinstance(node, ast.AlterPolicyStmt) and key in self._attached else {}
        tests |= {part: printed(getattr(node, part)) for part in ("qual", "with_check") if getattr(node, part)}
        sql = " AND ".join(f"({test})" for test in tests.values())
        self._attached[key] = _Attached(Query("", sql, self._state.library.search_path, is_condition=True), tests=tests)

    def _types(self, types: Sequence[Any]) -> tuple[str, ...]:
        named = self._state.library.type_named
        return tuple(named(names(written.names)) + ("[]" if written.arrayBounds else "") for written in types)

    def _find(self, parts: Sequence[str | None]) -> TableName:
        return next((name for name in self._state.on_path(parts) if self._held.get(name)), self._state.new_name(parts))

    def _owner(self, relation: Any) -> DraftTable | TableName:
        name = self._state.table_of(relation)
        return self._state.tables.get(name, name)

    def _take_routines(self, target: Any) -> tuple[TableName, dict[tuple[str, ...] | None, _Held]]:
        name = self._find(names(target.objname))
        overloads = self._held.get(name, {})
        wanted = None if target.args_unspecified else self._types(target.objargs or ())
        chosen = [types for types in overloads if types is not None and wanted in (None, types)]
        return name, {types: overloads.pop(types) for types in chosen}

    def _drop(self, kind: ObjectType | None, target: Any) -> None:
        if kind in _VIEWS:
            self._held.get(self._find(names(target)), {}).pop(None, None)
        elif kind in _ROUTINES:
            self._take_routines(target)
        elif kind in _ON_TABLES:
            *relation, name = names(target)
            table = self._state.lookup(relation)
            self._attached.pop((_ON_TABLES[kind], name, self._state.tables.get(table, table)), None)
        elif kind == ObjectType.OBJECT_SCHEMA:
            self._held = {name: held for name, held in self._held.items() if name.schema != target.sval}

    def _move(self, kind: ObjectType | None, node: Any, **change: str) -> None:
        if kind in _ROUTINES:
            old, moved = self._take_routines(node.object)
            self._held.setdefault(replace(old, **change), {}).update(moved)
            for attached in self._attached.values():
                if attached.function == old and () in moved:
                    attached.function = replace(old, **change)
        elif kind in (*_VIEWS, ObjectType.OBJECT_TABLE):
            old = self._find([node.relation.schemaname, node.relation.relname])
            if view := self._held.get(old, {}).pop(None, None):
                self._held.setdefault(replace(old, **change), {})[None] = view
