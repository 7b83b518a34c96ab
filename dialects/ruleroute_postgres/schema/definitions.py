"""Applies the statements that define types and functions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pglast import ast
from pglast.enums import ConstrType, ObjectType

from ruleroute.model.conditions import NotNull
from ruleroute.model.expression import Op, SqlError
from ruleroute.model.schema import Column, Constraint
from ruleroute_postgres.language.library import CATALOG, Library, Routine, Type
from ruleroute_postgres.schema.constraints import names, printed, read_constraint
from ruleroute_postgres.schema.naming import free_name
from ruleroute_postgres.schema.state import CREATE_FIRST, State
from ruleroute_postgres.sql.text import quote

_SERIALS = {
    **dict.fromkeys(("smallserial", "serial2"), "int2"),
    **dict.fromkeys(("serial", "serial4"), "int4"),
    **dict.fromkeys(("bigserial", "serial8"), "int8"),
}
_VOLATILITIES = {"immutable": "i", "stable": "s", "volatile": "v"}
_VALUE_REQUIRED = Constraint(None, NotNull("value"))


def is_serial(type_node: Any) -> bool:
    return names(type_node.names)[-1] in _SERIALS


def type_of(library: Library, type_node: Any) -> tuple[str, str]:
    """A type's key, and its SQL."""
    *schema, name = names(type_node.names)
    if is_serial(type_node):
        return _SERIALS[name], _SERIALS[name]
    if type_node.arrayBounds:
        name += "[]"
    return library.type_named([*schema, name]), printed(type_node)


def column_type(library: Library, definition: Any) -> dict[str, Any]:
    """The fields of a Column that follow from its type and collation."""
    key, sql = type_of(library, definition.typeName)
    return {
        "type": key,
        "storage": library.storage(key, sql),
        "composite": library.is_composite(key),
        "collation": _collation(definition),
    }


def _collation(definition: Any) -> str | None:
    collation = names(definition.collClause.collname) if definition.collClause else ()
    return ".".join(quote(part) for part in collation if part not in (CATALOG, "default")) or None


def inherit_from_domains(state: State) -> None:
    """A column has its domain's default and collation, unless it has its own."""
    for table in state.tables.values():
        for column in list(table.columns.values()):
            if (domain := state.library.types.get(column.type)) and (domain.default or domain.collation):
                default = column.default or (None if column.generated else domain.default)
                table.columns[column.name] = replace(
                    column, default=default, collation=column.collation or domain.collation
                )


def define(state: State, node: Any, sql: str) -> None:
    """Does nothing for any other kind of statement."""
    library = state.library
    match node:
        case ast.CreateDomainStmt():
            key = define_type(state, names(node.domainname), "d", node.typeName)
            library.types[key] = library.types[key]._replace(collation=_collation(node) or library.types[key].collation)
            for constraint in node.constraints or ():
                _constrain_domain(state, key, constraint, sql)
        case ast.AlterDomainStmt():
            _alter_domain(state, node, sql)
        case ast.CreateEnumStmt():
            library.labels[define_type(state, names(node.typeName), "e")] = list(names(node.vals))
        case ast.AlterEnumStmt():
            _alter_enum(state, node)
        case ast.CompositeTypeStmt(typevar=ast.RangeVar(schemaname=schema, relname=name), coldeflist=fields):
            columns = {f.colname: Column(f.colname, **column_type(library, f)) for f in fields or ()}
            state.composites[define_type(state, [schema, name], "c")] = columns
        case ast.CreateRangeStmt(params=tuple(options)):
            subtype = next((option.arg for option in options if option.defname == "subtype"), None)
            define_type(state, names(node.typeName), "r", subtype)
        case ast.DefineStmt(kind=ObjectType.OBJECT_COLLATION):
            collation = state.new_name(names(node.defnames))
            library.collations.setdefault(collation.name, []).append(collation.schema)
        case ast.DefineStmt(kind=ObjectType.OBJECT_OPERATOR, definition=tuple(options)):
            operands = (option.arg for option in options if option.defname in ("leftarg", "rightarg"))
            library.overloaded |= {type_of(library, kind)[0] for kind in operands if isinstance(kind, ast.TypeName)}
        case ast.CreateFunctionStmt():
            _define_function(state, node, sql)
        case ast.AlterFunctionStmt() if volatility := _volatility(node.actions):
            for routine in drop_functions(state, node.func):
                library.functions[routine.name].append(routine._replace(volatility=volatility))


def define_type(state: State, name: Sequence[str | None], kind: str, inner: Any = None) -> str:
    """`kind` is as in pg_type; `inner` is the type node of a domain's base or a range's subtype."""
    library = state.library
    key = str(state.new_name(name))
    inner_key, sql = type_of(library, inner) if inner else (None, None)
    if inner_key and library.base(inner_key).removesuffix("[]") == key:
        raise SqlError(f"the type {key} cannot be made of itself")
    base = library.type(inner_key) if inner_key and kind == "d" else None
    category = base.category if base else {"e": "E", "c": "C", "r": "R"}.get(kind, "U")
    drop_type(state, key, with_columns=False)
    base_sql = sql if kind == "d" else None
    library.types[key] = Type(key, kind, category, inner=inner_key, base_sql=base_sql)
    if base:
        library.types[key] = library.types[key]._replace(default=base.default, collation=base.collation)
    return key


def drop_type(state: State, key: str, *, with_columns: bool) -> None:
    for known in (state.library.types, state.library.labels, state.library.domains):
        known.pop(key, None)
    if not with_columns:
        return
    for table in list(state.tables.values()):
        for column in [column for column in table.columns.values() if column.type.removesuffix("[]") == key]:
            state.drop_column(table, column.name)


def rename_type(state: State, old: str, new: str) -> None:
    library = state.library
    if old not in library.types:
        return
    library.types[new] = library.types.pop(old)._replace(name=new)
    library.types |= {key: found._replace(inner=new) for key, found in library.types.items() if found.inner == old}
    library.labels[new] = library.labels.pop(old, [])
    library.domains[new] = library.domains.pop(old, [])
    sql = ".".join(map(quote, new.split(".", 1)))
    for table in state.tables.values():
        for column in [column for column in table.columns.values() if column.type.removesuffix("[]") == old]:
            suffix = column.type[len(old) :]
            storage = library.storage(new + suffix, sql + suffix)
            table.columns[column.name] = replace(column, type=new + suffix, storage=storage)


def _constrain_domain(state: State, key: str, node: Any, sql: str) -> None:
    constraints = state.library.domains[key]
    if node.contype == ConstrType.CONSTR_NOTNULL:
        constraints.append(replace(_VALUE_REQUIRED, name=node.conname))
    elif node.contype == ConstrType.CONSTR_DEFAULT:
        _set_default(state.library, key, node.raw_expr)
    elif node.contype == ConstrType.CONSTR_CHECK:
        name = node.conname or free_name(key.partition(".")[2], "", "check", {c.name or "" for c in constraints})
        constraints.append(replace(read_constraint(node, sql, None, state.table_of), name=name))


def _set_default(library: Library, key: str, value: Any) -> None:
    library.types[key] = library.types[key]._replace(default=printed(value) if value else None)


def _alter_domain(state: State, node: Any, sql: str) -> None:
    key = state.library.type_named(names(node.typeName))
    if key not in state.library.types:
        raise SqlError(f"the DDL has not created a domain {key} by this point", 0, CREATE_FIRST)
    constraints = state.library.domains[key]
    match node.subtype:
        case "C":
            _constrain_domain(state, key, node.def_, sql)
        case "T":
            _set_default(state.library, key, node.def_)
        case "O":
            constraints.append(_VALUE_REQUIRED)
        case "N":
            constraints[:] = [c for c in constraints if not isinstance(c.condition, NotNull)]
        case "X":
            constraints[:] = [c for c in constraints if c.name != node.name]


def _alter_enum(state: State, node: Any) -> None:
    library = state.library
    key = library.type_named(names(node.typeName))
    labels = library.labels.get(key)
    neighbour = node.oldVal or node.newValNeighbor
    if labels is None or (neighbour and neighbour not in labels):
        raise SqlError(f"the DDL has not created this enum, or this label of {key}, by this point", 0, CREATE_FIRST)
    if node.oldVal:
        labels[labels.index(neighbour)] = node.newVal
        state.refuse_renaming(Op.STRING, neighbour, key)
    elif node.newVal not in labels:
        position = labels.index(neighbour) if neighbour else len(labels)
        if neighbour and node.newValIsAfter:
            position += 1
        labels.insert(position, node.newVal or "")


def _define_function(state: State, node: Any, sql: str) -> None:
    library = state.library
    name = state.new_name(names(node.funcname))
    inputs = [p for p in node.parameters or () if p.mode.value not in "ot"]  # not OUT or TABLE
    args = [type_of(library, parameter.argType)[0] for parameter in inputs]
    routines = library.functions[name.name]
    routines[:] = [routine for routine in routines if (routine.schema, routine.args) != (name.schema, args)]
    result = type_of(library, node.returnType)[0] if node.returnType else "record"
    kind = "s" if node.returnType and node.returnType.setof else "f"
    variadic = args[-1].removesuffix("[]") if inputs and inputs[-1].mode.value == "v" else None
    routines.append(
        Routine(
            name.schema,
            name.name,
            args,
            result,
            volatility=_volatility(node.options) or "v",
            kind=kind,
            variadic=variadic,
            defaults=sum(parameter.defexpr is not None for parameter in inputs),
            definition=sql,
        )
    )


def drop_functions(state: State, target: Any) -> list[Routine]:
    """Remove the function that a DROP or ALTER names, and return it."""
    library = state.library
    args = [type_of(library, arg)[0] for arg in target.objargs or ()]
    visible = library.visible(library.functions, names(target.objname))
    dropped = [r for r in visible if r.definition is not None and (target.args_unspecified or r.args == args)]
    for routine in dropped:
        library.functions[routine.name].remove(routine)
    return dropped


def _volatility(options: Sequence[Any] | None) -> str | None:
    for option in options or ():
        if option.defname == "volatility":
            return _VOLATILITIES[option.arg.sval]
    return None
