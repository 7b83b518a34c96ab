"""The statements that create the store's tables, and that extend them to format 2."""

from ruleroute.store.format import ADDED_TABLES, FORMAT, OLDEST_FORMAT, TABLES, StoreColumn, StoreTable, Type
from ruleroute.store.syntax import StoreSyntax


def create_tables(syntax: StoreSyntax, schema: str) -> list[str]:
    """In format 1, so that a new store and an old one are extended alike. `schema` is quoted."""
    statements = []
    for table in TABLES:
        statements.append(_create_table(syntax, schema, table))
        if table.name == "format":
            statements.append(f"INSERT INTO {schema}.format VALUES ({OLDEST_FORMAT})")
        elif syntax.run_index and not _has_key(syntax, table):
            statements.append(syntax.run_index.format(schema=schema, table=table.name))
    return statements


def _has_key(syntax: StoreSyntax, table: StoreTable) -> bool:
    return bool(table.key) and table.name not in syntax.keyless_tables


def _create_table(syntax: StoreSyntax, schema: str, table: StoreTable) -> str:
    elements = []
    for column in table.columns:
        definition = _define_column(syntax, column)
        if column.name == "run_id" and table.references_run and syntax.has_cascade:
            definition += f" REFERENCES {schema}.run_log (run_id) ON DELETE CASCADE"
        elements.append(definition)
    if _has_key(syntax, table):
        elements.append(f"PRIMARY KEY ({syntax.sql.quote_all(table.key)})")
    body = ",\n    ".join(elements)
    return f"CREATE TABLE {schema}.{table.name} (\n    {body}\n)"


def _define_column(syntax: StoreSyntax, column: StoreColumn) -> str:
    nullability = "NULL" if column.nullable else "NOT NULL"
    definition = f"{syntax.sql.quote(column.name)} {syntax.type_name(column.type)} {nullability}"
    if column.default:
        definition += f" DEFAULT {column.default.format(clock=syntax.clock)}"
    return definition


def extend_tables(syntax: StoreSyntax, schema: str) -> list[str]:
    """Each goes to the server by itself, since the index names a column that has only just been added."""
    statements = [_create_table(syntax, schema, table) for table in ADDED_TABLES]
    for table, columns in syntax.added_columns.items():
        for name, kind in columns.items():
            column = StoreColumn(name, kind, nullable=True)
            statements.append(f"ALTER TABLE {schema}.{table} ADD {_define_column(syntax, column)}")
    if syntax.open_rows_index:
        statements.append(syntax.open_rows_index.format(schema=schema, table="quarantine"))
    nullability = "NOT NULL" if syntax.default_needs_not_null else "NULL"
    integer = syntax.type_name(Type.INTEGER)
    statements.append(f"ALTER TABLE {schema}.format ADD extended_to {integer} {nullability} DEFAULT {FORMAT}")
    return statements


def with_added_columns(syntax: StoreSyntax, schema: str, table: str) -> str:
    """A table of format 1 as a subquery, with NULL for each column of format 2."""
    nulls = []
    for name, kind in syntax.added_columns[table].items():
        without_collation = syntax.type_name(kind).partition(" COLLATE ")[0]
        nulls.append(f"CAST(NULL AS {without_collation}) AS {syntax.sql.quote(name)}")
    return f"(SELECT *, {', '.join(nulls)} FROM {schema}.{table})"
