"""Leaves out of a run the tables whose faults are none of its business."""

from collections.abc import Mapping, Sequence

from ruleroute.model.conditions import ForeignKey, Unique, all_expressions, parent_of
from ruleroute.model.expression import Op
from ruleroute.model.names import TableName
from ruleroute.model.rules import TableRules
from ruleroute.support.grouping import grouped


def kept_to(specs: Mapping[TableName, TableRules], tables: Sequence[TableName]) -> dict[TableName, TableRules]:
    """Of any other table, only the primary key that a reference without columns means."""
    kept = {name: specs[name] for name in tables if name in specs}
    keys = (rule.condition for spec in list(kept.values()) for rule in spec.rules)
    for parent in {key.parent for key in keys if isinstance(key, ForeignKey) and not key.parent_columns}:
        if parent in specs and parent not in kept:
            own = (
                rule for rule in specs[parent].rules if isinstance(rule.condition, Unique) and rule.condition.primary
            )
            kept[parent] = TableRules(parent, specs[parent].place, tuple(own))
    return kept


def without_other_tenants(specs: Mapping[TableName, TableRules], chosen: Sequence[TableName]) -> list[TableRules]:
    """One tenant's faults are not another's. But any tenant's references can keep a shared snapshot's rows."""
    own = [specs[name] for name in chosen]
    if any(spec.snapshot and _is_referred_to_from_afar(spec.name, specs) for spec in own):
        return list(specs.values())
    schemas = {name.schema for name in chosen}
    near = [spec for spec in specs.values() if spec.tenant is None or spec.tenant in schemas]
    keys = (rule.condition for spec in near for rule in spec.rules)
    schemas |= {key.parent.schema for key in keys if isinstance(key, ForeignKey)}
    return [spec for spec in specs.values() if spec.tenant is None or spec.tenant in schemas]


def _is_referred_to_from_afar(name: TableName, specs: Mapping[TableName, TableRules]) -> bool:
    others = (spec for spec in specs.values() if spec.tenant not in (None, name.schema))
    return any(parent_of(rule.condition) == name for spec in others for rule in spec.rules)


def without_strangers(specs: Sequence[TableRules], chosen: Sequence[TableName]) -> list[TableRules]:
    """The chosen tables, those with marks, and all that their rules name. Any table can keep a snapshot's rows."""
    by_name = {spec.name: spec for spec in specs}
    if any(by_name[name].snapshot for name in chosen):
        return list(specs)
    pending = [*chosen, *(spec.name for spec in specs if spec.classified)]
    by_own_name = grouped(specs, lambda spec: spec.name.name.casefold())
    kept = set()
    while pending:
        if (name := pending.pop()) in by_name and name not in kept:
            kept.add(name)
            pending += (other.name for named in _named_in(by_name[name]) for other in by_own_name[named])
    return [spec for spec in specs if spec.name in kept or spec.only_described]


def _named_in(spec: TableRules) -> set[str]:
    """Without their schemas and their case, which only the catalog settles."""
    names = [spec.source.name] if spec.source else []
    for rule in (*spec.rules, *spec.batch_rules):
        if parent := parent_of(rule.condition):
            names.append(parent.name)
        nodes = (node for part in all_expressions(rule.condition, rule.where) for node in part.tree.walk())
        names += (node.text for node in nodes if node.op is Op.TABLE)
    return {name.casefold() for name in names}
