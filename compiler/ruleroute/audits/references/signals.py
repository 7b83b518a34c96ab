"""What speaks for a reference, or against it. Their weights, as log odds, are fitted to real schemas."""

import json
from enum import Enum
from importlib.resources import files
from typing import NamedTuple

_FITTED: dict[str, float] = json.loads((files(__package__) / "weights.json").read_text("utf-8"))


class Signal(Enum):
    """Each has its wording, and a weight by judgement. The fit starts from that, and keeps a third of it at least."""

    ANY = -3.5, ""

    # The column's name against the parent's.
    NAMED = 6, "it is named after {parent}"
    NAMED_WITH_ROLE = 5, "it is named after {parent}, with a role"
    NAMED_IN_OTHER_ORDER = 6, "it has the words of the name of {parent}"
    NAMED_THEN_ROLE = 4, "it is named after {parent}, with a role after that"
    NAMED_THEN_MORE = 2, "its name has that of {parent} in it"
    FILLER = -1.5, "that name has one more word"
    ENDS_NEAR_NAME = 5.5, "the name of {parent} is made of its own and its table's"
    ENDS_MODULE_NAME = 4.5, "it is named after {parent}, without the prefix"
    MODULAR = 1.5, "most tables here have such a prefix"
    SAME_FAMILY = 5.5, "the name of {parent} is its own with its table's ending"
    ENDS_NAME = 3, "its name ends as that of {parent} does"
    IN_NEAR_NAME = 3, "its name and its table's are in that of {parent}"
    IN_NAME = 2, "its name is in that of {parent}"
    INITIALS = 4.5, "by its initials, it is named after {parent}"
    ABBREVIATED = -1, "one of the names is cut short"
    CONTRACTED = -1, "one of the names leaves letters out"
    NUMBERED = -1, "one of the names is numbered"
    MUCH_LEFT = -1, "much of that name is left over"
    OTHER_START = -1, "the two names start differently"
    ROLE_AT_START = -1, "its own name starts with a role"
    ODD_ROLE = -1, "what stands before that name is no usual role"
    ONLY_NAME = 1, "no other table's name fits"
    ROOT_NAME = 1, "the other tables that fit are named after that one"
    IN_OWN_MODULE = 1, "that table has the same prefix as its own"
    WIDESPREAD = 0.7, "many tables have a column of its name"
    REFERRED_TO = 0.7, "other columns refer to that table"
    LESSER_NAME = -2, "another table's name fits more of it"
    NAMED_IN_MODULE = 1, "only the prefix is left over"
    NAMED_FOR_NAME = 2, "it has the type of that table's name, and not of its id"

    # Against the parent's key.
    LIKE_OWN_KEY = 4.5, "it is named like the key of {parent}"
    LIKE_KEY = 3, "it is named like a key of {parent}"
    LIKE_KEY_WITH_ROLE = 3, "it is named like the key of {parent}, with a role"
    LIKE_MAIN_KEY = 3, "it is named like the primary key of {parent}"
    LIKE_NATURAL_KEY = 1, "it is named like a unique column of {parent}"
    RARE_KEY = 2, "it spells out that key"
    ONLY_KEY = 2.5, "no other table has a key of that name"
    KEY_AT_HOME = 2, "of the tables with a key of that name, it is named after that one"
    KEY_BORROWED = -2, "{parent} seems to have that key from {detail}"
    KEY_OF_OWNER = 4, "that is the table that its own is named after"
    SECOND_KEY = -1, "that is not the main key"
    PART_OF_KEY = -1, "it is only a part of that key"
    ID_FOR_NAME = -2, "it is called an id, and that key is none"
    WHOLE_KEY = 1.5, "the table has all the columns of the key of {parent}"
    WHOLE_KEY_WIDE = 1, "they are three or more"
    WHOLE_KEY_OF_OWNER = 2, "the table is named after that one"
    WHOLE_KEY_OF_LINK = -3, "each of them refers to a table of its own"
    WHOLE_KEY_NUMBERED = 4, "that key numbers its rows within another's"
    WHOLE_KEY_IS_OWN = -2, "they are this table's key as well"
    WHOLE_KEY_EXTENDED = 3, "so it extends that table"
    WHOLE_KEY_INDEXED = 1, "this table's key starts with them"
    WHOLE_KEY_JOINED = 3, "{detail} joins the tables by them"
    WHOLE_KEY_HABIT = 2, "other tables refer to it by columns of these names"
    WHOLE_KEY_WITHIN = -2, "a longer key that fits has them too"
    WHOLE_KEY_OF_SIBLING = -1.5, "the two tables have the same key, and neither is named after the other"
    WHOLE_KEY_HELD = -1, "each of them is in a foreign key already"
    OTHER_MARKER = -1, "it is not called as that key is"
    OTHER_WIDTH = -1, "its integers have another width"
    OTHER_LENGTH = -1.5, "its text has another length"
    NOT_GENERATED = -0.7, "that key is not generated, unlike most here"
    OTHER_TYPE = -1, "its type is not quite the same"

    # Roles, and the table's own name.
    PERSON = 5.5, "its name is a person's role, and {parent} holds people"
    MAIN_PEOPLE = 1, "many columns refer to that table"
    BY_PERSON = 5.5, "it says by whom, and {parent} holds people"
    AGENT = 3.5, "its name may be a person's role, and {parent} holds people"
    PARENT_ROW = 6, "a parent is a row of the same table, as a rule"
    SUPERIOR = 7, "a superior is another row of the same table"
    OTHER_ROW = 4, "its name points to another row of the same table"
    OWNER = 0.5, "its table is named after {parent}"
    UNCLAIMED_OWNER = 2, "its table is named after {parent}, and no other column refers to that"
    VAGUE_FOR_OWNER = 3, "its name is only a role"
    LINK_PART = 7, "its table links those that it is named after, and its place among them is that of {parent}"
    EXTENDS = 6, "it is the key of a table that is named after {parent}, and nothing generates it"
    MAY_EXTEND = 3, "it is the key of a table that is named after {parent}"
    POINTER = 3, "it is called a pointer"
    COMMENTED = 6, "its comment names {parent}"
    COMMENTED_ELSEWHERE = -7, "its comment names another table"
    HUB = 2, "it names no table, and more columns refer to {parent} than to any other"
    PICTURE = 4.5, "its name is that of a picture or a file, and {parent} holds those"
    PAIRED = 2, "it is one of a pair, as from and to are"
    OTHER_PEOPLE = -1.5, "another table of people is likelier"

    # Joins and habits.
    JOINED_LOOSELY = 4, "{detail} joins it to {parent}"
    JOINED = 7, "{detail} joins it to {parent}"
    JOINED_OFTEN = 1, "other queries do so too"
    JOINED_THROUGH = 4, "{detail} joins it to a reference to {parent}"
    JOINED_ALIKE = 4, "columns of its name are joined to {parent}"
    JOINED_ELSEWHERE = -2, "it is joined only to other tables"
    HABIT = 5.5, "columns of its name refer to {parent}, as {detail} does"
    HABIT_OF_MANY = 0.5, "{detail} columns do so"
    HABIT_MIXED = -3, "they refer to other tables too"
    HABIT_OF_FEW = -3, "most columns of its name have no foreign key"
    WELL_KEPT = -0.7, "this schema declares nearly all of its plain references"
    HABIT_OTHERWISE = -1, "columns of its name refer to {detail}"
    HABIT_OF_ENDING = 4, "columns whose name ends alike refer to {parent}"
    HABIT_OF_ROLES = 4, "other people's roles refer to {parent}"
    HABIT_OF_NONE = -0.3, "none of the {detail} columns of its name has a foreign key"
    TELLS_KIND = 6, "it tells the kind of a reference, as those to {parent} do"

    # The parent.
    ITSELF = -1, ""
    OWN_NAME = -5, "it is named after its own table"
    OWN_TABLES_NAME = -3, "it is named after its own table, and not after {parent}"
    LINK_PARENT = -2, "{parent} only links other tables"
    EXTENSION_PARENT = -2, "the key of {parent} is itself a reference"
    ROOT_FITS = -2, "the table that {parent} extends fits too"
    LOG_PARENT = -2, "{parent} seems to be a log"
    HAS_HEIRS = -4, "tables inherit from {parent}, and a foreign key would not see their rows"
    OWN_LOG = -6, "it seems to keep this table's own rows"
    EXTENDS_THIS = -3, "{parent} is named after this table, so it is the child"
    SAME_COLUMN = -1, "{parent} has a column of this name itself"
    OTHER_SCHEMA = -0.5, "{parent} is in another schema"
    FARTHER = -3.5, "another such table's name is nearer to this one's"
    FAR_NAMESAKE = -8, "the table's own schema has one of that name"
    NEAREST = 1, "no other such table's name is as near to this one's"
    OTHER_MODULE = -1, "the two tables have different prefixes"
    CLAIMED = -1.5, "{detail} refers to {parent} already, and more plainly"

    # The column and its table.
    CALLED_ID = 1, ""
    BARE = -1, "it is not called an id"
    BARE_TEXT = -1, "it is a text that is not called a key"
    INDEXED = 1, "it is indexed"
    NOT_INDEXED = -2, "it has no index, as this schema's references do"
    OWN_KEY_BY_HALVES = -2, "a key that is not plainly named after another table is its table's own"
    OWN_KEY = -1.5, "it identifies its own table's rows"
    OWN_UNIQUE = -3, "it is unique here, as an identifier of its own is"
    OWN_ID = -4, "it is named like its own table's id"
    OWN_FULL_ID = -6, "it is its own table's id"
    OWN_NOUN = -2, "it is its table's key, and named as that name ends"
    OWN_KEY_BESIDE = -3, "it is its table's key, and {detail} refers to {parent} already"
    SEQUENCED = -2, "a sequence fills it"
    FLAG = -3, "it is named like a flag"
    DEFAULTED = -2, "it has a default"
    STANDS_FOR_NONE = -5, "its default, {detail}, seems to stand for no row"
    CHECKED = -2, "a CHECK limits its values"
    PLURAL = -4, "a plural is a count, as a rule"
    AMOUNT = -3, "it is named like an amount"
    TIME = -3, "it is named like a time"
    COUNTER = -7, "it is named like a counter"
    BESIDE_ID = -1, "another column is named the same with an id"
    POLYMORPHIC = -5, "{detail} may say which table it refers to"
    POLYMORPHIC_BY_ID = -3, "{detail} may be the kind of row that it refers to"
    FOREIGN_SYSTEM = -5, "it seems to be another system's id"
    IN_LOG = -1, "its table seems to be a log, which may outlive its parents"
    IN_TOMBSTONE = -8, "its table seems to list the rows of {parent} that are gone"
    IN_OWN_COPY = -3, "a copy keeps the rows that {parent} has lost"
    IN_RECORD = -0.5, "its table seems to be a record of events"
    IN_FOREIGN_TABLE = -1, "its table is named after another system"
    IN_COPY = -7, "its table seems to be a copy of {detail}"
    INHERITED = -1, "its table has it only by inheritance"
    IN_KEYLESS = -1, "its table has no key"
    IMPLIED_SCOPE = -1, "a reference of several columns has it too"
    IMPLIED = -6, "a reference of several columns has it already"

    # The rows. Too few real schemas come with rows for these to be fitted.
    NO_VALUES = 0, "it has no values yet"
    ALL_MATCH = 2.5, "all {detail} rows have a match"
    FEW_ORPHANS = 2.5, "{detail} rows have no match"
    MANY_ORPHANS = -2, "{detail} rows have no match"
    REFUTED = -20, "{detail} rows have no match"
    NO_CHANCE = 4.5, "{detail} different values would not match by chance"
    SPANS = 2.5, "its {detail} different values reach both ends of that key"
    COVERS = 1.5, "it uses all {detail} values of that key"
    HUDDLED = -2.5, "its {detail} different values are small numbers, which any key has"

    def __init__(self, prior: float, wording: str) -> None:
        self.prior = prior
        self.weight = _FITTED.get(self.name, prior)
        self.wording = wording

    # Enum's own is slow, and these are looked up for every guess.
    __hash__ = object.__hash__

    def __new__(cls, *_: object) -> "Signal":
        # Two without a wording are still two.
        signal = object.__new__(cls)
        signal._value_ = len(cls.__members__)
        return signal


# Without one of these, nothing points to the table.
POINTING = frozenset(s for s in Signal if s.prior > 0 and "{parent}" in s.wording) | {
    Signal.PARENT_ROW,
    Signal.SUPERIOR,
    Signal.OTHER_ROW,
}
# These name the table outright. A role or a likeness does not.
OUTRIGHT = frozenset(
    {Signal.NAMED, Signal.ENDS_NEAR_NAME, Signal.LIKE_OWN_KEY, Signal.LINK_PART}
    | {Signal.JOINED, Signal.HABIT, Signal.COMMENTED, Signal.ALL_MATCH, Signal.FEW_ORPHANS}
)
# These count as far as the schema's own references do without them.
TRAITS = frozenset(
    {Signal.BARE, Signal.BARE_TEXT, Signal.NOT_INDEXED, Signal.DEFAULTED, Signal.SECOND_KEY}
    | {Signal.OTHER_WIDTH, Signal.OTHER_LENGTH, Signal.OTHER_TYPE, Signal.OTHER_SCHEMA, Signal.OTHER_MODULE}
)


class Seen(NamedTuple):
    """A signal in one case."""

    signal: Signal
    strength: float = 1
    detail: str = ""

    @property
    def weight(self) -> float:
        return self.signal.weight * self.strength
