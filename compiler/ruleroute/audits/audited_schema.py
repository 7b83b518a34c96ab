"""The schema under audit, and what every part of the audit asks of it."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ruleroute.audits import words
from ruleroute.audits.column_names import ColumnNames
from ruleroute.audits.copies import Copies
from ruleroute.audits.observations import route_of
from ruleroute.engine.capabilities import HoldsConstraints, Inspects
from ruleroute.engine.dialect import Dialect
from ruleroute.engine.profiler import Profiler
from ruleroute.engine.rollout import Repairs
from ruleroute.engine.session import Session
from ruleroute.model.conditions import (
    Condition,
    ForeignKey,
    NotNull,
    Predicate,
    Unique,
    expressions_of,
    meaning,
)
from ruleroute.model.expression import Expression, Op
from ruleroute.model.feeds import ValueKind
from ruleroute.model.marks import Mark
from ruleroute.model.masks import Masks
from ruleroute.model.names import TableName, digest, shortened, spelled
from ruleroute.model.routes import Route, RoutedTable
from ruleroute.model.rules import Severity
from ruleroute.model.schema import Constraint, Schema, Table
from ruleroute.model.steps import Addition
from ruleroute.reasoning.comparer import Comparer
from ruleroute.routing.naming import PREFIXES


@dataclass(frozen=True)
class AuditedSchema:
    schema: Schema
    engine: Dialect
    session: Session | None
    # Those that findings are wanted for. Any other table can still be a parent.
    tables: Sequence[Table]
    rules: Mapping[TableName, RoutedTable]
    masks: Masks
    # Those that rules name as a source, and that are meant to take any row.
    sources: frozenset[TableName] = frozenset()
    _given: dict[tuple[str, str], tuple[TableName, str]] = field(default_factory=dict, init=False, repr=False)
    _comparers: dict[TableName, Comparer] = field(default_factory=dict, init=False, repr=False)

    def hidden(self, table: Table) -> list[str]:
        return [name.casefold() for name in table.columns if self.masks.of(table.name).hides(name)]

    def kind(self, table: Table, column: str) -> ValueKind:
        return self.engine.kind_of(table.columns[column], self.schema)

    @cached_property
    def statistics(self) -> Profiler | None:
        """For what a database knows of its tables without reading them."""
        return self.session.profiler(self.schema) if isinstance(self.session, Inspects) else None

    def is_partition(self, table: Table) -> bool:
        return any(ancestor.kind == "partitioned" for ancestor in self.schema.ancestors(table))

    @cached_property
    def whole_tables(self) -> list[Table]:
        """A partition is judged as a part of its table."""
        return [table for table in self.tables if not self.is_partition(table)]

    def comparer(self, table: Table) -> Comparer:
        if table.name not in self._comparers:
            mandatory = frozenset(self._mandatory(table))
            self._comparers[table.name] = Comparer(table, self.schema, self.engine.language, self.session, mandatory)
        return self._comparers[table.name]

    def mandatory(self, table: Table) -> frozenset[str]:
        return frozenset(self.comparer(table).mandatory)

    def _mandatory(self, table: Table) -> set[str]:
        """By NOT NULL, by a type, or by a CHECK that says no more than that."""
        required = {column.name for column in table.columns.values() if column.not_null}
        required |= {rule.column for rule in table.type_rules if isinstance(rule.demand, NotNull)}
        normaliser = Comparer(table, self.schema, self.engine.language).normaliser
        by_key = {self.engine.language.name_key(name): name for name in table.columns}
        for constraint in table.constraints:
            if isinstance(test := constraint.condition, NotNull):
                required.add(test.column)
            elif isinstance(test, Predicate) and constraint.enforced:
                broken = normaliser.truth(test.violation)
                cases = broken.args if broken.op is Op.OR else (broken,)
                tested = (case.args[0] for case in cases if case.op is Op.IS_NULL and case.args[0].op is Op.NAME)
                required.update(by_key[node.text] for node in tested if node.text in by_key)
        return required

    def stated(self, table: Table) -> Iterator[tuple[Condition, Expression | None]]:
        """All that the schema or an E rule says of the table."""
        yield from ((c.condition, c.where) for c in table.constraints)
        if routed := self.rules.get(table.name):
            yield from ((rule.condition, rule.where) for rule in routed.rules if rule.rule.severity is Severity.ERROR)

    def referring(self, table: Table) -> list[ForeignKey]:
        """A key on some partitions only is a finding of its own."""
        parts = self.schema.descendants(table.name) if table.kind == "partitioned" else []
        keys = (key for member in (table, *parts) for key, _ in self.stated(member) if isinstance(key, ForeignKey))
        return sorted(keys, key=lambda key: (key.columns, key.parent))

    def keys(self, table: Table) -> list[Unique]:
        """The keys on plain columns that cover every row, the primary key first."""
        keys = (key for key, where in self.stated(table) if isinstance(key, Unique) and where is None)
        return sorted((key for key in keys if key.columns and key.max_occurrence == 1), key=lambda k: not k.primary)

    def is_identified_by(self, table: Table, columns: Sequence[str]) -> bool:
        return self.has_key(table, columns, holding=True) and self.mandatory(table).issuperset(columns)

    def is_indexed(self, table: Table, column: str) -> bool:
        """Whether it leads an index."""
        keys = (c.condition.keys for c in table.constraints if isinstance(c.condition, Unique))
        return column in table.indexed or any(key[0].column == column for key in keys if key)

    def has_key(self, table: Table, columns: Iterable[str], *, holding: bool = False) -> bool:
        """With `holding`, an invalid or disabled one does not count."""
        broken = {id(c.condition) for c in table.constraints if holding and not (c.validated and c.enforced)}
        return {*columns} in ({*(key.columns or ())} for key in self.keys(table) if id(key) not in broken)

    def key_needed(self, key: ForeignKey) -> str | None:
        """The advice for a reference whose parent has no key for it."""
        if self.has_key(self.schema.tables[key.parent], key.parent_columns):
            return None
        return f"{key.parent} needs a key on ({', '.join(key.parent_columns)}) first."

    def columns(self, table: Table, constraint: Constraint) -> tuple[str, ...]:
        """In the order of its key, or of its text."""
        match constraint.condition:
            case NotNull(column):
                return (column,)
            case ForeignKey(columns):
                return columns
        nodes = (node for part in expressions_of(constraint.condition) for node in part.tree.walk())
        names = (
            spelled(n.text, table.columns, self.engine.language.name_key) for n in nodes if n.op in (Op.NAME, Op.OWN)
        )
        return tuple(name for name in dict.fromkeys(names) if name in table.columns)

    def checked_columns(self, table: Table) -> list[set[str]]:
        """For each CHECK or predicate rule, the columns that it reads."""
        tests = [test for test, _ in self.stated(table) if isinstance(test, Predicate)]
        typed = [{rule.column} for rule in table.type_rules if not isinstance(rule.demand, NotNull)]
        return [*({*self.columns(table, Constraint(None, test))} for test in tests), *typed]

    @cached_property
    def repairs(self) -> Repairs:
        return HoldsConstraints.of(self.engine).repairs(self.schema)

    def addition(self, name: TableName, constraint: Constraint) -> Addition:
        """Under its own name, or one that is free."""
        table = self.schema.tables[name]
        condition = constraint.condition
        stem = () if route_of(constraint) is Route.PRIMARY_KEY else self.columns(table, constraint)
        made = "_".join(re.findall(r"[^\W_]+", " ".join([PREFIXES[route_of(constraint)], name.name, *stem]).lower()))
        # Two proposals can come to one name, as a_b (c) and a (b_c) do.
        owner = (name, meaning(condition, constraint.where))
        if not constraint.name and (made in self._taken or self._given.setdefault((name.schema, made), owner) != owner):
            made += f"_{digest(f'{name} {owner[1]}', 6)}"
        called = constraint.name or shortened(made, self.engine.name_fits)
        mark = Mark("", "", None, "", called)
        return Addition(name, called, condition, constraint.where, mark, mandatory=self.mandatory(table))

    @cached_property
    def _taken(self) -> set[str]:
        return {(c.name or "").lower() for table in self.schema.tables.values() for c in table.constraints}

    def adding(self, table: TableName, constraint: Constraint) -> list[str]:
        return self.repairs.add(self.addition(table, constraint))

    def expression(self, template: str, *columns: str) -> Expression:
        language = self.engine.language
        return language.parse(template.format(*map(language.quote, columns)))

    def key(self, columns: Sequence[str], *, primary: bool = False) -> Unique:
        return Unique(tuple(self.expression("{}", column) for column in columns), primary)

    @cached_property
    def copies(self) -> Copies:
        return Copies(self.schema)

    @cached_property
    def column_names(self) -> ColumnNames:
        return ColumnNames(self.schema)

    def parts(self, table: Table, column: str) -> words.Parts:
        return self.column_names.parts(table, column)
