"""Types for the columns of a table that no schema describes: from `type`, or else by what the rules take them for."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ruleroute.checks.serverless import inference
from ruleroute.checks.serverless.described import typed_columns
from ruleroute.checks.serverless.usage import ColumnName, Usage, Use
from ruleroute.engine import registry
from ruleroute.engine.capabilities import Embedded, ReadsDdl, ReadsFiles
from ruleroute.engine.dialect import Dialect
from ruleroute.model.conditions import all_expressions
from ruleroute.model.names import spelled
from ruleroute.model.routes import RoutedTable
from ruleroute.model.schema import Column, Schema
from ruleroute.model.value_types import Family, Type


class Guessed(NamedTuple):
    columns: dict[str, Column]
    # Those of them that have no `type`.
    untyped: list[str]


def guessed_columns(versions: Sequence[RoutedTable], written_in: Dialect) -> Guessed:
    """Of one table. The last of its versions has the last word."""
    name_key = written_in.lexicon.name_key
    spec = versions[-1].spec
    embedded = registry.embedded()
    usage = Usage(written_in.default_schema)
    columns = {column.name: column for column in typed_columns(spec, written_in, embedded)}
    untyped = []
    for version in versions:
        usage.add_table(replace(version.spec, name=spec.name))
    rules = [routed for version in versions for routed in version.rules]
    examples = [row.values for routed in rules for row in routed.rule.examples.rows]
    for name in dict.fromkeys(name for routed in rules for name in routed.reads.columns):
        if spelled(name, columns, name_key) in columns:
            continue
        alike = {other.name for other in usage.alike(ColumnName(spec.name, name.lower()))}
        shapes = Counter(value for row in examples for key, value in row.items() if value and key.lower() in alike)
        stated = [inference.use_of(registry.type_of(c)) for c in columns.values() if c.name.lower() in alike]
        use, *others = inference.settled({*usage.uses(ColumnName(spec.name, name.lower())), *filter(None, stated)})
        if use is Use.ORDERED:
            use = inference.by_values(shapes)
        if others:
            column = Column(name, "", "")
        elif use is Use.TEXT:  # as the rules' own engine compares it
            column = ReadsDdl.of(written_in).standalone(ReadsFiles.of(written_in).text_column, Schema())
        else:
            kind = inference.type_for(use, shapes.copy)
            if use is Use.MOMENT and kind.family is Family.DATE and not _counts_days(versions, usage, alike):
                kind = Type(Family.TIMESTAMP)  # what is proven of these holds for dates too
            column = Embedded.of(embedded).column_for(name, kind)
        columns[name] = replace(column, name=name)
        untyped.append(name)
    return Guessed(columns, untyped)


def _counts_days(versions: Sequence[RoutedTable], usage: Usage, names: set[str]) -> bool:
    """Whether a number is added to one of the columns, which only a date allows."""
    calculated = names & {column.name for column in usage.calculated}
    for routed in (routed for version in versions for routed in version.rules):
        if calculated & set(map(str.lower, routed.reads.columns)):
            texts = (expression.sql.lower() for expression in all_expressions(routed.condition, routed.where))
            if not any("interval" in text for text in texts):
                return True
    return False
