"""The SQL that defines the index of a key or an exclusion constraint."""

from ruleroute.migrations.python_code import call, string
from ruleroute.model.conditions import Exclusion, Unique
from ruleroute.model.expression import Expression
from ruleroute.model.names import TableName
from ruleroute.model.schema import Storage
from ruleroute.model.steps import Call, Sql
from ruleroute_postgres.migrations.plan.calls import as_python, final_name, is_ordinary, operation, string_list
from ruleroute_postgres.migrations.plan.writer import DEFERRABLE, commenting
from ruleroute_postgres.sql.conditions import index_keys
from ruleroute_postgres.sql.text import literal, qualified, quote, quote_all

_PLAIN = Storage()


def _included(key: Unique | Exclusion) -> str:
    return f" INCLUDE ({quote_all(key.include)})" if key.include else ""


def options(storage: Storage) -> str:
    return f"({', '.join(f'{quote(name)} = {literal(value)}' for name, value in storage.options)})"


def _stored(storage: Storage, before_tablespace: str) -> str:
    sql = ""
    if storage.options:
        sql += f" WITH {options(storage)}"
    if storage.tablespace:
        sql += f" {before_tablespace} {quote(storage.tablespace)}"
    return sql


def parameters(key: Unique | Exclusion, storage: Storage) -> str:
    """What follows the columns of a constraint."""
    return _included(key) + _stored(storage, "USING INDEX TABLESPACE")


def index_definition(key: Unique, where: Expression | None, storage: Storage = _PLAIN) -> str:
    sql = f"({', '.join(index_keys(key))}){_included(key)}"
    if key.nulls_equal:
        sql += " NULLS NOT DISTINCT"
    sql += _stored(storage, "TABLESPACE")
    if where:
        sql += f" WHERE {where.sql}"
    return sql


def exclusion_definition(key: Exclusion, where: Expression | None, storage: Storage = _PLAIN) -> str:
    pairs = zip(index_keys(key), key.operators, strict=True)
    elements = ", ".join(f"{part} WITH {operator}" for part, operator in pairs)
    sql = f"EXCLUDE USING {quote(key.using)} ({elements}){parameters(key, storage)}"
    if where:
        sql += f" WHERE ({where.sql})"
    return sql + DEFERRABLE[key.deferrable]


def building(table: TableName, name: str, key: Unique, where: Expression | None, storage: Storage) -> Sql:
    sql = f"CREATE UNIQUE INDEX CONCURRENTLY {name}\n    ON {qualified(table)} {index_definition(key, where, storage)}"
    python = _creating(final_name(name), string(table.name), string(table.schema), key, where, storage)
    names = list(key.include)
    if storage.tablespace:
        names.append(storage.tablespace)
    return operation(sql, python, table, *names)


def building_on_partition(key: Unique, where: Expression | None, storage: Storage) -> tuple[Call, ...]:
    """For a revision's loop, which gives it `schema`, `table` and `index`."""
    clear = call("op.drop_index", "op.f(index)", schema="schema", postgresql_concurrently=True, if_exists=True)
    return (
        Call("DROP INDEX CONCURRENTLY IF EXISTS <index>", clear),
        Call(
            f"CREATE UNIQUE INDEX CONCURRENTLY <index> ON <partition> {index_definition(key, where, storage)}",
            _creating("op.f(index)", "table", "schema", key, where, storage),
        ),
    )


def _creating(name: str, table: str, schema: str, key: Unique, where: Expression | None, storage: Storage) -> str:
    parts = []
    for part, sql in zip(key.keys, index_keys(key), strict=True):
        if part.column and is_ordinary(part.column) and sql == quote(part.column):
            parts.append(string(part.column))
        else:
            parts.append(_text(sql))
    keywords: dict[str, object] = {"unique": True, "schema": schema}
    if key.include:
        keywords["postgresql_include"] = string_list(key.include)
    if key.nulls_equal:
        keywords["postgresql_nulls_not_distinct"] = True
    if storage.options:
        given = ", ".join(f"{string(option)}: {string(literal(value))}" for option, value in storage.options)
        keywords["postgresql_with"] = f"{{{given}}}"
    if storage.tablespace:
        keywords["postgresql_tablespace"] = string(storage.tablespace)
    if where:
        keywords["postgresql_where"] = _text(where.sql)
    return call("op.create_index", name, table, f"[{', '.join(parts)}]", **keywords, postgresql_concurrently=True)


def _text(sql: str) -> str:
    return call("sa.text", as_python(sql))


def finishing(table: TableName, name: str, storage: Storage, *, restores: bool) -> list[str]:
    """A replacement does not take the CLUSTER mark, which a rollback half-way would then lose."""
    statements = []
    if storage.comment:
        statements.append(commenting(table, name, storage.comment, bare=True))
    if storage.clustered and restores:
        statements.append(f"ALTER TABLE {qualified(table)} CLUSTER ON {quote(name)}")
    return statements
