"""The form of an export of rejected rows, which is written in one place and read back in another."""

import re

# They follow the row's own columns.
ROW = "ruleroute_row"
FINDINGS = "ruleroute_findings"
FILE = "ruleroute_file"
LINE = "ruleroute_line"
RECORD = "ruleroute_record"
MASKED = "ruleroute_masked"
ABSENT = "ruleroute_absent"
ID = "ruleroute_id"
OWN_COLUMNS = (ROW, FINDINGS, FILE, LINE, RECORD, MASKED, ABSENT, ID)

# A spreadsheet would take these for the start of a formula. One that has apostrophes already gets another.
_FORMULA = re.compile(r"'*(\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])")
# It is no formula, and stays what it is.
_NUMBER = re.compile(r"-[0-9]+([.,][0-9]+)?")


def as_cell(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def from_cell(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell
