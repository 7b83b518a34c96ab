"""The SQL that defines the index of a key or an exclusion constraint."""

from ruleroute.model.conditions import Exclusion, Unique
from ruleroute.model.expression import Expression
from ruleroute.model.names import TableName
from ruleroute.model.schema import Storage
from ruleroute.python_code import call, string
from ruleroute_postgres.conditions import index_keys
from ruleroute_postgres.rollout.calls import Sql, as_python, final_name, is_ordinary, operation
from ruleroute_postgres.rollout.writer import DEFERRABLE, commenting
from ruleroute_postgres.text import literal, qualified, quote, quote_all

_PLAIN = Storage()


def _included(key: Unique | Exclusion) -> str:
    return f" INCLUDE ({quote_all(key.include)})" if key.include else ""


def options(storage: Storage) -> str:
    return f"({', '.join(f'{quote(name)} = {literal(value)}' for name, value in storage.options)})"


def _stored(storage: Storage, before_tablespace: str) -> str:
    tablespace = f" {before_tablespace} {quote(storage.tablespace)}" if storage.tablespace else ""
    return (f" WITH {options(storage)}" if storage.options else "") + tablespace


def parameters(key: Unique | Exclusion, storage: Storage) -> str:
    """What follows the columns of a constraint."""
    return _included(key) + _stored(storage, "USING INDEX TABLESPACE")


def index_definition(key: Unique, where: Expression | None, storage: Storage = _PLAIN) -> str:
    listed = f"({', '.join(index_keys(key))}){_included(key)}" + " NULLS NOT DISTINCT" * key.nulls_equal
    return listed + _stored(storage, "TABLESPACE") + (f" WHERE {where.sql}" if where else "")


def exclusion_definition(key: Exclusion, where: Expression | None, storage: Storage = _PLAIN) -> str:
    pairs = zip(index_keys(key), key.operators, strict=True)
    return (
        f"EXCLUDE USING {quote(key.using)} ({', '.join(f'{part} WITH {operator}' for part, operator in pairs)})"
        + parameters(key, storage)
        + (f" WHERE ({where.sql})" if where else "")
        + DEFERRABLE[key.deferrable]
    )


def building(table: TableName, name: str, key: Unique, where: Expression | None, storage: Storage) -> str:
    sql = f"CREATE UNIQUE INDEX CONCURRENTLY {name}\n    ON {qualified(table)} {index_definition(key, where, storage)}"
    python = _creating(final_name(name), string(table.name), string(table.schema), key, where, storage)
    return operation(sql, python, table, *key.include, *filter(None, [storage.tablespace]))


def building_on_partition(key: Unique, where: Expression | None, storage: Storage) -> tuple[str, str]:
    """For a revision's loop, which gives it `schema`, `table` and `index`."""
    clear = call("op.drop_index", "op.f(index)", schema="schema", postgresql_concurrently=True, if_exists=True)
    return (
        Sql("DROP INDEX CONCURRENTLY IF EXISTS <index>", clear),
        Sql(
            f"CREATE UNIQUE INDEX CONCURRENTLY <index> ON <partition> {index_definition(key, where, storage)}",
            _creating("op.f(index)", "table", "schema", key, where, storage),
        ),
    )


def _creating(name: str, table: str, schema: str, key: Unique, where: Expression | None, storage: Storage) -> str:
    parts = [
        string(part.column) if part.column and is_ordinary(part.column) and sql == quote(part.column) else _text(sql)
        for part, sql in zip(key.keys, index_keys(key), strict=True)
    ]
    given = ", ".join(f"{string(option)}: {string(literal(value))}" for option, value in storage.options)
    return call(
        "op.create_index",
        name,
        table,
        f"[{', '.join(parts)}]",
        unique=True,
        schema=schema,
        postgresql_include=key.include and f"[{', '.join(map(string, key.include))}]",
        postgresql_nulls_not_distinct=key.nulls_equal,
        postgresql_with=given and f"{{{given}}}",
        postgresql_tablespace=storage.tablespace and string(storage.tablespace),
        postgresql_where=where and _text(where.sql),
        postgresql_concurrently=True,
    )


def _text(sql: str) -> str:
    return call("sa.text", as_python(sql))


def finishing(table: TableName, name: str, storage: Storage, *, restores: bool) -> list[str]:
    """A replacement does not take the CLUSTER mark, which a rollback half-way would then lose."""
    statements = [commenting(table, name, storage.comment, bare=True)] if storage.comment else []
    if storage.clustered and restores:
        statements.append(f"ALTER TABLE {qualified(table)} CLUSTER ON {quote(name)}")
    return statements
