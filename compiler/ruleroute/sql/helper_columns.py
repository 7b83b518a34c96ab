"""The columns that a run adds to the user's own. The prefix keeps them apart from those that predicates name."""

from ruleroute.model import stamps

ROW = "ruleroute_row"
# Of a finding: its rule's number, and what its message is to say besides.
RULE = "ruleroute_rule"
CAUSE = "ruleroute_cause"
# What it shows of its row, as JSON.
KEY = "ruleroute_key"
VALUE = "ruleroute_value"
# A row's State.
STATE = "ruleroute_state"
# The text of each value that did not convert, where one column holds them all.
FAULTS = "ruleroute_faults"

# Of a row that belongs with others: see bonds.py.
BOND = "ruleroute_bond"
PULLS = "ruleroute_pulls"

# Only the rows of a file or a replay have the following.
FILE = stamps.FILE
LINE = stamps.LINE
RECORD = "ruleroute_record"
MALFORMED = "ruleroute_malformed"
# Which columns the row has no key or field for, as opposed to those that are NULL.
ABSENT = "ruleroute_absent"
# Of a replayed row: the run that it first came with, and what its twins in other runs have too.
FIRST_RUN = "ruleroute_first_run"
IDENTITY = "ruleroute_identity"
# Its row_id in that first run; and 1 if it was stored without a key.
FIRST_ROW = "ruleroute_first_row"
KEYLESS = "ruleroute_keyless"
