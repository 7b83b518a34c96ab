"""What each predicate of fixtures/predicates becomes on the other engine: SQL and caveats, or the refusal."""

from collections import defaultdict
from typing import NamedTuple

import pytest

from ruleroute.diagnostics import Diagnostics
from ruleroute.engine import registry
from ruleroute.engine.binding import Binder
from ruleroute.engine.ddl import Ddl, read_schema
from ruleroute.engine.language import Context
from ruleroute.model.expression import SqlError
from ruleroute.model.schema import Schema
from ruleroute.sql.expressions.translation import translate
from support import FIXTURES, assert_golden

POSTGRES = registry.named("postgres")
SQLSERVER = registry.named("sqlserver")


class Case(NamedTuple):
    predicate: str
    # By the name that the pinned files give each.
    schemas: dict


def lines_of(name):
    lines = (FIXTURES / "predicates" / name).read_text(encoding="utf-8").splitlines()
    return [line.split("\t") for line in lines[1:]]


def schema_of(name, dialect):
    return read_schema(Ddl([FIXTURES / "predicates" / name]), dialect, dialect.default_schema, Diagnostics())


def translation(predicate, schema, written_in, engine):
    table = next((table for name, table in schema.tables.items() if name.name == "t"), None)
    default_schema = table.name.schema if table else engine.default_schema
    types = {name: column.type for name, column in table.columns.items()} if table else None
    tree = Binder("t", types, schema, default_schema, str.lower).bind(written_in.language.parse(predicate).tree)
    context = Context("t", is_condition=True, is_filter=False, version=engine.version)
    return translate(tree, table.columns if table else {}, schema, written_in, engine, context)


def outcome(predicate, schema, written_in, engine):
    try:
        translated = translation(predicate, schema, written_in, engine)
    except SqlError as error:
        return (f"refused at {error.offset}: {error.message}", f"remedy: {error.remedy}")
    return (translated.sql, *(f"caveat: {caveat}" for caveat in sorted(translated.caveats)))


def described(case, written_in, target):
    """Versions are named only where they differ, and schemas that give the same share an entry."""
    settings = defaultdict(list)
    for name, schema in case.schemas.items():
        versions = defaultdict(list)
        for version in target.versions:
            engine = registry.Server(version).running(target)
            versions[outcome(case.predicate, schema, written_in, engine)].append(str(version))
        for lines, alike in versions.items():
            settings[lines].append(name if len(versions) == 1 else f"{name} on {' '.join(alike)}")
    text = f"{case.predicate}\n"
    for lines, names in settings.items():
        text += f"  {', '.join(names)}\n"
        text += "".join(f"    {line}\n" for line in lines)
    return text


@pytest.fixture(scope="module")
def cases():
    """By the dialect that they are written in."""
    wide = {
        "sqlserver types": schema_of("sqlserver.sql", SQLSERVER),
        "postgres types": schema_of("predicates.sql", POSTGRES),
        "no types": Schema(),
    }
    narrow = {"sqlserver types": schema_of("translation.sql", SQLSERVER), "no types": Schema()}
    found = defaultdict(list)
    for predicate, *_ in lines_of("predicates.tsv") + lines_of("more.tsv"):
        found["postgres"].append(Case(predicate, wide))
    for dialect, predicate in lines_of("translation.tsv"):
        found[dialect].append(Case(predicate, narrow))
    return found


def test_the_translations_into_t_sql_are_as_pinned(cases):
    entries = [described(case, POSTGRES, SQLSERVER) for case in cases["postgres"]]
    assert_golden(FIXTURES / "pinned/translation_to_sqlserver.txt", "\n".join(entries))


def test_the_translations_from_t_sql_are_as_pinned(cases):
    """Whatever translates into T-SQL is a case for the way back."""
    latest = registry.Server(SQLSERVER.versions[-1]).running(SQLSERVER)
    in_t_sql = list(cases["sqlserver"])
    for case in cases["postgres"]:
        try:
            sql = translation(case.predicate, case.schemas["sqlserver types"], POSTGRES, latest).sql
        except SqlError:
            continue
        in_t_sql.append(Case(sql, case.schemas))
    entries = [described(case, SQLSERVER, POSTGRES) for case in in_t_sql]
    assert_golden(FIXTURES / "pinned/translation_to_postgres.txt", "\n".join(entries))
