"""The store's tables, whichever engine keeps them. docs/findings.md specifies them. Users hold these: only add."""

from dataclasses import dataclass
from enum import Enum, auto

# `format.version` is the oldest format that can work with a store. Format 2 only adds, so that stays 1.
OLDEST_FORMAT = 1
FORMAT = 2

# Why a rejected row is closed: it was loaded by way of its twin, or a later row with its key was.
LOADED = "loaded"
SUPERSEDED = "superseded"
# A person has closed it.
DISMISSED = "dismissed"
# It was only checked, so it waits for no load.
CHECKED = "checked"
# Among a row's `bonds`: its snapshot has left missing rows in the target for its sake.
AWAITS_SNAPSHOT = -1

# Conditions on `quarantine` and on `run_log`.
OPEN = "replayed_by IS NULL AND closed_by IS NULL"
FINISHED = "status IN ('done', 'held')"


class Type(Enum):
    """What a column holds. An engine names its own type for each."""

    SERIAL = auto()
    INTEGER = auto()
    BIGINT = auto()
    FLOAT = auto()
    BOOLEAN = auto()
    TIMESTAMP = auto()
    JSON = auto()
    TEXT_LIST = auto()
    TEXT = auto()
    # The rest are TEXT, unless an engine needs a length or a collation for them.
    KEYWORD = auto()
    LABEL = auto()
    SEVERITY = auto()
    FINGERPRINT = auto()
    ROW_HASH = auto()
    TABLE_NAME = auto()
    COLUMN_NAME = auto()
    RULE_NAME = auto()


@dataclass(frozen=True, slots=True)
class StoreColumn:
    name: str
    type: Type
    nullable: bool = False
    # As SQL, in which {clock} stands for the engine's.
    default: str | None = None


@dataclass(frozen=True, slots=True)
class StoreTable:
    name: str
    columns: tuple[StoreColumn, ...]
    key: tuple[str, ...] = ()
    # Whether `run_id` is a foreign key. Findings and rejected rows have none, which would cost a lookup for each.
    references_run: bool = False


_COUNTS = ("input", "passed", "rejected", "inserted", "updated", "unchanged", "repeated", "stale", "held")
_RATES = ("reject_rate", "duplicate_rate", "missing_reference_rate")

# Format 1. Its jobs insert by position, so the order of the columns counts.
TABLES = (
    StoreTable("format", (StoreColumn("version", Type.INTEGER),)),
    StoreTable(
        "run_log",
        (
            StoreColumn("run_id", Type.SERIAL),
            StoreColumn("command", Type.KEYWORD),
            StoreColumn("batch", Type.LABEL, nullable=True),
            StoreColumn("status", Type.KEYWORD, default="'running'"),
            StoreColumn("started_at", Type.TIMESTAMP, default="{clock}"),
            StoreColumn("finished_at", Type.TIMESTAMP, nullable=True),
            StoreColumn("as_of", Type.TIMESTAMP),
            StoreColumn("partial", Type.BOOLEAN),
        ),
        key=("run_id",),
    ),
    StoreTable(
        "table_result",
        (
            StoreColumn("run_id", Type.BIGINT),
            StoreColumn("table_name", Type.TABLE_NAME),
            StoreColumn("source_name", Type.LABEL),
            StoreColumn("project", Type.LABEL, nullable=True),
            StoreColumn("owner", Type.LABEL, nullable=True),
            StoreColumn("blocked", Type.BOOLEAN),
            *(StoreColumn(name, Type.BIGINT) for name in _COUNTS),
            *(StoreColumn(name, Type.FLOAT) for name in _RATES),
            StoreColumn("source_columns", Type.JSON, nullable=True),
            StoreColumn("blocked_because", Type.TEXT, nullable=True),
            StoreColumn("published", Type.BOOLEAN),
        ),
        key=("run_id", "table_name"),
        references_run=True,
    ),
    StoreTable(
        "rule_result",
        (
            StoreColumn("run_id", Type.BIGINT),
            StoreColumn("table_name", Type.TABLE_NAME),
            StoreColumn("rule", Type.RULE_NAME),
            StoreColumn("fingerprint", Type.FINGERPRINT),
            StoreColumn("severity", Type.SEVERITY),
            StoreColumn("class", Type.KEYWORD),
            StoreColumn("route", Type.KEYWORD),
            StoreColumn("findings", Type.BIGINT),
            StoreColumn("tolerated", Type.BOOLEAN),
            StoreColumn("implied", Type.BOOLEAN),
            StoreColumn("status", Type.KEYWORD),
            StoreColumn("message", Type.TEXT),
            StoreColumn("detail", Type.TEXT, nullable=True),
            StoreColumn("measure", Type.FLOAT, nullable=True),
            StoreColumn("null_column", Type.COLUMN_NAME, nullable=True),
            StoreColumn("position", Type.INTEGER),
        ),
        key=("run_id", "table_name", "rule"),
        references_run=True,
    ),
    StoreTable(
        "finding",
        (
            StoreColumn("run_id", Type.BIGINT),
            StoreColumn("table_name", Type.TABLE_NAME),
            StoreColumn("rule", Type.RULE_NAME),
            StoreColumn("fingerprint", Type.FINGERPRINT),
            StoreColumn("severity", Type.SEVERITY),
            StoreColumn("row_id", Type.BIGINT, nullable=True),
            StoreColumn("row_key", Type.JSON),
            StoreColumn("value", Type.JSON),
            StoreColumn("message", Type.TEXT),
            StoreColumn("line", Type.BIGINT, nullable=True),
        ),
    ),
    StoreTable(
        "quarantine",
        (
            StoreColumn("run_id", Type.BIGINT),
            StoreColumn("table_name", Type.TABLE_NAME),
            StoreColumn("row_id", Type.BIGINT),
            StoreColumn("rules", Type.TEXT_LIST),
            StoreColumn("data", Type.JSON),
            StoreColumn("record", Type.TEXT, nullable=True),
            StoreColumn("file", Type.TEXT, nullable=True),
            StoreColumn("line", Type.BIGINT, nullable=True),
            StoreColumn("malformed", Type.TEXT, nullable=True),
            StoreColumn("replayed_by", Type.BIGINT, nullable=True),
            StoreColumn("masked", Type.JSON),
        ),
    ),
)

# Of format 2. Only --notify uses it, and a role that has no right to it still posts.
ALERT = StoreTable(
    "alert",
    (
        StoreColumn("table_name", Type.TABLE_NAME),
        StoreColumn("kind", Type.KEYWORD),
        StoreColumn("rule", Type.RULE_NAME, nullable=True),
        StoreColumn("severity", Type.SEVERITY),
        StoreColumn("owner", Type.LABEL, nullable=True),
        StoreColumn("since", Type.TIMESTAMP),
        StoreColumn("told_at", Type.TIMESTAMP),
    ),
)
DIGEST = StoreTable(
    "digest",
    (StoreColumn("table_name", Type.TABLE_NAME), StoreColumn("kind", Type.KEYWORD), StoreColumn("content", Type.JSON)),
)
# They get the grants of `table_result`.
ADDED_TABLES = (ALERT, DIGEST)
# With the view on `run_log`.
STORE_TABLES = ("run", *(table.name for table in (*TABLES, *ADDED_TABLES)))

# All that format 2 adds for runs is nullable columns: they have their table's grants, and format 1 works beside them.
ADDED_COLUMNS = {
    "run_log": {"unfinished": Type.JSON},
    "rule_result": {"expected": Type.FLOAT, "parent": Type.JSON},
    "quarantine": {
        "first_run": Type.BIGINT,
        "identity": Type.ROW_HASH,
        "key": Type.JSON,
        "absent": Type.TEXT_LIST,
        "closed_by": Type.BIGINT,
        "closed_as": Type.KEYWORD,
        "first_row": Type.BIGINT,
        "bonds": Type.TEXT,
        "dismissed_at": Type.TIMESTAMP,
        "reason": Type.TEXT,
    },
    "finding": {"file": Type.TEXT},
    "table_result": {
        "skipped": Type.BIGINT,
        "conventions": Type.JSON,
        "inputs": Type.JSON,
        "missing": Type.BIGINT,
        "accepted": Type.JSON,
    },
}
