"""Gives a staged table the rules that its target enforces anyway, so that no row passes which it would refuse."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ruleroute.diagnostics import Diagnostics
from ruleroute.engine.language import Language
from ruleroute.model.conditions import Condition, ForeignKey, NotNull, Unique, meaning, with_expressions
from ruleroute.model.expression import Expression
from ruleroute.model.names import digest
from ruleroute.model.routes import RoutedRule, RoutedTable
from ruleroute.model.rules import Origin, Rule, RuleSet, Severity, TableRules
from ruleroute.model.schema import Constraint, Schema, Table
from ruleroute.project import Project
from ruleroute.reasoning.comparer import Comparer, Meaning, Verdict
from ruleroute.routing.restating import Restater
from ruleroute.routing.router import route_rules


class _Demand(NamedTuple):
    name: str
    condition: Condition
    where: Expression | None = None


def with_implied(tables: Sequence[RoutedTable], project: Project) -> list[RoutedTable]:
    schema = project.matcher.schema
    engine = project.engine
    specs = {}
    for table in tables:
        if table.spec.source and table.name in schema.tables:
            rules = tuple(_rules(table, schema.tables[table.name], project))
            specs[table.name] = replace(table.spec, rules=rules, batch_rules=())
    written_in = project.schema_dialect
    said = Diagnostics()
    routed = route_rules(RuleSet(written_in.name, tuple(specs.values())), schema, written_in, engine, said)
    is_translated = written_in.name != engine.name
    if is_translated:
        project.found.add(*said.warnings)
    implied = {table.name: table.rules for table in routed}
    for name, spec in specs.items():
        understood = {rule.rule.name for rule in implied[name]}
        lost = [rule for rule in spec.rules if rule.name not in understood]
        for rule in lost if is_translated and not project.ddl.keep_going else ():
            _refuse_untranslated(spec, rule, project)
        for what in (*(rule.name for rule in lost), *schema.tables[name].unread):
            project.found.warn(
                f"{name} has a constraint that cannot be checked beforehand, and may stop a load: {what}"
            )
    merged = [_merged(table, implied[table.name], project) if table.name in specs else table for table in tables]
    _warn_of_other_keys(merged, project)
    return merged


def _refuse_untranslated(spec: TableRules, rule: Rule, project: Project) -> None:
    """No server stands behind the run, to refuse what that lets pass."""
    said = Diagnostics()
    alone = RuleSet(project.schema_dialect.name, (replace(spec, rules=(rule,)),))
    route_rules(alone, project.matcher.schema, project.schema_dialect, project.engine, said)
    message = f"the constraint {rule.name} of {spec.name} cannot be checked: {said.demoted()[0].message}"
    remedy = "To check all else, add --keep-going. To check it too, name the server with --db."
    project.found.error(message, project.matcher.schema.tables[spec.name].place, remedy)


def _warn_of_other_keys(tables: Sequence[RoutedTable], project: Project) -> None:
    """The rule file is for another engine, and an implied key may take other rows for the same here."""
    restater = Restater(project.matcher.schema, project.written_in, project.engine)
    for table in tables:
        for routed in table.rules:
            if routed.rule.origin is Origin.CONSTRAINT:
                restater.note_key(table.spec, routed.rule, routed.condition, routed.reads.columns)
    restater.warn(project.found)


def _rules(table: RoutedTable, target: Table, project: Project) -> Iterator[Rule]:
    taken = {routed.rule.name for routed in (*table.rules, *table.batch_rules)}
    computing = {constraint.name for constraint in target.computations}
    for name, condition, where in _demands(target, project):
        while name in taken:
            name += "_implied"
        taken.add(name)
        if isinstance(condition, Unique):  # the columns of a primary key have their NOT NULL besides
            condition = replace(condition, primary=False)
        message = f"the index {name} cannot be computed" if name in computing else None
        yield Rule(
            name,
            condition,
            table.spec.place,
            digest(meaning(condition, where)),
            where=where,
            message=message,
            route="pipeline",
            origin=Origin.CONSTRAINT,
        )


def _demands(target: Table, project: Project) -> Iterator[_Demand]:
    schema = project.matcher.schema
    language = project.schema_dialect.language
    tidy = Comparer(target, schema, language).tidy
    partitions = schema.descendants(target.name) if target.kind == "partitioned" else []
    yield from _of_columns(target)
    for partition in partitions:
        yield from _of_partition_columns(partition, schema)
    for constraint, bound in _constraints(target, partitions, schema):
        if constraint.enforced:
            condition = with_expressions(constraint.condition, tidy)
            yield _Demand(_name_of(constraint), condition, _both(bound, constraint.where, language))


def _of_columns(target: Table) -> Iterator[_Demand]:
    for column in target.columns.values():
        if column.not_null:
            yield _Demand(f"{column.name}_not_null", NotNull(column.name))
    for rule in target.type_rules:
        if isinstance(rule.demand, tuple):  # an enum's labels are a matter of conversion
            continue
        name = f"{rule.column}_{rule.type.rpartition('.')[2]}"
        if isinstance(rule.demand, NotNull):
            name += "_not_null"
        yield _Demand(name, rule.demand)


def _of_partition_columns(partition: Table, schema: Schema) -> Iterator[_Demand]:
    inherited = {c.name for parent in schema.ancestors(partition) for c in parent.columns.values() if c.not_null}
    for column in partition.columns.values():
        if column.not_null and column.name not in inherited:
            yield _Demand(f"{partition.name.name}_{column.name}_not_null", NotNull(column.name), partition.bound)


def _constraints(
    target: Table, partitions: Sequence[Table], schema: Schema
) -> Iterator[tuple[Constraint, Expression | None]]:
    """Each with the bound of the partition to which it is confined, if any."""
    ancestors = schema.ancestors(target)
    yield from ((constraint, None) for constraint in target.constraints)
    for table in ancestors:
        if table.kind == "partitioned":
            yield from ((c, None) for c in table.constraints if isinstance(c.condition, ForeignKey))
    for partition in partitions:
        yield from ((constraint, partition.bound) for constraint in schema.own_constraints(partition))
    for member in (target, *ancestors, *schema.descendants(target.name)):
        if member is target or "partitioned" in (member.kind, target.kind):
            yield from ((constraint, member.bound) for constraint in member.computations)


def _name_of(constraint: Constraint) -> str:
    if constraint.name:
        return constraint.name
    if isinstance(constraint.condition, NotNull):
        return f"{constraint.condition.column}_not_null"
    return "constraint"


def _both(one: Expression | None, other: Expression | None, language: Language) -> Expression | None:
    if one and other:
        return language.parse(f"({one.sql}) AND ({other.sql})")
    return one or other


def _merged(table: RoutedTable, implied: Sequence[RoutedRule], project: Project) -> RoutedTable:
    """What a written rule says too is counted once, under that rule, and as strictly as the target has it."""
    target = project.matcher.schema.tables[table.name]
    mandatory = {column.name for column in target.columns.values() if column.not_null}
    comparer = Comparer(target, project.matcher.schema, project.schema_dialect.language, project.session, mandatory)
    rules = list(table.rules)
    known: dict[frozenset[str], list[tuple[int, Meaning]]] = defaultdict(list)
    for position, routed in enumerate(rules):
        if _is_comparable(routed, mandatory):
            said = comparer.meaning(routed.condition, routed.where)
            known[said.columns].append((position, said))
    # Keys first, since a primary key that is enforced stands for the NOT NULLs of its columns.
    for routed in sorted(implied, key=lambda routed: not isinstance(routed.condition, Unique)):
        said = comparer.meaning(routed.condition, routed.where)
        same = [position for position, other in known[said.columns] if other.compare(said) is Verdict.SAME]
        if same and not any(rules[position].rule.is_strict for position in same):
            rules[same[0]] = _tightened(rules[same[0]], table, project.found)
        if not same and not _is_in_primary_key(routed, rules):
            known[said.columns].append((len(rules), said))
            rules.append(routed)
    return replace(table, rules=tuple(rules))


def _is_comparable(routed: RoutedRule, mandatory: set[str]) -> bool:
    """A rule that flags more than its constraint refuses must not be made stricter on its account."""
    condition = routed.condition
    reads = routed.reads
    if isinstance(condition, ForeignKey):
        return routed.rule.is_strict or mandatory.issuperset(condition.flags_null)
    if isinstance(condition, Unique):
        return routed.rule.is_strict or not condition.primary or mandatory.issuperset(reads.columns)
    return not (reads.subquery or reads.window or reads.behaviour.aggregate)


def _is_in_primary_key(routed: RoutedRule, rules: Sequence[RoutedRule]) -> bool:
    keys = (r for r in rules if isinstance(r.condition, Unique) and r.condition.primary and r.rule.is_strict)
    return isinstance(routed.condition, NotNull) and any(routed.condition.column in key.reads.columns for key in keys)


def _tightened(routed: RoutedRule, table: RoutedTable, found: Diagnostics) -> RoutedRule:
    rule = routed.rule
    said = f"{table.name} refuses the rows that break the rule {rule.name}, so it counts as E, with no tolerance"
    found.warn(said, rule.place, "That ends when the constraint is dropped; `ruleroute plan` shows how.")
    return replace(routed, rule=replace(rule, severity=Severity.ERROR, tolerate=None))
