"""Folds the steps that tenants have in common into one."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ruleroute.diagnostics import MOST_NAMED, first_few
from ruleroute.model.marks import PREFIX
from ruleroute.model.results import Plan, PlannedStep, Tenants
from ruleroute.support.grouping import grouped

_MOST_HAZARDS = 10
# Such a name is made from that of its table, schema and all.
_PASSING_NAME = re.compile(r"\b(ruleroute_(?:old_|part_)?)[0-9a-f]{12,16}\b")


class Folded(NamedTuple):
    # Its SQL is that of the first tenant.
    step: PlannedStep
    # Those that have it, and all that have its table. Both are empty unless there are several of the latter.
    tenants: Sequence[str]
    among: Sequence[str]

    @property
    def share(self) -> str:
        return f"{len(self.tenants):,}" + (f" of {len(self.among):,}" if len(self.tenants) < len(self.among) else "")


def folded(plan: Plan) -> list[Folded]:
    groups = {f"{schema}.{own.table}": own for own in plan.tenants if own.schemas[1:] for schema in own.schemas}
    alike: dict[object, list[PlannedStep]] = {}
    repeats = Counter[object]()
    for number, step in enumerate(plan.steps):
        key: object = number
        if group := groups.get(step.table):
            definitions = frozenset(re.findall(f"{PREFIX}([0-9a-f]+)", step.sql))
            kind = (step.rule, step.phase, _general(step.purpose, step, group), step.lock, step.effect, definitions)
            repeats[step.table, kind] += 1
            key = group.pattern, group.table, kind, repeats[step.table, kind]
        alike.setdefault(key, []).append(step)
    return [_fold(steps, groups.get(steps[0].table)) for steps in alike.values()]


def _general(text: str, step: PlannedStep, group: Tenants) -> str:
    return re.sub(
        rf"(?<![\w-]){re.escape(step.tenant or '')}\.", f"{group.pattern}.", _PASSING_NAME.sub(r"\1...", text)
    )


def _fold(steps: Sequence[PlannedStep], group: Tenants | None) -> Folded:
    first = steps[0]
    if group is None:
        return Folded(first, (), ())
    hazards = []
    said = ((step.tenant or "", _general(hazard, step, group)) for step in steps for hazard in step.hazards)
    by_words = list(grouped(said, lambda pair: pair[1]).items())
    for hazard, pairs in by_words[:_MOST_HAZARDS]:
        names = first_few([tenant for tenant, _ in pairs], MOST_NAMED)
        hazards.append(hazard if len(pairs) == len(steps) > 1 else f"in {names}: {hazard}")
    if others := [*dict.fromkeys(tenant for _, pairs in by_words[_MOST_HAZARDS:] for tenant, _ in pairs)]:
        hazards.append(f"there is more to heed in {first_few(others, MOST_NAMED)}; see --format json")
    purpose = _general(first.purpose, first, group)
    step = replace(first, table=f"{group.pattern}.{group.table}", purpose=purpose, hazards=tuple(hazards))
    return Folded(step, [step.tenant or "" for step in steps], group.schemas)


def differences(steps: Mapping[int, Folded]) -> Iterator[str]:
    """For one table's steps, by their numbers. It names whichever tenants are fewer."""
    partial = (number for number, step in steps.items() if len(step.tenants) < len(step.among))
    for tenants, numbers in grouped(partial, lambda number: frozenset(steps[number].tenants)).items():
        others = [tenant for tenant in steps[numbers[0]].among if tenant not in tenants]
        whom = f"not for {first_few(others, MOST_NAMED)}"
        if len(tenants) <= len(others):
            whom = f"only for {first_few(sorted(tenants), MOST_NAMED)}"
        yield f"step{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}: {whom}"


def lacking(plan: Plan) -> dict[str, str]:
    """By the pattern of a table: a line on the tenants that have other tables, and not that one."""
    lines = {}
    for pattern, tables in grouped(plan.tenants, lambda own: own.pattern).items():
        tenants = {schema for own in tables for schema in own.schemas} if pattern != "*" else set()
        for own in tables:
            if others := sorted(tenants.difference(own.schemas)):
                lines[f"{pattern}.{own.table}"] = f"missing or left out in {first_few(others, MOST_NAMED)}"
    return lines
