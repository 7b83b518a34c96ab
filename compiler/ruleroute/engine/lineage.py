"""What tracing PII needs to know of an engine."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from ruleroute.model.schema import Schema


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
    # In a routine: a word that stands for SELECT, and one that starts or ends any other statement, and is no alias.
    query_word: str | None = None
    statement_word: str | None = None
    # A statement in the server's log, as the group `sql`. Here case and line ends count.
    logged: str | None = None
    # A line of a script that is for the client, and not sent.
    client_command: str | None = None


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
