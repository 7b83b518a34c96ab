"""Says what an entry names that the schema does not have."""

from collections.abc import Callable, Collection
from dataclasses import replace

from ruleroute.diagnostics import Diagnostics, closest
from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema
from ruleroute.rules.file.entries import Entry

IF_EXISTS = "If only some databases have it, add `if_exists: true`."


def report_entry(entry: Entry, names: Collection[TableName], schema: Schema, found: Diagnostics) -> None:
    """For a pattern that matches no table."""
    if entry.if_exists:
        return
    scope = entry.scope
    remedy = f"Correct it. {IF_EXISTS}"
    if schema.origin == "none":
        remedy = "Only the tables that the rules name are known. Give --db URL or --ddl PATH."
    elif any(map(replace(scope, excluded=()).fits, names)):
        remedy = "All that fit it are left out: by `exclude`, or as views, partitions or a tool's own tables."
    elif not (near := {name.name for name in names if scope.schema.fits(name.schema)}):
        remedy = f"No schema with tables is called {scope.schema.text}. To rename it, use --schema-map. {IF_EXISTS}"
    elif guess := closest(scope.table.text, near):
        remedy = f"Did you mean {scope.schema.text}.{guess}?"
    found.error(f"no table matches {scope}", entry.place, remedy)


def report_exclusions(entry: Entry, names: Collection[TableName], found: Diagnostics) -> None:
    """Only a warning, since another database may have what it is for."""
    for text, place, scopes in entry.exclusions:
        if not any(scope.fits(name) for scope in scopes for name in names):
            guess = closest(text, {part for name in names for part in (name.schema, name.name, str(name))}, 0.75)
            found.warn(
                f"`exclude` leaves out no {text}, since there is none", place, f"Did you mean {guess}?" if guess else ""
            )


def report_columns(entry: Entry, known: Collection[str], key: Callable[[str], str], found: Diagnostics) -> None:
    """A misspelt mark would mask nothing."""
    for name, member in entry.columns.items():
        if key(name) not in known:
            guess = closest(name, known)
            remedy = f"Did you mean {guess}?" if guess else "Correct it, or remove it."
            found.error(f"no table that matches {entry.scope} has a column {name}", member.key.place, remedy)
