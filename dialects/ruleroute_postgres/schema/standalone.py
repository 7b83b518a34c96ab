"""A column as another engine needs it in order to judge values as PostgreSQL would."""

import re
from dataclasses import replace

from ruleroute.model.schema import Column, Schema
from ruleroute.model.value_types import Limits
from ruleroute_postgres.language.library import CATALOG, Library, builtin_library, library_of

# Under any other collation, texts that differ may be equal.
_BUILT_IN = re.compile(r'(pg_catalog\.)?"?(C|POSIX|default|ucs_basic|C\.utf8|[a-z]{2,3}(_[A-Z]{2}.*|-.*x-icu))"?')
_SAMPLES = {
    **dict.fromkeys(("json", "jsonb"), "{}"),
    **dict.fromkeys(("inet", "cidr"), "192.0.2.0/24"),
    **dict.fromkeys(("citext", "tsvector", "ltree", "name"), "a"),
    **dict.fromkeys(("money", "oid", "varbit"), "1"),
    "bytea": "\\x00",
    "hstore": "a=>b",
    "macaddr": "00:00:5e:00:53:00",
    "point": "(0,0)",
    "timetz": "12:00:00+00",
    "xml": "<a/>",
}


def _sample(type_name: str) -> str | None:
    if type_name.endswith(("[]", "multirange")):
        return "{}"
    return (
        "empty"
        if re.fullmatch(r"(int\d|num|date|ts|tstz)range", type_name)
        else _SAMPLES.get(type_name.rpartition(".")[2])
    )


def _has_own_operators(type_name: str, library: Library) -> bool:
    """Of a domain or an enum: whether `=` or `length` may mean a user's function."""
    found = library.types.get(type_name)
    if not (found and found.kind in "de"):
        return False
    usual = (routines for name, routines in library.functions.items() if name in builtin_library().functions)
    overloads = (routine for routines in (*library.operators.values(), *usual) for routine in routines)
    return type_name in library.overloaded or any(
        routine.schema != CATALOG and type_name in routine.args for routine in overloads
    )


def standalone(column: Column, schema: Schema) -> Column:
    library = library_of(schema)
    base = library.base(column.type)
    fraction = re.match(r"time\w*\((\d)\)", column.storage)
    limits = Limits(fraction=int(fraction[1]) if fraction else None, abbreviates=True, sample=_sample(base))
    if _has_own_operators(column.type, library):
        return replace(column, type=f"{column.type} with operators of its own")
    if base in library.labels:
        return replace(column, type="text", limits=replace(limits, labels=tuple(library.labels[base])))
    if column.collation and not _BUILT_IN.fullmatch(column.collation):
        return replace(column, type=f"{base} COLLATE {column.collation}")
    return replace(column, type=base, limits=limits)
