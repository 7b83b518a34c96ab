"""Quicker ways to tell that a row passes a rule. The other rows are left to the rule itself.

PostgreSQL builds a regular expression's states anew for each value, so `^AB-[0-9]{10}$` costs it as much as thirty
comparisons. Where every character has a fixed place, LIKE and trimming the bytes say the same in a fifth of that.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ruleroute.model.check_plan import Check
from ruleroute.model.conditions import Predicate
from ruleroute.model.expression import Node, Op, negate
from ruleroute.model.routes import RoutedRule
from ruleroute.model.schema import Table
from ruleroute.support.grouping import grouped
from ruleroute_postgres.sql.text import literal, quote

_ATOM = re.compile(
    r"(?:(?P<char>[A-Za-z0-9 _/:@#,;=%-])|\\(?P<escaped>[-./+*?()$])|(?P<digit>\\d)"
    r"|\[(?P<set>(?:[a-z]-[a-z]|[A-Z]-[A-Z]|[0-9]-[0-9]|[A-Za-z0-9_ /@#,;+])+-?|\.)\])"
    r"(?:\{(?P<count>[1-9][0-9]?)\})?"
)
# A run of characters costs as much as so many states.
_STATES_PER_RUN = 2


class _Listed(NamedTuple):
    column: str
    values: frozenset[Node]


class _Run(NamedTuple):
    chars: str
    length: int


def without_wider_lists(checks: Sequence[Check]) -> list[Check]:
    """A value that is in one rule's list is also in any other that has all of that."""
    lists = {check.number: listed for check in checks if (listed := _accepted(check.rule))}
    by_column = grouped(lists.values(), lambda listed: listed.column)

    def is_wider(own: _Listed) -> bool:
        return any(other.values < own.values for other in by_column[own.column])

    return [check for check in checks if not (check.number in lists and is_wider(lists[check.number]))]


def _accepted(routed: RoutedRule) -> _Listed | None:
    if routed.where or not isinstance(routed.condition, Predicate):
        return None
    demand = negate(routed.condition.violation)
    if demand.op is not Op.IN or demand.args[0].op is not Op.OWN:
        return None
    column, *values = demand.args
    # Such constants take the column's type, whatever stands beside them.
    return _Listed(column.text, frozenset(values)) if all(value.op is Op.STRING for value in values) else None


def surely_passes(routed: RoutedRule, table: Table) -> str | None:
    """For a database in UTF-8."""
    condition = routed.condition
    if routed.where or routed.reads.behaviour.unstable or not isinstance(condition, Predicate):
        return None
    match = _demanded_match(condition.violation)
    if match is None or [arg.op for arg in match.args] != [Op.OWN, Op.STRING]:
        return None
    column = table.columns.get(match.args[0].text)
    if column is None or column.type not in ("text", "varchar") or column.collation:
        return None
    return _fixed_width_test(quote(column.name), match.args[1].text)


def _demanded_match(violation: Node) -> Node | None:
    if violation.op is Op.NOT:
        demands = violation.args[0].args if violation.args[0].op is Op.OR else violation.args
        others = [node for node in demands if not (node.op is Op.IS_NULL and node.args[0].op is Op.OWN)]
        return others[0] if [(node.op, node.name) for node in others] == [(Op.OPERATOR, ("~",))] else None
    return violation if (violation.op, violation.name) == (Op.OPERATOR, ("!~",)) else None


def _fixed_width_test(value: str, pattern: str) -> str | None:
    if not (pattern.startswith("^") and pattern.endswith("$")):
        return None
    atoms = list(_ATOM.finditer(pattern[1:-1]))
    if "".join(atom[0] for atom in atoms) != pattern[1:-1]:
        return None
    runs = list(_runs(atoms))
    mask = ""
    tests = []
    # All that is before a run has been found to be ASCII, so its bytes are where its characters are.
    for at, (chars, length) in enumerate(runs):
        if len(chars) == 1:
            mask += re.sub("[%_]", r"\\\g<0>", chars) * length
            continue
        part = f"textsend({value})"
        if len(runs) > 1:
            part = f"substr({part}, {1 + sum(run.length for run in runs[:at])}, {length})"
        tests.append(f"rtrim({part}, {literal(chars)}::bytea) = ''")
        mask += "_" * length
    if not all(run.chars for run in runs) or len(tests) * _STATES_PER_RUN > sum(run.length for run in runs):
        return None
    return " AND ".join([f"{value} LIKE {literal(mask)}", *tests])


def _runs(atoms: list[re.Match[str]]) -> Iterator[_Run]:
    for atom in atoms:
        listed = "0-9" if atom["digit"] else atom["set"] or atom["char"] or atom["escaped"]
        spans = [(span[0], span[-1]) for span in re.findall(".-.|.", listed)]
        chars = "".join(chr(code) for first, last in spans for code in range(ord(first), ord(last) + 1))
        yield _Run(chars if all(first <= last for first, last in spans) else "", int(atom["count"] or 1))
