"""Makes a relation a work table or a view, which the end of the run's transaction takes away.

- A large one is unlogged where that is allowed, since PostgreSQL scans no temporary table in parallel.
- Each takes several of the server's few thousand locks. So in a run of many tables, the smaller ones have no views, and
  keep their findings together.
- A row must fit into a page, and a table or view has 1,600 columns at most. So many columns are packed into a few
  composite values, which can be stored out of line; and what no view can show is written out wherever it is used.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from psycopg import Connection

from ruleroute.model.check_plan import NativeCheck
from ruleroute.model.names import digest
from ruleroute.sql.graph.relations import Relation
from ruleroute.sql.helper_columns import ROW
from ruleroute_postgres.checks.graph import PostgresGraph
from ruleroute_postgres.checks.origins import id_type
from ruleroute_postgres.checks.table import PostgresTable, needs_packing
from ruleroute_postgres.sql.text import quote

# Columns in one packed value. Reading one of them takes the whole of it.
PACK = 100
_MOST_COLUMNS = 1600
# The relations that are scanned for all of a table's rows, and those whose columns many tables have in common.
_WHOLE = ("origin", "typed", "converted", "respelled", "prepared", "rows")
_SHARED = ("found", "rejected", "copies")
_TABLE = "ruleroute_table"
# The planner need not be told of fewer rows.
_WORTH_ANALYZING = 100
_MAY_BE_UNLOGGED = """
SELECT FROM pg_catalog.pg_namespace AS n WHERE nspname = %s AND pg_catalog.has_schema_privilege(n.oid, 'CREATE')
  AND NOT EXISTS (SELECT FROM pg_catalog.pg_event_trigger WHERE evtenabled <> 'D')
  AND NOT EXISTS (SELECT FROM pg_catalog.pg_publication WHERE puballtables)
  AND NOT EXISTS (SELECT FROM pg_catalog.pg_publication_namespace WHERE pnnspid = n.oid)"""


def in_parts(items: Sequence[Any], size: int) -> list[Sequence[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


@dataclass
class WorkTables:
    connection: Connection[Any]
    graph: PostgresGraph
    # The store's, if the run is stored.
    schema: str | None
    _unlogged: set[str] = field(default_factory=set)

    @cached_property
    def _may_be_unlogged(self) -> bool:
        return self.schema is not None and bool(self.connection.execute(_MAY_BE_UNLOGGED, [self.schema]).fetchall())

    @cached_property
    def _may_be_wide(self) -> bool:
        return any(table.is_wide for table in self.graph.tables.values())

    def creating(self, table: PostgresTable, part: str) -> str:
        """The start of the statement that creates it."""
        name = table[part]
        is_whole = part in _WHOLE and not (table.has_typed_rows and part in ("origin", "respelled"))
        # Workers hand rows on in any order.
        if not (is_whole and table.is_large and self._may_be_unlogged) or table.is_crowded or table.shows_order:
            return f"CREATE TEMPORARY TABLE {name}"
        assert self.schema
        self.graph.inlined[name] = f"{quote(self.schema)}.{name}_of_{table.run_id}"
        self._unlogged.add(table[part])
        return f"CREATE UNLOGGED TABLE {table[part]}"

    def drop(self) -> None:
        self.connection.execute("DISCARD TEMP")
        if unlogged := self._unlogged.intersection(self.graph.inlined.values()):  # a failed try has left none
            self.connection.execute(f"DROP TABLE {', '.join(sorted(unlogged))}")
        self._unlogged.clear()

    def create(self, relation: Relation) -> None:
        name = relation.name
        sql = relation.sql
        table, part = self.graph.owner_of(name)
        execute = self.connection.execute
        for statement in relation.setup:
            execute(statement)
        columns = self._columns(sql) if self._may_be_wide else []
        if relation.materialized and table.is_crowded and part in _SHARED and not needs_packing(columns):
            self._share(table, part, sql)
        elif relation.materialized and not needs_packing(columns):
            start = self.creating(table, part)
            indexes = "".join(f"CREATE INDEX ON {table[part]} USING hash ({quote(c)});\n" for c in relation.indexes)
            count = execute(f"{start} AS\n{sql};\n{indexes}ANALYZE {table[part]}").rowcount
            table.size = count if part in ("origin", "rows") and not table.has_typed_rows else table.size
        else:
            if relation.materialized:
                sql = self._packed(name, sql, columns)
            needs_type = part == "rows" and any(isinstance(check, NativeCheck) for check in table.plan.checks)
            if len(columns) > _MOST_COLUMNS or (table.is_crowded and not needs_type):
                self._inline(name, sql)
            else:
                execute(f"CREATE TEMPORARY VIEW {name} AS\n{sql}")

    def _inline(self, name: str, sql: str) -> None:
        """Unlike a subquery, a join needs no alias before PostgreSQL 16."""
        self.graph.inlined[name] = f"(({sql}\n) AS {name} CROSS JOIN (SELECT) AS {name}_nothing)"

    def _share(self, table: PostgresTable, part: str, sql: str) -> None:
        shared = _shared_name(table, part)
        rows = f"SELECT {table.plan.number} AS {_TABLE}, * FROM ({sql}\n) AS q"
        execute = self.connection.execute
        if shared not in self.graph.inlined:  # which forgets it when a savepoint is rolled back
            execute(f"CREATE TEMPORARY TABLE {shared} AS {rows} WITH NO DATA; CREATE INDEX ON {shared} ({_TABLE})")
            self.graph.inlined[shared] = shared
        if execute(f"INSERT INTO {shared} {rows}").rowcount >= _WORTH_ANALYZING:
            execute(f"ANALYZE {shared} ({_TABLE}, {ROW})")
        self._inline(table[part], f"SELECT * FROM {shared} WHERE {_TABLE} = {table.plan.number}")

    def adding_findings(self, table: PostgresTable, values: str, rest: str = "", start: str = "") -> str:
        """The statement for those that belong to no row. `values` are all but its id, and `start` may be a WITH."""
        if table.is_crowded:
            return (
                f"INSERT INTO {_shared_name(table, 'found')} {start}SELECT {table.plan.number}, NULL, {values} {rest}"
            )
        return f"INSERT INTO {table['found']} {start}SELECT NULL, {values} {rest}"

    def _columns(self, sql: str) -> list[str]:
        cursor = self.connection.execute(f"SELECT * FROM ({sql}) AS q LIMIT 0")
        return [column.name for column in cursor.description or ()]

    def _packed(self, name: str, sql: str, columns: list[str]) -> str:
        """Stores the rows, and gives the query that unpacks them. Empty tables give the packs their types."""
        execute = self.connection.execute
        own = [ROW] if ROW in columns else []
        fields = {quote(column): f"c{number}" for number, column in enumerate(columns) if column != ROW}
        packed = list(own)
        unpacked = list(own)
        for half, names in enumerate(in_parts(list(fields), _MOST_COLUMNS)):
            renamed = ", ".join(f"{column} AS {fields[column]}" for column in names)
            types = f"SELECT {renamed} FROM ({sql}) AS q"
            execute(f"CREATE TEMPORARY TABLE {name}_types_{half} AS {types} WITH NO DATA")
            for part in in_parts(names, PACK):
                pack = f"{name}_pack_{len(packed)}"
                listed = ", ".join(fields[column] for column in part)
                execute(f"CREATE TEMPORARY TABLE {pack} AS SELECT {listed} FROM {name}_types_{half}")
                packed.append(f"ROW({', '.join(part)})::pg_temp.{pack} AS {pack}")
                unpacked += (f"({pack}).{fields[column]} AS {column}" for column in part)
        execute(f"CREATE TEMPORARY TABLE {name}_packed AS SELECT {', '.join(packed)} FROM ({sql}) AS q")
        execute(f"ANALYZE {name}_packed ({ROW})" if own else f"ANALYZE {name}_packed")
        return f"SELECT {', '.join(unpacked)} FROM {name}_packed"


def _shared_name(table: PostgresTable, part: str) -> str:
    """Equal for relations that have the same columns."""
    target = table.check.target
    keys = [target.columns[name] for name in table.check.match_reads] if target and part == "copies" else []
    shape = repr([id_type(table), *((key.name, key.type, key.storage, key.collation) for key in keys)])
    return f"ruleroute_{part}_{digest(shape)}"
