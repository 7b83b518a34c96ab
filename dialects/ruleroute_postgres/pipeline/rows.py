"""A source's rows as the target would store them, each with an id."""

import re

from ruleroute.diagnostics import Diagnostic, InputError
from ruleroute.model.checks import CheckPlan, TableCheck
from ruleroute.model.schema import Column, Table
from ruleroute_postgres.language.calls import spoken
from ruleroute_postgres.language.library import library_of
from ruleroute_postgres.language.overloads import category, is_assignable
from ruleroute_postgres.text import bracketed, literal, qualified, quote

# The prefix keeps these apart from the columns that predicates name.
ROW = "ruleroute_row"
RULE = "ruleroute_rule"

_SIZED_TEXT = re.compile(r"(character varying|character|varchar|char)\(([0-9]+)\)")
# A cast to these cuts or pads a value that an INSERT would refuse.
_CUTTING = {"varchar": r"(character varying|varchar)\(", "bpchar": r"char(acter)?\b(?! v)", "varbit": r"(var)?bit\b"}


def address(source: Table, alias: str) -> str | None:
    """What tells a table's rows apart within one snapshot, even where their keys are NULL or equal."""
    if source.kind == "view" or source.remote:
        return None
    return f"{alias}.ctid" if source.kind == "table" else f"({alias}.tableoid::text || {alias}.ctid::text)"


def converted_columns(check: TableCheck) -> list[str]:
    if check.target is None or check.source is None:
        return []
    return [name for name in check.loaded if check.target.columns[name].storage != check.source.columns[name].storage]


def refuse_unassignable(plan: CheckPlan) -> None:
    """Text is parsed. Between other types, only what an INSERT would convert is converted."""
    library, problems = library_of(plan.schema), []
    for check in plan.tables:
        for name in converted_columns(check):
            assert check.source and check.target
            source, target = (library.base(table.columns[name].type) for table in (check.source, check.target))
            if not is_assignable(library, source, target) and category(library, source) != "S":
                message = f"{check.source.name}.{name} is {spoken(source)}, "
                message += f"which {check.name} cannot store as {spoken(target)}"
                remedy = "Change the column's type, or convert it in a view and name that as the source."
                problems.append(Diagnostic(message, check.table.spec.places["source"], remedy))
    if problems:
        raise InputError(*problems)


def prepared_rows(check: TableCheck, row_id: str) -> str:
    target, source = check.target, check.source
    origin = f"FROM {qualified(check.table.source)} AS s"
    if target is None or source is None:
        return f"SELECT {row_id} AS {ROW}, s.*\n{origin}"
    computed = [column for column in target.columns.values() if column.generated and check.staged]
    values = {c.name: _value(c, source.columns.get(c.name)) for c in target.columns.values() if c not in computed}
    values |= {name: f"s.{quote(name)}" for name in (*check.key, *check.counters) if name not in target.columns}
    items = [sql if sql == f"s.{quote(name)}" else f"{sql} AS {quote(name)}" for name, sql in values.items()]
    query = f"SELECT {row_id} AS {ROW},\n    " + ",\n    ".join(items) + f"\n{origin}"
    if not computed:
        return query
    extra = ", ".join(f"{_stored(f'({column.generated})', column)} AS {quote(column.name)}" for column in computed)
    return f"SELECT *, {extra}\nFROM {bracketed(query)} AS {quote(check.name.name)}"


def _value(column: Column, supplied: Column | None) -> str:
    if supplied is None:
        # A check must not draw from the target's sequence.
        return _stored(f"({column.default})" if column.default and not column.sequenced else "NULL", column)
    value = f"s.{quote(column.name)}"
    if supplied.storage != column.storage:
        value = _stored(value, column)
    return value if supplied.collation == column.collation else _collated(value, column)


def _stored(value: str, column: Column) -> str:
    if sized := _SIZED_TEXT.fullmatch(column.storage):
        # Surplus blanks are dropped by an INSERT too. A value that is too long stays whole, to be refused.
        unsized = "varchar" if "var" in sized[1] else "bpchar"
        fits = f"length(rtrim({value}::text, ' ')) <= {sized[2]}"
        return f"CASE WHEN {fits} THEN {value}::{column.storage} ELSE {value}::{unsized} END"
    unsized = next((name for name, pattern in _CUTTING.items() if re.match(pattern, column.storage)), "")
    return f"{value}::{unsized + '[]' * column.storage.endswith(']') if unsized else column.storage}"


def _collated(value: str, column: Column) -> str:
    if column.collation:
        return f"({value}) COLLATE {column.collation}"
    return f'({value}) COLLATE "default"' if re.match("text|char|varchar", column.storage) else value


def as_json(columns: tuple[str, ...], alias: str) -> str:
    """Columns and their values as text. Every value that is stored or shown leaves the rows through here."""
    pairs = [f"{literal(column)}, {alias}.{quote(column)}::text" for column in columns]
    # A function takes at most 100 arguments.
    return " || ".join(f"jsonb_build_object({', '.join(pairs[i : i + 50])})" for i in range(0, len(pairs) or 1, 50))
