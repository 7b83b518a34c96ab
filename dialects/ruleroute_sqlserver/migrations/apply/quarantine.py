"""Moves offending rows, whole, into ruleroute's schema, unless that would touch any other row."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ruleroute.engine.rollout import Moved
from ruleroute.migrations.apply.quarantining import Referrer, referrers
from ruleroute.model.conditions import Unique
from ruleroute.model.masks import Masks
from ruleroute.model.mode import Mode
from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema
from ruleroute.model.steps import Addition
from ruleroute_sqlserver.errors import ServerError
from ruleroute_sqlserver.migrations.apply.offenders import offending
from ruleroute_sqlserver.schema.hidden import refuse_hidden_values
from ruleroute_sqlserver.sql.conditions import joins, key_sql, ordering
from ruleroute_sqlserver.sql.text import literal, qualified, quote, quote_all
from ruleroute_sqlserver.sql.values import definition, row_json
from ruleroute_sqlserver.store.store import SqlServerStore

_MOVED = "#ruleroute_moved"


@dataclass(frozen=True)
class Quarantine:
    store: SqlServerStore
    schema: Schema
    # Everything that the plan adds, since a foreign key that is only about to be there counts too.
    planned: Sequence[Addition]
    masks: Masks

    def move(self, additions: Sequence[Addition]) -> Moved:
        store = self.store
        connection = store.connection
        refuse_hidden_values(connection, {addition.table for addition in additions})
        # Before the transaction, which an error in a rule would end.
        refused = {addition: reason for addition in additions if (reason := self._objection(addition))}
        moved: dict[Addition, int] = {}
        with store.running(Mode("apply", store.name, records=True)) as run_id, connection.transaction():
            for addition in (addition for addition in additions if addition not in refused):
                children = (referrer.child for referrer in self._references(addition.table))
                for table in {addition.table, *children}:
                    connection.execute(f"SELECT COUNT_BIG(*) FROM {qualified(table)} WITH (TABLOCK, HOLDLOCK)")
                if reason := self._objection(addition):
                    refused[addition] = reason
                else:
                    moved[addition] = self._move(addition, run_id, sum(moved.values()))
            store.finish_run(run_id, "done")
        return Moved(moved, refused, store.query("quarantine", run_id))

    def _references(self, table: TableName) -> Iterator[Referrer]:
        return referrers([table], self.schema, self.planned)

    def _objection(self, addition: Addition) -> str | None:
        table = self.schema.tables[addition.table]
        key = addition.condition
        scalar = self.store.connection.scalar
        if trigger := next((trigger for trigger in table.triggers if trigger.on_delete), None):
            return f"the {trigger.name} could change other rows"
        if old := next((c for c in table.columns.values() if c.storage in ("text", "ntext", "image")), None):
            return f"SQL Server does not hand out the {old.storage} column {old.name} of a deleted row"
        rows, test = offending(addition, self.schema)
        try:
            scalar(f"SELECT COUNT_BIG(*) FROM {rows} WHERE {test}")
        except ServerError as error:
            if not error.is_of_values:
                raise
            return f"the rule raises an error on some row: {error}"
        for child, reference in self._references(table.name):
            if isinstance(key, Unique) and {*reference.parent_columns} <= {*(key.columns or ())}:
                continue  # the row that is kept has the same values
            joined = joins(reference, child, self.schema, "ruleroute_child", quote(table.name.name))
            referring = (
                f"{qualified(child)} AS ruleroute_child WHERE EXISTS (SELECT 1 FROM {rows} WHERE {test} AND {joined})"
            )
            if count := scalar(f"SELECT COUNT_BIG(*) FROM {referring}"):
                noun = "row" if count == 1 else "rows"
                return f"{count:,} {noun} of {child} could lose the row referred to"
        return None

    def _move(self, addition: Addition, run_id: int, before: int) -> int:
        table = self.schema.tables[addition.table]
        connection = self.store.connection
        order = ""
        if isinstance(key := addition.condition, Unique):
            order = ordering((key_sql(value), way) for value, way in key.keep)
        rows, test = offending(addition, self.schema, "ROW_NUMBER()", f" ORDER BY {order}")
        columns = [column for column in table.columns.values() if not column.generated]
        names = [column.name for column in columns]
        connection.execute(f"CREATE TABLE {_MOVED} ({', '.join(map(definition, columns))})")
        output = f"OUTPUT {quote_all(names, 'deleted.')} INTO {_MOVED} ({quote_all(names)})"
        connection.execute(f"DELETE {quote(table.name.name)} {output}\nFROM {rows}\nWHERE {test}")
        count = connection.write(
            f"INSERT INTO {self.store.schema}.quarantine (run_id, table_name, row_id, rules, data, masked)\n"
            f"SELECT {run_id}, {literal(str(table.name))}, {before} + ROW_NUMBER() OVER (ORDER BY (SELECT NULL)),\n"
            f"    {literal(json.dumps([addition.mark.rule]))}, {row_json(columns, 'm')},\n"
            f"    {literal(json.dumps(sorted(self.masks.of(table.name).masked)))}\nFROM {_MOVED} AS m"
        )
        connection.execute(f"DROP TABLE {_MOVED}")
        return count
