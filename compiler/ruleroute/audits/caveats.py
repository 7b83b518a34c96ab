"""Why a true finding may be better left as it is. One caveat makes it minor, and keeps it off the first page."""

from enum import StrEnum


class Caveat(StrEnum):
    # Of a table.
    WORKING = "its table seems to be a log, a queue or a cache"
    PARTITIONED = "its table is partitioned, and so large a one often does without"
    LIBRARY = "no table with that prefix has a foreign key, as in a library's"
    # Of a reference.
    DOUBTFUL = "it is not certain, and this schema declares its references"
    WIDE = "the columns of a long key often fit by chance"
    DEFAULTED = "its default may stand for no row"
    LOOSE = "it is optional and leads no index, so nothing may rely on it"
    TEXT_KEY = "a text often holds values from outside, which the parent need not have"
    # Of a key.
    HAS_KEY = "a unique key may do the job"
    NO_KEY_IN_SIGHT = "no key is in sight, so its rows may be meant to repeat"
    ALWAYS_FILLED = "that column may always have a value"
    # Of a pattern in the rows.
    NOT_YET = "such a time is empty until it has come"
    # Of a constraint that is there.
    BY_DESIGN = "so many keys leave it out that this may be the design"
    FAR_OFF = "the parent may never grow that far"
    OLD_ROWS = "a CHECK is often left so, to spare old rows"
    KNOWN_RISK = "such a CHECK is mostly written on purpose"
    HARMLESS = "it does no harm"
