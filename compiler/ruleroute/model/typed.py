"""What a predicate means, in no engine's terms: every node has a type, and every conversion is a node.

The operands of an operation have the type that it works in. The exception is a value of the family UNKNOWN, such as a
column for which no schema was given. Unless an operation says otherwise, it gives NULL if an operand is NULL.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from ruleroute.model.expression import Node
from ruleroute.model.value_types import Family, Type


class Operation(Enum):
    COLUMN = auto()
    CONSTANT = auto()
    NULL = auto()
    INFINITY = auto()  # of a float or a date
    NEGATIVE_INFINITY = auto()
    NOT_A_NUMBER = auto()  # equal to itself, and above all numbers
    STAR = auto()  # a whole row, to count or to exist
    CAST = auto()
    OPAQUE = auto()  # what is not understood; only a lenient tree has it

    # Three-valued logic. A guard keeps the operands after it from raising.
    AND = auto()
    OR = auto()
    NOT = auto()
    IS_NULL = auto()  # this and the next four are never NULL
    IS_NOT_NULL = auto()
    IS_TRUE = auto()
    IS_FALSE = auto()
    IS_UNKNOWN = auto()
    COMPARE = auto()
    DISTINCT = auto()  # a Comparison by `=`, negated, in which NULL equals NULL
    # Their operands are tests of one value, each with its own casts.
    IN = auto()  # OR of comparisons by `=`
    BETWEEN = auto()  # AND of a `>=` and a `<=`
    ANY = auto()  # OR
    ALL = auto()  # AND

    CASE = auto()  # conditions and results in turn, then the ELSE
    COALESCE = auto()
    NULL_IF = auto()  # the value, or NULL if the second operand, a Comparison, is true
    GREATEST = auto()  # of the operands that are not NULL
    LEAST = auto()
    COUNT_TRUE = auto()  # how many of the operands are true; none of them is NULL

    # They raise where the result does not fit its type, and on a divisor of zero.
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()  # keeps the fraction; in the family UNKNOWN, only if the operands turn out not to be integers
    INTEGER_DIVIDE = auto()  # towards zero
    REMAINDER = auto()  # with the sign of the dividend
    NEGATE = auto()
    UNARY_PLUS = auto()
    BIT_AND = auto()
    BIT_OR = auto()
    BIT_XOR = auto()
    ABS = auto()
    SIGN = auto()
    FLOOR = auto()
    CEILING = auto()
    ROUND = auto()  # perhaps to so many places; a decimal's half goes away from zero, a float's to the even number
    TRUNCATE = auto()  # towards zero, perhaps to so many places
    SQRT = auto()
    LN = auto()
    LOG10 = auto()
    EXP = auto()
    POWER = auto()

    # Text is counted in characters from 1. Case and trailing blanks count.
    CONCATENATE = auto()
    CONCATENATE_PRESENT = auto()  # leaves out what is NULL
    WITH_PADDING = auto()  # padded text as text, with the blanks that a cast would drop
    BY_CODE_POINT = auto()  # the same text, which is then ordered by its characters' numbers
    LENGTH = auto()
    OCTET_LENGTH = auto()  # in UTF-8
    MD5 = auto()
    LOWER = auto()
    UPPER = auto()
    REVERSE = auto()
    TRIM = auto()  # of spaces, or of any of the characters in the second operand
    TRIM_START = auto()
    TRIM_END = auto()
    POSITION = auto()  # of the second operand in the first, or 0
    REPLACE = auto()
    LEFT = auto()  # a negative count gives all but so many
    RIGHT = auto()
    SUBSTRING = auto()  # from a place, perhaps for a count; places before 1 use up the count
    SPLIT_PART = auto()  # text, a separator, and which part; a negative one counts from the end
    REGEX_FIND = auto()  # the first match of a Constant, the longest that starts there; or NULL
    REGEX_REMOVE = auto()  # all such matches
    LIKE = auto()  # a Match of the whole text, by % and _
    REGEX = auto()  # a Match anywhere in the text, by a POSIX expression with Perl's escapes
    STARTS_WITH = auto()  # a Match
    IS_JSON_CONTAINER = auto()  # the text is a JSON object or array

    NOW = auto()
    LOCAL_NOW = auto()  # in the session's time zone
    TODAY = auto()
    IN_UTC = auto()  # a time with a zone, as UTC's clocks show it
    ADD_DAYS = auto()
    SUBTRACT_DAYS = auto()
    ADD_INTERVAL = auto()  # a constant: first its months, stopping at a month's last day, then days, then seconds
    ELAPSED = auto()  # the interval from the second operand to the first, in days of 24 hours
    AGE = auto()  # the same in years, months and days of the calendar
    IS_FINITE = auto()
    MAKE_DATE = auto()
    # These are ByUnit.
    ADD_UNITS = auto()  # so many as the second operand says
    BOUNDARIES = auto()  # how many units begin after the second operand, up to the first
    EXTRACT = auto()
    START_OF = auto()

    # Containers. An array has one dimension, and counts from 1.
    ARRAY = auto()  # of these elements
    CARDINALITY = auto()
    ELEMENT = auto()  # NULL beyond either end
    ANY_ELEMENT = auto()  # a Comparison of a value with each element of an array, joined by OR
    ALL_ELEMENTS = auto()  # by AND
    RANGE = auto()  # two bounds, NULL for none, and a Constant such as "[)"; raises if they are in the wrong order
    IS_EMPTY = auto()
    CONTAINS = auto()  # an array another's elements, which NULL never is; a range another, or one value
    OVERLAPS = auto()
    JSON_MEMBER = auto()  # by a Constant: a key, or a place from 0. NULL if there is none.
    JSON_TEXT = auto()  # NULL for JSON's null
    JSON_TYPE = auto()
    JSON_LENGTH = auto()  # of an array; raises on anything else
    JSON_HAS = auto()  # a text: as an object's key, an array's element, or the whole value

    # Aggregates, which leave out NULL.
    COUNT = auto()
    COUNT_DISTINCT = auto()
    SUM = auto()
    AVERAGE = auto()
    MIN = auto()
    MAX = auto()
    WINDOW = auto()  # an aggregate, over the rows that agree in the other operands
    ORDERED_WINDOW = auto()  # one of the following, or an aggregate up to the row's last peer
    ROW_NUMBER = auto()
    RANK = auto()
    DENSE_RANK = auto()
    LAG = auto()  # a value, and how many rows away
    LEAD = auto()
    QUERY = auto()
    EXISTS = auto()
    IN_QUERY = auto()  # a value and a Query


class Unit(StrEnum):
    YEAR = auto()
    QUARTER = auto()
    MONTH = auto()
    WEEK = auto()  # ISO 8601's
    DAY = auto()
    HOUR = auto()
    MINUTE = auto()
    SECOND = auto()
    DAY_OF_YEAR = auto()
    WEEKDAY = auto()  # Sunday is 0
    ISO_WEEKDAY = auto()  # Monday is 1


class Interval(NamedTuple):
    months: int = 0
    days: int = 0
    seconds: int = 0


class Origin(NamedTuple):
    """What the user wrote, as a refusal names it, and its offset in their text."""

    what: str
    start: int


@dataclass(frozen=True)
class Typed:
    operation: Operation
    type: Type
    args: tuple["Typed", ...]
    origin: Origin = field(compare=False)

    @property
    def family(self) -> Family:
        return self.type.family

    @property
    def parts(self) -> tuple["Typed", ...]:
        return self.args

    @property
    def uncast(self) -> "Typed":
        """The value as it was written, without the casts that its language adds."""
        node = self
        while isinstance(node, Cast) and node.implicit:
            node = node.args[0]
        return node

    def walk(self) -> Iterator["Typed"]:
        yield self
        for part in self.parts:
            yield from part.walk()


@dataclass(frozen=True)
class ColumnRef(Typed):
    name: str
    # None for the row under test. Otherwise an alias of a Query, or "" where it is not known which.
    table: str | None


@dataclass(frozen=True)
class Constant(Typed):
    value: bool | Decimal | str | date | datetime | time | Interval
    # A spelling of it in standard SQL, without any quotes.
    text: str
    # It stood in quotes, and has its type from what it meets.
    quoted: bool = False


@dataclass(frozen=True)
class Cast(Typed):
    """It raises on what does not fit. To an integer it rounds as ROUND does, and padded text loses its padding."""

    # The language makes it unasked.
    implicit: bool


@dataclass(frozen=True)
class Opaque(Typed):
    """A truth value, or a value of an unknown type, of which only the spelling is known."""

    source: Node


@dataclass(frozen=True)
class OrderedWindow(Typed):
    """Its operands are the function, the keys of the partition, and then those of the order."""

    # For each of the last, such as DESC NULLS FIRST.
    directions: tuple[str, ...]


@dataclass(frozen=True)
class Comparison(Typed):
    """Text is equal if its characters are, and is ordered by its collation."""

    # One of COMPARISONS.
    symbol: str
    # Trailing blanks do not count.
    padded: bool = False
    ignore_case: bool = False


@dataclass(frozen=True)
class Match(Typed):
    """Text against a pattern, which is a Constant. The padding of padded text counts."""

    negated: bool = False
    ignore_case: bool = False
    # Of LIKE; "" for none.
    escape: str = ""
    # Of REGEX: whether a dot matches a line break.
    dot_all: bool = True


@dataclass(frozen=True)
class ByUnit(Typed):
    unit: Unit


class QueriedTable(NamedTuple):
    name: tuple[str, ...]
    alias: str


@dataclass(frozen=True)
class Query(Typed):
    """Its operands are what it selects, and it has the type of the first."""

    tables: tuple[QueriedTable, ...]
    where: Typed | None

    @property
    def parts(self) -> tuple[Typed, ...]:
        return (*self.args, self.where) if self.where else self.args


COMPARISONS = ("=", "<>", "<", "<=", ">", ">=")


class TypedExpression(NamedTuple):
    tree: Typed
    # Where the tree may not mean quite what was written. `{engine}` stands for the title of the engine that runs it.
    caveats: tuple[str, ...]


class Untranslatable(Exception):
    """What a language cannot put into the tree, or an engine cannot print."""

    def __init__(self, what: str, start: int, remedy: str = "") -> None:
        super().__init__(what)
        self.what = what
        self.start = start
        self.remedy = remedy
