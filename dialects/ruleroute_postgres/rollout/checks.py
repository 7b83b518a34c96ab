"""The steps for a CHECK."""

from dataclasses import replace

from ruleroute.model.conditions import NotNull, Predicate
from ruleroute.model.steps import Effect, Procedure
from ruleroute_postgres.conditions import assertion
from ruleroute_postgres.rollout.writer import ACCESS_EXCLUSIVE, Writer, raising
from ruleroute_postgres.text import qualified, quote


def check(writer: Writer, condition: NotNull | Predicate) -> Procedure:
    test = assertion(condition, writer.addition.where, writer.known)
    definition = f"CHECK ({test})"
    if isinstance(condition, Predicate):
        definition += " NO INHERIT" * (not condition.inherit)
        if not condition.enforced:
            return declared(writer, definition, ACCESS_EXCLUSIVE)
    probe = [_probe(writer, test)] if writer.addition.assumed else []
    children = writer.schema.descendants(writer.addition.table) if not writer.addition.displaces else []
    hazards = tuple(
        f"the CHECK of that name on {child.name} becomes a copy of this one, and may be dropped with it"
        for child in children
        if not writer.addition.restores
        and any(c.name == writer.addition.name for c in writer.schema.own_constraints(child))
    )
    guard = writer.guard(*probe, *writer.add(f"{definition} NOT VALID"), hazards=hazards)
    return Procedure((guard,), (writer.validate(),), (writer.unvalidate(definition),))


def declared(writer: Writer, definition: str, lock: str) -> Procedure:
    hazards = ("`enforced: false` needs PostgreSQL 18",)
    add = writer.guard(*writer.add(f"{definition} NOT ENFORCED"), purpose="declare it", lock=lock, hazards=hazards)
    return Procedure((replace(add, effect=Effect.NEUTRAL),))


def _probe(writer: Writer, test: str) -> str:
    """A CHECK takes any expression, but an index only an immutable one: that settles the assumption."""
    table = writer.addition.table
    said = f"rule {writer.rule} depends on the session, given its column types; plan with --db or --ddl"
    copy = f"pg_temp.{quote(table.name)}"
    return (
        "-- Routed without column types, so the server is asked whether the test is immutable.\n"
        f"BEGIN\n    CREATE TABLE {copy} (LIKE {qualified(table)});\n"
        f"    CREATE INDEX ON {copy} ((1)) WHERE {test};\n    DROP TABLE {copy};\n"
        f"EXCEPTION WHEN invalid_object_definition THEN\n    {raising(said)};\nEND"
    )
