"""Leaves out of a run the tables whose faults are none of its business."""

from collections.abc import Mapping, Sequence

from ruleroute.model.conditions import ForeignKey, Unique, parent_of
from ruleroute.model.names import TableName
from ruleroute.model.rules import TableRules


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
