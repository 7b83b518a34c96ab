"""Holds a rule against the schema and finds out what it reads."""

from dataclasses import dataclass, replace

from ruleroute.diagnostics import Diagnostic, Diagnostics, InputError, Place, refusal
from ruleroute.engine import registry
from ruleroute.engine.binding import Binder, Columns
from ruleroute.engine.dialect import Dialect
from ruleroute.model.conditions import Condition, Exclusion, ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.expression import Expression, Node, Op, SqlError
from ruleroute.model.names import TableName
from ruleroute.model.routes import Behaviour, Reads
from ruleroute.model.rules import Rule, TableRules
from ruleroute.model.schema import Schema
from ruleroute.routing.lookup import unknown_column, unknown_table


@dataclass(frozen=True, slots=True)
class Reading:
    """A rule whose names are bound."""

    rule: Rule
    condition: Condition
    where: Expression | None
    reads: Reads


class RuleReader:
    """Reads the rules of one table."""

    def __init__(
        self, table: TableRules, schema: Schema, written_in: Dialect, engine: Dialect, found: Diagnostics
    ) -> None:
        self.table = table
        self.schema = schema
        self.language = written_in.language
        self.default_schema = engine.default_schema
        self.name_key = registry.name_key(written_in, engine)
        self.found = found
        target = schema.tables.get(table.name)
        self.columns: Columns = {c.name: c.type for c in target.columns.values()} if target else None

    def read(self, rule: Rule) -> Reading:
        """Raises InputError with everything that is wrong with the rule."""
        errors: list[Diagnostic] = []
        parts: list[Reads] = []

        def bound(expression: Expression, *, boolean: bool, role: str | None) -> Expression:
            try:
                expression, reads = self._expression(expression, boolean=boolean, role=role)
            except InputError as error:
                errors.extend(error.diagnostics)
            else:
                parts.append(reads)
            return expression

        condition = rule.condition
        match condition:
            case NotNull(column):
                errors += self._missing(self.table.name, (column,), rule, "column")
                parts.append(Reads((column,)))
            case Predicate(expression):
                condition = replace(condition, expression=bound(expression, boolean=True, role=None))
                if rule.tolerate and any(reads.behaviour.aggregate for reads in parts):
                    said = "a rule over aggregates has one verdict for the batch, so there are no rows to tolerate"
                    errors.append(Diagnostic(said, rule.place_of("tolerate"), "Loosen its test, or make it W."))
            case Unique(keys) | Exclusion(keys):
                errors += self._missing(self.table.name, condition.include, rule, "column")
                condition = replace(condition, keys=tuple(bound(k, boolean=False, role="a key") for k in keys))
                if isinstance(condition, Unique) and condition.keep:
                    # What only orders the duplicates has no bearing on the route.
                    own_columns = self.columns
                    self.columns = self._with_source()
                    order = tuple((bound(e, boolean=False, role="`keep`"), way) for e, way in condition.keep)
                    self.columns = own_columns
                    condition = replace(condition, keep=order)
                    del parts[len(keys) :]
            case ForeignKey(columns, parent, parent_columns):
                errors += self._missing(self.table.name, columns, rule, "column")
                errors += self.missing_table(parent, rule.place_of("references"))
                errors += self._missing(parent, parent_columns, rule, "parent")
                parts.append(Reads(columns, (parent,)))
        where = bound(rule.where, boolean=True, role="`where`") if rule.where else None
        if errors:
            raise InputError(*errors)
        return Reading(rule, condition, where, _combined(parts))

    def _with_source(self) -> Columns:
        """Duplicates may be ordered by a column that is not loaded, such as the time of their arrival."""
        if not self.table.source or self.columns is None:
            return self.columns
        source = self.schema.tables.get(self.table.source)
        if source is None:
            return None
        return {column.name: column.type for column in source.columns.values()} | dict(self.columns)

    def missing_table(self, name: TableName, place: Place | None) -> list[Diagnostic]:
        problem = unknown_table(name, self.schema, place, self.language)
        if problem is None:
            return []
        if problem.is_error:
            return [problem]
        self.found.add(problem)
        return []

    def _missing(self, name: TableName, columns: tuple[str, ...], rule: Rule, role: str) -> list[Diagnostic]:
        table = self.schema.tables.get(name)
        return [
            unknown_column(column, name, table.columns, rule.place_of(f"{role} {column}"), self.language)
            for column in columns
            if table and column not in table.columns
        ]

    def _binder(self) -> Binder:
        return Binder(self.table.name.name, self.columns, self.schema, self.default_schema, self.name_key)

    def _expression(self, expression: Expression, *, boolean: bool, role: str | None) -> tuple[Expression, Reads]:
        """`role` names a part of the rule that must be a value of the single row."""
        self._refuse_cut(expression)
        binder = self._binder()
        tree = binder.bind(expression.tree)
        tables = [node for node in tree.walk() if node.op is Op.TABLE]
        errors = [self._unknown(expression, node, columns) for node, columns in binder.unknown]
        for node in tables:
            errors += self.missing_table(TableName(*node.name), expression.place_of(node.start))
        if errors:
            raise InputError(*errors)
        try:
            language = registry.named(expression.dialect).language if expression.dialect else self.language
            behaviour = language.judge(tree, self.schema, boolean=boolean)
        except SqlError as error:
            raise refusal(error.message, expression.place_of(error.offset), error.remedy) from None
        for offset, message, remedy in behaviour.doubts:
            self.found.warn(message, expression.place_of(offset), remedy)
        window = _has_window(tree)
        if role and (window or behaviour.aggregate):
            remedy = "Write the whole test as one `check` or `fail_when`."
            raise refusal(f"{role} cannot hold a window function or an aggregate", expression.place, remedy)
        reads = Reads(
            tuple(node.text for node in tree.walk() if node.op is Op.OWN),
            tuple(TableName(*node.name) for node in tables),
            subquery=any(node.op is Op.SELECT for node in tree.walk()),
            window=window,
            behaviour=behaviour,
        )
        return Expression(expression.sql, tree, expression.place, dialect=expression.dialect), reads

    def _unknown(self, expression: Expression, node: Node, columns: Columns) -> Diagnostic:
        place = expression.place_of(node.start)
        if columns is not None:
            owner = node.name[-2] if len(node.name) > 1 else self.table.name
            return unknown_column(node.text, owner, columns, place, self.language)
        column = self.language.quote(node.text)
        table = self.language.quote(self.table.name.name)
        return Diagnostic(
            f"{'.'.join(node.name[:-1])} names no table of this rule",
            place,
            f"For the row under test write {column} or {table}.{column}. Read other tables in a subquery.",
        )

    def _refuse_cut(self, expression: Expression) -> None:
        """A comment made of the table's column names is the rest of the predicate."""
        if expression.uncut and self.columns is not None:
            binder = self._binder()
            binder.bind(expression.uncut.tree)
            if not binder.unknown:
                raise expression.uncut.cut_at(len(expression.sql))


def _has_window(node: Node) -> bool:
    """Whether there is a window over the rule's own rows, as opposed to those of a subquery."""
    return node.op is Op.WINDOW or (node.op is not Op.SELECT and any(map(_has_window, node.args)))


def _combined(parts: list[Reads]) -> Reads:
    behaviours = [part.behaviour for part in parts]
    return Reads(
        tuple(dict.fromkeys(column for part in parts for column in part.columns)),
        tuple(dict.fromkeys(table for part in parts for table in part.tables)),
        any(part.subquery for part in parts),
        any(part.window for part in parts),
        Behaviour(
            next((b.clock for b in behaviours if b.clock), None),
            next((b.unstable for b in behaviours if b.unstable), None),
            next((b.assumed for b in behaviours if b.assumed), None),
            tuple(read for b in behaviours for read in b.hidden_reads),
            any(b.aggregate for b in behaviours),
            mutable=any(b.mutable for b in behaviours),
        ),
    )
