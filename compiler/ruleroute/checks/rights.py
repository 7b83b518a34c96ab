"""The rights on tables that a load of this plan needs. An engine adds its own, such as those on schemas."""

from collections.abc import Iterator

from ruleroute.checks.volume import volume_rules
from ruleroute.model.batch import Query
from ruleroute.model.check_plan import CheckPlan
from ruleroute.model.checks import TableCheck
from ruleroute.model.conditions import ForeignKey, all_expressions
from ruleroute.model.expression import Op
from ruleroute.model.gate_rules import BreaksParent, ChangesReferenced, GateRule, IsReferred
from ruleroute.model.names import TableName
from ruleroute.model.rights import Right


def needed_rights(plan: CheckPlan, store: str, default_schema: str) -> list[Right]:
    rights = [right for check in plan.table_checks for right in _of_table(check, default_schema)]
    return list(dict.fromkeys([*rights, *_of_store(plan, store)]))


def _of_table(check: TableCheck, default_schema: str) -> Iterator[Right]:
    spec = check.table.spec
    yield Right("SELECT", check.name)
    yield Right("INSERT", check.name, check.loaded)
    if spec.upsert and check.updated:
        yield Right("UPDATE", check.name, check.updated)
    if check.finds_missing and spec.snapshot:
        marks = tuple(spec.snapshot.marks)
        yield Right("UPDATE" if marks else "DELETE", check.name, marks)
    if check.target and check.target.base and check.target.base.hides_rows:
        yield Right("SELECT", check.target.base.table.name)
    if not check.feed:
        yield Right("SELECT", check.table.source)
    if check.counters:
        yield Right("UPDATE", check.table.source, check.counters)
    for node in (node for value in check.mapping.values() for node in value.tree.walk() if node.op is Op.TABLE):
        yield Right("SELECT", TableName(*(default_schema, *node.name)[-2:]))
    for routed in check.all_rules:
        test = routed.test if isinstance(routed, GateRule) else None
        if isinstance(routed.condition, ForeignKey):
            yield Right("SELECT", routed.condition.parent, routed.condition.parent_columns)
        elif isinstance(test, ChangesReferenced | IsReferred):
            yield Right("SELECT", test.child, test.key.columns)
        elif isinstance(test, BreaksParent):
            yield Right("SELECT", test.key.parent)
        read = routed.rule.batch.tables if isinstance(routed.rule.batch, Query) else ()
        yield from (
            Right("SELECT", table) for table in (*read, *(routed.reads.tables if routed.reads.subquery else ()))
        )


def _of_store(plan: CheckPlan, store: str) -> Iterator[Right]:
    results = ("run_log", "table_result", "rule_result", "finding", "quarantine")
    updated = ["run_log", "quarantine"]
    if any(table.scan.recognise for table in plan.tables.values()):
        updated.append("table_result")
    yield from (Right("SELECT", TableName(store, name)) for name in ("format", "run", *results))
    if any(map(volume_rules, plan.table_checks)):
        yield Right("SELECT", TableName(store, "digest"))
    yield from (Right("INSERT", TableName(store, name)) for name in results)
    yield from (Right("UPDATE", TableName(store, name)) for name in updated)


def functions_called(check: TableCheck) -> list[tuple[str, ...]]:
    """By its rules, or by a `from`. Each as the parts of its name."""
    parts = [part for routed in check.all_rules for part in all_expressions(routed.condition, routed.where)]
    return [node.name for part in (*parts, *check.mapping.values()) for node in part.tree.walk() if node.op is Op.CALL]


def by_table(rights: list[Right]) -> dict[TableName, str]:
    """Each table's privileges, as a GRANT lists them."""
    privileges: dict[TableName, dict[str, None]] = {}
    for right in rights:
        privileges.setdefault(right.table, {})[right.privilege] = None
    return {table: ", ".join(own) for table, own in privileges.items()}
