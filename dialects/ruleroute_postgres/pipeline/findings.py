"""The query that finds each rule's bad rows. Rules are numbered from 1, in the table's order."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from ruleroute.model.conditions import Exclusion, ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.expression import Expression, Op, negate
from ruleroute.model.routes import RoutedRule
from ruleroute_postgres.conditions import joins, own_rows, violation
from ruleroute_postgres.pipeline.rows import ROW, RULE, as_json
from ruleroute_postgres.pipeline.scope import Scope, Subject
from ruleroute_postgres.text import bracketed, comment, indent, quote

# Not a rule: marks a row whose counters an earlier run has set, so that the same scan finds it.
STALE = 0

Numbered = tuple[int, RoutedRule]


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

    @property
    def rows(self) -> str:
        return f"{self.subject['rows']} AS {self.subject.alias}"

    def findings(self, rules: Iterable[Numbered], parents: Mapping[int, str], *, scan: bool = True) -> str:
        """`parents` names, by table number, the rows of a batch that a reference may count on."""
        local, queries = [], []
        for number, rule in rules:
            if self._holds_by_itself(rule):
                continue
            if is_row_local(rule):
                local.append((number, rule))
            else:
                queries.append(f"{comment(rule.rule.name)}\n{self._query(number, rule, parents)}")
        return "\nUNION ALL\n".join([self._scan(local)] * scan + queries)

    def _holds_by_itself(self, rule: RoutedRule) -> bool:
        return isinstance(rule.condition, NotNull) and rule.condition.column in self.subject.check.drawn

    def _select(self, rule: object, value: str, row: str = ROW) -> str:
        columns = f"SELECT {row} AS {ROW}, {rule} AS {RULE}" if row != ROW else f"SELECT {ROW}, {rule} AS {RULE}"
        if not self.scope.labelled:
            return columns
        key = as_json(self.subject.check.key if row == ROW else (), self.subject.alias)
        return f"{columns}, {key} AS ruleroute_key, {value} AS ruleroute_value"

    def _value(self, rule: RoutedRule) -> str:
        return as_json(rule.reads.columns, self.subject.alias)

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
        return [f"({self._seen(rule.where).sql}) IS TRUE"] if rule.where else []

    def _scan(self, rules: list[Numbered]) -> str:
        """One pass. Only a row that fails something is tested a second time, to learn what."""
        tests = [(n, self._violation(rule), self._value(rule), rule.rule.name) for n, rule in rules]
        if counters := self.scope.labelled and self.subject.check.counters:
            stale = " OR ".join(f"{name} IS DISTINCT FROM 0" for name in counters)
            tests.append((STALE, f"({stale})", "'{}'::jsonb", "counters to reset"))
        if not tests:
            return f"{self._select(STALE, 'NULL::jsonb')}\nFROM {self.rows}\nWHERE false"
        results = ",\n".join(
            f"{comment(name)}\nCASE WHEN {test} THEN {value if self.scope.labelled else 'true'} END"
            for _, test, value, name in tests
        )
        numbers = ", ".join(str(number) for number, *_ in tests)
        return (
            f"{self._select('ruleroute_number', 'ruleroute_result')}\n"
            f"FROM {self.rows},\n"
            f"    unnest(ARRAY[{numbers}], ARRAY[\n{indent(results, 2)}\n"
            "    ]) AS ruleroute_test (ruleroute_number, ruleroute_result)\n"
            "WHERE ruleroute_result IS NOT NULL AND " + bracketed("\nOR ".join(test for _, test, _, _ in tests))
        )

    def _query(self, number: int, rule: RoutedRule, parents: Mapping[int, str]) -> str:
        match rule.condition:
            case Unique() as key:
                tests = [self._duplicated(rule, key)]
            case ForeignKey() as key:
                tests = [*self.applies(rule), *self.orphaned(key, parents)]
            case Exclusion() as exclusion:
                tests = [self._conflicting(rule, exclusion)]
            case Predicate(expression, fails_on) if _is_existence_test(rule):
                tests = [f"{'' if fails_on else 'NOT '}({self._seen(expression).sql})"]
            case _ if rule.reads.behaviour.aggregate:
                # The finding belongs to no row; the subquery only gives the NULL its type.
                select = self._select(number, "'{}'::jsonb", f"(SELECT {ROW} FROM {self.subject['rows']} LIMIT 0)")
                having = self._violation(rule, with_where=False)
                return f"{select}\nFROM {self.rows}{_where(self.applies(rule))}\nHAVING {having}"
            case _:
                test = self._violation(rule, with_where=False)
                judged = f"SELECT {ROW}, {test} AS broken\nFROM {self.rows}{_where(self.applies(rule))}"
                tests = [_among(f"SELECT {ROW} FROM {bracketed(judged)} AS judged WHERE broken")]
        return f"{self._select(number, self._value(rule))}\nFROM {self.rows}{_where(tests)}"

    def _keys(self, rule: RoutedRule, keys: tuple[Expression, ...], tests: list[str], *, of_target: bool) -> str:
        """The key values of the batch, or of the target's rows that have no copy in it."""
        values = ", ".join(f"({self._seen(key).sql}) AS k{position}" for position, key in enumerate(keys, 1))
        check = self.subject.check
        unloaded = check.staged and check.target and not set(rule.reads.columns) <= set(check.loaded)
        source = (
            f"{self.subject['others' if of_target else 'standing' if unloaded else 'rows']} AS {self.subject.alias}"
        )
        where = _where([*self.applies(rule), *tests])
        return f"SELECT {'NULL' if of_target else ROW} AS id, {values}\nFROM {source}{where}"

    def _duplicated(self, rule: RoutedRule, key: Unique) -> str:
        drawn = self.subject.check.drawn
        columns = [f"{quote(column)} IS NULL" for column in key.columns or () if column not in drawn]
        incomplete = columns if key.primary else []
        if drawn.intersection(key.columns or ()):
            return " OR ".join(incomplete) or "false"
        parts = ", ".join(f"({self._seen(part).sql})" for part in key.keys)
        complete = [] if key.nulls_equal else [f"num_nulls({parts}) = 0"]
        names = ", ".join(f"k{position}" for position in range(1, len(key.keys) + 1))
        members = self._keys(rule, key.keys, complete, of_target=False)
        if self.subject.check.staged:
            # Through the target's index where it has one, so that a small batch does not sort a large table.
            shared = f"({parts}) IN (SELECT {names} FROM {bracketed(members)} AS batch)"
            lookups = [[shared], [f"num_nulls({parts}) > 0"]] if key.nulls_equal else [[shared]]
            members = "\nUNION ALL\n".join([members, *(self._keys(rule, key.keys, t, of_target=True) for t in lookups)])
        counted = f"SELECT id, count(*) OVER (PARTITION BY {names}) AS size\nFROM {bracketed(members)} AS members"
        bad = f"SELECT id FROM {bracketed(counted)} AS counted WHERE size > {key.max_occurrence}"
        if incomplete:
            bad += f"\nUNION ALL\nSELECT {ROW} FROM {self.rows} WHERE {' OR '.join(incomplete)}"
        return _among(bad)

    def _conflicting(self, rule: RoutedRule, exclusion: Exclusion) -> str:
        batch = everything = self._keys(rule, exclusion.keys, [], of_target=False)
        if self.subject.check.staged:
            everything += "\nUNION ALL\n" + self._keys(rule, exclusion.keys, [], of_target=True)
        clash = " AND ".join(f"a.k{n} {operator} b.k{n}" for n, operator in enumerate(exclusion.operators, 1))
        return _among(
            f"SELECT a.id\nFROM {bracketed(batch)} AS a\n"
            f"JOIN {bracketed(everything)} AS b ON {clash} AND a.id IS DISTINCT FROM b.id"
        )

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


def _where(tests: list[str]) -> str:
    return "\nWHERE " + "\n  AND ".join(tests) if tests else ""


def _among(ids: str) -> str:
    return f"{ROW} IN {bracketed(ids)}"
