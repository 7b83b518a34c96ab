"""Moves offending rows, whole, into ruleroute's schema, unless that would touch any other row."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import psycopg
from psycopg.errors import RaiseException

from ruleroute.engine.rollout import Moved
from ruleroute.migrations.apply.quarantining import Referrer, referrers
from ruleroute.model.conditions import ForeignKey, Unique
from ruleroute.model.masks import Masks
from ruleroute.model.mode import Mode
from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema
from ruleroute.model.steps import Addition
from ruleroute_postgres.migrations.apply.offenders import covered_rows, offending, ranked_above_one
from ruleroute_postgres.sql.conditions import joins, own_rows
from ruleroute_postgres.sql.json_values import as_json
from ruleroute_postgres.sql.text import literal, qualified
from ruleroute_postgres.store.store import PostgresStore

# Under these, a value's text reads back as the same value in any session.
_SETTINGS = """
SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
SET LOCAL row_security = off;
SET LOCAL DateStyle = 'ISO';
SET LOCAL IntervalStyle = 'iso_8601';
SET LOCAL extra_float_digits = 3;
CREATE TEMPORARY TABLE ruleroute_doomed (relation oid, address tid, number int, rule text) ON COMMIT DROP"""

_CHANGED = "SELECT coalesce(sum(n_tup_del + n_tup_upd), 0) FROM pg_catalog.pg_stat_xact_user_tables"


_ON_DELETE = """
SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = ANY (%(tables)s::regclass[]) AND NOT tgisinternal AND tgtype & 8 <> 0
UNION ALL SELECT FROM pg_catalog.pg_rewrite WHERE ev_class = ANY (%(tables)s::regclass[]) AND ev_type = '4'"""


def _doomed(alias: str = "") -> str:
    return f"({alias}tableoid, {alias}ctid) IN (SELECT relation, address FROM pg_temp.ruleroute_doomed)"


@dataclass
class Quarantine:
    connection: psycopg.Connection[Any]
    schema: Schema
    store: PostgresStore
    # Everything that the plan adds, since a foreign key that is only about to be there counts too.
    planned: Sequence[Addition]
    masks: Masks
    # SQL that sets the transaction's timeouts.
    settings: str
    refused: dict[Addition, str] = field(default_factory=dict)

    def move(self, additions: Sequence[Addition]) -> Moved:
        moved = None
        with self.store.running(Mode("apply", self.store.name, records=True)) as run_id:
            while moved is None:
                with self.connection.transaction():
                    moved = self._attempt([a for a in additions if a not in self.refused], run_id)
                    if moved is None:
                        raise psycopg.Rollback
            self.store.finish_run(run_id, "done")
        return Moved(moved, self.refused, self.store.query("quarantine", run_id))

    def _attempt(self, additions: list[Addition], run_id: int) -> dict[Addition, int] | None:
        """None if a further rule had to be refused."""
        execute = self.connection.execute
        before = len(self.refused)
        execute(f"{_SETTINGS}; {self.settings}")
        self.store.show_running(run_id)
        counts = {}
        for number, addition in enumerate(additions):
            # The lock also keeps new rows from referring to them.
            rows = f"FROM {covered_rows(addition, self.schema)} WHERE {self._test(addition)} FOR UPDATE"
            query = f"SELECT tableoid, ctid, {number}, {literal(addition.mark.rule)} {rows}"
            try:
                with self.connection.transaction():
                    counts[addition] = execute(f"INSERT INTO pg_temp.ruleroute_doomed {query}").rowcount
            except (psycopg.DataError, RaiseException) as error:
                self.refused[addition] = f"the rule raises an error on some row: {error.diag.message_primary}"
            execute("ANALYZE pg_temp.ruleroute_doomed")
        tables = list(dict.fromkeys(addition.table for addition, count in counts.items() if count))
        for child, key in self._references(tables):
            for number, count in execute(self._orphans(child, key)).fetchall():
                if count == 1:
                    reason = f"1 other row of {child} would lose the row that it refers to"
                else:
                    reason = f"{count:,} other rows of {child} would lose the row that they refer to"
                self.refused.setdefault(additions[number], reason)
        if len(self.refused) == before and tables and not self._delete_only_those(tables, run_id):
            meddling = {table for table in tables if self._runs_code_on_delete(table)} or set(tables)
            for addition in (addition for addition in additions if addition.table in meddling):
                self.refused[addition] = (
                    f"a trigger or rewrite rule on {addition.table} would keep them, or touch other rows"
                )
        return counts if len(self.refused) == before else None

    def _test(self, addition: Addition) -> str:
        if not isinstance(key := addition.condition, Unique):
            return offending(addition, self.schema)
        order = ", ".join(f"({expression.sql}) {way}" for expression, way in key.keep)
        return ranked_above_one(
            addition, self.schema, "row_number()", f" ORDER BY {order}, tableoid, ctid", f"NOT {_doomed()}"
        )

    def _references(self, tables: list[TableName]) -> list[Referrer]:
        schema = self.schema
        family = set(tables)
        for name in tables:
            family.update(table.name for table in (*schema.ancestors(schema.tables[name]), *schema.descendants(name)))
        return list(dict.fromkeys(referrers(family, schema, self.planned)))

    def _orphans(self, child: TableName, key: ForeignKey) -> str:
        """By the number of the rule that dooms their parent: how many rows that stay would be left without one."""
        children, parents = (own_rows(name, self.schema.tables.get(name)) for name in (child, key.parent))
        return (
            f"SELECT d.number, count(DISTINCT (c.tableoid, c.ctid)::text) FROM pg_temp.ruleroute_doomed AS d\n"
            f"JOIN {parents} AS p ON (p.tableoid, p.ctid) = (d.relation, d.address)\n"
            f"JOIN {children} AS c ON {joins(key, child, self.schema, 'c', 'p')}\n"
            "WHERE NOT EXISTS (SELECT FROM pg_temp.ruleroute_doomed WHERE (relation, address) = (c.tableoid, c.ctid))\n"
            f"AND NOT EXISTS (SELECT FROM {parents} AS k\n"
            f"    WHERE {joins(key, child, self.schema, 'c', 'k')} AND NOT {_doomed('k.')})\n"
            "GROUP BY 1"
        )

    def _delete_only_those(self, tables: list[TableName], run_id: int) -> bool:
        """In one statement, so that references among the moved rows do not matter."""
        # A child table can have columns of its own, so its rows are kept as its own.
        parents = (name for name in tables if self.schema.tables[name].kind == "parent")
        tables = list(
            dict.fromkeys([*tables, *(child.name for name in parents for child in self.schema.descendants(name))])
        )
        deletes = ",\n".join(
            f"t{n} AS (DELETE FROM {own_rows(table, self.schema.tables[table])} AS r WHERE {_doomed('r.')}\n"
            f"    RETURNING {literal(str(table))}::text AS name, r.tableoid AS relation, r.ctid AS address,\n"
            f"    {as_json(tuple(self.schema.tables[table].columns), 'r')} AS data, ROW(r.*)::text AS record,\n"
            f"    {literal(json.dumps(sorted(self.masks.of(table).masked)))}::jsonb AS masked)"
            for n, table in enumerate(tables)
        )
        gone = " UNION ALL ".join(f"TABLE t{n}" for n in range(len(tables)))
        rules = (
            "SELECT relation, address, array_agg(DISTINCT rule) AS rules FROM pg_temp.ruleroute_doomed GROUP BY 1, 2"
        )
        execute = self.connection.execute
        (before,) = execute(_CHANGED).fetchall()[0]
        try:
            with self.connection.transaction():
                moved = execute(
                    f"WITH {deletes}\n"
                    f"INSERT INTO {self.store.schema}.quarantine\n"
                    "    (run_id, table_name, row_id, rules, data, record, masked)\n"
                    f"SELECT {run_id}, name, row_number() OVER (PARTITION BY name), rules, data, record, masked\n"
                    f"FROM ({gone}) AS gone JOIN ({rules}) AS why USING (relation, address)"
                ).rowcount
                execute("SET CONSTRAINTS ALL IMMEDIATE")
        except (psycopg.IntegrityError, psycopg.NotSupportedError, RaiseException):
            return False
        (doomed,) = execute(f"SELECT count(*) FROM ({rules}) AS rows").fetchall()[0]
        (after,) = execute(_CHANGED).fetchall()[0]
        return bool(moved == doomed and after - before <= moved)

    def _runs_code_on_delete(self, table: TableName) -> bool:
        family = [qualified(name) for name in (table, *(child.name for child in self.schema.descendants(table)))]
        return bool(self.connection.execute(_ON_DELETE, {"tables": family}).fetchall())
