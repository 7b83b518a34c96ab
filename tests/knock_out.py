"""Takes a schema's declared keys away, audits it, and scores the findings of medium and high confidence."""

import random
import re
from collections import defaultdict
from dataclasses import dataclass, field, replace

import ruleroute
from ruleroute.audits.audit import Request, audit
from ruleroute.engine import registry
from ruleroute.engine.ddl import Ddl
from ruleroute.model.conditions import ForeignKey, Unique
from ruleroute.project import open_project
from ruleroute.rules.file.paths import as_rules


@dataclass
class Score:
    declared: set
    proposed: set
    high: set = field(default_factory=set)

    @property
    def precision(self):
        return len(self.declared & self.proposed) / max(len(self.proposed), 1)

    @property
    def recall(self):
        return len(self.declared & self.proposed) / max(len(self.declared), 1)

    @property
    def f1(self):
        return 2 * len(self.declared & self.proposed) / (len(self.declared) + len(self.proposed))


def _constraints(schema, kind):
    tables = schema.tables.values()
    return [(table, c) for table in tables for c in schema.own_constraints(table) if isinstance(c.condition, kind)]


def identity(schema, table, key):
    """A partition's key counts as its table's."""
    whole = [table, *(ancestor for ancestor in schema.ancestors(table) if ancestor.kind == "partitioned")][-1]
    return str(whole.name), frozenset(key.columns), str(key.parent)


def references(schema):
    return {identity(schema, table, constraint.condition) for table, constraint in _constraints(schema, ForeignKey)}


def declared_share(schema):
    """Of the columns called just <another table>_id, the share with a foreign key. It uses nothing of the audit."""
    tables = [table for table in schema.tables.values() if table.kind != "view"]
    named = defaultdict(set)
    for table in tables:
        name = _letters(table.name.name)
        for singular in (name, name.removesuffix("s"), name.removesuffix("es"), re.sub("ies$", "y", name)):
            named[f"{singular}id"].add(table.name)
    held = [
        any(isinstance(c.condition, ForeignKey) and column in c.condition.columns for c in table.constraints)
        for table in tables
        for column in (() if table.parents else table.columns)
        if table.name not in named.get(_letters(column), {table.name})
    ]
    return sum(held) / len(held) if len(held) >= 10 else 1


def _letters(name):
    return re.sub("[^a-z0-9]", "", name.lower())


def quarters(schema):
    """Its foreign keys, dealt by lot into four."""
    listed = sorted(references(schema), key=lambda key: (key[0], sorted(key[1]), key[2]))
    random.Random(1).shuffle(listed)
    return [set(listed[start::4]) for start in range(4)]


def without(schema, gone, *, all_keys=False):
    """With `all_keys`, the primary and unique keys go too."""

    def stays(table, key):
        if isinstance(key, ForeignKey):
            return identity(schema, table, key) not in gone
        return not (all_keys and isinstance(key, Unique))

    tables = {
        name: replace(table, constraints=tuple(c for c in table.constraints if stays(table, c.condition)))
        for name, table in schema.tables.items()
    }
    return replace(schema, tables=tables)


def opened(path, dialect):
    with open_project(as_rules(None), None, Ddl([path]), dialect, purpose="audit") as project:
        return project


def _proposed(audit, kind, confidences=("high", "medium")):
    findings = (f for f in audit.findings if f.kind == kind and f.confidence in confidences and f.columns)
    return {(f.table, frozenset(f.columns), f.references) for f in findings}


def score(project, gone, *, all_keys=False):
    """From the DDL alone, once those foreign keys are gone."""
    schema = without(project.schema, gone, all_keys=all_keys)
    found = audit(replace(project, schema=schema), Request(codes=["missing-foreign-key"]), has_rules=False)
    return Score(gone, _proposed(found, "foreign_key"), _proposed(found, "foreign_key", ["high"]))


def with_data(db):
    """All keys go. Gives the scores of the foreign keys on columns that have values, and of the primary keys."""
    engine = registry.named("postgres")
    with engine.connect(db.url) as session:
        schema = session.read_schema(lambda name: True)
    repairs = engine.repairs(schema)
    for table, constraint in (*_constraints(schema, ForeignKey), *_constraints(schema, Unique)):
        for sql in repairs.drop(table.name, constraint):
            db.run(sql)
    db.run("ANALYZE")
    found = ruleroute.audit(db=db.url, data=True, time_limit=600)
    assert not found.unexamined

    def populated(keys):
        tests = {key: " AND ".join(f'"{column}" IS NOT NULL' for column in key[1]) for key in keys}
        return {key for key in keys if db.rows(f"SELECT FROM {key[0]} WHERE {tests[key]} LIMIT 1")}

    primary = {(str(name), frozenset(t.primary_key), None) for name, t in schema.tables.items() if t.primary_key}
    keys = Score(populated(references(schema)), populated(_proposed(found, "foreign_key")))
    return keys, Score(primary, _proposed(found, "primary_key"))
