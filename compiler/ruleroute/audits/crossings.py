"""Foreign keys that leave out the tenant's column, so that one tenant's row can refer to another's."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ruleroute.audits.audited_schema import AuditedSchema
from ruleroute.audits.caveats import Caveat
from ruleroute.audits.duplicates import actions_of, duplicates
from ruleroute.audits.observations import HIGH, LOW, MEDIUM, Observation, TableConstraint, called
from ruleroute.audits.tenants import Tenancy, tenancies
from ruleroute.engine.capabilities import HoldsConstraints
from ruleroute.migrations.plan.existing import key_columns
from ruleroute.model.codes import Code
from ruleroute.model.conditions import ForeignKey
from ruleroute.model.names import TableName, words
from ruleroute.model.schema import Constraint, Table

# Staff act for any tenant, and a copy comes from anywhere.
_ACROSS = frozenset({"by", "shared", "other", "linked", "related", "forked", "copied", "cloned", "upstream", "partner"})
_MOST_FORGOTTEN = 10


def crossings(audited: AuditedSchema) -> Iterator[Observation]:
    tenants = tenancies(audited)
    # Of the whole schema, whichever tables are chosen.
    open_keys = {name: _open_keys(audited, tenants, audited.schema.tables[name]) for name in tenants}
    counts = Counter(tenants[name].stem for name, keys in open_keys.items() for _ in keys)
    for table in audited.tables:
        if not (keys := open_keys.get(table.name)):
            continue
        tenancy = tenants[table.name]
        caveats = (Caveat.BY_DESIGN,) if counts[tenancy.stem] > max(_MOST_FORGOTTEN, tenancy.included) else ()
        # Of two equal keys, the lesser is dropped by a fix of its own.
        has_twins = len({(key.parent, _pairs(key)) for _, key in keys}) < len(keys)
        surplus = [seen.constraint for seen in duplicates(audited, table, {}, ())] if has_twins else []
        for constraint, key in keys:
            if constraint not in surplus:
                yield replace(_crossing(audited, tenancy, table, constraint, key), caveats=caveats)


def _open_keys(
    audited: AuditedSchema, tenants: Mapping[TableName, Tenancy], table: Table
) -> list[tuple[Constraint, ForeignKey]]:
    keys = ((c, c.condition) for c in audited.schema.own_constraints(table) if isinstance(c.condition, ForeignKey))
    return [(constraint, key) for constraint, key in keys if _can_cross(audited, tenants, table, key)]


def _pairs(key: ForeignKey) -> frozenset[tuple[str, str]]:
    return frozenset(zip(key.columns, key.parent_columns, strict=False))


def _to_parent(audited: AuditedSchema, table: Table, key: ForeignKey) -> list[ForeignKey]:
    members = (table, *audited.schema.ancestors(table)) if audited.is_partition(table) else (table,)
    keys = (constraint.condition for member in members for constraint in member.constraints)
    return [other for other in keys if isinstance(other, ForeignKey) and other.parent == key.parent]


def _can_cross(audited: AuditedSchema, tenants: Mapping[TableName, Tenancy], table: Table, key: ForeignKey) -> bool:
    tenancy = tenants[table.name]
    if tenants.get(key.parent) is not tenancy or not key.parent_columns:
        return False
    own = tenancy.columns[table.name]
    theirs = tenancy.columns[key.parent]
    if own in key.columns or theirs in key.parent_columns:
        return False
    # A parent without a tenant may be there for all.
    if theirs not in audited.mandatory(audited.schema.tables[key.parent]):
        return False
    if len({tenancy.roots[name] for name in (table.name, key.parent) if name in tenancy.roots}) > 1:
        return False
    return not any(_pairs(key) | {(own, theirs)} <= _pairs(other) for other in _to_parent(audited, table, key))


def _crossing(
    audited: AuditedSchema, tenancy: Tenancy, table: Table, constraint: Constraint, key: ForeignKey
) -> Observation:
    own = tenancy.columns[table.name]
    said = f"{called(constraint)} leaves out {own}, so a row can refer to another tenant's in {key.parent}"
    if tenancy.included:
        said += "; other foreign keys include it"
    confidence = HIGH if tenancy.included else MEDIUM
    seen = Observation(Code.CROSSES_TENANTS, table.name, constraint, said, confidence, statements=[], decision=own)
    if doubt := _doubt(audited, tenancy, table, key):
        return replace(seen, confidence=LOW, advice=f"That may be meant: {doubt}. If not, add {own} to the key.")
    wider = replace(
        key,
        columns=(own, *key.columns),
        parent_columns=(tenancy.columns[key.parent], *key.parent_columns),
        # With the tenant always there, MATCH FULL would refuse a row without a parent.
        match_full=False,
        on_delete_columns=key.on_delete_columns
        or (key.columns if key.on_delete in ("set null", "set default") else ()),
        enforced=True,
    )
    return _with_fix(audited, table, seen, key, wider)


def _doubt(audited: AuditedSchema, tenancy: Tenancy, table: Table, key: ForeignKey) -> str | None:
    """A sign that it is there to cross."""
    for member in (table, audited.schema.tables[key.parent]):
        own = tenancy.columns[member.name]
        root = tenancy.roots.get(member.name) or tenancy.roots.get(table.name) or tenancy.roots.get(key.parent)
        references = (c.condition for c in member.constraints if isinstance(c.condition, ForeignKey))
        others = [other.columns[0] for other in references if other.parent == root and len(other.columns) == 1]
        others += (name for name in member.columns if words(name)[-len(words(own)) :] == words(own))
        # Another system's id for the tenant is no second tenant.
        if second := next((name for name in others if name != own and "external" not in words(name)), None):
            return f"{member.name} names a second tenant in {second}"
    if any(tenancy.columns[table.name] in other.columns for other in _to_parent(audited, table, key)):
        return f"its other key to {key.parent} does include the tenant"
    if telling := next((name for name in key.columns if _ACROSS.intersection(words(name))), None):
        return f"the name {telling} suggests it"
    return None


def _with_fix(
    audited: AuditedSchema, table: Table, seen: Observation, old: ForeignKey, wider: ForeignKey
) -> Observation:
    repairs = audited.repairs
    parent = audited.schema.tables[old.parent]
    own = wider.columns[0]
    new = repairs.beside(wider)
    unique = Constraint(None, audited.key(wider.parent_columns))
    obstacle: str | None
    if new is None:
        obstacle = f"its ON UPDATE action would set {own} too"
    elif audited.is_partition(table):
        obstacle = "the key belongs on the partitioned table"
    elif any(_pairs(k) == _pairs(old) and actions_of(k) != actions_of(old) for k in _to_parent(audited, table, old)):
        obstacle = "another key on these columns has other actions"
    else:
        obstacle = HoldsConstraints.of(audited.engine).obstacle(table.name, new, None, audited.schema)
    if obstacle or new is None:
        return replace(
            seen, advice=f"Add {own} to both sides of the key. That takes more than a statement: {obstacle}."
        )
    rules = [TableConstraint(table.name, Constraint(None, new))]
    statements = audited.adding(table.name, Constraint(None, new))
    keys = (key_columns(c.condition, c.where) for c in parent.constraints if c.enforced)
    if frozenset(new.parent_columns) not in keys:
        rules.append(TableConstraint(parent.name, unique))
        statements = [*repairs.add_once(audited.addition(parent.name, unique)), *statements]
    advice = "Rows that already cross tenants make it fail. Afterwards a parent cannot change its tenant alone."
    if own not in audited.mandatory(table):
        advice += f" The old key stays, for the rows without {own}."
    elif new.actions != old.actions or (old.match_full and len(old.columns) > 1):
        advice += " The old key stays, since it does more than the new one can."
    else:
        # The old key must stay if old rows break the new one.
        statements[-1:] = repairs.types.together([statements[-1], *repairs.drop(table.name, seen.constraint)])
    return replace(seen, rules=tuple(rules), statements=statements, advice=advice)
