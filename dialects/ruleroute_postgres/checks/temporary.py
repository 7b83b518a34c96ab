"""Makes a relation a temporary table or view, also where it is wider than PostgreSQL lets those be.

A row must fit into a page, and a table or view has 1,600 columns at most. A run's relations have helper columns besides
the target's, and text is longer than the values that it stands for. So many columns are packed into a few composite
values, which can be stored out of line; and a relation that no view can show is written out wherever it is used.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from psycopg import Connection

from ruleroute.sql.graph.relations import Relation
from ruleroute.sql.helper_columns import ROW
from ruleroute_postgres.checks.graph import PostgresGraph
from ruleroute_postgres.checks.table import needs_packing
from ruleroute_postgres.sql.text import quote

# Columns in one packed value. Reading one of them takes the whole of it.
PACK = 100
_MOST_COLUMNS = 1600


def in_parts(items: Sequence[Any], size: int) -> list[Sequence[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


@dataclass(frozen=True)
class Temporaries:
    connection: Connection[Any]
    graph: PostgresGraph

    def create(self, relation: Relation) -> None:
        name = relation.name
        sql = relation.sql
        execute = self.connection.execute
        for statement in relation.setup:
            execute(statement)
        may_be_wide = any(table.is_wide for table in self.graph.tables.values())
        columns = self._columns(sql) if may_be_wide else []
        if relation.materialized and not needs_packing(columns):
            indexes = "".join(f"CREATE INDEX ON {name} USING hash ({quote(c)});\n" for c in relation.indexes)
            execute(f"CREATE TEMPORARY TABLE {name} AS\n{sql};\n{indexes}ANALYZE {name}")
            return
        if relation.materialized:
            sql = self._packed(name, sql, columns)
        if len(columns) <= _MOST_COLUMNS:
            execute(f"CREATE TEMPORARY VIEW {name} AS\n{sql}")
        else:  # unlike a subquery, a join needs no alias before PostgreSQL 16
            self.graph.inlined[name] = f"(({sql}) AS {name} CROSS JOIN (SELECT) AS {name}_nothing)"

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
