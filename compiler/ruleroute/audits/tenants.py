"""Tells the column that divides a schema's rows among its tenants."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from ruleroute.audits.audited_schema import AuditedSchema
from ruleroute.model.conditions import ForeignKey, Unique
from ruleroute.model.names import TableName, words
from ruleroute.model.schema import Table

_MARKER = re.compile(r"^(fk|id)(?=tenant)|(uuid|guid|id|key|code)$")
_FIRMS = frozenset({"organization", "organisation", "org", "workspace", "company"})
# People act on each other's rows, however many tables name them.
_PEOPLE = frozenset({"user", "by", "author", "owner", "creator", "person", "member"})
# A default that asks the session who is calling.
_FROM_SESSION = re.compile(r"current_setting|session_context|context_info|jwt|current_\w+\(", re.I)


@dataclass
class Tenancy:
    """What the schema shows of the columns of one name."""

    stem: str
    columns: dict[TableName, str] = field(default_factory=dict)
    # By table: what its column refers to, by itself.
    roots: dict[TableName, TableName] = field(default_factory=dict)
    # Numbers of tables: it is NOT NULL; it leads a longer key; a default or a policy ties it to the session.
    mandatory: int = 0
    leading: int = 0
    from_session: int = 0
    # The tables that refer to its root a second time, as follower and followed do.
    paired: int = 0
    # The foreign keys that have it on both sides, beside another column.
    included: int = 0

    def is_shown(self, tables: int) -> bool:
        """Among so many tables. The less its name says, the more the keys must."""
        if 2 * self.mandatory < len(self.columns) or len(self.columns) < 2:
            return False
        if self.stem == "tenant":
            return True
        if self.roots and max(Counter(self.roots.values()).values()) < 0.8 * len(self.roots):
            return False
        if self.paired > max(1, 0.1 * len(self.columns)):
            return False
        share = len(self.columns) / tables
        if self.stem in _FIRMS or self.stem == "account":
            # An account is as often a person's or a ledger's.
            is_firm = self.stem in _FIRMS
            is_kept_apart = self.included or self.from_session or (is_firm and self.leading > 1 and self.mandatory > 2)
            is_everywhere = share >= 0.5 and self.mandatory >= (3 if is_firm or self.leading > 1 else 5)
            return bool(is_kept_apart and share >= 0.25) or is_everywhere
        return self.mandatory > 2 and share >= 0.5 and (self.included > 1 or self.from_session > 1)


def tenant_columns(audited: AuditedSchema) -> Mapping[TableName, str]:
    """For each table that belongs to tenants, partitions included. The tenants' own table is not among them."""
    return {name: tenancy.columns[name] for name, tenancy in tenancies(audited).items()}


def tenancies(audited: AuditedSchema) -> Mapping[TableName, Tenancy]:
    tables = [table for table in audited.schema.tables.values() if table.kind != "view"]
    whole = [table for table in tables if not audited.is_partition(table)]
    by_name: dict[str, Tenancy] = {}
    for table in whole:
        _count(audited, table, by_name)
    sizes = Counter(table.name.schema for table in whole)
    shown = [t for t in by_name.values() if t.is_shown(sum(sizes[s] for s in {name.schema for name in t.columns}))]
    found: dict[TableName, Tenancy] = {}
    for tenancy in sorted(shown, key=lambda t: (t.stem != "tenant", -len(t.columns), -t.included, t.stem)):
        roots = set(tenancy.roots.values())
        for name, column in list(tenancy.columns.items()):
            table = audited.schema.tables[name]
            if name not in tenancy.roots and (name in roots or table.primary_key == (column,)):
                continue
            parts = audited.schema.descendants(name) if table.kind == "partitioned" else []
            for member in (table, *parts):
                tenancy.columns[member.name] = column
                found.setdefault(member.name, tenancy)
    return found


def _count(audited: AuditedSchema, table: Table, by_name: dict[str, Tenancy]) -> None:
    leaders = set()
    roots = {}
    included: dict[str, int] = defaultdict(int)
    for constraint in table.constraints:
        match constraint.condition:
            case Unique((first, _, *_)):
                leaders.add(first.column)
            case ForeignKey((lone,), parent):
                roots[lone] = parent
            case ForeignKey(columns, _, parent_columns):
                for own, theirs in zip(columns, parent_columns, strict=False):
                    included[own] += words(own) == words(theirs)
    referred = Counter(roots.values())
    for column in table.columns.values():
        parts = words(column.name)
        name = "".join(parts)
        stem = _MARKER.sub("", name)
        is_key = stem != name or stem == "tenant" or column.name in roots
        if not (stem and is_key) or stem in _PEOPLE or _PEOPLE.intersection(parts):
            continue
        tenancy = by_name.setdefault(name, Tenancy(stem))
        tenancy.columns[table.name] = column.name
        if column.name in roots:
            tenancy.roots[table.name] = roots[column.name]
            tenancy.paired += referred[roots[column.name]] > 1
        tenancy.mandatory += column.name in audited.mandatory(table)
        tenancy.leading += column.name in leaders
        tenancy.from_session += column.name in table.in_policies or bool(_FROM_SESSION.search(column.default or ""))
        tenancy.included += included[column.name]
