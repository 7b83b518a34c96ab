"""Unique keys with a nullable part. Mostly NULL means that the key does not apply, and then nothing may be refused."""

from collections.abc import Iterator
from dataclasses import replace

from ruleroute.audits.audited_schema import AuditedSchema
from ruleroute.audits.caveats import Caveat
from ruleroute.audits.observations import LOW, MEDIUM, Observation, TableConstraint, called
from ruleroute.migrations.plan.existing import depends_on_nulls
from ruleroute.model.codes import Code
from ruleroute.model.conditions import ForeignKey, Unique
from ruleroute.model.expression import Node, Op
from ruleroute.model.names import shortened, words
from ruleroute.model.schema import Constraint, Table
from ruleroute.reasoning.normal import conjuncts

# What tells a row from the others in its scope.
_NAMES = frozenset({"name", "slug", "code", "key", "title", "label", "path", "position"})
# A row that is in none of these is not thereby in the same one as another.
_CLASSES = frozenset({"group", "category", "type", "class", "kind", "team"})


def nullable_keys(audited: AuditedSchema, table: Table) -> Iterator[Observation]:
    proposed = set()
    for constraint in audited.schema.own_constraints(table):
        key = constraint.condition
        if not (isinstance(key, Unique) and constraint.enforced) or key.primary or key.nulls_equal:
            continue
        optional = [part.column for part in key.keys if part.column and part.column not in audited.mandatory(table)]
        lax = [column for column in optional if not _is_seen_to(audited, table, constraint, key, column)]
        if not lax:
            continue
        seen = _either_way(table, constraint, key, lax)
        if len(optional) == 1 and (stricter := _for_null_scope(audited, table, constraint, key, lax[0])):
            # Two keys that say the same need one index.
            mark = frozenset(audited.columns(table, stricter)), lax[0]
            if mark in proposed:
                continue
            proposed.add(mark)
            addition = audited.addition(table.name, stricter)
            # The usual name is for a key on all rows, which another fix may add.
            name = shortened("_".join([addition.name, "without", *words(lax[0])]), audited.engine.name_fits)
            seen = replace(
                seen,
                confidence=MEDIUM,
                caveats=() if _is_tree(audited, table, lax[0]) else (Caveat.ALWAYS_FILLED,),
                rules=(TableConstraint(table.name, stricter),),
                statements=audited.repairs.add(replace(addition, name=name)),
                advice=f"The rows without {lax[0]} look like one scope of their own. This key covers just those.",
            )
        yield seen


def _is_tree(audited: AuditedSchema, table: Table, column: str) -> bool:
    """Its roots have no parent."""
    return any(key.parent == table.name and column in key.columns for key in audited.referring(table))


def _either_way(table: Table, constraint: Constraint, key: Unique, lax: list[str]) -> Observation:
    listed = " or ".join(lax)
    if len(key.keys) == 1:
        said = f"any number of rows can have NULL in {listed}"
        otherwise = "If every row should have it, make it NOT NULL."
    else:
        said = f"rows with NULL in {listed} can repeat the rest of the key"
        otherwise = "If NULL stands for one value, such as a default for all, give the key `nulls: equal`."
    return Observation(
        Code.NULLABLE_KEY,
        table.name,
        constraint,
        f"{said}, despite {called(constraint)}",
        confidence=LOW,
        statements=[],
        advice=f"If {listed} is optional, the key is right as it is. {otherwise}",
    )


def _is_seen_to(audited: AuditedSchema, table: Table, constraint: Constraint, key: Unique, column: str) -> bool:
    """Its filter leaves the NULLs out on purpose, or another key covers them."""
    normaliser = audited.comparer(table).normaliser

    def tests(other: Constraint) -> tuple[Node, ...]:
        return conjuncts(normaliser.truth(other.where.tree)) if other.where else ()

    named = Node(Op.NAME, (audited.engine.language.name_key(column),))
    if any(named in test.args for test in tests(constraint)):
        return True
    is_null = Node(Op.IS_NULL, (), (named,))
    rest = {*audited.columns(table, constraint)} - {column}
    for other in table.constraints:
        if not isinstance(other.condition, Unique) or other is constraint or not other.enforced:
            continue
        if is_null in tests(other) and rest <= {*audited.columns(table, other)}:
            return True
        is_within = {*other.condition.keys} <= {part for part in key.keys if part.column != column}
        if is_within and all(test in (is_null, *tests(constraint)) for test in tests(other)):
            return True
    return False


def _for_null_scope(
    audited: AuditedSchema, table: Table, constraint: Constraint, key: Unique, scope: str
) -> Constraint | None:
    """A key for the rows without the scope, if the schema shows that they belong together."""
    # Where distinct NULLs take a filter, somebody has written one. A partial index cannot be deferred.
    if depends_on_nulls(key, audited.engine) or key.deferrable:
        return None
    required = audited.mandatory(table)
    declared = [c.condition for c in table.constraints if isinstance(c.condition, ForeignKey)]
    own = [reference for reference in declared if scope in reference.columns]
    # Orphans would come to share a NULL, and the key would refuse the deletion of their parents.
    if any(action in ("set null", "set default") for reference in own for action in reference.actions):
        return None
    references = {column for reference in declared for column in reference.columns}
    references |= {name for name in table.columns if words(name)[1:][-1:] in (("id",), ("uuid",))}
    rest = [column for column in audited.columns(table, constraint) if column != scope]
    names = (column for column in rest if column not in references and _NAMES.intersection(words(column)[-1:]))
    if not (any(names) and required.issuperset(rest)):
        return None
    # Any other reference may be what keeps such rows apart, as its owner does for a top folder.
    inward = {reference.columns[-1] for reference in declared if reference.parent == table.name}
    apart = references - {scope, *rest} - inward - ({*table.primary_key} if len(table.primary_key) == 1 else set())
    owners = [name for name in table.columns if name in apart and "by" not in words(name)]
    is_tree = "parent" in words(scope) and (scope in inward or (not own and words(scope)[1:] in ((), ("id",))))
    if not (is_tree or (own and scope not in inward and not owners and _CLASSES.isdisjoint(words(scope)))):
        return None
    if not required.issuperset(owners) and not references.intersection(rest):
        return None
    parts = [audited.expression("{}", name) for name in owners if name in required]
    parts += (part for part in key.keys if part.column != scope)
    where = audited.expression("{} IS NULL", scope)
    if constraint.where:
        where = audited.engine.language.parse(f"{where.sql} AND ({constraint.where.sql})")
    return Constraint(None, Unique(tuple(parts)), where)
