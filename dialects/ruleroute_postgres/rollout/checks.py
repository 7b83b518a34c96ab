"""The steps for a CHECK."""

from dataclasses import replace

from ruleroute.model.conditions import NotNull, Predicate
from ruleroute.model.names import TableName
from ruleroute.model.steps import Effect, Procedure
from ruleroute.python_code import call, string
from ruleroute_postgres.conditions import assertion
from ruleroute_postgres.rollout.calls import as_python, final_name, helper
from ruleroute_postgres.rollout.writer import ACCESS_EXCLUSIVE, Writer, raising
from ruleroute_postgres.text import qualified, quote


def check(writer: Writer, condition: NotNull | Predicate) -> Procedure:
    test = assertion(condition, writer.addition.where, writer.known)
    definition = f"CHECK ({test})"
    if isinstance(condition, Predicate):
        definition += " NO INHERIT" * (not condition.inherit)
        if not condition.enforced:
            return declared(writer, definition, ACCESS_EXCLUSIVE)
    table, name = writer.addition.table, writer.addition.name
    probe = [require_immutable(table, table.name, writer.rule, test)] if writer.addition.assumed else []
    children = writer.schema.descendants(table) if not writer.addition.displaces else []
    hazards = tuple(
        f"the CHECK of that name on {child.name} becomes a copy of this one, and may be dropped with it"
        for child in children
        if not writer.addition.restores and any(c.name == name for c in writer.schema.own_constraints(child))
    )
    python = creating_check(table, name, test) if isinstance(condition, NotNull) or condition.inherit else None
    guard = writer.guard(*probe, *writer.add(f"{definition} NOT VALID", python), hazards=hazards)
    return Procedure((guard,), (writer.validate(),))


def creating_check(table: TableName, name: str, test: str) -> str:
    arguments = final_name(name), string(table.name), as_python(test)
    return call("op.create_check_constraint", *arguments, schema=string(table.schema), postgresql_not_valid=True)


def declared(writer: Writer, definition: str, lock: str) -> Procedure:
    hazards = ("`enforced: false` needs PostgreSQL 18",)
    add = writer.guard(*writer.add(f"{definition} NOT ENFORCED"), purpose="declare it", lock=lock, hazards=hazards)
    return Procedure((replace(add, effect=Effect.NEUTRAL),))


@helper(runs=True)
def require_immutable(table: TableName, name: str, rule: str, sql: str) -> str:
    """The rule was routed without column types. A CHECK takes any expression, but an index only an immutable one."""
    said = f"rule {rule} depends on the session, given its column types; plan with --db or --ddl"
    copy = f"pg_temp.{quote(name)}"  # the test may put the table's name before a column's
    return (
        f"BEGIN\n    CREATE TABLE {copy} (LIKE {qualified(table)});\n"
        f"    CREATE INDEX ON {copy} ((1)) WHERE {sql};\n    DROP TABLE {copy};\n"
        f"EXCEPTION WHEN invalid_object_definition THEN\n    {raising(said)};\nEND"
    )
