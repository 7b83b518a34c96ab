"""The constraints that a schema lacks, by its names alone or by its rows too."""

import time
from collections.abc import Iterator

from ruleroute.audits.audited_schema import AuditedSchema
from ruleroute.audits.inclusions import Inclusions
from ruleroute.audits.keys import is_keyless, keyless, likeliest_key
from ruleroute.audits.observations import Observation
from ruleroute.audits.parents import Parents
from ruleroute.audits.patterns import Patterns
from ruleroute.audits.profiles import profile
from ruleroute.audits.references import Guesser, missing_references
from ruleroute.audits.scanner import RowScanner
from ruleroute.model.names import TableName

# Of the time limit. The rest is for the references, which need every table's keys.
_FOR_PROFILES = 0.6


def missing(audited: AuditedSchema, scanner: RowScanner | None, seconds: float) -> Iterator[Observation]:
    parents = Parents(audited, {})
    read: dict[TableName, Patterns] = {}
    start = time.monotonic()
    tables = audited.whole_tables
    if scanner:
        # The smallest come first, so that one large table cannot use up the time of all the others.
        tables = sorted(tables, key=lambda table: scanner.profiler.estimate(table.name))
        scanner.deadline = start + seconds * _FOR_PROFILES
        for number, table in enumerate(tables, 1):
            scanner.progress(f"columns of {table.name} ({number} of {len(tables)})")
            with scanner.reading(table):
                read[table.name] = Patterns(scanner, parents, profile(scanner, parents, table))
                yield from read[table.name].observations()
        scanner.deadline = start + seconds
    found = {name: patterns.unique_columns for name, patterns in read.items() if patterns.profile.rows}
    guesser = Guesser(audited, Parents(audited, found) if found else parents)
    profiles = {name: patterns.profile for name, patterns in read.items()}
    for number, table in enumerate(tables, 1):
        references = None
        if scanner and table.name in read:
            scanner.progress(f"references of {table.name} ({number} of {len(tables)})")
            with scanner.reading(table):
                inclusions = Inclusions(scanner, guesser, profiles)
                references = list(inclusions.observations(profiles[table.name], read[table.name].key.columns))
        elif is_keyless(audited, table):
            yield keyless(audited, table, likeliest_key(audited, parents, table))
        if references is None:
            yield from missing_references(guesser, table)
        else:
            yield from references
