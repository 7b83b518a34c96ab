"""Closes the quarantined rows that a load has made needless, so that no replay doubles them or undoes newer data."""

from collections.abc import Iterable

import psycopg

from ruleroute.model.replays import ReplayFeed
from ruleroute.store.format import LOADED, SUPERSEDED
from ruleroute_postgres.pipeline.conversions import collated
from ruleroute_postgres.pipeline.evaluation import is_of_values
from ruleroute_postgres.pipeline.helper_columns import ABSENT, FIRST_RUN, IDENTITY, ROW
from ruleroute_postgres.pipeline.inputs import identity
from ruleroute_postgres.pipeline.matching import same_row
from ruleroute_postgres.pipeline.origins import origin
from ruleroute_postgres.pipeline.scope import Scope, Subject
from ruleroute_postgres.pipeline.settings import settings
from ruleroute_postgres.store.store import JOINING, PostgresStore
from ruleroute_postgres.text import literal, quote


def key_columns(subject: Subject) -> list[str]:
    """What a rejected row is stored with, to tell whether a later one supersedes it."""
    check, version = subject.check, subject.check.table.spec.newer_by
    return list(dict.fromkeys([*check.match_reads, *filter(None, [version])])) if check.match else []


class Closing:
    def __init__(self, store: PostgresStore, run_id: int, subject: Subject, scope: Scope) -> None:
        self.store, self.run_id, self.subject, self.scope = store, run_id, subject, scope
        self.quarantine = f"{store.schema}.quarantine"
        # A row that is loaded into a partition is one of its table too.
        target, schema = subject.check.target, subject.schema
        assert target
        relatives = (*schema.ancestors(target), *schema.descendants(target.name))
        family = [target, *(table for table in relatives if "partitioned" in (table.kind, target.kind))]
        self.open_rows = store.open_rows([table.name for table in family])

    def close(self) -> None:
        """Before the run's own rejected rows are stored."""
        check = self.subject.check
        if not self._has_open_rows():
            return
        with settings(self.store.connection, JOINING):
            # A new row with a key supersedes every older one, its twins among them.
            if isinstance(check.feed, ReplayFeed) or check.can_double:
                self._close_twins()
            if check.match:
                self._close_superseded()

    def _has_open_rows(self, test: str = "true") -> bool:
        query = f"SELECT FROM {self.quarantine} WHERE {self.open_rows} AND {test} LIMIT 1"
        return bool(self.store.connection.execute(query).fetchall())

    def _close_twins(self) -> None:
        subject = self.subject
        digests = ", ".join(literal(given.digest) for given in subject.inputs)
        if digests and not self._has_open_rows(f"split_part(identity, ' ', 1) IN ({digests})"):
            return
        row_id, source = origin(subject, self.scope)
        rows = f"SELECT {row_id} AS {ROW}, {identity(subject)} AS own {source}"
        loaded = f"SELECT s.own FROM ({rows}) AS s JOIN {subject['passing']} AS r USING ({ROW})"
        self.store.connection.execute(
            f"UPDATE {self.quarantine} SET closed_by = {self.run_id}, closed_as = '{LOADED}'\n"
            f"WHERE {self.open_rows} AND identity IN ({loaded})"
        )

    def _close_superseded(self) -> None:
        """In the key's own types, unless an old value no longer fits those."""
        try:
            with self.store.connection.transaction():
                self.store.connection.execute(self._superseding(typed=True))
        except psycopg.Error as error:
            if not is_of_values(error):
                raise
            self.store.connection.execute(self._superseding(typed=False))

    def _superseding(self, *, typed: bool) -> str:
        """An update of some columns supersedes just those. The older row stays open for the others."""
        check, spec = self.subject.check, self.subject.check.table.spec
        assert check.target
        pairs = f"FROM {self._pairs(typed=typed)} AS pairs WHERE q.ctid = pairs.address"
        if spec.newer_by or not spec.upsert:
            return f"UPDATE {self.quarantine} AS q SET closed_by = {self.run_id}, closed_as = '{SUPERSEDED}' {pairs}"
        keys = {name for column in check.match for name in check.inputs_of(column)}
        loadable = _array(sorted({*check.target.columns, *check.read_columns} - keys))
        written = f"SELECT unnest({_array(sorted(check.read_columns - keys))}) EXCEPT SELECT unnest(pairs.absent)"
        left = f"SELECT jsonb_object_keys(q.data) INTERSECT SELECT unnest({loadable}) EXCEPT SELECT unnest(q.absent)"
        return (
            f"UPDATE {self.quarantine} AS q SET (closed_by, closed_as, absent) = (\n"
            f"    SELECT CASE WHEN is_done THEN {self.run_id} END, CASE WHEN is_done THEN '{SUPERSEDED}' END,\n"
            f"        CASE WHEN is_done THEN q.absent ELSE ARRAY(({written}) UNION SELECT unnest(q.absent)) END\n"
            f"    FROM (SELECT NOT EXISTS ({left} EXCEPT ({written})) AS is_done OFFSET 0) AS outcome)\n{pairs}"
        )

    def _pairs(self, *, typed: bool) -> str:
        """The address of each open row of which a newer one has passed, and what that one gave no value for."""
        subject, check, version = self.subject, self.subject.check, self.subject.check.table.spec.newer_by
        tests = [same_row(check, "t", "r")] if typed else [f"t.{quote(c)} = r.{quote(c)}::text" for c in check.match]
        # An insert that finds its copy in the target is a retry, and says nothing new.
        loaded, is_older = f"{subject['passing' if check.table.spec.upsert else 'new']} AS r", "true"
        if isinstance(check.feed, ReplayFeed):  # its row is as new as the latest twin that it stands for
            twins = f"SELECT identity, max(first_run) AS first_run FROM {self.quarantine}"
            twins += f" WHERE closed_by = {self.run_id} GROUP BY 1"
            loaded += f" JOIN {subject['origin']} AS s USING ({ROW})"
            loaded += f" LEFT JOIN ({twins}) AS w ON w.identity = s.{IDENTITY}"
            is_older = f"t.{FIRST_RUN} < greatest(s.{FIRST_RUN}, w.first_run)"
        if version:  # the values decide, and only between equal ones the order of arrival
            old, new = f"t.{quote(version)}", f"r.{quote(version)}{'' if typed else '::text'}"
            is_older = f"({old} < {new} OR ({old} > {new}) IS NOT TRUE AND {is_older})"
        absent = f"r.{ABSENT}" if check.omissible else "NULL::text[]"
        return (
            f"(SELECT t.ruleroute_address AS address, {absent} AS absent FROM ({self._open_keys(typed=typed)}) AS t,\n"
            f"{loaded} WHERE {' AND '.join([*tests, is_older])})"
        )

    def _open_keys(self, *, typed: bool) -> str:
        check, columns, values = self.subject.check, key_columns(self.subject), []
        assert check.target
        for name in columns:
            # A row of format 1 has only what its source gave.
            given = check.mapping[name].column if name in check.mapping else None
            stored, written = f"key ->> {literal(name)}", f"data ->> {literal(given or name)}"
            text = f"CASE WHEN key ? {literal(name)} THEN {stored} ELSE {written} END"
            column = check.target.columns[name]
            values.append(f"{collated(f'({text})::{column.storage}', column) if typed else text} AS {quote(name)}")
        unconverted = _array(["well_formed", *(f"{name}_type" for name in columns)])
        return (
            f"SELECT ctid AS ruleroute_address, coalesce(first_run, run_id) AS {FIRST_RUN}, {', '.join(values)}\n"
            f"FROM {self.quarantine} WHERE {self.open_rows} AND NOT rules && {unconverted} OFFSET 0"
        )


def _array(names: Iterable[str]) -> str:
    return f"ARRAY[{', '.join(map(literal, names))}]::text[]"
