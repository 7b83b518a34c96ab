"""The steps for constraints that rest on an index.

An index is built under a draft name, so that what a failed build leaves is known to be ours. One that cannot be
put in place at once (a primary key's, or a partition's) waits under a second name, with a mark.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from ruleroute.model.conditions import Exclusion, Unique
from ruleroute.model.expression import SqlError
from ruleroute.model.marks import draft_name
from ruleroute.model.names import TableName
from ruleroute.model.schema import Constraint, Storage, Table
from ruleroute.model.steps import Phase, Procedure, Sql, Step
from ruleroute_postgres.migrations.plan import indexes, partitions
from ruleroute_postgres.migrations.plan.calls import negated
from ruleroute_postgres.migrations.plan.lookups import has_index, has_primary_key, is_built
from ruleroute_postgres.migrations.plan.names import IndexNames
from ruleroute_postgres.migrations.plan.writer import (
    ACCESS_EXCLUSIVE,
    DEFERRABLE,
    SHARE_UPDATE_EXCLUSIVE,
    Tests,
    Writer,
    adding,
    beside,
    commenting,
    drop_index,
    is_bare,
    is_partitioned,
    provided,
    raising,
    step,
)
from ruleroute_postgres.schema.naming import default_name, name_words
from ruleroute_postgres.sql.text import literal, qualified, quote, quote_all


def part_name(table: TableName, definition: str) -> str:
    return draft_name(table, definition).replace("_", "_part_")


class _Member(NamedTuple):
    parent: TableName
    partition: Table
    # The name of a primary key of its own, which has to be its part of the table's.
    own_key: str | None


@dataclass(frozen=True)
class Key:
    writer: Writer
    key: Unique
    names: IndexNames

    def procedure(self) -> Procedure:
        writer = self.writer
        addition = writer.addition
        table = addition.table
        whole = not is_partitioned(writer.schema, table)
        if whole and not self.key.primary:
            lock = SHARE_UPDATE_EXCLUSIVE if self.bare else ACCESS_EXCLUSIVE
            place = writer.enforce(*self.placing(), purpose=f"put {addition.name} in place", lock=lock)
            return Procedure((*self.build(table, self.missing), place))
        prepare = self.prepare_all()
        if addition.succeeds:
            return Procedure(prepare, self.catch_up(), referable=whole)
        hazards = tuple(
            f"the primary key of {member.partition.name} becomes a part of this one, and would be dropped with it"
            for member in self.members()
            if member.own_key
        )
        # A primary key comes last, since it would scan for NULLs before the NOT NULLs are in place.
        phase = Phase.VALIDATE if self.key.primary else Phase.ENFORCE
        place = step(
            table, writer.rule, phase, f"put {addition.name} in place", self.missing, *self.placing(), hazards=hazards
        )
        if self.key.primary:
            return Procedure(prepare, (*self.catch_up(), place), referable=whole)
        return Procedure((*prepare, place))

    @property
    def finds_partitions(self) -> bool:
        return self.writer.portable and is_partitioned(self.writer.schema, self.writer.addition.table)

    def prepare_all(self) -> tuple[Step, ...]:
        table = self.writer.addition.table
        if self.finds_partitions:
            return (self._build_on_partitions(),)
        if not is_partitioned(self.writer.schema, table):
            return tuple(self.prepare(table))
        steps = []
        for member in self.members():
            if _is_leaf(member.partition) and not member.own_key:
                steps += self.prepare(member.partition.name)
        return tuple(steps)

    def catch_up(self) -> tuple[Step, ...]:
        """Partitions may have been added between the two halves."""
        return self.prepare_all() if self.finds_partitions else ()

    @property
    def bare(self) -> bool:
        return is_bare(self.key, self.writer.addition.where)

    @property
    def is_first_primary_key(self) -> bool:
        """Whether it is a primary key that neither takes the place of another nor comes back."""
        addition = self.writer.addition
        return self.key.primary and not (addition.succeeds or addition.restores)

    @property
    def missing(self) -> Tests:
        if self.is_first_primary_key:
            return (negated(has_primary_key(self.writer.addition.table, self.key.columns or ())),)
        return self.writer.missing

    def storage(self, table: TableName) -> Storage:
        """A partition's index comes back as it was."""
        addition = self.writer.addition
        if table == addition.table:
            return self.writer.storage
        same = (c for c in self.writer.schema.tables[table].constraints if self._is_copy(c))
        return next((c.storage for c in same), Storage(self.writer.storage.options, self.writer.storage.tablespace))

    def _is_copy(self, constraint: Constraint) -> bool:
        old = self.writer.addition.restores
        return old is not None and (constraint.condition, constraint.where) == (old.condition, old.constraint.where)

    @property
    def kind(self) -> str:
        return "PRIMARY KEY" if self.key.primary else "UNIQUE"

    def build(self, table: TableName, missing: Tests) -> list[Step]:
        addition = self.writer.addition
        draft = draft_name(table, addition.mark.definition)
        if any(part.name == draft and part.constraint.enforced for part in self.writer.begun):
            return []
        clear = drop_index(table, draft, concurrently=True)
        create = indexes.building(table, draft, self.key, addition.where, self.storage(table))
        build = self._building(table, (*missing, negated(is_built(table, draft))), clear, create)
        return [replace(build, cleanup=clear)]

    def _build_on_partitions(self) -> Step:
        addition = self.writer.addition
        if self.key.primary and not addition.succeeds:
            query = partitions.without_primary_key(addition.table, addition.mark.definition)
        else:
            query = partitions.without_index(addition.table, addition.mark.definition)
        statements = indexes.building_on_partition(self.key, addition.where, self.writer.storage)
        build = self._building(addition.table, self.missing, *statements)
        return replace(build, purpose="build each partition's index", partitions=query)

    def _building(self, table: TableName, when: Tests, *statements: Sql) -> Step:
        rule = self.writer.rule
        hazards = []
        if (lost := self.writer.addition.storage.tablespace) and not self.writer.storage.tablespace:
            hazards.append(f"the new index goes into the default tablespace, and not into {lost}")
        if self.key.deferrable:
            hazards.append("until the key is in place, its index checks each row at once, not deferred")
        build = step(
            table, rule, Phase.ENFORCE, "build the index", when, *statements, lock=SHARE_UPDATE_EXCLUSIVE, scans=True
        )
        return replace(build, hazards=tuple(hazards), obstacle=self._has_duplicates(table))

    def _has_duplicates(self, table: TableName) -> str:
        parts = ", ".join(f"({part.sql})" for part in self.key.keys)
        tests = []
        if where := self.writer.addition.where:
            tests.append(f"({where.sql})")
        if not self.key.nulls_equal:
            tests.append(f"num_nulls({parts}) = 0")
        rows = f"ONLY {qualified(table)} WHERE {' AND '.join(tests) or 'true'}"
        return f"EXISTS (SELECT FROM {rows} GROUP BY {parts} HAVING count(*) > 1)"

    def prepare(self, table: TableName) -> list[Step]:
        mark = self.writer.addition.mark
        name = part_name(table, mark.definition)
        if any(part.name == name for part in self.writer.begun):
            return []
        missing = (*self.missing, negated(has_index(table, name, mark.any_rollout)))
        statements = (
            f"ALTER INDEX {beside(table, draft_name(table, mark.definition))} RENAME TO {name}",
            commenting(table, name, str(replace(mark, part=True)), bare=True),
        )
        keep = step(
            table,
            self.writer.rule,
            Phase.ENFORCE,
            "mark the index as built",
            missing,
            *statements,
            lock=SHARE_UPDATE_EXCLUSIVE,
            neutral=True,
        )
        return [*self.build(table, missing), keep]

    def placing(self) -> list[Sql]:
        """The statements that make the prepared indexes the key. None of them scans."""
        addition = self.writer.addition
        table = addition.table
        statements: list[Sql]
        if self.finds_partitions:
            statements = [self._on_only(table, addition.name), self._attaching(), *self._restoring_parts()]
        elif is_partitioned(self.writer.schema, table):
            statements = list(self._joining())
        elif self.key.primary:
            statements = list(self._using_part(table, addition.name))
        else:
            statements = [self._using(table, addition.name, draft_name(table, addition.mark.definition))]
        statements += indexes.finishing(table, addition.name, self.writer.storage, restores=bool(addition.restores))
        return [*self.writer.make_way, *statements, *self.writer.comments()]

    def _using(self, table: TableName, name: str, index: str) -> str:
        if self.bare:
            return f"ALTER INDEX {beside(table, index)} RENAME TO {quote(name)}"
        return adding(table, name, f"{self.kind} USING INDEX {index}{DEFERRABLE[self.key.deferrable]}")

    def _using_part(self, table: TableName, name: str) -> list[str]:
        """For an index that has been waiting, and now loses its mark."""
        index = part_name(table, self.writer.addition.mark.definition)
        return [self._using(table, name, index), commenting(table, name, None, bare=True)]

    def _joining(self) -> Iterator[str]:
        """ONLY keeps the server from building an index, or from taking someone else's for a part of this one."""
        addition = self.writer.addition
        names = {addition.table: addition.name}
        yield self._on_only(addition.table, addition.name)
        part = Constraint(None, replace(self.key, index=self.bare), addition.where)
        for parent, partition, own_key in self.members():
            table = partition.name
            name = names[table] = own_key or self.names.choose(partition, part, addition)
            if not own_key and _is_leaf(partition):
                yield from self._using_part(table, name)
            elif not own_key:
                yield self._on_only(table, name)
            yield f"ALTER INDEX {beside(parent, names[parent])} ATTACH PARTITION {beside(table, name)}"
            yield from self._finishing_part(partition, name)
        message = f"{addition.table} has partitions that this plan does not know; plan again"
        yield provided(negated(is_built(addition.table, addition.name)), raising(message))

    def _finishing_part(self, partition: Table, name: str) -> list[str]:
        table = partition.name
        restores = bool(self.writer.addition.restores)
        texts = (c.comment for c in partition.constraints if c.comment and self._is_copy(c))
        comments = [commenting(table, name, text, bare=self.bare) for text in texts]
        return [*indexes.finishing(table, name, self.storage(table), restores=restores), *comments]

    def _restoring_parts(self) -> Iterator[str]:
        """What a person had given to one partition's index, for the databases that have that partition."""
        addition = self.writer.addition
        for partition in self.writer.schema.descendants(addition.table):
            for old in filter(self._is_copy, partition.constraints):
                table = partition.name
                name = old.name or ""
                statements = self._finishing_part(partition, name)
                if old.storage.options not in ((), addition.storage.options):
                    statements.append(f"ALTER INDEX {beside(table, name)} SET {indexes.options(old.storage)}")
                if statements or name != default_name(table.name, old, ()):
                    yield partitions.renaming_part(table, beside(addition.table, addition.name), name, statements)

    def _attaching(self) -> str:
        addition = self.writer.addition
        words = name_words(replace(self.key, index=self.bare))
        if self.bare:
            definition = literal(f" {indexes.index_definition(self.key, addition.where, self.writer.storage)}")
            using = "'ALTER INDEX ' || part.schema || part.draft || ' RENAME TO ' || name"
            on_only = f"'CREATE UNIQUE INDEX ' || name || ' ON ONLY ' || part.relid || {definition}"
        else:
            add = "'ALTER TABLE ONLY ' || part.relid || ' ADD CONSTRAINT ' || name"
            using = f"{add} || ' {self.kind} USING INDEX ' || part.draft || '{DEFERRABLE[self.key.deferrable]}'"
            on_only = f"{add} || {literal(f' {self._definition(addition.table)}')}"
        index = beside(addition.table, addition.name)
        return partitions.attaching(addition.table, index, addition.mark.definition, words, using, on_only)

    def _on_only(self, table: TableName, name: str) -> str:
        if self.bare:
            definition = indexes.index_definition(self.key, self.writer.addition.where, self.storage(table))
            return f"CREATE UNIQUE INDEX {quote(name)} ON ONLY {qualified(table)} {definition}"
        return f"ALTER TABLE ONLY {qualified(table)} ADD CONSTRAINT {quote(name)}\n    {self._definition(table)}"

    def _definition(self, table: TableName) -> str:
        definition = self.kind
        if self.key.nulls_equal:
            definition += " NULLS NOT DISTINCT"
        definition += f" ({quote_all(self.key.columns or ())}){indexes.parameters(self.key, self.storage(table))}"
        return definition + DEFERRABLE[self.key.deferrable]

    def members(self, parent: TableName | None = None) -> Iterator[_Member]:
        """The partitions at every level, each before its own."""
        schema = self.writer.schema
        parent = parent or self.writer.addition.table
        if not is_partitioned(schema, parent):
            return
        for partition in schema.descendants(parent):
            if parent not in partition.parents:
                continue
            if own := self._own_primary_key(partition):
                yield _Member(parent, partition, own.name)
            else:
                yield _Member(parent, partition, None)
                yield from self.members(partition.name)

    def _own_primary_key(self, partition: Table) -> Constraint | None:
        if not self.is_first_primary_key:
            return None
        own = next((c for c in partition.constraints if isinstance(c.condition, Unique) and c.condition.primary), None)
        if own and partition.primary_key != self.key.columns:
            raise SqlError(
                f"the partition {partition.name} has a primary key of its own, on ({', '.join(partition.primary_key)})",
                remedy="Drop that one first, or write this key as `unique` and `not_null`.",
            )
        return own


def _is_leaf(table: Table) -> bool:
    return table.kind != "partitioned"


def exclusion(writer: Writer, key: Exclusion) -> Procedure:
    addition = writer.addition
    definition = indexes.exclusion_definition(key, addition.where, writer.storage)
    hazards = [f"an exclusion constraint cannot be added online: it blocks {addition.table} while it is built"]
    if key.using == "gist" and {"=", "<>"} & set(key.operators):
        hazards.append("in an exclusion constraint, = and <> on plain values need the extension btree_gist")
    finishing = indexes.finishing(addition.table, addition.name, writer.storage, restores=bool(addition.restores))
    add = writer.enforce(*writer.add(definition), *finishing, purpose="add the constraint", hazards=tuple(hazards))
    return Procedure((replace(add, scans=True),))
