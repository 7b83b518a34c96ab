"""Compares keys and references by their structure."""

from collections.abc import Callable, Collection

from ruleroute.engine import registry
from ruleroute.model.conditions import Condition, ForeignKey, Unique
from ruleroute.model.expression import Expression, Node, Op
from ruleroute.model.routes import RoutedRule
from ruleroute.reasoning.comparer import Comparer, Verdict

# Each gives one value for several, and never NULL for one that is there.
_FOLDINGS = ("lower", "upper", "btrim", "trim", "ltrim", "rtrim")

# Whether the first rule applies to every row to which the second does.
Covers = Callable[[RoutedRule, RoutedRule], bool]


def implies(one: RoutedRule, other: RoutedRule, comparer: Comparer, covers: Covers | None = None) -> bool:
    """Whether all rows that keep to one keep to the other. The comparer knows the columns that are never NULL."""
    match one.condition, other.condition:
        case Unique() as key, Unique() as wider:
            is_implied = _is_unique_too(key, wider, comparer)
        case ForeignKey() as reference, ForeignKey() as narrower:
            is_implied = _refers_too(reference, narrower, comparer)
        case _:
            meanings = [comparer.meaning(routed.condition, routed.where) for routed in (one, other)]
            return meanings[0].compare(meanings[1]) is Verdict.SAME
    if not is_implied or one.where is None:
        return is_implied
    truth = comparer.normaliser.truth
    return bool((other.where and truth(one.where.tree) == truth(other.where.tree)) or (covers and covers(one, other)))


def kept_by(condition: Condition) -> tuple[tuple[str, str], ...]:
    """The order in which a key lets the first of its duplicates through."""
    return tuple((order.sql, way) for order, way in condition.keep) if isinstance(condition, Unique) else ()


def acts_alike(one: RoutedRule, other: RoutedRule) -> bool:
    """Whether the one is enforced as early as the other, and does the same to a parent's children."""
    own, theirs = one.condition, other.condition
    if isinstance(own, ForeignKey) and isinstance(theirs, ForeignKey):
        return (own.actions, own.deferrable) == (theirs.actions, theirs.deferrable)
    return not isinstance(own, Unique) or not isinstance(theirs, Unique) or own.deferrable in (None, theirs.deferrable)


def is_understood(key: Unique, comparer: Comparer) -> bool:
    """Whether its structure tells all that it implies."""
    return all(_unfolded(part, comparer)[-1].op is Op.NAME for part in key.keys)


def _unfolded(part: Expression, comparer: Comparer) -> list[Node]:
    """The part, and what it is a folding of: lower(trim(a)), trim(a), a."""
    forms = [comparer.normaliser.value(comparer.tidy(part).tree)]
    while forms[-1].op is Op.CALL and forms[-1].name[0] in _FOLDINGS and len(forms[-1].args) == 1:
        forms.append(forms[-1].args[0])
    columns = comparer.table.columns if comparer.table else {}
    column = columns.get(forms[-1].text) if forms[-1].op is Op.NAME else None
    # Of a range, lower() is another function.
    return forms[:1] if column and registry.type_of(column).container else forms


def _is_unique_too(key: Unique, wider: Unique, comparer: Comparer) -> bool:
    theirs = {_unfolded(part, comparer)[0] for part in wider.keys}
    is_part = all(theirs.intersection(_unfolded(part, comparer)) for part in key.keys)
    sees_nulls = key.nulls_equal or key.primary or not wider.nulls_equal or _are_mandatory(key.columns, comparer)
    has_values = not wider.primary or _are_mandatory(wider.columns, comparer)
    keeps_no_more = kept_by(key) in ((), kept_by(wider))
    return is_part and keeps_no_more and key.max_occurrence <= wider.max_occurrence and sees_nulls and has_values


def _are_mandatory(columns: Collection[str] | None, comparer: Comparer) -> bool:
    name_key = comparer.language.name_key
    return columns is not None and set(map(name_key, columns)) <= set(map(name_key, comparer.mandatory))


def _refers_too(one: ForeignKey, other: ForeignKey, comparer: Comparer) -> bool:
    """A row with NULL in any column of a reference is not held to it, unless that is MATCH FULL."""
    name_key = comparer.language.name_key

    def pairs(key: ForeignKey) -> set[tuple[str, ...]]:
        return {tuple(map(name_key, pair)) for pair in zip(key.columns, key.parent_columns, strict=False)}

    if name_key(str(one.parent)) != name_key(str(other.parent)) or not pairs(other) or pairs(other) - pairs(one):
        return False
    needed = {*other.flags_null}
    if not one.match_full:
        needed |= {column for column, _ in pairs(one) - pairs(other)}
        needed |= {*other.columns} if other.match_full and len(other.columns) > 1 else set()
    return _are_mandatory(needed - {*one.flags_null}, comparer)
