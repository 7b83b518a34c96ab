"""Finds the tables that an error is about."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from ruleroute.checks.sources import Sources
from ruleroute.diagnostics import Diagnostic, InputError, Place, RulerouteError
from ruleroute.model.names import TableName
from ruleroute.model.rules import TableRules
from ruleroute.sources.frames.frame import Frame

Blame = dict[TableName, RulerouteError]

# Each is a check of some of the tables.
_MOST_TRIALS = 40


def is_of_usage(error: RulerouteError) -> bool:
    """The command line is wrong, and no table is."""
    return isinstance(error, InputError) and all(diagnostic.place is None for diagnostic in error.diagnostics)


def by_place(error: RulerouteError, sources: Sources) -> Blame:
    """Where a diagnostic points into one table's entry or file. If several share the place, it must name one."""
    if not isinstance(error, InputError):
        return {}
    tables: dict[tuple[str, int, int], set[TableName]] = defaultdict(set)
    for spec in sources.written.values():
        for place in filter(None, _places(spec)):
            tables[place.file, place.line, place.column].add(spec.name)
    for name, given in sources.feeds.given.items():
        for path in () if isinstance(given, Frame) else given:
            tables[str(path), 0, 0].add(name)
    starts = sorted(tables)
    found: dict[TableName, list[Diagnostic]] = defaultdict(list)
    for diagnostic in error.diagnostics:
        if said_at := diagnostic.place:
            at = bisect_right(starts, (said_at.file, said_at.line, said_at.column))
            names = tables[starts[at - 1]] if at and starts[at - 1][0] == said_at.file else set()
            subject = diagnostic.message.partition(" ")[0]
            for name in names if len(names) == 1 else (name for name in names if str(name) == subject):
                found[name].append(diagnostic)
    return {name: InputError(*diagnostics) for name, diagnostics in found.items()}


def _places(spec: TableRules) -> Iterator[Place]:
    yield from (spec.place, *spec.places.values())
    for rule in (*spec.rules, *spec.batch_rules):
        yield from (rule.place, *rule.places.values())


def by_trial(
    error: RulerouteError, tables: Sequence[TableName], trial: Callable[[Sequence[TableName]], RulerouteError | None]
) -> Blame:
    """By halves. It is empty where only all of them together break, as at a timeout."""
    blame: Blame = {}
    breaking = [(tables, error)]
    trials = 0
    for group, cause in breaking:
        if len(group) == 1 or trials >= _MOST_TRIALS:
            blame |= dict.fromkeys(group, cause)
            continue
        for half in (group[: len(group) // 2], group[len(group) // 2 :]):
            trials += 1
            if (own := trial(half)) and not is_of_usage(own):
                breaking.append((half, own))
    return blame
