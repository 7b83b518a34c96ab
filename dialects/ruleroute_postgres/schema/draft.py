"""Tables as they stand part-way through DDL, changed as the server would change them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count

from ruleroute.model.conditions import Exclusion, ForeignKey, Predicate, Unique, expressions_of
from ruleroute.model.expression import Expression, Node, Op
from ruleroute.model.names import TableName
from ruleroute.model.schema import Column, Constraint, Table
from ruleroute_postgres.language.parser import DOTTED_NAME, parse_expression
from ruleroute_postgres.text import MAX_NAME_BYTES, clip, quote


@dataclass(eq=False)
class DraftTable:
    name: TableName
    columns: dict[str, Column] = field(default_factory=dict)
    constraints: list[Constraint] = field(default_factory=list)
    partitioned: bool = False
    children: list["DraftTable"] = field(default_factory=list)

    def family(self) -> Iterator["DraftTable"]:
        """The table and all that inherit from it or are its partitions."""
        yield self
        for child in self.children:
            yield from child.family()

    def constraint(self, name: str) -> Constraint | None:
        return next((constraint for constraint in self.constraints if constraint.name == name), None)

    def swap(self, old: Constraint, new: Constraint) -> None:
        self.constraints[self.constraints.index(old)] = new

    def finished(self) -> Table:
        if self.partitioned:
            return Table(self.name, self.columns, tuple(self.constraints), "partitioned")
        return Table(self.name, self.columns, tuple(self.constraints), "parent" if self.children else "table")


class Draft:
    def __init__(self) -> None:
        self.tables: dict[TableName, DraftTable] = {}
        # Views and the like, of which DDL does not spell out the columns.
        self.others: set[TableName] = set()

    def add_constraint(self, table: DraftTable, constraint: Constraint) -> None:
        condition = constraint.condition
        if isinstance(condition, ForeignKey) and not condition.parent_columns and condition.parent in self.tables:
            primary = self.tables[condition.parent].finished().primary_key
            constraint = replace(constraint, condition=replace(condition, parent_columns=primary))
        if isinstance(condition, Unique) and condition.primary:
            for member in table.family():
                for column in set(condition.columns or ()) & set(member.columns):
                    member.columns[column] = replace(member.columns[column], not_null=True)
        table.constraints.append(
            constraint if constraint.name else replace(constraint, name=self._name(table, constraint))
        )

    def drop_table(self, table: DraftTable) -> None:
        gone = {member.name for member in table.family()}
        self.tables = {name: other for name, other in self.tables.items() if name not in gone}
        for other in self.tables.values():
            other.children = [child for child in other.children if child.name not in gone]
            other.constraints = [c for c in other.constraints if not any(_refers(c, name) for name in gone)]

    def drop_column(self, table: DraftTable, column: str) -> None:
        for member in table.family():
            member.columns.pop(column, None)
            member.constraints = [c for c in member.constraints if column not in columns_of(c)]
        for other in self.tables.values():
            other.constraints = [c for c in other.constraints if not _refers(c, table.name, column)]

    def rename_table(self, table: DraftTable, new: TableName) -> None:
        old, table.name = table.name, new
        self.tables = {other.name: other for other in self.tables.values()}
        for other in self.tables.values():
            for constraint in other.constraints:
                if isinstance(key := constraint.condition, ForeignKey) and key.parent == old:
                    other.swap(constraint, replace(constraint, condition=replace(key, parent=new)))

    def rename_column(self, table: DraftTable, old: str, new: str) -> None:
        for member in table.family():
            columns = [_column_renamed(column, old, new) for column in member.columns.values()]
            member.columns = {column.name: column for column in columns}
            member.constraints = [_constraint_renamed(constraint, old, new) for constraint in member.constraints]
        for other in self.tables.values():
            for constraint in other.constraints:
                if isinstance(key := constraint.condition, ForeignKey) and key.parent == table.name:
                    renamed = tuple(new if column == old else column for column in key.parent_columns)
                    other.swap(constraint, replace(constraint, condition=replace(key, parent_columns=renamed)))

    def _name(self, table: DraftTable, constraint: Constraint) -> str:
        """The name that the server would choose."""
        match constraint.condition:
            case Unique(primary=True):
                middle, label = "", "pkey"
            case Unique(keys, index=is_index):
                middle, label = _key_words(keys), "idx" if is_index else "key"
            case Exclusion(keys):
                middle, label = _key_words(keys), "excl"
            case ForeignKey(columns):
                middle, label = "_".join(columns), "fkey"
            case _:
                read = columns_of(constraint)
                middle, label = read.pop() if len(read) == 1 else "", "check"
        neighbours = [other for other in self.tables.values() if other.name.schema == table.name.schema]
        taken = {c.name for other in neighbours for c in other.constraints} | {t.name.name for t in neighbours}
        candidates = (object_name(table.name.name, middle, f"{label}{number or ''}") for number in count())
        return next(name for name in candidates if name not in taken)


def object_name(first: str, second: str, label: str) -> str:
    """`first_second_label`, where the longer of the two gives way until the whole fits."""
    sizes = [len(first.encode()), len(second.encode())]
    while sum(sizes) > MAX_NAME_BYTES - len(label) - 1 - bool(second):
        sizes[sizes[0] <= sizes[1]] -= 1
    return "_".join(filter(None, [clip(first, sizes[0]), clip(second, sizes[1]), label]))


def _key_words(keys: tuple[Expression, ...]) -> str:
    words: list[str] = []
    for key in keys:
        word = _title(key.tree) or "expr"
        words.append(next(w for n in count() if (w := f"{word}{n or ''}") not in words))
    return "_".join(words)


def _title(node: Node) -> str | None:
    """What the server would call the expression as an output column."""
    if node.op in (Op.NAME, Op.CALL):
        return node.text
    if node.op is Op.CAST:
        return _title(node.args[0]) or node.args[1].text.removesuffix("[]")
    if node.op is Op.SPECIAL and node.text in ("collate", "element", "slice"):
        return _title(node.args[0])
    return "case" if node.op is Op.CASE else None


def columns_of(constraint: Constraint) -> set[str]:
    expressions = filter(None, [*expressions_of(constraint.condition), constraint.where])
    named = {node.text for expression in expressions for node in expression.tree.walk() if node.op is Op.NAME}
    return named | set(constraint.condition.columns if isinstance(constraint.condition, ForeignKey) else ())


def _refers(constraint: Constraint, table: TableName, column: str | None = None) -> bool:
    key = constraint.condition
    return isinstance(key, ForeignKey) and key.parent == table and (column is None or column in key.parent_columns)


def renamed(expression: Expression, old: str, new: str) -> Expression:
    sql = expression.sql
    starts = [node.start for node in expression.tree.walk() if node.op is Op.NAME and node.text == old]
    for start in sorted(starts, reverse=True):
        sql = sql[:start] + re.sub(DOTTED_NAME, lambda _: quote(new), sql[start:], count=1)
    return parse_expression(sql) if starts else expression


def _column_renamed(column: Column, old: str, new: str) -> Column:
    generated = column.generated and renamed(parse_expression(column.generated), old, new).sql
    return replace(column, name=new if column.name == old else column.name, generated=generated)


def _constraint_renamed(constraint: Constraint, old: str, new: str) -> Constraint:
    condition = constraint.condition
    match condition:
        case Predicate(expression):
            condition = replace(condition, expression=renamed(expression, old, new))
        case Unique(keys) | Exclusion(keys):
            condition = replace(condition, keys=tuple(renamed(key, old, new) for key in keys))
        case ForeignKey(columns):
            condition = replace(condition, columns=tuple(new if column == old else column for column in columns))
    return replace(constraint, condition=condition, where=constraint.where and renamed(constraint.where, old, new))
