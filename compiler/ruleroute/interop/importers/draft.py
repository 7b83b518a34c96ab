"""What the readers collect: tables, and for each of another tool's tests its rules, or why it has none."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ruleroute.diagnostics import Diagnostics, InputError, Place, refusal
from ruleroute.engine.dialect import Dialect
from ruleroute.interop.importers.builds import Build
from ruleroute.interop.importers.items import Item
from ruleroute.model.expression import SqlError
from ruleroute.model.names import TableName
from ruleroute.rules.derive.entries import Setting

Settings = dict[str, Setting]

_STAGING = re.compile(r"(?:^|_)(?:staging|stage|stg|raw|landing)(?:_|$)", re.I)


@dataclass
class Test:
    place: Place
    label: str
    written: list[str]
    table: TableName | None = None
    rules: list[Settings] = field(default_factory=list)
    # The name that the user gave it, and otherwise one that says more than a hash.
    name: str | None = None
    stem: str | None = None
    # Why it is not translated; where its rules differ from it.
    reason: str | None = None
    notes: list[str] = field(default_factory=list)
    # Of the tables that its SQL names without one, where that is not the engine's default.
    schema: str | None = None
    # It is a constraint that dbt makes itself.
    is_declared: bool = False


@dataclass
class Draft:
    dialect: Dialect
    # Of the tables for which the input names none, if the user has said.
    schema: str | None
    # For the input that names no table.
    given_table: str | None
    found: Diagnostics
    tests: list[Test] = field(default_factory=list)
    # Of the file, and of each table, besides the rules.
    top: Settings = field(default_factory=dict)
    settings: dict[TableName, Settings] = field(default_factory=dict)
    # The tables and views that no constraint may touch.
    unconstrained: set[TableName] = field(default_factory=set)
    # Of the tables that dbt builds.
    builds: dict[TableName, Build] = field(default_factory=dict)
    # Where the input says that a table is. "" stands for the one that dbt builds in.
    databases: dict[TableName, set[str]] = field(default_factory=lambda: defaultdict(set))
    # By an input's name: what it is known by wherever it is kept.
    origins: dict[str, str] = field(default_factory=dict)
    # The options that have had a say.
    used: set[str] = field(default_factory=set)

    @contextmanager
    def test(self, item: Item, label: str, table: TableName | None = None) -> Iterator[Test]:
        """Whatever is refused inside is listed, and the import goes on."""
        test = Test(item.place, label, item.as_written, table, schema=self.schema)
        self.tests.append(test)
        try:
            yield test
        except InputError as error:
            test.rules = []
            test.reason = error.diagnostics[0].message
        except SqlError as error:
            test.rules = []
            test.reason = error.message

    def default_schema(self, named: str | None = None) -> str:
        """`named` is what the input says for all its tables."""
        self.used.add("--schema")
        return self.schema or named or self.dialect.default_schema

    def parts(self, written: str) -> tuple[str, ...]:
        """Of a name as in SQL. A part that SQL would need quotes for is taken as it stands."""
        try:
            return self.dialect.language.parse_name(written)
        except SqlError:
            first, dot, rest = written.partition(".")
            return (*self.parts(first), *self.parts(rest)) if dot and first and rest else (written,)

    def table(self, written: str, schema: str | None = None) -> TableName:
        *before, name = self.parts(written)
        table = TableName(before[-1] if before else self.default_schema(schema), name)
        if len(before) > 1:
            self.databases[table].add(before[-2])
        return table

    def named_table(self, place: Place) -> TableName:
        if not self.given_table:
            raise refusal("this names no table", place, "Name it with --table.")
        self.used.add("--table")
        return self.table(self.given_table)

    def is_staging(self, table: TableName) -> bool:
        return (
            table in self.unconstrained
            or bool(_STAGING.search(table.schema))
            or bool(re.match("(?:stg|staging|raw)_", table.name, re.I))
        )

    def describe(self, table: TableName, **settings: Setting) -> None:
        self.settings.setdefault(table, {}).update(settings)

    def classify(self, table: TableName, column: str, settings: Settings) -> None:
        if settings:
            columns = self.settings.setdefault(table, {}).setdefault("columns", {})
            assert isinstance(columns, dict)
            known = columns.get(column)
            columns[column] = known | settings if isinstance(known, dict) else dict(settings)
