"""Applies one T-SQL statement. One that could change a constraint and is not understood raises SqlError."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from ruleroute.model.conditions import Unique
from ruleroute.model.expression import SqlError
from ruleroute.model.names import TableName, spelled
from ruleroute.model.schema import Constraint
from ruleroute.rules.draft import DraftTable
from ruleroute_sqlserver.language.parser import parse_name
from ruleroute_sqlserver.language.tokens import Cursor
from ruleroute_sqlserver.language.types import TYPE_PREFIX
from ruleroute_sqlserver.schema.elements import Elements, at_end, read_type, table_name
from ruleroute_sqlserver.schema.state import State

_LABELLING = {f"sp_{verb}extendedproperty" for verb in ("add", "update", "drop")}
SHAPING = (
    *("CREATE TABLE", "ALTER TABLE", "DROP TABLE", "CREATE TYPE", "ALTER SCHEMA"),
    *("CREATE UNIQUE", "ALTER INDEX", "DROP INDEX"),
)
_CLUSTERED_INDEX = ("CREATE CLUSTERED INDEX", "CREATE CLUSTERED COLUMNSTORE INDEX")
PLAIN_INDEX = ("CREATE INDEX", "CREATE NONCLUSTERED INDEX", *_CLUSTERED_INDEX)

_INERT_ALTERATIONS = ("SET", "ENABLE", "DISABLE", "SWITCH", "REBUILD")


@dataclass
class Statement:
    cursor: Cursor
    state: State
    default_schema: str

    def apply(self) -> None:
        cursor = self.cursor
        self.start = cursor.peek().start
        handlers: dict[str, Callable[[], None]] = {
            "CREATE TABLE": self.create_table,
            "ALTER TABLE": self.alter_table,
            "DROP TABLE": self.drop_tables,
            "CREATE UNIQUE": self.create_index,
            **dict.fromkeys(PLAIN_INDEX, self.replace_index),
            **dict.fromkeys(_CLUSTERED_INDEX, partial(self.replace_index, clustered=True)),
            "ALTER INDEX": self.alter_index,
            "DROP INDEX": self.drop_indexes,
            "CREATE TYPE": self.create_type,
            "ALTER SCHEMA": self.transfer,
            "EXEC": self.execute,
            "EXECUTE": self.execute,
        }
        handlers[cursor.expect(*handlers)]()

    def table_name(self) -> TableName:
        return table_name(self.cursor, self.default_schema)

    def table(self) -> DraftTable:
        """A temporary table or a view gets a stand-in, so that what is said of it goes nowhere."""
        offset = self.cursor.peek().start
        name = self.table_name()
        if name.name.startswith("#") or spelled(name, self.state.others, str.lower) in self.state.others:
            return DraftTable(name)
        return self.state.existing(name, offset)

    def elements(self) -> Elements:
        return Elements(self.cursor, self.default_schema)

    def add(self, table: DraftTable, elements: Elements, *, trusted: bool = True) -> None:
        if not at_end(self.cursor):
            self.cursor.fail("the end of the statement")
        if self.state.tables.get(table.name) is table:
            self.state.add(table, elements, self.start, trusted=trusted)

    def create_table(self) -> None:
        cursor = self.cursor
        name = self.table_name()
        elements = self.elements()
        if cursor.take("("):
            elements.read_list()
            cursor.expect(")")
        elif not cursor.at("AS NODE", "AS EDGE", "AS FILETABLE"):
            cursor.fail("(")
        cursor.take("AS NODE", "AS EDGE", "AS FILETABLE")
        elements.storage(of_rows=True)
        table = DraftTable(name)
        if self.state.find(name):
            raise SqlError(
                f"the table {name} is created a second time", self.start, "Give one database's scripts, once."
            )
        if not name.name.startswith("#"):
            self.state.tables[name] = table
        self.add(table, elements)

    def alter_table(self) -> None:
        cursor = self.cursor
        table = self.table()
        checking = cursor.take("WITH CHECK", "WITH NOCHECK")
        match cursor.expect(
            "ADD", "CHECK CONSTRAINT", "NOCHECK CONSTRAINT", "ALTER COLUMN", "DROP", *_INERT_ALTERATIONS
        ):
            case "ADD":
                elements = self.elements()
                elements.read_list()
                self.add(table, elements, trusted=checking != "WITH NOCHECK")
            case "CHECK CONSTRAINT" | "NOCHECK CONSTRAINT" as switch:
                self.switch(table, enforced=switch == "CHECK CONSTRAINT", scan=checking == "WITH CHECK")
            case "ALTER COLUMN":
                self.alter_column(table)
            case "DROP":
                self.drop_parts(table)

    def switch(self, table: DraftTable, *, enforced: bool, scan: bool) -> None:
        cursor = self.cursor
        if cursor.take("ALL"):
            chosen = [c for c in table.constraints if not isinstance(c.condition, Unique)]
        else:
            chosen = self.named_constraint(table)
        while cursor.take(","):
            chosen += self.named_constraint(table)
        for constraint in dict.fromkeys(chosen):
            self.state.switch(table, constraint, enforced=enforced, scan=scan)

    def named_constraint(self, table: DraftTable) -> list[Constraint]:
        """The one whose name comes next; or none, of a stand-in."""
        offset = self.cursor.peek().start
        name = self.cursor.name()
        if constraint := self.state.named(table, name):
            return [constraint]
        if table.columns:
            raise SqlError(f"{table.name} has no constraint {name} at this point", offset)
        return []

    def alter_column(self, table: DraftTable) -> None:
        cursor = self.cursor
        offset = cursor.peek().start
        name = cursor.name()
        if table.columns and (change := cursor.take("ADD PERSISTED", "DROP PERSISTED")):
            self.state.set_virtual(table, self.state.column(table, name, offset), is_virtual=change == "DROP PERSISTED")
            return
        if not table.columns or cursor.take("ADD", "DROP"):
            return
        column = table.columns[self.state.column(table, name, offset)]
        type_name, sql = read_type(cursor)
        collation = cursor.name() if cursor.take("COLLATE") else None
        # Saying nothing makes the column nullable.
        not_null = cursor.take("NOT NULL", "NULL") == "NOT NULL"
        table.columns[column.name] = replace(
            column, type=TYPE_PREFIX + type_name, storage=sql, collation=collation, not_null=not_null
        )
        self.state.unstated = [pair for pair in self.state.unstated if pair != (table, column.name)]

    def drop_parts(self, table: DraftTable) -> None:
        cursor = self.cursor
        kind = "CONSTRAINT"
        while not cursor.take("PERIOD FOR SYSTEM_TIME"):
            kind = cursor.take("CONSTRAINT", "COLUMN", "INDEX") or kind
            cursor.take("IF EXISTS")
            offset = cursor.peek().start
            name = cursor.name()
            if kind == "COLUMN":
                self.state.drop_column(table, spelled(name, table.columns, str.lower))
            elif constraint := self.state.named(table, name):
                table.constraints.remove(constraint)
            elif re.match("(PK|UQ|CK|FK)__", name) and any(c.name is None for c in table.constraints):
                raise SqlError(
                    f"the server made up the name {name}, so it is not known which constraint this is", offset
                )
            self.elements().storage()
            if not cursor.take(","):
                return

    def drop_tables(self) -> None:
        self.cursor.take("IF EXISTS")
        while True:
            if table := self.state.find(self.table_name()):
                self.state.drop_table(table)
            if not self.cursor.take(","):
                return

    def create_index(self) -> None:
        cursor = self.cursor
        elements = self.elements()
        clustered = cursor.take("CLUSTERED", "NONCLUSTERED") == "CLUSTERED"
        cursor.expect("INDEX")
        name = cursor.name()
        cursor.expect("ON")
        table = self.table()
        begin = cursor.position
        elements.unique_index(name, None, clustered=clustered)
        rebuilt = re.search(r"(?i)DROP_EXISTING(?!\s*=\s*OFF)", cursor.since(begin))
        old = self.state.named(table, name)
        if rebuilt and old and isinstance(old.condition, Unique) and old.condition.index:
            table.constraints.remove(old)
        self.add(table, elements)

    def replace_index(self, *, clustered: bool = False) -> None:
        """An index that is not unique may take the place of one that was."""
        name = self.cursor.name()
        self.cursor.expect("ON")
        table = self.state.find(self.table_name())
        if table is None:
            return
        if (old := self.state.named(table, name)) and isinstance(old.condition, Unique):
            table.constraints.remove(old)
        elements = self.elements()
        if self.cursor.at("("):
            elements.plain_index(name, None)
        if clustered:
            elements.storage(of_rows=True)
        self.state.add(table, elements, self.start)

    def alter_index(self) -> None:
        cursor = self.cursor
        name = None if cursor.take("ALL") else cursor.name()
        cursor.expect("ON")
        table = self.state.find(self.table_name())
        action = cursor.take("DISABLE", "REBUILD")
        if table is None or not action:
            return
        for constraint in list(table.constraints):
            is_named = name is None or constraint is self.state.named(table, name)
            if is_named and isinstance(constraint.condition, Unique):
                self.state.switch(table, constraint, enforced=action == "REBUILD", scan=True)

    def drop_indexes(self) -> None:
        cursor = self.cursor
        cursor.take("IF EXISTS")
        while True:
            *owner, name = cursor.dotted()
            table = self.state.find(self.table_name() if cursor.take("ON") else self.qualify(owner))
            if table and (index := self.state.named(table, name)):
                table.constraints.remove(index)
            elif table:
                table.indexes.pop(spelled(name, table.indexes, str.lower), None)
            self.elements().storage()
            if not cursor.take(","):
                return

    def qualify(self, parts: list[str] | tuple[str, ...]) -> TableName:
        schema = parts[-2] if len(parts) > 1 else self.default_schema
        name = parts[-1] if parts else ""
        return TableName(schema, name)

    def create_type(self) -> None:
        cursor = self.cursor
        name = self.table_name().name
        if cursor.take("FROM"):
            base, storage = read_type(cursor)
            self.state.base_types[TYPE_PREFIX + name.lower()] = TYPE_PREFIX + base, storage
            self.define_type(name, not_null=bool(cursor.take("NOT NULL")))

    def define_type(self, name: str, *, not_null: bool) -> None:
        if not_null:
            self.state.required_types.add(TYPE_PREFIX + name.lower())
        else:
            self.state.required_types.discard(TYPE_PREFIX + name.lower())

    def transfer(self) -> None:
        schema = self.cursor.name()
        self.cursor.expect("TRANSFER")
        self.cursor.take("OBJECT : :")
        if table := self.state.find(self.table_name()):
            self.state.rename_table(table, TableName(schema, table.name.name))

    def execute(self) -> None:
        cursor = self.cursor
        begin = cursor.position
        words = set()
        strings = []
        while not at_end(cursor):
            token = cursor.next()
            if token.kind == "string":
                strings.append(token.text)
            else:
                words.add(token.text.lower())
        if "sp_rename" in words and len(strings) >= 2:
            self.rename(parse_name(strings[0]), strings[1])
        elif words & _LABELLING and strings[:1] == ["ruleroute"] and len(strings) >= 7:
            schema, _, table, kind, part = strings[-5:]
            value = None if "sp_dropextendedproperty" in words else strings[1]
            self.mark(value, schema, table, part, kind.upper())
        elif "sp_addtype" in words and cursor.position > begin + 1:
            arguments = [t.text for t in cursor.tokens[begin : cursor.position] if t.kind != "symbol"]
            name = arguments[[text.lower() for text in arguments].index("sp_addtype") + 1 :][:1]
            self.define_type("".join(name), not_null=any(text.upper() in ("NOT NULL", "NONULL") for text in strings))
        elif words & {"sp_bindrule", "sp_rename", *self.state.shaping_procedures}:
            raise SqlError("what this procedure changes is not followed", self.start)

    def mark(self, value: str | None, schema: str, table_name: str, name: str, kind: str) -> None:
        table = self.state.existing(TableName(schema, table_name), self.start)
        if kind == "COLUMN":
            column = table.columns[self.state.column(table, name, self.start)]
            table.columns[column.name] = replace(column, comment=value)
        elif constraint := self.state.named(table, name):
            table.swap(constraint, replace(constraint, comment=value))

    def rename(self, parts: tuple[str, ...], new: str) -> None:
        state = self.state
        if table := state.find(self.qualify(parts)):
            state.rename_table(table, TableName(table.name.schema, new))
            return
        owner = state.find(self.qualify(parts[:-1]))
        if owner and (column := spelled(parts[-1], owner.columns, str.lower)) in owner.columns:
            state.rename_column(owner, column, new)
            return
        schema = self.qualify(parts).schema.lower()
        candidates = [owner] if owner else [t for t in state.tables.values() if t.name.schema.lower() == schema]
        for candidate in candidates:
            if constraint := state.named(candidate, parts[-1]):
                candidate.swap(constraint, replace(constraint, name=new))
