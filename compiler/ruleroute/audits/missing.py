"""The constraints that a schema lacks, by its names and queries alone or by its rows too."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ruleroute.audits.audited_schema import AuditedSchema
from ruleroute.audits.joins import Join
from ruleroute.audits.keys import is_keyless, keyless, likeliest_key
from ruleroute.audits.links import against_rows, link_without_key
from ruleroute.audits.observations import LOW, Observation
from ruleroute.audits.patterns import Patterns
from ruleroute.audits.profiles import profile
from ruleroute.audits.references.findings import missing_references
from ruleroute.audits.references.guesser import Guesser
from ruleroute.audits.references.inclusions import Inclusions
from ruleroute.audits.references.parents import Parents
from ruleroute.audits.scanner import RowScanner
from ruleroute.audits.watched import is_watched
from ruleroute.model.codes import FROM_DATA, Code
from ruleroute.model.conditions import ForeignKey, Unique
from ruleroute.model.names import TableName
from ruleroute.model.schema import Table

MISSING = (Code.NO_KEY, Code.MISSING_FOREIGN_KEY, Code.WRONG_TYPE, Code.LINK_WITHOUT_KEY, *FROM_DATA)

# Of the time limit. The rest is for the references, which need every table's keys.
_FOR_PROFILES = 0.6


@dataclass(frozen=True)
class _Read:
    """What a table's own rows have shown."""

    patterns: Patterns
    observations: list[Observation]


def missing(
    audited: AuditedSchema, joins: Sequence[Join], scanner: RowScanner | None, seconds: float
) -> Iterator[Observation]:
    parents = Parents(audited, {})
    read: dict[TableName, _Read] = {}
    start = time.monotonic()
    tables = audited.whole_tables
    if scanner:
        # The smallest come first, so that one large table cannot use up the time of all the others.
        tables = sorted(tables, key=lambda table: scanner.profiler.estimate(table.name))
        scanner.deadline = start + seconds * _FOR_PROFILES
        for number, table in enumerate(tables, 1):
            scanner.progress(f"columns of {table.name} ({number} of {len(tables)})")
            with scanner.reading(table):
                own = read[table.name] = _Read(Patterns(scanner, parents, profile(scanner, parents, table)), [])
                own.observations.extend(own.patterns.observations())
        scanner.deadline = start + seconds
    found = {name: own.patterns.unique_columns for name, own in read.items() if own.patterns.profile.rows}
    guesser = Guesser(Parents(audited, found) if found else parents, joins)
    profiles = {name: own.patterns.profile for name, own in read.items()}
    inclusions = Inclusions(scanner, guesser, profiles) if scanner else None
    for number, table in enumerate(tables, 1):
        if inclusions and table.name in read:
            inclusions.scanner.progress(f"references of {table.name} ({number} of {len(tables)})")
            seen = _with_rows(inclusions, table, read[table.name])
        else:
            seen = [*missing_references(guesser, table, guesser.guesses(table))]
            seen += _link(guesser, table, seen)
            if is_keyless(audited, table):
                seen.append(keyless(audited, table, likeliest_key(audited, parents, table)))
        yield from (one for one in seen if not is_watched(audited, table, one))


def _with_rows(inclusions: Inclusions, table: Table, read: _Read) -> list[Observation]:
    """Where the time runs out, the schema alone decides."""
    scanner = inclusions.scanner
    guesses = inclusions.guesser.guesses(table)
    references = None
    with scanner.reading(table):
        references = [*inclusions.observations(read.patterns.profile, guesses, read.patterns.key.columns)]
    if references is None:
        references = [*missing_references(inclusions.guesser, table, guesses)]
    seen = [*read.observations, *references]
    for link in _link(inclusions.guesser, table, references):
        same = [one for one in seen if _is_same_key(one, link)]
        if all(one.confidence == LOW for one in same):
            with scanner.reading(table):
                link = against_rows(scanner, table, link)
            seen = [*(one for one in seen if one not in same), link]
    return seen


def _link(guesser: Guesser, table: Table, references: Sequence[Observation]) -> list[Observation]:
    keys = [*guesser.parents.audited.referring(table)]
    keys += (
        key for one in references if one.confidence != LOW and isinstance(key := one.constraint.condition, ForeignKey)
    )
    # The shortest key of a column says most of it.
    keys.sort(key=lambda key: -len(key.columns))
    return [*link_without_key(guesser.parents, table, {column: key for key in keys for column in key.columns})]


def _is_same_key(one: Observation, other: Observation) -> bool:
    first, second = one.constraint.condition, other.constraint.condition
    return isinstance(first, Unique) and isinstance(second, Unique) and {*first.keys} == {*second.keys}
