"""Lets one batch past what would hold it, on a person's word."""

import getpass
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from decimal import Decimal
from typing import Literal

from ruleroute.diagnostics import Diagnostic, closest, refusal
from ruleroute.model.checks import CheckSet, TableCheck
from ruleroute.model.names import TableName
from ruleroute.model.results import Acceptance, TableResult
from ruleroute.model.rules import Threshold

_MOST_CHARACTERS = 1000


def acceptance(kind: Literal["level", "batch"], rule: str, reason: str) -> Acceptance:
    """By whoever is logged in, now."""
    if len(reason) > _MOST_CHARACTERS:
        raise refusal(f"the reason is longer than {_MOST_CHARACTERS:,} characters", remedy="Say it more briefly.")
    login = None
    with suppress(KeyError, OSError):  # a container's user may have no name
        login = getpass.getuser()
    now = datetime.now(UTC).isoformat(timespec="seconds")
    return Acceptance(kind=kind, rule=rule, reason=reason.strip(), by=login, at=now)


@dataclass(frozen=True)
class Waivers:
    """What `load --accept` names: each a rule or a table's limit, alone or after its table or `*`."""

    names: Sequence[str] = ()
    reason: str = ""
    # By each name, the tables that have it, with what it is called there.
    meant: Mapping[str, Mapping[TableName, str]] = field(default_factory=dict)
    # Those of the snapshots whose limit has been lifted.
    missing_rates: Mapping[TableName, Threshold] = field(default_factory=dict)

    def among(self, checks: CheckSet) -> tuple["Waivers", CheckSet]:
        """A snapshot finds out which rows can go only within its limit, so that is lifted beforehand."""
        waivers = replace(self, meant={name: _meant(name, checks) for name in self.names})
        rates = {}

        def lifted(check: TableCheck) -> TableCheck:
            snapshot = check.table.spec.snapshot
            if not (snapshot and "max_missing_rate" in waivers.of(check.name)):
                return check
            rates[check.name] = snapshot.max_missing_rate
            snapshot = replace(snapshot, max_missing_rate=Threshold(Decimal(100), percent=True))
            return replace(check, table=replace(check.table, spec=replace(check.table.spec, snapshot=snapshot)))

        return replace(waivers, missing_rates=rates), checks.changed(lifted)

    def of(self, table: TableName) -> set[str]:
        return {tables[table] for tables in self.meant.values() if table in tables}

    def record(self, used: Collection[str]) -> tuple[Acceptance, ...]:
        return tuple(acceptance("batch", name, self.reason) for name in used)

    def warnings(self, results: Sequence[TableResult]) -> Iterator[str]:
        """Raises InputError where a name without a table would let several past."""
        used = defaultdict(list)
        for result in results:
            for accepted in result.accepted:
                used[accepted.rule].append(result.table)
        for name, tables in self.meant.items():
            passing = [table for table, rule in tables.items() if str(table) in used[rule]]
            if len(passing) > 1 and not name.startswith("*."):
                rule = tables[passing[0]]
                remedy = f"Name each that is meant, as in --accept {passing[0]}.{rule}, or all as '*.{rule}'."
                raise refusal(f"{name} holds the batches of {' and '.join(map(str, passing))}", remedy=remedy)
            if not passing:
                yield str(Diagnostic(f"{name} does not hold this batch, so nothing was accepted", is_error=False))


def _holding(check: TableCheck) -> list[str]:
    """All that can hold the table's batch."""
    spec = check.table.spec
    names = [routed.rule.name for routed in check.all_rules if routed.holds_batch]
    limits = {"max_reject_rate": spec.max_reject_rate, "max_missing_rate": spec.snapshot, "gate": spec.gate_batch}
    return names + [name for name, is_set in limits.items() if is_set]


def _spellings(table: TableName, name: str) -> tuple[str, ...]:
    return name, f"*.{name}", f"{table.name}.{name}", f"{table}.{name}"


def _meant(given: str, checks: CheckSet) -> dict[TableName, str]:
    known = [(check.name, name) for check in checks.tables for name in _holding(check)]
    if meant := {table: name for table, name in known if given in _spellings(table, name)}:
        return meant
    rules = ((check.name, routed.rule.name) for check in checks.tables for routed in check.rules)
    if any(given in _spellings(table, name) for table, name in rules):
        remedy = "--accept is for what holds a whole batch. To load such rows, correct them or change the rule."
        raise refusal(f"{given} rejects single rows", remedy=remedy)
    names = sorted({name for _, name in known})
    guess = closest(given, (spelling for table, name in known for spelling in _spellings(table, name)))
    remedy = f"Did you mean {guess}?" if guess else f"There are: {', '.join(names[:30])}." if names else "Leave it out."
    raise refusal(f"nothing called {given} can hold this batch", remedy=remedy)
