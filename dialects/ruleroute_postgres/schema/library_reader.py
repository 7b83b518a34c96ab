"""Reads a server's types, functions, operators and casts, as rows for a Library."""

from typing import Any

from psycopg import Connection

from ruleroute_postgres.language.library import Library

Rows = dict[str, list[list[Any]]]

_TYPE_KEYS = """
SELECT t.oid, CASE n.nspname WHEN 'pg_catalog' THEN '' ELSE n.nspname || '.' END
              || coalesce(e.typname || '[]', t.typname)
FROM pg_type t
JOIN pg_namespace n ON n.oid = t.typnamespace
LEFT JOIN pg_type e ON e.typarray = t.oid"""

# Objects that came with the server have an oid below 16384.
_IS_TRUSTED = """(p.oid < 16384 OR p.oid IN (
    SELECT objid FROM pg_depend WHERE classid = 'pg_proc'::regclass AND deptype = 'e'))"""

_DEFINITION = f"""CASE WHEN {_IS_TRUSTED} THEN NULL
    WHEN p.prokind = 'f' THEN pg_get_functiondef(p.oid) ELSE '' END"""

_TYPES = """
SELECT t.oid, t.typtype::text, t.typcategory::text, t.typispreferred, coalesce(r.rngsubtype, t.typbasetype),
       i.provolatile::text, o.provolatile::text,
       CASE t.typtype WHEN 'd' THEN format_type(t.typbasetype, t.typtypmod) END
FROM pg_type t
JOIN pg_proc i ON i.oid = t.typinput
JOIN pg_proc o ON o.oid = t.typoutput
LEFT JOIN pg_range r ON t.oid IN (r.rngtypid, r.rngmultitypid)
WHERE t.oid >= 16384 OR t.typtype NOT IN ('c', 'd')"""

_FUNCTIONS = f"""
SELECT n.nspname, p.proname, p.proargtypes::text, p.prorettype, p.provolatile::text,
       CASE WHEN p.proretset THEN 's' ELSE p.prokind::text END, p.provariadic, p.pronargdefaults,
       {_DEFINITION}
FROM pg_proc p
JOIN pg_namespace n ON n.oid = p.pronamespace AND n.nspname <> 'information_schema'
WHERE p.prokind <> 'p'
  AND NOT p.proargtypes::oid[] || p.prorettype && '{{internal,cstring,trigger,event_trigger}}'::regtype[]::oid[]"""

_OPERATORS = f"""
SELECT n.nspname, o.oprname, concat_ws(' ', nullif(o.oprleft, 0), o.oprright), o.oprresult,
       p.provolatile::text, 'f', 0, 0, {_DEFINITION}
FROM pg_operator o
JOIN pg_namespace n ON n.oid = o.oprnamespace
JOIN pg_proc p ON p.oid = o.oprcode"""

_CASTS = f"""
SELECT c.castsource, c.casttarget, c.castcontext::text,
       CASE c.castmethod WHEN 'b' THEN 'i'
            WHEN 'f' THEN CASE WHEN {_IS_TRUSTED} THEN p.provolatile::text ELSE 's' END END
FROM pg_cast c
LEFT JOIN pg_proc p ON p.oid = c.castfunc"""

# Transaction 1 is initdb's first. A function that has been altered since has another.
_IS_STOCK = "({own}.oid < 16384 AND p.xmin = '1')"
_BUILD = "SELECT version(), count(*), sum(oid::bigint) FROM pg_proc WHERE xmin = '1'"
_stock_libraries: dict[tuple[Any, ...], Library] = {}


def read_type_keys(connection: Connection[Any]) -> dict[int, str]:
    return dict(connection.execute(_TYPE_KEYS).fetchall())


def read_library(connection: Connection[Any], keys: dict[int, str]) -> Library:
    """PostgreSQL's own routines are most of a catalog, so a process reads them once for each build."""
    (build,) = connection.execute(_BUILD).fetchall()
    if build not in _stock_libraries:
        _stock_libraries[build] = Library.of({"types": [], "casts": [], **_routines(connection, keys, _IS_STOCK)})
    stock = _stock_libraries[build]
    library = Library.of(read_library_rows(connection, keys, f"NOT {_IS_STOCK}"))
    for routines, own in ((library.functions, stock.functions), (library.operators, stock.operators)):
        extended = {name: own.get(name, []) + further for name, further in routines.items()}
        routines.update(own | extended)
    return library


def read_library_rows(connection: Connection[Any], keys: dict[int, str], routines: str = "true") -> Rows:
    """Each row has the fields of a Type, a Routine or a Cast. `routines` is SQL that chooses among the routines."""
    types = []
    for oid, kind, category, preferred, inner, *rest in connection.execute(_TYPES).fetchall():
        if not keys[oid].endswith("[]"):
            types.append([keys[oid], kind, category, preferred, keys.get(inner), *rest])
    return {
        "types": types,
        **_routines(connection, keys, routines),
        "casts": [[keys[source], keys[target], *rest] for source, target, *rest in connection.execute(_CASTS)],
    }


def _routines(connection: Connection[Any], keys: dict[int, str], condition: str) -> Rows:
    def read(query: str) -> list[list[Any]]:
        routines = []
        for schema, name, arg_oids, result, volatility, kind, variadic, *rest in connection.execute(query).fetchall():
            args = [keys[int(oid)] for oid in arg_oids.split()]
            routines.append([schema, name, args, keys[result], volatility, kind, keys.get(variadic), *rest])
        return routines

    return {
        "functions": read(f"{_FUNCTIONS} AND {condition.format(own='p')}"),
        "operators": read(f"{_OPERATORS} WHERE {condition.format(own='o')}"),
    }
