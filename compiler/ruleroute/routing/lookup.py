"""Errors for tables and columns that the schema does not have."""

from collections.abc import Iterable

from ruleroute.diagnostics import Diagnostic, Place, closest
from ruleroute.engine.language import Lexicon
from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema


def unknown_column(
    name: str, owner: object, columns: Iterable[str], place: Place | None, lexicon: Lexicon
) -> Diagnostic:
    known = list(columns)
    guess = closest(name, known)
    if guess is None:
        remedy = f"The columns are: {', '.join(map(lexicon.quote, known[:30]))}"
        if len(known) > 30:
            remedy += ", ..."
    else:
        remedy = _spell(lexicon.quote(guess), guess, same_but_for_case=guess.lower() == name.lower())
    return Diagnostic(f"{owner} has no column {name}", place, remedy)


def unknown_table(name: TableName, schema: Schema, place: Place | None, lexicon: Lexicon) -> Diagnostic | None:
    """An error if the table is certainly missing, and a warning if it is only missing from the DDL."""
    if schema.origin == "none" or name in schema.names:
        return None
    by_text = {str(table): table for table in sorted(schema.names)}
    elsewhere = [table for table in by_text.values() if table.name.lower() == name.name.lower()]
    text = closest(str(name), map(str, elsewhere) if elsewhere else by_text)
    guess = by_text[text] if text else next(iter(elsewhere), None)
    miscased = str(guess).lower() == str(name).lower()
    remedy = "Create it, or correct the name."
    if guess and (elsewhere or (guess.schema == name.schema and closest(name.name, [guess.name]))):
        sql = f"{lexicon.quote(guess.schema)}.{lexicon.quote(guess.name)}"
        remedy = _spell(sql, str(guess), same_but_for_case=miscased)
    if guess and elsewhere and not any(table.schema.lower() == name.schema.lower() for table in schema.names):
        remedy += f" If {name.schema} is called so only here, add --schema-map {name.schema}={guess.schema}."
    if schema.origin == "database" or miscased:
        return Diagnostic(f"there is no table {name}", place, remedy)
    return Diagnostic(f"the DDL has no table {name}, so its columns are not checked", place, remedy, False)


def _spell(sql: str, name: str, *, same_but_for_case: bool) -> str:
    if sql == name:
        return f"Did you mean {sql}?"
    lead = "Names are folded unless quoted. Write" if same_but_for_case else "Did you mean"
    return f"{lead} {sql} (a YAML value that starts with a quote goes inside single ones: '{sql}')."
