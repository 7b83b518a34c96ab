"""Applies CREATE TABLE and ALTER TABLE."""

from dataclasses import dataclass, replace
from typing import Any

from pglast import ast
from pglast.enums import AlterTableType as Alter
from pglast.enums import ConstrType, TableLikeOption

from ruleroute.model.conditions import Exclusion, ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.expression import Op, SqlError
from ruleroute.model.schema import Column, Constraint
from ruleroute.rules.draft import DraftTable
from ruleroute_postgres.language.parser import parse_expression
from ruleroute_postgres.schema.constraints import bracketed_after, deferrable, names, printed, read_constraint
from ruleroute_postgres.schema.definitions import column_type, is_serial
from ruleroute_postgres.schema.naming import not_null_named
from ruleroute_postgres.schema.state import CREATE_FIRST, State
from ruleroute_postgres.schema.storage import cluster_on

# After a column's constraint, these are nodes of their own that qualify the one before.
_ATTRIBUTES = {
    ConstrType.CONSTR_ATTR_DEFERRABLE: ("deferrable", True),
    ConstrType.CONSTR_ATTR_DEFERRED: ("initdeferred", True),
    ConstrType.CONSTR_ATTR_NOT_ENFORCED: ("is_enforced", False),
}
# The commands that can bring or change a constraint.
CONSTRAINING = (Alter.AT_AddColumn, Alter.AT_AddConstraint, Alter.AT_SetNotNull, Alter.AT_AlterConstraint)


@dataclass
class TableStatement:
    """One statement about one table."""

    sql: str
    table: DraftTable
    state: State

    def create(self, node: Any) -> None:
        for parent in map(self.state.existing, node.inhRelations or ()):
            self.join(parent)
            for name, column in parent.columns.items():
                required = column.not_null or (name in self.table.columns and self.table.columns[name].not_null)
                self.table.columns[name] = replace(_uncommented(column), not_null=required)
        if node.ofTypename:
            self.table.columns |= self.state.composites.get(
                self.state.library.type_named(names(node.ofTypename.names)), {}
            )
        constraints: list[Constraint] = []
        for element in node.tableElts or ():
            if isinstance(element, ast.ColumnDef):
                constraints += self.add_column(element, [self.table])
            elif isinstance(element, ast.TableLikeClause):
                constraints += self.copy(self.state.existing(element.relation), element.options or 0)
            else:
                constraints.append(self.read(element, None))
        # A new table has no old rows, so NOT VALID means nothing here.
        self.add_all([replace(constraint, validated=constraint.enforced) for constraint in constraints])

    def add_all(self, constraints: list[Constraint]) -> None:
        """The primary key comes first and references last. Keys that say the same are merged."""
        kept: list[Constraint] = []
        for constraint in sorted(constraints, key=_turn):
            twin = next((other for other in kept if _same_index(other, constraint)), None)
            if twin is None:
                kept.append(constraint)
            elif twin.name is None:
                kept[kept.index(twin)] = replace(twin, name=constraint.name)
        for constraint in kept:
            self.state.add_constraint(self.table, constraint)

    def copy(self, model: DraftTable, options: int) -> list[Constraint]:
        for column in model.columns.values():
            copied = _uncommented(column)
            if not options & TableLikeOption.CREATE_TABLE_LIKE_DEFAULTS:
                copied = replace(copied, default=None, sequenced=False)
            if not options & TableLikeOption.CREATE_TABLE_LIKE_GENERATED:
                copied = replace(copied, generated=None)
            self.table.columns[column.name] = copied
        copies = [c for c in model.constraints if isinstance(c.condition, NotNull)]
        if options & TableLikeOption.CREATE_TABLE_LIKE_CONSTRAINTS:
            copies += (c for c in model.constraints if isinstance(c.condition, Predicate))
        if options & TableLikeOption.CREATE_TABLE_LIKE_INDEXES:
            copies += (replace(c, name=None) for c in model.constraints if isinstance(c.condition, Unique | Exclusion))
        return [replace(copy, comment=None) for copy in copies]

    def join(self, parent: DraftTable) -> None:
        if parent in self.table.family():
            raise SqlError(f"{self.table.name} cannot inherit from itself")
        parent.children.append(self.table)

    def leave(self, parent: DraftTable) -> None:
        """What it had from its parent becomes its own."""
        parent.children = [child for child in parent.children if child is not self.table]
        own = [(constraint.condition, constraint.where) for constraint in self.table.constraints]
        for constraint in parent.constraints:
            condition = constraint.condition
            passes_down = parent.partitioned or (isinstance(condition, Predicate) and condition.inherit)
            if passes_down and (condition, constraint.where) not in own:
                copy = replace(constraint, comment=None)
                if isinstance(condition, Unique | Exclusion):  # its index has a name of its own
                    copy = replace(copy, name=None)
                self.state.add_constraint(self.table, copy)

    def alter(self, command: Any, *, recurse: bool) -> None:
        table = self.table
        name = command.name
        definition = command.def_
        family = list(table.family()) if recurse else [table]
        match command.subtype:
            case Alter.AT_AddColumn if definition.colname not in table.columns:
                self.add_all(self.add_column(definition, family))
            case Alter.AT_DropColumn:
                generated = [c for c in table.columns.values() if c.generated and name in _columns_in(c.generated)]
                for column in (name, *(c.name for c in generated)):  # with CASCADE, or the DDL would have failed
                    self.state.drop_column(table, column)
            case Alter.AT_AlterColumnType:
                self.change(family, name, **column_type(self.state.library, definition))
            case Alter.AT_SetNotNull | Alter.AT_DropNotNull:
                self.set_not_null(family, name, command.subtype == Alter.AT_SetNotNull)
            case Alter.AT_ColumnDefault:
                self.change(family, name, **_default(definition))
            case Alter.AT_AddIdentity | Alter.AT_DropIdentity:
                self.change(family, name, sequenced=command.subtype == Alter.AT_AddIdentity)
            case Alter.AT_SetExpression | Alter.AT_DropExpression:
                formula = printed(definition) if definition else None
                self.change(family, name, generated=formula)
            case Alter.AT_AddConstraint:
                self.state.add_constraint(table, self.read(definition, None))
            case Alter.AT_DropConstraint:
                self.drop_constraint(family, name, missing_ok=command.missing_ok)
            case Alter.AT_ValidateConstraint:
                constraint = self.named(name)
                table.swap(constraint, replace(constraint, validated=True))
                if isinstance(constraint.condition, NotNull):
                    table.require(constraint.condition.column)
            case Alter.AT_AlterConstraint:
                self.alter_constraint(definition)
            case Alter.AT_ClusterOn | Alter.AT_DropCluster:
                cluster_on(table, name)
            case Alter.AT_DisableTrigAll:
                table.bypassed_keys = {
                    (owner, c.name)
                    for owner in self.state.tables.values()
                    for c in owner.constraints
                    if isinstance(c.condition, ForeignKey) and (owner is table or c.condition.parent == table.name)
                }
            case Alter.AT_EnableTrigAll:
                table.bypassed_keys = set()
            case Alter.AT_AttachPartition:
                replace(self, table=self.state.existing(definition.name)).join(table)
            case Alter.AT_DetachPartition:
                replace(self, table=self.state.existing(definition.name)).leave(table)
            case Alter.AT_AddInherit:
                self.join(self.state.existing(definition))
            case Alter.AT_DropInherit:
                self.leave(self.state.existing(definition))

    def named(self, name: str) -> Constraint:
        if (constraint := self.table.constraint(name)) is None:
            raise SqlError(f"{self.table.name} has no constraint {name} at this point", 0, CREATE_FIRST)
        return constraint

    def drop_constraint(self, family: list[DraftTable], name: str, *, missing_ok: bool) -> None:
        if not self.table.constraint(name) and (column := not_null_named(self.table, name)):
            self.set_not_null(family, column, False)
        elif self.table.constraint(name) or not missing_ok:
            constraint = self.named(name)
            self.state.drop_constraint(self.table, constraint)
            if isinstance(constraint.condition, NotNull):
                self.set_not_null(family, constraint.condition.column, False)

    def alter_constraint(self, change: Any) -> None:
        constraint = self.named(change.conname)
        key = constraint.condition
        if not isinstance(key, ForeignKey):
            raise SqlError("only a foreign key's ALTER CONSTRAINT is understood")
        if change.alterDeferrability:
            key = replace(key, deferrable=deferrable(change))
        enforced = change.is_enforced if change.alterEnforceability else key.enforced
        validated = enforced if change.alterEnforceability else constraint.validated
        key = replace(key, enforced=enforced)
        self.table.swap(constraint, replace(constraint, condition=key, validated=validated, enforced=enforced))

    def set_not_null(self, family: list[DraftTable], column: str, required: bool) -> None:
        self.change(family, column, not_null=required)
        if not required:
            self.change(family, column, not_null_name=None, not_null_comment=None)
        for constraint in [c for c in self.table.constraints if c.condition == NotNull(column)]:
            self.table.constraints.remove(constraint)
            if required:
                self.table.constraints.append(replace(constraint, validated=True))

    def change(self, family: list[DraftTable], column: str, **changes: Any) -> None:
        if any(column not in member.columns for member in family):
            raise SqlError(f"{self.table.name} has no column {column} at this point", 0, CREATE_FIRST)
        for member in family:
            member.columns[column] = replace(member.columns[column], **changes)

    def add_column(self, definition: Any, family: list[DraftTable]) -> list[Constraint]:
        """Returns the column's constraints, which must wait for the table's other columns."""
        name = definition.colname
        if definition.typeName:  # a partition's column has only options
            serial = is_serial(definition.typeName)
            typed = column_type(self.state.library, definition)
            for member in family:
                not_null = serial or (name in member.columns and member.columns[name].not_null)
                member.columns[name] = Column(name, not_null=not_null, sequenced=serial, **typed)
        pending: list[Any] = []
        for node in definition.constraints or ():
            if node.contype == ConstrType.CONSTR_DEFAULT:
                self.change(family, name, **_default(node.raw_expr))
            elif node.contype == ConstrType.CONSTR_IDENTITY:
                self.change(family, name, sequenced=True, not_null=True)
            elif node.contype == ConstrType.CONSTR_GENERATED:
                self.change(family, name, generated=bracketed_after(self.sql, node.location, "AS"))
            elif node.contype in _ATTRIBUTES and pending:
                setattr(pending[-1], *_ATTRIBUTES[node.contype])
            elif not node.contype.name.startswith(("CONSTR_ATTR", "CONSTR_NULL")):
                pending.append(node)
        return [self.read(node, name) for node in pending]

    def read(self, node: Any, column: str | None) -> Constraint:
        constraint = read_constraint(node, self.sql, column, self.state.table_of)
        if not node.indexname or not isinstance(key := constraint.condition, Unique):
            return constraint
        index = self.named(node.indexname)
        self.table.constraints.remove(index)
        if isinstance(index.condition, Unique):
            key = replace(index.condition, index=False, primary=key.primary, deferrable=key.deferrable)
        return replace(constraint, name=constraint.name or index.name, condition=key, storage=index.storage)


def _turn(constraint: Constraint) -> int:
    key = constraint.condition
    if isinstance(key, Unique) and key.primary:
        return 0
    return 2 if isinstance(key, ForeignKey) else 1


def _uncommented(column: Column) -> Column:
    return replace(column, comment=None, not_null_name=None, not_null_comment=None)


def _columns_in(sql: str) -> set[str]:
    return {node.text for node in parse_expression(sql).tree.walk() if node.op is Op.NAME}


def _same_index(first: Constraint, second: Constraint) -> bool:
    one = first.condition
    other = second.condition
    if isinstance(one, Unique) and isinstance(other, Unique) and not one.index:
        return replace(one, primary=False) == replace(other, primary=False) and first.where == second.where
    return isinstance(one, Exclusion) and (one, first.where) == (other, second.where)


def _default(node: Any) -> dict[str, Any]:
    sql = printed(node) if node else None
    return {"default": sql, "sequenced": "nextval(" in (sql or "")}
