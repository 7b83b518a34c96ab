"""Applies CREATE TABLE and ALTER TABLE to a draft."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from pglast import ast
from pglast.enums import AlterTableType as Alter
from pglast.enums import ConstrType

from ruleroute.model.conditions import Unique
from ruleroute.model.expression import SqlError
from ruleroute.model.names import TableName
from ruleroute.model.schema import Column
from ruleroute_postgres.language.library import Library
from ruleroute_postgres.schema.constraints import bracketed_after, names, printed, read_constraint
from ruleroute_postgres.schema.definitions import is_serial, type_of
from ruleroute_postgres.schema.draft import Draft, DraftTable
from ruleroute_postgres.text import quote

# After a column's constraint, these are nodes of their own that qualify the one before.
_ATTRIBUTES = {
    ConstrType.CONSTR_ATTR_DEFERRABLE: ("deferrable", True),
    ConstrType.CONSTR_ATTR_DEFERRED: ("initdeferred", True),
    ConstrType.CONSTR_ATTR_NOT_ENFORCED: ("skip_validation", True),
}


@dataclass
class TableStatement:
    """One statement about one table."""

    sql: str
    table: DraftTable
    draft: Draft
    library: Library
    table_of: Callable[[Any], TableName]

    def create(self, node: Any) -> None:
        for parent in map(self.existing, node.inhRelations or ()):
            parent.children.append(self.table)
            self.table.columns |= parent.columns
        pending = []
        for element in node.tableElts or ():
            if isinstance(element, ast.ColumnDef):
                pending += self.add_column(element, [self.table])
            elif isinstance(element, ast.TableLikeClause):
                for column in self.existing(element.relation).columns.values():
                    self.table.columns[column.name] = replace(column, default=None, generated=None, sequenced=False)
            else:
                pending.append((element, None))
        # A table may refer to a key of its own that is written further down.
        for constraint, column_name in sorted(pending, key=lambda pair: pair[0].contype == ConstrType.CONSTR_FOREIGN):
            self.add_constraint(constraint, column_name)

    def alter(self, command: Any, *, recurse: bool) -> None:
        table, name, definition = self.table, command.name, command.def_
        family = list(table.family()) if recurse else [table]
        match command.subtype:
            case Alter.AT_AddColumn if not (command.missing_ok and definition.colname in table.columns):
                for constraint, column in self.add_column(definition, family):
                    self.add_constraint(constraint, column)
            case Alter.AT_DropColumn:
                self.draft.drop_column(table, name)
            case Alter.AT_AlterColumnType:
                self.change(family, name, **self.typed(definition))
            case Alter.AT_SetNotNull | Alter.AT_DropNotNull:
                self.change(family, name, not_null=command.subtype == Alter.AT_SetNotNull)
            case Alter.AT_ColumnDefault:
                self.change(family, name, **_default(definition))
            case Alter.AT_AddIdentity | Alter.AT_DropIdentity:
                self.change(family, name, sequenced=command.subtype == Alter.AT_AddIdentity)
            case Alter.AT_SetExpression | Alter.AT_DropExpression:
                self.change(family, name, generated=definition and printed(definition))
            case Alter.AT_AddConstraint:
                self.add_constraint(definition, None)
            case Alter.AT_DropConstraint:
                table.constraints = [constraint for constraint in table.constraints if constraint.name != name]
            case Alter.AT_ValidateConstraint if constraint := table.constraint(name):
                table.swap(constraint, replace(constraint, validated=True))
            case Alter.AT_AttachPartition:
                table.children.append(self.existing(definition.name))
            case Alter.AT_AddInherit:
                self.existing(definition).children.append(table)

    def existing(self, relation: Any) -> DraftTable:
        if (name := self.table_of(relation)) not in self.draft.tables:
            raise SqlError(f"the DDL has not created a table {name} by this point", relation.location, CREATE_FIRST)
        return self.draft.tables[name]

    def change(self, family: list[DraftTable], column: str, **changes: Any) -> None:
        if column not in self.table.columns:
            raise SqlError(f"{self.table.name} has no column {column} at this point", 0, CREATE_FIRST)
        for member in family:
            member.columns[column] = replace(member.columns[column], **changes)

    def typed(self, definition: Any) -> dict[str, Any]:
        key, sql = type_of(self.library, definition.typeName)
        collation = names(definition.collClause.collname) if definition.collClause else ()
        return {
            "type": key,
            "storage": self.library.storage(key, sql),
            "composite": self.library.is_composite(key),
            "collation": ".".join(quote(part) for part in collation if part not in ("pg_catalog", "default")) or None,
        }

    def add_column(self, definition: Any, family: list[DraftTable]) -> list[tuple[Any, str | None]]:
        """Returns the column's constraints, which must wait for the table's other columns."""
        name = definition.colname
        for member in family if definition.typeName else ():  # a partition's column has only options
            serial = is_serial(definition.typeName)
            not_null = serial or (name in member.columns and member.columns[name].not_null)
            member.columns[name] = Column(name, not_null=not_null, sequenced=serial, **self.typed(definition))
        pending: list[tuple[Any, str | None]] = []
        for node in definition.constraints or ():
            if node.contype == ConstrType.CONSTR_DEFAULT:
                self.change(family, name, **_default(node.raw_expr))
            elif node.contype == ConstrType.CONSTR_IDENTITY:
                self.change(family, name, sequenced=True, not_null=True)
            elif node.contype == ConstrType.CONSTR_GENERATED:
                self.change(family, name, generated=bracketed_after(self.sql, node.location, "AS"))
            elif node.contype in _ATTRIBUTES and pending:
                setattr(pending[-1][0], *_ATTRIBUTES[node.contype])
            elif not node.contype.name.startswith("CONSTR_ATTR"):
                pending.append((node, name))
        return pending

    def add_constraint(self, node: Any, column: str | None) -> None:
        if node.contype == ConstrType.CONSTR_NOTNULL:
            self.change(list(self.table.family()), column or node.keys[0].sval, not_null=not node.skip_validation)
        elif constraint := read_constraint(node, self.sql, column, self.table_of):
            index = self.table.constraint(node.indexname) if node.indexname else None
            if index and isinstance(index.condition, Unique) and isinstance(constraint.condition, Unique):
                self.table.constraints.remove(index)
                key = replace(constraint.condition, keys=index.condition.keys, nulls_equal=index.condition.nulls_equal)
                constraint = replace(constraint, name=constraint.name or index.name, condition=key)
            self.draft.add_constraint(self.table, constraint)


CREATE_FIRST = "Give the file that creates it first."


def _default(node: Any) -> dict[str, Any]:
    sql = printed(node) if node else None
    return {"default": sql, "sequenced": "nextval(" in (sql or "")}
