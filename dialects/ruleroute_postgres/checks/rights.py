"""Says which rights the role lacks for a load, as the statements that grant them."""

from collections.abc import Iterator, Sequence
from typing import Any

from psycopg import Connection

from ruleroute.checks.rights import by_table, functions_called
from ruleroute.model.check_plan import CheckPlan
from ruleroute.model.checks import TableCheck
from ruleroute.model.rights import Right
from ruleroute_postgres.sql.text import qualified, quote

# By name, since a cast to regclass would fail for want of USAGE on the schema.
_TABLE = "SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = %s AND relname = %s"
_LACKS = f"""
SELECT FROM ({_TABLE}) AS t (id), (SELECT %s::text, %s::text[]) AS needed (privilege, columns)
WHERE NOT has_table_privilege(id, privilege)
  AND (SELECT bool_and(has_column_privilege(id, name, privilege)) FROM unnest(columns) AS name) IS NOT TRUE"""
_SCHEMA = "SELECT has_schema_privilege(oid, %s) FROM pg_namespace WHERE nspname = %s"
# That of a default, or of an identity.
_SEQUENCES = f"""
SELECT s.oid, format('%%I.%%I', nspname, relname) FROM pg_class s JOIN pg_namespace n ON n.oid = relnamespace
JOIN pg_attribute a ON attrelid = ({_TABLE}) AND attname = %s
WHERE relkind = 'S' AND s.oid IN (
    SELECT refobjid FROM pg_depend JOIN pg_attrdef d ON (classid, objid) = ('pg_attrdef'::regclass, d.oid)
    WHERE (adrelid, adnum) = (attrelid, attnum) AND refclassid = 'pg_class'::regclass
    UNION SELECT objid FROM pg_depend
    WHERE (classid, refobjid, refobjsubid, deptype) = ('pg_class'::regclass, attrelid, attnum, 'i'))"""
_FUNCTIONS = """
SELECT format('%%I.%%I(%%s)', nspname, proname, pg_get_function_identity_arguments(p.oid))
FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
WHERE proname = %s AND coalesce(nspname = %s, pg_function_is_visible(p.oid))
  AND NOT has_function_privilege(p.oid, 'EXECUTE')"""


def lacking_rights(connection: Connection[Any], plan: CheckPlan, rights: Sequence[Right], store: str) -> list[str]:
    def rows(query: str, *values: object) -> list[Any]:
        return connection.execute(query, values).fetchall()

    ((role, database),) = rows("SELECT current_user, current_database()")
    is_created = bool(rows(_TABLE, store, "format"))
    has_schema = bool(rows(_SCHEMA, "USAGE", store))
    grants = []
    for privilege in ("TEMPORARY",) if has_schema else ("TEMPORARY", "CREATE"):
        if rows("SELECT WHERE NOT has_database_privilege(current_database(), %s)", privilege):
            grants.append(f"{privilege} ON DATABASE {quote(database)}")
    on_schemas = [("USAGE", name) for name in dict.fromkeys(right.table.schema for right in rights)]
    for privilege, name in on_schemas if is_created else (*on_schemas, ("CREATE", store)):
        if rows(_SCHEMA, privilege, name) == [(False,)]:
            grants.append(f"{privilege} ON SCHEMA {quote(name)}")
    lacking = [r for r in rights if rows(_LACKS, r.table.schema, r.table.name, r.privilege, list(r.columns))]
    grants += (f"{privileges} ON {qualified(table)}" for table, privileges in by_table(lacking).items())
    for check in plan.table_checks:
        for column, privileges in _on_sequences(check):
            for number, name in rows(_SEQUENCES, check.name.schema, check.name.name, column):
                test = "SELECT WHERE NOT has_sequence_privilege(%s::oid, %s)"
                if missing := [privilege for privilege in privileges if rows(test, number, privilege)]:
                    grants.append(f"{', '.join(missing)} ON SEQUENCE {name}")
    for *schema, name in sorted({name for check in plan.table_checks for name in functions_called(check)}):
        functions = rows(_FUNCTIONS, name, schema[-1] if schema else None)
        grants += (f"EXECUTE ON FUNCTION {function}" for (function,) in functions)
    return [f"GRANT {grant} TO {quote(role)};" for grant in dict.fromkeys(grants)]


def _on_sequences(check: TableCheck) -> Iterator[tuple[str, tuple[str, ...]]]:
    """A load moves a sequence past the values that it brings. An identity numbers the others without any right."""
    for column in check.target.columns.values() if check.target else ():
        if column.sequenced and column.name in check.mapping:
            yield column.name, ("SELECT", "UPDATE")
        elif column.sequenced and column.default:
            yield column.name, ("USAGE",)
