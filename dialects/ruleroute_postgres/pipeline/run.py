"""Evaluates a plan inside one transaction."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg

from ruleroute.diagnostics import RunError
from ruleroute.dialect import Tally
from ruleroute.model.checks import CheckPlan
from ruleroute.model.names import TableName
from ruleroute.model.results import Example, TableResult
from ruleroute_postgres.errors import doing
from ruleroute_postgres.pipeline import writes
from ruleroute_postgres.pipeline.blame import blame
from ruleroute_postgres.pipeline.findings import STALE
from ruleroute_postgres.pipeline.relations import INPUT, REJECTED, UNSETTLED, as_one_query, relations, tally
from ruleroute_postgres.pipeline.rows import ROW, RULE, refuse_unassignable
from ruleroute_postgres.pipeline.scope import Relation, Scope, Subject
from ruleroute_postgres.pipeline.store import Store
from ruleroute_postgres.text import qualified, quote

EXAMPLES = 3

# Compiling hundreds of small predicates takes JIT longer than running them. Row-level security must
# fail, not hide rows. A NOT IN whose list outgrows work_mem is no longer hashed, and takes quadratic time.
_SETTINGS = """
SET LOCAL jit = off;
SET LOCAL row_security = off;
SELECT set_config('work_mem', greatest(pg_size_bytes(current_setting('work_mem')) / 1024, 65536)::text, true)"""


@contextmanager
def run_plan(
    connection: psycopg.Connection[Any], plan: CheckPlan, command: str, store_name: str | None, settings: str
) -> Iterator["PostgresBatch"]:
    refuse_unassignable(plan)
    store = Store(connection, store_name) if store_name is not None else None
    with doing(f"record the run in the schema {store_name}"):
        run_id = store.start_run(command) if store else None
    try:
        with doing("commit"), connection.transaction():
            with doing("start the checks"):
                connection.execute(f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ{'' if store else ', READ ONLY'}")
                connection.execute(settings)
                # Before the snapshot is taken, since TRUNCATE does not respect one.
                for check in plan.tables:
                    if check.source and check.source.kind != "view":
                        connection.execute(f"LOCK TABLE {qualified(check.source.name)} IN ACCESS SHARE MODE")
                connection.execute(_SETTINGS)
            yield PostgresBatch(connection, Scope(plan, labelled=store is not None), store, run_id)
    except BaseException:
        if store and run_id is not None:
            with suppress(psycopg.Error):
                store.finish_run(run_id, "aborted")
        raise


class PostgresBatch:
    def __init__(
        self, connection: psycopg.Connection[Any], scope: Scope, store: Store | None, run_id: int | None
    ) -> None:
        self.connection = connection
        self.scope = scope
        self.store = store
        self.run_id = run_id
        self.relations = list(relations(scope))
        self.counts: dict[int, dict[int, int]] = defaultdict(dict)
        try:
            with connection.transaction():
                for table, rule, count in self._evaluate() if scope.subjects else ():
                    self.counts[table][rule] = count
        except psycopg.Error as error:
            raise blame(connection, scope.plan, error) from error

    def _evaluate(self) -> list[tuple[int, int, int]]:
        tallies = "\nUNION ALL ".join(tally(subject, self.scope) for subject in self.scope.subjects.values())
        if not self.store:  # a read-only transaction can create no temporary table
            return self.connection.execute(as_one_query(self.relations, tallies)).fetchall()
        for relation in self.relations:
            self.connection.execute(_create(relation))
        return self.connection.execute(tallies).fetchall()

    def tally(self, table: TableName) -> Tally:
        subject = self.scope.subjects[table]
        counts = self.counts[subject.number]
        if counts.get(UNSETTLED):
            raise RunError(
                f"cannot tell which rows of {table} fall with their rejected parents.\n"
                "  Give the referenced columns an E `unique` rule, and the references no `tolerate`."
            )
        findings = {rule.rule.name: counts.get(number, 0) for number, rule in enumerate(subject.check.rules, 1)}
        return Tally(counts[INPUT], counts[REJECTED], findings)

    def examples(self, table: TableName) -> Mapping[str, tuple[Example, ...]]:
        subject = self.scope.subjects[table]
        examples: dict[str, tuple[Example, ...]] = defaultdict(tuple)
        wanted = f"{RULE} <> {STALE} AND rank <= {EXAMPLES}"
        ranked = f"SELECT *, row_number() OVER (PARTITION BY {RULE} ORDER BY {ROW}) AS rank FROM {subject['found']}"
        query = f"SELECT {RULE}, ruleroute_key, ruleroute_value FROM ({ranked}) AS r WHERE {wanted}"
        with doing("read the findings"):
            for number, key, value in self.connection.execute(query) if self.store else ():
                rule = subject.check.rules[number - 1]
                example = Example(row_key=_ordered(key, subject.check.key), value=_ordered(value, rule.reads.columns))
                examples[rule.rule.name] += (example,)
        return examples

    def insert_passing(self) -> Mapping[TableName, tuple[int, int]]:
        counts = {}
        for checks in self.scope.plan.groups:
            group = [self.scope.subjects[check.name] for check in checks]
            with doing(f"load {', '.join(str(check.name) for check in checks)}, so nothing was loaded"):
                if len(group) == 1:
                    inserted = [self.connection.execute(writes.insert(group[0])).rowcount]
                else:
                    inserted = self.connection.execute(writes.insert_together(group)).fetchall()[0]
                for subject, number in zip(group, inserted, strict=True):
                    (unchanged,) = self.connection.execute(writes.count_unchanged(subject)).fetchall()[0]
                    counts[subject.check.name] = number, unchanged
        return counts

    def record(self, results: Sequence[TableResult]) -> str | None:
        if self.store is None or self.run_id is None:
            return None
        readers: dict[TableName, list[Subject]] = defaultdict(list)
        with doing("store the findings"):
            for subject, result in zip(self.scope.subjects.values(), results, strict=True):
                self.store.record(self.run_id, subject, result)
                if subject.check.counters:
                    readers[subject.check.table.source].append(subject)
            self.store.finish_run(self.run_id, "held" if any(result.blocked for result in results) else "done")
        # Last, because an update gives a row a new address.
        for source, subjects in readers.items():
            with doing(f"write the counters of {source}", "They must be integer columns that can be updated."):
                self.connection.execute(writes.update_counters(subjects))
        if views := [relation.name for relation in self.relations if not relation.materialized]:
            with doing("clean up"):
                self.connection.execute(f"DROP VIEW {', '.join(views)} CASCADE")
        return self.store.findings_query(self.run_id)


def _create(relation: Relation) -> str:
    if not relation.materialized:
        return f"CREATE TEMPORARY VIEW {relation.name} AS\n{relation.sql}"
    indexes = "".join(f"CREATE INDEX ON {relation.name} USING hash ({quote(c)});\n" for c in relation.indexes)
    create = f"CREATE TEMPORARY TABLE {relation.name} ON COMMIT DROP AS\n{relation.sql}"
    return f"{create};\n{indexes}ANALYZE {relation.name}"


def _ordered(values: Mapping[str, str | None], columns: Sequence[str]) -> dict[str, str | None]:
    """jsonb keeps no order of keys."""
    return {column: values[column] for column in columns if column in values}
