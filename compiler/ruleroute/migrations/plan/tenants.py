"""Makes the changes of the tenants at hand into those of any tenant, for a revision.

A table's tenants are alike if the same entries of the rule file are for them. One stands in for all of those.
"""

import glob
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ruleroute.diagnostics import first_few, refusal
from ruleroute.engine.language import Language
from ruleroute.migrations.plan.changes import Changes
from ruleroute.migrations.plan.wanted import definition
from ruleroute.migrations.tenant_code import STAND_IN, Entries, Loop, Loops
from ruleroute.model.conditions import NotNull
from ruleroute.model.expression import Expression
from ruleroute.model.marks import Mark
from ruleroute.model.moving import Mover, collections_of
from ruleroute.model.names import TableName
from ruleroute.model.patterns import ANY, Part, Scope, is_pattern
from ruleroute.model.rules import RuleSet, TableRules
from ruleroute.model.schema import Schema
from ruleroute.model.steps import Existing
from ruleroute.sql.qualifiers import qualifiers
from ruleroute.support.grouping import grouped

# The fields of Changes that steps are made from.
_STEPPING = (
    "additions",
    "validations",
    "renames",
    "drops",
    "name_holders",
    "rebuilt",
    "releases",
    "adoptions",
    "modelled",
)


class Generalised(NamedTuple):
    changes: Changes
    schema: Schema
    projects: dict[TableName, str | None]
    loops: Loops


def for_any_tenant(
    changes: Changes, specs: Sequence[TableRules], rule_set: RuleSet, schema: Schema, language: Language
) -> Generalised:
    tenants = [spec for spec in specs if spec.tenancy]
    _require_own_names(tenants, rule_set)
    entries = {name: _entries(name, own, rule_set) for name, own in grouped(tenants, lambda s: s.name.name).items()}
    kinds = {spec.name: _kind(spec, entries[spec.name.name]) for spec in tenants}
    looped = {spec.name: spec for spec in tenants}
    parts = _by_table(changes, looped)
    _require_unshared(parts[None], looped)
    general = Generalised(parts[None], schema, {spec.name: spec.project for spec in specs}, Loops())
    stand_ins: dict[tuple[Scope, ...], str] = {}
    movers: dict[tuple[str, str], Mover] = {}
    first = {}
    for (table, kind), alike in grouped(looped.values(), lambda spec: (spec.name.name, kinds[spec.name])).items():
        model = _model({spec.name: parts[spec.name] for spec in alike}, schema)
        stand_in = TableName(stand_ins.setdefault(kind, f"{STAND_IN}{len(stand_ins)}"), table)
        mover = movers.setdefault((model.schema, stand_in.schema), _mover(model.schema, stand_in.schema, language))
        _add(general.changes, mover.moved(parts[model]))
        if model in schema.tables:
            first[stand_in] = mover.moved(schema.tables[model])
        general.projects[stand_in] = looped[model].project
        general.loops.tables[stand_in] = Loop(looped[model].tenancy or "", tuple(map(_label, kind)))
    for table, own in entries.items():
        seen = {tuple(map(_label, kind)) for name, kind in kinds.items() if name.name == table}
        general.loops.entries[table] = Entries(tuple(map(_label, own)), tuple(sorted(seen)))
    with_copies = _with_copies(schema, movers)
    return general._replace(schema=replace(with_copies, tables={**with_copies.tables, **first}))


def _require_own_names(tenants: Sequence[TableRules], rule_set: RuleSet) -> None:
    renames = rule_set.renames
    if moved := next((spec for spec in tenants if renames.written(spec.name.schema) != [spec.name.schema]), None):
        said = f"a revision finds tenants by the rules' own patterns, and --schema-map has renamed {moved.name.schema}"
        raise refusal(said, remedy="Write it without that: against another database, or with --from.")


def _entries(table: str, specs: Sequence[TableRules], rule_set: RuleSet) -> list[Scope]:
    """Those that may be for a tenant's table of this name, each with only what it says of schemas."""
    given_up = [Part(old, is_pattern(old)) for old, _ in rule_set.renames.pairs]
    scopes = [Scope(Part(spec.name.schema), ANY) for spec in specs if spec.names_own_schema]
    for scope in (scope for scope in rule_set.scopes if scope.table.fits(table)):
        excluded = [other.schema for other in scope.excluded if other.table.fits(table)]
        excluded += (schema for schema in given_up if scope.schema.fits(schema.text))
        if ANY not in excluded:
            scopes.append(Scope(scope.schema, ANY, tuple(Scope(schema, ANY) for schema in excluded)))
    patterns = [scope.schema for scope in scopes if scope.schema.is_pattern]
    within = (scope for scope in scopes if any(pattern.fits(scope.schema.text) for pattern in patterns))
    return sorted({_label(scope): scope for scope in within}.values(), key=_label)


def _kind(spec: TableRules, entries: Sequence[Scope]) -> tuple[Scope, ...]:
    return tuple(entry for entry in entries if entry.fits(spec.name))


def _label(entry: Scope) -> str:
    parts = (entry.schema, *(other.schema for other in entry.excluded))
    return " !".join(part.text if part.is_pattern else glob.escape(part.text) for part in parts)


def _by_table(changes: Changes, tables: Collection[TableName]) -> dict[TableName | None, Changes]:
    """Those of all other tables are under None."""
    parts: dict[TableName | None, Changes] = defaultdict(Changes)
    for name in _STEPPING:
        whole = getattr(changes, name)
        for table, keys in grouped(whole, lambda key: key.table if key.table in tables else None).items():
            setattr(
                parts[table], name, {key: whole[key] for key in keys} if isinstance(whole, dict) else type(whole)(keys)
            )
    return parts


def _add(changes: Changes, more: Changes) -> None:
    for name in _STEPPING:
        own = getattr(changes, name)
        (own.extend if isinstance(own, list) else own.update)(getattr(more, name))


def _require_unshared(shared: Changes, tables: Collection[TableName]) -> None:
    for drop in shared.drops.values():
        if reference := next((other for other in drop.dependents if other.table in tables), None):
            said = (
                f"a revision cannot replace {drop.existing.label} of {drop.existing.table}, since tenants refer to it"
            )
            raise refusal(f"{said}, as {reference.table} does", remedy="Use `ruleroute apply`, which sees them all.")


def _work(changes: Changes, tenant: str) -> tuple[set[tuple[str, str]], set[tuple[str, ...]]]:
    """A table's changes, in words that do not depend on its tenant: the plain additions, and all else."""

    def of(existing: Existing) -> tuple[str, ...]:
        as_it_is = definition(None, existing.condition, existing.constraint.where, tenant)
        return existing.name, as_it_is, existing.mark.definition if existing.mark else ""

    additions = {(addition.name, addition.mark.definition): addition for addition in changes.additions}
    plain = {
        key
        for key, one in additions.items()
        if one not in changes.name_holders and not (one.is_primary and changes.drops)
    }
    others: set[tuple[str, ...]] = {("add", *key) for key in additions.keys() - plain}
    others |= {("drop", *of(existing)) for existing in changes.drops}
    others |= {("rename", *of(existing), addition.name) for existing, addition in changes.renames.items()}
    others |= {("validate", *of(existing)) for existing in changes.validations}
    others |= {("adopt", existing.name, mark.definition) for existing, mark in changes.adoptions.items()}
    others |= {("release", existing.name) for existing in changes.releases}
    return plain, others


def _model(alike: Mapping[TableName, Changes], schema: Schema) -> TableName:
    """The tenant whose steps do for all.

    A plain addition does nothing where it has been done, unless someone else's constraint has its name. Any other
    step would fail, drop what is to stay, or be undone wrongly, where it is not needed just so.
    """
    work = {name: _work(changes, name.schema) for name, changes in alike.items()}
    model = max(sorted(alike), key=lambda name: len(work[name][0]) + len(work[name][1]))
    additions, others = work[model]
    named = {a.name for a in alike[model].additions if not (a.is_primary or isinstance(a.condition, NotNull))}

    def is_served(table: TableName) -> bool:
        own_additions, own_others = work[table]
        needless = named.intersection(name for name, _ in additions - own_additions)
        constraints = schema.tables[table].constraints if table in schema.tables else ()
        is_in_the_way = any(c.name in needless and not Mark.within(c.comment) for c in constraints)
        return own_others == others and own_additions <= additions and not is_in_the_way

    if odd := [name.schema for name in sorted(alike) if not is_served(name)]:
        said = f"no revision can serve all tenants: {model} needs other steps than its namesake in {first_few(odd, 5)}"
        remedy = (
            "`ruleroute plan` shows how they differ. Bring them in line with `apply` or `adopt`, leave some out "
            "with `exclude`, or start from the older rules alone, with --from."
        )
        raise refusal(said, remedy=remedy)
    return model


def _mover(tenant: str, stand_in: str, language: Language) -> Mover:
    def rewrite(expression: Expression) -> Expression:
        sql = expression.sql
        for start, end, name in reversed(qualifiers(sql, language) if "." in sql else ()):
            if name and language.name_key(name) == language.name_key(tenant):
                sql = sql[:start] + language.quote(stand_in) + sql[end:]
        return expression if sql == expression.sql else language.parse(sql)

    return Mover({tenant: stand_in}, rewrite)


def _with_copies(schema: Schema, movers: Mapping[tuple[str, str], Mover]) -> Schema:
    """Each stand-in has all that its tenant has."""
    parts = collections_of(schema)
    for (tenant, _), mover in movers.items():
        own = replace(schema, tables={name: table for name, table in schema.tables.items() if name.schema == tenant})
        for name, copy in collections_of(mover.moved(own)).items():
            parts[name] = (
                copy | parts[name] if isinstance(copy, dict) else type(copy)(dict.fromkeys([*parts[name], *copy]))
            )
    return replace(schema, **parts)
