"""Finds the few rows that are worth trying one by one, by trying many at once and closing in on the errors."""

from collections.abc import Sequence

from ruleroute.sql.graph.relations import Relation
from ruleroute_postgres.checks.conversions import Conversion
from ruleroute_postgres.checks.origins import Origin
from ruleroute_postgres.checks.trials import CAUGHT_IN_TEXT
from ruleroute_postgres.sql.text import dollar_quoted
from ruleroute_postgres.states import CAUGHT

# The address of a row in which a value may not convert.
SUSPECT = "ruleroute_suspect"

_PARTS = 8
_LOT = f"row_number() OVER () / {(_PARTS - 1) ** 3}"


def suspects(name: str, source: Origin, conversions: Sequence[Conversion]) -> Relation:
    """The source is a plain table. A trial has the last word on a row."""
    values = ", ".join(f"num_nulls({c.cast})" for c in conversions)
    too_long = "".join(f" OR NOT ({c.plain_test})" for c in conversions if c.plain_test)
    fails = f"ARRAY[{values}] = '{{}}'{too_long}"
    body = f"""
#variable_conflict use_column
DECLARE ruleroute_part int := cardinality($1) / {_PARTS} + 1;
BEGIN
    RETURN ARRAY(SELECT s.ctid FROM {source.relation} AS s WHERE s.ctid = ANY ($1) AND ({fails}));
EXCEPTION WHEN {CAUGHT_IN_TEXT} THEN
    IF cardinality($1) <= {_PARTS} THEN RETURN $1; END IF;
    RETURN ARRAY(SELECT unnest(pg_temp.{name}(($1)[at : at + ruleroute_part - 1]))
                 FROM generate_series(1, cardinality($1), ruleroute_part) AS at);
END """
    return Relation(
        name,
        f"SELECT unnest(pg_temp.{name}(array_agg(address))) AS {SUSPECT}\n"
        f"FROM (SELECT s.ctid AS address, {_LOT} AS lot {source.rows}) AS lots GROUP BY lot",
        setup=(
            f"CREATE OR REPLACE FUNCTION pg_temp.{name}(tid[]) RETURNS tid[] LANGUAGE plpgsql\n"
            f"SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS {dollar_quoted(body)}",
        ),
    )


def raising_rows(name: str, rows: str, alias: str, expression: str) -> Relation:
    """Of the rows of any query, those on which the expression raises an error, and a few of their neighbours."""
    lot = f"pg_temp.{name}[]"
    body = f"""
#variable_conflict use_column
DECLARE ruleroute_part int := cardinality($1) / {_PARTS} + 1;
BEGIN
    PERFORM count({expression}) FROM unnest($1) AS {alias};
    RETURN NULL;
EXCEPTION WHEN {CAUGHT} THEN
    IF cardinality($1) <= {_PARTS} THEN RETURN $1; END IF;
    RETURN ARRAY(SELECT unnest(pg_temp.{name}_of(($1)[at : at + ruleroute_part - 1]))
                 FROM generate_series(1, cardinality($1), ruleroute_part) AS at);
END """
    numbered = f"SELECT ruleroute_tried, {_LOT} AS lot FROM {name} AS ruleroute_tried"
    lots = f"SELECT pg_temp.{name}_of(array_agg(ruleroute_tried)) AS raising FROM ({numbered}) AS numbered GROUP BY lot"
    return Relation(
        name,
        f"SELECT suspects.* FROM ({lots}) AS lots, unnest(lots.raising) AS suspects",
        setup=(
            f"CREATE TEMPORARY VIEW {name} AS\n{rows}",
            f"CREATE FUNCTION pg_temp.{name}_of({lot}) RETURNS {lot} LANGUAGE plpgsql\n"
            f"SET plan_cache_mode = force_generic_plan AS {dollar_quoted(body)}",
        ),
    )
