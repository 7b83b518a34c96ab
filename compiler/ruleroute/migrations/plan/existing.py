"""The constraints that a table has, and whether one of them does what a rule calls for."""

from collections.abc import Iterator
from dataclasses import replace

from ruleroute.engine.capabilities import HoldsConstraints
from ruleroute.engine.dialect import Dialect
from ruleroute.model.conditions import NO_ACTION, Condition, ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.marks import ANY_ROLLOUT, Mark, is_draft, with_mark
from ruleroute.model.names import TableName
from ruleroute.model.schema import Constraint, Table
from ruleroute.model.steps import Addition, Existing


def existing_constraints(table: Table) -> Iterator[Existing]:
    apart = {c.condition.column: c for c in table.constraints if isinstance(c.condition, NotNull)}
    for column in table.columns.values():
        if column.not_null or column.name in apart:
            constraint = apart.get(column.name, Constraint(None, NotNull(column.name)))
            mark = Mark.within(column.not_null_comment) or Mark.within(column.comment)
            comment = with_mark(column.not_null_comment, mark)
            yield _seen(table.name, replace(constraint, name=column.not_null_name or constraint.name, comment=comment))
    yield from (_seen(table.name, c) for c in table.constraints if not isinstance(c.condition, NotNull))


def _seen(table: TableName, constraint: Constraint) -> Existing:
    mark = Mark.within(constraint.comment)
    rule = mark.rule if mark else ""
    return Existing(table, constraint, rule, mark)


def presumed(addition: Addition) -> Existing:
    """What older rules will have made."""
    mark = replace(addition.mark, rollout=ANY_ROLLOUT)
    return replace(added(replace(addition, mark=mark)), evidence="presumed")


def added(addition: Addition) -> Existing:
    constraint = Constraint(addition.name, addition.condition, addition.where, comment=addition.comment)
    return Existing(
        addition.table, constraint, addition.mark.rule, addition.mark, "added", addition.mandatory, addition.named
    )


def namesake_prefix(mark: Mark, *, same_definition: bool) -> str:
    """How its mark starts. Only the rollout tells apart two constraints that were made for the same definition."""
    if same_definition:
        return f"{mark.definition} {mark.rollout} "
    return mark.definition


def is_scaffold(existing: Existing) -> bool:
    """Whether it is only left from, or leads up to, a constraint."""
    return is_draft(existing.constraint.name) or bool(existing.mark and existing.mark.part)


def is_failed_build(existing: Existing) -> bool:
    return isinstance(existing.condition, Unique) and not existing.constraint.enforced


def needs_validation(addition: Addition, existing: Existing) -> bool:
    return _is_enforced(addition.condition) and not (
        existing.constraint.validated or existing.constraint.spares_replication
    )


def _is_enforced(condition: Condition) -> bool:
    return not isinstance(condition, Predicate | ForeignKey) or condition.enforced


def suffices(existing: Existing, addition: Addition) -> bool:
    """For one that refuses the same rows: whether it is all that the rule asks for. It may be more."""
    wanted = addition.condition
    given = existing.condition
    if _is_enforced(wanted) and not existing.constraint.enforced:
        return False
    match wanted, given:
        case NotNull() | Predicate(), Predicate():
            in_key = isinstance(wanted, NotNull) and addition.implied
            return not in_key and (given.inherit or (isinstance(wanted, Predicate) and not wanted.inherit))
        case NotNull() | Predicate(), NotNull():
            return isinstance(wanted, NotNull) or existing.constraint.where is not None
        case Unique(primary=True), Unique(primary=False):
            return False
    return not behaves_otherwise(existing, addition)


def behaves_otherwise(existing: Existing, addition: Addition) -> bool:
    """Whether the rule states an action or a deferral that the constraint does not have."""
    for option in ("deferrable", "on_delete", "on_update", "on_delete_columns"):
        stated = getattr(addition.condition, option, None)
        if not stated:
            continue
        wanted = None if stated == NO_ACTION else stated
        if wanted != getattr(existing.condition, option, None):
            return True
    return False


def does_more(existing: Existing, addition: Addition) -> bool:
    """For one that serves a rule: whether something would be lost if the rule's own constraint took its place."""
    extras = ("primary", "deferrable", "include", "on_delete", "on_update")
    return any(
        getattr(existing.condition, name, None) and not getattr(addition.condition, name, None) for name in extras
    )


def depends_on_nulls(key: Condition, engine: Dialect) -> bool:
    """Whether the engine builds another kind of key where a column can be NULL."""
    return isinstance(key, Unique) and (
        HoldsConstraints.of(engine).can_be_referenced(key, mandatory=True)
        != HoldsConstraints.of(engine).can_be_referenced(key, mandatory=False)
    )


def is_built_otherwise(existing: Existing, addition: Addition, engine: Dialect) -> bool:
    """A key that is not seen was built for the columns that the older rules kept from being NULL."""
    key = addition.condition
    if existing.evidence == "seen" or not isinstance(key, Unique):
        return False
    return depends_on_nulls(key, engine) and bool((existing.mandatory ^ addition.mandatory) & {*(key.columns or ())})


def key_columns(condition: Condition, where: object) -> frozenset[str] | None:
    """The columns, if it is a key that a foreign key could rest on."""
    if isinstance(condition, Unique) and where is None and condition.deferrable is None and condition.columns:
        return frozenset(condition.columns)
    return None


def referable(key: Existing) -> frozenset[str] | None:
    return None if is_failed_build(key) else key_columns(key.condition, key.constraint.where)


def refers_to(reference: Condition, key: Addition) -> bool:
    return rests_on(reference, key.table, key_columns(key.condition, key.where))


def rests_on(reference: Condition, table: TableName, columns: frozenset[str] | None) -> bool:
    return (
        isinstance(reference, ForeignKey)
        and reference.parent == table
        and frozenset(reference.parent_columns) == columns
    )


def is_primary(existing: Existing) -> bool:
    return isinstance(existing.condition, Unique) and existing.condition.primary
