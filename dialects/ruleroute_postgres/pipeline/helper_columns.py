"""The columns that a run adds to the user's own. The prefix keeps them apart from those that predicates name."""

from collections.abc import Collection, Sequence

from ruleroute.diagnostics import MASK
from ruleroute.model.checks import TableCheck
from ruleroute_postgres.text import literal, quote

ROW = "ruleroute_row"
RULE = "ruleroute_rule"
# NULL for most rows. Otherwise an object with the text of each value that did not convert, by column.
FAULTS = "ruleroute_faults"
# Among the faults: why a record of a file has no values at all.
WHOLE_RECORD = ""
# In an upsert: the address of the target's row that it matches, and new, unchanged, stale or updated;
# or undated, where it lacks the value that would tell whether it is stale.
OWNER = "ruleroute_owner"
STATE = "ruleroute_state"
# Of a row from a file.
FILE, LINE, RECORD, MALFORMED = "ruleroute_file", "ruleroute_line", "ruleroute_record", "ruleroute_malformed"
# The columns that such a row has no key or field for, as opposed to those that are NULL. NULL if it has all.
ABSENT = "ruleroute_absent"
# Of a replayed row: the run that it first came with, and what its twins in other runs have too.
FIRST_RUN, IDENTITY = "ruleroute_first_run", "ruleroute_identity"
# Among a finding's values: what its message is to say besides.
CAUSE = "ruleroute_cause"


def as_json(columns: Sequence[str], alias: str, fallible: Collection[str] = (), check: TableCheck | None = None) -> str:
    """Columns and their values as text, masked as `check` says. All that is stored or shown goes through here."""

    def text(column: str) -> str:
        value = f"{alias}.{quote(column)}::text"
        fault = f"{alias}.{FAULTS} ->> {literal(column)}"
        if column in fallible:
            value = f"coalesce({masked(fault) if check and check.hides_faults else fault}, {value})"
        if check and check.hides(column):
            return masked(value)
        if check and fallible and check.hides_beside_fault(column):
            return f"CASE WHEN {alias}.{FAULTS} IS NULL THEN {value} ELSE {masked(value)} END"
        return value

    return json_object([(column, text(column)) for column in columns])


def lacks(inputs: Sequence[str], prefix: str = "") -> str:
    """TRUE for a row that has no key or field for any of these columns of its source."""
    return f"{prefix}{ABSENT} @> ARRAY[{', '.join(map(literal, inputs))}]"


def masked(text: str) -> str:
    return f"CASE WHEN {text} IS NOT NULL THEN {literal(MASK)} END"


def json_object(members: Sequence[tuple[str, str]]) -> str:
    pairs = [f"{literal(key)}, {value}" for key, value in members]
    # A function takes at most 100 arguments.
    return " || ".join(f"jsonb_build_object({', '.join(pairs[i : i + 50])})" for i in range(0, len(pairs) or 1, 50))
