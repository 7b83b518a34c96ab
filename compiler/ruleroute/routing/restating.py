"""Puts what is written in one dialect into the engine's own SQL."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ruleroute.diagnostics import Diagnostics, Place, refusal
from ruleroute.engine import registry
from ruleroute.engine.binding import Binder
from ruleroute.engine.capabilities import ReadsFiles
from ruleroute.engine.dialect import Dialect, KeyPart
from ruleroute.engine.language import Context
from ruleroute.model.conditions import Condition, Exclusion, ForeignKey, Predicate, Unique, with_expressions
from ruleroute.model.expression import Expression, Node, Op, SqlError
from ruleroute.model.names import TableName, shortened
from ruleroute.model.routes import Behaviour
from ruleroute.model.rules import Rule, TableRules
from ruleroute.model.schema import Column, Schema
from ruleroute.model.stamps import stamps_in
from ruleroute.model.value_types import TEXTS, UNKNOWN, Type
from ruleroute.routing.reading import Reading
from ruleroute.sql.expressions.translation import translate

_LISTED = 5


@dataclass
class Restater:
    schema: Schema
    written_in: Dialect
    engine: Dialect
    # What the engines do differently, each with the rules that it touches and where those stand.
    caveats: dict[str, dict[str, Place | None]] = field(default_factory=lambda: defaultdict(dict))

    def rule(self, table: TableRules, reading: Reading) -> Reading:
        """The engine's own judgement of what is stable counts, since it is the one that runs the rule."""
        label = f"{table.name}: {reading.rule.name}"
        known = self._readable(table) if table.name in self.schema.tables else None
        judged: list[Behaviour] = []

        def restate(expression: Expression, *, is_condition: bool, is_filter: bool = False) -> Expression:
            context = Context(table.name.name, is_condition, is_filter, self.engine.version)
            native = self._translated(expression, context, known, label, reading.rule.place)
            if native is not expression and self.engine.rereads_translations:
                judged.append(self.engine.language.judge(native.tree, self.schema, boolean=is_condition))
            return native

        is_predicate = isinstance(reading.condition, Predicate)
        condition = with_expressions(reading.condition, lambda part: restate(part, is_condition=is_predicate))
        where = None
        if reading.where:
            where = restate(reading.where, is_condition=True, is_filter=isinstance(condition, Unique))
        behaviour = reading.reads.behaviour
        if judged and self.written_in.name != self.engine.name:
            behaviour = _with_stability_of(judged, behaviour)
        if isinstance(condition, Unique):
            keep = ((restate(order, is_condition=False), self._ordering(way)) for order, way in condition.keep)
            condition = replace(condition, keep=tuple(keep))
        self.note_key(table, reading.rule, condition, reading.reads.columns)
        if known and not self.engine.rereads_translations:
            self._require_key(table, reading, known)
        rule = reading.rule
        if rule.constraint and self.written_in.name_fits(rule.constraint):
            rule = replace(rule, constraint=shortened(rule.constraint, self.engine.name_fits))
        return Reading(rule, condition, where, replace(reading.reads, behaviour=behaviour))

    def _require_key(self, table: TableRules, reading: Reading, columns: dict[str, Column]) -> None:
        """An engine that holds the values in types of its own may not compare them all."""
        condition = reading.condition
        parts = []
        if isinstance(condition, ForeignKey):
            theirs = self._columns(condition.parent)
            for name, other in zip(condition.columns, condition.parent_columns, strict=True):
                parent = registry.type_of(theirs[other]) if other in theirs else None
                parts.append(KeyPart(name, registry.type_of(columns[name]), parent))
        elif isinstance(condition, Unique | Exclusion):
            parts = [KeyPart(key.sql, self._type_of(key, columns)) for key in condition.keys]
        else:
            return
        try:
            self.engine.require_key(condition, parts)
        except SqlError as error:
            raise refusal(error.message, reading.rule.place, error.remedy) from None
        for order, _ in condition.keep if isinstance(condition, Unique) else ():
            self._note_order(table, reading.rule, order, columns)

    def _note_order(self, table: TableRules, rule: Rule, order: Expression, columns: dict[str, Column]) -> None:
        column = columns.get(order.column or "")
        if column and column.limits and column.limits.labels is not None:
            said = f"the order of the enum {column.storage} has no faithful translation for {self.engine.title}"
            raise refusal(said, rule.place, "Order by a CASE that gives each label a number.")
        is_loaded = order.column is None or order.column in self._columns(table.name)
        if (
            is_loaded
            and self._dialect_of(order).name != self.engine.name
            and self._type_of(order, columns).family in TEXTS
        ):
            caveat = f"{self.engine.title} orders text by its characters' numbers, and a server by its collation"
            self.caveats[caveat][f"{table.name}: {rule.name}"] = rule.place

    def _type_of(self, value: Expression, columns: dict[str, Column]) -> Type:
        if value.column in columns:
            return registry.type_of(columns[value.column])
        written_in = self._dialect_of(value)
        if written_in.name == self.engine.name:
            return UNKNOWN
        return written_in.language.typed(value.tree, columns, self.schema, boolean=False).tree.type

    def mapping(self, table: TableRules) -> TableRules:
        """With each `from`, and each mark of a missing row, in the engine's SQL."""
        mapping = {name: self._value(table, value, f"the `from` of {name}") for name, value in table.mapping.items()}
        snapshot = table.snapshot
        if snapshot:
            marks = {name: self._value(table, mark, f"the `set` of {name}") for name, mark in snapshot.marks.items()}
            snapshot = replace(snapshot, marks=marks)
        return replace(table, mapping=mapping, snapshot=snapshot)

    def _value(self, table: TableRules, expression: Expression, label: str) -> Expression:
        if self._dialect_of(expression).name == self.engine.name:
            return expression
        row = table.source.name if table.source else table.name.name
        columns = self._source_columns(table.source, expression)
        if stamps_in(expression):
            columns = (columns or {}) | ReadsFiles.of(self.engine).stamp_columns
        bound = replace(expression, tree=self._bound(expression.tree, row, columns))
        context = Context("s", is_condition=False, is_filter=False, version=self.engine.version, is_mapping=True)
        native = self._translated(bound, context, columns, f"{table.name}: {label}", table.place)
        if self.engine.rereads_translations:
            return replace(self.engine.language.parse(native.sql), place=expression.place)
        return replace(native, tree=expression.tree)

    def warn(self, found: Diagnostics) -> None:
        for caveat, rules in self.caveats.items():
            listed = "; ".join(list(rules)[:_LISTED])
            if len(rules) > _LISTED:
                listed += f", and {len(rules) - _LISTED} more"
            found.warn(caveat, next(iter(rules.values())), f"So the engines can flag different rows for {listed}.")

    def _source_columns(self, source: TableName | None, expression: Expression) -> dict[str, Column] | None:
        if columns := self._columns(source):
            return columns
        if source is None or source.schema:
            return None
        # A file's columns are not known yet, but all are text.
        names = (node.text for node in expression.tree.walk() if node.op is Op.NAME)
        return dict.fromkeys(names, ReadsFiles.of(self.engine).text_column)

    def _readable(self, table: TableRules) -> dict[str, Column]:
        return self._columns(table.source) | self._columns(table.name)

    def _columns(self, name: TableName | None) -> dict[str, Column]:
        return dict(self.schema.tables[name].columns) if name and name in self.schema.tables else {}

    def _dialect_of(self, expression: Expression) -> Dialect:
        return registry.named(expression.dialect) if expression.dialect else self.written_in

    def _bound(self, tree: Node, row: str, columns: dict[str, Column] | None) -> Node:
        types = None if columns is None else {name: column.type for name, column in columns.items()}
        name_key = registry.name_key(self.written_in, self.engine)
        return Binder(row, types, self.schema, self.engine.default_schema, name_key).bind(tree)

    def _translated(
        self, expression: Expression, context: Context, columns: dict[str, Column] | None, label: str, place: Place
    ) -> Expression:
        written_in = self._dialect_of(expression)
        lexicon = self.engine.lexicon
        if written_in.name == self.engine.name:
            return expression
        if expression.column is not None and not context.is_condition:
            return Expression(lexicon.quote(expression.column), expression.tree, expression.place)
        try:
            translation = translate(expression.tree, columns or {}, self.schema, written_in, self.engine, context)
        except SqlError as error:
            raise refusal(error.message, expression.place_of(error.offset) or place, error.remedy) from None
        for caveat in translation.caveats:
            self.caveats[caveat][label] = place
        if not self.engine.rereads_translations:
            return Expression(translation.sql, expression.tree, expression.place, dialect=written_in.name)
        try:
            tree = self.engine.language.parse(translation.sql).tree
        except SqlError as error:  # its offset is not in the user's text
            raise refusal(error.message, expression.place_of(0) or place, error.remedy) from None
        return Expression(translation.sql, self._bound(tree, context.row, columns))

    def _ordering(self, way: str) -> str:
        """The engines put NULL at different ends."""
        low = self.written_in.lexicon.nulls_sort_low
        if low is None or low == self.engine.lexicon.nulls_sort_low or "NULLS" in way.upper():
            return way
        descending = "DESC" in way.upper()
        end = "LAST" if low == descending else "FIRST"
        return f"{way} NULLS {end}".lstrip()

    def note_key(self, table: TableRules, rule: Rule, condition: Condition, names: Sequence[str]) -> None:
        if self.written_in.name == self.engine.name or not isinstance(condition, Unique | ForeignKey):
            return
        columns = self._readable(table)
        types = [registry.type_of(columns[name]) if name in columns else UNKNOWN for name in condition.columns or names]
        for one, other in ((self.engine, self.written_in), (self.written_in, self.engine)):
            if caveat := one.lexicon.key_caveat(types, other.title):
                self.caveats[caveat][f"{table.name}: {rule.name}"] = rule.place


def _with_stability_of(judged: Sequence[Behaviour], behaviour: Behaviour) -> Behaviour:
    return replace(
        behaviour,
        unstable=next((part.unstable for part in judged if part.unstable), None),
        assumed=next((part.assumed for part in judged if part.assumed), None),
        mutable=any(part.mutable for part in judged),
    )
