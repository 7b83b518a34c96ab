"""Closes quarantined rows, and says of a rejected row what a later load needs for that."""

import json

from ruleroute.model.row_steps import State
from ruleroute.sql.closing import Closing, closed_at_once
from ruleroute.sql.helper_columns import ABSENT, FIRST_RUN, ROW, RULE, STATE
from ruleroute.sql.syntax import where
from ruleroute.store.format import LOADED, SUPERSEDED
from ruleroute_sqlserver.checks.helper_columns import REJECTED
from ruleroute_sqlserver.checks.inputs import identity
from ruleroute_sqlserver.checks.renderer import SqlServerRenderer
from ruleroute_sqlserver.checks.table import SqlServerTable
from ruleroute_sqlserver.sql import casts, shapes
from ruleroute_sqlserver.sql.text import BY_CODE_POINT, TEXT, literal, quote
from ruleroute_sqlserver.sql.values import json_path, row_json


def stored_key(table: SqlServerTable) -> str:
    """What the rejected row `r` is stored with, to tell whether a later one supersedes it."""
    key = table.plan.close.key
    if not key:
        return f"CAST(NULL AS {TEXT})"
    is_whole = " AND ".join([table.has_key("r"), *table.has_values(table.check.needs(key))])
    return f"CASE WHEN {is_whole} THEN {row_json([table.columns[name] for name in key], 'r')} END"


def stored_closed_as(renderer: SqlServerRenderer, *, is_held: bool) -> str:
    """Of the rejected row `r`."""
    table = renderer.table
    is_outranked = []
    for number in table.plan.close.outranking_in(is_held=is_held):
        chosen = f"SELECT 1 FROM {table['rows']} AS t WHERE t.{REJECTED} = 0 AND {table.same_row('t', 'r')}"
        other = f"f.{ROW} = r.{ROW} AND f.{RULE} <> {number} AND {renderer.rejects('f')}"
        is_outranked.append(f"NOT EXISTS (SELECT 1 FROM {table['found']} AS f WHERE {other}) AND EXISTS ({chosen})")
    return closed_at_once(f"r.{STATE} = '{State.SEEN}'", is_outranked)


class SqlServerClosing(Closing[SqlServerTable]):
    def close_twins(self) -> None:
        loaded = f"SELECT {identity(self.table)} FROM {self._joined} WHERE r.{REJECTED} = 0"
        self._update(self.closed_as(LOADED), f"q.[identity] IN ({loaded} AND r.{STATE} <> '{State.STALE}')")

    def supersede(self) -> None:
        execute = self.store.execute
        pairs = self.table["superseded"]
        note = f"{TEXT} {BY_CODE_POINT} NOT NULL"
        execute(f"CREATE TABLE {pairs} (run_id bigint, row_id bigint, old {note}, new {note}, kind bigint)")
        rank = "DENSE_RANK() OVER (ORDER BY run_id, old, new)"
        execute(f"INSERT INTO {pairs} SELECT *, {rank} FROM (\n{self._pairs()}\n) AS p")
        listed = f"SELECT 1 FROM {pairs} AS p WHERE p.run_id = q.run_id AND p.row_id = q.row_id"
        if self.node.by_column:
            for kind, absent in self._partly_superseded().items():
                self._update(f"absent = {literal(json.dumps(absent))}", f"EXISTS ({listed} AND p.kind = {kind})")
                execute(f"DELETE FROM {pairs} WHERE kind = {kind}")
        self._update(self.closed_as(SUPERSEDED), f"EXISTS ({listed})")

    @property
    def _joined(self) -> str:
        return f"{self.table['rows']} AS r JOIN {self.table.origin} AS s ON s.{ROW} = r.{ROW}"

    def _update(self, settings: str, test: str) -> None:
        self.store.execute(f"UPDATE q SET {settings} FROM {self.quarantine} AS q\nWHERE {self.open_rows} AND {test}")

    def _partly_superseded(self) -> dict[int, list[str]]:
        """By each kind of pair whose older row has columns left to give: those that it no longer gives."""
        check = self.table.check
        assert check.target
        absent_by_kind = {}
        for kind, old, new, source_columns in self.store.execute(
            f"SELECT DISTINCT p.kind, p.old, p.new, t.source_columns FROM {self.table['superseded']} AS p\n"
            f"LEFT JOIN {self.store.schema}.table_result AS t\n"
            f"    ON t.run_id = p.run_id AND t.table_name = {literal(str(check.name))}"
        ):
            stored = {name for name, *_ in json.loads(source_columns)} if source_columns else set(check.target.columns)
            lacking = {name for name, flag in zip(self.table.omitted, new, strict=False) if flag == "1"}
            absent = (set(self.node.written) - lacking).union(json.loads(old))
            if stored.intersection(self.node.loadable) - absent:
                absent_by_kind[kind] = sorted(absent)
        return absent_by_kind

    def _pairs(self) -> str:
        """Each open row of which a newer one has passed, and what each of the two gives no value for."""
        table = self.table
        version = self.node.version
        loaded = f"{table['rows']} AS r"
        if self.is_replay:
            loaded = self._joined + self.latest_twins(identity(table))
        is_older = self.is_older(table.column(version, "r") if version else None)
        counts = f"r.{STATE} = '{State.NEW}'" if self.node.only_by_new else f"r.{STATE} <> '{State.STALE}'"
        tests = [f"r.{REJECTED} = 0", table.same_row("t", "r"), is_older, counts]
        flags = f"r.{ABSENT}" if table.check.omissible else "N''"
        return (
            f"SELECT t.ruleroute_run AS run_id, t.{ROW} AS row_id, t.{ABSENT} AS old, {flags} AS new\n"
            f"FROM (\n{self._old_keys()}\n) AS t, {loaded}{where(tests)}"
        )

    def _old_keys(self) -> str:
        """The open rows' keys in the target's types. A row of format 1, or of `apply`, has only its data."""
        check = self.table.check
        schema = self.store.schema
        texts = []
        values = []
        whole = []
        for at, name in enumerate(self.node.key):
            column = self.table.columns[name]
            given = check.mapping.get(name)
            text = (
                f"CASE WHEN o.[key] IS NOT NULL THEN JSON_VALUE(o.[key], {json_path(name)})\n"
                f"    WHEN l.command = 'apply' THEN JSON_VALUE(o.data, {json_path(name)})"
            )
            if given and given.column:
                text += f"\n    WHEN o.first_run IS NULL THEN JSON_VALUE(o.data, {json_path(given.column)})"
            text = f"CAST({text} END AS {TEXT})"
            if not casts.can_be_blank(column):
                text = shapes.trimmed(text)
            texts.append(f"{text} AS c{at}")
            value = casts.from_text(f"v.c{at}", column)
            values.append(f"{value} AS {quote(name)}")
            whole.append(f"({value} IS NOT NULL OR v.c{at} IS NULL AND o.[key] IS NOT NULL)")
        return (
            f"SELECT o.run_id AS ruleroute_run, o.row_id AS {ROW}, COALESCE(o.first_run, o.run_id) AS {FIRST_RUN},\n"
            f"    COALESCE(o.absent, N'[]') {BY_CODE_POINT} AS {ABSENT}, {', '.join(values)}\n"
            f"FROM {schema}.quarantine AS o LEFT JOIN {schema}.run_log AS l ON l.run_id = o.run_id\n"
            f"CROSS APPLY (SELECT {', '.join(texts)}) AS v\n"
            f"WHERE {self.open_rows} AND {' AND '.join(whole)}"
        )
