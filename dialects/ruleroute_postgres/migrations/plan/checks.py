"""The steps for a CHECK."""

from dataclasses import replace

from ruleroute.migrations.python_code import call, string
from ruleroute.model.conditions import NotNull, Predicate
from ruleroute.model.names import TableName
from ruleroute.model.steps import Effect, Procedure, Sql
from ruleroute_postgres.migrations.plan.calls import as_python, final_name, helper
from ruleroute_postgres.migrations.plan.writer import ACCESS_EXCLUSIVE, Writer, raising
from ruleroute_postgres.sql.conditions import assertion
from ruleroute_postgres.sql.text import qualified, quote


def check(writer: Writer, condition: NotNull | Predicate) -> Procedure:
    addition = writer.addition
    test = assertion(condition, addition.where, writer.known)
    definition = f"CHECK ({test})"
    python: str | None = creating_check(addition.table, addition.name, test)
    if isinstance(condition, Predicate) and not condition.inherit:
        definition += " NO INHERIT"
        python = None
    if isinstance(condition, Predicate) and not condition.enforced:
        return declared(writer, definition, ACCESS_EXCLUSIVE)
    statements: list[Sql] = []
    if addition.assumed:
        statements.append(require_immutable(addition.table, addition.table.name, writer.rule, test))
    statements += writer.add(f"{definition} NOT VALID", python)
    return Procedure((writer.enforce(*statements, hazards=_merging_hazards(writer)),), (writer.validate(),))


def _merging_hazards(writer: Writer) -> tuple[str, ...]:
    addition = writer.addition
    if addition.displaces or addition.restores:
        return ()
    return tuple(
        f"the CHECK of that name on {child.name} becomes a copy of this one, and may be dropped with it"
        for child in writer.schema.descendants(addition.table)
        if any(constraint.name == addition.name for constraint in writer.schema.own_constraints(child))
    )


def creating_check(table: TableName, name: str, test: str) -> str:
    arguments = final_name(name), string(table.name), as_python(test)
    return call("op.create_check_constraint", *arguments, schema=string(table.schema), postgresql_not_valid=True)


def declared(writer: Writer, definition: str, lock: str) -> Procedure:
    hazards = ("`enforced: false` needs PostgreSQL 18",)
    add = writer.enforce(*writer.add(f"{definition} NOT ENFORCED"), purpose="declare it", lock=lock, hazards=hazards)
    return Procedure((replace(add, effect=Effect.NEUTRAL),))


@helper(runs=True)
def require_immutable(table: TableName, name: str, rule: str, sql: str) -> str:
    """The rule was routed without column types. A CHECK takes any expression, but an index only an immutable one."""
    message = f"rule {rule} depends on the session, given its column types; plan with --db or --ddl"
    copy = f"pg_temp.{quote(name)}"  # the test may put the table's name before a column's
    return (
        f"BEGIN\n    CREATE TABLE {copy} (LIKE {qualified(table)});\n"
        f"    CREATE INDEX ON {copy} ((1)) WHERE {sql};\n    DROP TABLE {copy};\n"
        f"EXCEPTION WHEN invalid_object_definition THEN\n    {raising(message)};\nEND"
    )
