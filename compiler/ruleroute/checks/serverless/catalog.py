"""The tables that a cluster's catalog adds to those of files."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from ruleroute.checks.serverless.usage import Usage
from ruleroute.diagnostics import Diagnostics
from ruleroute.engine.session import Session
from ruleroute.model.names import TableName
from ruleroute.model.rules import TableRules
from ruleroute.model.schema import Schema


def read_tables(
    session: Session, specs: Mapping[TableName, TableRules], usage: Usage, described: Collection[TableName]
) -> Schema:
    """Without those that have both DDL and a file, since only the DDL has their constraints."""
    named = {table for name, spec in specs.items() for table in (name, spec.source, *usage.reads[name]) if table}
    keys = {str(name).lower() for name in named} - {str(name).lower() for name in described}
    schema = session.read_schema(lambda name: str(name).lower() in keys)
    return replace(schema, names=schema.names.difference(described))


def warn_of_unused_ddl(
    specs: Mapping[TableName, TableRules], known: Schema, catalog: Schema, found: Diagnostics
) -> None:
    for name, spec in specs.items():
        if spec.source and name in known.tables and name in catalog.tables:
            said = f"{name} is read from the catalog, so the constraints of its DDL are not checked"
            found.warn(said, spec.place, "`ruleroute derive` writes them as rules.")
