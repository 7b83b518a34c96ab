"""Closes the quarantined rows that a load has made needless, so that no replay doubles them or undoes newer data."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from ruleroute.model.checks import TableCheck
from ruleroute.model.conditions import Unique
from ruleroute.model.replays import ReplayFeed
from ruleroute.store.format import LOADED, SUPERSEDED
from ruleroute_sqlserver import casts, shapes
from ruleroute_sqlserver.pipeline.findings import rejects
from ruleroute_sqlserver.pipeline.helper_columns import ABSENT, FIRST_RUN, REJECTED, ROW, RULE, STATE, omitted
from ruleroute_sqlserver.pipeline.inputs import identity
from ruleroute_sqlserver.pipeline.matching import has_key, same_row
from ruleroute_sqlserver.pipeline.scope import Subject
from ruleroute_sqlserver.store.store import SqlServerStore
from ruleroute_sqlserver.text import BY_CODE_POINT, TEXT, literal, quote, where
from ruleroute_sqlserver.values import json_path, row_json


def _key_columns(check: TableCheck) -> list[str]:
    version = check.table.spec.newer_by
    return list(dict.fromkeys([*check.match_reads, version] if version else check.match_reads))


def _has_sound_key(subject: Subject) -> str:
    return " AND ".join([has_key(subject.check, "r"), *subject.sound(_key_columns(subject.check))])


def stored_key(subject: Subject) -> str:
    """What the rejected row `r` is stored with, to tell whether a later one supersedes it."""
    if not subject.check.match:
        return f"CAST(NULL AS {TEXT})"
    columns = (subject.columns[name] for name in _key_columns(subject.check))
    return f"CASE WHEN {_has_sound_key(subject)} THEN {row_json(columns, 'r')} END"


def closed_at_once(subject: Subject, *, is_held: bool) -> str:
    """Why the rejected row `r` is not to be loaded by a replay, if that is known already."""
    check, cases = subject.check, [f"WHEN r.{STATE} = 'seen' THEN '{LOADED}'"]
    for number, routed in subject.rules if check.table.spec.upsert and not is_held else ():
        key = routed.condition
        if isinstance(key, Unique) and key.keep and {*(key.columns or ())} == {*check.match}:
            other = f"f.{ROW} = r.{ROW} AND f.{RULE} <> {number} AND {rejects(subject, 'f')}"
            chosen = f"SELECT 1 FROM {subject['rows']} AS t WHERE t.{REJECTED} = 0 AND {same_row(check, 't', 'r')}"
            # It breaks nothing else, and `keep` has chosen another that passes.
            lost = f"NOT EXISTS (SELECT 1 FROM {subject['found']} AS f WHERE {other}) AND EXISTS ({chosen})"
            cases.append(f"WHEN {lost} THEN '{SUPERSEDED}'")
    return f"CASE {' '.join(cases)} END"


@dataclass(frozen=True)
class Closing:
    store: SqlServerStore
    run_id: int
    subject: Subject

    def close(self) -> None:
        """Before the run's own rejected rows are stored."""
        check, store = self.subject.check, self.store
        if not store.connection.execute(
            f"SELECT TOP (1) 1 FROM {self._quarantine} WHERE {store.open_rows([check.name])}"
        ):
            return
        # A new row with a key supersedes every older one, its twins among them.
        if isinstance(check.feed, ReplayFeed) or check.can_double:
            loaded = f"SELECT {identity(self.subject)} FROM {self._joined} WHERE r.{REJECTED} = 0"
            self._update(self._closed(LOADED), f"q.[identity] IN ({loaded} AND r.{STATE} <> 'stale')")
        if check.match:
            self._supersede()

    @property
    def _quarantine(self) -> str:
        return f"{self.store.schema}.quarantine"

    @property
    def _joined(self) -> str:
        return f"{self.subject['rows']} AS r JOIN {self.subject.origin} AS s ON s.{ROW} = r.{ROW}"

    def _closed(self, reason: str) -> str:
        return f"closed_by = {self.run_id}, closed_as = '{reason}'"

    def _update(self, settings: str, test: str) -> None:
        self.store.connection.execute(
            f"UPDATE q SET {settings} FROM {self._quarantine} AS q\n"
            f"WHERE {self.store.open_rows([self.subject.check.name])} AND {test}"
        )

    def _supersede(self) -> None:
        """An update of some columns supersedes just those. The older row stays open for the others."""
        execute, pairs, spec = self.store.connection.execute, self.subject["superseded"], self.subject.check.table.spec
        note = f"{TEXT} {BY_CODE_POINT} NOT NULL"
        execute(f"CREATE TABLE {pairs} (run_id bigint, row_id bigint, old {note}, new {note}, kind bigint)")
        rank = "DENSE_RANK() OVER (ORDER BY run_id, old, new)"
        execute(f"INSERT INTO {pairs} SELECT *, {rank} FROM (\n{self._pairs()}\n) AS p")
        listed = f"SELECT 1 FROM {pairs} AS p WHERE p.run_id = q.run_id AND p.row_id = q.row_id"
        if spec.upsert and not spec.newer_by:
            for kind, absent in self._partly_superseded():
                self._update(f"absent = {literal(json.dumps(absent))}", f"EXISTS ({listed} AND p.kind = {kind})")
                execute(f"DELETE FROM {pairs} WHERE kind = {kind}")
        self._update(self._closed(SUPERSEDED), f"EXISTS ({listed})")

    def _partly_superseded(self) -> Iterator[tuple[int, list[str]]]:
        """Each kind of pair whose older row has columns left to give, with those that it no longer gives."""
        check = self.subject.check
        assert check.target
        keys = {name for column in check.match for name in check.inputs_of(column)}
        loadable = {*check.target.columns, *check.read_columns} - keys
        for kind, old, new, source_columns in self.store.connection.execute(
            f"SELECT DISTINCT p.kind, p.old, p.new, t.source_columns FROM {self.subject['superseded']} AS p\n"
            f"LEFT JOIN {self.store.schema}.table_result AS t\n"
            f"    ON t.run_id = p.run_id AND t.table_name = {literal(str(check.name))}"
        ):
            stored = {name for name, *_ in json.loads(source_columns)} if source_columns else set(check.target.columns)
            lacking = {name for name, flag in zip(omitted(check), new, strict=False) if flag == "1"}
            absent = (check.read_columns - keys - lacking).union(json.loads(old))
            if (stored & loadable) - absent:
                yield kind, sorted(absent)

    def _pairs(self) -> str:
        """Each open row of which a newer one has passed, and what each of the two gives no value for."""
        check, spec = self.subject.check, self.subject.check.table.spec
        loaded, is_older = f"{self.subject['rows']} AS r", "1 = 1"
        if isinstance(check.feed, ReplayFeed):  # its row is as new as the latest twin that it stands for
            twins = f"SELECT [identity], MAX(first_run) AS first_run FROM {self._quarantine}"
            twins += f" WHERE closed_by = {self.run_id} GROUP BY [identity]"
            loaded = f"{self._joined}\nLEFT JOIN ({twins}) AS w ON w.[identity] = {identity(self.subject)}"
            is_older = f"(t.{FIRST_RUN} < s.{FIRST_RUN} OR t.{FIRST_RUN} < w.first_run)"
        if spec.newer_by:  # the values decide, and only between equal ones the order of arrival
            old, new = f"t.{quote(spec.newer_by)}", f"r.{quote(spec.newer_by)}"
            is_older = f"CASE WHEN {old} < {new} THEN 1 WHEN {old} > {new} THEN 0 WHEN {is_older} THEN 1 END = 1"
        tests = [f"r.{REJECTED} = 0", same_row(check, "t", "r"), is_older]
        # An insert that finds its copy in the target is a retry, and says nothing new.
        tests.append(f"r.{STATE} <> 'stale'" if spec.upsert else f"r.{STATE} = 'new'")
        flags = f"r.{ABSENT}" if check.omissible else "N''"
        return (
            f"SELECT t.ruleroute_run AS run_id, t.{ROW} AS row_id, t.{ABSENT} AS old, {flags} AS new\n"
            f"FROM (\n{self._old_keys()}\n) AS t, {loaded}{where(tests)}"
        )

    def _old_keys(self) -> str:
        """The open rows' keys in the target's types. A row of format 1, or of `apply`, has only its data."""
        check, schema = self.subject.check, self.store.schema
        texts, values, whole = [], [], []
        for at, name in enumerate(_key_columns(check)):
            column, given = self.subject.columns[name], check.mapping.get(name)
            text = (
                f"CASE WHEN o.[key] IS NOT NULL THEN JSON_VALUE(o.[key], {json_path(name)})\n"
                f"    WHEN l.command = 'apply' THEN JSON_VALUE(o.data, {json_path(name)})"
            )
            if given and given.column:
                text += f"\n    WHEN o.first_run IS NULL THEN JSON_VALUE(o.data, {json_path(given.column)})"
            text = f"CAST({text} END AS {TEXT})"
            texts.append(f"{text if casts.can_be_blank(column) else shapes.trimmed(text)} AS c{at}")
            value = casts.from_text(f"v.c{at}", column)
            values.append(f"{value} AS {quote(name)}")
            whole.append(f"({value} IS NOT NULL OR v.c{at} IS NULL AND o.[key] IS NOT NULL)")
        return (
            f"SELECT o.run_id AS ruleroute_run, o.row_id AS {ROW}, COALESCE(o.first_run, o.run_id) AS {FIRST_RUN},\n"
            f"    COALESCE(o.absent, N'[]') {BY_CODE_POINT} AS {ABSENT}, {', '.join(values)}\n"
            f"FROM {schema}.quarantine AS o LEFT JOIN {schema}.run_log AS l ON l.run_id = o.run_id\n"
            f"CROSS APPLY (SELECT {', '.join(texts)}) AS v\n"
            f"WHERE {self.store.open_rows([check.name])} AND {' AND '.join(whole)}"
        )
