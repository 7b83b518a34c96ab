"""Works out, by SQL's scoping rules, which row each column name in a tree belongs to."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from ruleroute.model.expression import Node, Op
from ruleroute.model.names import TableName, spelled
from ruleroute.model.schema import Schema

# Type by column name; None when the columns are not known.
Columns = Mapping[str, str] | None


@dataclass
class Binder:
    """Turns NAME nodes into OWN and INNER ones, and gives every TABLE its schema."""

    row_name: str
    row: Columns
    schema: Schema
    default_schema: str
    name_key: Callable[[str], str] = str
    # The NAME nodes that belong to nothing, with the columns among which they were looked for.
    unknown: list[tuple[Node, Columns]] = field(default_factory=list)

    def bind(self, node: Node, scopes: tuple[Mapping[str, Columns], ...] = ()) -> Node:
        if node.op is Op.NAME:
            return self._column(node, scopes)
        if node.op is Op.TABLE:
            table = self._table(node)
            return replace(node, name=(table.schema, table.name))
        if node.op is Op.SELECT:
            scope: dict[str, Columns] = {}
            self._collect(node.clauses().get("from", ()), scope)
            return node.with_args(tuple(self._bind_clause(part, scope, scopes) for part in node.args))
        if not node.args:
            return node
        return node.with_args(tuple(self.bind(arg, scopes) for arg in node.args))

    def _bind_clause(self, part: Node, scope: dict[str, Columns], scopes: tuple[Mapping[str, Columns], ...]) -> Node:
        # These may also name the query's outputs, which are not tracked.
        outputs: dict[str, Columns] = {"": None} if part.text in ("order", "group", "distinct") else {}
        return self.bind(part, ({**scope, **outputs}, *scopes))

    def _table(self, node: Node) -> TableName:
        schema = node.name[-2] if len(node.name) > 1 else self.default_schema
        name = TableName(schema, node.text)
        return spelled(name, self.schema.names, self.name_key)

    def _collect(self, items: tuple[Node, ...], scope: dict[str, Columns]) -> None:
        for item in items:
            if item.op is Op.TABLE:
                alias = item.args[0].name if item.args else (item.text,)
                table = self.schema.tables.get(self._table(item))
                columns = None
                if table and len(alias) == 1:  # a longer alias renames the columns
                    columns = {column.name: column.type for column in table.columns.values()}
                scope[self.name_key(alias[0])] = columns
            elif item.op is Op.DERIVED:
                scope[self.name_key(item.text)] = None
            elif item.op is Op.CLAUSE and item.text == "join":
                self._collect(item.args, scope)

    def _column(self, node: Node, scopes: tuple[Mapping[str, Columns], ...]) -> Node:
        name = node.text
        if len(node.name) > 1:
            qualifier = self.name_key(node.name[-2])
            for scope in scopes:
                if qualifier in scope:
                    return self._found(node, Op.INNER, (qualifier, name), scope[qualifier])
            if len(node.name) == 2 and qualifier == self.name_key(self.row_name):
                return self._found(node, Op.OWN, (name,), self.row)
            self.unknown.append((node, None))
            return node
        for scope in scopes:
            for alias, columns in scope.items():
                if columns is not None and spelled(name, columns, self.name_key) in columns:
                    return self._found(node, Op.INNER, (alias, name), columns)
            if None in scope.values() or name in scope:
                return Node(Op.INNER, ("", name), start=node.start)
        if self.row is not None and spelled(name, self.row, self.name_key) not in self.row:
            nearby: dict[str, str] = {}
            for scope in scopes:
                for columns in scope.values():
                    nearby.update(columns or {})
            return self._found(node, Op.OWN, (name,), {**nearby, **self.row})
        return self._found(node, Op.OWN, (name,), self.row)

    def _found(self, node: Node, op: Op, name: tuple[str, ...], columns: Columns) -> Node:
        column = spelled(node.text, columns or (), self.name_key)
        if columns is not None and column not in columns:
            self.unknown.append((node, columns))
        column_type = columns.get(column) if columns else None
        return Node(op, (*name[:-1], column), (), node.start, node.end, column_type)
