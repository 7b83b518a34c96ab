"""Joins are found in any SQL that a schema holds or is sent, and nothing else is taken for one."""

import random
import time
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import pytest
import yaml

from ruleroute.audits.joins import Join, joins_in
from ruleroute.diagnostics import Diagnostics
from ruleroute.engine import registry
from ruleroute.engine.capabilities import ReadsDdl
from ruleroute.files import TextFile
from ruleroute.model.queries import Query
from ruleroute.model.schema import Schema

CASES = yaml.safe_load((Path(__file__).parents[3] / "fixtures/audit/joins.yml").read_text())
DIALECTS = ("postgres", "sqlserver")


@cache
def schema_of(dialect: str, more: str = "") -> Schema:
    engine = registry.named(dialect)
    found = Diagnostics()
    schema = ReadsDdl.of(engine).read_ddl([TextFile("s.sql", CASES["tables"] + more)], engine.default_schema, found)
    found.raise_errors()
    return schema


def said(joins: Iterable[Join]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for join in joins:
        pairs = " & ".join(f"{join.table}.{mine} = {join.other}.{theirs}" for mine, theirs in join.pairs)
        found.setdefault(join.origin, []).append(pairs.replace("public.", "").replace("dbo.", ""))
    return {origin: sorted(pairs) for origin, pairs in found.items()}


def found_in(sql: str, dialect: str) -> list[str]:
    return said(joins_in([Query("q", sql)], schema_of(dialect), registry.named(dialect))).get("q", [])


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_query_gives_its_joins_and_no_others(dialect: str) -> None:
    cases = CASES["queries"] | CASES[dialect]
    found = {name: found_in(sql, dialect) for name, (sql, *_) in cases.items()}
    assert found == {name: joins for name, (_, *joins) in cases.items()}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_ddl_gives_the_joins_of_what_it_leaves_standing(dialect: str) -> None:
    case = CASES["held"][dialect]
    schema = schema_of(dialect, case["ddl"])
    assert said(joins_in(schema.queries, schema, registry.named(dialect))) == case["joins"]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_odd_text_raises_nothing(dialect: str) -> None:
    words = " ".join(sql for sql, *_ in (CASES["queries"] | CASES[dialect]).values()).split()
    words += [*"()[]'\";,=.\ud800", "$$", '""', "[]", "E'", "::"] * 20
    chance = random.Random(0)
    texts = [Query("q", " ".join(chance.choices(words, k=20)), is_routine=True) for _ in range(300)]
    joins_in(texts, schema_of(dialect), registry.named(dialect))


@pytest.mark.parametrize("piece", ["(SELECT 1 FROM orders WHERE x = id AND ", "(", "[", "/*", "$a{}$ ", ", orders"])
def test_long_and_deep_text_takes_little_time(piece: str) -> None:
    text = "SELECT 1 FROM lines " + "".join(piece.format(n) for n in range(1200))
    start = time.process_time()
    assert [found_in(text, dialect) for dialect in DIALECTS] == [[], []]
    assert time.process_time() - start < 2
