"""How an engine spells the few things in the store's SQL that are not standard.

The store's statements are text, and not SQLAlchemy Core. Importing that adds a third to the start of `check`, and it
would need as many overrides: its constants are not safe on SQL Server, which drops a backslash before a line break, it
has none for JSON, and it knows neither COUNT_BIG, nor views, nor ALTER TABLE.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, ClassVar

from ruleroute.sql.syntax import Syntax
from ruleroute.store.format import ADDED_COLUMNS, Type


class StoreSyntax(ABC):
    """It needs no connection."""

    # Names, texts and the other words that the store shares with the checks.
    sql: ClassVar[Syntax]
    types: ClassVar[Mapping[Type, str]]
    # The time at which it is evaluated, with its zone; and a run's clock, where none is given.
    clock: ClassVar[str]
    default_as_of: ClassVar[str]
    true: ClassVar[str] = "true"
    false: ClassVar[str] = "false"

    # Statements, with {schema} and {table}: the index of a table that has no key, and that of the open rejected rows.
    # An engine that needs none leaves them empty.
    run_index: ClassVar[str] = ""
    open_rows_index: ClassVar[str] = ""
    # The tables whose key is too long for an index.
    keyless_tables: ClassVar[tuple[str, ...]] = ()
    added_columns: ClassVar[Mapping[str, Mapping[str, Type]]] = ADDED_COLUMNS
    # Whether a foreign key can delete a run's results with it.
    has_cascade: ClassVar[bool] = True
    # Whether a new column gets its default in the old rows only if it is NOT NULL.
    default_needs_not_null: ClassVar[bool] = False

    @abstractmethod
    def timestamp(self, moment: datetime) -> str: ...

    @abstractmethod
    def as_json(self, column: str) -> str:
        """A JSON or TEXT_LIST column as JSON text, which DISTINCT compares exactly."""

    @abstractmethod
    def run_view(self, store: str) -> str:
        """Creates the view `run`. A run that is killed cannot say so itself, but its lock goes."""

    def text_list(self, names: Sequence[str]) -> str:
        """As the text of a constant for a TEXT_LIST column."""
        return json.dumps(list(names))

    def timestamp_output(self, column: str) -> str:
        """What to select, for `read_timestamp`."""
        return column

    def read_timestamp(self, value: Any) -> datetime:
        assert isinstance(value, datetime)
        return value

    def type_name(self, kind: Type) -> str:
        return self.types.get(kind, self.types[Type.TEXT])

    def constant(self, value: object) -> str:
        match value:
            case None:
                return "NULL"
            case bool():
                return self.true if value else self.false
            case int() | float():
                return repr(value)
            case datetime():
                return self.timestamp(value)
        return self.sql.literal(str(value))

    def constants(self, values: Iterable[object]) -> str:
        return ", ".join(map(self.constant, values))
