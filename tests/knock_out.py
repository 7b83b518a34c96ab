"""Takes a schema's declared keys away, audits it, and scores the findings of medium and high confidence."""

from dataclasses import dataclass

import ruleroute
from ruleroute.diagnostics import Diagnostics
from ruleroute.engine import registry
from ruleroute.engine.ddl import Ddl, read_schema
from ruleroute.model.conditions import ForeignKey, Unique


@dataclass
class Score:
    declared: set
    proposed: set

    @property
    def precision(self):
        return len(self.declared & self.proposed) / max(len(self.proposed), 1)

    @property
    def recall(self):
        return len(self.declared & self.proposed) / len(self.declared)

    @property
    def f1(self):
        return 2 * len(self.declared & self.proposed) / (len(self.declared) + len(self.proposed))


def _constraints(schema, kind):
    tables = schema.tables.values()
    return [(table, c) for table in tables for c in schema.own_constraints(table) if isinstance(c.condition, kind)]


def _references(schema):
    """A partition's key counts as its table's."""
    return {
        (
            str([table, *(t for t in schema.ancestors(table) if t.kind == "partitioned")][-1].name),
            frozenset(constraint.condition.columns),
            str(constraint.condition.parent),
        )
        for table, constraint in _constraints(schema, ForeignKey)
    }


def _dropping(engine, schema, *kinds):
    repairs = engine.repairs(schema)
    return [sql for kind in kinds for table, c in _constraints(schema, kind) for sql in repairs.drop(table.name, c)]


def _proposed(audit, kind):
    findings = (f for f in audit.findings if f.kind == kind and f.confidence != "low" and f.columns)
    return {(f.table, frozenset(f.columns), f.references) for f in findings}


def from_ddl(path, dialect_name, scratch, *, all_keys):
    """The foreign keys go, and with `all_keys` the primary and unique keys too."""
    engine = registry.named(dialect_name)
    schema = read_schema(Ddl([path]), engine, engine.default_schema, Diagnostics())
    drops = scratch / "knock_out.sql"
    drops.write_text("".join(f"{sql};\n" for sql in _dropping(engine, schema, ForeignKey, *[Unique] * all_keys)))
    left = read_schema(Ddl([path, drops]), engine, engine.default_schema, Diagnostics())
    assert not _references(left)
    audit = ruleroute.audit(ddl=[path, drops], dialect=dialect_name)
    return Score(_references(schema), _proposed(audit, "foreign_key"))


def with_data(db):
    """All keys go. Gives the scores of the foreign keys on columns that have values, and of the primary keys."""
    engine = registry.named("postgres")
    with engine.connect(db.url) as session:
        schema = session.read_schema(lambda name: True)
    for sql in _dropping(engine, schema, ForeignKey, Unique):
        db.run(sql)
    db.run("ANALYZE")
    audit = ruleroute.audit(db=db.url, data=True, time_limit=600)
    assert not audit.unexamined

    def populated(keys):
        tests = {key: " AND ".join(f'"{column}" IS NOT NULL' for column in key[1]) for key in keys}
        return {key for key in keys if db.rows(f"SELECT FROM {key[0]} WHERE {tests[key]} LIMIT 1")}

    primary = {(str(name), frozenset(t.primary_key), None) for name, t in schema.tables.items() if t.primary_key}
    references = Score(populated(_references(schema)), populated(_proposed(audit, "foreign_key")))
    return references, Score(primary, _proposed(audit, "primary_key"))
