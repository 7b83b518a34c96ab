"""The steps for constraints that rest on an index.

An index is built under a draft name, so that what a failed build leaves is known to be ours. One that cannot be
put in place at once (a primary key's, or a partition's) waits under a second name, with a mark.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ruleroute.model.conditions import Exclusion, Unique
from ruleroute.model.expression import Expression, SqlError
from ruleroute.model.marks import draft_name
from ruleroute.model.names import TableName
from ruleroute.model.schema import Constraint, Table
from ruleroute.model.steps import Phase, Procedure, Step
from ruleroute_postgres.conditions import index_keys
from ruleroute_postgres.rollout.lookups import has_index, has_primary_key, marked
from ruleroute_postgres.rollout.names import IndexNames
from ruleroute_postgres.rollout.writer import (
    ACCESS_EXCLUSIVE,
    DEFERRABLE,
    SHARE_UPDATE_EXCLUSIVE,
    Writer,
    adding,
    beside,
    commenting,
    is_bare,
    is_partitioned,
    provided,
    raising,
    step,
)
from ruleroute_postgres.text import qualified, quote, quote_all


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
        members = (
            [table] if whole else [member.name for _, member, own in self.members() if _is_leaf(member) and not own]
        )
        prepare = tuple(step for member in members for step in self.prepare(member))
        if addition.succeeds:
            return Procedure(prepare, referable=whole)
        hazards = tuple(
            f"the primary key of {member.name} becomes a part of this one, and would be dropped with it"
            for _, member, own in self.members()
            if own
        )
        # A primary key comes last, since it would scan for NULLs before the NOT NULLs are in place.
        phase = Phase.VALIDATE if self.key.primary else Phase.GUARD
        place = step(
            table, writer.rule, phase, f"put {addition.name} in place", self.missing, *self.placing(), hazards=hazards
        )
        return Procedure(prepare, (place,), referable=whole) if self.key.primary else Procedure((*prepare, place))

    @property
    def bare(self) -> bool:
        return is_bare(self.key, self.writer.addition.where)

    @property
    def missing(self) -> str:
        addition = self.writer.addition
        if self.key.primary and not (addition.succeeds or addition.restores):
            return f"NOT {has_primary_key(addition.table, self.key.columns or ())}"
        return self.writer.missing

    @property
    def index_definition(self) -> str:
        return index_definition(self.key, self.writer.addition.where)

    @property
    def kind(self) -> str:
        return "PRIMARY KEY" if self.key.primary else "UNIQUE"

    def build(self, table: TableName, missing: str) -> list[Step]:
        addition = self.writer.addition
        draft = draft_name(table, addition.mark.definition)
        if any(part.name == draft and part.constraint.enforced for part in addition.begun):
            return []
        clear = f"DROP INDEX CONCURRENTLY IF EXISTS {beside(table, draft)}"
        create = f"CREATE UNIQUE INDEX CONCURRENTLY {draft}\n    ON {qualified(table)} {self.index_definition}"
        when = f"{missing}\nAND NOT {has_index(table, draft, None, 'indisvalid')}"
        hazards = ("until the key is in place, its index checks each row at once, not deferred",) * bool(
            self.key.deferrable
        )
        build = step(
            table,
            self.writer.rule,
            Phase.GUARD,
            "build the index",
            when,
            clear,
            create,
            lock=SHARE_UPDATE_EXCLUSIVE,
            scans=True,
            hazards=hazards,
        )
        return [replace(build, blind=build.statements, cleanup=clear, obstacle=self._has_duplicates(table))]

    def _has_duplicates(self, table: TableName) -> str:
        parts, where = ", ".join(f"({part.sql})" for part in self.key.keys), self.writer.addition.where
        tests = [*([f"({where.sql})"] if where else []), *[f"num_nulls({parts}) = 0"] * (not self.key.nulls_equal)]
        rows = f"ONLY {qualified(table)} WHERE {' AND '.join(tests) or 'true'}"
        return f"EXISTS (SELECT FROM {rows} GROUP BY {parts} HAVING count(*) > 1)"

    def prepare(self, table: TableName) -> list[Step]:
        mark = self.writer.addition.mark
        name = part_name(table, mark.definition)
        if any(part.name == name for part in self.writer.addition.begun):
            return []
        missing = f"{self.missing}\nAND NOT {has_index(table, name, marked(mark.any_rollout))}"
        statements = (
            f"ALTER INDEX {beside(table, draft_name(table, mark.definition))} RENAME TO {name}",
            commenting(table, name, str(replace(mark, part=True)), bare=True),
        )
        keep = step(
            table,
            self.writer.rule,
            Phase.GUARD,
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
        if is_partitioned(self.writer.schema, table):
            statements = list(self._joining())
        elif self.key.primary:
            statements = self._using(table, addition.name, part_name(table, addition.mark.definition))
        else:
            statements = self._using(table, addition.name, draft_name(table, addition.mark.definition))[:1]
        comment = [commenting(table, addition.name, addition.comment, bare=self.bare)] if addition.comment else []
        return [*self.writer.make_way, *statements, *comment]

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
        said = f"{addition.table} has partitions that this plan does not know; plan again"
        yield provided(has_index(addition.table, addition.name, None, "NOT indisvalid"), raising(said))

    def _on_only(self, table: TableName, name: str) -> str:
        if self.bare:
            return f"CREATE UNIQUE INDEX {quote(name)} ON ONLY {qualified(table)} {self.index_definition}"
        definition = self.kind + " NULLS NOT DISTINCT" * self.key.nulls_equal
        definition += f" ({quote_all(self.key.columns or ())}){_included(self.key)}{DEFERRABLE[self.key.deferrable]}"
        return f"ALTER TABLE ONLY {qualified(table)} ADD CONSTRAINT {quote(name)}\n    {definition}"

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


def _included(key: Unique | Exclusion) -> str:
    return f" INCLUDE ({quote_all(key.include)})" if key.include else ""


def index_definition(key: Unique, where: Expression | None) -> str:
    listed = f"({', '.join(index_keys(key))}){_included(key)}"
    return listed + " NULLS NOT DISTINCT" * key.nulls_equal + (f" WHERE {where.sql}" if where else "")


def exclusion_definition(key: Exclusion, where: Expression | None) -> str:
    pairs = zip(index_keys(key), key.operators, strict=True)
    return (
        f"EXCLUDE USING {quote(key.using)} ({', '.join(f'{part} WITH {operator}' for part, operator in pairs)})"
        + _included(key)
        + (f" WHERE ({where.sql})" if where else "")
        + DEFERRABLE[key.deferrable]
    )


def exclusion(writer: Writer, key: Exclusion) -> Procedure:
    definition = exclusion_definition(key, writer.addition.where)
    hazards = [f"an exclusion constraint cannot be added online: it blocks {writer.addition.table} while it is built"]
    if key.using == "gist" and {"=", "<>"} & set(key.operators):
        hazards.append("in an exclusion constraint, = and <> on plain values need the extension btree_gist")
    add = writer.guard(*writer.add(definition), purpose="add the constraint", hazards=tuple(hazards))
    return Procedure((replace(add, scans=True),))
