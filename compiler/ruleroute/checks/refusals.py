"""What stops a run for the same reason on every engine."""

from ruleroute.diagnostics import InputError, RunError, quoted, refusal
from ruleroute.model.checks import TableCheck
from ruleroute.model.names import TableName


def unsortable_text(check: TableCheck, column: str, value: str, remedy: str) -> InputError:
    """`keep` would put 31.01.2024 after 01.02.2024, and 9:00 after 10:00."""
    said = f"`keep` orders by {column}, which is text, and {quoted(value)} does not sort as what it stands for"
    return refusal(said, check.table.spec.place, remedy)


def sequence_behind(sequence: str, grant: str) -> RunError:
    return RunError(
        f"the sequence {sequence} would later give out values that this load brings, so nothing was loaded\n"
        f"  To let the load move it on: {grant}"
    )


class OtherLoadError(RunError):
    """Nothing is wrong with the table, so it does not count as broken."""


def other_load(table: TableName) -> RunError:
    return OtherLoadError(f"another load of {table} is still running\n  Run this one again when that has finished.")
