"""A column as another engine needs it in order to judge values as PostgreSQL would."""

import re
from dataclasses import replace

from ruleroute.model.schema import Column, Schema
from ruleroute.model.value_types import Limits
from ruleroute_postgres.language.library import library_of

# Under any other collation, texts that differ may be equal.
_BUILT_IN = re.compile(r'(pg_catalog\.)?"?(C|POSIX|default|ucs_basic|C\.utf8|[a-z]{2,3}(_[A-Z]{2}.*|-.*x-icu))"?')


def standalone(column: Column, schema: Schema) -> Column:
    library = library_of(schema)
    base = library.base(column.type)
    fraction = re.match(r"time\w*\((\d)\)", column.storage)
    limits = Limits(fraction=int(fraction[1]) if fraction else None, abbreviates=True)
    if base in library.labels:
        return replace(column, type="text", limits=replace(limits, labels=tuple(library.labels[base])))
    if column.collation and not _BUILT_IN.fullmatch(column.collation):
        return replace(column, type=f"{base} COLLATE {column.collation}")
    return replace(column, type=base, limits=limits)
