"""What the rules take each column for, before any type is known."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from typing import NamedTuple

from ruleroute.model.batch import Freshness, Query
from ruleroute.model.conditions import Condition, ForeignKey, NotNull, Predicate, Unique, expressions_of
from ruleroute.model.expression import Expression, Node, Op
from ruleroute.model.names import TableName
from ruleroute.model.rules import TableRules
from ruleroute.sql.expressions import literals


class Use(Enum):
    """The values are as a message calls them."""

    TEXT = "text"
    NUMBER = "a number"
    INTEGER = "an integer"
    BOOLEAN = "a truth value"
    JSON = "JSON"
    TIME = "a time of day"
    DATE = "a date"
    TIMESTAMP = "a timestamp"
    ZONED = "a timestamp with a zone"
    # Any of those three.
    MOMENT = "a date or a timestamp"
    INTERVAL = "an interval"
    # Only its values can say what it is.
    ORDERED = "something ordered"


class ColumnName(NamedTuple):
    table: TableName
    # In lower case.
    name: str


class _Value(NamedTuple):
    # The columns whose type it has.
    columns: tuple[ColumnName, ...] = ()
    use: Use | None = None


# The tables of the subqueries around a node, by their aliases, innermost first. The last is the rule's own.
_Scopes = Sequence[Mapping[str, TableName]]


def _calls(takes: Use | None, gives: Use | None, names: str) -> dict[str, tuple[Use | None, Use | None]]:
    return dict.fromkeys(names.split(), (takes, gives))


# By the names of operators and functions in any dialect: what they take the first column for, and what they give.
_CALLS = {
    **_calls(Use.NUMBER, Use.NUMBER, "* / // % ^ @ |/ abs avg ceil ceiling exp floor ln log mod power round sign"),
    **_calls(Use.NUMBER, Use.NUMBER, "sqrt stddev stddev_samp sum trunc median"),
    **_calls(Use.INTEGER, Use.NUMBER, "& | # << >>"),
    **_calls(Use.INTEGER, Use.DATE, "make_date"),
    **_calls(Use.TEXT, Use.NUMBER, "length len char_length octet_length strpos position"),
    **_calls(Use.TEXT, None, "~ ~* !~ !~* ~~* !~~* lower upper btrim ltrim rtrim trim left right substring substr"),
    **_calls(Use.TEXT, None, "split_part starts_with regexp_like regexplike regexp_matches replace"),
    **_calls(Use.MOMENT, Use.NUMBER, "extract date_part datepart datediff year month day"),
    **_calls(Use.MOMENT, Use.MOMENT, "date_trunc timestamptrunc date"),
    **_calls(Use.MOMENT, Use.INTERVAL, "age"),
    **_calls(Use.ZONED, Use.MOMENT, "timezone"),
    **_calls(Use.JSON, None, "-> ->> #>> ? ?& ?| jsonb_typeof jsonb_array_length"),
    **_calls(None, Use.NUMBER, "count num_nulls num_nonnulls cardinality"),
    **_calls(None, Use.MOMENT, "now getdate sysdatetime getutcdate sysutcdatetime dateadd"),
    **_calls(None, Use.INTERVAL, "interval"),
    **_calls(Use.INTEGER, None, "int4range int8range"),
    **_calls(Use.DATE, None, "daterange"),
    **_calls(Use.TIMESTAMP, None, "tsrange"),
    **_calls(Use.ZONED, None, "tstzrange"),
}
_CASTS = {
    r"u?(tiny|small|big)?int(eger|\d)?|numeric.*|decimal.*|float\d?|double|real": Use.NUMBER,
    r"date": Use.DATE,
    r"(small)?datetime2?|timestamp": Use.TIMESTAMP,
    r"datetimeoffset|timestamptz": Use.ZONED,
    r"time": Use.TIME,
    r"bool(ean)?": Use.BOOLEAN,
    r"interval": Use.INTERVAL,
}
_ARITHMETIC = ("+", "-", "*", "/")
_ORDERS = ("<", "<=", ">", ">=", "greatest", "least", "min", "max")
_ALIKE = ("=", "<>", "coalesce", "isnull", "nullif", "array")
_MOMENTS = (Use.DATE, Use.TIMESTAMP, Use.ZONED, Use.MOMENT)


class Usage:
    def __init__(self, default_schema: str) -> None:
        self.default_schema = default_schema
        # By table: the columns that it may have, as they are first written.
        self.names: dict[TableName, dict[str, str]] = defaultdict(dict)
        # By table: the others that its rules read.
        self.reads: dict[TableName, dict[TableName, None]] = defaultdict(dict)
        # The columns of which it matters how many digits they have.
        self.calculated: set[ColumnName] = set()
        self.cast: set[ColumnName] = set()
        self.has_queries = False
        self._uses: dict[ColumnName, set[Use]] = defaultdict(set)
        # The columns that are compared with each other share a set.
        self._alike: dict[ColumnName, set[ColumnName]] = {}

    def alike(self, column: ColumnName) -> set[ColumnName]:
        return self._alike.setdefault(column, {column})

    def uses(self, column: ColumnName) -> set[Use]:
        return {use for other in self.alike(column) for use in self._uses[other]}

    def column(self, table: TableName, name: str) -> ColumnName:
        self.names[table].setdefault(name.lower(), name)
        return ColumnName(table, name.lower())

    def add_table(self, spec: TableRules) -> None:
        table = spec.name
        for name in (*spec.key, *spec.match, *spec.together, *spec.types, *spec.classified):
            self.column(table, name)
        for name in spec.dating_columns:
            self._uses[self.column(table, name)].add(Use.ORDERED if name == spec.newer_by else Use.MOMENT)
        for rule in (*spec.rules, *spec.batch_rules):
            if isinstance(rule.batch, Query):
                self.has_queries = True
                self.reads[table].update(dict.fromkeys(rule.batch.tables))
            elif isinstance(rule.batch, Freshness) and isinstance(rule.condition, NotNull):
                self._uses[self.column(table, rule.condition.column)].add(Use.MOMENT)
            self.add_condition(table, rule.condition, rule.where)
        for name, value in spec.mapping.items():
            source = self._value(value.tree, [{"": TableName("", table.name)}], table)
            self._take(_Value((self.column(table, name),)), source.use)

    def add_condition(self, table: TableName, condition: Condition, where: Expression | None) -> None:
        own = [{table.name.lower(): table}]
        if isinstance(condition, NotNull):
            self.column(table, condition.column)
        elif isinstance(condition, ForeignKey):
            self.reads[table][condition.parent] = None
            columns = [self.column(table, name) for name in condition.columns]
            for column, theirs in zip(columns, condition.parent_columns, strict=False):
                self._meet([_Value((column, self.column(condition.parent, theirs)))])
        for expression in expressions_of(condition):
            self._take(
                self._value(expression.tree, own, table), Use.BOOLEAN if isinstance(condition, Predicate) else None
            )
        for order, _ in condition.keep if isinstance(condition, Unique) else ():
            self._take(self._value(order.tree, own, table), Use.ORDERED)
        if where:
            self._take(self._value(where.tree, own, table), Use.BOOLEAN)

    def _take(self, value: _Value, use: Use | None) -> None:
        for column in value.columns if use else ():
            assert use
            self._uses[column].add(use)

    def _meet(self, values: Iterable[_Value], *, is_ordered: bool = False) -> _Value:
        values = list(values)
        columns = tuple(column for value in values for column in value.columns)
        together = {other for column in columns for other in self.alike(column)}
        self._alike.update(dict.fromkeys(together, together))
        # A column may hold timestamps although it is compared with a date.
        uses = [Use.MOMENT if value.use in _MOMENTS else value.use for value in values if value.use]
        met = _Value(columns, uses[0] if uses else None)
        for use in (*uses, Use.ORDERED) if is_ordered else uses:
            self._take(met, use)
        return met

    def _value(self, node: Node, scopes: _Scopes, table: TableName) -> _Value:
        """`table` is the one whose rule it is."""
        if node.op is Op.NAME:
            return _Value(tuple(self._named(node, scopes)))
        if node.op is Op.SELECT:
            return self._query(node, scopes, table)
        args = [self._value(arg, scopes, table) for arg in node.args]
        match node.op:
            case Op.NUMBER:
                return _Value(use=Use.NUMBER)
            case Op.BOOLEAN:
                return _Value(use=Use.BOOLEAN)
            case Op.CLOCK:
                return _Value(use=Use.MOMENT if re.search("date|stamp|now|today", node.text) else Use.TIME)
            case Op.STRING:
                return _Value(use=_by_looks(node.text))
            case Op.CAST:
                self.cast.update(self._columns_in(node, scopes))
                return _Value(
                    use=next((use for name, use in _CASTS.items() if re.fullmatch(name, node.args[1].text)), None)
                )
            case Op.AND | Op.OR | Op.NOT | Op.IS:
                self._take(_Value(tuple(column for arg in args for column in arg.columns)), Use.BOOLEAN)
            case Op.IN | Op.IN_QUERY | Op.DISTINCT | Op.BETWEEN:
                self._meet(args, is_ordered=node.op is Op.BETWEEN)
            case Op.LIKE:
                self._take(args[0], Use.TEXT)
            case Op.WINDOW:
                return args[0]
            case Op.CASE:
                return self._case(node, args)
            case Op.CLAUSE if node.text == "order":
                for arg in args:
                    self._take(arg, Use.ORDERED)
            case Op.OPERATOR | Op.CALL | Op.SPECIAL:
                if node.text in _ARITHMETIC:
                    self.calculated.update(self._columns_in(node, scopes))
                return self._applied(node, args)
        return _Value()

    def _columns_in(self, node: Node, scopes: _Scopes) -> list[ColumnName]:
        return [column for part in node.walk() if part.op is Op.NAME for column in self._named(part, scopes)]

    def _named(self, node: Node, scopes: _Scopes) -> list[ColumnName]:
        """A bare name in a subquery may be of any table around it. It is taken for the nearest's."""
        if len(node.name) > 1:
            tables = [scope[alias] for scope in scopes if (alias := node.name[-2].lower()) in scope]
        else:
            tables = [table for scope in scopes for table in scope.values()]
        return [self.column(table, node.text) for table in tables][:1]

    def _query(self, node: Node, scopes: _Scopes, table: TableName) -> _Value:
        self.has_queries = True
        scope = {}
        for item in node.clauses().get("from", ()):
            for part in (part for part in item.walk() if part.op is Op.TABLE):
                name = TableName(*(self.default_schema, *part.name)[-2:])
                scope[(part.args[0].name[0] if part.args else part.text).lower()] = name
                self.reads[table][name] = None
        values = {
            name: [self._value(arg, [scope, *scopes], table) for arg in args] for name, args in node.clauses().items()
        }
        for test in values.get("where", ()):
            self._take(test, Use.BOOLEAN)
        return next(iter(values.get("select", ())), _Value())

    def _case(self, node: Node, args: Sequence[_Value]) -> _Value:
        *arms, otherwise = args[len(node.name) :]
        self._meet([args[0], *arms[::2]] if node.name else [])
        for test in () if node.name else arms[::2]:
            self._take(test, Use.BOOLEAN)
        return self._meet([*arms[1::2], otherwise])

    def _applied(self, node: Node, args: Sequence[_Value]) -> _Value:
        name = node.name[0] if node.text in ("any", "all") else node.text
        if name in _ORDERS or name in _ALIKE or name in ("symmetric", "ordered", "SortBy"):
            met = self._meet(args, is_ordered=name not in _ALIKE)
            is_test = node.op is Op.OPERATOR or node.text in ("any", "all", "symmetric")
            return _Value(use=Use.BOOLEAN) if is_test else met
        if name in ("lag", "lead"):
            return args[0]
        if name in ("+", "-"):
            return self._sum(args)
        if name == "dateadd":
            self._take(args[-1], Use.MOMENT)
        takes, gives = _CALLS.get(name, (None, None))
        for at, arg in enumerate(args):
            is_count = at > 0 and name in ("left", "right", "substring", "substr", "round", "trunc")
            self._take(arg, Use.INTEGER if is_count else takes)
        return _Value(use=gives)

    def _sum(self, args: Sequence[_Value]) -> _Value:
        """Of numbers, or of dates."""
        if any(arg.use is Use.INTERVAL for arg in args):
            return self._meet([*(arg for arg in args if arg.use is not Use.INTERVAL), _Value(use=Use.MOMENT)])
        for arg in args:
            self._take(arg, Use.ORDERED)
        varying = [arg for arg in args if arg.columns or arg.use is not Use.NUMBER]
        if len(varying) == 1:
            return varying[0]
        return _Value(use=Use.ORDERED if varying else Use.NUMBER)


def _by_looks(text: str) -> Use | None:
    if "-" in text and literals.moment(text):
        return Use.MOMENT
    return Use.TIME if literals.TIME.fullmatch(text) else None
