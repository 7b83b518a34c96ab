"""A schema as the parts of an audit see it."""

from ruleroute.audits.audited_schema import AuditedSchema
from ruleroute.diagnostics import Diagnostics
from ruleroute.engine import registry
from ruleroute.files import TextFile
from ruleroute.model.masks import Masks


def audited_ddl(ddl, dialect="postgres"):
    engine = registry.named(dialect)
    found = Diagnostics()
    schema = engine.read_ddl([TextFile("schema.sql", ddl)], engine.default_schema, found)
    found.raise_errors()
    return AuditedSchema(schema, engine, None, [table for _, table in sorted(schema.tables.items())], {}, Masks())
