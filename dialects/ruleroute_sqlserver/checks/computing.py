"""Fills the columns of `rows` that an expression gives: a `from`, or the target's own formula."""

from collections.abc import Iterator

from ruleroute.model.row_steps import Generate
from ruleroute.model.value_types import MOMENTS, NUMBERS, Family
from ruleroute.sql.helper_columns import ROW
from ruleroute.sql.syntax import ALWAYS
from ruleroute_sqlserver.checks.column_types import is_computed
from ruleroute_sqlserver.checks.statements import Piecewise, Statement
from ruleroute_sqlserver.checks.table import SqlServerTable
from ruleroute_sqlserver.checks.texts import respelled_formula
from ruleroute_sqlserver.language.types import family_of
from ruleroute_sqlserver.sql import casts
from ruleroute_sqlserver.sql.shapes import may_part_thousands
from ruleroute_sqlserver.sql.text import BY_CODE_POINT, SET_DATE_ORDER, TEXT, quote
from ruleroute_sqlserver.sql.values import storage

_TIMES = (*MOMENTS, Family.TIME)


def computing_mapped(table: SqlServerTable, action: str) -> Iterator[Statement]:
    """A stated order of dates holds inside a `from` too, but not for the rules' constants."""
    computed = [name for name, e in table.check.mapping.items() if e.column is None and not _is_null(e.sql)]
    order = table.conventions.stated.date_order if computed else None
    if order:
        yield Statement(f"SET DATEFORMAT {order}", action)
    for name in computed:
        formula = respelled_formula(table, name)
        is_well_formed = table.has_values(table.check.needs(()))
        yield _computing(table, name, formula.sql, f"{table.origin} AS s{formula.applied}", is_well_formed)
    if order:
        yield Statement(SET_DATE_ORDER, action)


def computing_generated(table: SqlServerTable, node: Generate) -> Iterator[Statement]:
    check = table.check
    for name in node.columns:
        formula = table.columns[name].generated or ""
        if is_computed(check, table.columns[name]) and not _is_null(formula):
            has_inputs = table.has_values(check.needs(check.generated_from[name]))
            yield _computing(table, name, formula, f"{table['rows']} AS s", has_inputs)


def _is_null(formula: str) -> bool:
    """The column is that already, and the server refuses a CASE with no other result."""
    return formula.strip("() \t\n").upper() == "NULL"


def _computing(table: SqlServerTable, name: str, formula: str, source: str, tests: list[str]) -> Statement:
    """The result's text waits in the column for its fault, and stays there if it does not convert."""
    column = table.columns[name]
    fault = table.faults[name]
    rows = table["rows"]
    has_date_order = name in table.check.mapping and table.conventions.stated.date_order is not None
    text = fault if casts.can_be_blank(column) else f"{fault} {BY_CODE_POINT}"
    value = casts.from_text(text, column, computed=True, has_date_order=has_date_order)

    def attempt(*chosen: str) -> str:
        conditions = " AND ".join([*chosen, *tests]) or ALWAYS
        computed = f"SELECT {ROW}, CASE WHEN {conditions} THEN {formula} END AS value FROM {source}"
        joined = f"FROM {rows} AS r\nJOIN ({computed} WHERE {conditions}) AS v ON v.{ROW} = r.{ROW}"
        if _is_stored_as_it_is(table, name):
            cast = f"TRY_CONVERT({storage(column)}, v.value)"
            failed = f"CASE WHEN v.value IS NOT NULL AND {cast} IS NULL THEN CONVERT({TEXT}, v.value) END"
            return f"UPDATE r SET {quote(name)} = {cast}, {fault} = {failed}\n{joined}"
        statements = [
            f"UPDATE r SET {fault} = {casts.computed_text('v.value', column)}\n{joined}",
            f"UPDATE {rows} SET {quote(name)} = {value}\nWHERE {conditions}",
        ]
        if _may_keep_marks(table, name):  # only as a text is 1.234 no bigint
            is_text = "TRY_CONVERT(bigint, v.value) IS NULL"
            statements.append(
                f"UPDATE r SET {quote(name)} = NULL\n{joined}\nWHERE {may_part_thousands(text)} AND {is_text}"
            )
        statements.append(f"UPDATE {rows} SET {fault} = NULL WHERE {quote(name)} IS NOT NULL AND {conditions}")
        return ";\n".join(statements)

    def failure(row: int, error: str) -> str:
        return f"UPDATE {rows} SET {quote(name)} = NULL, {fault} = {error} WHERE {ROW} = {row}"

    action = f"compute {name} for {table.check.name}"
    return Statement(attempt(), action, (Piecewise(rows, attempt, failure, action),))


def _is_stored_as_it_is(table: SqlServerTable, name: str) -> bool:
    """Whether a computed value is converted as an INSERT would, and not by its text."""
    check = table.check
    family = family_of(table.columns[name].type)
    if family in (Family.OTHER, Family.UNKNOWN):  # its text lacks a part, such as a shape's SRID
        return True
    if family not in _TIMES or name not in check.mapping or check.source is None:
        return False
    # A time that a `from` has made itself has no part that the source gave it.
    given = (family_of(check.source.columns[column].type) for column in check.inputs_of(name))
    return casts.is_time_valued(check.mapping[name].tree) and not any(kind in _TIMES for kind in given)


def _may_keep_marks(table: SqlServerTable, name: str) -> bool:
    """Whether a text that its `from` has built may still have a point that parts thousands."""
    check = table.check
    if table.conventions.stated.decimal != "," or name not in check.mapping:
        return False
    return family_of(table.columns[name].type) in NUMBERS and all(text.target != name for text in table.texts)
