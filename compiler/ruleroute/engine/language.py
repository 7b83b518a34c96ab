"""An engine's SQL: what every engine tells of it, and what one tells in which rules can be written."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from ruleroute.engine.capability import Capability
from ruleroute.model.expression import Expression, Node
from ruleroute.model.routes import Behaviour
from ruleroute.model.schema import Column, Schema, Table
from ruleroute.model.typed import TypedExpression
from ruleroute.model.value_types import Type


class Lexicon(ABC):
    """Its names, constants and types."""

    title: str
    # Whether ORDER BY puts NULL before all values, unless told otherwise. None if they come last either way.
    nulls_sort_low: bool | None

    @abstractmethod
    def parse_name(self, text: str, /) -> tuple[str, ...]:
        """The parts of a dotted name, folded as the engine folds them. Raises SqlError if it is none."""

    @abstractmethod
    def name_key(self, name: str) -> str:
        """Equal for two folded names exactly if they name the same thing."""

    @abstractmethod
    def quote(self, name: str) -> str: ...

    @abstractmethod
    def literal(self, text: str, /) -> str:
        """A constant that takes the type of what it is compared with."""

    @abstractmethod
    def column_type(self, column: Column) -> Type:
        """Of a column that this dialect has read. Its `storage` may be empty, and then no sizes are known."""

    @abstractmethod
    def key_caveat(self, types: Sequence[Type], other: str) -> str | None:
        """How a key of these types may differ here from one that compares exactly, as in the engine titled `other`."""


class Language(Lexicon, Capability):
    """Every method raises SqlError on text that it cannot take."""

    ability = "read rules or other SQL in the engine's own dialect"
    remedy = "Write them in another dialect, which is then translated."
    # The constants for false and true.
    truths = ("FALSE", "TRUE")
    # Whether a WITH can read what it defines without saying RECURSIVE.
    recurses_unasked = False

    @abstractmethod
    def tokens(self, text: str, /) -> list[tuple[int, int]]:
        """Where each starts and ends. A constant or a quoted name is one, and a comment none."""

    @abstractmethod
    def parse(self, text: str, /) -> Expression: ...

    @abstractmethod
    def split_key(self, text: str, /) -> tuple[str, str]:
        """A part of an index key as its expression, and what orders it (DESC, an operator class) or ""."""

    @abstractmethod
    def phrase(self, name: str, /, *arguments: str) -> str:
        """SQL for what engines say differently, such as "length" or "matches". The default dialect has them all."""

    @abstractmethod
    def judge(self, tree: Node, schema: Schema, *, boolean: bool) -> Behaviour:
        """Say what a bound tree depends on. With `boolean`, refuse one that is not a truth value."""

    @abstractmethod
    def read_query(self, text: str, /) -> tuple[str, Sequence[tuple[str, ...]]]:
        """One SELECT, in a form that is safe between brackets, and the names of the tables that it reads."""

    @abstractmethod
    def check_script(self, text: str, /) -> None:
        """Refuses statements that would end the transaction in which they are run."""

    @abstractmethod
    def pin_clock(self, sql: str, moment: datetime, /) -> str:
        """With a constant wherever the text itself reads the clock."""

    @abstractmethod
    def tidy(self, expression: Expression, table: Table, schema: Schema) -> Expression:
        """The same meaning as a person would write it, without the casts and brackets that a catalog adds."""

    @abstractmethod
    def outline(self, expression: Expression, table: Table, schema: Schema) -> Node | None:
        """The tree without all that a catalog may spell in another way; None if there is no telling what that is."""

    @abstractmethod
    def typed(
        self, tree: Node, row: Mapping[str, Column], schema: Schema, *, boolean: bool, lenient: bool = False
    ) -> TypedExpression:
        """What a bound tree means, for other engines to print. Raises Untranslatable for what is not understood.

        A `lenient` tree is for the solver. It has such parts as Opaque, where the language can tell them apart.
        """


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
    # A `from`, whose dates and numbers have been respelled.
    is_mapping: bool = False


@dataclass(frozen=True, slots=True)
class Translation:
    sql: str
    # Where the engines may still differ.
    caveats: tuple[str, ...]
