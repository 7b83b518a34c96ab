"""DDL for a person to read and run. It blocks as little as a rollout does, but bears no mark and is not resumable."""

from dataclasses import dataclass, replace

from ruleroute.model.conditions import Exclusion, ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.names import TableName
from ruleroute.model.schema import Constraint, Schema
from ruleroute.model.steps import Addition
from ruleroute_postgres.audits.retyping import PostgresRetyping
from ruleroute_postgres.migrations.plan import indexes, references
from ruleroute_postgres.migrations.plan.writer import DEFERRABLE, adding, beside, dropping, is_bare, is_partitioned
from ruleroute_postgres.sql.conditions import assertion
from ruleroute_postgres.sql.text import qualified, quote


@dataclass(frozen=True)
class PostgresRepairs:
    schema: Schema

    def add(self, addition: Addition) -> list[str]:
        table = addition.table
        name = addition.name
        where = addition.where
        match addition.condition:
            case Unique() as key:
                return self._key(addition, key)
            case Exclusion() as exclusion:
                return [adding(table, name, indexes.exclusion_definition(exclusion, where))]
            case ForeignKey() as reference if is_partitioned(self.schema, table):
                return [adding(table, name, references.definition_of(reference))]
            case ForeignKey() as reference:
                definition = references.definition_of(reference)
            case NotNull() | Predicate() as test:
                definition = f"CHECK ({assertion(test, where, self.schema.tables.get(table))})"
                if isinstance(test, Predicate) and not test.inherit:
                    definition += " NO INHERIT"
        statements = [adding(table, name, f"{definition} NOT VALID"), _validating(table, name)]
        if isinstance(required := addition.condition, NotNull) and where is None:
            statements += (
                f"ALTER TABLE {qualified(table)} ALTER {quote(required.column)} SET NOT NULL",
                dropping(table, name),
            )
        return statements

    def _key(self, addition: Addition, key: Unique) -> list[str]:
        table = addition.table
        name = addition.name
        bare = is_bare(key, addition.where)
        partitioned = is_partitioned(self.schema, table)
        kind = "PRIMARY KEY" if key.primary else "UNIQUE"
        if partitioned and not bare:
            listed = indexes.index_definition(key, None).removesuffix(" NULLS NOT DISTINCT")
            if key.nulls_equal:
                kind += " NULLS NOT DISTINCT"
            return [adding(table, name, f"{kind} {listed}{DEFERRABLE[key.deferrable]}")]
        create = "CREATE UNIQUE INDEX" if partitioned else "CREATE UNIQUE INDEX CONCURRENTLY"
        index = f"{create} {quote(name)}\n    ON {qualified(table)} {indexes.index_definition(key, addition.where)}"
        using = f"{kind} USING INDEX {quote(name)}{DEFERRABLE[key.deferrable]}"
        return [index] if bare else [index, adding(table, name, using)]

    def drop(self, table: TableName, constraint: Constraint) -> list[str]:
        condition = constraint.condition
        name = constraint.name or ""
        if isinstance(condition, NotNull):
            return [f"ALTER TABLE {qualified(table)} ALTER {quote(condition.column)} DROP NOT NULL"]
        if is_bare(condition, constraint.where):
            drop = "DROP INDEX" if is_partitioned(self.schema, table) else "DROP INDEX CONCURRENTLY"
            return [f"{drop} {beside(table, name)}"]
        return [dropping(table, name)]

    def enforce(self, table: TableName, constraint: Constraint) -> list[str]:
        condition = constraint.condition
        name = constraint.name
        if isinstance(condition, NotNull):
            return [f"ALTER TABLE {qualified(table)} ALTER {quote(condition.column)} SET NOT NULL"]
        assert name
        if isinstance(condition, Unique | Exclusion):
            # A partitioned table's index is valid once each partition has its own, which no one statement brings.
            if is_partitioned(self.schema, table):
                return []
            return [f"REINDEX INDEX CONCURRENTLY {beside(table, name)}"]
        if constraint.enforced:
            return [_validating(table, name)]
        if isinstance(condition, ForeignKey):
            return [f"ALTER TABLE {qualified(table)} ALTER CONSTRAINT {quote(name)} ENFORCED"]
        definition = f"CHECK ({condition.expression.sql})"
        if not condition.inherit:
            definition += " NO INHERIT"
        return [_instead(table, name, adding(table, name, f"{definition} NOT VALID")), _validating(table, name)]

    def add_once(self, addition: Addition) -> list[str]:
        """Only an index can be made IF NOT EXISTS, and a foreign key needs no more."""
        key = addition.condition
        assert isinstance(key, Unique)
        (index,) = self._key(addition, replace(key, index=True))
        name = f" {quote(addition.name)}\n"
        return [index.replace(name, f" IF NOT EXISTS{name}", 1)]

    def remake(self, addition: Addition, old: Constraint) -> list[str]:
        first, *rest = self.add(addition)
        return [_instead(addition.table, addition.name, first), *rest]

    def beside(self, key: ForeignKey) -> ForeignKey | None:
        """ON UPDATE takes no list of columns, and so would set them all."""
        return None if key.on_update in ("set null", "set default") else key

    @property
    def types(self) -> PostgresRetyping:
        return PostgresRetyping(self.schema)


def _instead(table: TableName, name: str, added: str) -> str:
    """In one statement, so that the old one stays if the new one is refused."""
    return f"{dropping(table, name)},\n   {added.removeprefix(f'ALTER TABLE {qualified(table)}')}"


def _validating(table: TableName, name: str) -> str:
    return f"ALTER TABLE {qualified(table)} VALIDATE CONSTRAINT {quote(name)}"
