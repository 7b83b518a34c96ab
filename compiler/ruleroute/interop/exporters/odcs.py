"""A data contract. What the standard has no key for goes into its custom properties, from which an import reads it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ruleroute.interop.exporters.losses import Losses
from ruleroute.interop.exporters.written import Written, slug
from ruleroute.model.batch import PLACEHOLDER, Query, RowCount
from ruleroute.model.conditions import ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.names import TableName
from ruleroute.model.routes import RoutedRule, RoutedTable
from ruleroute.model.rules import Severity
from ruleroute.project import Project
from ruleroute.rules.derive.entries import Describer

Part = dict[str, Any]

_SEVERITIES = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "info"}
# Keys that change which rows are findings.
_TELLING = {"nulls", "keep", "match"}


def contract(project: Project, written: Written, lose: Losses) -> Part:
    builder = _Contract(Describer(project.schema, project.written_in.language), lose)
    for table in project.tables:
        builder.object(table.name)
    for table in project.tables:
        builder.add_table(table, written)
    name = next((table.spec.project for table in project.tables if table.spec.project), None)
    own = {"dialect": project.written_in.name}
    if name:
        own["project"] = name
    return {
        "apiVersion": "v3.1.0",
        "kind": "DataContract",
        "id": name or "ruleroute",
        "version": "1.0.0",
        "status": "draft",
        "schema": [*builder.objects.values()],
        **_own(own),
    }


def _own(settings: Part) -> Part:
    return {"customProperties": [{"property": "ruleroute", "value": settings}]} if settings else {}


def _add_own(part: Part, settings: Part) -> None:
    part |= _own(part.get("customProperties", [{}])[0].get("value", {}) | settings)


def _without(settings: Part, *keys: str) -> Part:
    return {key: value for key, value in settings.items() if key not in keys}


@dataclass
class _Contract:
    describer: Describer
    lose: Losses
    objects: dict[TableName, Part] = field(default_factory=dict)
    properties: dict[tuple[TableName, str], Part] = field(default_factory=dict)

    def object(self, table: TableName) -> Part:
        if table not in self.objects:
            name = slug(table.name, {part["name"] for part in self.objects.values()})
            physical = self.describer.table_name(table)
            self.objects[table] = {"name": name, "physicalName": physical, "physicalType": "table", "properties": []}
        return self.objects[table]

    def column(self, table: TableName, column: str) -> Part:
        if (table, column) not in self.properties:
            listed = self.object(table)["properties"]
            physical = self.describer.name(column)
            name = slug(column, {part["name"] for part in listed})
            part = {"name": name}
            if physical != name:
                part["physicalName"] = physical
            listed.append(part)
            self.properties[table, column] = part
        return self.properties[table, column]

    def add_table(self, table: RoutedTable, written: Written) -> None:
        body = written.table(table)
        _add_own(self.object(table.name), _without(body.data, "rules", "columns"))
        for name, column in body["columns"].entries.items():
            part = self.column(table.name, self.describer.language.parse_name(name)[0])
            if column["sensitivity"]:
                part["classification"] = column["sensitivity"].written.lower()
            _add_own(part, _without(column.data, "sensitivity"))
        for routed, kind, settings in written.rules(table):
            if routed.rule.severity is not Severity.ERROR:
                settings = _without(settings, "tolerate")
            is_standard = self._declared(table.name, routed, kind, settings) or self._quality(
                table.name, routed, kind, settings
            )
            if not is_standard:
                rule = {"type": "custom", "engine": "ruleroute", "implementation": settings}
                self.object(table.name).setdefault("quality", []).append(rule)
                self.lose(table, routed, "the standard has no such rule; it is a custom one, which only ruleroute runs")
            elif telling := sorted(_TELLING & settings.keys()):
                self.lose(table, routed, f"`{telling[0]}` is a custom property, which other tools pass over")

    def _declared(self, table: TableName, routed: RoutedRule, kind: str, settings: Part) -> bool:
        """As required, unique, a primary key or a relationship."""
        rule = routed.rule
        rest = _without(settings, kind, "severity", "references")
        if not rule.is_strict or rule.where or rule.batch:
            return False
        match rule.condition:
            case Unique(primary=True) as key:
                for position, column in enumerate(key.columns or (), 1):
                    self.column(table, column).update(primaryKey=True, primaryKeyPosition=position)
                _add_own(self.object(table), {"primaryKey": rest} if rest else {})
                return True
            case ForeignKey(columns, parent) if isinstance(routed.condition, ForeignKey):
                own = self._references(table, columns)
                theirs = self._references(parent, routed.condition.parent_columns)
                ends = {"from": own, "to": theirs} if len(own) > 1 else {"from": own[0], "to": theirs[0]}
                self.object(table).setdefault("relationships", []).append({"type": "foreignKey", **ends, **_own(rest)})
                return True
            case NotNull(column):
                flag = "required"
            case Unique(columns=(column,), max_occurrence=1, orderings=()):
                flag = "unique"
            case _:
                return False
        if flag in (part := self.column(table, column)):
            return False
        part[flag] = True
        _add_own(part, {flag: rest} if rest else {})
        return True

    def _references(self, table: TableName, columns: Sequence[str]) -> list[str]:
        return [f"{self.object(table)['name']}.{self.column(table, column)['name']}" for column in columns]

    def _quality(self, table: TableName, routed: RoutedRule, kind: str, settings: Part) -> bool:
        rule = routed.rule
        owner = self.object(table)
        tolerance = routed.rule.tolerate
        limit: Part = {"mustBe": 0}
        if tolerance and "tolerate" in settings:
            number = float(tolerance.amount) if tolerance.percent else int(tolerance.amount)
            limit = {"mustBeLessOrEqualTo": number}
            if tolerance.percent:
                limit["unit"] = "percent"
        body: Part
        if any(isinstance(settings.get(key), dict) for key in (kind, "where") if key != "row_count"):
            return False
        match rule.batch or rule.condition:
            case RowCount(least, most) if not rule.where:
                body = {"metric": "rowCount"}
                limit = _between(least, most)
            case Query() if "unit" not in limit:
                query = PLACEHOLDER.sub(lambda found: "{object}" if found[1] else found[0], settings[kind])
                body = {"type": "sql", "query": f"SELECT COUNT(*) FROM (\n{query.strip().rstrip(';')}\n) AS bad"}
            case NotNull(column) if not rule.where:
                owner = self.column(table, column)
                body = {"metric": "nullValues"}
            case Unique(primary=False, max_occurrence=1, orderings=()) as key if key.columns and not (
                rule.where or tolerance
            ):
                names = [self.column(table, column)["name"] for column in key.columns]
                body = {"metric": "duplicateValues", "arguments": {"properties": names}}
            case Predicate() if kind == "accepted_values" and not rule.where:
                values = settings["values"] if isinstance(settings["values"], list) else [settings["values"]]
                owner = self.column(table, routed.reads.columns[0])
                body = {"metric": "invalidValues", "arguments": {"validValues": values}}
            case NotNull() | Predicate() if not (
                routed.reads.window or routed.reads.behaviour.aggregate or "unit" in limit
            ):
                body = {"type": "sql", "query": f"SELECT COUNT(*) FROM {{object}} WHERE {self._violation(routed)}"}
            case _:
                return False
        said = {key: settings[own] for key, own in (("name", "name"), ("description", "message")) if own in settings}
        rest = _without(settings, kind, "name", "message", "severity", "where", "tolerate", "values")
        owner.setdefault("quality", []).append(
            {**said, **body, **limit, "severity": _SEVERITIES[rule.severity], **_own(rest)}
        )
        return True

    def _violation(self, routed: RoutedRule) -> str:
        condition = routed.rule.condition
        where = routed.rule.where
        if isinstance(condition, Predicate):
            test = condition.expression.sql if condition.fails_on else f"NOT ({condition.expression.sql})"
        else:
            assert isinstance(condition, NotNull)
            test = f"{self.describer.language.quote(condition.column)} IS NULL"
        return f"({where.sql}) AND ({test})" if where else test


def _between(least: int | None, most: int | None) -> Part:
    """The standard's range leaves out its ends, and some tools' takes them in. No count lies on these."""
    if least is None or most is None:
        return {"mustBeLessOrEqualTo": most} if least is None else {"mustBeGreaterOrEqualTo": least}
    return {"mustBe": least} if least == most else {"mustBeBetween": [least - 0.5, most + 0.5]}
