"""The rules for one table's constraints, as the keys and values of a rule file."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import zip_longest

from ruleroute.engine.language import Language
from ruleroute.model.conditions import Condition, Exclusion, ForeignKey, NotNull, Predicate, Unique, with_expressions
from ruleroute.model.expression import Expression, SqlError
from ruleroute.model.names import TableName
from ruleroute.model.schema import Constraint, Schema, Table, TypeRule

Setting = str | int | list[str] | Mapping[str, "Setting"]

_ORDER = (NotNull, Predicate, Unique, Exclusion, ForeignKey)


@dataclass
class Entry:
    """One item of a table's `rules`."""

    settings: dict[str, Setting]
    # What it stands for: several conditions only under `not_null`.
    conditions: list[Condition]
    where: Expression | None = None
    constraint: str | None = None
    comments: list[str] = field(default_factory=list)
    # What the user should be told besides.
    warnings: list[str] = field(default_factory=list)

    @property
    def demand(self) -> Setting:
        """The value of its first key, such as the predicate."""
        return next(iter(self.settings.values()))

    def note(self, text: str) -> None:
        self.comments.append(text)
        self.warnings.append(text)


@dataclass(frozen=True)
class Describer:
    schema: Schema
    language: Language
    # That of the rule file, where it is another.
    names_in: Language | None = None

    def name(self, name: str) -> str:
        """Outside an expression even a keyword needs no quotes, so long as it is read back unchanged."""
        language = self.names_in or self.language
        try:
            return name if language.parse_name(name) == (name,) else language.quote(name)
        except SqlError:
            return language.quote(name)

    def table_name(self, table: TableName) -> str:
        return f"{self.name(table.schema)}.{self.name(table.name)}"

    def entries(self, table: Table) -> list[Entry]:
        constraints = self.schema.own_constraints(table)
        ancestors = self.schema.ancestors(table)
        apart = {c.condition.column for c in constraints if isinstance(c.condition, NotNull)}
        apart |= {column.name for ancestor in ancestors for column in ancestor.columns.values() if column.not_null}
        required = [column.name for column in table.columns.values() if column.not_null and column.name not in apart]
        entries = [self.not_null(required)] if required else []
        entries += (self.constraint(table, constraint) for constraint in constraints)
        entries.sort(key=_position)
        inherited = {column for ancestor in ancestors for column in ancestor.columns}
        for rule in table.type_rules:
            repeats = isinstance(rule.demand, NotNull) and table.columns[rule.column].not_null
            if rule.column not in inherited and not repeats:
                entries.append(self.type_rule(table, rule))
        return entries

    def not_null(self, columns: list[str]) -> Entry:
        return Entry({"not_null": _one_or_list(list(map(self.name, columns)))}, [NotNull(column) for column in columns])

    def constraint(self, table: Table, constraint: Constraint) -> Entry:
        def tidy(expression: Expression) -> Expression:
            if expression.column:
                return expression
            return self.language.tidy(expression, table, self.schema)

        condition = with_expressions(constraint.condition, tidy)
        where = None
        if constraint.where:
            where = self.language.tidy(constraint.where, table, self.schema)
        settings = {key: value for key, value in self.settings(condition, where) if value not in ("", [])}
        if constraint.name:
            settings["constraint"] = self.name(constraint.name)
        entry = Entry(settings, [condition], where, constraint.name)
        if not constraint.enforced:
            entry.note("not enforced by the schema (NOT ENFORCED, disabled or invalid), so bad rows can be in it")
            if "enforced" not in settings:
                entry.settings["route"] = "pipeline"
        elif constraint.spares_replication:
            entry.note("NOT FOR REPLICATION: replicated rows go around it, so bad rows can be in it")
        elif not constraint.validated:
            entry.note("not yet validated (NOT VALID, or untrusted): new rows obey it, but old rows may not")
        return entry

    def settings(self, condition: Condition, where: Expression | None) -> Iterator[tuple[str, Setting]]:
        """In the order in which they are written, without those that have their default."""
        match condition:
            case NotNull(column):
                yield "not_null", self.name(column)
            case Predicate(expression):
                yield "check", expression.sql
                if not condition.inherit:
                    yield "inherit", False
            case Unique():
                kind = "primary_key" if condition.primary else "unique"
                yield kind, _one_or_list(self.keys(condition))
                if where:
                    yield "where", where.sql
                if condition.nulls_equal:
                    yield "nulls", "equal"
                if condition.index:
                    yield "index", True
            case Exclusion(_, operators):
                pairs = zip(self.keys(condition), operators, strict=True)
                yield "exclusion", [f"{key} WITH {operator}" for key, operator in pairs]
                if where:
                    yield "where", where.sql
                if condition.using != Exclusion((), ()).using:
                    yield "using", self.name(condition.using)
            case ForeignKey():
                yield from self._foreign_key_settings(condition)
        if isinstance(condition, Unique | Exclusion) and condition.include:
            yield "include", list(map(self.name, condition.include))
        if isinstance(condition, Unique | Exclusion | ForeignKey) and condition.deferrable:
            yield "deferrable", condition.deferrable
        if isinstance(condition, Predicate | ForeignKey) and not condition.enforced:
            yield "enforced", False

    def _foreign_key_settings(self, key: ForeignKey) -> Iterator[tuple[str, Setting]]:
        yield "foreign_key", _one_or_list(list(map(self.name, key.columns)))
        yield "references", self.table_name(key.parent) + self._in_parentheses(key.parent_columns)
        if key.match_full:
            yield "match", "full"
        if key.on_delete:
            yield "on_delete", key.on_delete + self._in_parentheses(key.on_delete_columns)
        if key.on_update:
            yield "on_update", key.on_update

    def _in_parentheses(self, columns: tuple[str, ...]) -> str:
        return f" ({self.listed(columns)})" if columns else ""

    def keys(self, key: Unique | Exclusion) -> list[str]:
        parts = [self.name(part.column) if part.column else part.sql for part in key.keys]
        return [f"{part} {ordering}".rstrip() for part, ordering in zip_longest(parts, key.orderings, fillvalue="")]

    def listed(self, columns: tuple[str, ...]) -> str:
        return ", ".join(map(self.name, columns))

    def type_rule(self, table: Table, rule: TypeRule) -> Entry:
        if isinstance(rule.demand, tuple):
            values = ", ".join(map(self.language.literal, rule.demand))
            listed = self.language.parse(f"{self.language.quote(rule.column)} IN ({values})")
            entry = Entry(
                {"accepted_values": self.name(rule.column), "values": list(rule.demand)}, [Predicate(listed, False)]
            )
        else:
            entry = self.constraint(table, Constraint(None, rule.demand))
        comment = f"the type {rule.type} enforces this, so the table needs no constraint for it"
        return replace(entry, settings=entry.settings | {"route": "pipeline"}, comments=[comment])


def _one_or_list(items: list[str]) -> str | list[str]:
    return items[0] if len(items) == 1 else items


def _position(entry: Entry) -> tuple[bool, int, str]:
    """The primary key first, then by kind and name."""
    return "primary_key" not in entry.settings, _ORDER.index(type(entry.conditions[0])), entry.constraint or ""
