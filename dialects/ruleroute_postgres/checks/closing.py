"""Closes quarantined rows, by joining their keys with the rows that have passed."""

from collections.abc import Iterable

import psycopg

from ruleroute.model.gate_rules import MALFORMED_RECORD, unconverted_messages
from ruleroute.sql.closing import Closing
from ruleroute.sql.helper_columns import ABSENT, FIRST_RUN, IDENTITY, ROW
from ruleroute.store.format import LOADED, SUPERSEDED
from ruleroute_postgres.checks.conversions import collated
from ruleroute_postgres.checks.evaluation import is_of_values
from ruleroute_postgres.checks.inputs import identity
from ruleroute_postgres.checks.origins import received
from ruleroute_postgres.checks.settings import settings
from ruleroute_postgres.checks.table import PostgresTable
from ruleroute_postgres.sql.text import literal, quote
from ruleroute_postgres.store.store import JOINING, PostgresStore


class PostgresClosing(Closing[PostgresTable]):
    store: PostgresStore

    def close_twins(self) -> None:
        table = self.table
        source = received(self.table)
        digests = ", ".join(literal(given.digest) for given in table.inputs.all)
        if digests and not self.has_open_rows(f"split_part(identity, ' ', 1) IN ({digests})"):
            return
        rows = f"SELECT {source.row_id} AS {ROW}, {identity(table)} AS own {source.rows}"
        loaded = f"SELECT s.own FROM ({rows}) AS s JOIN {table['passing']} AS r USING ({ROW})"
        with settings(self.store.connection, JOINING):
            self.store.execute(
                f"UPDATE {self.quarantine} SET {self.closed_as(LOADED)}\n"
                f"WHERE {self.open_rows} AND identity IN ({loaded})"
            )

    def supersede(self) -> None:
        """In the key's own types, unless an old value no longer fits those."""
        with settings(self.store.connection, JOINING):
            try:
                with self.store.transaction():
                    self.store.execute(self._superseding(typed=True))
            except psycopg.Error as error:
                if not is_of_values(error):
                    raise
                self.store.execute(self._superseding(typed=False))

    def _superseding(self, *, typed: bool) -> str:
        pairs = f"FROM {self._pairs(typed=typed)} AS pairs WHERE q.ctid = pairs.address"
        if not self.node.by_column:
            return f"UPDATE {self.quarantine} AS q SET {self.closed_as(SUPERSEDED)} {pairs}"
        loadable = _array(self.node.loadable)
        written = f"SELECT unnest({_array(self.node.written)}) EXCEPT SELECT unnest(pairs.absent)"
        left = f"SELECT jsonb_object_keys(q.data) INTERSECT SELECT unnest({loadable}) EXCEPT SELECT unnest(q.absent)"
        return (
            f"UPDATE {self.quarantine} AS q SET (closed_by, closed_as, absent) = (\n"
            f"    SELECT CASE WHEN is_done THEN {self.run_id} END, CASE WHEN is_done THEN '{SUPERSEDED}' END,\n"
            f"        CASE WHEN is_done THEN q.absent ELSE ARRAY(({written}) UNION SELECT unnest(q.absent)) END\n"
            f"    FROM (SELECT NOT EXISTS ({left} EXCEPT ({written})) AS is_done OFFSET 0) AS outcome)\n{pairs}"
        )

    def _pairs(self, *, typed: bool) -> str:
        """The address of each open row of which a newer one has passed, and what that one gave no value for."""
        table = self.table
        check = table.check
        if typed:
            is_same = table.same_row("t", "r")
        else:
            is_same = " AND ".join(f"t.{quote(name)} = r.{quote(name)}::text" for name in check.match)
        rows = table["new"] if self.node.only_by_new else table["passing"]
        loaded = f"{rows} AS r"
        if self.is_replay:
            loaded += f" JOIN {table['origin']} AS s USING ({ROW}){self.latest_twins(f's.{IDENTITY}')}"
        version = None
        if self.node.version:
            version = table.column(self.node.version, "r")
            if not typed:
                version += "::text"
        absent = f"r.{ABSENT}" if check.omissible else "NULL::text[]"
        return (
            f"(SELECT t.ruleroute_address AS address, {absent} AS absent FROM ({self._open_keys(typed=typed)}) AS t,\n"
            f"{loaded} WHERE {is_same} AND {self.is_older(version)})"
        )

    def _open_keys(self, *, typed: bool) -> str:
        check = self.table.check
        columns = self.node.key
        values = []
        assert check.target
        for name in columns:
            # A row of format 1 has only what its source gave.
            given = check.mapping[name].column if name in check.mapping else None
            stored = f"key ->> {literal(name)}"
            written = f"data ->> {literal(given or name)}"
            text = f"CASE WHEN key ? {literal(name)} THEN {stored} ELSE {written} END"
            column = check.target.columns[name]
            value = collated(f"({text})::{column.storage}", column) if typed else text
            values.append(f"{value} AS {quote(name)}")
        starts = [MALFORMED_RECORD, *(start for name in columns for start in unconverted_messages(name))]
        lacks_key = (
            f"SELECT FROM {self.store.schema}.rule_result AS g\n"
            "WHERE g.run_id = o.run_id AND g.table_name = o.table_name AND g.rule = ANY(o.rules)\n"
            f"  AND g.implied AND g.message ^@ ANY({_array(starts)})"
        )
        return (
            f"SELECT ctid AS ruleroute_address, coalesce(first_run, run_id) AS {FIRST_RUN}, {', '.join(values)}\n"
            f"FROM {self.quarantine} AS o WHERE {self.open_rows} AND NOT EXISTS ({lacks_key}) OFFSET 0"
        )


def _array(names: Iterable[str]) -> str:
    return f"ARRAY[{', '.join(map(literal, names))}]::text[]"
