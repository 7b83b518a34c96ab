"""Reads the columns, constraints and indexes of CREATE TABLE, ALTER TABLE ADD and CREATE INDEX."""

from dataclasses import dataclass, field, replace

from ruleroute.model.conditions import Condition, ForeignKey, Predicate, Unique
from ruleroute.model.expression import Expression, Node, Op, SqlError
from ruleroute.model.names import TableName
from ruleroute.model.schema import Column, Constraint
from ruleroute_sqlserver.language.parser import parse_expression
from ruleroute_sqlserver.language.tokens import Cursor
from ruleroute_sqlserver.language.types import TYPE_PREFIX
from ruleroute_sqlserver.sql.text import quote

# Statements need no semicolon, so one ends where the next begins.
STARTERS = frozenset(
    "; ALTER BACKUP BEGIN BREAK BULK CHECKPOINT CLOSE COMMIT CONTINUE CREATE DBCC DEALLOCATE DECLARE DELETE DENY "
    "DISABLE DROP ELSE ENABLE END EXEC EXECUTE FETCH GOTO GRANT IF INSERT MERGE OPEN PRINT RAISERROR RECONFIGURE "
    "RESTORE RETURN REVOKE ROLLBACK SAVE SELECT SET THROW TRUNCATE UPDATE USE WAITFOR WHILE".split()
)
_CONSTRAINTS = ("CONSTRAINT", "PRIMARY KEY", "UNIQUE", "FOREIGN KEY", "REFERENCES", "CHECK", "DEFAULT")
_ACTIONS = {"NO ACTION": None, "CASCADE": "cascade", "SET NULL": "set null", "SET DEFAULT": "set default"}
_INERT = ("ROWGUIDCOL", "SPARSE", "FILESTREAM", "HIDDEN", "NOT FOR REPLICATION", "WITH VALUES")
_INDEX_KINDS = ("CLUSTERED", "NONCLUSTERED", "HASH", "COLUMNSTORE")


def table_name(cursor: Cursor, default_schema: str) -> TableName:
    parts = cursor.dotted()
    return TableName((parts[-2] if len(parts) > 1 else "") or default_schema, parts[-1])


def at_end(cursor: Cursor) -> bool:
    return cursor.done or cursor.peek().key in STARTERS


def read_type(cursor: Cursor) -> tuple[str, str]:
    """A type's name in lower case without its schema, and its SQL."""
    begin = cursor.position
    national = "n" if cursor.take("NATIONAL") else ""
    name = cursor.dotted()[-1].lower().replace("character", "char")
    if cursor.take("VARYING", "PRECISION") == "VARYING":
        name = {"nchar": "nvarchar"}.get(name, f"var{name}")
    size = cursor.group().strip() if cursor.at("(") else ""
    if name == "float" and size.isdecimal() and int(size) <= 24:
        return "real", cursor.since(begin)
    return national + name, cursor.since(begin)


@dataclass
class Elements:
    """What one statement declares."""

    cursor: Cursor
    default_schema: str
    columns: list[Column] = field(default_factory=list)
    constraints: list[Constraint] = field(default_factory=list)
    defaults: dict[str, str] = field(default_factory=dict)
    # The columns of each index that is not unique.
    indexes: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # The columns that say neither NULL nor NOT NULL, which an alias type then decides.
    unstated: set[str] = field(default_factory=set)
    # The computed columns that are not PERSISTED.
    virtual: set[str] = field(default_factory=set)
    # Where a clustered index puts the table's rows, if it says: by a column, or all in one place.
    partition_key: tuple[str, ...] | None = None

    def read_list(self) -> None:
        """Elements between commas; T-SQL lets a comma trail, and a table constraint do without."""
        cursor = self.cursor
        while True:
            if cursor.take("PERIOD FOR SYSTEM_TIME"):
                cursor.group()
            elif cursor.at(*_CONSTRAINTS):
                self.constraint(None)
            elif cursor.take("INDEX"):
                self.inline_index(None)
            else:
                self.column()
            if not (cursor.take(",") or cursor.at(*_CONSTRAINTS)) or cursor.at(")"):
                return

    def column(self) -> None:
        cursor = self.cursor
        if cursor.peek().key in STARTERS - {"DISABLE", "ENABLE", "THROW"}:
            cursor.fail("a column or a constraint")
        name = cursor.name()
        if cursor.take("AS"):
            column = Column(name, TYPE_PREFIX, "", generated=cursor.value())
            self.virtual.add(name)
        elif name.lower() == "timestamp" and cursor.at(",", ")", "NOT NULL", "NULL"):
            column = Column(name, f"{TYPE_PREFIX}timestamp", "timestamp")
        else:
            type_name, sql = read_type(cursor)
            column = Column(name, TYPE_PREFIX + type_name, sql)
        if column.type in (f"{TYPE_PREFIX}timestamp", f"{TYPE_PREFIX}rowversion"):
            column = replace(column, generated="NULL", sequenced=True)
        self.unstated.add(name)
        while not (cursor.at(",", ")") or at_end(cursor)):
            column = self.option(column)
        self.columns.append(column)

    def option(self, column: Column) -> Column:
        cursor = self.cursor
        if cursor.at("CONSTRAINT") and cursor.peek(2).key in ("NULL", "NOT"):
            cursor.position += 2  # a name that the server does not keep
        if nullability := cursor.take("NOT NULL", "NULL"):
            self.unstated.discard(column.name)
            return replace(column, not_null=nullability == "NOT NULL")
        if cursor.take("COLLATE"):
            return replace(column, collation=cursor.name())
        if cursor.take("IDENTITY"):
            if cursor.at("("):
                cursor.group()
            return replace(column, sequenced=True, not_null=True)
        if cursor.take("GENERATED ALWAYS AS"):
            is_period = cursor.name().upper() == "ROW"
            cursor.expect("START", "END")
            return replace(column, not_null=column.not_null or is_period, generated="NULL", sequenced=True)
        if cursor.take("MASKED WITH", "ENCRYPTED WITH"):
            cursor.group()
        elif cursor.take("PERSISTED"):
            self.virtual.discard(column.name)
        elif cursor.take("INDEX"):
            self.inline_index(column.name)
        elif cursor.at(*_CONSTRAINTS):
            self.constraint(column.name)
        elif not cursor.take(*_INERT, "COLUMN_SET FOR ALL_SPARSE_COLUMNS"):
            cursor.fail(f"an option of the column {column.name}, or a comma")
        return column

    def constraint(self, column: str | None) -> None:
        cursor = self.cursor
        name = cursor.name() if cursor.take("CONSTRAINT") else None
        condition: Condition
        replicated = None
        match cursor.expect(*_CONSTRAINTS[1:]):
            case "DEFAULT":
                default = cursor.value()
                owner = cursor.name() if cursor.take("FOR") else self.own(column)[0]
                self.defaults[owner] = default
                cursor.take("WITH VALUES")
                return
            case "CHECK":
                replicated = cursor.take("NOT FOR REPLICATION")
                start = cursor.peek().end
                condition = Predicate(_expression(cursor.group(), start), fails_on=False)
            case "PRIMARY KEY" | "UNIQUE" as kind:
                clustered = cursor.at("CLUSTERED") or (kind == "PRIMARY KEY" and not cursor.at("NONCLUSTERED"))
                condition = Unique(self.keys(column), primary=kind == "PRIMARY KEY")
                self.storage(of_rows=clustered)
            case kind:
                columns = self.names(column) if kind == "FOREIGN KEY" else self.own(column)
                if kind == "FOREIGN KEY":
                    cursor.expect("REFERENCES")
                condition = self.reference(columns)
                replicated = cursor.take("NOT FOR REPLICATION")
        self.constraints.append(Constraint(name, condition, spares_replication=bool(replicated)))

    def reference(self, columns: tuple[str, ...]) -> ForeignKey:
        cursor = self.cursor
        parent = table_name(cursor, self.default_schema)
        parent_columns = self.names(None) if cursor.at("(") else ()
        key = ForeignKey(columns, parent, parent_columns)
        while event := cursor.take("ON DELETE", "ON UPDATE"):
            action = _ACTIONS[cursor.expect(*_ACTIONS)]
            key = replace(key, on_delete=action) if event == "ON DELETE" else replace(key, on_update=action)
        return key

    def own(self, column: str | None) -> tuple[str, ...]:
        return (column,) if column else self.cursor.fail("a list of columns")

    def names(self, column: str | None) -> tuple[str, ...]:
        cursor = self.cursor
        if not cursor.take("("):
            return self.own(column)
        names = []
        while True:
            names.append(cursor.name())
            cursor.take("ASC", "DESC")
            if cursor.expect(",", ")") == ")":
                return tuple(names)

    def keys(self, column: str | None) -> tuple[Expression, ...]:
        while self.cursor.take(*_INDEX_KINDS):
            pass
        return tuple(column_key(name) for name in self.names(column))

    def storage(self, *, of_rows: bool = False) -> None:
        """Passes the options that say how and where something is stored, and notes that of the table's rows."""
        cursor = self.cursor
        while not cursor.at("WITH VALUES") and (
            word := cursor.take("WITH", "ON", "TEXTIMAGE_ON", "FILESTREAM_ON", "ORDER")
        ):
            while not cursor.at("("):
                cursor.dotted()
                if cursor.take("="):
                    cursor.next()
                if word != "WITH" or not (cursor.peek(1).key in _OLD_OPTIONS and cursor.take(",")):
                    break
            if word == "ON" and of_rows and self.partition_key is None:
                self.partition_key = self.names(None) if cursor.at("(") else ()
            elif cursor.at("("):
                cursor.group()

    def inline_index(self, column: str | None) -> None:
        cursor = self.cursor
        name = cursor.name()
        if cursor.take("UNIQUE"):
            self.unique_index(name, column, clustered=cursor.at("CLUSTERED"))
            return
        clustered = cursor.at("CLUSTERED")
        while cursor.take(*_INDEX_KINDS):
            pass
        if column or cursor.at("("):
            self.plain_index(name, column)
        while not (cursor.at(",", ")", *_CONSTRAINTS, "NOT NULL", "NULL") or at_end(cursor)):
            if cursor.take("WHERE"):
                self.filter()
            elif cursor.at("ON"):
                self.storage(of_rows=clustered)
            elif cursor.at("("):
                cursor.group()
            else:
                cursor.next()

    def plain_index(self, name: str, column: str | None) -> None:
        """From its columns on. It keeps ALTER COLUMN from making any of them NOT NULL."""
        self.indexes[name] = self.names(column)
        if self.cursor.take("INCLUDE"):
            self.indexes[name] += self.names(None)

    def unique_index(self, name: str, column: str | None, *, clustered: bool) -> None:
        """From the key's columns on."""
        key = Unique(self.keys(column), index=True)
        if self.cursor.take("INCLUDE"):
            key = replace(key, include=self.names(None))
        where = self.filter() if self.cursor.take("WHERE") else None
        self.storage(of_rows=clustered)
        self.constraints.append(Constraint(name, key, where))

    def filter(self) -> Expression:
        cursor = self.cursor
        begin = cursor.position
        start = cursor.peek().start
        while not (cursor.at(",", ")", "WITH", "ON", "FILESTREAM_ON") or at_end(cursor)):
            if cursor.at("("):
                cursor.group()
            else:
                cursor.next()
        sql = cursor.since(begin) if cursor.position > begin else ""
        return _expression(sql, start)


_OLD_OPTIONS = (
    "PAD_INDEX",
    "FILLFACTOR",
    "IGNORE_DUP_KEY",
    "DROP_EXISTING",
    "STATISTICS_NORECOMPUTE",
    "SORT_IN_TEMPDB",
)


def column_key(name: str) -> Expression:
    return Expression(quote(name), Node(Op.NAME, (name,)))


def _expression(sql: str, start: int) -> Expression:
    try:
        return parse_expression(sql.strip())
    except SqlError as error:
        raise SqlError(error.message, start + len(sql) - len(sql.lstrip()) + error.offset) from None
