"""Gives a rule its class."""

from ruleroute.model.conditions import Condition, Exclusion, Unique
from ruleroute.model.routes import Reads, RuleClass
from ruleroute.model.rules import TableRules


def classify(condition: Condition, reads: Reads, table: TableRules) -> tuple[RuleClass, str]:
    """The widest class that applies, and a clause that says why."""
    behaviour = reads.behaviour
    read = [(name, "") for name in reads.tables]
    read += [(name, f" inside {function}()") for name, function in behaviour.hidden_reads]
    for name, inside in read:
        if name not in (table.name, table.source):
            return RuleClass.CROSS_TABLE, f"reads {name}{inside}"
    if read:
        name, inside = read[0]
        return RuleClass.CROSS_ROW, f"reads other rows of {name}{inside}"
    if isinstance(condition, Unique | Exclusion):
        return RuleClass.CROSS_ROW, "compares rows with each other"
    if behaviour.aggregate:
        return RuleClass.CROSS_ROW, "judges the batch as a whole"
    if reads.window:
        return RuleClass.CROSS_ROW, "reads other rows through a window"
    if behaviour.clock:
        return RuleClass.TEMPORAL, behaviour.clock
    return RuleClass.SINGLE_ROW, "reads this row only"
