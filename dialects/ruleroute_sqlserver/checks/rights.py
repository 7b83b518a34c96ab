"""Says which rights the user lacks for a load, as the statements that grant them."""

from collections.abc import Iterator, Sequence

from ruleroute.checks.rights import by_table, functions_called
from ruleroute.model.check_plan import CheckPlan
from ruleroute.model.names import TableName
from ruleroute.model.rights import Right
from ruleroute_sqlserver.checks.scope import SqlServerScope
from ruleroute_sqlserver.checks.writes import gives_identity
from ruleroute_sqlserver.sql.text import literal, qualified, quote
from ruleroute_sqlserver.store.store import SqlServerStore


def lacking_rights(store: SqlServerStore, plan: CheckPlan, rights: Sequence[Right]) -> list[str]:
    def has(privilege: str, securable: str, kind: str, column: str = "") -> bool:
        part = f", {literal(quote(column))}, 'COLUMN'" if column else ""
        return bool(store.scalar(f"SELECT HAS_PERMS_BY_NAME({securable}, '{kind}', '{privilege}'{part})"))

    def is_held(right: Right) -> bool:
        table = literal(qualified(right.table))
        by_column = right.columns if right.privilege in ("SELECT", "UPDATE") else ()
        if has(right.privilege, table, "OBJECT"):
            return True
        return bool(by_column) and all(has(right.privilege, table, "OBJECT", column) for column in by_column)

    def on_store(*privileges: str) -> Iterator[str]:
        if lacking := [name for name in privileges if not has(name, literal(store.schema), "SCHEMA")]:
            yield f"{', '.join(lacking)} ON SCHEMA::{store.schema}"

    grants: list[str] = []
    # The catalog hides a table on which the user has no right, so the store may be there all the same.
    if not store.has_tables():
        rights = [right for right in rights if right.table.schema != store.name]
        needed = ["CREATE TABLE", "CREATE VIEW"]
        if store.scalar(f"SELECT SCHEMA_ID({literal(store.name)})") is None:
            needed.append("CREATE SCHEMA")
        else:
            grants += on_store("SELECT", "INSERT", "UPDATE", "ALTER", "REFERENCES")
        grants += (name for name in needed if not has(name, "QUOTENAME(DB_NAME())", "DATABASE"))
    lacking = by_table([right for right in rights if not is_held(right)])
    grants += (f"{privileges} ON {qualified(table)}" for table, privileges in lacking.items())
    for privilege, name in _others(plan):
        if not has(privilege, literal(qualified(name)), "OBJECT"):
            grants.append(f"{privilege} ON {qualified(name)}")
    user = quote(store.scalar("SELECT USER_NAME()"))
    return [f"GRANT {grant} TO {user};" for grant in dict.fromkeys(grants)]


def _others(plan: CheckPlan) -> Iterator[tuple[str, TableName]]:
    """IDENTITY_INSERT takes ALTER. A function of the user's is always called with its schema."""
    schemas = {name.schema.casefold() for name in plan.schema.names}
    for table in SqlServerScope(plan).tables.values():
        check = table.check
        if table.columns and gives_identity(table, check.loaded):
            yield "ALTER", table.table_written
        for name in functions_called(check):
            if len(name) == 2 and name[0].casefold() in schemas:
                yield "EXECUTE", TableName(*name)
