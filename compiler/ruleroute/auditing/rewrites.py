"""E rules that stay in the pipeline only because of how they are written."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ruleroute.auditing.audited_schema import HIGH, LOW, MEDIUM, AuditedSchema, Observation
from ruleroute.auditing.routed import as_rules
from ruleroute.model.codes import Code
from ruleroute.model.conditions import ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.expression import Expression, Node, Op, SqlError, unbound
from ruleroute.model.feeds import ValueKind
from ruleroute.model.names import TableName
from ruleroute.model.routes import Route, RoutedRule
from ruleroute.model.schema import Constraint, Schema, Table
from ruleroute.routing import recognise
from ruleroute.routing.keys import Keys, may_be_constraint

# The new rules, of which the last must become a constraint; what is gained; and how sure that is to be wanted.
Rewrite = tuple[list[tuple[TableName, Constraint]], str, str]


class _NoNulls(Keys):
    def mandatory(self, table: TableName, columns: Iterable[str]) -> bool:
        return True


def rewrites(audited: AuditedSchema, table: Table) -> Iterator[Observation]:
    for routed in audited.rules[table.name].rules:
        if routed.route is not Route.PIPELINE or not may_be_constraint(routed.rule):
            continue
        for rules, said, confidence in _candidates(audited, table, routed):
            held = [
                (pair, r)
                for pair, r in zip(rules, as_rules(audited, rules), strict=True)
                if r and r.route is not Route.PIPELINE
            ]
            if held and held[-1][0] is rules[-1]:
                statements = [
                    sql for (name, _), r in held for sql in audited.adding(name, Constraint(None, r.condition, r.where))
                ]
                yield Observation(
                    Code.REWRITABLE,
                    table.name,
                    Constraint(None, held[-1][1].condition, held[-1][1].where),
                    f"the rule {routed.rule.name} {said}",
                    confidence,
                    tuple(rules),
                    statements,
                    "Put this in its place.",
                    rule=routed.rule.name,
                    place=routed.rule.place,
                )
                break


def _candidates(audited: AuditedSchema, table: Table, routed: RoutedRule) -> Iterator[Rewrite]:
    def parsed(expression: Expression) -> Expression:
        return audited.engine.language.parse(expression.sql)

    test, where = routed.condition, routed.where and parsed(routed.where)
    if isinstance(test, ForeignKey):
        yield from _as_reference(audited, table, test, where)
    if not isinstance(test, Predicate):
        return
    if reference := recognise.foreign_key(test, _NoNulls(Schema())):
        for rules, _, _ in _as_reference(audited, table, reference, where):
            yield rules, "finds nothing once the parent has a NULL, and a foreign key has no such trap", HIGH
    if key := _as_key(audited, table, test):
        yield [(table.name, Constraint(None, key, where))], "looks for duplicates, which a unique key refuses", MEDIUM
    for parts in _splits(audited, parsed(test.expression), Op.OR if test.fails_on else Op.AND):
        rules = [(table.name, Constraint(None, replace(test, expression=part), where)) for part in parts]
        yield rules, f"joins two tests, and a constraint can hold {parts[-1].sql}", HIGH
    if stamped := _against_stamp(audited, table, test.expression):
        rules = [(table.name, Constraint(None, replace(test, expression=stamped), where))]
        yield rules, "reads the clock; the time at which the row was made would not age", LOW


def _as_reference(audited: AuditedSchema, table: Table, key: ForeignKey, where: Expression | None) -> Iterator[Rewrite]:
    normaliser, changes = audited.comparer(table).normaliser, []
    rules = [(table.name, Constraint(None, NotNull(c))) for c in key.flags_null if c not in audited.mandatory(table)]
    changes += ["not_null for its NULLs"] * bool(rules)
    if where:
        scope = normaliser.truth(where.tree)
        present = {normaliser.truth(audited.expression("{} IS NOT NULL", column).tree) for column in key.columns}
        if rules or not {*(scope.args if scope.op is Op.AND else [scope])} <= present:
            return
        changes.append("no `where`, since a foreign key spares NULL anyway")
    parent = audited.schema.tables.get(key.parent)
    if lacks_key := bool(parent and not audited.has_key(parent, key.parent_columns)):
        rules.append((key.parent, Constraint(None, audited.key(key.parent_columns))))
        changes.append(f"a key on {key.parent}")
    rules.append((table.name, Constraint(None, replace(key, flags_null=()))))
    yield rules, f"would be a foreign key with {' and '.join(changes)}", MEDIUM if lacks_key else HIGH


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
    for node in clauses["where"][0].args if clauses["where"][0].op is Op.AND else clauses["where"]:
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

    for word in re.finditer(rf"\b{joint}\b", whole.sql, re.I) if whole.tree.op is joint else ():
        try:
            left, right = (
                audited.engine.language.parse(s.strip()) for s in (whole.sql[: word.start()], whole.sql[word.end() :])
            )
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
                    head, rest = test.sql[: clocks[0].start], test.sql[clocks[0].start :]
                    return language.parse(head + language.quote(column.name) + re.sub(r"^\w+(\(\))?", "", rest))
            except SqlError:
                continue
    return None
