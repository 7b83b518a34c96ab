"""What the compiler asks of an engine. Dialects register under the entry point `ruleroute.dialects`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from copy import copy
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Protocol

from ruleroute.column_types import ColumnTypes
from ruleroute.diagnostics import Diagnostics, Place, refusal
from ruleroute.files import TextFile
from ruleroute.model.check_plan import CheckPlan
from ruleroute.model.conditions import Condition, Unique
from ruleroute.model.expression import Expression, Node
from ruleroute.model.feeds import ValueKind
from ruleroute.model.names import TableName
from ruleroute.model.routes import Behaviour
from ruleroute.model.schema import Column, Constraint, Schema, Table
from ruleroute.model.steps import Addition, Code, Existing, Marking, Procedure, Removal, Renaming, Script, Step
from ruleroute.model.typed import Typed, TypedExpression
from ruleroute.model.value_types import Type
from ruleroute.session import Session

# The dialect of a rule file that names none.
DEFAULT = "postgres"


class Language(Protocol):
    """The SQL that predicates are written in. Every method raises SqlError on text it cannot take."""

    # Whether ORDER BY puts NULL before all values, unless told otherwise.
    nulls_sort_low: bool

    def parse(self, text: str, /) -> Expression: ...

    def parse_name(self, text: str, /) -> tuple[str, ...]:
        """The parts of a dotted name, folded as the engine folds them."""

    def split_key(self, text: str, /) -> tuple[str, str]:
        """A part of an index key as its expression, and what orders it (DESC, an operator class) or ""."""

    def name_key(self, name: str) -> str:
        """Equal for two folded names exactly if they name the same thing."""

    def quote(self, name: str) -> str: ...

    def literal(self, text: str, /) -> str:
        """A constant that takes the type of what it is compared with."""

    def phrase(self, name: str, /, *arguments: str) -> str:
        """SQL for what engines say differently, such as "length" or "matches". The default dialect has them all."""

    def judge(self, tree: Node, schema: Schema, *, boolean: bool) -> Behaviour:
        """Say what a bound tree depends on. With `boolean`, refuse one that is not a truth value."""

    def read_query(self, text: str, /) -> tuple[str, Sequence[tuple[str, ...]]]:
        """One SELECT, in a form that is safe between brackets, and the names of the tables that it reads."""

    def check_script(self, text: str, /) -> None:
        """Refuses statements that would end the transaction in which they are run."""

    def pin_clock(self, sql: str, moment: datetime, /) -> str:
        """With a constant wherever the text itself reads the clock."""

    def tidy(self, expression: Expression, table: Table, schema: Schema) -> Expression:
        """The same meaning as a person would write it, without the casts and brackets that a catalog adds."""

    def outline(self, expression: Expression, table: Table, schema: Schema) -> Node | None:
        """The tree without all that a catalog may spell in another way; None if there is no telling what that is."""

    def column_type(self, column: Column) -> Type:
        """Of a column that this dialect has read. Its `storage` may be empty, and then no sizes are known."""

    def typed(self, tree: Node, row: Mapping[str, Column], schema: Schema, *, boolean: bool) -> TypedExpression:
        """What a bound tree means, for other engines to print. Raises Untranslatable for what is not understood."""

    def key_caveat(self, types: Sequence[Type], other: str) -> str | None:
        """How a key of these types may differ here from one that compares exactly, as in the engine titled `other`."""


@dataclass(frozen=True, slots=True)
class Context:
    """Where an expression stands that is translated."""

    # What subqueries call the row under test.
    row: str
    is_condition: bool
    # The `where` of a key, which an index must be able to hold.
    is_filter: bool
    # Of the engine that is to run it.
    version: int


@dataclass(frozen=True, slots=True)
class Translation:
    sql: str
    # Where the engines may still differ.
    caveats: tuple[str, ...]


class Rollout(Protocol):
    """How an engine changes the constraints of one schema. Every step can be run again."""

    @property
    def schema(self) -> Schema: ...

    @property
    def portable(self) -> bool:
        """Whether the steps are for any database of this schema, whatever its partitions and its unfinished work."""

    def add(self, addition: Addition) -> Procedure:
        """Raises SqlError if it cannot be done."""

    def validate(self, existing: Existing, wanted: Addition) -> list[Step]: ...

    def rename(self, renaming: Renaming) -> list[Step]: ...

    def remove(self, removal: Removal) -> list[Step]: ...

    def mark(self, markings: Sequence[Marking], purpose: str) -> Step:
        """For constraints of one table. It neither scans nor rebuilds."""

    def cannot_remove(self, existing: Existing) -> str | None: ...

    def inherited_from(self, existing: Existing) -> TableName | None:
        """The table whose constraint it is a copy of."""

    def names_clash(self, one: Condition, other: Condition) -> bool:
        """Whether two such constraints of one table need different names."""

    def sql(self, step: Step) -> str:
        """As a plan shows it and `apply` runs it, once `when` has been found true."""

    def script(self, script: Script, steps: Sequence[Step]) -> str: ...

    def code(self, steps: Sequence[Step], undo: Sequence[Step]) -> Code: ...


class Repairs(Protocol):
    """Plain statements for a person to run. There are none where the DDL does not tell enough."""

    def add(self, addition: Addition) -> list[str]: ...

    def drop(self, table: TableName, constraint: Constraint) -> list[str]: ...

    def enforce(self, table: TableName, constraint: Constraint) -> list[str]:
        """Switch it on, and have it hold for the old rows too."""

    def enable_triggers(self, table: TableName) -> list[str]: ...

    def retype(self, table: TableName, column: Column, like: Column) -> list[str]: ...


@dataclass(frozen=True, slots=True)
class ScriptSyntax:
    """Regular expressions for what an engine's scripts write in their own way. Case and line ends do not count."""

    quoted_name: str
    string: str
    # A routine's body, where that has a form of its own. Outside a routine it is one more kind of string.
    body: str | None
    # The start of a statement whose writes are made later, or not at all.
    routine: str
    # A word that may stand before TABLE or VIEW, or before the table of an INTO, UPDATE or ALTER.
    modifier: str
    # A clause that may stand before the AS of a view or table; after the table of a write.
    create_option: str
    insert_option: str
    # A part of a write that gives no column anything, and that sqlglot cannot parse.
    write_option: str
    # A clause after a query that gives no column anything.
    ending: str
    # The start of a statement after which bare names stand for other tables.
    changes_path: str | None
    # A word after which strings are run as statements.
    executes: str
    # What gives a table's rows to another without a query: the groups `schema` and `name`. {part} matches any name.
    hands_over: tuple[str, ...]
    # What a statement must have for `hands_over` to be looked for in it.
    may_hand_over: str
    # The start of a statement that creates a function, up to its name.
    creates_function: str
    # The start of one that gives a table a second name, up to that name. FOR and the table follow it.
    creates_synonym: str | None
    # What follows the name in an ALTER TABLE or ALTER VIEW that moves or changes values.
    alters_values: str | None
    # Such a statement gives a column, or the whole table, another name; the whole table.
    renames: str | None
    renames_table: str | None
    # Besides SELECT, a word that shows an INSERT to take more than constants.
    insert_source: str
    # The first word of a statement that only this engine has, and that shows a file to be a script and no model.
    # It may be a column's name too, so it counts only where a line and a statement both start.
    script_word: str | None


class Function(Enum):
    """The kind of one that reads only what it is given."""

    SCALAR = auto()
    # Of a group or a window.
    AGGREGATE = auto()
    SET = auto()


@dataclass(frozen=True, slots=True)
class LineageFacts:
    """What tracing columns needs to know of an engine. Functions go by their names in lower case."""

    # sqlglot's name for it.
    parser: str
    # By the parts of its name. None for the user's own, and for any that may read a table or a setting.
    function: Callable[[tuple[str, ...], Schema], Function | None]
    hashing: frozenset[str]
    # They only trim, cast or change the case.
    keeping: frozenset[str]
    # Their first argument is a word such as `day`, and no column.
    by_date_part: frozenset[str]
    # A CTE can read itself without the word RECURSIVE.
    recurses_unasked: bool
    # In a view, a bare name stands first for a table of the view's own schema.
    looks_in_own_schema: bool
    system_columns: frozenset[str]
    # What an upsert calls the row that it could not insert.
    upsert_alias: str | None
    # What sqlglot takes off the name of a temporary table, by the flag that it sets in its place.
    temporary_prefixes: Mapping[str, str]
    # A regular expression for the server's own tables that quote the values of others, as their names are written.
    quoting_tables: str
    syntax: ScriptSyntax


class Dialect(Protocol):
    """An engine."""

    name: str
    title: str
    default_schema: str
    # What a file's values are staged as.
    text_column: Column
    url_schemes: tuple[str, ...]
    # The first is assumed unless another is asked for.
    versions: tuple[int, ...]
    version: int
    # Whether indexes may be built online, where that takes a special edition.
    online: bool
    lineage: LineageFacts

    @property
    def language(self) -> Language: ...

    def printed(self, tree: Typed, context: Context) -> Translation:
        """In the engine's own SQL. Raises Untranslatable where it has no faithful form."""

    def code_page(self, ddl: bytes) -> str | None:
        """The encoding that a DDL file names for itself, if it does."""

    def read_ddl(self, files: Sequence[TextFile], default_schema: str, found: Diagnostics) -> Schema:
        """A statement that could hold a constraint and is not understood is an error in `found`."""

    def statements(self, file: TextFile) -> Iterator[tuple[str, int]]:
        """Each statement of a script, or each batch, with its offset."""

    def name_fits(self, name: str) -> bool: ...

    def obstacle(self, table: TableName, condition: Condition, where: Expression | None, schema: Schema) -> str | None:
        """Why this engine cannot hold the condition as a constraint, if it cannot.

        Raises SqlError if it cannot even check it.
        """

    def can_be_referenced(self, key: Unique, *, mandatory: bool) -> bool:
        """Whether a foreign key may point at this unconditional key."""

    def rollout(self, schema: Schema, *, discreet: bool = False, portable: bool = False) -> Rollout:
        """With `discreet`, its scripts and revisions keep back any error that could quote a row."""

    def on_version(self, schema: Schema, version: int) -> Schema:
        """As if a server of that version held it."""

    def repairs(self, schema: Schema) -> Repairs: ...

    def kind_of(self, column: Column, schema: Schema) -> ValueKind: ...

    def zero(self, column: Column) -> str:
        """As SQL that a column of numbers can be compared with."""

    def qualified(self, table: TableName) -> str: ...

    def column_types(self, schema: Schema) -> ColumnTypes: ...

    def checks_script(self, plan: CheckPlan) -> str: ...

    def connect(self, url: str) -> AbstractContextManager[Session]: ...

    def ambient_url(self) -> str | None:
        """A URL that stands for the connection described by the engine's own environment variables."""


@cache
def installed() -> dict[str, EntryPoint]:
    """None is imported before it is needed."""
    return {point.name: point for point in sorted(entry_points(group="ruleroute.dialects"), key=lambda p: p.name)}


@cache
def _loaded(name: str) -> Dialect:
    dialect: Dialect = installed()[name].load()()
    return dialect


def named(name: str, place: Place | None = None) -> Dialect:
    if name not in installed():
        raise refusal(f"unknown dialect {name!r}", place, f"Write {' or '.join(installed())}.")
    return _loaded(name)


def type_of(column: Column) -> Type:
    """The name of a type starts with that of its dialect, as in `sqlserver:int`, unless that is the default one."""
    owner = column.type.partition(":")[0]
    return _loaded(owner if owner in installed() else DEFAULT).language.column_type(column)


@dataclass(frozen=True, slots=True)
class Server:
    """What the user says of the server that is to run the SQL."""

    version: int | None = None
    online: bool = False

    def running(self, dialect: Dialect) -> Dialect:
        if self.version not in (None, *dialect.versions):
            remedy = f"Write --server-version {', '.join(map(str, dialect.versions[:-1]))} or {dialect.versions[-1]}."
            raise refusal(f"ruleroute knows no {dialect.title} {self.version}", remedy=remedy)
        engine = copy(dialect)
        engine.version, engine.online = self.version or dialect.versions[0], self.online
        return engine


def name_key(*dialects: Dialect) -> Callable[[str], str]:
    """Case counts for nothing in a name if either the rules' dialect or the engine ignores it."""
    keys = [dialect.language.name_key for dialect in dialects]
    return next((key for key in keys if key("A") == key("a")), keys[0])


def ambient_url() -> str | None:
    return next(filter(None, (engine.ambient_url() for engine in map(_loaded, installed()))), None)


def for_url(url: str) -> Dialect:
    # "postgresql+psycopg://" names a driver too. A string of keywords has the scheme "".
    scheme = url.partition("://")[0].partition("+")[0] if "://" in url else ""
    for dialect in map(_loaded, installed()):
        if scheme in dialect.url_schemes and (scheme or "=" in url):
            return dialect
    # The URL is not repeated, since it may hold a password.
    raise refusal(
        "the database is not given as a URL of a supported engine",
        remedy="Write --db postgresql://user@host:5432/database, or mssql+mssqlpython://user@host/database.",
    )
