"""The statements that find each rule's bad rows. Rules are numbered from 1, in the table's order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ruleroute.model.conditions import ForeignKey, NotNull, Predicate, Unique, with_expressions
from ruleroute.model.results import PARENT_FELL
from ruleroute.model.routes import RoutedRule
from ruleroute.model.rules import Origin, Severity
from ruleroute_sqlserver.conditions import broken, flag, joins, refers
from ruleroute_sqlserver.pipeline.collisions import duplicates
from ruleroute_sqlserver.pipeline.helper_columns import (
    CAUSE,
    PASSED_OVER,
    REJECTED,
    ROW,
    RULE,
    STATE,
)
from ruleroute_sqlserver.pipeline.layout import copying, has_origin
from ruleroute_sqlserver.pipeline.rows import preparing
from ruleroute_sqlserver.pipeline.scope import Numbered, Piecewise, Scope, Statement, Subject
from ruleroute_sqlserver.text import comment, literal, qualified, where

# Beyond this, compiling a statement takes longer than a further scan.
_RULES_PER_SCAN = 250


def reading(scope: Scope) -> Iterator[Statement]:
    """All sources first, so that they are read as close together as can be."""
    return (statement for subject in scope.subjects.values() for statement in copying(subject))


def judging(scope: Scope) -> Iterator[Statement]:
    for group in scope.groups:
        for subject in group:
            yield from preparing(subject)
        finders = [Finder(subject, scope) for subject in group]
        for finder in finders:
            yield from finder.statements()
        # A rejected row takes its descendants with it, one generation in each round.
        if rounds := [finder.orphans(*numbered, again=True) for finder in finders for numbered in finder.circular]:
            body = "".join(f"{sql};\nSET @found = @found + ROWCOUNT_BIG();\n" for sql in rounds)
            body += "".join(f"{finder.rejecting()};\n" for finder in finders)
            loop = f"DECLARE @found bigint = 1;\nWHILE @found > 0\nBEGIN\nSET @found = 0;\n{body}END"
            yield Statement(loop, f"follow the references of {group[0].check.name}")


def rejects(subject: Subject, alias: str) -> str:
    """Whether a row of `found` is an E finding. That of a tolerant rule is one only beyond the tolerance."""
    errors = [(number, routed.rule) for number, routed in subject.rules if routed.rule.severity is Severity.ERROR]
    strict = ", ".join(str(number) for number, rule in errors if not rule.tolerate)
    tests = [f"{alias}.{RULE} IN ({strict or 0})"]
    for number, limit in ((number, rule.tolerate) for number, rule in errors if rule.tolerate):
        count = f"(SELECT COUNT_BIG(*) FROM {subject['found']} AS n WHERE n.{RULE} = {number})"
        beyond = (
            f"{count} * 100 > {limit.amount:f} * ({input_count(subject)})"
            if limit.percent
            else f"{count} > {limit.amount:f}"
        )
        tests.append(f"{alias}.{RULE} = {number} AND {beyond}")
    return f"({' OR '.join(tests)})"


def input_count(subject: Subject) -> str:
    return f"SELECT COUNT_BIG(*) FROM {subject['origin' if has_origin(subject) else 'rows']}"


@dataclass(frozen=True)
class Finder:
    subject: Subject
    scope: Scope

    @property
    def circular(self) -> list[Numbered]:
        """The references whose parents are judged together with this table's rows."""
        references = ((n, r, r.condition.parent) for n, r in self.subject.rules if isinstance(r.condition, ForeignKey))
        return [
            (n, r)
            for n, r, table in references
            if (parent := self.scope.incoming(self.subject, table)) and parent.group == self.subject.group
        ]

    def statements(self) -> Iterator[Statement]:
        """Rules with `keep` come last, since they ask what else a row breaks."""
        subject, local, keeping = self.subject, [], []
        for number, rule in ((number, self._seen(rule)) for number, rule in subject.rules):
            condition = rule.condition
            if isinstance(condition, Unique) and condition.keep:
                keeping.append((number, rule))
            elif isinstance(condition, Unique):
                yield from self._duplicates(number, rule)
            elif isinstance(condition, ForeignKey):
                if number not in dict(self.circular):
                    yield Statement(self.orphans(number, subject.check.rules[number - 1]), _running(rule))
            elif rule.reads.window or rule.reads.behaviour.aggregate:
                yield Statement(self._over_batch(number, rule), _running(rule))
            elif not (isinstance(condition, NotNull) and condition.column in subject.check.drawn):
                local.append((number, rule))
        for start in range(0, len(local), _RULES_PER_SCAN):
            rules = local[start : start + _RULES_PER_SCAN]
            pieces = (
                Piecewise(subject["rows"], partial(self._scan, [(n, r)]), partial(self._raised, n), _running(r))
                for n, r in rules
            )
            yield Statement(self._scan(rules), f"run the checks of {subject.check.name}", tuple(pieces))
        for number, rule in keeping:
            yield Statement(self.rejecting(), _running(rule))
            yield from self._duplicates(number, rule)
        yield Statement(self.rejecting(), f"run the checks of {subject.check.name}")

    def rejecting(self) -> str:
        errors = f"SELECT f.{ROW} FROM {self.subject['found']} AS f WHERE {rejects(self.subject, 'f')}"
        return f"UPDATE {self.subject['rows']} SET {REJECTED} = 1\nWHERE {REJECTED} = 0 AND {ROW} IN ({errors})"

    def _seen(self, rule: RoutedRule) -> RoutedRule:
        see = partial(self.scope.seen_by, self.subject)
        return replace(rule, condition=with_expressions(rule.condition, see), where=rule.where and see(rule.where))

    def _insert(self, rule: RoutedRule | None = None, *more: str) -> str:
        heading = f"{comment(rule.rule.name)}\n" if rule else ""
        return f"{heading}INSERT INTO {self.subject['found']} ({', '.join([ROW, RULE, *more])})"

    def _applies(self, rule: RoutedRule) -> list[str]:
        return self.subject.sound(rule.reads.columns) + ([f"({rule.where.sql})"] if rule.where else [])

    def _scan(self, rules: Sequence[Numbered], *chosen: str) -> str:
        flags = []
        for number, rule in rules:
            assert isinstance(rule.condition, NotNull | Predicate)
            unless = [f"NOT ({test})" for test in chosen]
            unless += [] if rule.rule.origin is Origin.VALUES else self.subject.unsound(rule.reads.columns)
            flags.append(f"    {comment(rule.rule.name)}\n    ({number}, {flag(rule.condition, rule.where, unless)})")
        listed = ",\n".join(flags)
        return (
            f"{self._insert()}\nSELECT {ROW}, ruleroute_number\nFROM {self.subject.rows}\n"
            f"CROSS APPLY (VALUES\n{listed}\n) AS ruleroute_test (ruleroute_number, ruleroute_broken)"
            f"{where([*chosen, 'ruleroute_broken = 1'])}"
        )

    def _raised(self, number: int, row: int, error: str) -> str:
        return f"{self._insert(None, CAUSE)} VALUES ({row}, {number}, {error})"

    def _over_batch(self, number: int, rule: RoutedRule) -> str:
        """The finding of an aggregate belongs to no row."""
        assert isinstance(rule.condition, Predicate)
        row = "CAST(NULL AS bigint)" if rule.reads.behaviour.aggregate else ROW
        judged = (
            f"SELECT {row} AS id, CASE WHEN {broken(rule.condition)} THEN 1 END AS broken\n"
            f"FROM {self.subject.rows}{where(self._applies(rule))}"
        )
        return f"{self._insert(rule)}\nSELECT id, {number} FROM (\n{judged}\n) AS judged WHERE broken = 1"

    def _duplicates(self, number: int, rule: RoutedRule) -> Iterator[Statement]:
        key, subject = rule.condition, self.subject
        assert isinstance(key, Unique)
        drawn = subject.check.drawn.intersection(key.columns or ())
        if not drawn:
            definitions, query = duplicates(subject, rule)
            yield Statement(
                f"{comment(rule.rule.name)}\n{definitions}\n{self._insert()}\nSELECT id, {number} FROM {query}",
                _running(rule),
            )
        if missing := [broken(NotNull(name)) for name in key.columns or () if key.primary and name not in drawn]:
            tests = [f"({' OR '.join(missing)})", *subject.sound(rule.reads.columns)]
            yield Statement(
                f"{self._insert()}\nSELECT {ROW}, {number} FROM {subject.rows}{where(tests)}", _running(rule)
            )

    def newly_colliding(self, rule: RoutedRule) -> str:
        """Counts the passing rows that break the key as the target is now."""
        definitions, query = duplicates(self.subject, self._seen(rule))
        passing = f"SELECT {ROW} FROM {self.subject['rows']} WHERE {REJECTED} = 0"
        return f"{definitions}\nSELECT COUNT_BIG(*) FROM {query} AND id IN ({passing})"

    def orphans(self, number: int, rule: RoutedRule, *, again: bool = False) -> str:
        key, subject, rule = rule.condition, self.subject, self._seen(rule)
        assert isinstance(key, ForeignKey)
        joined = joins(key, subject.check.name, self.scope.plan.schema, subject.alias, "ruleroute_parent")
        tests = [*self._applies(rule), *refers(key, subject.alias)]
        tests.append(f"NOT EXISTS (SELECT 1 FROM {qualified(key.parent)} AS ruleroute_parent WHERE {joined})")
        cause = "NULL"
        if parent := self.scope.incoming(subject, key.parent):
            came = f"SELECT 1 FROM {parent['rows']} AS ruleroute_parent WHERE {joined}"
            arrives = f"ruleroute_parent.{REJECTED} = 0 AND ruleroute_parent.{STATE} NOT IN {PASSED_OVER}"
            tests.append(f"NOT EXISTS ({came} AND {arrives})")
            cause = f"CASE WHEN EXISTS ({came}) THEN {literal(PARENT_FELL)} END"
        if again:
            known = f"ruleroute_known.{ROW} = {subject.alias}.{ROW} AND ruleroute_known.{RULE} = {number}"
            tests.append(f"NOT EXISTS (SELECT 1 FROM {subject['found']} AS ruleroute_known WHERE {known})")
        return f"{self._insert(rule, CAUSE)}\nSELECT {ROW}, {number}, {cause}\nFROM {subject.rows}{where(tests)}"


def _running(rule: RoutedRule) -> str:
    return f"run rule {rule.rule.name}" + f" ({rule.rule.place})" * bool(rule.rule.place)
