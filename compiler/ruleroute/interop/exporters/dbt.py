"""A dbt project that needs no package: the tables as sources, with dbt's own tests or else singular ones."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ruleroute.diagnostics import printable
from ruleroute.interop.exporters.losses import Losses
from ruleroute.interop.exporters.violations import Violations
from ruleroute.interop.exporters.written import Written, slug
from ruleroute.interop.importers.forms import INERT, SOURCE, Forms
from ruleroute.interop.importers.items import Item
from ruleroute.model.batch import Freshness
from ruleroute.model.conditions import ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.expression import SqlError
from ruleroute.model.names import TableName
from ruleroute.model.privacy import COLUMN_KEYS
from ruleroute.model.routes import Route, RoutedRule, RoutedTable
from ruleroute.model.rules import Severity
from ruleroute.project import Project

Part = dict[str, Any]

_UNHELD = {
    "repeats": "identical rows are duplicates there",
    "max_reject_rate": "dbt rejects no rows",
    "batch_column": "each test reads all batches",
}
_JINJA = re.compile(r"\{(?=[{%#])")


def project_files(project: Project, written: Written, lose: Losses) -> dict[str, Part | str]:
    builder = _Project(project, lose)
    for table in project.tables:
        builder.add_table(table, written)
    name = slug(next((table.spec.project for table in project.tables if table.spec.project), "ruleroute"))
    settings = {"name": name, "version": "1.0.0", "config-version": 2, "profile": name}
    sources = {"version": 2, "sources": [*builder.sources.values()]}
    return {"dbt_project.yml": settings, "models/sources.yml": sources, **builder.singular}


def as_text(text: str) -> str:
    """Jinja prints the brace, and so does not act on it."""
    return _JINJA.sub("{{ '{' }}", text)


def _as_meta(key: str, item: Item) -> bool | str | list[str]:
    if item.is_list:
        return [as_text(part.written) for part in item.items]
    return item.flag() if key == "pii" else as_text(item.written)


class _Level(NamedTuple):
    """One singular test of a rule. A freshness has one for each of its ages."""

    # Of the test's name.
    suffix: str
    seconds: int | None
    config: Part


@dataclass
class _Project:
    project: Project
    lose: Losses
    sources: dict[str, Part] = field(default_factory=dict)
    tables: dict[TableName, Part] = field(default_factory=dict)
    singular: dict[str, str] = field(default_factory=dict)
    names: set[str] = field(default_factory=set)

    def source(self, table: TableName) -> str:
        """The call that stands for the table."""
        if table.schema not in self.sources:
            name = slug(table.schema, {s["name"] for s in self.sources.values()})
            quoting = {"schema": True, "identifier": True}
            self.sources[table.schema] = {
                "name": name,
                "schema": as_text(table.schema),
                "quoting": quoting,
                "tables": [],
            }
        source = self.sources[table.schema]
        if table not in self.tables:
            name = slug(table.name, {part["name"] for part in source["tables"]})
            self.tables[table] = {"name": name}
            if name != table.name:
                self.tables[table]["identifier"] = as_text(table.name)
            source["tables"].append(self.tables[table])
        return f"source('{source['name']}', '{self.tables[table]['name']}')"

    def column(self, table: TableName, name: str) -> Part:
        columns = self.tables[table].setdefault("columns", [])
        if not (found := next((column for column in columns if column["name"] == name), None)):
            is_bare = re.fullmatch(r"[a-z_]\w*", name) and self.project.engine.language.quote(name).strip("[]") == name
            found = {"name": name} if is_bare else {"name": name, "quote": True}
            columns.append(found)
        return found

    def add_table(self, table: RoutedTable, written: Written) -> None:
        tested = table.name if table.spec.mapping else table.source
        self.source(tested)
        if table.spec.source:
            how = "after the load"
            if tested != table.name:
                how = "as they stand, unconverted, and keys not against the target"
            self.lose(table, None, f"dbt loads nothing: it tests the rows of {tested} {how}")
        if any(rule.route is not Route.PIPELINE for rule in table.rules):
            self.lose(table, None, "its constraints are only tests there")
        for key, fate in _UNHELD.items():
            if written.table(table)[key]:
                self.lose(table, None, f"`{key}` is left out: {fate}")
        for name, column in written.table(table)["columns"].entries.items():
            meta = {key: _as_meta(key, item) for key, item in column.entries.items() if key in COLUMN_KEYS and item}
            if meta and not _JINJA.search(name):
                self.column(tested, self.project.written_in.language.parse_name(name)[0])["config"] = {"meta": meta}
        for routed, kind, settings in written.rules(table):
            if routed.rule.severity is Severity.INFO:
                self.lose(table, routed, "dbt has no level for information, so it is a warning")
            if isinstance(routed.condition, Unique) and routed.condition.keep and routed.rule.tolerate:
                self.lose(table, routed, "`keep` goes by its order alone there, so fewer rows can count as findings")
            try:
                listing = settings if kind == "accepted_values" else None
                if not self._generic(tested, routed, listing):
                    self._singular(table, tested, routed)
            except SqlError as error:
                self.lose(table, routed, f"it is left out: {error.message}")

    def _name(self, table: TableName, routed: RoutedRule, end: str = "") -> str:
        name = slug(f"{table.name}__{routed.rule.name}{end}", self.names)
        self.names.add(name)
        return name

    def _config(self, tested: TableName, routed: RoutedRule) -> Part:
        rule = routed.rule
        tolerance = routed.rule.tolerate
        if rule.severity is not Severity.ERROR:
            return {"severity": "warn"}
        if not tolerance:
            return {}
        if not tolerance.percent:
            return {"error_if": f"> {int(tolerance.amount)}"}
        rows = f"FROM {Forms(self.project.engine, tested).qualified(tested)}"
        if _JINJA.search(rows):
            raise SqlError("dbt would take the table's name for a template")
        return {"error_if": f"> (SELECT count(*) * {tolerance.amount:f} / 100.0 {rows})"}

    def _generic(self, tested: TableName, routed: RoutedRule, listing: Part | None) -> bool:
        """Only where dbt's own test gives the same verdict, and no text of the user's can be taken for a template."""
        rule = routed.rule
        arguments: dict[str, object] = {}
        if rule.batch or rule.where:
            return False
        values = []
        if listing and isinstance(listing["values"], list):
            values = [value for value in listing["values"] if value is not None]
        match rule.condition:
            case NotNull(column):
                kind = "not_null"
            case Unique(columns=(column,), primary=False, nulls_equal=False, max_occurrence=1) if not rule.tolerate:
                kind = "unique"
            case Predicate() if values and all(re.fullmatch(r"[\w .-]*", v) for v in values) and not rule.tolerate:
                kind = "accepted_values"
                column = routed.reads.columns[0]
                arguments = {"values": values}
            case ForeignKey((column,), parent) if isinstance(key := routed.condition, ForeignKey) and re.fullmatch(
                r"\w+", key.parent_columns[0]
            ):
                field = self.project.engine.language.quote(key.parent_columns[0])
                kind = "relationships"
                arguments = {"to": self.source(parent), "field": field}
            case _:
                return False
        if not re.fullmatch(r"[\w ]+", column):
            return False
        test = {"name": self._name(tested, routed), "arguments": arguments, "config": self._config(tested, routed)}
        self.column(tested, column).setdefault("data_tests", []).append({kind: {k: v for k, v in test.items() if v}})
        return True

    def _singular(self, table: RoutedTable, tested: TableName, routed: RoutedRule) -> None:
        rule = routed.rule
        config = self._config(tested, routed)
        levels = [_Level("", None, config)]
        if isinstance(rule.batch, Freshness):
            warn_after = rule.batch.warn_after
            error_after = rule.batch.error_after
            levels = [_Level("", error_after or warn_after, config)]
            if warn_after and error_after:
                levels.append(_Level("_warning", warn_after, {"severity": "warn"}))
        for level in levels:
            query = Violations(self.project.engine, table.name).of(routed, level.seconds)
            pieces = re.split(rf"({INERT})|{re.escape(SOURCE)}", query)
            sql = "".join(f"{{{{ {self.source(tested)} }}}}" if piece is None else as_text(piece) for piece in pieces)
            text = f"-- {as_text(printable(rule.message or rule.description))}\n{sql}\n"
            if level.config:
                arguments = ", ".join(f"{key}={value!r}" for key, value in level.config.items())
                text = f"{{{{ config({arguments}) }}}}\n{text}"
            self.singular[f"tests/{self._name(tested, routed, level.suffix)}.sql"] = text
