"""The query that finds each rule's bad rows. Rules are numbered from 1, in the table's order."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ruleroute.model.conditions import Exclusion, ForeignKey, NotNull, Predicate, Unique, expressions_of
from ruleroute.model.expression import Expression, Op, negate
from ruleroute.model.feeds import FileFeed
from ruleroute.model.results import PARENT_FELL, RAISES
from ruleroute.model.routes import RoutedRule
from ruleroute.model.rules import Origin
from ruleroute_postgres.conditions import joins, own_rows, violation
from ruleroute_postgres.language.library import library_of
from ruleroute_postgres.pipeline.collisions import Collisions, keeps
from ruleroute_postgres.pipeline.collisions import where as _where
from ruleroute_postgres.pipeline.exactness import loss_of
from ruleroute_postgres.pipeline.guards import guard
from ruleroute_postgres.pipeline.helper_columns import CAUSE, FAULTS, ROW, RULE, WHOLE_RECORD, as_json, json_object
from ruleroute_postgres.pipeline.rows import without
from ruleroute_postgres.pipeline.scope import Numbered, Relation, Scope, Subject
from ruleroute_postgres.pipeline.verdicts import rejects
from ruleroute_postgres.text import bracketed, comment, indent, literal, quote

# Not a rule: marks a row whose counters an earlier run has set, so that the same scan finds it.
STALE_COUNTERS = 0


def is_row_local(rule: RoutedRule) -> bool:
    reads = rule.reads
    if reads.window or reads.behaviour.aggregate or _is_existence_test(rule):
        return False
    return isinstance(rule.condition, NotNull | Predicate)


def _is_existence_test(rule: RoutedRule) -> bool:
    """It is never NULL, so it needs no wrapper, and PostgreSQL can then run it as a join."""
    if not isinstance(rule.condition, Predicate) or rule.where or rule.reads.behaviour.aggregate:
        return False
    return Op.EXISTS in (rule.condition.violation.op, negate(rule.condition.violation).op)


@dataclass(frozen=True)
class Finder:
    subject: Subject
    scope: Scope
    # Where the rows to judge are not all of them.
    relation: str | None = None

    @property
    def rows(self) -> str:
        return f"{self.relation or self.subject['rows']} AS {self.subject.alias}"

    def relations(self, name: str, rules: Sequence[Numbered], parents: Mapping[int, str]) -> Iterator[Relation]:
        """The findings as the relation `name`. Rules with `keep` come last, since they ask what else a row breaks."""
        for number, rule in (numbered for numbered in rules if numbered[0] in self.subject.guarded):
            yield from self._sorting_out(number, rule)
        query = self.findings([numbered for numbered in rules if not keeps(numbered[1])], parents)
        for numbered in (numbered for numbered in rules if keeps(numbered[1])):
            yield Relation(earlier := f"{name}_before_{numbered[0]}", query)
            rejected = f"SELECT {ROW} FROM {earlier} WHERE {ROW} IS NOT NULL AND {rejects(self.subject, earlier)}"
            query = f"SELECT * FROM {earlier}\nUNION ALL\n{self._one(*numbered, parents, rejected)}"
        yield Relation(name, query)

    def findings(self, rules: Iterable[Numbered], parents: Mapping[int, str], *, scan: bool = True) -> str:
        """`parents` names, by table number, the rows of a batch that a reference may count on."""
        local, queries = [], []
        for number, rule in rules:
            if self._holds_by_itself(rule):
                continue
            if is_row_local(rule) and number not in self.subject.guarded and rule.rule.origin is not Origin.PROBE:
                local.append((number, rule))
            else:
                queries.append(self._one(number, rule, parents))
        if scan and self.scope.labelled and self.subject.check.counters and self.subject.check.table.spec.collapse:
            queries.append(f"SELECT {ROW}, {STALE_COUNTERS}, NULL, NULL FROM {self.subject['repeated']}")
        return "\nUNION ALL\n".join([self._scan(local)] * scan + queries)

    def _one(self, number: int, rule: RoutedRule, parents: Mapping[int, str], rejected: str | None = None) -> str:
        if number not in self.subject.guarded:
            return f"{comment(rule.rule.name)}\n{self._query(number, rule, parents, rejected)}"
        rest = replace(self, relation=self.subject[f"sound_{number}"])._query(number, rule, parents, rejected)
        # An error's text can quote the row, or one that a subquery reads.
        cause = literal(RAISES) if self.subject.check.masks else "ruleroute_error"
        value = f"{self._value(rule)} || {json_object([(CAUSE, cause)])}"
        raising = f"{self.rows} JOIN {self.subject[f'raised_{number}']} USING ({ROW})"
        return f"{rest}\nUNION ALL\n{self._select(number, value)}\nFROM {raising}"

    def _trial(self, rule: RoutedRule) -> str | None:
        """An expression that evaluates all of the rule that can raise on a row."""
        if isinstance(rule.condition, NotNull | Predicate):
            return self._violation(rule) if rule.where or isinstance(rule.condition, Predicate) else None
        order = [key for key, _ in rule.condition.keep] if isinstance(rule.condition, Unique) else []
        keys = [f"({self._seen(key).sql})" for key in (*expressions_of(rule.condition), *order) if not key.column]
        scoped = f"({self._seen(rule.where).sql}) IS TRUE" if rule.where else None
        test = f"num_nulls({', '.join(keys)}) = 0" if keys else scoped
        return f"CASE WHEN {scoped} THEN {test} END" if scoped and keys else test

    def probe(self, number: int, rule: RoutedRule) -> str | None:
        """A query that raises if the rule does."""
        if rule.reads.window or rule.reads.behaviour.aggregate:
            return f"SELECT count(*) FROM {bracketed(self._query(number, rule, {}, None))} AS findings"
        trial = self._trial(rule)
        return trial and f"SELECT count({trial}) FROM {self.rows}{_where(self._sound(rule))}"

    def can_guard(self, rule: RoutedRule) -> bool:
        whole = rule.reads.window or rule.reads.behaviour.aggregate
        parent = isinstance(rule.condition, ForeignKey) and self.scope.incoming(self.subject, rule.condition.parent)
        return not (whole or (parent and parent.group == self.subject.group)) and rule.rule.origin in (
            Origin.WRITTEN,
            Origin.CONSTRAINT,
        )

    def _sorting_out(self, number: int, rule: RoutedRule) -> Iterator[Relation]:
        """The rows on which the rule raises, and the others."""
        subject, target = self.subject, self.subject.check.target
        assert target
        order = [key for key, _ in rule.condition.keep] if isinstance(rule.condition, Unique) else []
        names = {*rule.reads.columns, *(node.text for key in order for node in key.tree.walk() if node.op is Op.OWN)}
        columns = {**(subject.check.source.columns if subject.check.source else {}), **target.columns}
        inputs = [column for column in columns.values() if column.name in names]
        trial = guard(subject[f"raises_{number}"], inputs, subject.alias, self._trial(rule) or "true", "boolean")
        tried = f"SELECT {ROW}, {trial.call} AS ruleroute_error FROM {self.rows}{_where(self._sound(rule))} OFFSET 0"
        raised = f"SELECT * FROM {bracketed(tried)} AS tried WHERE ruleroute_error IS NOT NULL"
        yield Relation(subject[f"raised_{number}"], raised, setup=(trial.create,))
        sound = without(subject["rows"], subject[f"raised_{number}"]) + "".join(
            f" AND {test}" for test in self._sound(rule)
        )
        yield Relation(subject[f"sound_{number}"], sound)

    def _holds_by_itself(self, rule: RoutedRule) -> bool:
        return isinstance(rule.condition, NotNull) and rule.condition.column in self.subject.check.drawn

    def _select(self, rule: object, value: str, row: str = ROW) -> str:
        columns = f"SELECT {row} AS {ROW}, {rule} AS {RULE}" if row != ROW else f"SELECT {ROW}, {rule} AS {RULE}"
        if not self.scope.labelled:
            return columns
        key = self._shown(self.subject.check.key if row == ROW else ())
        return f"{columns}, {key} AS ruleroute_key, {value} AS ruleroute_value"

    def _value(self, rule: RoutedRule) -> str:
        if rule.rule.origin is Origin.VALUES and not rule.reads.columns:
            return json_object([(CAUSE, f"{FAULTS} ->> {literal(WHOLE_RECORD)}")])
        shown = self._shown(rule.reads.columns)
        if rule.rule.origin is Origin.VALUES and (loss := self._loss(rule.reads.columns[0])):
            return f"{shown} || jsonb_strip_nulls({json_object([(CAUSE, loss)])})"
        return shown

    def _loss(self, name: str) -> str | None:
        check = self.subject.check
        if check.target is None or name not in check.mapping:
            return None
        text = f'({FAULTS} ->> {literal(name)}) COLLATE "C"'
        given = check.mapping[name]
        value = quote(given.column) if given.column else f"({given.sql})"
        library, from_file = library_of(self.subject.schema), isinstance(check.feed, FileFeed)
        return loss_of(text, check.target.columns[name], value, library, from_file=from_file)

    def _shown(self, columns: Sequence[str]) -> str:
        return as_json(columns, self.subject.alias, self.subject.fallible, self.subject.check)

    def _sound(self, rule: RoutedRule) -> list[str]:
        return [] if rule.rule.origin is Origin.VALUES else self.subject.sound(rule.reads.columns)

    def _seen(self, expression: Expression) -> Expression:
        return self.scope.seen_by(self.subject, expression)

    def _violation(self, rule: RoutedRule, *, with_where: bool = True) -> str:
        condition = rule.condition
        assert isinstance(condition, NotNull | Predicate)
        if isinstance(condition, Predicate):
            condition = replace(condition, expression=self._seen(condition.expression))
        where = self._seen(rule.where) if rule.where and with_where else None
        return violation(condition, where, self.subject.check.target)

    def applies(self, rule: RoutedRule) -> list[str]:
        return self._sound(rule) + ([f"({self._seen(rule.where).sql}) IS TRUE"] if rule.where else [])

    def _breaks(self, rule: RoutedRule) -> str:
        test = self._violation(rule)
        return next((f"CASE WHEN {sound} THEN {test} END" for sound in self._sound(rule)), test)

    def _scan(self, rules: list[Numbered]) -> str:
        """One pass. Only a row that fails something is tested a second time, to learn what."""
        tests = [(n, self._breaks(rule), self._value(rule), rule.rule.name) for n, rule in rules]
        if counters := self.scope.labelled and self.subject.check.counters:
            stale = " OR ".join(f"{name} IS DISTINCT FROM 0" for name in counters)
            tests.append((STALE_COUNTERS, f"({stale})", "'{}'::jsonb", "counters to reset"))
        if not tests:
            return f"{self._select(STALE_COUNTERS, 'NULL::jsonb')}\nFROM {self.rows}\nWHERE false"
        results = ",\n".join(
            f"{comment(name)}\nCASE WHEN {test} THEN {value if self.scope.labelled else 'true'} END"
            for _, test, value, name in tests
        )
        numbers = ", ".join(str(number) for number, *_ in tests)
        # OFFSET keeps the filter a step of its own, which parallel workers can then share.
        failing = f"SELECT * FROM {self.rows}\nWHERE " + "\nOR ".join(test for _, test, _, _ in tests) + "\nOFFSET 0"
        return (
            f"{self._select('ruleroute_number', 'ruleroute_result')}\n"
            f"FROM {bracketed(failing)} AS {self.subject.alias},\n"
            f"    unnest(ARRAY[{numbers}], ARRAY[\n{indent(results, 2)}\n"
            "    ]) AS ruleroute_test (ruleroute_number, ruleroute_result)\n"
            "WHERE ruleroute_result IS NOT NULL"
        )

    def _query(self, number: int, rule: RoutedRule, parents: Mapping[int, str], rejected: str | None) -> str:
        value = self._value(rule)
        match rule.condition:
            case Unique() as key:
                tests = [self._duplicated(rule, key, rejected)]
            case ForeignKey() as key:
                tests, value = [*self.applies(rule), *self.orphaned(key, parents)], self._orphan_value(rule, key)
            case Exclusion() as exclusion:
                tests = [_among(self._collisions(rule).conflicting(exclusion))]
            case Predicate() if rule.rule.origin is Origin.PROBE:  # it takes the row, which needs a named type
                tests = [self._breaks(rule)]
            case Predicate(expression, fails_on) if _is_existence_test(rule):
                tests = [*self._sound(rule), f"{'' if fails_on else 'NOT '}({self._seen(expression).sql})"]
            case _ if rule.reads.behaviour.aggregate:
                # The finding belongs to no row; the subquery only gives the NULL its type.
                select = self._select(number, "'{}'::jsonb", f"(SELECT {ROW} FROM {self.subject['rows']} LIMIT 0)")
                having = self._violation(rule, with_where=False)
                return f"{select}\nFROM {self.rows}{_where(self.applies(rule))}\nHAVING {having}"
            case _:
                test = self._violation(rule, with_where=False)
                judged = f"SELECT {ROW}, {test} AS broken\nFROM {self.rows}{_where(self.applies(rule))}"
                tests = [_among(f"SELECT {ROW} FROM {bracketed(judged)} AS judged WHERE broken")]
        return f"{self._select(number, value)}\nFROM {self.rows}{_where(tests)}"

    def _duplicated(self, rule: RoutedRule, key: Unique, rejected: str | None) -> str:
        drawn = self.subject.check.drawn
        missing = [f"{quote(column)} IS NULL" for column in key.columns or () if key.primary and column not in drawn]
        incomplete = " AND ".join([f"({' OR '.join(missing) or 'false'})", *self._sound(rule)])
        if drawn.intersection(key.columns or ()):
            return incomplete
        bad = self._collisions(rule).duplicated(key, rejected)
        return _among(bad + f"\nUNION ALL\nSELECT {ROW} FROM {self.rows} WHERE {incomplete}" * bool(missing))

    def _collisions(self, rule: RoutedRule) -> Collisions:
        return Collisions(self.subject, self.scope, rule, self.relation or self.subject["rows"])

    def _orphan_value(self, rule: RoutedRule, key: ForeignKey) -> str:
        if not (parent := self.scope.incoming(self.subject, key.parent)):
            return self._value(rule)
        joined = joins(key, self.subject.check.name, self.scope.plan.schema, self.subject.alias, "ruleroute_parent")
        came = f"EXISTS (SELECT FROM {parent['rows']} AS ruleroute_parent WHERE {joined})"
        cause = json_object([(CAUSE, literal(PARENT_FELL))])
        return f"{self._value(rule)}\n    || CASE WHEN {came} THEN {cause} ELSE '{{}}' END"

    def orphaned(self, key: ForeignKey, parents: Mapping[int, str]) -> list[str]:
        """With a NULL in its key a row refers to nothing; under MATCH FULL, only with all of it NULL."""
        tests = [f"{quote(column)} IS NOT NULL" for column in key.columns if column not in key.flags_null]
        tests = [f"({' OR '.join(tests)})"] if key.match_full else tests
        incoming = self.scope.incoming(self.subject, key.parent)
        schema = self.scope.plan.schema
        places = [own_rows(key.parent, schema.tables.get(key.parent))]
        places += [parents[incoming.number]] if incoming and incoming.number in parents else []
        joined = joins(key, self.subject.check.name, schema, self.subject.alias, "ruleroute_parent")
        return [*tests, *(f"NOT EXISTS (SELECT FROM {place} AS ruleroute_parent WHERE {joined})" for place in places)]


def _among(ids: str) -> str:
    return f"{ROW} IN {bracketed(ids)}"
