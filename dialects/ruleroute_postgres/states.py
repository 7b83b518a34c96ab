"""The classes of SQLSTATE that a row's values can cause."""

OF_VALUES = ("21", "22", "23", "2F", "38", "39", "54", "P0")
# As the conditions of an exception handler.
CAUGHT = " OR ".join(f"SQLSTATE '{code}000'" for code in OF_VALUES)
# Those that a statement may meet where another, for the same end, does not.
OF_STATEMENTS = ("0A", "2", "3", "42", "54", "P0")
