"""The steps for constraints that rest on an index.

An index is built under a draft name, so that what a failed build leaves is known to be ours. One that cannot be
put in place at once (a primary key's, or a partition's) waits under a second name, with a mark.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ruleroute.model.conditions import Exclusion, Unique
from ruleroute.model.expression import SqlError
from ruleroute.model.marks import draft_name
from ruleroute.model.names import TableName
from ruleroute.model.schema import Constraint, Storage, Table
from ruleroute.model.steps import Phase, Procedure, Step
from ruleroute_postgres.rollout import indexes, partitions
from ruleroute_postgres.rollout.calls import Conjunction, negated
from ruleroute_postgres.rollout.lookups import has_index, has_primary_key, is_built
from ruleroute_postgres.rollout.names import IndexNames
from ruleroute_postgres.rollout.writer import (
    ACCESS_EXCLUSIVE,
    DEFERRABLE,
    SHARE_UPDATE_EXCLUSIVE,
    Writer,
    adding,
    beside,
    commenting,
    dropping_index,
    is_bare,
    is_partitioned,
    provided,
    raising,
    step,
)
from ruleroute_postgres.schema.naming import default_name, name_words
from ruleroute_postgres.text import literal, qualified, quote, quote_all


def part_name(table: TableName, definition: str) -> str:
    return draft_name(table, definition).replace("_", "_part_")


@dataclass(frozen=True)
class Key:
    writer: Writer
    key: Unique
    names: IndexNames

    def procedure(self) -> Procedure:
        addition, writer, table = self.writer.addition, self.writer, self.writer.addition.table
        whole = not is_partitioned(writer.schema, table)
        if whole and not self.key.primary:
            lock = SHARE_UPDATE_EXCLUSIVE if self.bare else ACCESS_EXCLUSIVE
            place = writer.guard(*self.placing(), purpose=f"put {addition.name} in place", lock=lock)
            return Procedure((*self.build(table, self.missing), place))
        prepare = self.prepare_all()
        if addition.succeeds:
            return Procedure(prepare, self.catch_up(), referable=whole)
        hazards = tuple(
            f"the primary key of {member.name} becomes a part of this one, and would be dropped with it"
            for _, member, own in self.members()
            if own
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
        members = [member.name for _, member, own in self.members() if _is_leaf(member) and not own]
        return tuple(step for member in members for step in self.prepare(member))

    def catch_up(self) -> tuple[Step, ...]:
        """Partitions may have been added between the two halves."""
        return self.prepare_all() if self.finds_partitions else ()

    @property
    def bare(self) -> bool:
        return is_bare(self.key, self.writer.addition.where)

    @property
    def missing(self) -> str:
        addition = self.writer.addition
        if self.key.primary and not (addition.succeeds or addition.restores):
            return negated(has_primary_key(addition.table, self.key.columns or ()))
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

    def build(self, table: TableName, missing: str) -> list[Step]:
        addition = self.writer.addition
        draft = draft_name(table, addition.mark.definition)
        if any(part.name == draft and part.constraint.enforced for part in self.writer.begun):
            return []
        clear = dropping_index(table, draft, concurrently=True)
        create = indexes.building(table, draft, self.key, addition.where, self.storage(table))
        build = self._building(table, Conjunction(missing, negated(is_built(table, draft))), clear, create)
        return [replace(build, cleanup=clear)]

    def _build_on_partitions(self) -> Step:
        addition = self.writer.addition
        find = (
            partitions.without_primary_key if self.key.primary and not addition.succeeds else partitions.without_index
        )
        statements = indexes.building_on_partition(self.key, addition.where, self.writer.storage)
        build = self._building(addition.table, self.missing, *statements)
        return replace(
            build, purpose="build each partition's index", partitions=find(addition.table, addition.mark.definition)
        )

    def _building(self, table: TableName, when: str, *statements: str) -> Step:
        rule, hazards = self.writer.rule, []
        if (lost := self.writer.addition.storage.tablespace) and not self.writer.storage.tablespace:
            hazards.append(f"the new index goes into the default tablespace, and not into {lost}")
        if self.key.deferrable:
            hazards.append("until the key is in place, its index checks each row at once, not deferred")
        build = step(
            table, rule, Phase.ENFORCE, "build the index", when, *statements, lock=SHARE_UPDATE_EXCLUSIVE, scans=True
        )
        return replace(build, hazards=tuple(hazards), obstacle=self._has_duplicates(table))

    def _has_duplicates(self, table: TableName) -> str:
        parts, where = ", ".join(f"({part.sql})" for part in self.key.keys), self.writer.addition.where
        tests = [*([f"({where.sql})"] if where else []), *[f"num_nulls({parts}) = 0"] * (not self.key.nulls_equal)]
        rows = f"ONLY {qualified(table)} WHERE {' AND '.join(tests) or 'true'}"
        return f"EXISTS (SELECT FROM {rows} GROUP BY {parts} HAVING count(*) > 1)"

    def prepare(self, table: TableName) -> list[Step]:
        mark = self.writer.addition.mark
        name = part_name(table, mark.definition)
        if any(part.name == name for part in self.writer.begun):
            return []
        missing = Conjunction(self.missing, negated(has_index(table, name, mark.any_rollout)))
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

    def placing(self) -> list[str]:
        """The statements that make the prepared indexes the key. None of them scans."""
        addition, table = self.writer.addition, self.writer.addition.table
        if self.finds_partitions:
            statements = [self._on_only(table, addition.name), self._attaching(), *self._restoring_parts()]
        elif is_partitioned(self.writer.schema, table):
            statements = list(self._joining())
        elif self.key.primary:
            statements = self._using(table, addition.name, part_name(table, addition.mark.definition))
        else:
            statements = self._using(table, addition.name, draft_name(table, addition.mark.definition))[:1]
        statements += indexes.finishing(table, addition.name, self.writer.storage, restores=bool(addition.restores))
        return [*self.writer.make_way, *statements, *self.writer.comments()]

    def _using(self, table: TableName, name: str, index: str) -> list[str]:
        if self.bare:
            taking = f"ALTER INDEX {beside(table, index)} RENAME TO {quote(name)}"
        else:
            (taking,) = adding(table, name, f"{self.kind} USING INDEX {index}{DEFERRABLE[self.key.deferrable]}", None)
        return [taking, commenting(table, name, None, bare=True)]

    def _joining(self) -> Iterator[str]:
        """ONLY keeps the server from building an index, or from taking someone else's for a part of this one."""
        addition = self.writer.addition
        names = {addition.table: addition.name}
        yield self._on_only(addition.table, addition.name)
        for parent, member, own in self.members():
            table, shape = member.name, replace(self.key, index=self.bare)
            name = names[table] = own or self.names.choose(member, Constraint(None, shape, addition.where), addition)
            if not own and _is_leaf(member):
                yield from self._using(table, name, part_name(table, addition.mark.definition))
            elif not own:
                yield self._on_only(table, name)
            yield f"ALTER INDEX {beside(parent, names[parent])} ATTACH PARTITION {beside(table, name)}"
            yield from self._finishing_part(member, name)
        said = f"{addition.table} has partitions that this plan does not know; plan again"
        yield provided(negated(is_built(addition.table, addition.name)), raising(said))

    def _finishing_part(self, partition: Table, name: str) -> list[str]:
        table, restores = partition.name, bool(self.writer.addition.restores)
        said = (c.comment for c in partition.constraints if c.comment and self._is_copy(c))
        comments = [commenting(table, name, text, bare=self.bare) for text in said]
        return [*indexes.finishing(table, name, self.storage(table), restores=restores), *comments]

    def _restoring_parts(self) -> Iterator[str]:
        """What a person had given to one partition's index, for the databases that have that partition."""
        addition = self.writer.addition
        for partition in self.writer.schema.descendants(addition.table):
            for old in filter(self._is_copy, partition.constraints):
                table, name = partition.name, old.name or ""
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
        definition = self.kind + " NULLS NOT DISTINCT" * self.key.nulls_equal
        definition += f" ({quote_all(self.key.columns or ())}){indexes.parameters(self.key, self.storage(table))}"
        return definition + DEFERRABLE[self.key.deferrable]

    def members(self, parent: TableName | None = None) -> Iterator[tuple[TableName, Table, str | None]]:
        """Each partition with its parent, and the name of a primary key of its own, which has to be its part."""
        addition, schema = self.writer.addition, self.writer.schema
        parent = parent or addition.table
        for member in schema.descendants(parent) if is_partitioned(schema, parent) else ():
            if parent not in member.parents:
                continue
            keys = (c for c in member.constraints if isinstance(c.condition, Unique) and c.condition.primary)
            own = next(keys, None) if self.key.primary and not (addition.succeeds or addition.restores) else None
            if own and member.primary_key != self.key.columns:
                raise SqlError(
                    f"the partition {member.name} has a primary key of its own, on ({', '.join(member.primary_key)})",
                    remedy="Drop that one first, or write this key as `unique` and `not_null`.",
                )
            yield parent, member, own.name if own else None
            yield from () if own else self.members(member.name)


def _is_leaf(table: Table) -> bool:
    return table.kind != "partitioned"


def exclusion(writer: Writer, key: Exclusion) -> Procedure:
    addition = writer.addition
    definition = indexes.exclusion_definition(key, addition.where, writer.storage)
    hazards = [f"an exclusion constraint cannot be added online: it blocks {addition.table} while it is built"]
    if key.using == "gist" and {"=", "<>"} & set(key.operators):
        hazards.append("in an exclusion constraint, = and <> on plain values need the extension btree_gist")
    finishing = indexes.finishing(addition.table, addition.name, writer.storage, restores=bool(addition.restores))
    add = writer.guard(*writer.add(definition), *finishing, purpose="add the constraint", hazards=tuple(hazards))
    return Procedure((replace(add, scans=True),))
