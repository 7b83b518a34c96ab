"""Decides for every rule whether the schema holds it, and says why."""

from dataclasses import replace

from ruleroute.diagnostics import Diagnostics, InputError, refusal
from ruleroute.engine.capabilities import HoldsConstraints
from ruleroute.engine.dialect import Dialect
from ruleroute.engine.registry import name_key
from ruleroute.model.conditions import Exclusion, ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.expression import SqlError
from ruleroute.model.names import TableName
from ruleroute.model.routes import Route, RoutedRule, RoutedTable, RuleClass
from ruleroute.model.rules import Rule, RuleSet, Severity, TableRules
from ruleroute.model.schema import Schema
from ruleroute.routing import recognise
from ruleroute.routing.batch import route_batch_rule
from ruleroute.routing.builds import Builds, is_insisted_on
from ruleroute.routing.classify import classify
from ruleroute.routing.keys import Keys, may_be_constraint
from ruleroute.routing.naming import name_constraints
from ruleroute.routing.reading import Reading, RuleReader
from ruleroute.routing.restating import Restater
from ruleroute.routing.spelling import respelled


def route_rules(
    rule_set: RuleSet, schema: Schema, written_in: Dialect, engine: Dialect, found: Diagnostics, *, insists: bool = True
) -> list[RoutedTable]:
    """Route every rule that is sound. The others are left out, and their faults are in `found`.

    Unless it `insists`, a rule that cannot have its `route` goes to the pipeline.
    """
    tables = respelled(rule_set.tables, schema, name_key(written_in, engine))
    router = _Router(schema, written_in, engine, Builds(tables, engine), found, insists)
    # References come second, because they depend on the keys that any table's rules declare.
    readings = [(table, router.read(table)) for table in tables]
    routed = [
        RoutedTable(router.with_mapping(table), router.route_all(table, rules), router.batch_rules(table))
        for table, rules in readings
    ]
    router.restater.warn(found)
    return name_constraints(routed, engine, found)


class _Router:
    def __init__(
        self, schema: Schema, written_in: Dialect, engine: Dialect, builds: Builds, found: Diagnostics, insists: bool
    ) -> None:
        self.builds = builds
        self.insists = insists
        self.schema = schema
        self.written_in = written_in
        self.engine = engine
        self.found = found
        self.restater = Restater(schema, written_in, engine)
        self.keys = Keys(schema)
        # The keys that rules declare but keep out of the schema.
        self.unenforced = Keys(Schema())

    def read(self, table: TableRules) -> list[Reading]:
        reader = RuleReader(table, self.schema, self.written_in, self.engine, self.found)
        self.found.add(*reader.missing_table(table.name, table.place))
        target = self.schema.tables.get(table.name)
        readings = []
        primary = None
        for rule in table.rules:
            try:
                reading = reader.read(rule)
            except InputError as error:
                self.found.add(*error.diagnostics)
                continue
            if isinstance(reading.condition, Predicate) and not _must_stay_check(rule, reading.condition):
                inside = recognise.not_null(reading.condition, target) or recognise.unique(reading.condition, target)
                reading = replace(reading, condition=inside or reading.condition)
            is_enforced = may_be_constraint(rule) and self.builds.keeps_key(table.name, rule)
            keys = self.keys if is_enforced else self.unenforced
            keys.add(table.name, reading.condition, reading.where)
            if isinstance(reading.condition, Unique) and reading.condition.primary:
                if primary:
                    message = f"{table.name} already has a primary key, on line {primary.place.line}"
                    self.found.error(message, rule.place, "Write further keys as `unique`.")
                else:
                    primary = rule
            readings.append(reading)
        return readings

    def batch_rules(self, table: TableRules) -> tuple[RoutedRule, ...]:
        reader = RuleReader(table, self.schema, self.written_in, self.engine, self.found)
        routed = []
        for rule in table.batch_rules:
            try:
                reading = self.restater.rule(table, reader.read(rule))
                routed.append(route_batch_rule(reading, table, self.schema, self.engine))
            except InputError as error:
                self.found.add(*error.diagnostics)
        return tuple(routed)

    def with_mapping(self, table: TableRules) -> TableRules:
        try:
            return self.restater.mapping(table)
        except InputError as error:
            self.found.add(*error.diagnostics)
            return table

    def route_all(self, table: TableRules, readings: list[Reading]) -> tuple[RoutedRule, ...]:
        routed = []
        for reading in readings:
            try:
                routed.append(self.route(table, self.with_reference(reading)))
            except InputError as error:
                self.found.add(*error.diagnostics)
            except SqlError as error:
                self.found.error(error.message, reading.rule.place, error.remedy)
        return tuple(routed)

    def with_reference(self, reading: Reading) -> Reading:
        condition = reading.condition
        if isinstance(condition, Predicate) and reading.reads.subquery:
            return replace(reading, condition=recognise.foreign_key(condition, self.keys) or condition)
        if not isinstance(condition, ForeignKey):
            return reading
        parent = condition.parent
        place = reading.rule.place_of("references")
        columns = condition.parent_columns or self.keys.primary(parent) or self.unenforced.primary(parent)
        if not columns:
            remedy = f"Name the columns: `references: {parent} (id)`."
            raise refusal(f"no primary key of {parent} is known", place, remedy)
        if len(columns) != len(condition.columns):
            message = f"({', '.join(condition.columns)}) cannot refer to ({', '.join(columns)})"
            raise refusal(message, place, "List as many columns on one side as on the other.")
        return replace(reading, condition=replace(condition, parent_columns=columns))

    def route(self, table: TableRules, reading: Reading) -> RoutedRule:
        rule_class, because = classify(reading.condition, reading.reads, table)
        reading = self.restater.rule(table, reading)
        rule = reading.rule
        condition = reading.condition
        where = reading.where
        behaviour = reading.reads.behaviour
        unwise = None if is_insisted_on(rule) else self.builds.unwise(table.name, condition)
        # For a reference dbt's reason comes first, since it may be why the parent has no key.
        hindrance = unwise if isinstance(condition, ForeignKey) and not where else None
        obstacle = (
            _kept_out(rule)
            or self.builds.impossible(table.name, condition)
            or hindrance
            or self.obstacle(table.name, reading, rule_class, because)
            or self.engine_obstacle(table.name, reading)
            or unwise
        )
        if obstacle and is_insisted_on(rule) and self.insists:
            raise refusal(
                f"no constraint is possible: {obstacle}", rule.place_of("route"), f"Remove `route: {rule.route}`."
            )
        if obstacle:
            routed = RoutedRule(rule, condition, where, reading.reads, rule_class, Route.PIPELINE, obstacle)
            return replace(routed, must_go=bool(hindrance))
        route, reason = _constraint(reading)
        assumed = None if rule.route == "constraint" else behaviour.assumed
        if behaviour.unstable:
            reason = f"vouched for by `route: constraint`, although {behaviour.unstable}"
        elif assumed:
            reason += f"; assumed {assumed}"
        if isinstance(condition, Predicate | ForeignKey) and not condition.enforced:
            reason = "only declared in the schema, by `enforced: false`; the gate alone rejects bad rows"
        reason += self.builds.caveat(table.name, condition)
        return RoutedRule(rule, condition, where, reading.reads, rule_class, route, reason, bool(assumed))

    def obstacle(self, table: TableName, reading: Reading, rule_class: RuleClass, because: str) -> str | None:
        """Why no engine could hold the rule as a constraint."""
        condition = reading.condition
        behaviour = reading.reads.behaviour
        if behaviour.clock:
            return f"{behaviour.clock}; a constraint would age, and fail at a restore"
        if table in self.schema.tables and self.schema.tables[table].kind == "view":
            return f"{table} is not an ordinary table, and takes no constraints"
        if isinstance(condition, ForeignKey):
            return self.reference_obstacle(table, reading, condition)
        if isinstance(condition, Unique) and condition.max_occurrence > 1:
            return f"allows {condition.max_occurrence} rows of a kind; a unique key allows one"
        if isinstance(condition, Unique | Exclusion):
            if reading.reads.subquery or behaviour.hidden_reads:
                return f"{because} in a subquery or function, which an index cannot do"
            vouched = reading.rule.route == "constraint" and not behaviour.mutable
            if vouched or not behaviour.unstable:
                return None
            return f"{behaviour.unstable}; an index needs a fixed result"
        if rule_class is not RuleClass.SINGLE_ROW:
            return f"{because}; a CHECK sees only the row being written"
        if reading.reads.subquery:
            return "holds a subquery, which a CHECK does not allow"
        return None if reading.rule.route == "constraint" else behaviour.unstable

    def engine_obstacle(self, table: TableName, reading: Reading) -> str | None:
        if not isinstance(self.engine, HoldsConstraints):
            return f"ruleroute makes no constraints on {self.engine.title}"
        return self.engine.obstacle(table, reading.condition, reading.where, self.schema)

    def can_be_referenced(self, key: Unique, *, mandatory: bool) -> bool:
        """An engine without constraints has an obstacle of its own to give."""
        return not isinstance(self.engine, HoldsConstraints) or self.engine.can_be_referenced(key, mandatory=mandatory)

    def reference_obstacle(self, table: TableName, reading: Reading, key: ForeignKey) -> str | None:
        parent = f"{key.parent} ({', '.join(key.parent_columns)})"
        if reading.where:
            return "a foreign key covers every row, and this rule has a `where`"
        if not self.keys.mandatory(table, key.flags_null):
            column = next(c for c in key.flags_null if not self.keys.mandatory(table, [c]))
            return f"also flags a NULL {column}, which a foreign key accepts; test or require that it is not NULL"
        mandatory = self.keys.mandatory(key.parent, key.parent_columns)
        if candidates := self.keys.on(key.parent, key.parent_columns):
            if any(self.can_be_referenced(c, mandatory=mandatory) for c in candidates):
                return None
            return f"the key on {parent} is of a kind that {self.engine.title} lets no foreign key refer to"
        if key.parent in self.schema.tables or self.unenforced.on(key.parent, key.parent_columns):
            return f"{parent} is no key in the schema or by an E rule, and a foreign key needs one"
        if key.parent in self.schema.names or isinstance(reading.rule.condition, Predicate):
            return f"cannot tell whether {parent} is a key; give --ddl or --db, or write it as foreign_key"
        return None


def _must_stay_check(rule: Rule, predicate: Predicate) -> bool:
    return rule.route == "check" or not predicate.inherit or not predicate.enforced


def _kept_out(rule: Rule) -> str | None:
    if may_be_constraint(rule):
        return None
    if rule.severity is not Severity.ERROR:
        word = "a warning" if rule.severity is Severity.WARNING else "information"
        return f"{word} lets the row through, which a constraint would refuse"
    if rule.tolerate:
        return f"tolerates {rule.tolerate} bad rows, and a constraint tolerates none"
    return "kept out of the schema by `route: pipeline`"


def _constraint(reading: Reading) -> tuple[Route, str]:
    condition = reading.condition
    match condition:
        case NotNull(column) if not reading.where:
            return Route.NOT_NULL, f"requires {column} in every row"
        case NotNull(column):
            return Route.CHECK, f"requires {column} only in some rows, which takes a CHECK"
        case Predicate():
            return Route.CHECK, "reads this row only, with the same result in every session"
        case Unique(primary=True):
            return Route.PRIMARY_KEY, "identifies each row"
        case Unique():
            nulls = "NULLs count as equal" if condition.nulls_equal else "NULLs are distinct"
            scope = " under its `where`" if reading.where else ""
            return Route.UNIQUE, f"no two rows{scope} share the key; {nulls}"
        case Exclusion():
            return Route.EXCLUSION, "no two rows may conflict"
        case ForeignKey(_, parent, parent_columns):
            return Route.FOREIGN_KEY, f"a plain reference to {parent} ({', '.join(parent_columns)})"
