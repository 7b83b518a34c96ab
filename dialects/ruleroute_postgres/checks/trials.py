"""Temporary functions that try an expression on one row and catch what it raises. They are slow, so a last resort."""

from collections.abc import Sequence
from dataclasses import dataclass

from ruleroute.model.schema import Column
from ruleroute_postgres.checks.conversions import collated
from ruleroute_postgres.sql.text import dollar_quoted, quote
from ruleroute_postgres.states import CAUGHT

# A type's input function also says of a text that it is not supported, or names nothing, as regclass does.
CAUGHT_IN_TEXT = f"{CAUGHT} OR SQLSTATE '0A000' OR SQLSTATE '3F000' OR SQLSTATE '42000'"

# Whether an index refuses a row is known only after compression, so one is built on that row alone, and rolled back.
TOO_WIDE = "pg_temp.ruleroute_too_wide"
CREATE_TOO_WIDE = f"""
CREATE FUNCTION {TOO_WIDE}(anyelement, text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE 'CREATE TEMPORARY TABLE ruleroute_probe AS SELECT ($1).*' USING $1;
    EXECUTE 'CREATE INDEX ON pg_temp.ruleroute_probe ' || $2;
    RAISE EXCEPTION 'it fits';
EXCEPTION
    WHEN program_limit_exceeded THEN RETURN true;
    WHEN {CAUGHT} OR undefined_column THEN RETURN false;
END $$"""


@dataclass(frozen=True)
class Trial:
    # Gives the error's text, or NULL.
    call: str
    create: str


def trial(
    name: str, inputs: Sequence[Column], alias: str, expression: str, stored_as: str, *, reads_text: bool = False
) -> Trial:
    """An assignment to a variable refuses what an INSERT would.

    OFFSET keeps the values from being folded in as constants, which would raise other errors than a scan does.
    """
    columns = ", ".join(f"{collated(f'${n}', column)} AS {quote(column.name)}" for n, column in enumerate(inputs, 1))
    caught = CAUGHT_IN_TEXT if reads_text else CAUGHT
    body = f"""
#variable_conflict use_column
DECLARE ruleroute_result {stored_as};
BEGIN
    ruleroute_result := (SELECT {expression} FROM (SELECT {columns} OFFSET 0) AS {alias});
    RETURN NULL;
EXCEPTION WHEN {caught} THEN
    RETURN SQLERRM;
END """
    types = ", ".join(column.storage for column in inputs)
    arguments = ", ".join(map(_argument, inputs))
    return Trial(
        f"pg_temp.{name}({arguments})",
        f"CREATE OR REPLACE FUNCTION pg_temp.{name}({types}) RETURNS text LANGUAGE plpgsql AS {dollar_quoted(body)}",
    )


def _argument(column: Column) -> str:
    if column.collation:
        return f'{quote(column.name)} COLLATE "default"'
    return quote(column.name)
