"""Which of a schema's tables a command is to look at."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from ruleroute.diagnostics import closest, refusal
from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema, Table

_OWN_SCHEMA = "ruleroute"


@dataclass(frozen=True)
class Choice:
    """Shell patterns, in any case. One for a table may leave out the schema."""

    schemas: Sequence[str] = ()
    tables: Sequence[str] = ()
    exclude: Sequence[str] = ()
    source_schema: str | None = None
    # Left out unless `tables` takes them.
    unasked: Sequence[str] = ()

    def takes(self, table: TableName) -> bool:
        if self.schemas:
            in_schema = _matches(self.schemas, table.schema)
        else:
            in_schema = table.schema.lower() not in (_OWN_SCHEMA, (self.source_schema or "").lower())
        if not in_schema or _matches(self.exclude, table.name, str(table)):
            return False
        if self.tables:
            return _matches(self.tables, table.name, str(table))
        return not _matches(self.unasked, table.name)


def _matches(patterns: Sequence[str], *names: str) -> bool:
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns for name in names)


def chosen_tables(schema: Schema, choice: Choice) -> list[Table]:
    stored = [name for name, table in sorted(schema.tables.items()) if table.kind != "view"]
    return [schema.tables[name] for name in chosen_names(stored, choice, known=schema.names)]


def chosen_names(names: Sequence[TableName], choice: Choice, known: Collection[TableName] = ()) -> list[TableName]:
    """In their order, and each once. The others that are `known` only serve to suggest a name."""
    chosen = [name for name in dict.fromkeys(names) if choice.takes(name)]
    known = {*names, *known}
    for pattern in choice.schemas:
        if not any(_matches([pattern], name.schema) for name in known):
            raise _no_match("schema", pattern, {name.schema for name in known})
    for pattern in choice.tables:
        if not any(_matches([pattern], name.name, str(name)) for name in chosen):
            raise _no_match("table", pattern, {str(name) if "." in pattern else name.name for name in known})
    if not chosen:
        raise refusal("there is no table to look at", remedy="Check the database or the DDL, and any patterns.")
    return chosen


def _no_match(kind: str, pattern: str, names: set[str]) -> Exception:
    guess = closest(pattern, sorted(names - {pattern}))
    remedy = f"Did you mean {guess}?" if guess else "Patterns take * and ?."
    return refusal(f"no {kind} matches {pattern!r}", remedy=remedy)
