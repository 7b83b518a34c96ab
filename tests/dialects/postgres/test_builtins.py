"""The offline table and the overload rules, held against the server."""

import itertools

import psycopg
import pytest

from ruleroute_postgres.language.calls import outcomes
from ruleroute_postgres.language.library import Library, builtin_library
from ruleroute_postgres.schema.library_reader import read_library, read_library_rows, read_type_keys

TYPES = [
    "int2",
    "int8",
    "numeric",
    "float4",
    "text",
    "varchar",
    "bool",
    "date",
    "time",
    "timestamp",
    "timestamptz",
    "interval",
    "jsonb",
    "int4[]",
    "daterange",
]


def test_the_table_calls_nothing_immutable_that_this_server_does_not(db):
    live = Library.of(read_library_rows(db.connection, read_type_keys(db.connection)))
    table = builtin_library()
    compared = 0
    for ours, theirs in ((table.functions, live.functions), (table.operators, live.operators)):
        for routine in (routine for routines in theirs.values() for routine in routines):
            for offline in (r for r in ours.get(routine.name, ()) if r.args == routine.args):
                compared += 1
                assert offline.volatility >= routine.volatility, routine
    assert compared > 3000


def test_remembered_routines_follow_the_catalog(db):
    def listed(library):
        by_name = [*library.functions.values(), *library.operators.values()]
        return sorted(str(routine) for routines in by_name for routine in routines)

    for change in (
        "CREATE FUNCTION lower(int) RETURNS int RETURN $1; CREATE OPERATOR - (rightarg = int, function = lower)",
        "ALTER FUNCTION pg_catalog.int4pl VOLATILE",
        "DROP FUNCTION lower(int) CASCADE",
    ):
        db.run(change)
        keys = read_type_keys(db.connection)
        assert listed(read_library(db.connection, keys)) == listed(Library.of(read_library_rows(db.connection, keys)))


@pytest.mark.parametrize("call", ["<", "+", "-", "||", "@>", "age", "round", "date_trunc", "array_append"])
def test_overloads_resolve_as_on_the_server(module_db, call):
    db = module_db
    operator = not call.isidentifier()
    db.run(f"CREATE TABLE IF NOT EXISTS t ({', '.join(f'c{n} {name}' for n, name in enumerate(TYPES))})")
    operands = [*((f"c{n}", name) for n, name in enumerate(TYPES)), ("NULL", "unknown")]
    for (left, left_type), (right, right_type) in itertools.product(operands[:-1], operands):
        sql = f"{left} {call} {right}" if operator else f"{call}({left}, {right})"
        found = outcomes(
            builtin_library(), (call,), (frozenset([left_type]), frozenset([right_type])), operator=operator
        )
        try:
            with db.connection.transaction(force_rollback=True):
                db.run(f"CREATE INDEX ON t (c0) WHERE ({sql}) IS NULL")
            expected = ["immutable"]
        except psycopg.errors.InvalidObjectDefinition:
            expected = ["unstable"]
        except psycopg.ProgrammingError:
            expected = []
        verdict = ["unstable" if outcome.unstable else "immutable" for outcome in found]
        # The server folds a call with NULL away before it looks at the volatility.
        assert verdict == expected or (right == "NULL" and len(verdict) == len(expected)), (left_type, right_type)
