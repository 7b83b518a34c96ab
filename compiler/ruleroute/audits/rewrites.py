"""E rules that stay in the pipeline only because of how they are written."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from ruleroute.audits.audited_schema import AuditedSchema
from ruleroute.audits.observations import HIGH, LOW, MEDIUM, Observation, TableConstraint
from ruleroute.audits.routed import as_rules
from ruleroute.model.codes import Code
from ruleroute.model.conditions import Condition, ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.expression import Expression, Node, Op, SqlError, unbound
from ruleroute.model.feeds import ValueKind
from ruleroute.model.names import TableName
from ruleroute.model.routes import Route, RoutedRule
from ruleroute.model.schema import Constraint, Schema, Table
from ruleroute.reasoning.normal import conjuncts
from ruleroute.routing import recognise
from ruleroute.routing.keys import Keys, may_be_constraint


class Rewrite(NamedTuple):
    # The last must become a constraint.
    rules: list[TableConstraint]
    # What is gained, and how sure that is to be wanted.
    gain: str
    confidence: str
    # What it refuses that the rule let through.
    stricter: str = ""


class _NoNulls(Keys):
    def mandatory(self, table: TableName, columns: Iterable[str]) -> bool:
        return True


def rewrites(audited: AuditedSchema, table: Table) -> Iterator[Observation]:
    for routed in audited.rules[table.name].rules:
        if routed.route is not Route.PIPELINE or not may_be_constraint(routed.rule):
            continue
        for rewrite in _candidates(audited, table, routed):
            if observation := _observation(audited, table, routed, rewrite):
                yield observation
                break


def _observation(audited: AuditedSchema, table: Table, routed: RoutedRule, rewrite: Rewrite) -> Observation | None:
    """None unless the router makes a constraint of the last rule."""
    rewritten = as_rules(audited, rewrite.rules)
    last = rewritten[-1]
    if not last or last.route is Route.PIPELINE:
        return None
    statements: list[str] = []
    for rule, new in zip(rewrite.rules, rewritten, strict=True):
        if not new or new.route is Route.PIPELINE:
            continue
        addition = audited.addition(rule.table, Constraint(None, new.condition, new.where))
        # Several rules may need the same key of a parent.
        is_parents = new is not last and isinstance(new.condition, Unique)
        statements += audited.repairs.add_once(addition) if is_parents else audited.repairs.add(addition)
    return Observation(
        Code.REWRITABLE,
        table.name,
        Constraint(None, last.condition, last.where),
        f"the rule {routed.rule.name} {rewrite.gain}",
        confidence=rewrite.confidence,
        rules=tuple(rewrite.rules),
        statements=[] if rewrite.confidence == LOW else statements,
        advice=f"Put this in its place, unless {rewrite.stricter}." if rewrite.stricter else "Put this in its place.",
        rule=routed.rule.name,
        place=routed.rule.place,
    )


def _candidates(audited: AuditedSchema, table: Table, routed: RoutedRule) -> Iterator[Rewrite]:
    def parsed(expression: Expression) -> Expression:
        return audited.engine.language.parse(expression.sql)

    def rule(condition: Condition) -> TableConstraint:
        return TableConstraint(table.name, Constraint(None, condition, where))

    test = routed.condition
    where = parsed(routed.where) if routed.where else None
    if isinstance(test, ForeignKey):
        yield from _as_reference(audited, table, test, where)
    if not isinstance(test, Predicate):
        return
    if reference := recognise.foreign_key(test, _NoNulls(Schema())):
        for rewrite in _as_reference(audited, table, reference, where):
            gain = "finds nothing once the parent has a NULL, and a foreign key has no such trap"
            yield rewrite._replace(gain=gain)
    if key := _as_key(audited, table, test):
        yield Rewrite([rule(key)], "looks for duplicates, which a unique key refuses", MEDIUM)
    joint = Op.OR if test.fails_on else Op.AND
    for parts in _splits(audited, parsed(test.expression), joint):
        rules = [rule(replace(test, expression=part)) for part in parts]
        yield Rewrite(rules, f"joins two tests, and a constraint can hold {parts[-1].sql}", HIGH)
    if stamped := _against_stamp(audited, table, test.expression):
        rules = [rule(replace(test, expression=stamped))]
        gain = "reads the clock; the time at which the row was made would not age"
        yield Rewrite(rules, gain, LOW, "rows are updated, or loaded later than their timestamp says")


def _as_reference(audited: AuditedSchema, table: Table, key: ForeignKey, where: Expression | None) -> Iterator[Rewrite]:
    normaliser = audited.comparer(table).normaliser
    changes = []
    nullable = [column for column in key.flags_null if column not in audited.mandatory(table)]
    rules = [TableConstraint(table.name, Constraint(None, NotNull(column))) for column in nullable]
    if rules:
        changes.append("not_null for its NULLs")
    if where:
        scope = normaliser.truth(where.tree)
        present = {normaliser.truth(audited.expression("{} IS NOT NULL", column).tree) for column in key.columns}
        if rules or not present.issuperset(conjuncts(scope)):
            return
        changes.append("no `where`, since a foreign key spares NULL anyway")
    parent = audited.schema.tables.get(key.parent)
    confidence = HIGH
    stricter = ""
    if parent and not audited.has_key(parent, key.parent_columns):
        rules.append(TableConstraint(key.parent, Constraint(None, audited.key(key.parent_columns))))
        changes.append(f"a key on {key.parent}")
        confidence = MEDIUM
        stricter = f"{key.parent} may repeat a value of {', '.join(key.parent_columns)}"
    rules.append(TableConstraint(table.name, Constraint(None, replace(key, flags_null=()))))
    yield Rewrite(rules, f"would be a foreign key with {' and '.join(changes)}", confidence, stricter)


def _as_key(audited: AuditedSchema, table: Table, test: Predicate) -> Unique | None:
    """EXISTS another row with the same values, or a count of such rows above 1."""
    match test.violation:
        case Node(Op.EXISTS, _, (query,)):
            others = 1
        case Node(Op.OPERATOR, (">",), (query, Node(Op.NUMBER, ("1",)))) | Node(
            Op.NOT, _, (Node(Op.OPERATOR, ("=" | "<=",), (query, Node(Op.NUMBER, ("1",)))),)
        ) if [node.text for node in query.clauses().get("select", ()) if node.op is Op.CALL] == ["count"]:
            others = 0
        case _:
            return None
    clauses = query.clauses()
    sources = [TableName(*node.name) if node.op is Op.TABLE else None for node in clauses.get("from", ())]
    if {*clauses, "select"} != {"select", "from", "where"} or sources not in (
        [table.name],
        [audited.rules[table.name].source],
    ):
        return None
    compared: dict[str, list[str]] = {"=": [], "<>": []}
    (condition,) = clauses["where"]
    for node in conjuncts(condition):
        is_pair = node.op is Op.OPERATOR and {arg.op for arg in node.args} == {Op.OWN, Op.INNER}
        if not (is_pair and node.text in compared and node.args[0].text == node.args[1].text):
            return None
        compared[node.text].append(node.args[0].text)
    tells_apart = len(compared["<>"]) == others and (not others or audited.has_key(table, compared["<>"]))
    return audited.key(compared["="]) if compared["="] and tells_apart else None


def _splits(audited: AuditedSchema, whole: Expression, joint: Op) -> Iterator[tuple[Expression, Expression]]:
    """Both orders of the halves, at each place where the text falls into two tests."""

    def operands(node: Node) -> list[Node]:
        return [part for arg in node.args for part in operands(arg)] if node.op is joint else [node]

    if whole.tree.op is not joint:
        return
    for word in re.finditer(rf"\b{joint}\b", whole.sql, re.I):
        try:
            left = audited.engine.language.parse(whole.sql[: word.start()].strip())
            right = audited.engine.language.parse(whole.sql[word.end() :].strip())
        except SqlError:
            continue
        if operands(left.tree) + operands(right.tree) == operands(whole.tree):
            yield from ((left, right), (right, left))


def _against_stamp(audited: AuditedSchema, table: Table, test: Expression) -> Expression | None:
    """With the clock replaced by a column whose default is the clock."""
    language = audited.engine.language
    read = {node.text for node in unbound(test).tree.walk() if node.op is Op.NAME}
    for column in table.columns.values():
        if column.default and column.name not in read and audited.kind(table, column.name) is ValueKind.DATE:
            clocks = [
                node
                for node in language.parse(test.sql).tree.walk()
                if node.op is Op.CLOCK or (node.op is Op.CALL and not node.args)
            ]
            try:
                is_stamp = language.judge(language.parse(column.default).tree, audited.schema, boolean=False).clock
                if is_stamp and len(clocks) == 1:
                    head = test.sql[: clocks[0].start]
                    rest = test.sql[clocks[0].start :]
                    return language.parse(head + language.quote(column.name) + re.sub(r"^\w+(\(\))?", "", rest))
            except SqlError:
                continue
    return None
