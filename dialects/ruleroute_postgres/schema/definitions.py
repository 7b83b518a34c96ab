"""Adds the types and functions that DDL defines to a Library."""

from collections.abc import Sequence
from typing import Any

from ruleroute_postgres.language.library import Library, Routine, Type
from ruleroute_postgres.schema.constraints import names, printed

_SERIALS = {
    "smallserial": "int2",
    "serial2": "int2",
    "serial": "int4",
    "serial4": "int4",
    "bigserial": "int8",
    "serial8": "int8",
}
_VOLATILITIES = {"immutable": "i", "stable": "s", "volatile": "v"}


def is_serial(type_node: Any) -> bool:
    return names(type_node.names)[-1] in _SERIALS


def type_of(library: Library, type_node: Any) -> tuple[str, str]:
    """A type's key, and its SQL."""
    *schema, name = names(type_node.names)
    if is_serial(type_node):
        return _SERIALS[name], _SERIALS[name]
    return library.type_named([*schema, name + "[]" * bool(type_node.arrayBounds)]), printed(type_node)


def define_type(library: Library, name: str, kind: str, inner: Any = None) -> None:
    """`kind` is as in pg_type; `inner` is the type node of a domain's base or a range's subtype."""
    key, sql = type_of(library, inner) if inner else (None, None)
    base = library.type(key) if key and kind == "d" else None
    category = base.category if base else {"e": "E", "c": "C", "r": "R"}.get(kind, "U")
    library.types[name] = Type(name, kind, category, inner=key, base_sql=sql if kind == "d" else None)


def define_function(library: Library, schema: str, node: Any, sql: str) -> None:
    inputs = [p for p in node.parameters or () if p.mode.value not in "ot"]  # not OUT or TABLE
    args = [type_of(library, parameter.argType)[0] for parameter in inputs]
    variadic = args[-1].removesuffix("[]") if inputs and inputs[-1].mode.value == "v" else None
    name = node.funcname[-1].sval
    drop_function(library, schema, name, args)
    library.functions[name].append(
        Routine(
            schema,
            name,
            args,
            type_of(library, node.returnType)[0] if node.returnType else "record",
            volatility(node.options) or "v",
            "s" if node.returnType and node.returnType.setof else "f",
            variadic,
            defaults=sum(parameter.defexpr is not None for parameter in inputs),
            definition=sql,
        )
    )


def drop_function(library: Library, schema: str, name: str, args: Sequence[str] | None) -> list[Routine]:
    """Remove the function, or with no `args` every one of that name, and return what was removed."""
    routines = library.functions[name]
    dropped = [r for r in routines if r.schema == schema and (args is None or list(r.args) == list(args))]
    routines[:] = [routine for routine in routines if routine not in dropped]
    return dropped


def volatility(options: Sequence[Any] | None) -> str | None:
    return next((_VOLATILITIES[option.arg.sval] for option in options or () if option.defname == "volatility"), None)
